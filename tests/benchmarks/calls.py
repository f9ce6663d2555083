"""The host's cost of one call on resident arrays, beside slangpy's dispatch or Triton's launch.

    python tests/benchmarks/calls.py [DEVICE...] [--cpu] [--heap]

Each figure is the time of one call, the best of several rounds; with `--cpu`, the calling thread's
CPU time. In a round the calls are either all the same, or each has other constants and another
output than the last. With `--heap` our kernel takes its arrays from a heap, and push constants.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import slangkit

COUNT, CALLS, ROUNDS = 256, 512, 15
CLOCK = time.thread_time if "--cpu" in sys.argv else time.perf_counter
SOURCE = """
StructuredBuffer<float> x;
StructuredBuffer<float> y;
RWStructuredBuffer<float> result;
[shader("compute")] [numthreads(256, 1, 1)]
void saxpy(uint3 thread: SV_DispatchThreadID, uniform uint count, uniform float scale)
{
    if (thread.x < count) result[thread.x] = scale * x[thread.x] + y[thread.x];
}
"""
HEAP_SOURCE = """
RWStructuredBuffer<float> heap[];
struct Push { uint x_index; uint y_index; uint result_index; uint count; float scale; };
[vk::push_constant] Push push;
[shader("compute")] [numthreads(256, 1, 1)]
void saxpy(uint i: SV_DispatchThreadID)
{
    if (i < push.count)
        heap[push.result_index][i] = push.scale * heap[push.x_index][i] + heap[push.y_index][i];
}
"""


def microseconds(call, wait, varies):
    wait()
    start = CLOCK()
    for number in range(CALLS):
        call(number if varies else 0)
    spent = CLOCK() - start
    wait()
    return 1e6 * spent / CALLS


def ours(device, kernel, arrays):
    loaded = device.load(kernel)
    x, y, *results = arrays

    def call(turn):
        buffers = {"x": x, "y": y, "result": results[turn % 2]}
        loaded(buffers, threads=COUNT, constants={"count": COUNT, "scale": 2.0 + turn})

    return call, device.wait


def slangpys(name):
    import slangpy

    if name == "cuda":
        # A second device would have a context of its own, and only one is current at a time.
        made = slangpy.Device.get_created_devices()
        (device,) = (one for one in made if one.info.type == slangpy.DeviceType.cuda)
    else:
        device = slangpy.Device(slangpy.DeviceType.vulkan, enable_hot_reload=False)
    module = device.load_module_from_source("saxpy", SOURCE)
    kernel = device.create_compute_kernel(device.link_program([module], module.entry_points))
    usage = slangpy.BufferUsage.shader_resource | slangpy.BufferUsage.unordered_access
    x, y, *results = (device.create_buffer(size=4 * COUNT, usage=usage) for _ in range(4))

    def call(turn):
        buffers = {"x": x, "y": y, "result": results[turn % 2]}
        kernel.dispatch(thread_count=[COUNT, 1, 1], vars=buffers, count=COUNT, scale=2.0 + turn)

    return call, device.wait


def tritons(tensors):
    global tl
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def saxpy(x, y, result, count, scale):
        at = tl.program_id(0) * 256 + tl.arange(0, 256)
        inside = at < count
        tl.store(result + at, scale * tl.load(x + at, inside) + tl.load(y + at, inside), inside)

    x, y, *results = tensors
    return lambda turn: saxpy[(1,)](
        x, y, results[turn % 2], COUNT, 2.0 + turn
    ), torch.cuda.synchronize


def compare(name, kernel):
    with slangkit.open_device(name) as device:
        if name == "nvrtc":
            import torch

            arrays = [torch.ones(COUNT, device="cuda") for _ in range(4)]
            peer, theirs = "Triton", tritons(arrays)
        else:
            arrays = [device.array(np.ones(COUNT, "f4")) for _ in range(4)]
            peer, theirs = "slangpy", slangpys(name)
        own = ours(device, kernel, arrays)
        for varies in (False, True):
            # The two take turns, so that a busy moment of the machine meets both.
            rounds = [[microseconds(*one, varies) for one in (own, theirs)] for _ in range(ROUNDS)]
            us, them = np.min(rounds, axis=0)
            what = "changing" if varies else "the same"
            print(f"{name:8} {what:9} {us:7.1f} us  {peer} {them:6.1f} us  ratio {us / them:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "saxpy.slang").write_text(HEAP_SOURCE if "--heap" in sys.argv else SOURCE)
        with slangkit.load(folder) as registry:
            for name in [word for word in sys.argv[1:] if not word.startswith("--")] or ["vulkan"]:
                compare(name, registry.kernel("saxpy"))
