"""Products, quotients and functions of sums, each as the fewest and best-behaved units.

Formulas that would overflow or be 0/0 as typed are recognised by their shape. So 1/(1 + exp(−x)) is
one bounded unit, and x/(1 − exp(−x)) has a value and a slope at zero.
"""

import math

import numpy as np

from neurodyn.core.expressions.sums import Sum, Unit, of, total, unit
from neurodyn.core.forms.operations import OPERATIONS
from neurodyn.core.signals import Clock, Sine, Step

_SAME = 1e-13  # the relative difference within which two factors differ only by rounding
_MOST_FACTORS = 6  # of a product, among which one is sought that cancels
_MOST_SQUARED = 1024  # the largest whole exponent that is taken by repeated squaring


def _ratio(a: Sum, b: Sum) -> float | None:
    """a/b, if that is a constant."""
    if not b.terms or a.terms.keys() != b.terms.keys():
        return None
    first = next(iter(b.terms))
    ratio = a.terms[first] / b.terms[first]
    pairs = ((factor, b.terms[term]) for term, factor in a.terms.items())
    if not math.isclose(a.constant, ratio * b.constant, rel_tol=_SAME):
        return None
    return ratio if all(math.isclose(p, ratio * q, rel_tol=_SAME) for p, q in pairs) else None


def _as_unit(a: Sum) -> tuple[Unit, float]:
    """A unit and a factor whose product is a."""
    if len(a.terms) != 1 or a.constant:
        return unit("linear", a), 1.0
    [(term, factor)] = a.terms.items()
    return term if isinstance(term, Unit) else unit("linear", of(term)), factor


def _as_sum(one: Unit) -> Sum:
    return one.argument if one.activation == "linear" else of(one)


def _is_unit(a: Sum) -> bool:
    return len(a.terms) == 1 and not a.constant and isinstance(next(iter(a.terms)), Unit)


def _of_time(activation: str, a: Sum) -> Sum | None:
    """A wave or a switch of time alone, as a signal whose period or edge the solvers know."""
    clock, rate = next(iter(a.terms.items()))
    if len(a.terms) > 1 or not isinstance(clock, Clock):
        return None
    if activation in ("sin", "cos"):
        phase = math.degrees(a.constant) + 90 * (activation == "cos")
        wave = Sine(frequency=abs(rate) / math.tau, phase=math.copysign(1, rate) * phase)
        return of(wave) * math.copysign(1, rate)
    if activation in ("sign", "step", "above") and not clock.counts:
        on = of(Step(start=-a.constant / rate))
        on = on if rate > 0 else Sum(1.0) - on
        return on * 2 - 1 if activation == "sign" else on
    return None


def _one_plus_exp(a: Sum) -> tuple[float, float, Sum] | None:
    """(c, s, y) if a is c·(1 + s·exp(y)), where s is ±1."""
    if not (found := a.lone("exp")) or not a.constant:
        return None
    share = found[1] / a.constant
    return a.constant, math.copysign(1, share), found[0].argument + math.log(abs(share))


def operated(activation: str, a: Sum) -> Sum:
    operation = OPERATIONS[activation]
    if not a.terms:
        with np.errstate(all="ignore"):
            value = float(operation.value(np.float64(a.constant)))
        if not math.isfinite(value):
            raise ValueError(f"{operation.verb or 'is not defined at'} {a.constant:g}")
        return Sum(value)
    if activation == "linear":
        return a
    if activation == "log" and (shape := _one_plus_exp(a)) and min(shape[:2]) > 0:
        return operated("softplus", shape[2]) + math.log(shape[0])
    return _of_time(activation, a) or of(unit(activation, a))


def _without(a: Sum, factor: Sum, depth: int = _MOST_FACTORS) -> Sum | None:
    """a/factor, if a is plainly a multiple of it."""
    if (ratio := _ratio(a, factor)) is not None:
        return Sum(ratio)
    if a.constant or not depth:
        return None
    if found := a.lone("square"):
        rest = _without(found[0].argument, factor, depth - 1)
        return rest and product(rest, found[0].argument) * found[1]
    if found := a.lone("product"):
        assert found[0].partner
        both = found[0].argument, _as_sum(found[0].partner)
        for one, other in (both, both[::-1]):
            if rest := _without(one, factor, depth - 1):
                return product(rest, other) * found[1]
    return None


