"""A manifest's top level and its `kernels` rows."""

from __future__ import annotations

from collections.abc import Iterator

from slangkit.core.findings import suggest
from slangkit.core.stages import STAGES
from slangkit.core.targets import TARGETS
from slangkit.manifest import document, limits, read_specializing, values
from slangkit.manifest.document import Node
from slangkit.manifest.model import IDENTITY, STATUSES, Manifest, Row, Settings, Test
from slangkit.manifest.read_functions import read_function_test
from slangkit.manifest.read_tests import read_test
from slangkit.manifest.values import ABSENT

VERSION = 1
SETTINGS_KEYS = ("targets", "include", "defines", "flags", "output")
TOP_KEYS = ("version", "sources", "exclude", "kernels", "tests", *SETTINGS_KEYS)
ATTRIBUTE_KEYS = (*IDENTITY, "layout", "requires", "tune_family")
ROW_KEYS = (
    *("source", "entry", "stage", "attributes", "replace", "dtypes", "tune", "where", "untested"),
    *(*read_specializing.KEYS, *ATTRIBUTE_KEYS, *SETTINGS_KEYS),
)


def read_manifest(path: str, data: bytes) -> Manifest:
    root = document.parse(path, data)
    # Keys that start with `x-` hold anchors for the rest to use.
    root.value = {key: node for key, node in root.mapping().items() if not key.startswith("x-")}
    if (version := root.mapping().get("version")) and version.integer() != VERSION:
        hint = f"this slangkit reads version {VERSION}; a later one needs a later slangkit"
        raise version.error(f"unknown manifest version {version.typed}", hint)
    top = root.mapping(TOP_KEYS)
    if version is None:
        raise root.error("the manifest has no version", f"start it with `version: {VERSION}`")
    rows = tuple(map(_row, top.get("kernels", ABSENT).items()))
    parameters = {name for row in rows for name in row.parameters}
    tests = top.get("tests", ABSENT).items()
    return Manifest(
        path,
        tuple(map(values.pattern, top.get("sources", ABSENT).items())),
        tuple(map(values.pattern, top.get("exclude", ABSENT).items())),
        _settings(top),
        rows,
        tuple(_tests([test for test in tests if "function" not in test.mapping()], parameters)),
        tuple(read_function_test(test) for test in tests if "function" in test.mapping()),
    )


def _tests(items: list[Node], parameters: set[str]) -> Iterator[Test]:
    left = limits.CASES_PER_MANIFEST
    for item in items:
        test = read_test(item, parameters)
        if (left := left - len(test.cases) - len(test.bench.cases if test.bench else ())) < 0:
            limit = limits.CASES_PER_MANIFEST
            raise item.error(f"the manifest has more cases than the limit of {limit:,}", "split it")
        yield test


def _settings(keys: dict[str, Node]) -> Settings:
    targets = keys.get("targets", ABSENT)
    return Settings(
        None if targets.value is None else tuple(item.choice(TARGETS) for item in targets.items()),
        tuple(map(values.pattern, keys.get("include", ABSENT).items())),
        _defines(keys.get("defines", ABSENT)),
        _flags(keys.get("flags", ABSENT)),
        keys["output"].text() if "output" in keys else "",
    )


def _flags(node: Node) -> tuple[str, ...]:
    flags = tuple(word for item in node.items() for word in item.text().split())
    for flag in {"-target", "-entry", "-stage", "-o"}.intersection(flags):
        raise node.error(f"slangkit sets {flag} itself", "use `targets`, `entry` or `output`")
    return flags


def _defines(node: Node) -> dict[str, str]:
    """A mapping, or a list of `NAME` and `NAME=VALUE`."""
    if isinstance(node.value, dict):
        defines = {name: _macro_text(value) for name, value in node.value.items()}
    else:
        defines = dict(item.text().partition("=")[::2] for item in node.items())
    for name in defines:
        if not name.isidentifier():
            raise node.error(f"'{name}' is not a macro's name", "write NAME or NAME=VALUE")
    return defines


def _macro_text(node: Node) -> str:
    if isinstance(node.value, bool):
        return str(int(node.value))
    return "" if node.value is None else node.text()


def _row(node: Node) -> Row:
    keys = node.mapping(ROW_KEYS, required=["source"])
    attributes = {k: v.text() for k, v in keys.get("attributes", ABSENT).mapping().items()}
    for key in (key for key in keys if key in ATTRIBUTE_KEYS):
        parts = keys[key].items() if key == "requires" else [keys[key]]
        attributes[key] = ", ".join(part.text() for part in parts)
    if "dtype" in keys and "{" not in attributes["dtype"]:
        attributes["dtype"] = values.dtype(keys["dtype"])
    if "status" in keys:
        attributes["status"] = keys["status"].choice(STATUSES)
    limit = limits.PERMUTATIONS_PER_ROW
    parameters, uses = read_specializing.read_parameters(keys)
    tune = values.alternatives(keys.get("tune", ABSENT), 100 * limit, "candidates")
    for name in set(tune).difference(parameters):
        raise keys["tune"].error(f"'{name}' is not in `parameters`", suggest(name, parameters))
    replace = {k: _macro_text(v) for k, v in keys.get("replace", ABSENT).mapping().items()}
    if "" in replace:
        raise keys["replace"].error("a placeholder cannot be empty")
    return Row(
        values.pattern(keys["source"]),
        node.location,
        _settings(keys),
        keys["entry"].text() if "entry" in keys else "",
        dict(sorted(attributes.items())),
        replace,
        tuple(map(values.dtype, keys.get("dtypes", ABSENT).items())),
        parameters,
        tune,
        values.expressions(keys.get("where", ABSENT)),
        keys["untested"].text() if "untested" in keys else "",
        uses,
        keys["stage"].choice(tuple(STAGES.values())) if "stage" in keys else "",
    )
