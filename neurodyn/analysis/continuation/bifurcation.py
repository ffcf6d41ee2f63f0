"""Where, along one or two parameters, a network's behaviour changes."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from neurodyn.analysis.attractors import CHAOTIC, CYCLE, FIXED_POINT, TORUS
from neurodyn.analysis.continuation import cycles as cycle_branches
from neurodyn.analysis.continuation import diagram, proof
from neurodyn.analysis.continuation.branches import (
    Branches,
    has_guessed_bounds,
    search,
    with_far_equilibria,
)
from neurodyn.analysis.continuation.chart import chart_of
from neurodyn.analysis.continuation.cycles import Cycles
from neurodyn.analysis.continuation.family import MOST_STATES, Axis, Family
from neurodyn.analysis.continuation.orbit_diagram import orbit_diagram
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
from neurodyn.solvers.delay_line import most_sections

_VALUES, _VALUES_IN_PYTHON, _VALUES_ON_A_LINE = 35, 9, 5  # at which equilibria are sought
_TURN = 2.0  # radians in a section of a delay line, which it then gets right to about 1e-6


def _equilibria(
    family: Family, values: int, seed: int, work: float = proof.WORK
) -> tuple[Branches, bool]:
    """The branches, and whether they are proven to be all."""
    found, plain = Branches(family), family.without_delays
    provable = proof.supports(plain) and not has_guessed_bounds(plain.middle)
    if provable and proof.prove(found, plain, work):
        return found, True
    search(found, plain, values, seed)
    return found, False


def _sections_for(found: Branches) -> int:
    """Of a delay line that resolves the quickest turning of any mode that grows."""
    family, turns = found.family, [0.0]
    longest = [family.delay_at(s) for s in (0.0, 1.0)]
    for point in (point for branch in found.traced for point in branch.points):
        growing = point.spectrum[point.tests > -0.05]
        delay = max(longest) if point.y[-1] > 0 else longest[0]
        turns.append(np.abs(growing.imag).max(initial=0) / family.time * delay)
    return int(np.ceil(max(turns) / _TURN))


def _resolved(family: Family, seed: int) -> tuple[Branches, bool, list[str]]:
    """The equilibria on a delay line that is long enough, whether they are all, and what to say of that."""
    values = _VALUES if family.series else _VALUES_IN_PYTHON
    found, complete = _equilibria(family, values, seed)
    said = []
    while family.stated.delay and (needed := _sections_for(found)) > family.sections:
        if (most := most_sections(family.stated, MOST_STATES)) <= family.sections:
            error = 1e-6 * (needed / family.sections) ** 10
            said.append(
                f"So many states leave room for only a short history of the delay, so Hopf points may be "
                f"out by {f'about {error:.0e} of their value' if error < 0.01 else 'any amount'}."
            )
            break
        family = replace(family, sections=min(max(needed, family.sections + 2), most))
        found, complete = _equilibria(family, values, seed)
    if complete:
        return (
            found,
            True,
            ["It is proven that every equilibrium within the bounds is on these branches.", *said],
        )
    said.append(
        f"Branches were sought at {values} values and where others split off, with no proof that there "
        "are no more. A closed branch could lie between those values."
    )
    if found.not_isolated:
        said.append(
            "Some equilibria form whole lines at one value, as under a conserved sum, and are left out."
        )
    return found, False, said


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
    cycles.from_equilibria(found.changes)
    cycles.follow_waiting(stable_only=True)
    seen = [(one, s) for s, own in zip(runs.shares, runs.found, strict=True) for one in own]
    for one, s in sorted(seen, key=lambda pair: pair[0].period):
        if one.kind == CYCLE:
            cycles.add_attractor(one, float(s))
    cycles.follow_waiting(stable_only=False)
    return cycles


def _telling_state(result: Bifurcations, scale: Array) -> int:
    """The first of the states that best show the cycles, and part the branches at their events."""
    given = len(result.system.given_names)
    swings = [np.ptp([b.low, b.high], axis=0).max(axis=0) for b in result.cycle_branches]
    swings += [cycle["amplitude"] for cycle in result.cycles]
    states = [b.states[~b.stable, :given] for b in result.branches if not b.stable.all()]
    states = states or [b.states[:, :given] for b in result.branches]
    states += [b.states[:, :given] for b in result.branches] * (
        not result.events or len(result.branches) > 1
    )
    spread = np.ptp(np.vstack(states), axis=0) if states else np.zeros(given)
    score = (np.max([0 * spread, *swings], axis=0) + spread) / scale[:given]
    score[result.system.circle.places] /= 10
    return int(np.argmax(score >= 0.4 * score.max()))


def _diagram(family: Family, points: int, with_cycles: bool, seed: int) -> Bifurcations:
    found, complete, said = _resolved(with_far_equilibria(family, seed), seed)
    family, runs = found.family, _runs(found, points, seed)
    is_small = family.system.size <= cycle_branches.MOST_STATES
    cycles = _cycles(found, runs) if with_cycles and is_small else Cycles(found)
    if not found.is_finished and not found.not_isolated:
        said.append("Some branches of equilibria could not be followed to their ends.")
    if with_cycles and not is_small:
        said.append(
            f"Cycles are followed only in systems of up to {cycle_branches.MOST_STATES} states."
        )
    if not cycles.is_finished:
        said.append("Some branches of cycles were not followed to their ends.")
    (branches, events), (laps, lap_events) = diagram.of_equilibria(found), diagram.of_cycles(cycles)
    system = family.stated.replace(
        notes=family.system.notes[: -1 if family.stated.is_driven else None]
    )
    result = Bifurcations(
        system,
        family.axes[0],
        family.bounds,
        events,
        branches,
        lap_events,
        laps,
        complete and found.is_finished,
        said,
        runs,
        0,
    )
    shown, orbits = _telling_state(result, family.scale), None
    is_cascade = any(
        change.kind in ("period_doubling", "torus") and not change.unstable
        for change in cycles.changes
    )
    if is_cascade or len(runs.having(CHAOTIC)) or len(runs.having(TORUS)):
        periods = [np.median(b.periods) for b in laps[:1]] or [10 * family.time]
        orbits = Deferred(partial(orbit_diagram, family, _first_state(found), shown, periods[0]))
    return replace(result, shown=shown, orbits=orbits)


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
        build = partial(_changed, model_of(model), axes)
    else:
        build = _with_default(model, other)
    with one_blas_thread(), np.errstate(all="ignore"):
        plane = Family(build, axes)
        if other:
            plane.bounds  # noqa: B018  (a fault in the second parameter shows before any work)
        result = _diagram(Family(build, (first,)), points, checks.flag("cycles", cycles), seed)
        if not other:
            return result
        lines = partial(_equilibria, values=_VALUES_ON_A_LINE, seed=seed, work=proof.WORK / 10)
        chart = chart_of(
            with_far_equilibria(plane, seed), lambda line: lines(line)[0], cycles, seed
        )
        return replace(result, chart=chart)
