"""A manifest's sources, rows and permutations, expanded to one recipe for each compile.

Rows with the same `source` are alternatives, and each makes its own kernels. Rows with
different patterns that match one file lie over each other: globs in order, then exact names.
"""

from __future__ import annotations

import itertools
import math
import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from slangkit.compiler import nvrtc
from slangkit.compiler.unit import Conformance, Unit
from slangkit.core import dtypes
from slangkit.core.disk import Disk
from slangkit.core.findings import Location, suggest, usage_error
from slangkit.manifest import limits, paths
from slangkit.manifest.model import Manifest, ParameterUse, Pattern, Row, Settings, Value, Values

_SLANG_TYPES = {"f16": "half", "bf16": "uint16_t", "f32": "float", "f64": "double"}
_SLANG_TYPES |= {"i32": "int", "u32": "uint"}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Recipe:
    """One source with one choice of dtype and parameters."""

    manifest: Manifest
    #: The rows that apply, merged. Its `settings` are the rows' alone.
    row: Row
    #: The unit before the permutation's macros and placeholders are put in.
    base: Unit
    dtype: str
    parameters: Values
    #: Entry points that other recipes of this source see to.
    leaves: frozenset[str] = frozenset()

    @property
    def values(self) -> dict[str, Value]:
        dtype = self.dtype or self.row.attributes.get("dtype", "")
        known = {"dtype": dtype, "dtype_bytes": dtypes.size(dtype)} if dtype in dtypes.NAMES else {}
        return {**known, **self.parameters}  # type: ignore[dict-item]

    @property
    def allowed(self) -> bool:
        return all(condition.evaluate(self.values) for condition in self.row.where)

    @property
    def macros(self) -> dict[str, str]:
        """Those that its dtype and its parameters define."""
        parameters = {name: spelled(value) for name, value in self._used_as("macro").items()}
        return _dtype_macros(self.dtype) | parameters

    def _used_as(self, use: ParameterUse) -> dict[str, Value]:
        uses = self.row.uses
        return {k: v for k, v in self.parameters.items() if uses.get(k, "macro") == use}

    def _in_slang(
        self, use: ParameterUse, defines: Mapping[str, str]
    ) -> tuple[tuple[str, str], ...]:
        """Slang does not preprocess a generic argument, so a macro's name is replaced here."""
        texts = {
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in self._used_as(use).items()
        }
        return tuple((name, defines.get(text, text)) for name, text in texts.items())

    def _conformances(self) -> Iterator[Conformance]:
        for interface, types in self._used_as("conformance").items():
            for position, item in enumerate(str(types).split("+")):
                name, _, number = item.partition("=")
                yield Conformance(interface, name, int(number or position))

    @property
    def path(self) -> list[str]:
        """What `{path}` stands for: the source's folders and stem, from the manifest's folder."""
        return path_parts(self.base.source, os.path.dirname(self.manifest.path) or os.sep)

    def unit(self) -> Unit:
        unit = self._permuted_unit()
        if "sm_" not in self.row.attributes.get("requires", ""):
            return unit
        return replace(unit, architecture=nvrtc.architecture_for(self.attributes()))

    def _permuted_unit(self) -> Unit:
        if not (self.dtype or self.parameters or self.row.replace):
            return self.base
        defines = dict(self.base.defines) | self.macros
        known = {name: spelled(value) for name, value in self.values.items()}
        placeholders = (
            (key, _PLACEHOLDER.sub(lambda m: known.get(m[1], m[0]), text))
            for key, text in self.row.replace.items()
        )
        return replace(
            self.base,
            defines=tuple(defines.items()),
            replace=tuple(placeholders),
            generics=self._in_slang("generic", defines),
            externs=self._in_slang("extern", defines),
            conformances=tuple(self._conformances()),
        )

    def attributes(self) -> dict[str, str]:
        """The row's attributes, with their placeholders filled."""
        found = {
            key: self.filled(text) if "{" in text else text
            for key, text in self.row.attributes.items()
        }
        return {**found, "dtype": self.dtype} if self.dtype else found

    def filled(self, text: str, more: Mapping[str, str] | None = None) -> str:
        folder, file = os.path.split(self.base.source)
        known = {"folder": os.path.basename(folder), "stem": os.path.splitext(file)[0]}
        known["path"] = "-".join(self.path)
        known = {key: id_part(spelled(value)) for key, value in {**known, **self.values}.items()}
        known |= more or {}
        for name in set(_PLACEHOLDER.findall(text)).difference(known):
            place = self.row.location or Location(self.manifest.path)
            raise usage_error(
                f"unknown placeholder {{{name}}} in '{text}'", place, suggest(name, known)
            )
        return _PLACEHOLDER.sub(lambda match: known[match[1]], text)


def spelled(value: Value) -> str:
    return str(int(value)) if isinstance(value, bool) else str(value)


def id_part(text: str) -> str:
    """Text from a file's name or a value, made fit for an id."""
    return re.sub(r"[^\w+-]", "_", text)


