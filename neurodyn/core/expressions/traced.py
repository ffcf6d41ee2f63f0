"""An array that NumPy code can compute with, and that records the computation as sums."""

import builtins
import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import sparse, special

from neurodyn.core.checks import Array
from neurodyn.core.expressions import arrays
from neurodyn.core.expressions.arrays import Value
from neurodyn.core.expressions.functions import COMPARISONS, FUNCTIONS, ONE, ZERO, Function
from neurodyn.core.expressions.stand_ins import WRITES, Untraceable
from neurodyn.core.expressions.sums import Sum

Given = Any  # whatever a user's rule passes to NumPy


def _negative(x: Value) -> Value:
    return arrays.scaled(x, -1)


_SAME_NAMES = "exp log log10 log2 log1p expm1 sqrt sin cos tan tanh sinh cosh hypot logaddexp sign"
_RENAMED = {
    **{name: name for name in (*_SAME_NAMES.split(), "floor", "ceil", "erf", "exprel")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "tanh")},
    **{"absolute": "abs", "fabs": "abs", "maximum": "max", "fmax": "max", "minimum": "min"},
    **{"fmin": "min", "remainder": "mod", "power": "pow", "float_power": "pow", "matmul": "dot"},
    **{"expit": "unipolar", "positive": "linear", "conjugate": "linear", "clip": "clip"},
}
_ORDER = {"greater": ">", "less": "<", "greater_equal": ">=", "less_equal": "<=", "equal": "=="}
_UFUNCS: dict[str, Function] = {
    **{name: FUNCTIONS[own] for name, own in _RENAMED.items()},
    **{name: COMPARISONS[mark] for name, mark in (_ORDER | {"not_equal": "!="}).items()},
    **{"add": arrays.added, "subtract": arrays.minus, "multiply": arrays.times},
    **{"divide": arrays.over, "negative": _negative, "reciprocal": partial(arrays.over, ONE)},
    **dict.fromkeys(("bitwise_and", "logical_and"), arrays.times),
    **dict.fromkeys(("invert", "logical_not"), partial(arrays.minus, ONE)),
    **dict.fromkeys(
        ("bitwise_or", "logical_or"),
        lambda a, b: arrays.minus(arrays.added(a, b), arrays.times(a, b)),
    ),
    "square": lambda x: arrays.times(x, x),
    "heaviside": lambda x, at_zero: arrays.added(
        arrays.times(at_zero, COMPARISONS[">="](x, ZERO)),
        arrays.times(arrays.minus(ONE, at_zero), COMPARISONS[">"](x, ZERO)),
    ),
}
# These only move, add or scale entries, so NumPy can do them on the sums themselves.
_LINEAR_NAMES = (
    "append array_split atleast_1d atleast_2d broadcast_to column_stack concatenate convolve copy "
    "correlate cumsum delete diag diagonal diff expand_dims flip hstack insert moveaxis ndim pad "
    "ravel repeat reshape roll shape size split squeeze stack swapaxes take tile trace transpose vstack"
)
_LINEAR = set(_LINEAR_NAMES.split())


def _entries(given: Given) -> Given:
    """With each traced array, also in lists, as a plain array of sums."""
    if isinstance(given, Traced):
        return given.entries
    if isinstance(given, np.ndarray) and given.dtype == object:
        return np.array(
            [_entries(entry)[()] if isinstance(entry, Traced) else entry for entry in given.flat],
            dtype=object,
        ).reshape(given.shape)
    if type(given) is list:  # in which NumPy would keep an array of one sum as an array
        return [item[()] if isinstance(item, np.ndarray) else item for item in map(_entries, given)]
    return tuple(map(_entries, given)) if type(given) is tuple else given


def value_of(given: Given) -> Value:
    if sparse.issparse(entries := _entries(given)):
        return sparse.csr_array(entries, dtype=float)
    if isinstance(entries, list | tuple):
        return arrays.rearranged(lambda *rows: np.stack(rows), *map(value_of, given))
    if np.iscomplexobj(entries):
        raise Untraceable("it uses complex numbers")
    return arrays.tidied(np.asarray(entries))


def _applied(function: Function, *given: Given) -> "Traced":
    return Traced(function(*map(value_of, given)))


def _wrapped(result: Given) -> Given:
    if isinstance(result, list):
        return list(map(_wrapped, result))
    if isinstance(result, np.ndarray) and result.dtype == object:
        return Traced(result)
    return Traced(result) if isinstance(result, Sum) else result


