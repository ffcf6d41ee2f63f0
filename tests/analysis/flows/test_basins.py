"""Basins of flows and maps whose answers are known."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import block_diag
from scipy.optimize import brentq

import neurodyn as nd
from neurodyn.analysis.attractors import confidence_interval

BEER, BEER_BIAS, BEER_PERIOD = [[4.5, 1], [-1, 4.5]], [-2.75, -1.75], 28.999907899502205


def ring(n, gain):
    return nd.Continuous(-np.roll(np.eye(n), 1, axis=0), gain=gain)


def kinds(found):
    assert (found.undecided, found.diverged) == (0, 0)
    return [attractor.kind for attractor in found.attractors]


def test_a_saddle_is_a_boundary_and_no_attractor():
    found = nd.basins(nd.Continuous([[0, 1], [1, 0]], "arctan", 1.4), grid=21)
    assert kinds(found) == ["fixed_point"] * 2
    assert found.boundary == 21
    assert np.abs(found.attractors[0].states) == pytest.approx(0.5728729791601916, abs=1e-12)
    assert found.attractors[0].details["eigenvalues"][:, 0] == pytest.approx(
        [-0.4588598, -1.5411402]
    )


@pytest.mark.parametrize("tau", [1, 1e-9, 1e6])
def test_one_cycle_in_any_unit_of_time(tau):
    found = nd.basins(nd.Continuous(BEER, "unipolar", bias=BEER_BIAS, tau=tau), samples=200)
    assert kinds(found) == ["cycle"]
    assert found.attractors[0].period / tau == pytest.approx(BEER_PERIOD, rel=1e-8)
    assert found.attractors[0].states[:, 0].max() == pytest.approx(4.2061533, abs=1e-4)


@pytest.mark.parametrize("volt", [1e-6, 1e5])
def test_attractors_in_any_unit_of_state(volt):
    net = nd.Continuous(volt * np.array([[6.5, 1], [1, 6.5]]), "unipolar", 1 / volt, -3.75 * volt)
    found = nd.basins(net)
    wanted = [0.2118439193850323, 1.5472913157539758, 5.952708684246023, 7.288156080614967]
    assert kinds(found) == ["fixed_point"] * 4
    assert sorted(a.states[0, 0] / volt for a in found.attractors) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("n", "period"), [(3, 3.5217552840), (5, 7.4963411155), (7, 10.8065678855)]
)
def test_ring_periods(n, period):
    found = nd.basins(ring(n, 3), samples=100)
    assert [a.period for a in found.attractors] == pytest.approx([period], rel=1e-8)


@pytest.mark.parametrize(
    ("gain", "kind"),
    [(1.98, "fixed_point"), (1.9995, "fixed_point"), (2.0005, "cycle"), (2.02, "cycle")],
)
@pytest.mark.slow
def test_either_side_of_a_hopf_point(gain, kind):
    assert kinds(nd.basins(ring(3, gain), samples=20)) == [kind]


def test_equal_cycles_in_different_places_stay_two():
    net = nd.Continuous(block_diag(BEER, 8), "unipolar", bias=[*BEER_BIAS, -4])
    assert kinds(nd.basins(net, samples=200)) == ["cycle"] * 2
    on_the_saddle_cycle = nd.basins(net, starts=[[1, 1, 4]])
    assert (on_the_saddle_cycle.boundary, len(on_the_saddle_cycle.attractors)) == (1, 0)


@pytest.mark.parametrize(("past", "count"), [(1e-5, 1), (1e-7, 1), (-1e-5, 2), (-1e-7, 2)])
def test_either_side_of_a_fold(past, count):
    net = nd.Continuous([[1]], gain=2, input=0.266419987676776 + past)
    assert kinds(nd.basins(net, grid=50, bounds=[-2, 2])) == ["fixed_point"] * count


def test_close_attractors_just_past_a_pitchfork_stay_apart():
    found = nd.basins(nd.Continuous([[1]], gain=1.0002), grid=40)
    root = brentq(lambda x: np.tanh(1.0002 * x) - x, 1e-3, 1)
    assert sorted(a.states[0, 0] for a in found.attractors) == pytest.approx([-root, root])


def test_divergence_and_a_kink():
    found = nd.basins(nd.Continuous([[2]], "relu", input=-1), grid=600, bounds=[-3, 3])
    assert (found.diverged, found.attractors[0].size) == (200, 400)
    assert kinds(nd.basins(nd.Continuous([[0.5]], "relu"), grid=20)) == ["fixed_point"]
    one_sided = nd.basins(nd.Continuous([[2]], "relu"), grid=20, bounds=[-1, 1])
    assert (len(one_sided.attractors), one_sided.boundary, one_sided.diverged) == (0, 10, 10)


def test_a_stiff_relaxation_oscillator():
    net = nd.Continuous([[2, -2], [1, 0]], tau=[1e-5, 1])
    flow = net.system()
    events = solve_ivp(
        flow, (0, 12), [1, 0], "LSODA", events=lambda t, x: x[1], rtol=1e-10, atol=1e-12
    ).t_events[0]
    found = nd.basins(net, samples=40)
    assert kinds(found) == ["cycle"]
    assert found.attractors[0].period == pytest.approx(events[-1] - events[-3], rel=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_labels_and_settling_times_match_single_runs(seed):
    w = np.random.default_rng(seed).normal(size=(6, 6))
    net = nd.Continuous(w + w.T, gain=1.5)
    found = nd.basins(net, samples=6, seed=seed)
    for start, label, time in zip(found.starts, found.labels, found.settling_times, strict=True):
        run = nd.simulate(net, start, until=400)
        assert run.final == pytest.approx(found.attractors[label].states[0], abs=1e-6)
        assert time == pytest.approx(run.settling_time, rel=5e-3)


def test_a_python_flow_with_a_point_inside_two_cycles():
    def rule(_, x):
        r = x @ x
        return -(r - 1) * (r - 4) * x / 4 + [-x[1], x[0]]

    found = nd.basins(nd.Flow(rule, 2), starts=[[0.9, 0], [0, 1.1], [3, 0]])
    assert kinds(found) == ["cycle", "fixed_point"]
    assert found.labels.tolist() == [1, 0, 0]
    assert found.attractors[0].period == pytest.approx(2 * np.pi, rel=1e-6)


@pytest.mark.parametrize(("r", "period"), [(2.9, None), (3.01, 2), (3.5, 4), (3.56, 8), (3.835, 3)])
def test_periods_of_the_logistic_map(r, period):
    found = nd.basins(nd.Map(lambda x: r * x * (1 - x), 1, bounds=[0, 1]), samples=20)
    assert [(a.period, a.fraction) for a in found.attractors] == [(period, 1)]


def test_a_short_horizon_is_undecided_and_says_what_to_change():
    found = nd.basins(ring(3, 1.98), samples=10, until=20)
    assert found.undecided == 10
    assert "raise `until`" in str(found)


def test_a_slice_holds_the_other_states():
    found = nd.basins(nd.Continuous(2 * np.eye(3)), grid=4, axes=["x3", "x1"], through=[0, -1, 0])
    assert [a.size for a in found.attractors] == [4] * 4
    assert all(a.states[0, 1] < 0 for a in found.attractors)


@pytest.mark.parametrize(
    "model",
    [
        nd.Continuous([[0]], input=nd.Step(start=1)),
        nd.Flow(lambda t, x: np.sin(t) - x, 1, bounds=[0, 1], trace=False),
        nd.Flow(lambda t, x: np.sin(t * t) - x, 1, bounds=[0, 1]),
    ],
)
def test_a_changing_input_is_refused(model):
    with pytest.raises(nd.InputError, match="changes with time"):
        nd.basins(model)


def test_confidence_intervals_are_clopper_and_pearsons():
    from scipy.stats import binomtest

    for hits in 0, 3, 20:
        assert confidence_interval(hits, 20) == pytest.approx(
            tuple(binomtest(hits, 20).proportion_ci())
        )


def test_resting_on_a_threshold_is_undecided():
    found = nd.basins(
        nd.Continuous([[0, 0], [1, 0]], "step"), samples=10, bounds=[-1, 1], until=500
    )
    assert (found.boundary, found.undecided) == (0, 10)
