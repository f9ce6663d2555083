"""Manifests to records, and whole messages for the mistakes that people make."""

import math
import os

import pytest

from slangkit.core.findings import UsageError
from slangkit.manifest.model import Tolerance
from slangkit.manifest.read import read_manifest

PATH = os.path.abspath("/project/manifests/m.yaml")
BASE = """\
version: 1
kernels:
  - {source: a.slang, dtype: f32}
tests:
  - kernel: a
    cases: [{size: 4}]
    buffers:
      x: {shape: [size], fill: normal}
      y: {shape: [size], role: out}
    threads: [size]
    reference: r.py:f
    tolerance: exact
"""
HUNDRED = str(list(range(100)))


def read(old="", new=""):
    assert old in BASE
    return read_manifest(PATH, BASE.replace(old, new).encode())


def texts(expressions):
    return [expression.text for expression in expressions]


def test_lists_in_a_row_multiply():
    (test,) = read("{size: 4}", "{size: [1, 2], op: [add, on]}, {size: 3}").tests
    pairs = [(1, "add"), (1, "on"), (2, "add"), (2, "on"), (3,)]
    assert [tuple(case.values()) for case in test.cases] == pairs


def test_case_values_may_be_plain_arithmetic():
    (test,) = read("size: 4", 'size: [4 * 1024, 2**10 + 1, "64", -inf, 2x2, 1 / 0]').tests
    assert [case["size"] for case in test.cases] == [4096, 1025, 64, -math.inf, "2x2", "1 / 0"]


@pytest.mark.parametrize("spelling", ["F32", "float32", "fp32", "float", "Float32_t"])
def test_dtypes_have_many_spellings(spelling):
    assert read("f32", spelling).rows[0].attributes == {"dtype": "f32"}
    assert read("size: 4", f"dtype: {spelling}").tests[0].cases == ({"dtype": "f32"},)
    assert read("role: out", f"role: OUT, dtype: {spelling}").tests[0].buffers[1].dtype == "f32"
    assert read("exact", f"{{{spelling}: exact}}").tests[0].tolerance == {"f32": Tolerance()}


def test_numbers_that_pyyaml_takes_for_text():
    tolerance = read("exact", "{rtol: 1e-4, atol: '1E-5'}").tests[0].tolerance
    assert tolerance == {"": Tolerance(1e-4, 1e-5)}


@pytest.mark.parametrize("typed", [r"..\my refs\é.py:f", "'../my refs/é.py::f'"])
def test_paths_count_from_the_manifest(typed):
    function = read("r.py:f", typed).tests[0].reference
    assert (function.file, function.name) == (os.path.abspath("/project/my refs/é.py"), "f")


def test_commas_within_brackets_need_no_quotes():
    (test,) = read("threads: [size]", "groups: [ceil_div(size, min(2, 3)), 1]").tests
    assert texts(test.steps[0].size) == ["ceil_div(size, min(2, 3))", "1"]


def test_steps_take_the_rest_from_their_test():
    steps = "constants: {p: 1, q: 2}\n    steps: [{}, {kernel: b, groups: 1, constants: {q: 3}}]"
    first, second = read("tolerance: exact", steps).tests[0].steps
    assert (first.kernel, first.in_threads, texts(first.size)) == ("", True, ["size"])
    assert (second.kernel, second.in_threads, texts(second.size)) == ("b", False, ["1"])
    assert {name: texts(of) for name, of in second.constants.items()} == {"p": ["1"], "q": ["3"]}


def test_stored_references_go_to_their_buffers():
    for typed in ("y.npy", "{y: y.npy}"):
        (test,) = read("r.py:f", typed).tests
        assert (test.reference, os.path.basename(test.buffers[1].reference.file)) == (None, "y.npy")


def test_settings():
    text = "x-on: &on {FAST: true, BARE: , V: 1.10}\ndefines: *on\nflags: -O2 -g\ntargets:\nkernels"
    settings = read("kernels", text).settings
    assert settings.defines == {"FAST": "1", "BARE": "", "V": "1.10"}
    assert (settings.flags, settings.targets) == (("-O2", "-g"), None)
    assert read("kernels", "defines: [A, B=c=d]\nkernels").settings.defines == {"A": "", "B": "c=d"}


