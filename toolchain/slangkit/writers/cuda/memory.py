"""From a place in the SPIR-V to the C++ that reaches it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from slangkit.interface import types as tree
from slangkit.interface.model import WIDEST_ACCESS, Binding, ConstantBlock, Interface
from slangkit.spirv.types import Type
from slangkit.writers.cuda import built_ins
from slangkit.writers.cuda.draft import CudaDraft, is_composite
from slangkit.writers.cuda.parameters import CudaParameters, Shape
from slangkit.writers.cuda.pointers import ADDRESS
from slangkit.writers.cuda.references import (
    Bytes,
    CudaReference,
    CudaVariable,
    Declared,
    Elements,
    Loose,
    is_wrapper,
)
from slangkit.writers.cuda.values import Value, call, scalar
from slangkit.writers.structured.pointers import ANY_BUFFER, ARRAYS, Pointee, Pointers, Spot
from slangkit.writers.structured.tree import VOID


class CudaMemory:
    def __init__(
        self,
        out: CudaDraft,
        pointers: Pointers,
        parameters: CudaParameters,
        interfaces: tuple[Interface, Interface],
        value: Callable[[int], Value],
    ) -> None:
        """`interfaces` has the SPIR-V's, and CUDA's as reflection gives it."""
        self._out, self._symbols = out, out.symbols
        self._pointers, self._parameters, self._value = pointers, parameters, value
        self._spirv, self._cuda = interfaces
        self._roots: dict[int, CudaReference] = {}
        self._declarations: dict[int, Binding | ConstantBlock | None] = {}
        self._aliases: dict[str, str] = {}
        #: Each variable that only ever holds one constant: the first such, and the constant.
        self._tables: dict[int, tuple[int, int]] = {}
        #: By the id of a SPIR-V type, how CUDA lays it out behind a pointer.
        self._targets: dict[int, Shape] = {}
        self._has_targets = False

    def share_table(self, variables: list[int], constant: int) -> None:
        self._tables |= dict.fromkeys(variables, (variables[0], constant))

    def is_table(self, variable: int) -> bool:
        return variable in self._tables

    def reference(self, place: Pointee) -> CudaReference:
        top = place.path[0][0] if place.path else place.type
        if place.storage == ADDRESS:
            shape, pointer = self.target(top), self._value(place.root)
            text = f"(*({shape.spelling}*){pointer.operand})"
            reference: CudaReference = Declared(out=self._out, type=top, text=text, shape=shape)
        elif place.root == ANY_BUFFER:
            reference = self._chosen_buffer(place, top)
        elif isinstance(binding := self._declaration(place.root), Binding):
            reference = self._buffer(place.root, binding, top, self.resource(place))
        else:
            root = self._tables[place.root][0] if self.is_table(place.root) else place.root
            if root not in self._roots:
                self._roots[root] = self._root(self._pointers[root])
            reference = self._roots[root]
        for _, index in place.path:
            reference = reference.step(self._value(index))
        return reference

    def binding(self, root: int) -> Binding:
        found = self._declaration(root)
        if not isinstance(found, Binding):
            raise self._out.refuse("resources that the source does not declare")
        return found

    def resource(self, place: Pointee) -> str:
        """A buffer's pointer and count, or an image's object."""
        binding = self.binding(place.root)
        name = self._alias(binding.name, self._parameters.resources[binding.name])
        if binding.count is None:
            return name
        indices = [place.slot] if place.is_heap else [index for _, index in place.path]
        held = self._pointers[place.root].type.element or VOID
        if len(indices) != 1 or indices[0] is None or held.kind in ARRAYS:
            raise self._out.refuse("arrays of resources that have several axes or are copied")
        return f"{name}.{'items' if binding.count else 'data'}[{self._value(indices[0]).text}]"

    def length(self, place: Pointee) -> Value:
        """How many elements a buffer has, as this variable views it."""
        if place.root == ANY_BUFFER:
            return Value(f"{self._value(place.slot or 0).operand}.count", scalar("u32"))
        count = f"{self.resource(place)}.count"
        if self.binding(place.root).type is None:
            count += f" / {Spot(place.type).part(0).stride()}"
        return call("uint", "u32", Value(count, scalar("u64")))

    def pointer(self, place: Pointee) -> Value:
        """A pointer as a run-time value: a device address, or a whole buffer."""
        of = Type(-1, "Pointer", element=place.type, storage=place.storage)
        if place.storage == ADDRESS:
            return Value(f"sk_address({self.reference(place).address()})", of)
        if place.storage != "StorageBuffer" or place.path:
            raise self._out.refuse("pointers into variables as run-time values")
        return Value(f"sk_buffer{{{self.resource(place)}.data, {self.length(place).text}}}", of)

    def _alias(self, wish: str, text: str) -> str:
        if text.isidentifier():
            return text
        if text not in self._aliases:
            name = self._aliases[text] = self._out.names.new(wish)
            self._out.prologue.append(f"const auto& {name} = {text};")
        return self._aliases[text]

    def _declaration(self, root: int) -> Binding | ConstantBlock | None:
        if root not in self._declarations:
            self._declarations[root] = self._find_declaration(root)
        return self._declarations[root]

    def _find_declaration(self, root: int) -> Binding | ConstantBlock | None:
        """CUDA's declaration of a variable. Places lead to its name, which both targets share."""
        declared = self._symbols.module.globals.get(root)
        storage = self._symbols.types[declared.type].storage if declared else "Function"
        if storage not in ("PushConstant", "Uniform", "UniformConstant", "StorageBuffer"):
            return None
        slot = self._symbols.slot(root) or (None, None)
        everything: list[Binding | ConstantBlock] = [*self._spirv.constants]
        everything += (binding for binding in self._spirv.bindings if binding.used)
        here = [one for one in everything if (one.set, one.binding) == slot]
        if len(here) > 1:
            here = [one for one in here if one.name == self._symbols.name(root)]
        if len(here) != 1:
            raise self._out.refuse("several resources at one binding")
        if isinstance(here[0], ConstantBlock):
            return here[0]
        for binding in self._cuda.bindings:
            if binding.name == here[0].name:
                return binding
        raise self._out.refuse(f"a parameter for '{here[0].name}'")

    def _buffer(self, root: int, binding: Binding, of: Type, resource: str) -> CudaReference:
        marks = self._symbols.module.decorations.get(root, {})
        is_volatile = "Coherent" in marks or "Volatile" in marks
        # The slots of a heap may well be one buffer, and then the kernel's own stores change it.
        is_constant = not binding.writable and binding.count is None
        out, held, pointer = self._out, binding.type, f"{resource}.data"
        reference: CudaReference
        if held is None:
            is_aligned = binding.alignment == WIDEST_ACCESS
            reference = Bytes(
                out=out, type=of, pointer=pointer, spot=Spot(of), is_aligned=is_aligned
            )
        elif isinstance(held, (tree.Image, tree.Sampler)):
            raise out.refuse("atomics on images")
        elif binding.descriptor == "uniform-buffer":
            shape = self._parameters.shape(held)
            reference = Declared(out=out, type=of, text=f"(*{resource})", shape=shape)
        else:
            shape = self._parameters.shape(held)
            reference = Elements(out=out, type=of, pointer=pointer, shape=shape)
        return replace(reference, is_volatile=is_volatile, is_constant=is_constant)

    def _chosen_buffer(self, place: Pointee, of: Type) -> CudaReference:
        """Every buffer that it may be must have one layout."""
        chosen, found = self._value(place.slot or 0).operand, []
        for root in sorted(self._pointers.passed_around - {ANY_BUFFER}):
            held = self._pointers[root].type
            if (held.element if held.kind in ARRAYS else held) is of:
                found.append(self._buffer(root, self.binding(root), of, chosen))
        shapes = {one.shape.spelling if isinstance(one, Elements) else "uint" for one in found}
        if len(shapes) != 1:
            raise self._out.refuse("a choice between buffers of different layouts")
        first = replace(found[0], is_constant=False, is_volatile=any(f.is_volatile for f in found))
        if isinstance(first, Elements):
            return replace(first, pointer=f"(({first.shape.spelling}*){chosen}.data)")
        return first

    def _root(self, place: Pointee) -> CudaReference:
        out, root = self._out, place.root
        of = self._pointers[root].type
        if isinstance(block := self._declaration(root), ConstantBlock):
            return self._block(block, of)
        if place.storage == "Input":
            value = built_ins.read(out, self._symbols.built_in(root), of)
            return CudaVariable(out=out, type=of, text=value.text, number=value.number)
        if place.storage not in ("Function", "Private", "Workgroup"):
            raise out.refuse(f"{place.storage} variables")
        declared = self._symbols.module.globals.get(root)
        start = (
            "".join(f" = {self._value(one).text}" for one in declared.args[1:]) if declared else ""
        )
        qualifiers, is_shared = "", place.storage == "Workgroup"
        if self.is_table(root):
            start = f" = {self._value(self._tables[root][1]).text}"
            # An infinity is no constant expression.
            qualifiers = "" if "sk_bits" in start else "static const "
        elif is_shared and start:
            raise out.refuse("shared memory that starts as zeros")
        name = out.names.new(self._symbols.name(root))
        if is_shared:
            out.shared.append((out.type_name(of), name))
        else:
            out.prologue.append(f"{qualifiers}{out.type_name(of)} {name}{start};")
        return CudaVariable(
            out=out, type=of, text=name, is_simple=not is_shared, is_shared=is_shared
        )

    def _block(self, block: ConstantBlock, of: Type) -> CudaReference:
        parameters = self._parameters
        if block.name in parameters.blocks:
            text = f"(*{self._alias(block.name, parameters.resources[block.name])})"
            return Declared(out=self._out, type=of, text=text, shape=parameters.blocks[block.name])
        loose = parameters.globals if block.name == "globalParams" else parameters.arguments
        by_name = {name: (text, shape) for name, text, shape in loose}
        names = [m.name for m in block.type.members] if isinstance(block.type, tree.Record) else []
        if len(names) != len(of.members) or not by_name.keys() >= set(names):
            raise self._out.refuse(f"the block '{block.name}'")
        return Loose(out=self._out, type=of, members=tuple(by_name[name] for name in names))

    def target(self, of: Type) -> Shape:
        """How CUDA lays out what a pointer points to."""
        if not self._has_targets:
            self._has_targets = True
            self._find_targets()
        if of.id not in self._targets:
            self._targets[of.id] = self._parameters.shape(self._undeclared(of))
        return self._targets[of.id]

    def _find_targets(self) -> None:
        """SPIR-V no longer tells a bool from an int, so each declared pointer is asked."""
        for root, place in list(self._pointers.places.items()):
            found = self._declaration(root) if place.root == root else None
            if isinstance(found, ConstantBlock):
                block = self._block(found, place.type)
                if isinstance(block, Loose):
                    for member, (_, shape) in zip(place.type.members, block.members, strict=True):
                        self._pair(member.type, shape)
                else:
                    self._pair(place.type, self._parameters.blocks[found.name])
            elif found and found.stride and not isinstance(found.type, (tree.Image, tree.Sampler)):
                held = place.type.element if place.is_heap else place.type
                element = held or VOID
                if found.descriptor == "storage-buffer":
                    element = element.members[0].type.element or VOID
                self._pair(element, self._parameters.shape(found.type or tree.Record(())))

    def _pair(self, of: Type, shape: Shape) -> None:
        of, data = self._out.resolved(of), shape.data
        if of.kind == "Pointer" and isinstance(data, tree.Pointer) and data.target and of.element:
            target = self._parameters.shape(data.target)
            if target.spelling.startswith(("bool", "FixedArray<bool")):
                raise self._out.refuse("pointers to bools")
            if of.element.kind == "Struct" or target.spelling.startswith("FixedArray"):
                self._know(of.element, target)
        elif of.kind == "Struct" and is_wrapper(of, shape):
            self._pair(of.members[0].type, shape)
        elif of.kind == "Struct":
            for member, (_, inner) in zip(of.members, shape.members, strict=False):
                self._pair(member.type, inner)
        elif of.element and shape.element:
            self._pair(of.element, shape.element)

    def _know(self, of: Type, shape: Shape) -> None:
        """A pointer may also be to any struct within this one."""
        if self._targets.setdefault(of.id, shape) is shape and not is_wrapper(of, shape):
            for member, (_, inner) in zip(of.members, shape.members, strict=False):
                held = member.type
                while held.kind == "Array" and held.element and inner.element:
                    held, inner = held.element, inner.element
                if held.kind == "Struct":
                    self._know(held, inner)

    def _undeclared(self, of: Type) -> tree.DataType:
        """The type of a target that no parameter names. C++ decides the offsets."""
        of = self._out.resolved(of)
        if of.kind == "Pointer":
            return tree.Pointer()
        if of.kind == "Vector":
            return tree.Vector(tree.Scalar(of.dtype), of.count)
        if of.kind == "Array":
            return tree.Array(self._undeclared(self._out.part_type(of, 0)), of.count, 0)
        if of.kind in ("Int", "Float"):
            self._out.type_name(of)
            return tree.Scalar(of.dtype)
        if of.kind != "Struct" or any(_may_be_bool(member.type) for member in of.members):
            raise self._out.refuse("pointers to matrices, or to structs that no parameter declares")
        members = (tree.Member(m.name, 0, self._undeclared(m.type)) for m in of.members)
        return tree.Record(tuple(members), self._symbols.name(of.id))


def _may_be_bool(of: Type) -> bool:
    return _may_be_bool(of.element) if is_composite(of) and of.element else of.dtype == "i32"
