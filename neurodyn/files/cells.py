"""A text table or a spreadsheet as rows of cells, each with its row number in the file."""

import csv
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from neurodyn.core import checks
from neurodyn.core.errors import InputError
from neurodyn.core.tables.layout import Layout, several

MOST_TEXT = 200_000_000  # bytes

Row = tuple[int, list[str]]

_WORD = re.compile(r'"[^"]*"|\S+')
# A spreadsheet's errors, such as #N/A and #DIV/0!, are cells. A ruled line counts as a comment.
_COMMENT = re.compile(r'\s*(#(?![A-Z/0]+[!?]|N/A)|%|"?sep=|```|[|:+ ]*[-=_]{2}[-=_\s|:+]*$)')


@dataclass
class Cells:
    """The rows that are not empty."""

    source: str
    rows: list[Row]
    left_out: list[str] = field(default_factory=list)
    comments: dict[int, str] = field(default_factory=dict)  # by row number
    heading: Row | None = None  # the comment just above the rows, which may be their header
    empty: list[int] = field(default_factory=list)  # the numbers of the other rows
    delimiter: str = ""
    decimal: str | None = None
    doubt: str = ""  # as in Labelled


def row_range(layout: Layout) -> range:
    """The numbers of the file's rows that `rows` asks for."""
    ends = several(layout.get("rows", 1))
    if not 1 <= len(ends) <= 2:
        raise InputError("rows", "must be the first row, or [first, last]; correct it.")
    first = checks.count("rows", ends[0])
    return range(first, checks.count("rows", ends[1], first) + 1 if ends[1:] else 2**62)


def rows_named(numbers: Sequence[int]) -> str:
    """As "row 3" or "rows 1–4, 7"."""
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][-1] == number - 1:
            spans[-1][1:] = [number]
        else:
            spans.append([number])
    texts = ", ".join("–".join(map(str, span)) for span in spans[:6])
    return f"{'rows' if len(numbers) > 1 else 'row'} {texts}{', …' if len(spans) > 6 else ''}"


def stripped(rows: list[Row]) -> list[Row]:
    cleaned = ((number, list(map(str.strip, row))) for number, row in rows)
    return [(number, row) for number, row in cleaned if any(row)]


def _comment_test(text: str) -> Callable[[str], object]:
    """Names may start with #, as hashtags do. That shows where one also stands further along a line,
    or where #1 starts a row and no other row starts with a number."""
    if "#" in text:
        leading = set(re.findall(r"(?m)^#\w+", text))
        are_ids = any(name[1].isdigit() for name in leading) and not re.search(
            r"(?m)^\s*[-+]?\.?\d", text
        )
        if are_ids or (leading and not leading.isdisjoint(re.findall(r"(?<=[,; \t])#\w+", text))):
            return lambda line: _COMMENT.match(line) and not re.match(r"#\w", line)
    return _COMMENT.match


def lines_and_comments(
    source: str, text: str, layout: Layout
) -> tuple[list[tuple[int, str]], Cells]:
    """The numbered lines that `rows` asks for, and no cells yet but an account of the rest."""
    wanted, cells, lines, outside = row_range(layout), Cells(source, []), [], []
    is_comment = _comment_test(text)
    for number, line in enumerate(text.split("\n"), 1):
        if is_comment(line):
            cells.comments[number] = line.strip()
        elif number in wanted:
            lines.append((number, line))
        elif line.strip():
            outside.append(number)
    if outside:
        cells.left_out.append(f"{rows_named(outside)} (outside `rows`)")
    return lines, cells


