"""Every analysis on equations, against closed forms, SciPy and published figures."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import expit

import neurodyn as nd
from neurodyn.analysis.flows.limit_sets import ellipsoids, fixed_points
from neurodyn.analysis.flows.preparation import prepare
from neurodyn.core.forms.structure import is_reciprocal

LORENZ = nd.Equations(
    "x' = 10*(y - x)\ny' = x*(28 - z) - y\nz' = x*y - 8/3*z",
    bounds={"x": [-25, 25], "y": [-30, 30], "z": [-1, 55]},
)
SQUID = """
m' = 0.1*(V + 40)/(1 - exp(-(V + 40)/10))*(1 - m) - 4*exp(-(V + 65)/18)*m
h' = 0.07*exp(-(V + 65)/20)*(1 - h) - h/(1 + exp(-(V + 35)/10))
n' = 0.01*(V + 55)/(1 - exp(-(V + 55)/10))*(1 - n) - 0.125*exp(-(V + 65)/80)*n
V' = I - 120*m^3*h*(V - 50) - 36*n^4*(V + 77) - 0.3*(V + 54.4)
"""
PENDULUM = nd.Equations(
    "a' = w\nw' = I - 0.1*w - sin(a)", {"I": 0.5}, angles=["a"], bounds={"w": [-10, 10]}
)


def kinds(found):
    assert found.undecided == 0
    return sorted(one.kind for one in found.attractors)


def events(model, key, span):
    found = nd.bifurcation(model, parameter=f"parameters.{key}", range=span, points=0)
    return [e.kind for e in found.events], [e.value for e in found.events]


def test_lorenz_has_its_published_spectrum_and_three_proven_equilibria():
    spectrum = nd.lyapunov(LORENZ, [1, 1, 1], until=5000)
    assert spectrum.exponents == pytest.approx([0.9056, 0, -14.5723], abs=0.015)
    found = nd.equilibria(LORENZ)
    assert (found.complete, found.by_unstable_directions) == (True, {1: 1, 2: 2})
    assert found.points[2].state == pytest.approx([72**0.5, 72**0.5, 27])


def test_hodgkin_and_huxley_fire_from_their_published_current_and_from_a_zero_over_zero():
    squid = nd.Equations(SQUID, {"I": 8}, bounds=[[0, 1]] * 3 + [[-80, 40]])
    assert events(squid, "I", [0, 200]) == (["hopf"] * 2, pytest.approx([9.78, 154.52], abs=0.01))
    assert kinds(nd.basins(squid, grid=13, axes=["V", "n"], through=[0.09, 0.43, 0.39, -60])) in (
        ["cycle"], ["cycle", "fixed_point"],
    )  # fmt: skip
    assert nd.equilibria(squid).complete


def test_a_network_written_as_equations_is_that_network():
    weights = np.random.default_rng(3).normal(size=(5, 5))
    written = nd.Equations(
        "x' = -x + W @ tanh(2*(x + 0.1))", {"W": weights + weights.T}, sizes={"x": 5}
    )
    built = nd.Continuous(weights + weights.T, gain=2, bias=0.1)
    assert np.array_equal(nd.basins(written).labels, nd.basins(built).labels)
    assert nd.equilibria(written).findings() == nd.equilibria(built).findings()[:-1]


def test_the_basins_of_a_double_well_are_scipys():
    found = nd.basins(nd.Equations("x' = v\nv' = x - x^3 - 0.25*v", bounds=[-2, 2]), grid=40)
    for k in range(0, 1600, 41):
        end = solve_ivp(
            lambda _, y: [y[1], y[0] - y[0] ** 3 - y[1] / 4], (0, 50), found.starts[k], rtol=1e-9
        ).y
        assert found.attractors[found.labels[k]].states[0, 0] == pytest.approx(np.sign(end[0, -1]))


@pytest.mark.parametrize(
    ("text", "edge"),
    [
        ("x' = -0.1*x - y + x*(x^2 + y^2)\ny' = x - 0.1*y + y*(x^2 + y^2)", 0.1**0.5),
        ("next(x) = x/2 + x^2\nnext(y) = y^3", 0.5),
    ],
)
def test_a_proven_trap_is_wide_and_lies_inside_the_basin(text, edge):
    solver = prepare(nd.Equations(text, bounds=[-1, 1]).system()).solver
    sides = ellipsoids.with_trap(solver, fixed_points.examine(solver, np.zeros(2))).trap[1]
    assert edge / 5 < np.linalg.norm(sides) < edge


@pytest.mark.parametrize(
    ("text", "bounds", "roots", "complete"),
    [
        ("x' = sin(3*x)", [-2, 2], np.pi / 3 * np.arange(-1, 2), True),
        ("x' = x^2/(0.16 + x^2) - x", [0, 2], [0, 0.2, 0.8], True),
        ("x' = log(x) - 1", [0.1, 9], [np.e], True),
        ("x' = 1 - sqrt(x)", [-3, 3], [1], True),
        ("x' = abs(x) - 1", [-3, 3], [-1, 1], True),
        ("x' = 1/x - x", [-2, 2.1], [-1, 1], False),
        ("x' = -x*log(x)", [0, 4], [1], False),
    ],
)
def test_a_list_of_equilibria_is_proven_unless_a_pole_or_logarithm_is_in_the_way(
    text, bounds, roots, complete
):
    found = nd.equilibria(nd.Equations(text, bounds=bounds))
    assert sorted(p.state[0] for p in found.points) == pytest.approx(list(roots), abs=1e-9)
    assert (found.complete, "divisor" in str(found)) == (complete, not complete)


def test_the_ghost_of_a_fold_is_a_slow_point():
    [ghost] = nd.equilibria(
        nd.Equations("x' = 0.01 + (x - 0.3)^2\ny' = -y", bounds=[-2, 2])
    ).slow_points
    assert [*ghost.state, ghost.speed] == pytest.approx([0.3, 0, 0.01], abs=1e-5)
    assert nd.equilibria(LORENZ).slow_points == []


def test_a_gru_in_the_manuals_words_is_pytorchs_recurrence():
    n, generator = 12, np.random.default_rng(0)
    inner, outer = generator.normal(0, 0.8, (3 * n, n)), generator.normal(0, 0.2, 3 * n)

    def step(h):
        (r, z, c), (u, v, w) = np.split(inner @ h, 3), np.split(outer, 3)
        return expit(v + z) * h + (1 - expit(v + z)) * np.tanh(w + expit(u + r) * c)

    text = """inner = W @ h
        keep = sigmoid(outer[n:2*n] + inner[n:2*n])
        next(h) = keep*h + (1 - keep)*tanh(outer[2*n:] + sigmoid(outer[:n] + inner[:n])*inner[2*n:])"""
    found = nd.equilibria(
        nd.Equations(text, {"W": inner, "outer": outer, "n": n}, [-1, 1], {"h": n})
    )
    assert sum((-1) ** k * count for k, count in found.by_unstable_directions.items()) == 1
    for point in found.points:
        slopes = [(step(point.state + e) - step(point.state - e)) / 2e-6 for e in 1e-6 * np.eye(n)]
        assert step(point.state) == pytest.approx(point.state, abs=1e-9)
        assert point.unstable_directions == np.sum(np.abs(np.linalg.eigvals(slopes)) > 1)


def test_a_driven_pendulum_rests_or_rotates():
    found = nd.basins(PENDULUM, samples=4000)
    assert kinds(found) == ["cycle", "fixed_point"]
    assert found.attractors[1].interval[0] < 0.152 < found.attractors[1].interval[1]
    run = nd.simulate(PENDULUM, [0, 5], until=30)
    assert (np.abs(run["a"]).max() <= np.pi, run.period) == (
        True,
        pytest.approx(found.attractors[0].period),
    )
    section = nd.poincare(PENDULUM, [0, 5], until=2000, level=3)
    assert np.diff(section.times) == pytest.approx(run.period, rel=1e-5)
    assert nd.lyapunov(PENDULUM, [0, 5]).exponents == pytest.approx([0, -0.1], abs=1e-3)
    assert events(PENDULUM, "I", [-1.5, 1.5]) == (["fold"] * 2, pytest.approx([-1, 1]))


def test_a_point_on_the_wrap_is_one_point():
    model = nd.Equations("a' = sin(a)", angles="a")
    assert [(p.state[0], p.stable) for p in nd.equilibria(model).points] == [
        (pytest.approx(np.pi), True),
        (pytest.approx(0), False),
    ]
    found = nd.basins(model, starts=[[-2], [2], [8]])
    assert (kinds(found), np.ptp(found.settling_times[:2])) == (
        ["fixed_point"],
        pytest.approx(0, abs=1e-5),
    )


@pytest.mark.parametrize(
    ("text", "kind", "period"),
    [
        ("a' = 1 - cos(a) + (1 + cos(a))/4\nb' = -sin(b)", "cycle", 2 * np.pi),
        ("a' = sin(b - a)\nb' = sin(a - b)", "continuum", None),
        ("a' = 1 + sin(2*b - 3*a)/4\nb' = 1.5", "cycle", 4 * np.pi),
        ("a' = 1 + sin(b - a)/10\nb' = 1.618", "torus", None),
        ("next(a) = a + pi - sin(2*a)/4\nnext(b) = b - sin(b)", "cycle", 2),
    ],
)
def test_phases_lock_or_drift(text, kind, period):
    found = nd.basins(nd.Equations(text, angles=["a", "b"]), samples=12)
    assert (kinds(found), found.attractors[0].period) == ([kind], pytest.approx(period))


def test_delayed_phases_lock_at_the_frequency_that_solves_their_equation():
    model = nd.Equations(
        "a' = 1 + sin(delayed(b, 0.5) - a)/2\nb' = 1 + sin(delayed(a, 0.5) - b)/2",
        angles=["a", "b"],
    )
    frequency = brentq(lambda w: 1 - np.sin(w / 2) / 2 - w, 0, 2)
    assert [one.period for one in nd.basins(model, samples=6).attractors] == pytest.approx(
        [2 * np.pi / frequency]
    )


@pytest.mark.parametrize(
    ("text", "keys", "state"),
    [
        ("x' = -x + cos(2*t)", {}, 0.2),
        ("x' = -x + sin(1 - w*t)", {"parameters": {"w": 2}}, (np.sin(1) + 2 * np.cos(1)) / 5),
        ("x' = -x + cos(t + 0*x*t + sin(t) - sin(t))", {"period": "2*pi"}, 0.5),
        ("x' = -x + u*u", {"parameters": {"u": nd.Pulse(width=1, every=2)}}, 1 / (1 + np.e)),
        ("next(x) = x/2 + (mod(t, 2) == 1)", {"period": 2}, 4 / 3),
    ],
)
def test_periodic_forcing_is_seen_once_in_each_period(text, keys, state):
    [found] = nd.basins(nd.Equations(text, bounds=[-2, 2], **keys), samples=4).attractors
    assert found.states == pytest.approx(np.array([[state]]), abs=1e-6)


@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        ("(t > 700)*(t < 700.001)", 1e-3),
        *((f"exp(-((t - {at})/0.001)^2)", 1e-3 * np.pi**0.5) for at in (12.7, 333.1, 700.3)),
        ("exp(-((t - 412.3)/0.001)^4)", 1.8128050e-3),
    ],
)
def test_no_step_passes_over_a_brief_event_in_time(pulse, area):
    assert nd.simulate(nd.Equations(f"x' = {pulse}"), until=1000).final == pytest.approx(
        [area], rel=1e-5
    )


@pytest.mark.slow
@pytest.mark.slow
def test_a_map_remembers_and_a_population_comes_back():
    assert list(nd.simulate(nd.Equations("next(x) = x + delayed(x, 1)"), [1], until=5)["x"]) == [
        1,
        2,
        3,
        5,
        8,
        13,
    ]
    late = nd.Equations("next(x) = r*x*(1 - delayed(x, 1))", {"r": 2}, bounds=[0.1, 0.7])
    assert events(late, "r", [1.5, 2.2]) == (["hopf"], pytest.approx([2]))
    hunted = nd.Equations("x' = x*(1 - y)\ny' = y*(x - 1)")
    x, y = nd.simulate(hunted, [40, 1], until=100).final
    assert x - np.log(x) + y - np.log(y) == pytest.approx(41 - np.log(40), rel=1e-6)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("x' = -1\ny' = sqrt(x)", {}, r"t = 1, where x = .*line 2 .*square root"),
        (
            "f(u) = 1/u\nx' = -1\ny' = f(x)",
            {},
            r"t = 1, .*line 1 .*called from line 3, divides by 0",
        ),
        ("x' = -1\ny' = log(delayed(x, 0.5))", {}, r"t = 1.5, .*line 2 .*logarithm"),
        ("x' = -1\ny' = x^1.5", {"noise": 0.1}, r"line 2 .*fractional power"),
        ("next(x) = log(x)\nnext(y) = y", {}, r"step 1, where x = 0, y = 0, line 1 .*logarithm"),
    ],
)
def test_leaving_a_domain_is_reported_with_the_line_and_the_state(text, keys, message):
    with pytest.raises(nd.SolverError, match=message):
        nd.simulate(nd.Equations(text, **keys), [1, 0], until=3)


def test_basins_tell_a_blow_up_from_leaving_the_domain():
    for rate in "x^3 - x", "exp(x) - x - 2":
        found = nd.basins(nd.Equations(f"x' = {rate}", bounds=[-2, 2]), starts=[[0.5], [1.5]])
        assert list(found.labels) == [0, nd.Outcome.DIVERGED]
    found = nd.basins(nd.Equations("x' = log(x) - x + 2"), starts=[[1], [0.1]])
    assert (list(found.labels), "line 1" in str(found)) == ([0, nd.Outcome.UNDECIDED], True)


@pytest.mark.parametrize(("neurons", "kind"), [(24, "fixed_point"), (36, "continuum")])
def test_a_ring_of_few_neurons_is_decided(neurons, kind):
    angles = 2 * np.pi * np.arange(neurons) / neurons
    found = nd.basins(nd.Continuous(4 / neurons * np.cos(angles[:, None] - angles)), samples=12)
    assert set(kinds(found)) == {kind}
    assert (len(found.attractors) == 1, "drifts" in str(found)) == (kind == "continuum",) * 2


@pytest.mark.parametrize(
    ("rate", "weights", "has_energy"),
    [
        ("-x + W @ tanh(2*x)", [[0, 1], [1, 3]], True),
        ("-x + W @ tanh(2*x)", [[0, 1], [-1, 3]], False),
        ("-x + W @ tanh([2, -2]*x)", [[0, 1], [1, 3]], False),
        ("-x + W @ tanh(W @ x)", [[1, 1], [1, 3]], False),
        ("-x + W @ sin(x)", [[0, 1], [1, 3]], False),
    ],
)
def test_only_a_symmetric_network_is_taken_to_have_no_chaos(rate, weights, has_energy):
    form = nd.Equations(f"x' = {rate}", {"W": weights}, sizes={"x": 2}).system().form
    assert is_reciprocal(form) == has_energy
