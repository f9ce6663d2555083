"""What a test expects of a case: its stored arrays, its reference's answer, and its `check`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core.findings import Finding, Note, suggest
from slangkit.devices.protocol import Buffer
from slangkit.interface.packing import field_of
from slangkit.manifest.model import PythonFunction, Test, Tolerance
from slangkit.verify.cases import image_files, inputs, records, user_code
from slangkit.verify.cases.binding import Bound
from slangkit.verify.cases.given import Given

Array = NDArray[Any]


@dataclass
class Expected:
    #: By buffer, in its shape. An output that only the simulator or a `check` judges is absent.
    arrays: dict[str, Array] = field(default_factory=dict)
    warnings: list[Finding] = field(default_factory=list)
    #: The buffers whose arrays came from a function that was given floats.
    from_floats: set[str] = field(default_factory=set)
    #: For an image that a PNG gives: the distance between two values that the file can hold.
    file_steps: dict[str, float] = field(default_factory=dict)
    #: By buffer: where its expected values come from, if a mismatch should say so.
    notes: dict[str, Note] = field(default_factory=dict)
    #: By buffer: a default tolerance that suits it better than its dtype's.
    tolerances: dict[str, Tolerance] = field(default_factory=dict)


def _objections(check: PythonFunction, verdict: Any) -> list[Finding]:
    """What a check's result says. One that is no truth value may have meant a failure."""
    if verdict is None:
        return []
    if not isinstance(verdict, (bool, np.bool_, np.ndarray)) or np.asarray(verdict).dtype != bool:
        message = f"{check.name}() returned {type(verdict).__name__}, which is no verdict"
        hint = "fail by raising, or return a bool or an array of them"
        raise user_code.unanswered(message, check.location, hint)
    truths = np.asarray(verdict)
    if truths.all():
        return []
    where = f" for {np.count_nonzero(~truths):,} of {truths.size:,}" if truths.ndim else ""
    return [Finding("mismatch", f"{check.name}() returned False{where}", check.location)]


@dataclass(frozen=True)
class Reference:
    test: Test
    bound: Bound
    buffers: Mapping[str, Buffer]

    def expected(self, transcript: user_code.Transcript) -> Expected:
        expected = Expected()
        for plan in self.bound.outputs:
            name, stored = plan.spec.name, plan.spec.reference
            if stored and plan.image and image_files.is_picture(stored):
                picture = image_files.read_picture(stored, name, plan.image)
                expected.arrays[name], expected.file_steps[name] = picture.values, picture.step
            elif stored:
                expected.arrays[name] = inputs.load(stored, plan).listed(plan)
        function = self.test.reference
        if not isinstance(function, PythonFunction) or not self._unstored:
            return expected
        own = user_code.Transcript(printed=transcript.printed)
        answer = self._answer(function, inputs.offered(self.buffers, self.bound.values), own)
        transcript.asked |= own.asked
        plans = {plan.spec.name: plan for plan in self.bound.buffers}
        for name, given in answer.items():
            is_compared = name in plans and name not in expected.arrays
            if name not in self._unstored and not (is_compared and plans[name].is_hidden):
                expected.warnings.append(self._stray(function, name, is_compared))
            if is_compared:
                result = Given(given, f"{function.name}()", function.location)
                expected.arrays[name] = result.listed(plans[name])
                if own.asked.intersection(self._float_inputs):
                    expected.from_floats.add(name)
        return expected

    def ask_again(self, name: str, field_name: str, change: Callable[[Array], Array]) -> Array:
        """What the function gives for a buffer's field, flat, once its float inputs are changed."""

        def changed_floats(make: Callable[[], Array]) -> Array:
            return records.map_fields(make(), lambda a: change(a) if a.dtype.kind == "f" else a)

        function = self.test.reference
        assert isinstance(function, PythonFunction)
        arguments = inputs.offered(self.buffers, self.bound.values)
        for changed in self._float_inputs:
            arguments[changed] = partial(changed_floats, arguments[changed])
        plan = next(plan for plan in self.bound.buffers if plan.spec.name == name)
        given = self._answer(function, arguments, None).get(name)
        array = Given(given, f"{function.name}()", function.location).listed(plan)
        return field_of(array, field_name).reshape(-1)

    def check(
        self, outputs: Mapping[str, Array], transcript: user_code.Transcript
    ) -> list[Finding]:
        """Show the outputs to the test's `check`, if it has one."""
        function = self.test.check
        if function is None:
            return []
        arguments = inputs.offered(self.buffers, self.bound.values)
        for name, array in outputs.items():
            if self.buffers[name].role == "inout":
                arguments.setdefault(f"{name}_before", arguments[name])
            arguments[name] = partial(inputs.widened, array)
        try:
            verdict = user_code.call(function, arguments, transcript)
        except user_code.Raised as raised:
            return [replace(finding, kind="mismatch") for finding in raised.findings]
        return _objections(function, verdict)

    @property
    def _unstored(self) -> list[str]:
        return [plan.spec.name for plan in self.bound.outputs if not plan.spec.reference]

    @property
    def _float_inputs(self) -> list[str]:
        return [
            name
            for name, buffer in self.buffers.items()
            if buffer.role in ("in", "inout") and records.has_floats(buffer)
        ]

    def _answer(
        self,
        function: PythonFunction,
        arguments: user_code.Arguments,
        transcript: user_code.Transcript | None,
    ) -> Mapping[Any, Any]:
        """The function's results by name. Outputs may be missing only where a `check` sees them."""
        answer = user_code.call(function, arguments, transcript)
        what, wanted = f"{function.name}()", self._unstored
        if not isinstance(answer, Mapping) or self._is_by_field(answer):
            if len(wanted) > 1:
                message = f"{what} gives one value, but the outputs are {', '.join(wanted)}"
                hint = "return a dict by output name"
                raise user_code.unanswered(message, function.location, hint)
            return {wanted[0]: answer}
        missing = [name for name in wanted if name not in answer]
        is_left_to_check = self.test.check and answer and answer.keys() <= self.buffers.keys()
        if missing and not is_left_to_check:
            hint = suggest(missing[0], map(str, answer)).replace("choose from", "it gives")
            message = f"{what} gives nothing for '{missing[0]}'"
            raise user_code.unanswered(message, function.location, hint)
        return answer

    def _is_by_field(self, answer: Mapping[Any, Any]) -> bool:
        """Whether the dict holds the fields of the only output, and not the outputs."""
        wanted = self._unstored
        packing = self.buffers[wanted[0]].packing if len(wanted) == 1 else None
        if packing is None or wanted[0] in answer:
            return False
        members = {one.name.partition(".")[0] for one in packing.fields}
        return any(str(key).partition(".")[0] in members for key in answer)

    def _stray(self, function: PythonFunction, name: Any, is_compared: bool) -> Finding:
        if is_compared:
            role = self.buffers[name].role
            why = f"whose role is `{role}`; it is compared all the same"
            hint = f"give it `role: {'inout' if role == 'in' else 'out'}`, or leave the result out"
        elif name in self.buffers:
            why, hint = "which has a stored reference", "remove one of the two"
        else:
            why, hint = "which is no buffer of this test", suggest(str(name), self.buffers)
        message = f"{function.name}() gives a result for '{name}', {why}"
        return Finding("usage", message, function.location, hint, severity="warning")
