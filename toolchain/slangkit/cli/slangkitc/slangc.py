"""slangc's command line, as one job for each output. glslc's flags may stand among its words."""

from __future__ import annotations

import copy
import os

from slangkit.cli.slangkitc import slangc_flags as known
from slangkit.cli.slangkitc.arguments import WITH_ARGUMENT, CompilerOptions, FlagRefusal
from slangkit.core.stages import STAGE_NAMES, STAGES

_MODULE = ".slang-module"
#: The flags that are glslc's under another name.
_SYNONYMS = {"-v": "--version", "-version": "--version", "-help": "--help"}
_SYNONYMS |= {"-output-preprocessor": "-E"}
#: The flags that say how a job's output is written.
_PRESENTED = ("-depfile", "-source-embed-style", "-source-embed-name")
_CHOICES = {
    "-target": (*known.OUR_TARGETS, *known.ASSEMBLY, *known.PLAIN_TARGETS),
    "-stage": tuple(STAGE_NAMES),
    "-lang": ("slang", "hlsl", "glsl"),
    "-source-embed-style": known.EMBED_STYLES,
    "-source-embed-language": ("c", "C", "cpp", "c++", "C++", "cxx"),
}


class _Entry:
    def __init__(self, name: str) -> None:
        self.name, self.stage = name, ""
        self.arguments: list[str] = []


class _Target:
    def __init__(self, name: str) -> None:
        self.name = name
        self.flags: list[str] = []
        #: Each output, and the entry point that stood before it.
        self.outputs: list[tuple[str, _Entry | None]] = []


