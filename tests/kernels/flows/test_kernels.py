"""The compiled path against NumPy and SciPy."""

import os
import signal
import threading

import numpy as np
import pytest
from scipy import sparse
from scipy.integrate import solve_ivp

import neurodyn as nd
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.operations import OPERATIONS
from neurodyn.core.systems.scales import Scales
from neurodyn.solvers.batch import FAILED, BatchSolver


def solver(system):
    n = system.size
    return BatchSolver(system, Scales(np.tile([-1.0, 1.0], (n, 1)), np.ones(n), 1.0, 1.0))


@pytest.mark.parametrize("name", [k for k, kind in OPERATIONS.items() if not kind.by_partner])
def test_vector_activations_match_numpy(name):
    sizes = np.concatenate([np.geomspace(1e-200, 25, 400), np.linspace(0.01, 8, 2000)])
    z = (
        sizes[sizes > 1e-10]
        if OPERATIONS[name].least == 0
        else np.concatenate([sizes, -sizes, [0.0]])
    )
    z = z[z > OPERATIONS[name].least + 1e-3] if name == "log1p" else z
    form = Form(Affine(np.zeros(1), np.ones(1)), (name,), Affine(np.zeros(1), on_a=np.ones(1)))
    runner = solver(nd.Map(form))
    assert runner.ends(z[:, None], 1, 1e-6)[:, 0] == pytest.approx(
        OPERATIONS[name].value(z), rel=2e-14, abs=1e-300
    )
    batch = runner.launch(np.array([[np.nan]]))
    runner.advance(batch, 1, 1e-6)
    assert batch.status[0] == FAILED


@pytest.mark.parametrize("stiff", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_batches_match_scipy_for_any_structure(seed, stiff):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(1, 8, 2)

    def block(height, width):
        dense = rng.normal(size=(height, width)) * (rng.random((height, width)) < 0.7)
        return [dense, sparse.csr_array(dense), dense, None][rng.integers(4)]

    kinds = tuple(rng.choice(["tanh", "bipolar", "unipolar", "arctan", "clip", "relu"], m))
    drive = Affine(rng.normal(size=m), block(m, n), np.tril(rng.normal(size=(m, m)), -1))
    leak = -rng.uniform(1, 3, n) if seed % 2 else rng.normal(size=(n, n)) / 3 - 2 * np.eye(n)
    flow = nd.Flow(Form(drive, kinds, Affine(rng.normal(size=n), leak, block(n, m))))
    starts, runner = rng.uniform(-1, 1, (70, n)), solver(flow)
    batch = runner.launch(starts)
    batch.stiff[:] = stiff
    runner.advance(batch, 2.0, 1e-10)
    for start, end in zip(starts[::23], batch.states[::23], strict=True):
        exact = solve_ivp(flow, (0, 2), start, "DOP853", rtol=1e-12, atol=1e-12).y[:, -1]
        assert end == pytest.approx(exact, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize(("stiff", "order"), [(False, 5), (True, 4)])
def test_each_method_has_its_order(stiff, order):
    flow = nd.Continuous([[0.5, -2], [1.5, 0.3]], "arctan").system()
    runner, errors, steps = solver(flow), [], [0.04, 0.02]
    for h in steps:
        batch = runner.launch(np.array([[0.3, 0.8]]))
        batch.stiff[:], batch.step[:] = stiff, h
        runner.advance(batch, h, 1.0)
        exact = solve_ivp(flow, (0, h), [0.3, 0.8], "DOP853", rtol=1e-13, atol=1e-15).y[:, -1]
        errors.append(np.linalg.norm(batch.states[0] - exact))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order + 1, abs=0.3)


def test_results_do_not_depend_on_the_thread_count(monkeypatch):
    w = np.random.default_rng(0).normal(size=(40, 40))
    models = [nd.Continuous((w + w.T)[:6, :6]), nd.Automaton(w + w.T, update="random")]
    results = []
    for threads in "1", "5":
        monkeypatch.setenv("NEURODYN_THREADS", threads)
        found = [nd.basins(model, samples=700, until=2000) for model in models]
        results.append([(f.labels.tobytes(), f.settling_times.tobytes()) for f in found])
    assert results[0] == results[1]


def test_an_interrupt_stops_the_kernels():
    runner = solver(nd.Continuous([[0, 0, -1], [-1, 0, 0], [0, -1, 0]], gain=3).system())
    batch = runner.launch(np.full((1, 3), [0.1, 0, 0]))
    runner.advance(batch, 1.0, 1e-6)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        runner.advance(batch, 1e15, 1e-6, steps=2**52)
    for thread in threading.enumerate():
        if thread.name.startswith("neurodyn"):
            thread.join(60)
            assert not thread.is_alive()
