"""From Slang's raw output for one entry point to each target's finished product."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from slangkit.compiler import cuda_repairs, diagnostics, spirv_tools
from slangkit.compiler.cuda_launch import with_launch
from slangkit.compiler.elements import as_laid_out
from slangkit.compiler.lexer import locate
from slangkit.compiler.library import library
from slangkit.compiler.overlay import Overlay
from slangkit.compiler.products import Compiled, Entry, Product
from slangkit.compiler.reflection import reflect
from slangkit.compiler.sources import Sources
from slangkit.compiler.unit import Unit
from slangkit.core.disk import digest
from slangkit.core.findings import SlangkitError, compile_error, errors, unsupported
from slangkit.core.records import to_data
from slangkit.interface.features import features_for
from slangkit.interface.limits import beyond_baseline
from slangkit.interface.model import ConstantBlock, Interface
from slangkit.spirv.module import Module
from slangkit.spirv.summary import summarize, without_lines

SPIRV_VALIDATOR = "spirv-val"
_LARGE_PRELUDE = 1 << 16


def arguments(made: Sequence[str], unit: Unit, only: Entry | None) -> list[str]:
    """slangc's arguments after the source. Flags follow each target, as some apply to one."""
    result = ["-entry", only.name, "-stage", only.stage] if only else []
    result += [] if _asks_for_debug(unit) else ["-g1"]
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
) -> dict[str, Product]:
    products: dict[str, Product] = {}
    module: Module | None = None
    for target in dict.fromkeys([*raw, *targets]):
        try:
            if target in raw and not raw[target][0]:
                raise compile_error(f"Slang gave no {target} code", entry.location())
            if target == "spirv":
                module = Module(raw[target][0])
                spirv = products[target] = _spirv(*raw[target], module, sources.unit)
            elif target in raw:
                products[target] = _text(target, *raw[target], spirv, entry)
            elif target == "ptx":
                products[target] = _ptx(products["cuda"], entry)
            elif module and spirv:
                products[target] = _wgsl(module, spirv.interface, entry, sources)
            else:
                products[target] = products["spirv"]
        except SlangkitError as error:
            products[target] = Product(findings=error.findings)
    return products


def _product(target: str, code: bytes, interface: Interface, lines: bytes = b"") -> Product:
    interface = replace(interface, limits=beyond_baseline(target, interface))
    product = Product(digest(code), to_data(interface), body=code, lines=lines)
    product.interface = interface
    if target == "cuda" and (split := code.find(b"\n#line ")) > _LARGE_PRELUDE:
        product.prelude, product.body = code[:split], code[split:]
        product.prelude_key = digest(product.prelude)
    return product


def _spirv(code: bytes, reflected: Interface, module: Module, unit: Unit) -> Product:
    """Reflection cannot tell what the code uses, and places nested resources only relatively."""
    summary = summarize(module)
    places = {name.removeprefix("entryPointParams."): at for name, at in summary.places.items()}
    types = {name.removeprefix("entryPointParams."): of for name, of in summary.resources.items()}
    bindings = [
        replace(binding, set=places[binding.name][0], binding=places[binding.name][1])
        if binding.name in places
        else replace(binding, used=False)
        for binding in (as_laid_out(b, types.get(b.name)) for b in reflected.bindings)
    ]
    blocks = [
        replace(block, kind="uniform", set=places[block.name][0], binding=places[block.name][1])
        if block.name in places
        else block
        for block in reflected.constants
        if block.name in places or block.name in summary.push_blocks
    ]
    interface = replace(
        reflected,
        entry=module.entry_points[0].name,
        workgroup_size=summary.workgroup_size,
        shared_bytes=summary.shared_bytes,
        bindings=tuple(bindings),
        constants=tuple(blocks),
        specialization=tuple(
            replace(constant, default=summary.defaults.get(constant.id or 0))
            for constant in reflected.specialization
        ),
        features=features_for(module.capabilities),
        capabilities=tuple(sorted(module.capabilities)),
        extensions=tuple(sorted(module.extensions)),
        measured=tuple(name.removeprefix("entryPointParams.") for name in summary.measured),
    )
    shipped = code if _asks_for_debug(unit) else without_lines(code)
    product = _product("spirv", shipped, interface, code)
    if (objections := spirv_tools.validate(shipped)) is not None:
        product.checks[f"{SPIRV_VALIDATOR} {library().version}"] = objections
    return product


