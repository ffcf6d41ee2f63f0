"""Turn what a user typed into numbers and arrays, or say what is wrong with it."""

import difflib
import inspect
import reprlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from os import PathLike
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from neurodyn.core.errors import InputError
from neurodyn.core.quantities import parse_quantity

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = sparse.csr_array
Matrix: TypeAlias = Array | Sparse
Quantity: TypeAlias = float | str
"""A number, or text such as "10k" or "5%"."""
Names: TypeAlias = Sequence[str]
"""One for each neuron. Where there are none, they are x1, x2, …"""
Document: TypeAlias = dict[str, Any]
"""A table of TOML or JSON as it was parsed, which may hold anything."""

# A model's field holds whatever was typed until the model has checked it, and the checked value from
# then on. No one type covers both.
Values: TypeAlias = Annotated[Any, "array"]
"""Numbers in any array-like shape. In a scenario, a key of this type may name a data file."""
Weights: TypeAlias = Annotated[Any, "weights"]
"""A network's square matrix. In a scenario, its file may also be an edge list or a graph."""
Parameters: TypeAlias = Annotated[Any, "parameters"]
"""A table of numbers, arrays and signals. In a scenario, an entry or the whole may name a file."""
ByName: TypeAlias = Annotated[Any, "by name"]
"""Values for the states, in their order or in a table by name."""
File: TypeAlias = Annotated[Any, "file"]
"""In a scenario, a file name given for a key of this type is relative to the scenario."""


def shown(value: object) -> str:
    """A user's value, short enough for a message."""
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)


def suggestion(word: object, known: Iterable[str]) -> str:
    options = list(known)
    usual = {
        "sigmoid": "unipolar",
        "logistic": "unipolar",
        "identity": "linear",
        "asynchronous": "random",
    }
    word = usual[str(word)] if usual.get(str(word)) in options else word
    close = difflib.get_close_matches(str(word).strip().lower(), options, n=1)
    listed = ", ".join(options[:30]) + (", …" if len(options) > 30 else "")
    return f"did you mean {close[0]!r}?" if close else f"use one of: {listed}."


