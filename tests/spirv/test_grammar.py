"""The tables taken from Khronos's grammar, and what is read with them."""

import importlib
import json
import os
from pathlib import Path

import pytest

from slangkit.core.findings import SlangkitError
from slangkit.spirv import names
from slangkit.spirv.operands import id_positions

TOOLS = Path(__file__).parents[2] / "tools"


def lost_rows(committed, generated):
    """The committed rows that Khronos's files no longer bear out. Adding and renaming is fine."""
    renamed = {old.partition(".")[2]: new for old, new in generated.get("aliases", {}).items()}

    def words(row):
        parts = row.split() if isinstance(row, str) else map(str, row)
        return [renamed.get(part, part) for part in parts]

    for title, table in committed.items():
        if not isinstance(table, dict):
            continue
        for key, row in table.items():
            new = generated[title].get(key, generated[title].get(renamed.get(key), ""))
            remaining = iter(words(new))
            if not all(word in remaining for word in words(row)):
                yield f"{title} {key}"


def test_the_committed_tables_are_the_generators(monkeypatch):
    prefix = Path(os.environ.get("CONDA_PREFIX", ""))
    if not (prefix / "include/spirv").is_dir() or not (prefix / "share/vulkan/registry").is_dir():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("needs spirv-headers and libvulkan-headers in the conda prefix")
    monkeypatch.syspath_prepend(TOOLS)
    generator = importlib.import_module("khronos_tables")
    for path, generated in generator.tables(prefix).items():
        committed = json.loads(path.read_text())
        assert list(lost_rows(committed, generated)) == []
        assert path.read_text() == generator.render(committed)


def test_a_changed_row_would_be_seen_and_a_renamed_one_would_not():
    committed = {"instructions": {"1": "OldNV IdRef", "2": "Load IdRef", "3": "Gone"}}
    generated = {
        "instructions": {"1": "NewKHR IdRef IdRef?", "2": "Load LiteralInteger", "4": "Added"},
        "aliases": {"instructions.OldNV": "NewKHR"},
    }
    assert list(lost_rows(committed, generated)) == ["instructions 2", "instructions 3"]


def test_opcodes_say_whether_they_have_a_type_and_a_result():
    assert [names.OPCODES[number] for number in (61, 62, 19, 5288)] == [
        ("Load", True, True),
        ("Store", False, False),
        ("TypeVoid", False, True),
        ("TypeCooperativeVectorNV", False, True),
    ]


def test_capabilities_imply_others_at_any_depth():
    assert names.with_implied(["VariablePointers", "9999"]) == {
        *("VariablePointers", "VariablePointersStorageBuffer", "Shader", "Matrix", "9999")
    }


@pytest.mark.parametrize(
    ("op", "args", "expected"),
    [
        ("IAdd", (7, 8), [0, 1]),
        ("CompositeExtract", (7, 0, 1), [0]),
        ("Constant", (1, 2), []),
        ("Phi", (7, 8, 9, 10), [0, 1, 2, 3]),
        ("Switch", (7, 8, 0, 9, 1, 10), [0, 1, 3, 5]),
        ("ExtInst", (1, 40, 7, 8), [0, 2, 3]),
        # Aligned takes a literal, and MakePointerAvailable the id of a scope.
        ("Store", (7, 8, 0x2 | 0x8, 16, 9), [0, 1, 4]),
        ("ExecutionModeId", (4, names.LOCAL_SIZE_ID, 7, 8, 9), [0, 2, 3, 4]),
        ("ExecutionMode", (4, names.LOCAL_SIZE, 7, 8, 9), [0]),
        ("EntryPoint", (5, 4, int.from_bytes(b"main", "little"), 0, 7, 8), [1, 4, 5]),
        ("SpecConstantOp", (81, 7, 2), [1]),
        ("GroupNonUniformIAdd", (3, 3, 7, 8), [0, 2, 3]),
    ],
)
def test_ids_are_told_from_literals(op, args, expected):
    assert id_positions(op, args) == expected


def test_a_wide_switch_has_wide_literals():
    assert id_positions("Switch", (7, 8, 0, 0, 9), case_words=2) == [0, 1, 4]


def test_an_unknown_opcode_has_no_known_operands():
    with pytest.raises(SlangkitError, match="opcode 65000"):
        id_positions("65000", (1,))
