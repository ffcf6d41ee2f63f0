"""The functions that an expression may call, each built from the core's operations."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from neurodyn.core.checks import describe
from neurodyn.core.expressions.arrays import (
    Value,
    added,
    chosen,
    dense,
    is_constant,
    larger,
    matrix_product,
    minus,
    operated,
    over,
    power,
    rearranged,
    scaled,
    shape_of,
    summed,
    tidied,
    times,
    transposed,
)
from neurodyn.core.expressions.sums import Sum, charge
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS

Function = Callable[..., Value]
ONE, ZERO = Sum(1.0), Sum()


def _of(activation: str) -> Function:
    return lambda x: operated(activation, x)


exp, log, sqrt, above = map(_of, ("exp", "log", "sqrt", "above"))


def whole(value: Value, least: float = -math.inf) -> int:
    """A count, an index or an axis."""
    if not isinstance(value, Sum) or value.terms or value.constant % 1 or value.constant < least:
        bound = f" of at least {least:g}" if least > -math.inf else ""
        raise ValueError(f"needs one constant whole number{bound} as a count, index or axis")
    return int(value.constant)


def smaller(a: Value, b: Value) -> Value:
    return scaled(larger(scaled(a, -1), scaled(b, -1)), -1)


def _atan(x: Value) -> Value:
    return scaled(operated("arctan", scaled(x, 2 / math.pi)), math.pi / 2)


def _cosh(x: Value) -> Value:
    return scaled(added(exp(x), exp(scaled(x, -1))), 0.5)


def _hypot(x: Value, y: Value) -> Value:
    return sqrt(added(times(x, x), times(y, y)))


def _asin(x: Value) -> Value:
    return scaled(_atan(over(x, added(ONE, sqrt(minus(ONE, times(x, x)))))), 2)


def _atan2(y: Value, x: Value) -> Value:
    """By the tangent of half the angle from whichever end of the x axis is nearer."""
    near = scaled(_atan(over(y, added(_hypot(x, y), operated("abs", x)))), 2)
    end = minus(Sum(math.pi), scaled(above(scaled(y, -1)), math.tau))
    return chosen(above(scaled(x, -1)), minus(end, near), near)


def _log_add_exp(a: Value, b: Value) -> Value:
    return added(b, operated("softplus", minus(a, b)))


def _in_pairs(function: Function, x: Value) -> Value:
    """Combine all entries as in a tournament, which keeps the chain of units short."""
    entries = dense(x).ravel()
    while len(entries) > 1:
        half = len(entries) // 2
        winners = function(tidied(entries[:half]), tidied(entries[half : 2 * half]))
        entries = np.concatenate([dense(winners), entries[2 * half :]])
    return tidied(entries[0])


def _extreme(function: Function) -> Function:
    return lambda x, *more: reduce(function, more, x) if more else _in_pairs(function, x)


def _softmax(x: Value) -> Value:
    """No exponential in it can overflow."""
    return exp(minus(x, _in_pairs(_log_add_exp, x)))


def _axis(x: Value, axis: Value | None) -> int | None:
    if axis is None:
        return None
    if not -len(shape_of(x)) <= whole(axis) < len(shape_of(x)):
        raise ValueError(
            f"asks for axis {whole(axis)} of {describe(shape_of(x))}; axes count from 0"
        )
    return whole(axis)


def _mean(x: Value, axis: Value | None = None) -> Value:
    total = summed(x, _axis(x, axis))
    return scaled(total, math.prod(shape_of(total)) / math.prod(shape_of(x)))


def _filled(function: Callable[[int], np.ndarray], dimensions: int = 1) -> Function:
    def filled(count: Value) -> Value:
        charge(coefficients=float(min(whole(count, 1), 10**12)) ** dimensions / 4)
        return tidied(function(whole(count)))

    return filled


def _range(first: Value, end: Value | None = None) -> Value:
    first, end = (ZERO, first) if end is None else (first, end)
    if shape_of(first) or shape_of(end):
        raise ValueError("gives arange a vector; its ends are single numbers")
    return added(first, _filled(np.arange)(minus(end, first)))


def _rolled(x: Value, by: Value, axis: Value | None = None) -> Value:
    return rearranged(lambda a: np.roll(a, whole(by) % max(a.size, 1), _axis(x, axis)), x)


def _diag(x: Value) -> Value:
    charge(coefficients=max(shape_of(x), default=1) ** 2 / 4)
    return rearranged(lambda entries: np.diag(np.atleast_1d(entries)), x)


def _outer(a: Value, b: Value) -> Value:
    return times(
        rearranged(lambda x: x.reshape(-1, 1), a), rearranged(lambda x: x.reshape(1, -1), b)
    )


def _correlate(x: Value, template: Value) -> Value:
    """Each entry's neighbours, weighted by a template that is centred on it. Outside is zero."""
    shape, sides = shape_of(x), shape_of(template)
    if not shape or len(sides) != len(shape) or not all(side % 2 for side in sides):
        raise ValueError(
            f"correlates {describe(shape)} with {describe(sides)}; the template needs as many "
            "axes, and an odd number of entries along each"
        )
    padded, weights = np.pad(dense(x), [(side // 2,) * 2 for side in sides]), dense(template)
    shifted = np.lib.stride_tricks.sliding_window_view(padded, shape)
    parts = (times(tidied(weights[place]), tidied(shifted[place])) for place in np.ndindex(sides))
    return reduce(added, parts)


def _joined(x: Value, *more: Value) -> Value:
    charge(coefficients=sum(math.prod(shape_of(value)) for value in (x, *more)))
    return rearranged(lambda *arrays: np.concatenate([a.ravel() for a in arrays]), x, *more)


def _reshaped(x: Value, rows: Value, columns: Value) -> Value:
    shape = whole(rows, 1), whole(columns, 1)
    if math.prod(shape) != math.prod(shape_of(x)):
        raise ValueError(
            f"reshapes {describe(shape_of(x))} to {describe(shape)}; keep their number"
        )
    return rearranged(lambda entries: entries.reshape(shape), x)


def _clip(x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    if low is None:
        return operated("clip", x)
    if high is None:
        raise ValueError("gives clip() two values; give x alone, or x, low and high")
    return smaller(larger(x, low), high)


def _exactly(a: Value, b: Value) -> Value:
    return minus(ONE, above(operated("abs", minus(a, b))))


def _modulo(a: Value, b: Value) -> Value:
    if is_constant(a) and is_constant(b) and dense(b).all():
        return tidied(dense(a) % dense(b))
    return minus(a, times(b, operated("floor", over(a, b))))


COMPARISONS: dict[str, Function] = {
    ">": lambda a, b: above(minus(a, b)),
    "<": lambda a, b: above(minus(b, a)),
    ">=": lambda a, b: minus(ONE, above(minus(b, a))),
    "<=": lambda a, b: minus(ONE, above(minus(a, b))),
    "==": _exactly,
    "!=": lambda a, b: minus(ONE, _exactly(a, b)),
}

# These act on each entry of an array alone.
BY_ENTRY: dict[str, Function] = {
    **{name: _of(name) for name in (*NEURON_ACTIVATIONS, "exp", "log", "sqrt", "sin", "cos")},
    **{name: _of(name) for name in ("abs", "erf", "softplus", "floor")},
    "sigmoid": _of("unipolar"),
    "heaviside": _of("step"),
    "clip": _clip,
    "ln": log,
    "log10": lambda x: scaled(log(x), 1 / math.log(10)),
    "log2": lambda x: scaled(log(x), 1 / math.log(2)),
    "log1p": lambda x: log(added(ONE, x)),
    "expm1": lambda x: minus(exp(x), ONE),
    "exprel": lambda x: over(ONE, operated("bernoulli", x)),
    "pow": power,
    "tan": lambda x: over(operated("sin", x), operated("cos", x)),
    "asin": _asin,
    "acos": lambda x: minus(Sum(math.pi / 2), _asin(x)),
    "atan": _atan,
    "atan2": _atan2,
    "hypot": _hypot,
    "sinh": lambda x: times(operated("tanh", x), _cosh(x)),
    "cosh": _cosh,
    "atanh": lambda x: scaled(minus(log(added(ONE, x)), log(minus(ONE, x))), 0.5),
    "logaddexp": _log_add_exp,
    "ceil": lambda x: scaled(operated("floor", scaled(x, -1)), -1),
    "mod": _modulo,
    "max": _extreme(larger),
    "min": _extreme(smaller),
    "where": chosen,
}
FUNCTIONS: dict[str, Function] = BY_ENTRY | {
    "sum": lambda x, axis=None: summed(x, _axis(x, axis)),
    "mean": _mean,
    "norm": lambda x: sqrt(summed(times(x, x))),
    "softmax": _softmax,
    "logsumexp": partial(_in_pairs, _log_add_exp),
    "dot": matrix_product,
    "outer": _outer,
    "transpose": transposed,
    "diag": _diag,
    "roll": _rolled,
    "concatenate": _joined,
    "flatten": lambda x: _joined(x),
    "reshape": _reshaped,
    "correlate": _correlate,
    "arange": _range,
    "ones": _filled(np.ones),
    "zeros": _filled(np.zeros),
    "eye": _filled(np.eye, 2),
}


def called(name: str, function: Function, arguments: Sequence[Value]) -> Value:
    signature = inspect.signature(function)
    try:
        signature.bind(*arguments)
    except TypeError:
        wanted = len(signature.parameters)
        raise ValueError(f"gives {name}() {len(arguments)} values, not {wanted}") from None
    return function(*arguments)
