"""Every analysis on circuits that must be solved for, against closed forms and SciPy."""

import numpy as np
import pytest
from scipy.optimize import brentq

import neurodyn as nd
from benchmarks.devices import BOYLE
from neurodyn.core.expressions.lowering import table_of
from neurodyn.core.expressions.slopes import Slopes
from neurodyn.core.expressions.sums import Sum, of, unit
from neurodyn.core.forms.operations import OPERATIONS
from neurodyn.core.systems.scales import scales_of
from neurodyn.solvers.driven import Passage

VOLTS = 1.38064852e-23 * 300.15 / 1.6021766208e-19
LATCH = """A neuron whose load is a pair of diodes: C v' = (gain - 1) v/R - 2 IS sinh(v/VT)
.param gain=3
E1 o 0 v 0 {gain}
R1 o v 10k
C1 v 0 10n IC=0.1
D1 v 0 d
D2 0 v d
.model d D(IS=1e-13)
.meas tran half WHEN V(v)=0.2
.tran 1u 2m uic
"""
LEVEL = brentq(lambda v: 2e-4 * v - 2e-13 * np.sinh(v / VOLTS), 0.1, 1)
AMPLIFIER = f"{BOYLE}\nVp vp 0 15\nVn vn 0 -15\n"


@pytest.mark.parametrize("name", OPERATIONS)
def test_symbolic_slopes_are_those_of_the_table(name):
    operation, rows = OPERATIONS[name], np.array([[0.3, 1.0], [0.8, 1.0], [1e-6, 1.0]])
    partner = (
        unit("linear", Sum(1.5) if name == "power" else of("w")) if operation.by_partner else None
    )
    slopes = Slopes().by_variables(of(unit(name, of("z") * 2, partner)))
    found = table_of([slopes.get("z", Sum())], ["z", "w"]).read(0.0, rows)[:, 0]
    others = [1.5 if name == "power" else 1.0] * bool(partner)
    assert found == pytest.approx(2 * operation.slope(2 * rows[:, 0], *others), rel=1e-9)


def test_basins_and_equilibria():
    found = nd.basins(nd.Circuit(LATCH), grid=40, bounds=[-5, 5])
    assert sorted(one.states[0, 0] for one in found.attractors) == pytest.approx([-LEVEL, LEVEL])
    assert [one.fraction for one in found.attractors] == [0.5, 0.5]
    points = nd.equilibria(nd.Circuit(LATCH)).points
    assert [point.stable for point in points] == [True, True, False]
    assert points[2].eigenvalues == pytest.approx([2e4])


@pytest.mark.slow
def test_a_pitchfork_along_a_parameter():
    [event] = nd.bifurcation(nd.Circuit(LATCH), parameter="parts.gain", range=[0.5, 1.5]).events
    assert event.value == pytest.approx(1, abs=1e-5)


def test_the_yield_of_a_device_parameter():
    """The level falls as IS rises, so it stays above that at 1.2 IS in 70% of the trials."""
    least = brentq(lambda v: 2e-4 * v - 1.2e-13 * np.exp(v / VOLTS), 0.1, 1)
    study = nd.tolerance(
        nd.Circuit(LATCH), parts={"D1.IS": "50%"}, require=[nd.Window("v", min=least)]
    )
    draws = study.sample.draws(1000)[0]
    assert np.array_equal(study.records["outcome"] == 0, draws < 0.4)


def test_a_required_measurement():
    """The diodes are still off at 0.2 V, which takes RC·ln(2)/2."""
    require = [{"measure": "half", "max": 1.05 * 1e-4 * np.log(2) / 2}]
    study = nd.tolerance(nd.Circuit(LATCH), parts={"C1": "10%"}, require=require, trials=200)
    assert np.array_equal(study.records["outcome"] == 0, study.sample.draws(200)[0] < 0.5)


def test_a_trial_is_the_netlist_that_it_writes(ngspice):
    parts = {"R*": "10%", "D*.N": "5%"}
    study = nd.tolerance(
        nd.Circuit(LATCH),
        parts=parts,
        temperature=[0, 80],
        require=[nd.Window("v", min=0)],
        trials=4,
    )
    for trial in range(4):
        level = study.records["margin"][trial] * study.bench.circuit.rail
        assert ngspice(study.netlist(trial))[1]["v"][-1] == pytest.approx(level, abs=2e-5)
        assert nd.simulate(nd.Circuit(study.netlist(trial)))["v"][-1] == pytest.approx(
            level, abs=2e-5
        )


