"""Rows and columns of totals, which spreadsheets put beside the data."""

import re

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.tables.layout import Layout, has_last_row
from neurodyn.core.tables.sheet import Sheet, is_number

TOTAL = re.compile(r"(?i)(grand |column |row )?(totals?|sums?|summe|gesamt|all|mean|average):?")
_STATISTIC = re.compile(
    r"(?i)(sd|sem?|std\.? ?(dev)?|var(iance)?|median|min(imum)?|max(imum)?|count|n):?"
)


def sums_up(values: Array, last: Array) -> bool:
    """Whether `last` holds the sums or the means of the columns, as far as its digits go."""
    if not (np.isfinite(values).all() and np.isfinite(last).all()):
        return False
    slack = 2e-3 * np.abs(values).max(initial=0)
    return bool(last.any()) and any(
        np.allclose(own, last, rtol=2e-3, atol=slack) for own in (values.sum(0), values.mean(0))
    )


def count_totals(sheet: Sheet, numeric: list[int]) -> int:
    """How many last rows are labelled as totals or statistics, and are no neuron's or example's."""
    labels = [
        re.sub(r"\s*\(.*\)$", "", next((c for c in row if c), "")) for row in sheet.cells[-9:]
    ]
    summaries = [bool(TOTAL.fullmatch(label) or _STATISTIC.fullmatch(label)) for label in labels]
    block = labels[len(labels) - [*summaries[::-1], False].index(False) :]
    count = len(block)
    if not 0 < count < len(sheet.cells) or not set(block).isdisjoint(sheet.cells[:-count].flat):
        return 0
    is_total = any(label.lower().startswith(("total", "grand")) for label in block)
    if is_total and set(block).isdisjoint(sheet.header or ()):
        return count
    try:
        values = sheet.numbers([k for k in numeric if all(map(is_number, sheet.cells[-count:, k]))])
    except InputError:
        return 0
    rows = zip(block, values[-count:], strict=True)
    return count * any(
        TOTAL.fullmatch(label) and sums_up(values[:-count], row) for label, row in rows
    )


def refuse_totals(sheet: Sheet, values: Array, layout: Layout) -> None:
    """A last row that is the sum of the others, and says nothing of it, may be either."""
    if (
        "rows" not in layout
        and len(values) > 2
        and sheet.cells[0, 0].lower() == "total"
        and sums_up(values[1:], values[0])
    ):
        raise InputError(
            "", f"{sheet.place(0, 0)} begins a row of totals; move it to the end, or remove it."
        )
    if has_last_row(layout) or len(values) < 3 or not np.isfinite(values).all():
        return
    above, last = values[:-1], values[-1]
    stands_out = np.abs(last) > np.abs(above).max(axis=0)
    telling = stands_out.sum() * (len(above) - 1) >= 3
    if telling and np.allclose(above.sum(axis=0), last, rtol=1e-4, atol=1e-9 * np.abs(above).max()):
        first, end = sheet.row_numbers[0] - bool(sheet.header), sheet.row_numbers[-1]
        raise InputError(
            "",
            f"{sheet.source}, row {end} is the sum of the rows above it; give "
            f"rows = [{first}, {end - 1}] if it holds totals, or rows = [{first}, {end}] if not.",
        )
