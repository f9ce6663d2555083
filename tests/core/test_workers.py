import os
import time

import pytest

from slangkit.core import dtypes
from slangkit.core.findings import UsageError
from slangkit.core.workers import Pool, Worker, WorkerLost
from slangkit.manifest import document


@pytest.fixture
def worker():
    one = Worker("test worker")
    yield one
    one.close()


def test_a_worker_lives_across_tasks(worker):
    first = worker.call(os.getpid, timeout=60)
    assert first != os.getpid()
    assert worker.call(os.getpid, timeout=60) == first


def test_what_a_task_prints_is_not_taken_for_its_answer(worker):
    assert worker.call(os.write, 1, b"noise\n", timeout=60) == 6
    assert worker.call(dtypes.size, "bf16", timeout=60) == 2


def test_a_crash_costs_one_task_and_is_named(worker):
    worker.call(os.write, 2, b"last words\n", timeout=60)
    with pytest.raises(WorkerLost) as lost:
        worker.call(os.abort, timeout=60)
    (finding,) = lost.value.findings
    assert (finding.kind, finding.message) == ("crash", "the test worker was ended by SIGABRT")
    assert finding.hint == "its last output: last words"
    assert worker.call(abs, -3, timeout=60) == 3


def test_a_hang_costs_one_task(worker):
    worker.call(abs, 0, timeout=60)
    with pytest.raises(WorkerLost) as lost:
        worker.call(time.sleep, 600, timeout=0.2)
    assert lost.value.findings[0].kind == "timeout"
    assert worker.call(abs, -3, timeout=60) == 3


def test_a_users_error_crosses_whole_and_keeps_the_worker(worker):
    before = worker.call(os.getpid, timeout=60)
    with pytest.raises(UsageError) as error:
        worker.call(document.parse, "m.yaml", b"a: 1\na: 2", timeout=60)
    assert error.value.findings[0].location.line == 2
    assert worker.call(os.getpid, timeout=60) == before


def test_a_module_in_the_working_folder_shadows_nothing(worker, tmp_path, monkeypatch):
    (tmp_path / "pickle.py").write_text("raise SystemExit(9)")
    monkeypatch.chdir(tmp_path)
    assert worker.call(abs, -1, timeout=60) == 1


def test_closing_a_pool_ends_tasks_in_flight():
    with Pool("test worker", 1) as pool:
        pid = pool.submit(os.getpid, timeout=60).result()
        pool.submit(time.sleep, 600, timeout=900)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