def _along(
    function: Function, a: Given, axis: int | None = None, keepdims: bool = False
) -> "Traced":
    """A function of all entries, or of those along an axis."""
    entries = arrays.sums_of(value_of(a))
    rows = entries.reshape(-1) if axis is None else np.moveaxis(entries, axis, -1)
    each = [function(arrays.tidied(row)) for row in rows.reshape(-1, rows.shape[-1])]
    shape = np.zeros(entries.shape, bool).any(axis, keepdims=keepdims).shape
    return Traced(np.array(each, dtype=object).reshape(shape))


def _product(x: Value) -> Value:
    factors: list[Value] = arrays.sums_of(x).tolist()
    return reduce(arrays.times, factors)


def _clip(a: Given, a_min: Given = None, a_max: Given = None, **ends: Given) -> Given:
    low, high = ends.get("min", a_min), ends.get("max", a_max)
    raised = a if low is None else _applied(FUNCTIONS["max"], a, low)
    return raised if high is None else _applied(FUNCTIONS["min"], raised, high)


def _filled(shape: Given, fill_value: Given = 0.0, dtype: Given = None) -> Given:
    if dtype not in (None, float, np.float64):
        return np.full(shape, fill_value, dtype)
    return Traced(np.broadcast_to(arrays.sums_of(value_of(fill_value)), shape).copy())


def _filled_like(a: Given, fill_value: Given = 0.0, dtype: Given = None) -> Given:
    return _filled(np.shape(a), fill_value, dtype)


_ARRAY_FUNCTIONS: dict[str, Callable[..., Given]] = {
    **{name: partial(_along, FUNCTIONS[name]) for name in ("sum", "mean", "max", "min")},
    **{name: partial(_applied, FUNCTIONS[name]) for name in ("dot", "outer", "where")},
    **{"amax": partial(_along, FUNCTIONS["max"]), "amin": partial(_along, FUNCTIONS["min"])},
    "prod": partial(_along, _product),
    "norm": lambda x, axis=None, keepdims=False: _along(FUNCTIONS["norm"], x, axis, keepdims),
    "inner": lambda a, b: _applied(FUNCTIONS["dot"], a, np.transpose(b)),
    "clip": _clip,
    "full_like": _filled_like,
    **dict.fromkeys(("zeros_like", "empty_like"), lambda a, dtype=None: _filled_like(a, 0, dtype)),
    "ones_like": lambda a, dtype=None: _filled_like(a, 1.0, dtype),
}


