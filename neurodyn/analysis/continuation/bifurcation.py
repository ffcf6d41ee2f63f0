"""Where, along one or two parameters, a network's behaviour changes."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from neurodyn.analysis.attractors import CHAOTIC, CYCLE, FIXED_POINT, TORUS
from neurodyn.analysis.continuation import diagram
from neurodyn.analysis.continuation.charts.chart import chart_of
from neurodyn.analysis.continuation.cycles.branches import MOST_IN_CYCLES, Cycles
from neurodyn.analysis.continuation.diagram import Branch, CycleBranch
from neurodyn.analysis.continuation.equilibria.branches import Branches
from neurodyn.analysis.continuation.equilibria.search import (
    all_branches,
    sections_for,
    with_far_equilibria,
)
from neurodyn.analysis.continuation.family import Axis, Family
from neurodyn.analysis.continuation.orbit_diagram import OrbitDiagram, orbit_diagram
from neurodyn.analysis.continuation.passes import Passes, up_and_down
from neurodyn.analysis.continuation.result import Bifurcations
from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.parameters import assigned
from neurodyn.core.resources import one_blas_thread
from neurodyn.core.results import Deferred
from neurodyn.core.systems.real import model_of
from neurodyn.solvers.delay_line import DelayLine

_ROUGH = 0.02  # see `_roughness`; below it, periods are right to about 1e-4
_MOST_REFINED = 45  # states, up to which a delay line is doubled for the cycles' sake


def _first_state(found: Branches) -> Array:
    """A stable point at the lowest value, if there is one."""
    ends = (branch.points[k] for branch in found.traced for k in (0, -1))
    stable = (found.family.states(p.y[:-1]) for p in ends if not p.unstable and p.y[-1] < 1e-9)
    return next(stable, found.family.solver(0.0).scales.middle)


def _runs(found: Branches, points: int, seed: int) -> Passes:
    """The equilibria that runs end on are accounted for too."""
    onsets = [change.point.y[:-1] for change in found.changes if change.kind in ("hopf", "border")]
    hints = [found.family.states(u) for u in onsets[:8]]
    runs = up_and_down(found.family, points, _first_state(found), hints, seed)
    for s, own in zip(runs.shares, runs.found, strict=True):
        found.add_states((one.states[0] for one in own if one.kind == FIXED_POINT), s)
    return runs


def _cycles(found: Branches, runs: Passes) -> Cycles:
    """First those that may be stable, so that it is the others which are left if the work runs out."""
    cycles = Cycles(found)
    cycles.from_equilibria()
    cycles.follow_waiting(stable_only=True)
    seen = [(one, s) for s, own in zip(runs.shares, runs.found, strict=True) for one in own]
    for one, s in sorted(seen, key=lambda pair: pair[0].period):
        if one.kind == CYCLE:
            cycles.add_attractor(one, float(s))
    cycles.follow_waiting(stable_only=False)
    return cycles


def _roughness(cycles: Cycles) -> float:
    """The share of a stable cycle's swing that its delay line leaves unresolved, at most."""
    family, worst = cycles.equilibria.family, 0.0
    line = DelayLine(family.stated, family.sections)
    for point in (p for branch in cycles.traced for p in branch.points if not p.unstable):
        if family.stated.delay and family.system.is_flow:
            states = family.states(point.curve.scaled_nodes(point.y))
            swing = np.ptp(states[:, line.sources], axis=0).max()
            worst = max(worst, line.unresolved(states).max() / swing)
    return worst


def _followed(family: Family, points: int, with_cycles: bool, seed: int) -> tuple[Cycles, Passes]:
    """Again on a longer delay line, if the cycles have sharper edges than it can hold."""
    while True:
        found = all_branches(family, seed)
        family, runs = found.family, _runs(found, points, seed)
        is_small = family.system.size <= MOST_IN_CYCLES
        cycles = _cycles(found, runs) if with_cycles and is_small else Cycles(found)
        if _roughness(cycles) < _ROUGH or family.system.size > _MOST_REFINED:
            return cycles, runs
        family = replace(family, sections=2 * family.sections)


def _telling_state(family: Family, branches: list[Branch], cycles: list[CycleBranch]) -> int:
    """The first of the states that show the cycles and the differences between equilibria well.

    A lone branch is judged where it is unstable, as a state that only follows the parameter moves most.
    """
    given = len(family.system.given_names)
    states = [branch.states[:, :given] for branch in branches]
    if len(branches) == 1 and not branches[0].stable.all():
        states = [states[0][~branches[0].stable]]
    spread = np.ptp(np.vstack(states), axis=0) if states else np.zeros(given)
    swings = [(branch.high - branch.low).max(axis=0) for branch in cycles]
    score = (spread + np.max([0 * spread, *swings], axis=0)) / family.scale[:given]
    score[family.system.circle.places] /= 10
    return int(np.argmax(score >= 0.4 * score.max()))


