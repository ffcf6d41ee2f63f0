"""Make any real system into one that does not depend on time or on its own past."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from neurodyn.analysis.flows.limit_sets.locality import linear_share
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.systems.bounds import derived_bounds, random_starts
from neurodyn.core.systems.real import RealSystem, changing_input
from neurodyn.core.systems.scales import scales_of, time_constants
from neurodyn.solvers.batch import ARRIVED, OUT_OF_STEPS, BatchSolver
from neurodyn.solvers.delay_line import DelayLine, line_lengths
from neurodyn.solvers.driven import common_period, stroboscopic
from neurodyn.solvers.walls.search import walls_of

MOST_STATES = 2000  # every attractor may need the Jacobian's eigenvalues
_PILOTS = 3


def depends_on_time(system: RealSystem, x: Array, span: float) -> bool:
    """Whether a Python rule gives different rates at different times."""
    if system.dynamics.is_compiled or not system.is_flow:
        return False
    if any(edge > 0 for edge in system.edges):
        return True
    with np.errstate(all="ignore"):
        rates = [system(time, x) for time in (0.0, *span * np.geomspace(1e-3, 1e3, 25) / np.exp(1))]
    return not all(np.array_equal(rate, rates[0], equal_nan=True) for rate in rates)


@dataclass(frozen=True, eq=False)
class Prepared:
    solver: BatchSolver
    enter: Callable[[Array], Array]  # from starts at time 0 to states of the solver's system
    period: float = 1.0  # the time in one step of the solver, if it samples a driven flow


def _piloted(solver: BatchSolver, pilots: Array) -> BatchSolver:
    """The scales of a rule that is no network come from where a few runs go.

    They replace those of the box where that is far wider than the rule's own features.
    """
    system, scales, going = solver.system, solver.scales, replace(solver, step_limit=500)
    with np.errstate(all="ignore"):
        for _ in range(20):  # far out, a rule can be much quicker than where it ends
            batch = going.launch(pilots)
            going.advance(batch, 20 * going.scales.slow, 1e-7, task="")
            if not len(pilots := batch.states[np.isin(batch.status, (ARRIVED, OUT_OF_STEPS))]):
                return solver
            if np.abs(scales.offset(pilots) / scales.reach).max() > 1e3:
                return solver
            share = np.median([linear_share(system, x, going.scales.size) for x in pilots])
            size = going.scales.size * min(10 * share, 1)
            if np.any(size < 1e-10 * scales.size):
                return solver  # the runs are closing in on a jump, which has no width
            slow, fast = time_constants(system, pilots, size)
            settled = slow < 3 * going.scales.slow and share > 0.01
            found = replace(scales, size=size, slow=slow, fast=fast, origin=pilots.mean(axis=0))
            going = replace(going, scales=found)
            if settled:
                break
    if np.all(size > 0.03 * scales.size):
        return solver
    near = found.centre + size * np.random.default_rng(0).uniform(-0.3, 0.3, (15, system.size))
    slow, fast = time_constants(system, near.clip(*scales.bounds.T), size)
    return replace(solver, scales=replace(found, slow=slow, fast=fast))


def _tried(system: RealSystem, bounds: Array | None, starts: Array | None) -> RealSystem:
    """Call a Python rule where it must work. From then on an error in it only ends that run."""
    if system.dynamics.is_compiled:
        return system
    box = system.bounds if bounds is None else bounds
    if starts is not None or box is not None:
        x = box @ [0.4, 0.6] if starts is None else starts[0]
        with np.errstate(all="ignore"):
            if not np.array_equal(system(0.0, x), system(0.0, x), equal_nan=True):
                raise InputError(
                    "rule",
                    "gives different values at one state, so it has no attractors to find; give "
                    "random terms as `noise`, and make what it remembers a state.",
                )
    return system.forgiving()


def prepare(
    system: RealSystem,
    bounds: Array | None = None,
    starts: Array | None = None,
    sections: int = 4,
    step_limit: int = BatchSolver.step_limit,
) -> Prepared:
    """Noise is left out, a delay becomes a line of states, and a periodic drive its stroboscopic map."""
    if system.noise is not None:
        system = system.replace(noise=None, notes=[*system.notes, "The noise is left out here."])
    plain = system = _tried(system, bounds, starts)
    line = DelayLine(plain, sections) if plain.delay else None
    if (
        not 0
        < (size := plain.size + (line.length * len(line.sources) if line else 0))
        <= MOST_STATES
    ):
        raise InputError(
            "",
            f"This analysis takes 1 to {MOST_STATES:,} real states, and the model has "
            f"{size:,}; simulate it instead.",
        )
    if bounds is not None and plain.hidden:
        own = plain.completed(bounds.T).T if plain.bounds is None else plain.bounds
        bounds = np.vstack([bounds, own[len(bounds) :]])
    scales = scales_of(plain, bounds, None if starts is None else plain.completed(starts))
    if line:
        system = line.system(scales.bounds if (box := derived_bounds(plain)) is None else box)
        scales = line.scales(scales, system)
    if system.is_driven:
        walls = walls_of(system, scales.bounds, scales.size, sum(common_period(system.inputs)))
        strobe, lead_in = stroboscopic(system, scales, max(step_limit, 3000), walls)
        scales = replace(scales, slow=max(scales.slow / strobe.step, 1.0), fast=1.0)
        solver = BatchSolver(strobe, scales, step_limit, walls=walls)
        return Prepared(solver, lambda rows: lead_in(0.0, strobe.completed(rows)), strobe.step)
    held = system.holding([source(0.0) for source in system.inputs])
    if depends_on_time(held, scales.middle + 0.3 * scales.reach, scales.slow):
        raise changing_input()
    walls = walls_of(held, scales.bounds, scales.size)
    solver = BatchSolver(held, scales, step_limit, walls=walls)
    if held.size > plain.size:  # further out, rounding would drown the line's small coefficients
        solver = replace(solver, escape=1e7)
    if not (held.network or line) and held.dynamics.is_explicit:
        solver = replace(solver, escape=1e40)  # its bounds say little about how far it may go
        if starts is None:
            starts = random_starts(scales.bounds, _PILOTS, np.random.default_rng(0))
        solver = _piloted(solver, held.completed(starts[:: -(-len(starts) // _PILOTS)]))
    return Prepared(solver, held.completed)


def resolving_lengths(
    flow: RealSystem, starts: Array, accuracy: float, most_states: int
) -> list[int]:
    """The lengths of delay line from the first whose last coefficients stay below `accuracy`."""
    lengths = line_lengths(flow, scales_of(flow, starts=starts).slow, most_states)
    for k, sections in enumerate(lengths):
        prepared = prepare(flow, starts=starts, sections=sections, step_limit=20_000)
        solver, rows = prepared.solver, np.resize(starts, (32, flow.size))
        batch = solver.launch(prepared.enter(rows))
        solver.advance(batch, np.linspace(20, 40, 32) * solver.scales.slow, 1e-5)
        scale = solver.scales.at(batch.states).max(axis=0)
        line = DelayLine(flow, sections)
        if not np.any(line.unresolved(batch.states) > accuracy * scale[line.sources]):
            return lengths[k:]
    return []
