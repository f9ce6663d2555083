"""The cache, atomic writes and the record of a repeated command."""

import errno
import os
import time
from pathlib import Path

import pytest

from slangkit.core import disk
from slangkit.core.cache import Cache, key_of
from slangkit.core.findings import UsageError
from slangkit.core.replay import Replay, signature
from slangkit.core.text import decode

LATER = time.time_ns() + 3600 * 10**9


def test_an_entry_cut_at_any_length_or_changed_in_any_byte_is_a_miss(tmp_path):
    cache, key = Cache(str(tmp_path)), key_of("a")
    cache.put(key, b"payload")
    path = Path(cache.entries()[0].path)
    whole = path.read_bytes()
    assert cache.get(key) == b"payload"
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            assert cache.get(key) is None


def test_prune_takes_the_least_recently_used_and_nothing_of_others(tmp_path):
    cache = Cache(str(tmp_path))
    for age, name in enumerate("abc"):
        cache.put(key_of(name), b"x" * 68)
        newest = next(entry.path for entry in cache.entries() if entry.path.endswith(key_of(name)))
        os.utime(newest, (0, time.time() - (10 + age) * 86400))
    stranger = Path(newest).with_name("notes.txt")
    stranger.write_text("mine")
    assert cache.get(key_of("c"))
    assert len(cache.prune(max_bytes=200, max_days=30)) == 1
    assert cache.get(key_of("b")) is None
    assert len(cache.prune(max_bytes=1e9, max_days=5)) == 1
    assert [entry.path for entry in cache.entries()] == [newest]
    assert stranger.exists()


@pytest.fixture
def full_disk(monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    return lambda: monkeypatch.setattr(os, "replace", fail)


def test_a_full_disk_loses_nothing_and_leaves_nothing(tmp_path, full_disk):
    output = tmp_path / "out" / "kernel.spv"
    disk.write_if_changed(str(output), b"old")
    full_disk()
    with pytest.raises(UsageError, match="No space left"):
        disk.write_if_changed(str(output), b"new")
    assert [path.name for path in output.parent.iterdir()] == ["kernel.spv"]
    assert output.read_bytes() == b"old"
    cache = Cache(str(tmp_path / "cache"))
    cache.put(key_of("a"), b"x")
    assert cache.entries() == []


def test_a_replay_holds_until_a_file_moves_even_with_its_time_set_back(tmp_path):
    source, absent = tmp_path / "k.slang", tmp_path / "later.slang"
    source.write_text("one")
    replay = Replay(["build", str(tmp_path)])

    def record():
        replay.record(LATER, {str(p): signature(str(p)) for p in (source, absent)}, {}, "said")
        assert replay.recall() == ("said",)

    record()
    assert Replay(["list", str(tmp_path)]).recall() is None
    before = source.stat()
    time.sleep(0.03)
    source.write_text("two")
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert replay.recall() is None
    record()
    absent.write_text("")
    assert replay.recall() is None


def test_a_file_changed_as_the_run_began_is_not_trusted(tmp_path):
    source = tmp_path / "k.slang"
    source.write_text("one")
    replay = Replay([str(tmp_path)])
    replay.record(source.stat().st_ctime_ns, {str(source): signature(str(source))}, {}, "said")
    assert replay.recall() is None


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_text_is_read_in_any_usual_encoding(encoding):
    assert decode("// café\r\nx\r".encode(encoding)) == "// café\nx\n"
