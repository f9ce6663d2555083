"""Tint, the WGSL compiler of Chrome, through node and the npm package `webgpu`.

An entry point must make a pipeline in Dawn, on a device with just the features and limits that its
Interface lists, and with a layout made from that Interface. Dawn's null adapter has only WebGPU's
baseline limits, so it refuses a shader that lists more. That refusal is then read for Dawn's own
count, which must lie within the listed limit.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from slangkit.core.findings import Finding, Location, Note, errors, unsupported
from slangkit.core.workers import WorkerLost

if TYPE_CHECKING:
    from slangkit.compiler.dawn_pipelines import WgslStage
    from slangkit.interface.model import Interface

_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "tint.mjs")
_REPLY = b"tint:"
_WORKGROUP_SIZE = re.compile(r"@workgroup_size\([^()]*\)")
#: Within the baseline, and a multiple of every subgroup size.
_SMALL_WORKGROUP = "@workgroup_size(128)"
TIME_LIMIT = 60.0
HOW_TO_INSTALL = "install node, then run `npm install webgpu` in the project"


def module_folders(node: str) -> Iterator[str]:
    """Where node would look for a package, after the folder that the user names."""
    if chosen := os.environ.get("SLANGKIT_TINT_DIR"):
        chosen = os.path.abspath(chosen)
        yield from (os.path.join(chosen, "node_modules"), chosen, os.path.dirname(chosen))
        return
    folder, previous = os.getcwd(), ""
    while folder != previous:
        yield os.path.join(folder, "node_modules")
        folder, previous = os.path.dirname(folder), folder
    yield from filter(None, os.environ.get("NODE_PATH", "").split(os.pathsep))
    prefixes = [os.environ.get(name) for name in ("npm_config_prefix", "NPM_CONFIG_PREFIX")]
    prefixes += [os.path.dirname(os.path.dirname(os.path.realpath(node))), "/usr/local"]
    yield from (os.path.join(prefix, "lib", "node_modules") for prefix in prefixes if prefix)
    if roaming := os.environ.get("APPDATA"):
        yield os.path.join(roaming, "npm", "node_modules")


def locate() -> tuple[str, str, str] | None:
    """The path of node, and the package's entry file and version."""
    node = shutil.which("node")
    for folder in module_folders(node) if node else ():
        package = os.path.abspath(os.path.join(folder, "webgpu"))
        try:
            with open(os.path.join(package, "package.json"), encoding="utf-8") as file:
                about = json.load(file)
            entry = os.path.join(package, about.get("main", "index.js"))
            return str(node), entry, str(about["version"])
        except (OSError, ValueError, KeyError, AttributeError):
            continue
    return None


def find() -> str | None:
    """The package's version, if it and node are installed."""
    found = locate()
    return found[2] if found else None


class Tint:
    """One node process, started again if it dies. Threads take turns at it."""

    def __init__(self) -> None:
        found = locate()
        if found is None:
            raise unsupported("Tint is not installed", hint=HOW_TO_INSTALL)
        self._command = [found[0], _SCRIPT, found[1]]
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = self._start()

    def check(
        self, text: str, interface: Interface | None = None, partner: WgslStage | None = None
    ) -> list[Finding]:
        """The errors and warnings. Raises `WorkerLost` if a fresh process cannot answer.

        With no `interface` it is checked as a module. A `partner` is a pipeline's other stage.
        """
        if interface is None:
            return self._judge(text, None)
        from slangkit.compiler.dawn_pipelines import WgslStage, pipeline

        others = [partner] if partner else []
        findings = self._judge(text, pipeline([WgslStage(text, interface), *others]))
        has_large_workgroup = any("Storage" not in n and "Compute" in n for n in interface.limits)
        if has_large_workgroup and not errors(findings):
            # Dawn stops at its first objection. A smaller workgroup lets it go on to the rest.
            text = _WORKGROUP_SIZE.sub(_SMALL_WORKGROUP, text)
            findings += errors(self._judge(text, pipeline([WgslStage(text, interface)])))
        return findings

    def _judge(self, text: str, pipeline: dict[str, Any] | None) -> list[Finding]:
        answer = self._answer({"code": text, "pipeline": pipeline})
        findings, refusal = _findings(answer["messages"]), answer["refusal"]
        listed = pipeline["limits"] if pipeline else {}
        if refusal and not _is_within(listed, answer["lacking"], refusal):
            # The lines that start with a dash only retrace Dawn's calls.
            reason = " ".join(refusal.partition("\n - While")[0].split())
            findings.append(Finding("compile", f"Dawn refuses it: {reason}"))
        return findings

    def _answer(self, question: dict[str, Any]) -> Any:
        request = json.dumps(question).encode() + b"\n"
        with self._lock:
            for _ in range(2):
                self._process = self._process or self._start()
                answer, last_words = _ask(self._process, request)
                if answer is not None:
                    return answer
                self._stop()
        hint = f"its last output: {last_words}" if last_words else HOW_TO_INSTALL
        raise WorkerLost(Finding("crash", "Tint gave no answer", hint=hint))

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _start(self) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        # Tint connects to nothing, and reading certificates would be most of node's start.
        environment = {k: v for k, v in os.environ.items() if k != "NODE_EXTRA_CA_CERTS"}
        return subprocess.Popen(
            self._command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, env=environment
        )

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with contextlib.suppress(OSError):
                process.__exit__(None, None, None)
            process.wait()


def _is_within(listed: Mapping[str, int], lacking: Mapping[str, int], refusal: str) -> bool:
    """Whether Dawn objects only to an amount that a listed limit covers.

    Such a refusal opens with the adapter's limit and the amount that Dawn counted, or is a list
    of such lines. Only the numbers are read, since the words change between Dawn's releases.
    """
    first, *rest = refusal.partition("\n - While")[0].splitlines()
    listing = [line for line in rest if line.startswith(" - ")] if first.endswith(":") else []
    for line in listing or [first]:
        numbers = [int(number) for number in re.findall(r"\b\d+\b", line)]
        covered = [listed[name] for name, offered in lacking.items() if offered in numbers]
        if not covered or max(numbers) > max(covered):
            return False
    return True


def _ask(process: subprocess.Popen[bytes], request: bytes) -> tuple[Any, str]:
    """The reply; or None, and the most telling thing that node printed instead."""
    assert process.stdin and process.stdout
    timer = threading.Timer(TIME_LIMIT, process.kill)
    timer.daemon = True
    timer.start()
    last_words = ""
    try:
        with contextlib.suppress(OSError):
            process.stdin.write(request)
            process.stdin.flush()
        for line in process.stdout:
            if line.startswith(_REPLY) and line.endswith(b"\n"):
                return json.loads(line[len(_REPLY) :]), ""
            if line.strip() and "Error" not in last_words:
                last_words = line.decode(errors="replace").strip()
    finally:
        timer.cancel()
    return None, last_words


def _findings(messages: list[tuple[str, str, int, int]]) -> list[Finding]:
    findings: list[Finding] = []
    for kind, message, line, column in messages:
        place = Location("", line, column)
        if kind == "error":
            findings.append(Finding("compile", message, place))
        elif kind == "warning":
            findings.append(Finding("compile", message, place, severity="warning"))
        elif findings:
            findings[-1] = replace(findings[-1], notes=(*findings[-1].notes, Note(message, place)))
    return findings
