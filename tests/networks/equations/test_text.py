"""The text of a model: as people type it, and what is refused."""

import json
import random

import numpy as np
import pytest
from PIL import Image

import neurodyn as nd


@pytest.mark.parametrize(
    "text",
    [
        "x' = (2*y - x^2)/4\ny' = -y",
        "\n  # two states\r\n  x' = y/2 - x**2/4  # first\r\n\r\n  y' = -y\r\n",
        "dx/dt = f(x)/4; d(y)/dt = -y; f(u) = 2*y - u*u",
        "τ*x′ = 2·y − x²\ny’ = –y\nτ = 2 × 2",
        "4 dx/dt = 2*y\n  - x^2\ny' = (0\n - y)",
        "x' = 2^-1*y +\n -x^2*2^-2^1\ny' = -y",
        ["x' = y/2 - x^2/4", "y' = -y"],
    ],
)
def test_ways_of_writing_the_same_equations(text):
    system = nd.Equations(text).system()
    assert (system.names, list(system(0.0, np.array([3.0, 5.0])))) == (("x", "y"), [0.25, -5])


BOMB = "f0(u) = u\n" + "".join(f"f{k + 1}(u) = f{k}(u + 1) + f{k}(u - 1)\n" for k in range(35))


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("v' = -v - adapt\nadaptation' = v", {}, "line 1 .*'adapt'.*did you mean 'adaptation'"),
        ("x' = -X", {}, "did you mean 'x'"),
        ("x' = 1\nf(u) = tnah(u)", {}, "line 2 .*tnah.*'tanh'"),
        ("x' = __import__(x)", {}, "no known function"),
        ("x' = np.exp(x)", {}, "not np.exp"),
        ("x' = 2x", {}, r"2\*x"),
        ("x' = r(1 - x)", {"parameters": {"r": 1}}, r"r\*\("),
        ("x' = 0,5*x", {}, "decimal point"),
        ("x' = a\na = b + 1\nb = f(x)\nf(u) = a*u", {}, "circular.*needs"),
        ("x' = 1\nnext(y) = y", {}, "line 2 .*mixes.*line 1"),
        ("x' = 1\nx' = 2", {}, "line 2 .*again"),
        ("x'' = -x", {}, "second derivative"),
        ("x + 2*x' = 1", {}, "more than a factor"),
        ("a = 1", {}, "no state"),
        ("x' = a\na = 2", {"parameters": {"a": 1}}, "line 2 .*also under"),
        ("h' = W*h", {"parameters": {"W": np.eye(3)}, "sizes": {"h": 3}}, "line 1 .*W @ h"),
        (
            "h' = W @ h",
            {"parameters": {"W": np.eye(3)}, "sizes": {"h": 4}},
            "3x3 table by 4 values",
        ),
        ("h' = b - h", {"parameters": {"b": [1, 2]}}, "sizes = { h = 2 }"),
        ("h' = h[3]", {"sizes": {"h": 3}}, "count from 0"),
        ("h' = h\nh2 = 1", {"sizes": {"h": 3}}, "h2, whose name is taken"),
        ("x' = x/a", {"parameters": {"a": 0}}, "line 1 .*divides by zero"),
        ("x' = x + log(-1)", {}, "logarithm of -1"),
        ("x' = mod(x, 1)", {}, "only a map"),
        ("x' = delayed(x, x)", {}, "constant"),
        ("next(x) = delayed(x, 1.5)", {}, "whole number"),
        ("x' = -x", {"angles": ["x"]}, "turns by 2π"),
        ("x' = exp(sin(t))*sin(t*t)", {"period": 6.28}, "does not make the equations repeat"),
        ("x' = -x", {"noise": {"x": "x"}}, "only constants"),
        ("x' = -x\ny' = x", {"bounds": {"x": [0, 1]}}, "no pair for y"),
        ("x' = " + "(" * 5000, {}, "nests"),
        ("x' = x" + " + x" * 60_000, {}, "limit is 200,000"),
        ("h' = -h", {"sizes": {"h": [1000, 1000]}}, "limit is 20,000"),
        ("h' = sum(outer(h, h))", {"sizes": {"h": 5000}}, "too large"),
        ("x' = sum(eye(1e6))", {}, "too large"),
        (
            "x' = a400\na0 = x\n" + "".join(f"a{k + 1} = sin(a{k})\n" for k in range(400)),
            {},
            "chains more",
        ),
        (BOMB + "x' = f35(x)", {}, "too large"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_fault_is_refused_with_its_line_and_cause(text, keys, message):
    with pytest.raises(nd.InputError, match=message):
        nd.Equations(text, **keys)


PIECES = [
    *"()[]+-*/^@,:;=<>'#\n .xhWtf012",
    *(
        "**",
        ".T",
        "1e308",
        "1e-320",
        "None",
        "next(x)",
        "x' =",
        "h' =",
        "delayed(",
        "where(",
        "sum(",
    ),
    *(
        "softmax(",
        "exp(",
        "log(",
        "roll(",
        "eye(",
        "diag(",
        "max(",
        "reshape(",
        "correlate(",
        "mod(",
    ),
]


def fuzzed(seed):
    """Sound equations with a few pieces changed. They must be taken, or refused in plain words."""
    generator = random.Random(seed)
    text = "f(u) = u/(1 - exp(-u))\nq = sum(W*outer(h, h), 1)[:2]\n"
    text += "x' = f(x)^2 - delayed(h[0], 1)*(t > 1)\nh' = W @ tanh(h) - q[1]"
    for _ in range(generator.randint(1, 4)):
        at = generator.randrange(len(text))
        text = text[:at] + generator.choice(PIECES) + text[at + generator.choice([0, 0, 1, 1, 4]) :]
    try:
        return nd.Equations(text, {"W": np.eye(3)}, sizes={"h": 3}).system().size > 0
    except nd.InputError as error:
        assert str(error).endswith((".", "?")), text  # noqa: PT017
        return False


def test_damaged_text_is_taken_or_refused_and_never_crashes():
    assert {fuzzed(seed) for seed in range(1500)} == {True, False}


def test_quantities_are_signals_and_unused_parameters_are_named():
    model = nd.Equations("x' = -x\ntwice = 2*x\nold = delayed(x, 0.3)\ng = x*[1, 3]", {"spare": 1})
    run = nd.simulate(model, [1], times=[0.2, 1], signals=["twice", "old", "g"])
    expected = np.exp(-np.array([[0.2, 1], [0, 0.7], [0.2, 1], [0.2, 1]])) * [[2], [1], [1], [3]]
    assert np.array(list(run.signals.values())) == pytest.approx(expected, abs=1e-8)
    assert "do not use spare" in str(run)
    assert model.parameters.spare == 1
    with pytest.raises(nd.InputError, match="did you mean 'spare'"):
        nd.sweep(model, {"parameters.spar": [1]})


def test_parameters_come_from_files_of_every_kind(cli, tmp_path):
    np.savez("net.npz", **{"rnn.weight": np.array([[1.0, 2], [3, 4]]), "gain": 10})
    (tmp_path / "b.csv").write_text("0.5\n0.25\n")
    (tmp_path / "w.csv").write_text(",q,p\np,1,0\nq,0,0\n")
    Image.fromarray(np.array([[0, 255]], np.uint8)).save("dots.png")
    (tmp_path / "s.toml").write_text(
        """[model]
        kind = "equations"
        equations = "next(h) = gain*rnn_weight @ h + b + W @ h + dots + u"
        sizes = { h = 2 }
        start = { h = [1, 2] }
        [model.parameters]
        file = "net.npz"
        b = "b.csv"
        W = { file = "w.csv" }
        dots = "dots.png"
        u = [0, { kind = "step", start = 0, amplitude = 100 }]
        [simulate]
        until = 1"""
    )
    assert list(nd.run("s.toml")["simulate"].final) == [53.5, 209.25]
    assert cli("run", "s.toml", "--set", "model.parameters.gain=1", "--out", "o").exit_code == 0
    assert json.loads((tmp_path / "o/summary.json").read_text())["simulate"]["final"] == [
        8.5,
        110.25,
    ]
