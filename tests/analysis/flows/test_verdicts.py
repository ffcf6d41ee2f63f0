"""One judge, with evidence for each verdict and a scale for each state."""

import itertools
import math
import re

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.special import lambertw

import neurodyn as nd
from neurodyn.kernels.compiler import CACHE, LANES

RING, RING_PERIOD = -np.roll(np.eye(3), 1, axis=0), 3.5217552840  # at a gain of 3
LATCHED = brentq(lambda x: np.tanh(2 * x) - x, 0.1, 2)


def kinds(found):
    assert (found.undecided, found.boundary) == (0, 0)
    return [attractor.kind for attractor in found.attractors]


@pytest.mark.parametrize("idle", [30, 1e4, 1e8])
@pytest.mark.parametrize("size", [1, 1e-3])
def test_an_idle_weight_does_not_merge_a_latch(idle, size):
    net = nd.Continuous([[size, idle], [0, 0]], ["tanh", "unipolar"], [2 / size, 1], input=[0, -70])
    found = nd.basins(net, starts=[[0.3 * size, -70], [-0.3 * size, -70]])
    assert found.attractors.members()[found.labels, 0] == pytest.approx(
        [LATCHED * size, -LATCHED * size]
    )


@pytest.mark.parametrize("reach", [3, 1e3, 1e6])
@pytest.mark.parametrize(
    "rule", [lambda t, x: np.tanh(2 * x) - x, lambda t, x: x * (LATCHED**2 - x * x)]
)
def test_wide_bounds_do_not_change_a_python_rule(rule, reach):
    latch = nd.Flow(rule, 1, bounds=[-reach, reach])
    found = nd.basins(latch, samples=12)
    assert np.array_equal(found.attractors.members()[found.labels] > 0, found.starts > 0)
    points = [point.state[0] for point in nd.equilibria(latch, samples=30).points]
    assert points == pytest.approx([-LATCHED, LATCHED, 0], abs=1e-8)


def test_bounds_far_too_narrow_make_nothing_diverge():
    found = nd.basins(nd.Continuous([[1]], gain=2), bounds=[-1e-14, 1e-14], samples=10)
    assert (kinds(found), found.diverged) == (["fixed_point"] * 2, 0)


@pytest.mark.parametrize("weight", [1.02, 1.0005])
def test_what_lies_beyond_guessed_bounds_is_told(weight):
    net, edge = nd.Continuous([[weight]], "relu", input=-1), 1 / (weight - 1)
    found = nd.basins(net, samples=20)
    [beyond] = found.beyond
    assert (beyond.outcome, beyond.start[0]) == ("diverged", pytest.approx(edge, rel=0.01))
    assert "diverges" in str(found)
    assert [point.state[0] for point in nd.equilibria(net).points] == pytest.approx([-1, edge])
    assert nd.basins(net, bounds=[-1, 3], samples=5).beyond is None
    assert nd.basins(net.replace(weights=[[0.9]]), samples=5).beyond == []


@pytest.mark.parametrize("tau", [1e3, 1e6])
@pytest.mark.parametrize("feed", [0, 1])
def test_a_cycle_beside_a_slow_lag_is_a_cycle(tau, feed):
    weights = block_diag(RING, 0)
    weights[3, 0] = feed
    net = nd.Continuous(weights, gain=3, tau=[1, 1, 1, tau], input=[0, 0, 0, 0.25])
    found = nd.basins(net, samples=10)
    assert (kinds(found), found.attractors[0].period) == (["cycle"], pytest.approx(RING_PERIOD))
    assert found.attractors[0].states[:, 3].mean() == pytest.approx(0.25, abs=1e-4)
    assert np.hypot(*found.attractors[0].details["multipliers"][0]) == pytest.approx(
        np.exp(-RING_PERIOD / tau)
    )
    assert (
        nd.lyapunov(net, until=100).verdict
        == nd.simulate(net, [0.1, 0, 0, 1], until=1).verdict
        == "cycle"
    )


def test_unconnected_parts_of_different_speeds_multiply():
    net = nd.Continuous(
        block_diag(RING, RING, 1), gain=[3] * 6 + [2], tau=[1] * 3 + [1e4] * 3 + [1e-5]
    )
    found = nd.basins(net, samples=20)
    assert kinds(found) == ["torus"] * 2
    assert np.array_equal(found.attractors.members()[found.labels, 6] > 0, found.starts[:, 6] > 0)


