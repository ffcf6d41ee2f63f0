"""States that can never reach zero, as a population cannot, since they stand still there.

Such a state may come back from any smallness, so solvers hold its error to a share of itself.
"""

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.rules import Rule

TINY = 1e-80  # of its size, down to which such a state is followed
_SMALL = 1e-12  # of its size, below which a state acts on others only through a ratio
_MOST_STATES = 1000  # as each is tried with a state of its own


def keeps_sign(rule: Rule, time: float, x: Array) -> Array:
    """Which states have a rate in proportion to themselves, also far below the others' rounding.

    So does a state that is fed at zero, if the rule has no value beyond.
    """
    kept = np.zeros(len(x), dtype=bool)
    if rule.is_network or len(x) > _MOST_STATES:
        return kept
    kept[:], rule = True, rule.forgiving()
    # Beside x, where a rate might vanish by chance.
    for state in np.where(x == 0, 0.01, x) * np.random.default_rng(0).uniform(0.9, 1, (2, len(x))):
        own = np.flatnonzero(kept)
        chosen = own[:, None] == np.arange(len(x))
        with np.errstate(all="ignore"):
            small, smaller, beyond = (
                rule(time, np.where(chosen, share * state, state))
                for share in (1e-30, 1e-40, -1e-30)
            )
            at_edge = np.isnan(beyond).any(axis=1) & np.isfinite(smaller).all(axis=1)
            fed = at_edge & (smaller[chosen] * state[own] > 0)
            kept[own] = fed | (
                (np.abs(np.log10(smaller[chosen] / small[chosen]) + 10) < 1) & (x[own] != 0)
            )
    return kept


def dying_out(rule: Rule, time: float, x: Array, floors: Array) -> Array:
    """The states that have come to their floors, and must go on to zero.

    If they waited there, other small states would catch them up. That matters to a rule that takes
    their ratio. A state with no floor has 0 as one.
    """
    small = (np.abs(x) < _SMALL / TINY * np.abs(floors)) & (x != 0)
    if small.sum() < 2 or not (down := small & (np.abs(x) < 1e6 * np.abs(floors))).any():
        return np.zeros(len(x), dtype=bool)
    both = np.array([x, np.where(small, floors, x)])
    with np.errstate(all="ignore"):
        now, later = rule.forgiving()(time, both)[:, small] / both[:, small]
    return np.asarray(down & (not np.allclose(now, later, rtol=1e-3, atol=0)))
