"""From Slang's raw output for one entry point to each target's finished product."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from slangkit.compiler import cuda, diagnostics, spirv_tools
from slangkit.compiler.cuda_launch import with_launch
from slangkit.compiler.lexer import locate
from slangkit.compiler.library import library
from slangkit.compiler.products import Compiled, Entry, Product
from slangkit.compiler.sources import Sources
from slangkit.compiler.unit import Unit
from slangkit.core.disk import digest
from slangkit.core.findings import Finding, SlangkitError, UsageError, compile_error
from slangkit.core.records import to_data
from slangkit.interface.features import FEATURES
from slangkit.interface.limits import beyond_baseline
from slangkit.interface.model import ConstantBlock, Interface
from slangkit.interface.spirv import read_spirv
from slangkit.interface.types import Record, fields_of
from slangkit.spirv.module import Module
from slangkit.spirv.summary import without_lines

SPIRV_VALIDATOR = "spirv-val"
_LARGE_PRELUDE = 1 << 16


def arguments(made: Sequence[str], unit: Unit) -> list[str]:
    """slangc's arguments after the source. Flags follow each target, as some apply to one."""
    result = [] if _asks_for_debug(unit) else ["-g1"]
    for target in made:
        result += ["-target", target, "-whole-program", *unit.flags]
    return result


def _asks_for_debug(unit: Unit) -> bool:
    return any(re.fullmatch(r"-g[1-3]?", flag) for flag in unit.flags)


def finish(
    raw: Mapping[str, tuple[bytes, Interface]],
    targets: Sequence[str],
    entry: Entry,
    sources: Sources,
    spirv: Product | None,
    ways: cuda.Ways,
) -> dict[str, Product]:
    products: dict[str, Product] = {}
    module: Module | None = None
    needed = ["cuda"] if "ptx" in targets else []
    for target in dict.fromkeys([*raw, *needed, *targets]):
        try:
            if target in raw and not raw[target][0]:
                raise compile_error(f"Slang gave no {target} code", entry.location())
            if target == "spirv":
                module = Module(raw[target][0])
                spirv = products[target] = _spirv(*raw[target], module, sources.unit)
            elif target == "cuda":
                written = cuda.write(ways, module, spirv, entry, sources)
                products[target] = _cuda(written, _interface_of(spirv), entry, sources.unit)
            elif target in raw:
                products[target] = _text(target, *raw[target], _interface_of(spirv))
            elif target == "ptx":
                products[target] = _ptx(products["cuda"], entry)
            elif module and spirv:
                products[target] = _wgsl(module, spirv.interface, entry, sources)
            else:
                products[target] = products["spirv"]
        except UsageError:  # The machine is at fault, and no cache may keep that.
            raise
        except SlangkitError as error:
            products[target] = Product(findings=error.findings)
        except Exception as error:
            fault = diagnostics.own_fault(error, f"writing the {target}", entry.location())
            products[target] = Product(findings=(fault,))
    return products


def _interface_of(product: Product | None) -> Interface | None:
    return product.interface if product and product.sha256 else None


def _product(target: str, code: bytes, interface: Interface, lines: bytes = b"") -> Product:
    stage_uses = {}
    if target == "wgsl" and interface.stage != "compute":
        from slangkit.interface.wgsl.signature import read_signature

        signature = read_signature(code.decode(), interface.entry)
        interface, stage_uses = signature.added_to(interface), signature.uses(interface.stage)
    # What the compiler adds comes last, so a declared binding has one index on every target.
    bindings = tuple(sorted(interface.bindings, key=lambda binding: bool(binding.implicit)))
    limits = beyond_baseline(target, interface.without_unused_blocks(), stage_uses)
    interface = replace(interface, bindings=bindings, limits=limits)
    product = Product(digest(code), to_data(interface), body=code, lines=lines)
    product.interface = interface.without_unused_blocks()
    if target == "cuda" and (split := code.find(b"\n#line ")) > _LARGE_PRELUDE:
        product.prelude, product.body = code[:split], code[split:]
        product.prelude_key = digest(product.prelude)
    return product


def _spirv(code: bytes, reflected: Interface, module: Module, unit: Unit) -> Product:
    shipped = code if _asks_for_debug(unit) else without_lines(code)
    objections = spirv_tools.validate(shipped, module)
    try:
        interface = read_spirv(module, reflected)
    except SlangkitError:
        if objections:  # They say better what is wrong with it.
            raise SlangkitError(*objections) from None
        raise
    product = _product("spirv", shipped, interface, code)
    if objections is not None:
        product.checks[f"{SPIRV_VALIDATOR} {library().version}"] = objections
    return product


def _text(target: str, code: bytes, reflected: Interface, known: Interface | None) -> Product:
    """`known` is the SPIR-V's Interface, if that was built."""
    from slangkit.interface import registers

    text, interface = code.decode(), reflected
    if known:
        interface = _informed(interface, known)
    if target == "glsl":
        interface = replace(registers.read_glsl(text, interface, known), entry="main")
    elif target == "hlsl":
        interface = registers.read_hlsl(text, interface)
    else:
        interface = replace(interface, entry=cuda.renamed(interface.entry, text))
    return _product(target, code, replace(interface, measured=known.measured if known else ()))


