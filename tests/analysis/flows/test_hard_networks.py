"""Equilibria, aperiodic attractors, drives and delays."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import block_diag
from scipy.optimize import fsolve

import neurodyn as nd

CHAOS = [[3.4, -1.6, 0.7], [2.5, 0, 0.95], [-9, 0.5, 0]]
BEER, BEER_BIAS = [[4.5, 1], [-1, 4.5]], [-2.75, -1.75]
INHIBITING = (np.eye(3) - 1) / 2


def kinds(found):
    assert (found.undecided, found.diverged) == (0, 0)
    return [attractor.kind for attractor in found.attractors]


@pytest.mark.parametrize("n", [1, 2, 6])
def test_weakly_coupled_latches_have_all_their_equilibria(n):
    found = nd.equilibria(
        nd.Continuous(3 * np.eye(n) + 0.05 * np.random.default_rng(0).normal(size=(n, n)))
    )
    assert (found.complete, len(found.points), sum(p.stable for p in found.points)) == (
        True,
        3**n,
        2**n,
    )


@pytest.mark.parametrize("seed", range(6))
def test_no_root_that_scipy_finds_is_missed_and_the_indices_sum_to_one(seed):
    rng = np.random.default_rng(seed)
    net = nd.Continuous(
        rng.normal(size=(4, 4)) + 2 * np.eye(4),
        ["tanh", "arctan", "clip"][seed % 3],
        2,
        rng.normal(size=4) / 3,
        form=["voltage", "rate"][seed % 2],
    )
    found, flow = nd.equilibria(net), net.system()
    states = np.array([p.state for p in found.points])
    assert found.complete
    assert sum(np.sign(np.prod(-p.eigenvalues).real) for p in found.points) == 1
    for guess in rng.normal(size=(50, 4)):
        root, info, *_ = fsolve(lambda x: flow(0, x), guess, full_output=True, xtol=1e-12)
        assert np.abs(info["fvec"]).max() > 1e-10 or np.abs(states - root).max(axis=1).min() < 1e-7


def test_a_degenerate_point_is_not_called_complete():
    found = nd.equilibria(nd.Continuous([[1]]))
    assert (found.complete, [p.stable for p in found.points]) == (False, [None])


def test_the_smallest_kick_reaches_the_separatrix():
    found = nd.equilibria(nd.Continuous([[0, 1], [1, 0]], gain=2))
    edge = np.sqrt(2) * found.points[0].state[0]
    assert np.linalg.norm(found.kicks[0]) == pytest.approx(abs(edge), rel=0.01)


def test_known_spectra():
    found = nd.lyapunov(nd.Continuous(CHAOS), [-0.109, -0.832, 1.721], until=5000)
    assert found.exponents == pytest.approx([0.093, 0, -0.577], abs=0.015)
    assert found.verdict == "chaotic"
    assert nd.lyapunov(nd.Map(lambda x: 4 * x * (1 - x), 1), [0.3]).exponents == pytest.approx(
        [np.log(2)], abs=0.01
    )
    linear = nd.Continuous([[0, 0.5], [0.5, 0]], "linear", tau=1e-3)
    assert nd.lyapunov(linear, [1, 0], until=0.2).exponents == pytest.approx(
        [-500, -1500], rel=1e-4
    )
    kinked = nd.Continuous(
        [[0, -1.5, -0.75], [-0.75, 0, -1.5], [-1.5, -0.75, 0]], "relu", bias=1, form="rate"
    )
    assert nd.lyapunov(kinked, [0.1, 0, 0]).exponents[0] == pytest.approx(0, abs=1e-3)


@pytest.mark.slow
def test_a_mirrored_pair_of_chaotic_attractors_beside_a_latch_makes_four():
    assert kinds(nd.basins(nd.Continuous(block_diag(CHAOS, 2)), samples=60)) == ["chaotic"] * 4


def test_a_torus_and_its_section():
    net = nd.Continuous(
        block_diag(BEER, BEER), "unipolar", bias=BEER_BIAS * 2, tau=[1, 1, 2**0.5, 2**0.5]
    )
    assert kinds(nd.basins(net, samples=20)) == ["torus"]
    section = nd.poincare(net, [0, 0, 0, 0], until=1000, level=2.75)
    assert np.diff(section.times) == pytest.approx(28.9999079, abs=1e-3)
    assert section.states[:, 0] == pytest.approx(2.75)


@pytest.mark.parametrize("ratio", [1.618034, np.e / 2, 3**0.5])
def test_a_torus_holds_the_states_between_the_solvers_steps(ratio):
    net = nd.Continuous(
        block_diag(BEER, BEER), "unipolar", bias=BEER_BIAS * 2, tau=[1, 1, ratio, ratio]
    )
    found = nd.basins(net, samples=50)
    assert (kinds(found), found.undecided) == (["torus"], 0)


def test_aperiodic_maps():
    henon = nd.Map(lambda x: [1 - 1.4 * x[0] ** 2 + x[1], 0.3 * x[0]], 2, bounds=[-0.2, 0.2])
    assert kinds(nd.basins(henon, samples=8)) == ["chaotic"]
    ring = nd.Continuous(-np.roll(np.eye(3), 1, axis=0), gain=3)
    assert kinds(nd.basins(ring, step=0.13, samples=20)) == ["torus"]


@pytest.mark.parametrize(("decay", "wanted"), [(0, ([], 4)), (1e-6, (["fixed_point"], 0))])
@pytest.mark.slow
def test_neutral_or_dying_rotations_are_no_torus(decay, wanted):
    turns = block_diag(*([[1 - decay, w], [-w, 1 - decay]] for w in (1, 2**0.5)))
    found = nd.basins(nd.Continuous(turns, "linear"), samples=4, until=3000)
    assert ([a.kind for a in found.attractors], found.undecided) == wanted


def test_continua_are_one_each():
    line = [[0.5, 0.5], [0.5, 0.5]]
    assert kinds(nd.basins(nd.Continuous(line, "linear"), samples=200)) == ["continuum"]
    assert kinds(nd.basins(nd.Continuous(line, "clip"), samples=200, bounds=[-3, 3])) == [
        "continuum"
    ]
    assert (
        kinds(nd.basins(nd.Continuous(block_diag(line, 2), "clip"), samples=200))
        == ["continuum"] * 2
    )
    assert kinds(
        nd.basins(nd.Flow(lambda t, x: (1 - x @ x) * x, 2, bounds=[-2, 2]), samples=30)
    ) == ["continuum"]


@pytest.mark.parametrize(
    "drive",
    [
        nd.Sine(frequency=0.2, amplitude=0.4, start=1),
        nd.Pulse(start=7, width=1, rise=0.5, every=5, amplitude=0.4),
    ],
)
def test_a_periodic_drive_is_seen_once_a_period(drive):
    net = nd.Continuous([[1]], gain=3, input=drive)
    found = nd.basins(net, starts=[[-0.9], [-0.05], [0.8]])
    assert kinds(found) == ["fixed_point"] * 2
    for start, label in zip(found.starts, found.labels, strict=True):
        assert nd.simulate(net, start, until=60).final == pytest.approx(
            found.attractors[label].states[0], abs=1e-7
        )


def test_a_delayed_linear_neuron_follows_the_method_of_steps():
    run = nd.simulate(nd.Continuous([[-2]], "linear", delay=1), [1], times=[1, 2])
    first = 3 / np.e - 2
    exact = solve_ivp(
        lambda t, x: -x - 2 * (3 * np.exp(-t) - 2), (0, 1), [first], rtol=1e-12, atol=1e-12
    )
    assert run["x1"] == pytest.approx([first, exact.y[0, -1]], abs=1e-8)


def test_the_critical_delay_and_the_basins_on_either_side():
    net = nd.Continuous(INHIBITING, gain=1.5)
    assert nd.equilibria(net).points[0].details["critical_delay"] == pytest.approx(
        2.0576512039621826, abs=1e-9
    )
    assert kinds(nd.basins(net.replace(delay=1.8), samples=8)) == ["fixed_point"]
    late = net.replace(delay=2.5)
    assert nd.equilibria(late).points[0].stable is False
    [cycle] = nd.basins(late, samples=8).attractors
    run = nd.simulate(late, [0.5, 0.4, 0.6], times=np.linspace(300, 340, 8001))
    x, t = run["x1"], run.times
    rising = np.flatnonzero((x[:-1] < 0) & (x[1:] >= 0))
    crossings = t[rising] - x[rising] * 0.005 / (x[rising + 1] - x[rising])
    assert cycle.period == pytest.approx(np.diff(crossings).mean(), rel=1e-4)


def test_a_slow_decay_is_no_cycle():
    def spiral(t, x):
        return np.array([-0.002 * x[0] - x[1], x[0] - 0.002 * x[1]])

    assert nd.lyapunov(nd.Flow(spiral, size=2), [1, 0], until=1000).verdict in (
        "fixed_point",
        "undecided",
    )


def test_identical_uncoupled_oscillators_are_not_many_tori():
    one = np.array([[2, -1.5], [1.5, 2]])
    found = nd.basins(nd.Continuous(np.kron(np.eye(2), one)), samples=6)
    assert len(found.attractors) <= 1


@pytest.mark.parametrize(("direction", "y"), [("up", -(0.75**0.5)), ("down", 0.75**0.5)])
def test_a_section_takes_the_crossings_of_one_direction(direction, y):
    circle = nd.Flow(lambda t, x: [-x[1], x[0]], 2, bounds=[-1, 1])
    section = nd.poincare(circle, [1, 0], until=60, level=0.5, direction=direction)
    assert section.states == pytest.approx(np.tile([0.5, y], (len(section.times), 1)), abs=1e-5)
    assert np.diff(section.times) == pytest.approx(2 * np.pi, abs=1e-5)
    assert len(section.times) >= 8