def _text(
    target: str, code: bytes, interface: Interface, spirv: Product | None, entry: Entry
) -> Product:
    if target == "glsl":
        interface = replace(interface, entry="main")
    elif interface.entry == "main" and target in ("cuda", "metal"):
        renamed = re.search(rb"\b(main_\d+)\(", code[max(0, code.find(b"\n#line ")) :])
        interface = replace(interface, entry=renamed[1].decode() if renamed else "main")
    if spirv and spirv.sha256:
        interface = _informed(interface, spirv.interface, target == "cuda")
    if target == "cuda":
        if interface.stage == "compute" and f" {interface.entry}(".encode() not in code:
            raise compile_error(
                "Slang wrote no CUDA kernel", hint='add [shader("compute")] to the entry point'
            )
        code = cuda_repairs.repair(code.decode(), interface).encode()
        interface = with_launch(interface, entry.attributes, entry.location())
    return _product(target, code, interface)


def _informed(interface: Interface, spirv: Interface, is_cuda: bool) -> Interface:
    """Add what only the SPIR-V tells. CUDA makes specialization constants plain parameters."""
    unused = {binding.name for binding in spirv.bindings if not binding.used}
    constants = {constant.name: constant for constant in spirv.specialization}
    blocks: list[ConstantBlock] = []
    for block in interface.constants:
        fields = block.fields
        if block.name == "globalParams":
            fields = tuple(field for field in fields if field.name not in constants)
            for field in block.fields if is_cuda else ():
                if known := constants.get(field.name):
                    place = replace(known, dtype=field.dtype, id=None, offset=field.offset)
                    constants[field.name] = place
        if fields:
            blocks.append(replace(block, fields=fields))
    return replace(
        interface,
        workgroup_size=spirv.workgroup_size,
        shared_bytes=spirv.shared_bytes,
        bindings=tuple(replace(b, used=b.name not in unused) for b in interface.bindings),
        constants=tuple(blocks),
        specialization=tuple(constants.values()),
        features=spirv.features,
        measured=spirv.measured,
    )


def _ptx(cuda: Product, entry: Entry) -> Product:
    from slangkit.compiler import nvrtc

    if not cuda.sha256:
        return cuda
    code = nvrtc.compile_cuda(cuda.code.decode(), cuda.interface.architecture or nvrtc.BASELINE)
    product = _product("ptx", code, cuda.interface)
    product.checks[f"nvrtc {nvrtc.version()}"] = ()
    return product


def _wgsl(module: Module, spirv: Interface, entry: Entry, sources: Sources) -> Product:
    from slangkit.writers.wgsl.lower import lower

    if spirv.stage != "compute" or any(
        b.used and b.kind in ("texture", "sampler") for b in spirv.bindings
    ):
        return _wgsl_by_slang(spirv, entry, sources)
    lowered = lower(module, spirv)
    lines = [place and [place.file, place.line, place.column] for place in lowered.lines]
    interface = replace(lowered.interface, capabilities=(), extensions=())
    return _product("wgsl", lowered.text.encode(), interface, json.dumps(lines).encode())


def _wgsl_by_slang(spirv: Interface, entry: Entry, sources: Sources) -> Product:
    """Graphics stages and textures are beyond our lowering, and Slang's own WGSL serves them."""
    for binding in sorted(spirv.bindings, key=lambda binding: binding.kind == "heap"):
        if binding.used and binding.count is not None:
            message = f"WebGPU has no arrays of {binding.kind}s"
            if binding.kind == "heap":
                message = "a buffer heap is lowered only in compute kernels without textures"
            raise unsupported(
                message,
                locate(sources.texts, binding.name.split(".")[0])[0],
                f"bind each element of '{binding.name}' on its own, or leave wgsl out of `targets`",
            )
    overlay = sources.with_overlay(Overlay())
    selection = ["-entry", entry.name, "-stage", entry.stage, "-target", "wgsl", "-whole-program"]
    with library().request(
        [*overlay.arguments(), *selection, *sources.unit.flags], overlay
    ) as made:
        if not made.ok:
            reasons = errors(diagnostics.parse(made.diagnostics))
            raise SlangkitError(*reasons) if reasons else compile_error(made.diagnostics)
        code, interface = made.code(0), reflect(made.layout(0))[0].interface
    return _product("wgsl", code, _informed(interface, spirv, is_cuda=False))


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