MISTAKES = r"""
version: 1 |
  2: the manifest has no version (start it with `version: 1`)
version: 1 | version: 2\nnovelty: 1
  1: unknown manifest version 2 (this slangkit reads version 1; a later one needs a later slangkit)
tests | Tests
  4: unknown key 'Tests' in the manifest (did you mean 'tests'?)
dtype: f32 | targets: "spirv, wgsl"
  3: unknown value 'spirv, wgsl' for `targets` (put a list in [ ])
dtype: f32 | targets: &t [glsk], include: *t
  3: unknown value 'glsk' for an item of `targets` (did you mean 'glsl'?)
dtype: f32 | dtype: bf166
  3: unknown dtype 'bf166' (did you mean 'bf16'?)
dtype: f32 | output: {name}
  3: `output` must be text, but is a mapping (put quotes around text that starts with "{")
dtype: f32 | flags: -target spirv
  3: slangkit sets -target itself (use `targets`, `entry` or `output`)
dtype: f32 | defines: [-DA]
  3: '-DA' is not a macro's name (write NAME or NAME=VALUE)
dtype: f32 | parameters: {TILE: 1}, tune: {TILES: 2}
  3: 'TILES' is not in `parameters` (did you mean 'TILE'?)
source: a.slang, |
  3: an item of `kernels` lacks the key 'source' (add `source:`)
a.slang | "kernels\relu.slang"
  3: 'kernels\relu.slang' is not a path (write paths with / or in 'single quotes')
size: 4 | size:4
  6: 'size:4' is not a name (put a space after the colon)
size: 4 | size: [1,000]
  6: '000' looks like the end of a longer number (a comma starts a new value, so write 1000 or 1_000)
role: out | role:out
  9: unknown key 'role:out' in `y` (put a space after the colon)
role: out | role: output
  9: unknown value 'output' for `role` (did you mean 'out'?)
role: out | role: in
  5: this test has no output to check (give a buffer `role: out`)
role: out | role: out, fill: normal
  9: 'y' starts as poison, so it takes no `fill` (give it `role: inout` to start from chosen values)
role: out | role: out, slot: 1024
  9: `slot` must be a whole number from 0 to 1023, but is '1024'
fill: normal | tolerance: exact
  8: 'x' is never compared, so it takes no `tolerance` (give it `role: out` or `role: inout`)
normal | zeros
  8: `fill` must be a kind of fill, but is 'zeros' (write {constant: 0}, or {values: [1, 2]})
normal | uniform
  8: `uniform` needs a value (write {uniform: ...})
normal | {normal: [0, 2]}
  8: `normal` takes no value (for another spread, use `uniform` or `python`)
normal | {uniform: 1}
  8: `uniform` must be [low, high], but is '1'
threads: [size] |
  5: a dispatch needs exactly one of `threads` and `groups`
threads: [size] | threads: [1, 2, 3, 4]
  10: `threads` has 4 axes; it takes one to three
r.py:f | r.py
  11: `reference` must be of the form file.py:function, but is 'r.py'
reference: r.py:f |
  5: the output 'y' has nothing to be compared with (add `reference: file.py:function`, `reference: sim` or a `check`)
exact | 1e-4
  12: `tolerance` must be exact, {rtol: R, atol: A} or {ulp: N}, but is '1e-4'
exact | {rtol: -1}
  12: `rtol` must be a finite number of at least 0, but is '-1'
exact | {ulp: 1, atol: 1}
  12: a tolerance is either {ulp} or {rtol, atol}, not both
exact | {f16: exact, rtol: 1}
  12: 'rtol' is not a dtype (give every tolerance under a dtype, or give one for all)
tolerance: exact | ranges: {sizes: [1, 2]}
  12: unknown key 'sizes' in `ranges` (did you mean 'size'?)
tolerance: exact | bindings: {input: xx}
  12: there is no buffer 'xx' (did you mean 'x'?)
""".strip().split("\n")  # noqa: E501


@pytest.mark.parametrize(("edit", "message"), [*zip(MISTAKES[::2], MISTAKES[1::2], strict=True)])
def test_mistakes(refusal, edit, message):
    """Each is `text | its replacement`, and then the message."""
    old, new = (side.strip().replace(r"\n", "\n") for side in edit.split("|"))
    assert refusal(read, old, new) == message.strip()


def test_limits_are_checked_before_anything_is_multiplied_out(refusal):
    square = f"a: &h {HUNDRED}, b: *h"
    assert len(read("size: 4", square).tests[0].cases) == 10_000
    assert refusal(read, "size: 4", f"{square}, c: *h, d: *h, e: *h") == (
        "6: this row makes 10,000,000,000 cases; the limit is 10,000"
    )
    assert refusal(read, "size: 4", square + "}, {a: 1") == (
        "6: this test has more cases than the limit of 10,000"
    )
    assert refusal(read, "dtype: f32", f"parameters: {{{square}, c: [1, 2]}}") == (
        "3: this row makes 20,000 permutations; the limit is 10,000"
    )
    many = BASE.replace("size: 4", square).replace("- kernel", "- &t\n    kernel") + "  - *t\n" * 99
    assert refusal(read_manifest, PATH, many.encode()) == (
        "5: the manifest has more cases than the limit of 100,000 (split it)"
    )


def test_a_tolerance_may_depend_on_the_case():
    (test,) = read("exact", '{f32: {atol: 1e-6 * sqrt(size)}, f16: {ulp: "2 * 2"}}').tests
    assert test.tolerance["f32"].resolve({"size": 4}) == Tolerance(atol=2e-6)
    assert test.tolerance["f16"] == Tolerance(ulp=4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("let: {a: b, b: 1}", "'b' uses 'b' before `let` has worked it out"),
        ("let: {size: 2}", "'size' is given by a case and worked out by `let`"),
        ("let: {a b: 2}", "'a b' is not a name"),
        ("xfail: false", "`xfail` must be a reason, but is 'false'"),
        ("tolerance: {atol: 1 - 2}", "'1 - 2' is -1, but a finite number of at least 0 is needed"),
    ],
)
def test_mistakes_in_let_xfail_and_formulas(line, message):
    with pytest.raises(UsageError, match=f"m.yaml:12: {message}"):
        read("tolerance: exact", line)
