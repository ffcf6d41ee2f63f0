"""Run a scenario's tables on its model."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from neurodyn.core import checks
from neurodyn.core.errors import InputError
from neurodyn.core.results import Result
from neurodyn.scenario.document import Scenario, inside, locate, read_scenario


@dataclass(frozen=True, repr=False)
class Run:
    """What a scenario gave: `run["basins"]` is the result of its [basins] table."""

    scenario: Scenario
    model: Any
    results: dict[str, Result]

    def __getitem__(self, table: str) -> Any:
        return self.results[table]

    def __repr__(self) -> str:
        parts = (f"[{table}]\n{result}" for table, result in self.results.items())
        return "\n\n".join([self.scenario.title, *parts])

    def write(self, folder: str | PathLike[str], *, report: bool = True) -> None:
        """Write summary.json and the data files, and with `report` the figures and report.html."""
        from neurodyn.scenario.output import write_run

        write_run(self, Path(folder), report)


def _run_of(simulate: dict[str, Any]) -> dict[str, Any]:
    """The start and end of [simulate], which a written netlist repeats."""
    run: dict[str, Any] = {key: simulate[key] for key in ("start", "until") if key in simulate}
    if "times" in simulate:
        last = checks.series(
            "simulate.times", checks.quantity("simulate.times", simulate["times"])
        ).max()
        run.setdefault("until", last or None)
    return run


def execute(scenario: Scenario) -> Run:
    options = scenario.options("model")
    with inside("model"):
        model = scenario.function("model")(**options)
    results: dict[str, Result] = {}
    for table in scenario.tables:
        function, options = scenario.function(table), scenario.options(table)
        if "seed" in inspect.signature(function).parameters:
            options.setdefault("seed", scenario.seed)
        if table == "hardware" and "simulate" in scenario.tables:
            options = _run_of(scenario.options("simulate")) | options
        if table == "recall":
            options["hardware"] = results.get("hardware")
        with inside(table):
            results[table] = function(
                results["hardware"] if scenario.on_circuit(table) else model, **options
            )
        model = results.get("train", model)
    return Run(scenario, getattr(model, "net", None) or model, results)


def run(source: str | PathLike[str], settings: Mapping[str, Any] | None = None) -> Run:
    """Run a scenario file or a bundled name, with `settings` such as {"model.gain": 3}.

    >>> run("four_neurons")["basins"].attractors.counts.tolist()
    [5, 5, 2, 2, 2]
    """
    path = locate(str(source))
    try:
        return execute(read_scenario(path, settings or {}))
    except InputError as error:
        if str(error).startswith((str(path), path.name)):
            raise
        raise InputError(f"{path}:", str(error)) from None
