"""The WGSL module as it is written: declarations, the helpers in use, and `main`'s lines."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from string import Template

from slangkit.core.findings import Finding, Location, SlangkitError, unsupported
from slangkit.spirv.types import Type
from slangkit.writers.structured.tree import VOID, Symbols
from slangkit.writers.wgsl.capacity import WAY_OUT
from slangkit.writers.wgsl.expressions import CONSTANT, WIDE, Expr, call, shape, spell
from slangkit.writers.wgsl.names import WgslNamespace

INDENT = "    "
_HELPER = re.compile(r"\bsk_[a-z0-9_]*[a-z0-9]")


@cache
def _library() -> dict[str, str]:
    """The paragraphs of helpers.wgsl, each by the name of the function that it defines."""
    with open(os.path.join(os.path.dirname(__file__), "helpers.wgsl"), encoding="utf-8") as file:
        paragraphs = file.read().strip().split("\n\n")[1:]
    return {_HELPER.findall(text.partition("fn ")[2])[0]: text for text in paragraphs}


class WgslDraft:
    def __init__(self, symbols: Symbols, stage: str) -> None:
        self.symbols, self.stage = symbols, stage
        self.names = WgslNamespace()
        self.structs: list[str] = []
        self.declarations: list[str] = []
        self.helpers: dict[str, str] = {}
        #: Each resource's name, and how a statement that only mentions it is written.
        self.mentions: dict[str, str] = {}
        #: The optional features that are in use, but for numbers and subgroups.
        self.features: set[str] = set()
        self.has_derivatives = False
        #: `main`'s parameters, by their attributes.
        self.parameters: dict[str, Expr] = {}
        #: The statements that open `main`, and those that follow with their sources.
        self.prologue: list[str] = []
        self.lines: list[tuple[str, Location | None]] = []
        self.depth = 1
        #: The source of each operation or system value that needs subgroups.
        self.subgroup_uses: list[Location | None] = []
        self.warnings: list[Finding] = []
        #: The source of what is being written.
        self.location: Location | None = None
        self._struct_names: dict[int, tuple[str, list[str]]] = {}

    def line(self, text: str) -> None:
        self.lines.append((INDENT * self.depth + text, self.location))

    @contextmanager
    def block(self, header: str, indent: int = 0) -> Iterator[None]:
        self.depth += indent
        self.line(f"{header} {{")
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")
        self.depth -= indent

    def declare(self, slot: tuple[int, int], space: str, name: str, of: str) -> None:
        """A resource. Textures and samplers have no address space."""
        keyword = f"var<{space}>" if space else "var"
        self.declarations.append(f"@group({slot[0]}) @binding({slot[1]}) {keyword} {name}: {of};")
        self.mentions[name] = f"_ = &{name};" if space else f"_ = {name};"

    def warn(self, message: str, hint: str, location: Location | None) -> None:
        self.warnings.append(Finding("unsupported", message, location, hint, severity="warning"))

    def refuse_write(self, location: Location | None) -> SlangkitError:
        message = "in WebGPU a vertex shader cannot write to buffers or textures"
        return unsupported(message, location, f"write them in a compute pass, or {WAY_OUT}")

    def use_derivatives(self, way_out: str) -> None:
        if self.stage != "fragment":
            raise self.refuse("WGSL has derivatives only in fragment shaders", way_out)
        self.has_derivatives = True

    def use_subgroups(self) -> None:
        if self.stage == "vertex":
            raise self.refuse("WGSL has no subgroups in vertex shaders")
        self.subgroup_uses.append(self.location)

    def refuse(self, message: str, hint: str = "") -> SlangkitError:
        return unsupported(message, self.location, hint or WAY_OUT)

    def bind(self, value: Expr, wish: str = "", keyword: str = "let") -> Expr:
        """Evaluate `value` here, once."""
        # naga folds constants through `let`, and miscounts within arrays of vectors as it does.
        if value.phase == CONSTANT or (value.dtype in WIDE and value.lanes > 1):
            keyword = "var"
        name = self.names.new(wish)
        self.line(f"{keyword} {name} = {value.text};")
        return Expr(name, value.dtype, value.lanes, simple=True)

    def reusable(self, value: Expr) -> Expr:
        return value if value.simple else self.bind(value)

    def at_run_time(self, value: Expr) -> Expr:
        """Hide a constant from WGSL's compile-time rules.

        They make errors of overflow, infinities and division by zero, even in code that never
        runs.
        """
        return self.bind(value) if value.phase == CONSTANT else value

    def built_in(self, name: str, lanes: int = 1, dtype: str = "u32") -> Expr:
        if "subgroup" in name:
            self.use_subgroups()
        elif name == "primitive_index":
            self.features.add("primitive-index")
        return self.parameter(f"@builtin({name})", name, dtype, lanes)

    def parameter(self, attributes: str, wish: str, dtype: str, lanes: int) -> Expr:
        if attributes not in self.parameters:
            self.parameters[attributes] = Expr(self.names.new(wish), dtype, lanes, simple=True)
        return self.parameters[attributes]

    def helper(self, name: str, dtype: str, lanes: int, *arguments: Expr, **blanks: str) -> Expr:
        """Call a function of helpers.wgsl. It is copied for each way to fill its blanks."""
        return call(self._include(f"sk_{name}", blanks), dtype, lanes, *arguments)

    def _include(self, name: str, blanks: dict[str, str]) -> str:
        full = "_".join([name, *re.findall(r"\w+", " ".join(blanks.values()).replace("sk_", ""))])
        if full not in self.helpers:
            text = Template(_library()[name].replace(f"{name}(", f"{full}(")).substitute(blanks)
            for other in _HELPER.findall(text):
                if other != name and other in _library():
                    self._include(other, {})
            self.helpers[full] = text
        return full

    def type_name(self, of: Type) -> str:
        dtype, lanes = shape(of)
        if of.kind == "Pointer" and of.storage != "StorageBuffer":
            raise self.refuse("WGSL has no pointers in memory", "keep an index, not an address")
        if lanes:
            return spell(dtype, lanes)
        element = of.element or VOID
        if of.kind == "Matrix":
            return f"mat{of.count}x{element.count}<{spell(dtype)}>"
        if of.kind == "Struct":
            return self._struct(of)[0]
        if of.kind != "Array":
            raise self.refuse(f"WGSL has no {of.kind} values")
        return f"array<{self.type_name(element)}, {self.length(of)}>"

    def length(self, array: Type) -> int:
        count = self.symbols.known(array.args[1])
        if count is None:
            raise self.refuse(
                "WGSL lets a specialization constant size only the first axis of a shared array",
                "size this array with a macro or a `static const`",
            )
        return count

    def member_name(self, struct: Type, index: int) -> str:
        return self._struct(struct)[1][index]

    def _struct(self, struct: Type) -> tuple[str, list[str]]:
        if struct.id not in self._struct_names:
            scope = WgslNamespace()
            members = [scope.new(member.name) for member in struct.members]
            types = [self.type_name(member.type) for member in struct.members]
            rows = [f"{INDENT}{m}: {t},\n" for m, t in zip(members, types, strict=True)]
            wish = re.sub(r"_(std140|std430|natural)$", "", self.symbols.name(struct.id))
            name = self.names.new(wish or "Struct")
            self.structs.append(f"struct {name} {{\n{''.join(rows) or INDENT + 'empty: u32,'}}}")
            self._struct_names[struct.id] = name, members
        return self._struct_names[struct.id]

    def construct(self, of: Type, parts: list[Expr]) -> Expr:
        """An array, matrix or struct from its parts; zero if there are none."""
        return call(self.type_name(of), *shape(of), *parts)
