"""Expressions against NumPy in value, against differences in slope, and inside their intervals."""

import numpy as np
import pytest
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.signal import correlate2d
from scipy.special import softmax

import neurodyn as nd
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.forms.intervals import IntervalForm
from neurodyn.core.systems.scales import scales_of
from neurodyn.solvers import compiled
from neurodyn.solvers.batch import BatchSolver

from .random_expressions import system

STATES = np.random.default_rng(0).uniform(-2, 2, (20, 3))


def differences(rule, x, h=1e-6):
    return np.transpose(
        [np.subtract(rule(0, x + e), rule(0, x - e)) / (2 * h) for e in h * np.eye(len(x))]
    )


@pytest.mark.parametrize("seed", range(60))
def test_random_expressions_agree_with_numpy_as_text_and_when_traced(seed):
    text, rule = system(seed, jumps=seed % 2)
    for flow in nd.Equations(text).system(), nd.Flow(rule, 3).system():
        assert flow.form, flow.notes
        assert flow(0.0, STATES) == pytest.approx(
            np.transpose(rule(0, STATES.T)), rel=1e-10, abs=1e-12
        )
        for x in STATES[:4]:
            exact = flow.jacobian(0.0, x, np.ones(3))
            assert exact == pytest.approx(differences(rule, x), rel=1e-5, abs=1e-6)
            assert to_dense(
                flow.form.linearised(x, np.zeros(0)).rate.on_x, (3, 3)
            ) == pytest.approx(exact)


@pytest.mark.parametrize("seed", range(30))
def test_intervals_hold_every_value_and_slope_and_close_in_on_them(seed):
    form, generator = nd.Equations(system(seed)[0]).system().form, np.random.default_rng(seed)
    radii = np.geomspace(1e-9, 2, len(STATES))[:, None]
    with np.errstate(all="ignore"):
        over = (equations := IntervalForm(form)).enclosure((STATES - radii, STATES + radii))
        (low, high), (middle, radius) = equations.rates(over), equations.jacobian(over)
    for _ in range(5):
        inside = STATES + radii * generator.uniform(-1, 1, STATES.shape)
        assert np.all((low <= form(0.0, inside)) & (form(0.0, inside) <= high))
        assert not np.any(np.abs([form.jacobian(0.0, x) for x in inside] - middle) > radius + 1e-13)
    assert max((high - low)[0].max(), radius[0].max()) < 1e-5


@pytest.mark.parametrize("seed", range(12))
def test_every_way_of_stepping_a_batch_agrees_with_scipy(seed, monkeypatch):
    text, rule = system(100 + seed, depth=2)
    flow = nd.Equations(text, bounds=[-2, 2]).system()
    solver, starts = BatchSolver(flow, scales_of(flow)), STATES[:3] / 2
    exact = [
        solve_ivp(rule, (0, 0.3), x, "DOP853", rtol=1e-11, atol=1e-11).y[:, -1] for x in starts
    ]
    implicit = solver.launch(starts)
    implicit.stiff[:] = True
    solver.advance(implicit, 0.3, 1e-10)
    explicit = solver.ends(starts, 0.3, 1e-10)
    monkeypatch.setattr(compiled, "_REPAYS", 0)
    monkeypatch.setattr(compiled, "_LONGEST_UNROLLED", 1000)
    assert solver.driver(1e-10).unrolled(solver.limits(0.3, 1e-10), 1)
    for ends in explicit, implicit.states, solver.ends(starts, 0.3, 1e-10):
        assert ends == pytest.approx(np.array(exact), rel=1e-6, abs=1e-6)


