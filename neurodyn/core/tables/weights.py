"""Weights from an array, a data frame, a labelled table or a NetworkX graph, with their names."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Matrix, Names, Values
from neurodyn.core.errors import InputError
from neurodyn.core.tables.labelled import (
    Labelled,
    fold,
    is_table,
    numbered_order,
    only_count,
    order_of,
)
from neurodyn.core.tables.layout import Layout

if TYPE_CHECKING:
    from networkx import Graph
    from pandas import DataFrame


def is_graph(value: object) -> bool:
    """Whether it is one of NetworkX's, which would be slow to import for the test."""
    return hasattr(value, "to_directed")


def from_graph(graph: "Graph", layout: Layout, source: str = "The graph") -> Labelled:
    from neurodyn.core.tables.edge_lists import edge_list, sheet_of_edges

    sheet = sheet_of_edges(source, graph.edges(data=True))
    usual = Layout(source=0, target=1, case_sensitive=True, repeats="add")
    if not graph.is_directed():
        usual["direction"] = "both"
    nodes = checks.names(f"{source}'s nodes", list(map(str, graph.nodes)), len(graph))
    return edge_list(sheet.selected(layout), usual | layout, nodes)


def from_frame_of_edges(frame: "DataFrame", layout: Layout) -> Labelled:
    from neurodyn.core.tables.edge_lists import edge_list
    from neurodyn.core.tables.sheet import Sheet

    cells = frame.astype(object).where(frame.notna(), "").map(str).to_numpy(dtype=object)
    rows, columns = (np.arange(1, size + 1) for size in cells.shape)
    sheet = Sheet("The frame", cells, list(map(str, frame.columns)), rows, columns)
    return edge_list(sheet.selected(layout), layout)


def axis_names(table: Values) -> tuple[object, object]:
    """What a table calls its rows and its columns. A file has only its corner cell for both."""
    if isinstance(table, Labelled):
        return table.corner, None
    return table.index.name, table.columns.name


def rows_are_sources(key: str, down: object, across: object = None) -> bool:
    """By the names of a table's axes, or by a corner such as "from/to"."""
    if not (down or across):
        return False
    from neurodyn.core.tables.edge_ends import side_of

    sides = side_of(str(down or "")), side_of(str(across or ""))
    if sides[0] == sides[1] is not None:
        raise InputError(key, f"has the axes {down!r} and {across!r}; name one source, one target.")
    return sides[0] == 0 or sides[1] == 1


def _texts(labels: Iterable[object] | None) -> list[str] | None:
    return None if labels is None else [str(label).strip() for label in labels]


def _is_filler(labels: list[str]) -> bool:
    """Labels that a program made up, such as 0, 1, 2 or V1, V2, V3."""
    frames = {re.sub(r"\d+", "", label) for label in labels}
    return len(frames) == 1 and only_count([re.sub(r"\D", "", label) for label in labels])


def _as_r_heads(label: str) -> str:
    """R turns the names of columns into identifiers."""
    return re.sub(r"^(?=[\d_]|\.\d)", "X", re.sub(r"[^\w.]", ".", label))


def _matched(
    key: str, down: list[str] | None, across: list[str] | None
) -> tuple[list[int] | None, list[str] | None]:
    """The order that puts the rows as the columns are, and the labels that name the neurons."""
    if down is None or across is None:
        return None, down or across
    if (order := order_of(across, down)) is not None:
        return order, across
    if (order := order_of(across, map(_as_r_heads, down))) is not None:
        return order, [down[k] for k in order]
    if only_count(across) and (order := numbered_order(down)) is not None:
        return order, None
    shared = set(map(fold, down)) & set(map(fold, across))
    if only_count(down) or (not shared and _is_filler(down) and not only_count(across)):
        return None, across
    if only_count(across) or (not shared and _is_filler(across) and not numbered_order(down)):
        return None, down
    odd = next((label for label in down + across if fold(label) not in shared), None)
    cause = f"has {odd!r} on one side only" if odd is not None else "repeats a label"
    raise InputError(
        key,
        f"{cause}; label the rows and the columns with the same names, or read the file with "
        "labels = false.",
    )


def _is_frame_of_edges(value: Values) -> bool:
    from neurodyn.core.tables.edge_ends import named_ends

    headings = list(map(str, value.columns))
    return named_ends(headings) and order_of(headings, value.index) is None


def weights_and_names(
    key: str, value: Values, names: Names, **limits: bool
) -> tuple[Matrix, tuple[str, ...]]:
    """A square matrix [to, from], and its neurons' names: `names` if given, else its own labels.

    Rows are matched to columns by label. Sources down the side mark the transpose.
    """
    try:
        if is_graph(value):
            has_weights = any("weight" in own for _, _, own in value.edges(data=True))
            value = from_graph(value, Layout(weight="weight" if has_weights else False))
        elif hasattr(value, "iloc") and value.ndim == 2 and _is_frame_of_edges(value):
            value = from_frame_of_edges(value, Layout())
    except InputError as error:
        raise InputError(key, f"cannot be read: {error} read_weights takes such keys.") from None
    if not is_table(value):
        matrix = checks.square(key, value, **limits)
        return matrix, checks.names("names", names, matrix.shape[0])

    if isinstance(value, Labelled) and len(set(value.shape)) > 1:
        raise InputError(
            key,
            f"must be square, got {checks.describe(value.shape)}; give one row and one column for "
            "each neuron. If it lists edges, give source = 0, target = 1; if its first row or "
            "column holds labels, give header = true or labels = 0.",
        )
    matrix = checks.square(key, value.values, **limits)
    order, own = _matched(key, _texts(value.index), _texts(value.columns))
    if order is not None and order != sorted(order):
        matrix = matrix[order]
    if rows_are_sources(key, *axis_names(value)):
        matrix = checks.square(key, matrix.T, **limits)
    if checks.is_absent(names):
        own = None if own is None or only_count(own) else own
        return matrix, checks.names(f"{key} labels", own, matrix.shape[0])
    given = checks.names("names", names, matrix.shape[0])
    if own and (order := order_of(given, own)) is not None:
        matrix = matrix[order][:, order]
    elif own and not only_count(own) and (shared := set(map(fold, own)) & set(map(fold, given))):
        odd = next((name for name in given if fold(name) not in shared), given[0])
        hint = checks.suggestion(odd, own)
        raise InputError("names", f"has {odd!r}, which is no label of {key}; {hint}")
    return matrix, given
