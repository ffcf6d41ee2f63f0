"""How long noise takes to carry a run to a stable point or a threshold, and to which."""

from collections.abc import Mapping

import numpy as np

from neurodyn.analysis.attractors import FIXED_POINT
from neurodyn.analysis.flows.basins import flow_basins, sampled_starts
from neurodyn.analysis.flows.destinations import Destinations, around_points, beyond_thresholds
from neurodyn.analysis.flows.escapes import Escapes
from neurodyn.analysis.flows.judge.fates import Question
from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.forms.structure import components
from neurodyn.core.model import Model
from neurodyn.core.resources import require_memory
from neurodyn.core.systems.real import Flow, RealSystem, real_system_of
from neurodyn.core.systems.scales import scales_of
from neurodyn.core.systems.starts import start_of
from neurodyn.core.systems.state_text import state_texts
from neurodyn.solvers.batch import CAUGHT, ESCAPED
from neurodyn.solvers.noise import Noisy

_MOST_ORIGINS = 8
_HORIZON = 1000  # time constants
_FEWEST_STEPS, _MOST_STEPS = 20_000, 500_000  # within which the default horizon is kept
_CROSSING = (
    0.02  # of the time in which noise or drift alone would cover the way, as the longest step
)


def _stable_points(system: RealSystem, seed: int) -> tuple[Array, Array, int]:
    """Once any inputs are done: the points, the states' sizes, and how many other attractors there are."""
    if any(source.final is None for source in system.inputs):
        raise InputError("", "The input never settles, so no point is stable; give `thresholds`.")
    held = system.after_inputs()
    found = flow_basins(held, sampled_starts(held, None, None, seed), Question())
    assert found.solver
    points = found.attractors.members()[found.attractors.kinds == FIXED_POINT][:, : system.size]
    return points, found.solver.scales.size[: system.size], len(found.attractors) - len(points)


def _acting_on(system: RealSystem, faces: Array) -> tuple[RealSystem, Array]:
    """The parts of a network that hold the states which `faces` marks, and which states those have."""
    if not (isinstance(system, Flow) and (form := system.network)) or system.taps:
        return system, np.arange(system.size)
    component = components(form)
    joined = np.isin(component, component[: system.size][faces])
    kept, units = np.flatnonzero(joined[: system.size]), np.flatnonzero(joined[system.size :])
    if not system.noise[kept].any():
        return system, np.arange(system.size)
    names = [system.names[i] for i in kept.tolist()]
    return Flow(
        form.restricted(kept, units), names=names, delay=system.delay, noise=system.noise[kept]
    ), kept


def _passages(
    system: RealSystem, starts: Array, regions: Destinations, until: float | None, seed: int
) -> tuple[Array, Array, float, float]:
    """Each trial's time and outcome, the end of the wait, and the slowest time constant."""
    origins, which = np.unique(starts, axis=0, return_inverse=True)
    shortfalls = np.array([regions.shortfalls(x) for x in origins])
    home = np.where(shortfalls.min(axis=1) <= 0, shortfalls.argmin(axis=1), -1)[which]
    # Strong noise or drift covers the way long before the system's own times would show it.
    ahead = np.array([regions.shortfalls(x + 1e-9 * system(0.0, x)) for x in origins])
    pace = max(regions.faces.variances.max(), 1e9 * np.nan_to_num(shortfalls - ahead).max())
    part, kept = _acting_on(system, np.asarray(regions.faces.scores.any(axis=0)))
    noisy = Noisy(part, starts[:, kept], seed)
    slow = (scales_of(part) if part.network else noisy.scales).slow + part.delay
    step = noisy.piloted_step(_CROSSING / (pace + 1e-300), until or _HORIZON * slow)
    end = until or float(
        np.clip(_HORIZON * slow, 0 if part.network else _FEWEST_STEPS * step, _MOST_STEPS * step)
    )
    end = end if system.is_flow else np.ceil(end)
    faces = regions.faces._replace(scores=np.ascontiguousarray(regions.faces.scores[:, kept]))
    trials = noisy.follow(step, np.array([0.0, end]), faces, home)
    if len(lost := trials.time[trials.status == ESCAPED]):
        raise SolverError(
            f"A noisy run diverges by t = {lost.min():g}, and so never arrives; use less noise, or "
            "give `thresholds`."
        )
    arrived = trials.status >= CAUGHT
    outcomes = np.where(arrived, regions.outcomes[(trials.status - CAUGHT).clip(0)], -1)
    return trials.time if system.is_flow else np.ceil(trials.time), outcomes, end, slow


def escape(
    model: Model,
    start: Values = None,
    *,
    thresholds: Mapping[str, object] | None = None,
    trials: int = 200,
    until: float | None = None,
    seed: int = 0,
) -> Escapes:
    """Time the first passage of `trials` noisy runs, and give the share of each outcome.

    The runs begin at `start`, or else on each stable point in turn. They end near another stable
    point, which is three quarters of the way there in the states in which the points differ. With
    `thresholds`, such as {"x": [-1, 1]}, they end where a state first reaches one of its levels.
    `until` defaults to 1000 time constants.
    """
    system = real_system_of(model)
    if system.noise is None or (system.is_driven and not system.is_flow):
        raise InputError(
            "", "Passage times need a flow with `noise`, or such a map with no changing input."
        )
    trials, seed = checks.count("trials", trials), checks.count("seed", seed, 0)
    until = checks.optional_positive("until", until)
    from_start = (
        start is not None or thresholds is not None or system.start is not None or system.is_driven
    )
    origins, points, others = start_of(system, start)[None], np.zeros((0, system.size)), 0
    if thresholds is not None:
        regions, names = beyond_thresholds(system, origins[0], thresholds)
    else:
        points, size, others = _stable_points(system, seed)
        if from_start:  # in an order that holds along a sweep
            points = points[np.lexsort((points / size).round(6).T[::-1])]
        names = state_texts(system, points, 1e-3 * np.ptp(points, axis=0)) if len(points) else []
        if len(points) < (1 if system.circle else 2):
            nothing = np.zeros((0, trials))
            return Escapes(
                system,
                points,
                names,
                points[:0],
                nothing,
                nothing,
                until=until or 0.0,
                others=others,
            )
        regions = around_points(system, points, size)
        origins = system.circle.wrapped(origins) if from_start else points[:_MOST_ORIGINS]
    require_memory(80.0 * trials * origins.size, "trials", f"= {trials:,}", "use fewer")
    times, outcomes, end, slow = _passages(
        system, origins.repeat(trials, axis=0), regions, until, seed
    )
    return Escapes(
        system,
        points,
        names,
        origins,
        times=times.reshape(-1, trials),
        outcomes=outcomes.reshape(-1, trials),
        until=end,
        others=others,
        relaxation=5 * slow,
        from_start=from_start,
    )
