"""The same weights, saved in the ways that people save them."""

import networkx
import numpy as np
import pandas
import pytest
from openpyxl import Workbook
from scipy import io, sparse

import neurodyn as nd

W = np.array([[0, 1.5, -2], [0.25, 0, 0], [3, -1, 0]])
NAMES = ("a", "b", "c")


def loaded(path):
    net = nd.Automaton(nd.read_weights(path))
    return sparse.csr_array(net.weights).toarray().tolist(), net.names


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("0,1.5,-2\n0.25,0,0\n3,-1,0", False),
        ("# µ weights\n 0    1.5 -2\n0.25  0    0\n\n3 -1 0\n", False),
        ("0, 1.5, -2,\r\n0.25, 0, 0,\r\n3, -1, 0,\r\n", False),
        (",0,1,2\n0,0,1.5,-2\n1,0.25,0,0\n2,3,-1,0\n", False),
        ("0,1,2\n0,1.5,-2\n0.25,0,0\n3,-1,0\n", False),
        ("a\tb\tc\n0\t1,5\t-2\n0,25\t0\t0\n3\t-1\t0\n", True),
        ("Größe, draft 2;;;\n;;;\nto\\from; a ;b;c\nA;0;1,5;-2\nC;3;-1;0\nB;0,25;0;0\n", True),
        ('"a" "b" "c"\n"a" 0 1.5 -2\n"b" 0.25 0 0\n"c" 3 -1 0\n', True),
        ("from/to,a,b,c\na,0,0.25,3\nb,1.5,0,-1\nc,-2,0,0\n", True),
        ("Source,Target,Weight\na , b,0.25\nb,a,1\nb,a,0.5\nc,a,-2\na,c,3\nb,c,-1\n", True),
    ],
)
def test_text_forms(tmp_path, text, named, encoding):
    (tmp_path / "w.csv").write_bytes(text.encode(encoding))
    assert loaded(tmp_path / "w.csv") == (W.tolist(), NAMES if named else ("x1", "x2", "x3"))


def save_workbook(path, weights):
    book = Workbook()
    for row in [
        ["Weights"],
        [],
        [None, *NAMES],
        *([n, *r] for n, r in zip(NAMES, weights, strict=True)),
    ]:
        book.active.append(row)
    book.save(path)


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        ("npy", np.save),
        ("npz", np.savez),
        ("npz", lambda path, w: sparse.save_npz(path, sparse.csr_array(w))),
        ("mat", lambda path, w: io.savemat(path, {"W": w})),
        ("mtx", lambda path, w: io.mmwrite(path, sparse.coo_array(w))),
        ("xlsx", save_workbook),
    ],
)
def test_binary_forms(tmp_path, suffix, save):
    save(path := tmp_path / f"w.{suffix}", W)
    assert loaded(path)[0] == W.tolist()
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(nd.InputError, match=f"w.{suffix}"):
        loaded(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,1\n1,,1\n1,1,0\n", "row 2, column 2 is empty"),
        ("0,1,l\n1,0,1\n1,1,0\n", "row 1, column 3 holds 'l'"),
        ("0,1,1\n1,0\n1,1,0\n", "row 2 has 2 cells"),
        ("0;1,500\n2,250;0\n", "decimals or thousands"),
        (",a,b\na,0,1\nc,1,0\n", "'c' on one side"),
        ("", "no table"),
    ],
)
def test_what_is_missing_or_ambiguous_is_named(tmp_path, text, message):
    (tmp_path / "w.csv").write_text(text)
    with pytest.raises(nd.InputError, match=message):
        loaded(tmp_path / "w.csv")


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "w.npy", np.array([{}], dtype=object))
    with pytest.raises(nd.InputError, match="w.npy"):
        loaded(tmp_path / "w.npy")


def test_labelled_values_follow_the_neurons_names(tmp_path):
    (tmp_path / "t.csv").write_text("neuron,threshold\nC,3\na,1\nb,2\n")
    net = nd.Automaton(W, nd.read_table(tmp_path / "t.csv"), names=NAMES)
    assert net.thresholds.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "top", ["a,b,kind", "Trial 3, second run\n\n A ,b,Kind\nmm,s,", "# a,b,kind"]
)
def test_a_training_table_under_titles_and_units(tmp_path, top):
    (tmp_path / "t.csv").write_text(top + "\n1,2,x\n3,4,Y\n5,6,y \n")
    found = nd.train(nd.NearestMean(), file=tmp_path / "t.csv", target="kind").examples
    assert (found.x.tolist(), found.y.tolist()) == ([[1, 2], [3, 4], [5, 6]], ["x", "Y", "Y"])


def test_frames_and_graphs():
    frame = pandas.DataFrame(W, NAMES, NAMES).loc[["c", "a", "b"]]
    graph = networkx.from_pandas_adjacency(frame.loc[list(NAMES)].T, networkx.DiGraph)
    for weights in frame, graph:
        net = nd.Automaton(weights)
        assert (sparse.csr_array(net.weights).toarray().tolist(), net.names) == (W.tolist(), NAMES)
