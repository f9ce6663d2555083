"""Faulty kernels, each with its corrected twin.

`«faulty¦correct»` is where the twins differ. `// KIND` marks each line at which the faulty one
must have a finding, and `// other side` the line that a race's note must name.
`SYNC` stands for a workgroup barrier.
"""

DECLARATIONS = """
import storage;
StructuredBuffer<float> input;
RWStructuredBuffer<float> output;
RWStructuredBuffer<float> data;
globallycoherent RWStructuredBuffer<float> scratch;
globallycoherent RWStructuredBuffer<uint> counters;
RWByteAddressBuffer heap[];
static const uint INPUT = 0, OUTPUT = 1, DATA = 2, HALVES = 5;
struct Push { uint n; };
[[vk::push_constant]] Push push;
groupshared float tile[64];
groupshared float square[8][8];
groupshared uint tally;
groupshared uint8_t bytes[64];
struct Entry { float value; uint index; };
groupshared Entry entries[64];
void fetch(uint at, out float value) { if (at < 100) value = input[at]; }
"""

#: Three workgroups of 64 threads run over N elements; `counters` has four, and `halves` N bf16.
N, GROUPS = 151, 3

FAULTS = {
    "read past the end": """
        float x = «input[i]¦i < push.n ? input[i] : 0»; // out-of-bounds
        if (i < push.n) output[i] = x;
    """,
    "write one too far": """
        if (i «<=¦<» push.n)
            output[i] = 1; // out-of-bounds
    """,
    "stencil's left edge": """
        if (i >= push.n) return;
        float left = input[«i - 1¦max(i, 1) - 1»]; // out-of-bounds
        output[i] = left + input[i];
    """,
    "vector load over the end": """
        if (i * 4 «<¦+ 4 <=» push.n) {
            float4 v = heap[INPUT].Load<float4>(i * 16); // out-of-bounds
            output[i] = v.x + v.w;
        }
    """,
    "heap slot": """
        if (i >= push.n) return;
        output[i] = heap[«push.n¦push.n / 1000»].Load<float>(i * 4); // out-of-bounds
    """,
    "through the storage module": """
        if (i >= push.n) return;
        float x = load_f32(heap[INPUT], i);
        uint next = i «+ 1¦»;
        data[i] = x * float(next);
        store_f32(heap[OUTPUT], next, x); // out-of-bounds
    """,
    "packed store past the padding": """
        if (i < push.n «+ 2¦»)
            store_bf16(heap[HALVES], i, 1.5); // out-of-bounds
    """,
    "shared array": """
        tile[lane] = lane; SYNC;
        if (i < push.n) output[i] = tile[«lane + 1¦(lane + 1) % 64»]; // out-of-bounds
    """,
    "row of a shared array": """
        square[lane / 8][lane % 8] = lane; SYNC;
        if (i < push.n) output[i] = square[0][lane % «9¦8»]; // out-of-bounds
    """,
    "local array, by thread": """
        float window[4] = { 1, 2, 3, 4 };
        window[lane % «5¦4»] = i; // out-of-bounds
        if (i < push.n) output[i] = window[i % 4];
    """,
    "local array, in a loop": """
        float weights[3] = { 1, float(i), 3 }, sum = 0;
        for (uint k = 0; k «<=¦<» push.n % 4; k++)
            sum += weights[k]; // out-of-bounds
        if (i < push.n) output[i] = sum;
    """,
    "atomic on a missing bin": """
        InterlockedAdd(counters[i % «5¦4»], 1); // out-of-bounds
    """,
    "read before the barrier": """
        tile[lane] = i; // other side
        «¦SYNC;»
        if (i < push.n) output[i] = tile[63 - lane]; // race
    """,
    "overwrite while others read": """
        float sum = 0;
        for (uint k = 0; k < push.n / 50; k++) {
            tile[lane] = i + k; // race
            SYNC;
            sum += tile[63 - lane]; // other side
            «¦SYNC;»
        }
        if (i < push.n) output[i] = sum;
    """,
    "many readers, then one of them writes": """
        tile[lane] = i; SYNC;
        float first = tile[0]; // other side
        «¦SYNC;»
        if (lane == 63) tile[0] = first + 1; // race
        SYNC;
        if (i < push.n) output[i] = first + tile[0];
    """,
    "everyone writes one cell": """
        «¦if (lane == 0)» tally = lane; // race
        SYNC;
        if (i < push.n) output[i] = tally;
    """,
    "reduction that trusts lockstep": """
        tile[lane] = i + 1; SYNC;
        for (uint stride = 32; stride > 0; stride /= 2) {
            if (lane < stride) tile[lane] += tile[lane + stride]; // race
            «if (stride > 16)¦» SYNC;
        }
        if (lane == 0) output[group] = tile[0];
    """,
    "scan in place": """
        tile[lane] = i + 1; SYNC;
        float left = lane > 0 ? tile[lane - 1] : 0; // other side
        «¦SYNC;»
        tile[lane] += left; // race
        if (i < push.n) output[i] = tile[lane];
    """,
    "sum without an atomic": """
        if (lane == 0) «counters[0] += group + 1¦InterlockedAdd(counters[0], group + 1)»; // race
    """,
    "workgroups share an element": """
        if (lane == 0) output[«0¦group»] = group; // race
    """,
    "shift in place": """
        if (i + 1 >= push.n) return;
        float next = data[i + 1]; // other side
        «data¦output»[i] = next; // race
    """,
    "barrier between workgroups": """
        if (i < 128) scratch[i] = i; // other side
        AllMemoryBarrierWithGroupSync();
        if (i < 128) output[i] = scratch[«127 - i¦i ^ 63»]; // race
    """,
    "barrier for the wrong memory": """
        if (i < 128) scratch[i] = i; // other side
        «SYNC¦DeviceMemoryBarrierWithGroupSync()»;
        if (i < 128) output[i] = scratch[i ^ 63]; // race
    """,
    "fence that waits for nobody": """
        tile[lane] = i; // other side
        «GroupMemoryBarrier()¦SYNC»;
        if (i < push.n) output[i] = tile[lane ^ 1]; // race
    """,
    "subgroup barrier across subgroups": """
        tile[lane] = i; // other side
        GroupMemoryBarrierWithWaveSync();
        if (i < push.n) output[i] = tile[lane ^ «32¦31»]; // race
    """,
    "read while others add": """
        if (lane == 0) tally = 0;
        SYNC;
        InterlockedAdd(tally, 1); // other side
        «¦SYNC;»
        if (i < push.n) output[i] = tally; // race
    """,
    "add before the counter is cleared": """
        if (lane == 0) tally = 0; // other side
        «¦SYNC;»
        InterlockedAdd(tally, 1); // race
        SYNC;
        if (i < push.n) output[i] = tally;
    """,
    "half a word without an atomic": """
        if (i >= push.n) return;
        uint word = (i + 1) << (i % 2 * 16);
        «heap[HALVES].Store(i / 2 * 4, word)¦store_u16(heap[HALVES], i, word)»; // race
    """,
    "neighbouring bytes": """
        bytes[lane] = uint8_t(i); // other side
        if (i < push.n) output[i] = bytes[«lane ^ 1¦lane % 64»]; // race
    """,
    "last workgroup, with no fence": """
        if (lane != 0) return;
        scratch[group] = group; // other side
        «¦DeviceMemoryBarrier();»
        uint ticket; InterlockedAdd(counters[0], 1, ticket);
        if (ticket == 2) output[0] = scratch[0] + scratch[1] + scratch[2]; // race
    """,
    "first workgroup taken for the last": """
        if (lane != 0) return;
        scratch[group] = group; // other side
        DeviceMemoryBarrier();
        uint ticket; InterlockedAdd(counters[0], 1, ticket);
        if (ticket == «0¦2») output[0] = scratch[0] + scratch[1] + scratch[2]; // race
    """,
    "tile's edge left unset": """
        «if (i < push.n) tile[lane] = input[i];¦tile[lane] = i < push.n ? input[i] : 0;»
        SYNC;
        float sum = 0;
        for (uint k = 0; k < 64; k++)
            sum += tile[k]; // uninitialized
        if (lane == 0) output[group] = sum;
    """,
    "unset times zero": """
        if (lane < 32) tile[lane] = 1;
        SYNC;
        float x = tile[lane]; // uninitialized
        if (i < push.n) output[i] = «x * float(lane < 32)¦select(lane < 32, x, 0)»;
    """,
    "accumulate into an output": """
        if (i < push.n) output[i] «+=¦=» input[i]; // uninitialized
    """,
    "scratch that nobody wrote": """
        if (i >= push.n) return;
        «if (i % 2 == 0)¦» scratch[i] = i;
        AllMemoryBarrier();
        output[i] = scratch[i]; // uninitialized
    """,
    "unset branch": """
        «¦if (lane == 0) tally = 1;» SYNC;
        uint flag = tally; // uninitialized
        if (flag > 0 && i < push.n) output[i] = 1;
    """,
    "unset address": """
        entries[lane].value = 1; «¦entries[lane].index = lane;» SYNC;
        Entry entry = entries[63 - lane]; // uninitialized
        if (i < push.n) output[i] = input[entry.index % 64] * entry.value;
    """,
    "counter never cleared": """
        «¦if (lane == 0) tally = 0;» SYNC;
        InterlockedAdd(tally, 1); // uninitialized
        SYNC;
        if (lane == 0) output[group] = tally;
    """,
    "unset, by way of a copy and a subgroup": """
        if (lane «>¦>=» 0) square[lane / 8][lane % 8] = 1;
        SYNC;
        tile[lane] = square[lane % 8][lane / 8]; // uninitialized
        SYNC;
        float sum = WaveActiveSum(tile[63 - lane]);
        if (lane == 32) output[group] = sum;
    """,
    "unset integer times one": """
        if (lane < 32) entries[lane].index = 1;
        SYNC;
        uint x = entries[lane].index; // uninitialized
        if (i < push.n) output[i] = x * uint(lane «<=¦<» 32);
    """,
    "maximum from an unset local": """
        float most«¦ = -1e30»;
        for (uint k = 0; k < push.n; k++)
            most = max(most, input[k]); // undefined
        if (i < push.n) output[i] = most;
    """,
    "local that is never set": """
        uint sum«¦ = 0»;
        if (i < push.n) output[i] = min(sum, i); // undefined
    """,
    "local set on one path": """
        float x;
        if (i < 100) x = input[i];
        if (i < «push.n¦100») output[i] = x; // undefined
    """,
    "local array, partly set": """
        float window[4];
        for (uint k = 0; k < push.n % «4¦7»; k++) window[k] = k;
        if (i < push.n) output[i] = window[i % 4]; // undefined
    """,
    "field of a local struct": """
        Entry entry;
        entry.value = i; «¦entry.index = 2;»
        if (i < push.n) output[i] = entry.value + entry.index; // undefined
    """,
    "component of a local vector": """
        float3 v;
        v[lane % 2] = 1; v[1 - lane % 2] = 2; «¦v[2 + push.n / 200] = 3;»
        if (i < push.n) output[i] = dot(v, v); // undefined
    """,
    "out parameter left alone": """
        float x; fetch(i, x);
        if (i < «push.n¦100») output[i] = x; // undefined
    """,
    "unset local in a branch": """
        bool found«¦ = false»;
        for (uint k = 0; k < push.n; k++) if (k == 4 * i) found = input[k] < 100;
        if (found) // undefined
            InterlockedAdd(counters[0], 1);
    """,
    "unset local, by way of shared memory": """
        float x;
        if (lane «> 0¦< push.n») x = input[lane];
        tile[lane] = x; // undefined
        SYNC;
        if (i < push.n) output[i] = tile[63 - lane];
    """,
    "inactive lane": """
        if (i >= push.n) return;
        float x = input[i];
        if (lane % 32 < 20) x = max(x, WaveReadLaneAt(x, «25¦19»)); // undefined
        output[i] = x;
    """,
    "lane that returned early": """
        «if (i >= push.n) return;¦»
        float sum = i < push.n ? input[i] : 0;
        for (uint step = 16; step > 0; step /= 2)
            sum += WaveReadLaneAt(sum, WaveGetLaneIndex() + step); // undefined
        if (lane == 0) output[group] = sum;
    """,
    "lane beyond the subgroup": """
        float next = WaveReadLaneAt(float(i), WaveGetLaneIndex() + 1); // undefined
        if (i < push.n) output[i] = «next¦select(WaveGetLaneIndex() < 31, next, 0)»;
    """,
    "quad with a thread missing": """
        if (i >= push.n «¦- 1») return;
        output[i] = QuadReadAcrossX(input[i]); // undefined
    """,
    "division by zero": """
        uint share = push.n / (lane % 8); // undefined
        if (i < push.n) output[i] = «min(share, 200)¦select(lane % 8 == 0, 200, share)»;
    """,
    "remainder by zero as an address": """
        uint at = i % «(lane % 8)¦max(lane % 8, 1)»; // undefined
        if (i < push.n) output[i] = input[min(at, 7)];
    """,
    "most negative integer over -1": """
        int x = int(«0x80000000u¦0x80000001u» + i) / (int(push.n) - 152); // undefined
        if (i < push.n) output[i] = x;
    """,
    "mask of a whole word": """
        uint bits = lane % 33;
        uint mask = (1u << bits) - 1; // undefined
        if (i < push.n) output[i] = «mask¦select(bits == 32, ~0u, mask)»;
    """,
    "rotation by nothing": """
        uint by = lane % 32;
        uint turned = i << by | i >> («32 - by¦(32 - by) & 31»); // undefined
        if (i < push.n) output[i] = turned;
    """,
    "shift that is not multiplied away": """
        uint bit = 1u << lane; // undefined
        if (i < push.n) output[i] = bit * uint(lane «<=¦<» 32);
    """,
    "bit field over the top": """
        uint field = bitfieldExtract(i, lane % «26¦25», 8); // undefined
        if (i < push.n) output[i] = field;
    """,
    "float too large for an integer": """
        int level = int(«¦min»(float(i) * 1e8«¦, 2e9»)); // undefined
        if (i < push.n) output[i] = min(level, 127);
    """,
    "negative float to an unsigned integer": """
        uint bin = uint(float(lane) - «1¦0.75»); // undefined
        InterlockedAdd(counters[min(bin, 3)], 1);
    """,
    "NaN to an integer": """
        float ratio = float(lane) / float(lane «¦+ 1»);
        int rounded = int(ratio); // undefined
        if (i < push.n) output[i] = rounded;
    """,
    "clamp to an empty range": """
        int last = int(lane) «- 1¦»;
        int near = clamp(int(i), 0, last); // undefined
        if (i < push.n) output[i] = near;
    """,
    "undefined condition of a select": """
        bool is_odd = (i / (lane «¦+ 1»)) % 2 == 1; // undefined
        if (i < push.n) output[i] = select(is_odd, input[i], 2);
    """,
    "undefined operand of an atomic": """
        uint share = 64 / (lane «¦+ 1»); // undefined
        InterlockedMax(counters[0], share);
    """,
    "index taken for a byte offset": """
        if (i < push.n) output[i] = heap[INPUT].Load<float>(i «¦* 4») + input[i / 4]; // misaligned
    """,
    "store between two words": """
        if (i < push.n - 1) heap[OUTPUT].Store(i * 4 + «2¦4», 1.0); // misaligned
    """,
    "half at an odd byte": """
        if (i < push.n) output[i] = heap[INPUT].Load<half>(i * 2 + «1¦2»); // misaligned
    """,
    "vector that claims to be aligned": """
        if (i < 30) output[i] = heap[INPUT].LoadAligned<float4>(i * «12¦16»).y; // misaligned
    """,
    "atomic on half a word": """
        if (i < 64) heap[DATA].InterlockedAdd(i * 2 «¦& ~3», 1); // misaligned
    """,
    "component past a vector's end": """
        float3 v = float3(i, 1, 2);
        if (i < push.n) output[i] = v[lane % «4¦3»]; // out-of-bounds
    """,
    "packed store into the padding": """
        if (i < push.n «+ 1¦»)
            store_bf16(heap[HALVES], i, 1.5); // out-of-bounds
    """,
    "narrow store into the padding": """
        if (i «<= push.n¦< push.n && i % 2 == 0»)
            heap[HALVES].Store(i * 2, «half¦half2»(i)); // out-of-bounds
    """,
    "swap into the padding": """
        if (i != push.n «¦- 1») return;
        uint at = i / 2 * 4, shift = i % 2 * 16, old = heap[HALVES].Load(at), seen;
        uint word = old & ~(0xffffu << shift) | 7u << shift;
        for (;; old = seen) {
            heap[HALVES].InterlockedCompareExchange(at, old, word, seen); // out-of-bounds
            if (seen == old) break;
        }
    """,
    "return before a barrier": """
        «if (i >= push.n) return;¦»
        tile[lane] = i;
        SYNC; // divergent-barrier
        if (i < push.n) output[i] = tile[0];
    """,
    "barrier in a branch": """
        tile[lane] = i;
        if («lane < 32¦group < 3»)
            SYNC; // divergent-barrier
        if (i < push.n) output[i] = tile[0];
    """,
    "barrier in a loop of uneven length": """
        for (uint k = «lane¦0»; k < push.n; k += 64) {
            tile[lane] = k;
            SYNC; // divergent-barrier
        }
    """,
    "a barrier in each arm": """
        if («lane¦group» % 2 == 0) {
            tile[lane] = 1; SYNC; // divergent-barrier
        } else {
            square[lane / 8][lane % 8] = 2; SYNC; // divergent-barrier
        }
    """,
    "unsigned countdown": """
        float sum = 0;
        for («uint¦int» k = push.n % 4; k >= 0; k--) { // timeout
            for (uint j = 0; j < push.n % 8; j++)
                sum += j;
        }
        if (i < push.n) output[i] = sum;
    """,
}
