"""The ways in which a parameter may be given."""

import numpy as np
import pandas as pd
import pytest

import neurodyn as nd

NAMES = ["e", "i", "s"]
W = np.array([[0.0, -2, 1], [3, 0, 0], [0.5, 0, 0]])
B = np.array([1.0, 2, 3])
X = np.array([0.1, 0.2, 0.4])


def rates(**parameters):
    return nd.Equations("x' = W @ x + b", parameters, sizes={"x": 3}).system()(0.0, X)


def test_labels_and_not_places_line_parameters_up():
    matrix = pd.DataFrame(W, NAMES, NAMES)[["s", "e", "i"]]
    bias = pd.Series(B, NAMES)[["i", "s", "e"]]
    assert rates(W=matrix, b=bias) == pytest.approx(W @ X + B)


@pytest.mark.parametrize(
    "text",
    [
        "0,-2,1\n3,0,0\n0.5,0,0\n",
        ",e,i,s\ne,0,-2,1\ni,3,0,0\ns,0.5,0,0\n",
        "from\\to,e,i,s\ne,0,3,0.5\ni,-2,0,0\ns,1,0,0\n",
        "source,target,weight\ne,i,3\ne,s,0.5\ni,e,-2\ns,e,1\n",
    ],
)
def test_a_file_gives_the_same_matrix_in_any_layout(tmp_path, text):
    (path := tmp_path / "w.csv").write_text(text)
    assert rates(W=path, b=B) == pytest.approx(W @ X + B)
    assert rates(W=str(path), b=B) == pytest.approx(W @ X + B)


@pytest.mark.parametrize(("text", "value"), [("2*pi/3", 2 * np.pi / 3), ("10k", 1e4), ("1.5", 1.5)])
def test_text_is_a_quantity_or_a_formula(text, value):
    assert rates(W=W, b=text) == pytest.approx(W @ X + value)


def test_a_parameter_is_replaced_by_its_name():
    model = nd.Equations("x' = rate*x", {"rate": 1})
    assert model.replace(rate=3).system()(0.0, np.ones(1)) == pytest.approx([3])
    with pytest.raises(nd.InputError, match="rate"):
        model.replace(rat=3)


def test_a_run_gives_a_vector_by_its_name():
    run = nd.simulate(
        nd.Equations("x' = b - x; y = 2*x", {"b": B}, sizes={"x": 3}), np.zeros(3), until=1
    )
    assert run["x"][-1] == pytest.approx(B * (1 - np.exp(-1)), rel=1e-5)
    assert run["y"] == pytest.approx(2 * run["x"])