@pytest.mark.parametrize(
    ("model", "start", "verdict"),
    [
        (nd.Continuous([[1]], gain=2), [0.1], "fixed_point"),
        (nd.Continuous(RING, gain=3), [0.1, 0, 0], "cycle"),
        (nd.stepped(nd.Continuous([[-1.05]]), 1), [0.2], "cycle"),
        (nd.stepped(nd.Continuous(RING, gain=3), 0.13), [0.1, 0, 0], "torus"),
        (nd.Continuous([[3.4, -1.6, 0.7], [2.5, 0, 0.95], [-9, 0.5, 0]]), [0.1, 0, 0], "chaotic"),
        (nd.Continuous([[0.5, 0.5], [0.5, 0.5]], "linear"), [1, 0], "continuum"),
        (nd.Continuous([[1]], gain=2), [0], "unstable"),
        (nd.Continuous([[1, -2], [2, 1]], "linear"), [1, 0], "undecided"),
    ],
)
@pytest.mark.slow
def test_every_analysis_gives_the_same_verdict(model, start, verdict):
    found = nd.basins(model, starts=[start])
    by_basins = (
        found.attractors[0].kind
        if found.attractors
        else "unstable"
        if found.boundary
        else "undecided"
    )
    assert (
        by_basins,
        nd.lyapunov(model, start, until=100).verdict,
        nd.simulate(model, start, until=2).verdict,
    ) == (verdict,) * 3


@pytest.mark.parametrize(
    ("r", "kind"), [(3.5699, "cycle"), (3.56995, "chaotic"), (3.57, "chaotic")]
)
def test_neither_side_of_the_logistic_maps_onset_of_chaos_is_a_torus(r, kind):
    x, logs = 0.5, []
    for _ in range(100_000):
        x = r * x * (1 - x)
        logs.append(np.log(abs(r * (1 - 2 * x))))
    assert (np.mean(logs[1000:]) > 0) == (kind == "chaotic")
    assert nd.lyapunov(nd.Map(lambda x: r * x * (1 - x), 1), [0.4]).verdict == kind


@pytest.mark.slow
def test_a_rigid_rotation_has_no_stretching():
    found = nd.lyapunov(nd.Map(lambda x: (x + 2**-0.5) % 1, 1, bounds=[0, 1]))
    assert found.exponents == pytest.approx([0], abs=1e-6)


@pytest.mark.parametrize(("strong", "kind"), [(1.6, "heteroclinic"), (1.1, "fixed_point")])
@pytest.mark.slow
def test_three_rivals_wind_onto_a_loop_only_if_it_attracts(strong, kind):
    """May and Leonard's model, in which that is so when the two rivalries sum to more than 2."""
    rivals = nd.Flow(lambda t, x: x * (1 - x - 0.6 * x[[1, 2, 0]] - strong * x[[2, 0, 1]]), 3)
    found = nd.basins(rivals, bounds=[0.05, 1], samples=4)
    assert kinds(found) == [kind]
    if kind == "heteroclinic":
        assert nd.simulate(rivals, found.starts[0], until=200).verdict == kind
        saddles = found.attractors[0].details["saddles"]
        assert saddles[np.argsort(saddles.argmax(axis=1))] == pytest.approx(np.eye(3), abs=1e-8)


def test_labels_after_a_chaotic_transient_are_said_to_be_sensitive():
    """Just past r = 4 the logistic map's chaos leaks, here to either of two points."""

    def leaking(x):
        folded = 4.002 * x * (1 - x)
        return np.where(
            np.abs(x) > 1.5, 2 * np.sign(x), np.where(folded > 1, 2 * np.sign(x - 0.5), folded)
        )

    found = nd.basins(nd.Map(leaking, 1, bounds=[0, 1]), samples=40)
    assert (kinds(found), found.sensitive > 0.1) == (["fixed_point"] * 2, True)
    assert "last digits" in str(found)
    assert nd.basins(nd.Continuous(block_diag(RING, 1), gain=3), samples=200).sensitive == 0


@pytest.mark.parametrize("until", [0.5, 30, 600])
@pytest.mark.parametrize(
    "model",
    [
        nd.Continuous([[4]], "linear"),
        nd.Continuous([[4]], "relu", input=nd.Sine(frequency=1)),
        nd.Continuous([[40]], "linear", delay=1),
        nd.Flow(lambda t, x: 3 * x, 1),
        nd.Flow(lambda t, x: x * x, 1),
    ],
)
def test_a_runaway_is_a_finding_at_any_length_of_run(model, until):
    run = nd.simulate(model, [1], until=until)
    assert (run.diverged, run.verdict) == (True, "diverged")


