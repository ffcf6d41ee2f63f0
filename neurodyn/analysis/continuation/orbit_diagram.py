"""The peaks that one state keeps coming to at many values of the parameter, and the largest exponent."""

from dataclasses import dataclass

import numpy as np

from neurodyn.analysis.continuation.family import Family
from neurodyn.analysis.continuation.passes import jolted
from neurodyn.analysis.flows.limit_sets.exponents import exponents_along
from neurodyn.core.checks import Array
from neurodyn.core.resources import progress
from neurodyn.solvers.batch import ARRIVED, OUT_OF_STEPS, BatchSolver

_PEAKS = 80  # that are kept at each value


@dataclass(frozen=True, eq=False)
class OrbitDiagram:
    """The run is carried upwards from each value to the next. Where it diverges, all is NaN."""

    values: Array
    peaks: Array  # [value, peak]: a flow's maxima, or a map's states
    exponents: Array


def _maxima(times: Array, x: Array) -> Array:
    """The tops of parabolas through three steps. A run at rest has only its last state."""
    k = np.flatnonzero((x[1:-1] > x[:-2]) & (x[1:-1] >= x[2:])) + 1
    before, after = times[k] - times[k - 1], times[k + 1] - times[k]
    rise, fall = (x[k] - x[k - 1]) / before, (x[k + 1] - x[k]) / after
    slope, bend = (
        (rise * after + fall * before) / (before + after),
        (fall - rise) / (before + after),
    )
    return np.asarray(x[k] - slope**2 / (4 * bend)) if len(k) else x[-1:]


def _looked_at(
    solver: BatchSolver, x: Array, span: float, shown: int
) -> tuple[Array, Array, float]:
    """The last state, the peaks and the exponent of a run, whose first part is left out."""
    batch, steps = solver.launch(x[None]), min(60_000, solver.most_steps)
    solver.advance(batch, span, 1e-6, steps=steps, task="")
    [times], [path] = solver.advance(batch, span, 1e-7, steps=steps, record=True, task="")
    if batch.status[0] not in (ARRIVED, OUT_OF_STEPS):
        return x, np.full(1, np.nan), np.nan
    own = solver.system.circle.wrapped(path)[:, shown]
    peaks = _maxima(times, own) if solver.is_flow else own
    size, span = solver.scales.at(path).max(axis=0), times[-1] - times[0]
    found = exponents_along(solver, batch.states[0], size, 1, span, 100)
    return batch.states[0], peaks[-_PEAKS:], found.values[0] if found else np.nan


def orbit_diagram(family: Family, start: Array, shown: int, period: float) -> OrbitDiagram:
    """`period` is a typical one of the family's cycles, in the solver's time."""
    system, generator = family.system, np.random.default_rng(0)
    count = 300 if system.form and system.size <= 16 else 80
    span = _PEAKS * period if system.is_flow else 1000 if system.form else 2 * _PEAKS
    shares = np.linspace(0, 1, count)
    peaks, exponents = np.full((count, _PEAKS), np.nan), np.full(count, np.nan)
    for k, s in enumerate(shares):
        progress.get()("Drawing the orbit diagram", k / count)
        solver = family.quick_solver(s)
        [x] = jolted(solver, start[None], generator)
        start, tops, exponents[k] = _looked_at(solver, x, span, shown)
        peaks[k, : len(tops)] = tops
    return OrbitDiagram(family.axes[0].values(shares), peaks, exponents)
