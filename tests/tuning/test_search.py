"""The search, with real compiling and validation on the simulator, and times that are made up."""

import json
import math

import pytest

from slangkit.core.findings import Finding
from slangkit.registry.project import Project
from slangkit.tuning import candidates, winners
from slangkit.tuning.bench import Measurement
from slangkit.tuning.search import Search, contests
from slangkit.tuning.timing import Pace, Timing
from slangkit.verify.cases.subjects import find_subjects
from slangkit.verify.running.runner import Options, Runner
from support import results_of, slangkit
from tuning import tuned_project

WIDE = "default.double.plain-THREADS64.f32"


@pytest.fixture
def tune(tmp_path, monkeypatch):
    """Runs a search under `clock(parameters)`, and lists the parameters that were timed."""

    def run(clock, deadline=math.inf, fresh=True):
        def bench(runner, subject, device, case, pace):
            run.timed.append(dict(subject.kernel.parameters))
            found = clock(subject.kernel.parameters)
            if isinstance(found, Finding):
                return Measurement("", "", "", "", {}, findings=(found,))
            return Measurement("", "", "", "", {}, Timing(found, 0, 5))

        run.timed = []
        monkeypatch.setattr(candidates, "bench", bench)
        project = winners.adopt(Project([str(tmp_path)]))
        with project, Runner(project, Options(jobs=1)) as runner:
            (contest,) = contests(find_subjects(project.scan()), {"len": 2000})
            runner.open(["sim"])
            earlier = [winner for won in winners.of(project).values() for winner in won]
            search = Search(
                contest, candidates.Judge(runner, "sim", contest.case, Pace(), fresh), earlier
            )
            if winner := search.run(deadline):
                winners.save(project, project.manifests[0].path, search.record(winner))
        return winner, search

    return run


def wider_is_faster(parameters):
    return 1 / parameters["THREADS"] / (1 + 100 * parameters["MODE"])


def test_faulty_candidates_never_win_however_fast(tmp_path, tune):
    tuned_project.make(tmp_path, modes=(0, 1, 2, 3))
    winner, search = tune(wider_is_faster)
    assert winner.changes == {"THREADS": 64}
    dropped = {
        c.changes["MODE"]: c.verdict.findings[0].kind for c in search.tried if c.verdict.findings
    }
    assert dropped == {1: "compile", 2: "mismatch", 3: "mismatch"}
    assert len(search.candidates) == 5, "`where` rules the other three out"
    assert all(parameters["MODE"] in (0, 3) for parameters in tune.timed)


def test_a_crash_while_timing_costs_one_candidate(tmp_path, tune):
    tuned_project.make(tmp_path)
    winner, _ = tune(lambda given: Finding("crash", "gone") if given["THREADS"] == 64 else 1.0)
    assert winner.changes == {}


def test_a_gain_within_the_noise_adds_no_kernel(tmp_path, tune):
    tuned_project.make(tmp_path)
    winner, _ = tune(lambda given: 0.995 if given["THREADS"] == 64 else 1.0)
    assert winner.changes == {}


def test_with_no_time_left_only_the_manifests_kernels_and_earlier_winners_run(tmp_path, tune):
    tuned_project.make(tmp_path)
    assert tune(wider_is_faster, deadline=0)[0].changes == {}
    assert tune(wider_is_faster)[0].changes == {"THREADS": 64}
    assert tune(wider_is_faster, deadline=0)[0].changes == {"THREADS": 64}


def test_an_interrupted_search_goes_on_where_it_stopped(tmp_path, tune):
    def interrupted(parameters):
        if parameters["THREADS"] == 64:
            raise KeyboardInterrupt
        return 7.0

    tuned_project.make(tmp_path, work="flops: 123")
    with pytest.raises(KeyboardInterrupt):
        tune(interrupted, fresh=False)
    winner, search = tune(wider_is_faster, fresh=False)
    assert (tune.timed[0]["THREADS"], search.judge.recalled) == (64, 1)
    assert tune(wider_is_faster, fresh=False)[0].changes == winner.changes
    assert tune.timed == []
    # An edit to the kernel voids what was recorded.
    source = tmp_path / "double.slang"
    source.write_text(source.read_text().replace("? 3 : 2", "? 3 : 4"))
    assert tune(wider_is_faster, fresh=False)[0] is None


def test_a_winner_is_listed_tested_and_bound_until_its_manifest_drops_it(tmp_path, tune):
    tuned_project.make(tmp_path)
    tune(wider_is_faster)
    (best,) = json.loads(slangkit("list", "--best", "--format", "json", cwd=tmp_path).stdout)[
        "kernels"
    ]
    assert (best["id"], best["best"][0]["case"]) == (WIDE, {"len": 2000})
    assert WIDE in slangkit("list", "--best", cwd=tmp_path).stdout
    _, results = results_of(tmp_path, "-d", "sim")
    assert {r["kernel"]: r["verdict"] for r in results}[WIDE] == "pass"
    slangkit("build", "-t", "wgsl", "--emit", "typescript", cwd=tmp_path)
    assert any('"default.double.f32"' in path.read_text() for path in tmp_path.rglob("*.ts"))

    manifest = tmp_path / "kernels.yaml"
    manifest.write_text(manifest.read_text().replace("[32, 64]", "[32]"))
    assert WIDE not in slangkit("list", cwd=tmp_path).stdout
    assert slangkit("list", "--best", cwd=tmp_path).stdout == ""
