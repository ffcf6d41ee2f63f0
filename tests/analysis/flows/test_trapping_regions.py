"""The boxes in which trajectories stop early, against SciPy's integration to the end."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import neurodyn as nd
from neurodyn.analysis.flows.limit_sets import fixed_points, trapping_regions
from neurodyn.analysis.flows.preparation import prepare

KINDS = ["tanh", "unipolar", "clip", "arctan", "bipolar"]


def multistable(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 7)
    weights = rng.normal(size=(n, n)) / 3
    return nd.Continuous(
        weights + 0.7 * weights.T + np.eye(n),
        list(rng.choice(KINDS, n)),
        gain=rng.choice([3, 10]),
        bias=rng.normal(size=n) / 5,
        tau=rng.uniform(0.3, 3, n),
        form=["voltage", "rate"][seed % 2],
    )


def end_of(flow, start):
    return solve_ivp(flow, (0, 400), start, "LSODA", rtol=1e-9, atol=1e-10).y[:, -1]


@pytest.mark.parametrize("seed", range(10))
def test_the_corners_of_a_wide_box_reach_its_point(seed):
    flow, rng = multistable(seed).system(), np.random.default_rng(seed)
    solver = prepare(flow).solver
    rests = solver.ends(rng.uniform(*solver.scales.bounds.T, (30, flow.size)), 30, 1e-6)
    found = fixed_points.proven_near(solver, trapping_regions.balance_of(solver), rests)
    assert max(np.max(one.trap[1] / solver.scales.size) for one in found) > 0.05
    for one in found[:3]:
        middle, sides = one.trap
        for signs in [
            np.sign(solver.scales.centre - middle),
            *rng.choice([-1, 1], (2, flow.size)),
        ]:
            assert end_of(flow, middle + signs * sides) == pytest.approx(one.states[0], abs=1e-6)


@pytest.mark.parametrize("seed", range(10, 16))
def test_starts_that_stop_early_get_the_attractor_that_scipy_reaches(seed):
    net = multistable(seed)
    found = nd.basins(net, samples=600)
    assert found.undecided == 0
    points = found.attractors.members()
    assert len(np.unique(points.round(6), axis=0)) == len(points)
    for k in np.unique(found.labels, return_index=True)[1][:8]:
        assert end_of(net.system(), found.starts[k]) == pytest.approx(
            points[found.labels[k]], abs=1e-6
        )


@pytest.mark.parametrize("push", [0.0, 0.5, 0.53, 0.5328])
def test_no_box_reaches_across_a_saddle_that_is_about_to_meet_its_point(push):
    """x' = −x + tanh(4x) + push loses its lower point at push = 0.5368."""
    net, starts = nd.Continuous([[1.0]], gain=4, input=push), np.linspace(-1.2, 1.2, 4000)
    rates = np.tanh(4 * starts) - starts + push
    saddle = np.flatnonzero((rates[:-1] < 0) & (rates[1:] > 0))[0]
    found = nd.basins(net, starts=starts[:, None])
    ends = found.attractors.members()[found.labels, 0]
    assert np.array_equal(ends > 0, np.arange(4000) > saddle)


@pytest.mark.parametrize("samples", [100, 600])
def test_a_start_that_stops_at_once_still_has_its_settling_time(samples):
    found = nd.basins(nd.Continuous([[0.89]], "linear", input=1), samples=samples, band=1e-5)
    assert np.median(found.settling_times) == pytest.approx(np.log(1e5) / 0.11, rel=1e-3)
    assert np.isfinite(found.settling_times).all()


def test_a_coexisting_cycle_keeps_its_starts():
    """A latch switches an oscillator on; when it is off, everything saturates."""
    weights = [[4.5, 1, 10], [-1, 4.5, 10], [0, 0, 20]]
    net = nd.Continuous(weights, "unipolar", bias=[-12.75, -11.75, -10], input=0)
    found = nd.basins(net, samples=600)
    kinds = np.array([attractor.kind for attractor in found.attractors])[found.labels]
    assert np.array_equal(kinds, np.where(found.starts[:, 2] > 10, "cycle", "fixed_point"))
