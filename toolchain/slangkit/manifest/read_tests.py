"""A manifest's `tests`."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import replace
from typing import Literal, cast, get_args

from slangkit.core import dtypes
from slangkit.core.findings import Kind, Location, UsageError, suggest
from slangkit.core.targets import DEVICES
from slangkit.manifest import limits, values
from slangkit.manifest.document import Node
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import (
    ADDRESS,
    FIELD,
    RECORD,
    Bench,
    BufferSpec,
    Fill,
    KnownFailure,
    Order,
    PythonFunction,
    Role,
    Step,
    Stored,
    Test,
    Tolerance,
    ToleranceFormula,
    Tolerances,
    Values,
)
from slangkit.manifest.read_draws import default_role, read_draw, with_clear
from slangkit.manifest.read_gradients import read_gradient_of
from slangkit.manifest.read_images import IMAGE_KEYS, read_image, read_sampler, read_slots
from slangkit.manifest.values import ABSENT

_WORK_KEYS = ("threads", "groups", "draw")
STEP_KEYS = ("kernel", "bindings", "constants", "specialize", *_WORK_KEYS)
TEST_KEYS = (
    *STEP_KEYS,
    *("cases", "buffers", "steps", "reference", "tolerance", "ranges", "where", "hard", "bench"),
    *("let", "check", "xfail", "exclude", "images", "samplers", "gradient_of"),
)
BUFFER_KEYS = (
    *("shape", "dtype", "role", "fill", "tolerance", "reference", "slot"),
    *("type", "counter", "order"),
)
FILLS = ("normal", "uniform", "integers", "constant", "values", "file", "python")
BENCH_KEYS = ("cases", "bytes", "flops")
TOLERANCE_KEYS = ("rtol", "atol", "ulp")
HARD_INPUTS = ("extremes", "nan")
XFAIL_KEYS = ("reason", "kinds", "devices")
#: The kinds of finding with which a case can fail.
FAILURE_KINDS = tuple(
    kind
    for kind in get_args(Kind)
    if kind not in ("unsupported", "usage", "drift", "untested", "unexpected-pass")
)


def read_test(node: Node, parameters: Collection[str] = ()) -> Test:
    """`parameters` are those of the manifest's rows, any of which may hold a buffer's dtype."""
    keys = node.mapping(TEST_KEYS, required=["kernel"])
    if "images" not in keys and "draw" not in keys:
        node.mapping(required=["buffers"])
    cases = _cases(keys.get("cases", ABSENT)) or ({},)
    names = {name for case in cases for name in case}
    bench = _bench(keys["bench"]) if "bench" in keys else None
    let = _let(keys.get("let", ABSENT), names.union(*(bench.cases if bench else ())))
    buffers = [
        _buffer(name, spec, {*names, *parameters, *let})
        for name, spec in keys.get("buffers", ABSENT).mapping().items()
    ]
    listed = keys.get("steps", ABSENT).items()
    steps = [step for item in listed for step in _steps(item, item.mapping(STEP_KEYS), keys)]
    steps = steps or _steps(node, keys, keys)
    for name, spec in keys.get("images", ABSENT).mapping().items():
        if any(buffer.name == name for buffer in buffers):
            raise spec.error(f"'{name}' is both a buffer and an image", "rename one of them")
        buffers.append(_image(name, spec, steps))
    samplers = keys.get("samplers", ABSENT).mapping()
    check = _function(keys["check"]) if "check" in keys else None
    gradient = read_gradient_of(keys["gradient_of"], buffers) if "gradient_of" in keys else None
    if gradient and "reference" in keys:
        hint = "give any other output a stored `reference` of its own, or add a `check`"
        raise keys["reference"].error("`gradient_of` stands for `reference`", hint)
    judged = [spec.name for spec in buffers] if check else []
    judged += gradient.inputs.values() if gradient else ()
    reference = _reference(node, keys.get("reference"), buffers, judged)
    return Test(
        keys["kernel"].text(),
        node.location,
        cases,
        tuple(buffers),
        tuple(steps),
        reference,
        _tolerances(keys.get("tolerance", ABSENT), any(b.dtype == RECORD for b in buffers)),
        _ranges(keys.get("ranges", ABSENT), names),
        values.expressions(keys.get("where", ABSENT)),
        tuple(item.choice(HARD_INPUTS) for item in keys.get("hard", ABSENT).items()),
        bench,
        let,
        check,
        _xfail(keys["xfail"]) if "xfail" in keys else None,
        tuple(item.text() for item in keys.get("exclude", ABSENT).items()),
        _places([*keys.get("cases", ABSENT).items(), keys.get("let", ABSENT)]),
        samplers=tuple(read_sampler(name, spec) for name, spec in samplers.items()),
        gradient_of=gradient,
    )


def _places(rows: list[Node]) -> dict[str, Location]:
    places: dict[str, Location] = {}
    for row in rows:
        for name, node in row.mapping().items():
            places.setdefault(name, node.location)
    return places


def _let(node: Node, case_names: Collection[str]) -> dict[str, Expression]:
    entries = node.mapping()
    let: dict[str, Expression] = {}
    for name, entry in entries.items():
        values.check_name(name, entry)
        if name in case_names:
            message = f"'{name}' is given by a case and worked out by `let`"
            raise entry.error(message, "keep one of them, or give the other a new name")
        expression = values.expression(entry)
        for later in sorted(expression.names & (entries.keys() - let.keys())):
            hint = "`let` is worked out from the top down"
            raise expression.error(f"uses '{later}' before `let` has worked it out", hint)
        let[name] = expression
    return let


def _xfail(node: Node) -> KnownFailure:
    keys = {"reason": node}
    if isinstance(node.value, dict):
        keys = node.mapping(XFAIL_KEYS, required=["reason"])
    reason = keys["reason"]
    if isinstance(reason.value, bool) or not reason.text().strip():
        raise reason.wrong("a reason", "say why the test fails, or remove `xfail`")

    def listed(key: str, choices: Collection[str]) -> tuple[str, ...]:
        if key in keys and not keys[key].items():
            raise keys[key].wrong("a list of at least one", "leave it out to mean all of them")
        return tuple(item.choice(choices) for item in keys.get(key, ABSENT).items())

    kinds, devices = listed("kinds", FAILURE_KINDS), listed("devices", DEVICES)
    return KnownFailure(" ".join(reason.text().split()), node.location, kinds, devices)


def _cases(node: Node) -> tuple[Values, ...]:
    cases: list[Values] = []
    for row in node.items():
        choices = values.alternatives(row, limits.CASES_PER_TEST, "cases", values.case_value)
        cases += (dict(zip(choices, c, strict=True)) for c in itertools.product(*choices.values()))
        if len(cases) > limits.CASES_PER_TEST:
            raise row.error(f"this test has more cases than the limit of {limits.CASES_PER_TEST:,}")
    return tuple(cases)


def _steps(node: Node, own: dict[str, Node], shared: dict[str, Node]) -> list[Step]:
    """One for a dispatch, and two for a draw. Each takes what it does not say from its test."""
    work = {key: own[key] for key in _WORK_KEYS if key in own}
    work = work or {key: shared[key] for key in _WORK_KEYS if key in shared}
    if "draw" in work and len(work) > 1:
        raise node.error("a draw takes no `threads` or `groups`", "its triangles decide what runs")
    if len(work) != 1:
        raise node.error("a dispatch needs exactly one of `threads` and `groups`")
    ((key, given),) = work.items()
    if key == "draw":
        buffers, images = (shared.get(kind, ABSENT).mapping() for kind in ("buffers", "images"))
        draw = read_draw(given, buffers, images)
        fragment = replace(_step(node, own, shared), draw=draw, stage="fragment")
        return [replace(fragment, kernel=draw.vertex, stage="vertex"), fragment]
    size = values.expressions(given)
    if not 1 <= len(size) <= 3:
        raise given.error(f"`{key}` has {len(size)} axes; it takes one to three")
    return [replace(_step(node, own, shared), size=size, in_threads=key == "threads")]


def _step(node: Node, own: dict[str, Node], shared: dict[str, Node]) -> Step:
    """Its kernel and what that is given, with no size yet."""

    def merged(key: str) -> dict[str, Node]:
        return {**shared.get(key, ABSENT).mapping(), **own.get(key, ABSENT).mapping()}

    kinds = ("buffers", "images", "samplers")
    buffers = [name for kind in kinds for name in shared.get(kind, ABSENT).mapping()]
    for item in (item for names in merged("bindings").values() for item in names.items()):
        if item.text() not in buffers:
            raise item.error(f"there is no buffer '{item.text()}'", suggest(item.text(), buffers))
    return Step(
        node.location,
        (),
        False,
        own["kernel"].text() if "kernel" in own and own is not shared else "",
        {name: tuple(i.text() for i in of.items()) for name, of in merged("bindings").items()},
        {name: values.expressions(of) for name, of in merged("constants").items()},
        {name: values.expression(of) for name, of in merged("specialize").items()},
    )


def _role(name: str, keys: dict[str, Node], default: Role = "in") -> Role:
    role = cast(Role, keys["role"].choice(get_args(Role)) if "role" in keys else default)
    if "fill" in keys and role in ("out", "scratch"):
        hint = "give it `role: inout` to start from chosen values"
        start = "as poison" if default == "in" else "at its `clear` value"
        raise keys["fill"].error(f"'{name}' starts {start}, so it takes no `fill`", hint)
    for key in ("reference", "tolerance", "order") if role in ("in", "scratch") else ():
        if key in keys:
            message = f"'{name}' is never compared, so it takes no `{key}`"
            raise keys[key].error(message, "give it `role: out` or `role: inout`")
    return role


def _image(name: str, node: Node, steps: list[Step]) -> BufferSpec:
    keys = node.mapping(IMAGE_KEYS, required=["size", "format"])
    image = read_image(keys, _fill)
    role = _role(name, keys, default_role(name, steps))
    if image.levels and role in ("out", "scratch"):
        raise keys["mips"].error(f"'{name}' starts as poison, so its levels take no fills")
    spec = BufferSpec(
        name,
        node.location,
        image.shape,
        keys["format"].text(),
        role,
        _fill(keys["fill"]) if "fill" in keys else Fill(),
        _tolerances(keys.get("tolerance", ABSENT)),
        _stored(keys["reference"]) if "reference" in keys else None,
        read_slots(keys.get("slot", ABSENT)),
        image=image,
    )
    return with_clear(spec, keys, steps)


def _buffer(name: str, node: Node, case_names: set[str]) -> BufferSpec:
    keys = node.mapping(BUFFER_KEYS, required=["shape"])
    role = _role(name, keys)
    dtype = keys["dtype"].text() if "dtype" in keys else "dtype"
    if dtype not in ("dtype", RECORD, ADDRESS, *case_names):
        dtype = values.dtype(keys["dtype"], (RECORD, ADDRESS))
    if "type" in keys and dtype != RECORD:
        raise keys["type"].error("`type` names a record's type", f"add `dtype: {RECORD}`")
    read_fill = _record_fill if dtype == RECORD else _fill
    shape = values.expressions(keys["shape"])
    if len(shape) > limits.NESTING:
        raise keys["shape"].error(f"a shape has at most {limits.NESTING} axes")
    return BufferSpec(
        name,
        node.location,
        shape,
        dtype,
        role,
        read_fill(keys["fill"]) if "fill" in keys else Fill(),
        _tolerances(keys.get("tolerance", ABSENT), dtype == RECORD),
        _stored(keys["reference"]) if "reference" in keys else None,
        read_slots(keys.get("slot", ABSENT)),
        keys["type"].text() if "type" in keys else "",
        values.expression(keys["counter"]) if "counter" in keys else None,
        cast(Order, keys["order"].choice(get_args(Order))) if "order" in keys else None,
    )


def _by_field(node: Node, own_keys: Collection[str], word: str) -> dict[str, Node]:
    """The entries under a record's fields, by dotted name; or else the node under the empty one.

    A field may be called `normal` or `atol`, so an entry's value decides too: a field's is a
    mapping, or the one `word` that stands alone.
    """
    entries = node.value if isinstance(node.value, dict) else {}
    if all(
        key in own_keys and not isinstance(entry.value, dict) and entry.typed.lower() != word
        for key, entry in entries.items()
    ):
        return {"": node}
    found = {}
    for key, entry in entries.items():
        if not isinstance(entry.value, dict) and entry.typed.lower() != word:
            is_near = (hint := suggest(key, own_keys)).startswith("did") and key not in own_keys
            message = f"'{key}' is taken for a field here, so it needs `{word}` or a mapping"
            raise entry.error(message, hint if is_near else f"its keys are {', '.join(own_keys)}")
        for inner, of in _by_field(entry, own_keys, word).items():
            found[f"{key}.{inner}" if inner else key] = of
    return found


def _record_fill(node: Node) -> Fill:
    nodes = _by_field(node, FILLS[1:], "normal")
    if "" in nodes:
        return _fill(node)
    return Fill(fields={n: replace(_fill(of), location=of.location) for n, of in nodes.items()})


def _fill(node: Node) -> Fill:
    if not isinstance(node.value, dict):
        if isinstance(node.value, (int, float, list)) or node.typed in ("zero", "zeros", "ones"):
            raise node.wrong("a kind of fill", "write {constant: 0}, or {values: [1, 2]}")
        if node.choice(FILLS) != "normal":
            raise node.error(f"`{node.text()}` needs a value", f"write {{{node.text()}: ...}}")
        return Fill()
    if "normal" in node.value:
        raise node.error("`normal` takes no value", "for another spread, use `uniform` or `python`")
    if len(node.mapping(FILLS[1:])) != 1:
        raise node.error("`fill` takes exactly one kind", suggest("", FILLS))
    ((kind, argument),) = node.value.items()
    if kind == "file":
        return Fill("file", source=_stored(argument))
    if kind == "python":
        return Fill("python", source=_function(argument))
    numbers = values.expressions(argument)
    wanted = {"uniform": 2, "integers": 2, "constant": 1}.get(kind, len(numbers))
    if len(numbers) != wanted:
        raise argument.wrong("[low, high]" if wanted == 2 else "one number")
    return Fill(cast(Literal["uniform", "integers", "constant", "values"], kind), numbers)


def _stored(node: Node) -> Stored:
    return Stored(values.path(node, values.pattern(node).text), node.location)


def _function(node: Node) -> PythonFunction:
    file, _, name = values.pattern(node).text.rpartition(":")
    if not file or not name.strip().isidentifier():
        raise node.wrong("of the form file.py:function")
    return PythonFunction(values.path(node, file.removesuffix(":")), name.strip(), node.location)


def _reference(
    test: Node, node: Node | None, buffers: list[BufferSpec], judged: Collection[str]
) -> PythonFunction | Literal["sim"] | None:
    """The test's own reference. Stored arrays that it names are moved to their `buffers`.

    `judged` are the outputs that need none.
    """
    outputs = {b.name: i for i, b in enumerate(buffers) if b.role in ("out", "inout")}
    if not outputs:
        raise test.error("this test has no output to check", "give a buffer `role: out`")
    stored: dict[str, Node] = {}
    if node and isinstance(node.value, dict):
        stored = node.mapping(outputs)
    elif node and node.text().lower().endswith((".npy", ".png", ".exr")) and len(outputs) == 1:
        stored = dict.fromkeys(outputs, node)
    elif node:
        return "sim" if node.text() == "sim" else _function(node)
    for name, index in outputs.items():
        if name in stored:
            buffers[index] = replace(buffers[index], reference=_stored(stored[name]))
        elif buffers[index].reference is None and name not in judged:
            hint = "add `reference: file.py:function`, `reference: sim` or a `check`"
            raise test.error(f"the output '{name}' has nothing to be compared with", hint)
    return None


def _tolerances(node: Node, has_fields: bool = False) -> Tolerances:
    if node is ABSENT:
        return {}
    if has_fields and "" not in (nodes := _by_field(node, TOLERANCE_KEYS, "exact")):
        return {dtypes.canonical(key) or FIELD + key: _tolerance(of) for key, of in nodes.items()}
    if isinstance(node.value, dict) and any(map(dtypes.canonical, node.value)):
        for key in (key for key in node.value if not dtypes.canonical(key)):
            hint = "give every tolerance under a dtype, or give one for all"
            raise node.value[key].error(f"'{key}' is not a dtype", hint)
        return {dtypes.canonical(key) or "": _tolerance(of) for key, of in node.value.items()}
    return {"": _tolerance(node)}


def _tolerance(node: Node) -> Tolerance | ToleranceFormula:
    if not isinstance(node.value, dict):
        if node.typed.lower() != "exact":
            raise node.wrong("exact, {rtol: R, atol: A} or {ulp: N}")
        return Tolerance(location=node.location)
    keys = node.mapping(TOLERANCE_KEYS)
    if "ulp" in keys and len(keys) > 1:
        raise node.error("a tolerance is either {ulp} or {rtol, atol}, not both")
    numbers = {key: _tolerance_number(key, bound) for key, bound in keys.items()}
    formula = ToleranceFormula(numbers, node.location)
    return formula if any(number.names for number in numbers.values()) else formula.resolve({})


def _tolerance_number(key: str, node: Node) -> Expression:
    try:
        number = node.number()
    except UsageError:
        return values.expression(node)
    if key == "ulp":
        number = node.integer(0, 2**62)
    elif not 0 <= number < 1e300:
        raise node.wrong("a finite number of at least 0")
    return Expression.parse(number, node.location)


def _ranges(node: Node, names: set[str]) -> dict[str, tuple[int, int]]:
    ranges = {}
    for name, bounds in node.mapping(names).items():
        if len(bounds.items()) != 2:
            raise bounds.wrong("[least, most]")
        least = bounds.items()[0].integer(-(2**62), 2**62)
        ranges[name] = (least, bounds.items()[1].integer(least, 2**62))
    return ranges


def _bench(node: Node) -> Bench:
    keys = node.mapping(BENCH_KEYS, required=["cases"])
    moved, flops = (values.expression(keys[k]) if k in keys else None for k in ("bytes", "flops"))
    return Bench(_cases(keys["cases"]), moved, flops)
