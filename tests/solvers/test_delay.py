"""Delays against the method of steps, and against their characteristic equations."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import newton

import neurodyn as nd


def by_steps(rate, start, shortest, until):
    """rate(t, x, past), where past(time) is a state."""
    pieces, x = [], np.array(start, dtype=float)

    def past(time):
        return (
            pieces[min(int(time / shortest), len(pieces) - 1)](time)
            if time > 1e-14
            else np.array(start)
        )

    for span in pairwise([*np.arange(0, until - 1e-9, shortest), until]):
        run = solve_ivp(
            rate, span, x, "LSODA", args=(past,), rtol=1e-11, atol=1e-12, dense_output=True
        )
        pieces.append(run.sol)
        x = run.y[:, -1]
    return x


@pytest.mark.parametrize("form", ["voltage", "rate"])
@pytest.mark.parametrize("seed", range(3))
def test_each_weight_has_its_own_delay(form, seed):
    generator = np.random.default_rng(seed)
    weights, start = generator.normal(size=(3, 3)), generator.normal(size=3)
    delays = generator.uniform(0.3, 1.5, (3, 3)) * (generator.random((3, 3)) < 0.8)
    pulse = nd.Pulse(start=0.6, width=0.9)

    def rate(t, x, past):
        seen = np.array(
            [[(past(t - d) if d else x)[j] for j, d in enumerate(row)] for row in delays]
        )
        if form == "rate":
            return -x + np.tanh(2 * np.sum(weights * seen, 1)) + pulse(t)
        return -x + np.sum(weights * np.tanh(2 * seen), 1) + pulse(t)

    net = nd.Continuous(weights, gain=2, form=form, delay=delays, input=pulse)
    exact = by_steps(rate, start, 0.3, 4)
    assert nd.simulate(net, start, until=4).final == pytest.approx(exact, abs=1e-6)
    assert nd.simulate(net.replace(noise=1e-9), start, until=4).final == pytest.approx(
        exact, abs=1e-4
    )


def test_a_labelled_matrix_of_delays_follows_the_names():
    weights = pd.DataFrame([[0, 1], [-1, 0]], list("ab"), list("ab"))
    delays = pd.DataFrame([[0, 0.6], [0.2, 0]], list("ba"), list("ba"))
    assert nd.Continuous(weights, delay=delays).delay.tolist() == [[0, 0.2], [0.6, 0]]
    with pytest.raises(nd.InputError, match="one for each weight"):
        nd.Continuous(weights, delay=np.ones((3, 3)))


@pytest.mark.parametrize("delays", [[0.2, 1.3], [0.01, 0.3, 0.45, 0.7, 1.1, 2.0]])
def test_eigenvalues_with_several_delays_solve_the_characteristic_equation(delays):
    model = nd.Equations("x' = -x - 3*mean(delayed(x, d))", {"d": delays}, bounds=[-1, 1])
    [point] = nd.equilibria(model).points
    root = newton(
        lambda s: s + 1 + 3 * np.mean(np.exp(-s * np.array(delays))), point.eigenvalues[0]
    )
    assert point.eigenvalues[0] == pytest.approx(root, abs=1e-5)
    assert nd.basins(model, samples=3).attractors[0].kind == "fixed_point"


@pytest.mark.slow
def test_mackey_and_glass_follow_the_method_of_steps_for_any_length_of_run():
    model = nd.Equations("past = delayed(x, 17)\nx' = 0.2*past/(1 + past^10) - 0.1*x")
    exact = by_steps(
        lambda t, x, past: 0.2 * past(t - 17) / (1 + past(t - 17) ** 10) - 0.1 * x, [1.2], 17, 200
    )
    for until in 200, 50_000:
        assert nd.simulate(model, [1.2], times=[200], until=until)["x"] == pytest.approx(
            exact, abs=1e-6
        )


def test_a_spike_in_the_past_is_not_stepped_over():
    model = nd.Equations(
        "x' = 1e4*(u - x)*(t < 8)\ny' = delayed(x, 500)", {"u": nd.Pulse(start=5, width=1e-3)}
    )
    assert nd.simulate(model, until=1000).final[1] == pytest.approx(1e-3, rel=1e-4)


def test_a_stiff_flow_with_a_delay_is_followed():
    model = nd.Equations("x' = -delayed(y, 1)\ny' = 1e9*(x - y)")
    assert nd.simulate(model, [1, 1], times=[2, 3])["x"] == pytest.approx([-0.5, -1 / 6], abs=1e-6)
