"""The declarations of `groupshared` variables.

CUDA lets a kernel declare less shared memory than cards have. A kernel that needs more finds its
variables in the dynamic shared memory that its launch asks for.
"""

from __future__ import annotations

from slangkit.interface.cuda.layout import CudaTypes
from slangkit.interface.limits import CUDA
from slangkit.interface.model import WIDEST_ACCESS
from slangkit.spirv.types import round_up
from slangkit.writers.cuda.draft import CudaDraft

_, _MOST_STATIC_BYTES = CUDA["sharedMemPerBlock"]


def declare(out: CudaDraft) -> int | None:
    """Gives the bytes of dynamic shared memory that a launch must ask for, if any."""
    if not out.shared:
        return None
    types = CudaTypes("\n".join(out.structs).replace("sk_address", "void*"))
    starts, end = [], 0
    for spelling, _ in out.shared:
        starts.append(round_up(end, WIDEST_ACCESS))
        end = starts[-1] + types.of(spelling.replace("sk_address", "void*")).size
    if end <= _MOST_STATIC_BYTES:
        out.prologue += [f"__shared__ __align__(16) {of} {name};" for of, name in out.shared]
        return None
    out.prologue.append(f"// Launch with {end} bytes of dynamic shared memory.")
    for (spelling, name), start in zip(out.shared, starts, strict=True):
        out.prologue.append(f"auto& {name} = *({spelling}*)(sk_shared + {start});")
    return end
