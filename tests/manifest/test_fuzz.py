"""Whatever is typed, the only thing raised is a located `UsageError`.

The runs are short and the same each time. SLANGKIT_FUZZ=N makes them N examples long, and random.
"""

import contextlib
import json
import os

import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from slangkit.core.findings import Location, UsageError
from slangkit.manifest import read, read_tests
from slangkit.manifest.expressions import Expression

LONG = int(os.environ.get("SLANGKIT_FUZZ", "0"))
fuzz = settings(
    max_examples=LONG or 150,
    derandomize=not LONG,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

FULL = """\
version: 1
sources: [a]
exclude: b
targets: [spirv]
defines: {A: 1}
x-row: &row {source: a.slang, dtypes: [f16], flags: -O2, include: [i], output: "{name}"}
kernels:
  - <<: *row
    parameters: {T: [1, 2]}
    tune: {T: [4]}
    where: [T > 1]
    requires: [sm_80]
    replace: {X: y}
    attributes: {team: a}
tests:
  - kernel: a
    cases: [{n: [1, 2 * 3], dtype: f32}]
    buffers:
      w: {shape: n, fill: {python: "r.py:w"}, slot: [1]}
      x: {shape: [n, 2], dtype: u32, fill: {integers: [0, n]}}
      y: {shape: [n], role: out, tolerance: {ulp: 2}, reference: y.npy}
    threads: [ceil_div(n, 2)]
    constants: {c: [1, slot(x)]}
    steps: [{kernel: b, groups: 1, bindings: {heap: [x, y]}, specialize: {S: 1}}]
    reference: r.py:f
    tolerance: {f32: {rtol: 1e-4, atol: 0}}
    ranges: {n: [1, 9]}
    hard: [nan]
    bench: {cases: [{n: 9}], bytes: 4 * n}
"""
KEYS = sorted(
    {*read.TOP_KEYS, *read.ROW_KEYS, *read_tests.TEST_KEYS, *read_tests.BUFFER_KEYS}
    | {*read_tests.FILLS, *read_tests.TOLERANCE_KEYS, "<<", "n", "y", "f32", ""}
)
WORDS = ["exact", "sim", "out", "inf", "-nan", "1e999", "9" * 60, "a.npy", ":", "{", "(", "\0", "²"]
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(KEYS + WORDS)
) | st.text(max_size=4)
trees = st.recursive(
    scalars,
    lambda t: st.lists(t, max_size=3) | st.dictionaries(st.sampled_from(KEYS), t, max_size=3),
    max_leaves=5,
)
PIECES = [
    *"[]{}:,-#&*!|>'\"%?\\\n\t \0\x85\u2028\ufeff",
    "<<: ",
    "*row",
    "&a ",
    "---\n",
    "!!",
    "\\U",
]


def check(data):
    try:
        read.read_manifest("m.yaml", data)
    except UsageError as error:
        assert error.findings[0].location.line > 0


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], (dict, list)):
            yield from places(tree[key])


def test_the_starting_point_is_valid():
    assert read.read_manifest("m.yaml", FULL.encode()).tests


@fuzz
@given(
    st.lists(st.tuples(st.integers(0, 999), st.none() | st.sampled_from(KEYS), trees), max_size=2)
)
def test_any_value_anywhere(changes):
    tree = json.loads(json.dumps(yaml.load(FULL, getattr(yaml, "CSafeLoader", yaml.SafeLoader))))
    for number, new_key, value in changes:
        every = list(places(tree))
        parent, key = every[number % len(every)]
        parent[new_key if new_key and isinstance(parent, dict) else key] = value
    check(json.dumps(tree).replace("Infinity", ".inf").replace("NaN", ".nan").encode())


edits = st.tuples(
    st.integers(0, len(FULL)),
    st.integers(0, 8),
    st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=3),
)


@fuzz
@given(st.lists(edits, max_size=4), st.sampled_from(["utf-8", "utf-8", "utf-16"]))
def test_any_slip_of_the_keys(slips, encoding):
    data = FULL.encode(encoding)
    for start, length, typed in slips:
        data = data[:start] + typed + data[start + length :]
    check(data)


ATOMS = [
    "n",
    "x",
    "s",
    "0",
    "-1",
    "2.5",
    "127",
    "1e308",
    "inf",
    "nan",
    "'a'",
    "slot(n)",
    "1j",
    "in",
]
OPERATORS = "+ - * / // % ** << >> & | < == != and or ^ . if".split()  # noqa: SIM905
FORMS = [
    "-{}",
    "not {}",
    "sqrt({})",
    "abs({})",
    "ceil_div({}, {})",
    "min({}, {})",
    "{} if {} else 0",
]
expressions = st.recursive(
    st.sampled_from(ATOMS),
    lambda e: st.builds(
        str.format, st.sampled_from([*FORMS, *(f"({{}} {op} {{}})" for op in OPERATORS)]), e, e
    ),
    max_leaves=6,
)


@fuzz
@given(expressions | st.text(max_size=12), st.integers(), st.floats())
def test_any_expression(text, n, x):
    with contextlib.suppress(UsageError):
        count = Expression.parse(text, Location("m.yaml", 1)).count({"n": n, "x": x, "s": "a"})
        assert type(count) is int
        assert count >= 0
