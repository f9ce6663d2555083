"""The names of targets, devices and validators."""

EXTENSIONS = {
    "spirv": ".spv",
    "wgsl": ".wgsl",
    "cuda": ".cu",
    "ptx": ".ptx",
    "metal": ".metal",
    "hlsl": ".hlsl",
    "glsl": ".glsl",
}
TARGETS = tuple(EXTENSIONS)
DEFAULT_TARGETS = ("spirv", "wgsl", "cuda")
#: The target whose artifact each device runs. slangpy's two are bound by its Interface.
DEVICE_TARGETS = {
    "sim": "spirv",
    "vulkan": "spirv",
    "slangpy": "spirv",
    "webgpu": "wgsl",
    "cuda": "cuda",
    "nvrtc": "cuda",
}
DEVICES = tuple(DEVICE_TARGETS)
#: The validators that a user may do without. `spirv-val` is the PATH's: Slang's own always runs.
OPTIONAL_VALIDATORS = ("tint", "naga", "nvrtc", "glslang", "dxc", "metal", "spirv-val")
#: The programs that can validate each target, by their names on the PATH.
VALIDATOR_PROGRAMS = {
    "spirv": ("spirv-val",),
    "glsl": ("glslang", "glslangValidator"),
    "hlsl": ("dxc",),
    "metal": ("xcrun",),
}
#: Follows the version of a spirv-val that is not Slang's own.
FROM_PATH = "(on the PATH)"

RAY_STAGES = ("raygeneration", "intersection", "anyhit", "closesthit", "miss", "callable")
#: The stages of each target that does not have them all. CUDA's ray stages are OptiX programs.
_STAGES = {
    "wgsl": ("compute", "vertex", "fragment"),
    "cuda": ("compute", *RAY_STAGES),
    "ptx": ("compute", *RAY_STAGES),
    "metal": ("compute", "vertex", "fragment", "amplification", "mesh"),
}


def has_stage(target: str, stage: str) -> bool:
    return target not in _STAGES or stage in _STAGES[target]
