"""Coverage as LCOV, as a summary for a terminal, and as annotated source."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from slangkit.core.disk import shown
from slangkit.core.text import counted
from slangkit.registry.kernel import Kernel
from slangkit.report.findings import printable
from slangkit.report.listing import Annotation, Listing, Listings, Tone
from slangkit.report.style import Style, table
from slangkit.simulator.observations import Coverage
from slangkit.verify.coverage import RunCoverage

_MOST_FILES, _MOST_RANGES, _MOST_KERNELS = 10, 8, 3


@dataclass(frozen=True)
class Share:
    reached: int
    total: int

    @staticmethod
    def of(counts: Iterable[int]) -> Share:
        held = list(counts)
        return Share(sum(count > 0 for count in held), len(held))

    def __str__(self) -> str:
        if not self.total:
            return "0 of 0"
        # Rounded down, so that 100% means all of them.
        percent = 1000 * self.reached // self.total / 10
        return f"{self.reached:,} of {self.total:,} ({percent:g}%)"


@dataclass
class _File:
    path: str
    lines: dict[int, int] = field(default_factory=dict)
    #: By line: for each of its branches, how many threads took each way.
    branches: dict[int, list[list[int]]] = field(default_factory=dict)

    def ways_at(self, number: int) -> list[int]:
        return [count for branch in self.branches.get(number, ()) for count in branch]

    @property
    def line_share(self) -> Share:
        return Share.of(self.lines.values())

    @property
    def way_share(self) -> Share:
        return Share.of(count for number in self.branches for count in self.ways_at(number))

    @property
    def misses(self) -> tuple[int, int]:
        lines, ways = self.line_share, self.way_share
        return lines.total - lines.reached, ways.total - ways.reached


def _files(coverage: Coverage) -> list[_File]:
    files: dict[str, _File] = {}
    for line, count in sorted(coverage.lines.items()):
        files.setdefault(line.file, _File(line.file)).lines[line.number] = count
    for way, count in sorted(coverage.ways.items()):
        file = files.setdefault(way.line.file, _File(way.line.file))
        branches = file.branches.setdefault(way.line.number, [])
        if way.choice == 0:
            branches.append([])
        branches[-1].append(count)
    return list(files.values())


def as_lcov(coverage: Coverage) -> str:
    return "\n".join(line for file in _files(coverage) for line in _lcov_record(file))


def _lcov_record(file: _File) -> Iterator[str]:
    yield "TN:"
    yield "SF:" + shown(file.path).replace("\n", "\\n").replace("\r", "\\r")
    for number, branches in file.branches.items():
        for block, counts in enumerate(branches):
            for choice, count in enumerate(counts):
                yield f"BRDA:{number},{block},{choice},{count if any(counts) else '-'}"
    yield from (f"BRF:{file.way_share.total}", f"BRH:{file.way_share.reached}")
    yield from (f"DA:{number},{count}" for number, count in file.lines.items())
    yield from (f"LF:{file.line_share.total}", f"LH:{file.line_share.reached}", "end_of_record")


def summary(run: RunCoverage, style: Style, verbose: bool) -> Iterator[str]:
    """The files that miss the most, or with `verbose` all of them, and then the totals."""
    files = sorted(_files(run.coverage), key=lambda file: file.misses, reverse=True)
    lacking = [file for file in files if any(file.misses)]
    if listed := files if verbose else lacking[:_MOST_FILES]:
        rows = [
            (printable(shown(file.path)), str(file.line_share), str(file.way_share), _missed(file))
            for file in listed
        ]
        yield from table(("file", "lines", "branches", "missed lines"), rows, style)
    if (more := len(lacking) - len(listed)) > 0:
        yield f"and {counted(more, 'more file')} with misses, which -v lists"
    if run.idle:
        yield f"never ran on sim, so counted as missed: {_names(run.idle, verbose)}"
    if run.unknown:
        yield f"no SPIR-V, so not counted: {_names(run.unknown, verbose)}"
    yield f"coverage: {totals(run.coverage)}"


def totals(coverage: Coverage) -> str:
    return f"lines {Share.of(coverage.lines.values())}, branches {Share.of(coverage.ways.values())}"


def _missed(file: _File) -> str:
    """Lines that have no code do not break a range."""
    ranges = []
    for is_reached, run in itertools.groupby(file.lines, lambda number: file.lines[number] > 0):
        first, *others = run
        if not is_reached:
            ranges.append(f"{first}-{others[-1]}" if others else str(first))
    return ", ".join(ranges[:_MOST_RANGES]) + (", ..." if len(ranges) > _MOST_RANGES else "")


def _names(kernels: Sequence[Kernel], verbose: bool) -> str:
    named = kernels if verbose else kernels[:_MOST_KERNELS]
    rest = f" and {len(kernels) - len(named):,} more" if len(named) < len(kernels) else ""
    return printable(", ".join(kernel.id for kernel in named)) + rest


def listings(coverage: Coverage) -> Listings:
    files = sorted(_files(coverage), key=lambda file: file.misses, reverse=True)
    listed = [
        Listing(
            file.path,
            f"lines {file.line_share}, branches {file.way_share}",
            ("threads", "branches"),
            {number: _annotation(file, number) for number in file.lines},
        )
        for file in files
    ]
    about = (
        f"The simulator reached {totals(coverage)}. A branch shows its threads as true / false."
        " Yellow lines have a way that no thread took. Lines with no figure have no code in any"
        " kernel, and are not counted."
    )
    return Listings("Coverage", about, listed)


def _annotation(file: _File, number: int) -> Annotation:
    count = file.lines[number]
    tone: Tone = "bad" if not count else "good" if all(file.ways_at(number)) else "doubtful"
    branches = (" / ".join(f"{n:,}" for n in ways) for ways in file.branches.get(number, ()))
    return Annotation((f"{count:,}", "; ".join(branches)), tone)
