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
from neurodyn.core.systems.scales import scales_of, time_constants
from neurodyn.core.systems.starts import start_of
from neurodyn.core.systems.state_text import state_texts
from neurodyn.solvers.batch import CAUGHT, ESCAPED
from neurodyn.solvers.noise import Noisy
from neurodyn.solvers.walls.search import walls_from

_MOST_ORIGINS = 8
_HORIZON = 1000  # time constants
_MOST_STEPS, _MOST_PERIODS = 2_000_000, 20_000  # of one trial, unless `until` is given
_BUDGET, _FEWEST_STEPS = 1e8, 20_000  # steps of all trials from a start, and the least for each
_IN_PYTHON = 300  # times dearer
# The longest step, as a share of the time in which noise or drift alone would cover the way.
_CROSSING = 0.02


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


def _longest_step(system: RealSystem, origins: Array, regions: Destinations) -> float:
    """Strong noise or drift covers the way long before the system's own times would show it.

    A start right beside one threshold would ask for steps in which the others are never reached.
    """
    here = np.array([regions.shortfalls(system, x) for x in origins])
    ahead = np.array([regions.shortfalls(system, x + 1e-9 * system(0.0, x)) for x in origins])
    paces = np.maximum(
        regions.faces.variances.max(axis=1), 1e9 * np.nan_to_num(here - ahead).max(axis=0)
    )
    return float(
        _CROSSING / (min(paces.max(), 1000 * paces[paces > 0].min(initial=np.inf)) + 1e-300)
    )


def _patience(system: RealSystem, step: float, trials: int) -> tuple[float, float]:
    """The end of a wait for trials from a start, and the steps that they may take in all.

    No time constant says when the last one arrives. The wait goes on well past the inputs' last edge.
    """
    edge = max(
        [0, *(source.steady_from for source in system.inputs if source.steady_from < np.inf)]
    )
    periods = (_MOST_PERIODS * source.period for source in system.inputs if source.period)
    budget = max(_BUDGET, _FEWEST_STEPS * trials) / (1 if system.form else _IN_PYTHON)
    return edge + min([_MOST_STEPS * step, *periods]), budget + trials * edge / step


def _passages(
    system: RealSystem,
    starts: Array,
    regions: Destinations,
    until: float | None,
    seed: int,
    from_start: bool,
) -> tuple[Array, Array, float, float]:
    """Each trial's time and outcome, the end of the wait, and the slowest time constant."""
    origins, which = np.unique(starts, axis=0, return_inverse=True)
    shortfalls = np.array([regions.shortfalls(system, x) for x in origins])
    home = np.where(shortfalls.min(axis=1) <= 0, shortfalls.argmin(axis=1), -1)[which]
    part, kept = _acting_on(system, np.asarray(regions.faces.scores.any(axis=0)))
    size = scales_of(part, starts=origins[:, kept]).size
    slow = time_constants(part, origins[:, kept], size)[0] + part.delay
    walls = walls_from(part, origins[:, kept], until or _HORIZON * slow)
    scores = np.pad(regions.faces.scores[:, kept], [(0, 0), (0, len(walls))])
    faces = regions.faces._replace(scores=np.ascontiguousarray(scores))
    noisy = Noisy(walls.within(part), walls.with_gaps(starts[:, kept]), seed)
    step = noisy.piloted_step(
        _longest_step(system, origins, regions), until or _HORIZON * slow, faces, home
    )
    if faces.on_values.size and system.is_flow:
        step = noisy.resolving(step, faces)
    end, budget = until or min(_HORIZON * slow, _MOST_STEPS * step / 4), np.inf
    if from_start and not until:
        end, budget = _patience(system, step, len(starts))
    trials = noisy.follow(
        step, np.array([0.0, end if system.is_flow else np.ceil(end)]), faces, home, budget=budget
    )
    if len(lost := trials.time[trials.status == ESCAPED]):
        raise SolverError(
            f"A noisy run diverges by t = {lost.min():g}, and so never arrives; use less noise, or "
            "give `thresholds`."
        )
    arrived = trials.status >= CAUGHT
    outcomes = np.where(arrived, regions.outcomes[(trials.status - CAUGHT).clip(0)], -1)
    times = np.where(arrived, trials.time if system.is_flow else np.ceil(trials.time), np.inf)
    return times, outcomes, until or float(trials.time.max()), slow


def _to_thresholds(
    model: Model, system: RealSystem, x: Array, thresholds: object
) -> tuple[RealSystem, Array, Destinations, list[str]]:
    """The system to follow and its start, which have a further state for each named quantity."""
    if not isinstance(thresholds, Mapping) or not thresholds:
        raise InputError(
            "thresholds", f"must be a table like {{x = [-1, 1]}}, got {checks.shown(thresholds)}."
        )
    given = len(system.given_names)
    quantities = [
        name for name in thresholds if name in system.signals and name not in system.names
    ]
    if quantities:
        system = real_system_of(model.watching(quantities))
        x = system.completed(np.pad(x[:given], (0, len(quantities))))
    watched = {name: given + k for k, name in enumerate(quantities)}
    return system, x, *beyond_thresholds(system, x, thresholds, watched)


def _nowhere_to_go(
    system: RealSystem, points: Array, names: list[str], trials: int, *, until: float, others: int
) -> Escapes:
    nothing = np.zeros((0, trials))
    return Escapes(system, points, names, points[:0], nothing, nothing, until=until, others=others)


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
    `thresholds`, such as {"x": [-1, 1]}, they end where a state or a named quantity first reaches
    one of its levels. `until` defaults to 1000 time constants, or from a `start` to a long wait.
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
    followed: RealSystem = system
    starts = origins
    if thresholds is not None:
        followed, x, regions, names = _to_thresholds(model, system, origins[0], thresholds)
        starts = x[None]
    else:
        points, size, others = _stable_points(system, seed)
        if from_start:  # in an order that holds along a sweep
            points = points[np.lexsort((points / size).round(6).T[::-1])]
        names = state_texts(system, points, 1e-3 * np.ptp(points, axis=0)) if len(points) else []
        if len(points) < (1 if system.circle else 2):
            return _nowhere_to_go(system, points, names, trials, until=until or 0.0, others=others)
        regions = around_points(system, points, size)
        starts = origins = system.circle.wrapped(origins) if from_start else points[:_MOST_ORIGINS]
    require_memory(80.0 * trials * origins.size, "trials", f"= {trials:,}", "use fewer")
    times, outcomes, end, slow = _passages(
        followed, starts.repeat(trials, axis=0), regions, until, seed, from_start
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
        relaxation=np.inf if from_start else 5 * slow,
        from_start=from_start,
    )
