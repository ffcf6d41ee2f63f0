"""Runs that come within rounding of a set that then repels them."""

import numpy as np
import pytest

import neurodyn as nd

RACE = """
s' = -s/20
m = (x + y)/2
x' = 1 - m + (1 - 4*s)*(x - m) - (x - m)^3
y' = 1 - m + (1 - 4*s)*(y - m) - (y - m)^3
"""


def disc(pull, factor="1", **keys):
    """Every run is back at its start after a time of 2π."""
    text = f"g = {pull}*sin(t)*(1 - x^2 - y^2)*{factor}\nx' = g*x\ny' = g*y"
    return nd.Equations(text, **keys)


@pytest.mark.parametrize("pull", [1, 3, 4])
def test_a_shallow_approach_to_a_curved_wall_is_followed(pull):
    run = nd.simulate(disc(pull), [0.3, 0.4], until=2 * np.pi)
    assert run.final == pytest.approx([0.3, 0.4], abs=1e-5)


@pytest.mark.parametrize(
    ("model", "start", "until"),
    [
        (disc(30), [0.3, 0.4], 2 * np.pi),
        (disc(30, "(1 + delayed(x, 1)/10)"), [0.3, 0.4], 2 * np.pi),
        (nd.Equations("x' = 30*sin(t)*(x - x^2)", sizes={"x": 30}), [0.3] * 30, 2 * np.pi),
        (nd.Equations(RACE), [4, 0.2, 0.7], 400),
        (
            nd.Equations("g = 1 + 0.3*sin(t/50)*(1 - x^2 - y^2)\nnext(x) = g*x\nnext(y) = g*y"),
            [0.3, 0.4],
            314,
        ),
        (
            nd.Flow(lambda t, x: 30 * np.sin(t) * (1 - x @ x) * x, size=2, trace=False),
            [0.3, 0.4],
            2 * np.pi,
        ),
    ],
    ids=["curved", "delayed", "many", "agreeing", "map", "python"],
)
def test_a_run_that_rounding_would_decide_is_refused(model, start, until):
    with pytest.raises(nd.SolverError, match="within rounding of a set that then repels it"):
        nd.simulate(model, start, until=until)


def test_a_start_on_the_set_stays_there():
    assert nd.simulate(disc(30), [0.6, 0.8], until=6).final == pytest.approx([0.6, 0.8])
    run = nd.simulate(nd.Equations(RACE), [4, 0.2, 0.2], until=400)
    assert run.final[1:] == pytest.approx([1, 1])


def test_noise_decides_such_a_run():
    run = nd.simulate(nd.Equations(RACE, noise={"x": 1e-4}), [4, 0.2, 0.7], until=400)
    assert sorted(run.final[1:]) == pytest.approx([0, 2], abs=1e-2)


@pytest.mark.slow
def test_chaos_after_a_long_rest_is_not_refused():
    text = "x' = 10*(y - x)\ny' = x*(5 + 23*step(t - 60) - z) - y\nz' = x*y - 8/3*z"
    assert np.ptp(nd.simulate(nd.Equations(text), [1, 1, 1], until=100)["x"]) > 30


def test_basins_gives_no_side_that_rounding_picked():
    """x stays above y, so no start ends with y as the winner."""
    model = nd.Equations(RACE, bounds={"s": [3, 4], "x": [0.6, 1], "y": [0, 0.4]})
    found = nd.basins(model, samples=40)
    assert all(one.states[0, 1] > one.states[0, 2] for one in found.attractors)
    assert "last digits" in str(found) or "rounding" in str(found)


def test_basins_decides_where_both_sides_lead_to_one_attractor():
    text = RACE.replace("(1 - 4*s)", "(8*s*(1 - s) - 1)").replace("-s/20", "-s/100")
    model = nd.Equations(text, bounds={"s": [1.4, 1.5], "x": [0, 1], "y": [0, 1]})
    [only] = nd.basins(model, samples=20).attractors
    assert only.states[0] == pytest.approx([0, 1, 1], abs=1e-6)


@pytest.mark.parametrize("depth", [5, 6, 7, 12])
def test_a_population_that_dips_and_returns_is_not_refused(depth):
    model = nd.Equations(f"x' = -{depth}*sin(t)*x*(1 + y^2)\ny' = -y")
    assert nd.simulate(model, [0.5, 0], until=2 * np.pi).final[0] == pytest.approx(0.5, rel=1e-6)
