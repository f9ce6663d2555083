"""A manifest, checked once. Later stages accept only these records. Paths are absolute."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from slangkit.core.findings import Location
from slangkit.manifest.expressions import Expression

if TYPE_CHECKING:
    from slangkit.manifest.document import Node

Value = str | int | float | bool
Values = Mapping[str, Value]
Role = Literal["in", "out", "inout", "scratch"]
Order = Literal["any", "fixed"]

#: How a row's parameter reaches the compiler.
ParameterUse = Literal["macro", "generic", "extern", "conformance"]

#: The dtypes that are no number: the shader's own element type, and a pointer.
RECORD, ADDRESS = "record", "address"
#: In `Tolerances`, it starts the name of a record's field.
FIELD = "."

IDENTITY = ("name", "domain", "variant", "dtype", "status")
STATUSES = ("experimental", "stable", "deprecated")


@dataclass(frozen=True)
class Pattern:
    """A file, a folder or a glob: `text`, seen from `folder`."""

    folder: str
    text: str
    location: Location | None = None


@dataclass(frozen=True)
class Settings:
    """How to build. A row's lie over its manifest's."""

    targets: tuple[str, ...] | None = None
    include: tuple[Pattern, ...] = ()
    defines: Mapping[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    output: str = ""


@dataclass(frozen=True)
class Row:
    source: Pattern
    location: Location | None = None
    settings: Settings = Settings()
    entry: str = ""
    #: They win over the source's, and may hold `{folder}`, `{stem}` and parameters.
    attributes: Mapping[str, str] = field(default_factory=dict)
    replace: Mapping[str, str] = field(default_factory=dict)
    dtypes: tuple[str, ...] = ()
    parameters: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    #: The wider values that `tune` searches, by parameter.
    tune: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    where: tuple[Expression, ...] = ()
    untested: str = ""
    #: By parameter. One that is absent is a macro.
    uses: Mapping[str, ParameterUse] = field(default_factory=dict)
    #: The stage of an entry point that its source does not mark.
    stage: str = ""


@dataclass(frozen=True)
class PythonFunction:
    """A function in the user's Python."""

    file: str
    name: str
    location: Location


@dataclass(frozen=True)
class Stored:
    """An array in a `.npy` file; for an image, also a PNG or an EXR."""

    file: str
    location: Location


@dataclass(frozen=True)
class Fill:
    #: `coin` is what `normal` means for a record's bool.
    kind: Literal[
        "normal", "coin", "uniform", "integers", "constant", "values", "file", "python"
    ] = "normal"
    #: The bounds, the constant or the values.
    numbers: tuple[Expression, ...] = ()
    source: PythonFunction | Stored | None = None
    #: For a record: the fills of single fields, or of records within it, by dotted name.
    fields: Mapping[str, Fill] = field(default_factory=dict)
    #: Where the fill of a field is given.
    location: Location | None = field(default=None, compare=False)

    @property
    def is_drawn(self) -> bool:
        return self.kind in ("normal", "coin", "uniform", "integers")


@dataclass(frozen=True)
class Tolerance:
    """With nothing set it is `exact`."""

    rtol: float = 0.0
    atol: float = 0.0
    ulp: int | None = None
    #: Where a manifest states it. None for a default.
    location: Location | None = field(default=None, compare=False)

    def __str__(self) -> str:
        if self.ulp is not None:
            return f"{self.ulp} ulp"
        return f"rtol {self.rtol:g}, atol {self.atol:g}" if self.rtol or self.atol else "exact"


@dataclass(frozen=True, eq=False)
class ToleranceFormula:
    """A tolerance whose numbers depend on the case."""

    #: By key: `rtol` and `atol`, or else `ulp`.
    numbers: Mapping[str, Expression]
    location: Location

    def resolve(self, values: Values) -> Tolerance:
        if "ulp" in self.numbers:
            return Tolerance(ulp=self.numbers["ulp"].count(values), location=self.location)
        bounds = {key: number.magnitude(values) for key, number in self.numbers.items()}
        return Tolerance(bounds.get("rtol", 0.0), bounds.get("atol", 0.0), None, self.location)


