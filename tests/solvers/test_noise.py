"""Noisy runs and escape times against closed forms."""

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.special import gamma, ndtr

import neurodyn as nd
from neurodyn.plots.studies import sweep_views


@pytest.mark.parametrize(
    "net",
    [
        nd.Continuous([[0, 1], [-1, 0]], input=[nd.Pulse(start=0.33, width=0.017, amplitude=9), 0]),
        nd.Continuous([[-2, 0], [1, 0]], delay=0.77),
        # A ramp takes the first two through a window that is a ten-thousandth of the run.
        nd.Continuous(
            [[0, 0, 0], [0, 0, 0], [0.01, -0.01, 0]],
            gain=1e3,
            bias=[-500, -500.5, 0],
            input=[nd.PiecewiseLinear([0, 5], [0, 1e3])] * 2 + [0],
        ),
    ],
)
def test_faint_noise_gives_the_plain_run_at_the_times_asked_for(net):
    start, times = np.full(len(net.tau), 0.4) * [1, 1, 0][: len(net.tau)], [0.013, 0.341, 4.7]
    plain, noisy = (nd.simulate(one, start, times=times) for one in (net, net.replace(noise=1e-10)))
    assert noisy.states == pytest.approx(plain.states, rel=1e-3, abs=1e-8)


def test_noise_has_the_ornstein_uhlenbeck_variance_and_is_seeded():
    net = nd.Continuous(np.zeros((200, 200)), tau=2, noise=0.6)
    run = nd.simulate(net, until=400, seed=1)
    assert run.states[100:].var() == pytest.approx(0.6**2 / 4, rel=0.03)
    assert np.array_equal(
        nd.simulate(net, until=1, seed=1).final, nd.simulate(net, until=1, seed=1).final
    )


def test_a_short_wait_gives_a_bound_or_a_fair_mean():
    net, exact = nd.Continuous([[1]], gain=3, noise=0.6), passage_time(3, 0.6)
    brief, longer = (nd.escape(net, trials=1000, until=until).figures(0) for until in (1, 12))
    assert (brief["mean_time"], brief["interval"][0] < exact) == (None, True)
    assert longer["interval"][0] < exact < longer["interval"][1]


def test_a_noisy_runaway_is_a_finding():
    assert nd.simulate(nd.Continuous([[30]], "linear", noise=0.1), [1], until=15).diverged


def passage_time(gain, noise):
    rest = brentq(lambda u: np.tanh(gain * u) - u, 0.01, 2)
    u = np.linspace(-8, rest / 2, 40001)
    potential = (u**2 / 2 - np.log(np.cosh(gain * u)) / gain) * 2 / noise**2
    inner = np.exp(potential) * cumulative_trapezoid(np.exp(-potential), u, initial=0)
    return 2 / noise**2 * np.trapezoid(inner[u >= -rest], u[u >= -rest])


@pytest.mark.parametrize(
    ("gain", "noise", "bystanders"), [(3, 0.6, 0), (1.02, 1.5, 0), (2, 0.7, 5)]
)
def test_escape_time_is_the_mean_first_passage_time(gain, noise, bystanders):
    weights = block_diag(1, np.zeros((bystanders, bystanders)))
    net = nd.Continuous(
        weights,
        gain=gain,
        noise=[noise] + [30] * bystanders,
        tau=[1, 1e-6, 1e6, 1, 1, 1][: 1 + bystanders],
    )
    found = nd.escape(net, trials=1500)
    assert found.times.mean() == pytest.approx(passage_time(gain, noise), rel=0.06)
    low, high = found.figures(0)["interval"]
    assert (high - low) / 2 > 1.9 * found.times[0].std() / np.sqrt(1500)


@pytest.mark.parametrize(("drift", "low", "high"), [(0.5, -1, 1), (-2, -3, 0.2), (0, -1e-6, 3e-6)])
def test_a_drifting_walk_has_walds_shares_and_time(drift, low, high):
    walk = nd.Equations("x' = v", {"v": drift}, noise=1)
    found = nd.escape(walk, thresholds={"x": [low, high]}, trials=40_000)
    share = (
        np.expm1(2 * drift * low) / np.expm1(2 * drift * (low - high))
        if drift
        else low / (low - high)
    )
    mean = (share * high + (1 - share) * low) / drift if drift else -low * high
    assert found.figures()["outcomes"][1]["share"] == pytest.approx(share, abs=0.008)
    assert found.times.mean() == pytest.approx(mean, rel=0.015)


def test_a_tilted_double_well_splits_by_its_scale_function():
    well = nd.Equations("x' = x - x^3 + 0.1", noise=0.5, bounds=[-50, 50])
    found = nd.escape(well, [0], trials=20_000)
    left, right = found.points[:, 0]
    x = np.linspace(0.75 * left + 0.25 * right, 0.25 * left + 0.75 * right, 4001)
    scale = cumulative_trapezoid(np.exp(8 * (x**4 / 4 - x**2 / 2 - 0.1 * x)), x, initial=0)
    assert found.summary()["shares"]["point 2"] == pytest.approx(
        np.interp(0, x, scale) / scale[-1], abs=0.012
    )


