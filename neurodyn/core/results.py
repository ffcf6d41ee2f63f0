"""What every result offers: findings in words, a table, a summary, data and pictures."""

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, Self, TypeAlias, TypeVar, cast

from neurodyn.core.checks import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

T = TypeVar("T")

Summary: TypeAlias = dict[str, object]
"""Numbers, text, arrays, and lists and tables of those."""
Series: TypeAlias = Array | Sequence[object]
Columns: TypeAlias = Mapping[str, Series] | Sequence[tuple[str, Series]]
"""Named columns of equal length; as pairs where users' names could collide with ours."""

LONGEST_LIST = 100  # in a summary; longer ones go to data files


class Whole(list[object]):
    """A list that stays in the summary however long it is."""


@dataclass(frozen=True, eq=False)
class Deferred(Generic[T]):
    """A costly part of a result that many callers never read. `work` runs once, when it is needed."""

    work: Callable[[], T]

    def __call__(self) -> T:
        if "value" not in vars(self):
            vars(self)["value"] = self.work()
        return cast(T, vars(self)["value"])


class Result:
    """Finished data, with methods that only format it.

    The analysis does the work. Where a part would cost more than the answer that was asked for, it
    hands the result a `Deferred`.
    """

    key: ClassVar[str]  # the name of the scenario table that gives it

    def finish(self) -> None:
        """Do all deferred work now."""
        for part in list(vars(self).values()):
            if isinstance(part, Deferred):
                part()

    def from_scenario(self, document: str) -> Self:
        """The same result, knowing the scenario that gave it, if its files state that."""
        return self

    def findings(self) -> list[str]:
        """The result in plain sentences."""
        raise NotImplementedError

    def summary(self) -> Summary:
        """What `summary.json` holds for it."""
        raise NotImplementedError

    def table(self) -> list[list[str]]:
        """A short table of text with its header first, or nothing."""
        return []

    def data(self) -> dict[str, Columns]:
        """Full tables, by the name of the file that each goes to."""
        return {}

    def write_files(self, folder: Path) -> dict[str, str]:
        """Write any files that are not tables, and return their names by what they hold."""
        return {}

    def plot(self, view: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the main picture, or the one named `view`, and return its axes."""
        from neurodyn.plots.views import plot

        return plot(self, view, ax)

    def __repr__(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*self.findings(), *([""] if lines else []), *lines])

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>"
            for i, row in enumerate(self.table())
            for tag in ["td" if i else "th"]
        )
        sentences = "".join(f"<p>{html.escape(text)}</p>" for text in self.findings())
        return sentences + (f"<table>{rows}</table>" if rows else "")
