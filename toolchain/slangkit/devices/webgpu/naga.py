"""naga, the WGSL compiler in wgpu: what it needs spelt otherwise, and its verdicts."""

from __future__ import annotations

import re
from typing import Any

from slangkit.core.findings import Finding, Location, SlangkitError
from slangkit.interface.limits import beyond_baseline
from slangkit.interface.wgsl.reflect import reflect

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
# naga gives the lane's index only to a workgroup of one dimension. At the start of an entry point
# every lane is active, so a count of the lanes below gives it too.
_LANE_INDEX = re.compile(
    r"(?P<head>@workgroup_size\((?P<size>[^()]*)\)[^{};]*?)"
    r"@builtin\(\s*subgroup_invocation_id\s*\)\s*(?P<name>\w+)\s*:\s*u32\s*,?(?P<rest>[^{};]*\{)"
)
_ONE_DIMENSION = re.compile(r"[^,]*(,\s*1[ui]?\s*)*,?\s*")
_LACKS_DIMENSIONS = "Workgroup size is multi dimensional"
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
    adapted = _LANE_INDEX.sub(_count_lanes, _DIRECTIVE.sub(change, text))
    calls_elect = (
        re.search(r"(?<!fn )\bsubgroupElect\s*\(", text) and "fn subgroupElect" not in text
    )
    return adapted + _ELECT if calls_elect else adapted


def _count_lanes(entry: re.Match[str]) -> str:
    if _ONE_DIMENSION.fullmatch(entry["size"]):
        return entry[0]
    opening = f"{entry['head']}{entry['rest']} let {entry['name']} = subgroupExclusiveAdd(1u);"
    return opening + "\n" * (entry[0].count("\n") - opening.count("\n"))


def compile_all(device: Any, text: str) -> None:
    """Make the module, and each compute pipeline that fits the device. Raises wgpu's errors."""
    module = device.create_shader_module(code=adapt(text))
    try:
        interfaces = reflect(text, "")
    except SlangkitError:
        return
    offered = {name.replace("-", ""): most for name, most in device.limits.items()}
    for interface in interfaces:
        needed = beyond_baseline("wgsl", interface)
        fits = all(amount <= offered.get(name.lower(), 0) for name, amount in needed.items())
        # wgpu has features of its own for storage textures, which the device does not ask for.
        only_buffers = all(b.kind == "buffer" for b in interface.bindings if b.used)
        if interface.stage == "compute" and fits and only_buffers:
            unset = [each for each in interface.specialization if each.default is None]
            constants = {each.name if each.id is None else str(each.id): 1 for each in unset}
            stage = {"module": module, "entry_point": interface.entry, "constants": constants}
            device.create_compute_pipeline(layout="auto", compute=stage)


def finding(report: str) -> Finding:
    """wgpu gives only rendered text. The location is in the WGSL, and has no file."""
    if _LACKS_DIMENSIONS in report:
        message = "wgpu has this subgroup system value only in a workgroup of one dimension"
        return Finding("unsupported", message, Location(""), "give numthreads a y and z of 1")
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
