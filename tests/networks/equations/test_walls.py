"""Shares that come within rounding of 1, against the same equations for their logits."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import expit, lambertw, softmax

import neurodyn as nd
from neurodyn.solvers.walls.search import walls_from

LAP = 2 * np.pi


@pytest.mark.parametrize(
    ("equations", "keys", "start", "time"),
    [
        ("x' = 50*x*(1 - x)*sin(t)", {}, [0.3], LAP),
        ("x' = 30*(x - x^3)*sin(t)", {}, [-0.4], LAP),
        ("x' = 30*(x - x^2/7300)*sin(t)", {}, [3], LAP),
        ("x' = 30*x*(1 - x)*sin(t)", {}, [1.5], 0.9999999 * LAP),
        ("x' = 30*sin(x)*sin(t)", {"angles": ["x"]}, [1], LAP),
        ("x' = 30*x*(1 - x)*(1 - 2*(t > 3))", {}, [0.3], 6),
        ("x' = 30*x*(1 - x)*delayed(y, 0.5)\ny' = cos(t)", {}, [0.3, 0], LAP + 0.5),
        ("x' = 30*x*(1 - x)*sin(t)\ny' = -y", {"noise": {"y": 0.1}}, [0.3, 0], LAP),
        ("a = exp(3*sin(2*pi*t/100))\nnext(x) = a*x/(a*x + 1 - x)", {}, [0.3], 100),
    ],
)
def test_a_state_comes_back_from_a_wall_to_where_it_began(equations, keys, start, time):
    run = nd.simulate(nd.Equations(equations, **keys), start, times=[time])
    assert run["x"] == pytest.approx(start[0], rel=2e-6)


def test_so_does_that_of_a_rule_that_runs_in_python():
    flow = nd.Flow(lambda t, x: 30 * x * (1 - x) * np.sin(t), size=1, trace=False)
    assert nd.simulate(flow, [0.3], times=[LAP]).final == pytest.approx([0.3], abs=1e-6)


@pytest.mark.parametrize("feed", [0, 1e-40])
def test_many_shares_each_have_a_wall(feed):
    given = {"r": np.random.default_rng(0).uniform(10, 20, 100), "feed": feed}
    model = nd.Equations("x' = r*x*(1 - x)*sin(t) - feed*x", given, sizes={"x": 100})
    assert nd.simulate(model, np.full(100, 0.3), times=[LAP]).final == pytest.approx(0.3, abs=1e-6)


def test_a_wall_of_the_present_alone_is_no_wall():
    model = nd.Equations("x' = x*(1 - delayed(x, 1))*y\ny' = x - y")
    assert not len(walls_from(model.system(), np.array([[0.5, 1.0]]), 10))


def relaxing(speed, feed):
    def logits(_, s):
        x, rest = expit(s[0]), expit(-s[0])
        return [speed * (s[1] + x - 0.5) + feed * (rest - x) / (x * rest), 0.5 - x - 0.3 * s[1]]

    def rising(_, s):
        return s[0]

    rising.direction = 1
    true = solve_ivp(
        logits, [0, 90], [0, 0.1], "LSODA", [20], events=rising, rtol=1e-11, atol=1e-11
    )
    text = f"x' = {speed}*x*(1 - x)*(y + x - 0.5) + {feed}*(1 - 2*x)\ny' = 0.5 - x - 0.3*y"
    model = nd.Equations(text, bounds={"x": [0, 1], "y": [-2, 2]})
    return model, true.y[1, 0], np.diff(true.t_events[0])[-1]


@pytest.mark.parametrize("feed", [0, 1e-5, 1e-12])
def test_a_cycle_that_waits_at_a_wall_has_its_period(feed):
    model, later, period = relaxing(30, feed)
    assert nd.simulate(model, [0.5, 0.1], times=[20])["y"] == pytest.approx(later, abs=1e-6)
    found = nd.basins(model, samples=20)
    assert [(one.kind, one.fraction) for one in found.attractors] == [("cycle", 1)]
    assert found.attractors[0].period == pytest.approx(period, rel=1e-6)


def test_the_gap_adds_no_exponent():
    """The divergence, in logits, is 10·x(1 − x) − 0.3, whose mean is the sum of the exponents."""
    model, _, period = relaxing(10, 0)
    x = nd.simulate(model, [0.5, 0.1], times=np.linspace(60, 60 + period, 2000))["x"]
    found = nd.lyapunov(model, [0.5, 0.1])
    assert found.exponents == pytest.approx([0, np.mean(10 * x * (1 - x)) - 0.3], abs=2e-3)


def test_a_third_share_that_is_left_implied_comes_back_too():
    payoffs = np.array([[0, -2, 1], [1, 0, -2], [-2, 1, 0]])
    text = """
        z = 1 - x - y
        mean = x*(z - 2*y) + y*(x - 2*z) + z*(y - 2*x)
        x' = x*(z - 2*y - mean)
        y' = y*(x - 2*z - mean)
    """
    times = np.linspace(1, 200, 100)
    logs = solve_ivp(
        lambda _, s: payoffs @ softmax(s),
        [0, 200],
        np.log([0.4, 0.3, 0.3]),
        "DOP853",
        times,
        rtol=1e-12,
        atol=1e-12,
    ).y.T
    shares = softmax(logs, axis=1)
    run = nd.simulate(nd.Equations(text), [0.4, 0.3], times=times)
    assert shares[:, 2].min() < 1e-18
    assert run.states == pytest.approx(shares[:, :2], abs=1e-5)


def test_a_passage_time_includes_the_wait_at_a_wall():
    model = nd.Equations("x' = 30*x*(1 - x)*cos(t)\ny' = -y", noise={"y": 0.1})
    found = nd.escape(model, [0.5, 0], thresholds={"x": [0.1, 2]}, trials=4, until=8)
    assert found.times == pytest.approx(np.pi + np.arcsin(np.log(9) / 30), abs=0.01)


def test_closed_orbits_beside_walls_are_not_called_attractors():
    text = "x' = x*(1 - x)*(1 - 2*n)*(5 + x)\nn' = n*(1 - n)*(3*x - 1)"
    assert not len(nd.basins(nd.Equations(text, bounds=[0, 1]), samples=8, until=300).attractors)


@pytest.mark.parametrize("until", [100, 200, 1000])
def test_a_wall_is_found_however_brief_the_push_towards_it(until):
    model = nd.Equations("x' = where(t < 50, 1, -1)*x*(1 - x)", bounds=[0, 1])
    run = nd.simulate(model, [0.3], until=until)
    levels = np.log(0.3 / 0.7) + np.minimum(run.times, 100 - run.times)
    assert run["x"] == pytest.approx(expit(levels), abs=1e-6)


def test_a_run_that_ends_beside_a_wall_is_known_to_leave_it():
    drug = nd.Pulse(start=10, width=50, amplitude=1.1)
    model = nd.Equations("x' = (drug - 0.1)*x*(1 - x)", {"drug": drug}, bounds=[0, 1])
    assert nd.simulate(model, [0.01], until=200).destination == pytest.approx([0])


def test_shares_keep_their_sum_where_one_of_them_has_a_wall_too():
    model = nd.Equations("s = cos(t/50)\nx' = x*(s - s*x)\ny' = -y*s*x", bounds=[0, 1])
    run = nd.simulate(model, [0.5, 0.5], until=400)
    share = expit(50 * np.sin(run.times / 50))
    assert run.states == pytest.approx(np.column_stack([share, 1 - share]), abs=1e-5)


def test_a_point_that_is_unstable_only_in_the_sum_of_shares_says_so():
    chicken = {"A": [[0, -1], [1, -10]]}
    model = nd.Equations("f = A @ x\nx' = x*(f - dot(x, f))", chicken, sizes={"x": 2})
    run = nd.simulate(model, [0.5, 0.5], until=400)
    assert run.final == pytest.approx([0.9, 0.1])
    assert "leaves the plane 1 − x1 − x2 = 0" in str(run)


def learning(rate):
    return nd.Equations(f"next(p) = p/(p + (1 - p)*exp({rate}*(p - 0.3)))", bounds=[0, 1])


@pytest.mark.parametrize("rate", [40, 70])
def test_a_map_that_leaps_between_walls_has_the_exponent_of_its_logit(rate):
    z, slopes = np.linspace(-2, 2, 200), []
    for _ in range(1000):
        slopes.append(np.log(np.abs(1 - rate * expit(z) * expit(-z))))
        z = z + rate * (0.3 - expit(z))
    found = nd.lyapunov(learning(rate), [0.2], until=50_000)
    assert found.verdict == "chaotic"
    assert found.exponents == pytest.approx([np.mean(slopes[200:])], abs=0.02)


def test_a_map_that_rounds_onto_a_wall_is_refused():
    with pytest.raises(nd.SolverError, match=r"rounding alone puts step \d+ on \(1\)"):
        nd.simulate(learning(200), [0.2], until=200)


@pytest.mark.parametrize(("level", "start"), [(20, 90), (3, 13), (37, 47), (20, 5)])
def test_a_run_closes_in_on_a_wall_from_either_side(level, start):
    run = nd.simulate(nd.Equations(f"T' = -(1 + 0.01*t)*(T - {level})"), [start], times=[10, 100])
    assert run["T"] == pytest.approx(level + (start - level) * np.exp([-10.5, -150]), abs=1e-7)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("feed", [1e-9, 1e-12, 1e-14])
def test_a_trickle_seeds_a_state_that_starts_at_zero(feed, sign):
    model = nd.Equations(f"a' = -{feed}*a - {sign}*a*b\nb' = {sign * feed}*a + a*b")
    run = nd.simulate(model, [1, 0], times=[-np.log(feed)])
    assert run["b"] == pytest.approx(sign / 2, abs=1e-6)


def test_a_laser_lights_from_spontaneous_emission_alone():
    laser = nd.Equations("n' = 1e-3*(2 - n - n*p)\np' = (n - 1)*p + 1e-12*n")
    found = nd.simulate(laser, [0, 0], times=[500, 900])["p"]
    assert found == pytest.approx([3.58e-12, 0.0381], rel=3e-3)


def test_states_that_were_tiny_together_are_plain_once_one_has_grown():
    model = nd.Equations("a' = w\nw' = -w - (1 - 0.005*t)*sin(a)")
    assert abs(nd.simulate(model, [0.1, 0], times=[600]).final) == pytest.approx(
        [np.pi, 0], abs=1e-7
    )


@pytest.mark.parametrize(("seed", "until"), [(0.01, 10), (0.01, 40), (1e-9, 1)])
def test_an_epidemic_goes_on_to_its_final_size(seed, until):
    model = nd.Equations("s' = -0.5*s*i\ni' = 0.5*s*i - 0.1*i")
    left = -lambertw(-5 * (1 - seed) * np.exp(-5)).real / 5
    run = nd.simulate(model, [1 - seed, seed], until=until)
    assert run.destination == pytest.approx([left, 0], abs=1e-6)
