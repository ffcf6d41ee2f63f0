"""Tell a table's header from the titles above it and the data below it."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from neurodyn.core.errors import InputError
from neurodyn.core.tables.edge_ends import heads_edges, side_of
from neurodyn.core.tables.labelled import only_count, order_of
from neurodyn.core.tables.sheet import (
    is_number,
    is_word,
    whole_number,
    without_numbers,
    words_of,
)
from neurodyn.files.cells import Cells, Row

ROW_NAMES = {"name", "neuron", "node", "city", "pattern", "unit", "cell", "gene", "label"}
_HEADINGS = {*ROW_NAMES, "id", "index", "label", "class", "target", "time"}
MOST_TITLES = 50  # rows
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-–%°]|°[CF]|[pnµμumckMG]?([smgAVWFSJKNlLΩ]|Hz|Pa|mol|[Oo]hms?)[²³23]?(/\w+)?"
    r"|(?i:units?|h|min|dB|ppm|deg|rad|a\.u\.|(milli|micro)?(seconds|volts|amp(ere)?s|met(re|er)s))"
)


def reach(row: list[str]) -> int:
    return next(i for i in range(len(row), 0, -1) if row[i - 1])


@dataclass
class Body:
    """What the table's later rows show of its shape. Titles are told from data by that."""

    rows: list[Row]
    is_value: Callable[[str], bool]

    @cached_property
    def sample(self) -> list[list[str]]:
        return [row for _, row in self.rows[len(self.rows) // 2 :][-200:]]

    @cached_property
    def width(self) -> int:
        return max(Counter(map(reach, self.sample)).items(), key=lambda item: item[::-1])[0]

    @cached_property
    def numeric(self) -> list[int]:
        sample = [row for row in self.sample if len(row) >= self.width][
            -max(5, 2000 // self.width) :
        ]
        return [
            k
            for k in range(self.width)
            if (values := sum(self.is_value(row[k]) for row in sample))
            and values >= sum(is_word(row[k]) and not self.is_value(row[k]) for row in sample)
        ]

    @cached_property
    def textual(self) -> list[int]:
        return sorted(set(range(self.width)) - set(self.numeric))

    def over_numbers(self, row: list[str]) -> tuple[int, int]:
        """How many numbers and words the row has in the numeric columns."""
        cells = [row[k] for k in self.numeric if k < len(row)]
        values = sum(map(self.is_value, cells))
        return values, sum(is_word(cell) and not self.is_value(cell) for cell in cells)

    def is_complete(self, row: list[str]) -> bool:
        if not self.numeric:
            return reach(row) >= self.width
        return self.over_numbers(row)[0] == len(self.numeric) and reach(row) >= self.width

    def names_a_row(self, index: int, row: list[str]) -> bool:
        """Whether a name in that row comes again further down, as those of an edge do.

        Where all is words, a name that differs only by its number counts too.
        """
        spell = str if self.numeric else without_numbers
        names = {spell(row[k]) for k in self.textual if k < len(row) and is_word(row[k])}
        later = (other for _, other in self.rows[index + 1 :]) if names else ()
        return any(
            spell(other[k]) in names for other in later for k in self.textual if k < len(other)
        )

    def heads_edges(self, index: int) -> bool:
        """Headings such as gene1 and gene2 may as well be neurons, if they come again."""
        row = self.rows[index][1]
        if reach(row) < self.width or not heads_edges(row):
            return False
        return {"source", "target"} <= set(map(str.lower, row)) or not self.names_a_row(index, row)

    def as_header(self, index: int) -> list[str] | None:
        """The row as headings: words over the numbers, and about as many as there are columns."""
        row = self.rows[index][1]
        if self.heads_edges(index):
            return row
        if len(row) == self.width - 1:  # R and aligned text leave out the corner
            first = [other[0] for _, other in self.rows[index + 1 :]]
            is_labelled = self.textual[:1] == [0] and 1 in self.numeric
            if is_labelled or (self.width > 2 and only_count(["0", *first])):
                row = ["", *row]
        numbers, words = self.over_numbers(row)
        is_full = sum(map(bool, row)) >= self.width - (self.width > 2 or not row[0])
        fits = (
            "=" not in row and self.width <= len(row) and reach(row) <= max(map(len, self.sample))
        )
        return (
            row
            if is_full and fits and words > numbers and not self.names_a_row(index, row)
            else None
        )

    def is_units(self, row: list[str]) -> bool:
        return any(row[k] for k in self.numeric if k < len(row)) and all(
            _UNIT.fullmatch(cell) for cell in row if cell
        )

    def is_title(self, index: int) -> bool:
        """With no header to mark where the table starts, anything that may be data is data."""
        row = self.rows[index][1]
        numbers, words = self.over_numbers(row)
        if not is_word(next(cell for cell in row if cell)) or self.names_a_row(index, row):
            return False
        if reach(row) == self.width:
            return words > numbers
        is_above_labels = self.textual == [0] and self.rows[index + 1][0] == self.rows[index][0] + 1
        if is_above_labels and len(row) == self.width and reach(row) == 1 and " " not in row[0]:
            return False  # a label whose values are missing
        last = row[: reach(row)][-len(self.numeric) :]  # a name with a space shifts them along
        return (words > 0 or not numbers) and not (
            len(self.numeric) > 1 and all(map(self.is_value, last))
        )


def _word_header(body: Body, first_complete: int) -> tuple[int, list[str]] | None:
    """The header among the rows above the first complete one: the fullest, and then the last."""
    found: list[tuple[int, list[str]]] = []
    for index in range(first_complete):
        number, row = body.rows[index]
        follows = found and body.rows[found[-1][0]][0] == number - 1
        if not (follows and body.is_units(row)) and (header := body.as_header(index)):
            found.append((index, header))
    return max(
        reversed(found),
        key=lambda item: (heads_edges(item[1]), sum(map(bool, item[1]))),
        default=None,
    )


def _undecided(cells: Cells, number: int) -> InputError:
    return InputError(
        "",
        f"{cells.source}, row {number} may be data, or a header that only numbers the columns; "
        "give header = true or header = false.",
    )


def _heads_by_its_words(first: list[str], below: list[list[str]]) -> bool:
    """As "name, 2020, 2021", "0, 1, 2, label", or a corner before the rows' own labels."""
    down = [row[0] for row in below]
    if not is_number(first[0]) and all(first[1:]):
        if order_of(first[1:], down) is not None:
            return True
        is_corner = (
            not first[0] or sum(side_of(word) is not None for word in words_of(first[0])) > 1
        )
        if is_corner and only_count(first[1:]) and len(set(down) - {""}) == len(down):
            return True
    worded = [k for k, cell in enumerate(first) if is_word(cell)]
    if (
        not worded
        or not all(first)
        or any(row[k : k + 1] == [first[k]] for row in below for k in worded)
    ):
        return False
    counts = worded[0] >= 2 and first[: worded[0]] == list(map(str, range(worded[0])))
    known = all(first[k].lower() in _HEADINGS for k in worded)
    return known or (counts and len(below) > 2 and len(worded) == len(first) - worded[0])


def _heads_a_matrix(cells: Cells, number: int, first: list[str], below: list[list[str]]) -> bool:
    """Whether a row of numbers above a square of numbers names its columns, and is no edge."""
    ends = [[whole_number(cell) for cell in row[:2]] for row in below]
    nodes = {node for pair in ends for node in pair}
    may_be_edges = 2 <= len(first) <= 4 and None not in nodes
    if cells.heading and heads_edges(cells.heading[1]):
        return False
    if not only_count(first):
        are_ids = None not in map(whole_number, first) and len(set(first)) == len(first)
        if are_ids and may_be_edges and nodes.isdisjoint(first):
            raise _undecided(cells, number)
        return False
    if not may_be_edges or any(a == b for a, b in ends) or len(first) > 3:
        return True
    if cells.delimiter == " ":  # as NetworkX writes edges, and pandas does not write a matrix
        return False
    if nodes - {"0", "1"} and first != ["0", "1", "2"]:
        raise _undecided(cells, number)
    return True


def _is_numeric_header(cells: Cells, rows: list[Row], square: bool) -> bool:
    """Whether the first row, though it holds numbers, labels the columns."""
    (number, first), below = rows[0], [row for _, row in rows[1:]]
    first = first[: reach(first)]
    if not below or not any(map(is_number, first)):
        return False
    if len(first) > 1 and _heads_by_its_words(first, below):
        return True
    counts = first == list(map(str, range(len(first))))  # as pandas heads a frame with no names
    if counts and any(all(map(is_word, column)) for column in zip(*below[:50], strict=False)):
        return True
    if square and len(below) == len(first):
        return _heads_a_matrix(cells, number, first, below)
    if (
        not counts
        or (square and len(rows) == len(first))
        or (cells.delimiter == " " and (square or len(first) == 2))
    ):
        return False
    values = {cell for row in below for cell in row if cell}
    # What writes 2 as 2.0, or gives sixteen digits as Python does, did not write this row as numbers.
    if all(re.search(r"[.,e]", cell) for cell in values) and (
        len(first) > 2 or any(re.search(r"[.,](0$|\d{16})", cell) for cell in values)
    ):
        return True
    if len(first) > 2 and values <= {"0", "1", "-1"}:
        return True
    if len(first) == 1 and all(re.search(r"[.,e]", cell) for cell in values):
        cells.doubt = str(_undecided(cells, number))
    goes_on = only_count(["0", *(row[0] for row in below)])
    if len(first) == 1 or (len(first) == 2 and (square or goes_on or values >= set(first))):
        return False
    raise _undecided(cells, number)


def split_off_top(
    cells: Cells, body: Body, wanted: bool | None, square: bool
) -> tuple[list[str] | None, int, dict[str, list[int]]]:
    """The header, the index of the first row of data, and the rows above that are left out."""
    rows, top = body.rows, range(min(len(body.rows), MOST_TITLES))
    begin = next((k for k in top if body.is_complete(rows[k][1])), len(top) - 1)
    if not body.numeric:  # where all is words, titles and the header look complete too
        above = takewhile(
            lambda k: not k or not body.names_a_row(k - 1, rows[k - 1][1]), top[: begin + 5]
        )
        begin = next((k + 1 for k in above if body.heads_edges(k)), begin)
    if wanted is not False and (found := _word_header(body, begin)):
        index, header = found
    else:
        index = next((k for k in range(begin) if not body.is_title(k)), begin)
        if not (wanted or (wanted is None and _is_numeric_header(cells, rows[index:], square))):
            return None, index, {"titles": [number for number, _ in rows[:index]]}
        header = rows[index][1]
        header = ["", *header] if len(header) == body.width - 1 else header
    left_out = {"titles": [number for number, _ in rows[:index]]}
    if (
        index + 2 < len(rows)
        and reach(axis := rows[index + 1][1]) == 1
        and side_of(axis[0]) is not None
        and body.width > 2
        and not body.names_a_row(index + 1, axis)
        and axis[0] not in header
    ):
        # pandas names the index on a row of its own.
        return (
            [axis[0], *header[1:]],
            index + 2,
            left_out,
        )
    if index + 2 < len(rows) and body.is_units(rows[index + 1][1]):
        return header, index + 2, left_out | {"units": [rows[index + 1][0]]}
    return header, index + 1, left_out
