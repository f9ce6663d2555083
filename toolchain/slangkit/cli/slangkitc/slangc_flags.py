"""slangc's flags, by what `slangkitc` does with each. One that is in no table is refused."""

from __future__ import annotations

from slangkit.core.targets import EXTENSIONS, TARGETS


def _taking(count: int, flags: str) -> dict[str, int]:
    return dict.fromkeys(flags.split(), count)


#: These go to Slang as they are, and hold for the last `-target`. Each has its number of values.
FOR_A_TARGET = {
    **_taking(
        0,
        """-default-image-format-unknown -disable-dynamic-dispatch -disable-specialization
        -obfuscate -force-glsl-scalar-layout -fvk-use-scalar-layout -fvk-use-dx-layout
        -fvk-use-c-layout -fvk-use-gl-layout -fvk-invert-y -fvk-use-dx-position-w
        -fvk-use-entrypoint-name -fspv-reflect -emit-spirv-via-glsl -emit-spirv-directly
        -spirv-unified-descriptor-heap-stride -debug-info-include-source""",
    ),
    **_taking(
        1,
        """-profile -capability -fp-mode -floating-point-mode -denorm-mode-fp16 -denorm-mode-fp32
        -denorm-mode-fp64 -line-directive-mode -bindless-space-index -spirv-resource-heap-stride
        -spirv-sampler-heap-stride""",
    ),
}
#: And these hold for every target.
FOR_ALL = {
    **_taking(
        0,
        """-matrix-layout-column-major -matrix-layout-row-major -restrictive-capability-check
        -ignore-capabilities -minimum-slang-optimization -disable-non-essential-validations
        -disable-source-map -skip-spirv-validation -disable-short-circuit -unscoped-enum
        -preserve-params -msvc-style-bitfield-packing -enable-effect-annotations
        -incomplete-library -no-mangle -no-hlsl-binding -no-hlsl-pack-constant-buffer-elements
        -validate-uniformity -validate-ir -allow-glsl -enable-experimental-passes
        -enable-experimental-dynamic-dispatch -experimental-feature -zero-initialize
        -parameter-blocks-use-register-spaces -report-checkpoint-intermediates
        -report-dynamic-dispatch-sites -whole-program""",
    ),
    **_taking(1, "-module-name -std -warnings-as-errors -warnings-disable -conformance -dxc-path"),
    **_taking(2, "-fvk-b-shift -fvk-s-shift -fvk-t-shift -fvk-u-shift -fvk-bind-globals"),
}
#: These decide what is compiled and written, so `slangkitc` sees to them itself.
OURS = {
    **_taking(0, "-v -version -help -output-preprocessor -no-codegen -skip-codegen -emit-ir --"),
    **_taking(
        1,
        """-target -entry -stage -specialize -lang -depfile -reflection-json -source-embed-style
        -source-embed-name -source-embed-language""",
    ),
}
#: How the flags start that print, or write files, behind the cache's back.
SIDE_EFFECTS = (
    *("-dump-", "-report-perf", "-report-detailed", "-report-downstream", "-output-includes"),
    *("-trace-", "-coverage-", "-separate-debug-info", "-pass-through", "-file-system", "-get-"),
    *("-save-", "-load-", "-extract-repro", "-doc"),
)
#: slangc's other flags, which are for back ends and forms of diagnostics that we do not have.
UNSUPPORTED = (
    *("-emit-cpu-via-", "-llvm-", "-default-downstream-compiler", "-embed-downstream-ir"),
    *("-heterogeneous", "-spirv-core-grammar", "-serial-ir", "-verify-debug-serial-ir"),
    *("-validate-ir-detailed", "-help-style", "-verbose-paths", "-diagnostic-color"),
    *("-enable-experimental-rich-diagnostics", "-enable-machine-readable-diagnostics"),
)

#: Our target for each name of slangc's.
OUR_TARGETS = {name: name for name in TARGETS} | {"cu": "cuda"}
ASSEMBLY = ("spirv-asm", "spirv-assembly")
#: The targets that are written as Slang makes them, with no mend and no validator.
PLAIN_TARGETS = (
    *("dxil", "dxil-asm", "dxil-assembly", "dxbc", "dxbc-asm", "dxbc-assembly", "metallib"),
    *("metallib-asm", "c", "cpp", "c++", "cxx", "hpp", "host-cpp", "cuh", "torch-binding"),
)
#: The target that an output's name stands for.
BY_EXTENSION = {extension: target for target, extension in EXTENSIONS.items()}
BY_EXTENSION |= {f".{name}": name for name in ("dxil", "dxbc", "metallib", "cpp", "hpp", "cuh")}
BY_EXTENSION |= {".spv-asm": "spirv-asm", ".spvasm": "spirv-asm"}

#: Levels by number and by name.
LEVELS = {f"-O{n}": f"-O{n}" for n in ("", *"0123")} | {f"-g{n}": f"-g{n}" for n in ("", *"0123")}
LEVELS |= {f"-O{name}": f"-O{n}" for n, name in enumerate(("none", "default", "high", "maximal"))}
LEVELS |= {f"-g{n}": f"-g{i}" for i, n in enumerate(("none", "minimal", "standard", "maximal"))}
EMBED_STYLES = ("none", "default", "text", "binary-text", "u8", "u16", "u32", "u64")
