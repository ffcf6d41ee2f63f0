"""Arithmetic on single sums and on arrays of them. Arrays of constants stay plain numbers."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse

from neurodyn.core.checks import Array, Sparse, describe
from neurodyn.core.expressions import algebra
from neurodyn.core.expressions.sums import Sum, Term, charge, of, total, unit
from neurodyn.core.forms.operations import OPERATIONS

Value: TypeAlias = Sum | Array | Sparse
"""One sum, an array of sums, or an array of constants."""

_SHARED = 64  # terms, from which a total becomes a unit of its own that every use of it shares


def shape_of(value: Value) -> tuple[int, ...]:
    return () if isinstance(value, Sum) else tuple(value.shape)


def is_constant(value: Value) -> bool:
    return not value.terms if isinstance(value, Sum) else bool(value.dtype != object)


def dense(value: Value) -> Array:
    """As an array of numbers or of sums."""
    if isinstance(value, Sum):
        return np.array(value if value.terms else value.constant)
    if isinstance(value, np.ndarray):
        return value
    charge(coefficients=math.prod(value.shape))
    return np.asarray(value.toarray())


def _as_sum(entry: Sum | float) -> Sum:
    return entry if isinstance(entry, Sum) else Sum(float(entry))


def sums_of(value: Value) -> Array:
    entries = dense(value)
    charge(operations=entries.size * (entries.dtype != object))
    return np.array([_as_sum(entry) for entry in entries.flat], dtype=object).reshape(entries.shape)


def tidied(entries: Array | Sum | float) -> Value:
    """What NumPy made of some values, as a value."""
    if not isinstance(entries, np.ndarray):
        return _as_sum(entries)
    if not entries.ndim:
        return _as_sum(entries.item())
    if entries.dtype != object:
        return np.asarray(entries, dtype=float)
    sums = sums_of(entries)
    if any(entry.terms for entry in sums.flat):
        return sums
    return np.array([entry.constant for entry in sums.flat]).reshape(sums.shape)


def each(of_sums: Callable[..., Sum], of_numbers: Callable[..., Array], *values: Value) -> Value:
    if all(isinstance(value, Sum) for value in values):
        return of_sums(*values)
    size = math.prod(np.broadcast_shapes(*map(shape_of, values)))
    if all(map(is_constant, values)):
        charge(coefficients=size / 4)  # as plain numbers are far cheaper
        with np.errstate(all="ignore"):
            numbers = of_numbers(*map(dense, values))
        if np.isfinite(numbers).all():
            return np.asarray(numbers, dtype=float)
    charge(operations=size)
    return tidied(np.frompyfunc(of_sums, len(values), 1)(*map(sums_of, values)))


def added(*values: Value) -> Value:
    matrices = [value for value in values if isinstance(value, sparse.csr_array)]
    if len(matrices) == len(values):
        return sum(matrices[1:], matrices[0])
    if len(values) > 16 and not all(isinstance(value, Sum) for value in values):
        return added(*values[:15], added(*values[15:]))  # NumPy limits a function's arguments
    return each(lambda *sums: total(sums), lambda *numbers: sum(numbers[1:], numbers[0]), *values)


def times(a: Value, b: Value) -> Value:
    for matrix, factor in ((a, b), (b, a)):
        if sparse.issparse(matrix) and isinstance(factor, Sum) and not factor.terms:
            return matrix * factor.constant
    return each(algebra.product, np.multiply, a, b)


def scaled(a: Value, factor: float) -> Value:
    return a * factor if isinstance(a, Sum) else times(a, Sum(factor))


def minus(a: Value, b: Value) -> Value:
    return added(a, scaled(b, -1))


def over(a: Value, b: Value) -> Value:
    if sparse.issparse(a) and isinstance(b, Sum):
        return times(a, over(Sum(1.0), b))
    return each(algebra.quotient, np.divide, a, b)


def power(a: Value, b: Value) -> Value:
    return each(algebra.power, np.power, a, b)


def larger(a: Value, b: Value) -> Value:
    return each(algebra.larger, np.maximum, a, b)


def chosen(condition: Value, a: Value, b: Value) -> Value:
    return each(algebra.chosen, np.where, condition, a, b)


def operated(activation: str, a: Value) -> Value:
    return each(partial(algebra.operated, activation), OPERATIONS[activation].value, a)


def rearranged(function: Callable[..., Array], *values: Value) -> Value:
    """By a NumPy function that only moves entries about."""
    return tidied(function(*map(dense, values)))


def transposed(a: Value) -> Value:
    if isinstance(a, Sum):
        return a
    return a.T if isinstance(a, np.ndarray) else sparse.csr_array(a.T)


def _total(entries: Sequence[Sum]) -> Sum:
    whole = total([Sum(), *entries])
    return (
        of(unit("linear", whole))
        if len(whole.terms) > _SHARED >= max(len(entry.terms) for entry in entries)
        else whole
    )


def summed(a: Value, axis: int | None = None) -> Value:
    if isinstance(a, Sum):
        return a
    if is_constant(a):
        return tidied(np.asarray(a.sum(axis=axis)))
    rows = dense(a).reshape(-1) if axis is None else np.moveaxis(dense(a), axis, -1)
    totals = [_total(row.tolist()) for row in rows.reshape(-1, rows.shape[-1])]
    return tidied(np.array(totals, dtype=object).reshape(rows.shape[:-1]))


def _mixed(weights: Array | Sparse, vector: Array) -> Array:
    """A matrix of numbers times a vector of sums, as a product of matrices."""
    columns: dict[Term, int] = {}
    places = [columns.setdefault(term, len(columns)) for entry in vector for term in entry.terms]
    factors = [factor for entry in vector for factor in entry.terms.values()]
    lengths = [len(entry.terms) for entry in vector]
    inner = sparse.csr_array(
        (factors, places, np.cumsum([0, *lengths])), shape=(len(vector), len(columns))
    )
    spread = np.minimum((weights != 0) @ np.array(lengths), len(columns))
    charge(operations=weights.shape[0], coefficients=int(spread.sum()))
    rows = sparse.csr_array(weights @ inner)
    rows.eliminate_zeros()
    terms = np.fromiter(columns, dtype=object, count=len(columns))[rows.indices].tolist()
    entries, ends = rows.data.tolist(), rows.indptr.tolist()
    constants = weights @ np.array([entry.constant for entry in vector])
    sums = [
        Sum(constant, dict(zip(terms[begin:end], entries[begin:end], strict=True)))
        for constant, begin, end in zip(constants.tolist(), ends, ends[1:], strict=False)
    ]
    return np.array(sums, dtype=object)


def matrix_product(a: Value, b: Value) -> Value:
    """A single number counts as a matrix with one entry."""
    left, right = shape_of(a), shape_of(b)
    if not left or not right or (len(left) == 1 and right == (1,)):
        return times(a, b) if left != (1,) or right != (1,) else summed(times(a, b))
    if max(len(left), len(right)) > 2 or left[-1] != right[0]:
        raise ValueError(
            f"multiplies {describe(left)} by {describe(right)} with @; the first needs a column "
            "for each row of the second"
        )
    assert not isinstance(a, Sum)
    assert not isinstance(b, Sum)
    if is_constant(a) and is_constant(b):
        if not (sparse.issparse(a) and sparse.issparse(b)):
            charge(coefficients=math.prod(left[:-1] + right[1:]) / 4)
        with np.errstate(all="ignore"):
            result = a @ b
        return result if sparse.issparse(result) else tidied(result)
    if is_constant(b) and len(left) == 1:
        return matrix_product(transposed(b), a)
    if len(right) == 2:
        columns = [dense(matrix_product(a, tidied(column))) for column in dense(b).T]
        return tidied(np.stack(columns, axis=-1))
    if is_constant(a) and len(left) == 2:
        return tidied(_mixed(a, dense(b)))
    return summed(times(a, b), -1)
