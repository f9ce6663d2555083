"""Rows that set generic arguments, externs and conformances."""

import numpy as np
import pytest

import slangkit
from slangkit.compiler.specializing import generic_arguments
from slangkit.compiler.unit import Unit
from support import write

LIBRARY = """
    module steps;
    public interface IStep { static float apply(float x); }
    public interface IShape { float area(); }
    public extern struct First : IStep;
    namespace sizes { public extern static const int WIDTH; }
    public float first(float x) { return First.apply(x); }
"""
KERNEL = """
    import steps;
    struct Twice : IStep { static float apply(float x) { return 2 * x; } }
    struct Negate : IStep { static float apply(float x) { return -x; } }
    struct Square : IShape { float side; float area() { return side * side; } }
    struct Strip : IShape { float side; float area() { return 10 * side; } }
    extern static const bool SHIFTED = false;
    RWStructuredBuffer<float> result;
    [shader("compute")] [numthreads(sizes::WIDTH, 1, 1)]
    void run<Second : IStep, let N : int>(uint i : SV_DispatchThreadID)
    {
        let shape = createDynamicObject<IShape, float>(i, 3.0);
        float steps = Second.apply(first(N)) + First.apply(0.25);
        result[i] = steps + shape.area() + (SHIFTED ? 1000 : 0);
    }
"""
ROW = {
    "generics": "{N: 5, Second: [Twice, Negate]}",
    "externs": "{First: Twice, WIDTH: 2, SHIFTED: true}",
    "conformances": "{IShape: [[Square, Strip], {Square: 1, Strip: 0}]}",
}


def project(folder, **changes):
    row = ", ".join(f"{key}: {text}" for key, text in (ROW | changes).items() if text)
    manifest = f"version: 1\nkernels: [{{source: my-k.slang, {row}}}]"
    write(folder, {"lib/steps.slang": LIBRARY, "my-k.slang": KERNEL, "m.yaml": manifest})
    return slangkit.load(folder / "m.yaml", include=[folder / "lib"])


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with project(tmp_path_factory.mktemp("specialized")) as loaded:
        assert loaded.problems == ()
        yield loaded


def test_they_multiply_as_parameters_do(registry):
    assert len(registry) == 4
    kernel = registry.kernel("run", Second="Negate", IShape="Square+Strip")
    assert kernel.variant == "generic-N5-SecondNegate-FirstTwice-WIDTH2-SHIFTED1-IShapeSquare+Strip"
    assert kernel.workgroup_size == (2, 1, 1)


@pytest.mark.parametrize(
    ("second", "shapes", "expected"),
    [("Twice", "Square+Strip", [1029.5, 1050.5]), ("Negate", "Square=1+*", [1020.5, 999.5])],
)
def test_each_build_computes_with_its_own_choices(registry, device, second, shapes, expected):
    kernel = registry.kernel("run", Second=second, IShape=shapes)
    after = kernel.run({"result": slangkit.Out(2)}, threads=2, device=device)
    np.testing.assert_array_equal(after["result"], expected)


@pytest.mark.parametrize(
    ("changes", "file", "line", "words"),
    [
        ({"generics": "{N: 5}"}, "my-k.slang", 9, "needs an argument for 'Second'"),
        ({"generics": "{N: 5, Secnd: Twice}"}, "my-k.slang", 9, "did you mean 'Second'"),
        ({"generics": "{N: 5, Second: Square}"}, "my-k.slang", None, "conform"),
        ({"externs": "{First: Twice, WIDHT: 2}"}, "my-k.slang", None, "did you mean 'WIDTH'"),
        ({"externs": "{First: Thrice, WIDTH: 2}"}, "steps.slang", 4, "Thrice"),
        ({"conformances": "{IShape: [Circle]}"}, "my-k.slang", None, "'Circle' is not found"),
    ],
)
def test_a_wrong_choice_is_a_located_error(tmp_path, changes, file, line, words):
    single = {"generics": "{N: 5, Second: Twice}", "conformances": "{IShape: [Square]}"}
    with project(tmp_path, **single | changes) as loaded, pytest.raises(slangkit.Error) as raised:
        loaded.kernel("run").build("spirv")
    assert words in str(raised.value)
    assert any(
        f.file.endswith(file) and line in (None, f.line) for f in raised.value.findings if f.file
    )


def test_a_name_under_two_keys_is_refused(tmp_path):
    with pytest.raises(slangkit.Error, match="sets 'N' twice"):
        project(tmp_path, parameters="{N: 1}")


@pytest.mark.parametrize(
    "declaration",
    [
        "void f<T : IVector<float, 3>, int N, U = float>()",
        "__generic<T : A & B, let N : int>\n[numthreads(1, 1, 1)] void f()",
        '[shader("vertex")] vector<float, 4> f<T, let N : uint>() : SV_Position where T : IFloat',
    ],
)
def test_arguments_follow_the_order_of_the_declaration(declaration):
    unit = Unit("k.slang", generics=(("N", "4"), ("T", "half")))
    assert generic_arguments(unit, "f", {"k.slang": declaration + " {}"}) == ["half", "4"]
