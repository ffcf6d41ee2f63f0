"""Bifurcations against closed forms."""

import numpy as np
import pytest

import neurodyn as nd

FOLD = 0.266419987676776


def ring(n):
    return nd.Continuous(-np.roll(np.eye(n), 1, axis=0))


def events(model, parameter, span, **options):
    found = nd.bifurcation(model, parameter=parameter, range=span, **{"points": 0, **options})
    assert "could not be followed" not in str(found)
    return [event.kind for event in found.events], [event.value for event in found.events]


@pytest.mark.parametrize("tau", [1, 1e-9])
def test_folds_and_their_hysteresis(tau):
    found = nd.bifurcation(
        nd.Continuous([[1]], gain=2, tau=tau), parameter="input", range=[-1, 1], points=11
    )
    assert [(e.kind, e.value) for e in found.events] == [
        ("fold", pytest.approx(s * FOLD, abs=1e-9)) for s in (-1, 1)
    ]
    assert found.hysteresis == pytest.approx([-0.2, 0, 0.2])


@pytest.mark.parametrize(("n", "period"), [(3, 3.5217552840), (5, 7.4963411155)])
def test_a_ring_starts_to_oscillate_at_the_secant(n, period):
    found = nd.bifurcation(ring(n), parameter="gain", range=[0.5, 3], points=6)
    [event] = found.events
    assert (event.kind, event.value, event.period) == (
        "hopf",
        pytest.approx(1 / np.cos(np.pi / n), abs=1e-8),
        pytest.approx(2 * np.pi / np.tan(np.pi / n)),
    )
    assert found.cycles[-1]["period"] == pytest.approx(period)


def test_events_on_branches_that_split_off():
    kinds, values = events(nd.Continuous([[1, 0.3], [0.3, 1]]), "gain", [0.2, 4])
    assert kinds == ["branch"] * 4
    assert values[:2] == pytest.approx([1 / 1.3, 1 / 0.7], abs=1e-7)
    # On the antisymmetric branch x = 0.7·tanh(g·x), the symmetric mode turns stable again.
    x = 0.7 * np.sqrt(1 - 1 / (1.3 * values[2]))
    assert x == pytest.approx(0.7 * np.tanh(values[2] * x), abs=1e-7)


def rectified(drive):
    weights = np.array([[2.5, -2], [2, 0]])
    return nd.Flow(lambda _, x: weights @ x.clip(0) - x + [drive, 0.5], 2, bounds=[-3, 3])


def skew_tent(height):
    return nd.Map(lambda x: height + np.where(x < 0, 0.5 * x, -1.5 * x), 1, bounds=[-3, 3])


@pytest.mark.parametrize(
    ("model", "span", "value"),
    [
        # The first neuron turns on where its input makes up for the second's −2 × 0.5.
        (nd.Continuous([[2.5, -2], [2, 0]], "relu", input=[0, 0.5]), [0, 2], 1),
        pytest.param(rectified, [0.1, 2], 1, marks=pytest.mark.slow),
        (skew_tent, [-0.7, 1], 0),
    ],
)
def test_a_jump_of_stability_at_a_kink_is_a_border_collision(model, span, value):
    assert events(model, "input[0]", span) == (["border"], pytest.approx([value], abs=1e-5))


def test_a_smooth_crossing_among_kinks_is_still_a_hopf_point():
    """Both neurons are on, and the trace w − 2 of the Jacobian passes through zero."""
    net = nd.Continuous([[2, -2], [2, 0]], "relu", input=[2, 0.5])
    assert events(net, "weights[0][0]", [1.5, 2.4]) == (["hopf"], pytest.approx([2], abs=1e-7))


@pytest.mark.slow
def test_kinks_maps_delays_and_part_values():
    assert events(nd.Continuous([[2]], "clip"), "input", [-2, 2]) == (
        ["fold"] * 2,
        pytest.approx([-1, 1], abs=1e-6),
    )
    assert events(
        lambda r: nd.Map(lambda x: r * x * (1 - x), 1, bounds=[0.1, 1]), "r", [2, 3.3]
    ) == (["flip"], pytest.approx([3], abs=1e-6))
    late = nd.Continuous((np.eye(3) - 1) / 2, gain=1.5)
    assert events(late, "delay", [1, 3]) == (["hopf"], pytest.approx([2.0576512040], abs=1e-6))
    # Three lags in a loop of gain 20: (1 + sT)(1 + st)² + 20 = 0 has imaginary roots at 2(T + t)² = 20·T·t.
    stage = 4.472136 / (2 * np.pi * 1e6)
    neuron = nd.run("self_inhibiting").model
    assert events(neuron, "parts.C1", ["100p", "2n"]) == (
        ["hopf"],
        pytest.approx([(4 + 15**0.5) * stage / 1e4], rel=1e-6),
    )


