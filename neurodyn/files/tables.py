"""One reader for weights, patterns, signals and training tables."""

import re
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from scipy import sparse

from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.tables.edge_ends import (
    are_indices,
    heads_edges,
    name_columns,
    named_ends,
    paired_ends,
)
from neurodyn.core.tables.edge_lists import both_ways, edge_list, heads_weights
from neurodyn.core.tables.edge_signs import sign_of
from neurodyn.core.tables.labelled import Labelled, fold, is_table, only_count, order_of
from neurodyn.core.tables.layout import (
    EDGE_KEYS,
    TEXT_KEYS,
    Layout,
    checked_layout,
    positions,
    refuse_keys,
)
from neurodyn.core.tables.reading import record_findings
from neurodyn.core.tables.sheet import (
    Sheet,
    account,
    is_id,
    is_number,
    is_quantity,
    is_word,
    whole_number,
)
from neurodyn.core.tables.weights import (
    from_frame_of_edges,
    from_graph,
    is_graph,
    rows_are_sources,
    weights_and_names,
)
from neurodyn.core.wording import counted, listed
from neurodyn.files import graphs
from neurodyn.files.binary import BINARY_SUFFIXES, read_binary
from neurodyn.files.cells import MOST_TEXT
from neurodyn.files.headers import ROW_NAMES
from neurodyn.files.sheets import read_cells, sheet_of
from neurodyn.files.text import read_text
from neurodyn.files.totals import TOTAL, refuse_totals, sums_up

if TYPE_CHECKING:
    from networkx import Graph
    from pandas import DataFrame

NOT_TEXT = (*BINARY_SUFFIXES, ".xlsx", ".xlsm")
_REMARKS = ("note", "comment", "remark", "description", "reference")
EDGE_SUFFIXES = (".edgelist", ".edges", ".el", ".ncol", ".topo")


def _as_table(given: object) -> dict[str, object]:
    return dict(given) if isinstance(given, Mapping) else {"file": given}


def file_and_layout(key: str, given: object) -> tuple[Path, Layout]:
    """From a file's name, or from {file, …}."""
    keys = _as_table(given)
    if not isinstance(file := keys.pop("file", None), str | PathLike):
        raise InputError(
            key, f"must name a file, or be a table with one, got {checks.shown(given)}."
        )
    return Path(file), checked_layout(keys)


def label_column(sheet: Sheet, layout: Layout, units: bool = False) -> tuple[int | None, list[int]]:
    """The column that labels the rows, and all those that hold no values.

    The first column labels the rows if it holds words, or numbers under a heading such as id. Other
    columns of words are remarks.
    """
    header, is_value = sheet.header, is_quantity if units else is_number
    texts = [
        k
        for k in (range(sheet.width) if header or len(sheet.cells) > 2 else [0])
        if not any(map(is_value, sheet.cells[:, k])) and any(map(is_word, sheet.cells[:, k]))
    ]
    if not isinstance(named := layout.get("labels", False), bool):
        label = sheet.find("labels", named)
        return label, sorted({label, *texts})
    if header and 0 not in texts and sheet.width > 1:
        first = sheet.distinct(0)
        is_named = is_id(header[0]) or fold(header[0]) in ROW_NAMES
        counts = len(first) == len(sheet.cells) and not any(
            re.fullmatch(r"-?\d*[.,]\d+", c) for c in first
        )
        if (
            not header[0]
            or (is_named and counts)
            or order_of(header[1:], sheet.cells[:, 0]) is not None
        ):
            texts.insert(0, 0)
    for k in filter(sheet.repeats_header, texts):
        return k, texts
    height = len(sheet.cells)
    is_named_square = header is not None and height == sheet.width - len(texts) > 1
    able = [
        k
        for k in texts
        if not {"true", "false"} & set(map(fold, sheet.distinct(k)[:2]))
        and fold(sheet.heading(k)).removesuffix("s") not in _REMARKS
        and (k == 0 or (len(set(sheet.distinct(k)) - {""}) == height and not is_named_square))
    ]
    # Names come before numbers that only count the rows.
    return max(able, key=lambda k: (len(sheet.distinct(k)), sheet.is_text(k)), default=None), texts


def _labelled(sheet: Sheet, layout: Layout, units: bool) -> tuple[Labelled, list[str]]:
    """The numbers, and what is left out."""
    label, texts = label_column(sheet, layout, units)
    if "columns" in layout:
        numeric = sheet.find_all("columns", layout["columns"])
    else:
        numeric = [k for k in range(sheet.width) if k not in texts] or list(range(sheet.width))
    values = sheet.numbers(numeric, units)
    may_be_totals = "columns" not in layout and TOTAL.fullmatch(sheet.heading(numeric[-1]))
    if may_be_totals and len(numeric) > 2 and sums_up(values[:, :-1].T, values[:, -1]):
        numeric, values = numeric[:-1], values[:, :-1]
    if len(values) != len(numeric):
        refuse_totals(sheet, values, layout)
    label = None if label in numeric or layout.get("labels") is False else label
    left_out = [
        *sheet.left_out,
        *sheet.described(sorted(set(range(sheet.width)) - {*numeric, label})),
    ]
    corner = sheet.heading(0 if label is None else label) if label is not None or 0 in texts else ""
    headings = sheet.header and [sheet.header[k] for k in numeric]
    if layout.get("labels") is False:
        return Labelled(values, corner=corner), [*left_out, "the header"] if headings else left_out
    index = None if label is None else sheet.cells[:, label].tolist()
    return Labelled(values, index, headings, corner, doubt=sheet.doubt), left_out


