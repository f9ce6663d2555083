"""The validators that are programs on the PATH: glslang, DXC, Apple's Metal and spirv-val.

A refusal counts only if the program says what is wrong with the code. One that dies, hangs or
fails for a reason of its own has given no verdict, and so nothing is kept of that run.
"""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace

from slangkit.compiler.products import Entry, Product
from slangkit.core.findings import Finding, Kind, Location
from slangkit.core.stages import STAGES
from slangkit.core.targets import EXTENSIONS, FROM_PATH, RAY_STAGES
from slangkit.core.workers import WorkerLost

TIME_LIMIT = 120.0
#: The SPIRV-Tools release behind the validator of Slang 2026.12, whose library does not say.
_OUR_SPIRV_TOOLS = (2026, 2)
_CLANG_ERROR = re.compile(r"^(?:(.+?):(\d+):\d+: )?(?:fatal )?error: (.+)", re.MULTILINE)
_DXC_PROFILES = {"compute": "cs", "vertex": "vs", "fragment": "ps", "geometry": "gs"}
_DXC_PROFILES |= {"hull": "hs", "domain": "ds", "mesh": "ms", "amplification": "as"}


class ValidatorProgram:
    """One installed validator. Each subclass knows its command line and reads its errors."""

    target: str
    #: As `--skip-validator` has it.
    name: str
    _before_flags: tuple[str, ...] = ()
    _version_pattern: str

    def __init__(self, path: str) -> None:
        self._command = [path, *self._before_flags]
        try:
            code, said = self._run(["--version"])
        except WorkerLost:
            code, said = 1, ""
        found = re.search(self._version_pattern, said) if code == 0 else None
        #: Empty if it does not work, as with an `xcrun` that has no Metal toolchain.
        self.version = found[1] if found else ""

    def label(self, slang_version: str = "") -> str | None:
        """Its name and version, which its verdicts are kept under. None if it has no say."""
        return f"{self.name} {self.version}" if self.version else None

    def check(self, product: Product, entry: Entry) -> list[Finding] | None:
        """Its objections, or None if it is too old to judge. Raises `WorkerLost`."""
        with tempfile.TemporaryDirectory(prefix="slangkit-") as folder:
            path = os.path.join(folder, "shader" + EXTENSIONS[self.target])
            with open(path, "wb") as file:
                file.write(product.code)
            code, said = self._run([*self._flags(product, os.path.join(folder, "out")), path])
        if code == 0:
            return []
        # A signal's code is negative, and Windows gives a crash one above 255.
        findings = self._objections(said, product, entry) if 0 < code < 256 else []
        if findings == []:
            last = said.strip().rpartition("\n")[2][:300]
            raise self._lost("crash", f"failed with exit code {code}" + (last and f": {last}"))
        return findings

    def _flags(self, product: Product, output: str) -> list[str]:
        raise NotImplementedError

    def _objections(self, said: str, product: Product, entry: Entry) -> list[Finding] | None:
        """DXC and Metal speak as clang does, and `#line` gives them the user's own places."""
        return [
            self._objection(text, Location(file, int(line)) if file else None)
            for file, line, text in _CLANG_ERROR.findall(said)
            if file or "validation errors" in text
        ]

    def _objection(self, text: str, place: Location | None) -> Finding:
        return Finding("compile", f"{self.name} refuses the {self.target}: {text.strip()}", place)

    def _run(self, arguments: Sequence[str]) -> tuple[int, str]:
        try:
            done = subprocess.run(
                [*self._command, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=TIME_LIMIT,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise self._lost("timeout", f"gave no answer in {TIME_LIMIT:g} s") from None
        except OSError as error:
            raise self._lost("crash", f"could not be started: {error.strerror}") from None
        return done.returncode, done.stdout.decode(errors="replace")

    def _lost(self, kind: Kind, what: str) -> WorkerLost:
        hint = f"repair {self._command[0]}, or pass --skip-validator={self.name}"
        return WorkerLost(Finding(kind, f"the validator {self.name} {what}", hint=hint))


class Glslang(ValidatorProgram):
    target, name = "glsl", "glslang"
    _version_pattern = r"Glslang Version: (?:\d+:)?(\S+)"

    def _flags(self, product: Product, output: str) -> list[str]:
        stage = next(short for short, name in STAGES.items() if name == product.interface.stage)
        return ["--target-env", "vulkan1.3", "-S", stage, "-o", output]

    def _objections(self, said: str, product: Product, entry: Entry) -> list[Finding] | None:
        if "extension not supported" in said:
            return None
        # GLSL's `#line` has numbers for files. Only that of the entry point's file can be known.
        before_main = product.code.decode().partition("\nvoid main(")[0]
        own_number = re.findall(r"^#line \d+ (\d+)", before_main, re.MULTILINE)[-1:]
        findings: list[Finding] = []
        for number, line, text in re.findall(r"^ERROR: (?:(.+?):(\d+): )?(.+)", said, re.MULTILINE):
            # It goes on to link a shader that did not compile, and that can only fail too.
            follows = findings and text.startswith("Linking")
            if not follows and not re.search("compilation (terminated|errors)", text):
                is_own = number in own_number
                place = Location(entry.location().file, int(line)) if is_own else None
                findings.append(self._objection(text, place))
        return findings


class Dxc(ValidatorProgram):
    target, name = "hlsl", "dxc"
    _version_pattern = r"dxcompiler\S*: (1\.\d+[^\r\n]*)"

    def _flags(self, product: Product, output: str) -> list[str]:
        interface = product.interface
        # DXC 1.N has shader model 6.N. Those past 6.8 begin as previews.
        model = min(int(re.findall(r"\d+", self.version)[1]), 8)
        if interface.stage in RAY_STAGES:
            flags = ["-T", f"lib_6_{model}"]
        else:
            flags = ["-T", f"{_DXC_PROFILES[interface.stage]}_6_{model}", "-E", interface.entry]
        return [*flags, "-enable-16bit-types", "-Fo", output]


class Metal(ValidatorProgram):
    target, name = "metal", "metal"
    _before_flags = ("metal",)
    _version_pattern = r"version (\d\S*)"

    def _flags(self, product: Product, output: str) -> list[str]:
        return ["-c", "-o", output]


class SpirvVal(ValidatorProgram):
    target, name = "spirv", "spirv-val"
    _version_pattern = r"SPIRV-Tools v?(\d{4}\.\d+)"

    def label(self, slang_version: str = "") -> str | None:
        """An older one would refuse what it does not know yet, so only a newer one has a say."""
        year = slang_version[:4]
        ours = max(_OUR_SPIRV_TOOLS, (int(year) if year.isdecimal() else 0, 0))
        if not self.version or tuple(map(int, self.version.split("."))) <= ours:
            return None
        return f"{self.name} {self.version} {FROM_PATH}"

    def _flags(self, product: Product, output: str) -> list[str]:
        return ["--target-env", "vulkan1.4", "--scalar-block-layout"]

    def _objections(self, said: str, product: Product, entry: Entry) -> list[Finding] | None:
        from slangkit.compiler.spirv_tools import objection
        from slangkit.spirv.module import Module

        if not said.startswith("error: line "):
            return []
        found = objection(said, Module(product.lines) if product.lines else None)
        hint = f"spirv-val {self.version} says so; Slang's own older validator does not"
        return [replace(found, hint=hint)]


BY_TARGET = {program.target: program for program in (Glslang, Dxc, Metal, SpirvVal)}
