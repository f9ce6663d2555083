"""Damaged SPIR-V is read, or refused with a finding. It never gives a traceback."""

import contextlib
import random
import struct
from dataclasses import replace

import numpy as np

from simulator import rig
from slangkit.core.findings import SlangkitError
from slangkit.devices.sim import Simulator
from slangkit.spirv.module import Module, to_words
from slangkit.spirv.summary import summarize, without_lines
from slangkit.verify.running.job import run

SOURCE = rig.kernel(
    """
    [SpecializationConstant] const float SCALE = 2;
    struct Push { uint n; float2x2 turn; };
    [[vk::push_constant]] Push push;
    RWByteAddressBuffer heap[];
    struct Cell { half3 colour; bool seen; };
    groupshared Cell cells[64];
    """,
    """
    uint size; heap[push.n].GetDimensions(size);
    cells[lane] = { half3(sqrt(float(i))), true };
    heap[0].Store(0, cells[size].colour.y * push.turn[0][1] * SCALE);
    """,
)


def damaged(code, rng):
    words = list(to_words(code))
    for _ in range(rng.randint(1, 4)):
        at, other = rng.randrange(len(words)), rng.choice(words)
        opcode = words[at] & 0xFFFF0000 | rng.randrange(80)
        nearby = (words[at] + rng.choice((-1, 1))) % 2**32
        words[at] = rng.choice((0, 2**32 - 1, rng.randrange(100), other, opcode, opcode, nearby))
    end = rng.randrange(4 * len(words)) if rng.random() < 0.05 else None
    return struct.pack(f"<{len(words)}I", *words)[:end]


def test_mutations_never_give_another_exception():
    code, rng, refused = rig.program(SOURCE).code, random.Random(0), 0
    for _ in range(3000):
        mutant = damaged(code, rng)
        with contextlib.suppress(SlangkitError):
            without_lines(mutant)
        try:
            summarize(Module(mutant))
        except SlangkitError as error:
            assert "malformed SPIR-V" in str(error)
            refused += 1
    assert 0 < refused < 3000


def test_mutations_never_make_the_simulator_raise_another_exception():
    constants = {"n": 0, "turn": np.eye(2)}
    job = rig.job(SOURCE, {"a": np.zeros(4, "u4")}, constants=constants, timeout=1)
    (launch,), rng, ends = job.launches, random.Random(0), set()
    for _ in range(600):
        program = replace(launch.program, code_with_lines=damaged(launch.program.code, rng))
        try:
            run(Simulator(), replace(job, launches=(replace(launch, program=program),)))
            ends.add("ran")
        except SlangkitError as error:
            ends.add(error.findings[0].kind)
    assert ends == {"ran", "compile", "unsupported"}


def test_a_pointer_made_from_itself_does_not_hang():
    code = rig.program(SOURCE).code
    module = Module(code)
    (length,) = (i for i in module.instructions() if i.op == "ArrayLength")
    (chain,) = (i for i in module.instructions() if i.id == length.args[0])
    old, new = (struct.pack("<3I", chain.type, chain.id, to) for to in (chain.args[0], chain.id))
    measured = summarize(Module(code.replace(old, new))).measured
    assert {module.names[variable] for variable in measured} == {"heap"}
