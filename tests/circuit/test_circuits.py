"""Circuits against closed forms, stored ngspice values, and ngspice itself."""

import numpy as np
import pytest

import neurodyn as nd
from neurodyn.bundled import bundled_files
from neurodyn.circuit.library import BUNDLED


def circuit(*cards, **parts):
    return nd.Circuit("\n".join(["title", *cards]), parts)


def largest_gap(model, ngspice):
    """Between us and ngspice, at its own time points and as a share of full scale."""
    times, voltages = ngspice(model.text)
    picks = np.unique(np.searchsorted(times, np.linspace(0.03, 0.99, 25) * times[-1]))
    ours = nd.simulate(model, times=times[picks]).signals
    scale = max(np.abs(values).max() for values in voltages.values())
    return (
        max(np.abs(ours[node] - values[picks]).max() for node, values in voltages.items()) / scale
    )


@pytest.mark.parametrize("name", BUNDLED)
def test_bundled_netlists_are_their_builders_and_agree_with_ngspice(name, ngspice):
    assert bundled_files()[name].read_text() == BUNDLED[name]().text
    assert largest_gap(BUNDLED[name](), ngspice) < (1e-3 if name == "ring" else 1e-5)


def random_circuit(seed):
    """Nodes with no capacitor, floating ones, ones tied to the source, and chained amplifiers."""
    rng = np.random.default_rng(seed)
    nodes = [f"n{k}" for k in range(rng.integers(3, 8))]
    wave = [
        "PULSE(0.2 1 0.3m 0.1m 0.2m 1m 3m)",
        "SIN(0.1 1 700 0.2m 300 20)",
        "PWL(0 0.3 1m -1 2m 1)",
    ]
    cards = [f"V1 in 0 {wave[seed % 3]}", "I1 0 n1 20u", "C0 n0 0 100n"]
    cards += ["Bt a 0 V=0.1+tanh(2*V(n0))", "Ra a half 1k", "Rb half 0 2k"]
    cards += ["Bu b 0 V=max(min(3*V(half),0.8),-0.6)-atan(V(n0))", "G1 0 n2 n0 0 20u"]
    for k, node in enumerate(nodes):
        cards.append(f"R{k} {node} {rng.choice(['0', 'in', *nodes[:k]])} {rng.uniform(1, 9):.3f}k")
        cards.append(f"RX{k} {node} {rng.choice(['a', 'b', '0'])} {rng.uniform(10, 40):.3f}k")
        if k and rng.random() < 0.7:
            cards.append(
                f"C{k} {node} {rng.choice(['0', 'in', *nodes[1:k]])} {rng.uniform(10, 99):.1f}n"
            )
    cards += [".ic V(n0)=0.3"] * (seed % 2) + [
        ".options reltol=1e-8 abstol=1e-15 vntol=1e-10 chgtol=1e-18"
    ]
    return circuit(*cards, ".tran 0.2u 4m 0 0.2u" + " uic" * (seed % 4 == 3), ".end")


@pytest.mark.parametrize("seed", range(12))
def test_random_circuits_agree_with_ngspice(seed, ngspice):
    assert largest_gap(random_circuit(seed), ngspice) < 1e-5


def test_a_flip_flop_has_ngspices_stored_values():
    run = nd.simulate(nd.library.flip_flop(gain=4, start=[0.06, 0.05]), times=[5e-4, 2e-3, 6e-3])
    assert run["u1"] == pytest.approx([0.01612549645, 0.2081193582, 0.4782516257], abs=5e-6)


def test_a_capacitive_divider_passes_a_step_and_conserves_charge():
    high_pass = circuit("V1 in 0 PWL(0 0 1m 0 1m 2)", "C1 in out 1u", "C2 out 0 3u", "R1 out 0 1k")
    assert nd.simulate(high_pass, times=["1ms", "5ms"])["out"] == pytest.approx([0.5, 0.5 / np.e])
    shared = circuit("C1 a 0 1u IC=4", "C2 a 0 3u", "R1 a 0 1k", ".tran 1m uic")
    assert nd.simulate(shared, times=[0])["a"] == pytest.approx([1])


@pytest.mark.parametrize(
    ("tran", "ic", "first"), [("uic", "IC=0.9", 0.9), ("uic", "", 0.25), ("", "IC=0.9", 0.25)]
)
def test_where_a_run_starts(tran, ic, first):
    lag = circuit(
        "V1 in 0 1", "R1 in a 1k", f"C1 a 0 1u {ic}", ".ic V(a)=0.25", f".tran 1u 1m {tran}"
    )
    assert nd.simulate(lag, times=[0, 1e-3])["a"] == pytest.approx([first, 1 + (first - 1) / np.e])


@pytest.mark.parametrize("source", ["PULSE(0 1 0 0 0 1m 2m)", "PULSE(0 1)", "PWL(0 0 0 1)"])
@pytest.mark.parametrize("run", [".tran 5m", ".control\ntran 0 5m\n.endc"])
def test_a_jump_at_time_zero_starts_from_before_it(source, run):
    lag = nd.simulate(circuit(f"V1 in 0 {source}", "R1 in a 1k", "C1 a 0 1u", run), times=[0, 5e-4])
    assert lag["a"] == pytest.approx([0, 1 - np.exp(-0.5)])
    assert lag.all_times[-1] == 5e-3


