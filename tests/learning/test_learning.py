"""Learning rules, backpropagation and radial nets against worked examples and other methods."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import linalg
from scipy.interpolate import RBFInterpolator
from scipy.stats import qmc
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

import neurodyn as nd
from neurodyn.bundled import bundled_folder
from neurodyn.learning.learners.hyper import RadialParameters
from neurodyn.learning.learners.multilayer import Shape
from neurodyn.learning.learners.radial import _leave_one_out

CORNERS, XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, 1, 1, -1]
X, D = [[1, -2, 0, -1], [0, 1.5, -0.5, -1], [-1, 1, 0.5, -1]], [-1, -1, 1]
ONCE = {"epochs": 1, "shuffle": False}


def differences(function, point):
    return np.array(
        [(function(point + h) - function(point - h)) / 2e-6 for h in 1e-6 * np.eye(len(point))]
    )


@pytest.mark.parametrize(
    ("rule", "inputs", "targets", "rate", "result"),
    [
        (
            "hebb",
            [[1, -2, 1.5, 0], [1, -0.5, -2, -1.5], [0, 1, -1, 1.5]],
            None,
            1,
            [1, -3.5, 4.5, 0.5],
        ),
        ("perceptron", X, D, 0.1, [0.6, -0.4, 0.1, 0.5]),
        ("delta", X, D, 0.1, [0.94737155, -0.92963027, 0.01608141, 0.50464886]),
        ("correlation", X, D, 1, [-1, 0.5, 1, 1.5]),
        ("widrow_hoff", X[:1], D[:1], 0.1, [0.65, -0.3, 0, 0.85]),
    ],
)
def test_worked_examples(rule, inputs, targets, rate, result):
    layer = nd.Layer(rule=rule, weights=[[1, -1, 0, 0.5]], fit_bias=False)
    trained = nd.train(layer, inputs, targets, rate=rate, **ONCE)
    assert trained.net.weights[0][0] == pytest.approx(result, abs=1e-8)
    assert trained.fit.history[0] + sum(s.change for s in trained.fit.steps) == pytest.approx(
        trained.net.weights[0]
    )


@pytest.mark.parametrize(
    "rule",
    ["hebb", "perceptron", "delta", "widrow_hoff", "correlation", "winner_take_all", "outstar"],
)
def test_small_steps_approach_the_rule_in_continuous_time(rule):
    rng = np.random.default_rng(0)
    x, d = (
        rng.normal(size=(4, 3)),
        None if rule in ("hebb", "winner_take_all") else rng.uniform(-1, 1, (4, 2)),
    )
    layer = nd.Layer(rule=rule, units=2, activation="tanh")
    steps, flow = (
        nd.train(layer, x, d, rate=1e-3, method=m, **ONCE).fit.history
        for m in ("incremental", "continuous")
    )
    assert steps[-1] - steps[0] == pytest.approx(
        flow[-1] - flow[0], abs=0.01 * np.abs(flow[-1] - flow[0]).max()
    )


def test_saturating_hebb_outstar_and_a_kohonen_chain():
    assert np.abs(nd.train(nd.Layer(rule="hebb", limit=2), X, epochs=50).net.weights[0]).max() == 2
    stars = nd.train(nd.Layer(rule="outstar"), np.eye(2), [[1, 2, 3], [4, 5, 6]])
    assert pytest.approx(np.array([[1, 2, 3], [4, 5, 6]]), abs=1e-4) == stars.net.weights[0].T
    angles = np.linspace(0.2, 2.8, 100)
    chain = nd.train(
        nd.Layer(rule="winner_take_all", units=6, neighbourhood=3),
        np.c_[np.cos(angles), np.sin(angles)],
    )
    assert len(set(np.sign(np.diff(np.arctan2(*chain.net.weights[0].T[::-1]))))) == 1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"correction": "fractional", "fraction": 0.2},
        {"correction": "fractional", "fraction": 1},
        {"correction": "absolute"},
        {"activation": "step"},
        {"rule": "linear_machine"},
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_perceptrons_converge_to_a_true_separation(options, seed):
    x = np.random.default_rng(seed).normal(size=(60, 3))
    x = x[np.abs(x @ [1, -2, 1] - 0.5) > 0.3]
    labels = np.where(x @ [1, -2, 1] > 0.5, "yes", "no")
    trained = nd.train(nd.Layer(**options), x, labels, folds=0)
    assert trained.converged
    assert nd.predict(trained, x).outputs.tolist() == labels.tolist()


def test_distributed_coding_uses_two_units_for_four_classes():
    trained = nd.train(nd.Layer(coding="distributed"), CORNERS, list("abcd"))
    assert trained.net.weights[0].shape == (2, 2)
    assert trained.net.predict(CORNERS).tolist() == list("abcd")


def test_104_of_the_256_functions_of_three_bits_are_separable():
    cube = list(product((0, 1), repeat=3))
    verdicts = [nd.separable(cube, labels).separable for labels in product((0, 1), repeat=8)]
    assert (verdicts.count(True), verdicts.count(False)) == (104, 152)
    assert nd.separable([[0.1, 0.1], [0.2, 0.2], [0.3, 0.3]], [0, 1, 0]).separable is False
    assert nd.separable(CORNERS, XOR, features=lambda x: np.c_[x, x.prod(axis=1)]).separable
    assert nd.separable([[0], [1], [2]], list("abc")).separable
    assert "no single layer can succeed" in str(nd.train(nd.Layer(), CORNERS, XOR))


def test_classifiers_without_iteration_and_nets_set_by_hand():
    x, y = datasets.load_iris(return_X_y=True)
    assert np.array_equal(
        nd.MinimumDistance().fit(x, y).predict(x), NearestCentroid().fit(x, y).predict(x)
    )
    line = nd.Discriminant([[-2, 1]], [2], ["b", "a"])
    assert nd.predict(line, [[0, 0], [2, 0], [1.1, 0.2]]).outputs.tolist() == ["a", "b", None]
    assert nd.run("xor_by_hand")["predict"].outputs.ravel().tolist() == XOR
    assert nd.run("committee")["predict"].outputs.ravel().tolist() == [1, 1, -1, -1, -1]


@pytest.mark.parametrize(
    "activation", ["tanh", "bipolar", "unipolar", "arctan", "relu", "clip", "linear"]
)
@pytest.mark.parametrize("count", [5, 8])  # the kernel takes patterns in pairs
def test_backpropagation_gradients_and_the_kernel(activation, count):
    rng, sizes = np.random.default_rng(1), (3, 37, 4, 2)
    shape, x, d = (
        Shape(sizes, (activation,) * 3, 1.3),
        rng.normal(size=(count, 3)),
        rng.random((count, 2)),
    )
    start = 0.2 * rng.normal(size=4 * 37 + 38 * 4 + 10)
    assert shape.loss(start, x, d, 0.3)[2] == pytest.approx(
        differences(lambda w: shape.loss(w, x, d, 0.3)[1], start), abs=1e-6
    )
    layers = shape.layers(start)
    net = nd.MLP(
        weights=[w[:, :-1] for w in layers],
        biases=[w[:, -1] for w in layers],
        activation=activation,
        output_activation=activation,
        gain=1.3,
    )
    for method, batches in (
        ("incremental", np.arange(count)[:, None]),
        ("cumulative", [np.arange(count)]),
    ):
        w, velocity = start.copy(), 0
        for rows in [*batches] * 4:
            velocity = (
                0.5 * velocity - 0.01 * shape.loss(w, x[rows], d[rows], 0.3 * len(rows) / count)[2]
            )
            w += velocity
        trained = nd.train(
            net, x, d, method=method, rate=0.01, momentum=0.5, ridge=0.3, epochs=4, shuffle=False
        )
        for ours, wanted in zip(trained.net.weights, shape.layers(w), strict=True):
            assert ours == pytest.approx(wanted[:, :-1], abs=1e-12)


@pytest.mark.parametrize("basis", ["gaussian", "multiquadric", "inverse_multiquadric"])
@pytest.mark.parametrize("metric", [(3,), (3, 2), (3, 2, 2)])
def test_hyper_radial_gradients(basis, metric):
    rng, units = np.random.default_rng(2), RadialParameters(((3, 2), metric, (2, 3), (2,)), basis)
    x, d, point = (
        rng.normal(size=(6, 2)),
        rng.normal(size=(6, 2)),
        rng.normal(size=14 + np.prod(metric)),
    )
    assert units.loss(point, x, d)[1] == pytest.approx(
        differences(lambda p: units.loss(p, x, d)[0], point), abs=1e-6
    )


@pytest.mark.parametrize("method", ["incremental", "cumulative", "cg", "bfgs", "lbfgs"])
def test_every_method_learns_xor(method):
    trained = nd.train(
        nd.MLP(hidden=4), CORNERS, XOR, method=method, max_error=1e-3, epochs=20000, restarts=3
    )
    assert trained.fit.status == "reached"
    assert trained.net.predict(CORNERS).ravel() == pytest.approx(XOR, abs=0.06)


def test_failure_is_never_success():
    for model in nd.MLP(hidden=3), nd.Layer(rule="widrow_hoff"):
        assert nd.train(model, CORNERS, XOR, rate=50).fit.status == "diverged"
    assert nd.train(nd.MLP(hidden=3), CORNERS, XOR, epochs=2).fit.status == "out_of_epochs"
    assert not nd.train(nd.MLP(hidden=1), CORNERS, XOR, max_error=0.01).converged
    with pytest.warns(ConvergenceWarning):
        nd.Perceptron().fit(CORNERS, XOR)


def test_early_stopping_keeps_the_best_held_out_weights():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(60, 5)), rng.normal(size=60)
    trained = nd.train(nd.MLP(), x, noise, validation=0.3, ridge=0, folds=0)
    assert trained.fit.status == "stopped_early"
    assert np.std(trained.net.predict(x)) < 0.7  # it has not learnt the noise by heart
    assert nd.train(nd.RBF(centres="all"), x, noise, ridge=0).score < 0.1


def test_exact_interpolation_is_scipys():
    x, probes = (
        qmc.Halton(2, scramble=False).random(82)[1:],
        np.random.default_rng(0).random((50, 2)),
    )
    y = np.sin(5 * x[:, 0]) * x[:, 1]
    ours = nd.RBFRegressor(centres="all", width=1 / (6 * np.sqrt(2)), ridge=0, fit_bias=False).fit(
        x, y
    )
    theirs = RBFInterpolator(x, y, kernel="gaussian", epsilon=6, degree=-1)
    assert ours.predict(probes) == pytest.approx(theirs(probes), abs=1e-10)
    for basis in "gaussian", "multiquadric", "inverse_multiquadric":
        assert nd.RBFRegressor(centres="all", ridge=0, basis=basis).fit(x, y).predict(
            x
        ) == pytest.approx(y, abs=1e-6)


def test_leave_one_out_in_closed_form_is_the_real_thing():
    rng = np.random.default_rng(0)
    design, y, total = rng.normal(size=(12, 4)), rng.normal(size=(12, 1)), 0
    for i in range(12):
        a, b = np.c_[np.ones(11), np.delete(design, i, 0)], np.delete(y, i, 0)
        total += (
            np.r_[1, design[i]] @ np.linalg.solve(a.T @ a + np.diag([0, 2, 2, 2, 2]), a.T @ b)
            - y[i]
        ) ** 2
    assert _leave_one_out(design, y, 2.0, True)[0] == pytest.approx(total[0])


@pytest.mark.parametrize(
    "model",
    [
        nd.RBF(),
        nd.RBF(width="nearest", placement="random"),
        nd.MLP(hidden=8),
        nd.HyperRBF(centres=4),
    ],
)
def test_awkward_data_is_ordinary(model):
    x = np.random.default_rng(0).uniform(-1, 1, (60, 2))
    x, y = np.vstack([x, x[:20]]), np.tanh(np.vstack([x, x[:20]]) @ [1, -1])
    awkward = np.c_[1e-9 * x[:, 0], 1e9 + 1e4 * x[:, 1], np.full(80, 7.0)]
    assert nd.train(model, awkward, 1e6 * y, folds=3).score > 0.97


@pytest.mark.parametrize(
    ("name", "floor"),
    [("iris", 0.9467), ("wine", 0.9613), ("breast_cancer", 0.9466), ("digits", 0.9488)],
)
@pytest.mark.slow
def test_default_accuracy(name, floor):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    for model in [nd.RBF()] + [nd.MLP()] * (name != "digits"):
        assert nd.train(model, x, y, task="classify").score >= floor


@pytest.mark.parametrize("model", [nd.MLP(), nd.RBF()])
def test_defaults_solve_the_two_spirals(model):
    trained = nd.train(
        model, file=bundled_folder("scenarios") / "spirals.csv", target="arm", folds=0
    )
    assert np.array_equal(trained.net.predict(trained.examples.x), trained.examples.y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        *(nd.Perceptron(), nd.LinearMachine(), nd.MinimumDistance()),
        *(cls(epochs=60) for cls in (nd.MLPClassifier, nd.MLPRegressor)),
        *(nd.RBFClassifier(), nd.RBFRegressor()),
        *(cls(epochs=10) for cls in (nd.HyperRBFClassifier, nd.HyperRBFRegressor)),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_frames_text_labels_and_grid_search():
    frame = pd.read_csv(bundled_folder("scenarios") / "three_classes.csv")
    search = GridSearchCV(
        make_pipeline(nd.RBFClassifier()), {"rbfclassifier__centres": [1, 9]}, cv=3
    )
    assert search.fit(frame[["length", "width"]], frame["kind"]).best_params_ == {
        "rbfclassifier__centres": 9
    }
    frame.loc[4, "width"] = np.nan
    with pytest.raises(nd.InputError, match=r"row 5, column 2 \(width\)"):
        nd.MLPClassifier().fit(frame[["length", "width"]], frame["kind"])


@pytest.mark.parametrize(
    "model",
    [
        nd.MLP(hidden=[3, 2], gain=2),
        nd.RBF(centres=5, basis="multiquadric"),
        nd.HyperRBF(centres=2),
    ],
)
def test_a_trained_net_is_a_core_system_and_saves_exactly(model, tmp_path):
    x = np.random.default_rng(0).normal(5, 2, (25, 2))
    trained = nd.train(model, x, np.sin(x / 3))
    outputs = trained.net.predict(x)
    assert trained.system()(x) == pytest.approx(outputs, abs=1e-8)
    assert nd.simulate(nd.feedback(trained), x[0], until=1).final == pytest.approx(
        outputs[0], abs=1e-8
    )
    run = nd.simulate(nd.lagged(trained, x[0], tau=0.1), until=4)
    assert run.final[-2:] == pytest.approx(outputs[0], abs=1e-6)
    assert 0.1 < run.settling_time < 1
    nd.save(trained, path := tmp_path / "net.json")
    assert np.array_equal(nd.load(path).predict(x), outputs)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(nd.InputError, match="upgrade"):
        nd.load(path)


def test_a_net_fed_back_forecasts_and_has_the_series_attractor():
    series = [0.2]
    for _ in range(60):
        series.append(3.5 * series[-1] * (1 - series[-1]))
    trained = nd.train(nd.RBF(feedback="delay"), series, lags=1)
    assert nd.basins(trained, samples=50).attractors[0].period == 4
    ours, persistence = nd.run("forecast")["train"].forecast
    assert np.all(ours[:5] < 0.05 * persistence[:5])
    points = nd.run("auto_associator")["basins"].attractors.members()
    assert sorted(points.round(6).tolist()) == [[-1, -1], [0.1, 1], [1, -0.6]]


@pytest.mark.parametrize("topology", ["passive", "opamp"])
def test_the_circuit_of_a_net_answers_like_the_net(topology):
    x = np.random.default_rng(0).normal(5, 2, (40, 2))
    trained = nd.train(nd.MLP(hidden=3), x, 100 * np.sin(x[:, 0] / 3) + x[:, 1], folds=2)
    assert nd.hardware(trained, topology=topology).predict(x) == pytest.approx(
        trained.net.predict(x), abs=1e-3
    )
    coarse = nd.hardware(trained, topology=topology, levels=3).scores
    assert coarse["score"] < coarse["model_score"] - 0.01


def test_a_saved_model_is_a_scenarios_model(cli, tmp_path):
    assert (
        cli(
            "run", "tilted_units", "--out", "out", "--no-report", "--set", "train.folds=0"
        ).exit_code
        == 0
    )
    (tmp_path / "s.toml").write_text(
        '[model]\nkind = "saved"\nfile = "out/model.json"\n[predict]\ninputs = [[1.5, -1.2]]'
    )
    assert nd.run("s.toml")["predict"].outputs.tolist() == ["birch"]


def test_targets_out_of_reach_and_a_target_among_the_inputs_are_refused():
    for model in nd.Layer(rule="delta"), nd.MLP(output_activation="tanh"):
        with pytest.raises(nd.InputError, match="hold 300"):
            nd.train(model, CORNERS, [0, 300, 1, 1])
    with pytest.raises(nd.InputError, match="holds the target"):
        nd.train(
            nd.RBF(),
            file=bundled_folder("scenarios") / "noisy_sine.csv",
            target="y",
            columns=["x", "y"],
        )


@pytest.mark.parametrize("sizes", [(3, 2), (40, 33, 2), (2, 5, 70, 35)])
@pytest.mark.parametrize(("rows", "momentum", "ridge"), [(19, 0.5, 0.3), (20, 0.0, 0.0)])
def test_long_runs_of_patterns_match_plain_gradient_steps(sizes, rows, momentum, ridge):
    rng, shape = np.random.default_rng(rows), Shape(sizes, ("tanh",) * (len(sizes) - 1), 1.0)
    x, d = rng.normal(size=(rows, sizes[0])), rng.random((rows, sizes[-1]))
    w = 0.2 * rng.normal(size=np.dot(np.add(sizes[:-1], 1), sizes[1:]))
    layers, velocity = shape.layers(w), 0
    net = nd.MLP(
        weights=[a[:, :-1] for a in layers],
        biases=[a[:, -1] for a in layers],
        output_activation="tanh",
    )
    for k in [*range(rows)] * 2:
        velocity = momentum * velocity - 0.01 * shape.loss(w, x[[k]], d[[k]], ridge / rows)[2]
        w = w + velocity
    options = {"rate": 0.01, "momentum": momentum, "ridge": ridge, "epochs": 2, "shuffle": False}
    trained = nd.train(net, x, d, method="incremental", **options).net
    for weights, biases, wanted in zip(
        trained.weights, trained.biases, shape.layers(w), strict=True
    ):
        assert np.column_stack([weights, biases]) == pytest.approx(wanted, abs=1e-12)


def test_a_large_interpolation_is_factored_on_one_thread(monkeypatch):
    threads, factor = set(), linalg.cho_factor

    def watched(*arguments, **options):
        threads.update(p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas")
        return factor(*arguments, **options)

    monkeypatch.setattr(linalg, "cho_factor", watched)
    monkeypatch.setattr("neurodyn.learning.learners.radial._MOST_THREADED", 2000)
    x = np.random.default_rng(0).random((2001, 3))
    nd.RBFRegressor(centres="all", width=0.05, ridge=0).fit(x, x[:, 0])
    assert threads == {1}


def test_decay_divides_the_rate_epoch_by_epoch():
    """Widrow–Hoff on the one pattern x = 1 shrinks the error by 1 − rate in each."""
    layer = nd.Layer(rule="widrow_hoff", weights=[[0.0]], fit_bias=False)
    found = nd.train(layer, [[1.0]], [1.0], rate=0.5, decay=2, epochs=4)
    left = np.prod(1 - 0.5 / (1 + 2 * np.arange(4)))
    assert found.net.weights[0][0, 0] == pytest.approx(1 - left)


@pytest.mark.parametrize(("metric", "exact_for"), [("scalar", 1), ("diagonal", 2), ("full", 3)])
def test_a_metric_learns_exactly_the_bumps_that_it_can_shape(metric, exact_for):
    x = np.random.default_rng(0).uniform(-2, 2, (200, 2))
    shapes = np.eye(2), np.diag([2.0, 0.7]), np.array([[1.5, 1.0], [0.0, 0.7]])
    model = nd.RBF(centres=[[0.1, 0.1]], width=1.0, placement="gradient", metric=metric)
    for k, q in enumerate(shapes):
        bump = np.exp(-0.5 * np.sum((x @ q.T) ** 2, axis=1))
        net = nd.train(model, x, bump, ridge=0, folds=0).net
        [learnt] = net.metrics
        assert np.allclose(learnt.T @ learnt, q.T @ q, atol=1e-3) == (k < exact_for)


def test_a_forecast_reaches_its_horizon_beside_persistence():
    """On a ramp, the guess that nothing changes is wrong by the number of steps."""
    found = nd.train(nd.MLP(hidden=[]), np.arange(120.0), lags=2, horizon=7, ridge=0)
    ours, persistence = found.forecast
    assert persistence == pytest.approx(np.arange(1, 8))
    assert ours == pytest.approx(0, abs=1e-3)