def test_a_board_that_oscillates_says_so():
    net = nd.Continuous([[-5]], "clip", 10)
    options = {"topology": "opamp", "time_unit": "10us", "start": [0.1], "until": 10, "samples": 0}
    slow = nd.hardware(net, amplifier={"part": "TL072", "bandwidth": "800k"}, **options)
    assert slow.summary()["verdict"] == "cycle"
    assert "though its equations settle" in str(slow)
    driven = net.replace(input=nd.Sine(frequency=0.01, amplitude=0.1))
    assert "oscillates" in str(nd.hardware(driven, amplifier=slow.choices.amplifier, **options))
    assert "never settles" not in str(nd.hardware(net, amplifier="TL072", **options))


@pytest.mark.parametrize("delay", [0.5, 8, 30])
def test_exponents_with_a_delay_are_the_roots_that_lamberts_function_gives(delay):
    """x' = −x − 0.7·x(t − delay)."""
    roots = [lambertw(-0.7 * delay * np.exp(delay), k) / delay - 1 for k in range(-4, 4)]
    exact = sorted(np.real(roots), reverse=True)[:4]
    net = nd.Continuous([[-0.7]], delay=delay)
    assert nd.lyapunov(net, [0.3], count=4).exponents == pytest.approx(exact, rel=2e-3)
    assert nd.equilibria(net).points[0].eigenvalues.real == pytest.approx(exact[:2], rel=1e-5)


def test_the_points_of_a_large_gated_map_are_all_found():
    pools, gates = (
        np.kron(np.eye(2), np.full((12, 12), 2 / 12)),
        np.random.default_rng(1).normal(0, 0.2, (24, 24)),
    )

    def step(h):
        return h + (np.tanh(pools @ h) - h) / (1 + np.exp(gates @ h))

    found = nd.equilibria(nd.Map(step, 24, bounds=[-1, 1]), samples=100)
    levels = sorted((tuple(p.state[[0, 12]].round(6)), p.stable) for p in found.points)
    roots = np.round([-LATCHED, 0, LATCHED], 6)
    assert levels == [(pair, 0 not in pair) for pair in itertools.product(roots, repeat=2)]


@pytest.mark.parametrize("turning", [0, 1e-4])
def test_only_a_spectrum_that_turns_is_a_focus(turning):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0]
    matrix = basis @ block_diag([[-1, turning], [-turning, -1]], -np.eye(4)) @ basis.T
    [point] = nd.equilibria(
        nd.Flow(lambda t, x: matrix @ x + 1, 6, bounds=[-3, 3]), samples=5
    ).points
    assert point.type == ("stable focus" if turning else "stable node")


def test_printing_equilibria_calls_no_rule():
    calls = []
    found = nd.equilibria(
        nd.Flow(lambda t, x: calls.append(0) or x - x**3, 1, bounds=[-2, 2]), samples=20
    )
    before = len(calls)
    assert "stable node" in str(found)
    assert (found.summary()["count"], len(calls)) == (3, before)


@pytest.mark.parametrize(
    "found",
    [
        lambda: nd.basins(
            nd.Continuous(block_diag(np.zeros((8, 8)), 2 * np.eye(2)), input=[1] * 8 + [0] * 2)
        ),
        lambda: nd.basins(nd.Continuous([[2]], input=1e5, bias=-1e5)),
        lambda: nd.basins(
            nd.Automaton(block_diag(np.zeros((50, 50)), np.eye(2)), thresholds=0.5), samples=50
        ),
    ],
)
def test_different_attractors_are_printed_differently(found):
    rows = re.findall(r"(?m)^A\d+ +fixed point +(.*?)  ", str(result := found()))
    assert len(set(rows)) == len(result.attractors) > 1


def test_kernels_are_kept_apart_by_vector_width():
    assert CACHE.name.endswith(f"x{LANES}")


def test_a_run_that_cannot_be_followed_has_not_diverged():
    sliding = nd.Continuous([[-1]], "sign", input=nd.Sine(frequency=1, amplitude=0.1))
    found = nd.basins(sliding, samples=2)
    assert (found.diverged, found.undecided) == (0, 2)
    for model in sliding, nd.Map(lambda x: np.sqrt(x) - 1, 1):
        with pytest.raises(nd.SolverError):
            nd.simulate(model, [0.5], until=300)


def test_a_cycle_that_is_closed_inside_a_steep_bend_is_stable():
    weights = [[-1, -3, -5, 0], [0, -2, 2, -3], [-1, 2, -1, 1], [-4, -1, 1, 1]]
    found = nd.basins(nd.Continuous(weights, gain=60, tau=[8.6, 5.1, 3.6, 0.05]), samples=20)
    assert (kinds(found), found.attractors[0].period) == (["cycle"], pytest.approx(32.65223))