def test_the_response_behind_a_coupling_capacitor():
    cards = "I1 0 b 1m\nD1 b 0 d\nV1 a 0 AC 1\nC1 a b 1u\n.model d D(TT=10u)"
    found = nd.response(
        nd.Circuit(f"t\n{cards}"), source="V1", output="b", frequencies=[100, 1e4, 1e6]
    )
    s = 2j * np.pi * found.frequencies
    assert found.gain == pytest.approx(
        s * 1e-6 / (s * 1e-6 + 1e-3 / VOLTS * (1 + s * 1e-5)), rel=1e-6
    )


def test_a_tank_keeps_its_energy_and_gives_its_current():
    run = nd.simulate(nd.Circuit("t\nL1 a 0 1m\nC1 a 0 1u IC=1\n.tran 1u 2m uic"), times=[2e-3])
    turned = 2e-3 / 1e-9**0.5
    assert [*run["a"], *run["i(l1)"] * 1e3**0.5] == pytest.approx(
        [np.cos(turned), np.sin(turned)], abs=1e-6
    )


def test_the_poles_of_coils_in_series():
    point = nd.operating_point(nd.Circuit("t\nV1 a 0 1\nL1 a b 1m\nL2 b c 3m\nR1 c 0 40"))
    assert point.poles == pytest.approx([-1e4])


def test_a_tiny_signal_on_a_large_bias():
    cards = "V1 p 0 10\nV2 a p SIN(0 10u 1k)\nVs a b 0\nR1 b c 1k\nC1 c 0 100n\nH1 h 0 Vs 1"
    run = nd.simulate(nd.Circuit(f"t\n{cards}"), times=[4.9e-3, 5.1e-3])
    wave = 1e-5 * np.imag(np.exp(2e3j * np.pi * run.times) / (1 + 0.2j * np.pi))
    assert run["c"] - 10 == pytest.approx(wave, abs=1e-9)


def test_a_brief_window_is_not_stepped_over():
    cards = (
        "V1 a 0 PWL(0 0 1 1)\nB1 0 b I=u(1u-abs(V(a)-0.6137))*(time>0)\nC1 b 0 1u\n.tran 1m 1 uic"
    )
    assert nd.simulate(nd.Circuit(f"t\n{cards}"))["b"][-1] == pytest.approx(2, rel=1e-4)


@pytest.mark.parametrize(
    "cards",
    [
        "V1 a 0 SIN(0 3 1k)\nR1 a p 1k\nR2 p o 10k\nB1 o 0 V=10*tanh(1e4*V(p))",
        "V1 a 0 SIN(2 3 1k)\nR1 a p 10\nR2 p o 10k\nB1 o 0 V=max(min(1e5*V(p),10),-10)",
        "V1 p 0 5\nR1 p a 1k\nR2 p b 2k\nR3 a x 10k\nR4 b y 10k\nQ1 a y 0 q\nQ2 b x 0 q\n.model q NPN",
    ],
    ids=["wide", "narrow", "flip-flop"],
)
def test_a_loop_with_no_lag_and_several_solutions_is_refused(cards):
    with pytest.raises(nd.InputError, match=r"loop through .* several solutions.*pole"):
        nd.simulate(nd.Circuit(f"t\n{cards}\n.tran 1u 2m"))


def test_a_loop_with_one_solution_runs():
    cards = "V1 a 0 SIN(0 2 1k)\nR1 a n 10k\nR2 n o 100k\nB1 o 0 V=max(min(-1e5*V(n),13),-13)"
    run = nd.simulate(nd.Circuit(f"t\n{cards}"), times=np.linspace(0, 1e-3, 41))
    assert run["o"] == pytest.approx(np.clip(-10 / (1 + 11e-5) * run["a"], -13, 13), abs=1e-6)


def test_failure_names_the_node_and_the_time():
    cards = (
        "V1 a 0 PWL(0 1 2m -1)\nB1 b 0 V=sqrt(V(a))\nD1 b c d\nR1 c 0 1k\n.model d D\n.tran 1u 2m"
    )
    with pytest.raises(nd.SolverError, match=r"converge at [bc], at t = 1 ms"):
        nd.simulate(nd.Circuit(f"t\n{cards}"))


def test_an_amplifier_with_supply_pins_slews_and_clips(gap):
    cards = (
        "V1 a 0 PULSE(0 2 10u 0.1u 0.1u 30u 1)\nR1 a m 10k\nR2 m o 100k\nX1 0 m vp vn o amplifier"
    )
    assert gap(AMPLIFIER + cards, 80e-6) < 1e-4


def test_the_inner_states_of_an_amplifier_follow_a_start():
    circuit = nd.Circuit(f"t\n{AMPLIFIER}R1 m o 1meg\nC1 m o 1n\nX1 0 m vp vn o amplifier")
    assert circuit.system().given_names == ("v(m,o)",)
    assert nd.simulate(circuit, [5], times=[0])["o"] == pytest.approx(-5, abs=1e-3)


