"""Output files: glslc's names for them, its number formats, and writing them."""

from __future__ import annotations

import os
import sys

from slangkit.cli.slangkitc.arguments import CompilerOptions, FlagRefusal, Input
from slangkit.core.stages import STAGES
from slangkit.core.targets import EXTENSIONS


def object_name(options: CompilerOptions, source: Input) -> str:
    """What `-c` would write, which is also a rule's target. A stage's extension is kept."""
    if "-o" in options.flags and options.mode != "-M":
        return options.flags["-o"]
    name = os.path.basename(source.name)
    stem, extension = os.path.splitext(name)
    ending = ".spvasm" if options.mode == "-S" else _extension(options)
    return (name if extension[1:] in STAGES else stem) + ending


def output_name(options: CompilerOptions, source: Input) -> str:
    if options.mode == "-M" and "-MF" in options.flags:
        return options.flags["-MF"]
    if "-o" in options.flags:
        return options.flags["-o"]
    if options.mode in ("-c", "-S"):
        return object_name(options, source)
    return "-" if options.mode else "a" + _extension(options)


def _extension(options: CompilerOptions) -> str:
    return EXTENSIONS.get(options.target, f".{options.target}")


def formatted(code: bytes, form: str | None) -> bytes:
    if form not in ("num", "c"):
        return code
    words = [f"{word:#010x}" for word in memoryview(code).cast("I")]
    text = ",\n".join(",".join(words[start : start + 4]) for start in range(0, len(words), 4))
    return (f"{{{text}}}\n" if form == "c" else f"{text}\n").encode()


def write(path: str, data: bytes) -> None:
    """Always write, even the same bytes: Make goes by the output's time. No folder is made."""
    if path == "-":
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return
    try:
        if path.startswith("/dev/std") or (os.path.exists(path) and not os.path.isfile(path)):
            with open(path, "ab") as stream:  # a pipe or a device, which a rename would destroy
                stream.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise FlagRefusal(f"cannot open output file: '{path}': {error.strerror}") from None


def _replace(path: str, data: bytes) -> None:
    """`core.disk.replace_file`, less the imports that would double a cached run's time."""
    temporary = os.path.join(os.path.dirname(path), f".slangkitc-tmp-{os.getpid()}")
    try:
        with open(temporary, "wb") as file:
            file.write(data)
        os.replace(temporary, path)
    finally:
        if os.path.exists(temporary):
            os.unlink(temporary)
