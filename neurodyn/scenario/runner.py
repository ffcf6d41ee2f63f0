"""Run a scenario's tables on its model."""

import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from neurodyn.core import checks
from neurodyn.core.errors import InputError
from neurodyn.core.results import Result
from neurodyn.core.tables.reading import Reading, recording
from neurodyn.scenario.document import Scenario, inside, locate, read_scenario
from neurodyn.studies.execution import Place


@dataclass(frozen=True, repr=False)
class Run:
    """What a scenario gave: `run["basins"]` is the result of its [basins] table."""

    scenario: Scenario
    model: Any
    results: dict[str, Result]
    reading: Reading = field(default_factory=Reading)

    def __getitem__(self, table: str) -> Any:
        return self.results[table]

    def findings(self) -> list[str]:
        """On the input: which values were changed, and what was read from each file."""
        changes = [
            f"{key} = {checks.shown(value)}" for key, value in self.scenario.settings.items()
        ]
        changed = f"Changed from {self.scenario.path.name}: {', '.join(changes)}."
        return [*([changed] if changes else []), *self.reading.findings]

    def __repr__(self) -> str:
        said, parts = self.findings(), []
        for table, result in self.results.items():
            lines = (line for line in repr(result).split("\n") if line not in said)
            parts.append("\n".join([f"[{table}]", *lines]))
        return "\n\n".join(["\n".join([self.scenario.title, *said]), *parts])

    def write(
        self, folder: str | PathLike[str], *, report: bool = True, replace: bool = False
    ) -> None:
        """Write summary.json and the data files, and with `report` the figures and report.html.

        A folder that holds another scenario's results is refused, unless `replace` is set.
        """
        from neurodyn.scenario.folder import Destination
        from neurodyn.scenario.output import write_run

        destination = Destination(Path(folder), self.scenario, self.reading.files, replace)
        destination.check_ahead(report)
        write_run(self, destination, report)


def _run_of(simulate: dict[str, Any], needed: bool) -> dict[str, Any]:
    """The start and end of [simulate], which a written netlist repeats."""
    run: dict[str, Any] = {key: simulate[key] for key in ("start", "until") if key in simulate}
    if "times" in simulate:
        last = checks.series(
            "simulate.times", checks.quantity("simulate.times", simulate["times"])
        ).max()
        run.setdefault("until", last or None)
    return run if needed else {}  # a built circuit has them already


def execute(scenario: Scenario, place: Place | None = None) -> Run:
    place, options = place or Place(), scenario.options("model")
    with inside("model"):
        model = scenario.function("model")(**options)
    results: dict[str, Result] = {}
    for table in scenario.run_tables:
        function, options = scenario.function(table), scenario.options(table)
        target = results["hardware"] if table != "sweep" and scenario.on_circuit(table) else model
        if "seed" in inspect.signature(function).parameters:
            options.setdefault("seed", scenario.seed)
        if table in ("hardware", "tolerance") and "simulate" in scenario.tables:
            options = _run_of(scenario.options("simulate"), "hardware" not in results) | options
        if table == "recall":
            options["hardware"] = results.get("hardware")
        if table == "tolerance":
            options |= {"out": place.folder, "scheduler": place.scheduler}
        with inside(table):
            results[table] = function(
                (execute, scenario, place) if table in ("sweep", "bifurcation") else target,
                **options,
            )
        if table == "tolerance":
            results[table] = replace(
                results[table], scenario=json.dumps(scenario.document, default=repr)
            )  # type: ignore[type-var]
        model = results.get("train", model)
    return Run(scenario, model, results)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if str(error).startswith((str(path), path.name)):
            raise
        raise InputError(f"{path}:", str(error)) from None


def prepare(source: str | PathLike[str], settings: Mapping[str, Any]) -> tuple[Scenario, set[Path]]:
    """The checked scenario, and the files that it is known to read."""
    path = locate(str(source))
    with _naming(path), recording() as reading:
        scenario = read_scenario(path, settings)
    return scenario, reading.files | scenario.named_files()


def carry_out(scenario: Scenario, files: set[Path], place: Place) -> Run:
    with _naming(scenario.path), recording() as reading:
        reading.files |= files
        return replace(execute(scenario, place), reading=reading)


def run(
    source: str | PathLike[str],
    settings: Mapping[str, Any] | None = None,
    *,
    out: str | PathLike[str] | None = None,
    scheduler: str | None = None,
) -> Run:
    """Run a scenario file or a bundled name, with `settings` such as {"model.gain": 3}.

    A study keeps its finished work in the folder `out`, and runs on the Dask `scheduler` if given.

    >>> run("four_neurons")["basins"].attractors.counts.tolist()
    [5, 5, 2, 2, 2]
    """
    return carry_out(*prepare(source, settings or {}), Place(out, scheduler))
