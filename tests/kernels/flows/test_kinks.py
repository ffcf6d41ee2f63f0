"""Both methods through rails and other kinks."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import neurodyn as nd
from neurodyn.analysis.attractors import Outcome
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.form import Form
from neurodyn.core.systems.scales import Scales
from neurodyn.solvers.batch import ARRIVED, BatchSolver

RELAXATION = """Relaxation oscillator
G1 0 x p m 1m
R1 x 0 200meg
C1 x 0 53p
B1 x 0 I=max(V(x)-13.5,0)+min(V(x)+13.5,0)
E1 out 0 x 0 1
R2 out p 10k
R3 p 0 10k
R4 out m 100k
C2 m 0 10u IC=1
.tran 1m 7 uic
"""


def solver(flow, fast=1.0):
    n = flow.size
    return BatchSolver(flow, Scales(np.tile([-1.0, 1.0], (n, 1)), np.ones(n), 1.0, fast))


def implicit_run(flow, starts, until, tolerance):
    runner = solver(flow, fast=1e-3)
    batch = runner.launch(np.array(starts))
    batch.stiff[:] = True
    runner.advance(batch, until, tolerance, steps=1000)
    assert np.all(batch.status == ARRIVED)
    return batch.states


@pytest.mark.parametrize(("accuracy", "volts"), [(1e-3, 0.1), (1e-6, 1e-3)])
def test_a_relaxation_oscillator_keeps_its_phase(accuracy, volts):
    """Each flip starts at a rail, where a long step would skip the amplifier's release."""
    circuit = nd.Circuit(RELAXATION)
    flow = circuit.system()
    run = solve_ivp(
        flow, (0, 7), circuit.start, "Radau", jac=flow.form.jacobian, rtol=1e-8, atol=1e-8
    )
    exact = flow.form.read(7, run.y[:, -1])[flow.signals.index("m")]
    window = nd.Window("m", 7, min=exact - volts, max=exact + volts)
    study = nd.tolerance(circuit, parts={"R1": 0.01}, trials=5, require=[window], accuracy=accuracy)
    assert study.share == 1


@pytest.mark.parametrize("seed", range(6))
def test_units_that_feed_one_another_match_scipy(seed):
    rng = np.random.default_rng(seed)
    kinds, order = ("relu", "clip", "relu", "tanh", "relu", "clip"), np.arange(6)
    into, chain = rng.normal(size=(6, 3)) * (order < 2)[:, None], rng.normal(size=(6, 6))
    drive = Affine(rng.normal(size=6), into, 2 * np.tril(chain, -1))
    rate = Affine(rng.normal(size=3), np.full(3, -0.1), rng.normal(size=(3, 6)) * (order > 2))
    flow, start = nd.Flow(Form(drive, kinds, rate)), rng.uniform(-2, 2, 3)
    exact = solve_ivp(flow, (0, 5), start, "DOP853", rtol=1e-11, atol=1e-11).y[:, -1]
    ends = implicit_run(flow, [start], 5.0, 1e-6)
    assert ends[0] == pytest.approx(exact, rel=2e-6, abs=2e-6)


def test_a_kink_behind_a_flat_unit_is_not_stepped_over():
    """t' = 1 and y' = relu(relu(t) − 1), which is straight on every piece."""
    drive = Affine(np.array([0.0, -1]), np.array([[1.0, 0], [0, 0]]), np.array([[0.0, 0], [1, 0]]))
    rate = Affine(np.array([1.0, 0]), on_a=np.array([[0.0, 0], [0, 1]]))
    ends = implicit_run(nd.Flow(Form(drive, ("relu", "relu"), rate)), [[-50.0, 0]], 55.0, 1e-6)
    assert ends[0] == pytest.approx([5, 8], abs=1e-5)


def test_peaks_that_graze_a_kink_are_counted():
    """y' = relu(sin t − 0.99) gains the area of each of ten caps."""
    drive = Affine(np.array([-0.99]), np.array([[1.0, 0, 0]]))
    turn = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 0]])
    flow = nd.Flow(Form(drive, ("relu",), Affine(np.zeros(3), turn, np.array([[0.0], [0], [1]]))))
    half = np.arccos(0.99)
    ends = implicit_run(flow, [[0.0, 1, 0]], 20 * np.pi, 1e-6)
    assert ends[0, 2] == pytest.approx(20 * (np.sin(half) - 0.99 * half), rel=0.01)


