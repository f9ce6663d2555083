"""The command line in this process, which spares each call a start of Python."""

import subprocess

import pytest

from slangkit.cli.main import run


@pytest.fixture
def command(capsys, monkeypatch):
    """`command(folder, *arguments)` gives what `support.slangkit` gives."""

    def call(folder, *arguments):
        monkeypatch.chdir(folder)
        with pytest.raises(SystemExit) as ended:
            run([*map(str, arguments), "-j", "1"])
        return subprocess.CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return call
