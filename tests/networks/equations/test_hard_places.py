"""Equations at the edges of their domains, on wide bounds, and with roots that are not simple."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import neurodyn as nd


def test_wide_bounds_do_not_hide_a_weakly_stable_focus():
    model = nd.Equations("x' = x*(1 - x/1e6) - 1e-3*x*y; y' = y*(1e-2*x - 1)", bounds=[0, 2e6])
    focus, *saddles = nd.equilibria(model).points
    assert [point.type for point in (focus, *saddles)] == ["stable focus", "saddle", "saddle"]
    assert focus.state == pytest.approx([100, 999.9])


def test_wide_bounds_do_not_merge_two_roots():
    found = nd.equilibria(nd.Equations("x' = x*(x/10 - 1)*(1 - x/1e8)", bounds=[0, 2e8]))
    assert sorted(p.state[0] for p in found.points) == pytest.approx([0, 10, 1e8], abs=1e-6)


@pytest.mark.parametrize("rate", ["x^2", "-(x - 0.3)^2"])
def test_a_double_root_is_one_point(rate):
    found = nd.equilibria(nd.Equations(f"x' = {rate}", bounds=[-1, 1]))
    assert [point.type for point in found.points] == ["marginal"]


def test_every_line_of_equilibria_is_sampled():
    found = nd.equilibria(nd.Equations("a' = sin(b - a); b' = sin(a - b)", angles=["a", "b"]))
    lines = {(p.unstable_directions, round(np.cos(p.state[0] - p.state[1]))) for p in found.points}
    assert lines == {(0, 1), (1, -1)}


@pytest.mark.parametrize("rule", ["mod(2*x, 1)", "2*min(x, 1 - x)"])
def test_a_map_that_shifts_its_digits_out_is_still_chaotic(rule):
    found = nd.basins(nd.Equations(f"next(x) = {rule}", bounds=[0, 1]))
    assert [one.kind for one in found.attractors] == ["chaotic"]


def test_the_exponents_of_a_map_that_keeps_area_sum_to_zero():
    standard = nd.Equations("next(p) = p + 5*sin(q); next(q) = q + p + 5*sin(q)", angles=["p", "q"])
    exponents = nd.lyapunov(standard, [0.3, 0.2], until=20_000).exponents
    assert exponents.sum() == pytest.approx(0, abs=1e-4)
    assert exponents[0] == pytest.approx(np.log(5 / 2), rel=0.1)


@pytest.mark.parametrize(("kill", "gain"), [(1.5, 0.5), (2.5, 0.6)])
def test_an_origin_at_which_a_ratio_has_no_value_keeps_its_basin(kill, gain):
    def of_logarithms(t, u):
        prey_share = (1 + np.tanh((u[0] - u[1]) / 2)) / 2
        return [1 - np.exp(u[0]) - kill * (1 - prey_share), gain * prey_share - 0.3]

    starts = np.random.default_rng(0).uniform(0.05, 1, (40, 2))
    die = [solve_ivp(of_logarithms, (0, 999), np.log(x), rtol=1e-8).y[0, -1] < -9 for x in starts]
    model = nd.Equations(
        "x' = x*(1 - x) - a*x*y/(x + y); y' = b*x*y/(x + y) - 0.3*y",
        {"a": kill, "b": gain},
        bounds=[0, 1],
    )
    found = nd.basins(model, starts=starts)
    assert found.undecided == 0
    assert [found.attractors[k].states[0, 0] < 1e-3 for k in found.labels] == die
    run = nd.simulate(model, starts[die.index(True)], until=5000)
    assert run.final.max() < 1e-60
    assert run.verdict == "fixed_point"


@pytest.mark.slow
@pytest.mark.slow
def test_a_switch_whose_off_state_is_on_the_edge_of_its_domain():
    def hill(x):
        return x**2.5 / (1 + x**2.5)

    model = nd.Equations("x' = k*x^2.5/(1 + x^2.5) - x", {"k": 3}, bounds=[0, 4])
    on = brentq(lambda x: 3 * hill(x) - x, 1, 4)
    ends = sorted(one.states[0, 0] for one in nd.basins(model, grid=30).attractors)
    assert ends == pytest.approx([0, on], abs=1e-6)
    (fold,) = nd.bifurcation(model, parameter="k", range=[1, 3], points=0).events
    assert fold.value == pytest.approx(1.5**0.4 / hill(1.5**0.4))
