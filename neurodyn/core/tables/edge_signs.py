"""Excitation and inhibition as edge lists write them."""

import re
from functools import lru_cache

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.tables.labelled import fold
from neurodyn.core.tables.layout import Layout
from neurodyn.core.tables.sheet import Sheet, is_number, words_of
from neurodyn.core.wording import listed

_MARKS = dict.fromkeys(
    ["+", "->", "-->", "<-", "<--", "<->", "--", "→", "pos", "exc", "act", "plus"], 1.0
) | dict.fromkeys(["-", "−", "–", "-|", "--|", "|-", "⊣", "neg", "inh", "rep", "minus"], -1.0)
_UP = re.compile(
    r"\b(a[ck]tiv(at|ier)|excit|stimulat|positiv|up[- ]?regulat|promot(e|es|ion)\b|induc|enhanc|increas)"
)
_DOWN = re.compile(
    r"\b(inhib|repress|suppress|negativ|down[- ]?regulat|(in|de)a[ck]tiv|decreas|block|silenc|hemm)"
)
_SIGN_HEADINGS = {"sign", "signs", "polarity", "effect", "regulation", "mor"}
_KIND_HEADINGS = {"type", "interaction", "relation", "relationship", "kind", "mode", "transmitter"}
_SIGNLESS = {"pp", "pd", "pr", "rc", "cr", "gl", "pm", "mp", ""}  # Cytoscape's kinds of interaction
TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@lru_cache(maxsize=1024)
def sign_of(cell: str) -> float | None:
    text = fold(cell).replace("_", " ")
    if text in _MARKS:
        return _MARKS[text]
    up, down = _UP.search(text), _DOWN.search(text)
    if bool(up) == bool(down) or re.search(r"\b(not?|non)\b", text):
        return None
    return 1.0 if up else -1.0


def _meanings(sheet: Sheet, column: int, given: dict[str, float]) -> dict[str, float | None]:
    """The sign of each different cell, or None."""
    cells, heading = sheet.distinct(column), sheet.heading(column)
    found: dict[str, float | None]
    if (own := sign_of(heading)) and all(cell.lower() in TRUTHS for cell in cells):
        found = {cell: own if TRUTHS[cell.lower()] else -own for cell in cells}  # as "inhibitory"
    else:
        units = {c: re.fullmatch(r"([-+−]?[01])([.,]0*)?", c) for c in cells[:100]}
        found = {cell: float(m[1].replace("−", "-")) for cell, m in units.items() if m}
        if -1 not in found.values():  # 0 beside 1 alone may mean inhibition
            found = {cell: sign for cell, sign in found.items() if sign}
        found = {cell: found.get(cell, sign_of(cell)) for cell in cells}
    return {cell: given.get(fold(cell), sign) for cell, sign in found.items()}


def _speaks_of_signs(sheet: Sheet, column: int, is_relation: bool) -> bool:
    """Whether it would be unsafe to pass the column over."""
    cells, words = sheet.distinct(column), set(words_of(sheet.heading(column)))
    if cells == [""]:
        return False
    if all(is_number(cell) or not cell for cell in cells):
        whole = all(re.fullmatch(r"[-+−]?\d(\.0*)?|", cell) for cell in cells)
        return whole and bool(
            words & (_SIGN_HEADINGS | _KIND_HEADINGS) or sign_of(sheet.heading(column))
        )
    if words & _SIGN_HEADINGS or (sign_of(sheet.heading(column)) and cells[0].lower() in TRUTHS):
        return True
    if cells == ["-"]:
        return not words or bool(words & _KIND_HEADINGS)
    text = "\n".join(cells).casefold().replace("_", " ")  # one search serves a column of notes
    if (
        _UP.search(text)
        or _DOWN.search(text)
        or set(text.split("\n")) & _MARKS.keys() - {"-", "--"}
    ):
        return True
    codes = len(cells) > 1 and all(len(cell) <= 4 for cell in cells) and set(cells) - _SIGNLESS
    return bool(codes) and (is_relation or bool(words & _KIND_HEADINGS))


def signs_of(
    sheet: Sheet, others: list[int], layout: Layout, needed: bool
) -> tuple[int, Array] | None:
    """The column of signs among `others`, and each edge's sign.

    Unless signs are `needed`, a column that only may hold them is passed over.
    """
    given = {
        fold(word): checks.number(f"signs.{word}", sign)
        for word, sign in layout.get("signs", {}).items()
    }
    if (named := layout.get("sign")) is False:
        return None
    if named is not None:
        columns = [sheet.find("sign", named)]
    else:
        columns = [k for k in others if given and given.keys() & set(map(fold, sheet.distinct(k)))]
        if given and not columns:
            raise InputError("signs", f"has no word that {sheet.source} uses; correct it.")
        relation = None if sheet.header or not others else others[0]
        columns = columns or [k for k in others if _speaks_of_signs(sheet, k, k == relation)]
    meanings = {k: _meanings(sheet, k, given) for k in columns}
    found = {
        k: np.array([own[cell] for cell in sheet.cells[:, k]])
        for k, own in meanings.items()
        if None not in own.values()
    }
    if found:
        (column, signs), *rest = found.items()
        for other in (k for k, own in rest if np.any(own != signs)):
            raise InputError(
                "",
                f"{sheet.source} has different signs in {sheet.title(column)} and "
                f"{sheet.title(other)}; choose one, as in sign = {sheet.key(column)}.",
            )
        return column, signs
    if columns and (needed or given or named is not None):
        column, own = columns[0], meanings[columns[0]]
        unknown = [cell for cell, sign in own.items() if sign is None]
        row = sheet.cells[:, column].tolist().index(unknown[0])
        raise InputError(
            "",
            f"{sheet.place(row, column)} may hold signs, and the sign of "
            f"{listed(map(checks.shown, unknown), 6)} is not known; give each as 1, -1 or 0, as in "
            f'signs = {{ "{unknown[0][:40]}" = -1 }}, or give sign = false if it holds none.',
        )
    return None
