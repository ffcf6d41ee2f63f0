"""The one judge of where runs end. Every analysis that names a point, a cycle or chaos asks here."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from neurodyn.analysis.attractors import FIXED_POINT, KINDS, Outcome
from neurodyn.analysis.flows.judge import boundaries, symmetry
from neurodyn.analysis.flows.judge.lost_states import give_up_on_repellers, give_up_on_underflow
from neurodyn.analysis.flows.judge.rounds import THOROUGH, Effort
from neurodyn.analysis.flows.judge.survey import Survey
from neurodyn.analysis.flows.limit_sets import products
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet
from neurodyn.analysis.flows.preparation import MOST_STATES, Prepared, prepare, resolving_lengths
from neurodyn.core.checks import Array
from neurodyn.core.resources import one_blas_thread
from neurodyn.core.systems.real import RealSystem
from neurodyn.core.systems.scales import scales_of
from neurodyn.solvers.batch import BatchSolver
from neurodyn.solvers.delay_line import DelayLine, line_lengths, most_sections

Past = Callable[[Array], Array]  # the states of one run, as rows, at these times before now
_ROUGH = 0.1  # of a state's scale: a delay line that leaves more than this is not worth a survey
_UNNAMED = "unconnected parts end on sets whose product has no name; study each part alone."
_UNRESOLVED = "their end depends on how finely the past is resolved; simulate them."


@dataclass(frozen=True, eq=False)
class Question:
    """How to follow the starts. With `past` there is one start, which has that history."""

    bounds: Array | None = None
    until: float | None = None
    tolerance: float = 1e-6
    effort: Effort = THOROUGH
    past: Past | None = None
    at_random: bool = False  # whether the starts were drawn so, and hence none is symmetric
    holds_still: Callable[[Survey, Survey], bool] | None = None  # from one delay line to the next


@dataclass(frozen=True, eq=False)
class Subsystem:
    """The survey of the states at `place`. With a delay, `coarse` had a line half as long."""

    place: Array
    prepared: Prepared
    survey: Survey
    sections: int = 0
    coarse: Survey | None = None


@dataclass(frozen=True, eq=False)
class Fates:
    """`labels` index `sets`, or are an `Outcome`. Set k is made of set factors[k, p] of each part p."""

    solver: BatchSolver
    parts: list[Subsystem]
    sets: list[InvariantSet]
    factors: Array
    labels: Array
    reasons: Counter[str]

    def verdict(self, start: int = 0) -> str:
        """A kind of attractor, "unstable", "diverged" or "undecided"."""
        label = int(self.labels[start])
        if label >= 0:
            return KINDS[self.sets[label].kind]
        return "unstable" if label == Outcome.BOUNDARY else Outcome(label).name.lower()


def _surveyed(
    system: RealSystem, place: Array, starts: Array, question: Question, sections: int = 0
) -> Subsystem:
    prepared = prepare(system, question.bounds, starts, sections, question.effort.steps)
    solver = prepared.solver
    inner, entered = solver.system, prepared.enter(starts)
    if question.past and system.delay and inner.is_flow:
        entered = DelayLine(system, sections).loaded(question.past)[None]
    survey = Survey(solver, entered, question.tolerance, effort=question.effort)
    with one_blas_thread(inner.size < 500):
        survey.run(question.until and question.until / prepared.period)
        boundaries.check(survey)
        give_up_on_underflow(survey)
        give_up_on_repellers(survey, system, starts, prepared.period)
        if not question.at_random:
            symmetry.check(survey)
    return Subsystem(place, prepared, survey, sections)


def _agreement(coarse: Survey, fine: Survey, size: int) -> Array:
    """Which starts end the same way on two delay lines. The flow's own states are the first `size`."""
    agree = coarse.labels == fine.labels
    for old, new in set(zip(coarse.labels.tolist(), fine.labels.tolist(), strict=True)):
        if min(old, new) >= 0:
            a, b = coarse.sets[old], fine.sets[new]
            scale, circle = fine.solver.scales.at(b.states).max(0)[:size], fine.solver.system.circle
            means = [circle.charted(one.states[:, :size], scale).mean(axis=0) for one in (a, b)]
            shift = np.abs(means[0] - means[1])
            agree[(coarse.labels == old) & (fine.labels == new)] = (
                a.kind == b.kind
                and abs(a.period - b.period) <= 1e-4 * b.period
                and shift.max() < (1e-4 if a.kind == FIXED_POINT else 0.1)
            )
    return np.asarray(agree)


