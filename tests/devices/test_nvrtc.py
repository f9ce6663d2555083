import struct

import numpy as np

from slangkit.devices.nvrtc.by_value import NEAR_SLOTS, by_value
from slangkit.devices.nvrtc.parameters import DeviceMemory, ParameterLayout
from slangkit.devices.protocol import key_of_block
from slangkit.interface.packing import pack
from support import kinds, program, results_of, write

EVERY_KIND = """
    struct Push { uint slot; float gain; }
    ConstantBuffer<Push> push;
    StructuredBuffer<float2> pairs;
    RWByteAddressBuffer heap[];
    [SpecializationConstant] const int bias = 7;
    [shader("compute")] [numthreads(4, 1, 1)]
    void run(uint3 id: SV_DispatchThreadID, uniform uint shift, uniform float unused)
    {
        heap[push.slot].Store(4 * id.x, asuint(pairs[id.x].y * push.gain + bias + shift));
    }
"""
EVERY_KIND_MANIFEST = """
    version: 1
    sources: [k.slang]
    tests:
      - kernel: run
        cases: [{gain: 2, shift: 100, unused: 3}]
        buffers:
          pairs: {shape: [4, 2]}
          result: {shape: [4], role: out}
        constants: {slot: slot(result)}
        groups: [1]
        reference: r.py:run
"""
CUDA_ONLY = """
    import attributes;
    RWStructuredBuffer<uint> result;
    uint asked() { __intrinsic_asm R"([]{ uint n; asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(n)); return n; }())"; }
    [requires("nvrtc")] [dynamic_shared_bytes(BYTES)] [shader("compute")] [numthreads(1, 1, 1)]
    void run(uniform uint at) { result[at] = asked(); }
"""  # noqa: E501
CUDA_ONLY_MANIFEST = """
    version: 1
    kernels: [{source: k.slang, parameters: {BYTES: [60000, 9000000]}}]
    tests:
      - kernel: run
        cases: [{at: [4000000000, 0]}]
        buffers: {result: {dtype: u32, shape: [1], role: out}}
        groups: [1]
        reference: r.py:run
"""


def test_parameters_lie_where_the_emitted_struct_has_them(tmp_path):
    built = program(write(tmp_path, {"k.slang": EVERY_KIND}) / "k.slang", "cuda")
    constants = {
        "push": {"slot": np.uint32(1), "gain": np.float32(2)},
        "entryPointParams": {"shift": np.uint32(100), "unused": np.float32(3)},
    }
    blocks = {key_of_block(b): pack(b, constants[b.name]) for b in built.interface.constants}
    memory = {}

    def upload(data):
        memory[address := 0x9000 + len(memory)] = data
        return DeviceMemory(address, len(data))

    buffers = {
        "pairs": [DeviceMemory(0x1000, 32)],
        "heap": [DeviceMemory(0x2000, 8), DeviceMemory(0x3000, 16)],
    }
    laid = ParameterLayout(built.interface, {}, {})
    laid.fill(buffers, blocks, upload)
    push, pairs, count, bias, heap, slots = struct.unpack("<3Qi4x2Q", laid.constant)
    assert (pairs, count, slots, bias) == (0x1000, 4, 2, 7)
    assert memory[push] == struct.pack("<If", 1, 2)
    assert memory[heap] == struct.pack("<4Q", 0x2000, 8, 0x3000, 16)
    assert laid.argument(0, 4) + laid.argument(1, 4) == struct.pack("<If", 100, 3)
    assert laid.needs_memory(buffers)

    memory.clear()
    form = by_value(built.code.decode(), built.interface)
    assert form.arguments == {None: 2, "push": 3, "heap": 4} and "__constant__" not in form.text
    laid = ParameterLayout(built.interface, {}, form.arguments)
    laid.fill(buffers, blocks, upload)
    assert laid.argument(3, 8) == struct.pack("<If", 1, 2)
    assert not (memory or laid.constant or laid.needs_memory(buffers))
    assert laid.needs_memory({"heap": buffers["heap"] * NEAR_SLOTS})


def test_the_text_of_slangs_backend_keeps_its_constant(tmp_path):
    source = "import attributes;" + EVERY_KIND.replace("[shader", '[cuda_writer("slang")] [shader')
    built = program(write(tmp_path, {"k.slang": source}) / "k.slang", "cuda")
    assert by_value(built.code.decode(), built.interface) == (built.code.decode(), {})


def test_every_kind_of_parameter_arrives(tmp_path, need):
    need("nvrtc")
    reference = "def run(pairs):\n    return pairs[:, 1] * 2 + 107\n"
    write(tmp_path, {"k.slang": EVERY_KIND, "m.yaml": EVERY_KIND_MANIFEST, "r.py": reference})
    _, (result,) = results_of(tmp_path, "-d", "nvrtc")
    assert (result["verdict"], result["form"]) == ("pass", "shipped")


def test_a_fault_costs_one_case_and_too_much_shared_memory_is_a_skip(tmp_path, need):
    need("nvrtc")
    reference = "def run(BYTES):\n    return BYTES\n"
    write(tmp_path, {"k.slang": CUDA_ONLY, "m.yaml": CUDA_ONLY_MANIFEST, "r.py": reference})
    _, results = results_of(tmp_path, "-d", "nvrtc")
    assert list(map(kinds, results)) == [["crash"], [], ["unsupported"], ["unsupported"]]
    assert "ILLEGAL_ADDRESS" in results[0]["findings"][0]["hint"]
