"""Numbers that carry their neurons' names, and how labels are matched to those."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from neurodyn.core import checks
from neurodyn.core.checks import Array, Matrix, Values
from neurodyn.core.errors import InputError
from neurodyn.core.tables.reading import record_findings


@dataclass(frozen=True, eq=False)
class Labelled:
    """Numbers with labels on their rows or columns, under the names that a data frame uses.

    `findings` say what was read from the file, and what was left out. `doubt` is set if the first
    value may be a header. Where the number of values is known that settles it, and elsewhere the
    table is refused.
    """

    values: Matrix
    index: list[str] | None = None
    columns: list[str] | None = None
    corner: str = ""
    findings: tuple[str, ...] = ()
    doubt: str = ""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        dense = self.values if isinstance(self.values, np.ndarray) else self.values.toarray()
        return np.asarray(dense, dtype=dtype)

    def __repr__(self) -> str:
        return "\n".join(self.findings) or f"Labelled({checks.describe(self.shape)})"


def is_table(value: object) -> bool:
    """Whether it has labelled rows and columns, as `Labelled` and a data frame do."""
    return hasattr(value, "columns")


def labels_along(value: object, side: Literal["index", "columns"]) -> list[str] | None:
    """The labels on that side of a table or a series, as text."""
    labels = getattr(value, side, None)
    if labels is None or callable(labels):  # a list's `index` is a method
        return None
    return [str(label) for label in labels]


def refuse_doubt(table: object) -> None:
    """For a table that could have any number of rows."""
    if isinstance(table, Labelled) and table.doubt:
        raise InputError("", table.doubt)


def fold(name: object) -> str:
    """A label as it is compared: padding and letter case do not count."""
    return unicodedata.normalize("NFC", " ".join(str(name).split())).casefold()


def order_of(wanted: Iterable[object], labels: Iterable[object]) -> list[int] | None:
    """Where each wanted name is among the labels, if they are the same names."""
    wanted, labels = list(wanted), list(labels)
    for spell in (str, fold):
        place = {spell(label): i for i, label in enumerate(labels)}
        names = [spell(name) for name in wanted]
        if len(place) == len(labels) == len(names) and set(names) == set(place):
            return [place[name] for name in names]
    return None


def numbered_order(labels: Sequence[str]) -> list[int] | None:
    """Where each number is, if the labels only number the rows from 0 or 1, in any order."""
    counts = (order_of(range(first, first + len(labels)), labels) for first in (0, 1))
    return next((order for order in counts if order is not None), None)


def only_count(labels: Sequence[str]) -> bool:
    return numbered_order(labels) == list(range(len(labels)))


def names_along(value: Values, side: Literal["index", "columns"]) -> list[str] | None:
    """A table's labels on that side, if there are several and they do more than count."""
    labels = labels_along(value, side) if is_table(value) else None
    texts = [label.strip() for label in labels or ()]
    return texts if len(texts) > 1 and not only_count(texts) else None


def _order_by_label(key: str, labels: list[str], names: Sequence[str]) -> list[int] | None:
    """None if the labels leave the values in the order in which they stand."""
    if (order := order_of(names, labels)) is not None:
        return order
    are_numbers = [all(text.isdecimal() for text in texts) for texts in (labels, names)]
    if only_count(labels) and (labels[0] == "0" or not are_numbers[1]):
        return None
    known = set(map(fold, names))
    strangers = [label for label in labels if fold(label) not in known]
    if (
        len(strangers) == len(labels)
        and re.fullmatch(r"[xu]1", names[0])
        and tuple(names) == checks.names("", None, len(names), names[0][0])
    ):
        if not are_numbers[0]:
            record_findings(f"There are no names to match, so {key} is taken in the order given.")
            return None
        if (order := numbered_order(labels)) is not None:
            return order
    if not strangers:
        raise InputError(key, "has the same label twice; give each name once.")
    raise InputError(
        key,
        f"has the label {strangers[0]!r}, which matches no name; "
        f"{checks.suggestion(strangers[0], names)} To take the values in order, drop the labels "
        "or read the file with labels = false.",
    )


def by_name(
    key: str, value: Values, names: Sequence[str], side: Literal["index", "columns"] | None = None
) -> Values:
    """Values in the order of `names`, if they are labelled.

    `side` is the side of a table that runs over the names. A single row or column needs none.
    """
    if len(names) < 2 or not hasattr(value, "shape") or not hasattr(value, "index"):
        return value
    if len(value.shape) != 2 or side is None:
        side = "index" if value.shape[:1] == (len(names),) else "columns"
    labels = [label.strip() for label in labels_along(value, side) or ()]
    if side == "columns" and len(labels) > len(names):
        wanted = set(map(fold, names))
        kept = [k for k, label in enumerate(labels) if fold(label) in wanted]
        if (order := order_of(names, (labels[k] for k in kept))) is not None:
            rest = ", ".join(label for label in labels if fold(label) not in wanted)
            record_findings(f"Left out of {key}, as they match no name: {rest[:200]}.")
            return np.asarray(value)[:, kept][:, order]
    if len(labels) != len(names) or (order := _order_by_label(key, labels, names)) is None:
        return value
    return np.take(np.asarray(value), order, axis=0 if side == "index" else 1)


def per_neuron(key: str, value: Values, names: Sequence[str], **limits: bool) -> Array:
    return checks.vector(
        key, by_name(key, checks.quantity(key, value), names), len(names), **limits
    )
