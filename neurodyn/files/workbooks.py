"""One sheet of an Excel workbook as rows of cells."""

import re
import warnings
import zipfile
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from neurodyn.core import checks
from neurodyn.core.errors import InputError
from neurodyn.core.tables.edge_ends import heads_edges
from neurodyn.core.tables.layout import Layout
from neurodyn.core.tables.sheet import is_number
from neurodyn.core.wording import listed
from neurodyn.files.cells import MOST_TEXT, Cells, Row, row_range, rows_named, stripped
from neurodyn.files.text import require_file

MOST_CELLS = 20_000_000


@dataclass
class _Sheet:
    rows: dict[int, list[str]] = field(default_factory=dict)
    formulas: dict[tuple[int, int], bool] = field(default_factory=dict)  # whether each has a value

    @property
    def holds_a_table(self) -> bool:
        rows = list(self.rows.values())
        has_numbers = any(is_number(cell) for row in rows for cell in row)
        return has_numbers or bool(self.formulas) or any(map(heads_edges, rows[:50]))


def _read(path: Path) -> dict[str, _Sheet]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > 2 * MOST_TEXT:
            raise InputError("", f"{path} unpacks to more than 400 MB; save it as .npy.")
        awaits_computing = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
    sheets, count = {}, 0
    with closing(load_workbook(path, read_only=True)) as book:
        for page in book.worksheets:
            page.reset_dimensions()
            sheets[page.title] = sheet = _Sheet()
            for number, row in enumerate(page.iter_rows(), 1):
                if (count := count + len(row) + 1) > MOST_CELLS:
                    raise InputError("", f"{path} has over {MOST_CELLS:,} cells; save it as .npy.")
                if any(cell.value is not None for cell in row):
                    sheet.rows[number] = ["" if c.value is None else str(c.value) for c in row]
                    sheet.formulas |= {
                        (number, k): False for k, c in enumerate(row) if c.data_type == "f"
                    }
    if not any(sheet.formulas for sheet in sheets.values()):
        return sheets
    with closing(load_workbook(path, read_only=True, data_only=True)) as book:
        for title, sheet in sheets.items():
            book[title].reset_dimensions()
            for number, row in enumerate(book[title].iter_rows() if sheet.formulas else (), 1):
                for k, cell in enumerate(row):
                    if (number, k) in sheet.formulas:
                        sheet.rows[number][k] = "" if cell.value is None else str(cell.value)
                        sheet.formulas[number, k] = cell.value is not None or cell.data_type != "n"
            # Programs that write formulas without computing them store a 0 for each.
            if awaits_computing and all(sheet.rows[n][k] == "0" for n, k in sheet.formulas):
                sheet.formulas = dict.fromkeys(sheet.formulas, False)
    return sheets


def cells_of_workbook(path: Path, layout: Layout) -> Cells:
    require_file(path, MOST_TEXT)
    try:
        with warnings.catch_warnings(action="ignore"):
            sheets = {title: sheet for title, sheet in _read(path).items() if sheet.rows}
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its XML and zip readers raise
        raise InputError("", f"{path} is not an Excel workbook ({error}); save it again.") from None
    if not sheets:
        return Cells(str(path), [])
    if "sheet" in layout:
        titles = [checks.choice("sheet", str(layout["sheet"]), sheets)]
    else:
        titles = [title for title, sheet in sheets.items() if sheet.holds_a_table] or list(sheets)
    if len(titles) > 1:
        raise InputError(
            "",
            f"{path} has tables on the sheets {listed(titles)}; choose one, as in "
            f'sheet = "{titles[0]}".',
        )
    sheet, wanted = sheets.pop(titles[0]), row_range(layout)
    for (number, k), has_value in sheet.formulas.items():
        if not has_value and number in wanted:
            raise InputError(
                "",
                f"{path}, row {number}, column {k + 1} holds a formula that has not been computed; "
                "open the file in a spreadsheet, recalculate and save it.",
            )
    rows: list[Row] = stripped([(n, row) for n, row in sheet.rows.items() if n in wanted])
    width = max((len(row) for _, row in rows), default=0)
    left_out = [f"the sheet {title}" for title in sheets]
    if outside := [number for number in sheet.rows if number not in wanted]:
        left_out.append(f"{rows_named(outside)} (outside `rows`)")
    if width * len(rows) > MOST_CELLS:
        raise InputError("", f"{path} has over {MOST_CELLS:,} cells; save it as .npy.")
    padded = [(number, row + [""] * (width - len(row))) for number, row in rows]
    empty = sorted(set(range(1, rows[-1][0] if rows else 0)) - dict(rows).keys())
    return Cells(str(path), padded, left_out, empty=empty)
