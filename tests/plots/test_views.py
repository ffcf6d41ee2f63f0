"""What the figures draw: their lines, images, bars and labels, against closed forms."""

import numpy as np
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from scipy.optimize import brentq

import neurodyn as nd
from neurodyn.plots.style import PALETTE

LATCH = nd.Continuous([[0, 1], [1, 0]], gain=2, names=["left", "right"])
REST = brentq(lambda u: np.tanh(2 * u) - u, 0.5, 1)


def drawn(result, view=None):
    return result.plot(view, Figure().add_subplot())


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_run_is_drawn_with_its_signal_its_input_and_its_settling_time():
    lag = nd.Continuous([[0]], input=nd.Step(start=1), tau=2, names=["cost $1$"])
    curves = lines(drawn(nd.simulate(lag, until=30)))
    t, u = curves[r"cost \$1\$"].T
    assert u == pytest.approx(1 - np.exp(-(t - 1).clip(0) / 2), abs=1e-7)
    assert curves["input"][:, 1].tolist() == (t >= 1).tolist()
    assert curves["settled"][0, 0] == pytest.approx(1 + 2 * np.log(50))


def test_a_raster_is_dark_where_a_neuron_is_on():
    shift = nd.Automaton(np.roll(np.eye(3), 1, axis=0), names=["a", "b", "c"])
    ax = drawn(nd.simulate(shift, [1, -1, -1], until=3))
    assert ax.collections[0].get_array().tolist() == np.eye(3, dtype=bool)[:, [0, 1, 2, 0]].tolist()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b", "c"]


def test_each_start_of_a_basin_map_has_the_colour_of_the_point_on_its_side():
    found = nd.basins(LATCH, grid=11, bounds=[[-1, 1], [-0.83, 1.9]])
    ax = drawn(found, "map")
    x, y = np.meshgrid(np.linspace(-1, 1, 11), np.linspace(-0.83, 1.9, 11))
    colours = np.where((x + y > 0)[..., None], to_rgba(PALETTE[0]), to_rgba(PALETTE[1]))
    assert np.asarray(ax.images[0].get_array()) == pytest.approx(colours)
    assert ax.images[0].origin == "lower"
    assert ax.images[0].get_extent() == pytest.approx([-1.1, 1.1, -0.83 - 0.1365, 1.9 + 0.1365])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("start: left", "start: right")
    assert legend(ax) == ["A1: (0.9575, 0.9575)", "A2: (-0.9575, -0.9575)"]


def test_fractions_are_bars_in_percent():
    weights = [[0, 1, 1, -1], [1, 0, 1, -1], [1, 1, 0, -1], [-1, -1, -1, 0]]
    ax = drawn(nd.basins(nd.Automaton(weights)), "fractions")
    assert [bar.get_width() for bar in ax.patches] == [100 * k / 16 for k in (5, 5, 2, 2, 2)]


def test_equilibria_are_marked_by_type_with_the_separatrix_between_them():
    ax = drawn(nd.equilibria(LATCH))
    marks = lines(ax)
    assert marks["stable"] == pytest.approx(np.array([[-REST, -REST], [REST, REST]]))
    assert marks["saddle"] == pytest.approx(np.zeros((1, 2)), abs=1e-9)
    x, y = marks["separatrix"][np.abs(marks["separatrix"]).max(axis=1) < 1].T
    assert np.ptp(x) > 0.5
    assert x + y == pytest.approx(0, abs=1e-6)


def test_a_diagram_is_solid_where_stable_and_dashed_where_not():
    found = nd.bifurcation(nd.Continuous([[1]], gain=2), parameter="input", range=[-1, 1], points=0)
    ax = drawn(found)
    styles = []
    for line in (line for line in ax.lines if line.get_marker() == "None"):
        value, u = line.get_xydata().T
        assert value == pytest.approx(u - np.tanh(2 * u), abs=1e-8)
        styles.append(line.get_linestyle())
        assert set(np.cosh(2 * u[1:-1]) ** 2 > 2) == {styles[-1] == "-"}
    assert styles == ["-", "--", "-"]
    assert abs(lines(ax)["F: fold"][0, 1]) == pytest.approx(np.arccosh(2**0.5) / 2, abs=1e-6)


