"""Random kernels with no undefined behaviour and no rounding, so that devices agree exactly."""

import random

THREADS, GROUPS, WORDS = 16, 2, 16
INTEGERS = {f"{sign}int{bits}_t": bits for sign in ("u", "") for bits in (8, 16, 32, 64)}
PREAMBLE = f"""
RWByteAddressBuffer heap[];
struct Push {{ uint input; uint output; uint small[3]; }};
[[vk::push_constant]] Push push;
[SpecializationConstant] const uint K = 2;
groupshared uint tile[{THREADS}];
struct Pair {{ uint first; int16_t2 rest; }};
"""


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.variables = {f"x{n}": self.pick(*INTEGERS) for n in range(5)}
        self.counters = 0
        self.barriers_are_over = False
        self.functions = []

    def pick(self, *choices):
        return self.random.choice(choices)

    def source(self):
        start = [f"{of} {name} = {self.load(of)};" for name, of in self.variables.items()]
        body = self.block(3, uniform=True, in_loop=False, size=6)
        self.barriers_are_over = True
        body += self.block(2, uniform=False, in_loop=False, size=2)
        results = [f"uint(uint64_t({n}) >> 32) ^ uint({n})" for n in self.variables]
        results += ["list[0] + 3 * list[1] + 5 * list[2]", "pair.first + pair.rest.x - pair.rest.y"]
        end = [
            f"heap[push.output].Store((i * {WORDS} + {n}) * 4, {text});"
            for n, text in enumerate(results)
        ]
        lines = [
            PREAMBLE,
            *self.functions,
            f'[shader("compute")] [numthreads({THREADS}, 1, 1)]',
            "void main(uint3 id : SV_DispatchThreadID, uint lane : SV_GroupIndex,",
            "uint3 group : SV_GroupID) { uint i = id.x;",
            "uint list[3] = { i, 1, 2 }; Pair pair = { i, int16_t2(1, 2) };",
        ]
        return "\n".join([*lines, *start, body, *end, "}"])

    def load(self, of):
        index = f"(i * 7 + {self.random.randrange(64)}) % 64"
        return f"heap[push.input].Load<{of}>({index} * {INTEGERS[of] // 8})"

    def leaf(self, of):
        constant = self.pick(0, 1, 2, 127, 128, 255, 2**15, 2**31, 2**32 - 1, 2**63, 2**64 - 1)
        choices = [*self.variables, *self.variables, "lane", "K * 3 + lane", "push.small[i % 3]"]
        choices += [f"{constant % 2 ** INTEGERS[of]}ull", "list[x0 & 1]", "pair.rest.y"]
        return f"{of}({self.pick(*choices, self.load(of))})"

    def value(self, of, depth=3):
        if not depth or self.random.random() < 0.15:
            return self.leaf(of)
        other, bits = self.pick(*INTEGERS), INTEGERS[of]

        def a(kind=of):
            return self.value(kind, depth - 1)

        def vector():
            return f"vector<{of}, 2>({a()}, {self.leaf(of)})"

        forms = [
            lambda: f"{a()} {self.pick(*'+-*&|^')} {a()}",
            lambda: f"{a()} {self.pick(*'+-*')} ({a()} {self.pick(*'+-*')} {a()})",
            lambda: f"{a()} / {of}({a()} & {of}(62) | {of}(1))",
            lambda: f"uint64_t({a()}) % (uint64_t({a(other)}) | 1ull)",
            lambda: f"{a()} {self.pick('<<', '>>')} {of}({a()} & {of}({bits - 1}))",
            lambda: f"{self.pick('min', 'max')}({a()}, {a()})",
            lambda: f"{self.pick('~', f'{of}(0) - ')}{a()}",
            lambda: a(other),
            lambda: f"{self.condition(depth - 1)} ? {a()} : {a()}",
            lambda: f"({vector()} {self.pick(*'+-*^')} {vector()}).{self.pick(*'xy')}",
            lambda: f"select({vector()} < {vector()}, {vector()}, {vector()})[lane & 1]",
            lambda: f"{self.pick('countbits', 'firstbithigh', 'reversebits')}({a('uint32_t')})",
            lambda: f"int(float({a('int8_t')}) * float({a('uint8_t')}) - 0.5 * 6)",
            lambda: f"bit_cast<uint8_t4>({a('uint32_t')}).{self.pick(*'xyzw')}",
            lambda: f"bit_cast<uint64_t>(int2({a('int32_t')}, {a('int32_t')}))",
        ]
        return f"{of}({self.pick(*forms)()})"

    def condition(self, depth=1):
        of = self.pick(*INTEGERS)
        if self.random.random() < 0.4:
            return f"(({self.value('uint32_t', depth)} >> 1 & 3) != {self.pick(0, 1)})"
        test = f"({self.value(of, depth)} {self.pick('<', '>=', '>', '!=')} {self.leaf(of)})"
        if self.random.random() < 0.2:
            return f"({test} {self.pick('&&', '||')} !{self.condition(0)})"
        return test

    def same_for_group(self):
        """A number from 0 to 3. WGSL can prove only some of these uniform."""
        loaded = f"heap[push.input].Load(group.x * 4 + {4 * self.random.randrange(8)})"
        number = self.pick("push.small[1]", "group.x + K", loaded, loaded, f"i / {THREADS} + 1")
        return f"({number} & 3)"

    def block(self, depth, uniform, in_loop, size=3):
        """With `uniform`, all threads take one path through it, so it may hold barriers."""
        count = self.random.randint(1, size)
        return "\n".join(self.statement(depth, uniform, in_loop) for _ in range(count))

    def statement(self, depth, uniform, in_loop):
        roll = self.random.random()
        if depth and roll < 0.5:
            if uniform and self.random.random() < 0.4:
                uniform = in_loop = False
            return self.pick(self.branch, self.loop, self.switch)(depth - 1, uniform, in_loop)
        if in_loop and roll < 0.65:
            test = f"{self.same_for_group()} == 1" if uniform else self.condition()
            may_return = uniform or self.barriers_are_over
            return f"if ({test}) {self.pick(*['break', 'continue'] * 3, *['return'] * may_return)};"
        name, of = self.pick(*self.variables.items())
        if uniform and roll < 0.8:
            barrier = "GroupMemoryBarrierWithGroupSync();"
            fetch = f"{name} += {of}(tile[(lane + 3) % {THREADS}]);"
            return f"tile[lane] = {self.value('uint32_t', 1)}; {barrier} {fetch} {barrier}"
        return self.assignment(name, of)

    def assignment(self, name, of):
        other, other_type = self.pick(*self.variables.items())
        # Neighbouring threads own neighbouring bytes.
        narrow = self.pick("uint8_t", "int16_t")
        region = THREADS * GROUPS * WORDS * 4 + (narrow == "int16_t") * THREADS * GROUPS
        address = f"{region} + i * {INTEGERS[narrow] // 8}"
        forms = [
            lambda: f"{name} {self.pick('=', '+=', '^=')} {self.value(of)};",
            lambda: f"{name} += {self.value(of)};",
            lambda: f"{{ {of} t = {name}; {name} = {of}({other}); {other} = {other_type}(t); }}",
            lambda: f"list[{self.value('uint32_t', 1)} % 3] += {self.value('uint32_t', 2)};",
            lambda: (
                f"{{ Pair t = pair; pair.rest[x1 & 1] = {self.value('int16_t', 1)};"
                " pair.first += t.rest.x; }"
            ),
            lambda: f"heap[push.output].Store<{narrow}>({address}, {self.value(narrow, 2)});",
            lambda: f"{name} += {of}({self.function()}(list[lane % 3], uint({other})));",
        ]
        return self.pick(*forms)()

    def function(self):
        name = f"f{len(self.functions)}"
        self.functions.append(
            f"uint {name}(inout uint a, uint b) {{ for (uint n = 0; n < 3; n++) {{ a += b >> n;"
            f" if (a % {self.pick(2, 3, 5)} == 1) {self.pick('return n', 'break', 'continue')};"
            " b *= 3; } return b; }"
        )
        return name

    def branch(self, depth, uniform, in_loop):
        test = f"{self.same_for_group()} != 2" if uniform else self.condition()
        arms = [f"{{\n{self.block(depth, uniform, in_loop)}\n}}" for _ in range(self.pick(1, 2))]
        return f"if ({test}) {' else '.join(arms)}"

    def loop(self, depth, uniform, in_loop):
        self.counters += 1
        n, body = f"n{self.counters}", self.block(depth, uniform, in_loop=True)
        bound = self.same_for_group() if uniform else f"({self.value('uint32_t', 1)} & 3)"
        if self.random.random() < 0.3:
            return f"{{ uint {n} = 0; do {{\n{body}\n}} while (++{n} < {bound}); }}"
        return f"for (uint {n} = 0; {n} < {bound}; {n}++) {{\n{body}\n}}"

    def switch(self, depth, uniform, in_loop):
        on = self.same_for_group() if uniform else f"{self.value('uint32_t', 1)} & 3"
        name, of = self.pick(*self.variables.items())
        first, last = (self.block(depth, uniform, in_loop, 2) for _ in range(2))
        # Slang's SPIR-V is invalid if a case falls through into one that branches.
        return (
            f"switch ({on}) {{ case 0: {name} += {self.leaf(of)}; case 2: {name} *= {of}(3); break;"
            f"\ncase 1: case 4: {{\n{first}\n}} break; default: {{\n{last}\n}} }}"
        )
