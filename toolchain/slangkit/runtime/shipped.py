"""What a device needs of a kernel, whether a project has just built it or a folder holds it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from slangkit.build import catalogue
from slangkit.build.artifacts import Artifact
from slangkit.build.outputs import is_inside, read_json
from slangkit.compiler.snapshot import Snapshot
from slangkit.compiler.unit import Unit
from slangkit.core import dtypes
from slangkit.core.disk import Disk, digest
from slangkit.core.findings import Location, unsupported, usage_error
from slangkit.core.records import conforms
from slangkit.devices.protocol import Program
from slangkit.interface.model import ConstantBlock, Interface, Specialization
from slangkit.interface.released import stored_interface
from slangkit.interface.types import Image, Scalar, extent
from slangkit.registry.needs import Needs
from slangkit.verify.cases.binding import program_of

_BUILD_AGAIN = "run `slangkit build` again"


@dataclass(frozen=True)
class Shipped:
    id: str
    dtype: str
    location: Location
    needs: Needs
    parameters: Mapping[str, Any]
    program: Program
    #: The constant blocks that the code reads. CUDA keeps the others too.
    read_blocks: frozenset[str]


def from_project(artifact: Artifact) -> Shipped:
    kernel = artifact.kernel
    read = frozenset(block.name for block in kernel.interface.constants)
    about = kernel.id, kernel.dtype, kernel.location, kernel.needs, kernel.parameters
    return Shipped(*about, program_of(artifact), read)


def read_folder(folder: str) -> list[catalogue.Record]:
    """The kernels of a built folder, in the order of their ids."""
    path = os.path.join(folder, catalogue.NAME)
    document = read_json(path, catalogue.VERSION)
    if not os.path.exists(path):
        hint = "give the folder that `slangkit build` wrote"
        raise usage_error(f"there is no {catalogue.NAME} here", Location(folder), hint)
    listed, whole = document.get("kernels"), catalogue.records_in(document)
    if not isinstance(listed, list) or len(whole) < len(listed):
        raise usage_error("this file is damaged", Location(path), _BUILD_AGAIN)
    return [record for _, record in sorted(whole.items())]


def _interface_in(artifact: Mapping[str, Any]) -> Interface:
    """Raises `ValueError` for values that no build writes."""
    interface = stored_interface(artifact)
    if not conforms(Interface, interface, _is_possible):
        raise ValueError
    return interface


def _is_possible(part: Any) -> bool:
    """For any one record of an interface. Its numbers are sizes and places, but for a default."""
    numbers = (n for name, n in vars(part).items() if type(n) is int and name != "default")
    if not all(0 <= number < 1 << 32 for number in numbers):
        return False
    match part:
        case Interface():
            return len(part.workgroup_size) == 3 and min(part.workgroup_size) > 0
        case ConstantBlock():
            return extent(part.type) <= part.size
        case Scalar() | Image() | Specialization():
            return part.dtype in dtypes.NAMES
    return True


def from_folder(folder: str, record: catalogue.Record, target: str) -> Shipped:
    """The artifact is held against its hash, so a stale or damaged file never reaches a driver."""
    listing = Location(os.path.join(folder, catalogue.NAME))
    if (artifact := record["artifacts"].get(target)) is None:
        why = record["failures"].get(target, f"build it with `-t {target}`")
        raise unsupported(f"this folder has no {target} for {record['id']}", listing, why)
    try:
        interface = _interface_in(artifact).without_unused_blocks()
        as_spirv = _interface_in(record["artifacts"].get("spirv", artifact))
        attributes, parameters = dict(record["attributes"]), dict(record["parameters"])
        if not is_inside(artifact["path"]):
            raise ValueError
    except (AttributeError, KeyError, TypeError, ValueError):
        raise usage_error(
            f"the record of {record['id']} is damaged", listing, _BUILD_AGAIN
        ) from None
    place = Location(os.path.join(folder, artifact["path"]))
    code = Disk().read(place.file)
    if code is None or digest(code) != artifact.get("sha256"):
        what = "missing" if code is None else f"not the one that {catalogue.NAME} describes"
        raise usage_error(f"this artifact is {what}", place, _BUILD_AGAIN)
    needs = Needs.parse(attributes.get("requires", ""), listing)
    program = Program(code, interface, Snapshot(Unit(place.file)))
    read = frozenset(block.name for block in as_spirv.constants)
    return Shipped(record["id"], record["dtype"], place, needs, parameters, program, read)


def nearest_win(
    wins: Mapping[str, Iterable[Mapping[str, Any]]],
    wanted: Mapping[str, str | None],
    shape: Mapping[str, float],
) -> str | None:
    """The id of the kernel that won at the nearest shape, as the host bindings' lookup finds it.

    `wins` are by kernel id, and `wanted` narrows them by family, device and adapter.
    """

    def distance(case: Mapping[str, Any]) -> float:
        product = 1.0
        for name, size in shape.items():
            if isinstance(case.get(name), int) and min(size, case[name]) >= 0:
                product *= max(case[name] + 1, size + 1) / min(case[name] + 1, size + 1)
        return product

    fitting = [
        (distance(win["case"]), kernel)
        for kernel, own in wins.items()
        for win in own
        if all(value in (None, win[key]) for key, value in wanted.items())
    ]
    return min(fitting)[1] if fitting else None
