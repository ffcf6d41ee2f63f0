"""Diagrams of populations, shares and concentrations, against SciPy in their logarithms."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import expit

import neurodyn as nd


def period_of(rule, start, until):
    def rising(_, s):
        return s[0] - start[0]

    rising.direction = 1
    run = solve_ivp(rule, [0, until], start, "LSODA", events=rising, rtol=1e-10, atol=1e-10)
    return np.diff(run.t_events[0])[-1]


def test_an_enriched_prey_has_one_cycle_however_deep_it_dips():
    text = "x' = x*(1 - x/K) - x*y/(1 + x)\ny' = x*y/(1 + x) - 0.2*y"
    model = nd.Equations(text, {"K": 2}, bounds=[0, 50])
    found = nd.bifurcation(model, parameter="K", range=[1, 20], points=3)
    [branch] = found.cycle_branches

    def logs(_, s):
        x, y = np.exp(s)
        return [1 - x / 20 - y / (1 + x), x / (1 + x) - 0.2]

    assert (found.cycle_events, branch.stable.all(), branch.values[-1]) == ([], True, 20)
    assert branch.periods[-1] == pytest.approx(period_of(logs, [0, 0], 1000), rel=1e-4)


def test_a_share_is_followed_beside_both_its_walls():
    text = "x' = 30*x*(1 - x)*(y + x - 0.5)\ny' = p - x - 0.3*y"
    model = nd.Equations(text, {"p": 0.5}, bounds={"x": [0, 1], "y": [-3, 3]})
    [branch] = nd.bifurcation(model, parameter="p", range=[0.4, 0.5], points=2).cycle_branches

    def logits(_, s):
        return [30 * (s[1] + expit(s[0]) - 0.5), 0.5 - expit(s[0]) - 0.3 * s[1]]

    period = branch.periods[np.argmax(branch.values)]
    assert period == pytest.approx(period_of(logits, [0, 0.1], 100), rel=1e-4)


@pytest.mark.slow
def test_no_cycle_of_the_oregonator_crosses_its_pole():
    text = "0.04*x' = x*(1 - x) - f*z*(x - 0.0008)/(x + 0.0008)\nz' = x - z"
    found = nd.bifurcation(nd.Equations(text, {"f": 1}, bounds=[0, 1]), parameter="f", range=[0, 3])
    [branch] = found.cycle_branches
    assert [event.kind for event in found.cycle_events] == ["fold"]
    assert branch.low[:, 0].min() > 0.0008  # where x' is still positive


def test_a_cycle_ends_on_the_loop_between_two_saddles_on_a_wall():
    def miss(m):
        def height(x, way):
            start = [x - 1e-8 * x / (x - m - x * (1.2 - 2 * x)), 1e-8]
            run = solve_ivp(
                lambda _, s: [s[0] * ((s[0] - 0.2) * (1 - s[0]) - s[1]), s[1] * (s[0] - m)],
                [0, 100 * way],
                start,
                "DOP853",
                events=lambda _, s: s[0] - m,
                rtol=1e-10,
                atol=1e-18,
            )
            return run.y_events[0][0, 1]

        return height(1, 1) - height(0.2, -1)

    text = "x' = x*(x - 0.2)*(1 - x) - x*y\ny' = y*(x - m)"
    model = nd.Equations(text, {"m": 0.5}, bounds=[0, 1.2])
    [end] = nd.bifurcation(model, parameter="m", range=[0.3, 0.9], points=0).cycle_events
    assert (end.kind, end.value) == (
        "homoclinic",
        pytest.approx(brentq(miss, 0.53, 0.55), abs=1e-5),
    )


def test_a_population_is_not_carried_along_as_a_negative_one():
    model = nd.Equations("next(x) = x*exp(r*(1 - x))", {"r": 1}, bounds=[0, 5])
    assert "diverges" not in str(nd.bifurcation(model, parameter="r", range=[0, 1.9], points=5))


@pytest.mark.parametrize(("middle", "more"), [(6.13, ""), (9.8, ""), (6.13, " - relu(x - 20)")])
def test_a_tiny_closed_branch_beside_another_is_not_proven_away(middle, more):
    text = f"x' = x*(1e-4 - (x - 0.05)^2 - (p - {middle})^2){more}"
    model = nd.Equations(text, {"p": 0}, bounds=[-50, 50])
    found = nd.bifurcation(model, parameter="p", range=[0, 10], points=0)
    assert [event.value for event in found.events] == pytest.approx([middle - 0.01, middle + 0.01])
    assert found.complete


MITOSIS = """
    C' = vi - 0.25*X*C/(0.02 + C) - 0.01*C
    M' = 3*C/(0.5 + C)*(1 - M)/(1.005 - M) - 1.5*M/(0.005 + M)
    X' = M*(1 - X)/(1.005 - X) - 0.5*X/(0.005 + X)
"""


@pytest.mark.slow
def test_a_fraction_stays_below_the_pole_of_a_steep_enzyme():
    model = nd.Equations(MITOSIS, {"vi": 0.1}, bounds=[0, 1])
    [branch] = nd.bifurcation(model, parameter="vi", range=[0, 0.1], points=2).cycle_branches
    rule = model.system()
    assert branch.high[:, 1:].max() < 1
    assert branch.periods[-1] == pytest.approx(period_of(rule, [0.5, 0.4, 0.1], 150), rel=1e-4)


def test_the_exponents_of_a_steep_cycle_add_up_to_its_divergence():
    model = nd.Equations(MITOSIS, {"vi": 0.025}, bounds=[0, 1])
    rule, start = model.system(), [0.5, 0.4, 0.1]
    times = 100 + np.linspace(0, period_of(rule, start, 150), 20_000, endpoint=False)
    c, m, x = solve_ivp(rule, [0, 130], start, "LSODA", times, rtol=1e-10, atol=1e-12).y
    steep = 3 * c / (0.5 + c) / (1.005 - m) ** 2 + 1.5 / (0.005 + m) ** 2
    steep += m / (1.005 - x) ** 2 + 0.5 / (0.005 + x) ** 2 + x / (0.02 + c) ** 2
    divergence = -0.01 - 0.005 * steep.mean()
    assert nd.lyapunov(model, start).exponents.sum() == pytest.approx(divergence, rel=2e-3)


def test_events_at_negative_populations_are_left_out():
    text = "next(x) = 2*x/(1 + x + c*y)\nnext(y) = 3*y/(1 + y + 3*x)"
    model = nd.Equations(text, {"c": 1}, bounds=[0, 3])
    found = nd.bifurcation(model, parameter="c", range=[0, 2], points=0)
    assert [(event.kind, round(event.value, 6)) for event in found.events] == [("branch", 0.5)]
    assert (found.cycle_branches, "no run can reach" in str(found)) == ([], True)


def test_centres_are_named():
    model = nd.Equations("x' = a*x - x*y\ny' = x*y - y", {"a": 1}, bounds=[0, 5])
    assert "are centres" in str(nd.bifurcation(model, parameter="a", range=[0.5, 2], points=0))


@pytest.mark.slow
def test_a_singular_origin_is_no_line_of_equilibria():
    text = "x' = x*(1 - x/10) - x*y/(1 + x)\ny' = s*y*(1 - 0.5*y/x)"
    model = nd.Equations(text, {"s": 0.2}, bounds=[0, 10])
    found = nd.bifurcation(model, parameter="s", range=[0.01, 1], points=0, cycles=False)
    assert "whole lines" not in str(found)
