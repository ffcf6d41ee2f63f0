"""What every result offers: findings in words, a table, a summary, data and pictures."""

import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neurodyn.core.systems import Flow, System

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Columns = Mapping[str, Any] | Sequence[tuple[str, Any]]
"""Named columns of equal length; as pairs where users' names could collide with ours."""

LONGEST_LIST = 100  # in a summary; longer ones go to data files


class Whole(list[Any]):
    """A list that stays in the summary however long it is."""


class Result:
    def findings(self) -> list[str]:
        """The result in plain sentences."""
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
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


def time_unit(system: System) -> str:
    return system.time_unit if isinstance(system, Flow) else "steps"
