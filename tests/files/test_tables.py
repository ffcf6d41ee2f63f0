"""Every row and column of a table is used, named as left out, or refused."""

import itertools
import json
import random
import zipfile
from pathlib import Path

import numpy as np
import pandas
import pytest
from openpyxl import Workbook
from PIL import Image
from scipy import io

import neurodyn as nd
from neurodyn.files.text import read_text

T = [[1.5, 2, -1], [3, 0.25, 4], [0, 7, 2], [5, 1, 1]]
BODY = "1.5,2,-1\n3,0.25,4\n0,7,2\n5,1,1\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **keys):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return nd.read_table(tmp_path / "t.csv", **keys)

    return read


@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        (f"Run 3, second try\n{BODY}", "row 1 (titles)"),
        (f"Date,2024\nBy,us\n\nx,y,z\nmV,(s),-\n{BODY}", "rows 1–2 (titles) and row 5 (units)"),
        (BODY.replace("\n0,7", "\n,,\n0,7"), "row 3 (empty)"),
        (
            "x y z\n-- -- --\n" + BODY.replace(",", " ") + "Source: Us et al. (2019)\n",
            "row 7 (notes) and row 2 (comments)",
        ),
        (
            "id,x,y,z\n#1,1.5,2,-1\n#2,3,.25,4\n#3,0,7,2\n#4,5,1,1\nMean,2.375,2.56,1.5\nSD,2,3,2\n",
            "rows 6–7 (totals)",
        ),
        ("x y z kind\na 1.5 2 -1 p\nb 3 .25 4 q\nc 0 7 2 p\nd 5 1 1 q\n", "the column kind (p, q)"),
        (f"Left,,Right\nx,y,z\n{BODY}", "row 1 (titles)"),
        (f"x,y,z\n{BODY}Total,10.25,6\n", "row 6 (totals)"),
        (f"```\n{BODY}```\nMeasured on Monday\n", "row 7 (notes) and rows 1, 6 (comments)"),
        (
            "id,x,y,z,Sum\n7,1.5,2,-1,2.5\n8,3,.25,4,7.25\n9,0,7,2,9\n6,5,1,1,7\nSum,9.5,10.25,6,25.75\n",
            "row 6 (totals) and the column Sum",
        ),
    ],
)
def test_what_is_no_data_is_named(read, text, left_out):
    table = read(text)
    assert table.values.tolist() == T
    assert table.findings[1] == f"Left out of t.csv: {left_out}."


@pytest.mark.parametrize("header", ["", "x,y,z\n", "Title\n\nx,y,z\n"])
@pytest.mark.parametrize("hole", ["1,,", ",,3", "NA,NA,NA", "n/a,2,3", "l,2,3", "#N/A,2,3", "1,2"])
@pytest.mark.parametrize("row", [0, 1, 4])
def test_a_row_with_a_hole_is_refused_wherever_it_stands(read, header, hole, row):
    lines = BODY.splitlines(keepends=True)
    lines.insert(row, hole + "\n")
    with pytest.raises(nd.InputError, match=f"row {header.count(chr(10)) + row + 1}\\b"):
        read(header + "".join(lines))


@pytest.mark.parametrize(
    ("text", "message", "keys", "values"),
    [
        ("0,1,2\n4,7,9\n3,8,5\n", "header = true", {"header": True}, [[4, 7, 9], [3, 8, 5]]),
        ("0,1,2\n4,7,9\n", "header = false", {"header": False}, [[0, 1, 2], [4, 7, 9]]),
        (f"{BODY}9.5,10.25,6\n", r"rows = \[1, 4\]", {"rows": [1, 4]}, T),
        ("level\n1,5\n2,25\n", 'decimal = ","', {"decimal": ","}, [[1.5], [2.25]]),
        ("level\n1,5\n2,25\n", 'delimiter = ","', {"delimiter": ","}, [[1, 5], [2, 25]]),
        ("0;1,500\n2,250;0\n", 'decimal = "."', {"decimal": "."}, [[0, 1500], [2250, 0]]),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_key_that_settles_it(
    read, text, message, keys, values
):
    with pytest.raises(nd.InputError, match=message):
        read(text)
    assert read(text, **keys).values.tolist() == values


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("level\n1,5\n2\n3,25\n", [[1.5], [2], [3.25]]),
        ("1,05\n2,5\n", [[1.05], [2.5]]),
        ("a;b\n1.234,5;2\n3;4,5\n", [[1234.5, 2], [3, 4.5]]),
        ("0,1\n1,0\n1,1\n", [[0, 1], [1, 0], [1, 1]]),
        ("0,0\n0,1\n1,0\n1,1\n", [[0, 0], [0, 1], [1, 0], [1, 1]]),
        ("0\n0.12345678901234567\n0.5\n", [[0.12345678901234567], [0.5]]),
        ("400,450,label\n1,2,a\n3,4,b\n5,6,a\n", [[1, 2], [3, 4], [5, 6]]),
        ("1,2,a\n3,4,b\n5,6,a\n", [[1, 2], [3, 4], [5, 6]]),
        ("[[4. 1.]\n [2. 3.]]\n", [[4, 1], [2, 3]]),
        ("0\n0.5\n1\n", [[0], [0.5], [1]]),
    ],
)
def test_what_only_looks_ambiguous(read, text, values):
    assert read(text).values.tolist() == values


