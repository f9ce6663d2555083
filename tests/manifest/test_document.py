"""YAML as people save it."""

import codecs
import math

import pytest
import yaml

from slangkit.manifest import document, limits

TEXT = "# Größe\nname: café\nsizes:\n  - 1\n  - 2\n"


@pytest.fixture(params=["libyaml", "python"], autouse=True)
def loader(request, monkeypatch):
    """PyYAML may be installed without its C parser."""
    if request.param == "python":
        monkeypatch.setattr(document, "_LOADER", yaml.SafeLoader)


def parse(text):
    return document.parse("m.yaml", text if isinstance(text, bytes) else text.encode())


@pytest.mark.parametrize(
    "data",
    [
        *(TEXT.encode(name) for name in ("utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32")),
        *(TEXT.encode(f"utf-{bits}-{end}") for bits in (16, 32) for end in ("le", "be")),
        codecs.BOM_UTF16_BE + TEXT.replace("\n", "\r\n").encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.encode().replace("Größe".encode(), "行列の積 表".encode("shift_jis")),
        TEXT.encode().replace("Größe".encode(), "размер".encode("cp1251")),
        TEXT.replace("Größe", "a\x85b\u2028c\x92d\x1b[0m").encode(),
        TEXT.replace("sizes", "\ufeffsizes").encode(),
        TEXT.encode() + b"\f\n\x1a",
    ],
    ids=range(17),
)
def test_encodings_and_line_ends_change_nothing(data):
    top = parse(data).mapping()
    assert top["name"].text() == "café"
    assert [(i.value, i.location.line) for i in top["sizes"].items()] == [(1, 4), (2, 5)]


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *{"1e-4": 1e-4, "1.E+3": 1000.0, ".5": 0.5, "-.inf": -math.inf, "1_000": 1000}.items(),
        *{"010": 10, "-0x10": -16, "0b11": 3, "0o17": 15, "True": True, "~": None}.items(),
        *{
            "'1'": "1",
            "!!str 1": "1",
            "n": "n",
            "on": "on",
            "1:30": "1:30",
            "\u0663": "\u0663",
        }.items(),
    ],
)
def test_scalars_follow_yaml_1_2(typed, value):
    found = parse(f"a: {typed}").mapping()["a"].value
    assert (found, type(found)) == (value, type(value))


def test_text_stays_as_it_was_typed():
    assert parse("a: 1.10").mapping()["a"].text() == "1.10"


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later():
    top = parse("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}").mapping()
    merged = top["c"].mapping()
    assert {key: (node.value, node.location.line) for key, node in merged.items()} == {
        "x": (3, 3),
        "y": (1, 1),
        "z": (2, 2),
    }


@pytest.mark.parametrize(
    ("text", "line", "hint"),
    [
        ("a:\n\tb: 1", 2, "indent with spaces, not tabs"),
        ("a: 1\nb:\xa02\nc: 3", 2, "a no-break or wide space stands where a plain one belongs"),
        ("a: 1\nb:2\nc: 3", 2, "put a space after the colon"),
        ("```yaml\na: 1\n```", 1, "remove the Markdown fence"),
        ("a: 1\n<<<<<<< HEAD\nb: 2", 2, "resolve the merge conflict"),
        ('a: 1\nb: "..\\shaders"', 2, "write paths with / or in 'single quotes'"),
        ('a: 1\nb: "\\UFFFFFFFF"', 2, "write paths with / or in 'single quotes'"),
        ("a: [*.slang]", 1, 'put "quotes" around a value that starts with'),
        ("a: {name}_{dtype}", 1, 'put "quotes" around a value that starts with'),
        ("a: r.py: f", 1, "write file.py:function with no space"),
        ("a: [1,\n 2\nb: 3", 3, "check the brackets, quotes and indentation from line 1"),
    ],
)
def test_a_syntax_error_names_its_likely_cause(refusal, text, line, hint):
    """The words before the hint are the parser's, and differ between the two."""
    message = refusal(parse, text)
    assert message.startswith(f"{line}: invalid YAML: ")
    assert f" ({hint}" in message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "3: the key 'a' is repeated (merge it with line 1)"),
        ("a: 1\n---\nb: 2", "3: a manifest is one YAML document (move this to its own file)"),
        ("? [a]\n: 1", "1: a key must be one value, but is a list"),
        (
            "a: &a [*a]",
            "1: unknown anchor 'a' (define it first; or, if this is a glob, put it in \"quotes\")",
        ),
        (
            "é: 1\nb: \x07",
            "2: this line holds a control character (remove it, and save the file as UTF-8)",
        ),
        (
            "where: ! fast",
            "1: YAML reads '!' as a tag, and manifests have none (in a condition, write `not`; "
            "put quotes around other text that starts with !)",
        ),
    ],
)
def test_refusals(refusal, text, message):
    assert refusal(parse, text) == message


def test_limits(refusal):
    assert refusal(parse, b"#" * (limits.MANIFEST_BYTES + 1)) == (
        "0: this file is larger than the limit of 4 MiB (split it, or keep data in .npy files)"
    )
    assert parse("[" * 33 + "]" * 33).height == limits.NESTING
    too_deep = "the manifest nests deeper than the limit of 32"
    assert refusal(parse, "[" * 34 + "]" * 34) == f"1: {too_deep}"

    def anchors(copies):
        rows = (f"k{n + 1}: &a{n + 1} [{f'*a{n}, ' * copies}]\n" for n in range(40))
        return "k0: &a0 1\n" + "".join(rows)

    assert refusal(parse, anchors(1)) == f"32: {too_deep}"
    assert refusal(parse, anchors(10)) == "6: the manifest expands to more than 1,000,000 values"