def _of_binary(path: Path, layout: Layout, square: bool) -> tuple[Labelled, list[str], str]:
    refuse_keys(layout, ["sheet", "labels", *TEXT_KEYS, *EDGE_KEYS], f"a {path.suffix} file")
    values, name, others = read_binary(path, layout.get("variable"), square)
    noun = "variables" if len(others) > 1 else "variable"
    left_out = [f"the {noun} {listed(others, 6)}"] if others else []
    if "columns" in layout:
        width = values.shape[-1] if values.ndim else 0
        columns = positions("columns", layout["columns"], width)
        values = (sparse.csr_array(values) if sparse.issparse(values) else values)[..., columns]
        left_out += [counted(width - len(columns), "other column")] * (width > len(columns))
    return Labelled(values), left_out, f" from the variable {name}" if name else ""


def _finished(
    source: str, table: Labelled, left_out: list[str], origin: str, layout: Layout, square: bool
) -> Labelled:
    """The table turned as `direction` says, with its findings."""
    direction = layout.get("direction")
    if direction == "forward":
        raise InputError("direction", 'of a matrix is "to/from", "from/to" or "both"; choose one.')
    what = checks.describe(table.shape) + origin
    labelled = {"columns": table.columns, "rows": table.index}
    if sides := " and ".join(side for side, labels in labelled.items() if labels):
        what += f" with labelled {sides}"
    elif not source.lower().endswith(BINARY_SUFFIXES):
        what += " with no labels"
    turned = direction == "from/to" or (not direction and rows_are_sources("", table.corner))
    if direction == "both":
        matrix, names = weights_and_names(source, table, ())
        labels = list(names) if sides else None
        table = Labelled(both_ways(source, sparse.csr_array(matrix), names), labels, labels)
        what += ", whose weights run both ways"
    elif square or direction:
        what += f", whose weights run from {'row to column' if turned else 'column to row'}"
    if direction == "from/to":
        table = Labelled(table.values.T, table.columns, table.index)
    corner = "" if direction else table.corner
    return replace(table, corner=corner, findings=account(source, what, left_out))


def read_table(
    path: str | PathLike[str], *, units: bool = False, **keys: Unpack[Layout]
) -> Labelled:
    """The numbers in a CSV, TSV, text, .xlsx, .npy, .npz, .mat or Matrix Market file.

    Printing the result says what was read and what was left out. These keys settle what the file
    leaves open. A column goes by its heading, or by its position from 0.

    sheet, variable     of a workbook, or of a .mat or .npz file ("net.W" reaches into a struct)
    rows                the table's first row in the file, or [first, last], from 1
    header              whether the table's first row holds headings
    delimiter, decimal  the character between cells, and "." or ","
    where               only rows with these values, as {"type": "chemical"}
    columns             the columns of values, in order
    labels              the column that labels the rows, or False to use no labels
    direction           "from/to" transposes
    """
    path, layout = file_and_layout("path", {**_as_table(path), **keys})
    if path.suffix.lower() in BINARY_SUFFIXES:
        read = _of_binary(path, layout, square=False)
    else:
        refuse_keys(layout, EDGE_KEYS, "a table that is not a network's weights")
        cells = read_cells(path, layout)
        _refuse_tsplib(path, [" ".join(row) for _, row in cells.rows[:10]])
        read = *_labelled(sheet_of(cells, layout, units), layout, units), ""
    table = _finished(str(path), *read, layout, square=False)
    record_findings(*table.findings)
    return table


def _refuse_tsplib(path: Path, top: list[str]) -> None:
    """Only the plane's coordinates mean what they seem to in a TSPLIB file."""
    if kind := re.search(r"EDGE_WEIGHT_TYPE\W+(?!EUC_)(\w+)", "\n".join(top)):
        raise InputError(
            "",
            f"{path} has TSPLIB distances of the type {kind[1]}, which is not supported; give a "
            "table of distances, or columns headed latitude and longitude.",
        )


def _may_be_three_edges(cells: Array) -> bool:
    """Two columns of node numbers beside fractions, or different pairs of three nodes in a row."""
    ends = cells[:, :2].tolist()
    if "." in "".join(cells[:, :2].flat):
        return False
    are_pairs = len({(a, b) for a, b in ends if a != b}) == 3 and set(cells.diagonal()) != {"0"}
    nodes = sorted(set(cells[:, :2].flat))
    return (are_pairs and len(nodes) == 3 and only_count(nodes)) or all(
        "." in cell for cell in cells[:, 2]
    )