#: By dtype, or by a field such as ".age"; "" stands for every dtype.
Tolerances = Mapping[str, Tolerance | ToleranceFormula]


@dataclass(frozen=True)
class ImageSpec:
    """What makes a buffer an image. That buffer's `dtype` is then the image's format."""

    #: The width, then the height and the depth if it has them.
    size: tuple[Expression, ...]
    format_at: Location
    layers: Expression | None = None
    mips: Expression | Literal["all"] | None = None
    #: The fills of the levels after the first. A level with none is made by a box filter.
    levels: tuple[Fill, ...] = ()
    drops_stray_writes: bool = False
    #: What a draw's target starts with: one value, or one for each channel.
    clear: tuple[Expression, ...] = ()

    @property
    def shape(self) -> tuple[Expression, ...]:
        """Its axes as Python sees them, but for the channel's."""
        return (*filter(None, [self.layers]), *reversed(self.size))

    @property
    def expressions(self) -> tuple[Expression, ...]:
        """Those that are not in its shape."""
        mips = [self.mips] if isinstance(self.mips, Expression) else []
        return (*mips, *self.clear, *(n for fill in self.levels for n in fill.numbers))


@dataclass(frozen=True)
class SamplerSpec:
    name: str
    location: Location
    filter: Literal["nearest", "linear"] = "nearest"
    address: Literal["clamp", "repeat", "mirror"] = "clamp"
    compare: str | None = None
    slots: tuple[int, ...] = ()


@dataclass(frozen=True)
class BufferSpec:
    name: str
    location: Location
    shape: tuple[Expression, ...]
    #: A dtype, `RECORD`, `ADDRESS`, or the name of a value that holds a dtype.
    dtype: str = "dtype"
    role: Role = "in"
    fill: Fill = Fill()
    tolerance: Tolerances = field(default_factory=dict)
    reference: Stored | None = None
    slots: tuple[int, ...] = ()
    #: For a record that the kernel reaches as several types: the name of one.
    type: str = ""
    #: Where its hidden counter starts.
    counter: Expression | None = None
    #: Of an output's elements. By default it is `any` with a counter, and `fixed` without.
    order: Order | None = None
    image: ImageSpec | None = None

    @property
    def fills(self) -> tuple[Fill, ...]:
        """Its own, and those of a record's fields or of an image's further levels."""
        return (self.fill, *self.fill.fields.values(), *(self.image.levels if self.image else ()))


@dataclass(frozen=True)
class DrawSpec:
    """What a step's fragment shader draws."""

    location: Location
    #: Images by location; None where the shader's output is not kept.
    targets: tuple[str | None, ...]
    #: The vertex shader. Empty where the fragment shader runs alone, over a grid of varyings.
    vertex: str = ""
    #: How many to draw. None for all the indices, or else all the vertices, that there are.
    vertices: Expression | None = None
    instances: Expression | None = None
    #: The buffers that have a row for each instance, and not for each vertex.
    per_instance: tuple[str, ...] = ()
    indices: str | None = None
    depth: str | None = None
    depth_compare: str = "less"
    cull: str = "none"

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return tuple(filter(None, (self.vertices, self.instances)))


@dataclass(frozen=True)
class Step:
    """One dispatch, or one shader of a draw."""

    location: Location
    size: tuple[Expression, ...]
    #: Whether `size` counts threads, or else workgroups.
    in_threads: bool
    #: Empty for the kernel under test.
    kernel: str = ""
    #: The buffer for a shader variable of another name; for a heap, the buffers by slot.
    bindings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    constants: Mapping[str, tuple[Expression, ...]] = field(default_factory=dict)
    specialize: Mapping[str, Expression] = field(default_factory=dict)
    #: A draw is two steps with the same `draw`: its vertex shader's, then its fragment shader's.
    draw: DrawSpec | None = None
    stage: Literal["compute", "vertex", "fragment"] = "compute"


@dataclass(frozen=True)
class Bench:
    cases: tuple[Values, ...]
    bytes: Expression | None = None
    flops: Expression | None = None


