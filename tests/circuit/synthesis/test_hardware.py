"""Built circuits against the models they came from."""

from pathlib import Path

import numpy as np
import pytest

import neurodyn as nd
from neurodyn.circuit.synthesis.preferred import SERIES

WEIGHTS = np.array([[0, -2, 0.5], [1.5, 0.3, -4], [-0.2, 1, 0]])
FOUR = np.array([[0, 1, 1, -1], [1, 0, 1, -1], [1, 1, 0, -1], [-1, -1, -1, 0]])
START, TIMES = [0.2, -0.1, 0.3], np.array([0.5, 2, 6])


def network(activation="tanh", form="voltage"):
    inputs = [0.1, nd.Pulse(start=1, width=2, amplitude=0.7), nd.Sine(frequency=0.3, offset=-0.3)]
    return nd.Continuous(
        WEIGHTS, activation, [1.5, 0.7, 1], [0.2, 0, -0.4], inputs, [1, 2, 0.5], form
    )


@pytest.mark.parametrize("topology", ["passive", "opamp"])
@pytest.mark.parametrize("form", ["voltage", "rate"])
@pytest.mark.parametrize(
    "activation", ["tanh", "bipolar", "unipolar", "arctan", "relu", "clip", "linear"]
)
def test_exact_parts_follow_the_model_here_and_in_ngspice(activation, form, topology, ngspice):
    net = network(activation, form)
    board = nd.hardware(
        net, topology=topology, time_unit="20us", voltage_unit=2, start=START, until=6
    )
    wanted = nd.simulate(net, START, times=TIMES).states
    assert nd.simulate(board, times=TIMES).states == pytest.approx(wanted, abs=1e-5)
    times, voltages = ngspice(str(board.netlist))
    outputs = [np.interp(TIMES * 20e-6, times, voltages[f"out{i}"]) / 2 for i in (1, 2, 3)]
    assert np.transpose(outputs) == pytest.approx(net.outputs(wanted), abs=1e-4)


@pytest.mark.parametrize("topology", ["passive", "opamp"])
@pytest.mark.parametrize("form", ["voltage", "rate"])
@pytest.mark.parametrize(
    "options", [{"series": "E6"}, {"levels": 8}, {"series": "E96", "wire": 50}]
)
def test_the_realised_network_rests_where_the_circuit_does(options, form, topology):
    net = nd.Continuous(WEIGHTS, gain=0.3, bias=[0.2, 0, -0.4], input=[0.1, 0.5, 0], form=form)
    board = nd.hardware(net, topology=topology, **options)
    built, realised, ideal = (nd.simulate(m, until=80).final for m in (board, board.realised, net))
    assert built == pytest.approx(realised, abs=1e-6)
    assert np.abs(built - ideal).max() > 1e-4


@pytest.mark.parametrize("series", SERIES)
def test_values_are_in_series_and_range_and_beat_a_fixed_scale(series):
    w = np.random.default_rng(1).uniform(0.1, 1, (6, 6))
    board = nd.hardware(nd.Continuous(w), series=series, resistance=["1k", "1meg"])
    ohms = np.array([item.value for item in board.bill if item.kind == "resistor"])
    assert ohms.min() >= 999.99
    assert set(np.round(ohms / 10 ** np.floor(np.log10(ohms) - 2 + 1e-9))) <= set(SERIES[series])
    stock = np.outer([100, 1000, 10000], SERIES[series]).ravel()
    plain = 1e4 / stock[np.abs(1e4 / stock - w[..., None]).argmin(axis=-1)]
    assert np.linalg.norm(board.realised_weights - w) < np.linalg.norm(plain - w)


def test_a_weight_out_of_range_is_named_with_a_range_that_works():
    net = nd.Continuous([[1, 0.002], [1, 1]])
    with pytest.raises(nd.InputError, match=r"x2 → x1 = 0.002.*500.5 kΩ"):
        nd.hardware(net, resistance=["1k", "100k"])
    assert nd.hardware(net, resistance=["1k", "500.5k"]).realised_weights == pytest.approx(
        net.weights
    )


@pytest.mark.parametrize("states", ["bipolar", "unipolar"])
@pytest.mark.parametrize("tie", ["keep", "high", "low"])
def test_a_built_automaton_keeps_its_fixed_points(states, tie):
    w = np.triu(np.random.default_rng(4).integers(-2, 3, (5, 5)), 1)
    automaton = nd.Automaton(w + w.T, [0, 1, 0, -1, 0], states, tie, "sequential")
    fixed = nd.basins(automaton).attractors.members()
    board = nd.hardware(automaton)
    for state in fixed:
        run = nd.simulate(board, state, until=30)
        assert [run[f"out{i}"][-1] for i in range(1, 6)] == pytest.approx(state, abs=1e-3)