def test_trials_are_the_same_for_any_number_of_threads(monkeypatch):
    model, found = (
        nd.Equations(
            "x' = delayed(x, 0.1) - x^3 + u", {"u": nd.Pulse(width=0.5)}, [-2, 2], noise=0.5
        ),
        [],
    )
    for threads in "1", "3":
        monkeypatch.setenv("NEURODYN_THREADS", threads)
        found.append(nd.escape(model, [0], trials=300))
    assert np.array_equal(found[0].times, found[1].times)
    assert np.array_equal(found[0].outcomes, found[1].outcomes)


def test_the_step_follows_the_states_that_a_run_visits():
    """The rate has no slope at the start, and the stationary density is exp(−500·x⁴)."""
    run = nd.simulate(nd.Equations("x' = -1000*x^3", noise=1), until=300)
    assert run["x"].var() == pytest.approx(gamma(0.75) / gamma(0.25) / 500**0.5, rel=0.06)


def test_a_map_takes_a_kick_at_each_step():
    model = nd.Equations("next(x) = 0.6*x", noise=0.8)
    assert nd.simulate(model, until=50_000)["x"].var() == pytest.approx(1, rel=0.03)
    passages = nd.escape(
        model.replace(equations="next(x) = 0*x"), thresholds={"x": 0.8}, trials=20_000
    )
    assert passages.times.mean() == pytest.approx(1 / ndtr(-1), rel=0.03)


def test_a_phase_slips_at_kramers_rate():
    found = nd.escape(nd.Equations("a' = -sin(a)", angles="a", noise=1.2), trials=4000)
    a = np.linspace(0, 1.5 * np.pi, 4001)
    potential = -2 * np.cos(a) / 1.2**2
    inner = cumulative_trapezoid(np.exp(-potential), a, initial=0)
    assert found.times.mean() == pytest.approx(
        2 / 1.2**2 * np.trapezoid(np.exp(potential) * inner, a), rel=0.05
    )


@pytest.mark.parametrize(
    ("drift", "quantity", "levels"),
    [(0.5, "exp(2*x)", np.exp([-2, 2])), (0.5, "x^7", [-1, 1]), (0.0, "x^2", [1])],
)
@pytest.mark.slow
def test_a_threshold_on_a_curved_quantity_is_that_on_its_state(drift, quantity, levels):
    model = nd.Equations(f"x' = {drift}; q = {quantity}", noise=1)
    found = nd.escape(model, [0], thresholds={"q": levels}, trials=20_000)
    assert found.times.mean() == pytest.approx(np.tanh(drift) / drift if drift else 1, rel=0.02)
    if drift:
        assert np.mean(found.outcomes == 1) == pytest.approx(1 / (1 + np.exp(-1)), abs=0.01)


@pytest.mark.slow
def test_a_quantity_of_many_noisy_states():
    model = nd.Equations("x' = 0*x; q = sum(x)/5", sizes={"x": 25}, noise=1)
    found = nd.escape(model, np.zeros(25), thresholds={"q": [-1, 1]}, trials=8000)
    assert found.times.mean() == pytest.approx(1, rel=0.03)


def test_a_start_beside_one_threshold_may_still_reach_the_other():
    found = nd.escape(
        nd.Equations("x' = 0", noise=1), [0.99], thresholds={"x": [-1, 1]}, trials=40_000
    )
    assert np.mean(found.outcomes == 0) == pytest.approx(0.005, abs=0.0012)


def test_the_wait_outlasts_a_late_stimulus():
    model = nd.Equations("x' = (I - x)/0.001", {"I": nd.Step(start=1.5, amplitude=2)}, noise=0.05)
    found = nd.escape(model, [0], thresholds={"x": 1}, trials=50)
    assert found.times.mean() == pytest.approx(1.5 + 0.001 * np.log(2), abs=5e-5)


def test_a_spike_arrives_before_it_blows_up():
    def potential(v):
        return ((v + 53) ** 2 / 2 - 4 * np.exp((v + 50) / 2)) / 10

    v = np.linspace(-90, -38, 50_001)
    below = np.cumsum(np.exp(-2 * potential(v))) * (v[1] - v[0])
    exact = 2 * np.trapezoid((np.exp(2 * potential(v)) * below)[v > -65], v[v > -65])
    model = nd.Equations("v' = (2*exp((v + 50)/2) - v - 53)/10", noise=1)
    found = nd.escape(model, [-65], thresholds={"v": 0}, trials=10_000)
    assert found.times.mean() == pytest.approx(exact, rel=0.025)


def test_each_outcome_of_a_sweep_has_its_own_figure():
    def shares(model):
        found = nd.escape(model, [0], thresholds={"x": [-1, 1]}, trials=50)
        return {"x ≥ 1": np.mean(found.outcomes == 1), "x ≤ -1": np.mean(found.outcomes == 0)}

    found = nd.sweep(nd.Equations("x' = v", {"v": 0}, noise=1), {"v": [-1, 1]}, measure=shares)
    assert len(sweep_views(found)) == 2
