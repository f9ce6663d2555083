"""Which kernels a change in git can have affected."""

from __future__ import annotations

import ast
import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from slangkit.compiler.sources import files_in
from slangkit.compiler.unit import Unit
from slangkit.core.disk import Disk, shown
from slangkit.core.findings import usage_error
from slangkit.core.text import decode
from slangkit.manifest.model import Test
from slangkit.registry.kernel import TUNED_FROM
from slangkit.registry.project import Project
from slangkit.verify.cases.subjects import survey


class Changes:
    """The files that differ from a revision: by commits, by edits, or by being untracked."""

    def __init__(self, revision: str, folder: str) -> None:
        """`folder` is anywhere in the repository."""
        self.revision = revision
        question = ["--show-toplevel", "--verify", "--quiet", "--end-of-options"]
        answer = _git(folder, "rev-parse", *question, f"{revision}^{{commit}}", check=False)
        top, _, commit = answer.rstrip("\n").partition("\n")
        if not top:
            _git(folder, "rev-parse", "--show-toplevel")  # raises with git's own reason
        if not commit.isalnum():
            hint = "name one commit, branch or tag; a shallow clone may have to fetch it first"
            raise usage_error(f"git knows no revision '{revision}' in {shown(top)}", hint=hint)
        names = _git(top, "diff", "--name-only", "--no-renames", "-z", commit, "--")
        names += _git(top, "ls-files", "--others", "--exclude-standard", "-z")
        self._paths = {Path(top, name) for name in names.split("\0") if name}
        self._answers: dict[str, bool] = {}

    def touch(self, files: Iterable[str]) -> bool:
        return any(map(self._has, files))

    def _has(self, file: str) -> bool:
        if file not in self._answers:
            path = Path(file)
            link, target = Path(os.path.realpath(path.parent), path.name), os.path.realpath(path)
            # A submodule that differs is listed as its folder.
            names = (link, Path(target), *Path(target).parents)
            self._answers[file] = not self._paths.isdisjoint(names)
        return self._answers[file]


def _git(folder: str, *arguments: str, check: bool = True) -> str:
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=False)
    except OSError as error:
        message = f"--changed-since needs git, which did not start: {error.strerror}"
        raise usage_error(message, hint="install git, and put it on the PATH") from None
    if check and done.returncode:
        why = decode(done.stderr).strip().partition("\n")[0].removeprefix("fatal: ")
        raise usage_error(f"--changed-since cannot ask git about {shown(folder)}: {why}")
    return os.fsdecode(done.stdout)


def unchanged_ids(project: Project, changes: Changes) -> frozenset[str]:
    """Of the kernels, and of the sources that gave none, those that no change reaches."""
    units = {problem.recipe.unit() for problem in project.problems}
    units.update(kernel.unit for kernel in project.tested_kernels)
    compiled = project.compile(dict.fromkeys(units, ()), "compiling")

    def differs(unit: Unit) -> bool:
        inputs = compiled[unit].inputs
        # A file that was looked for and is not there may have been deleted.
        names = (*files_in(inputs), *(name for name, found in inputs.items() if not found))
        return changes.touch([unit.source, *map(unit.path_of, names)])

    edited = {unit for unit in units if differs(unit)}
    rebuilt = {kernel for kernel in project.tested_kernels if kernel.unit in edited}
    for manifest in project.manifests:
        if not manifest.path:
            continue
        own = project.kernels_in(manifest)
        if changes.touch([manifest.path]):
            rebuilt.update(own)
        elif changes.touch([os.path.splitext(manifest.path)[0] + ".tuned.json"]):
            rebuilt.update(kernel for kernel in own if TUNED_FROM in kernel.attributes)
    changed = {kernel.id for kernel in rebuilt}
    imports = PythonImports(project.disk)
    for subject in survey(project)[0]:
        for used in (subject, *subject.forward):
            if not rebuilt.isdisjoint(used.steps) or changes.touch(files_of(used.test, imports)):
                changed.add(subject.kernel.id)
    for problem in project.problems:
        manifest_path = problem.recipe.manifest.path
        if problem.recipe.unit() in edited or changes.touch(filter(None, [manifest_path])):
            changed.add(problem.id)
    every = [*(kernel.id for kernel in project.tested_kernels), *(p.id for p in project.problems)]
    return frozenset(every).difference(changed)


def files_of(test: Test, imports: PythonImports) -> Iterator[str]:
    yield from test.files
    for function in test.functions:
        yield from imports.of(function.file)


class PythonImports:
    """The files beside a user's Python that it may import. Nothing is run to find them."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._found: dict[str, set[str]] = {}

    def of(self, file: str) -> set[str]:
        if file not in self._found:
            found, pending = {file}, [file]
            while pending:
                fresh = set(self._named_by(pending.pop(), os.path.dirname(file))) - found
                found |= fresh
                pending += fresh
            self._found[file] = found
        return self._found[file]

    def _named_by(self, file: str, root: str) -> Iterator[str]:
        try:
            tree = ast.parse(decode(self._disk.read(file) or b""))
        except (SyntaxError, ValueError):  # the test reports it
            return
        for node in ast.walk(tree):
            if not isinstance(node, (ast.Import, ast.ImportFrom)):
                continue
            folder, package = root, ""
            if isinstance(node, ast.ImportFrom):
                package = node.module or ""
                if node.level:
                    folder = os.path.normpath(os.path.join(file, *[os.pardir] * node.level))
            for alias in node.names:
                path = folder
                for part in filter(None, f"{package}.{alias.name}".split(".")):
                    path = os.path.join(path, part)
                    yield from (path + ".py", os.path.join(path, "__init__.py"))