def test_a_closed_branch_a_thousandth_of_the_range_wide_is_proven():
    model = nd.Equations(
        "x' = (3 - x)*((x - 1)^2/100 + (p - 0.3)^2 - 1e-6)", {"p": 0}, bounds=[-4, 4]
    )
    found = nd.bifurcation(model, parameter="p", range=[-1, 1], points=0)
    assert (found.complete, len(found.branches)) == (True, 2)
    assert [event.value for event in found.events] == pytest.approx([0.299, 0.301], abs=1e-8)


@pytest.mark.parametrize(
    ("net", "span"),
    [
        (nd.Continuous([[1, 0], [0.01, 0]], gain=2, input=[0, 5e4]), [-1, 1]),
        (nd.Continuous([[1]], gain=2, input=[0]), [-1000, 1000]),
    ],
)
def test_folds_are_kept_far_from_zero_and_in_a_wide_range(net, span):
    assert events(net, "input[0]", span) == (["fold"] * 2, pytest.approx([-FOLD, FOLD], abs=1e-6))


@pytest.mark.parametrize("offset", [1e-3, 1e-5, 1e-7])
def test_a_broken_pitchfork_is_one_fold(offset):
    kinds, [gain] = events(nd.Continuous([[1]], input=offset), "gain", [0.1, 10])
    output = np.sqrt(1 - 1 / gain)
    assert (kinds, output - np.arctanh(output) / gain) == (
        ["fold"],
        pytest.approx(offset, rel=1e-4),
    )


@pytest.mark.slow
def test_a_double_eigenvalue_is_one_branch_point():
    assert events(nd.Continuous(np.eye(3) - 1), "gain", [0.5, 4]) == (
        ["branch"],
        [pytest.approx(1)],
    )


def test_hopf_points_all_along_a_long_delay():
    expected = (2 * np.pi / 3 + 2 * np.pi * np.arange(6)) / np.sqrt(3)
    found = events(nd.Continuous([[-2]], delay=1), "delay", [0.5, 20], cycles=False)
    assert found == (["hopf"] * 6, pytest.approx(expected, rel=3e-6))


@pytest.mark.slow
def test_a_large_rule_has_its_stable_branches_and_claims_no_proof():
    weights = np.kron(np.eye(2), np.full((20, 20), 1 / 20))

    def pools(gain):
        return nd.Flow(lambda t, x: -x + np.tanh(gain * weights @ x), size=40, bounds=[-1, 1])

    found = nd.bifurcation(pools, parameter="gain", range=[1.5, 2], points=0)
    assert (sum(branch.stable.all() for branch in found.branches), found.complete) == (4, False)


def test_a_branch_far_beyond_the_guessed_bounds():
    found = nd.bifurcation(
        nd.Continuous([[0.99]], "relu"), parameter="input", range=[1, 2], points=0
    )
    [branch] = found.branches
    assert branch.states[:, 0] == pytest.approx(100 * branch.values)


@pytest.mark.parametrize(
    ("window", "half"),
    [
        ("0.3*exp(-((p - 0.5)/0.01)^2)", 0.01 * np.log(1.2) ** 0.5),
        ("0.3*relu(1 - abs(p - 0.5)/0.03)", 0.005),
    ],
)
def test_a_parameter_that_acts_only_in_a_narrow_window(window, half):
    model = nd.Equations(f"x' = -x + x^2 + {window}", {"p": 1}, bounds=[-1, 2])
    assert events(model, "p", [0, 1.1]) == (
        ["fold"] * 2,
        pytest.approx([0.5 - half, 0.5 + half], abs=1e-7),
    )


@pytest.mark.parametrize("span", [[-1, 1], [-1, 1.3], [-0.7, 1]])
def test_a_fold_at_a_kink(span):
    model = nd.Equations("x' = p - abs(x)", {"p": 1}, bounds=[-2, 2])
    assert events(model, "p", span) == (["fold"], [pytest.approx(0, abs=1e-6)])


