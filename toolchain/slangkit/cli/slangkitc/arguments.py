"""glslc's command line. Its flags are positional and attached, which no parser library reads."""

from __future__ import annotations

import os

from slangkit.core.stages import STAGE_NAMES
from slangkit.core.targets import EXTENSIONS, OPTIONAL_VALIDATORS, TARGETS

_ENVIRONMENTS = {"vulkan": "1.0", "vulkan1.0": "1.0", "vulkan1.1": "1.3", "vulkan1.2": "1.5"}
_ENVIRONMENTS |= {"vulkan1.3": "1.6", "vulkan1.4": "1.6"}
_CHOICES = {
    "--skip-validator": {name: name for name in OPTIONAL_VALIDATORS},
    "--target-env": _ENVIRONMENTS,
    "--target-spv": {f"spv1.{minor}": f"1.{minor}" for minor in range(7)},
    "--target": {name: name for name in TARGETS},
    "-mfmt": {name: name for name in ("bin", "num", "c", "wgsl")},
    "-fshader-stage": STAGE_NAMES,
    "-x": {"slang": "slang", "hlsl": "hlsl"},
}
_SWITCHES = {"-c", "-S", "-E", "-M", "-MD", "-MP", "-g", "-w", "-Werror", "--reflect"}
_SWITCHES |= {"--help", "--version"}
_SYNONYMS = {"-MM": "-M", "-MMD": "-MD", "-h": "--help"}
_WITH_EQUALS = {*_CHOICES, "-fentry-point", "--reflect", "--timeout", "-Xslang"}
WITH_ARGUMENT = ("-MF", "-MT", "-Xslang", "-o", "-I", "-D", "-x")
#: Slang's flags that would bypass the cache or undo ours, and what to use for each.
_OURS = {"-o": "-o", "-target": "--target=", "-entry": "-fentry-point=", "-E": "-E"}
_OURS |= {"-stage": "-fshader-stage=", "-reflection-json": "--reflect", "-depfile": "-MD"}
_GLSL_ONLY = ("-std=", "-f", "--show-limits")
#: slangc's flags that glslc would take for `-o` with an attached name.
_NOT_OUTPUTS = ("-obfuscate", "-output-includes", "-output-preprocessor")
_FOR_LATER_INPUTS = ("-fshader-stage", "-fentry-point", "-x")
_RESPONSE_DEPTH = 16


class FlagRefusal(Exception):
    """A fault in the command line, or a file that it names."""


class Input:
    """A file as it was spelt, with the settings that stood before it."""

    def __init__(self, name: str, flags: dict[str, str]) -> None:
        self.name = name
        self.shown = "<stdin>" if name == "-" else name
        self.stage = flags.get("-fshader-stage", "")
        self.entry = flags.get("-fentry-point", "")
        self.language = flags.get("-x", "")
        #: From slangc's `-entry`: each one's name, stage and generic arguments.
        self.entries: list[tuple[str, ...]] = []
        #: The other files of its module, as slangc takes them.
        self.linked: list[str] = []