def _what_was_searched(found: Branches, cycles: Cycles, with_cycles: bool) -> list[str]:
    family = found.family
    error = 1e-6 * (sections_for(found) / family.sections) ** 10
    amount = f"about {error:.0e} of their value" if error < 0.01 else "any amount"
    sentences = {
        "It is proven that every equilibrium within the bounds is on these branches.": found.is_complete,
        "Every equilibrium within the bounds is on these branches, unless the function that builds the "
        "model hides a feature between the values at which it was tried. For a proof, give a model and "
        "name its parameter.": found.is_finished and not (found.sought_at or family.is_transparent),
        f"Branches were sought at {found.sought_at} values and where others split off, with no proof "
        "that there are no more. A closed branch could lie between those values.": found.sought_at,
        "Some equilibria form whole lines at one value, as under a conserved sum, and are left "
        "out. Write one state in terms of the others and the sum, to see their branches.": found.not_isolated,
        "Events that no run can reach, as at a negative population, are left out.": found.out_of_reach,
        "Some equilibria are centres, which neither attract nor repel. They count as stable "
        "here.": found.has_centres,
        "Some branches of equilibria could not be followed to their ends.": not (
            found.is_finished or found.not_isolated
        ),
        "So many states leave room for only a short history of the delay, so Hopf points may be out by "
        f"{amount}.": error > 1e-6,
        f"Cycles are followed only in systems of up to {MOST_IN_CYCLES} states.": with_cycles
        and family.system.size > MOST_IN_CYCLES,
        "The cycles have sharper edges than the history of the delay can hold, so their periods and "
        "events are rough; check them with simulate.": _roughness(cycles) >= _ROUGH,
        "Some branches of cycles were not followed to their ends.": not cycles.is_finished,
    }
    return [sentence for sentence, holds in sentences.items() if holds]


def _orbits(
    found: Branches, cycles: Cycles, runs: Passes, shown: int
) -> Deferred[OrbitDiagram] | None:
    """Only where the motion becomes more than a simple cycle."""
    kinds = {change.kind for change in cycles.changes if not change.unstable}
    if not (
        kinds & {"period_doubling", "torus"} or runs.having(CHAOTIC).size or runs.having(TORUS).size
    ):
        return None
    firsts = [
        point.curve.period(point.y) for branch in cycles.traced[:1] for point in branch.points
    ]
    period = float(np.median(firsts or 10)) * found.family.time
    return Deferred(partial(orbit_diagram, found.family, _first_state(found), shown, period))


def _diagram(family: Family, points: int, with_cycles: bool, seed: int) -> Bifurcations:
    cycles, runs = _followed(with_far_equilibria(family, seed), points, with_cycles, seed)
    found, family = cycles.equilibria, cycles.equilibria.family
    branches, events = diagram.of_equilibria(found)
    cycle_branches, cycle_events = diagram.of_cycles(cycles)
    shown = _telling_state(family, branches, cycle_branches)
    # A driven system's last note is of its period at one value alone.
    notes = family.system.notes[: -1 if family.stated.is_driven else None]
    return Bifurcations(
        family.stated.replace(notes=notes),
        family.axes[0],
        family.bounds,
        events=events,
        branches=branches,
        cycle_events=cycle_events,
        cycle_branches=cycle_branches,
        complete=found.is_complete,
        searched=_what_was_searched(found, cycles, with_cycles),
        runs=runs,
        shown=shown,
        orbits=_orbits(found, cycles, runs, shown),
    )


def _axis(key: str, name: object, span: Values) -> Axis:
    [(low, high)] = checks.bounds(key, span, 1).tolist()
    return Axis(str(name), low, high)


def second_axis(second: object) -> Axis | None:
    if second is None:
        return None
    if not isinstance(second, Mapping) or set(second) != {"parameter", "range"}:
        raise InputError(
            "second", 'must be a table like {parameter = "model.gain", range = [1, 3]}.'
        )
    return _axis("second.range", second["parameter"], second["range"])


def _changed(model: Model, axes: tuple[Axis, ...], *values: float) -> Model:
    for axis, value in zip(axes, values, strict=False):
        model = assigned(model, axis.name.removeprefix("model."), value)
    return model


def _with_default(build: Callable[..., Model], other: Axis | None) -> Callable[..., Model]:
    """A function of two values, whose second is the middle of its range unless it has a default."""
    if other and len(keys := list(inspect.signature(build).parameters.values())) < 2:
        raise InputError(
            "second", "needs a function of two values, one for each parameter; add one."
        )
    if not other or keys[1].default is not inspect.Parameter.empty:
        return build
    middle = other.value(0.5)
    return lambda first, second=middle: build(first, second)


def bifurcation(
    model: Model | Callable[..., Model],
    *,
    parameter: str,
    range: Values,
    second: Mapping[str, object] | None = None,
    points: int = 25,
    cycles: bool = True,
    seed: int = 0,
) -> Bifurcations:
    """Continue all equilibria and `cycles` as `parameter` covers `range`, and locate their bifurcations.

    The network is also run at `points` values, up and then down, for further cycles, for chaos and for
    its hysteresis; 0 leaves that out. With a `second` parameter and range, as a table of those two
    keys, the events are followed through the plane of both.

    `model` may also be a function from the parameter's value to a model. With `second` it takes both
    values, and the diagram along the first is drawn at the second's default, or else half way.

    >>> from neurodyn import Continuous
    >>> found = bifurcation(Continuous([[1]]), parameter="gain", range=[0.5, 2], points=0)
    >>> [(event.kind, round(event.value, 6)) for event in found.events]
    [('branch', 1.0)]
    """
    first, other = _axis("range", parameter, range), second_axis(second)
    axes = (first, other) if other else (first,)
    points, seed = checks.count("points", points, 0, 10_000), checks.count("seed", seed, 0)
    if other and other.name.removeprefix("model.") == first.name.removeprefix("model."):
        raise InputError("second", f"names {first.name} again; choose another parameter.")
    build: Callable[..., Model]
    if isinstance(model, Model) or not callable(model):
        build, by_function = partial(_changed, model_of(model), axes), False
    else:
        build, by_function = _with_default(model, other), True
    with one_blas_thread(), np.errstate(all="ignore"):
        plane = Family(build, axes, by_function)
        if other:
            plane.bounds  # noqa: B018  (a fault in the second parameter shows before any work)
        result = _diagram(
            Family(build, (first,), by_function), points, checks.flag("cycles", cycles), seed
        )
        if not other:
            return result
        return replace(result, chart=chart_of(with_far_equilibria(plane, seed), cycles, seed))
