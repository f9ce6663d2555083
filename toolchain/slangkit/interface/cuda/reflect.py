"""Join reflection with the structs and the kernel's signature in the CUDA text.

CUDA has no bindings. A resource lies among the plain data of an area: the global parameters,
an argument of the kernel, or a block that one of those points to. Within an area the two sides
are joined in order, and the text gives every offset.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from slangkit.core.findings import SlangkitError, compile_error
from slangkit.interface.cuda.layout import CudaType, CudaTypes, Handle, split
from slangkit.interface.layouts import as_laid_out
from slangkit.interface.model import Binding, ConstantBlock, Interface
from slangkit.interface.types import Array, DataType, Image, Pointer, Record, Sampler, extent

_GLOBALS = re.compile(r"__constant__ (\w+) SLANG_globalParams;")
_NUMBERED = re.compile(r"_\d+$")

Resource = Binding | ConstantBlock
#: A block's name, an argument's position, or None for the global parameters.
Area = str | int | None


def read_cuda(text: str, declared: Interface) -> Interface:
    """`text` is what follows the prelude. Raises if it has other resources than `declared`."""
    reader, size = _Reader(CudaTypes(text), declared), declared.parameter_bytes
    if shared := _GLOBALS.search(text):
        struct = reader.types.of(shared[1])
        reader.read_area(None, struct)
        size = struct.end
    if signature := re.search(rf"__global__ void {re.escape(declared.entry)}\((.*)\)", text):
        arguments = split(signature[1], ",")
        listed: list[Resource] = [*declared.bindings, *declared.constants]
        if any(one.argument is not None and one.argument >= len(arguments) for one in listed):
            raise _disagreement(f"the kernel has only {len(arguments)} arguments")
        for position, argument in enumerate(arguments):
            reader.read_area(position, reader.types.record([argument]))
    return replace(
        declared,
        bindings=tuple(reader.bindings.get(one, one) for one in declared.bindings),
        constants=tuple(reader.blocks.get(one, one) for one in declared.constants),
        parameter_bytes=size,
    )


class _Reader:
    def __init__(self, types: CudaTypes, declared: Interface) -> None:
        self.types = types
        #: Each as the text has it, by its declaration.
        self.bindings: dict[Binding, Binding] = {}
        self.blocks: dict[ConstantBlock, ConstantBlock] = {}
        pointed = [block for block in declared.constants if block.kind != "inline"]
        self._resources: dict[Area, list[Resource]] = {}
        for binding in declared.bindings:
            self._resources.setdefault(binding.block or binding.argument, []).append(binding)
        for block in pointed:
            self._resources.setdefault(area_of(block, declared), []).append(block)
        self._data: dict[Area, ConstantBlock] = {block.name: block for block in pointed}
        self._data |= {b.argument: b for b in declared.constants if b.kind == "inline"}

    def read_area(self, area: Area, struct: CudaType) -> None:
        block = self._data.get(area)
        # A plain pointer is data, and it takes its turn among the resources.
        expected: list[tuple[int, Resource | None]] = [
            (resource.offset or 0, resource) for resource in self._resources.get(area, ())
        ]
        expected += [(offset, None) for offset in _pointers_in(block.type, 0)] if block else []
        expected.sort(key=lambda pair: pair[0])
        if len(expected) != len(struct.handles):
            found = ", ".join(handle.name for handle in struct.handles) or "none"
            raise _disagreement(f"where {len(expected)} resources are expected, it has {found}")
        names = {_stem(resource.name) for _, resource in expected if resource}
        resource_paths = set()
        for (_, resource), handle in zip(expected, struct.handles, strict=True):
            if resource is not None:
                _check(resource, handle, names)
                resource_paths.add(handle.path)
                self._read_resource(resource, handle)
        if block is None:
            return
        held = as_laid_out(block.type, _without(struct.tree, resource_paths, ()) or Record(()))
        size = extent(held) if area is None else struct.size
        self.blocks[block] = replace(block, type=held, size=size)

    def _read_resource(self, resource: Resource, handle: Handle) -> None:
        if isinstance(resource, ConstantBlock):
            self.read_area(resource.name, self.types.of(handle.target))
            self.blocks[resource] = replace(self.blocks[resource], offset=handle.offset)
            return
        found, held = replace(resource, offset=handle.offset), resource.type
        if found.stride and handle.target and held and not isinstance(held, (Image, Sampler)):
            element = self.types.of(handle.target)
            found = replace(
                found,
                stride=element.size,
                type=as_laid_out(held, element.tree),
                alignment=max(found.alignment, element.alignment),
            )
        self.bindings[resource] = found


def area_of(block: ConstantBlock, interface: Interface) -> Area:
    """Where a block's pointer lies: in the innermost block around it, if there is one."""
    around = [b.name for b in interface.constants if block.name.startswith(f"{b.name}.")]
    return max(around, key=len) if around else block.argument


def _stem(name: str) -> str:
    return _NUMBERED.sub("", name.rpartition(".")[2])


def _check(resource: Resource, handle: Handle, names: set[str]) -> None:
    """A name in the text may be mangled, so it counts only if it is another resource's."""
    if isinstance(resource, ConstantBlock) or resource.descriptor == "uniform-buffer":
        is_alike = handle.kind == "pointer"
    elif resource.descriptor == "storage-buffer":
        is_alike = handle.kind != "object"
    else:
        is_alike = handle.kind == "object"
    if not is_alike or (_stem(handle.name) in names - {_stem(resource.name)}):
        raise _disagreement(f"where '{resource.name}' is expected, it has '{handle.name}'")


def _disagreement(what: str) -> SlangkitError:
    return compile_error(
        f"Slang's CUDA disagrees with its reflection: {what}",
        hint="no host could fill its parameters; leave cuda out of this kernel's `targets`",
    )


def _pointers_in(of: DataType, offset: int) -> Iterator[int]:
    if isinstance(of, Pointer):
        yield offset
    elif isinstance(of, Array):
        yield from _pointers_in(of.element, offset)
    elif isinstance(of, Record):
        for member in of.members:
            yield from _pointers_in(member.type, offset + member.offset)


def _without(of: DataType, paths: set[tuple[int, ...]], here: tuple[int, ...]) -> DataType | None:
    """The type less the handles at those paths; None if nothing is left."""
    if here in paths:
        return None
    if isinstance(of, Array):
        element = _without(of.element, paths, here)
        return element and replace(of, element=element)
    if not isinstance(of, Record):
        return of
    kept = [(m, _without(m.type, paths, (*here, index))) for index, m in enumerate(of.members)]
    members = tuple(replace(member, type=held) for member, held in kept if held)
    return Record(members) if members else None
