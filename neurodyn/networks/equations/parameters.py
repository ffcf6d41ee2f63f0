"""The values that a model's equations take from outside."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np
from scipy import sparse

from neurodyn.core import checks
from neurodyn.core.checks import Matrix, Values
from neurodyn.core.errors import InputError
from neurodyn.core.expressions.arrays import Value, dense, tidied
from neurodyn.core.expressions.evaluation import evaluate
from neurodyn.core.expressions.sums import Sum, Workspace, of, working_in
from neurodyn.core.inputs import signal
from neurodyn.core.quantities import parse_quantity
from neurodyn.core.signals import Signal
from neurodyn.core.tables.edge_ends import named_ends
from neurodyn.core.tables.labelled import Labelled, labels_along, only_count, order_of, refuse_doubt
from neurodyn.core.tables.weights import is_graph, weights_and_names
from neurodyn.files.parameters import names_a_file, read_arrays, read_parameter
from neurodyn.files.tables import file_and_layout
from neurodyn.networks.equations.scope import Names
from neurodyn.networks.equations.statements import NAME, blaming, expression, plain

Parameter = float | Matrix | Signal | tuple[Signal, ...]


class ParameterTable(dict[str, Parameter]):
    """By name, and also as attributes."""

    def __getattr__(self, name: str) -> Parameter:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _arranged(key: str, value: Values) -> tuple[Values, list[list[str] | None]]:
    """The numbers, and the labels along each axis. A network's matrix is read as `weights` are."""
    rows, columns = labels_along(value, "index"), labels_along(value, "columns")
    is_square = rows and columns and len(rows) > 1 and order_of(rows, columns) is not None
    if is_square or is_graph(value) or (columns and named_ends(columns)):
        matrix, names = weights_and_names(key, value, ())
        order = order_of(rows, names) if rows and is_square else None
        if order is None:
            return matrix, [list(names)] * 2
        return matrix[order][:, order], [rows, rows]
    refuse_doubt(value)
    return value.values if isinstance(value, Labelled) else value, [rows, columns]


def _numbers(key: str, value: Values, orders: list[list[str]]) -> float | Matrix:
    """A lone row or column is a vector. Labels that an earlier parameter had take their `orders`."""
    numbers, labels = _arranged(key, value)
    if sparse.issparse(numbers) and numbers.ndim == 2 and min(numbers.shape) > 1:
        numbers = sparse.csr_array(numbers, dtype=float, copy=True)
        checks.array(key, numbers.data)
    else:
        numbers = checks.array(key, checks.quantity(key, numbers))
    for axis, own in enumerate(labels):
        if own and len(own) > 1 and not only_count(own):
            orders.append(own)
            if order := next(filter(None, (order_of(known, own) for known in orders)), None):
                numbers = numbers[:, order] if axis else numbers[order]
    numbers = numbers.squeeze() if isinstance(numbers, np.ndarray) else numbers
    if numbers.ndim > 2 or 0 in numbers.shape:
        raise InputError(
            key, f"is {checks.describe(numbers.shape)}; give a number, a vector or a matrix."
        )
    return numbers if numbers.ndim else float(numbers)


def _of_text(key: str, text: str) -> Values:
    """A quantity such as "10k", or a formula of numbers such as "2*pi/3"."""
    with suppress(ValueError):
        return parse_quantity(text)
    with blaming(f"= {checks.shown(text)}", key), working_in(Workspace()):
        return dense(evaluate(expression(text), Names({}, {"pi": Sum(math.pi)})))


def _checked(key: str, value: Values, orders: list[list[str]]) -> Parameter:
    changing = (Signal, Mapping)
    if names_a_file(value):
        path, layout = file_and_layout(key, value)
        value = read_parameter(path, **layout)
    if isinstance(value, changing):
        return signal(key, value)
    if isinstance(value, list | tuple) and any(isinstance(item, changing) for item in value):
        return tuple(signal(f"{key}[{i}]", item) for i, item in enumerate(value))
    return _numbers(key, _of_text(key, value) if isinstance(value, str) else value, orders)


def checked_parameters(given: object) -> ParameterTable:
    """A dot in a name, as PyTorch's have, becomes an underscore."""
    given = {"file": given} if isinstance(given, str | PathLike) else given
    if not isinstance(given, Mapping | None):
        raise InputError(
            "parameters", f"must be a table like {{a = 1}}, got {checks.shown(given)}."
        )
    table, found, orders = dict(given or {}), ParameterTable(), list[list[str]]()
    if names_a_file(table.get("file")):
        table = read_arrays(Path(table.pop("file"))) | table
    for typed, value in table.items():
        name = plain(str(typed)).strip().replace(".", "_")
        if not re.fullmatch(NAME, name) or name in found:
            raise InputError(
                "parameters", f"cannot have the name {typed!r}; use letters, digits and _."
            )
        found[name] = _checked(f"parameters.{name}", value, orders)
    return found


def value_of(parameter: Parameter) -> Value:
    if isinstance(parameter, tuple):
        return tidied(np.array(list(map(value_of, parameter)), dtype=object))
    if isinstance(parameter, Signal):
        return of(parameter) if parameter.changes else Sum(float(parameter(0.0)))
    return Sum(parameter) if isinstance(parameter, float) else parameter