def _cancelled(a: Sum, b: Sum) -> Sum | None:
    """a·b without its 0/0, if a is a quotient by 1 − exp(y) and b is a multiple of y."""
    if a.constant or not (found := a.lone("quotient")):
        return None
    assert found[0].partner
    below = _as_sum(found[0].partner)
    if (shape := _one_plus_exp(below)) and shape[1] < 0 and _without(b, shape[2]):
        return quotient(product(found[0].argument, b), below) * found[1]
    return None


def product(a: Sum, b: Sum) -> Sum:
    if not (a.terms and b.terms):
        return a * b.constant if a.terms else b * a.constant
    if _ratio(a, b) == 1:
        return of(unit("square", a))
    if found := _cancelled(a, b) or _cancelled(b, a):
        return found
    if (_is_unit(a), -len(a.terms)) > (_is_unit(b), -len(b.terms)):
        a, b = b, a
    partner, factor = _as_unit(b)
    return of(unit("product", a, partner)) * factor


def _logistic(a: Sum, b: Sum, size: float, y: Sum) -> Sum:
    """a/b, where b is size·(1 + exp(y))."""
    falling = operated("unipolar", y * -1.0) * (1 / size)
    if a.terms.keys() != b.terms.keys():
        return product(a, falling)
    [term] = b.terms
    return falling * a.constant + operated("unipolar", y) * (a.terms[term] / b.terms[term])


def quotient(a: Sum, b: Sum) -> Sum:
    if not b.terms:
        if not b.constant:
            raise ValueError("divides by zero")
        return Sum(a.constant / b.constant, {t: f / b.constant for t, f in a.terms.items()})
    if not (a.terms or a.constant):
        return a
    if shape := _one_plus_exp(b):
        size, sign, y = shape
        if sign > 0:
            return _logistic(a, b, size, y)
        if rest := _without(a, y):
            return product(rest, operated("bernoulli", y)) * (-1 / size)
    if (shape := _one_plus_exp(a)) and shape[1] < 0 and (rest := _without(b, shape[2])):
        return quotient(Sum(-shape[0]), product(rest, operated("bernoulli", shape[2])))
    partner, factor = _as_unit(b)
    return of(unit("quotient", a, partner)) * (1 / factor)


def power(a: Sum, b: Sum) -> Sum:
    p = b.constant
    if not (a.terms or b.terms):
        try:
            return Sum(math.pow(a.constant, p))
        except (ValueError, OverflowError):
            raise ValueError(f"raises {a.constant:g} to the power {p:g}") from None
    if b.terms:
        return operated("exp", product(b, operated("log", a)))
    if p < 0:
        return quotient(Sum(1.0), power(a, b * -1.0))
    if p in (0, 1):
        return a if p else Sum(1.0)
    if p == 0.5:
        return operated("sqrt", a)
    if p % 1 or p > _MOST_SQUARED:
        return of(unit("power", a, unit("linear", b)))
    even = of(unit("square", power(a, Sum(p // 2))))
    return product(a, even) if p % 2 else even


def _between(x: Sum, low: float, high: float) -> Sum:
    middle, half = (low + high) / 2, (high - low) / 2
    return of(unit("clip", (x - middle) * (1 / half))) * half + middle if half > 0 else Sum(low)


def larger(a: Sum, b: Sum) -> Sum:
    if not a.terms:
        a, b = b, a
    if b.constant == -math.inf:
        return a
    if not (gap := a - b).terms:
        return a if gap.constant > 0 else b
    # max(min(x, high), low) is one bounded unit rather than two unbounded ones.
    if (found := a.lone("relu")) and found[1] == -1 and not b.terms:
        return _between(Sum(a.constant) - found[0].argument, b.constant, a.constant)
    return b + of(unit("relu", gap))


def chosen(condition: Sum, a: Sum, b: Sum) -> Sum:
    """a where the condition is 1, and b where it is 0. The other may be outside its domain."""
    if not condition.terms:
        return a if condition.constant else b
    if not (gap := a - b).terms:
        return b + condition * gap.constant
    # Two straight pieces that meet are a kink, and no jump.
    if (found := condition.lone("above")) and (slope := _ratio(gap, found[0].argument)):
        rising = of(unit("relu", found[0].argument)) * slope
        return b + rising if found[1] > 0 else a - rising
    sides = ((a, condition), (b, Sum(1.0) - condition))
    return total([_gated(value, gate) for value, gate in sides])


def _gated(value: Sum, gate: Sum) -> Sum:
    if not value.terms:
        return gate * value.constant
    return of(unit("gate", value, unit("linear", gate)))
