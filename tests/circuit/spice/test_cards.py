"""Cards and clauses that change a netlist's answer, against ngspice."""

import math
import random
import re
import shutil
import subprocess

import pytest

import neurodyn as nd


def netlist(cards):
    return "Title\nI1 0 o 1\n" + cards.replace("|", "\n") + "\n"


def ours(text, **parts):
    return nd.operating_point(nd.Circuit(text, parts)).voltages["o"]


@pytest.fixture
def theirs(tmp_path):
    if not shutil.which("ngspice"):
        pytest.skip("ngspice is not installed")

    def run(text):
        last = "op\nprint v(o)\n.endc\n"
        text = text.replace(".endc\n", last) if ".control" in text else f"{text}.control\n{last}"
        (tmp_path / "t.cir").write_text(text + ".end\n")
        done = subprocess.run(
            ["ngspice", "-b", "t.cir"], cwd=tmp_path, capture_output=True, text=True
        )
        return float(re.search(r"v\(o\) = (\S+)", done.stdout)[1])

    return run


LEG = ".subckt s a {}|R1 a 0 {{r}}|.ends|X1 o s {}".format


@pytest.mark.parametrize(
    "cards",
    [
        "R1 o 0 1 tc1=0.01 tc2=1e-4|.temp 127",
        "R1 o 0 1 tc=0.01 1e-4|.options reltol=1e-6 temp=127 tnom=7",
        "R1 o 0 1 tc1=0.01 temp=0|.temp 127",
        "R1 o 0 1 tc1=0.01 dtemp=10 scale=2 m=3|.temp=127|.options temp=37",
        "R1 o 0 2 m=2 tc1=0.01|.temp 127|.control|alter r1=3|.endc",
        "R1 o 0 1|.control|alter @r1[resistance] = 3k|alter i1 dc 2|.endc",
        "R1 o 0 1 tc1=0.01|.temp 37|.control|option temp=127|.endc",
        ".param r=1|R1 o 0 {r}|.control|alterparam r=4|.endc",
        ".param r=1|R1 o 0 {r}|.control|alter i1 2|alterparam r=4|reset|.endc",
        "R1 o 0 1|I2 0 o DC 2 AC 1 PULSE(5 7 1m) DISTOF1 0.1 m=3",
        "G1 o 0 o 0 1 m=4|B1 o 0 I=V(o) m=2",
        ".subckt s a|R1 a 0 8|I1 0 a 2|G1 a 0 a 0 3|.ends|X1 o s m=4",
        ".param m=3|.subckt s a|R1 a 0 {8*m}|.ends|X1 o s m=2",
        "R1 o 0 {int(2.7)*pwr(-2,3)} tc1=0.01|.options temp=70,tnom=20|.nodeset all=.5",
        ".subckt s a m=1|R1 a 0 {8*m}|.ends|X1 o s m=4",
        ".param r=5|" + LEG("r={2*r}", ""),
        ".param r=5|" + LEG("r=7", "r={r}"),
        ".param p=5|" + LEG("p=7 r=1", "r={p}"),
        ".param p=5|" + LEG("r=1 p=7", "r={p} p=3"),
        ".param p=5|" + LEG("r=1 p=7", "r={p} p={p-2}"),
        ".param p=5 r=2|" + LEG("p=7 r=1", "r={p} p={r}"),
        ".param r=5|.subckt s a|.param r={2*r}|R1 a 0 r={r}|.ends|X1 o s",
        ".param p=5|.subckt t a|R1 a 0 {p}|.ends|.subckt s a p=7|X2 a t|.ends|X1 o s",
    ],
)
def test_the_operating_point_is_ngspices(theirs, cards):
    assert ours(netlist(cards)) == pytest.approx(theirs(netlist(cards)), rel=1e-5)


@pytest.mark.parametrize("seed", range(25))
def test_parameters_are_scoped_as_in_ngspice(theirs, seed):
    rng, names = random.Random(seed), ["p", "q", "r"]

    def assignments(own):
        """A formula names only itself or an earlier name, so that none is circular."""
        formulas = (
            f"{k}={{{rng.randint(2, 9)}+{rng.choice(names[: names.index(k) + 1])}}}" for k in own
        )
        return " ".join(formulas)

    outer, inner = (rng.sample(names, rng.randint(1, 3)) for _ in range(2))
    text = netlist(
        f".param p=2 q=3 r=5|.subckt inner a {assignments(inner)}|R1 a 0 {{p+10*q+100*r}}|.ends|"
        f".subckt outer a {assignments(outer)}|X2 a inner {assignments(inner[1:])}|.ends|"
        f"X1 o outer {assignments(outer[1:])}"
    )
    assert ours(text) == pytest.approx(theirs(text), rel=1e-6)


@pytest.mark.parametrize(
    ("cards", "volts"),
    [
        (".subckt t a|R1 a 0 48 m=2|.ends|.subckt s a|X2 a t m=3|.ends|X1 o s m=4", 2),
        (".subckt s a|R1 a $G_low 1|.ends|X1 o s|V1 $g_low 0 2", 3),
        (".subckt s a|R1 a 0 {ohms}|.ends|X1 o s Ohms=4", 4),
        ("R1 o 0 2 * the load|V1 n 0 DC 1 * unused", 2),
        (".step param load list 3 4|R1 o 0 {load}", 3),
    ],
)
def test_what_ltspice_and_people_mean(cards, volts):
    assert ours(netlist(cards)) == pytest.approx(volts)


