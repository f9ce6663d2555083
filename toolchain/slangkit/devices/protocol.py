"""The runtime that every device offers: allocate, load, dispatch, draw, wait, read and time.

A device is given an artifact's bytes and its Interface. It fills buffers and never judges them.
It says that it lacks something by raising `findings.unsupported`, and that it refuses the code
by raising `findings.compile_error`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, Literal, Protocol, TypeVar

from slangkit.compiler.snapshot import Snapshot
from slangkit.core.findings import Finding, SlangkitError, unsupported
from slangkit.interface.formats import Format
from slangkit.interface.model import ConstantBlock, Interface
from slangkit.interface.packing import Packing

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from slangkit.simulator.exact import ExactFloats

    Bytes = NDArray[np.uint8]


Role = Literal["in", "out", "inout", "scratch"]
Comparison = Literal[
    "never", "less", "equal", "less-equal", "greater", "not-equal", "greater-equal", "always"
]
Cull = Literal["none", "front", "back"]

#: After so many steps a device that gathers them is started, and works while the host goes on.
STEPS_PER_BATCH = 32


@dataclass(frozen=True)
class Program:
    """One kernel, built for the device's target."""

    #: The shipped artifact, byte for byte.
    code: bytes
    interface: Interface
    #: What it was built from. Only slangpy's devices compile that; the rest only name its files.
    source: Snapshot
    #: For SPIR-V, the same code with its source lines, from which the simulator places findings.
    code_with_lines: bytes = b""


@dataclass(frozen=True)
class Buffer:
    """What an allocation starts with. Only a device that checks accesses needs more than `data`."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    role: Role
    #: Whole words, all of which are bound. The caller leaves them alone until the next `wait`.
    data: Bytes
    #: How many of those bytes are elements, which a kernel may touch.
    size: int
    #: For a buffer of records, how they lie. `shape` then counts records, and `dtype` is u8.
    packing: Packing | None = None


@dataclass(frozen=True)
class Texture:
    """What an image starts with. Each binding views it as its own type says: a cube, an array."""

    name: str
    format: Format
    #: A `buffer` is a texel buffer. A cube is `2d`, with the layers +x, -x, +y, -y, +z, -z.
    dimension: Literal["1d", "2d", "3d", "buffer"]
    #: Width, height and depth of level 0, which is the level that a storage image or a target is.
    size: tuple[int, int, int]
    role: Role
    #: Each level in turn, by layer, z, y and x, with no padding. Row 0 is the top.
    data: Bytes
    layers: int = 1
    mips: int = 1
    #: The kernel relies on the device to drop writes beyond the edges, so they are no finding.
    drops_stray_writes: bool = False

    def levels(self) -> Iterator[tuple[tuple[int, int, int], slice]]:
        """Each level's size, and where it lies in `data`."""
        start = 0
        for level in range(self.mips):
            width, height, depth = (max(1, length >> level) for length in self.size)
            end = start + self.layers * depth * height * width * self.format.texel_bytes
            yield (width, height, depth), slice(start, end)
            start = end


@dataclass(frozen=True)
class Sampling:
    """A sampler's state. It is a plain value, and a device keeps its own objects for it."""

    #: Within a level, and between levels.
    filter: Literal["nearest", "linear"] = "nearest"
    address: Literal["clamp", "repeat", "mirror"] = "clamp"
    #: For a comparison sampler: how the kernel's value must compare with the texel to give 1.
    compare: Comparison | None = None


@dataclass(frozen=True)
class LoadOptions:
    """What is fixed when a program is loaded."""

    #: The specialization constants that leave their defaults, by name.
    specialize: Mapping[str, int | float] = field(default_factory=dict)
    #: For the simulator, where the Interface requires no size. Hardware keeps its own.
    subgroup_size: int = 32
    #: For a fragment program. `specialize` then serves both stages.
    draw: DrawState | None = None
    #: For the simulator: compute in double precision, with these stand-ins, and check nothing.
    exact_floats: ExactFloats | None = None
    #: For `nvrtc`: pass the parameters with each launch. That is cheaper, but not what hosts do.
    by_value: bool = False


@dataclass(frozen=True)
class VertexInput:
    """A tightly packed buffer with `components` numbers for each vertex, or for each instance."""

    dtype: str
    components: int
    per_instance: bool = False


@dataclass(frozen=True)
class DrawState:
    """What else is fixed when a vertex and a fragment program are loaded to draw triangle lists.

    Clip space has y up and z from 0 to 1, and front faces wind counter-clockwise in it.
    Each pixel has one sample, and nothing is blended.
    """

    vertex: Program
    #: By location.
    inputs: Mapping[int, VertexInput]
    #: By location; None where the fragment shader's output is not kept.
    targets: tuple[Format | None, ...]
    depth: Format | None = None
    depth_compare: Comparison = "less"
    cull: Cull = "none"


@dataclass(frozen=True, eq=False, kw_only=True)
class Pipeline:
    """A loaded program; for drawing, the fragment one. A device adds its handles in a subclass."""

    program: Program
    #: Empty if the shipped bytes run as they are; else the form that runs, and that form's hash.
    form: str = ""
    hash: str = ""


#: A device's own types: for memory that stays on it, and for a loaded program.
Allocation = TypeVar("Allocation")
Loaded = TypeVar("Loaded", bound=Pipeline)