@pytest.mark.parametrize("until", [10, 30, 200])
def test_a_point_that_attracts_from_one_side_makes_no_runaway(until):
    net = nd.Continuous([[2]], "relu")
    run = nd.simulate(net, [-1], until=until)
    assert (run.verdict, run.diverged) == ("unstable", False)
    assert nd.lyapunov(net, [-1]).exponents == pytest.approx([-1])


def test_a_threshold_is_no_stable_point():
    assert [point.stable for point in nd.equilibria(nd.Continuous([[1]], "sign")).points] == [
        True,
        True,
        None,
    ]


@pytest.mark.parametrize(("turn", "period"), [(0, None), (0.5, 2)])
def test_an_attractor_of_a_circle_map_may_lie_on_the_wrap(turn, period):
    circle = nd.Map(lambda x: (x + turn - 0.08 * np.sin(2 * np.pi * x)) % 1, 1, bounds=[0, 1])
    found = nd.basins(circle, samples=8)
    assert ({a.period for a in found.attractors}, found.attractors.counts.sum()) == ({period}, 8)
    assert len(found.attractors) == 1


@pytest.mark.slow
def test_populations_come_back_from_any_smallness():
    def hunting(_, x):
        eaten = x[0] * x[1] / (1 + x[0])
        return [x[0] * (1 - x[0] / 8) - eaten, eaten - 0.3 * x[1]]

    start = np.array([6.5, 7.5])
    logs = solve_ivp(
        lambda t, y: hunting(t, np.exp(y)) / np.exp(y),
        (0, 60),
        np.log(start),
        rtol=1e-10,
        atol=1e-10,
    )
    assert logs.y.min() < -25
    flow = nd.Flow(hunting, 2, bounds=[0, 8])
    assert nd.simulate(flow, start, until=60).final == pytest.approx(
        np.exp(logs.y[:, -1]), rel=1e-5
    )
    assert kinds(nd.basins(flow, starts=[start])) == ["cycle"]
    ricker = nd.Map(lambda x: x * np.exp(5 * (1 - x)), 1, bounds=[0, 5])
    assert kinds(nd.basins(ricker, samples=10)) == ["chaotic"]


def test_going_far_is_not_diverging_and_going_steadily_is():
    chain = nd.basins(nd.Continuous(10 * np.eye(18, k=-1), "linear"), samples=5)
    assert (kinds(chain), chain.diverged) == (["fixed_point"], 0)
    assert nd.basins(nd.Continuous([[1]], "relu", input=1), samples=5).diverged == 5


def test_the_section_of_a_cycle_is_one_point():
    section = nd.poincare(nd.Continuous(RING, gain=3), until=300)
    assert section.distinct == 1
    assert np.ptp(section.plot().get_xlim()) > 1e-3


def test_a_ring_of_slow_op_amps_has_its_cycle():
    board = nd.hardware(nd.Continuous(RING, gain=3), topology="opamp", amplifier="LM741", samples=0)
    found = nd.basins(board, samples=3)
    assert (kinds(found), found.attractors[0].period) == (
        ["cycle"],
        pytest.approx(RING_PERIOD, rel=0.01),
    )


def test_probing_outside_a_rules_domain_spoils_nothing():
    growth = nd.Flow(lambda t, x: [-x[0] * math.log(x[0])], 1)
    run = nd.simulate(growth, [0.5], until=2)
    assert (run.final[0], run.destination[0]) == pytest.approx((0.5 ** np.exp(-2), 1))
    assert kinds(nd.basins(growth, bounds=[0, 4], samples=5)) == ["fixed_point"]
    with pytest.raises(NameError):
        nd.basins(nd.Flow(lambda t, x: misspelt, 1, bounds=[0, 1]))  # noqa: F821


def test_a_delayed_runaway_is_found_beyond_the_bounds():
    net = nd.Continuous([[1.02]], "relu", input=-1, delay=1)
    assert nd.basins(net, samples=5).beyond[0].start == pytest.approx([50], rel=0.01)
    assert nd.simulate(net, [60], until=2).diverged


def test_parts_that_are_followed_apart_settle_as_the_whole_does():
    net, starts = nd.Continuous(np.diag([2, 3]), tau=[1, 100]), [[0.1, 2.98], [0.1, 2]]
    whole = [nd.simulate(net, start, until=2000).settling_time for start in starts]
    assert nd.basins(net, starts=starts).settling_times == pytest.approx(whole, rel=1e-3)


