"""A table as cells of text, and how those become numbers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.quantities import parse_quantity
from neurodyn.core.tables.labelled import fold
from neurodyn.core.tables.layout import Column, Layout, positions, several
from neurodyn.core.wording import counted, listed

MISSING = {"", "na", "n/a", "#n/a", "null", "none", "?", "-"}
_NUMERIC = re.compile(r"[-+−]?(\.?\d[\d.,]*([eE][-+−]?\d+)?|inf(inity)?|nan)", re.IGNORECASE)
_GROUPED = {  # by the decimal mark
    ".": re.compile(r"[-+−]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"),
    ",": re.compile(r"[-+−]?[1-9]\d{0,2}([. \xa0\u202f]\d{3})+(,\d+)?"),
}
_IDS = {"id", "index", "idx", "no", "nr", "key", "suid", "unnamed", "row"}


def is_number(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell) or _GROUPED[","].fullmatch(cell))


def is_quantity(cell: str) -> bool:
    """A number, perhaps typed with a prefix or a unit."""
    return is_number(cell) or re.match(r"[-+−]?(\.?\d|∞)", cell) is not None


def is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in MISSING


def whole_number(cell: str) -> str | None:
    """A node's number in plain digits, also where it is written as 7.0 or 7.00e+00."""
    if re.fullmatch(r"[0-9]{1,100}", cell):
        return cell
    if re.fullmatch(r"[0-9]+\.[0-9]+([eE]\+?[01]?[0-9])?", cell) and float(cell).is_integer():
        return str(int(float(cell)))
    return None


def without_numbers(name: str) -> str:
    """What gene1 and gene27 have in common."""
    return re.sub(r"\d+", "0", name)


