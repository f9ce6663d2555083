"""Records what lets a right device give other results than the simulator, though it is no fault."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from slangkit.core import dtypes
from slangkit.simulator.events import Access, Update
from slangkit.simulator.grid import Batch, Grid
from slangkit.simulator.memory import Memory
from slangkit.simulator.observations import Observations
from slangkit.simulator.program import Block, DecodedKernel, Registers, Source, Step
from slangkit.simulator.recorders.recorder import Recorder
from slangkit.simulator.values import Value, plain, within

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

#: The instructions that can make a NaN, or whose result a NaN leaves to the device.
_ARITHMETIC = ("GLSL.std.450", "FAdd", "FSub", "FMul", "FDiv", "FRem", "FMod", "Dot")
#: The atomics that replace what is there, so that the last one to come decides.
_REPLACING = ("Store", "Exchange", "CompareExchange")
_NOBODY = -1


class PortabilityRecorder(Recorder):
    def __init__(self) -> None:
        self._makes_nan = False
        self._contested: set[str] = set()
        #: For each byte, the thread that last changed it with one of those atomics.
        self._writers: dict[Memory, Value] = {}

    def steps(self, kernel: DecodedKernel, block: Block) -> list[Step]:
        steps = []
        for step, source in kernel.instructions_of(block):
            steps.append(step)
            if source and _is_float_arithmetic(kernel, source):
                steps.append(self._nan_check(source.ids[source.instruction.id]))
        return steps

    def _nan_check(self, register: int) -> Step:
        def check(machine: Machine, r: Registers) -> None:
            if not self._makes_nan:
                self._makes_nan = bool(within(machine.mask, np.isnan(plain(r[register]))).any())

        return check

    def launch(self, grid: Grid) -> None:
        self._writers.clear()

    def begin(self, batch: Batch) -> None:
        self._writers = {memory: one for memory, one in self._writers.items() if not memory.shared}

    def atomic(self, access: Access, update: Update, value: Value) -> Value:
        if update.op not in _REPLACING:
            return value
        memory, width = access.memory, access.width
        if memory not in self._writers:
            self._writers[memory] = np.full(memory.bytes.size, _NOBODY)
        writers = self._writers[memory]
        indices, lanes = access.flat()
        places = indices[:, None] * width + np.arange(width)
        threads = np.broadcast_to(lanes[:, None] + access.batch.first_thread, places.shape)
        new = access.pick(plain(update.operand))
        differs = _bytes_of(new, width) != _bytes_of(update.before, width)
        changes = differs & update.wrote[:, None]
        earlier = writers[places]
        writers[places[changes]] = threads[changes]
        # A swap that fails and is not tried again has lost to whichever thread came first.
        wanted = changes if access.site.lenient else differs
        for rivals in (earlier, writers[places]):
            if (wanted & (rivals != _NOBODY) & (rivals != threads)).any():
                self._contested.add(memory.name)
        return value

    def report(self, so_far: Observations) -> Observations:
        return replace(so_far, makes_nan=self._makes_nan, contested=frozenset(self._contested))


def _is_float_arithmetic(kernel: DecodedKernel, source: Source) -> bool:
    instruction = source.instruction
    if not instruction.op.startswith(_ARITHMETIC) or instruction.id not in source.ids:
        return False
    result = kernel.builder.type_of[instruction.id]
    return not result.members and result.dtype in dtypes.NAMES and dtypes.is_float(result.dtype)


def _bytes_of(values: Value, width: int) -> Value:
    return np.ascontiguousarray(values).view(np.uint8).reshape(-1, width)
