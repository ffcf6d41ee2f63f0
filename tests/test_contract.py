"""One contract for every model, and one for every analysis of every model.

A new model needs a line in MODELS and a new analysis one in ANALYSES, or the first test fails.
"""

import copy
import json
import pickle
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import neurodyn as nd
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.model import Model
from neurodyn.core.systems.real import RealSystem
from neurodyn.core.systems.scales import scales_of
from neurodyn.files.writing import write_csv
from neurodyn.plots.views import views_of
from neurodyn.scenario import catalog
from neurodyn.scenario.output import plain
from neurodyn.solvers.batch import BatchSolver

PAIR = np.array([[0.0, 1.0], [1.0, 0.0]])
X = np.array([[-1.0, -1.0], [-0.8, -1.0], [1.0, 0.8], [1.0, 1.0]])
NETLIST = "Neuron\nV1 in 0 0.2\nR1 in u 10k\nR2 out u 10k\nC1 u 0 100n\nB1 out 0 V=tanh(4*V(u))\n.tran 1u 5m uic"
LAYERS = {"weights": [np.eye(2) * 2, np.eye(2) + 0.1 * PAIR], "biases": [np.zeros(2), np.zeros(2)]}


def well(_, x):
    return x - x**3


def halving(x):
    return x / 2 + 0.1


def saved(**keys):
    nd.save(nd.MLP(**LAYERS), "net.json")
    return catalog.resolve(catalog.MODELS["saved"])(file="net.json", **keys)


# What builds each one, and its keywords. The first word of a name is its kind in a scenario, if any.
MODELS = {
    "automaton": (nd.Automaton, {"weights": PAIR, "input_weights": np.ones((2, 1))}),
    "automaton at random": (nd.Automaton, {"weights": PAIR, "update": "random"}),
    "continuous": (nd.Continuous, {"weights": PAIR, "gain": np.array([2.0, 2.0]), "input": 0.05}),
    "continuous with noise": (nd.Continuous, {"weights": np.eye(1), "gain": 2, "noise": 0.8}),
    "continuous with delay": (nd.Continuous, {"weights": np.eye(1), "gain": 2, "delay": 0.3}),
    "continuous with a drive": (
        nd.Continuous,
        {"weights": np.eye(1), "input": nd.Sine(frequency=1)},
    ),
    "continuous that cycles": (nd.Continuous, {"weights": np.array([[2, -2], [2, 2]])}),
    "equations": (
        nd.Equations,
        {
            "equations": "x' = gain*x - x^3\ny' = sq - y\nsq = x*x",
            "parameters": {"gain": 2},
            "bounds": np.array([-3.0, 3.0]),
        },
    ),
    "equations with an angle": (
        nd.Equations,
        {"equations": "a' = gain - sin(a)", "parameters": {"gain": 2}, "angles": ["a"]},
    ),
    "equations with noise and delay": (
        nd.Equations,
        {
            "equations": "x' = gain*delayed(x, 0.2) - x^3",
            "parameters": {"gain": 1},
            "bounds": [-2, 2],
            "noise": 0.8,
        },
    ),
    "equations of a map": (
        nd.Equations,
        {
            "equations": "next(h) = W @ h/(gain + h @ h) + 0.1",
            "parameters": {"gain": 2, "W": PAIR},
            "sizes": {"h": 2},
            "bounds": [-1, 1],
        },
    ),
    "memory": (nd.Memory, {"patterns": np.array([[1, 1, 0, 0], [1, 0, 1, 0]])}),
    "quadratic": (nd.Quadratic, {"cost": -PAIR, "linear": np.array([0.5, 0.5])}),
    "maxcut": (nd.MaxCut, {"weights": PAIR}),
    "tour": (nd.Tour, {"cities": X[:3]}),
    "resistor_network": (
        nd.ResistorNetwork,
        {"resistances": np.array([[1e4]]), "capacitance": "100n", "current": "1u", "gain": 2},
    ),
    "circuit": (nd.Circuit, {"netlist": NETLIST}),
    "layer": (nd.Layer, {"weights": np.ones((1, 2))}),
    "mlp": (nd.MLP, {**LAYERS, "output_activation": "tanh", "lag": 1, "input": np.ones(2)}),
    "rbf": (nd.RBF, {"centres": X[::2]}),
    "hrbf": (nd.HyperRBF, {"centres": 2}),
    "minimum_distance": (nd.NearestMean, {}),
    "discriminant": (nd.Discriminant, {"weights": PAIR}),
    "saved": (saved, {"feedback": "delay"}),
    "Flow": (nd.Flow, {"rule": well, "size": 1, "bounds": np.array([-2.0, 2.0])}),
    "Flow in Python": (nd.Flow, {"rule": well, "size": 1, "bounds": [-2, 2], "trace": False}),
    "Map": (nd.Map, {"rule": halving, "size": 1, "bounds": np.array([-1.0, 1.0])}),
    "Board": (
        lambda weights: nd.hardware(nd.Continuous(weights, gain=2), start=0.1),
        {"weights": np.eye(1)},
    ),
}

