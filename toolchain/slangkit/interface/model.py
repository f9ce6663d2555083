"""What a host must know to launch one artifact. These records are `registry.json`'s format.

Each target has its own `Interface`, since layouts differ. Vulkan and WebGPU place things by
`set` and `binding`. CUDA places them by `offset`: in the constant `SLANG_globalParams`, or,
for those with an `argument`, as that argument of the kernel.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Literal

from slangkit.core.records import OMIT_DEFAULT
from slangkit.interface.types import Array, DataType, Image, ResourceType, Sampler, fields_of
from slangkit.interface.types import Field as Field

#: Vulkan's descriptor types. They describe a resource on the other targets too.
Descriptor = Literal[
    "storage-buffer",
    "uniform-buffer",
    "sampled-image",
    "storage-image",
    "combined-image-sampler",
    "sampler",
    "uniform-texel-buffer",
    "storage-texel-buffer",
    "input-attachment",
    "acceleration-structure",
]
BindingKind = Literal["buffer", "heap", "texture", "sampler", "other"]
#: The bytes that CUDA's widest access moves. A buffer at a multiple of them serves any kernel.
WIDEST_ACCESS = 16


@dataclass(frozen=True)
class ConstantBlock:
    """Constants that are uploaded together.

    `push` is Vulkan's push constants and `uniform` a uniform buffer (on CUDA, a pointer to
    device memory). `inline` is CUDA's alone: the fields lie in the parameters themselves.
    """

    #: The variable's name; `globalParams` and `entryPointParams` for loose uniforms.
    name: str
    kind: Literal["push", "uniform", "inline"]
    size: int
    type: DataType
    set: int | None = None
    binding: int | None = None
    offset: int | None = None
    argument: int | None = None
    #: False for a block that the WGSL leaves out. It is listed for hosts that declare it anyway.
    used: bool = field(default=True, metadata=OMIT_DEFAULT)

    VIEWS: ClassVar[tuple[str, ...]] = ("fields",)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return fields_of(self.type)


@dataclass(frozen=True)
class Binding:
    """A resource. A `heap` is an array of buffers that the kernel indexes by slot."""

    name: str
    kind: BindingKind
    writable: bool = False
    #: An array's length; 0 if it has no bound. None for a single resource.
    count: int | None = None
    #: False if the entry point never touches it, so that a host need not bind it.
    used: bool = True
    #: The size of a structured buffer's element, or of each block in an array of constant buffers.
    stride: int | None = None
    #: That element or block; or else the image, the sampler, or a buffer's whole contents.
    #: A byte-address buffer has none.
    type: ResourceType | None = None
    set: int | None = None
    binding: int | None = None
    offset: int | None = None
    argument: int | None = None
    #: CUDA only: the constant block that `offset` counts from, if it lies within one.
    block: str | None = None
    #: Lowered WGSL only: it lies in the arena, at this row of the table (plus the slot).
    arena_row: int | None = None
    #: How many rows from there are its own.
    arena_slots: int | None = None
    #: None only for a resource that Vulkan has no descriptor for.
    descriptor: Descriptor | None = None
    #: What the compiler added it as, if the source does not declare it: the counter `X.counter`
    #: of a buffer, the sampler `X.sampler` of a combined one, or a heap for descriptor handles.
    implicit: Literal["counter", "sampler", "heap", "other"] | None = None
    #: Of a heap behind descriptor handles: each array of elements that the code takes a buffer for.
    seen_as: tuple[Array, ...] = field(default=(), metadata=OMIT_DEFAULT)
    #: CUDA only: a buffer's address must be a multiple of this.
    alignment: int = field(default=WIDEST_ACCESS, metadata=OMIT_DEFAULT)

    VIEWS: ClassVar[tuple[str, ...]] = ("element",)

    @cached_property
    def element(self) -> tuple[Field, ...] | None:
        if self.stride is None or self.type is None or isinstance(self.type, (Image, Sampler)):
            return None
        return fields_of(self.type)

    @property
    def image(self) -> Image | None:
        return self.type if isinstance(self.type, Image) else None

    def describe(self) -> str:
        count = "" if self.count is None else f"[{self.count or ''}]"
        return f"{'read-write' if self.writable else 'read-only'} {self.kind}{count}"

    def describe_descriptor(self) -> str:
        words: list[str] = [self.descriptor or ""]
        if image := self.image:
            flags = (name for name in ("arrayed", "multisampled", "depth") if getattr(image, name))
            words += [image.dimension, *flags, image.format or image.dtype, image.access]
        elif self.type == Sampler(comparison=True):
            words.append("comparison")
        return " ".join(words)


def kind_of(descriptor: Descriptor | None, count: int | None) -> BindingKind:
    if descriptor == "storage-buffer":
        return "buffer" if count is None else "heap"
    if descriptor == "sampler":
        return "sampler"
    if descriptor in (None, "uniform-buffer", "input-attachment", "acceleration-structure"):
        return "other"
    return "texture"


@dataclass(frozen=True)
class Specialization:
    """A specialization constant: an id on Vulkan and WebGPU, a parameter's offset on CUDA."""

    name: str
    dtype: str
    default: bool | int | float | None = None
    boolean: bool = False
    id: int | None = None
    offset: int | None = None


