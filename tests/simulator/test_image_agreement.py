"""Generated loads, stores, samples and gathers agree between the simulator and a real device.

A device may differ by the precision that it declares, and by no more. SLANGKIT_FUZZ=FIRST:END
picks other seeds.
"""

import os
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lowering import harness
from lowering.harness import Device, texture
from simulator import rig
from slangkit.devices.protocol import Sampling
from slangkit.interface import texels
from slangkit.interface.formats import FORMATS

SEEDS = range(*map(int, os.environ.get("SLANGKIT_FUZZ", "0:96").split(":")))
LANES, LEVELS = 256, 3
#: WebGPU declares no precision. The default tolerances assume 8 bits, and Vulkan requires 4.
ASSUMED_BITS = {"subTexelPrecisionBits": 8, "mipmapPrecisionBits": 4}
SCALARS = {"f32": "float", "u32": "uint", "i32": "int"}
#: The formats that Vulkan requires every device to filter.
FILTERED = [
    name
    for name, format in FORMATS.items()
    if format.dtype == "f32" and 32 not in format.bits and not name.endswith(("16unorm", "16snorm"))
]


@dataclass(frozen=True)
class Kind:
    type: str
    dimension: str
    #: The swizzle of a query that is a sample's coordinate. The last is the layer, in an array.
    coordinate: str
    layers: int = 1

    @property
    def is_cube(self):
        return "Cube" in self.type

    @property
    def axes(self):
        return int(self.dimension[0])


KINDS = [
    Kind("1D", "1d", "x"),
    Kind("1DArray", "1d", "xw", layers=3),
    Kind("2D", "2d", "xy"),
    Kind("2DArray", "2d", "xyw", layers=3),
    Kind("3D", "3d", "xyz"),
    Kind("Cube", "2d", "xyz", layers=6),
    Kind("CubeArray", "2d", "xyzw", layers=12),
]
FLAT, CUBE = KINDS[2], KINDS[5]


@pytest.fixture(scope="module", params=["vulkan", "webgpu"])
def real(request, need):
    need(request.param)
    return Device(request.param)


def precision(device, name):
    """The smallest step that a device tells apart."""
    return 2.0 ** -device.info.target_limits.get(name, ASSUMED_BITS[name])


