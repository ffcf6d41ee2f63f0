"""Run a scenario's tables on its model."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from neurodyn.core import checks
from neurodyn.core.errors import InputError
from neurodyn.core.results import Result
from neurodyn.scenario.document import Scenario, inside, locate, read_scenario
from neurodyn.studies.execution import Place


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
    # A sweep runs the other tables at each of its points instead.
    for table in ["sweep"] if "sweep" in scenario.tables else scenario.tables:
        function, options = scenario.function(table), scenario.options(table)
        subject = results["hardware"] if table != "sweep" and scenario.on_circuit(table) else model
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
                (execute, scenario, place) if table in ("sweep", "bifurcation") else subject,
                **options,
            )
        if table == "tolerance":
            results[table] = replace(
                results[table], scenario=json.dumps(scenario.document, default=repr)
            )  # type: ignore[type-var]
        model = results.get("train", model)
    return Run(scenario, model, results)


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
    path = locate(str(source))
    try:
        return execute(read_scenario(path, settings or {}), Place(out, scheduler))
    except InputError as error:
        if str(error).startswith((str(path), path.name)):
            raise
        raise InputError(f"{path}:", str(error)) from None