W, G = np.random.default_rng(1).normal(size=(2, 6, 6))
ARRAYS = {
    "W @ tanh(h) * (G.T @ h)": lambda h: W @ np.tanh(h) * (G.T @ h),
    "h @ W / (1 + h @ h)": lambda h: h @ W / (1 + h @ h),
    "S @ h^2 - sum(h) + mean(h)": lambda h: np.triu(W) @ h**2 - h.sum() + h.mean(),
    "softmax(400*W @ h)": lambda h: softmax(400 * W @ h),
    "sum(W*sin(h[None, :] - h[:, None]), 1)": lambda h: np.sum(W * np.sin(h - h[:, None]), 1),
    "concatenate(h[3:], h1*h[:2], h[-1])": lambda h: [*h[3:], *h[0] * h[:2], h[-1]],
    "roll(h, 1)*max(h) + min(h, 0, 0.1*arange(6))": lambda h: (
        np.roll(h, 1) * h.max() + h.clip(max=0)
    ),
    "(outer(h, h) + diag(h)) @ W[:, 0]/norm(h)": lambda h: (
        (np.outer(h, h) + np.diag(h)) @ W[:, 0] / np.linalg.norm(h)
    ),
    "flatten(correlate(reshape(h, 2, 3), W[:3, :3]))": lambda h: correlate2d(
        h.reshape(2, 3), W[:3, :3], "same"
    ).ravel(),
}


@pytest.mark.parametrize("text", ARRAYS)
def test_arrays_mean_what_they_do_in_numpy(text):
    parameters = {"W": W, "G": G, "S": sparse.csr_array(np.triu(W))}
    flow, h = nd.Equations(f"h' = {text}", parameters, sizes={"h": 6}).system(), STATES[:2].ravel()
    assert flow(0.0, h) == pytest.approx(ARRAYS[text](h), abs=1e-11)


def test_a_large_sparse_system_has_its_exact_jacobian():
    flow = nd.Equations(
        "x' = (roll(x, -1) - roll(x, 2))*roll(x, 1) - x + 8", sizes={"x": 300}
    ).system()
    x = np.random.default_rng(0).normal(size=300)
    jacobian = flow.jacobian(0.0, x, np.ones(300))
    assert sparse.issparse(jacobian)
    assert jacobian.toarray() == pytest.approx(differences(flow, x), abs=1e-7)


@pytest.mark.parametrize(
    ("ratio", "at", "value", "slope"),
    [
        ("0.1*(x + 40)/(1 - exp(-(x + 40)/10))", -40, 1, 0.05),
        ("(2.5 - 0.1*x)/(exp(2.5 - 0.1*x) - 1)", 25, 1, 0.05),
        ("1/(1 - exp(-x))*x*(2 - exp(-x))", 0, 1, 1.5),
        ("(exp(x) - 1)/x", 0, 1, 0.5),
        ("sin(x)/x + x", 0, 1, 1),
        ("(x^2 - 1)/(x - 1)", 1, 2, 1),
        ("x/tanh(x)", 0, 1, 0),
    ],
)
def test_a_ratio_has_its_limit_where_it_is_zero_over_zero(ratio, at, value, slope):
    model = nd.Equations(f"x' = 1\ny' = {ratio}", bounds=[-50, 50])
    for x in np.array([[at, 0.0], [at + 1e-13 * ("^" not in ratio), 0.0]]):
        assert model.system()(0.0, x)[1] == pytest.approx(value, abs=1e-8)
        assert model.system().jacobian(0.0, x, np.ones(2))[1, 0] == pytest.approx(slope, abs=1e-5)
    single = nd.simulate(model, [at, 0], until=1e-3).final
    batch = BatchSolver(model.system(), scales_of(model.system())).ends(
        np.array([[at, 0.0]]), 1e-3, 1e-9
    )
    assert [single[1], batch[0, 1]] == pytest.approx([1e-3 * value + 5e-7 * slope] * 2, abs=1e-7)


def test_a_side_that_is_not_chosen_may_be_undefined():
    model = nd.Equations("x' = -1\ny' = where(x > 0, sqrt(x), x)\nunused = log(x)")
    run = nd.simulate(model, [1, 0], times=[2])
    assert run["y"] == pytest.approx([2 / 3 - 0.5], abs=1e-6)
    assert np.isnan(run["unused"]).all()
