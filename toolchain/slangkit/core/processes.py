"""Starting a worker's process. This imports little, so that it can come ahead of all else."""

from __future__ import annotations

import os
import sys

from slangkit.core.package import PACKAGE_FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# The working folder stays off the path: a user's `select.py` must not shadow Python's.
_BOOT = (
    "import sys; sys.path[:] = [p for p in sys.path if p] + [sys.argv[1]];"
    "from slangkit.core.workers import serve; serve()"
)


class Process:
    """A Python that runs `workers.serve`, and the log that has all it prints."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        import subprocess
        import tempfile

        self.log = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the process)
        self.popen = subprocess.Popen(
            [sys.executable, "-c", _BOOT, os.path.dirname(PACKAGE_FOLDER)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=environment,
        )
