"""One measurement over a grid of parameter values."""

import inspect
import json
import math
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TypeVar, cast

from neurodyn.analysis.basins import basins
from neurodyn.core import checks
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.model import Model
from neurodyn.core.parameters import assigned
from neurodyn.core.results import Deferred
from neurodyn.core.tables.reading import recording
from neurodyn.studies.datasets import provenance
from neurodyn.studies.execution import Place, Task, run_tasks
from neurodyn.studies.fingerprint import Study, study_of
from neurodyn.studies.sweep.axes import Axes, Point, axes_of, point_at
from neurodyn.studies.sweep.identity import identities_of
from neurodyn.studies.sweep.measures import recorded
from neurodyn.studies.sweep.result import Sweep, tracked_attractors

M = TypeVar("M", bound=Model)


def run_sweep(
    axes: Axes,
    task_at: Callable[[Point], Task],
    build: Callable[[Point], Model],
    *,
    study: Study,
    place: Place,
    attributes: Mapping[str, str | int],
) -> Sweep:
    """`build` gives the model whose basins a point finds, for the values between two points."""
    count = math.prod(map(len, axes.values()))
    results, notes = run_tasks(
        "Sweeping", study, lambda k: task_at(point_at(axes, k)), count, place
    )
    records = [json.loads(result) for result in results]
    if all(record.get("bad_input") for record in records):
        raise InputError("", f"Every point was refused; the first because {records[0]['error']}")
    found = [tracked_attractors(record) for record in records]
    identities = Deferred(partial(identities_of, axes, found, build))
    return Sweep(axes, records, identities, attributes, tuple(notes))


def files_read(build: Callable[[Point], object], axes: Axes) -> set[Path]:
    """Every file that building some point reads. Only a value that is no number can name another."""
    first = {key: values[0] for key, values in axes.items()}
    others = (
        {key: value}
        for key, values in axes.items()
        for value in values[1:]
        if not isinstance(value, int | float)
    )
    with recording() as reading:
        for change in [{}, *others]:
            for values in [change] if len(change) == len(first) else [change, first | change]:
                with suppress(InputError, SolverError):
                    build(values)
    return reading.files


def _measured(measure: Callable[[M], object], build: Callable[[Point], M], values: Point) -> object:
    return measure(build(values))


def _refuse(error: InputError) -> None:
    raise error


def _takes_by_name(function: Callable[..., Model], axes: Axes) -> bool:
    """A function of one argument may call it anything."""
    signature = inspect.signature(function)
    try:
        signature.bind(**axes)
    except TypeError as error:
        if len(axes) == len(signature.parameters) == 1:
            return False
        raise InputError(
            "parameters",
            f"do not fit the function {signature}: {error}; give its arguments' names.",
        ) from None
    return True


def sweep(
    model: M | Callable[..., M],
    parameters: Mapping[str, object],
    *,
    measure: Callable[[M], object] | None = None,
    out: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    resume: bool | None = None,
) -> Sweep:
    """Apply `measure` (basins) to the model at every combination of the `parameters`' values.

    A key may reach one entry ("weights[0][1]") or a part ("parts.R1"), or end in * to be a factor.
    Values are a list or {"from", "to", "count", "scale"}. `measure` returns a result, a number or a
    dict of them.

    `model` may also be a function that takes the parameters by name, and returns a model.

    With `out`, finished points are stored in that folder, and a second call resumes if it is certain
    to be the same work. With a function of your own that cannot be known: say `resume=True` if
    nothing that it depends on has changed.

    >>> from neurodyn import Continuous
    >>> sweep(Continuous([[1]]), {"gain": [0.5, 2, 4]}).identities
    [[1], [2, 3], [2, 3]]
    """
    axes, measure = axes_of(parameters), measure or basins

    is_function = callable(model) and not isinstance(model, Model)
    by_name = is_function and _takes_by_name(cast(Callable[..., M], model), axes)

    def build(values: Point) -> M:
        if is_function:
            function = cast(Callable[..., M], model)
            return function(**values) if by_name else function(*values.values())
        changed = cast(M, model)
        for key, value in values.items():
            changed = assigned(changed, key.removeprefix("model."), value)
        return changed

    def task_at(values: Point) -> Task:
        if is_function:  # which may set something that its model reads, so it builds just before
            return partial(recorded, partial(_measured, measure, build, values), None)
        try:  # built here, so that a worker needs none of its files
            return partial(recorded, partial(measure, build(values)), study.known_files)
        except InputError as error:
            return partial(recorded, partial(_refuse, error), None)

    study, title = (
        Study(""),
        getattr(model, "__name__", "a function") if is_function else repr(model),
    )
    if out is not None:
        # Building a point reads the model's files anew, so they count as they are now.
        study = study_of(model, measure, axes, files=files_read(build, axes))
    place = Place(
        out, scheduler, executor, None if resume is None else checks.flag("resume", resume)
    )
    return run_sweep(
        axes, task_at, build, study=study, place=place, attributes=provenance(0, title)
    )