class Traced(NDArrayOperatorsMixin):
    """`entries` is an array of sums, which slices share as NumPy's do; or a sparse matrix."""

    dtype = np.dtype(float)

    def __init__(self, value: Value) -> None:
        plain = isinstance(value, Sum) or (isinstance(value, np.ndarray) and value.dtype != object)
        self.entries: Given = arrays.sums_of(value) if plain else value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: Given, **keys: Given) -> Given:
        out = keys.pop("out", [None])[0]
        if (function := _UFUNCS.get(ufunc.__name__)) is None or keys or "reduce" in method:
            call = ufunc.__name__ + (" in that way" if function else "")
            raise Untraceable(f"it calls {call}, which has no compiled form")
        if method == "outer":
            given = np.reshape(given[0], np.shape(given[0]) + (1,) * np.ndim(given[1])), given[1]
        result = _applied(function, *given)
        if isinstance(out, np.ndarray) and not out.flags.writeable:
            raise Untraceable(WRITES)
        if not isinstance(out, Traced) or not out.entries.ndim:
            # In `total += x`, a number or an array of numbers is replaced and not changed.
            return result
        out[...] = result
        return out

    def __array_function__(self, function: Given, _: Given, given: Given, keys: Given) -> Given:
        if (name := function.__name__) in _ARRAY_FUNCTIONS:
            return _ARRAY_FUNCTIONS[name](*given, **keys)
        if name not in _LINEAR:
            raise Untraceable(f"it calls {name}, which has no compiled form")
        return _wrapped(function(*_entries(given), **{k: _entries(v) for k, v in keys.items()}))

    def __array__(self, dtype: Given = None, copy: Given = None) -> Array:
        if arrays.is_constant(value := value_of(self)) or dtype not in (None, object):
            return np.asarray(self._numbers(), dtype)
        wrapped = np.empty(self.entries.shape, dtype=object)
        for place, entry in np.ndenumerate(arrays.sums_of(value)):
            wrapped[(*place, None)][0] = Traced(entry)
        return wrapped

    def _numbers(self, reason: str = "it passes a state to code that takes only numbers") -> Array:
        if not arrays.is_constant(value := value_of(self)):
            raise Untraceable(reason)
        return arrays.dense(value)

    def __bool__(self) -> bool:
        return bool(self._numbers("it branches on a state or on time"))

    def __float__(self) -> float:
        return float(self._numbers())

    def __int__(self) -> int:
        return int(self._numbers())

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator["Traced"]:
        return iter([self[k] for k in range(len(self))])

    def __getitem__(self, place: Given) -> "Traced":
        chosen = self.entries[self._place(place)]
        return Traced(chosen if isinstance(chosen, np.ndarray) else arrays.tidied(chosen))

    def __setitem__(self, place: Given, given: Given) -> None:
        self.entries[self._place(place)] = arrays.sums_of(value_of(given))[()]

    @staticmethod
    def _place(place: Given) -> Given:
        if isinstance(place, Traced):
            raise Untraceable("it picks entries by a state; np.where can do that")
        return place

    def __getattr__(self, name: str) -> Given:
        """An array's attributes and methods. A plain array of these calls `.exp()` and the like."""
        if name in ("shape", "ndim", "size"):
            return getattr(self.entries, name)
        if name == "T":
            return Traced(arrays.transposed(self.entries))
        if name in ("reshape", "flatten", "copy"):
            return lambda *given: Traced(getattr(self.entries, name)(*given))
        if name == "astype":
            return lambda kind: self.copy() if np.dtype(kind) == float else self._numbers()
        if name in ("item", "tolist"):
            return lambda: list(self) if name == "tolist" and self.ndim else self.reshape(())
        if name in _UFUNCS or name in _ARRAY_FUNCTIONS or name in _LINEAR:
            return partial(getattr(np, name), self)
        raise AttributeError(name)


def _holds_traced(given: Given) -> bool:
    if isinstance(given, list | tuple):
        return any(map(_holds_traced, given))
    return isinstance(given, Traced) or (isinstance(given, np.ndarray) and given.dtype == object)


def _tracing(original: Callable[..., Given], traced: Callable[..., Given]) -> Callable[..., Given]:
    return lambda *given, **keys: (traced if _holds_traced(given) else original)(*given, **keys)


def _extreme(name: str, *given: Given) -> Traced:
    return _applied(FUNCTIONS[name], *(given if len(given) > 1 else given[0]))


def _as_array(given: Given, dtype: Given = None, **_: Given) -> Given:
    if dtype not in (None, float, np.float64):
        raise Untraceable("it converts a state to another type")
    return Traced(arrays.sums_of(value_of(given)))


def _as_if_numbers(asks: Callable[..., Given], given: Given, *more: Given) -> Given:
    """A rule that asks what kind of thing it was given must get the answer that numbers would."""
    if isinstance(given, Traced):
        given = np.zeros(given.shape) if given.ndim else 0.0
    return asks(given, *more)


_OF_MATH = {name: name for name in (*_SAME_NAMES.split(), *FUNCTIONS) if hasattr(math, name)}
_FOR_NUMBERS: list[tuple[Callable[..., Given], Callable[..., Given]]] = [
    *((getattr(math, name), partial(_applied, FUNCTIONS[name])) for name in _OF_MATH),
    *((getattr(builtins, name), partial(_extreme, name)) for name in ("max", "min")),
    *((function, _as_array) for function in (np.array, np.asarray, np.asanyarray)),
    *(
        (asks, partial(_as_if_numbers, asks))
        for asks in (isinstance, hasattr, type, np.isscalar, np.iterable)
    ),
    (math.log, lambda x, base=math.e: np.log(x) / np.log(base)),
    (special.softmax, partial(_applied, FUNCTIONS["softmax"])),
    (special.logsumexp, partial(_applied, FUNCTIONS["logsumexp"])),
]
REPLACED: dict[int, object] = {
    **{id(original): _tracing(original, traced) for original, traced in _FOR_NUMBERS},
    **dict.fromkeys(
        map(id, (np.zeros, np.empty)), lambda shape, dtype=None: _filled(shape, 0, dtype)
    ),
    id(np.ones): lambda shape, dtype=None: _filled(shape, 1.0, dtype),
}
"""Tracing versions of the functions that would ask for plain numbers, by their `id`."""