AUTOMATA = ["automaton", "automaton at random", "memory", "quadratic", "maxcut", "tour"]
CIRCUITS = ["resistor_network", "circuit", "Board"]
CONTINUOUS = [name for name in MODELS if name.startswith("continuous")]
EQUATIONS = [name for name in MODELS if name.startswith("equations")]
REAL = [*CONTINUOUS, *EQUATIONS, "Flow in Python", *CIRCUITS, "mlp", "saved", "Flow", "Map"]
STEADY = [name for name in REAL if name != "continuous with a drive"]
NETS = ["layer", "mlp", "discriminant", "saved"]

# For `sweep` and `bifurcation`: a key of the model, and two values of it.
VARIED = dict.fromkeys([*CONTINUOUS, "resistor_network", "mlp", "memory"], ("gain", [1.5, 2.0]))
VARIED |= dict.fromkeys(EQUATIONS, ("parameters.gain", [1.5, 2.0]))


def varying(analysis, name):
    key, values = VARIED.get(name, ("gain", [1.5, 2.0]))
    if analysis == "bifurcation":
        return {"parameter": key, "range": np.array(values)}
    return {"parameters": {key: values}} if analysis == "sweep" else {}


# Keywords that keep each one brief, and the models that it takes. It must refuse all others.
ANALYSES = {
    "train": (
        {"inputs": X, "targets": np.array(["a", "a", "b", "b"])},
        ["layer", "mlp", "rbf", "hrbf", "minimum_distance"],
    ),
    "hardware": (
        {"samples": 0, "until": 2},
        [
            *AUTOMATA,
            "continuous",
            "continuous with a drive",
            "continuous that cycles",
            "resistor_network",
            "Board",
            "mlp",
            "discriminant",
            "saved",
        ],
    ),
    "predict": ({"inputs": X}, NETS),
    "truth_table": ({}, ["automaton"]),
    "simulate": ({}, AUTOMATA + REAL),
    "operating_point": ({}, CIRCUITS),
    "response": ({"frequencies": np.array([1.0, 100.0])}, ["resistor_network", "circuit"]),
    "codes": ({"source": "V1", "bits": ["out"], "values": np.array([0.0, 1.0])}, ["circuit"]),
    "basins": ({"samples": 6}, AUTOMATA + REAL),
    "attractors": ({}, AUTOMATA),
    "equilibria": ({"samples": 5}, STEADY),
    "lyapunov": ({"until": 20}, REAL),
    "poincare": ({"until": 20}, REAL),
    "escape": (
        {"trials": 5, "until": 5},
        ["continuous with noise", "equations with noise and delay"],
    ),
    "recall": ({"cues": np.array([[1, 1, 0, 0]])}, ["memory"]),
    "capacity": ({"networks": 1, "loads": np.array([0.25])}, ["memory"]),
    "optimise": ({"starts": 4, "sweeps": 20}, ["quadratic", "maxcut", "tour"]),
    "tolerance": (
        {"parts": {"R*": "5%"}, "trials": 20, "require": [{"oscillation": False}]},
        CIRCUITS,
    ),
    "bifurcation": ({"points": 2}, [name for name in VARIED if name in REAL]),
    "sweep": ({"measure": nd.simulate}, list(VARIED)),
}

# All work on a system passes through one of these.
SOLVERS = (
    "solvers.batch.BatchSolver.advance",
    "solvers.compiled.Driver.advance",
    "solvers.single.integrate._Interval.launch",
    "solvers.newton.solve",
    "core.systems.integer_core.IntegerCore.workspace",
    "learning.learners.learner.Learner.learn",
)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def built(name):
    build, keys = MODELS[name]
    return build(**copy.deepcopy(keys))


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(item)


def assert_untouched(given, original):
    for now, before in zip(arrays_in(given), arrays_in(original), strict=True):
        assert np.array_equal(now, before)
        assert now.flags.writeable


def as_json(result, folder):
    Path(folder).mkdir()
    return json.dumps(plain(result.summary(), result.key, Path(folder)), allow_nan=False)


def test_the_contract_covers_the_whole_catalog():
    assert set(catalog.MODELS) <= set(MODELS), "add the new model to MODELS"
    assert set(catalog.TABLES) == set(ANALYSES), "add the new analysis to ANALYSES"
    assert all(set(takes) <= set(MODELS) for _, takes in ANALYSES.values())


@pytest.mark.parametrize("name", MODELS)
def test_a_model_leaves_its_arrays_alone_and_can_be_copied(name):
    build, keys = MODELS[name]
    given = copy.deepcopy(keys)
    model = build(**given)
    assert isinstance(model, Model)
    assert_untouched(given, keys)
    for other in (model.replace(), pickle.loads(pickle.dumps(model))):
        assert type(other) is type(model)
        if name in AUTOMATA + REAL:
            runs = [
                nd.simulate(one, until=0.001 if name in CIRCUITS else 3) for one in (model, other)
            ]
            assert np.array_equal(runs[0].states, runs[1].states)


