"""Equations and traced rules beside heyoka, the built-in networks, NumPy and jitcdde."""

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import neurodyn as nd
from benchmarks.flows import GAIN, memory
from benchmarks.harness import Missing, Timed, race, timed
from neurodyn.core.checks import Array
from neurodyn.core.resources import thread_count

SIDE, BATCH = 512, 32
SETTLED = 40.0  # by when nearly every start of the double well is within 0.02 of its end
WELLS = {
    "text": lambda: nd.Equations("x' = v; v' = x - x^3 - 0.25*v", bounds=[-2, 2]),
    "a Python rule": lambda: nd.Flow(
        lambda t, x: [x[1], x[0] - x[0] ** 3 - 0.25 * x[1]], 2, bounds=[-2, 2]
    ),
}


def heyoka_batches(starts: Array) -> Callable[[], Array]:
    try:
        import heyoka
    except ImportError:
        raise Missing("heyoka; pip install --only-binary=:all: heyoka") from None
    x, v = heyoka.make_vars("x", "v")
    rule, threads = [(x, v), (v, x - x * x * x - 0.25 * v)], thread_count()
    first = heyoka.taylor_adaptive_batch(rule, np.zeros((2, BATCH)), tol=1e-6, fast_math=True)
    solvers, columns = [copy.copy(first) for _ in range(threads)], starts.T.copy()

    def integrate() -> Array:
        ends = np.empty_like(columns)

        def work(k: int) -> None:
            for i in range(BATCH * k, len(starts), BATCH * threads):
                solvers[k].set_time(0.0)
                solvers[k].state[:] = columns[:, i : i + BATCH]
                solvers[k].propagate_until(SETTLED)
                ends[:, i : i + BATCH] = solvers[k].state

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, range(threads)))
        return ends.T

    return integrate


def double_well(written: str) -> None:
    def ours() -> nd.Basins:
        return nd.basins(WELLS[written](), grid=SIDE)

    def compare(found: nd.Basins, ends: Array) -> str:
        same = np.count_nonzero(found.attractors.members()[found.labels, 0] * ends[:, 0] > 0)
        assert found.undecided == 0
        assert same >= 0.999 * len(ends)
        return f"{same:,} of {len(ends):,} starts"

    job = f"Basins of a double well, {SIDE}² starts, as {written}"
    race(job, ours, "heyoka", heyoka_batches(ours().starts), compare, 2)


def written_network(n: int, count: int) -> None:
    weights, starts = memory(n, count)

    def ours() -> nd.Basins:
        model = nd.Equations(
            "x' = -x + W @ tanh(gain*x)", {"W": weights, "gain": GAIN}, sizes={"x": n}
        )
        return nd.basins(model, starts=starts)

    def built_in() -> nd.Basins:
        return nd.basins(nd.Continuous(weights, gain=GAIN), starts=starts)

    def compare(mine: nd.Basins, theirs: nd.Basins) -> str:
        assert np.array_equal(mine.labels, theirs.labels)
        return "every label equal"

    race(
        f"Basins, {count:,} starts, {n} neurons as equations",
        ours,
        "built in",
        built_in,
        compare,
        0.83,
        9,
    )


def lorenz() -> None:
    def ours() -> Array:
        model = nd.Equations(
            "x' = 10*(y - x); y' = x*(28 - z) - y; z' = x*y - 8/3*z", bounds=[-50, 50]
        )
        return nd.lyapunov(model, [1, 1, 1], until=5000).exponents

    def compare(exponents: Array, published: Array) -> str:
        assert np.abs(exponents - published).max() < 0.02
        return ", ".join(f"{value:.3f}" for value in exponents)

    allowed = partial(Timed, 1.0, np.array([0.9056, 0, -14.5723]))
    race("Lorenz's spectrum over a time of 5,000", ours, "the time allowed", allowed, compare, 1)


def first_passages(trials: int = 20_000, noise: float = 0.5, step: float = 0.005) -> None:
    """The peer is Euler and Maruyama's method, which drops the trials that have arrived."""

    def ours() -> Array:
        model = nd.Equations("x' = x - x^3", noise=noise)
        return nd.escape(model, [-1], thresholds={"x": 0.5}, trials=trials).times[0]

    def numpy_batch() -> Array:
        generator, x, arrivals = np.random.default_rng(0), np.full(trials, -1.0), []
        while len(x):
            x += step * (x - x * x * x) + noise * step**0.5 * generator.standard_normal(len(x))
            arrivals.append(np.count_nonzero(arrived := x >= 0.5))
            x = x[~arrived] if arrivals[-1] else x
        return np.repeat(step * np.arange(1, len(arrivals) + 1), arrivals)

    def compare(mine: Array, theirs: Array) -> str:
        assert abs(mine.mean() / theirs.mean() - 1) < 0.04
        return f"mean times {mine.mean():.1f} and {theirs.mean():.1f}"

    race(
        f"First passages of a double well, {trials:,} trials",
        ours,
        "NumPy",
        numpy_batch,
        compare,
        5,
        3,
    )


def mackey_glass(until: float = 1e6) -> None:
    """jitcdde gets the loosest tolerance at which it is within 1e-6 at time 200, as we promise to be."""
    try:
        from jitcdde import jitcdde, t, y
    except ImportError:
        raise Missing("jitcdde; pip install jitcdde sympy") from None
    times = np.union1d([200], np.linspace(0, until, 2501)[1:])

    def ours() -> Array:
        model = nd.Equations("past = delayed(x, 17); x' = 0.2*past/(1 + past^10) - 0.1*x")
        return nd.simulate(model, [1.2], times=times)["x"]

    def peer() -> Timed:
        solver = jitcdde(
            [0.2 * y(0, t - 17) / (1 + y(0, t - 17) ** 10) - 0.1 * y(0)], verbose=False
        )
        solver.constant_past([1.2])
        solver.compile_C()
        solver.set_integration_parameters(atol=1e-7, rtol=1e-7)
        solver.adjust_diff()
        return timed(lambda: np.ravel([solver.integrate(time) for time in times]))

    def compare(mine: Array, theirs: Array) -> str:
        assert abs(mine[0] - theirs[0]) < 2e-6
        assert abs(mine.std() - theirs.std()) < 0.02
        return f"{abs(mine[0] - theirs[0]):.0e} apart at time 200"

    race(f"Mackey–Glass over a time of {until:,.0f}", ours, "jitcdde", peer, compare, 1, 3)


JOBS = {
    "well_text": partial(double_well, "text"),
    "well_python": partial(double_well, "a Python rule"),
    "written16": partial(written_network, 16, 8192),
    "written256": partial(written_network, 256, 1024),
    "lorenz": lorenz,
    "noise": first_passages,
    "delay": mackey_glass,
}
