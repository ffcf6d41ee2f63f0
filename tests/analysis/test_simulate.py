"""Single trajectories against closed forms and SciPy."""

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp

import neurodyn as nd
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS

SMOOTH = ["tanh", "bipolar", "unipolar", "arctan"]


@pytest.mark.parametrize(
    ("second", "volt"), [(1, 1), (1e-9, 1), (1, 1e-6), (1e-12, 1e-9), (1e6, 1e6)]
)
def test_a_narrow_pulse_is_seen_in_any_units(second, volt):
    pulse = nd.Pulse(start=5 * second, width=1e-4 * second, amplitude=1e4 * volt)
    run = nd.simulate(
        nd.Continuous([[0]], input=pulse, tau=second), times=np.array([4, 6, 10]) * second
    )
    height = 1e4 * np.expm1(1e-4)
    assert run["x1"] / volt == pytest.approx(
        [0, height * np.exp(-1), height * np.exp(-5)], abs=1e-7
    )


@pytest.mark.parametrize(
    "signal",
    [
        nd.Constant(0.3),
        nd.Step(start=1.5, amplitude=2, offset=-1),
        nd.Pulse(start=0.2, width=0.3, rise=0.1, fall=0.2, every=1, count=3),
        nd.Sine(frequency=3, start=1, phase=30),
        nd.DampedSine(frequency=20, damping=30, start=3.5),
        nd.PiecewiseLinear([1, 2, 2, 3], [0, 1, -1, 0.5]),
        nd.Sampled([1, 0, 0, 5, -2], step=0.7),
        nd.Sampled([1, 0, 0, 5, -2], step=0.7, hold=False),
    ],
)
def test_a_lag_gives_the_convolution_of_its_input(signal):
    edges = [t for t in signal.breakpoints(4) if 0 < t < 4] or None
    exact = quad(lambda t: signal(t) * np.exp(t - 4), 0, 4, points=edges, limit=500, epsabs=1e-12)[
        0
    ]
    run = nd.simulate(nd.Continuous([[0]], input=signal), until=4)
    assert run.final[0] == pytest.approx(exact, abs=1e-8)


def test_signals_have_their_stated_shapes():
    pulse = nd.Pulse(start=1, width=2, rise=1, fall=2, every=10, count=2, amplitude=4, offset=1)
    assert pulse(np.array([0, 1.5, 3, 5, 7, 13, 23])).tolist() == [1, 3, 5, 3, 1, 5, 1]
    assert nd.Sampled([1, 2, 3], 2)(np.array([-1, 1.9, 2, 9])).tolist() == [1, 1, 2, 3]
    assert nd.DampedSine(frequency=0.25, damping=1, start=1)(2.0) == pytest.approx(np.exp(-1))


@pytest.mark.parametrize("form", ["voltage", "rate"])
@pytest.mark.parametrize("activation", [*SMOOTH, "relu", "clip", "linear"])
def test_networks_follow_their_equations_and_lose_energy(activation, form):
    rng = np.random.default_rng(3)
    w, (bias, drive, start) = rng.normal(size=(4, 4)) / 4, rng.normal(size=(3, 4)) / 3
    w, (tau, gain), f = w + w.T, rng.uniform(0.5, 2, (2, 4)), NEURON_ACTIVATIONS[activation].value

    def rate(_, x):
        pull = w @ f(gain * (x + bias)) if form == "voltage" else f(gain * (w @ x + bias))
        return (pull + drive - x) / tau

    net, start = nd.Continuous(w, activation, gain, bias, drive, tau, form), drive + f(start)
    run = nd.simulate(net, start, until=3)
    exact = solve_ivp(rate, (0, 3), start, "DOP853", rtol=1e-12, atol=1e-13).y[:, -1]
    assert run.final == pytest.approx(exact, rel=1e-7, abs=1e-7)
    assert np.diff(run.energy).max() < 1e-10
    differences = nd.Flow(rate, 4).jacobian(0, start, np.ones(4))
    assert net.system().jacobian(0, start, None) == pytest.approx(differences, abs=1e-7)


