"""Training examples, from arrays or from a table in a file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, File, Values
from neurodyn.core.errors import InputError
from neurodyn.core.tables.labelled import Labelled, by_name, fold, labels_along, refuse_doubt
from neurodyn.core.tables.layout import EDGE_KEYS, Column, Layout, positions, refuse_keys
from neurodyn.core.tables.reading import record_findings
from neurodyn.core.tables.sheet import MISSING, Sheet, account
from neurodyn.core.wording import counted, listed
from neurodyn.files.binary import BINARY_SUFFIXES
from neurodyn.files.sheets import read_cells, sheet_of
from neurodyn.files.tables import file_and_layout, label_column, read_table
from neurodyn.files.totals import refuse_totals

ColumnChoice: TypeAlias = Column | Sequence[Column] | None


@dataclass(frozen=True, eq=False)
class Examples:
    x: Array
    y: Array | None  # labels, a table of targets, or nothing
    classify: bool
    names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()


class _Read(NamedTuple):
    inputs: Array
    targets: Array | None
    names: tuple[str, ...] | None  # of the inputs
    notes: tuple[str, ...]


def refuse_missing(key: str, table: Array, columns: Sequence[str] | None = None) -> None:
    """Name the first value that is missing or infinite, counting rows and columns from 1."""
    if table.dtype.kind == "f":
        bad = ~np.isfinite(table)
    elif table.dtype.kind == "O":
        bad = np.array(
            [item is None or str(item) in ("nan", "<NA>", "") for item in table.flat]
        ).reshape(table.shape)
    else:
        return
    if table.ndim in (1, 2) and bad.any():
        row, *column = np.argwhere(bad)[0]
        where = f", column {column[0] + 1}" if column else ""
        where += f" ({columns[column[0]]})" if column and columns is not None else ""
        what = "inf" if str(table[bad][0]).endswith("inf") else "a missing value (NaN)"
        raise InputError(key, f"has {what} in row {row + 1}{where}; fill it in or drop the row.")


def _table(key: str, value: Values) -> Array:
    refuse_doubt(value)
    try:
        raw = np.asarray(value)
    except ValueError:
        raw = np.zeros(0)
    refuse_missing(key, raw, labels_along(value, "columns"))
    table = checks.array(key, value)
    if table.ndim not in (1, 2) or not table.size:
        raise InputError(
            key, f"must have a row for each example, got {checks.describe(table.shape)}."
        )
    return table.reshape(len(table), -1)


def _labels(cells: Array) -> Array:
    """Text labels, with those that differ only in case or padding spelled as they first were."""
    spelling: dict[str, str] = {}
    return np.array([spelling.setdefault(fold(cell), str(cell).strip()) for cell in cells])


def _whole(numbers: Array) -> Array:
    return (
        numbers.astype(int)
        if np.all(numbers % 1 == 0) and np.abs(numbers).max() < 2**53
        else numbers
    )


def _refuse_overlap(inputs: list[int], outputs: list[int]) -> None:
    if set(inputs) & set(outputs):
        raise InputError(
            "columns", "holds the target, which would give the answer away; remove it."
        )


def _from_sheet(sheet: Sheet, layout: Layout, target: ColumnChoice, columns: ColumnChoice) -> _Read:
    if sheet.doubt:
        raise InputError("", sheet.doubt)
    outputs = [] if target is None else sheet.find_all("target", target)
    # Columns of text are remarks, and one with no heading or an id only tells the rows apart.
    skipped = label_column(sheet, layout)[1]
    if columns is None:
        unheaded = [k for k, heading in enumerate(sheet.header or ()) if not heading]
        inputs = [k for k in range(sheet.width) if k not in {*outputs, *skipped, *unheaded}]
    else:
        inputs = sheet.find_all("columns", columns)
    _refuse_overlap(inputs, outputs)
    y = None
    if len(outputs) == 1 and sheet.is_mostly_text(outputs[0]):
        for row, cell in enumerate(sheet.cells[:, outputs[0]]):
            if cell.lower() in MISSING - {"none", "-"}:
                raise InputError(
                    "", f"{sheet.place(row, outputs[0])} has no label; enter one or drop the row."
                )
        y = sheet.cells[:, outputs[0]].astype(str)
    elif outputs:
        y = sheet.numbers(outputs)
    x = sheet.numbers(inputs)
    refuse_totals(sheet, x, layout)
    roles = {"inputs": inputs, "the target": outputs}
    uses = [f"{role} from {listed(map(sheet.title, own), 6)}" for role, own in roles.items() if own]
    unused = sheet.described([k for k in range(sheet.width) if k not in {*inputs, *outputs}])
    what = ", ".join([counted(len(x), "row"), *uses])
    notes = account(sheet.source, what, [*sheet.left_out, *unused])
    record_findings(*notes)
    return _Read(x, y, tuple(map(sheet.heading, inputs)) if sheet.header else None, notes)


def _from_file(file: object, target: ColumnChoice, columns: ColumnChoice) -> _Read:
    path, layout = file_and_layout("file", file)
    refuse_keys(layout, EDGE_KEYS, "a training table, whose target is a key beside `file`")
    if "columns" in layout and columns is not None:
        raise InputError("columns", "is given twice; keep one.")
    columns = layout.pop("columns", columns)
    if path.suffix.lower() not in BINARY_SUFFIXES:
        refuse_keys(layout, ["direction"], "a training table")
        return _from_sheet(sheet_of(read_cells(path, layout), layout), layout, target, columns)
    read = read_table(path, **layout)
    table = _table("file", read)
    width = table.shape[1]
    outputs = [] if target is None else positions("target", target, width)
    others = [k for k in range(width) if k not in outputs]
    inputs = others if columns is None else positions("columns", columns, width)
    _refuse_overlap(inputs, outputs)
    return _Read(table[:, inputs], table[:, outputs] if outputs else None, None, read.findings)


def _windows(series: Array, lags: int, notes: tuple[str, ...]) -> Examples:
    if len(series) < lags + 2:
        raise InputError(
            "lags", f"= {lags} needs a series longer than {len(series)} rows; lower it."
        )
    windows = np.lib.stride_tricks.sliding_window_view(series[:-1], lags, axis=0)
    return Examples(windows.mT.reshape(len(windows), -1), series[lags:], False, notes=notes)


def _taught(untaught: Examples, targets: Values, task: str | None) -> Examples:
    """The examples with their targets: as labels if they are text or `task` says so."""
    raw, rows = np.array(targets, dtype=object), len(untaught.x)
    is_column = raw.size > 0 and raw.size == len(np.atleast_1d(raw))
    is_text = is_column and any(isinstance(item, str) for item in raw.flat)
    if is_text and task == "regress":
        raise InputError(
            "task", "= 'regress' needs numbers, and the targets are text; use 'classify'."
        )
    if is_text:
        refuse_missing("targets", raw)
    y = _labels(raw.ravel()) if is_text else _table("targets", targets)
    if len(y) != rows:
        raise InputError("targets", f"has {len(y)} rows and inputs has {rows}; give one for each.")
    if is_text:
        return replace(untaught, y=y, classify=True)
    if task == "classify":
        if y.shape[1] > 1:
            raise InputError(
                "targets", f"has {y.shape[1]} columns; to classify, give one label a row."
            )
        return replace(untaught, y=_whole(y[:, 0]), classify=True)
    like_classes = y.shape[1] == 1 and rows >= 30 and np.all(y % 1 == 0) and len(np.unique(y)) <= 10
    if task is None and like_classes:
        note = "The targets were taken as quantities. If they are classes, set task = 'classify'."
        return replace(untaught, y=y, notes=(*untaught.notes, note))
    return replace(untaught, y=y)


def examples(
    inputs: Values,
    targets: Values,
    *,
    file: File,
    target: ColumnChoice,
    columns: ColumnChoice,
    task: str | None,
    lags: int,
) -> Examples:
    """With `lags`, the one series given becomes windows, each with the row that follows it."""
    if task is not None:
        checks.choice("task", task, ("classify", "regress"))
    has_arrays = inputs is not None or (targets is not None and lags > 0)
    if (file is not None) == has_arrays or (file is not None and targets is not None):
        raise InputError(
            "inputs", "with targets, or else file with target, must give the examples."
        )
    notes: tuple[str, ...] = ()
    headings = labels_along(inputs, "columns")
    names = None if headings is None else tuple(headings)
    if file is not None:
        inputs, targets, names, notes = _from_file(file, target, columns)
    elif target is not None or columns is not None:
        raise InputError(
            "target", "and columns name columns of a file; add `file`, or use `targets`."
        )

    if lags:
        if task == "classify" or (file is None and inputs is not None and targets is not None):
            raise InputError(
                "lags", "takes one numeric series; give it as `inputs`, or as `file` and `target`."
            )
        if columns is not None and target is not None:
            raise InputError("columns", "has no use with lags; list every series in `target`.")
        if targets is None and names and len(names) > 1:
            raise InputError(
                "target", f"must say which of {listed(names)} make up the series; add it."
            )
        return _windows(_table("inputs", inputs if targets is None else targets), lags, notes)

    untaught = Examples(_table("inputs", inputs), None, False, names, notes)
    if (
        isinstance(inputs, Labelled)
        and isinstance(targets, Labelled)
        and inputs.index != targets.index
    ):
        targets = by_name("targets", targets, inputs.index or (), "index")
    return untaught if targets is None else _taught(untaught, targets, task)