def test_a_lags_response_is_drawn_in_decibels_degrees_and_seconds():
    response = nd.response(nd.library.lag())
    ax = drawn(response, "frequency")
    hertz, decibels = lines(ax)["gain"].T
    turn = 2e-3 * np.pi * hertz
    assert decibels == pytest.approx(-10 * np.log10(1 + turn**2))
    assert lines(ax.figure.axes[1])["phase"][:, 1] == pytest.approx(-np.degrees(np.arctan(turn)))
    t, v = drawn(response, "step").lines[0].get_xydata().T
    assert v == pytest.approx(1 - np.exp(-1e3 * t), abs=1e-7)


def test_a_sweep_is_drawn_against_its_parameter():
    found = nd.sweep(nd.Continuous([[0]], input=1), {"tau": [1, 2, 4]}, measure=nd.simulate)
    ax = drawn(found)
    assert ax.lines[0].get_xydata() == pytest.approx(np.outer([1, 2, 4], [1, np.log(50)]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("tau", "simulate.settling_time")


def test_a_yield_is_drawn_by_outcome_and_blames_the_part_that_matters():
    window = nd.Window("out", "1ms", min=1 - np.exp(-1))
    found = nd.tolerance(
        nd.library.lag(source=1), parts={"C1": "10%", "R1": "0.1%"}, require=[window]
    )
    widths = [bar.get_width() for bar in drawn(found, "outcomes").patches]
    assert (widths[0], sum(widths)) == pytest.approx((50, 100), abs=4)
    assert [label.get_text() for label in drawn(found, "blame").get_yticklabels()] == ["c1", "r1"]


def test_decision_regions_meet_half_way_between_the_means():
    x = np.array([[-2, 0], [-1, 1], [2, 0], [3, 1]])
    ax = drawn(nd.train(nd.NearestMean(), x, ["low", "low", "high", "high"]), "regions")
    image, (left, right, _, _) = ax.images[0].get_array(), ax.images[0].get_extent()
    is_high = np.all(image == to_rgba(PALETTE[0]), axis=2)
    assert np.all(is_high == (np.linspace(left, right, image.shape[1]) > 0.5))
    assert legend(ax) == ["high", "low"]


def test_a_crossbar_has_a_dot_for_each_weight_on_the_line_of_its_sign():
    board = nd.hardware(nd.Continuous([[0, 2], [-1, 0.5]]), samples=0)
    ax = drawn(board, "crossbar")
    columns = [label.get_text() for label in ax.get_xticklabels()]
    dots = ax.collections[-1]
    assert [(columns[int(x)], y) for x, y in dots.get_offsets()] == [
        ("out2", 0),
        ("inv1", 1),
        ("out2", 1),
    ]
    assert dots.get_array()[2] / dots.get_array()[1] == pytest.approx(2)


@pytest.mark.parametrize("form", ["voltage", "rate"])
@pytest.mark.parametrize("topology", ["passive", "opamp"])
def test_a_schematic_names_every_part_of_the_bill(topology, form):
    board = nd.hardware(nd.Continuous([[0, 2], [-1, 0.5]], form=form), topology=topology, samples=0)
    words = " ".join(text.get_text() for text in drawn(board, "schematic").texts).split()
    summers = {"ES1", "ES2"}  # drawn as op-amps
    assert {item.reference for item in board.bill} - summers <= set(words)


def test_the_best_tour_is_drawn_closed():
    corners = [[0, 0], [1, 1], [1, 0], [0, 1]]
    path = drawn(nd.optimise(nd.Tour(corners), starts=8), "tour").lines[0].get_xydata()
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).tolist() == [1, 1, 1, 1]


def test_survival_falls_by_one_run_at_each_escape():
    found = nd.escape(nd.Continuous([[1]], gain=2, noise=1), trials=10)
    times, shares = drawn(found).lines[0].get_xydata().T
    assert times[1:11].tolist() == sorted(found.times[0])
    assert shares[:11] == pytest.approx(np.linspace(100, 0, 11))


def test_an_unknown_view_is_refused_with_the_known_ones():
    with pytest.raises(nd.InputError, match="portrait"):
        nd.basins(LATCH, samples=5).plot("portait")
