"""`bench` and `tune` on a real device. No assertion depends on how long anything takes."""

import json
import pathlib

import pytest

from slangkit.tuning import ceilings
from support import results_of, slangkit
from tuning import tuned_project

BRIEFLY = ("-d", "vulkan", "--seconds", "0.001", "--warm-up", "0.001")


def test_bench_gives_rates_and_shares_from_the_manifest(tmp_path, need):
    need("vulkan")
    tuned_project.make(tmp_path, work="bytes: 8 * len")
    done = slangkit("bench", *BRIEFLY, "--case", "len=4096", "--json", "-", cwd=tmp_path)
    document = json.loads(done.stdout)
    (found,) = document["measurements"]
    assert (done.returncode, found["case"], found["bytes"]) == (0, {"len": 4096}, 32768)
    rate = 32768 / found["timing"]["seconds"]
    assert found["share"] == pytest.approx(rate / document["ceilings"]["vulkan"]["bandwidth"])
    assert "GB/s" in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        ('"seconds": ', '"seconds": 1000, "was": ', 0, "0 of 1 slower"),
        ('"seconds": ', '"seconds": 1e-15, "was": ', 1, "1 of 1 slower"),
        ('"adapter": "', '"adapter": "another ', 1, "has none of these kernels"),
    ],
)
def test_bench_holds_a_baseline(tmp_path, need, old, new, code, words):
    need("vulkan")
    tuned_project.make(tmp_path)
    assert slangkit("bench", *BRIEFLY, "--save", "base.json", cwd=tmp_path).returncode == 0
    path = tmp_path / "base.json"
    path.write_text(path.read_text().replace(old, new))
    done = slangkit("bench", *BRIEFLY, "--baseline", "base.json", cwd=tmp_path)
    assert done.returncode == code
    assert words in done.stdout + done.stderr


def test_tune_stores_a_right_kernel_and_fails_for_a_wrong_one_in_the_manifest(tmp_path, need):
    need("vulkan")
    tuned_project.make(tmp_path, mode=2, modes=(0, 2))
    done = slangkit("tune", *BRIEFLY, cwd=tmp_path)
    (winner,) = json.loads((tmp_path / "kernels.tuned.json").read_text())["winners"]
    assert (done.returncode, winner["changes"]) == (1, {"MODE": 0})
    assert "mismatch" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "files", "words"),
    [
        (["bench", "-d", "sim"], {}, "the simulator cannot be timed"),
        (["tune", "--case", "lenn=3"], {}, "did you mean 'len'"),
        (["bench", "--case", "len"], {}, "NAME=VALUE"),
        (["bench", "--baseline", "b.json"], {}, "no such baseline"),
        (["bench", "--baseline", "b.json"], {"b.json": "{\n,"}, "b.json:2"),
        (["bench", "--save", "b.json"], {"b.json": "[]"}, "not a file of measurements"),
        (["list"], {"kernels.tuned.json": '{"version": 9}'}, "has version 9"),
        (
            ["list"],
            {"kernels.tuned.json": '{"version": 1, "winners": [{}]}'},
            "not a file of winners",
        ),
    ],
)
def test_bad_input_is_a_usage_error(tmp_path, arguments, files, words):
    tuned_project.write(tuned_project.make(tmp_path), files)
    done = slangkit(*arguments, cwd=tmp_path)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_the_probes_do_the_work_that_they_count():
    _, results = results_of(pathlib.Path(ceilings.MANIFEST).parent, "-d", "sim")
    assert [result["verdict"] for result in results] == ["pass"] * 3