@pytest.mark.parametrize("name", AUTOMATA + REAL)
def test_a_run_has_the_shapes_that_its_system_states(name):
    system, run = built(name).system(), nd.simulate(built(name))
    assert system.system() is system
    assert len(set(system.names)) == system.size == len(system.usual_start())
    assert run.states.shape == (len(run.times), system.size)
    assert list(run.signals) == list(system.signals)
    assert all(column.shape == run.times.shape for column in run.signals.values())


@pytest.mark.parametrize("name", REAL)
def test_rows_and_jacobians_agree_with_single_values(name):
    system = built(name).system()
    assert isinstance(system, RealSystem)
    scales = scales_of(system)
    rows = scales.middle + scales.reach * np.random.default_rng(0).uniform(-1, 1, (3, system.size))
    assert system(0.0, rows) == pytest.approx(np.array([system(0.0, x) for x in rows]))
    nudges = 1e-5 * np.diag(scales.size)
    slopes = (system(0.0, rows[0] + nudges) - system(0.0, rows[0] - nudges)).T / (
        2e-5 * scales.size
    )
    jacobian = to_dense(system.jacobian(0.0, rows[0], scales.size))
    assert jacobian == pytest.approx(slopes, rel=1e-5, abs=1e-6 * np.abs(slopes).max())


@pytest.mark.parametrize("name", STEADY)
def test_a_batch_of_real_states_equals_its_single_runs(name):
    system = built(name).system()
    if system.delay or system.noise is not None:  # a batch has neither
        system = system.replace(delay=0.0, noise=None)
    scales = scales_of(system)
    starts = scales.middle + scales.reach * np.random.default_rng(0).uniform(
        -1, 1, (35, system.size)
    )
    until = 2 * scales.slow if system.is_flow else 3
    ends = BatchSolver(system, scales).ends(starts, until, 1e-10)
    for start, end in zip(starts[::17], ends[::17], strict=True):
        single = nd.simulate(system, start, until=until).final
        assert end == pytest.approx(single, abs=1e-7 * scales.size.max())


@pytest.mark.parametrize("name", AUTOMATA + STEADY)
def test_basins_and_single_runs_end_on_the_same_attractor(name):
    system = built(name).system()
    generator, n = np.random.default_rng(1), len(system.given_names)
    if name in AUTOMATA:  # random update would draw differently
        system = system.replace(update="sequential")
        starts = generator.choice([system.low, 1], (3, n))
    else:
        system = system if system.noise is None else system.replace(noise=None)
        starts = generator.uniform(-1, 1, (3, n))
    found = nd.basins(system, starts=starts)
    for start, label in zip(starts, found.labels, strict=True):
        run = nd.simulate(system, start)
        if name in REAL and run.destination is None:
            assert run.verdict == found.attractors[label].kind
            assert run.period == pytest.approx(found.attractors[label].period, rel=1e-6)
            continue
        end = run.attractor if name in AUTOMATA else run.destination[None]
        states = found.attractors[label].states[:, : system.size]
        assert np.unique(states, axis=0) == pytest.approx(np.unique(end, axis=0), abs=1e-6)


@pytest.mark.parametrize(
    ("analysis", "name"),
    [(analysis, name) for analysis, (_, takes) in ANALYSES.items() for name in takes],
)
def test_a_result_is_repeatable_well_formed_and_finished(analysis, name, monkeypatch):
    keys, model = ANALYSES[analysis][0] | varying(analysis, name), built(name)
    given = copy.deepcopy(keys)
    result, again = (getattr(nd, analysis)(model, **given) for _ in range(2))
    assert_untouched(given, keys)
    assert result.key == analysis
    result.finish()
    expected = as_json(again, "again")

    for solver in SOLVERS:
        monkeypatch.setattr(
            f"neurodyn.{solver}", lambda *_, **__: pytest.fail("formatting computes")
        )
    assert as_json(result, "first") == expected
    assert all(isinstance(sentence, str) and sentence for sentence in result.findings())
    assert result.findings()[0] in repr(result)
    assert len({len(row) for row in result.table()}) <= 1
    assert all(isinstance(cell, str) for row in result.table() for cell in row)
    table = catalog.TABLES[analysis]
    for file, columns in result.data().items():
        assert file in table.data
        write_csv(Path("data.csv"), columns)  # which takes only columns of one length
        assert len(columns.keys() if isinstance(columns, Mapping) else columns)
    assert all(view.caption for view in views_of(result).values())
    if name == ANALYSES[analysis][1][0]:  # once is enough, as drawing is slow
        monkeypatch.undo()
        assert all(view.draw(Figure().add_subplot()).figure for view in views_of(result).values())


@pytest.mark.parametrize("analysis", ANALYSES)
def test_any_other_model_is_refused_in_plain_words(analysis):
    keys, takes = ANALYSES[analysis]
    others = {name: built(name) for name in MODELS if name not in takes} | {"weights alone": PAIR}
    taken = []
    for name, model in others.items():
        try:
            getattr(nd, analysis)(model, **keys, **varying(analysis, name))
            taken.append(name)
        except nd.InputError as error:
            assert str(error).endswith((".", "?"))  # noqa: PT017
    assert taken == []