@pytest.mark.parametrize("topology", ["passive", "opamp"])
def test_real_opamps_keep_the_memories_and_lose_the_cycles(topology):
    board = nd.hardware(
        nd.Automaton(FOUR), topology=topology, amplifier="tl072", series="E24", samples=60
    )
    assert set(board.comparison.stages["circuit"]) == {"+++-", "---+"}
    assert "~~~~" in board.comparison.changes("automaton", "equations")["vanish"]
    assert not board.design.behavioural
    assert board.power["supply_power"] > len(board.design.amplifiers) * 30 * 1.4e-3


def test_an_opamp_has_its_datasheets_figures(tmp_path):
    (part := tmp_path / "mine.toml").write_text(
        'gain = "100k"\nbandwidth = "2MHz"\nslew_rate = 1e6\nheadroom_high = 2\nheadroom_low = 1\noffset = "1mV"'
    )
    step = nd.Step(start=1e-6, amplitude=20)
    follower = nd.Circuit(
        nd.Netlist()
        .voltage("V1", "in", "0", step)
        .opamp("X1", "in", "out", "out", part)
        .transient("30us", uic=False)
    )
    assert nd.simulate(follower, times=[0, 6e-6, 30e-6])["out"] == pytest.approx(
        [1e-3, 5, 13], rel=1e-3
    )
    assert nd.response(follower).figures["bandwidth"] == pytest.approx(2e6, rel=1e-3)


def test_energy_to_charge_a_lag():
    board = nd.hardware(nd.Continuous([[0]], "linear", input=1), until=20)
    [farads] = board.design.capacitors
    assert board.power["resistor_energy"] == pytest.approx(farads / 2 * (1 - 0.02**2), rel=1e-3)


def test_names_add_no_lines_and_no_formulas(cli):
    Path("s.toml").write_text(
        '[model]\nkind = "continuous"\nweights = [[0, 1], [1, 0]]\n'
        'names = ["a\\n.control\\nshell x", "=cmd()"]\n[hardware]\nsamples = 0'
    )
    assert cli("run", "s.toml", "--out", "out", "--no-report").exit_code == 0
    assert "\n.control" not in Path("out/circuit.cir").read_text()
    assert "'=cmd()" in Path("out/hardware_realised_weights.csv").read_text()
    assert "behavioural" in Path("out/hardware_bill_of_materials.csv").read_text(encoding="utf-8")


def test_outputs_are_kept_inside_the_rails():
    net = nd.Continuous([[0, 0], [1, 0]], "linear", input=[40, 0])
    for topology in "passive", "opamp":
        board = nd.hardware(net, amplifier={"part": "LM741", "offset": 0}, topology=topology)
        assert nd.simulate(board)["out2"][-1] == pytest.approx(40, rel=1e-3)
    with pytest.raises(nd.InputError, match=r"swing of 14 V; use at most 0.35"):
        nd.hardware(net, amplifier="LM741", voltage_unit=1)


def test_a_stiff_circuit_has_settling_times():
    board = nd.hardware(
        nd.Automaton([[0, 1], [1, 0]], update="random"), amplifier="LM741", topology="opamp"
    )
    assert 2 < board.comparison.stages["circuit"]["++"].settling_time < 8


@pytest.mark.parametrize("supply", [5, "12V"])
def test_the_supply_sets_the_rails_that_a_latch_ends_on(supply):
    latch = nd.Automaton([[0, 1], [1, 0]])
    board = nd.hardware(latch, topology="opamp", amplifier="TL072", supply=supply, start=[1, 1])
    volts = float(str(supply).rstrip("V"))
    assert board.own_run["out1"][-1] == pytest.approx(volts - 1.5, rel=1e-3)
    assert board.power["supply_power"] > 2 * volts * len(board.design.amplifiers) * 1e-3
    with pytest.raises(nd.InputError, match="no swing"):
        nd.hardware(latch, amplifier="TL072", supply=1)


@pytest.mark.parametrize(("series", "farads"), [("exact", 123e-9), ("E24", 120e-9), ("E6", 100e-9)])
def test_capacitors_are_rounded_to_their_own_series(series, farads):
    board = nd.hardware(nd.Continuous([[0.5]], tau=1.23), capacitor_series=series, samples=0)
    assert [item.value for item in board.bill if item.kind == "capacitor"] == pytest.approx(
        [farads]
    )
    assert board.realised.tau == pytest.approx([farads / 100e-9])