class CompilerOptions:
    """One job: what to make of each input, and where to write it."""

    def __init__(self, words: list[str]) -> None:
        self.inputs: list[Input] = []
        self.include: list[str] = []
        self.defines: dict[str, str] = {}
        self.slang_flags: list[str] = []
        #: The last value of every other flag that was given; empty for a switch.
        self.flags: dict[str, str] = {}
        #: The flags for later inputs that no input follows, as they were spelt.
        self._trailing: list[str] = []
        pending = words[::-1]
        while pending:
            self._take(pending.pop(), pending)
        flags = self.flags
        #: The flag that decides what is made, or "" for a linked program.
        self.mode = next((flag for flag in ("-M", "-E", "-S", "-c") if flag in flags), "")
        self.target = flags.get("--target", "wgsl" if flags.get("-mfmt") == "wgsl" else "spirv")
        self.spirv_version = flags.get("--target-spv") or flags.get("--target-env", "")

    def _take(self, word: str, pending: list[str]) -> None:
        flag, equals, value = word.partition("=")
        if word == "-" or not word.startswith("-"):
            self.inputs.append(Input(word, self.flags))
            self._trailing.clear()
        elif (switch := _SYNONYMS.get(word, word)) in _SWITCHES:
            self.flags[switch] = ""
        elif word in ("-O", "-Os", "-O0"):
            self.flags["-O"] = word
        elif word.startswith("-O"):
            raise FlagRefusal(f"invalid value '{word[2:]}' in '{word}'; choose from -O, -Os, -O0")
        elif equals and flag in _WITH_EQUALS:
            self._set(flag, value, word)
        elif word in WITH_ARGUMENT:
            value = pending.pop() if pending else ""
            self._set(word, value, f"{word} {value}")
        elif word[:2] in WITH_ARGUMENT and word not in _NOT_OUTPUTS:
            self._set(word[:2], word[2:], word)
        elif word in _WITH_EQUALS:
            raise FlagRefusal(f"'{word}' takes its value after '=', as in {word}=VALUE")
        elif word.startswith(_GLSL_ONLY):
            raise FlagRefusal(f"unsupported option: '{word}'; Slang's own options go after -Xslang")
        else:
            raise FlagRefusal(f"unknown argument: '{word}'")

    def _set(self, flag: str, value: str, spelt: str) -> None:
        if not value:
            raise FlagRefusal(f"argument to '{flag}' is missing")
        if (choices := _CHOICES.get(flag)) and value not in choices:
            raise FlagRefusal(
                f"invalid value '{value}' in '{spelt}'; choose from {', '.join(choices)}"
            )
        if flag in _FOR_LATER_INPUTS:
            self._trailing.append(spelt)
        if flag == "-I":
            self.include.append(value)
        elif flag == "-D":
            name, _, text = value.partition("=")
            if not name.isidentifier():
                raise FlagRefusal(f"'{name}' in '{spelt}' is not a macro's name")
            self.defines[name] = text
        elif flag == "--skip-validator":
            self.flags[flag] = f"{self.flags.get(flag, '')} {value}"
        elif flag == "-Xslang":
            if value in _OURS:
                raise FlagRefusal(f"'{spelt}' is not supported; use {_OURS[value]}")
            from slangkit.cli.slangkitc.slangc_flags import SIDE_EFFECTS

            if value.startswith(SIDE_EFFECTS):
                raise FlagRefusal(f"'{spelt}' is not supported, as no cache can keep what it does")
            self.slang_flags.append(value)
        elif flag == "--timeout" and not (value.replace(".", "", 1).isdecimal() and float(value)):
            raise FlagRefusal(f"invalid value '{value}' in '{spelt}'; give a number of seconds")
        else:
            self.flags[flag] = choices[value] if choices else value

    def doubts(self) -> list[str]:
        """What is legal on this command line, and is hardly what its author meant."""
        found = [
            f"'{flag}' has no effect, as it applies to the inputs that follow it"
            for flag in self._trailing
        ]
        output = self.flags.get("-o", "")
        if not self.mode and self.target == "spirv" and "-target" not in self.flags:
            found += [
                f"'{output}' gets SPIR-V; for {target}, give --target={target} or -target {target}"
                for target, extension in EXTENSIONS.items()
                if target != "spirv" and output.endswith(extension)
            ]
        return found

    def check(self) -> None:
        """Refuse flags that contradict each other."""
        if not self.inputs:
            raise FlagRefusal("no input files")
        if sum(source.name == "-" for source in self.inputs) > 1:
            raise FlagRefusal(
                'specifying standard input "-" as input more than once is not allowed'
            )
        if len(self.inputs) > 1:
            self._check_several()
        flags, mode = self.flags, self.mode
        if "-M" in flags and "-MD" in flags:
            raise FlagRefusal(
                "both -M (or -MM) and -MD are specified; only one can be used at a time"
            )
        for flag in ("-MF", "-MT", "-MP"):
            if flag in flags and "-M" not in flags and "-MD" not in flags:
                raise FlagRefusal(f"{flag} needs -M (or -MM) or -MD")
        if "-mfmt" in flags and mode in ("-M", "-E", "-S"):
            raise FlagRefusal(f"-mfmt cannot apply with {mode}, which writes text")
        if "--reflect" in flags and mode not in ("", "-c", "-S"):
            raise FlagRefusal(f"--reflect cannot apply with {mode}, which compiles nothing")
        if "--reflect" in flags and self.target not in TARGETS:
            raise FlagRefusal(f"--reflect cannot apply to {self.target}; use -reflection-json")
        if "-mfmt" in flags and "-source-embed-style" in flags:
            raise FlagRefusal("-mfmt and -source-embed-style cannot be given together")
        if flags.get("-mfmt", self.target) not in (self.target, "bin", "num", "c"):
            raise FlagRefusal(f"-mfmt=wgsl cannot apply to --target={self.target}")
        for flag in ("-S", "-g", "-mfmt", "--target-env", "--target-spv"):
            if self.target != "spirv" and flags.get(flag) not in (None, "wgsl"):
                raise FlagRefusal(f"{flag} applies only to SPIR-V, and the target is {self.target}")

    def _check_several(self) -> None:
        if not self.mode:
            raise FlagRefusal(
                "linking multiple files is not supported; use -c to compile each alone"
            )
        if "-o" in self.flags:
            raise FlagRefusal("cannot specify -o when generating multiple output files")
        for flag in ("-MF", "-MT", "--reflect"):
            if self.flags.get(flag):
                raise FlagRefusal(f"{flag} names one file, so it takes only one input")


def expanded(arguments: list[str], depth: int = 0) -> list[str]:
    """Each `@file` gives way to its words, which are quoted as for a shell."""
    words = []
    for word in arguments:
        if not word.startswith("@"):
            words.append(word)
            continue
        import shlex

        if depth == _RESPONSE_DEPTH:
            raise FlagRefusal(f"the response file '{word[1:]}' includes itself")
        try:
            with open(word[1:], encoding="utf-8-sig", errors="surrogateescape") as file:
                text = file.read()
            if "\0" in text:
                raise ValueError("it is not UTF-8 text")
            inner = shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", error)
            raise FlagRefusal(f"cannot read response file: '{word[1:]}': {why}") from None
        words += expanded(inner, depth + 1)
    return words
