"""One run of equations with algebraic unknowns, with every signal along it."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import SolverError
from neurodyn.core.forms.rules import Rule
from neurodyn.core.resources import progress
from neurodyn.core.wording import measured
from neurodyn.kernels.flows.batch import ARRIVED, ESCAPED, FAILED
from neurodyn.kernels.implicit.steps import DEPTH, Course
from neurodyn.solvers.implicit.batch import course_of, follow, inputs_on, values_at
from neurodyn.solvers.implicit.rule import Implicit
from neurodyn.solvers.implicit.uniqueness import refuse_second, refuse_several

TOLERANCE, ROUGH = 1e-9, 1e-4
MOST_STEPS = 10_000_000
_READINGS = 200  # the fewest steps in a run
_AT_ONCE = 4_000_000  # numbers that are recorded
_MOST_KEPT = 30_000_000  # numbers, beyond which only the times asked for are kept
_MOST_JUMPS = 32  # that are looked into, in each stretch
_LOOKED_BACK = np.geomspace(0.1, 1e-8, 8)  # before a failure, as shares of its time
_LOOKS = 8  # at the stability, in each stretch
_MOST_WATCHED = 400  # states, since the cost of eigenvalues grows with their cube
_JUMP = 0.01  # of its size
_SMALL = 0.01  # of its size: a signal that moves less gets a tolerance to match


def between(record: Array, times: Array) -> Array:
    """The unknowns at these times, on the polynomial of the step that passed each."""
    last = record[:, 0].searchsorted(times).clip(max=len(record) - 1)
    rows = (last[:, None] - np.arange(DEPTH)).clip(0)
    nodes, is_used = record[rows, 0], np.arange(DEPTH) <= record[last, 1:2].clip(1)
    # Steps too brief for the clock to tell apart give no polynomial.
    is_used[:, 1:] &= np.logical_and.accumulate(-np.diff(nodes) > 1e-11 * nodes[:, :1], axis=1)
    found = np.zeros((len(times), record.shape[1] - 2))
    with np.errstate(all="ignore"):
        for j in range(DEPTH):
            factors = (times[:, None] - nodes) / (nodes[:, [j]] - nodes)
            others = is_used & (np.arange(DEPTH) != j)
            weights = np.where(is_used[:, j], np.prod(factors, axis=1, where=others), 0.0)
            found += weights[:, None] * record[rows[:, j], 2:]
    return found


def _check_jumps(rule: Implicit, course: Course, record: Array) -> None:
    """A loop that jumps by itself had a second solution to jump to."""
    if not rule.descriptor.suspects.any():
        return
    steps, n = np.diff(record[:, 0]), rule.size
    brief = np.flatnonzero((steps <= 1.02 * course.brief) & (record[1:, 1] > 0))
    moves = np.abs(record[brief + 1, 2 + n :] - record[brief, 2 + n :]) / course.sizes[n:]
    if len(jumps := brief[moves.max(axis=1, initial=0) > _JUMP][:_MOST_JUMPS]):
        refuse_second(rule, _solved_along(rule, record[jumps]), record[jumps + 1, 2:])


def _solved_along(rule: Implicit, record: Array) -> Array:
    """Rows of a record as solutions of `Descriptor.moving`."""
    times, n = record[:, 0], record.shape[1] - 2
    rows = rule.problem_at(times, record[:, 2 : 2 + rule.size])
    rows[:, :n], rows[:, n : n + len(rule.sources)] = (
        record[:, 2:],
        rule.sources_at(times, len(rows)),
    )
    return rule.solved(rows)[0]


def _step_for_growth(rule: Implicit, record: Array) -> float:
    """The longest step that lets grow each oscillation which the record's own steps have damped."""
    if len(record) < 2 or not 2 <= rule.size <= _MOST_WATCHED:
        return np.inf
    span = record[-1, 0] - record[0, 0]
    looked = np.linspace(record[0, 0], record[-1, 0], _LOOKS + 1)[1:]
    rows = np.unique(record[:, 0].searchsorted(looked).clip(1, len(record) - 1))
    jacobians = rule.jacobians_at(_solved_along(rule, record[rows]))
    is_known = np.isfinite(jacobians).all(axis=(1, 2))
    modes, steps = np.linalg.eigvals(jacobians[is_known]), np.diff(record[:, 0])[rows - 1]
    rates = np.abs(modes)
    is_damped = (modes.real * span > _LOOKS) & (rates * steps[is_known, None] > 1)
    is_oscillation = (modes.imag != 0) & (rates * rule.descriptor.lag < 0.01)
    return float(np.min(0.3 / rates[is_damped & is_oscillation], initial=np.inf))


def _failure(rule: Implicit, time: float, trouble: int) -> SolverError:
    return SolverError(
        f"The circuit's equations do not converge at {rule.label(trouble)}, at t = "
        f"{measured(time, 's', 6)}. A loop there may switch with no lag, or an expression may leave "
        "its domain; add the node's real capacitance, or check the parts on it."
    )


