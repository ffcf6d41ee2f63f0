"""Python rules are compiled where they can be, and are right where they cannot."""

import math
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline
from scipy.special import expit, softmax

import neurodyn as nd

W = np.random.default_rng(0).normal(size=(3, 3))
SPARSE, SPLINE, CALLS = sparse.csr_array(W), CubicSpline([-9, 0, 1, 9], [1, 0, 2, 1]), []
START = [0.3, -0.2, 0.5]


def gate(v, half=0.1):
    return 1 / (1 + math.exp(half - v))


def filled_in(t, x):
    rates = np.zeros(3)
    rates[0] = gate(x[1]) - max(x[0], 0.1)
    rates[1:] = -x[1:]
    rates[2] += abs(x[0]) * math.sin(t)
    return rates


def in_place(t, x):
    rates = np.empty_like(x)
    rates[:] = W.dot(x)
    total = 0
    for entry in x:
        total += entry**2
    rates /= 1 + total
    return rates


class Net:
    gain = 2.0

    def outputs(self, x):
        return np.tanh(self.gain * np.asarray(x, dtype=float))

    def __call__(self, t, x):
        return -x + W @ self.outputs(x)


TRACED = {
    "filled in": filled_in,
    "in place": in_place,
    "object": Net(),
    "method": Net().__call__,
    "partial": partial(lambda t, x, p: p.a * x - x**3, p=SimpleNamespace(a=2)),
    "sparse": lambda t, x: SPARSE @ expit(x) - x,
    "softmax": lambda t, x: W.T @ softmax(W @ x) - x,
    "by hand": lambda t, x: np.exp(x - x.max()) / np.exp(x - x.max()).sum() - x,
    "pairs": lambda t, x: 1 + np.sin(x[None, :] - x[:, None]).mean(axis=1),
    "where": lambda t, x: np.where((x > 0) & (t < 0.7), x**2, np.exp(-x) - 1) - 2 * np.roll(x, 1),
    "joined": lambda t, x: np.concatenate([np.diff(x), [-np.linalg.norm(x)]]).clip(-1, 0.2),
    "array of arrays": lambda t, x: np.array([[x[0], 1, 0], [0, x[1], 1], [1, 0, -2]]) @ np.cos(x),
}


@pytest.mark.parametrize("name", TRACED)
def test_a_rule_as_people_write_it_is_compiled_and_right(name):
    rule = TRACED[name]
    flow = nd.Flow(rule, 3)
    assert flow.system().form, flow.system().notes
    exact = solve_ivp(rule, (0, 1.5), START, "DOP853", rtol=1e-11, atol=1e-11).y[:, -1]
    assert nd.simulate(flow, START, until=1.5).final == pytest.approx(exact, abs=1e-6)


def logging(t, x):
    CALLS.append(x)
    return -x


def swallowing(t, x):
    try:
        return -x if x[0] > 0.2 else -2 * x
    except Exception:
        return -x


def guarded(t, x):
    try:
        return [-3 + math.sqrt(x[0]), 0, 0]
    except ValueError:
        return [-3, 0, 0]


UNTRACED = {
    "branches on a state .*line": swallowing,
    "branches on a state or on time": lambda t, x: -x + (1 if t > 1 else 0),
    "keeps state": logging,
    "takes only numbers": lambda t, x: SPLINE(x) - x,
    "calls sort": lambda t, x: -np.sort(x),
    "other values": lambda t, x: -x if x.__class__ is np.ndarray else x,
    "catches errors": guarded,
    "on time.*line": lambda t, x: -x + (float(0.5 < t < 1) if np.isscalar(t) else 0),
    "random number": lambda t, x: -x + 0 * np.random.default_rng(1).normal(),
}


