"""Run `slangkitc` and `glslc` in a test's folder."""

import os
import subprocess
import sys

import pytest

_BOOT = "from slangkit.cli.slangkitc.main import main; main()"


def _run(command, folder, stdin, env=None):
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(
        command, cwd=folder, input=stdin, env=environment, capture_output=True, check=False
    )
    done.stderr, done.text = done.stderr.decode(), done.stdout.decode(errors="replace")
    return done


@pytest.fixture
def slangkitc(tmp_path):
    """`first` is Python that runs before the command does."""

    def run(*arguments, stdin=b"", cwd=tmp_path, first="", env=None):
        return _run([sys.executable, "-c", f"{first}\n{_BOOT}", *arguments], cwd, stdin, env)

    return run


@pytest.fixture
def glslc(need):
    need("glslc")
    return lambda *arguments, cwd, stdin=b"": _run(["glslc", *arguments], cwd, stdin)