@pytest.mark.slow
def test_a_board_on_a_makers_model(tmp_path, ngspice):
    (tmp_path / "amp.lib").write_text(
        f"* two models\n.subckt other a b c d e\nR1 a b 1\n.ends\n{BOYLE}\n"
    )
    net = nd.Continuous([[0, 2], [2, 0]], "clip")
    with pytest.raises(nd.InputError, match="several op-amps"):
        nd.hardware(net, amplifier=tmp_path / "amp.lib")
    choice = {"file": tmp_path / "amp.lib", "subcircuit": "amplifier"}
    board = nd.hardware(
        net, topology="opamp", amplifier=choice, start=[0.3, -0.1], until=3, samples=0
    )
    times, theirs = ngspice(board.circuit().text)
    run = nd.simulate(board.circuit(), times=[1e-3])
    assert run["out2"] == pytest.approx(np.interp(1e-3, times, theirs["out2"]), abs=1e-3)
    ideal = nd.simulate(net, [0.3, -0.1], times=[1]).final
    assert nd.simulate(board, times=[1]).states[0, :2] == pytest.approx(ideal, abs=5e-3)
    assert len(nd.basins(board, samples=40).attractors) == 2
    study = nd.tolerance(board, parts={"R*": "1%"}, require=[nd.Window("x2", min=0.5)], trials=32)
    assert study.share == 1


@pytest.mark.parametrize(("volts", "ohms"), [(325, 1e6), (5000, 3e5)])
def test_a_peak_rectifier_conducts_at_every_crest(volts, ohms):
    cards = f"V1 a 0 SIN(0 {volts} 50)\nD1 a b d\nC1 b 0 100u\nR1 b 0 {ohms}\n.model d D"
    run = nd.simulate(nd.Circuit(f"t\n{cards}\n.meas tran ripple PP V(b) FROM=.5 TO=1\n.tran 1m 1"))
    assert run.measurements["ripple"] == pytest.approx(volts / 50 / ohms / 100e-6, rel=0.02)


@pytest.mark.parametrize("threshold", [4.99, 4.9999])
def test_a_switch_closes_at_every_crest(threshold):
    cards = "V1 a 0 SIN(0 5 50)\nV2 p 0 5\nS1 p b a 0 s\nR1 b c 9999\nC1 c 0 1u\n.tran 1m 0.1 uic"
    run = nd.simulate(nd.Circuit(f"t\n{cards}\n.model s SW(VT={threshold} RON=1 ROFF=1e14)"))
    closed = 5 * np.arccos(threshold / 5) / (50 * np.pi)
    assert run["c"][-1] == pytest.approx(5 * -np.expm1(-closed / 0.01), rel=1e-4)


def test_a_quick_oscillation_grows_during_a_slow_ramp():
    """The tank's damping turns negative half way, and the cubic then holds van der Pol's amplitude."""
    cards = (
        "V1 a 0 PWL(0 -1 2m 1)\nR1 a b 100k\nL1 b 0 100u\nC1 b 0 1n\nD1 0 a d\n.model d D(N=10)\n"
        "B1 b 0 I=10u*V(b)*(-1-20*V(a)+20*V(b)*V(b))\n.meas tran top MAX V(b) FROM=1.99m TO=2m"
    )
    circuit = nd.Circuit(f"t\n{cards}\n.tran 1u 2m")
    assert nd.simulate(circuit).measurements["top"] == pytest.approx(np.sqrt(4 / 3), rel=0.02)
    wanted = [nd.Measured("top", min=1.1, max=1.2)]
    assert nd.tolerance(circuit, parts={"C1": "5%"}, require=wanted, trials=8).share == 1


def test_a_condition_may_test_the_time():
    cards = "B1 a 0 V=if(time>1m && time<3m,5,0)\nR1 a b 1k\nC1 b 0 1u\n.tran 1u 4m"
    end = nd.simulate(nd.Circuit(f"t\n{cards}"))["b"][-1]
    assert end == pytest.approx(5 * (np.exp(-1) - np.exp(-3)), rel=1e-6)


QUICK_DIODE = ".model d D(IS=2.5n RS=0.6 N=1.75 CJO=4p M=0.4 TT=20n)"


def test_stiff_junctions_do_not_split_a_fixed_point():
    cards = (
        "V1 p 0 5\nR1 p a 1k\nR2 p b 1k\nR3 a y 10k\nR4 b x 10k\nQ1 a x 0 q\nQ2 b y 0 q\nC1 a 0 1n\n"
        "C2 b 0 1n\n.model q NPN(IS=10f VAF=100 BF=10.2 CJC=4p CJE=8p RB=20 RC=0.1 RE=0.1 TR=250n TF=350p)"
    )
    [only] = nd.basins(nd.Circuit(f"t\n{cards}"), samples=30).attractors
    assert only.fraction == 1