class CommandLine:
    def __init__(self, words: list[str]) -> None:
        self._entries: list[_Entry] = []
        self._targets: list[_Target] = []
        self._outputs: list[tuple[str, _Entry | None, _Target | None]] = []
        self._flags: list[str] = []
        #: The last value of each other flag that is ours to see to; empty for a switch.
        self._settings: dict[str, str] = {}
        #: The words that glslc's parser reads.
        self._rest: list[str] = []
        self._names_target = "-target" in words
        pending = words[::-1]
        while pending:
            self._take(pending.pop(), pending)

    def _take(self, word: str, pending: list[str]) -> None:
        count = known.OURS.get(word, known.FOR_A_TARGET.get(word, known.FOR_ALL.get(word, 0)))
        count = count or int(word in WITH_ARGUMENT or _is_for_downstream(word))
        if len(pending) < count:
            raise FlagRefusal(f"argument to '{word}' is missing")
        values = [pending.pop() for _ in range(count)]
        if word in _CHOICES and values[0] not in _CHOICES[word]:
            choices = ", ".join(_CHOICES[word])
            raise FlagRefusal(f"invalid value '{values[0]}' after '{word}'; choose from {choices}")
        if word == "--":
            self._rest += (f"./{n}" if n[:1] == "-" and n != "-" else n for n in reversed(pending))
            pending.clear()
        elif word in known.OURS or word == "-o":
            self._take_ours(word, values[0] if values else "")
        elif word in known.FOR_A_TARGET:
            (self._targets[-1].flags if self._targets else self._flags).extend([word, *values])
        elif word in known.FOR_ALL or _is_for_downstream(word) or _is_warning(word):
            self._flags += [word, *values]
        elif word in known.LEVELS and self._names_target:
            self._flags.append(known.LEVELS[word])
        elif word in known.LEVELS and word not in ("-O", "-O0", "-g"):
            choices = "-O, -Os, -O0" if word[1] == "O" else "-g"
            raise FlagRefusal(
                f"invalid value '{word[2:]}' in '{word}'; choose from {choices}, "
                "or give -target for slangc's levels"
            )
        elif word.startswith(known.SIDE_EFFECTS):
            raise FlagRefusal(f"'{word}' is not supported, as no cache can keep what it does")
        elif word.startswith(known.UNSUPPORTED):
            raise FlagRefusal(f"slangc's '{word}' is not supported; leave it out")
        else:
            self._rest += [word, *values]

    def _take_ours(self, word: str, value: str) -> None:
        entry = self._entries[-1] if self._entries else None
        if word == "-target":
            self._targets.append(_Target(value))
        elif word == "-entry":
            self._entries.append(_Entry(value))
        elif word == "-o":
            self._outputs.append((value, entry, self._targets[-1] if self._targets else None))
        elif word == "-stage" and entry:
            entry.stage = STAGE_NAMES[value]
        elif word == "-specialize":
            if entry is None:
                raise FlagRefusal("-specialize applies to the -entry before it, and there is none")
            entry.arguments.append(value)
        elif word in _SYNONYMS:
            self._rest.append(_SYNONYMS[word])
        else:
            self._settings[word] = value

    def jobs(self) -> list[CompilerOptions]:
        base = self._base()
        paths = [path for path, _, _ in self._outputs]
        if "-emit-ir" in self._settings and not any(path.endswith(_MODULE) for path in paths):
            raise FlagRefusal(f"-emit-ir needs an output whose name ends in {_MODULE}")
        jobs = [_with_mode(base, "-emit-ir", path) for path in paths if path.endswith(_MODULE)]
        targets = self._targets_with_outputs(base)
        if {"-no-codegen", "-skip-codegen"} & self._settings.keys():
            if paths:
                raise FlagRefusal("-o cannot apply with -no-codegen, which writes no code")
            jobs.append(_with_mode(self._job(base, targets[0], self._entries), "-no-codegen", "-"))
        else:
            for target in targets:
                jobs += self._jobs_for(base, target) if target.outputs or not jobs else []
        if path := self._settings.get("-reflection-json"):
            job = self._job(base, targets[0], self._entries)
            jobs.append(_with_mode(job, "-reflection-json", path))
        return jobs

    def _base(self) -> CompilerOptions:
        """What every job has."""
        base, settings = CompilerOptions(self._rest), self._settings
        base.slang_flags += self._flags
        base.flags |= {flag: settings[flag] for flag in settings if flag in _PRESENTED}
        if "-source-embed-style" not in settings and any("embed" in flag for flag in settings):
            raise FlagRefusal(
                "-source-embed-name and -source-embed-language need -source-embed-style"
            )
        if self._targets and "--target" in base.flags:
            raise FlagRefusal("-target and --target= cannot be given together")
        if self._entries and "-fentry-point" in base.flags:
            raise FlagRefusal("-entry and -fentry-point= cannot be given together")
        if (stage := settings.get("-stage")) and len(self._entries) > 1:
            raise FlagRefusal(f"'-stage {stage}' must follow the -entry that it is for")
        for source in base.inputs:
            if source.name.endswith(_MODULE):
                raise FlagRefusal(
                    f"'{source.name}' cannot be linked; import it, with -I for its folder"
                )
            source.stage = STAGE_NAMES[stage] if stage else source.stage
            source.language = settings.get("-lang", source.language)
            extension = os.path.splitext(source.name)[1][1:]
            if self._targets and not source.language and extension in (*STAGES, "glsl"):
                source.language, source.stage = "glsl", source.stage or STAGES.get(extension, "")
        if not base.mode and base.inputs and (self._targets or self._outputs):
            first, *others = base.inputs
            first.linked, base.inputs = [source.name for source in others], [first]
        return base

    def _targets_with_outputs(self, base: CompilerOptions) -> list[_Target]:
        """An output is of the target that its name stands for, or else of the one before it."""
        targets = list(self._targets)
        is_chosen = bool(targets) or "--target" in base.flags or "-mfmt" in base.flags
        targets = targets or [_Target(base.target)] * is_chosen
        for path, entry, before in self._outputs:
            if path.endswith(_MODULE):
                continue
            name = known.BY_EXTENSION.get(os.path.splitext(path)[1], "")
            named = [target for target in targets if target.name == name]
            if not named and not is_chosen:
                named = [_Target(name or base.target)]
                targets += named
            chosen = before if before in named else next(iter(named), before or targets[0])
            chosen.outputs.append((path, entry))
        return targets or [_Target(base.target)]

    def _jobs_for(self, base: CompilerOptions, target: _Target) -> list[CompilerOptions]:
        if len(target.outputs) < 2:
            job = self._job(base, target, self._entries)
            if target.outputs or (self._targets and not base.mode and "-o" not in base.flags):
                job.flags["-o"] = target.outputs[0][0] if target.outputs else "-"
            return [job]
        entries = [entry for _, entry in target.outputs if entry]
        if len(entries) != len(target.outputs) or entries != self._entries:
            raise FlagRefusal(f"{target.name} has several outputs: put one -o after each -entry")
        jobs = [self._job(base, target, [entry]) for entry in entries]
        for job, (path, _) in zip(jobs, target.outputs, strict=True):
            job.flags["-o"] = path
        return jobs

    def _job(
        self, base: CompilerOptions, target: _Target, entries: list[_Entry]
    ) -> CompilerOptions:
        job = copy.deepcopy(base)
        job.slang_flags += target.flags
        job.target = known.OUR_TARGETS.get(target.name, target.name)
        if target.name in known.ASSEMBLY:
            job.target, job.mode = "spirv", job.mode or "-S"
            job.flags["-S"] = ""
        if self._targets:
            job.flags["-target"] = ""
        for source in job.inputs:
            source.entries = [(e.name, e.stage or source.stage, *e.arguments) for e in entries]
        return job


def _with_mode(base: CompilerOptions, mode: str, output: str) -> CompilerOptions:
    """A job whose output is no target's code."""
    job = copy.deepcopy(base)
    job.mode = mode
    if mode == "-reflection-json":  # It stands beside another job, which these flags are for.
        for flag in ("-source-embed-style", "-mfmt", "--reflect", "-MD", "-MF", "-MT", "-MP"):
            job.flags.pop(flag, None)
    job.flags |= {mode: "", "-o": output}
    return job


def _is_for_downstream(word: str) -> bool:
    return word in ("-Xdxc", "-Xfxc", "-Xglslang", "-Xspirv-opt", "-Xmetal")


def _is_warning(word: str) -> bool:
    return word.startswith("-W") and word != "-Werror"
