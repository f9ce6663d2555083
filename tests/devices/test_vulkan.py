"""The `vulkan` device. tests/lowering covers what kernels compute on it."""

import dataclasses
import os
import pathlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lowering.harness import Device, job, kernel, program, zeros
from slangkit.core.findings import SlangkitError, UsageError
from slangkit.core.workers import Worker, WorkerLost
from slangkit.devices import catalog
from slangkit.devices.protocol import Dispatch, LoadOptions
from slangkit.verify.running import job as jobs
from slangkit.verify.running.job import Job
from snippets import buffer

OUTPUT = "RWStructuredBuffer<uint> y;\n"
STEP = kernel(f"{OUTPUT}uniform uint step;", "y[i] = y[i] * 2 + step;", 4)
HEAPS = kernel(
    """
    [[vk::binding(0)]] StructuredBuffer<uint> first[];
    [[vk::binding(1)]] StructuredBuffer<uint> second[];
    [[vk::binding(2)]] StructuredBuffer<uint> fixed[3];
    [[vk::binding(3)]] RWStructuredBuffer<uint> y;
    struct Slots { uint a, b, c; };
    [[vk::push_constant]] Slots slots;
    """,
    "y[0] = first[slots.a][0]; y[1] = second[slots.b][0]; y[2] = fixed[slots.c][0];",
    1,
)
VIEWS = kernel(
    """
    [[vk::binding(0)]] RWStructuredBuffer<uint> words;
    [[vk::binding(0)]] RWStructuredBuffer<float> floats;
    """,
    "words[0] = 7; floats[1] = 1.0;",
    1,
)


@pytest.fixture
def vulkan(need):
    need("vulkan")
    return Device("vulkan")


def spirv_job(source, buffers=None, **launch):
    return job(program(source, "spirv"), buffers or {"y": zeros("u32", 4)}, **launch)


def refusal(device, given):
    with pytest.raises(SlangkitError) as raised:
        device.call("run", given)
    return raised.value.findings[0]


def in_new_worker(environment, function, *arguments):
    """Open the device in a process of its own, and call `function` with it there."""
    folders = [*map(str, pathlib.Path(__file__).parents[1:3]), os.environ.get("PYTHONPATH", "")]
    worker = Worker("vulkan device", {"PYTHONPATH": os.pathsep.join(folders), **environment})
    try:
        worker.call(catalog._info, "vulkan", timeout=120)
        return worker.call(_with_vulkan, function, *arguments, timeout=120)
    finally:
        worker.close()


def _with_vulkan(function, *arguments):
    return function(catalog.open_device("vulkan"), *arguments)


def test_the_shipped_bytes_run_and_each_launch_has_its_own_uniforms(vulkan):
    steps = [spirv_job(STEP, constants={"step": step}) for step in (1, 5, 5, 1)]
    outcome = vulkan.call("run", Job(steps[0].buffers, tuple(one.launches[0] for one in steps)))
    assert_array_equal(outcome.buffers["y"].view(np.uint32), 39)
    assert (outcome.form, outcome.hash) == ("", "")


def test_push_constants_and_uniform_blocks_bind_across_a_gap_in_the_sets(vulkan):
    source = kernel(
        """
        struct Pushed { uint8_t small; [[vk::offset(20)]] uint16_t late; };
        struct Table { uint4 rows[3]; };
        [[vk::push_constant]] Pushed pushed;
        [[vk::binding(7, 3)]] ConstantBuffer<Table> table;
        [[vk::binding(2, 1)]] RWStructuredBuffer<uint> y;
        """,
        "y[i] = table.rows[2][i] + pushed.small + pushed.late;",
        4,
    )
    constants = {"small": 100, "late": 1000, "rows": np.arange(12).reshape(3, 4)}
    after = vulkan.run(source, {"y": zeros("u32", 4)}, constants=constants)
    assert after["y"].tolist() == [1108, 1109, 1110, 1111]


@pytest.mark.parametrize("length", [2, 150])
def test_two_heaps_and_a_part_filled_array_share_a_set(vulkan, length):
    cells = {f"cell{n}": np.array([n], np.uint32) for n in range(length)}
    heaps = {"first": list(cells), "second": list(cells)[::-1], "fixed": ["cell0", "cell1"]}
    constants = {"a": length - 1, "b": 1, "c": 1}
    after = vulkan.run(HEAPS, {**cells, "y": zeros("u32", 3)}, heaps=heaps, constants=constants)
    assert after["y"].tolist() == [length - 1, length - 2, 1]