def test_stiff_junctions_do_not_hide_a_cycle():
    cards = (
        "E1 o 0 p n 1e5\nR1 o a 10k\nC1 a p 16n\nR2 p 0 10k\nC2 p 0 16n\nR3 n 0 10k\nR4 n m 15k\n"
        f"R5 m o 7k\nD1 m o d\nD2 o m d\n{QUICK_DIODE}"
    )
    [only] = nd.basins(nd.Circuit(f"Wien bridge\n{cards}"), samples=3).attractors
    assert only.period == pytest.approx(2 * np.pi * 10e3 * 16e-9, rel=0.01)


def test_a_driven_rectifier_ends_where_a_long_run_does():
    cards = "V1 a b SIN(0 17 50)\nD1 a o d\nD2 b o d\nD3 0 a d\nD4 0 b d\nC1 o 0 1m\nR1 o 0 100"
    circuit = nd.Circuit(f"t\n{cards}\n{QUICK_DIODE}\n.tran 1m 0.2")
    [only] = nd.basins(circuit, samples=2).attractors
    assert only.states[0, 0] == pytest.approx(nd.simulate(circuit)["o"][-1], rel=1e-5)


def test_a_trials_netlist_measures_the_same():
    cards = (
        ".param level=0.5\nV1 a 0 SIN(0 2 1k)\nD1 a b d\nR1 b 0 1k\nC1 b 0 100n\n.model d D\n.tran 1u 3m\n"
        ".meas tran top MAX V(a,b) FROM=1m\n.meas tran up WHEN V(b)={level} RISE=2\n"
        ".meas tran here FIND V(b) AT=0.6m\n.meas tran there FIND I(V1) WHEN V(b)=1 FALL=LAST\n"
        ".meas tran wide TRIG V(b) VAL=1 RISE=1 TARG V(b) VAL=1 FALL=1\n.meas tran both PARAM='2*top-here'"
    )
    circuit = nd.Circuit(f"t\n{cards}")
    study = nd.tolerance(circuit, parts={"R1": 1e-9}, require=[nd.Measured("top", max=1)], trials=8)
    wanted = nd.simulate(circuit).measurements
    assert len(wanted) == 6
    assert nd.simulate(nd.Circuit(study.netlist(0))).measurements == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("reader", [".meas tran top MAX I(V2)", "H1 h 0 V2 1k"])
@pytest.mark.parametrize("source", ["V1 a 0 SIN(0 2 1k)", "V1 s 0 SIN(0 1 1k)\nE1 a 0 s 0 2"])
def test_the_current_into_a_capacitor_that_a_source_fixes(source, reader):
    times, omega = np.linspace(1e-5, 2e-3, 500), 2e3 * np.pi
    circuit = nd.Circuit(f"t\n{source}\nV2 a b 0\nC1 b 0 100n\n{reader}\n.tran 1u 2m")
    slopes = nd.simulate(circuit, times=times)["i(v2)"] / (2 * omega * 100e-9)
    assert slopes == pytest.approx(np.cos(omega * times), abs=1e-6)


@pytest.mark.parametrize("ohms", [1, 1e-3, 1e-6])
@pytest.mark.parametrize("charge", ["", "CJO=1p"])
def test_small_resistances_between_diodes_that_are_off(ohms, charge):
    cards = f"V1 a 0 SIN(0 5 1k)\nD1 a b d\nR1 b c {ohms}\nD2 c e d\nR2 e 0 1k\n.model d D(RS={ohms} {charge})"
    run = nd.simulate(nd.Circuit(f"t\n{cards}"), times=[1.25e-3, 1.75e-3])
    amperes = run["e"][0] / 1e3
    drop = 2 * 0.0258649 * np.log(amperes / 1e-14) + (1e3 + 3 * ohms) * amperes
    assert drop == pytest.approx(5, rel=1e-5)
    assert run["b"][1] == pytest.approx(-2.5, rel=1e-4)


def test_bursts_under_a_slow_input_are_no_rest():
    """The tank is damped for only a tenth of each period, and is in full swing when it is sampled."""
    cards = (
        "V1 a 0 SIN(0.95 1 500 0 0 90)\nR1 a b 100k\nL1 b 0 100u\nC1 b 0 1n\nD1 0 a d\n.model d D(N=10)\n"
        "B1 b 0 I=10u*V(b)*(-1-20*V(a)+20*V(b)*V(b))"
    )
    flow = nd.Circuit(f"t\n{cards}").system()
    volts, amperes = Passage(flow, scales_of(flow), 0.0, 2e-3)(0.0, np.array([0, 1.95e-5]))
    assert np.hypot(volts, amperes * np.sqrt(1e5)) == pytest.approx(np.sqrt(4 / 3 * 1.95), rel=0.03)
