"""The `slangkitc` command: get each input's result, report it, and write what was asked for."""

from __future__ import annotations

import os
import sys
import time

from slangkit.cli import streams
from slangkit.cli.slangkitc import outputs
from slangkit.cli.slangkitc.arguments import CompilerOptions, FlagRefusal, Input, expanded
from slangkit.core.replay import Replay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from slangkit.cli.slangkitc.results import Message, Result, Results

#: These decide only where and how a result is written, so runs that differ in them share it.
_PRESENTATION = {"-o", "-c", "-MD", "-MF", "-MT", "-MP", "-mfmt", "-w", "-Werror", "--timeout"}
_PRESENTATION |= {"-depfile", "-source-embed-style", "-source-embed-name"}


def main() -> None:
    streams.prepare()
    try:
        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = 130
    except OSError as error:
        _refuse(FlagRefusal(streams.complaint(error)))
        code = 1
    sys.stderr.flush()
    os._exit(code)  # all is written, and tearing the interpreter down is a tenth of a cached run


def run(arguments: list[str]) -> int:
    """The exit code: 0 if every input compiled, with or without warnings, and else 1."""
    try:
        jobs = _jobs(expanded(arguments))
        options = jobs[0]
        if "--help" in options.flags or "--version" in options.flags:
            from slangkit.cli.slangkitc import about

            text = about.HELP if "--help" in options.flags else about.version()
            outputs.write("-", text.encode())
            return 0
        for job in jobs:
            job.check()
    except FlagRefusal as refusal:
        _refuse(refusal)
        return 1
    if "-w" not in options.flags:
        for doubt in options.doubts():
            print(f"slangkitc: warning: {doubt}", file=sys.stderr)
    return 0 if _Run(jobs).all() else 1


def _jobs(words: list[str]) -> list[CompilerOptions]:
    """A command line that is not glslc's is read as slangc's, which refuses what neither has."""
    try:
        options = CompilerOptions(words)
        if not options.flags.get("-o", "").endswith(".slang-module"):
            return [options]
    except FlagRefusal:
        pass
    from slangkit.cli.slangkitc.slangc import CommandLine

    return CommandLine(words).jobs()


def _refuse(refusal: FlagRefusal) -> None:
    print(f"slangkitc: error: {refusal}", file=sys.stderr)


class _Run:
    def __init__(self, jobs: list[CompilerOptions]) -> None:
        self._jobs, self._started_ns = jobs, time.time_ns()
        #: The job in hand.
        self._options = jobs[0]
        self._results: Results | None = None
        self._counts = {"warning": 0, "error": 0}
        self._written: set[str] = set()
        #: What earlier jobs have said, and the rules that they have for slangc's depfile.
        self._said: list[Message] = []
        self._rules: list[bytes] = []

    def all(self) -> bool:
        try:
            # The jobs are of one source, so what fails one would fail the rest.
            ok = all(self._job(options) for options in self._jobs)
        finally:
            if self._results:
                self._results.close()
        if counts := [f"{n} {word}{'s' * (n > 1)}" for word, n in self._counts.items() if n]:
            print(" and ".join(counts), "generated.", file=sys.stderr)
        return ok

    def _job(self, options: CompilerOptions) -> bool:
        self._options, ok = options, True
        for source in options.inputs:
            try:
                ok &= self._deliver(source, self._result(source))
            except FlagRefusal as refusal:
                _refuse(refusal)
                ok = False
        return ok

    def _result(self, source: Input) -> Result:
        options, replay = self._options, None
        if os.path.isfile(source.name) and source.name != "-":
            flags = {k: v for k, v in options.flags.items() if k not in _PRESENTATION}
            folders = map(os.path.realpath, [os.path.dirname(source.name), *options.include])
            settings = (options.target, options.include, options.defines, options.slang_flags)
            replay = Replay(["slangkitc", ascii((vars(source), flags, settings)), *folders])
            if known := replay.recall():
                return known[0], known[1], known[2], known[3]
        if self._results is None:
            from slangkit.cli.slangkitc.results import Results

            self._results = Results(options.flags)
        result, read = self._results.of(options, source)
        if replay and read:
            replay.record(self._started_ns, read, {}, *result)
        return result

    def _deliver(self, source: Input, result: Result) -> bool:
        """A failed compile writes its depfile, and leaves an older output as it was."""
        options, flags = self._options, self._options.flags
        code, reflection, dependencies, messages = result
        ok = self._report(messages)
        name = outputs.object_name(options, source)
        if "-M" in flags or "-MD" in flags:
            from slangkit.build.depfile import rule

            imported = [path for path in dependencies if path != source.name and "-MP" in flags]
            text = os.fsencode(rule(flags.get("-MT", name), dependencies, imported))
            if "-M" in flags:
                code = text
            else:
                self._write(flags.get("-MF", name + ".d"), text, dependencies)
        if ok and "--reflect" in flags:
            self._write(flags["--reflect"] or name + ".json", reflection.encode(), dependencies)
        if not ok:
            return False
        code, output = (
            outputs.formatted(code, flags.get("-mfmt")),
            outputs.output_name(options, source),
        )
        if flags.get("-source-embed-style", "none") != "none":
            from slangkit.cli.slangkitc.embedding import embedded

            code, output = embedded(code, output, flags)
        self._write(output, code, dependencies)
        if "-depfile" in flags:
            self._add_rule(output, dependencies)
        return True

    def _add_rule(self, output: str, dependencies: list[str]) -> None:
        """slangc's depfile has a rule for each output, with absolute paths."""
        from slangkit.build.depfile import rule

        path = self._options.flags["-depfile"]
        if self._rules:
            self._written.discard(path)
        self._rules.append(os.fsencode(rule(output, map(os.path.abspath, dependencies))))
        self._write(path, b"".join(self._rules), dependencies)

    def _write(self, path: str, data: bytes, dependencies: list[str]) -> None:
        if path != "-":
            inputs = [*dependencies, *(source.name for source in self._options.inputs)]
            if os.path.isfile(path) and any(
                os.path.isfile(other) and os.path.samefile(path, other) for other in inputs
            ):
                raise FlagRefusal(
                    f"the output '{path}' would overwrite an input; name another with -o"
                )
            if path in self._written and os.path.isfile(path):
                raise FlagRefusal(f"two outputs would both be written to '{path}'")
            self._written.add(path)
        outputs.write(path, data)

    def _report(self, messages: list[Message]) -> bool:
        """Print the diagnostics. True if none is an error."""
        flags, errors = self._options.flags, self._counts["error"]
        if len(self._jobs) > 1:
            messages = [message for message in messages if message not in self._said]
            self._said += messages
        for severity, place, text, notes in messages:
            if severity != "error" and ("-w" in flags or "-M" in flags):
                continue
            if severity != "note":
                severity = "error" if "-Werror" in flags else severity
                self._counts[severity] += 1
            print(f"{place}: {severity}: {text}", *notes, sep="\n", file=sys.stderr)
        return self._counts["error"] == errors