def test_an_overfilled_array_is_refused(vulkan):
    source = kernel("RWStructuredBuffer<uint> fixed[3];", "fixed[2][0] = 1;")
    found = refusal(vulkan, spirv_job(source, heaps={"fixed": ["y"] * 4}))
    assert found.message == "'fixed' has 3 slots, and is given 4 buffers"


def test_views_of_one_binding_share_its_buffer(vulkan):
    after = vulkan.run(VIEWS, {"words": zeros("u32", 2)}, bind={"floats": "words"})
    assert after["words"].tolist() == [7, 0x3F800000]
    found = refusal(vulkan, spirv_job(VIEWS, {"words": zeros("u32", 2), "floats": zeros("f32", 2)}))
    assert "binding 0 of set 0, but are given different buffers" in found.message


def test_constants_of_every_width_are_specialized(vulkan):
    values = {
        "bool": True,
        "int8_t": -5,
        "uint16_t": 60000,
        "half": 1.5,
        "int": -70000,
        "float": 0.25,
        "int64_t": -(2**40),
        "double": 1 + 2**-40,
    }
    declarations = "".join(f"[SpecializationConstant] const {t} of_{t} = {t}(0);" for t in values)
    body = "".join(f"y[{n}] = double(of_{t});" for n, t in enumerate(values))
    source = kernel(f"RWStructuredBuffer<double> y; {declarations}", body, 1)
    specialize = {f"of_{t}": value for t, value in values.items()}
    after = vulkan.run(source, {"y": zeros("f64", len(values))}, specialize=specialize)
    assert after["y"].tolist() == list(values.values())


def test_a_specialized_workgroup_size_runs_and_is_held_to_the_limit(vulkan):
    source = kernel(f"{OUTPUT}[SpecializationConstant] const uint WIDTH = 1;", "y[i] = 1;", "WIDTH")
    after = vulkan.run(source, {"y": zeros("u32", 4)}, specialize={"WIDTH": 3})
    assert after["y"].tolist() == [1, 1, 1, 0]
    found = refusal(vulkan, spirv_job(source, specialize={"WIDTH": 5000}))
    assert (found.kind, found.message) == (
        "unsupported",
        "it needs 5,000 threads in a workgroup, and vulkan allows "
        f"{vulkan.info.limits.workgroup_threads:,} (maxComputeWorkGroupInvocations)",
    )
    found = refusal(vulkan, spirv_job(source, specialize={"WIDTH": 0}))
    assert (found.kind, "a workgroup's size 0" in found.message) == ("usage", True)


def test_specialized_shared_memory_is_held_to_the_limit(vulkan):
    source = kernel(
        f"{OUTPUT}[SpecializationConstant] const int N = 2; groupshared uint tile[N * 2];",
        "tile[i] = i; GroupMemoryBarrierWithGroupSync(); y[i] = tile[3 - i];",
        4,
    )
    assert vulkan.run(source, {"y": zeros("u32", 4)})["y"].tolist() == [3, 2, 1, 0]
    found = refusal(vulkan, spirv_job(source, specialize={"N": 1_000_000}))
    assert found.message.startswith("it needs 8,000,000 bytes of shared memory")


def test_a_required_subgroup_size_is_given_or_refused(vulkan):
    plain = spirv_job(
        kernel(OUTPUT, "uint lanes = WaveActiveSum(1); if (i == 0) y[0] = lanes;", 128)
    )
    (launch,) = plain.launches
    honoured = []
    for size in (4, 8, 16, 32, 64, 128):
        interface = dataclasses.replace(launch.program.interface, subgroup_size=size)
        sized = dataclasses.replace(launch.program, interface=interface)
        try:
            given = Job(plain.buffers, (dataclasses.replace(launch, program=sized),))
            assert vulkan.call("run", given).buffers["y"].view(np.uint32)[0] == size
            honoured.append(size)
        except SlangkitError as error:
            assert f"subgroups of {size} " in str(error)
            assert error.findings[0].kind == "unsupported"
    assert 0 < len(honoured) < 6


def test_a_buffer_larger_than_the_staging_buffer_goes_there_and_back(vulkan):
    words = np.arange(4_200_000, dtype=np.uint32)
    after = vulkan.run(kernel(OUTPUT, "y[4199999] = 0;", 1), {"y": words})
    assert_array_equal(after["y"], np.append(words[:-1], 0))


