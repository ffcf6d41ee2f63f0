"""Populations that pass through any smallness, against the same equations for their logarithms."""

import numpy as np
import pytest
from scipy.integrate import cumulative_simpson, solve_ivp

import neurodyn as nd
from neurodyn.analysis.flows.preparation import prepare
from neurodyn.analysis.flows.runs import run_flow


def solved(rule, start, times):
    run = solve_ivp(rule, times[[0, -1]], start, "LSODA", times, rtol=1e-11, atol=1e-11)
    return run.y.T


def states(model, start, times):
    run = run_flow(model.system(), np.array(start, dtype=float), times[-1], times)
    return run.all_states[run.all_times.searchsorted(times)]


def by_laps(growth, start, laps, points=2000):
    """The logarithms at whole times, if their rates depend only on their values one unit ago."""
    lap, ends = np.tile(np.log(start), (points + 1, 1)), [np.log(start)]
    for _ in range(laps):
        lap = lap[-1] + cumulative_simpson(growth(lap), dx=1 / points, axis=0, initial=0)
        ends.append(lap[-1])
    return np.array(ends)


@pytest.mark.parametrize("rate", [6, 7])
@pytest.mark.parametrize("traced", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_hutchinsons_population_returns_on_time(rate, traced):
    model = nd.Flow(lambda t, x, past: rate * x * (1 - past), size=1, delay=1, trace=traced)
    logs = by_laps(lambda u: rate * (1 - np.exp(u)), [0.5], 200)
    found, told = np.log(states(model, [0.5], np.arange(201.0))), logs > np.log(1e-280)
    assert logs.min() < np.log(1e-160)
    assert found[told] == pytest.approx(logs[told], abs=2e-3)
    assert np.all(found[~told] < np.log(1e-280))


def test_a_delayed_ratio_of_two_dying_populations_stays_true():
    model = nd.Equations(
        "share = delayed(y, 1)/(delayed(x, 1) + delayed(y, 1))\n"
        "x' = x*(1 - 3*share)\ny' = y*(-1 - share)"
    )

    def growth(u):
        share = 1 / (1 + np.exp(u[:, :1] - u[:, 1:]))
        return [1, -1] - share * [3, 1]

    start = [1e-3, 1.0]
    found = np.log(states(model, start, np.arange(0, 101.0)))
    assert found == pytest.approx(by_laps(growth, start, 100, 200), abs=1e-3)


@pytest.mark.slow
def test_a_start_far_below_the_floor_takes_its_time():
    model = nd.Equations("x' = x*(1 - x)", bounds=[0, 1])
    half = 300 * np.log(10)
    assert nd.simulate(model, [1e-300], times=[half])["x"] == pytest.approx(0.5, abs=1e-5)


def test_depth_is_kept_across_the_edges_of_an_input():
    season = nd.Pulse(width=50, start=50, amplitude=40, offset=-20, every=100)
    model = nd.Equations("x' = r*x", {"r": season})
    assert nd.simulate(model, [1], times=[100, 200])["x"] == pytest.approx(1, abs=1e-4)


def test_a_noisy_run_keeps_its_depth():
    model = nd.Equations("x' = x*(t - 50)\nw' = -w", noise={"w": 0.1})
    run = nd.simulate(model, [1, 0], times=[20, 100])
    assert np.log(run["x"]) == pytest.approx([np.log(1e-280), 0], abs=6)
    assert run["x"][1] == pytest.approx(1, abs=0.02)


def test_a_batch_counts_the_time_spent_far_down():
    model = nd.Equations(
        "x' = x*(1200*v - log(1 + x^2))\nu' = u*(1 - u^2 - v^2) - v\nv' = v*(1 - u^2 - v^2) + u"
    )
    solver = prepare(model.system(), starts=np.array([[1e-30, -1.0, 0.0]])).solver
    [end] = solver.ends(np.array([[1e-30, -1.0, 0.0]]), 2 * np.pi, 1e-9)
    assert end[0] == pytest.approx(1e-30, rel=1e-3)


@pytest.mark.parametrize(("contact", "births"), [(1800, 0.02), (600, 0.003)])
@pytest.mark.parametrize("exposed", [pytest.param(0.005, marks=pytest.mark.slow), 0])
def test_the_stages_of_an_epidemic_vanish_and_return_together(contact, births, exposed):
    model = nd.Equations(
        "S' = m - m*S - b*S*I\nE' = b*S*I - 36*E\nI' = 36*E - 100*I",
        {"b": contact, "m": births},
        bounds=[0, 1],
    )

    def logs(t, u):
        ratio, (s, i) = np.exp(u[1] - u[2]), np.exp(u[[0, 2]])
        return [births / s - births - contact * i, contact * s / ratio - 36, 36 * ratio - 100]

    times = np.linspace(0, 100, 201)
    expected = solved(logs, np.log([0.99, exposed + 1e-14, 0.005]), times)
    assert expected.min() < np.log(1e-20)
    found = states(model, [0.99, exposed, 0.005], times)
    assert found == pytest.approx(np.exp(expected), abs=1e-6)


@pytest.mark.slow
def test_a_strain_that_is_absent_stays_absent():
    model = nd.Equations(
        "S' = 0.02 - 0.02*S - S*(900*I + 1800*J)\nE' = 900*S*I - 36*E\nI' = 36*E - 100*I\n"
        "F' = 1800*S*J - 36*F\nJ' = 36*F - 100*J"
    )
    assert not states(model, [0.9, 0, 0.01, 0, 0], np.linspace(0, 50, 11))[:, 3:].any()


@pytest.mark.slow
def test_a_cycle_that_waits_beside_a_saddle_is_no_loop_of_saddles():
    model = nd.Equations("x' = 4*x*(1 - delayed(x, 1))", bounds=[0.1, 2])
    run = nd.simulate(model, [0.5], times=np.linspace(100, 200, 100_001))
    rises = run.times[1:][(run["x"][:-1] < 1) & (run["x"][1:] >= 1)]
    assert run.verdict == "cycle"
    assert run.period == pytest.approx(np.diff(rises).mean(), rel=1e-4)


@pytest.mark.parametrize(
    ("text", "start", "time", "expected"),
    [
        (
            "x' = -0.1*x*log(x) - 30*(t < 50)*x",
            1,
            100,
            np.exp(-300 * (1 - np.exp(-5)) * np.exp(-5)),
        ),
        ("x' = -3*sin(pi*t/100)*min(x, 2)", 0.5, 200, 0.5),
        ("x' = -3*sin(pi*t/100)*(1 - exp(-x))", 0.5, 200, 0.5),
        (
            "x' = (t - 12)*x + 1e-30",
            1e-30,
            24,
            1e-30 * np.exp(0) + 1e-30 * np.exp(72) * np.sqrt(2 * np.pi),
        ),
    ],
)
def test_rates_that_are_not_quite_in_proportion(text, start, time, expected):
    model = nd.Equations(text, bounds=[0, 1])
    assert states(model, [start], np.array([0.0, time]))[-1] == pytest.approx(expected, rel=1e-4)


def test_a_batch_follows_a_state_that_its_formula_rounds_away():
    model = nd.Equations("x' = m*(1 - exp(-x))\nm' = 1", bounds={"x": [0, 1], "m": [-20, 20]})
    solver = prepare(model.system()).solver
    assert solver.ends(np.array([[0.5, -20.0]]), 40, 1e-8)[0, 0] == pytest.approx(0.5, rel=1e-4)


def test_an_oscillation_returns_as_late_as_it_died_early():
    model = nd.Equations("x' = m*x - y\ny' = m*y + x\nm' = 0.04")
    end = states(model, [0.1, 0, -2], np.array([0.0, 100]))[-1]
    assert np.hypot(*end[:2]) == pytest.approx(0.1, rel=1e-5)


def test_a_closed_epidemic_stays_bounded():
    model = nd.Equations(
        "S = 1 - E - I - R\nE' = 400*S*I - 45.02*E\nI' = 45*E - 73.02*I\nR' = 73*I - 0.02*R",
        bounds=[0, 0.3],
    )
    [endemic] = nd.basins(model, samples=20).attractors
    assert endemic.fraction == 1
    assert 1 - endemic.states.sum() == pytest.approx(45.02 * 73.02 / (400 * 45))


def ricker(rate):
    return nd.Equations(f"next(x) = x*exp({rate} - x)", bounds=[0, 10])


def test_a_map_that_lingers_near_zero_is_not_at_rest_there():
    level, total = np.log(0.4), 0.0
    for _ in range(200_000):
        level, total = level + 7 - np.exp(level), total + np.log(abs(1 - np.exp(level)))
    assert nd.simulate(ricker(7), [0.4], until=1000).verdict == "chaotic"
    found = nd.lyapunov(ricker(7), [0.4], until=200_000)
    assert found.exponents == pytest.approx([total / 200_000], abs=0.02)


@pytest.mark.parametrize("analysis", [nd.simulate, nd.lyapunov])
def test_a_map_whose_state_underflows_and_would_return_is_refused(analysis):
    with pytest.raises(nd.SolverError, match=r"x falls below 1e-300.*logarithm"):
        analysis(ricker(8), [0.4])


def test_its_basins_are_undecided_for_that_reason():
    assert "10 starts undecided: x falls below" in str(nd.basins(ricker(8), samples=10))


def test_a_rate_out_of_proportion_is_refused_past_the_range_of_floats():
    with pytest.raises(nd.SolverError, match="logarithm"):
        nd.simulate(nd.Equations("x' = -x*(1000*sin(t) + x^0.01)"), [0.5], until=6.28)


@pytest.mark.parametrize(
    ("equations", "start"),
    [
        ("next(x) = x*exp(-2 - x)", 1),
        ("next(x) = 4*x*(1 - x)", 0.5),
        ("next(x) = 3*x*max(1 - x, 0)", 2),
    ],
)
def test_a_state_that_dies_out_or_lands_on_zero_is_not_refused(equations, start):
    assert nd.simulate(nd.Equations(equations), [start], until=1000).final == [0]


@pytest.mark.parametrize("caught", ["H*(1 - exp(-P))", "-H*expm1(-P)", "H - H*exp(-P)"])
def test_a_rare_parasitoid_is_not_rounded_away(caught):
    logs = [np.log([3.0, 1.0])]
    for _ in range(100):
        host, parasitoid = np.exp(logs[-1])
        logs.append(logs[-1][0] + [1 - host / 20 - parasitoid, np.log(-np.expm1(-parasitoid))])
    model = nd.Equations(f"next(H) = H*exp(1 - H/20 - P)\nnext(P) = {caught}", bounds=[0, 20])
    assert np.min(logs) < -60
    assert np.log(nd.simulate(model, [3, 1], until=100).states) == pytest.approx(
        np.array(logs), abs=1e-3
    )


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        ("expm1(x)", np.expm1),
        ("1 - exp(-x)", lambda x: -np.expm1(-x)),
        ("log1p(x)", np.log1p),
        ("log(1 + x)", np.log1p),
        ("sinh(x)", np.sinh),
        ("atanh(x)", np.arctanh),
    ],
)
def test_functions_that_vanish_at_zero_keep_their_digits(text, exact):
    x = np.outer([1, -1], np.geomspace(1e-200, 0.9, 60)).reshape(-1, 1)
    rule = nd.Equations(f"next(x) = {text}").system()
    assert rule(0.0, x) == pytest.approx(exact(x), rel=1e-13, abs=0)


def test_losers_that_die_out_beside_a_chaotic_winner_are_not_refused():
    text = """
        next(x) = x*exp(3*(1 - x - y - z))
        next(y) = y*exp(0.9 - x - y)
        next(z) = z*exp(x - 1.1 - z)
    """
    run = nd.simulate(nd.Equations(text), [0.5, 0.1, 0.1], until=300_000)
    assert run.final[1:] == pytest.approx([0, 0], abs=1e-299)