def symmetric(seed, n):
    rng = np.random.default_rng(seed)
    rng.integers(2, 6)  # the seeds below give their hard cases only after this draw
    weights = rng.normal(size=(n, n))
    return (weights + weights.T) / 2 + 0.7 * np.eye(n)


def test_the_explicit_method_keeps_its_tolerance_across_kinks():
    flow = nd.Continuous(symmetric(88, 4), "clip").system()
    starts = np.random.default_rng(0).uniform(-1.5, 1.5, (30, 4))
    starts[0] = 0.1629482765038568, 0.8186050404864798, -0.678630812192466, -1.4368872309020424
    runner = solver(flow)
    for start, end in zip(starts, runner.ends(starts, 0.5, 1e-6), strict=True):
        exact = solve_ivp(flow, (0, 0.5), start, "LSODA", rtol=1e-11, atol=1e-11).y[:, -1]
        assert end == pytest.approx(exact, abs=3e-5)


def test_starts_that_creep_into_a_point_on_every_kink_do_not_diverge():
    net = nd.Continuous(symmetric(92, 3), "relu", gain=2)
    found = nd.basins(net, samples=600)
    flow = net.system()

    def turning(_, x):
        """The rule is homogeneous, so the direction alone decides, and it has no small numbers."""
        rate = flow(0, x)
        return rate - x * (x @ rate) / (x @ x)

    for start, label in zip(found.starts[:60], found.labels, strict=False):
        x = solve_ivp(turning, (0, 60), start, "LSODA", rtol=1e-8, atol=1e-10).y[:, -1]
        assert label == (Outcome.DIVERGED if x @ flow(0, x) > 0 else Outcome.BOUNDARY)


@pytest.mark.parametrize(("offset", "frequency"), [(-0.98, 5), (-0.995, 5), (-0.98, 110)])
def test_a_single_run_sees_peaks_that_flip_a_saturated_comparator(offset, frequency):
    circuit = nd.Circuit(f"""Peak comparator
V1 in 0 SIN({offset} 1 {frequency})
B1 out 0 V=limit(1meg*V(in),-1,1)
R1 out y 100k
C1 y 0 10u IC=-1
.tran 1m 2 uic
""")
    half = np.arccos(-offset) / (2 * np.pi * frequency)
    peaks = (np.arange(2 * frequency) + 0.25) / frequency
    exact = -1 + 2 * np.sum(np.exp(peaks + half - 2) - np.exp(peaks - half - 2))
    assert nd.simulate(circuit, times=[2.0])["y"][-1] == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("kind", ["relu", "clip", "tanh"])
def test_a_state_that_is_pushed_against_a_steep_bend_turns_out_stiff(kind):
    """Some ratios of push to tolerance give the explicit method a false point of rest."""
    rng = np.random.default_rng(0)
    for push in np.geomspace(5e-6, 5e-4, 12):
        width = 1.0 if kind == "relu" else push
        drive = Affine(np.array([-1 / width]), np.array([1 / width]))
        flow = nd.Flow(
            Form(drive, (kind,), Affine(np.array([0.9 * push]), on_a=np.array([-width])))
        )
        runner = solver(flow)
        batch = runner.launch(1 - push * rng.uniform(0, 100, (64, 1)))
        runner.advance(batch, 1e7, 1e-6, steps=1000)
        assert np.all(batch.status == ARRIVED)
        rest = 1 + push * (np.arctanh(0.9) if kind == "tanh" else 0.9)
        assert batch.states == pytest.approx(rest, abs=1e-6)


def test_states_that_merely_turn_round_do_not_make_a_large_network_stiff():
    n, rng = 600, np.random.default_rng(600)
    weights = rng.normal(size=(n, n)) / np.sqrt(n)
    flow = nd.Continuous(weights - weights.T / 2, gain=8).system()
    runner = solver(flow)
    batch = runner.launch(rng.uniform(-1, 1, (8, n)))
    runner.advance(batch, 1e6, 1e-4, steps=200)
    assert not batch.stiff.any()