def test_hopfields_published_energy():
    net = nd.Continuous([[0, 1], [1, 0]], "arctan", 1.4)
    assert net.energy([0.5728729791601916] * 2) == pytest.approx(-0.05300983460020092, abs=1e-12)


@pytest.mark.parametrize("fast", [1e-7, 1e-12])
def test_stiffness_needs_no_option(fast):
    net = nd.Continuous([[-2, 1.5], [1, 0.5]], "bipolar", 3, tau=[fast, 1], input=[0.2, -0.1])
    run = nd.simulate(net, [0.3, 0.4], times=[0.5, 2, 20])
    assert run["x2"] == pytest.approx([0.4716376, 0.6658512, 0.8788755], abs=1e-6)
    assert nd.simulate(net, run.attractor[0], until=1e3).final == pytest.approx(run.attractor[0])


def test_a_tiny_start_near_a_saddle_grows_at_the_right_rate():
    run = nd.simulate(nd.Continuous([[2]]), [1e-12], times=[20, 60])
    assert run["x1"][0] == pytest.approx(1e-12 * np.exp(20), rel=1e-6)


def test_settling_time_is_the_last_entry_into_the_band():
    lag = nd.Continuous([[0]], input=1, tau=3)
    assert nd.simulate(lag).settling_time == pytest.approx(3 * np.log(50), rel=1e-6)
    assert nd.simulate(lag, until=6).settling_time is None
    assert nd.simulate(nd.Continuous([[2]]), [0]).settling_time is None


def test_finite_steps_approach_the_flow_at_first_order_and_have_a_limit():
    lag, steps = nd.Continuous([[0]]), np.array([0.1, 0.05, 0.025])
    ends = [nd.simulate(nd.stepped(lag, h), [1], until=round(1 / h)).final[0] for h in steps]
    slope = np.polyfit(np.log(steps), np.log(np.abs(ends - np.exp(-1))), 1)[0]
    assert slope == pytest.approx(1, abs=0.05)
    run = nd.simulate(lag, [1], until=5000, step=[1.9, 2.5])
    assert run.largest_stable_step == pytest.approx(2)
    assert [coarse.diverged for coarse in run.stepped] == [False, True]


@pytest.mark.parametrize(
    "model",
    [
        nd.Flow(lambda t, x: np.sqrt(1 - t + 0 * x), 1),
        nd.Continuous([[-1]], "sign"),
    ],
)
def test_a_solver_failure_raises(model):
    with pytest.raises(nd.SolverError):
        nd.simulate(model, [1], until=5)


def test_an_error_in_a_users_rule_is_passed_on():
    with pytest.raises(ZeroDivisionError):
        nd.simulate(nd.Flow(lambda t, x: [1 / int(t < 1)], 1), until=2)


def test_divergence_is_a_finding_and_a_kink_is_not_called_unstable():
    run = nd.simulate(nd.Continuous([[2]], "relu"), [1], times=[10, 1000])
    assert (run.diverged, run["x1"][0]) == (True, pytest.approx(np.exp(10)))
    spiral = nd.Continuous([[2, -3], [3, -1]], "relu", form="rate", tau=[2, 1])
    assert nd.simulate(spiral, [1, 0], until=60).settling_time is not None


@pytest.mark.parametrize("volt", [1, 1e-6])
def test_thousands_of_periods(volt):
    omega, times = 2 * np.pi * 50, np.array([0.0123, 99.9957])
    run = nd.simulate(
        nd.Continuous([[0]], input=nd.Sine(frequency=50, amplitude=volt)), times=times
    )
    exact = (np.sin(omega * times) - omega * (np.cos(omega * times) - np.exp(-times))) / (
        1 + omega**2
    )
    assert run["x1"] / volt == pytest.approx(exact, abs=1e-8)


def test_a_slow_decay_beside_a_stiff_state_at_rest_does_not_stall():
    net = nd.Continuous(np.zeros((2, 2)), input=[0.5, 0], tau=[1e-7, 1])
    assert nd.simulate(net, [0.5, 1], times=[3])["x2"] == pytest.approx(np.exp(-3), rel=1e-6)
