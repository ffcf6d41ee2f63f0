"""Change one value of a model or a scenario by its key, such as weights[0][1] or parts.R1."""

import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import cast

import numpy as np
from scipy import sparse

from neurodyn.core import checks
from neurodyn.core.checks import Values
from neurodyn.core.errors import InputError
from neurodyn.core.results import Result
from neurodyn.core.tables.labelled import Labelled


def finished(key: str) -> InputError:
    return InputError(
        key,
        "cannot be changed in a board or a training run, which is finished; change the model that "
        "it came from and build it again. A sweep's `measure` can do the building.",
    )


def _scaled(key: str, node: Values, factor: float) -> Values:
    if isinstance(node, Labelled):
        return replace(node, values=node.values * factor)
    if node is None or isinstance(node, Mapping):
        raise InputError(key, "scales a value that is not written out; give it.")
    return factor * (
        node
        if sparse.issparse(node)
        else checks.array(key, checks.quantity(key, node), infinite=True)
    )


def _entry_set(key: str, node: Values, steps: list[str | int], value: Values) -> Values:
    matrix = (
        sparse.lil_array(node, dtype=float)
        if sparse.issparse(node)
        else np.array(node, dtype=float)
    )
    matrix = matrix.reshape(-1) if len(steps) == 1 and 1 in matrix.shape else matrix
    index = cast(tuple[int, ...], tuple(steps))
    matrix[index] = checks.number(key, value) * (matrix[index] if key.endswith("*") else 1)
    return matrix


def _having(key: str, parameters: Values, name: str) -> Values:
    """A misspelt name must not become a new parameter, which would change nothing."""
    if not isinstance(parameters, Mapping) or name not in parameters:
        is_table = parameters and isinstance(parameters, Mapping)
        hint = checks.suggestion(name, parameters) if is_table else "add it there."
        raise InputError(key, f"is not under the model's `parameters`; {hint}")
    return parameters


def _table_at(root: Values, key: str) -> Values:
    for name in key.split("."):
        root = (root.get(name) if isinstance(root, Mapping) else getattr(root, name, None)) or {}
    return root


def assigned(
    root: Values,
    key: str,
    value: Values,
    load: Callable[[str, Values], Values] = lambda _, node: node,
) -> Values:
    """A copy of a model or of nested tables with one value replaced, or multiplied if the key ends in *.

    `load(name, node)` may turn a file's name into its contents.
    """
    # What follows the name of a table of parts is one name or pattern, dots and stars included.
    if named := re.fullmatch(r"((?:\w+\.)?(?:parts|drift|opens|shorts))\.(.+)", key):
        return assigned(root, named[1], {**_table_at(root, named[1]), named[2]: value})
    if not re.fullmatch(r"[^.\[\]*]+(\.[^.\[\]*]+|\[\d+\])*\*?", key):
        raise InputError(checks.shown(key), "is not a key; write it like model.weights[0][1].")

    def descend(node: Values, steps: list[str | int], name: str) -> Values:
        if not steps:
            return (
                _scaled(key, load(name, node), checks.number(key, value))
                if key.endswith("*")
                else value
            )
        step, rest = steps[0], steps[1:]
        if isinstance(node, Result):
            raise finished(key)
        if isinstance(step, str) and is_dataclass(node) and not isinstance(node, type):
            keys = [field.name for field in fields(node)]
            if "parameters" in keys and step not in keys:  # a parameter may go by its name alone
                checks.choice(key, step, [*vars(node)["parameters"], *keys])
                return descend(node, ["parameters", *steps], name)
            checks.choice(key, step, keys)
            return replace(node, **{step: descend(getattr(node, step), rest, step)})
        if isinstance(step, str):
            if name == "parameters" and key.startswith(("model.", "parameters.")):
                node = _having(key, load(name, node), step)
            if not isinstance(node, Mapping | None):
                raise InputError(
                    key, f"reaches into {name}, which is not a table; shorten the key."
                )
            return {**(node or {}), step: descend((node or {}).get(step), rest, step)}
        node = load(name, node)
        try:
            if isinstance(node, Labelled):
                return replace(node, values=_entry_set(key, node.values, steps, value))
            if isinstance(node, list | tuple):
                return [*node[:step], descend(node[step], rest, name), *node[step + 1 :]]
            if isinstance(node, np.ndarray) or sparse.issparse(node):
                return _entry_set(key, node, steps, value)
        except IndexError:
            raise InputError(
                key, f"is outside {name}, whose entries count from 0; lower it."
            ) from None
        raise InputError(key, f"needs {name} to be written out as a list; write it so.")

    return descend(
        root, [name or int(index) for name, index in re.findall(r"([^.\[\]*]+)|\[(\d+)\]", key)], ""
    )
