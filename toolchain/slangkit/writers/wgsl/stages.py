"""An entry point's inputs and outputs.

WGSL passes only scalars and vectors between stages, so anything larger is taken apart, one location
for each, as Vulkan counts them. An output is a variable until the entry point returns.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from slangkit.spirv import names
from slangkit.spirv.module import Decorations
from slangkit.spirv.types import Type, scalar_value
from slangkit.writers.structured.pointers import Pointers
from slangkit.writers.structured.tree import VOID, Body, Op, operations
from slangkit.writers.wgsl import subgroups
from slangkit.writers.wgsl.capacity import WAY_OUT
from slangkit.writers.wgsl.draft import INDENT, WgslDraft
from slangkit.writers.wgsl.expressions import (
    Expr,
    binary,
    component,
    literal,
    shape,
    spell,
    vector,
    wrap,
)
from slangkit.writers.wgsl.names import WgslNamespace
from slangkit.writers.wgsl.operations import part

#: WGSL's name for each system value that it can read, with its lanes and dtype.
_INPUTS = {
    "GlobalInvocationId": ("global_invocation_id", 3, "u32"),
    "LocalInvocationId": ("local_invocation_id", 3, "u32"),
    "LocalInvocationIndex": ("local_invocation_index", 1, "u32"),
    "WorkgroupId": ("workgroup_id", 3, "u32"),
    "NumWorkgroups": ("num_workgroups", 3, "u32"),
    "SubgroupSize": ("subgroup_size", 1, "u32"),
    "SubgroupLocalInvocationId": ("subgroup_invocation_id", 1, "u32"),
    "SubgroupId": ("subgroup_id", 1, "u32"),
    "NumSubgroups": ("num_subgroups", 1, "u32"),
    "VertexIndex": ("vertex_index", 1, "u32"),
    "InstanceIndex": ("instance_index", 1, "u32"),
    "FragCoord": ("position", 4, "f32"),
    "FrontFacing": ("front_facing", 1, "bool"),
    "SampleId": ("sample_index", 1, "u32"),
    "SampleMask": ("sample_mask", 1, "u32"),
    "PrimitiveId": ("primitive_index", 1, "u32"),
}
#: WebGPU counts vertices and instances from the draw's first, and does not tell which that is.
_BASES = ("BaseVertex", "BaseInstance")
_MOST_CLIP_DISTANCES = 8
#: What WebGPU lacks, by how the system value's name starts, and what to do without it.
_LACKING = {
    "PointSize": ("points larger than a pixel", "draw an instanced quad for each point"),
    "PointCoord": ("points larger than a pixel", "draw an instanced quad for each point"),
    "ClipDistance": ("clip distances in a fragment shader", "also pass it as a varying"),
    "CullDistance": ("cull distances", "use SV_ClipDistance"),
    "Layer": ("layered rendering", "draw each layer in a pass of its own"),
    "View": ("multiple views or viewports", "draw each view apart, with its index as a constant"),
    "Bary": ("barycentric coordinates", "pass them as a varying"),
    "DrawIndex": ("index of the draw", "pass it as a constant"),
    "FragStencil": ("stencil output", "set the pass's stencil reference"),
    "ShadingRate": ("shading rates", WAY_OUT),
    "PrimitiveShadingRate": ("shading rates", WAY_OUT),
}


class _Leaf(NamedTuple):
    """A scalar or a vector that has a location, or a system value."""

    name: str
    type: Type
    marks: Decorations
    location: int
    #: The indices that lead to it from its variable.
    path: tuple[int, ...]

    @property
    def built_in(self) -> str:
        return names.BUILT_INS.get(self.marks.get("BuiltIn", (-1,))[0], "")


class Stage:
    def __init__(self, out: WgslDraft, pointers: Pointers, body: Body, inverts_y: bool) -> None:
        self._out, self._symbols, self._inverts_y = out, out.symbols, inverts_y
        self._pointers, self._body = pointers, body
        self._variables: dict[int, Expr] = {}
        #: Each member of the result: its attributes, name and value, and WGSL's type for it.
        self._outputs: list[tuple[str, str, Expr, str]] = []
        #: The result's type, and what the entry point returns. Empty if it gives nothing.
        self.result_type = self.result = ""

    def declare(self, interface: tuple[int, ...]) -> None:
        """Declare all that has a location, used or not, and every output."""
        places = [self._pointers[root] for root in interface]
        for place in places:
            is_varying = place.storage == "Input" and not self._symbols.built_in(place.root)
            if is_varying or place.storage == "Output":
                uses = self._accesses(place.root)
                self._out.location = next((op.location for op in uses), None)
                self.variable(place.root)
        has_position = any("(position)" in attributes for attributes, *_ in self._outputs)
        if self._out.stage == "vertex" and not has_position:
            self._output("@builtin(position)", "position", Expr("vec4<f32>()", "f32", 4))
        if self._outputs:
            self._declare_result()

    def variable(self, root: int) -> Expr:
        if root not in self._variables:
            place = self._pointers[root]
            declare = self._input if place.storage == "Input" else self._output_variable
            self._variables[root] = declare(root, place.type)
        return self._variables[root]

    def _accesses(self, root: int) -> list[Op]:
        return [
            op
            for op in operations(self._body)
            if any(place.root == root for place, _ in self._pointers.accesses(op))
        ]

    def _leaves(self, root: int, held: Type) -> list[_Leaf]:
        module, location = self._symbols.module, 0

        def walk(name: str, of: Type, marks: Decorations, *path: int) -> Iterator[_Leaf]:
            nonlocal location
            location = marks.get("Location", (location,))[0]
            inherited = {key: value for key, value in marks.items() if key != "Location"}
            if "BuiltIn" in marks or shape(of)[1]:
                yield _Leaf(name, of, marks, location, path)
                location += "BuiltIn" not in marks
                return
            for index, member in enumerate(of.members):
                own = inherited | module.member_decorations.get((of.id, index), {})
                inner = name if len(of.members) == 1 else member.name
                yield from walk(inner, member.type, own, *path, index)
            for index in range(of.count):
                yield from walk(f"{name}_{index}", of.element or VOID, inherited, *path, index)

        return list(walk(self._name(root), held, module.decorations.get(root, {})))

    def _name(self, root: int) -> str:
        name = self._symbols.name(root).rpartition(".")[2].removeprefix("gl_")
        name = name or self._symbols.built_in(root).lower()
        return "result" if name.startswith("entryPointParam") else name

    def _attributes(self, leaf: _Leaf, is_interpolated: bool) -> str:
        marks, dtype = leaf.marks, leaf.type.dtype
        if dtype.endswith("64") or dtype == "bool":
            hint = "pass it as 32-bit numbers"
            raise self._out.refuse(f"WebGPU's inputs and outputs cannot be {dtype}", hint)
        if marks.get("Component", (0,))[0] or "PerVertexKHR" in marks:
            raise self._out.refuse(
                "WebGPU has one interpolated value at each location",
                "give it a location of its own",
            )
        attributes = f"@location({leaf.location})"
        if not is_interpolated:
            return attributes
        if "Flat" in marks or dtype[0] in "ui":
            return f"{attributes} @interpolate(flat)"
        modes = ["linear" if "NoPerspective" in marks else "perspective"]
        modes += [name.lower() for name in ("Sample", "Centroid") if name in marks][:1]
        if modes == ["perspective"]:
            return attributes
        return f"{attributes} @interpolate({', '.join(modes)})"

    def _input(self, root: int, held: Type) -> Expr:
        out = self._out
        values = {leaf.path: self._input_leaf(root, leaf) for leaf in self._leaves(root, held)}

        def assemble(of: Type, *path: int) -> Expr:
            if path in values:
                return values[path]
            parts = [member.type for member in of.members] or [of.element or VOID] * of.count
            return out.construct(of, [assemble(p, *path, i) for i, p in enumerate(parts)])

        whole = assemble(held)
        if whole.lanes:
            return whole
        name = out.names.new(self._name(root))
        out.prologue.append(f"var {name} = {whole.text};")
        return Expr(name, *shape(held), simple=True)

    def _input_leaf(self, root: int, leaf: _Leaf) -> Expr:
        out, built_in, of = self._out, leaf.built_in, leaf.type
        if not built_in:
            attributes = self._attributes(leaf, out.stage == "fragment")
            value = out.parameter(attributes, leaf.name, *shape(of))
        elif built_in in _INPUTS:
            value = out.built_in(*_INPUTS[built_in])
        elif built_in.startswith("Subgroup") and built_in.endswith("Mask"):
            value = subgroups.mask(out, built_in)
        elif built_in in _BASES:
            self._warn_of_base(root)
            value = literal(of.dtype, 0)
        else:
            raise self._lacking(built_in)
        if of.kind == "Array":  # the sample mask
            return out.construct(of, [wrap(value, (of.element or VOID).dtype)])
        return wrap(value, of.dtype) if of.dtype[0] in "ui" else value

    def _warn_of_base(self, root: int) -> None:
        """`SV_VertexID` and `SV_InstanceID` subtract the base. Any other use asks for it."""
        loads = {op.id for op in self._accesses(root)}
        for op in operations(self._body):
            if loads.intersection(op.args[:1] if op.name == "ISub" else op.args):
                self._out.warn(
                    "WebGPU does not tell a draw's first vertex or instance, so this is 0 in WGSL",
                    "there SV_VertexID and SV_InstanceID include it; or pass it as a constant",
                    op.location,
                )
                return

    def _lacking(self, built_in: str) -> Exception:
        for start, (what, hint) in _LACKING.items():
            if built_in.startswith(start):
                hint = hint if hint == WAY_OUT else f"{hint}, or {WAY_OUT}"
                return self._out.refuse(f"WebGPU has no {what}", hint)
        return self._out.refuse("WGSL lacks this system value", "pass it in a buffer")

    def _output_variable(self, root: int, held: Type) -> Expr:
        out = self._out
        variable = Expr(out.names.new(f"{self._name(root)}_out"), *shape(held), simple=True)
        out.prologue.append(f"var {variable.text}: {out.type_name(held)};")
        for leaf in self._leaves(root, held):
            value, of = variable, held
            for index in leaf.path:
                value, of = part(out, value, of, index)
            if not leaf.built_in:
                self._located_output(leaf, value)
            elif leaf.built_in == "Position" or self._stores(root, leaf):
                self._system_output(root, leaf, value)
        return variable

    def _stores(self, root: int, leaf: _Leaf) -> list[Op]:
        """The stores that may change a leaf."""
        stores = []
        for op in self._accesses(root):
            place, mode = self._pointers.accesses(op)[-1]
            steps = zip(place.path, leaf.path, strict=False)
            if mode == "store" and all(self._symbols.known(i) == n for (_, i), n in steps):
                stores.append(op)
        return stores

    def _located_output(self, leaf: _Leaf, value: Expr) -> None:
        is_target = self._out.stage == "fragment"
        attributes = self._attributes(leaf, not is_target)
        decorations = self._symbols.module.decorations.values()
        if is_target and any(marks.get("Index") == (1,) for marks in decorations):
            self._out.features.add("dual-source-blending")
            attributes += f" @blend_src({leaf.marks.get('Index', (0,))[0]})"
        if is_target and value.lanes == 3:
            # A shader must write each channel of its target, and nearly none has three.
            value = vector([value, literal(value.dtype, 1)])
        self._output(attributes, leaf.name, value)

    def _system_output(self, root: int, leaf: _Leaf, value: Expr) -> None:
        out, built_in = self._out, leaf.built_in
        if built_in == "Position":
            if self._inverts_y:
                value = binary(value, "*", Expr("vec4(1.0f, -1.0f, 1.0f, 1.0f)", "f32", 4))
            invariant = " @invariant" if "Invariant" in leaf.marks else ""
            self._output(f"@builtin(position){invariant}", "position", value)
        elif built_in == "FragDepth":
            self._output("@builtin(frag_depth)", "depth", value)
        elif built_in == "SampleMask":
            mask = wrap(component(part(out, value, leaf.type, 0)[0], 0), "u32")
            self._output("@builtin(sample_mask)", "sample_mask", mask)
        elif built_in == "ClipDistance":
            if leaf.type.count > _MOST_CLIP_DISTANCES:
                raise out.refuse(f"WebGPU has at most {_MOST_CLIP_DISTANCES} clip distances")
            out.features.add("clip-distances")
            attributes = "@builtin(clip_distances)"
            self._outputs.append((attributes, "clip_distances", value, out.type_name(leaf.type)))
        else:
            for store in self._stores(root, leaf):
                size = scalar_value(self._symbols.module, self._symbols.types, store.args[-1])
                is_fixed = self._symbols.known(store.args[-1]) is not None
                if built_in != "PointSize" or not is_fixed or size != 1:
                    out.location = store.location
                    raise self._lacking(built_in)

    def _output(self, attributes: str, name: str, value: Expr) -> None:
        self._outputs.append((attributes, name, value, spell(value.dtype, value.lanes)))

    def _declare_result(self) -> None:
        out, scope = self._out, WgslNamespace()
        self.result_type = out.names.new(f"{out.stage.title()}Output")
        rows = [f"{INDENT}{at} {scope.new(name)}: {of},\n" for at, name, _, of in self._outputs]
        out.structs.append(f"struct {self.result_type} {{\n{''.join(rows)}}}")
        values = ", ".join(value.text for _, _, value, _ in self._outputs)
        self.result = f"{self.result_type}({values})"
