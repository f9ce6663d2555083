"""The `slangkit` command. A repeat with nothing to do is answered before anything is imported."""

from __future__ import annotations

import gc
import os
import sys

from slangkit.cli import streams
from slangkit.core.replay import Replay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from slangkit.core.warm import WarmExecutor

_REPEATABLE = ("build", "show")
#: Set if a compiler was started before the command line was parsed. `build` takes it over.
head_start: WarmExecutor | None = None


def main() -> None:
    arguments = sys.argv[1:]
    streams.prepare()
    # Imports and a large registry make many objects and no garbage, so collect seldom.
    gc.set_threshold(200_000)
    try:
        if arguments and arguments[0] in _REPEATABLE:
            _repeat(arguments)
        elif arguments[:1] == ["list"]:
            _list_quickly(arguments[1:])
        from slangkit.cli.main import run

        run(arguments)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # the reader, `head` say, has seen enough
        sys.exit(1)
    except OSError as error:
        if os.environ.get("SLANGKIT_DEBUG"):
            raise
        print(f"error: {streams.complaint(error)}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # Python's last collection would walk every object, to no end.


def _repeat(arguments: list[str]) -> None:
    """End as this command line last did, if nothing has moved since."""
    global head_start
    replay = Replay(arguments)
    if said := replay.recall():
        _end_with(*said)
    # Slang takes longer to start than the command takes to find that it is needed.
    if arguments[0] == "build" and replay.saw_edit(".slang"):
        from slangkit.compiler.startup import with_compiler_started

        head_start = with_compiler_started()


def _list_quickly(arguments: list[str]) -> None:
    from slangkit.cli.quick_listing import answer

    if text := answer(arguments):
        _end_with(text, "", 0)


def _end_with(stdout: str, stderr: str, code: int) -> None:
    for stream, text in ((sys.stderr, stderr), (sys.stdout, stdout)):
        stream.write(text)
        stream.flush()
    os._exit(code)  # Nothing has been started, and Python's own ending takes a tenth as long again.
