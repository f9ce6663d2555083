"""The `slangkitc` command: get each input's result, report it, and write what was asked for."""

from __future__ import annotations

import os
import sys
import time

from slangkit.cli.slangkitc import outputs
from slangkit.cli.slangkitc.arguments import Input, Options, Refusal
from slangkit.core.replay import Replay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from slangkit.cli.slangkitc.results import Message, Result, Results

#: These decide only where and how a result is written, so runs that differ in them share it.
_PRESENTATION = {"-o", "-c", "-MD", "-MF", "-MT", "-MP", "-mfmt", "-w", "-Werror", "--timeout"}


def main() -> None:
    try:
        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = 130
    sys.stderr.flush()
    os._exit(code)  # all is written, and tearing the interpreter down is a tenth of a cached run


def run(arguments: list[str]) -> int:
    """The exit code: 0 if every input compiled, with or without warnings, and else 1."""
    try:
        options = Options(arguments)
        if "--help" in options.flags or "--version" in options.flags:
            from slangkit.cli.slangkitc import about

            text = about.HELP if "--help" in options.flags else about.version()
            outputs.write("-", text.encode())
            return 0
        options.check()
    except Refusal as refusal:
        _refuse(refusal)
        return 1
    return 0 if _Run(options).all() else 1


def _refuse(refusal: Refusal) -> None:
    print(f"slangkitc: error: {refusal}", file=sys.stderr)


class _Run:
    def __init__(self, options: Options) -> None:
        self._options, self._started_ns = options, time.time_ns()
        self._results: Results | None = None
        self._counts = {"warning": 0, "error": 0}
        self._written: set[str] = set()

    def all(self) -> bool:
        ok = True
        try:
            for source in self._options.inputs:
                try:
                    ok &= self._deliver(source, self._result(source))
                except Refusal as refusal:
                    _refuse(refusal)
                    ok = False
        finally:
            if self._results:
                self._results.close()
        if counts := [f"{n} {word}{'s' * (n > 1)}" for word, n in self._counts.items() if n]:
            print(" and ".join(counts), "generated.", file=sys.stderr)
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

            self._results = Results(options)
        result, read = self._results.of(source)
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
        if ok:
            code = outputs.formatted(code, flags.get("-mfmt"))
            self._write(outputs.output_name(options, source), code, dependencies)
        return ok

    def _write(self, path: str, data: bytes, dependencies: list[str]) -> None:
        if path != "-":
            inputs = [*dependencies, *(source.name for source in self._options.inputs)]
            if os.path.isfile(path) and any(
                os.path.isfile(other) and os.path.samefile(path, other) for other in inputs
            ):
                raise Refusal(f"the output '{path}' would overwrite an input; name another with -o")
            if path in self._written and os.path.isfile(path):
                raise Refusal(f"two outputs would both be written to '{path}'")
            self._written.add(path)
        outputs.write(path, data)

    def _report(self, messages: list[Message]) -> bool:
        """Print the diagnostics. True if none is an error."""
        flags, errors = self._options.flags, self._counts["error"]
        for severity, place, text, notes in messages:
            if severity != "error" and ("-w" in flags or "-M" in flags):
                continue
            if severity != "note":
                severity = "error" if "-Werror" in flags else severity
                self._counts[severity] += 1
            print(f"{place}: {severity}: {text}", *notes, sep="\n", file=sys.stderr)
        return self._counts["error"] == errors