@pytest.mark.parametrize("pull", [0.05, 1.5])
def test_a_point_on_the_wrap_of_a_circle_map_is_no_cycle_and_no_boundary(pull):
    def ends(wrap):
        def rule(x):
            return (x - pull / (2 * np.pi) * np.sin(2 * np.pi * x) - wrap) % 1 + wrap

        return nd.basins(
            nd.Map(rule, 1, bounds=[wrap, wrap + 1]), starts=[[wrap + 0.9]], until=2000
        )

    assert [(one.kind, one.fraction) for one in ends(-0.3).attractors] == [("fixed_point", 1)]
    on_it = ends(0)
    assert (on_it.undecided, "jump" in str(on_it)) == (1, True)


def test_rounding_does_not_pick_a_winner_for_a_symmetric_start():
    """Two neurons have the same parts and start, so the exact run keeps them equal for ever."""
    board = nd.hardware(nd.MaxCut([[0, 1, 1], [1, 0, 2], [1, 2, 0]]), series="E12", samples=0)
    run = nd.simulate(board, [0, 0, 0])
    assert (run.verdict, run.destination, run.settling_time) == ("unstable", None, None)
    tilted = nd.simulate(board, [0, 1e-6, 0])
    assert tilted.verdict == "fixed_point"
    assert tilted.destination[1] > tilted.destination[2]
    assert not tilted.notes


@pytest.mark.parametrize("seed", range(8))
def test_twins_that_start_equal_never_end_apart(seed):
    """Swapping the first and last neuron changes nothing, and the two inhibit each other."""
    generator, swap = np.random.default_rng(seed), [4, 1, 2, 3, 0]
    weights, drive, start = (generator.normal(size=shape) for shape in ((5, 5), 5, 5))
    weights += weights.T
    weights = (weights + weights[swap][:, swap]) / 2
    weights[0, 4] = weights[4, 0] = -3
    net, start = nd.Continuous(weights, gain=4, input=drive + drive[swap]), start + start[swap]
    run, found = nd.simulate(net, start), nd.basins(net, starts=[start])
    assert run.verdict == nd.lyapunov(net, start).verdict
    assert (run.verdict == "unstable") == (found.boundary == 1)
    if run.verdict != "unstable":
        assert run.destination[0] == pytest.approx(run.destination[4])
        assert found.attractors[0].states[0] == pytest.approx(run.destination)


@pytest.mark.parametrize("n", [21, 23])
def test_a_cue_half_way_between_two_memories_is_on_the_boundary(n):
    """Two patterns make two unconnected groups, and one whose overlap is zero decays to a saddle."""
    generator = np.random.default_rng(n)
    patterns, starts = generator.choice([-1, 1], (2, n)), generator.choice([-1, 1], (300, n))
    weights = (patterns.T @ patterns - 2 * np.eye(n)) / n
    overlaps = np.abs(starts @ patterns.T)
    found = nd.basins(nd.Continuous(weights, gain=12), starts=starts)
    assert found.boundary > 30
    assert np.array_equal(found.labels == -1, overlaps[:, 0] == overlaps[:, 1])


def test_a_mirror_need_not_lie_at_zero():
    """These unipolar neurons are the tanh memory above, each moved to a middle of its own."""
    n, generator = 21, np.random.default_rng(21)
    patterns, cues = generator.choice([-1, 1], (2, n)), generator.choice([-1, 1], (300, n))
    weights, middle = (patterns.T @ patterns - 2 * np.eye(n)) / n, generator.uniform(0.5, 2, n)
    net = nd.Continuous(
        2 * weights, "unipolar", gain=24, bias=-middle, input=middle - weights.sum(axis=1)
    )
    overlaps, found = np.abs(cues @ patterns.T), nd.basins(net, starts=middle + cues)
    assert found.boundary > 30
    assert np.array_equal(found.labels == -1, overlaps[:, 0] == overlaps[:, 1])


@pytest.mark.parametrize(("delay", "shared"), [(0.1, 0.2), (0, nd.Pulse(start=1, width=2))])
def test_a_delay_or_a_pulse_does_not_let_rounding_pick_a_winner(delay, shared):
    """The first and last neuron are twins that inhibit each other, and get the same input."""
    weights = [[1, 0.37, 0.11, -2], [0.3, 0.2, 0.7, 0.3], [0.9, 0.1, 0.4, 0.9], [-2, 0.37, 0.11, 1]]
    net = nd.Continuous(weights, gain=3, delay=delay, input=[shared, 0.1, 0, shared])
    assert nd.simulate(net, [0.3, 0.1, -0.2, 0.3], until=60).verdict == "unstable"
    tilted = nd.simulate(net, [0.3 + 1e-6, 0.1, -0.2, 0.3], until=60)
    assert tilted.destination[0] > tilted.destination[3] + 1