def _stretches(
    rule: Implicit, x: Array, until: float, sizes: Array | None, tolerance: float
) -> Iterator[tuple[Course, Array]]:
    """Records of steps. They end early if the state runs away."""
    own, rows = rule.descriptor, values_at(rule, 0.0, x[None])
    if np.isnan(rows).any():
        raise _failure(rule, 0.0, int(rule.solved(rule.problem_at(0.0, x))[1][0]))
    n, time, taken = len(own.labels), 0.0, 0
    steps = int(np.clip(_AT_ONCE // (n + 2), 2000, 100_000))
    whole = course_of(own, rule.sources, 0.0, until, tolerance=tolerance, steps=steps, sizes=sizes)
    recent, longest = np.empty((0, n + 2)), np.inf
    while time < until:
        progress.get()("Integrating", time / until)
        end = whole.edges[
            min(int(whole.edges.searchsorted(time)) + steps // 10, len(whole.edges) - 1)
        ]
        course = course_of(
            own,
            rule.sources,
            time,
            end,
            tolerance=tolerance,
            steps=steps,
            sizes=sizes,
            longest=longest,
        )
        course = course._replace(
            brief=whole.brief, longest=course.longest.clip(0, until / _READINGS)
        )
        record, before = np.empty((1, steps + 1, n + 2)), rows.copy()
        ends = follow(own, course, rows, end, record, "Integrating" if taken else "")
        record, [status], [reached] = record[0, 1 : ends.taken[0] + 1], ends.status, ends.times
        if status == ARRIVED:
            record[-1, 0] = end
        _check_jumps(rule, course, record)
        if (needed := _step_for_growth(rule, record)) < longest / 2:
            rows, longest = before, needed
            continue
        taken, recent = taken + len(record), np.vstack([recent, record])
        back = recent[:, 0].searchsorted(reached * (1 - _LOOKED_BACK), side="right") - 1
        recent = recent[back[back >= 0]]
        if status == FAILED or (
            status != ARRIVED and reached - time < 2 * steps * course.brief < until / 1e3
        ):
            if own.suspects.any():  # it may have come to the end of one of two solutions
                refuse_several(rule, _solved_along(rule, recent))
            raise _failure(rule, reached, ends.troubles[0])
        if taken > MOST_STEPS or taken * until > 30 * MOST_STEPS * reached:
            raise SolverError(
                f"{taken:,} steps reached only t = {measured(reached, 's')} of {measured(until, 's')}, "
                f"held back at {rule.label(ends.troubles[0])}; shorten the run, or look there for "
                "an oscillation or a switch that chatters."
            )
        yield course, record
        time = until if status == ESCAPED else reached


def _run(
    rule: Implicit, x: Array, wanted: Array, sizes: Array | None, tolerance: float
) -> tuple[Array, Array]:
    """Times, and the equations' values at them."""
    times, values, passed, kept = [], [], 0, 0
    for course, record in _stretches(rule, x, wanted[-1], sizes, tolerance):
        reached = wanted.searchsorted(record[-1, 0], side="right")
        own = wanted[passed:reached]
        if (kept := kept + record.size) < _MOST_KEPT:
            own = np.union1d(own, record[record[:, 0] > course.edges[0], 0])
        legs = (course.edges.searchsorted(own) - 1).clip(0, len(course.waves) - 1)
        sources = rule.sources_at(own, len(own))
        sources[:, course.moving - len(course.sizes)] = inputs_on(course, legs, own)
        times.append(own)
        values.append(np.hstack([between(record, own), sources]))
        passed = reached
    lost = np.full((len(wanted) - passed, values[0].shape[1]), np.nan)
    rows = np.vstack([*values, lost])
    rows[0, : rule.size] = x
    parameters = np.tile(rule.parameters, (len(rows), 1))
    return np.concatenate([*times, wanted[passed:]]), np.hstack([rows, parameters])


def integrate(
    rule: Implicit, x: Array, wanted: Array, tolerance: float = TOLERANCE
) -> tuple[Array, Array, Array]:
    """Times, states and signals at `wanted`, which rises from 0, and at the solver's own steps."""
    if len(wanted) == 1 or not rule.descriptor.labels:
        states = np.tile(x, (len(wanted), 1))
        return wanted, states, rule.read(wanted, states)
    times, values = _run(rule, x, wanted, None, tolerance)
    sizes = rule.descriptor.equations.sizes
    moved = np.ptp(values[:, : len(sizes)], axis=0) / sizes
    if 1e-9 < (most := moved.max()) < _SMALL:
        times, values = _run(rule, x, wanted, most * sizes, tolerance)
    return times, values[:, : rule.size], rule.signals_of(values)


def longest_step(rule: Rule, x: Array | None, until: float) -> float:
    """For batches, so that they let grow the oscillations that a run from x, or the usual start, does."""
    if not (isinstance(rule, Implicit) and rule.size and until):
        return np.inf
    stretches = _stretches(rule, rule.guess()[: rule.size] if x is None else x, until, None, ROUGH)
    longest = np.inf
    with suppress(SolverError):
        longest = min(course.longest.max() for course, _ in stretches)
    return float(longest) if longest < until / _READINGS else np.inf