def choice(key: str, value: object, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(key, f"cannot be {shown(value)}; {suggestion(value, options)}")
    return value


def keywords(
    function: Callable[..., object],
    given: Mapping[str, object],
    skip: int = 0,
    hidden: Collection[str] = (),
) -> None:
    """Refuse keys that `function` does not take, and name the ones it needs."""
    parameters = {
        k: p
        for k, p in list(inspect.signature(function).parameters.items())[skip:]
        if k not in hidden
    }
    for key, value in given.items():
        if key not in parameters:
            hint = suggestion(key, parameters) if parameters else "remove it."
            raise InputError(key, f"= {shown(value)} is not a known key; {hint}")
    for key, parameter in parameters.items():
        if parameter.default is parameter.empty and key not in given:
            raise InputError(key, "is missing; add it.")


def keys_of_type(function: Callable[..., object], *annotations: object) -> set[str]:
    parameters = inspect.signature(function).parameters
    return {key for key, parameter in parameters.items() if parameter.annotation in annotations}


def _entry(key: str, index: Iterable[int]) -> str:
    return key + "".join(f"[{i}]" for i in index)


def _first_fault(key: str, value: object) -> InputError:
    """Find the entry that stops `value` from being an array of real numbers."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, PathLike) or (isinstance(value, Mapping) and "file" in value):
        return InputError(key, "names a file; in Python, read it with read_table or read_weights.")
    if not isinstance(value, list | tuple):
        return InputError(key, f"must be a real number, got {shown(value)}; replace it.")
    shapes = []
    for i, item in enumerate(value):
        converted = _real(item)
        if converted is None:
            return _first_fault(f"{key}[{i}]", item)
        shapes.append(converted.shape)
    usual = Counter(shapes).most_common(1)[0][0]
    odd = next(i for i, shape in enumerate(shapes) if shape != usual)
    return InputError(
        f"{key}[{odd}]",
        f"has {describe(shapes[odd])} where other entries have {describe(usual)}; "
        "make them the same length.",
    )


def _real(value: object) -> Array | None:
    try:
        converted = np.asarray(value)
    except ValueError:
        return None
    if converted.dtype == object and all(type(item) in (int, float) for item in converted.flat):
        return converted.astype(float)
    return converted.astype(float, order="C") if converted.dtype.kind in "biuf" else None


def describe(shape: Sequence[int]) -> str:
    if len(shape) < 2:
        return f"{shape[0]} values" if shape and shape[0] != 1 else "one value"
    return "a " + "x".join(map(str, shape)) + " table"


def array(key: str, value: Values, *, positive: bool = False, infinite: bool = False) -> Array:
    """A read-only copy of `value` as floats, finite unless `infinite` is set."""
    converted = _real(value.toarray() if sparse.issparse(value) else value)
    if converted is None:
        raise _first_fault(key, value)
    good = ~np.isnan(converted) if infinite else np.isfinite(converted)
    if positive:
        good &= converted > 0
    if not good.all():
        index = tuple(np.argwhere(~good)[0])
        wanted = "a number" if infinite else "a finite number"
        wanted = "a number above 0" if positive else wanted
        raise InputError(
            _entry(key, index), f"must be {wanted}, got {converted[index]:g}; replace it."
        )
    converted.setflags(write=False)
    return converted


def number(key: str, value: object, *, positive: bool = False, least: float = -np.inf) -> float:
    converted = array(key, quantity(key, value), positive=positive)
    if converted.ndim or isinstance(value, bool):
        raise InputError(key, f"must be one number, got {shown(value)}; replace it.")
    if converted < least:
        raise InputError(key, f"must be at least {least:g}, got {value}; raise it.")
    return float(converted)


def optional_positive(key: str, value: object) -> float | None:
    return None if value is None else number(key, value, positive=True)


def quantity(key: str, value: Values) -> Values:
    """`value` with any text in it, such as "10k" or "1ms", turned into numbers."""
    if isinstance(value, list | tuple):
        return [quantity(f"{key}[{i}]", item) for i, item in enumerate(value)]
    try:
        return parse_quantity(value) if isinstance(value, str) else value
    except ValueError as error:
        raise InputError(
            key, f"= {shown(value)} {error}; values look like 0.5, '10k' or '1ms'."
        ) from None


def count(key: str, value: object, least: int = 1, most: int = 2**62) -> int:
    converted = number(key, value)
    if converted != int(converted) or not least <= converted <= most:
        span = f"from {least} to {most:,}" if most < 2**62 else f"of at least {least}"
        raise InputError(key, f"must be a whole number {span}, got {value}; change it.")
    # A float would round a whole number past 2**53.
    return int(value if isinstance(value, int | np.integer) else converted)


def share(key: str, value: object, ends: bool = False) -> float:
    """A part of a whole, as 0.05 or "5%". It may be 0 or 1 only if `ends` is set."""
    if isinstance(value, str) and value.strip().endswith("%"):
        part = number(key, value.strip()[:-1]) / 100
    else:
        part = number(key, value)
    if not (0 <= part <= 1 if ends else 0 < part < 1):
        raise InputError(
            key, f"must be between 0 and 1, got {shown(value)}; write 5% as '5%' or 0.05."
        )
    return part


def flag(key: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(key, f"must be true or false, got {shown(value)}; replace it.")
    return bool(value)


def series(key: str, value: Values, **limits: bool) -> Array:
    """A list of numbers, which a file may hold as one row or one column."""
    converted = array(key, value, **limits)
    if converted.size == 0 or converted.size != max(converted.shape, default=1):
        raise InputError(key, f"must be a list of numbers, got {describe(converted.shape)}.")
    return converted.reshape(-1)


def vector(key: str, value: Values, size: int, **limits: bool) -> Array:
    """One value per neuron. A single number stands for all."""
    converted = array(key, value, **limits)
    if converted.ndim == 0:
        return np.broadcast_to(converted, size)
    if converted.size != size or size not in converted.shape:
        raise InputError(
            key,
            f"needs {describe([size])}, got {describe(converted.shape)}; "
            "give one for each, or a single number for all.",
        )
    return converted.reshape(size)


def rows(key: str, value: Values, width: int) -> Array:
    """A table of `width` columns. A flat list is one row, or one column if `width` is 1."""
    converted = array(key, value)
    table = converted.reshape(-1, 1) if width == 1 and converted.ndim < 2 else converted
    table = np.atleast_2d(table)
    if table.ndim != 2 or table.shape[1] != width or not len(table):
        raise InputError(
            key, f"needs rows of {describe([width])}, got {describe(converted.shape)}; resize them."
        )
    return table


def square(key: str, value: Values, **limits: bool) -> Matrix:
    """A square matrix, dense or CSR as it was given."""
    if sparse.issparse(value):
        matrix = sparse.csr_array(value, copy=True)
        matrix.sum_duplicates()
        try:
            matrix.data = array(key, matrix.data).copy()
        except InputError:
            raise InputError(key, "must hold finite real numbers only; replace the rest.") from None
    else:
        matrix = array(key, value, **limits)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.shape[0] == 0:
        raise InputError(
            key,
            f"must be square, got {describe(matrix.shape)}; "
            "give one row and one column for each neuron.",
        )
    return matrix


def is_absent(names: object) -> bool:
    return names is None or (isinstance(names, tuple) and not names)


def names(key: str, value: object, size: int, prefix: str = "x") -> tuple[str, ...]:
    if is_absent(value):
        return tuple(f"{prefix}{i + 1}" for i in range(size))
    listed = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else []
    if len(listed) != size or not all(isinstance(name, str) and name for name in listed):
        raise InputError(key, f"must be a list of {size} names, got {shown(value)}; correct it.")
    if len(set(listed)) < size:
        twice = Counter(listed).most_common(1)[0][0]
        raise InputError(key, f"has {twice!r} more than once; make each name different.")
    return tuple(map(str, listed))


def position(key: str, value: object, known: Sequence[str]) -> int:
    """The index of a neuron that is given by name, or by index from 0."""
    if isinstance(value, str):
        return known.index(choice(key, value, known))
    return count(key, value, 0, len(known) - 1)


def bounds(key: str, value: Values, size: int) -> Array:
    """One (low, high) row per state."""
    box = array(key, quantity(key, value))
    if box.shape not in ((2,), (1, 2), (size, 2)):
        raise InputError(
            key, f"must be [low, high] or {size} such pairs, got {shown(value)}; reshape it."
        )
    box = np.broadcast_to(box, (size, 2))
    if np.any(box[:, 0] >= box[:, 1]):
        raise InputError(key, f"needs each low below its high, got {shown(value)}; reorder them.")
    return box


def dotted(
    table: Mapping[str, object], marks: Collection[str], prefix: str = ""
) -> dict[str, object]:
    """Tables within tables under dotted keys. A table that has one of the keys `marks` is a value."""
    found: dict[str, object] = {}
    for key, value in table.items():
        if isinstance(value, Mapping) and not any(mark in value for mark in marks):
            found |= dotted(value, marks, f"{prefix}{key}.")
        else:
            found[f"{prefix}{key}"] = value
    return found


def refuse_given(options: Mapping[str, object], problem: str) -> None:
    """Refuse the first of these keys that has a value."""
    for key, value in options.items():
        if value is not None:
            raise InputError(key, f"= {shown(value)} {problem}")
