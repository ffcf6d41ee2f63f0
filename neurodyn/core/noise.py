"""Flows with white noise added to their rates, by Heun's method with a fixed step."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.form import to_sparse
from neurodyn.core.resources import progress
from neurodyn.core.systems import Flow

MOST_STEPS = 5_000_000


def noise_step(flow: Flow, until: float) -> float:
    """A tenth of the shortest time that the network, its inputs or its delay can have."""
    form, n = flow.form, flow.size
    assert form
    m = len(form.drive)
    leak, out_of, into = (
        abs(to_sparse(b, s))
        for b, s in ((form.rate.on_x, (n, n)), (form.rate.on_a, (n, m)), (form.drive.on_x, (m, n)))
    )
    steepest = np.maximum(*(form.each("slope", np.full(m, z)) for z in (0.0, 1e-3)))
    gaps = [
        gap
        for s in flow.inputs
        for gap in (s.period or np.inf, *np.diff(np.unique(s.edges(until))))
    ]
    step = 0.1 * min(
        1 / (leak.sum(axis=1) + out_of @ (steepest * into.sum(axis=1))).max(), *gaps, np.inf
    )
    step = flow.delay / np.ceil(flow.delay / step) if flow.delay else step
    if until > MOST_STEPS * step:
        raise InputError(
            "until",
            f"= {until:g} takes over {MOST_STEPS:,} noisy steps of {step:.3g}; shorten the run.",
        )
    return float(step)


def noisy_steps(flow: Flow, x: Array, step: float, count: int, seed: int) -> Iterator[Array]:
    """The rows of x after each of `count` steps."""
    form, generator = flow.form, np.random.default_rng(seed)
    assert form
    kick, lag = flow.noise * np.sqrt(step), round(flow.delay / step)
    past = deque([x] * (lag + 1), maxlen=lag + 1)

    for k in range(count):
        if k % 1000 == 0:
            progress.get()("Following noisy runs", k / count)
            if not np.abs(x).max() < 1e100:
                raise SolverError(
                    f"The state grows without bound by t = {k * step:g}; shorten the run."
                )
        shaken = x + kick * generator.standard_normal(x.shape)
        first = form(k * step, x, past[0])
        trial = shaken + step * first
        x = shaken + step / 2 * (first + form((k + 1) * step, trial, past[1] if lag else trial))
        past.append(x)
        yield x


def integrate_noisy(flow: Flow, start: Array, wanted: Array, seed: int) -> Array:
    """The state at the step nearest each wanted time."""
    step = noise_step(flow, wanted[-1])
    step = (
        step
        if flow.delay or not wanted[-1]
        else wanted[-1] / (2500 * np.ceil(wanted[-1] / step / 2500))
    )
    nearest = np.round(wanted / step).astype(int)
    kept = dict.fromkeys(nearest.tolist(), start)
    for k, x in enumerate(noisy_steps(flow, start, step, nearest[-1], seed), 1):
        if k in kept:
            kept[k] = x
    return np.array([kept[k] for k in nearest])
