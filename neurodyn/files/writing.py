"""Write tables that spreadsheets open safely."""

import csv
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.results import Columns

_ROWS_AT_ONCE = 20_000


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text."""
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _cells(column: Array) -> list[object]:
    if column.dtype.kind in "OU":
        return [as_text(cell) if isinstance(cell, str) else cell for cell in column.tolist()]
    if column.dtype.kind == "f" and np.isnan(column).any():
        return list(np.where(np.isnan(column), np.array(None), column))
    return list(column.tolist())


def write_csv(path: Path, table: Columns) -> None:
    """Numbers keep every digit, and a value that is not known is an empty cell."""
    pairs = list(table.items() if isinstance(table, Mapping) else table)
    columns = [
        values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
        for _, values in pairs
    ]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(as_text(name) for name, _ in pairs)
        for first in range(0, len(columns[0]), _ROWS_AT_ONCE):
            part = (_cells(column[first : first + _ROWS_AT_ONCE]) for column in columns)
            writer.writerows(zip(*part, strict=True))
