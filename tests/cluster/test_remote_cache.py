"""The remote cache: on a real S3 server, and in a folder where the kind of server is no matter."""

import shutil
import socket
from pathlib import Path

import pytest

import s3_server
from slangkit.compiler.service import Compiler
from slangkit.compiler.sources import Tree
from slangkit.compiler.unit import Unit
from slangkit.compiler.validators import Validators
from slangkit.core.cache import Cache, sealed, unsealed
from slangkit.core.disk import Disk
from slangkit.core.findings import UsageError
from slangkit.core.targets import OPTIONAL_VALIDATORS
from support import kernel_source, slangkit, write

FILES = {
    "shaders/one.slang": kernel_source(head="import gain;", body="result[0] = gain();"),
    "shaders/two.slang": kernel_source(),
    "shaders/lib/gain.slang": "public float gain() { return 2.0; }",
}
BUILD = ["build", "shaders", "-j1", "--explain", "-t", "spirv", "-t", "cuda"]
BUILD += ["--skip-validator", "nvrtc"]


def outputs(folder):
    files = (path for path in (folder / "build").rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def build(folder, environment):
    """In a fresh checkout with an empty local cache."""
    environment = {**environment, "SLANGKIT_CACHE_DIR": str(folder / ".cache")}
    done = slangkit(*BUILD, cwd=write(folder, FILES), env=environment)
    assert done.returncode == 0, done.stderr
    return done


def test_a_checkout_elsewhere_builds_from_s3_with_no_keys(tmp_path, need, monkeypatch):
    need("s3fs", "weed")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with s3_server.running(tmp_path) as (port, view):
        first = build(tmp_path / "first", s3_server.environment(port, writes=True))
        assert (first.stdout.count(": compiled"), first.stderr.count("warning")) == (2, 0)
        assert len(view.find(f"{s3_server.BUCKET}/cache/v1")) > 4

        second = build(tmp_path / "deeper/second", s3_server.environment(port))
        assert second.stdout.count(": from the cache") == 2 and "warning" not in second.stderr
        assert outputs(tmp_path / "first") == outputs(tmp_path / "deeper/second")

        # With no keys, the server refuses the writes. Nothing has to be compiled to see that.
        keyless = {**s3_server.environment(port, folder="new"), "SLANGKIT_REMOTE_CACHE_WRITE": "1"}
        shutil.copytree(tmp_path / "first/.cache", tmp_path / "third/.cache")
        refused = build(tmp_path / "third", keyless)
        assert refused.stderr.count("warning") == 1
        assert "the remote cache could not be written" in refused.stderr


class Checkout:
    """Compiles one kernel in this process, as a machine with a local cache of its own would."""

    def __init__(self, folder, remote, monkeypatch):
        self.folder, self.remote, self.monkeypatch = write(folder, FILES), remote, monkeypatch
        self.warnings = []

    def compile(self, writes=False, targets=("spirv", "cuda"), timeout="120"):
        """The kernel's code by target, and whether it had to be compiled."""
        self.monkeypatch.setenv("SLANGKIT_REMOTE_CACHE", str(self.remote))
        self.monkeypatch.setenv("SLANGKIT_REMOTE_CACHE_WRITE", str(int(writes)))
        self.monkeypatch.setenv("SLANGKIT_REMOTE_CACHE_TIMEOUT", timeout)
        unit = Unit(str(self.folder / "shaders/one.slang"))
        tree = Tree(map(str, self.folder.rglob("*.slang")))
        validators, cache = Validators(skip=OPTIONAL_VALIDATORS), Cache(str(self.folder / ".cache"))
        with Compiler(tree, Disk(), validators, 1, cache, warn=self.warnings.append) as compiler:
            (entry,) = dict(compiler.compile({unit: targets}))[unit].entries
            return {t: entry.products[t].code for t in targets}, bool(compiler.compiled)

    @property
    def said(self):
        return [finding.message for finding in self.warnings]


@pytest.fixture(scope="module")
def filled(tmp_path_factory, need):
    """A remote cache in a folder, the checkout that filled it, and the code that it holds."""
    need("fsspec")
    folder = tmp_path_factory.mktemp("filled")
    with pytest.MonkeyPatch.context() as patch:
        writer = Checkout(folder / "writer", folder / "remote", patch)
        code, _ = writer.compile(writes=True)
    assert writer.said == []
    return writer, code


@pytest.fixture
def reader(filled, tmp_path, monkeypatch):
    remote = shutil.copytree(filled[0].remote, tmp_path / "remote")
    return Checkout(tmp_path / "reader", remote, monkeypatch)


def entries(remote):
    return {path: path.read_bytes() for path in Path(remote).glob("v1/*/*")}


def test_an_edited_import_is_a_miss_and_a_reader_writes_nothing(filled, reader):
    before = entries(reader.remote)
    assert reader.compile() == (filled[1], False)
    write(reader.folder, {"shaders/lib/gain.slang": "public float gain() { return 3.0; }"})
    code, was_compiled = reader.compile()
    assert was_compiled and code["spirv"] != filled[1]["spirv"]
    assert (entries(reader.remote), reader.said) == (before, [])


def test_a_writer_sends_what_it_compiled_earlier_and_sends_it_once(filled, tmp_path, monkeypatch):
    folder = shutil.copytree(filled[0].folder, tmp_path / "warm")
    writer = Checkout(folder, tmp_path / "empty", monkeypatch)
    assert writer.compile(writes=True) == (filled[1], False)
    assert Checkout(tmp_path / "cold", writer.remote, monkeypatch).compile() == (filled[1], False)
    shutil.rmtree(writer.remote)
    writer.compile(writes=True)
    assert not writer.remote.exists()


def flipped(path, file):
    return file[:-1] + bytes([file[-1] ^ 1])


def with_other_code(path, file):
    """The checksum is right, and the artifact's own hash is not."""
    data = unsealed(path.name, file)
    return sealed(path.name, data.replace(b"\x03\x02\x23\x07", b"\x03\x02\x23\x08", 1))


def not_ours(path, file):
    return sealed(path.name, b'{"a": 1}\n') if b"\n" in file[32:] else file


@pytest.mark.parametrize("damage", [flipped, with_other_code, not_ours])
def test_damage_costs_one_warning_and_a_writer_mends_it(filled, reader, damage):
    for path, file in entries(reader.remote).items():
        path.write_bytes(damage(path, file))
    assert reader.compile(writes=True) == (filled[1], True)
    assert reader.said == ["the remote cache has damaged entries"]
    assert entries(reader.remote) == {
        reader.remote / path.relative_to(filled[0].remote): file
        for path, file in entries(filled[0].remote).items()
    }


@pytest.mark.parametrize(
    ("url", "words"),
    [("nowhere", "there is no cache to read"), ("nonsense://x", "Protocol not known")],
)
def test_an_absent_cache_costs_one_warning(filled, reader, url, words):
    reader.remote = url if "://" in url else reader.folder / url
    assert reader.compile(targets=()) == ({}, True)
    (message,) = reader.said
    assert words in message


def test_a_server_that_never_answers_is_given_up_and_asked_again_next_time(tmp_path, need):
    need("s3fs")
    with socket.create_server((s3_server.HOST, 0)) as silent:
        environment = s3_server.environment(silent.getsockname()[1], writes=True)
        environment |= {"SLANGKIT_REMOTE_CACHE_TIMEOUT": "1"}
        environment |= {"SLANGKIT_CACHE_DIR": str(tmp_path / "cache")}
        project = write(tmp_path / "project", FILES)
        done = slangkit("build", "shaders", "-j1", "-t", "spirv", cwd=project, env=environment)
    assert (done.returncode, done.stderr.count("warning")) == (0, 1)
    assert "the server gave no answer in 1 s" in done.stderr
    assert not (tmp_path / "cache/replay").exists()


def test_a_time_limit_that_is_no_number_is_refused(reader):
    with pytest.raises(UsageError, match="SLANGKIT_REMOTE_CACHE_TIMEOUT is 'soon'"):
        reader.compile(timeout="soon")
