"""pytest's entry point. Every pytest run beside slangkit loads it, so it imports nothing else."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import pytest

#: Many tools' YAML has `tests`. A file is taken only if it has all the keys of one kind of test.
_KINDS_OF_TEST = (
    (b"tests", b"kernel", b"buffers|images", b"threads|groups|draw"),
    (b"tests", b"function", b"source", b"reference|check"),
)
_KEY = rb"\b(%s)['\"]?\s*:"
_VERSION = rb"\bversion['\"]?\s*:\s*['\"]?\d+['\"]?\s*([,}#]|$)"
_MOST_BYTES = 16 << 20


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("slangkit", "Slang kernels")
    group.addoption(
        "--slangkit-device",
        action="append",
        default=[],
        metavar="DEVICE",
        help="A device for the manifests' tests; repeatable. Default: every one that is available.",
    )
    group.addoption(
        "--slangkit-seed", type=int, default=0, metavar="N", help="For the inputs. Default: 0."
    )
    group.addoption(
        "--slangkit-timeout",
        type=float,
        default=60.0,
        metavar="SECONDS",
        help="For one case. Default: 60.",
    )
    group.addoption(
        "--slangkit-strict", action="store_true", help="Fail a case on a warning about its test."
    )


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Say once where something other than the shipped bytes ran."""
    forms = {
        form
        for outcome in ("passed", "failed", "xfailed")
        for report in terminalreporter.stats.get(outcome, ())
        for name, form in getattr(report, "user_properties", ())
        if name == "slangkit_form"
    }
    for form in sorted(forms):
        terminalreporter.write_line(f"not the shipped bytes on {form}")


def _holds_tests(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            text = file.read(_MOST_BYTES).replace(b"\0", b"")  # UTF-16 too
    except OSError:
        return False
    if b"tests" not in text:
        return False
    text = text.removeprefix(b"\xef\xbb\xbf").lstrip(b"\xff\xfe")
    has_test = any(all(re.search(_KEY % key, text) for key in keys) for keys in _KINDS_OF_TEST)
    return has_test and bool(re.search(_VERSION, text, re.MULTILINE))


if hasattr(pytest, "version_tuple"):  # before version 7, pytest would refuse this signature

    def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if file_path.suffix.lower() not in (".yaml", ".yml") or not _holds_tests(file_path):
            return None
        from slangkit.api.pytest_items import ManifestFile

        return ManifestFile.from_parent(parent, path=file_path)
