"""Check that a rule repeats as its user says: with each angle, and in time."""

import numpy as np

from neurodyn.core.checks import Array, Names
from neurodyn.core.errors import InputError
from neurodyn.core.forms.rules import Rule
from neurodyn.core.systems.angles import TURN, Angles

_PROBES = 8
_AGREEMENT = 1e-6  # of the rates' range, which leaves room for a period typed to ten digits


def _probes(rule: Rule, box: Array | None) -> Array:
    low, high = (0.1, 1.0) if box is None else box.T
    return np.random.default_rng(0).uniform(low, high, (_PROBES, rule.size))


def _differs(change: Array, rates: Array) -> bool:
    return bool(
        np.any(np.abs(change) > _AGREEMENT * np.nan_to_num(np.abs(rates)).max(axis=0) + 1e-12)
    )


def check_angles(
    rule: Rule, angles: Angles, names: Names, box: Array | None, is_flow: bool
) -> None:
    states = _probes(rule, box)
    with np.errstate(all="ignore"):
        rates = rule(0.3, states)
        for place, lift in zip(angles.places, angles.lifts, strict=True):
            for turned in (rule(0.3, states + turn * lift) for turn in (TURN, -TURN)):
                if _differs(turned - rates if is_flow else angles.gap(turned, rates), rates):
                    raise InputError(
                        "angles",
                        f"lists {names[place]}, but the equations change when it turns by 2π; use "
                        "it only through sin and cos, in radians, or take it off the list.",
                    )


def check_period(rule: Rule, period: float, box: Array | None) -> None:
    states = np.tile(_probes(rule, box), (8, 1))
    times = np.random.default_rng(0).uniform(0, 3 * period, len(states))
    with np.errstate(all="ignore"):
        rates = rule(times, states)
        if _differs(rule(times + period, states) - rates, rates):
            raise InputError(
                "period",
                f"= {period:.10g} does not make the equations repeat; give it to more digits or as "
                "a formula, or remove it.",
            )
