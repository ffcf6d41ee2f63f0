"""The keys that say how a table is laid out, where the file itself does not."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, TypeAlias, TypedDict, cast

from neurodyn.core import checks
from neurodyn.core.errors import InputError

Column: TypeAlias = str | int  # a heading, or a position from 0


class Layout(TypedDict, total=False):
    sheet: str
    variable: str
    delimiter: str
    decimal: str
    rows: int | Sequence[int]
    header: bool
    where: Mapping[str, object]
    columns: Column | Sequence[Column]
    labels: Column | Literal[False]
    direction: str
    source: Column
    target: Column
    weight: Column | Literal[False]
    sign: Column | Literal[False]
    signs: Mapping[str, float]
    repeats: str
    case_sensitive: bool


EDGE_KEYS = ("source", "target", "weight", "sign", "signs", "repeats", "case_sensitive")
TEXT_KEYS = ("delimiter", "decimal", "rows", "header", "where")
_CHOICES = {
    "decimal": (".", ","),
    "direction": ("to/from", "from/to", "forward", "both"),
    "repeats": ("add", "once"),
}


def checked_layout(given: Mapping[str, object]) -> Layout:
    for key, value in given.items():
        if key not in Layout.__annotations__:
            hint = checks.suggestion(key, Layout.__annotations__)
            raise InputError(key, f"is not a key of a table file; {hint}")
        if key in _CHOICES:
            checks.choice(key, value, _CHOICES[key])
        elif key in ("header", "case_sensitive"):
            checks.flag(key, value)
        elif key in ("where", "signs") and not isinstance(value, Mapping):
            example = '{ type = "chemical" }' if key == "where" else "{ 1 = 1, 2 = -1 }"
            raise InputError(key, f"must be a table like {example}, got {checks.shown(value)}.")
        elif key == "delimiter" and not (isinstance(value, str) and len(value) == 1):
            raise InputError(key, f'must be one character, like ";", got {checks.shown(value)}.')
    return cast(Layout, dict(given))


def several(given: Column | Sequence[Column]) -> Sequence[Column]:
    return given if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def positions(key: str, given: Column | Sequence[Column], width: int) -> list[int]:
    """Columns by their positions from 0, or from the end if negative."""
    return [checks.count(key, k, -width, width - 1) % width for k in several(given)]


def has_last_row(layout: Layout) -> bool:
    """Whether `rows` says where the table ends, so that nothing at its end is a note or a total."""
    return len(several(layout.get("rows", 1))) == 2


def refuse_keys(layout: Layout, keys: Collection[str], what: str) -> None:
    """A key that would have no effect is a misunderstanding."""
    for key in keys:
        if key in layout:
            raise InputError(key, f"has no meaning for {what}; remove it.")
