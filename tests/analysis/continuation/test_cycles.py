"""Branches of cycles, against closed forms, published values and SciPy."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import neurodyn as nd


def followed(text, key, span, points=0, **keys):
    model = nd.Equations(text, {key: span[0]}, **keys)
    return nd.bifurcation(model, parameter=key, range=span, points=points)


def listed(events):
    return [(event.kind, event.value) for event in events]


def near(kind, value, error=1e-6):
    return kind, pytest.approx(value, abs=error)


ROUND = "s = x^2 + y^2\nx' = ({0})*x - y\ny' = ({0})*y + x"
MORRIS_LECAR = """
V' = (I - 2*(V + 60) - 2*(1 + tanh((V + 1.2)/18))*(V - 120) - 8*w*(V + 84))/20
w' = {}*((1 + tanh((V - 12)/17.4))/2 - w)*cosh((V - 12)/34.8)
"""


def test_a_subcritical_hopf_point_and_its_fold_of_cycles():
    found = followed(ROUND.format("mu + s - s^2"), "mu", [-0.6, 0.5], bounds=[-2, 2])
    [hopf], [branch] = found.events, found.cycle_branches
    assert (hopf.value, hopf.criticality) == (0, "subcritical")
    assert listed(found.cycle_events) == [near("fold", -0.25)]
    squares = branch.high[:, 0] ** 2
    assert branch.values == pytest.approx(squares**2 - squares, abs=1e-3)
    assert branch.periods == pytest.approx(2 * np.pi, rel=1e-6)
    assert np.array_equal(branch.stable, squares > 0.499)
    assert "hysteresis" in str(found)


def test_a_branch_between_two_gentle_onsets_is_listed_once():
    found = followed(ROUND.format("1 - mu^2 - s"), "mu", [-2, 2], bounds=[-2, 2])
    assert [event.criticality for event in found.events] == ["supercritical"] * 2
    [branch] = found.cycle_branches
    assert sorted(branch.values[[0, -1]]) == pytest.approx([-1, 1])


def test_an_island_of_cycles_is_found_by_runs():
    found = followed(ROUND.format("0.25 - mu^2 - (s - 1)^2"), "mu", [-1, 1], 5, bounds=[-2, 2])
    assert (len(found.cycle_branches), found.events) == (1, [])
    assert listed(found.cycle_events) == [near("fold", -0.5), near("fold", 0.5)]


def test_a_canard_has_one_fold_at_either_end():
    text = "v' = v - v^3/3 - w + I\nw' = 0.08*(v + 0.7 - 0.8*w)"
    found = followed(text, "I", [0, 1.8], bounds=[-3, 3])
    assert listed(found.cycle_events) == [near("fold", 0.3241785), near("fold", 1.75 - 0.3241785)]


def test_a_cycle_that_ends_on_a_fold():
    found = followed(
        "a' = mu - sin(a)\nr' = 1 - r", "mu", [0.5, 2], 3, angles="a", bounds={"r": [0, 2]}
    )
    assert listed(found.cycle_events) == [near("snic", 1)]
    [branch] = found.cycle_branches
    far = branch.values > 1.01
    assert branch.periods[far] == pytest.approx(
        2 * np.pi / np.sqrt(branch.values[far] ** 2 - 1), rel=1e-4
    )


def test_lorenzs_homoclinic_explosion():
    text = "x' = 10*(y - x)\ny' = x*(r - z) - y\nz' = x*y - 8/3*z"
    found = followed(text, "r", [2, 30], bounds={"x": [-25, 25], "y": [-30, 30], "z": [-1, 55]})
    assert listed(found.cycle_events) == [near("homoclinic", 13.92656, 1e-4)] * 2
    assert {event.criticality for event in found.events} == {"subcritical"}
    assert not any(branch.stable.any() for branch in found.cycle_branches)


@pytest.mark.parametrize(
    ("speed", "kinds"), [(0.067, ["snic", "fold"]), (0.23, ["homoclinic", "fold"])]
)
def test_morris_and_lecars_two_ways_to_start_firing(speed, kinds):
    found = followed(
        MORRIS_LECAR.format(speed), "I", [-20, 130], bounds={"V": [-80, 60], "w": [0, 1]}
    )
    assert [event.kind for event in found.cycle_events] == kinds


def test_the_logistic_map_doubles_on_its_way_to_chaos():
    found = followed("next(x) = r*x*(1 - x)", "r", [2.5, 4], 7, bounds=[0, 1])
    doublings = [1 + np.sqrt(6), 3.5440903596, 3.5644072661, 3.5687594195]
    assert listed(found.cycle_events[:4]) == [near("period_doubling", r, 1e-7) for r in doublings]
    assert found.chaos == [[3.75, 4]]
    drawn = found.orbits()
    assert drawn.exponents[0] == pytest.approx(np.log(0.5), abs=1e-3)
    assert drawn.exponents[-1] == pytest.approx(np.log(2), abs=0.02)


def test_a_second_frequency_is_a_torus_point():
    text = (
        ROUND.format("mu - s") + "\nu' = (s - 0.5)*u - 0.3*v - u^3\nv' = (s - 0.5)*v + 0.3*u - v^3"
    )
    found = followed(text, "mu", [-0.5, 1], bounds=[-2, 2])
    assert listed(found.cycle_events) == [near("torus", 0.5)]


def test_a_broken_symmetry_is_a_branch_point_of_cycles():
    found = followed(
        ROUND.format("mu - s") + "\nz' = (s - 0.5)*z - z^3", "mu", [-0.5, 1], bounds=[-2, 2]
    )
    assert listed(found.cycle_events) == [near("branch", 0.5)]
    ends = sorted(b.high[np.argmax(b.values), 2] for b in found.cycle_branches)
    assert ends == pytest.approx([-(0.5**0.5), 0, 0.5**0.5], abs=1e-5)


def test_periods_across_kinks_are_scipys():
    net = nd.Continuous([[2, -2], [2, 0]], "clip")
    [branch] = nd.bifurcation(
        net, parameter="weights[0][0]", range=[1.5, 2.6], points=0
    ).cycle_branches

    def rule(_, x):
        return np.array([[2.6, -2], [2, 0]]) @ x.clip(-1, 1) - x

    times = solve_ivp(
        rule, [0, 60], [1, 0], events=lambda _, x: x[0], rtol=1e-10, atol=1e-10
    ).t_events[0]
    assert (branch.values[-1], branch.periods[-1]) == pytest.approx(
        (2.6, times[-1] - times[-3]), rel=1e-5
    )


@pytest.mark.slow
def test_a_driven_oscillator_jumps_between_two_folds():
    """In z = x + iy the drive turns with the state, so the response has a closed form."""
    text = "s = x^2 + y^2\nx' = -0.2*x - (1 + s)*y + 0.3*cos(w*t)\ny' = -0.2*y + (1 + s)*x + 0.3*sin(w*t)"
    found = followed(text, "w", [1, 4], bounds=[-2, 2])

    def gap(s):
        return np.sqrt(0.09 / s - 0.04)

    folds = [
        brentq(lambda s: 2 * s**2 * gap(s) - 0.09, *ends) for ends in ((0.05, 1.5), (1.5, 2.2499))
    ]
    assert listed(found.cycle_events) == [near("fold", 1 + s + gap(s), 1e-5) for s in folds]
    assert found.cycle_events[0].period == pytest.approx(2 * np.pi / found.cycle_events[0].value)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 6))]
)
def test_stable_branches_are_what_basins_finds_between_the_seeds(seed):
    generator = np.random.default_rng(seed)
    weights = generator.normal(size=(3, 3)) + np.eye(3) + [[0, 1, 0], [-1, 0, 0], [0, 0, 0]]
    net = nd.Continuous(weights, input=generator.normal(0, 0.2, 3))
    found = nd.bifurcation(net, parameter="gain", range=[0.5, 2.4], points=7)
    assert found.complete

    def stable_at(value, branches, column):
        for branch in branches:
            for k in np.flatnonzero(np.diff(branch.values > value) & branch.stable[:-1]):
                share = (value - branch.values[k]) / (branch.values[k + 1] - branch.values[k])
                yield (1 - share) * branch[column][k] + share * branch[column][k + 1]

    for gain in generator.uniform(0.5, 2.4, 4):
        reached = nd.basins(net.replace(gain=gain), samples=600).attractors
        points = sorted(one.states[0, 0] for one in reached if one.kind == "fixed_point")
        assert sorted(x[0] for x in stable_at(gain, found.branches, 1)) == pytest.approx(
            points, abs=0.01
        )
        periods = sorted(one.period for one in reached if one.kind == "cycle")
        assert sorted(stable_at(gain, found.cycle_branches, 1)) == pytest.approx(periods, rel=0.02)


def test_the_cycles_around_a_centre_have_no_events():
    found = followed("x' = y\ny' = m*(1 - x^2)*y - x", "m", [-1, 1], bounds=[-4, 4])
    assert ([event.criticality for event in found.events], found.cycle_events) == (
        ["degenerate"],
        [],
    )
