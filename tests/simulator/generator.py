"""Random kernels whose every result SPIR-V defines exactly, so that devices must agree.

Floats stay small multiples of a quarter, which makes their sums and products exact whatever the
order, and whether or not a driver fuses them.
"""

import random

from simulator import rig

THREADS, GROUPS = 24, 3
INTEGERS = {f"{sign}int{bits}_t": bits for sign in ("u", "") for bits in (8, 16, 32, 64)}
FLOATS = ("half", "float", "double")
VARIABLES = {
    "a": "uint32_t",
    "b": "int32_t",
    "c": "int16_t",
    "d": "uint64_t",
    "e": "uint8_t",
    "f": "float",
    "g": "half",
    "h": "double",
}
#: Words of output for each thread.
WORDS = len(VARIABLES) + 1
DECLARATIONS = """
RWStructuredBuffer<uint> input, output;
uint step(inout uint state, uint by) {
    for (uint n = 0; n < (by & 3); n++) { state = state * 5 + by; if (state % 3 == 0) return n; }
    return by;
}
"""


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def source(self):
        start = [
            f"{of} {name} = {of}(input[i * {WORDS} + {n}]{' & 15' if of in FLOATS else ''});"
            for n, (name, of) in enumerate(VARIABLES.items())
        ]
        results = [
            f"uint(int({name} * 4))"
            if of in FLOATS
            else f"uint(uint64_t({name}) >> 32) ^ uint({name})"
            for name, of in VARIABLES.items()
        ]
        results.append("list[0] + 3 * list[1] + 7 * list[2]")
        end = [f"output[i * {WORDS} + {n}] = {text};" for n, text in enumerate(results)]
        body = [self.statement(3, in_loop=False) for _ in range(5)]
        lines = [*start, "uint list[3] = { i, 1, a };", *body, *end]
        return rig.kernel(DECLARATIONS, "\n".join(lines), THREADS)

    def integer(self, of, depth):
        if depth <= 0:
            names = [name for name, kind in VARIABLES.items() if kind in INTEGERS]
            edge = self.pick(0, 1, 127, 255, 2**15, 2**31, 2**63, 2**64 - 1) % 2 ** INTEGERS[of]
            return (
                f"{of}({self.pick(*names, *names, 'lane', 'group', 'list[a % 3]', f'{edge}ull')})"
            )

        def x(kind=of):
            return self.integer(kind, depth - self.pick(1, 1, 2))

        forms = [
            lambda: f"{x()} {self.pick(*'+-*&|^')} {x()}",
            lambda: f"{x()} / {of}({x()} & {of}(62) | {of}(1))",
            lambda: f"{x('uint32_t')} % ({x('uint32_t')} | 1u)",
            lambda: f"{x()} {self.pick('<<', '>>')} {of}({x()} & {of}({INTEGERS[of] - 1}))",
            lambda: f"{self.pick('min', 'max')}({x()}, {x()})",
            lambda: f"~{x(self.pick(*INTEGERS))}",
            lambda: f"{self.condition(depth - 1)} ? {x()} : {x()}",
            lambda: f"int({self.real(self.pick(*FLOATS), depth - 1)})",
            # Without the sign: a driver may turn float(int(-0.25)) into -0.
            lambda: f"asuint(float({x('int32_t')})) << 1",
            lambda: f"f32tof16({self.real('float', depth - 1)} + 100)",
            lambda: f"{self.pick('countbits', 'firstbitlow', 'reversebits')}({x('uint32_t')})",
            # Unsigned only: lavapipe gets some negative values wrong, if they come from floats.
            lambda: f"firstbithigh({x('uint32_t')})",
            lambda: f"bitfieldExtract({x(self.pick('int32_t', 'uint32_t'))}, lane % 16, 9)",
            lambda: f"bitfieldInsert({x('uint32_t')}, {x('uint32_t')}, lane % 16, 9)",
            lambda: f"(vector<{of}, 2>({x()}, {x()}) * {x()})[lane & 1]",
            lambda: f"bit_cast<uint16_t2>({x('uint32_t')}).{self.pick(*'xy')}",
        ]
        return f"{of}({self.pick(*forms)()})"

    def real(self, of, depth):
        """A multiple of a quarter, no larger than 64."""
        if depth <= 0:
            return f"{of}({self.pick('f', 'g', 'h', '0.25', '-3.5', 'int8_t(b) / 4')})"

        def x(kind=of):
            return self.real(kind, depth - 1)

        forms = [
            lambda: f"clamp({x()} {self.pick(*'+-')} {x()}, {of}(-64), {of}(64))",
            lambda: f"clamp(floor(float({x()}) * {x('float')} / 16), -64.0, 64.0)",
            lambda: f"{self.pick('abs', 'floor', 'ceil', 'trunc', 'frac', '-')}({x()})",
            lambda: f"{self.pick('min', 'max')}({x()}, {x()})",
            lambda: x(self.pick(*FLOATS)),
            lambda: f"{of}({self.integer('int8_t', depth - 1)}) * {of}(0.25)",
        ]
        return f"{of}({self.pick(*forms)()})"

    def condition(self, depth=1):
        of = self.pick(*INTEGERS, *FLOATS)
        value = self.real if of in FLOATS else self.integer
        return self.pick(
            f"({value(of, depth)} {self.pick('<', '>=', '>', '!=')} {value(of, 0)})",
            f"(((a ^ b) >> {self.random.randrange(8)} & 3) != 0)",
        )

    def subgroup(self):
        word, test = self.integer(self.pick("uint32_t", "int32_t"), 1), self.condition(0)
        name = self.pick("ActiveSum", "ActiveMin", "ActiveMax", "PrefixSum", "ReadLaneFirst")
        vote = self.pick("ActiveCountBits", "PrefixCountBits", "ActiveAnyTrue", "ActiveAllTrue")
        return self.pick(
            f"a += uint(Wave{name}({word}));",
            f"b ^= int(WaveActiveBit{self.pick('And', 'Or', 'Xor')}(uint({word})));",
            f"b += int(Wave{vote}({test})) + int(WaveIsFirstLane());",
            f"a ^= WaveActiveBallot({test}).x;",
            f"f = clamp(Wave{name}(f), -64.0, 64.0);",
        )

    def block(self, depth, in_loop):
        count = self.random.randint(1, 3)
        return "{\n" + "\n".join(self.statement(depth, in_loop) for _ in range(count)) + "\n}"

    def statement(self, depth, in_loop):
        roll = self.random.random()
        if depth and roll < 0.45:
            return self.pick(self.branch, self.loop, self.switch)(depth - 1, in_loop)
        if in_loop and roll < 0.55:
            return f"if ({self.condition()}) {self.pick('break', 'continue')};"
        name, of = self.pick(*VARIABLES.items())
        if roll > 0.8:
            return self.subgroup()
        if of in FLOATS:
            return f"{name} = {self.real(of, 3)};"
        return self.pick(
            *[f"{name} {self.pick('+=', '^=')} {self.integer(of, 3)};"] * 3,
            f"list[{self.integer('uint32_t', 1)} % 3] += {self.integer('uint32_t', 2)};",
            f"{name} += {of}(step(list[lane % 3], {self.integer('uint32_t', 1)}));",
        )

    def branch(self, depth, in_loop):
        arms = [self.block(depth, in_loop) for _ in range(self.pick(1, 2))]
        return f"if ({self.condition()}) {' else '.join(arms)}"

    def loop(self, depth, in_loop):
        self.loops += 1
        n, bound = f"n{self.loops}", self.integer("uint32_t", 1)
        return f"for (uint {n} = 0; {n} < ({bound} & 3); {n}++) {self.block(depth, in_loop=True)}"

    def switch(self, depth, in_loop):
        arms = [f"{label}: {self.block(depth, in_loop)} break;" for label in ("case 2", "default")]
        return f"switch ({self.integer('uint32_t', 1)} & 3) {{ case 0: break; {' '.join(arms)} }}"
