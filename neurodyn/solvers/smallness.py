"""States that stand still at zero, as a population does, and so may come back from any smallness.

Each state of a flow gets a grade. The error of a PLAIN one is a share of its scale, and that of a
RELATIVE one is a share of itself. A LIFTED one is relative too; it keeps its sign, and its rate is
exactly in proportion to it, so that it can be followed below the least number there is. A ROUNDED
one is the same but for a formula such as 1 − exp(−x), which loses it early, so it is lifted sooner.
"""

from collections.abc import Iterable

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.rules import Rule

PLAIN, RELATIVE, ROUNDED, LIFTED = range(4)
# By grade, the share of its size below which a state is followed by its logarithm.
FLOORS = np.array([np.nan, np.nan, 1e-8, 1e-80])
_MOST_STATES = 1000  # as each is tried with a state of its own
_MOST_LEFT_OUT = 60  # states, up to which groups are sought without each one in turn
_SHARES = np.array([0, 1e-7, 1e-8, 1e-16, 1e-18, 1e-30, 1e-40, 1e-120, -1e-30])


def _in_proportion(small: Array, smaller: Array) -> Array:
    """Of rates at 1e-30 and 1e-40 of a state."""
    return np.asarray(np.abs(np.log10(smaller / small) + 10) < 1)


def _alone(rule: Rule, time: float, x: Array, state: Array, own: Array) -> Array:
    """The grades of the states `own`, from each one's rate as it alone becomes small."""
    chosen = own[:, None] == np.arange(len(x))
    rows = np.where(chosen, _SHARES[:, None, None] * state, state)
    rates = rule(time, rows.reshape(-1, len(x))).reshape(rows.shape)
    zero, light, slight, fine, finer, small, smaller, least, _ = rates[:, chosen] / state[own]
    is_exact = np.abs(least / smaller * 1e80 - 1) < 1e-6
    is_idle = (np.abs(smaller) < 1e-55) & (np.abs(slight) < 1e-14)  # for now, or to first order
    grades = np.where(_in_proportion(small, smaller), np.where(is_exact, LIFTED, RELATIVE), PLAIN)
    is_lost = (zero == 0) & np.isclose(finer * 1e18, smaller * 1e40, 1e-9, 0)
    is_lost &= np.isclose(light, 10 * slight, 1e-4, 0) & ~np.isclose(
        slight * 1e8, smaller * 1e40, 1e-3, 0
    )
    grades = np.select([is_idle, is_lost], [LIFTED, ROUNDED], grades) * (x[own] != 0)
    # A state that is fed at zero counts if its feed is a trickle, or the rule has no value beyond.
    is_resolved = np.isclose(fine - zero, 100 * (finer - zero), 1e-5, 0) & (fine != zero)
    trickles = (is_resolved | (np.abs(slight - zero) < 1e-14)) & (zero < 1e-5)
    trickles |= zero < 1e-4 * np.abs(light - zero) / 1e-7
    trickles &= (x[own] != 0) | (zero > 0)
    at_edge = np.isnan(rates[-1]).any(axis=1) & np.isfinite(rates[-3]).all(axis=1)
    is_fed = (grades == PLAIN) & (smaller > 0) & (trickles | at_edge)
    return np.where(is_fed, np.where(at_edge, LIFTED, RELATIVE), grades)


def _groups(rule: Rule, time: float, state: Array, candidates: Array) -> Array:
    """Rows of states whose rates vanish in proportion when they all do: the largest such group, and
    the largest without each of its members."""

    def pruned(groups: Array) -> Array:
        while True:
            small, smaller = (
                rule(time, np.where(groups, s * state, state)) for s in (1e-30, 1e-40)
            )
            if np.array_equal(kept := groups & _in_proportion(small, smaller), groups):
                return groups
            groups = kept

    [largest] = pruned(candidates[None])
    members = np.flatnonzero(largest)
    if not 2 < len(members) <= _MOST_LEFT_OUT:
        return np.asarray(largest[None])
    others = pruned(largest & (members[:, None] != np.arange(len(state))))
    return np.unique(np.vstack([largest, others]), axis=0)


def _together(rule: Rule, time: float, x: Array, probes: Array, group: Array) -> Array:
    """The grades of states that vanish together, as an epidemic's stages or an oscillation's do.

    They count only if something else can make them grow again, and if x has some of them to begin with.
    """
    grades = np.full(len(x), PLAIN)
    if not x[group].any() or (group.all() and not rule.inputs):
        return grades
    # Entry (j, i) is the rate at which state j feeds state i.
    one, other = (
        (rule(time, np.where(group, 1e-30 * np.diag(state)[group], state)) * np.sign(state))[
            :, group
        ]
        / np.abs(1e-30 * state[group, None])
        for state in probes
    )
    if rule.inputs or not np.allclose(one, other):
        reached = x[group] != 0
        for _ in range(np.count_nonzero(~reached)):
            reached |= reached @ np.abs(one) > 0
        only_feed = np.all((one >= 0) | np.eye(len(one), dtype=bool))
        grades[group] = reached * (LIFTED if only_feed else RELATIVE)
    return grades


def grades_of(rule: Rule, times: Iterable[float], x: Array, size: Array) -> Array:
    """For a run from x, as far as the rule at these times shows."""
    if rule.is_network or not rule.is_explicit or len(x) > _MOST_STATES:
        return np.full(len(x), PLAIN)
    grades = np.full(len(x), LIFTED)
    # Beside x, where a rate might vanish by chance.
    typical = np.where(x < 0, -1, 1) * np.maximum(np.abs(x), 0.01 * size).clip(1e-30)
    probes = typical * np.random.default_rng(0).uniform(0.9, 1, (2, len(x)))
    rule = rule.forgiving()
    for time in times:
        now = grades.copy()
        with np.errstate(all="ignore"):
            for state in probes:
                if len(own := np.flatnonzero(now)):
                    now[own] = np.minimum(now[own], _alone(rule, time, x, state, own))
            if (candidates := (now == PLAIN) & (grades != PLAIN)).any():
                for group in _groups(rule, time, probes[0], candidates):
                    now = np.maximum(now, _together(rule, time, x, probes, group))
        grades = np.minimum(grades, now)
    return grades
