"""`--ray`, on a real cluster of two nodes. It is slow to start, so one test takes every step."""

import contextlib
import ipaddress
import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest

from cluster.ray_nodes import TwoNodes, hiding
from slangkit.core.package import PACKAGE_FOLDER
from support import kernel_source, slangkit, wait_for, write

FILES = {
    "shaders/scale.slang": """
        import attributes;
        import outer;
        StructuredBuffer<float> input;
        RWStructuredBuffer<float> output;

        [shader("compute")] [numthreads(THREADS, 1, 1)]
        void main(uint3 id : SV_DispatchThreadID, uniform uint len)
        {
            if (id.x < len)
                output[id.x] = input[id.x] * gain();
        }
    """,
    "shaders/lib/outer.slang": '#include "inner.h"\npublic float gain() { return GAIN; }',
    "shaders/lib/inner.h": "#define GAIN 2.0",
    "manifests/kernels.yaml": """
        version: 1
        sources: [../shaders/lib]
        kernels:
          - {source: ../shaders/scale.slang, parameters: {THREADS: 32}, tune: {THREADS: [32, 64]}}
        tests:
          - kernel: scale
            cases: [{len: 5, fate: [0, 1]}]
            buffers:
              input: {shape: [len], fill: {file: ../data/input.npy}}
              output: {shape: [len], role: out}
            threads: [len]
            reference: references.py:scale
            bench: {cases: [{len: 5, fate: 0}]}
    """,
    "manifests/helpers/gains.py": """
        import pathlib

        def gain(fate):
            if fate == 1 and pathlib.Path(__file__).with_name("broken").exists():
                raise ValueError(f"as {__file__} wishes")
            return float((pathlib.Path(__file__).parents[2] / "data/gain.txt").read_text())
    """,
    # No manifest names this one, and it lies outside the folder of the reference.
    "data/gain.txt": "2",
    "manifests/helpers/broken": "",
    "manifests/references.py": """
        from helpers.gains import gain

        def scale(input, fate):
            return gain(fate) * input
    """,
}
#: The second node stops in its case for good, and the head waits until that has happened.
STALLING = """
    import os, pathlib, time

    def scale(input):
        assert os.path.exists({project!r}) != {is_hidden}
        sign = pathlib.Path({sign!r})
        if os.environ["NODE"] == "second":
            sign.touch()
            time.sleep(600)
        while not sign.exists():
            time.sleep(0.05)
        return 2 * input
"""


class Project:
    def __init__(self, folder, nodes):
        self.folder, self.nodes = write(folder, FILES), nodes
        np.save(folder / "data/input.npy", np.arange(5, dtype=np.float32))
        self.environment = {**nodes.environment, "SLANGKIT_CACHE_DIR": str(folder / ".remote")}

    def run(self, *arguments, **environment):
        environment = self.environment | environment
        return slangkit(*arguments, "--ray", self.nodes.address, cwd=self.folder, env=environment)

    def outputs(self, name):
        files = (path for path in (self.folder / name).rglob("[!.]*") if path.is_file())
        return {path.relative_to(self.folder / name): path.read_bytes() for path in files}


def results(stdout, device):
    found = json.loads(stdout)["results"]
    return [{**one, "seconds": 0} for one in found if one["device"] == device]


def test_the_project_is_hidden_from_the_nodes(tmp_path):
    if not (prefix := hiding(write(tmp_path, {"file": ""}))):
        pytest.skip("this system cannot hide a folder, so Ray's nodes run in sight of the project")
    assert subprocess.check_output([*prefix, "ls", tmp_path]) == b""


def test_two_nodes(tmp_path, need):
    need("ray", "vulkan")
    (hidden := tmp_path / "hidden").mkdir()
    with contextlib.ExitStack() as stack:
        project = Project(hidden / "project", TwoNodes(stack, hidden))
        nothing_listens_beyond_loopback(project.nodes)
        a_check_gives_what_it_gives_here(project)
        (project.folder / "manifests/helpers/broken").unlink()
        tuning_names_the_adapter(project)
        a_scan_finds_the_line(project)
        another_slangkit_is_refused(project, tmp_path / "other")
        a_dead_node_costs_a_retry(project, tmp_path / "stalled")


def nothing_listens_beyond_loopback(nodes):
    addresses = set()
    for process in (*nodes.head.processes(), *nodes.second.processes()):
        with contextlib.suppress(psutil.NoSuchProcess):
            # That is the process which would ask the clouds' metadata addresses.
            assert not any(word.endswith("dashboard/dashboard.py") for word in process.cmdline())
            addresses |= {one.laddr.ip.removeprefix("::ffff:") for one in process.net_connections()}
    assert addresses and all(ipaddress.ip_address(one).is_loopback for one in addresses)


