"""The shader stages, as glslc and Slang name them."""

#: Slang's name for each stage, by glslc's short name, which is also a file extension.
STAGES = {
    "vert": "vertex",
    "frag": "fragment",
    "tesc": "hull",
    "tese": "domain",
    "geom": "geometry",
    "comp": "compute",
    "rgen": "raygeneration",
    "rint": "intersection",
    "rahit": "anyhit",
    "rchit": "closesthit",
    "rmiss": "miss",
    "rcall": "callable",
    "task": "amplification",
    "mesh": "mesh",
}
STAGE_NAMES = STAGES | {name: name for name in STAGES.values()}
STAGE_NAMES |= {"tesscontrol": "hull", "tesseval": "domain", "pixel": "fragment"}


def stage_in_name(file_name: str) -> str:
    """The stage that a name such as `k.comp` or `sky.frag.slang` gives, or ""."""
    named = [STAGES[part] for part in file_name.split(".")[1:][-2:] if part in STAGES]
    return named[-1] if named else ""
