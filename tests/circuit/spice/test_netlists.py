"""Reading netlists as tools and people write them."""

import math
import random

import numpy as np
import pytest

import neurodyn as nd
from neurodyn.core.quantities import parse_quantity, parse_spice_number, spice_number


def volts(*cards, node="out", time=0.0, **parts):
    return nd.simulate(nd.Circuit("\n".join(["title", *cards]), parts), times=[time])[node][0]


@pytest.mark.parametrize(
    ("text", "value"),
    {
        **{"1M": 1e-3, "1meg": 1e6, "2MegOhm": 2e6, "1F": 1e-15, "1mil": 25.4e-6, "4k7": 4700},
        **{"4R7": 4.7, "0.47µF": 0.47e-6, "1μ": 1e-6, "10kΩ": 1e4, "1e3k": 1e6, "5V": 5},
    }.items(),
)
def test_values(text, value):
    assert parse_spice_number(text) == value
    assert parse_spice_number(spice_number(value)) == value


@pytest.mark.parametrize("text", ["1M", "1F", "4,7k", "1 parsec"])
def test_values_outside_netlists_are_refused_when_ambiguous(text):
    with pytest.raises(ValueError, match=r"ambiguous|not a number|unknown unit"):
        parse_quantity(text)


@pytest.mark.parametrize("x", [-2, -0.3, 0.4, 3])
@pytest.mark.parametrize(
    ("expression", "function"),
    [
        ("2*V(in)/4 - -1 + 2^3*1m", lambda x: x / 2 + 1.008),
        ("limit(2*V(in), -1, 0.5)", lambda x: min(max(2 * x, -1), 0.5)),
        ("min(max(V(in),0),1)", lambda x: min(max(x, 0), 1)),
        ("max(min(V(in),0),1)", lambda x: 1),
        ("max(V(in), -2*V(in)) + abs(V(in,gnd))", lambda x: max(x, -2 * x) + abs(x)),
        ("{k}*atan(tanh(V(in))*k)", lambda x: 3 * math.atan(3 * math.tanh(x))),
    ],
)
def test_expressions(expression, function, x):
    cards = [f"V1 in 0 {x}", ".param k=7", ".param k = {j + 1} j=2"]
    assert volts(*cards, f"B1 out 0 V={expression}") == pytest.approx(function(x))
    assert volts(*cards, f"E1 out 0 VALUE={{{expression}}}") == pytest.approx(function(x))


@pytest.mark.parametrize(
    ("source", "time", "value"),
    [
        ("PULSE(0 1)", 0.5e-3, 0.5),
        ("PULSE(0 1 0 1m 1m)", 9, 1),
        ("PULSE(0,1,0,1m,1m,1m,10m,2)", 11.5e-3, 1),
        ("PULSE(0 1 0 1m 1m 1m 10m 2)", 21.5e-3, 0),
        ("DC 5 AC 1 0 SINE 1 2 250", 1e-3, 3),
        ("PWL(1m,2 2m,4)", 0, 2),
        ("AC 1", 0, 0),
    ],
)
def test_waveforms(source, time, value):
    assert volts(f"V1 out 0 {source}", ".tran 1m 10", time=time) == pytest.approx(value)