def _cuda(written: cuda.Written, spirv: Interface | None, entry: Entry, unit: Unit) -> Product:
    interface = _informed(written.interface, spirv) if spirv else written.interface
    interface = with_launch(interface, entry.attributes, entry.location())
    if needed := written.interface.dynamic_shared_bytes:  # All of its variables lie there.
        if (interface.dynamic_shared_bytes or 0) < needed:
            message = f"its groupshared variables take {needed:,} bytes of dynamic shared memory"
            raise compile_error(message, entry.location(), "remove [dynamic_shared_bytes]")
        interface = replace(interface, shared_bytes=0)
    interface = replace(interface, architecture=unit.architecture or interface.architecture)
    product = _product("cuda", written.text.encode(), interface)
    product.origin = {"writer": cuda.SLANGS if written.reason else cuda.OURS}
    if written.reason:
        product.origin["writer_reason"] = written.reason
    return product


def _informed(interface: Interface, spirv: Interface) -> Interface:
    """Add what only the SPIR-V tells. Names are the source's, and so the same on both."""
    unused = {binding.name for binding in spirv.bindings if not binding.used}
    unused |= {f"{name}.sampler" for name in unused}
    return replace(
        _with_specialization(interface, spirv),
        workgroup_size=spirv.workgroup_size,
        shared_bytes=spirv.shared_bytes,
        bindings=tuple(replace(b, used=b.name not in unused) for b in interface.bindings),
        features=tuple(name for name in spirv.features if name in FEATURES),
        measured=spirv.measured,
        inputs=spirv.inputs,
        outputs=spirv.outputs,
    )


def _with_specialization(interface: Interface, spirv: Interface) -> Interface:
    """A target that has no specialization constants makes them plain global uniforms."""
    constants = {constant.name: constant for constant in spirv.specialization}
    blocks: list[ConstantBlock] = []
    for block in interface.constants:
        if block.name != "globalParams" or not isinstance(block.type, Record):
            blocks.append(block)
            continue
        for member in block.type.members:
            if block.kind == "inline" and (known := constants.get(member.name)):
                dtype = fields_of(member.type)[0].dtype
                constants[member.name] = replace(known, dtype=dtype, id=None, offset=member.offset)
        if others := tuple(m for m in block.type.members if m.name not in constants):
            blocks.append(replace(block, type=Record(others)))
    return replace(interface, constants=tuple(blocks), specialization=tuple(constants.values()))


def _ptx(source: Product, entry: Entry) -> Product:
    from slangkit.compiler import nvrtc

    # A failure too bears NVRTC's version, so that the cache keeps it as long as that stays.
    checks: dict[str, tuple[Finding, ...]] = {nvrtc.label(): ()}
    if not source.sha256:
        return replace(source, checks=checks)
    architecture = source.interface.architecture or nvrtc.BASELINE
    try:
        code = nvrtc.compile_cuda(source.code.decode(), architecture)
    except SlangkitError as error:
        if error.findings[0].kind != "compile":
            raise
        return Product(findings=error.findings, checks=checks)
    product = _product("ptx", code, source.interface)
    product.origin, product.checks = source.origin, checks
    return product


def _wgsl(module: Module, spirv: Interface, entry: Entry, sources: Sources) -> Product:
    from slangkit.compiler.wgsl_rules import slang_rules
    from slangkit.interface.wgsl.ours import check_ours
    from slangkit.writers.wgsl.lower import lower

    def placed(findings: Sequence[Finding]) -> tuple[Finding, ...]:
        return tuple(replace(f, location=f.location or entry.location()) for f in findings)

    try:
        rules = slang_rules(spirv, entry, sources)
        lowered = lower(module, spirv, rules)
    except SlangkitError as error:
        raise SlangkitError(*placed(error.findings)) from None
    lines = [place and [place.file, place.line, place.column] for place in lowered.lines]
    interface = replace(lowered.interface, capabilities=(), extensions=())
    check_ours(lowered.text, interface)
    if rules:
        interface = _with_unused_blocks(interface, rules.blocks)
    product = _product("wgsl", lowered.text.encode(), interface, json.dumps(lines).encode())
    product.findings = placed(lowered.warnings)
    return product


def _with_unused_blocks(interface: Interface, declared: Sequence[ConstantBlock]) -> Interface:
    """The stages of a file share its blocks, so a host may fill one through any stage's struct."""
    blocks = {block.name: replace(block, used=False) for block in declared}
    blocks |= {block.name: block for block in interface.constants}
    return replace(interface, constants=tuple(blocks.values()))


def wgsl_source(sources: Sources) -> Compiled:
    """A user's own WGSL is its own product, and has no other."""
    from slangkit.interface.wgsl.reflect import reflect as reflect_wgsl

    code = sources.read(sources.main) or b""
    compiled = Compiled(sources.inputs)
    try:
        interfaces = reflect_wgsl(code.decode(), sources.main)
    except SlangkitError as error:
        compiled.findings = error.findings
        return compiled
    for interface in interfaces:
        place = locate(sources.texts, interface.entry)[0]
        entry = Entry(interface.entry, interface.stage, {}, {"": [place.file, place.line]}, None)
        entry.products["wgsl"] = _product("wgsl", code, interface)
        compiled.entries.append(entry)
    return compiled