@pytest.mark.parametrize("seed", range(30))
def test_what_pandas_writes(tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 7), rng.integers(3, 7)
    values = rng.choice([-1, 1], shape) if seed % 3 == 0 else rng.normal(size=shape).round(3)
    frame = pandas.DataFrame(values)
    options = {"index": bool(rng.integers(2)), "header": True}
    frame.to_csv(tmp_path / "t.csv", sep=str(rng.choice([",", ";", "\t"])), **options)
    assert nd.read_table(tmp_path / "t.csv").values.tolist() == values.tolist()


@pytest.mark.parametrize("seed", range(20))
def test_labels_place_the_weights_in_any_order(tmp_path, seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 6)
    labels = [[*"abcde"], [1, 2, 3, 4, 5], [0, 1, 2, 3, 4], [10, 20, 30, 40, 50]][seed % 4][:n]
    frame = pandas.DataFrame(rng.normal(size=(n, n)), labels, labels)
    bias = pandas.Series(rng.normal(size=n), labels, name="bias")
    shuffled = frame.iloc[rng.permutation(n)]
    shuffled.to_csv(tmp_path / "w.csv")
    frame.T.rename_axis("source").to_csv(tmp_path / "from.csv")
    bias.iloc[rng.permutation(n)].to_csv(tmp_path / "b.csv", index_label="neuron")
    for weights in shuffled, *(nd.read_weights(tmp_path / name) for name in ("w.csv", "from.csv")):
        net = nd.Continuous(weights, bias=nd.read_table(tmp_path / "b.csv"))
        assert np.array_equal(net.weights, frame)
        assert np.array_equal(net.bias, bias)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('"","V1","V2"\n"1",0,0.5\n"2",-1.5,0\n', ("V1", "V2")),
        ('"","IL.6","X5HT"\n"5HT",-1.5,0\n"IL-6",0,0.5\n', ("IL-6", "5HT")),
        ("     [,1] [,2]\n[1,] 0 0.5\n[2,] -1.5 0\n", ("[,1]", "[,2]")),
        ("W =\n\n  0  0.5\n  -1.5  0\n", ("x1", "x2")),
        ("[0 0.5; -1.5 0]", ("x1", "x2")),
        (",#1,#2\n#1,0,0.5\n#2,-1.5,0\n", ("#1", "#2")),
        (",weight,weight\ntarget,a,b\nsource,,\na,0,-1.5\nb,0.5,0\n", ("a", "b")),
        (",,,0,1\n,,0,0,0.5\n,,1,-1.5,0\n", ("x1", "x2")),
        ("A,B,notes\n0,0.5,ok\n-1.5,0,\n", ("A", "B")),
        ("A,B,kind\n0,0.5,relay\n-1.5,0,motor\n", ("A", "B")),
        ("pre,0,0.5\npost,-1.5,0\n", ("pre", "post")),
    ],
)
def test_the_smallest_matrix_as_programs_show_it(tmp_path, text, names):
    (tmp_path / "w.csv").write_text(text)
    net = nd.Continuous(nd.read_weights(tmp_path / "w.csv"))
    assert (net.weights.tolist(), net.names) == ([[0, 0.5], [-1.5, 0]], names)


