"""Basins of symmetric tanh networks beside a solve_ivp loop and diffrax.

The peers get the cheaper job: they stop as soon as the state is nearly still, and nothing is
identified. Their end states are then compared with the attractors that neurodyn assigned.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

import neurodyn as nd
from benchmarks.harness import Missing, race
from neurodyn.analysis.flows.preparation import prepare
from neurodyn.core.checks import Array

GAIN, TOLERANCE, STILL, UNTIL = 4.0, 1e-6, 1e-4, 1000.0
EARLY = 3.0  # the time at which errors are compared, before they fade in an attractor


def memory(n: int, count: int) -> tuple[Array, Array]:
    """Hebb weights for one random pattern per eight neurons, up to eight, and random starts."""
    rng = np.random.default_rng(n)
    patterns = rng.choice([-1.0, 1.0], (min(max(n // 8, 1), 8) + (n == 16), n))
    weights = patterns.T @ patterns / n
    np.fill_diagonal(weights, 0)
    return weights, rng.uniform(-1, 1, (count, n))


def scipy_loop(weights: Array, starts: Array) -> Callable[[], Array]:
    def rate(_: float, x: Array) -> Array:
        return weights @ np.tanh(GAIN * x) - x

    def still(t: float, x: Array) -> float:
        return np.abs(rate(t, x)).max() - STILL

    still.terminal = True
    solve = partial(solve_ivp, rate, (0, UNTIL), events=still, rtol=TOLERANCE, atol=TOLERANCE)
    return lambda: np.array([solve(x).y[:, -1] for x in starts])


def diffrax_batch(weights: Array, starts: Array) -> Callable[[], Array]:
    try:
        import diffrax
        import jax
    except ImportError:
        raise Missing("diffrax; pip install diffrax") from None
    jax.config.update("jax_enable_x64", True)
    w, batch = jax.numpy.asarray(weights), jax.numpy.asarray(starts)

    def solve(x: Any, tolerance: float, until: float, still: float) -> Any:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, _: w @ jax.numpy.tanh(GAIN * y) - y),
            diffrax.Tsit5(),
            0.0,
            until,
            0.1,
            x,
            stepsize_controller=diffrax.PIDController(rtol=tolerance, atol=tolerance),
            event=diffrax.Event(diffrax.steady_state_event(rtol=0.0, atol=still)),
            adjoint=diffrax.ForwardMode(),
            max_steps=100_000,
        ).ys[0]

    # The two measure a step's error differently, so diffrax gets the tolerance that matches ours.
    some, solver = starts[:256], prepare(nd.Continuous(weights, gain=GAIN).system()).solver
    early = jax.jit(jax.vmap(partial(solve, until=EARLY, still=0.0), in_axes=(0, None)))
    exact = early(some, 1e-12)

    def error(states: Array) -> float:
        return np.median(np.abs(states - exact).max(axis=1))

    allowed = error(solver.ends(some, EARLY, TOLERANCE))
    ladder = TOLERANCE * 1.25 ** np.arange(12, -1, -1)
    tolerance = next((t for t in ladder if error(early(some, t)) <= allowed), TOLERANCE)
    compiled = jax.jit(jax.vmap(partial(solve, tolerance=tolerance, until=UNTIL, still=STILL)))
    compiled(batch).block_until_ready()
    return lambda: np.asarray(compiled(batch))


def compare(found: nd.Basins, ends: Array) -> str:
    assert found.undecided == 0
    settled = found.labels >= 0
    gaps = np.abs(found.attractors.members()[found.labels[settled]] - ends[settled]).max(axis=1)
    same = np.count_nonzero(gaps < 0.05)
    assert same >= 0.99 * len(ends)
    return f"{same:,} of {len(ends):,} starts, {len(found.attractors)} attractors"


def basins(n: int, count: int, name: str, peer: Any, target: float, rounds: int = 5) -> None:
    weights, starts = memory(n, count)

    def ours() -> nd.Basins:
        return nd.basins(nd.Continuous(weights, gain=GAIN), starts=starts, tolerance=TOLERANCE)

    job = f"Basins, {count:,} starts, {n} neurons"
    race(job, ours, name, peer(weights, starts), compare, target, rounds)


JOBS = {
    "flow16_scipy": partial(basins, 16, 8192, "solve_ivp loop", scipy_loop, 100, 1),
    "flow2": partial(basins, 2, 65536, "diffrax", diffrax_batch, 10),
    "flow16": partial(basins, 16, 8192, "diffrax", diffrax_batch, 10),
    "flow64": partial(basins, 64, 4096, "diffrax", diffrax_batch, 10),
    "flow256": partial(basins, 256, 1024, "diffrax", diffrax_batch, 4),
}