def words_of(heading: str) -> list[str]:
    """The words and numbers of a heading, in lower case, however they are joined."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower())


def is_id(heading: str) -> bool:
    """Whether a column with this heading only tells the rows apart."""
    words = words_of(heading)
    return not words or words[0] == "unnamed" or words[-1] == "id" or " ".join(words) in _IDS


@dataclass(frozen=True, eq=False)
class Sheet:
    """The cells below a table's header. `left_out` names what else its file holds."""

    source: str
    cells: Array
    header: list[str] | None
    row_numbers: Array  # in the file, from 1
    column_numbers: Array
    left_out: tuple[str, ...] = ()
    decimal: str | None = None
    remarks: str = ""  # the comments above the table
    row_word: str = "row"
    doubt: str = ""  # as in Labelled

    @property
    def width(self) -> int:
        return int(self.cells.shape[1])

    def heading(self, column: int) -> str:
        return self.header[column] if self.header else ""

    def title(self, column: int) -> str:
        """A column as the findings call it."""
        number = int(self.column_numbers[column])
        ending = {1: "st", 2: "nd", 3: "rd"}.get(0 if 10 < number % 100 < 14 else number % 10, "th")
        heading = self.heading(column)[:40]
        if heading.lower() in ("from", "to"):
            return f'"{heading}"'
        return heading or f"the {number}{ending} column"

    def key(self, column: int) -> str:
        """A column as a key's value would name it."""
        return f'"{self.heading(column)[:40]}"' if self.heading(column) else str(column)

    def place(self, row: int, column: int) -> str:
        name = f" ({self.heading(column)[:40]})" if self.heading(column) else ""
        line = f"{self.row_word} {self.row_numbers[row]}"
        return f"{self.source}, {line}, column {self.column_numbers[column]}{name}"

    def find(self, key: str, name: Column) -> int:
        """The column with this heading, or at this position."""
        if not isinstance(name, str):
            return positions(key, name, self.width)[0]
        if not self.header:
            raise InputError(
                key,
                f"= {name!r} needs a header row, and none was found in {self.source}; give "
                "header = true, or a position from 0.",
            )
        for spell in (str, fold):
            places = [i for i, heading in enumerate(self.header) if spell(heading) == spell(name)]
            if len(places) > 1:
                raise InputError(
                    key, f"= {name!r} heads {len(places)} columns of {self.source}; rename."
                )
            if places:
                return places[0]
        hint = checks.suggestion(name, self.header)
        raise InputError(key, f"= {name!r} is not a column of {self.source}; {hint}")

    def find_all(self, key: str, names: Column | Sequence[Column]) -> list[int]:
        if not several(names):
            raise InputError(key, "is empty; name a column.")
        return [self.find(key, name) for name in several(names)]

    @cached_property
    def _distinct(self) -> dict[int, list[str]]:
        return {}

    def distinct(self, column: int) -> list[str]:
        """A column's different cells, in order of appearance."""
        if column not in self._distinct:
            self._distinct[column] = list(dict.fromkeys(self.cells[:, column].tolist()))
        return self._distinct[column]

    def repeats_header(self, column: int) -> bool:
        """Whether the column labels each row with a heading of its own, as in a matrix."""
        labels = self.distinct(column)
        headings = set(map(fold, self.header or ()))
        return len(labels) == len(self.cells) and headings.issuperset(map(fold, labels))

    def is_text(self, column: int) -> bool:
        return not any(map(is_number, self.cells[:, column]))

    def is_mostly_text(self, column: int) -> bool:
        """One word among numbers is a typing error, and not a class."""
        return 5 * sum(map(is_word, self.cells[:, column])) > len(self.cells)

    def described(self, columns: Sequence[int]) -> tuple[str, ...]:
        """Columns for the list of what is left out, with their values if those are few."""
        if len(columns) > 6:
            return (f"{len(columns):,} columns ({listed(map(self.title, columns), 6)})",)
        said = []
        for column in columns:
            if values := [cell[:20] for cell in self.distinct(column) if cell]:
                few = f" ({', '.join(values)})" if len(values) <= 3 else ""
                said.append(
                    f"{'the column ' if self.heading(column) else ''}{self.title(column)}{few}"
                )
        return tuple(said)

    def selected(self, layout: Layout) -> Self:
        """Only the rows that `where` asks for."""
        kept = np.ones(len(self.cells), bool)
        for name, wanted in layout.get("where", {}).items():
            by_position = not self.header and str(name).isdecimal()
            column = self.find("where", int(name) if by_position else name)
            known = {fold(cell): cell for cell in self.distinct(column)}
            listing = wanted if isinstance(wanted, list | tuple) else [wanted]
            values = {checks.choice(f"where.{name}", fold(value), known) for value in listing}
            kept &= [fold(cell) in values for cell in self.cells[:, column]]
        if not kept.any():
            raise InputError("where", f"leaves no row of {self.source}; loosen it.")
        if kept.all():
            return self
        dropped = f"{counted(int(np.sum(~kept)), self.row_word)} that `where` does not ask for"
        return replace(
            self,
            cells=self.cells[kept],
            row_numbers=self.row_numbers[kept],
            left_out=(*self.left_out, dropped),
        )

    def _decimal_mark(self, columns: list[int]) -> str:
        if self.decimal:
            return self.decimal
        numbers = [(i, c) for i, c in enumerate(self.cells[:, columns].flat) if is_number(c)]
        commas = [(i, cell) for i, cell in numbers if "," in cell]
        for mark, grouped in _GROUPED.items():
            if any("." in cell and grouped.fullmatch(cell) for _, cell in commas):
                return mark
        if commas and (
            any("." in cell for _, cell in numbers)
            or all(_GROUPED["."].fullmatch(cell) for _, cell in commas)
        ):
            (row, k), cell = divmod(commas[0][0], len(columns)), commas[0][1]
            raise InputError(
                "",
                f"{self.place(row, columns[k])}: the comma in {cell!r} could mark decimals or "
                'thousands; give decimal = "," or decimal = ".".',
            )
        return "," if commas else "."

    def numbers(self, columns: list[int], units: bool = False) -> Array:
        """Those columns as floats. With `units`, a cell may be typed like "10k", or "inf"."""
        cells = self.cells[:, columns]
        text = "\n".join(cells.flat)
        mark = self._decimal_mark(columns) if "," in text else self.decimal or "."
        if "_" not in text and (mark == "." or "." not in text):
            with suppress(ValueError):
                plain = (
                    cells if mark == "." else np.array(text.replace(",", ".").split("\n"), object)
                )
                if np.isfinite(values := plain.astype(float).reshape(cells.shape)).all():
                    return np.asarray(values)
        values = np.empty(cells.shape)
        for (row, k), cell in np.ndenumerate(cells):
            value = _value(cell, mark, units)
            if value is None or np.isnan(value) or (np.isinf(value) and not units):
                what = f"holds {checks.shown(cell)}, not a finite number" if cell else "is empty"
                raise InputError("", f"{self.place(row, columns[k])} {what}; enter a number there.")
            values[row, k] = value
        return values


def _value(cell: str, mark: str, units: bool) -> float | None:
    if _GROUPED[mark].fullmatch(cell) or (" " in cell and _GROUPED[","].fullmatch(cell)):
        cell = re.sub(rf"[^-−\d{mark}]", "", cell)
    elif mark == "," and "." in cell:
        return None
    text = cell.replace("−", "-").replace(mark, ".")
    try:
        if is_number(text):
            return float(text)
        return parse_quantity(text) if units else None
    except ValueError:
        return None


def account(source: str, what: str, left_out: Sequence[str]) -> tuple[str, ...]:
    """The findings on a file: what was read, and what was not."""
    name = re.split(r"[/\\]", source)[-1]
    rest = f"Left out of {name}: {listed(left_out)}."
    return (f"{name} gave {what}.", *([rest] if left_out else []))
