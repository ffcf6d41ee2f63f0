"""A text table or a spreadsheet as rows of cells, each with its row number in the file."""

import csv
import re
import warnings
import zipfile
from pathlib import Path

from neurodyn.core.errors import InputError
from neurodyn.files.text import read_text, require_file

MOST_TEXT = 200_000_000  # bytes
MOST_CELLS = 20_000_000

Rows = list[tuple[int, list[str]]]

_WORD = re.compile(r'"[^"]*"|\S+')


def _of_text(path: Path) -> Rows:
    from clevercsv import Sniffer

    lines = read_text(path, MOST_TEXT).split("\n")
    remarks = [
        line.lstrip().startswith(("# ", "#\t", "% ", "sep=")) or line == "#" for line in lines
    ]
    body = [
        line.strip(" ")
        for line, skip in zip(lines, remarks, strict=True)
        if not skip and line.strip()
    ]
    # The end of the file is free of titles, and a few rows show the dialect as well as all do.
    sample = body[-max(2, min(30, 100_000 // max(len(body[-1]), 1))) :] if body else []
    with warnings.catch_warnings(action="ignore"):
        dialect = Sniffer().sniff("\n".join(sample), delimiters=[",", ";", "\t", " ", "|"])
    delimiter = dialect.delimiter if dialect and dialect.delimiter else " "
    first = next((i for i, line in enumerate(lines) if line.strip() and not remarks[i]), 0)
    heading = lines[first - 1].lstrip("#% \t") if first and lines[first - 1].startswith("#") else ""
    lines = ["" if skip else line for line, skip in zip(lines, remarks, strict=True)]
    if delimiter == " ":
        cells = (_WORD.findall(line) if '"' in line else line.split() for line in [heading, *lines])
        rows = [(number, [cell.strip('"') for cell in row]) for number, row in enumerate(cells)]
    else:
        reader = csv.reader(
            (line + "\n" for line in [heading, *lines]), delimiter=delimiter, skipinitialspace=True
        )
        try:
            rows = [(reader.line_num - 1, row) for row in reader]
        except csv.Error as error:
            raise InputError("", f"{path}, row {reader.line_num - 1}: {error}.") from None
    return rows


def _of_workbook(path: Path) -> Rows:
    from openpyxl import load_workbook

    require_file(path, MOST_TEXT)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > 2 * MOST_TEXT:
                raise InputError("", f"{path} unpacks to more than 400 MB; save it as .npy.")
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(path, read_only=True, data_only=True)
        sheets: dict[str, Rows] = {}
        cells = 0
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
                if (cells := cells + len(row) + 1) > MOST_CELLS:
                    raise InputError("", f"{path} has over {MOST_CELLS:,} cells; save it as .npy.")
                if any(cell is not None for cell in row):
                    texts = ["" if cell is None else str(cell) for cell in row]
                    sheets.setdefault(sheet.title, []).append((number, texts))
        book.close()
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its XML and zip readers raise
        raise InputError("", f"{path} is not an Excel workbook ({error}); save it again.") from None
    # A sheet of notes has no numbers, and is passed over.
    filled = {
        name: rows
        for name, rows in sheets.items()
        if len(sheets) == 1 or any(re.fullmatch(r"-?[\d.]+", c) for _, row in rows for c in row)
    }
    if len(filled) > 1:
        raise InputError(
            "", f"{path} has numbers on the sheets {', '.join(filled)}; keep one sheet in the file."
        )
    return next(iter(filled.values()), [])


def read_cells(path: Path) -> Rows:
    """The rows that are not empty. Row 0 is a comment just above the data."""
    rows = _of_workbook(path) if path.suffix.lower() == ".xlsx" else _of_text(path)
    stripped = ((number, [cell.strip() for cell in row]) for number, row in rows)
    return [(number, row) for number, row in stripped if any(row)]
