"""Weights that carry their neurons' names: data frames, labelled tables and NetworkX graphs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError

_SOURCES_DOWN = re.compile(r"\W*(from|source|pre)\W+(to|target|post)\W*", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Labelled:
    """Numbers with labels on their rows or columns, under the names that a data frame uses."""

    values: Any
    index: list[str] | None = None
    columns: list[str] | None = None
    corner: str = ""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        dense = self.values.toarray() if sparse.issparse(self.values) else self.values
        return np.asarray(dense, dtype=dtype)


def fold(name: object) -> str:
    """A label as it is compared: padding and letter case do not count."""
    return " ".join(str(name).split()).casefold()


def order_of(wanted: Iterable[object], labels: Iterable[object]) -> list[int] | None:
    """Where each wanted name is among the labels, if they are the same names."""
    wanted, labels = list(wanted), list(labels)
    for spell in (str, fold):
        place = {spell(label): i for i, label in enumerate(labels)}
        names = [spell(name) for name in wanted]
        if len(place) == len(labels) == len(names) and set(names) == set(place):
            return [place[name] for name in names]
    return None


def by_name(key: str, value: Values, names: Sequence[str]) -> Values:
    """Per-neuron values in the order of `names`, if they are labelled with those names."""
    for axis, side in ((-1, "columns"), (0, "index")):
        labels = getattr(value, side, None)
        if labels is None or callable(labels) or len(labels) != len(names):
            continue
        if (order := order_of(names, labels)) is not None:
            return np.take(np.asarray(value), order, axis=axis)
        known = set(map(fold, names))
        strangers = [label for label in labels if fold(label) not in known]
        if 0 < len(strangers) <= len(names) / 2:
            hint = checks.suggestion(strangers[0], names)
            raise InputError(key, f"has the label {strangers[0]!r}, which is no neuron; {hint}")
    return value


def per_neuron(key: str, value: Values, names: Sequence[str], **limits: bool) -> Array:
    return checks.vector(
        key, by_name(key, checks.quantity(key, value), names), len(names), **limits
    )


def from_edges(
    sources: list[str], targets: list[str], weights: Array, nodes: list[str]
) -> Labelled:
    """Edges that join the same pair add up."""
    place = {node: i for i, node in enumerate(nodes)}
    ends = ([place[node] for node in targets], [place[node] for node in sources])
    return Labelled(sparse.csr_array((weights, ends), shape=(len(nodes),) * 2), nodes, nodes)


def _from_graph(key: str, graph: Any) -> Labelled:
    edges = list(graph.to_directed().edges(data="weight", default=1.0))
    sources, targets = ([str(edge[end]) for edge in edges] for end in (0, 1))
    weights = checks.array(key, [edge[2] for edge in edges])
    return from_edges(sources, targets, weights, [str(node) for node in graph.nodes])


def _telling(labels: Iterable[object] | None) -> list[str] | None:
    """The labels as text, unless they only count the rows."""
    text = None if labels is None else [str(label).strip() for label in labels]
    counting = text and any(text == [str(i + first) for i in range(len(text))] for first in (0, 1))
    return None if counting else text


def weights_and_names(
    key: str, value: Values, names: Any, **limits: bool
) -> tuple[Any, tuple[str, ...]]:
    """A square matrix [to, from], and its neurons' names: `names` if given, else its own labels.

    Rows are matched to columns by label. A corner that reads "from/to" marks the transpose.
    """
    if hasattr(value, "to_directed"):
        value = _from_graph(key, value)
    if not hasattr(value, "columns"):
        matrix = checks.square(key, value, **limits)
        return matrix, checks.names("names", names, matrix.shape[0])

    matrix = checks.square(key, value.values, **limits)
    down, across = _telling(value.index), _telling(value.columns)
    if down or across:
        labels = [
            [str(x).strip() for x in side]
            for side in (value.index, value.columns)
            if side is not None
        ]
        order = order_of(labels[-1], labels[0])
        if order is not None:
            matrix = matrix[order]
        elif down and across and (shared := set(map(fold, down)) & set(map(fold, across))):
            odd = next((x for x in down + across if fold(x) not in shared), None)
            cause = f"has {odd!r} on one side only" if odd else "repeats a label"
            raise InputError(key, f"{cause}; label the rows and the columns with the same names.")
    if _SOURCES_DOWN.fullmatch(
        str(value.corner if isinstance(value, Labelled) else value.index.name)
    ):
        matrix = checks.square(key, matrix.T, **limits)
    own = across or down
    if names is None:
        return matrix, checks.names(f"{key} labels", own, matrix.shape[0])
    given = checks.names("names", names, matrix.shape[0])
    if own and (order := order_of(given, own)) is not None:
        matrix = matrix[order][:, order]
    return matrix, given
