"""One reader for weights, patterns, signals and training tables."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from neurodyn.core.checks import Array, shown, suggestion
from neurodyn.core.errors import InputError
from neurodyn.core.labelled import Labelled, fold, from_edges
from neurodyn.core.quantities import parse_quantity
from neurodyn.files.binary import BINARY_SUFFIXES, read_binary
from neurodyn.files.cells import MOST_TEXT, Rows, read_cells
from neurodyn.files.text import read_text

_NUMERIC = re.compile(r"[-+−]?(\.?\d[\d.,]*([eE][-+−]?\d+)?|inf(inity)?|nan)", re.IGNORECASE)
MISSING = {"", "na", "n/a", "#n/a", "null", "none", "?", "-"}
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_EDGE_ENDS = (
    ("source", "target"),
    ("from", "to"),
    ("pre", "post"),
    ("src", "dst"),
    ("presynaptic", "postsynaptic"),
)


def _is_number(cell: str) -> bool:
    return _NUMERIC.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return not _is_number(cell) and cell.lower() not in MISSING


@dataclass(frozen=True, eq=False)
class Sheet:
    """The cells of a table below its title and header, as text."""

    path: Path
    cells: Array
    header: list[str] | None
    row_numbers: list[int]
    column_numbers: Array

    def place(self, row: int, column: int) -> str:
        name = f" ({self.header[column]})" if self.header and self.header[column] else ""
        return (
            f"{self.path}, row {self.row_numbers[row]}, column {self.column_numbers[column]}{name}"
        )

    def find(self, key: str, name: str) -> int:
        """The column with this heading."""
        if not self.header:
            raise InputError(
                key, f"= {name!r} needs a header row, and {self.path} has none; add it."
            )
        for spell in (str, fold):
            places = [i for i, heading in enumerate(self.header) if spell(heading) == spell(name)]
            if len(places) > 1:
                raise InputError(
                    key, f"= {name!r} heads {len(places)} columns of {self.path}; rename."
                )
            if places:
                return places[0]
        raise InputError(
            key, f"= {name!r} is not a column of {self.path}; {suggestion(name, self.header)}"
        )

    def is_text(self, column: int) -> bool:
        return not any(map(_is_number, self.cells[:, column]))

    def is_mostly_text(self, column: int) -> bool:
        """One word among numbers is a typing error, and not a class."""
        return 5 * sum(map(_is_word, self.cells[:, column])) > len(self.cells)

    @cached_property
    def _decimal_comma(self) -> bool:
        numbers = [(i, cell) for i, cell in enumerate(self.cells.flat) if _is_number(cell)]
        commas = [(i, cell) for i, cell in numbers if "," in cell]
        if commas and (
            any("." in cell for _, cell in numbers)
            or any(cell.count(",") > 1 for _, cell in commas)
            or all(_GROUPED.fullmatch(cell) for _, cell in commas)
        ):
            i, cell = commas[0]
            raise InputError(
                "",
                f"{self.place(*divmod(i, self.cells.shape[1]))}: the comma in {cell!r} could mark "
                "decimals or thousands; save the numbers with a decimal point and no grouping.",
            )
        return bool(commas)

    def numbers(self, columns: list[int], units: bool = False) -> Array:
        """Those columns as floats. With `units`, a cell may be typed like "10k", or "inf"."""
        cells = self.cells[:, columns]
        try:
            values = cells.astype(float)
            if np.isfinite(values).all() and "_" not in "".join(cells.flat):
                return values
        except ValueError:
            pass
        values = np.empty(cells.shape)
        for (row, k), cell in np.ndenumerate(cells):
            text = cell.replace("−", "-")
            text = text.replace(",", ".") if self._decimal_comma else text
            try:
                value = float(text) if _is_number(text) else parse_quantity(text) if units else None
            except ValueError:
                value = None
            if value is None or np.isnan(value) or (np.isinf(value) and not units):
                what = f"holds {shown(cell)}, not a finite number" if cell else "is empty"
                raise InputError("", f"{self.place(row, columns[k])} {what}; enter a number there.")
            values[row, k] = value
        return values


def _has_header(first: list[str], second: list[str] | None) -> bool:
    if second is None:
        return False
    # Over a numeric column a heading is a word. One stray word among numbers is a typing error.
    above_numbers = [a for a, b in zip(first, second, strict=True) if a and _is_number(b)]
    if not above_numbers:
        return any(map(_is_number, second)) or tuple(map(fold, first[:2])) in _EDGE_ENDS
    words = sum(_is_word(cell) and not cell[0].isdigit() for cell in above_numbers)
    return 2 * words > len(above_numbers) or (words > 0 and not any(map(_is_number, above_numbers)))


def _reach(row: list[str]) -> int:
    return next(i for i in range(len(row), 0, -1) if row[i - 1])


def _without_titles(rows: Rows) -> tuple[Rows, int]:
    """The header, if any, and the body; and their width. Titles and a row of units are dropped."""
    tail = [row for _, row in rows[len(rows) // 2 :][-200:]]
    width = max(Counter(map(_reach, tail)).items(), key=lambda item: item[::-1])[0]
    filled = max(sum(map(bool, row)) for row in tail)

    def is_short(row: list[str]) -> bool:
        return sum(map(bool, row)) < max(filled - 1, min(filled, 2))

    def is_data(row: list[str]) -> bool:
        first = next(cell for cell in row if cell)
        return any(map(_is_number, row)) and (not _is_word(first) or not is_short(row))

    begin = next((i for i, (_, row) in enumerate(rows[:50]) if is_data(row)), 0)
    room = max(map(len, tail))
    headers = [r for r in rows[:begin] if not is_short(r[1]) and _reach(r[1]) <= room]
    # Of equally full rows the first is the header, except in one column, where it is a title.
    header = (
        [max(headers[:: 1 if width > 1 else -1], key=lambda r: sum(map(bool, r[1])))]
        if headers
        else []
    )
    for _, row in header:
        if len(row) == width - 1:
            row.insert(0, "")  # R and aligned text leave out the corner
        width = max(width, _reach(row))
    return header + rows[begin:], width


def read_sheet(path: Path) -> Sheet:
    """Find the table in a file: past titles, empty rows and empty columns, below its header."""
    rows = read_cells(path)
    remark = rows.pop(0)[1] if rows and rows[0][0] == 0 else None
    if not rows:
        raise InputError("", f"{path} holds no table; put the numbers in it.")
    rows, width = _without_titles(rows)
    for number, row in rows:
        if _reach(row) > width or len(row) < width:
            raise InputError(
                "",
                f"{path}, row {number} has {_reach(row)} cells where the table has {width}; "
                "complete the row, or remove it if it is a note.",
            )
    cells = np.array([row[:width] for _, row in rows], dtype=object)
    used = np.flatnonzero((cells != "").any(axis=0))
    used = np.arange(used[0], width)  # an empty column inside the table is missing data
    cells, numbers = cells[:, used], [number for number, _ in rows]
    first = list(cells[0])
    counting = any(first[1:] == [str(i + k) for i in range(len(first) - 1)] for k in (0, 1))
    if len(cells) > 1 and (
        _has_header(first, list(cells[1]))
        or (not _is_number(first[0]) and len(first) > 1 and first[1:] == list(cells[1:, 0]))
        or (first[0] == "" and len(first) > 1 and counting)
    ):
        return Sheet(path, cells[1:], first, numbers[1:], used + 1)
    named = remark is not None and len(remark) == len(used) > 1 and all(map(_is_word, remark))
    return Sheet(path, cells, remark if named else None, numbers, used + 1)


def _labelled(sheet: Sheet, units: bool = False) -> Labelled:
    """One column may label the rows. Under a header, other columns of text are remarks."""
    header, columns = sheet.header, list(range(sheet.cells.shape[1]))

    def is_name(cell: str) -> bool:
        return _is_word(cell) and not (units and cell[0] in "+-.0123456789∞")

    texts = [
        i
        for i in (columns if header else [0])
        if any(map(is_name, sheet.cells[:, i]))
        and all(is_name(c) or not c for c in sheet.cells[:, i])
    ]
    if header and 0 not in texts and (not header[0] or header[1:] == list(sheet.cells[:, 0])):
        texts.insert(0, 0)
    if not texts or len(texts) == len(columns):
        return Labelled(sheet.numbers(columns, units), None, header)
    numeric = [i for i in columns if i not in texts]
    label = max(texts, key=lambda i: len(set(sheet.cells[:, i]) - {""}))
    return Labelled(
        sheet.numbers(numeric, units),
        list(sheet.cells[:, label]),
        header and [header[i] for i in numeric],
        header[label] if header else "",
    )


def read_table(path: str | PathLike[str], *, units: bool = False) -> Labelled:
    """The numbers in a CSV, TSV, text, .xlsx, .npy, .npz, .mat or Matrix Market file."""
    path = Path(path)
    if path.suffix.lower() in BINARY_SUFFIXES:
        return Labelled(read_binary(path))
    return _labelled(read_sheet(path), units)


def _edge_columns(sheet: Sheet) -> tuple[int, int] | None:
    headings = [fold(heading) for heading in sheet.header or ()]
    for source, target in _EDGE_ENDS:
        if source in headings and target in headings:
            return headings.index(source), headings.index(target)
    two_names = 1 < sheet.cells.shape[1] < 5 and all(map(_is_word, sheet.cells[:, :2].flat))
    return (
        (0, 1) if two_names and not any(cell[0].isdigit() for cell in sheet.cells[:, 1]) else None
    )


def _edge_list(sheet: Sheet, ends: tuple[int, int]) -> Labelled:
    others = [i for i in range(sheet.cells.shape[1]) if i not in ends and not sheet.is_text(i)]
    if sheet.header:
        others = [i for i in others if sheet.header[i]]
        others = [i for i in others if fold(sheet.header[i]) == "weight"] or others
    if len(others) > 1:
        raise InputError(
            "", f"{sheet.path} has several numeric columns; head the one to use with 'weight'."
        )
    weights = sheet.numbers(others)[:, 0] if others else np.ones(len(sheet.cells))
    spelling: dict[str, str] = {}
    for (row, k), cell in np.ndenumerate(sheet.cells[:, ends]):
        if not cell:
            raise InputError("", f"{sheet.place(row, ends[k])} is empty; name the neuron.")
        spelling.setdefault(fold(cell), cell)
    sources, targets = ([spelling[fold(cell)] for cell in sheet.cells[:, end]] for end in ends)
    nodes = list(spelling.values())
    if all(node.isascii() and node.isdecimal() for node in nodes):
        nodes.sort(key=int)
    return from_edges(sources, targets, weights, nodes)


def _counted_edges(path: Path) -> Labelled | None:
    """The format of Max-Cut libraries: the numbers of nodes and edges, then an edge a line."""
    if path.suffix.lower() == ".xlsx" or not re.match(
        r"\s*\d+ +\d+ *\n *\d+ +\d+ +\S+ *\n", text := read_text(path, MOST_TEXT)
    ):
        return None
    nodes, edges, *words = text.split()
    names = [str(k + 1) for k in range(min(int(nodes), 10**6))]
    if (
        len(words) != 3 * int(edges)
        or not set(words[0::3] + words[1::3]) <= set(names)
        or not all(map(_is_number, words[2::3]))
    ):
        raise InputError(
            "",
            f"{path} announces {edges} edges on nodes 1 to {nodes}, and lists others; correct it.",
        )
    return from_edges(
        words[0::3],
        words[1::3],
        np.array([w.replace(",", ".") for w in words[2::3]], dtype=float),
        names,
    )


def read_weights(path: str | PathLike[str], *, units: bool = False) -> Any:
    """A weight table or an edge list, with its neurons' names, ready to be a model's `weights`."""
    path = Path(path)
    if path.suffix.lower() in BINARY_SUFFIXES:
        return read_binary(path)
    if graph := _counted_edges(path):
        return graph
    sheet = read_sheet(path)
    if ends := _edge_columns(sheet):
        return _edge_list(sheet, ends)
    table = _labelled(sheet, units)
    height, width = table.values.shape
    if (
        height == width + 1
        and table.values[0, 0] in (0, 1)
        and np.all(np.diff(table.values[0]) == 1)
    ):
        return table.values[1:]  # a header that only counts the columns
    return table
