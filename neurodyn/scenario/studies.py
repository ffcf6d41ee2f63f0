"""The [sweep] and [bifurcation] tables, which change the scenario itself."""

import json
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from neurodyn.analysis.continuation.bifurcation import bifurcation as follow
from neurodyn.analysis.continuation.bifurcation import second_axis
from neurodyn.analysis.continuation.result import Bifurcations
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.tables.reading import record_file
from neurodyn.scenario.document import Scenario
from neurodyn.scenario.results import Context, Results
from neurodyn.studies.datasets import provenance
from neurodyn.studies.execution import Task
from neurodyn.studies.fingerprint import study_of
from neurodyn.studies.sweep.axes import Point, axes_of
from neurodyn.studies.sweep.measures import Summaries, recorded
from neurodyn.studies.sweep.result import Sweep
from neurodyn.studies.sweep.sweep import files_read, run_sweep

Execute = Callable[[Scenario], Results]


def _changed(scenario: Scenario, values: Point) -> Scenario:
    for key, value in values.items():
        scenario = scenario.with_value(key, value)
    return scenario


def _target(execute: Execute, scenario: Scenario, table: str, values: Point) -> Model:
    """What that table runs on, once the values are changed."""
    changed = _changed(scenario, values)
    if changed.on_circuit(table):
        return cast(Model, execute(changed.only("train", "hardware"))["hardware"])
    return execute(changed.only("train")).model


def _point(
    execute: Execute, scenario: Scenario, values: Point, files: dict[Path, bytes] | None
) -> Summaries:
    """A point's tables. On a cluster its files come with it, and are laid out in a folder of the worker's."""
    with tempfile.TemporaryDirectory() as folder:
        if files is not None:
            for path, content in files.items():
                (copy := Path(folder, *path.parts[1:])).parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
            places = {name: Path(folder, *path.parts[1:]) for name, path in scenario.places.items()}
            scenario = replace(scenario, places=places)
        changed = _changed(scenario, values)
        changed.check()
        results = execute(changed).results
        return Summaries({table: result.summary() for table, result in results.items()})


def _read_files(execute: Execute, scenario: Scenario, values: Point) -> None:
    """Read a point's tables and its model's files, and note those that other tables will read."""
    changed = _changed(scenario, values)
    changed.check()
    for path in changed.named_files():
        record_file(path)
    execute(changed.only())


def _listed(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)


def sweep(context: Context, *, parameters: Mapping[str, object]) -> Sweep:
    """Run the other tables at every combination of the parameters' values."""
    execute, whole, place = context
    scenario = whole.only(*(table for table in whole.tables if table != "sweep"))
    axes = axes_of(parameters)
    if not scenario.tables:
        raise InputError(
            "", "There is nothing to measure; add a table such as [basins] or [simulate]."
        )
    for key in axes:
        if key.split(".")[0] not in ("model", "seed", *scenario.tables):
            raise InputError(
                "parameters",
                f"has {key!r}, which is in no table of the scenario; write it like 'model.gain'.",
            )
    files = files_read(partial(_read_files, execute, scenario), axes)
    with suppress(InputError):
        execute(scenario.only())  # for the findings on the model's files
    text = json.dumps(whole.document, default=_listed)
    stated = {
        key: value for key, value in whole.document.items() if key not in ("title", "description")
    }
    study = study_of(stated, files=files)
    known = study.known_files
    contents = {path: path.read_bytes() for path in files} if place.scheduler else None
    if contents and not study.changed_file():  # from here on the workers use these copies
        study = replace(study, files=())

    # Each task carries its scenario, so the text stays behind, and on a cluster the tables read do.
    portable = replace(scenario, text="", files={} if place.scheduler else scenario.files)

    def task_at(values: Point) -> Task:
        return partial(recorded, partial(_point, execute, portable, values, contents), known)

    build = partial(_target, execute, scenario, "basins")
    return run_sweep(
        axes, task_at, build, study=study, place=place, attributes=provenance(scenario.seed, text)
    )


def bifurcation(
    context: Context,
    *,
    parameter: str,
    range: object,
    second: Mapping[str, object] | None = None,
    points: int = 25,
    cycles: bool = True,
    seed: int = 0,
) -> Bifurcations:
    """Continue the equilibria and cycles along one or two keys of the model, and locate their bifurcations."""
    execute, scenario, _ = context
    keys = {"parameter": str(parameter)}
    if other := second_axis(second):
        keys["second.parameter"] = other.name
    for key, name in keys.items():
        if name.split(".")[0] not in ("model", "hardware"):
            raise InputError(key, f"= {name!r} must be a key of the model, like 'model.gain'.")
        scenario.with_value(name, 1.0).check()

    def build(value: float, other: float | None = None) -> Model:
        values = zip(keys.values(), [value] if other is None else [value, other], strict=False)
        return _target(execute, scenario, "bifurcation", dict(values))

    return follow(
        build,
        parameter=parameter,
        range=range,
        second=second,
        points=points,
        cycles=cycles,
        seed=seed,
    )