@pytest.mark.parametrize("shape", ["1m 0 0 1m", "1m 1n 1n 1m", "1u 1u 1m 1m"])
def test_a_period_cuts_a_pulse_off(shape, ngspice):
    saw = circuit(
        f"V1 in 0 PULSE(0 1 0 {shape})", "R1 in a 1k", "C1 a 0 1u", ".tran 0.1u 4.5m", ".end"
    )
    assert nd.simulate(saw)["a"][-1] == pytest.approx(ngspice(saw.text)[1]["a"][-1], abs=5e-4)


def test_a_start_on_the_unstable_point_is_pointed_out():
    text = "\n".join(x for x in nd.library.flip_flop().text.split("\n") if not x.startswith(".ic"))
    assert "unstable equilibrium" in str(nd.simulate(nd.Circuit(text)))
    point = nd.operating_point(nd.Circuit(text))
    assert point.stable is False
    assert point.poles == pytest.approx([3000, -7000])
    assert nd.operating_point(nd.Circuit(text.replace(".end", ".nodeset V(u1)=0.5"))).stable


def test_response_of_a_lag_and_of_a_ringing_filter():
    lag = nd.response(nd.library.lag(), frequencies=[100, "1k"])
    assert lag.gain == pytest.approx(1 / (1 + 2j * np.pi * np.array([0.1, 1])))
    wanted = {"delay": np.log(2), "rise_time": np.log(9), "settling_time": np.log(50)}
    assert {key: 1e3 * lag.figures[key] for key in wanted} == pytest.approx(wanted, rel=1e-6)
    assert lag.figures["bandwidth"] == pytest.approx(1e3 / (2 * np.pi))
    cards = ["V1 in 0 0", "R1 in a 1k", "R2 a b 1k", "C1 a out 4u", "C2 b 0 1u", "E1 out 0 b 0 1"]
    overshoot = nd.response(circuit(*cards)).figures["overshoot"]  # Sallen–Key, damping 1/2
    assert overshoot == pytest.approx(np.exp(-np.pi / np.sqrt(3)), rel=1e-3)


def test_a_long_ladder_stays_sparse_and_has_the_slowest_pole_of_theory():
    ladder = nd.library.lag_chain(2500, r=1, c=1)
    assert ladder.system().form.is_sparse
    slowest = -4 * np.sin(np.pi / (2 * 5001)) ** 2
    assert nd.operating_point(ladder).poles[0] == pytest.approx(slowest, rel=1e-6)
    assert nd.simulate(ladder, times=[5e6])["out"] == pytest.approx(
        1 - 4 / np.pi * np.exp(5e6 * slowest), abs=1e-6
    )


@pytest.mark.parametrize("c", [None, "1p"])
def test_a_crossbar_agrees_with_ngspice(c, ngspice):
    rng = np.random.default_rng(0)
    assert (
        largest_gap(
            nd.library.crossbar(rng.uniform(1e3, 1e4, (11, 11)), rng.random(11), c=c), ngspice
        )
        < 1e-5
    )


def test_a_resistor_network_is_its_own_netlist_and_loses_energy():
    ohms = [["inf", "-10k", "22k"], ["-10k", "inf", "4k7"], ["22k", "4k7", "inf"]]
    network = nd.ResistorNetwork(ohms, ["100n", "47n", "1u"], "50k", ["1u", 0, "-5u"], gain=4)
    start, times = [0.1, 0.2, -0.3], [1e-3, 5e-3]
    run = nd.simulate(network, start, times=times)
    built = nd.simulate(nd.Circuit(network.netlist(start)), times=times)
    assert run.states == pytest.approx(built.states, abs=1e-7)
    assert np.diff(run.energy).max() < 1e-15
    pulsed = network.replace(current=nd.Pulse(start=1e-4, width=1e-3, amplitude=1e-4))
    assert nd.simulate(pulsed, times=times).states == pytest.approx(
        nd.simulate(pulsed.circuit(), times=times).states, abs=1e-6
    )


def test_the_converter_is_right_from_reset_and_has_hysteresis():
    bits = [f"bit{i}" for i in range(4)]
    found = nd.codes(nd.library.converter(), source="Vin", bits=bits, values=range(16))
    assert found.runs["reset"].tolist() == list(range(16))
    assert (found.runs["rising"][8], found.runs["falling"][7]) == (7, 8)  # its known false minima


def test_the_largest_current_wins():
    run = nd.simulate(nd.library.winner_take_all())
    assert [round(run[f"out{i}"][-1]) for i in (1, 2, 3, 4)] == [0, 1, 0, 0]


def test_basins_of_a_netlist_are_in_seconds():
    found = nd.basins(nd.library.ring_oscillator(), samples=30)
    assert [a.period for a in found.attractors] == pytest.approx([3.521755284e-3], rel=1e-7)


@pytest.mark.parametrize("volts", [1e-6, -1e-3, 1.0])
@pytest.mark.parametrize("law", ["limit(-1e8*v(a),-5,5)", "5*tanh(-2e7*v(a))"])
def test_an_operating_point_may_lie_far_beyond_the_sources(volts, law):
    """No current flows into an integrator at rest, so any input drives it to a rail."""
    found = nd.operating_point(
        nd.Circuit(
            f"Integrator\nV1 in 0 {volts}\nR1 in a 1k\nC1 a out 1u\nB1 x 0 V={law}\n"
            "R2 x y 1k\nC2 y 0 1u\nE1 out 0 y 0 1"
        )
    )
    assert found.voltages["a"] == pytest.approx(volts, rel=1e-6)
    assert found.voltages["out"] == pytest.approx(-5 * np.sign(volts))