def _delimiter(body: list[str]) -> str:
    from clevercsv import Sniffer

    # The end of the file is free of titles, and a few rows show the dialect as well as all do.
    sample = body[-max(2, min(30, 100_000 // len(body[-1]))) :]
    separated = [line for line in sample if re.search(r"[,;\t]", line)]
    sample = separated if 2 * len(separated) > len(sample) else sample  # without titles and notes
    bar = [] if any("-|" in line for line in sample) else ["|"]  # -| is an arrow of inhibition
    with warnings.catch_warnings(action="ignore"):
        dialect = Sniffer().sniff("\n".join(sample), delimiters=[",", ";", "\t", " ", *bar])
    return dialect.delimiter if dialect and dialect.delimiter else " "


def _is_one_column(source: str, lines: list[tuple[int, str]], layout: Layout) -> bool:
    """Whether lines such as 1,5 hold one number with a decimal comma, and not two."""
    first = next((k for k, (_, line) in enumerate(lines[:50]) if re.match(r"\s*-?\d", line)), 0)
    numbers = [line.strip() for _, line in lines[first:]]
    if not all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in numbers):
        return False
    above = lines[first - 1] if first else None
    if layout.get("decimal") == ".":
        return False
    if "decimal" in layout or any(re.search(r",0\d|^-0,", line) for line in numbers):
        return not (above and "," in above[1])
    whole = sum("," not in line for line in numbers)
    is_headed = above is not None and "," not in above[1] and above[0] == lines[first][0] - 1
    if is_headed and whole > 0:
        return True
    if is_headed and "delimiter" not in layout:
        raise InputError(
            "",
            f"{source}, row {lines[first][0]}: {numbers[0]!r} could be one number or two; give "
            'decimal = "," for one, or delimiter = "," for two.',
        )
    return False


def _split(source: str, lines: list[tuple[int, str]], delimiter: str) -> list[Row]:
    if delimiter == " ":
        return [
            (
                number,
                [cell.strip('"') for cell in _WORD.findall(line)] if '"' in line else line.split(),
            )
            for number, line in lines
        ]
    reader = csv.reader(
        (line + "\n" for _, line in lines), delimiter=delimiter, skipinitialspace=True
    )
    try:
        return [(lines[reader.line_num - 1][0], row) for row in reader]
    except csv.Error as error:
        raise InputError("", f"{source}, row {lines[reader.line_num - 1][0]}: {error}.") from None


def cells_of_text(path: Path, text: str, layout: Layout) -> Cells:
    if re.fullmatch(r"\s*\[[-+\s\[\],;\d.eE]*\]\s*", text):  # as NumPy, Python or MATLAB show it
        ends = r"\]\s*,?" if text.count("[") > 1 else r"[;\n\]]\s*"
        text = "\n".join(" ".join(re.findall(r"[^\s\[,]+", row)) for row in re.split(ends, text))
    lines, cells = lines_and_comments(str(path), text, layout)
    if not (filled := [(number, line.strip(" ")) for number, line in lines if line.strip()]):
        return cells
    cells.delimiter = layout.get("delimiter") or _delimiter([line for _, line in filled[-30:]])
    if (
        cells.delimiter == ","
        and "delimiter" not in layout
        and _is_one_column(str(path), filled, layout)
    ):
        cells.delimiter, cells.decimal = "\t", ","
    for number in (number for number, line in filled if line == '""'):  # pandas's missing value
        raise InputError("", f"{path}, row {number}, column 1 is empty; enter a number there.")
    split = _split(cells.source, lines, cells.delimiter)
    cells.rows = stripped(split)
    cells.empty = sorted({number for number, _ in split} - {number for number, _ in cells.rows})
    if cells.delimiter == "\t" and len(cells.rows) > 1 and len(cells.rows[0][1]) == 1:
        # A header that was typed with spaces, above rows that a program wrote.
        number, (line,) = cells.rows[0]
        if len(line.split()) == len(cells.rows[1][1]) > 1 and line == line.lower():
            cells.rows[0] = number, line.split()
    if above := cells.comments.get(filled[0][0] - 1):
        heading = [(filled[0][0] - 1, above.lstrip("#% \t"))]
        cells.heading = next(iter(stripped(_split(cells.source, heading, cells.delimiter))), None)
    return cells
