"""Faulty kernels on pointers and on buffers chosen at run time, written as those of `faults` are.

A kernel has `p.input`, `p.output`, `p.data`, `p.counters` and `p.nodes`, which point to the buffers
of those names. `nodes` is a list in which each node points to the next, and the last to nothing.
"""

DECLARATIONS = """
struct Node { Node* next; uint value; uint marks[3]; };
struct Push { float* input; float* output; float* data; uint* counters; Node* nodes; uint n; };
[[vk::push_constant]] Push p;
RWStructuredBuffer<float> data;
RWStructuredBuffer<float> output;
RWStructuredBuffer<float> heap[];
groupshared float* cursors[64];
"""

NODES = 5

FAULTS = {
    "past the end": """
        if (i «<=¦<» p.n)
            p.output[i] = 1; // out-of-bounds
    """,
    "before the start": """
        if (i >= p.n) return;
        float* last = p.input + p.n - «2¦1»;
        p.output[i] = *(last - int(i)); // out-of-bounds
    """,
    "where another buffer lies": """
        if (i >= p.n) return;
        int64_t apart = (int64_t(p.data) - int64_t(p.output)) / 4;
        float* there = p.output + apart;
        there[i «¦- apart»] = 1; // out-of-bounds
    """,
    "far astray, by way of shared memory": """
        int64_t apart = (int64_t(p.data) - int64_t(p.input)) / 4;
        cursors[lane] = p.input + «apart¦1»;
        SYNC;
        if (i < p.n) p.output[i] = *cursors[63 - lane]; // out-of-bounds
    """,
    "by way of an integer": """
        if (i >= p.n) return;
        float* at = (float*)(uint64_t(p.input) + i * «8¦4»);
        p.output[i] = *at; // out-of-bounds
    """,
    "null at the end of a list": """
        uint sum = 0;
        Node* node = p.nodes;
        for (uint k = 0; k < i % 7 «¦&& node != nullptr»; k++) {
            Node here = *node; // out-of-bounds
            sum += here.value;
            node = here.next;
        }
        if (i < p.n) p.output[i] = sum;
    """,
    "half of an address": """
        if (i >= p.n) return;
        uint64_t address = uint64_t(p.input) «^ (uint64_t(1) << 45)¦»;
        p.output[i] = ((float*)address)[i]; // out-of-bounds
    """,
    "an array within a record": """
        if (i < p.n) p.output[i] = p.nodes[1].marks[i % «4¦3»]; // out-of-bounds
    """,
    "an atomic": """
        InterlockedAdd(p.counters[i % «5¦4»], 1); // out-of-bounds
    """,
    "misaligned cast": """
        if (i >= p.n) return;
        float* at = (float*)((uint8_t*)p.input + i * «1¦4»);
        p.output[i] = *at; // misaligned
    """,
    "a promise of alignment": """
        if (i >= 32) return;
        float4 four = loadAligned<16>((float4*)(p.input + i * «2¦4»)); // misaligned
        p.output[i] = four.x + four.w;
    """,
    "race between a pointer and a binding": """
        if (i >= p.n) return;
        data[i] = i; // other side
        p.output[i] = p.data[«p.n - 1 - i¦i»]; // race
    """,
    "sum without an atomic": """
        «p.counters[1] += i¦InterlockedAdd(p.counters[1], i)»; // race
    """,
    "unset element": """
        if (i >= p.n) return;
        float old = «p.output¦p.input»[i]; // uninitialized
        p.data[i] = old + 1;
    """,
    "unset pointer in shared memory": """
        if (lane «< 63¦< 64») cursors[lane] = p.input + lane;
        SYNC;
        float* at = cursors[63 - lane]; // uninitialized
        if (i < p.n) p.output[i] = at[1];
    """,
    "unset pointer in a local array": """
        float* sources[3];
        for (uint k = 0; k < p.n % «149¦148»; k++) sources[k] = p.input + k;
        if (i < p.n) p.output[i] = *sources[i % 3]; // undefined
    """,
    "a local array of buffers": """
        RWStructuredBuffer<float> both[2] = { data, output };
        if (i < p.n «+ 1¦») both[i % 2][i] = 1; // out-of-bounds
    """,
    "race between two chosen buffers": """
        RWStructuredBuffer<float> chosen = i % 2 == 0 ? «heap[2]¦heap[1]» : data;
        if (i < p.n) chosen[i / 2] = i; // race
    """,
}