def a_check_gives_what_it_gives_here(project):
    check = ["check", "--json", "-", "-d", "sim", "--skip-validator=tint", "--skip-validator=nvrtc"]
    cache = {"SLANGKIT_CACHE_DIR": str(project.folder / ".local")}
    here = slangkit(*check, "-j1", "-o", "here", cwd=project.folder, env=cache)
    there = project.run(*check, "-d", "vulkan", "-d", "webgpu", "-o", "there")
    assert (here.returncode, there.returncode) == (1, 1), there.stderr
    assert len(project.outputs("here")) == 4 and project.outputs("here") == project.outputs("there")

    # The failure names the files as they lie here.
    passed, failed = results(there.stdout, "sim")
    assert [passed, failed] == results(here.stdout, "sim")
    assert (passed["verdict"], failed["verdict"]) == ("pass", "error")
    assert f"as {project.folder}/manifests/helpers/gains.py wishes" in json.dumps(failed)

    # Only the second node has Vulkan, and each has a WebGPU adapter of its own.
    assert [one["verdict"] for one in results(there.stdout, "vulkan")] == ["pass", "error"]
    on_webgpu = [one for one in results(there.stdout, "webgpu") if one["verdict"] == "pass"]
    assert len({one["adapter"] for one in on_webgpu}) == len(on_webgpu) == 2
    assert all(f"webgpu ({one['adapter']}" in there.stderr for one in on_webgpu)


def tuning_names_the_adapter(project):
    done = project.run("tune", "-j1", "-d", "vulkan", "--seconds", "0.001", "--warm-up", "0.001")
    assert done.returncode == 0 and "2 of 2 candidates tried" in done.stdout, done.stderr
    (winner,) = json.loads((project.folder / "manifests/kernels.tuned.json").read_text())["winners"]
    assert f"on vulkan ({winner['adapter']})" in done.stdout
    (project.folder / "manifests/kernels.tuned.json").unlink()


def a_scan_finds_the_line(project):
    racy = kernel_source(body="result[0] = float(id.x);")
    done = project.run("scan", "-j1", write(project.folder, {"racy.slang": racy}) / "racy.slang")
    assert done.returncode == 1 and "racy.slang:5" in done.stdout and "race" in done.stdout


def another_slangkit_is_refused(project, folder):
    package = shutil.copytree(PACKAGE_FOLDER, folder / "slangkit")
    (package / "core/version.py").write_text('__version__ = "99.0"\n')
    done = project.run("build", PYTHONPATH=str(folder))
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "the node 127.0.0.1" in done.stderr and "and this machine has 99.0" in done.stderr


def a_dead_node_costs_a_retry(project, sign):
    reference = STALLING.format(
        project=str(project.folder), is_hidden=project.nodes.hides, sign=str(sign)
    )
    write(project.folder, {"manifests/references.py": reference})
    command = [sys.executable, "-m", "slangkit", "test", "-d", "sim", "--timeout", "300"]
    with subprocess.Popen(
        [*command, "--ray", project.nodes.address],
        cwd=project.folder,
        env={**os.environ, **project.environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as run:
        try:
            wait_for(lambda: sign.exists() or run.poll() is not None, 300)
            project.nodes.second.kill()
            said, _ = run.communicate(timeout=300)
        finally:
            run.kill()
    assert run.returncode == 0 and "2 passed, 0 failed" in said, said
    assert said.count("was lost, and its tasks are tried again") == 1


@pytest.mark.parametrize(
    ("address", "words"),
    [("127.0.0.1:{port}", "no Ray cluster answers at"), ("head", "is not an address")],
)
def test_a_wrong_address_is_refused(tmp_path, need, address, words):
    need("ray")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = address.format(port=closed.getsockname()[1])
        done = slangkit("build", "--ray", address, cwd=write(tmp_path, FILES))
    assert done.returncode == 2 and words in done.stderr


def test_ray_is_not_imported_without_the_flag(tmp_path):
    write(tmp_path, {"trap/ray.py": "raise SystemExit('Ray was imported')", **FILES})
    path = os.pathsep.join(filter(None, [str(tmp_path / "trap"), os.environ.get("PYTHONPATH")]))
    done = slangkit("build", "-t", "spirv", "-j1", cwd=tmp_path, env={"PYTHONPATH": path})
    assert done.returncode == 0, done.stderr
