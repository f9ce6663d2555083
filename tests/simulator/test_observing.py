"""Coverage, `printf` and assertions, straight from the simulator."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from simulator import rig
from slangkit.simulator.observations import ObservationRequest
from slangkit.simulator.recorders.printing import MOST_MESSAGES
from slangkit.simulator.source_map import SourceMap
from slangkit.simulator.traces import Cell, WhyRequest

BRANCHING = """RWStructuredBuffer<uint> y;
uint halved(uint a) {
    if (a > 100)
        return 0;
    return a / 2;
}
[shader("compute")] [numthreads(4, 1, 1)]
void main(uint3 t : SV_DispatchThreadID) {
    if (t.x >= 7)
        return;
    uint sum = halved(t.x) + halved(t.x + 1);
    for (uint i = 0; i < 5; i++) {
        if (i == t.x)
            break;
        sum += i;
    }
    switch (t.x) {
    case 1: sum += 3; break;
    case 50:
        sum = 9;
        break;
    }
    y[t.x] = t.x > 1 && sum > 2 ? sum : 1;
}
"""


def observed(source, flags=(), groups=2, **asked):
    job = rig.job(source, {"y": np.zeros(4096, "u4")}, groups=groups, flags=flags)
    return rig.simulate(replace(job, observe=ObservationRequest(**asked)))


@pytest.mark.parametrize("flags", [(), ("-O0", "-g2")])
def test_coverage_counts_the_threads_at_each_line_and_way(flags):
    coverage = observed(BRANCHING, flags, coverage=True).observations.coverage
    lines = {line.number: count for line, count in coverage.lines.items()}
    assert {number for number, count in lines.items() if not count} <= {4, 20, 21}
    expected = {4: 0, 9: 8, 10: 1, 13: 25, 14: 5, 15: 20, 18: 1, 20: 0, 23: 7}
    assert {number: lines[number] for number in expected} == expected
    ways = {}
    for way, count in sorted(coverage.ways.items()):
        ways.setdefault(way.line.number, []).append(count)
    # The two inlined copies of line 3 are one branch, and line 23 holds two.
    assert ways == {
        3: [0, 14],
        9: [1, 7],
        12: [25, 2],
        13: [5, 20],
        17: [1, 0, 6],
        23: [5, 2, 5, 2],
    }


def test_unrolled_and_inlined_copies_of_a_branch_count_as_one():
    declarations = """RWStructuredBuffer<uint> y;
uint f(uint a) {
    return a > 1 ? a : y[1];
}"""
    body = """[ForceUnroll] for (uint k = 0; k < 3; k++) {
    if (f(i) > k && f(k) > 1 ? y[2] > 0 : y[3] > 0)
        y[100 + i] = i > k ? y[4] : y[5];
}
y[100 + i] = f(i);"""
    ways = observed(rig.kernel(declarations, body), coverage=True).observations.coverage.ways
    assert Counter(way.line.number for way in ways) == {3: 2, 9: 6, 10: 2}


def test_a_kernel_that_never_ran_has_the_same_lines_and_ways():
    ran, program = observed(BRANCHING, coverage=True).observations.coverage, rig.program(BRANCHING)
    idle = SourceMap.of(program.code_with_lines, "\0", program.source.unit.path_of).coverage({}, {})
    assert (idle.lines.keys(), idle.ways.keys()) == (ran.lines.keys(), ran.ways.keys())
    assert ran.reached() and not idle.reached()


def test_a_request_holds_for_one_run():
    observed(BRANCHING, coverage=True)
    assert observed(BRANCHING).observations.coverage is None


def test_printf_gives_the_line_the_thread_and_each_conversion():
    body = r"""
        float never;
        if (i == 65) {
            printf("%u %d %04x %.2f%%\n", i, -int(i), i, 0.5 * i);
            printf("%v2f|%lu|%d|%f|%u", float2(i, 1), uint64_t(i) << 32, 1.5, never);
        }"""
    printed = observed(rig.kernel("", body)).observations.printed
    assert [line.partition(".slang:")[2] for line in printed.splitlines()] == [
        "8: thread 1 of workgroup 1: 65 -65 0041 32.50%",
        "9: thread 1 of workgroup 1: 65.000000, 1.000000|279172874240|1.5|<undefined>|%u",
    ]


def test_printf_is_bounded():
    source = rig.kernel("", 'printf("%u", i);')
    *kept, last = observed(source, groups=1000).observations.printed.splitlines()
    assert len(kept) == MOST_MESSAGES
    assert last == "[printf was called 64,000 times; 63,800 are left out]"


def test_an_assertion_fails_at_the_callers_line_unless_it_holds_or_is_turned_off():
    source = rig.kernel("import assertions;", "assert(i < 200);\nassert(i < 70);")
    (finding,) = observed(source).findings
    assert (finding.kind, finding.location.line) == ("assertion", 6)
    assert finding.message == "an assertion fails in thread 6 of workgroup 1 (and 57 more like it)"
    assert observed(source, groups=1).findings == ()
    assert observed(source, ("-DNDEBUG",)).findings == ()


def test_an_assertion_may_say_more():
    source = rig.kernel("", 'if (i == 3) printf("assertion failed: i is %u", i);')
    (finding,) = observed(source).findings
    assert finding.message == "an assertion fails in thread 3 of workgroup 0: i is 3"


def test_a_trace_shows_a_variable_that_was_never_set():
    body = "float some[2];\nsome[1] = 1;\ny[i] = some[i & 1] + 2;"
    source, cell = rig.kernel("RWStructuredBuffer<float> y;", body), Cell("y[2]", "y", 8, 4)
    stores = observed(source, ("-O0", "-g2"), cells=(cell,)).observations.stores
    why = WhyRequest(tuple(stores.items()), 20)
    (trace,) = observed(source, ("-O0", "-g2"), why=why).observations.traces
    assert trace[0].text == "y[2] = undefined, stored by thread 2 of workgroup 0"
    assert "some[0] = undefined, never set" in [line.text for line in trace]


def test_abort_stops_the_run_and_what_was_printed_is_kept():
    body = 'if (i == 0) printf("before");\nif (i == 66) abort("no %u", i);\ny[i] = 1;'
    outcome = observed(rig.kernel("RWStructuredBuffer<uint> y;", body))
    (finding,) = outcome.findings
    assert (finding.kind, finding.location.line) == ("assertion", 6)
    assert finding.message == "thread 2 of workgroup 1 aborts: no 66"
    assert not outcome.buffers and outcome.observations.printed.endswith(": before\n")
