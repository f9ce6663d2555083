"""The Interface of a SPIR-V module."""

from __future__ import annotations

from dataclasses import replace

from slangkit.interface import stage_parameters
from slangkit.interface.features import features_for
from slangkit.interface.handles import view_of
from slangkit.interface.images import descriptor_of, format_name
from slangkit.interface.join import ReflectedVariable, join
from slangkit.interface.model import Binding, Interface
from slangkit.interface.types import (
    Access,
    Array,
    DataType,
    Dimension,
    Image,
    Matrix,
    Member,
    Pointer,
    Record,
    Sampler,
    Scalar,
    Vector,
)
from slangkit.spirv import names
from slangkit.spirv import types as spirv
from slangkit.spirv.module import Decorations, Module, distrusting, malformed
from slangkit.spirv.summary import Summary, summarize

_DIMENSIONS: dict[str, Dimension] = {
    "1D": "1d",
    "2D": "2d",
    "3D": "3d",
    "Cube": "cube",
    "Rect": "2d",
    "Buffer": "buffer",
    "SubpassData": "subpass",
}
#: An image type's `Sampled` operand, if it is for use without a sampler.
_STORAGE = 2


@distrusting()
def read_spirv(module: Module, declared: Interface) -> Interface:
    """`declared` is what reflection says of the entry point. It gives the names."""
    summary = summarize(module)
    variables = [_variable(module, summary, result) for result in summary.resources]
    joined = join(declared, variables)
    pointers = dict(zip(variables, summary.resources.values(), strict=True))
    parameters = stage_parameters.read_spirv(module, declared.stage)
    return replace(
        joined,
        bindings=tuple(_with_views(binding, module, pointers) for binding in joined.bindings),
        entry=module.entry_points[0].name,
        workgroup_size=summary.workgroup_size,
        shared_bytes=summary.shared_bytes,
        specialization=tuple(
            replace(constant, default=summary.defaults.get(constant.id or 0))
            for constant in declared.specialization
        ),
        features=features_for(module.capabilities),
        capabilities=tuple(sorted(module.capabilities)),
        extensions=tuple(sorted(module.extensions)),
        inputs=stage_parameters.variables_of(parameters.inputs),
        outputs=stage_parameters.variables_of(parameters.outputs),
    )


def _with_views(
    binding: Binding, module: Module, pointers: dict[ReflectedVariable, spirv.Type]
) -> Binding:
    if binding.implicit != "heap":
        return binding
    views = (
        view_of(module, pointer, variable)
        for variable, pointer in pointers.items()
        if (variable.set, variable.binding) == (binding.set, binding.binding)
        and variable.descriptor == binding.descriptor
    )
    return replace(binding, seen_as=tuple(dict.fromkeys(filter(None, views))))


def _variable(module: Module, summary: Summary, result: int) -> ReflectedVariable:
    pointer, marks = summary.resources[result], module.decorations.get(result, {})
    held, count = _element(pointer), None
    while held.kind in ("Array", "RuntimeArray"):
        count = held.count * (1 if count is None else count)
        held = _element(held)
    variable = ReflectedVariable(
        module.names.get(result, ""),
        None,
        marks.get("DescriptorSet", (0,))[0] if "Binding" in marks else None,
        marks["Binding"][0] if "Binding" in marks else None,
        count,
        used=result in summary.used,
        measured=result in summary.measured,
    )
    if held.kind == "Struct":
        return _buffer(module, variable, pointer.storage, held, marks, summary.types)
    if held.kind == "Sampler":
        return replace(variable, descriptor="sampler", type=Sampler(), writable=False)
    if held.kind in ("Image", "SampledImage"):
        return _image(variable, held, marks, summary.types)
    if held.kind.startswith("AccelerationStructure"):
        return replace(variable, descriptor="acceleration-structure", writable=False)
    return variable


def _buffer(
    module: Module,
    variable: ReflectedVariable,
    storage: str,
    held: spirv.Type,
    marks: Decorations,
    types: dict[int, spirv.Type],
) -> ReflectedVariable:
    contents = _data_type(held, None, types)
    if storage == "PushConstant":
        return replace(variable, descriptor="push", type=contents)
    if storage == "Uniform" and "BufferBlock" not in module.decorations.get(held.id, {}):
        return replace(variable, descriptor="uniform-buffer", type=contents, writable=False)
    writable = "NonWritable" not in marks
    return replace(variable, descriptor="storage-buffer", type=contents, writable=writable)


def _image(
    variable: ReflectedVariable, held: spirv.Type, marks: Decorations, types: dict[int, spirv.Type]
) -> ReflectedVariable:
    has_sampler = held.kind == "SampledImage"
    operands = types[held.args[0]].args if has_sampler else held.args
    texel, number, depth, arrayed, multisampled, sampled, format = operands[:7]
    dimension = _DIMENSIONS[names.enumerants("Dim")[number]]
    is_storage = sampled == _STORAGE and dimension != "subpass"
    access: Access = "read"
    if is_storage and "NonWritable" not in marks:
        access = "write" if "NonReadable" in marks else "read-write"
    image = Image(
        dimension,
        types[texel].dtype,
        access,
        arrayed=bool(arrayed),
        multisampled=bool(multisampled),
        depth=depth == 1,
        format=format_name(names.IMAGE_FORMATS[format]),
    )
    descriptor = descriptor_of(image, is_storage, has_sampler)
    return replace(variable, descriptor=descriptor, type=image, writable=access != "read")


def _element(of: spirv.Type) -> spirv.Type:
    if of.element is None:
        raise malformed(f"a type of kind {of.kind} lies in a buffer")
    return of.element


def _data_type(
    of: spirv.Type, member: spirv.StructMember | None, types: dict[int, spirv.Type] | None
) -> DataType:
    """A matrix's layout is on the `member` around it. Pointers are followed through `types`."""
    if of.kind in ("Int", "Float", "Bool"):
        return _scalar(of)
    if of.kind == "Vector":
        return Vector(_scalar(of), of.count)
    if of.kind == "Matrix":
        return _matrix(of, member)
    if of.kind == "Struct":
        members = (Member(m.name, m.offset or 0, _data_type(m.type, m, types)) for m in of.members)
        return Record(tuple(members))
    if of.kind in ("Pointer", "Opaque"):
        # A pointer that is used before it is declared is opaque there.
        pointer = types.get(of.id) if types else None
        if pointer is None or pointer.element is None or pointer.element.kind == "Void":
            return Pointer()
        return Pointer(_data_type(pointer.element, None, None), pointer.stride)
    return Array(_data_type(_element(of), member, types), of.count, of.stride or 0)


def _scalar(of: spirv.Type) -> Scalar:
    if of.dtype == "bool":
        return Scalar("u32", boolean=True)
    # NumPy has no 8-bit floats, so a host handles their bits.
    return Scalar("u8" if of.dtype == "f8" else of.dtype)


def _matrix(of: spirv.Type, member: spirv.StructMember | None) -> Matrix:
    scalar, rows, columns = _scalar(of), _element(of).count, of.count
    stride = (member and member.matrix_stride) or rows * scalar.size
    if member and member.row_major:
        return Matrix(scalar, rows, columns, stride, scalar.size)
    return Matrix(scalar, rows, columns, scalar.size, stride)
