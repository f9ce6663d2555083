"""Kernels that break one rule of the memory model, each with its corrected twin.

They are written as those of `faults.py` are. `// says TEXT` gives words that the finding's message
or hint must hold.
"""

DECLARATIONS = """
import storage;
RWStructuredBuffer<uint> output, plain, flags;
globallycoherent RWStructuredBuffer<uint> coherent;
volatile RWStructuredBuffer<uint> uncached;
RWStructuredBuffer<Atomic<uint>> signals;
RWByteAddressBuffer packed;
groupshared uint tile[64], flag;

uint take(uint at) { uint ticket; InterlockedAdd(flags[at], 1, ticket); return ticket; }
uint peek(uint at) { uint seen; InterlockedOr(flags[at], 0, seen); return seen; }
void raise(uint at, uint to) { InterlockedExchange(flags[at], to); }
#define FENCE(scope, semantics) spirv_asm { OpMemoryBarrier scope semantics }
"""

#: Three workgroups of 64 threads run, and each buffer has a word for every thread.
GROUPS = 3

FAULTS = {
    "partial sums that are not coherent": """
        // says declare 'plain' globallycoherent
        if (lane != 0) return;
        «plain¦coherent»[group] = group + 1; // other side
        DeviceMemoryBarrier();
        if (take(0) != 2) return;
        DeviceMemoryBarrier();
        output[0] = «plain[0] + plain[1]¦coherent[0] + coherent[1]»; // race
    """,
    "an atomic total read through the cache": """
        // says 'plain' is not globallycoherent
        if (lane != 0) return;
        InterlockedAdd(plain[0], group + 1); // other side
        DeviceMemoryBarrier();
        if (take(0) != 2) return;
        DeviceMemoryBarrier();
        uint total; «total = plain[0]¦InterlockedOr(plain[0], 0, total)»; // race
        output[0] = total;
    """,
    "a lock around memory that is not coherent": """
        // says globallycoherent
        if (lane != 0) return;
        for (uint held = 1; held != 0;) InterlockedCompareExchange(flags[0], 0, 1, held);
        DeviceMemoryBarrier();
        «plain¦coherent»[0] += group + 1; // race
        DeviceMemoryBarrier();
        raise(0, 0);
    """,
    "a lock for each workgroup": """
        // says a second dispatch
        if (lane != 0) return;
        uint lock = «group¦0»;
        for (uint held = 1; held != 0;) InterlockedCompareExchange(flags[lock], 0, 1, held);
        DeviceMemoryBarrier();
        coherent[0] += group + 1; // race
        DeviceMemoryBarrier();
        raise(lock, 0);
    """,
    "a ticket in shared memory": """
        // says an atomic on groupshared memory cannot order two workgroups
        if (lane != 0) return;
        flag = group;
        coherent[group] = group + 1; // other side
        AllMemoryBarrier();
        uint ticket; InterlockedAdd(«flag¦flags[0]», 1, ticket);
        if (ticket == 2) output[0] = coherent[0]; // race
    """,
    "a ticket from another counter": """
        // says has read no atomic that the earlier one wrote
        if (lane != 0) return;
        coherent[group] = group + 1; // other side
        DeviceMemoryBarrier();
        if («take(group) + group¦take(0)» == 2) output[0] = coherent[0]; // race
    """,
    "waiting for the wrong workgroup": """
        // says the very address
        if (lane != 0) return;
        if (group < 2) {
            coherent[group] = group + 1; // other side
            DeviceMemoryBarrier();
            raise(group, 1);
        } else {
            while (peek(«0¦1») == 0) {}
            output[0] = coherent[1]; // race
        }
    """,
    "a fence for shared memory before the ticket": """
        // says does not cover buffers
        if (lane != 0) return;
        coherent[group] = group + 1; // other side
        «Group¦All»MemoryBarrier();
        if (take(0) == 2) output[0] = coherent[0]; // race
    """,
    "a subgroup's fence before the ticket": """
        // says does not reach other workgroups
        coherent[i] = i + 1; // other side
        AllMemoryBarrierWith«Wave¦Group»Sync();
        if (lane == 0 && take(0) == 2) output[0] = coherent[0]; // race
    """,
    "a workgroup's fence before the ticket": """
        // says does not reach other workgroups
        if (lane != 0) return;
        coherent[group] = group + 1; // other side
        FENCE(«Workgroup¦Device», AcquireRelease|UniformMemory);
        if (take(0) == 2) output[0] = coherent[0]; // race
    """,
    "a fence before the write": """
        // says is not followed by a device fence
        if (lane != 0) return;
        «DeviceMemoryBarrier();¦»
        coherent[group] = group + 1; // other side
        «¦DeviceMemoryBarrier();»
        if (take(0) == 2) output[0] = coherent[0]; // race
    """,
    "one thread fences for its workgroup": """
        // says does not cover buffers
        coherent[i] = i + 1; // other side
        «Group¦All»MemoryBarrierWithGroupSync();
        if (lane != 0) return;
        DeviceMemoryBarrier();
        if (take(0) == 2) output[0] = coherent[5]; // race
    """,
    "the ticket does not wait for the workgroup": """
        // says is not followed by a device fence and then an atomic write
        coherent[i] = i + 1; // other side
        DeviceMemoryBarrier«¦WithGroupSync»();
        if (lane == 0 && take(0) == 2) output[0] = coherent[5]; // race
    """,
    "the workgroup does not wait for the ticket": """
        // says has read no atomic
        coherent[i] = i + 1; // other side
        DeviceMemoryBarrierWithGroupSync();
        if (lane == 0 && group > 0) while (peek(0) < group) {}
        if (lane == 0) InterlockedAdd(flags[0], 1);
        «¦SYNC;»
        if (group == 2) output[i] = coherent[lane]; // race
    """,
    "a store ends the release": """
        // says has read no atomic
        if (lane != 0) return;
        if (group == 0) {
            coherent[0] = 1; // other side
            DeviceMemoryBarrier();
            signals[0].store(1);
        } else if (group == 1) {
            while (signals[0].load() != 1) {}
            signals[0].«store¦exchange»(2);
        } else {
            while (signals[0].load() != 2) {}
            output[0] = coherent[0]; // race
        }
    """,
    "a relay with no fence": """
        // says has read no atomic
        if (lane != 0) return;
        if (group == 0) coherent[0] = 1; // other side
        DeviceMemoryBarrier();
        for (uint turn = 0; turn < 3; turn++) {
            if (turn != group) continue;
            if (group > 0) while (peek(group - 1) == 0) {}
            «¦DeviceMemoryBarrier();»
            raise(group, 1);
        }
        if (group == 2) output[0] = coherent[0]; // race
    """,
    "a relaxed signal": """
        // says is not followed by a device fence
        if (lane != 0) return;
        coherent[group] = group + 1; // other side
        uint ticket = signals[0].add(1, MemoryOrder.«Relaxed¦AcquireRelease»);
        if (ticket == 2) output[0] = coherent[0]; // race
    """,
    "a release of another address": """
        // says the very address
        if (lane != 0) return;
        coherent[group] = group + 1; // other side
        signals[1].add(1, MemoryOrder.Release);
        uint ticket = signals[0].add(1, MemoryOrder.«Relaxed¦AcquireRelease»);
        if (ticket == 2) output[0] = coherent[0]; // race
    """,
    "overwriting an input that others still read": """
        // says is not followed by a device fence
        output[i] = plain[0]; // other side
        SYNC;
        if (lane != 0) return;
        «¦DeviceMemoryBarrier();»
        if (take(0) == 2) plain[0] = 7; // race
    """,
    "a shared barrier over a buffer": """
        // says the barrier between them does not cover buffers
        plain[i] = i + 1; // other side
        «Group¦Device»MemoryBarrierWithGroupSync();
        output[i] = plain[i ^ 63]; // race
    """,
    "a device barrier over shared memory": """
        // says the barrier between them does not cover shared memory
        tile[lane] = i; // other side
        «Device¦All»MemoryBarrierWithGroupSync();
        output[i] = tile[lane ^ 63]; // race
    """,
    "a device fence that waits for nobody": """
        // says makes no thread wait
        coherent[i] = i + 1; // other side
        DeviceMemoryBarrier(); «¦SYNC;»
        output[i] = coherent[i ^ 63]; // race
    """,
    "a subgroup's fence, then a shared barrier": """
        // says the fence on buffers reaches only one subgroup
        plain[i] = i + 1; // other side
        AllMemoryBarrierWithWaveSync();
        «¦if (WaveIsFirstLane()) DeviceMemoryBarrier();»
        SYNC;
        output[i] = plain[i ^ 32]; // race
    """,
    "a subgroup barrier over a buffer": """
        // says waits only for one subgroup
        plain[i] = i + 1; // other side
        AllMemoryBarrierWithWaveSync();
        output[i] = plain[i ^ «32¦31»]; // race
    """,
    "a shared flag behind a device fence": """
        // says does not cover the memory that holds the atomic
        if (lane == 0) flag = 0;
        SYNC;
        plain[i] = i + 1; // other side
        «Device¦All»MemoryBarrier();
        uint ticket; InterlockedAdd(flag, 1, ticket);
        if (ticket == 63) output[group] = plain[group * 64]; // race
    """,
    "a shared ticket from another counter": """
        // says the very address
        if (lane == 0) flag = 0;
        tile[lane] = lane; SYNC;
        if (lane == 0) tile[1] = 9; // other side
        GroupMemoryBarrier();
        uint ticket = 0;
        if (lane != 1) InterlockedAdd(«tile[lane]¦flag», 1, ticket);
        if (lane == 63 && ticket > 0) output[group] = tile[1]; // race
    """,
    "halves reversed in place": """
        // says no barrier orders workgroups
        float mirrored = load_f16(packed, 191 - i); // other side
        if (group != 1) store_f16(packed, i «¦+ 192», mirrored + 1); // race
    """,
    "bytes shifted in place": """
        // says AllMemoryBarrierWithGroupSync()
        int next = load_i8(packed, i ^ 1); // other side
        «¦SYNC;»
        store_i8(packed, i, next + 1); // race
    """,
    "a neighbour's half read too soon": """
        // says does not cover buffers
        store_bf16(packed, i, i + 1); // other side
        «Group¦Device»MemoryBarrierWithGroupSync();
        output[i] = uint(load_bf16(packed, i ^ 1)); // race
    """,
    "two threads store one byte": """
        // says writes another value to
        store_u8(packed, i / 2, «i¦i / 2» + 1); // race
    """,
    "workgroups store one half": """
        // says no barrier orders workgroups
        if (lane == 0) store_u16(packed, «1¦group», group + 1); // race
    """,
    "a byte inside another thread's half": """
        // says writes another value to
        if (i == 0) store_u16(packed, 0, 0x1234); // other side
        if (i == 1) store_u8(packed, «1¦2», 0x56); // race
    """,
    "a half at a constant index": """
        // says reads packed
        if (i == 0) store_u16(packed, 0, 5); // other side
        if (i == 1) output[0] = load_u16(packed, «0¦1»); // race
    """,
    "a byte stored again while it is read": """
        // says writes packed
        store_u8(packed, i, 5);
        DeviceMemoryBarrierWithGroupSync();
        output[i] = load_u8(packed, i ^ «1¦0»); // other side
        store_u8(packed, i, 5); // race
    """,
}
