"""The schema and the reader describe the same manifests."""

import json
from pathlib import Path
from typing import get_args

import jsonschema
import pytest

from slangkit.core import dtypes
from slangkit.core.findings import UsageError
from slangkit.core.targets import DEVICES, TARGETS
from slangkit.manifest import document, limits, model, read, read_draws, read_functions, read_tests
from slangkit.manifest.paths import TEMPLATE
from support import slangkit

ROOT = Path(__file__).parents[2]
TEXT = Path(read.__file__).with_name("schema.json").read_text()
SCHEMA = json.loads(TEXT)
PARTS = SCHEMA["definitions"]
OURS = [*ROOT.glob("manifests/*.yaml"), *Path(TEMPLATE).glob("manifests/*.yaml")]
GOOD = """
version: 1
kernels: [{source: a.slang, dtypes: [f16, F32, float64], status: stable}]
tests:
  - kernel: a
    cases: [{n: [1, 2]}]
    buffers: {x: {shape: [n], fill: {uniform: [0, 1]}}, y: {shape: [n], role: out}}
    threads: [n]
    reference: r.py:f
    tolerance: {rtol: 1e-4}
    let: {m: 2 * n}
    check: c.py:g
    xfail: {reason: a stub, kinds: [race], devices: sim}
"""


def plain(node):
    if isinstance(node.value, dict):
        return {key: plain(item) for key, item in node.value.items()}
    return list(map(plain, node.value)) if isinstance(node.value, list) else node.value


def complaints(text):
    data = plain(document.parse("m.yaml", text.encode()))
    return [error.message for error in jsonschema.Draft7Validator(SCHEMA).iter_errors(data)]


def test_the_command_prints_a_valid_schema(tmp_path):
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    assert slangkit("schema", cwd=tmp_path).stdout == TEXT


@pytest.mark.parametrize(
    ("part", "keys"),
    [
        (SCHEMA, read.TOP_KEYS),
        (PARTS["row"], read.ROW_KEYS),
        (PARTS["test"], read_tests.TEST_KEYS),
        (PARTS["step"], read_tests.STEP_KEYS),
        (PARTS["buffer"], read_tests.BUFFER_KEYS),
        (PARTS["draw"], read_draws.DRAW_KEYS),
        (PARTS["xfail"], read_tests.XFAIL_KEYS),
        (PARTS["bench"], read_tests.BENCH_KEYS),
        (PARTS["bound"]["anyOf"][1], read_tests.TOLERANCE_KEYS),
        (PARTS["fill"]["anyOf"][1], read_tests.FILLS[1:]),
    ],
)
def test_it_describes_exactly_the_keys_that_are_read(part, keys):
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("manifest", "drawing"))
    assert set(part["properties"]) == set(keys), "bring manifest/schema.json up to date"
    for key, entry in part["properties"].items():
        assert PARTS.get(entry.get("$ref", "").split("/")[-1], entry)["description"]
        assert f"`{key}" in manual or f"{key}:" in manual, f"describe {key} in docs/manifest.md"


def test_it_offers_exactly_the_choices_that_are_read():
    def choices(entry):
        return tuple(entry.get("anyOf", [entry])[0]["enum"])

    buffer = PARTS["buffer"]["properties"]
    assert choices(PARTS["targets"]) == TARGETS
    assert choices(PARTS["dtype"]) == dtypes.NAMES
    assert choices(PARTS["row"]["properties"]["status"]) == model.STATUSES
    assert choices(PARTS["test"]["properties"]["hard"]) == read_tests.HARD_INPUTS
    assert choices(PARTS["kind"]) == read_tests.FAILURE_KINDS
    assert choices(PARTS["device"]) == DEVICES
    assert choices(buffer["role"]) == get_args(model.Role)
    assert buffer["slot"]["anyOf"][0]["maximum"] == limits.HEAP_SLOTS - 1


@pytest.mark.parametrize("path", OURS, ids=lambda path: path.name)
def test_it_accepts_our_manifests(path):
    assert complaints(path.read_text()) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("version: 1", ""),
        ("version: 1", "version: 2"),
        ("version: 1", "version: 1\ntargets: [vulkan]"),
        ("tests:", "test:"),
        ("source: a.slang,", ""),
        ("f16", "f17"),
        ("stable", "done"),
        ("[1, 2]", "[]"),
        ("n: [1, 2]", "n:1"),
        ("shape: [n], role", "role"),
        ("role: out", "role: output"),
        ("[0, 1]", "[1]"),
        ("{uniform: [0, 1]}", "uniform"),
        ("threads: [n]", ""),
        ("threads: [n]", "threads: n\n    groups: n"),
        ("r.py:f", "r.py"),
        ("{rtol: 1e-4}", "1e-4"),
        ("rtol: 1e-4", "rtol: -1"),
        ("2 * n", "[1, 2]"),
        ("c.py:g", "c.py"),
        ("reason: a stub,", ""),
        ("[race]", "[racy]"),
        ("[race]", "[]"),
        ("devices: sim", "devices: gpu"),
        ("{reason: a stub, kinds: [race], devices: sim}", "true"),
        ("rtol: 1e-4", "rtol: 1, ulp: 1"),
    ],
)
def test_it_refuses_what_the_reader_refuses(right, wrong):
    assert complaints(GOOD) == []
    text = GOOD.replace(right, wrong)
    assert complaints(text)
    with pytest.raises(UsageError):
        read.read_manifest("m.yaml", text.encode())


def test_it_knows_a_functions_test():
    assert set(PARTS["functionTest"]["properties"]) == set(read_functions.FUNCTION_KEYS)
    test = "version: 1\ntests: [{function: f, source: a.slang, count: [1, 9], reference: r.py:f,"
    assert complaints(test + "arguments: {x: {fill: {uniform: [0, 1]}}}, let: {m: 2}}]") == []
    assert complaints(test + "arguments: {x: {shape: [1]}}}]")