@dataclass(frozen=True)
class KnownFailure:
    """A test's `xfail`."""

    reason: str
    location: Location
    #: The kinds of finding that are expected. Empty for any.
    kinds: tuple[str, ...] = ()
    #: The devices on which the test fails. Empty for all.
    devices: tuple[str, ...] = ()

    def covers(self, device: str) -> bool:
        return not self.devices or device in self.devices


@dataclass(frozen=True)
class GradientOf:
    """The forward kernel whose gradients a test's kernel computes."""

    kernel: str
    location: Location
    #: By the forward test's buffer: this test's buffer that gets its gradient, or that holds it.
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]


@dataclass(frozen=True)
class Test:
    __test__ = False  # pytest would collect it

    kernel: str
    location: Location
    cases: tuple[Values, ...]
    buffers: tuple[BufferSpec, ...]
    steps: tuple[Step, ...]
    reference: PythonFunction | Literal["sim"] | None = None
    tolerance: Tolerances = field(default_factory=dict)
    #: For exploring: the least and the most of a value, and what every draw must meet.
    ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    where: tuple[Expression, ...] = ()
    #: Hard inputs that exploring may use beyond its defaults: "extremes" and "nan".
    hard: tuple[str, ...] = ()
    bench: Bench | None = None
    #: Values that are worked out from a case's, in order.
    let: Mapping[str, Expression] = field(default_factory=dict)
    #: Sees the inputs, the values and the outputs, and fails by raising.
    check: PythonFunction | None = None
    xfail: KnownFailure | None = None
    #: Names, ids or globs of kernels that `kernel` matches, and that the test is not for.
    exclude: tuple[str, ...] = ()
    #: Where each value of the cases and of `let` is first given.
    places: Mapping[str, Location] = field(default_factory=dict, compare=False)
    samplers: tuple[SamplerSpec, ...] = ()
    gradient_of: GradientOf | None = None

    @property
    def images(self) -> list[BufferSpec]:
        return [spec for spec in self.buffers if spec.image]

    @property
    def has_draws(self) -> bool:
        return any(step.draw for step in self.steps)

    @property
    def has_triangles(self) -> bool:
        """Whether a vertex shader of the user's decides which pixels are drawn."""
        return any(step.draw and step.draw.vertex for step in self.steps)

    @property
    def fills(self) -> list[Fill]:
        """Those of all its buffers and images."""
        return [fill for spec in self.buffers for fill in spec.fills]

    @property
    def functions(self) -> list[PythonFunction]:
        """The user's Python that it calls."""
        sources = (*(fill.source for fill in self.fills), self.reference, self.check)
        return [source for source in sources if isinstance(source, PythonFunction)]

    @property
    def files(self) -> list[str]:
        """Its manifest, and the Python files and stored arrays that it names."""
        sources = (*(f.source for f in self.fills), *(spec.reference for spec in self.buffers))
        stored = [source for source in sources if isinstance(source, Stored)]
        return [
            self.location.file,
            *(one.file for one in stored),
            *(f.file for f in self.functions),
        ]

    def behind(self, names: Iterable[str]) -> set[str]:
        """These names, and all that `let` reads to work them out."""
        found = set(names)
        for name, expression in reversed(list(self.let.items())):
            if name in found:
                found |= expression.names
        return found


@dataclass(frozen=True, eq=False)
class FunctionTest:
    """A test of a plain function. It becomes a `Test` once the function's signature is known."""

    function: str
    source: Pattern
    generics: Mapping[str, tuple[Value, ...]]
    written: Node

    @property
    def kernel(self) -> str:
        """What it is reported under until then."""
        return self.function

    @property
    def location(self) -> Location:
        return self.written.location


@dataclass(frozen=True)
class Manifest:
    #: Empty for the sources named on the command line.
    path: str
    sources: tuple[Pattern, ...] = ()
    exclude: tuple[Pattern, ...] = ()
    settings: Settings = Settings()
    rows: tuple[Row, ...] = ()
    tests: tuple[Test, ...] = ()
    function_tests: tuple[FunctionTest, ...] = ()
