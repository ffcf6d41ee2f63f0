"""Run a scenario's tables on its model."""

import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import cast

from neurodyn.core import checks
from neurodyn.core.checks import Document
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.results import Result
from neurodyn.core.tables.reading import recording
from neurodyn.scenario.catalog import TABLES
from neurodyn.scenario.document import Scenario, inside, locate, read_scenario
from neurodyn.scenario.folder import Destination
from neurodyn.scenario.output import write_run
from neurodyn.scenario.results import Context, Results
from neurodyn.studies.execution import Place


@dataclass(frozen=True, repr=False)
class Run(Results):
    """What a scenario gave: `run["basins"]` is the result of its [basins] table."""

    def write(
        self, folder: str | PathLike[str], *, report: bool = True, replace: bool = False
    ) -> None:
        """Write summary.json and the data files, and with `report` the figures and report.html.

        A folder that holds another scenario's results is refused, unless `replace` is set.
        """

        destination = Destination(Path(folder), self.scenario, self.reading.files, replace)
        destination.check_ahead(report)
        write_run(self, destination, report)


def _simulated_run(scenario: Scenario) -> Document:
    """The start and end of [simulate], which a written netlist repeats."""
    simulate = scenario.options("simulate") if "simulate" in scenario.tables else {}
    run: Document = {key: simulate[key] for key in ("start", "until") if key in simulate}
    if "times" in simulate:
        times = checks.series(
            "simulate.times", checks.quantity("simulate.times", simulate["times"])
        )
        run.setdefault("until", times.max() or None)
    return run


def _options(scenario: Scenario, name: str, place: Place, board: Model | None) -> Document:
    """A table's own keys, over those that the runner supplies to any function that takes them."""
    supplied = {
        "seed": scenario.seed,
        "out": place.folder,
        "scheduler": place.scheduler,
        "hardware": board,
    }
    taken = inspect.signature(scenario.function(name)).parameters
    options = {key: value for key, value in supplied.items() if key in taken}
    if TABLES[name].repeats_run and board is None:  # a built circuit has its run already
        options |= _simulated_run(scenario)
    return options | scenario.options(name)


def execute(scenario: Scenario, place: Place | None = None) -> Run:
    place, options = place or Place(), scenario.options("model")
    with inside("model"):
        targets = {"model": cast(Model, scenario.function("model")(**options))}
    results: dict[str, Result] = {}
    for name in scenario.run_tables:
        table, options = TABLES[name], _options(scenario, name, place, targets.get("circuit"))
        target: Model | Context = Context(execute, scenario, place)
        if not table.takes_scenario:
            target = targets["circuit" if scenario.on_circuit(name) else "model"]
        with inside(name):
            result = cast(Result, scenario.function(name)(target, **options))
        if table.stores:
            result = result.from_scenario(json.dumps(scenario.document, default=repr))
        if table.gives:
            targets[table.gives] = cast(Model, result)
        results[name] = result
    return Run(scenario, targets["model"], results)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if str(error).startswith((str(path), path.name)):
            raise
        raise InputError(f"{path}:", str(error)) from None


def prepare(
    source: str | PathLike[str], settings: Mapping[str, object]
) -> tuple[Scenario, set[Path]]:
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
    settings: Mapping[str, object] | None = None,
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
