"""What a survey's own starts cannot show: what lies beyond them, and how much their last digits matter."""

from dataclasses import dataclass, replace

import numpy as np

from neurodyn.analysis.attractors import CONTINUUM, KINDS, Outcome
from neurodyn.analysis.basin_result import Beyond
from neurodyn.analysis.flows.judge.fates import Fates, Subsystem
from neurodyn.analysis.flows.judge.survey import Survey
from neurodyn.core.checks import Array
from neurodyn.core.forms.structure import is_reciprocal

_RAYS = 24
_FACTORS = 4.0 ** np.arange(1, 11)  # times the bounds' reach
_RETRIED = 128  # starts that are followed again
_NUDGE = 1e-9  # in scales
_BRIEF = 15  # time constants, within which no transient loses that many digits


@dataclass(frozen=True, eq=False)
class _Probe:
    """Starts along rays from the middle of a part's bounds, through the sides that are a guess."""

    part: Subsystem
    limits: Array

    def starts(self, rays: Array, factors: Array) -> Array:
        scales, n = self.part.survey.solver.scales, len(self.limits)
        rows = scales.middle[:n] + (rays[:, None] * factors[:, None]).reshape(-1, n)
        return np.asarray(rows.clip(*self.limits.T))

    def labels(self, starts: Array) -> Array:
        return self.part.survey.again(self.part.prepared.enter(starts)).labels


def _beyond_part(part: Subsystem, middle: Array) -> list[Beyond]:
    survey = part.survey
    scales = survey.solver.scales
    assert scales.open_sides is not None
    n = len(scales.open_sides)
    probe = _Probe(part, np.where(scales.open_sides, [-np.inf, np.inf], scales.bounds[:n]))
    axes = np.vstack([np.ones(n), np.eye(n)[: _RAYS // 2]])
    rays = np.vstack([axes, -axes, np.random.default_rng(0).uniform(-1, 1, (_RAYS, n))])
    rays *= scales.reach[:n] / np.abs(rays).max(axis=1, keepdims=True)
    labels = probe.labels(probe.starts(rays, _FACTORS)).reshape(len(rays), -1)
    seen, found = {*survey.labels.tolist(), Outcome.BOUNDARY}, []
    flat = any(survey.sets[label].kind == CONTINUUM for label in seen if label >= 0)
    for label in sorted(set(labels.ravel().tolist()) - seen)[:10]:
        if label >= 0 and flat and survey.sets[label].kind == CONTINUUM:
            continue  # a far stretch of the same one cannot be told from another
        rung, ray = np.argwhere(label == labels.T)[0]
        far, near = _FACTORS[rung], _FACTORS[rung] / 4
        for _ in range(2 * (label != Outcome.UNDECIDED)):
            factors = np.geomspace(near, far, 17)
            reached = probe.labels(probe.starts(rays[[ray]], factors[1:])) == label
            near, far = factors[np.argmax([*reached[:-1], True]) :][:2]
        start, state = middle.copy(), middle.copy()
        start[part.place] = probe.starts(rays[[ray]], np.array([far]))[0][: len(part.place)]
        if label < 0:
            found.append(Beyond(Outcome(label).name.lower(), start))
        else:
            state[part.place] = survey.sets[label].states[0, : len(part.place)]
            found.append(Beyond(KINDS[survey.sets[label].kind], start, state))
    return found


def beyond(fates: Fates) -> list[Beyond] | None:
    """Outcomes that only starts outside the bounds reach. None unless the bounds are a guess."""
    guessed = [part for part in fates.parts if part.survey.solver.scales.open_sides is not None]
    if not guessed:
        return None
    n = sum(len(part.place) for part in fates.parts)
    usual = fates.sets[fates.labels.max()].states[0] if fates.labels.max() >= 0 else None
    middle = (fates.solver.scales.middle if usual is None else usual)[:n]
    return [one for part in guessed for one in _beyond_part(part, middle)]


def _sensitive_share(survey: Survey) -> float:
    solver, labels = survey.solver, survey.labels
    system, scales = solver.system, solver.scales
    decided = np.flatnonzero((labels >= 0) | (labels == Outcome.DIVERGED))
    descends = system.energy is not None or (system.form and is_reciprocal(system.form))
    no_chaos = solver.is_flow and (system.size < 3 or descends)
    if no_chaos or not len(decided) or survey.times.max() < _BRIEF * scales.slow:
        return 0.0
    if np.ptp(labels[decided]) == 0 and len(decided) > 30:
        return 0.0
    generator = np.random.default_rng(0)
    chosen = generator.permutation(decided)[
        : _RETRIED if system.dynamics.is_compiled else _RETRIED // 8
    ]
    starts = survey.starts[chosen]
    nudges = _NUDGE * scales.at(starts) * generator.uniform(-1, 1, starts.shape)
    effort = replace(survey.effort, cycles=False, aperiodic=False)  # the known sets are enough
    again = survey.again(starts + nudges, survey.tolerance / 2, effort).labels
    changed = (again != labels[chosen]) & ((again >= 0) | (again == Outcome.DIVERGED))
    return float(changed.mean() * len(decided) / len(labels))


def sensitive_share(fates: Fates) -> float:
    """The share of starts that end elsewhere when their last digits, and the solver's, change."""
    return float(1 - np.prod([1 - _sensitive_share(part.survey) for part in fates.parts]))
