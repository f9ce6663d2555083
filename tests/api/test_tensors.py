"""Other libraries' tensors, bound in place on `nvrtc`. These need a GPU and that library."""

import re
from pathlib import Path

import numpy as np
import pytest

import slangkit
from support import slangkit as command
from support import write

MANUAL = Path(__file__).parents[2] / "docs" / "runtime.md"
COUNT = 1 << 20
HEAP = """
    import attributes;
    struct Push { uint slot; float amount; };
    [vk::push_constant] Push push;
    RWStructuredBuffer<float> heap[];
    [cuda_writer("WRITER")] [shader("compute")] [numthreads(1, 1, 1)]
    void add() { heap[push.slot][0] += push.amount; }
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory, need):
    need("nvrtc")
    folder = tmp_path_factory.mktemp("tensors")
    command("init", ".", cwd=folder)
    return folder


@pytest.fixture
def opened(project):
    with slangkit.open_device("nvrtc") as device:
        yield device


@pytest.fixture
def saxpy(project, opened):
    with slangkit.load(project / "manifests") as registry:
        kernel = opened.load(registry.kernel("saxpy"))

    def call(x, y, result, scale, **keys):
        constants = {"count": COUNT, "scale": scale}
        kernel({"x": x, "y": y, "result": result}, threads=COUNT, constants=constants, **keys)

    return call


def test_the_manuals_autograd_function(project, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.chdir(project)
    names = {}
    exec(re.search(r"```py\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1], names)
    x, y = (torch.randn(1000, device="cuda", requires_grad=True) for _ in range(2))
    result = names["Saxpy"].apply(x, y, 3.0)
    result.square().sum().backward()
    torch.testing.assert_close(result, 3 * x + y)
    torch.testing.assert_close((x.grad, y.grad), (6 * result, 2 * result))


def test_a_call_is_ordered_on_the_current_stream(saxpy, opened):
    torch = pytest.importorskip("torch")
    ones = opened.array(np.ones(COUNT, "f4"))
    for stream in (torch.cuda.Stream(), torch.cuda.default_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            x, result = torch.zeros(COUNT, device="cuda"), torch.zeros(COUNT, device="cuda")
            torch.cuda._sleep(50_000_000)
            x += 5
            saxpy(x, ones, result, 2)
            saxpy(result, ones, x, 3)
            assert x.eq(34).all()


def test_a_graph_keeps_each_calls_parameters(saxpy):
    torch = pytest.importorskip("torch")
    x, y, result = (torch.ones(COUNT, device="cuda") for _ in range(3))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        saxpy(x, x, y, 2)
        saxpy(y, x, result, 10)
    for value in (1, 4):
        x.fill_(value)
        saxpy(x, x, result, 100)
        graph.replay()
        assert result.eq(31 * value).all()


@pytest.mark.parametrize("slots", [2, 20])
@pytest.mark.parametrize("writer", ["slangkit", "slang"])
def test_graphs_and_streams_keep_each_calls_heap(opened, tmp_path, writer, slots):
    """Only our writer's kernel with the short heap needs no copy of itself for each capture."""
    torch = pytest.importorskip("torch")
    with slangkit.load(write(tmp_path, {"k.slang": HEAP.replace("WRITER", writer)})) as registry:
        add = opened.load(registry.kernel("add"))
    sums = torch.zeros(3, 4, device="cuda")

    def call(row, amount):
        constants = {"slot": slots - 1, "amount": amount}
        add({"heap": [sums[0]] * (slots - 1) + [sums[row]]}, threads=1, constants=constants)

    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        call(1, 1)
        call(2, 10)
    for stream in (torch.cuda.Stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(10_000_000)
            call(1, 100)
            graph.replay()
    torch.cuda.synchronize()
    assert sums[:, 0].tolist() == [0, 202, 20]
    assert len(add._caller._pipeline.captured) == (0 if (writer, slots) == ("slangkit", 2) else 2)
    if writer == "slang":
        with pytest.raises(slangkit.Error, match="multiple of 16"):
            add({"heap": [sums[0, 1:]]}, threads=1, constants={"slot": 0, "amount": 1})


def test_a_slice_needs_only_its_elements_alignment(saxpy):
    torch = pytest.importorskip("torch")
    x = torch.arange(COUNT + 1.0, device="cuda")
    result = torch.zeros_like(x)
    saxpy(x[1:], x[:-1], result[1:], -1)
    assert result[0] == 0 and result[1:].eq(-1).all()


def test_a_tensor_that_cannot_be_bound_is_refused(saxpy):
    torch = pytest.importorskip("torch")
    x = torch.ones(2 * COUNT, device="cuda")
    for wrong, why in (
        (x.cpu(), "not in the memory of CUDA"),
        (x[::2], "not contiguous"),
        (x.half(), "is f16"),
    ):
        with pytest.raises(slangkit.Error, match=why):
            saxpy(wrong, x, x, 1)


def test_cupy(saxpy):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, result = cupy.arange(COUNT, dtype="f4"), cupy.zeros(COUNT, "f4")
        saxpy(x, x, result, 2)
        saxpy(result, x, result, 1, stream=stream)
        assert bool((result == 4 * x).all())


def test_jax(saxpy, opened, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    x, result = jnp.arange(COUNT, dtype="f4"), jnp.zeros(COUNT, "f4")
    saxpy(x + 1, x, result, 2)
    opened.wait()
    assert bool((result == 3 * x + 2).all())
