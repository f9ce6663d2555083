"""One case's arrays as a `.npz` file, for a closer look in NumPy."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from slangkit.core import dtypes
from slangkit.core.disk import write_if_changed
from slangkit.verify.cases.subjects import Subject
from slangkit.verify.results import Result
from slangkit.verify.running.runner import Runner, conclude, gather


def dump_case(
    runner: Runner, subjects: Sequence[Subject], results: Sequence[Result], path: str
) -> Result | None:
    """Write the first case that failed, or else the first that ran. None if no case gave arrays.

    The case runs again, so that the others never send their arrays back. The result is that
    of the second run, which a race can make differ from the first.
    """
    by_key = {subject.key: subject for subject in subjects}
    # Only a case that reached a worker has a hash.
    reached = [result for result in results if result.ran and result.hash and not result.refusals]
    if not reached:
        return None
    chosen = min(reached, key=lambda result: (not result.failed, not result.xfail))
    assert chosen.test
    for view in runner.on_each_adapter(chosen.device):
        info = view.devices[chosen.device]
        if (info.adapter, info.driver) == (chosen.adapter, chosen.driver):
            runner = view
    prepared = runner.prepare(by_key[chosen.kernel, chosen.test], chosen.device, chosen.case)
    assert prepared.trial
    trial = replace(prepared.trial, dump=True)
    evidence = runner.pools[chosen.device].run(partial(gather, trial)).result()
    if not evidence.arrays:
        return None
    write_if_changed(path, _archive(evidence.arrays))
    return conclude(prepared.result, evidence)


def _archive(arrays: Mapping[str, Any]) -> bytes:
    """`numpy.savez` takes names as keywords, so it could not hold a buffer named `file`."""
    import numpy as np

    from slangkit.verify.cases.records import map_fields

    def readable(array: Any) -> Any:
        # NumPy alone cannot read bfloat16, and float32 holds each of its values.
        return array.astype(np.float32) if array.dtype == dtypes.to_numpy("bf16") else array

    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, map_fields(array, readable), allow_pickle=False)
    return data.getvalue()