def test_a_branch_that_stepped_over_a_gap_gives_way():
    model = nd.Equations(
        "x' = -x + x^2 + 0.3*exp(-((p - 0.503)/0.002)^2)", {"p": 1}, bounds=[-1, 2]
    )
    found = nd.bifurcation(model, parameter="p", range=[0, 1], points=0)
    assert found.complete
    assert sorted(np.ptp(branch.values) for branch in found.branches) == pytest.approx(
        [0.496, 0.502], abs=1e-3
    )


def test_two_branch_points_within_one_step():
    model = nd.Equations("x' = x*(p - 1)*(p - 1.002) - x^3", {"p": 1}, bounds=[-2, 2])
    assert events(model, "p", [0, 2.3]) == (["branch"] * 2, pytest.approx([1, 1.002], abs=1e-7))


def test_a_wien_bridge_starts_where_its_resistors_match(tmp_path):
    """Its coupling capacitor leaves one node with no voltage at rest, whatever the amplifier does."""
    (tmp_path / "wien.cir").write_text(
        "wien\nR1 out a 10k\nC1 a p 10n\nR2 p 0 10k\nC2 p 0 10n\nB1 out 0 V=tanh(3*V(p))\n.end\n"
    )
    circuit = nd.Circuit(tmp_path / "wien.cir")
    assert events(circuit, "parts.R2", ["5k", "20k"]) == (["hopf"], [pytest.approx(1e4)])
    [cycle] = nd.basins(circuit.replace(parts={"R2": 12e3}), samples=20).attractors
    assert (cycle.kind, cycle.fraction) == ("cycle", 1)


@pytest.mark.slow
def test_the_bandwidth_below_which_a_built_neuron_oscillates():
    net = nd.Continuous([[-5]], "clip", gain=10)

    def built(bandwidth):
        amplifier = {"part": "TL072", "bandwidth": bandwidth}
        return nd.hardware(net, topology="opamp", time_unit="10us", samples=0, amplifier=amplifier)

    found = nd.bifurcation(built, parameter="bandwidth", range=[1e6, 4e6], points=0)
    [hopf], [cycles] = found.events, found.cycle_branches
    system = built(hopf.value).system()
    rates = np.linalg.eigvals(system.jacobian(0.0, hopf.state, np.ones(system.size)))
    assert rates.real.max() == pytest.approx(0, abs=1e-5 * 2 * np.pi / hopf.period)
    assert cycles.values.min() == pytest.approx(1e6)


HOPF_FORM = "x' = p*x - y - x*(x^2 + y^2)\ny' = x + p*y - y*(x^2 + y^2)"


@pytest.mark.parametrize(
    ("equations", "span", "events"),
    [
        ("x' = p + 3*x - x^3", [-2, 2], [("fold", -2), ("fold", 2)]),
        ("x' = p + 3*x - x^3", [-1.99999, 1.99999], []),
        ("x' = p*x - x^3", [0, 1], [("branch", 0)]),
        ("x' = p*x - x^3", [1e-5, 1], []),
        (HOPF_FORM, [-1, 0], [("hopf", 0)]),
        ("next(x) = p*x*(1 - x)", [2, 3], [("flip", 3)]),
    ],
)
def test_an_event_at_the_very_end_of_the_range_is_listed(equations, span, events):
    model = nd.Equations(equations, {"p": 1}, bounds=[-3, 3])
    found = nd.bifurcation(model, parameter="p", range=span, points=0)
    assert [(event.kind, round(event.value, 7)) for event in found.events] == events


def test_a_function_could_hide_a_branch_so_its_diagram_is_not_proven():
    def hiding(p):
        return nd.Continuous([[0.5 + 2 * (abs(p - 0.3) < 1e-6)]], input=p - 0.3)

    def showing(p):
        return nd.Equations("x' = p - x", {"p": p}, bounds=[-2, 2])

    assert len(nd.equilibria(hiding(0.3)).points) == 3
    hidden = nd.bifurcation(hiding, parameter="p", range=[0, 1], points=0)
    assert not hidden.complete
    assert "unless the function" in str(hidden)
    assert nd.bifurcation(showing, parameter="p", range=[0, 1], points=0).complete
