"""Find the table among a file's rows: past titles, below its header, and above totals and notes."""

import re
from pathlib import Path

import numpy as np

from neurodyn.core.errors import InputError
from neurodyn.core.tables.edge_ends import heads_edges
from neurodyn.core.tables.layout import Layout, has_last_row, refuse_keys
from neurodyn.core.tables.sheet import (
    Sheet,
    is_number,
    is_quantity,
    is_word,
)
from neurodyn.files.cells import MOST_TEXT, Cells, Row, cells_of_text, rows_named
from neurodyn.files.headers import MOST_TITLES, Body, reach, split_off_top
from neurodyn.files.text import read_text
from neurodyn.files.totals import count_totals
from neurodyn.files.workbooks import cells_of_workbook


def _is_sentence(row: list[str], split_at_spaces: bool) -> bool:
    text, *rest = filled = [cell for cell in row if cell]
    if is_quantity(text):
        return False
    if split_at_spaces and len(rest) > 1:
        return not is_number(rest[-1]) and (
            text.endswith(":") or (len(filled) > 3 and rest[-1].endswith("."))
        )
    return not rest and re.search(r"[^\W\d]{2}.*[ :]|^EOF$", text) is not None


def _without_notes(cells: Cells) -> list[Row]:
    """A last row of one sentence is a note."""
    rows, end = cells.rows, len(cells.rows)
    while end > 1 and len(rows) - end < MOST_TITLES:
        last = rows[end - 1][1]
        first = next(cell for cell in last if cell)
        if not _is_sentence(last, cells.delimiter == " ") or any(
            first in row for _, row in rows[: end - 1]
        ):
            break
        end -= 1
    return rows[:end]


def _refuse_ragged(source: str, rows: list[tuple[int, list[str]]], width: int) -> None:
    for number, row in rows:
        if len(row) < width or (len(row) > width and reach(row) > width):
            raise InputError(
                "",
                f"{source}, row {number} has {reach(row)} cells where the table has {width}; "
                "complete the row, or if it is no data give the table's rows = [first, last].",
            )


def sheet_of(cells: Cells, layout: Layout, units: bool = False, square: bool = False) -> Sheet:
    """`units` lets a value be typed like 10k, and `square` says that it should be a matrix."""
    has_end = has_last_row(layout)
    rows = cells.rows if has_end else _without_notes(cells)
    if not rows:
        raise InputError("", f"{cells.source} holds no table; put the numbers in it.")
    margin = min(next(k for k, cell in enumerate(row) if cell) for _, row in rows)
    rows = [(number, row[margin:]) for number, row in rows] if margin else rows
    body = Body(rows, is_quantity if units else is_number)
    header, begin, skipped = split_off_top(cells, body, layout.get("header"), square)
    skipped["notes"] = [number for number, _ in cells.rows[len(rows) :]]
    width = max(body.width, reach(header) if header else 0)
    rows = rows[begin:]
    comments = dict(cells.comments)
    if not rows or (len(rows) == 1 and not header and heads_edges(rows[0][1])):
        raise InputError("", f"{cells.source} holds no table below its header; add the rows.")
    _refuse_ragged(cells.source, rows, width)
    if not header and layout.get("header") is None and cells.heading and not skipped["titles"]:
        number, words = cells.heading
        if reach(words) == width > 1 and all(map(is_word, words[1:width])) and ":" not in words[0]:
            header = words
            del comments[number]
    table = np.array([row[:width] for _, row in rows], dtype=object)
    header = header and (header + [""] * width)[:width]
    # An empty column inside the table is missing data, and one before it is a margin.
    first = next(k for k in range(width) if (header and header[k]) or table[:, k].any())
    skipped["comments"] = list(comments)
    skipped["empty"] = [number for number in cells.empty if rows[0][0] < number < rows[-1][0]]

    def made(end: int) -> Sheet:
        named = [f"{rows_named(numbers)} ({kind})" for kind, numbers in skipped.items() if numbers]
        return Sheet(
            cells.source,
            cells=table[:end, first:],
            header=header and header[first:],
            row_numbers=np.array([number for number, _ in rows[:end]]),
            column_numbers=np.arange(first, width) + margin + 1,
            left_out=(*named, *cells.left_out),
            decimal=layout.get("decimal", cells.decimal),
            remarks="\n".join(
                text for number, text in cells.comments.items() if number < rows[0][0]
            ),
            doubt=cells.doubt,
        )

    end = len(rows)
    if not has_end:
        end -= count_totals(made(end), [k - first for k in body.numeric])
    skipped["totals"] = [number for number, _ in rows[end:]]
    return made(end).selected(layout)


def read_cells(path: Path, layout: Layout, text: str | None = None) -> Cells:
    """The rows of a workbook, or of a text file whose `text` may have been read already."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        refuse_keys(layout, ["variable", "delimiter"], "a workbook")
        return cells_of_workbook(path, layout)
    refuse_keys(layout, ["variable", "sheet"], "a text file")
    return cells_of_text(path, read_text(path, MOST_TEXT) if text is None else text, layout)
