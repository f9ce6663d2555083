"""Writes slangkit's tables of SPIR-V and Vulkan from Khronos's own descriptions of them.

    python tools/khronos_tables.py PREFIX

PREFIX is a conda prefix with the conda-forge packages spirv-headers and libvulkan-headers.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from spirv_grammar import spirv_tables
from vulkan_registry import vulkan_tables

PACKAGE = Path(__file__).parent.parent / "toolchain" / "slangkit"


def tables(prefix: Path) -> dict[Path, dict[str, Any]]:
    """Each generated file's content, by its path."""
    spirv = spirv_tables(prefix)
    return {
        PACKAGE / "spirv/grammar.json": spirv,
        PACKAGE / "devices/vulkan/requirements.json": vulkan_tables(prefix, spirv["aliases"]),
    }


def render(content: dict[str, Any]) -> str:
    """JSON with one row of a table on each line, so that an update reads well as a diff."""
    sections = []
    for title, table in content.items():
        if isinstance(table, dict):
            rows = ",\n".join(f"  {json.dumps(key)}: {json.dumps(table[key])}" for key in table)
            sections.append(f"{json.dumps(title)}: {{\n{rows}\n}}")
        else:
            sections.append(f"{json.dumps(title)}: {json.dumps(table)}")
    return "{\n" + ",\n".join(sections) + "\n}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prefix", type=Path, help="has spirv-headers and libvulkan-headers")
    try:
        generated = tables(parser.parse_args().prefix)
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is missing: install spirv-headers and libvulkan-headers")
    for path, content in generated.items():
        path.write_text(render(content), encoding="utf-8", newline="\n")
        print(f"wrote {path}")


if __name__ == "__main__":
    main()
