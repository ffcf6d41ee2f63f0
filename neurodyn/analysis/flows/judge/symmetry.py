"""Find the starts whose end only rounding chose.

Two neurons with the same parts and the same start stay equal for ever. If they compete, the exact
run ends on a saddle, but sums that are taken in different orders let one of them win.
"""

from dataclasses import replace

import numpy as np

from neurodyn.analysis.attractors import Outcome
from neurodyn.analysis.flows.judge.survey import Survey
from neurodyn.core.checks import Array

_TIED = 1e-11  # of the largest scale
_PARTED = 1e-4  # in scales
_NUDGE = 1e-9  # in scales


def lost_a_tie(early: Array, late: Array, scale: Array) -> Array:
    """Whether states whose `early` moves from the start are equal, opposite or zero are not so `late`.

    Moves are compared, and not states, since a mirror may lie anywhere. Each run is a row.
    """
    order = np.argsort(np.abs(early))
    tied = np.diff(np.sort(np.abs(early)), prepend=0) <= _TIED * scale.max()
    late = np.take_along_axis(np.where(early < 0, -late, late), order, axis=1)
    parted = np.abs(np.diff(late, prepend=0)) > _PARTED * scale[order]
    return np.asarray((tied & parted).any(axis=1))


def _with_repeats(moves: Array) -> Array:
    """The rows that may have a tie. Every start is looked at, so this is rough and quick."""
    sizes = np.sort(np.abs(np.rint(moves / _NUDGE), dtype=np.float32)).ravel()
    repeats = (sizes == np.roll(sizes, 1)) | (sizes == 0)
    return np.unique(np.flatnonzero(repeats) // moves.shape[1])


def _suspects(survey: Survey) -> Array:
    """The starts that reach an attractor, and lose a tie on the way."""
    system, scales = survey.solver.system, survey.solver.scales
    n, step = len(system.given_names), 0.1 * scales.fast
    tied = _with_repeats(system.motion(survey.starts)[:, :n] * (step / scales.size[:n].max()))
    if not len(tied := tied[survey.labels[tied] >= 0]):
        return tied
    soon = starts = survey.starts[tied]
    for _ in range(3):  # Euler's steps keep a symmetry, and so few cannot blow up the rounding
        soon = soon + step * system.motion(soon)
    ends = np.array([one.states[0] for one in survey.sets])[survey.labels[tied]]
    lost = lost_a_tie(
        (soon - starts)[:, :n], system.circle.gap(ends, starts)[:, :n], scales.size[:n]
    )
    return np.asarray(tied[lost])


def check(survey: Survey) -> None:
    """Label as boundary the symmetric starts that end differently when nudged to either side."""
    with np.errstate(all="ignore"):
        suspects = _suspects(survey)
    if not len(suspects):
        return
    starts, effort = survey.starts[suspects], replace(survey.effort, aperiodic=False)
    nudges = _NUDGE * survey.solver.scales.at(starts)
    nudges *= np.random.default_rng(0).uniform(-1, 1, starts.shape[1])
    again = survey.again(np.vstack([starts + nudges, starts - nudges]), effort=effort)
    one, other = again.labels.reshape(2, -1)
    survey.labels[suspects[(one != other) & (np.minimum(one, other) >= 0)]] = Outcome.BOUNDARY
