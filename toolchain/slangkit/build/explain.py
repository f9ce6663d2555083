"""Why a kernel is due: the named parts of its cache key, now and at the folder's last build."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from slangkit.build.artifacts import Artifact
from slangkit.compiler.unit import Unit
from slangkit.core.disk import shown
from slangkit.registry.kernel import Kernel
from slangkit.registry.project import Project

_FILE, _TARGET = "file ", "target "
_SHORT = 16
_WORDS = {
    "compiler": "the Slang compiler",
    "slangkit": "slangkit's version",
    "source": "the source's name",
    "include": "the include folders",
    "defines": "the defines",
    "flags": "the flags",
    "replace": "the placeholders",
    "generics": "the generic arguments",
    "externs": "the externs",
    "conformances": "the conformances",
    "mark": "the entry point's stage",
}


def parts_of(
    project: Project, kernel: Kernel, artifacts: Sequence[Artifact], before: Mapping[str, str]
) -> dict[str, str]:
    settings = project.compiler.store.settings(kernel.unit)
    parts = {name: text for name, text in before.items() if name.startswith(_TARGET)}
    parts |= {name: str(value) for name, value in settings.items() if value}
    parts |= {_TARGET + artifact.target: artifact.validator or "" for artifact in artifacts}
    for artifact in artifacts[:1]:
        parts |= {_FILE + f: str(artifact.compiled.inputs[f])[:_SHORT] for f in artifact.files}
    return parts


def difference(before: Mapping[str, str] | None, now: Mapping[str, str], unit: Unit) -> str:
    if before is None:
        return "it is new in this folder"
    reasons = []
    for name in (name for name in {**now, **before} if before.get(name) != now.get(name)):
        if name.startswith(_FILE):
            path = shown(unit.path_of(name.removeprefix(_FILE)))
            how = (
                "is now read"
                if name not in before
                else "changed"
                if name in now
                else "is no longer read"
            )
            reasons.append(f"{path} {how}")
        elif name.startswith(_TARGET):
            reasons.append(
                f"the validator of {name} changed" if name in before else f"{name} is new"
            )
        else:
            reasons.append(f"{_WORDS.get(name, name)} changed")
    return "; ".join(reasons)
