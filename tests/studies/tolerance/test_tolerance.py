"""Yield against closed forms, single runs and ngspice."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.stats import norm

import neurodyn as nd
from neurodyn.bundled import bundled_files
from tests.circuit.test_circuits import random_circuit

DIVIDER = nd.Circuit("t\nV1 in 0 1\nR1 in out 1k\nR2 out 0 1k\n")
SOURCE = nd.Circuit("t\nI1 0 out 1m\nR1 out 0 1k\n")


def covers(result, share):
    low, high = result.interval
    return low - (high - low) / 2 < share < high + (high - low) / 2


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ({"parts": {"R*": "10%"}}, 0.75),
        ({"parts": {"R*": "10%"}, "distribution": "gaussian"}, norm.cdf(1.5)),
        (
            {"parts": {"R*": "30%"}, "distribution": "lognormal"},
            norm.cdf(3 * np.log(1.05) / np.log(1.3)),
        ),
        ({"parts": {"I1": "100uA"}}, 0.75),
        ({"opens": {"R1": 0.2}}, 0.8),
        ({"drift": {"R1": 1000}, "temperature": 127}, 0.75),
    ],
)
def test_each_kind_of_spread(options, share):
    assert covers(
        nd.tolerance(SOURCE, require=[nd.Window("out", max=1.05)], trials=20000, **options), share
    )


def test_amplifier_offset_and_gain():
    amplifier = nd.Circuit("t\nV1 in 0 0.1\nB1 out 0 V=tanh(2*V(in))\n")
    for options in {"offset": "20mV"}, {"gain": "20%"}:
        assert covers(
            nd.tolerance(
                amplifier, require=[nd.Window("out", max=np.tanh(0.22))], trials=20000, **options
            ),
            0.75,
        )


def test_a_lag_against_its_integral():
    result = nd.tolerance(
        nd.library.lag(source=1),
        parts={"R*": "5%", "C*": "20%"},
        trials=20000,
        require=[nd.Window("out", "1ms", min=0.62)],
    )
    assert covers(result, 0.585911296604866)
    assert result.ranking == ["c1", "r1"]
    assert result.counts["too_slow"] == 20000 - result.counts["passed"]
    assert result.corners == [
        {"check": "out ≥ 0.62 at 0.001", "passed": False, "ends": {"c1": "high", "r1": "high"}}
    ]


def test_the_loosest_tolerance_and_the_parts_to_tighten():
    result = nd.tolerance(
        SOURCE, parts={"R*": "5%"}, require=[nd.Window("out", min=0.98, max=1.02)], target=0.99
    )
    assert (result.advice["loosest"], result.advice["grade"]) == (
        pytest.approx(0.02 / 0.99, rel=0.015),
        0.02,
    )
    loaded = nd.Circuit("t\nI1 0 out 1m\nR1 out 0 1k\nR2 out 0 1meg\nR3 out 0 1meg\n")
    result = nd.tolerance(
        loaded, parts={"R*": "5%"}, require=[nd.Window("out", min=0.98, max=1.02)], target=0.99
    )
    assert result.advice["tighten"] == ["r1"]


@pytest.mark.parametrize("seed", range(8))
def test_each_trial_is_its_own_netlist(seed, ngspice):
    circuit = random_circuit(seed)
    result = nd.tolerance(
        circuit,
        parts={"R*": "20%", "C*": "20%", "V1": "5%"},
        gain="10%",
        offset="50mV",
        trials=40,
        accuracy=1e-9,
        require=[nd.Window("n2", "2.5ms", min=0)],
    )
    for trial in 0, 39:
        ours = result.records["margin"][trial] * circuit.rail
        assert nd.simulate(nd.Circuit(result.netlist(trial)), times=[2.5e-3])["n2"][
            0
        ] == pytest.approx(ours, abs=1e-6)
    times, voltages = ngspice(result.netlist(39))
    assert np.interp(2.5e-3, times, voltages["n2"]) == pytest.approx(ours, abs=2e-5)


def test_a_failing_converter_fails_the_same_way_in_ngspice(ngspice):
    bits = [f"bit{i}" for i in range(4)]
    result = nd.tolerance(
        nd.library.converter(),
        parts={"R*": "2%"},
        trials=100,
        require=[nd.Code("Vin", bits, range(16))],
    )
    assert 0 < result.counts["settled_wrong"] == 100 - result.counts["passed"]
    trial = int(np.argmin(result.records["margin"]))
    voltages = ngspice(result.netlist(trial))[1]
    assert sum((voltages[bit][-1] > 0.5) << i for i, bit in enumerate(bits)) != round(
        voltages["in"][-1]
    )


def test_oscillation_is_told_apart():
    neuron = nd.Circuit(bundled_files()["self_inhibiting"], {"C1": "560p"})
    result = nd.tolerance(
        neuron, parts={"C1": "50%"}, trials=200, until="1ms", require=[nd.Quiet()]
    )
    assert covers(result, 0.5)
    assert result.counts["oscillating"] > 0.9 * (200 - result.counts["passed"])


def test_settling_time():
    result = nd.tolerance(
        nd.library.lag(source=1),
        parts={"C1": "10%"},
        trials=2000,
        require=[nd.Settles(1.05e-3 * np.log(50))],
    )
    assert covers(result, 0.75)


@pytest.mark.parametrize("options", [{}, {"amplifier": "TL072", "topology": "opamp"}])
def test_a_built_memory_in_model_units(options):
    board = nd.hardware(
        nd.Memory([[1, 1, 1, -1, -1, -1], [1, -1, 1, 1, -1, 1]]), samples=0, **options
    )
    assert nd.tolerance(board, parts={"R*": "1%"}, trials=30, require=[nd.Recalls()]).share == 1
    assert (
        nd.tolerance(
            board,
            parts={"R*": "1%"},
            offset=3 * board.choices.volts,
            trials=30,
            require=[nd.Recalls()],
        ).share
        < 0.5
    )
    start = [0.5, 0.2, 0.1, -0.3, 0, -0.2]
    nominal = nd.simulate(board, start, times=[1.5])
    near = [
        nd.Window(name, 1.5, nominal[name][0] - 1e-3, nominal[name][0] + 1e-3)
        for name in ("x2", "out1")
    ]
    assert nd.tolerance(board, parts={"R*": 1e-6}, trials=5, start=start, require=near).share == 1


def test_a_classifiers_accuracy():
    board = nd.run("classifier_circuit", {"train.folds": 0})["hardware"]
    shares = [
        nd.tolerance(board, parts={"R*": spread}, trials=30, require=[nd.Accuracy(0.95, 20)]).share
        for spread in ("0.1%", "90%")
    ]
    assert shares[0] == 1 > shares[1]


def test_blocks_do_not_depend_on_threads_or_on_being_resumed(tmp_path, monkeypatch):
    options = {"parts": {"R*": "5%"}, "require": [nd.Window("out", min=0.5)], "trials": 5000}
    first = nd.tolerance(DIVIDER, **options, out=tmp_path)
    monkeypatch.setenv("NEURODYN_THREADS", "1")
    assert np.array_equal(first.records, nd.tolerance(DIVIDER, **options).records)
    assert nd.tolerance(DIVIDER.replace(parts={"R2": "2k"}), **options, out=tmp_path).share == 1
    monkeypatch.setattr("neurodyn.studies.tolerance.tolerance._run_block", None)
    assert np.array_equal(first.records, nd.tolerance(DIVIDER, **options, out=tmp_path).records)


def test_a_pattern_reaches_the_parts_in_subcircuits(tmp_path):
    path = tmp_path / "nested.cir"
    path.write_text(
        "t\n.subckt lag a b\nRout a b 1k\nC1 b 0 1u\n.ends\nV1 in 0 PULSE(0 1 0 1n)\nX1 in out "
        "lag\n.end\n"
    )
    window = nd.Window("out", "1ms", min=1 - np.exp(-1 / 1.05))
    assert covers(
        nd.tolerance(nd.Circuit(path), parts={"R*": "10%"}, trials=2000, require=[window]),
        0.75,
    )


@pytest.mark.parametrize("source", ["PULSE(0 1 0 1n)", "PULSE(0 1m 0 1n)"])
def test_settling_is_judged_by_the_move_and_not_by_a_supply(tmp_path, source):
    path = tmp_path / "small.cir"
    path.write_text(f"t\nVs s 0 15\nRs s 0 1k\nV1 in 0 {source}\nR1 in out 1k\nC1 out 0 1u\n.end\n")
    require = [nd.Settles(1.05e-3 * np.log(50))]
    assert covers(
        nd.tolerance(nd.Circuit(path), parts={"C1": "10%"}, trials=2000, require=require), 0.75
    )


def test_a_circuit_poised_on_an_unstable_point_is_not_called_good():
    ring = nd.hardware(nd.Continuous(-3 * np.roll(np.eye(3), 1, axis=0)), samples=0)
    assert nd.tolerance(ring, parts={"R*": "1%"}, trials=20, require=[nd.Quiet()]).share == 0
    with pytest.raises(nd.InputError, match="unstable equilibrium"):
        nd.tolerance(ring, parts={"R*": "1%"}, trials=20, require=[nd.Settles(5)])


def test_the_worst_corner_fails_when_trials_do_though_outputs_saturate():
    board = nd.hardware(nd.Memory({"count": 3, "size": 10, "seed": 1}), samples=0)
    require = [nd.Recalls(noise=0.1, trials=2, time=8)]
    result = nd.tolerance(board, parts={"R*": "50%"}, trials=200, require=require)
    assert result.share < 1
    assert not all(corner["passed"] for corner in result.corners)


def test_too_large_a_circuit_is_refused_before_it_is_run(monkeypatch):
    monkeypatch.setattr("neurodyn.studies.tolerance.testbench.integrate", None)
    with pytest.raises(nd.InputError, match="up to 256 states"):
        nd.tolerance(nd.library.lag_chain(300), parts={"R*": "1%"}, require=[nd.Quiet()])


def test_a_short_is_counted_at_its_probability_and_gives_the_shorted_voltage():
    divider = nd.Circuit("Divider\nV1 in 0 1\nR1 in out 1k\nR2 out 0 1k\nC1 out 0 1n\n.tran 1n 5u")
    found = nd.tolerance(
        divider, shorts={"R1": "10%"}, require=[nd.Window("out", max=0.75)], trials=4000
    )
    assert found.interval[0] < 0.9 < found.interval[1]
    assert np.unique(found.records["margin"].round(4)) == pytest.approx([-0.25, 0.25])
    with pytest.raises(nd.InputError, match="resistors can be open or shorted"):
        nd.tolerance(divider, shorts={"C1": "10%"}, require=[nd.Window("out", max=0.75)])


def test_a_given_executor_does_the_work_and_changes_no_result():
    class Counting(ThreadPoolExecutor):
        tasks = 0

        def submit(self, *task):
            self.tasks += 1
            return super().submit(*task)

    lag, window = nd.library.lag(source=1), nd.Window("out", "1ms", min=0.63)
    options = {"parts": {"C1": "10%"}, "require": [window], "trials": 2500}
    with Counting(3) as pool:
        found = nd.tolerance(lag, **options, executor=pool)
        assert pool.tasks == 3
        swept = nd.sweep(lag, {"parts.R1": [1e3, 2e3]}, measure=nd.response, executor=pool)
        assert pool.tasks == 5
    assert np.array_equal(found.records, nd.tolerance(lag, **options).records)
    assert swept.numbers["result.bandwidth"] == pytest.approx(1e4 / (2 * np.pi) / np.array([1, 2]))