def test_subcircuits_comments_and_overrides():
    cards = [
        "V1 /IN GND 6 ; supply",
        "X1 /in Net-(R1-Pad2) half params: r=2k $ two",
        "* a comment between",
        "+ extra = 0",
        "r Net-(R1-Pad2) out 0 // a short",
        ".subckt half a b params: r=1k extra=1",
        "R1 a b {r}",
        "R2 b 0 'low + extra'",
        ".ends",
        ".control",
        "shell anything",
        ".endc",
        ".param low=1k",
    ]
    assert volts(*cards) == pytest.approx(2)
    assert volts(*cards, LOW="4k") == pytest.approx(4)
    assert volts(*cards, **{"X1.R1": "1k", "V1": 1}) == pytest.approx(0.5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_includes_resolve_against_their_own_file(tmp_path, encoding):
    (tmp_path / "lib").mkdir()
    (tmp_path / "a.cir").write_text('t\n.include "lib/b c.inc"\nI1 0 out 2µ\n.end\n', encoding)
    (tmp_path / "lib/b c.inc").write_text(".inc d.inc\n")
    (tmp_path / "lib/d.inc").write_text("R1 out 0 1meg\n")
    assert nd.operating_point(nd.Circuit(tmp_path / "a.cir")).voltages == pytest.approx({"out": 2})
    (tmp_path / "lib/d.inc").write_text(".inc ../a.cir\n")
    with pytest.raises(nd.InputError, match=r"d.inc, line 1.*itself"):
        nd.Circuit(tmp_path / "a.cir")


BOMB = [
    f".subckt s{k} a\n" + "".join(f"X{j} a s{k + 1}\n" for j in range(10)) + ".ends"
    for k in range(12)
]


@pytest.mark.parametrize(
    ("cards", "message"),
    [
        (["K1 L1 L2 0.9"], "line 3: K1 is a coupling"),
        (["R2 a 0 4,7k"], "line 3: R2 .*4,7k"),
        (["R2 a 0 4 k"], "line 3: R2 .*no space"),
        (["V2 b 0 PULSE(0 1 0,5m)"], "line 3: V2 .*ambiguous"),
        (["R2 p q 1k"], "line 3: R2 is on p and q"),
        (["E1 b 0 a 0 2", "V2 b a 1"], "line 4: V2 closes a loop .*E1"),
        (["B1 b 0 V=floor(V(a))"], "line 3: B1 .*rounds a voltage"),
        (["B1 b 0 V=__import__(1)"], "line 3: B1 .*not supported"),
        (["B1 b 0 V=V(nowhere)"], "line 3: B1 .*nowhere"),
        (["B1 b 0 V=2*tanh(V(c))", "C1 b c 1n", "R2 c 0 1k"], "loop through b .*several.*pole"),
        (["E1 b 0 b 0 1"], "line 3: E1 is on b"),
        (["B1 b 0 V=" + "(" * 999], "nests"),
        ([".param p={q} q={p}", "R2 a 0 {p}"], "line 3: .*itself"),
        ([".subckt s a", "X1 a s", ".ends", "X1 a s"], "line 4: X1 .*inside itself"),
        ([".subckt s a gain=1", "R1 a 0 1", ".ends", "X1 a s gian=2"], "line 6: X1 .*'gain'"),
        ([*BOMB, ".subckt s12 a", "R1 a 0 1", ".ends", "X1 a s0"], "500,000 parts"),
        ([".ic V(b)=1"], "line 3: .ic names 'b'"),
        (["v1 b 0 1"], "line 3: v1 .*line 2"),
    ],
)
def test_refusals_name_line_and_cause(cards, message):
    with pytest.raises(nd.InputError, match=message):
        nd.Circuit("\n".join(["title", "V1 a 0 1", *cards]))


def test_a_part_on_the_title_line_is_not_dropped_in_silence():
    with pytest.raises(nd.InputError, match="line 1: R9 .*title"):
        nd.Circuit("R9 a 0 1k\nV1 a 0 1\n")


def mutate(text, rng):
    pieces = [
        *"(){}',=+-*/^.;$ \n0",
        "1e999",
        "0 ",
        "tanh(",
        "V(",
        ".ends",
        ".subckt ",
        "meg",
        "\n+",
        "X",
    ]
    for _ in range(rng.randint(1, 4)):
        at, lines = rng.randrange(len(text)), text.split("\n")
        inserted = rng.choice([*pieces, "", "", rng.choice(lines) + "\n", rng.choice(text.split())])
        text = text[:at] + inserted + text[at + rng.choice([0, 0, 1, 3, 9]) :]
    return text + "\n"


FUZZED = """title
.param k={2*j} j=1.5
.subckt amp p n o params: g=10
G1 0 x p n 1m
R1 x 0 {g/1m}
C1 x 0 1n IC=0.1
B1 o 0 V=limit(V(x),-k,k)+0.1*tanh(V(p,n))
.ends
V1 in 0 DC 1 PULSE(0 1 1u 1u 1u 1m 3m)
I1 0 b SIN(0 1u 1k)
X1 in b out amp g=5
R2 out2 b 4k7
E1 out2 0 out 0 2
C2 b 0 10n
V2 c 0 PWL(0 0 1m 1)
.ic V(b)=0.1
.step param j list 1 2
.tran 1u 2m uic
"""


@pytest.mark.parametrize("seed", range(8))
def test_a_damaged_netlist_is_read_or_refused_and_never_crashes(seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(100):
        try:
            flow = nd.Circuit(mutate(FUZZED, rng)).system()
            outcomes.add(bool(np.isfinite(flow(0.0, np.zeros(flow.size))).all()))
        except nd.InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_a_call_of_no_subcircuit_is_refused(tmp_path):
    (tmp_path / "x.cir").write_text("t\nR1 a 0 1k\nXa=1\n.end\n")
    with pytest.raises(nd.InputError, match="calls nothing"):
        nd.Circuit(tmp_path / "x.cir")
