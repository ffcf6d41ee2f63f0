"""What a scenario gave, in the form in which it is printed and written."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from neurodyn.core import checks
from neurodyn.core.model import Model
from neurodyn.core.results import Result
from neurodyn.core.tables.reading import Reading
from neurodyn.scenario.document import Scenario
from neurodyn.studies.execution import Place


@dataclass(frozen=True, repr=False)
class Results:
    """`results["basins"]` is the result of the [basins] table."""

    scenario: Scenario
    model: Model
    results: dict[str, Result]
    reading: Reading = field(default_factory=Reading)

    def __getitem__(self, table: str) -> Any:  # each table has its own kind of result
        return self.results[table]

    def findings(self) -> list[str]:
        """On the input: which values were changed, and what was read from each file."""
        changes = [
            f"{key} = {checks.shown(value)}" for key, value in self.scenario.settings.items()
        ]
        changed = f"Changed from {self.scenario.path.name}: {', '.join(changes)}."
        return [*([changed] if changes else []), *self.reading.findings]

    def finish(self) -> None:
        """Do the results' deferred work. What fails here fails again, by name, when it is written."""
        for result in self.results.values():
            with suppress(Exception):
                result.finish()

    def __repr__(self) -> str:
        said, parts = self.findings(), []
        for table, result in self.results.items():
            lines = (line for line in repr(result).split("\n") if line not in said)
            parts.append("\n".join([f"[{table}]", *lines]))
        return "\n\n".join(["\n".join([self.scenario.title, *said]), *parts])


class Context(NamedTuple):
    """What a table gets in place of a model, if it runs the scenario again with other values."""

    execute: Callable[[Scenario], Results]
    scenario: Scenario
    place: Place
