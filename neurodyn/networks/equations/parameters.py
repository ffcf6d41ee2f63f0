"""The values that a model's equations take from outside."""

import re
from collections.abc import Mapping

import numpy as np
from scipy import sparse

from neurodyn.core import checks
from neurodyn.core.checks import Matrix, Values
from neurodyn.core.errors import InputError
from neurodyn.core.expressions.arrays import Value, tidied
from neurodyn.core.expressions.sums import Sum, of
from neurodyn.core.signals import Signal, signal
from neurodyn.core.tables.labelled import Labelled, labels_along, order_of, refuse_doubt
from neurodyn.networks.equations.statements import NAME, plain

Parameter = float | Matrix | Signal | tuple[Signal, ...]


class ParameterTable(dict[str, Parameter]):
    """By name, and also as attributes."""

    def __getattr__(self, name: str) -> Parameter:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _numbers(key: str, value: Values) -> float | Matrix:
    """A lone row or column is a vector. Columns that are labelled as the rows are take their order."""
    refuse_doubt(value)
    rows, columns = labels_along(value, "index"), labels_along(value, "columns")
    numbers = value.values if isinstance(value, Labelled) else value
    if sparse.issparse(numbers) and numbers.ndim == 2 and min(numbers.shape) > 1:
        numbers = sparse.csr_array(numbers, dtype=float, copy=True)
        checks.array(key, numbers.data)
    else:
        numbers = checks.array(key, checks.quantity(key, numbers)).squeeze()
    if numbers.ndim > 2 or 0 in numbers.shape:
        raise InputError(
            key, f"is {checks.describe(numbers.shape)}; give a number, a vector or a matrix."
        )
    if rows and columns and numbers.ndim == 2 and (order := order_of(rows, columns)):
        numbers = numbers[:, order]
    return numbers if numbers.ndim else float(numbers)


def _checked(key: str, value: Values) -> Parameter:
    changing = (Signal, Mapping)
    if isinstance(value, changing):
        if isinstance(value, Mapping) and "file" in value:
            checks.array(key, value)  # which says how to read a file in Python
        return signal(key, value)
    if isinstance(value, list | tuple) and any(isinstance(item, changing) for item in value):
        return tuple(signal(f"{key}[{i}]", item) for i, item in enumerate(value))
    return _numbers(key, value)


def checked_parameters(given: object) -> ParameterTable:
    """A dot in a name, as PyTorch's have, becomes an underscore."""
    if not isinstance(given, Mapping | None):
        raise InputError(
            "parameters", f"must be a table like {{a = 1}}, got {checks.shown(given)}."
        )
    found = ParameterTable()
    for typed, value in (given or {}).items():
        name = plain(str(typed)).strip().replace(".", "_")
        if not re.fullmatch(NAME, name) or name in found:
            raise InputError(
                "parameters", f"cannot have the name {typed!r}; use letters, digits and _."
            )
        found[name] = _checked(f"parameters.{name}", value)
    return found


def value_of(parameter: Parameter) -> Value:
    if isinstance(parameter, tuple):
        return tidied(np.array(list(map(value_of, parameter)), dtype=object))
    if isinstance(parameter, Signal):
        return of(parameter) if parameter.changes else Sum(float(parameter(0.0)))
    return Sum(parameter) if isinstance(parameter, float) else parameter
