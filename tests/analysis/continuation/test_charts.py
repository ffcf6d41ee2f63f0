"""Two parameters, against normal forms."""

import numpy as np
import pytest

import neurodyn as nd


def charted(model, first, span, second, other_span):
    second = {"parameter": second, "range": other_span}
    return nd.bifurcation(model, parameter=first, range=span, second=second, points=0)


def special(found):
    return [
        (point.kind, pytest.approx(point.values.tolist(), abs=1e-6))
        for point in found.special_points
    ]


def curve(found, kind):
    [own] = [one for one in found.curves if one.kind == kind]
    return own.values.T


@pytest.mark.slow
def test_the_folds_of_a_latch_meet_in_a_cusp():
    found = charted(nd.Continuous([[1]], gain=2), "input", [-1, 1], "gain", [0.5, 3])
    assert special(found) == [("cusp", [0, 1])]
    drive, gain = curve(found, "fold")
    output = np.sqrt((1 - 1 / gain).clip(0))
    assert np.abs(drive) == pytest.approx(output - np.arctanh(output) / gain, abs=1e-7)
    assert {one.attractors: one.values[1] > 1 for one in found.regions}["2 fixed points"]
    assert {line.get_label() for line in found.plot().lines} == {"folds", "CP: cusp"}


@pytest.mark.slow
def test_hopf_and_homoclinic_curves_end_in_a_bogdanov_takens_point():
    model = nd.Equations("x' = y\ny' = a + b*x + x^2 - x*y", {"a": 0, "b": -0.5}, bounds=[-2, 2])
    found = charted(model, "a", [-0.3, 0.4], "b", [-1, 0.6])
    assert special(found) == [("bogdanov_takens", [0, 0])]
    (a, b), (on_loop, height) = curve(found, "fold"), curve(found, "homoclinic")
    assert a == pytest.approx(b**2 / 4, abs=1e-8)
    assert on_loop[height > -0.4] == pytest.approx(-6 / 25 * height[height > -0.4] ** 2, abs=3e-3)
    assert sorted(one.attractors for one in found.regions) == [
        "1 cycle",
        "1 fixed point",
        "divergence",
    ]


@pytest.mark.slow
def test_the_onset_turns_sudden_at_a_bautin_point():
    text = "s = x^2 + y^2\ng = mu + b*s - s^2\nx' = g*x - y\ny' = g*y + x"
    found = charted(
        nd.Equations(text, {"mu": 0, "b": 1}, bounds=[-2, 2]), "mu", [-0.6, 0.5], "b", [-1, 1.3]
    )
    assert special(found) == [("bautin", [0, 0])]
    mu, b = curve(found, "cycle_fold")
    assert mu == pytest.approx(-(b**2) / 4, abs=3e-3)
    assert "1 fixed point and 1 cycle" in {one.attractors for one in found.regions}


@pytest.mark.slow
def test_a_symmetric_neuron_latches_along_a_curve_of_branch_points():
    found = charted(
        lambda w, gain: nd.Continuous([[w]], gain=gain), "w", [0.5, 2], "gain", [0.5, 2.2]
    )
    assert np.prod(curve(found, "branch"), axis=0) == pytest.approx(1, abs=1e-6)


@pytest.mark.slow
def test_henons_map_flips_and_doubles_along_two_known_curves():
    model = nd.Equations(
        "next(x) = 1 - a*x^2 + y\nnext(y) = b*x", {"a": 1, "b": 0.3}, bounds=[-1.5, 1.5]
    )
    found = charted(model, "a", [0.1, 1.05], "b", [0.2, 0.5])
    (a, b), (doubling, height) = curve(found, "flip"), curve(found, "period_doubling")
    assert a == pytest.approx(0.75 * (1 - b) ** 2, abs=1e-7)
    assert doubling == pytest.approx((1 - height) ** 2 + (1 + height) ** 2 / 4, abs=1e-3)


@pytest.mark.parametrize(
    "second", [{"parameter": "gain"}, "gain", {"parameter": "input", "range": [0, 1]}]
)
def test_a_bad_second_parameter_is_refused(second):
    with pytest.raises(nd.InputError, match="second"):
        nd.bifurcation(nd.Continuous([[1]]), parameter="input", range=[-1, 1], second=second)


@pytest.mark.slow
def test_a_chart_says_when_its_curves_of_cycles_are_cut_short():
    text = "v' = v - v^3/3 - w + I\nw' = 0.08*(v + 0.7 - b*w)"
    model = nd.Equations(text, {"I": 0.5, "b": 0.8}, bounds=[-3, 3])
    assert "Some curves could not be followed" in str(charted(model, "I", [0, 2], "b", [0, 2]))
