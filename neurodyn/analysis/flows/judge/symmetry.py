"""Find the starts whose end only rounding chose.

Two neurons with the same parts and the same start stay equal for ever. If they compete, the exact
run ends on a saddle, but sums that are taken in different orders let one of them win.
"""

from dataclasses import replace

import numpy as np

from neurodyn.analysis.attractors import Outcome
from neurodyn.analysis.flows.judge.survey import Survey
from neurodyn.core.checks import Array

_TIED = 1e-11  # of the largest state
_PARTED = 1e-4  # in scales
_NUDGE = 1e-9  # in scales


def _ties(sorted_sizes: Array) -> Array:
    """Whether each size in a row equals the one before it, or the first equals 0."""
    return np.asarray(np.diff(sorted_sizes, prepend=0) <= _TIED * sorted_sizes[:, -1:])


def with_repeats(starts: Array) -> Array:
    """The rows that may have a tie. Every start is looked at, so this is rough and quick."""
    with np.errstate(all="ignore"):
        sizes = np.sort(np.abs(starts, dtype=np.float32)).ravel()
    repeats = (sizes == np.roll(sizes, 1)) | (sizes == 0)
    return np.unique(np.flatnonzero(repeats) // starts.shape[1])


def _suspects(survey: Survey) -> Array:
    """Starts with states that are equal, opposite or zero, and stay so at first, but not to the end."""
    solver, starts = survey.solver, survey.starts
    tied = with_repeats(starts)
    if not len(tied := tied[survey.labels[tied] >= 0]):
        return tied
    soon = starts[tied]
    with np.errstate(all="ignore"):
        for _ in range(3):  # Euler's steps keep a symmetry, and so few cannot blow up the rounding
            soon = soon + 0.1 * solver.scales.fast * solver.system.motion(soon)
    order = np.argsort(np.abs(soon))
    ends = np.array([one.states[0] for one in survey.sets])[survey.labels[tied]]
    ends = np.take_along_axis(np.where(soon < 0, -ends, ends), order, axis=1)
    parted = np.abs(np.diff(ends, prepend=0)) > _PARTED * solver.scales.size[order]
    return np.asarray(tied[(_ties(np.sort(np.abs(soon))) & parted).any(axis=1)])


def check(survey: Survey) -> None:
    """Label as boundary the symmetric starts that end differently when nudged to either side."""
    if not len(suspects := _suspects(survey)):
        return
    starts, effort = survey.starts[suspects], replace(survey.effort, aperiodic=False)
    nudges = _NUDGE * survey.solver.scales.at(starts)
    nudges *= np.random.default_rng(0).uniform(-1, 1, starts.shape[1])
    again = survey.again(np.vstack([starts + nudges, starts - nudges]), effort=effort)
    one, other = again.labels.reshape(2, -1)
    survey.labels[suspects[(one != other) & (np.minimum(one, other) >= 0)]] = Outcome.BOUNDARY