def test_every_small_matrix_that_pandas_writes(tmp_path):
    for entries in itertools.product([0, 1, -1], repeat=4):
        for index in True, False:
            pandas.DataFrame(w := np.reshape(entries, (2, 2))).to_csv(
                tmp_path / "w.csv", index=index
            )
            assert np.array_equal(nd.Automaton(nd.read_weights(tmp_path / "w.csv")).weights, w)


def test_two_tables_are_joined_by_their_labels(read, tmp_path):
    def write(text, name):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    net = nd.Automaton([[0]], input_weights=read("u,v\n5,0\n"), input=read("v,u\n1,-1\n"))
    assert (net.input_weights @ net.input[0]).tolist() == [-5]
    trained = nd.train(
        nd.Layer(rule="delta"), read("id,a,b\n1,1,0\n2,2,5\n"), read("id,y\n2,0.2\n1,0.1\n")
    )
    assert trained.examples.y.ravel().tolist() == [0.1, 0.2]
    assert trained.net.predict(read("y,b,a\n9,5,2\n")) == trained.net.predict([[2, 5]])
    memory = nd.Memory(read("a,b,c,d\n1,1,-1,-1\n1,-1,1,-1\n"))
    assert nd.recall(memory, cues=read("a,c,b,d\n1,-1,1,-1\n")).wanted.tolist() == [0]
    with pytest.raises(nd.InputError, match="'4', which matches no name"):
        nd.Automaton(np.eye(3), read("id,th\n4,4\n2,2\n3,3\n"))
    both = nd.Memory(
        [{"file": write("a,b,c\n1,1,-1\n", "p.csv")}, write("c,b,a\n1,-1,-1\n", "q.csv")]
    )
    assert both.stored.tolist() == [[1, 1, -1], [-1, -1, 1]]
    with pytest.raises(nd.InputError, match="another order"):
        nd.Memory(read("p,1,1\nq,1,-1\n"), partners=read("q,1,1\np,1,-1\n"))
    machine = nd.Discriminant(read("class,a,b\ncat,1,0\ndog,0,1\n"), read("dog,3\ncat,0\n"))
    assert machine.outputs(read("b,a\n9,1\n")).tolist() == [[1, 12]]
    with pytest.raises(nd.InputError, match="row 1 has 4 cells"):
        read("New York 40.7 -74\nParis 48.9 2.4\nRome 41.9 12.5\n")
    with pytest.raises(nd.InputError, match="row 3, column 1 is empty"):
        read('v\n5.0\n""\n7.0\n')


@pytest.mark.parametrize(
    ("text", "length"),
    [
        (",a,b,c\nb,2,0,4\na,0,3,5\nc,6,7,0\n", 13),
        ("x,y,z\n0,0,0\n3,0,0\n3,4,0\n", 12),
        ("CUST NO.,XCOORD.,YCOORD.,DEMAND\n1,0,0,5\n2,3,0,6\n3,3,4,9\n", 12),
        ("2,3,0\n1,0,0\n3,3,4\n4,0,4\n", 14),
        ("from,to,distance\nA,B,3\nA,C,5\nB,C,4\n", None),
    ],
)
def test_tables_of_cities(read, text, length):
    if length:
        assert nd.Tour(read(text)).optimum == pytest.approx(length)
    else:
        with pytest.raises(nd.InputError, match="neither coordinates nor distances"):
            nd.Tour(read(text))


def test_a_first_zero_is_a_value_only_where_the_count_shows_it(read, tmp_path):
    text = "0\n0.5\n0.6\n0.7\n"
    assert nd.Automaton(np.eye(4), read(text)).thresholds.tolist() == [0, 0.5, 0.6, 0.7]
    with pytest.raises(nd.InputError, match="header = true"):
        nd.Sampled(read(text), 1)
    with pytest.raises(nd.InputError, match="header = true"):
        nd.train(nd.RBF(), file=tmp_path / "t.csv", lags=1)
    assert [nd.Sampled(read(text, header=given), 1)(0.0) for given in (True, False)] == [0.5, 0]


