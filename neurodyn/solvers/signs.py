"""States that can never reach zero, as a population cannot, since they stand still there.

Such a state may come back from any smallness, so solvers hold its error to a share of itself.
"""

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.rules import Rule

TINY = 1e-80  # of its size, below which such a state is followed by its logarithm
_MOST_STATES = 1000  # as each is tried with a state of its own


def _in_proportion(small: Array, smaller: Array) -> Array:
    return np.asarray(np.abs(np.log10(smaller / small) + 10) < 1)


def _alone(rule: Rule, time: float, x: Array, probes: Array) -> Array:
    """Which states have a rate in proportion to themselves, also far below the others' rounding.

    So does a state that is fed at zero, if the rule has no value beyond.
    """
    kept = np.ones(len(x), dtype=bool)
    for state in probes:
        own = np.flatnonzero(kept)
        chosen = own[:, None] == np.arange(len(x))
        small, smaller, beyond = (
            rule(time, np.where(chosen, share * state, state)) for share in (1e-30, 1e-40, -1e-30)
        )
        at_edge = np.isnan(beyond).any(axis=1) & np.isfinite(smaller).all(axis=1)
        fed = at_edge & (smaller[chosen] * state[own] > 0)
        kept[own] = fed | (_in_proportion(small[chosen], smaller[chosen]) & (x[own] != 0))
    return kept


def _feeds(rule: Rule, time: float, state: Array, group: Array) -> Array:
    """Entry (j, i) is the rate at which state j of a group that is all but gone feeds its state i."""
    rows = np.where(group, 1e-30 * np.diag(state)[group], state)
    return np.asarray(
        (rule(time, rows) * np.sign(state))[:, group] / np.abs(1e-30 * state[group, None])
    )


def _together(rule: Rule, time: float, x: Array, probes: Array, group: Array) -> Array:
    """Those of `group` that vanish together and only feed each other, as an epidemic's stages do.

    They count only if something else can make them grow again, and if x has some of them to begin with.
    """
    while group.any():
        rates = rule(time, np.where(group, np.outer([1e-30, 1e-40], probes[0]), probes[0]))
        if (kept := _in_proportion(*rates[:, group])).all():
            if group.all() and not rule.inputs:
                break
            one, other = (_feeds(rule, time, state, group) for state in probes)
            kept = np.asarray(((one >= 0) | np.eye(len(one), dtype=bool)).all(axis=0))
            if kept.all():
                reached = x[group] != 0
                for _ in range(np.count_nonzero(~reached)):
                    reached |= reached @ one > 0
                group[group] = reached & bool(rule.inputs or not np.allclose(one, other))
                return group
        group[group] = kept
    return np.zeros(len(x), dtype=bool)


def keeps_sign(rule: Rule, time: float, x: Array) -> Array:
    """Which states of a flow cannot reach zero from x."""
    if rule.is_network or len(x) > _MOST_STATES:
        return np.zeros(len(x), dtype=bool)
    # Beside x, where a rate might vanish by chance.
    probes = np.where(x == 0, 0.01, x) * np.random.default_rng(0).uniform(0.9, 1, (2, len(x)))
    with np.errstate(all="ignore"):
        alone = _alone(rule.forgiving(), time, x, probes)
        return np.asarray(alone | _together(rule.forgiving(), time, x, probes, ~alone))
