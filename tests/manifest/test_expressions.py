import math

import pytest

from slangkit.core.findings import Location
from slangkit.manifest.expressions import Expression

VALUES = {"n": 10, "zero": 0, "form": "in", "lambda": 0.5, "slot(in)": 3}
USUAL = "(use numbers, names, operators, comparisons and ceil_div, min, max, abs, sqrt)"


def parse(text):
    return Expression.parse(text, Location("m.yaml", 7))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2 + 3 * n", 32),
        ("ceil_div(n, 4) * min(n, 2, 3) + max(1) - abs(-7 // 2)", 3),
        ("n / 4 + sqrt(4)", 4.5),
        ("(1 << n | 3) & 2 ** 10 + 1", 1025),
        ("0 < n <= 10 && (zero || not false)", True),
        ("n if form == 'in' else 1 // zero", 10),
        ("zero != 0 and n % zero == 0", False),
        ("lambda * n + slot(in)", 8),
        ("-inf", -math.inf),
        ("n\n\xa0+ 1e-4", 10.0001),
    ],
)
def test_values(text, value):
    assert parse(text).evaluate(VALUES) == value


def test_names_are_those_that_need_a_value():
    assert parse("min(a, inf) + slot(b) + lambda").names == {"a", "slot(b)", "lambda"}
    assert parse("inf").evaluate({"inf": 1}) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n = 1", "cannot read the expression 'n = 1' (compare with ==)"),
        ("!n", "cannot read the expression '!n' (write `not` for !)"),
        ("n ? 1 : 2", "cannot read the expression 'n ? 1 : 2' (write `a if condition else b`)"),
        ("n^2", "'n^2' is not plain arithmetic (write a power with **)"),
        ("n, n", "'n, n' is not plain arithmetic (put a list in [ ])"),
        ("n.real", f"'n.real' is not plain arithmetic {USUAL}"),
        ("[n][0]", f"'[n][0]' is not plain arithmetic {USUAL}"),
        ("ceildiv(n)", "unknown function 'ceildiv' in 'ceildiv(n)' (did you mean 'ceil_div'?)"),
        ("slot(1)", "unknown function 'slot' in 'slot(1)' (write slot(BUFFER))"),
        ("ceil_div(n)", "ceil_div() takes 2 arguments, but has 1 in 'ceil_div(n)'"),
        ("min()", "min() takes at least 1 argument, but has 0 in 'min()'"),
        ("n" * 1001, "this expression is over the limit of 1000 characters"),
        ("-" * 200 + "1", f"'{'-' * 20}...' nests deeper than the limit of 100"),
    ],
    ids=range(13),
)
def test_what_cannot_be_read(refusal, text, message):
    assert refusal(parse, text) == f"7: {message}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("N", "uses 'N', which has no value here (did you mean 'n'?)"),
        ("n // zero", "divides by zero with n=10, zero=0"),
        ("9 ** 9 ** 9", "is too large"),
        ("1 << 4000", "is too large"),
        ("1e300", "is too large"),
        ("9" * 400, "is too large"),
        ("form * n", "cannot be worked out with form=in, n=10"),
        ("n / 4", "is 2.5 with n=10, but a count is needed (divide with // or ceil_div(a, b))"),
        ("1 - n", "is -9 with n=10, but a count is needed"),
        ("nan", "is nan, but a count is needed"),
    ],
    ids=range(10),
)
def test_what_gives_no_count(refusal, text, message):
    assert refusal(parse(text).count, VALUES) == f"7: '{text}' {message}"