@pytest.mark.parametrize("reason", UNTRACED)
def test_any_other_rule_stays_right_and_says_why_it_is_slow(reason):
    run = nd.simulate(nd.Flow(UNTRACED[reason], 3), START, until=1.5)
    exact = solve_ivp(UNTRACED[reason], (0, 1.5), START, rtol=1e-11, atol=1e-11).y[:, -1]
    assert run.final == pytest.approx(exact, abs=1e-6)
    with pytest.raises(ValueError, match=f"runs in Python.*{reason}"):
        raise ValueError(str(run))
    assert all(isinstance(x, np.ndarray) for x in CALLS)


def test_each_way_of_keeping_state_is_noticed_and_left_undisturbed():
    count, buffer, box = 0, np.zeros(1), SimpleNamespace(calls=0)

    def counting(t, x):
        nonlocal count
        count += 1
        return -x

    def remembering(t, x):
        buffer[0] += 1
        return -x

    def setting(t, x):
        box.calls += 1
        return -x

    for rule in counting, remembering, setting, lambda t, x, seen={}: seen.setdefault(0, -1) * x:
        assert "keeps state" in nd.Flow(rule, 1).system().notes[0]
    assert (count, buffer[0], box.calls) == (0, 0, 0)


def test_a_value_that_changes_between_analyses_is_read_anew():
    rates = {"decay": 1}
    flow = nd.Flow(lambda t, x: -rates["decay"] * x, 1)
    for rates["decay"] in (1, 3):
        assert nd.simulate(flow, [1], until=1).final == pytest.approx([np.exp(-rates["decay"])])


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.slow
def test_a_rule_takes_a_delay_noise_angles_and_a_period_on_either_path(trace):
    late = nd.Flow(lambda t, x, past: -past, 1, delay=1, bounds=[-1, 1], trace=trace)
    assert nd.simulate(late, [1], times=[1, 2, 3])["x1"] == pytest.approx(
        [0, -0.5, -1 / 6], abs=1e-7
    )
    assert nd.equilibria(late, samples=5).points[0].eigenvalues[0] == pytest.approx(
        -0.3181315 + 1.3372357j, abs=1e-5
    )

    noisy = nd.Flow(lambda t, x: t / 500 - x, 1, noise=1, trace=trace)
    run = nd.simulate(noisy, [0], times=np.arange(10.0, 500))
    assert (
        np.mean(run["x1"] - run.times / 500),
        np.std(run["x1"] - run.times / 500),
    ) == pytest.approx((0, 0.5**0.5), abs=0.12)

    rotor = nd.Flow(lambda t, x: 2 - np.sin(x), names=["a"], angles=["a"], trace=trace)
    assert nd.basins(rotor, samples=3).attractors[0].period == pytest.approx(2 * np.pi / 3**0.5)

    forced = nd.Flow(lambda t, x: np.cos(2 * t) - x, 1, period=np.pi, bounds=[-1, 1], trace=trace)
    assert nd.basins(forced, samples=2).attractors[0].states[0] == pytest.approx([0.2], abs=1e-6)


def test_a_delay_needs_a_rule_that_takes_the_past_and_a_noisy_rules_error_shows():
    with pytest.raises(nd.InputError, match=r"\(t, x, past\)"):
        nd.Flow(lambda t, x: -x, 1, delay=1)
    with pytest.raises(ZeroDivisionError):
        nd.simulate(nd.Flow(lambda t, x: [1 / int(t < 1)], 1, noise=1), until=2)


def test_sweep_takes_a_function_of_its_parameters():
    def lag(rate, push=0):
        return nd.Flow(lambda t, x: push - rate * x, 1)

    def end(flow):
        return nd.simulate(flow, until=50).final[0]

    found = nd.sweep(lag, {"push": [1, 3], "rate": [1, 2]}, measure=end)
    assert found.dataset["value"].values == pytest.approx(np.array([[1, 0.5], [3, 1.5]]))
    with pytest.raises(nd.InputError, match="do not fit the function"):
        nd.sweep(lag, {"speed": [1]})