def simulated(source, resources, **arguments):
    job = harness.job(rig.program(source), resources, groups=LANES // 64, **arguments)
    outcome = rig.simulate(job)
    assert outcome.findings == ()
    return outcome.buffers


def random_texels(rng, format, shape):
    shape = (*shape, format.channels)
    if format.dtype == "f32":
        is_signed = format.encoding in ("snorm", "float") and not format.is_depth
        return rng.uniform(-1 if is_signed else 0, 1, shape)
    least = -(1 << np.array(format.bits) - 1) * (format.dtype == "i32")
    return rng.integers(least, least + (1 << np.array(format.bits)), shape)


def random_image(rng, kind, format):
    size = rng.integers(4, 10, kind.axes)
    if kind.is_cube:
        size[1] = size[0]
    layers = (kind.layers,) if kind.layers > 1 else ()
    shapes = [(*layers, *(size >> level)) for level in range(LEVELS)]
    first, *rest = (random_texels(rng, format, shape) for shape in shapes)
    return texture(first, format.name, kind.dimension, "in", rest)


def step_of(format):
    """How far a texel's conversion or filtering may be off, for values of at most 1."""
    if format.dtype != "f32":
        return np.zeros(4)
    bits = np.array(format.bits, float)
    fraction = {
        "float": np.where(bits == 16, 10, 22),
        "ufloat": bits - 5,
        "shared-exponent": bits - 1,
        "snorm": bits - 1,
        # One step of the encoded value is up to 2.3 times as large once it is linear.
        "srgb": bits - 1.2,
    }.get(format.encoding, bits)
    return np.pad(1 / (2.0**fraction - 1), (0, 4 - format.channels), constant_values=2.0**-22)


class Lookups:
    """One kernel that looks an image up in several ways, at a query for each lane."""

    def __init__(self, rng, kind, format, sampler, calls, declaration=None):
        self.kind, self.format, self.sampler, self.count = kind, format, sampler, len(calls)
        scalar = SCALARS[format.dtype]
        declarations = f"""
            {declaration or f"Texture{kind.type}<{scalar}4> image; SamplerState state;"}
            StructuredBuffer<float4> queries;
            StructuredBuffer<float> levels;
            RWStructuredBuffer<{scalar}4> output;
        """
        lines = [f"output[{n * LANES} + i] = image.{call};" for n, call in enumerate(calls)]
        body = f"let at = queries[i].{kind.coordinate}; float level = levels[i];" + "".join(lines)
        self.source = rig.kernel(declarations, body)
        self.image = random_image(rng, kind, format)
        self.queries = rng.uniform(-1.5, 2.5 - kind.is_cube, (LANES, 4)).astype("f4")
        self.levels = rng.uniform(-0.5, LEVELS, LANES).astype("f4")
        self.levels[::2] = self.levels[::2].round()

    def _resources(self, queries, levels):
        output = harness.zeros(self.format.dtype, self.count, LANES, 4)
        return {"image": self.image, "queries": queries, "levels": levels, "output": output}

    def on_simulator(self, shift=0, deeper=0):
        queries, levels = (self.queries + shift).astype("f4"), (self.levels + deeper).astype("f4")
        resources = self._resources(queries, levels)
        data = simulated(self.source, resources, samplers={"state": self.sampler})["output"]
        return data.view(resources["output"].dtype).reshape(self.count, LANES, 4)

    def on(self, device):
        resources = self._resources(self.queries, self.levels)
        options = {"groups": LANES // 64, "samplers": {"state": self.sampler}}
        return device.run(self.source, resources, **options)["output"]

    def settled(self, device, coarsest):
        """The lanes whose choice of texels does not hang on the device's precision."""
        reach = precision(device, "subTexelPrecisionBits") / coarsest
        shifts = np.eye(4)[: 3 if self.kind.is_cube else self.kind.axes] * reach
        if self.kind.is_cube:
            shifts = shifts[:, None] * 2 * abs(self.queries[:, :3]).max(axis=1, keepdims=True)
        deeper = precision(device, "mipmapPrecisionBits")
        exact, settled = self.on_simulator(), np.ones(LANES, bool)
        for shift in shifts:
            for sign in (-1, 1):
                settled &= (self.on_simulator(sign * shift, sign * deeper) == exact).all(
                    axis=(0, 2)
                )
        assert settled.mean() > 0.2
        return settled

    def off_corners(self, level):
        """Vulkan lets a device make up the texel beyond a cube's corner as it likes."""
        if not self.kind.is_cube:
            return np.ones(LANES, bool)
        least, _, most = np.sort(abs(self.queries[:, :3])).T
        return least / most < 1 - 1.1 / (self.image.size[0] >> level)

    def coarser_levels(self):
        return np.clip(np.ceil(self.levels), 0, LEVELS - 1).astype(int)


def offset_for(kind):
    return "" if kind.is_cube else f", int3(-3, 2, 1).{'xyz'[: kind.axes]}"


def address_mode(rng):
    return str(rng.choice(["clamp", "repeat", "mirror"]))


def sampling_calls(kind):
    return ["SampleLevel(state, at, level)", f"SampleLevel(state, at, level{offset_for(kind)})"]


def assert_close(got, expected, allowed):
    excess = abs(got.astype(float) - expected) - allowed
    assert excess.max() <= 0, f"{(excess > 0).sum()} values are too far, by up to {excess.max()}"


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_nearest_samples_agree(real, seed):
    rng = np.random.default_rng(seed)
    format = list(FORMATS.values())[seed // 2 % len(FORMATS)]
    kind = KINDS[seed % len(KINDS)] if format.dtype == "f32" and not format.is_depth else FLAT
    sampler, calls = Sampling("nearest", address_mode(rng)), sampling_calls(kind)
    if format.dtype != "f32" and real.target == "wgsl":  # WGSL cannot sample integers.
        calls = ["GatherRed(state, at)", "GatherAlpha(state, at)"]
    lookups = Lookups(rng, kind, format, sampler, calls)
    lanes = lookups.settled(real, min(lookups.image.size[: kind.axes]) >> LEVELS - 1)
    got, expected = lookups.on(real)[:, lanes], lookups.on_simulator()[:, lanes]
    assert_close(got, expected, step_of(format) / 2)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_linear_samples_agree(real, seed):
    rng = np.random.default_rng(seed)
    kind, format = KINDS[seed % len(KINDS)], FORMATS[rng.choice(FILTERED)]
    sampler = Sampling("linear", address_mode(rng))
    lookups = Lookups(rng, kind, format, sampler, sampling_calls(kind))
    weights = kind.axes * precision(real, "subTexelPrecisionBits")
    weights += (lookups.levels % 1 != 0) * precision(real, "mipmapPrecisionBits")
    spread = 2 if format.encoding in ("snorm", "float") else 1
    allowed = spread * weights[:, None] + step_of(format)
    lanes = lookups.off_corners(lookups.coarser_levels())
    assert_close(lookups.on(real)[:, lanes], lookups.on_simulator()[:, lanes], allowed[lanes])


@pytest.mark.parametrize("seed", SEEDS[::8])
def test_gathers_agree(real, seed):
    rng = np.random.default_rng(seed)
    kind = [FLAT, KINDS[3], CUBE][seed % 3]
    format = FORMATS[rng.choice(["rgba8unorm", "bgra8unorm", "rg16float", "r32float"])]
    calls = [f"Gather{colour}(state, at)" for colour in ("Red", "Green", "Blue", "Alpha")]
    if not kind.is_cube:
        calls += ["GatherRed(state, at, int2(-3, 2))", "GatherRed(state, at, int2(i % 5, -1))"]
        calls += ["GatherRed(state, at, int2(0, 1), int2(2, 3), int2(-4, 5), int2(6, -7))"]
    lookups = Lookups(rng, kind, format, Sampling("nearest", address_mode(rng)), calls)
    lanes = lookups.settled(real, min(lookups.image.size[:2])) & lookups.off_corners(0)
    assert_allclose(lookups.on(real)[:, lanes], lookups.on_simulator()[:, lanes], atol=2e-7)


@pytest.mark.parametrize(
    "compare",
    ["never", "less", "equal", "less-equal", "greater", "not-equal", "greater-equal", "always"],
)
@pytest.mark.parametrize("format", ["depth16unorm", "depth32float"])
def test_comparisons_agree(real, format, compare):
    rng = np.random.default_rng(len(compare))
    declaration = "Texture2D<float> image; SamplerComparisonState state;"
    calls = ["SampleCmpLevelZero(state, at, level / 2)", "GatherCmp(state, at, level / 2)"]
    sampler = Sampling("nearest", address_mode(rng), compare)
    lookups = Lookups(rng, FLAT, FORMATS[format], sampler, calls, declaration)
    lanes = lookups.settled(real, min(lookups.image.size[:2]))
    assert_array_equal(lookups.on(real)[:, lanes], lookups.on_simulator()[:, lanes])


@pytest.mark.parametrize("kind", [KINDS[0], FLAT, KINDS[4], CUBE], ids=lambda kind: kind.type)
def test_gradients_choose_a_level_that_vulkan_allows(real, kind, request):
    """Each level holds its own number. For a gradient along one axis, half a level is open."""
    axes = kind.coordinate
    declarations = f"""
        Texture{kind.type}<float> image; SamplerState state;
        StructuredBuffer<float4> gradients; RWStructuredBuffer<float> output;
    """
    at, across, down = (f"{v}.{axes}" for v in ("float3(0, 0, 2)", "gradients[i]", "gradients[i]"))
    source = rig.kernel(
        declarations, f"output[i] = image.SampleGrad(state, {at}, {across} / 3, {down});"
    )
    layers = (6,) if kind.is_cube else ()
    first, *rest = (np.full((*layers, *[16 >> n] * kind.axes, 1), n) for n in range(5))
    wanted = np.linspace(-1, 5, LANES)
    gradients = np.zeros((LANES, 4), "f4")
    gradients[np.arange(LANES), np.arange(LANES) % kind.axes] = 2**wanted / (4 if layers else 16)
    image = texture(first, "r16float", kind.dimension, "in", rest)
    resources = {"image": image, "gradients": gradients, "output": np.zeros(LANES, "f4")}
    samplers = {"state": Sampling("linear")}
    exact = simulated(source, resources, samplers=samplers)["output"].view("f4")
    assert_allclose(exact, wanted.clip(0, 4), atol=1e-5)
    got = real.run(source, resources, groups=LANES // 64, samplers=samplers)["output"]
    # Vulkan also lets a logarithm be approximate; one that is linear between powers is 0.09 low.
    slack = precision(real, "mipmapPrecisionBits") + 0.09
    if kind.is_cube and "NVIDIA" in real.info.adapter:
        reason = "NVIDIA's level for a cube's gradients is outside Vulkan's bounds"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    beyond = np.maximum(exact - slack - got, got - exact - 0.5 - slack)
    worst = [
        f"lane {lane}, axis {lane % kind.axes}: level {got[lane]:.3f} for {exact[lane]:.3f}"
        for lane in np.argsort(-beyond)[:8]
    ]
    assert np.all(beyond <= 0), "\n".join([f"{np.sum(beyond > 0)} lanes are outside", *worst])


STORED = [
    name
    for name, format in FORMATS.items()
    if not (format.is_depth or format.is_bgra or format.encoding in ("srgb", "shared-exponent"))
]


def spelling_of(name):
    """Slang's name for a format."""
    packed = {"rgb10a2": "rgb10_a2", "rg11b10ufloat": "r11f_g11f_b10f"}
    endings = {"unorm": "", "snorm": "_snorm", "float": "f", "uint": "ui", "sint": "i"}
    for ours, slangs in (packed | endings).items():
        name = name.replace(ours, slangs)
    return name


@pytest.mark.parametrize("name", STORED)
def test_loads_and_stores_convert_alike(real, name):
    rng, format = np.random.default_rng(0), FORMATS[name]
    vector = SCALARS[format.dtype] + "4"
    declarations = f"""
        [format("unknown")] RWTexture2D<{vector}> image;
        [format("unknown")] RWTexture2D<{vector}> target;
        StructuredBuffer<{vector}> values; RWStructuredBuffer<{vector}> output;
    """
    body = "let p = uint2(i % 32, i / 32); output[i] = image[p]; target[p] = values[i];"
    source = named = rig.kernel(declarations, body)
    if real.target == "wgsl":  # WGSL must name the format.
        named = source.replace("unknown", spelling_of(name))
    output, values = (harness.zeros(format.dtype, LANES, 4) for _ in range(2))
    values[:, : format.channels] = random_texels(rng, format, (LANES,))
    if format.encoding in ("unorm", "snorm"):
        values[:8] = np.array([-2, -1, 0, 1, 2, 1e9, np.inf, -np.inf])[:, None]
    image = texture(random_texels(rng, format, (LANES // 32, 32)), name)
    resources = {"image": image, "target": image, "values": values, "output": output}
    got, expected = real.run(named, resources, groups=LANES // 64), simulated(source, resources)
    loaded = expected["output"].view(output.dtype).reshape(output.shape)
    assert_close(got["output"], loaded, 2e-7)
    stored = texels.decode(format, expected["target"]).reshape(got["target"].shape)
    assert_close(got["target"], stored, step_of(format)[: format.channels] + 2e-7)
