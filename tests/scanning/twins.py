"""The simulator's faulty kernels and their twins, as sources with no manifest."""

import re

from simulator import faults, image_faults, pointer_faults, race_faults
from snippets import kernel

#: By group: the declarations, and each kernel's body by name.
GROUPS = {
    "basic": (faults.DECLARATIONS, faults.FAULTS),
    "races": (race_faults.DECLARATIONS, race_faults.FAULTS),
    "pointers": (pointer_faults.DECLARATIONS, pointer_faults.FAULTS),
    "images": (
        image_faults.DECLARATIONS,
        {name: image_faults.PROLOGUE + body for name, body in image_faults.IMAGE_FAULTS.items()},
    ),
}


def entry_of(group, name, is_faulty):
    return f"{'faulty' if is_faulty else 'twin'}_{group}_" + re.sub(r"\W+", "_", name)


def source_of(group, names):
    """One entry point for each faulty kernel, and one for its twin."""
    declarations, bodies = GROUPS[group]
    source = declarations
    for name in names:
        for is_faulty in (True, False):
            body = re.sub("«(.*?)¦(.*?)»", r"\1" if is_faulty else r"\2", bodies[name])
            text = kernel("", body.replace("SYNC", "GroupMemoryBarrierWithGroupSync()"))
            source += text.replace("void main(", f"void {entry_of(group, name, is_faulty)}(")
    return source


def marked_kinds(group, name):
    return set(re.findall(r"// ([a-z-]+)$", GROUPS[group][1][name], re.MULTILINE))