def test_a_changed_part_keeps_its_copies_and_drift():
    text = netlist(".subckt s a|R1 a 0 8 tc1=0.01|.ends|X1 o s m=4|.temp 127")
    assert ours(text, **{"X1.R1": 6}) == pytest.approx(3)


def test_a_library_may_be_included_twice(tmp_path):
    (tmp_path / "l.sub").write_text(".subckt s a\nR1 a 0 2\n.ends\n")
    (tmp_path / "n.cir").write_text(netlist("X1 o s|.lib l.sub|.inc l.sub"))
    assert ours(tmp_path / "n.cir") == pytest.approx(2)


def test_nodeset_starts_runs_and_trials_under_uic():
    circuit = nd.Circuit("Discharge\nR1 o 0 1k\nC1 o 0 1u\n.nodeset V(o)=3\n.tran 1u 2m uic\n")
    assert nd.simulate(circuit, times=[1e-3])["o"][0] == pytest.approx(3 / math.e)
    window = nd.Window("o", "1ms", min=1.09, max=1.12)
    assert nd.tolerance(circuit, parts={"R1": "0.1%"}, require=[window], trials=8).share == 1


def test_dc_values_serve_the_operating_point_and_waveforms_the_transient():
    circuit = nd.Circuit(
        "Stage\nVcc top 0 5\nV1 s 0 DC 0.5 AC 1 PULSE(0.1 1 1m)\nB1 a 0 V=tanh(4*V(s))+V(top)\n"
        "R1 a out 1k\nC1 out 0 1u\n"
    )
    assert nd.simulate(circuit, times=[1e-4])["out"][0] == pytest.approx(5 + math.tanh(0.4))
    response = nd.response(circuit)
    assert (response.source, response.figures["dc_gain"]) == (
        "v1",
        pytest.approx(4 / math.cosh(2) ** 2),
    )
    assert "v1 at 0.5" in str(response)


def test_step_param_steps_the_parameter_and_step_the_part(cli):
    for step, volts in ("param R1", [2, 6]), ("R1", [2, 4]):
        with open("n.cir", "w") as file:
            file.write(
                netlist(f".param R1=1|R1 o n {{R1}}|R2 n 0 {{R1}}|.step {step} list 1 3|.tran 1 2")
            )
        found = nd.run("n.cir")["sweep"].numbers["operating_point.voltages.o"]
        assert found == pytest.approx(volts)


@pytest.mark.parametrize(
    ("cards", "words"),
    [
        ("R1 o 0 1|C1 o 0 1e-7F", "1e-7F is read as 1e-22"),
        (".param c=0.1f|R1 o 0 1|C1 o 0 {2*c}", "0.1f is read as 1e-16"),
        ("R1 o 0 1|V1 n 0 SIN(0 1 1MHz)", "1MHz is read as 0.001"),
        ("R1 o 0 {2*1Mohm}", "1Mohm is read as 0.001"),
        ("R1 o 0 1|C1 o 0 1u IC=2", "IC= .*needs uic"),
        ("R1 o 0 1|.subckt spare a|R1 a 0 1|.ends", "No part uses the subcircuit spare"),
        (
            "R1 o 0 1|.control|tran 1 2|alter r1 5|tran 1 2|.endc",
            "Not run from .control: alter and tran",
        ),
        (".param p=5|" + LEG("p=7 r=1", "r={p}"), "r of X1 takes a name from inside"),
    ],
)
def test_notices(cards, words):
    assert re.search(words, str(nd.operating_point(nd.Circuit(netlist(cards)))))


def test_plain_suffixes_need_no_notice():
    text = netlist("R1 o 0 1Meg|R2 o 0 2MEG|C1 o 0 10fF|C2 o 0 1uF|C3 o 0 5f|.tran 1m 2ms")
    assert not nd.Circuit(text).deck.notes


@pytest.mark.parametrize(
    "cards",
    [
        "R1 o 0 1|.control|foreach r 1 2|alter r1 $r|tran 1 2|end|.endc",
        "R1 o 0 1|.control|alter r9 2|.endc",
        "R1 o 0 1|.control|alter @i1[pulse] = [ 0 1 ]|.endc",
        "R1 o 0 1 tc1=0.01|.temp 0 50",
        "R1 o 0 1 ac=0",
    ],
)
def test_what_would_change_the_answer_and_cannot_be_obeyed_is_refused(cards):
    with pytest.raises(nd.InputError, match=r"line \d"):
        nd.Circuit(netlist(cards))


BELOW = "\nR1 in out 1k\nR2 out 0 1k\nV9 in 0 1\n.subckt s a b\nR1 a b 1\n.ends\n"


@pytest.mark.parametrize(
    "line",
    [
        "Vin in 0 1",
        "Rload out 0 {r}  ; load",
        "Cf in out 1n",
        "Xa in out s",
        "Iin 0 out SIN(0 1 1k)",
        "Lx in out 1m",
        ".options temp=50",
    ],
)
def test_a_card_on_line_one_is_refused(line):
    with pytest.raises(nd.InputError, match="line 1.*title"):
        nd.Circuit(line + BELOW + ".param r=1\n")


@pytest.mark.parametrize(
    "line",
    [
        "Charging in 1 ms",
        "RC in out test",
        "Voltage divider by 2",
        "* R1 in 0 1",
        "",
        "Lab 3 part 2",
        ".title Vin in 0 1",
    ],
)
def test_a_title_is_a_title(line):
    assert len(nd.Circuit(line + BELOW).deck.parts) == 3
