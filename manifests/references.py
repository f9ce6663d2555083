"""What the library's kernels must compute, and the inputs that are hard for them."""

import numpy as np


def elementwise(left, right, op):
    if op < 4:
        return (np.add, np.subtract, np.multiply, np.divide)[op](left, right)
    return (np.sqrt, np.exp, np.sin, np.cos)[op - 4](left)


def reduce(input, op):
    if op == 1:
        return input.min(initial=np.inf)
    if op == 2:
        return input.max(initial=-np.inf)
    return (input if op == 0 else input * input).sum()


def dot(left, right):
    return left @ right


def transpose(input):
    return input.swapaxes(1, 2)


def tril(input, diagonal):
    """Planes are column-major, so the last two axes are (column, row)."""
    return np.tril(input.swapaxes(1, 2), diagonal).swapaxes(1, 2)


def top_k(input, k):
    """NaN ranks first. The sort is stable, so equal elements keep their order."""
    is_number = ~np.isnan(input)
    order = np.lexsort((np.where(is_number, -input, 0), is_number))[:, :k]
    return {"values": np.take_along_axis(input, order, axis=1), "indices": order}


def awkward_rows(rng, row_width):
    """Six rows: equal, rising, mostly -inf, few values, zeros of both signs, and with NaNs."""

    def drawn(*values):
        return rng.choice(values, row_width)

    return [
        drawn(1.5),
        np.linspace(-1, 1, row_width),
        np.where(np.arange(row_width) == row_width // 2, -3.0, -np.inf),
        drawn(-2.0, -1.0, 7.0),
        drawn(0.0, -0.0, -1.0),
        drawn(np.nan, -np.nan, np.inf, *rng.standard_normal(40)),
    ]


def bmm(left, right, scale):
    return scale * (left @ right)


def gemm(a, b, LAYOUT):
    a, b = (x.swapaxes(1, 2) if form == "t" else x for x, form in zip((a, b), LAYOUT, strict=True))
    return a @ b


def gemm_combine(parts):
    return parts.sum(axis=1)


def resize(source, width, height):
    for axis, length in enumerate((height, width)):
        last = source.shape[axis] - 1
        at = np.clip((np.arange(length) + 0.5) * (last + 1) / length - 0.5, 0, last)
        below = at.astype(int)
        share = np.expand_dims(at - below, (1 - axis, 2))
        lower, upper = (source.take(np.minimum(below + i, last), axis) for i in (0, 1))
        source = lower + share * (upper - lower)
    return source


def motes(motes, dt, lifetime):
    living = motes[motes["alive"]]
    velocity, is_below = living["velocity"], living["position"][:, 1] < 0
    velocity[is_below, 1] = np.abs(velocity[is_below, 1])
    velocity[:, 1] -= 9.81 * dt
    living["position"] += velocity * dt
    living["age"] += 1
    living["alive"] = living["age"] < lifetime
    motes[motes["alive"].copy()] = living
    return motes
