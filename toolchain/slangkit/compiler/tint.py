"""Tint, the WGSL compiler of Chrome, through node and the npm package `webgpu`."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from slangkit.core.findings import Finding, Location, Note, unsupported
from slangkit.core.workers import WorkerLost

_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "tint.mjs")
_REPLY = b"tint:"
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

    def check(self, text: str) -> list[Finding]:
        """Tint's errors and warnings. Raises `WorkerLost` if a fresh process cannot answer."""
        request = json.dumps(text).encode() + b"\n"
        with self._lock:
            for _ in range(2):
                self._process = self._process or self._start()
                messages, last_words = _ask(self._process, request)
                if messages is not None:
                    return _findings(messages)
                self._stop()
        hint = f"its last output: {last_words}" if last_words else HOW_TO_INSTALL
        raise WorkerLost(Finding("crash", "Tint gave no answer", hint=hint))

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _start(self) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        return subprocess.Popen(self._command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT)

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with contextlib.suppress(OSError):
                process.__exit__(None, None, None)
            process.wait()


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