def _refined(system: RealSystem, place: Array, starts: Array, question: Question) -> Subsystem:
    """Double the sections of a delay line until two in a row agree. Other starts are undecided."""
    if not system.delay:
        return _surveyed(system, place, starts, question)
    lengths = line_lengths(
        system, scales_of(system, question.bounds, starts).slow, MOST_STATES // 2
    )
    if not question.past:
        resolving = resolving_lengths(system, starts, _ROUGH, MOST_STATES // 2)
        lengths = lengths[-max(len(resolving), 2) :]
    first, *longer = lengths[: 1 + question.effort.doublings]
    fine = _surveyed(system, place, starts, question, first)
    for sections in longer:
        coarse, fine = fine.survey, _surveyed(system, place, starts, question, sections)
        agree = _agreement(coarse, fine.survey, system.size)
        still = question.holds_still
        if agree.mean() > 0.99 and (not still or still(coarse, fine.survey)):
            break
    if doubtful := int(np.sum(~agree & (fine.survey.labels != Outcome.UNDECIDED))):
        fine.survey.reasons[_UNRESOLVED] += doubtful
    fine.survey.labels[~agree] = Outcome.UNDECIDED
    return replace(fine, coarse=coarse)


def _narrowed(question: Question, place: Array) -> Question:
    past, bounds = question.past, question.bounds
    return replace(
        question,
        bounds=None if bounds is None else bounds[place],
        past=None if past is None else lambda ago: past(ago)[:, place],
    )


def _joined(solver: BatchSolver, parts: list[Subsystem]) -> Fates:
    each = np.column_stack([part.survey.labels for part in parts])
    outcomes = [Outcome.DIVERGED, Outcome.UNDECIDED, Outcome.BOUNDARY]
    labels = np.select([np.any(each == outcome, axis=1) for outcome in outcomes], outcomes, 0)
    doubts = sum((part.survey.reasons for part in parts), Counter[str]())
    reasons, left = Counter[str](), int(np.sum(labels == Outcome.UNDECIDED))
    for why, count in doubts.most_common():  # a start that is undecided in two parts counts once
        reasons[why], left = min(count, left), max(left - count, 0)
    sets, factors = [], []
    settled = np.flatnonzero(labels == 0)
    found, which = np.unique(each[settled], axis=0, return_inverse=True)
    for k, own in enumerate(found):
        chosen = [part.survey.sets[label] for part, label in zip(parts, own, strict=True)]
        if one := products.product(solver.system, [part.place for part in parts], chosen):
            sets.append(one)
            factors.append(own)
        else:
            reasons[_UNNAMED] += int(np.sum(which == k))
        labels[settled[which == k]] = len(sets) - 1 if one else Outcome.UNDECIDED
    return Fates(solver, parts, sets, factors=np.array(factors), labels=labels, reasons=+reasons)


def fates(system: RealSystem, starts: Array, question: Question) -> Fates:
    """Follow each start until the evidence says where it ends."""
    split = products.parts_of(system)
    if len(split) == 1:
        part = _refined(system, split[0][0], starts, question)
        survey, factors = part.survey, np.arange(len(part.survey.sets))[:, None]
        return Fates(
            survey.solver,
            parts=[part],
            sets=survey.sets,
            factors=factors,
            labels=survey.labels,
            reasons=survey.reasons,
        )
    starts, given = system.completed(starts), question.bounds
    if given is not None and system.hidden:
        question = replace(question, bounds=np.vstack([given, system.bounds[len(given) :]]))
    parts = [
        _refined(own, place, starts[:, place], _narrowed(question, place)) for place, own in split
    ]
    longest = most_sections(system, MOST_STATES) if system.delay else 0
    sections = min(max(part.sections for part in parts), max(longest, 1))
    return _joined(prepare(system, given, starts, sections).solver, parts)