def _may_be_two_edges(sheet: Sheet) -> bool:
    """Pairs of node numbers, where a matrix would have weights above 1 and on its diagonal."""
    if sheet.cells.shape != (2, 2) or not all(map(whole_number, sheet.cells.flat)):
        return False
    values = sheet.numbers([0, 1])
    return bool(values.max() > 1 and values.diagonal().any())


def _matrix_or_edges(sheet: Sheet) -> InputError:
    size = len(sheet.cells)
    return InputError(
        "",
        f'{sheet.source} may be a {size}x{size} matrix or {size} edges; give direction = "to/from" '
        'for a matrix, or direction = "forward" for edges.',
    )


def _lists_edges(sheet: Sheet, layout: Layout, path: Path) -> bool:
    """By its keys, headings or suffix; by two columns of names; or by its many rows of node numbers."""
    if layout.keys() & {*EDGE_KEYS} or layout.get("direction") == "forward":
        return True
    if layout.keys() & {"columns", "labels"} or "/" in layout.get("direction", ""):
        return False
    header, height, width = sheet.header or [], len(sheet.cells), sheet.width
    names = name_columns(sheet)
    if any(map(sheet.repeats_header, {0, *names})):
        return False
    if named_ends(header) or len(names) > 1 or path.suffix.lower() in EDGE_SUFFIXES:
        return True
    if header:  # in a square, a, b and w may be neurons, but weight is none
        numeric = [heading for k, heading in enumerate(header) if heading and not sheet.is_text(k)]
        is_square = height == len(numeric)
        surely = is_square and not heads_edges(header)
        if len(numeric) > 2 and any(heads_weights(own, surely) for own in numeric):
            return True
        if heads_edges(header) and any(map(sign_of, sheet.cells[0])):
            return True
        if are_indices(numeric[:2]) and all(
            map(whole_number, sheet.cells[:, header.index(numeric[0])])
        ):
            return len(numeric) > 2 or not is_square
        if is_square and heads_edges(header) and _may_be_two_edges(sheet):
            raise _matrix_or_edges(sheet)
        pair = paired_ends(header)
        return not is_square and pair is not None and not any(k < pair[0] for k in names)
    ends = sheet.cells[:, :2].ravel().tolist()
    if not 2 <= width <= 4 or None in (nodes := set(map(whole_number, set(ends)))):
        return False
    if height == width == 3 and _may_be_three_edges(sheet.cells):
        raise _matrix_or_edges(sheet)
    if height == width + 1:
        refuse_totals(sheet, sheet.numbers(list(range(width))), layout)
    return height > width and len(nodes) > 2


def _weights_of(path: Path, layout: Layout, units: bool) -> Labelled:
    suffix = path.suffix.lower()
    if suffix in BINARY_SUFFIXES:
        return _finished(str(path), *_of_binary(path, layout, square=True), layout, square=True)
    if suffix in graphs.GRAPH_SUFFIXES:
        return graphs.read_graph(path, layout)
    text = None if suffix in NOT_TEXT else read_text(path, MOST_TEXT)
    if text and (graph := graphs.text_graph(path, text, layout)):
        return graph
    cells = read_cells(path, layout, text)
    if text and (graph := graphs.counted_edges(cells, layout)):
        return graph
    if suffix == ".topo" and "sign" not in layout:  # RACIPE's codes
        layout = Layout(signs={"1": 1, "2": -1}) | layout
    sheet = sheet_of(cells, layout, units, square=suffix not in EDGE_SUFFIXES)
    if not named_ends(sheet.header or []) and "source" not in layout:
        sheet = graphs.with_ends_from_names(sheet) or sheet
    if _lists_edges(sheet, layout, path):
        return edge_list(sheet, layout, units=units)
    return _finished(str(path), *_labelled(sheet, layout, units), "", layout, square=True)


def read_weights(
    path: "str | PathLike[str] | Graph | DataFrame",
    *,
    units: bool = False,
    **keys: Unpack[Layout],
) -> Labelled:
    """A weight table or an edge list, with its neurons' names, ready to be a model's `weights`.

    `path` may also be a NetworkX graph, or a data frame of edges. Printing the result says what was
    read and what was left out. The keys are those of `read_table`, and these:

    direction       of a matrix, "to/from" (the rows are targets), "from/to" or "both";
                    of an edge list, "forward" or "both"
    source, target  the columns of the edges' ends
    weight, sign    their columns, or False if there is none
    signs           what the words or codes in that column mean, as {"1": 1, "2": -1}
    repeats         whether a repeated edge should "add" or count "once"
    case_sensitive  whether names that differ only by case are different neurons
    """
    if isinstance(path, str | PathLike | Mapping):
        weights = _weights_of(*file_and_layout("path", {**_as_table(path), **keys}), units)
    elif is_graph(path):
        weights = from_graph(path, checked_layout(keys))
    elif is_table(path):
        weights = from_frame_of_edges(path, checked_layout(keys))
    else:
        raise InputError("path", f"must be a file, a graph or a frame, got {checks.shown(path)}.")
    record_findings(*weights.findings)
    return weights
