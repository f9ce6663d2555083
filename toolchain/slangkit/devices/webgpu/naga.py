"""naga, the WGSL compiler in wgpu: what it needs spelt otherwise, and its errors as findings."""

from __future__ import annotations

import re

from slangkit.core.findings import Finding, Location

ADAPTED = "WGSL with naga's spelling of subgroups"
_COMMENT = r"//[^\n]*|/\*.*?\*/"
_DIRECTIVE = re.compile(
    rf"{_COMMENT}|\b(?P<verb>enable|requires)\s+(?P<names>[\w\s,]+);"
    r"|(?P<filter>@diagnostic|\bdiagnostic)\s*\(\s*\w+\s*,\s*subgroup_uniformity[\s,]*\)(\s*;)?",
    re.DOTALL,
)
# naga has subgroups but none of the names that ask for them.
_UNKNOWN = ("subgroups", "subgroup_id", "subgroup_uniformity")
_ELECT = "\nfn subgroupElect() -> bool { return subgroupExclusiveAdd(1u) == 0u; }\n"
_HEADLINE = re.compile(r"Shader (?:'.*?' parsing|validation) error: (.*)")
_POSITION = re.compile(r"┌─ \w*:(\d+):(\d+)")
_UNDERLINED = re.compile(r"^ *(\d+) │.*\n *│[ │]*\^", re.MULTILINE)
_CAUSE = re.compile(r"^ *= (?!note:)(.*)", re.MULTILINE)


def adapt(text: str) -> str:
    """Standard WGSL as naga takes it, with every line where it was."""

    def change(match: re.Match[str]) -> str:
        names = re.findall(r"\w+", match["names"] or "")
        kept = [name for name in names if name not in _UNKNOWN]
        if kept == names and not match["filter"]:
            return match[0]
        directive = f"{match['verb']} {', '.join(kept)};" if kept else ""
        return directive + "\n" * match[0].count("\n")

    if "subgroup" not in text:
        return text
    adapted = _DIRECTIVE.sub(change, text)
    calls_elect = (
        re.search(r"(?<!fn )\bsubgroupElect\s*\(", text) and "fn subgroupElect" not in text
    )
    return adapted + _ELECT if calls_elect else adapted


def finding(report: str) -> Finding:
    """wgpu gives only rendered text. The location is in the WGSL, and has no file."""
    headline = _HEADLINE.search(report)
    if headline is None:
        return Finding("compile", summary(report), Location(""))
    message = ": ".join([headline[1], *_CAUSE.findall(report)])
    position = _POSITION.search(report)
    line, column = map(int, position.groups()) if position else (0, 0)
    # An error within a function is placed at the function, and underlined where it is.
    if (underlined := _UNDERLINED.findall(report)) and int(underlined[-1]) != line:
        line, column = (int(underlined[-1]), 0) if "is invalid" in headline[1] else (line, column)
    return Finding("compile", message, Location("", line, column))


def summary(report: str) -> str:
    """Any other of wgpu's errors, on one line."""
    lines = (line.strip() for line in report.rpartition("Caused by:")[2].splitlines())
    return ": ".join(line for line in lines if line and not line.startswith("In wgpu"))