def path_parts(source: str, root: str) -> list[str]:
    """A source's folders and stem, counted from `root` and fit for an id. `..` is left out."""
    try:
        relative = os.path.relpath(source, root)
    except ValueError:  # another drive
        relative = os.path.splitdrive(source)[1]
    parts = os.path.splitext(relative)[0].split(os.sep)
    return [id_part(part) for part in parts if part not in ("", os.pardir)]


def _dtype_macros(dtype: str) -> dict[str, str]:
    if not dtype:
        return {}
    sized = f"{'u' * (dtype[0] == 'u')}int{8 * dtypes.size(dtype)}_t"
    return {
        "DTYPE": _SLANG_TYPES.get(dtype, sized),
        f"DTYPE_{dtype.upper()}": "1",
        "DTYPE_BYTES": str(dtypes.size(dtype)),
        "DTYPE_LOAD": f"load_{dtype}",
        "DTYPE_STORE": f"store_{dtype}",
    }


def expand(
    manifest: Manifest, extra: Settings, disk: Disk, left_out: Container[str] = ()
) -> tuple[list[Recipe], list[str]]:
    """The recipes, and every source that imports may find. `extra` is the command line's.

    The sources that are `left_out` get no recipes.
    """
    layers: dict[str, dict[str, list[Row]]] = {}
    for pattern in manifest.sources:
        layers |= {path: {} for path in paths.sources(pattern, disk)}
    named = set()
    for row in manifest.rows:
        for path in paths.sources(row.source, disk):
            is_exact = path == os.path.normpath(os.path.join(row.source.folder, row.source.text))
            layers.setdefault(path, {}).setdefault("" if is_exact else row.source.text, []).append(
                row
            )
            named |= {path} if is_exact else set()
    excluded = {p for pattern in manifest.exclude for p in paths.sources(pattern, disk, False)}
    kept = [path for path in layers if path in named or path not in excluded]
    folders: dict[Pattern, list[str]] = {}
    recipes = []
    for path in (path for path in kept if path not in left_out):
        rows = list(_merged_rows(path, layers[path]))
        claimed = frozenset(row.entry for row in rows if row.entry)
        for row in rows:
            settings = _over(_over(manifest.settings, row.settings), extra)
            folders |= {p: paths.folders(p, disk) for p in settings.include if p not in folders}
            include = tuple(dict.fromkeys(f for p in settings.include for f in folders[p]))
            base = Unit(path, include, tuple(settings.defines.items()), settings.flags)
            recipe = Recipe(manifest, row, base, "", {}, frozenset() if row.entry else claimed)
            recipes += _permutations(recipe)
    return recipes, kept


def _merged_rows(path: str, layers: Mapping[str, Sequence[Row]]) -> Iterator[Row]:
    plain = Row(Pattern(*os.path.split(path)))
    ordered = [layers[key] for key in sorted(layers, key=lambda key: not key)]
    if math.prod(map(len, ordered)) > limits.PERMUTATIONS_PER_ROW:
        raise usage_error("too many rows apply to one source", ordered[-1][0].location)
    if any(all(row.entry for row in layer) for layer in ordered):
        # The entry points that no row names are kernels still.
        general = [kept for layer in ordered if (kept := [r for r in layer if not r.entry])]
        yield from (reduce(_row_over, rows, plain) for rows in itertools.product(*general))
    yield from (reduce(_row_over, rows, plain) for rows in itertools.product(*ordered))


def _over(under: Settings, over: Settings) -> Settings:
    return Settings(
        under.targets if over.targets is None else over.targets,
        over.include + under.include,
        {**under.defines, **over.defines},
        under.flags + over.flags,
        over.output or under.output,
    )


def _row_over(under: Row, over: Row) -> Row:
    return Row(
        over.source,
        over.location,
        _over(under.settings, over.settings),
        over.entry or under.entry,
        {**under.attributes, **over.attributes},
        {**under.replace, **over.replace},
        over.dtypes or (() if "dtype" in over.attributes else under.dtypes),
        {**under.parameters, **over.parameters},
        {**under.tune, **over.tune},
        under.where + over.where,
        over.untested or under.untested,
        {**under.uses, **over.uses},
        over.stage or under.stage,
    )


def _permutations(recipe: Recipe) -> list[Recipe]:
    row = recipe.row
    if not (row.dtypes or row.parameters or row.where):
        return [recipe]
    axes = [row.dtypes or ("",), *row.parameters.values()]
    if (count := math.prod(map(len, axes))) > (limit := limits.PERMUTATIONS_PER_ROW):
        raise usage_error(f"this row makes {count:,} kernels; the limit is {limit:,}", row.location)
    every = (
        replace(recipe, dtype=str(dtype), parameters=dict(zip(row.parameters, chosen, strict=True)))
        for dtype, *chosen in itertools.product(*axes)
    )
    if allowed := [one for one in every if one.allowed]:
        return allowed
    raise usage_error("`where` rules out every permutation of this row", row.location)
