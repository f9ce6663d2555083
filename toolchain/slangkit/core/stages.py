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
