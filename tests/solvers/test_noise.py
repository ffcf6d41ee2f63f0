"""Noisy runs and escape times against closed forms."""

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.linalg import block_diag
from scipy.optimize import brentq

import neurodyn as nd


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