def test_a_stray_store_on_a_cpu_touches_nothing(vulkan):
    if "llvmpipe" not in vulkan.info.adapter:
        pytest.skip("only a CPU adapter has its accesses checked")
    source = kernel(OUTPUT, "y[4 + i * 100000] = 1; y[0] = y[4];")
    assert_array_equal(vulkan.run(source, {"y": zeros("u32", 4)})["y"], 0)


def test_each_repeat_is_timed(vulkan):
    seconds = vulkan.call("time", spirv_job(STEP, constants={"step": 1}), 3)
    assert len(seconds) == 3
    assert all(0 < one < 60 for one in seconds)


def _count_on_resident_buffers(device, built, buffers, rounds):
    pipeline = device.load(built, LoadOptions())
    allocations = [device.allocate(buffer("y", zeros("u32", 1))) for _ in range(buffers)]
    for allocation in allocations * rounds:
        device.dispatch(Dispatch(pipeline, (1, 1, 1), {"y": [allocation]}, {}))
    device.wait(60)
    counts = {int(device.read(allocation).view(np.uint32)[0]) for allocation in allocations}
    device.dispatch(Dispatch(pipeline, (1, 1, 1), {"y": allocations[:1]}, {}))
    for allocation in allocations:
        device.free(allocation)
    device.unload(pipeline)
    return counts


def test_many_dispatches_over_many_resident_buffers_keep_their_order(vulkan):
    built = program(kernel(OUTPUT, "y[0] += 1;", 1), "spirv")
    assert vulkan.use(_count_on_resident_buffers, built, 260, 2) == {2}


def _lose_the_device(device, given):
    from slangkit.devices.vulkan import api

    class Lost:
        def __getattr__(self, name, real=api.vk.lib):
            if name == "vkWaitForFences":
                return lambda *_: api.vk.VK_ERROR_DEVICE_LOST
            return getattr(real, name)

    api.vk.lib = Lost()
    jobs.run(device, given)


def test_a_lost_device_ends_the_worker(vulkan):
    with pytest.raises(WorkerLost, match="the Vulkan device was lost"):
        in_new_worker({}, _lose_the_device, spirv_job(STEP, constants={"step": 1}))


def test_without_a_driver_the_device_is_missing(vulkan, tmp_path):
    environment = dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], str(tmp_path / "no.json"))
    with pytest.raises(SlangkitError, match="no usable Vulkan driver") as raised:
        in_new_worker(environment, print)
    assert raised.value.findings[0].kind == "unsupported"


def _open_behind_a_broken_adapter(device):
    from slangkit.core.findings import unsupported
    from slangkit.devices.vulkan import adapters

    listed, real_open, tried = adapters.listed, adapters._open, []

    def listed_twice(function, item, *arguments):
        items = listed(function, item, *arguments)
        return [*items, *items] if item == "VkPhysicalDevice" else items

    def fail_once(instance, physical):
        tried.append(physical)
        if len(tried) == 1:
            raise unsupported("it is broken")
        return real_open(instance, physical)

    adapters.listed, adapters._open = listed_twice, fail_once
    return adapters.open_adapter(None).name, len(tried)


def test_an_unusable_adapter_does_not_hide_the_next(vulkan):
    assert in_new_worker({}, _open_behind_a_broken_adapter) == (vulkan.info.adapter, 2)


def _run_without_barriers(device, given):
    """How often the layer objects, in more runs than it would repeat one message by default."""
    jobs.run(device, given)
    device._queue.barrier = lambda for_host=False: None
    objections = []
    for _ in range(12):
        try:
            jobs.run(device, given)
        except SlangkitError as error:
            objections.append(error.findings[0])
    return objections


def test_the_validation_layer_fails_every_run_that_lacks_a_barrier(vulkan):
    # The layer overlooks two kernels that both write, but sees a kernel read a fresh uniform.
    first, second = (spirv_job(STEP, constants={"step": step}) for step in (1, 2))
    twice = Job(first.buffers, first.launches + second.launches)
    try:
        objections = in_new_worker(
            {"SLANGKIT_VULKAN_VALIDATION": "1"}, _run_without_barriers, twice
        )
    except UsageError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    assert len(objections) == 12
    assert {(found.kind, found.severity) for found in objections} == {("crash", "error")}
    assert all("SYNC-HAZARD" in found.message for found in objections)


def test_validation_without_the_layer_is_an_error(vulkan, tmp_path):
    environment = {"SLANGKIT_VULKAN_VALIDATION": "1", "VK_LAYER_PATH": str(tmp_path)}
    with pytest.raises(UsageError, match="validation layer is not installed"):
        in_new_worker(environment, print)