# Not frozen, which would make it four times as slow to make, and every call makes one.
@dataclass(slots=True)
class Dispatch(Generic[Allocation, Loaded]):
    pipeline: Loaded
    #: At least one workgroup on each axis.
    groups: tuple[int, int, int]
    #: By name: one allocation for each used buffer or image, and one for each slot of an array.
    #: An allocation may stand in several places.
    bindings: Mapping[str, Sequence[Allocation]]
    #: By `key_of_block`: each constant block, packed as the Interface lays it out.
    constants: Mapping[str, bytes]
    #: By name, slot by slot. A combined image and sampler stands both here and in `bindings`.
    samplers: Mapping[str, Sequence[Sampling]] = field(default_factory=dict)


@dataclass(frozen=True)
class StageArguments(Generic[Allocation]):
    """As a `Dispatch` has them, by the names in that stage's own Interface."""

    bindings: Mapping[str, Sequence[Allocation]]
    constants: Mapping[str, bytes]
    samplers: Mapping[str, Sequence[Sampling]] = field(default_factory=dict)


@dataclass(frozen=True)
class Draw(Generic[Allocation, Loaded]):
    """The targets keep what they held wherever nothing is drawn. All have one size."""

    pipeline: Loaded
    vertex: StageArguments[Allocation]
    fragment: StageArguments[Allocation]
    #: Buffers by location, as in `DrawState.inputs`.
    inputs: Mapping[int, Allocation]
    #: Images by location, as in `DrawState.targets`.
    targets: Sequence[Allocation | None]
    #: How many vertices to draw; with `indices`, how many of those.
    count: int
    instances: int = 1
    #: A buffer of u16 or u32.
    indices: Allocation | None = None
    depth: Allocation | None = None


def arguments_of(
    step: Dispatch[Allocation, Loaded] | Draw[Allocation, Loaded],
) -> list[StageArguments[Allocation]]:
    """Stage by stage."""
    if isinstance(step, Draw):
        return [step.vertex, step.fragment]
    return [StageArguments(step.bindings, step.constants, step.samplers)]


def key_of_block(block: ConstantBlock) -> str:
    """Its name. Only CUDA has several blocks of one name: one for each argument of the kernel."""
    return block.name if block.argument is None else f"{block.name}.{block.argument}"


def require_subgroup_size(interface: Interface, least: int, most: int) -> None:
    """For a device whose driver picks the size, between those two, and cannot be told."""
    wanted = interface.subgroup_size
    if wanted and "subgroups" in interface.features and not least == wanted == most:
        has = str(least) if least == most else f"{least} to {most}"
        raise unsupported(f"it requires subgroups of {wanted}, and this device's have {has}")


def cannot_draw() -> SlangkitError:
    return unsupported(
        "this device runs only compute kernels", hint="draw on sim, vulkan or webgpu"
    )


class Stopped(SlangkitError):
    """A dispatch could not finish, so the allocations hold nothing worth reading."""


@dataclass(frozen=True)
class Limits:
    """The limits that every kind of device has."""

    groups: tuple[int, ...]
    workgroup_size: tuple[int, ...]
    workgroup_threads: int
    shared_bytes: int
    buffer_bytes: int


@dataclass(frozen=True)
class DeviceInfo:
    adapter: str
    driver: str
    features: tuple[str, ...]
    limits: Limits
    #: A CUDA device's compute capability, as 90 for sm_90.
    compute_capability: int | None = None
    #: The adapter's limits by the names in `Interface.limits`. One that is absent does not bind.
    target_limits: dict[str, int] = field(default_factory=dict)


class Device(Protocol[Allocation, Loaded]):
    """Constructing one opens it; a missing one raises `unsupported` with how to get it."""

    info: DeviceInfo

    def allocate(self, buffer: Buffer) -> Allocation: ...

    def allocate_texture(self, texture: Texture) -> Allocation:
        """`read`, `free` and `bindings` take it as they take a buffer."""

    def address(self, allocation: Allocation) -> int:
        """What a kernel's pointer to the start of a buffer holds."""

    def write(self, allocation: Allocation, offset: int, data: Bytes) -> None:
        """Replace whole words of a buffer, after all that is queued."""

    def load(self, program: Program, options: LoadOptions) -> Loaded: ...

    def dispatch(self, dispatch: Dispatch[Allocation, Loaded]) -> None:
        """Queue it. Each dispatch sees all that the ones before it wrote."""

    def draw(self, draw: Draw[Allocation, Loaded]) -> None:
        """Queue it, in order with the dispatches."""

    def wait(self, timeout: float) -> Sequence[Finding]:
        """Finish what is queued, and give what the device saw, with absolute file names.

        A device that can stop itself does so after `timeout` seconds, and raises `Stopped`.
        """

    def read(self, allocation: Allocation) -> Bytes:
        """All of its bytes, as the last `wait` left them."""

    def time(
        self, steps: Sequence[Dispatch[Allocation, Loaded] | Draw[Allocation, Loaded]], repeats: int
    ) -> list[float]:
        """Run them all `repeats` times, and give each repeat's seconds by the device's clock."""

    def free(self, allocation: Allocation) -> None:
        """Also safe after a failed dispatch, and with work still queued, which may be dropped."""

    def unload(self, pipeline: Loaded) -> None: ...