@dataclass(frozen=True)
class StageVariable:
    """The scalar or vector at one location: a vertex input, a varying or a render target.

    A matrix or an array is one of these for each of its vectors or elements.
    """

    name: str
    location: int
    dtype: str
    components: int
    #: Its first component, if it shares the location with another variable.
    component: int = field(default=0, metadata=OMIT_DEFAULT)
    #: 1 for the second colour of dual-source blending.
    blend_source: int = field(default=0, metadata=OMIT_DEFAULT)

    def describe_type(self) -> str:
        return self.dtype + (f"x{self.components}" if self.components > 1 else "")


@dataclass(frozen=True)
class Arena:
    """Lowered WGSL: one storage buffer holds many, and a uniform table says where each lies."""

    version: int
    set: int
    binding: int
    table_binding: int
    rows: int


@dataclass(frozen=True)
class Interface:
    #: The entry point's name in the artifact, which may not be the source's.
    entry: str
    stage: str
    workgroup_size: tuple[int, ...] = (1, 1, 1)
    shared_bytes: int = 0
    bindings: tuple[Binding, ...] = ()
    constants: tuple[ConstantBlock, ...] = ()
    specialization: tuple[Specialization, ...] = ()
    #: Optional abilities that a device must have, named as in `features.FEATURES`.
    features: tuple[str, ...] = ()
    #: What it needs beyond the target's baseline limits, by that target's name for the limit.
    limits: dict[str, int] = field(default_factory=dict)
    #: Buffers and heaps whose length the kernel asks for.
    measured: tuple[str, ...] = ()
    arena: Arena | None = None
    #: CUDA only: the size of `SLANG_globalParams`.
    parameter_bytes: int | None = None
    #: The subgroup size that the source requires with `[WaveSize]`.
    subgroup_size: int | None = None
    #: SPIR-V only: what the module declares, by the specification's names.
    capabilities: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)
    extensions: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)
    #: CUDA only: the oldest virtual architecture that it compiles for, such as `compute_90a`.
    architecture: str | None = None
    #: CUDA only: bytes of `extern __shared__` memory to launch with.
    dynamic_shared_bytes: int | None = None
    #: CUDA only: how many groups along x form a cluster.
    cluster_size: int | None = None
    #: CUDA only: the most registers that a thread may be given.
    max_registers: int | None = None
    #: What a graphics stage takes and gives, by location. System values are not among them.
    inputs: tuple[StageVariable, ...] = field(default=(), metadata=OMIT_DEFAULT)
    outputs: tuple[StageVariable, ...] = field(default=(), metadata=OMIT_DEFAULT)

    def without_unused_blocks(self) -> Interface:
        return replace(self, constants=tuple(block for block in self.constants if block.used))
