"""Jumps as languages have them: `break` and `continue` reach only the innermost construct."""

from __future__ import annotations

from slangkit.writers.structured.tree import (
    BOOL,
    RETURN,
    Body,
    Construct,
    If,
    Jump,
    Loop,
    Region,
    Symbols,
    completes,
    store,
)

# Each early exit that becomes an `else` nests the rest deeper, and compilers limit that.
_MOST_ELSES = 6


def region(label: int, body: Body) -> Body:
    """`body`, which a `break` to `label` leaves: as plain `if`s where that can be done."""
    plain = _without(Jump("break", label), body, _MOST_ELSES)
    return [Region(label, [body], None)] if plain is None else plain


def _without(leave: Jump, body: Body, elses: int) -> Body | None:
    for at, node in enumerate(body):
        if isinstance(node, Jump) and node == leave:
            return body[:at]
        if not isinstance(node, Construct) or leave not in node.escapes:
            continue
        arms, rest = list(node.arms), body[at + 1 :]
        if rest == [leave]:
            rest = []
        if isinstance(node, Loop):
            return None
        if rest:
            open_arms = [i for i, arm in enumerate(arms) if completes(arm)]
            if not isinstance(node, If) or len(open_arms) != 1 or not elses:
                return None
            arms[open_arms[0]] = arms[open_arms[0]] + rest
        changed = [_without(leave, arm, elses - bool(rest)) for arm in arms]
        done = [arm for arm in changed if arm is not None]
        return [*body[:at], node.with_arms(done)] if len(done) == len(arms) else None
    return body


def legalize(symbols: Symbols, body: Body) -> Body:
    """Carry each jump that goes further in a flag, which is tested after every level it leaves."""
    flags: dict[Jump, int] = {}

    def visit(nodes: Body, innermost: int, loop: int, carried: dict[Jump, None]) -> Body:
        result: Body = []
        for node in nodes:
            if isinstance(node, Jump):
                if node in (RETURN, Jump("break", innermost), Jump("continue", loop)):
                    result.append(node)
                    continue
                if node not in flags:
                    flags[node] = symbols.variable("leaving", BOOL)
                carried[node] = None
                result += [store(flags[node], symbols.literal(BOOL, 1)), Jump("break", innermost)]
            elif isinstance(node, If):
                arms = [visit(arm, innermost, loop, carried) for arm in node.arms]
                result.append(node.with_arms(arms))
            elif isinstance(node, Construct):
                inner: dict[Jump, None] = {}
                inner_loop = node.label if isinstance(node, Loop) else loop
                arms = [visit(arm, node.label, inner_loop, inner) for arm in node.arms]
                result += [store(flags[jump], symbols.literal(BOOL, 0)) for jump in inner]
                result.append(node.with_arms(arms))
                for jump in inner:
                    taken = symbols.compute(result, "Load", BOOL, flags[jump])
                    result.append(If(taken, [visit([jump], innermost, loop, carried), []]))
            else:
                result.append(node)
        return result

    return visit(body, 0, 0, {})
