"""The `slangkit` command. A repeat with nothing to do is answered before anything is imported."""

from __future__ import annotations

import gc
import os
import sys
import time

from slangkit.core.replay import Replay

STARTED_NS = time.time_ns()
_REPEATABLE = ("build", "show")


def main() -> None:
    arguments = sys.argv[1:]
    try:
        if arguments and arguments[0] in _REPEATABLE and (said := Replay(arguments).recall()):
            sys.stderr.write(said[1])
            sys.stdout.write(said[0])
            sys.stdout.flush()
            return
        # Reading a large registry makes many objects and no garbage, so collect seldom.
        gc.set_threshold(200_000)
        from slangkit.cli.main import run

        run(arguments)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # the reader, `head` say, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
