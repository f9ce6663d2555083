"""What is asked of the compiler. A request holds all that it needs, and pickles.

Which files a compile reads is known only once it has run. So a request carries the answers that
its sender already has, and the compile returns the ones that it used. The sender compares those
with its own view of the files, and where they differ it sends the request again with its own.
That one rule keeps every target of a kernel on one version of its sources, and it also serves a
worker that cannot see the sender's disk.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from slangkit.compiler.products import Compiled, Product
from slangkit.compiler.snapshot import Snapshot
from slangkit.compiler.sources import Tree, answer
from slangkit.core.disk import Disk


class Standalone(NamedTuple):
    """How to make one output file of a source, as glslc or slangc would."""

    #: `-M`, `-E`, `-S`, slangc's `-emit-ir`, `-no-codegen` or `-reflection-json`, or "" for code.
    mode: str = ""
    #: Each is empty where the source decides.
    language: str = ""
    spirv_version: str = ""
    strips_names: bool = False
    #: Whether the interface must be as full as a build's.
    reflects: bool = False
    #: The command line names a target as slangc's does, and so has slangc's defaults.
    as_slangc: bool = False
    #: The entry points that `-entry` names: each one's name, stage and generic arguments.
    entries: tuple[tuple[str, ...], ...] = ()
    #: More sources of the same module, by the compiler's names for them.
    linked: tuple[str, ...] = ()


@dataclass(frozen=True)
class CompileRequest:
    #: The unit, the entry point ("" for its only one), and the files that are already settled.
    snapshot: Snapshot
    #: With none, the unit's entry points are listed and no code is generated.
    targets: tuple[str, ...] = ()
    #: The entry point's stage, or "" where the source says it.
    stage: str = ""
    #: The project's sources. With a tree, what the snapshot lacks is sought on the disk. With
    #: None the disk is never read, and what the snapshot lacks is absent.
    tree: Tree | None = None
    #: The entry point's SPIR-V, if it is built already. Other targets' interfaces draw on it.
    spirv: Product | None = None
    standalone: Standalone | None = None


def compile_here(request: CompileRequest) -> Compiled:
    """Compile in this process, which Slang may kill. Only a caller pays for the imports."""
    from slangkit.compiler import driver

    return driver.run(request)


def settle(
    request: CompileRequest, send: Callable[[CompileRequest], Compiled], tree: Tree, disk: Disk
) -> Compiled:
    """Send the request until its result is of the files as `disk` first saw them.

    Each round settles at least one more file, so the rounds end.
    """
    while True:
        compiled, snapshot = send(request), request.snapshot
        ours = {asked: answer(asked, snapshot.unit, tree, disk) for asked in compiled.inputs}
        if ours == compiled.inputs:
            return compiled
        fuller = Snapshot.take(snapshot.unit, snapshot.entry, snapshot.inputs | ours, disk)
        request = replace(request, snapshot=fuller)