def test_a_lone_label_and_blocks_of_digits_are_refused(read, tmp_path):
    with pytest.raises(nd.InputError, match="row 1, column 2 is empty"):
        read("A,,\nB,2,1\nC,3,5\nD,1,1\n")
    (tmp_path / "p.txt").write_text("1 0 1\n0 1 0\n\n1 1 1\n0 1 0\n")
    with pytest.raises(nd.InputError, match="2 blocks of 2 rows"):
        nd.Memory(tmp_path / "p.txt")


def test_labels_that_match_no_neuron_are_refused(read):
    text, weights = "p,1\nq,2\n", np.eye(2)
    with pytest.raises(nd.InputError, match="'p', which matches no name"):
        nd.Automaton(weights, read(text), names=["a", "b"])
    with pytest.raises(nd.InputError, match="'p' on one side"):
        nd.Automaton(pandas.DataFrame(weights, ["p", "q"], ["a", "b"]))
    with pytest.raises(nd.InputError, match="'c', which is no label"):
        nd.Automaton(pandas.DataFrame(weights, ["a", "b"], ["a", "b"]), names=["b", "c"])
    net = nd.Automaton(weights, read(text, labels=False), names=["a", "b"])
    assert net.thresholds.tolist() == [1, 2]


def workbook(path, **sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_sheets(tmp_path):
    small = [[1e-5, 2.2e-5], [4.7e-5, 1e-6]]
    path = workbook(tmp_path / "a.xlsx", about=[["Ask us"]], g=small)
    assert nd.read_table(path).values.tolist() == small
    path = workbook(tmp_path / "a.xlsx", g=small, notes=[["revision", 3]])
    with pytest.raises(nd.InputError, match='sheet = "g"'):
        nd.read_table(path)
    table = nd.read_table(path, sheet="g")
    assert table.values.tolist() == small
    assert table.findings[1] == "Left out of a.xlsx: the sheet notes."


@pytest.mark.parametrize(
    ("stored", "value"), [(b"<v />", None), (b"<v>0</v>", None), (b"<v>6</v>", 6)]
)
def test_a_formula_needs_its_value(tmp_path, stored, value):
    with (
        zipfile.ZipFile(workbook(tmp_path / "a.xlsx", g=[["=2*A2"], [3]])) as plain,
        zipfile.ZipFile(path := tmp_path / "b.xlsx", "w") as changed,
    ):
        for name in plain.namelist():
            content = plain.read(name).replace(b"<v></v>", b"<v />").replace(b"<v/>", b"<v />")
            changed.writestr(name, content.replace(b"<v />", stored))
    if value:
        assert nd.read_table(path).values.tolist() == [[value], [3]]
    else:
        with pytest.raises(nd.InputError, match="row 1, column 1 holds a formula"):
            nd.read_table(path)


def test_variables(tmp_path):
    w, path = np.array([[0, 1.5], [2, 0]]), tmp_path / "n.mat"
    io.savemat(path, {"net": {"W": w, "name": "pair", "bias": [1, 2]}, "n": 2})
    assert np.array_equal(nd.read_weights(path), w)
    assert np.array_equal(nd.read_weights(path, direction="from/to"), w.T)
    assert nd.read_table(path, variable="net.bias").values.tolist() == [[1, 2]]
    with pytest.raises(nd.InputError, match='variable = "net.W"'):
        nd.read_table(path)
    with pytest.raises(nd.InputError, match="sheet has no meaning"):
        nd.read_table(path, sheet="W")


@pytest.mark.parametrize(
    ("field", "entry", "value"),
    [
        ("real", "2.5D-02", 0.025),
        ("integer", "2.5", 2.5),
        ("real", "2,5", None),
        ("pattern", "2", None),
    ],
)
def test_matrix_market_values_are_read_whole_or_refused(tmp_path, field, entry, value):
    path = tmp_path / "w.mtx"
    path.write_text(
        f"%%MatrixMarket matrix coordinate {field} symmetric\n% D\n2 2 1\n2 1 {entry}\n"
    )
    if value:
        assert np.array(nd.read_weights(path)).tolist() == [[0, value], [value, 0]]
    else:
        with pytest.raises(nd.InputError, match="w.mtx"):
            nd.read_weights(path)


@pytest.mark.parametrize("ink", [(0, 0, 0), (255, 255, 255), (255, 255, 0), (200, 0, 0)])
@pytest.mark.parametrize("ground", [0, 255])
def test_ink_of_any_colour_on_a_clear_ground(tmp_path, ink, ground):
    glyph = np.array([[0, 1, 0], [1, 1, 1], [0, 0, 1]])
    pixels = np.where(glyph[..., None], [*ink, 255], [ground] * 3 + [0]).astype(np.uint8)
    Image.fromarray(pixels).save(tmp_path / "g.png")
    assert nd.Memory(tmp_path / "g.png").stored.tolist() == [(2 * glyph - 1).ravel().tolist()]


def shortest(distances):
    tours = itertools.permutations(range(len(distances)))
    return min(sum(distances[a][b] for a, b in zip(t, t[1:] + t[:1], strict=True)) for t in tours)


@pytest.mark.parametrize("seed", range(4))
def test_cities_as_points_or_distances(seed):
    rng = np.random.default_rng(seed)
    points, one_way = rng.uniform(0, 9, (5, 2)), rng.uniform(1, 9, (5, 5)) * (1 - np.eye(5))
    table = np.linalg.norm(points[:, None] - points, axis=2)
    frame = pandas.DataFrame(np.c_[rng.permutation(5), points, range(5)], columns=[*"nxyp"])
    for cities in points, table, np.tril(table), np.c_[range(1, 6), points], frame:
        assert nd.Tour(cities).optimum == pytest.approx(shortest(table))
    found = nd.optimise(nd.Tour(one_way), starts=200).summary()
    order = found["answer"]
    assert found["optimum"] == pytest.approx(shortest(one_way))
    assert found["best"] == pytest.approx(one_way[order, np.roll(order, -1)].sum())
    assert found["gap"] < 1e-9


def test_cities_on_the_globe():
    tour = nd.Tour(pandas.DataFrame({"Latitude": [0, 0, 90], "Longitude": [0, 90, 17]}))
    assert tour.optimum == pytest.approx(3 * 6371 * np.pi / 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_text_keeps_its_letters_wherever_they_stand(tmp_path, encoding):
    rng, path = random.Random(0), tmp_path / "t.txt"
    for padding in [0, 1, 5] * 15 + [30_000]:
        letter = rng.choice("µé°äß–" if encoding == "cp1252" else "αβΩμµéτ→")
        text = "source,target\n" + "a,b,0.125\n" * padding + f"{letter},B,{rng.randint(1, 999)}\n"
        path.write_bytes(text.encode(encoding))
        assert read_text(path, 10**7) == text


def test_a_scenario_takes_the_keys_wherever_it_takes_a_table(cli):
    workbook(
        "all.xlsx",
        w=[["a", "b"], [0, 2], [-1, 0]],
        wave=[["t", "v"], [0, 3], [9, 3]],
        rows=[["id", "x", "kind"], [7, 0.5, "p"], [8, 2.5, "q"]],
        bits=[[1, -1, 1, 1]],
    )
    wave = '{{ file = "all.xlsx", sheet = "wave", columns = "{}" }}'.format
    Path("s.toml").write_text(
        '[model]\nkind = "continuous"\nweights = { file = "all.xlsx", sheet = "w", direction = "from/to" }\n'
        f'input = {{ kind = "piecewise_linear", times = {wave("t")}, values = {wave("v")} }}\n'
        "[simulate]\nuntil = 1"
    )
    run = nd.run("s.toml", {"model.weights[0][0]": 0.5})
    assert run.model.weights.tolist() == [[0.5, -1], [2, 0]]
    assert "from row to column" in cli("run", "s.toml", "--no-report").stdout
    assert (
        "all.xlsx gave"
        in json.loads(Path("results/s/summary.json").read_text())["scenario"]["findings"][0]
    )
    trained = nd.train(nd.NearestMean(), file={"file": "all.xlsx", "sheet": "rows"}, target="kind")
    assert trained.examples.x.tolist() == [[0.5], [2.5]]
    assert "the column id" in str(trained)
    Path("s.toml").write_text(
        '[model]\nkind = "memory"\npatterns = { file = "all.xlsx", sheet = "bits" }\n[basins]'
    )
    assert nd.run("s.toml").model.stored.tolist() == [[1, -1, 1, 1]]
    Path("s.toml").write_text('[model]\nkind = "automaton"\nweights = "all.xlsx"\n[basins]')
    assert 'weights = { file = "all.xlsx", … }' in cli("run", "s.toml").stderr
