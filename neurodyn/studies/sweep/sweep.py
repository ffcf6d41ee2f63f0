"""One measurement over a grid of parameter values."""

import json
import math
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from neurodyn.analysis.attractors import confidence_interval
from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.parameters import assigned
from neurodyn.core.resources import progress
from neurodyn.core.results import Columns, Result
from neurodyn.core.tables.reading import recording
from neurodyn.core.wording import counted, listed, percent
from neurodyn.studies.datasets import provenance, write_netcdf
from neurodyn.studies.execution import Place, Task, run_tasks
from neurodyn.studies.fingerprint import Study, study_of
from neurodyn.studies.sweep import identity
from neurodyn.studies.sweep.axes import axes_of
from neurodyn.studies.sweep.measures import headlines, leaves, recorded

if TYPE_CHECKING:
    from xarray import Dataset

_MOST_TRACKED = 30  # attractors at each point
_OURS = ("failed", "share", "period", "attractor")  # in the dataset


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Result):
    """`points` holds each point's `parameters` and results, the last key varying fastest.

    `dataset` has every single number of those results over the grid (a signal's last value, and the
    largest exponent), and each attractor's share and period under an identity that it keeps.
    A measure's name that the dataset uses itself gets "measure." before it.
    """

    axes: dict[str, list[Any]]
    records: list[dict[str, Any]]  # what `recorded` gave for each point
    build: Callable[[dict[str, Any]], Any]  # the model whose basins a point finds
    attributes: dict[str, Any]
    notes: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @cached_property
    def points(self) -> list[dict[str, Any]]:
        points = []
        for values, record in zip(product(*self.axes.values()), self.records, strict=True):
            given = record.get("values", {})
            own = {f"measure.{key}" if key == "parameters" else key: given[key] for key in given}
            own |= {"error": record["error"]} if "error" in record else record.get("tables", {})
            points.append({"parameters": dict(zip(self.axes, values, strict=True)), **own})
        return points

    @property
    def errors(self) -> list[str | None]:
        """Why each point failed, and None for those that did not."""
        return [record.get("error") for record in self.records]

    def _basins(self, k: int) -> dict[str, Any]:
        found: dict[str, Any] = self.records[k].get("tables", {}).get("basins", {})
        return found

    def attractors_at(self, k: int) -> list[dict[str, Any]]:
        found = self._basins(k).get("attractors", [])[:_MOST_TRACKED]
        return [attractor for attractor in found if attractor["states"]]

    def _between(self, first: int, second: int, key: str) -> Callable[[float], Any] | None:
        here, (a, b) = (
            self.points[first]["parameters"],
            (self.points[k]["parameters"][key] for k in (first, second)),
        )
        if not all(type(value) in (int, float) for value in (a, b)):
            return None
        return lambda share: self.build(
            {**here, key: a * (b / a) ** share if a * b > 0 else a + share * (b - a)}
        )

    @cached_property
    def identities(self) -> list[list[int]]:
        """For each point, the number of each of its attractors. Numbers are never reused."""
        groups = DisjointSet(
            (k, j) for k in range(len(self.points)) for j in range(len(self.attractors_at(k)))
        )
        present = {member: {member[0]} for member in groups}
        for k, index in enumerate(np.ndindex(self.shape) if len(groups) else ()):
            progress.get()("Matching attractors", k / len(self.points))
            for axis, key in reversed(list(enumerate(self.axes))):
                earlier = k - math.prod(self.shape[axis + 1 :])
                if index[axis] and self.attractors_at(k) and self.attractors_at(earlier):
                    pairs = identity.matches(
                        self.attractors_at(earlier),
                        self.attractors_at(k),
                        self._between(earlier, k, key),
                    )
                    for j, i in pairs.items():
                        a, b = groups[earlier, i], groups[k, j]
                        if not present[a] & present[b]:  # two that coexist somewhere stay two
                            groups.merge(a, b)
                            small, large = sorted((present[a], present[b]), key=len)
                            large |= small
                            present[groups[a]] = large
        numbers: dict[Any, int] = {}
        return [
            [
                numbers.setdefault(groups[k, j], len(numbers) + 1)
                for j in range(len(self.attractors_at(k)))
            ]
            for k in range(len(self.points))
        ]

    @cached_property
    def regimes(self) -> list[str]:
        """The kinds of attractor at each point, in words."""

        def words(found: dict[str, Any]) -> str:
            if not found:
                return "failed"
            kinds = sorted(found["kinds"].items())
            parts = [f"{count:,} × {kind.replace('_', ' ')}" for kind, count in kinds]
            parts += [key for key in ("diverged", "undecided") if found[key]]
            return " + ".join(parts) or "boundary"

        basins = [self._basins(k) for k in range(len(self.records))]
        return list(map(words, basins)) if any(basins) else []

    @cached_property
    def numbers(self) -> dict[str, Array]:
        found: dict[str, Array] = {}
        for k, record in enumerate(self.records):
            for name, value in leaves(record.get("values") or headlines(record.get("tables", {}))):
                if isinstance(value, bool | int | float):
                    if name not in found:
                        found[name] = np.full(len(self.records), np.nan)
                    found[name][k] = value
        ours = {*self.axes, *(_OURS if self.regimes else _OURS[:1])}

        def free(name: str) -> str:
            return free(f"measure.{name}") if name in ours or name in found else name

        return {free(name) if name in ours else name: column for name, column in found.items()}

    @cached_property
    def by_attractor(self) -> dict[str, Array]:
        """Share and period, as [point, attractor]. The hundred most common attractors are kept."""
        used, counts = np.unique(
            [n for numbers in self.identities for n in numbers], return_counts=True
        )
        kept = np.sort(used[np.argsort(-counts, kind="stable")[:100]]).astype(int)
        share, period = (
            np.zeros((len(self.points), len(kept))),
            np.full((len(self.points), len(kept)), np.nan),
        )
        for k, numbers in enumerate(self.identities):
            share[k] = 0 if self._basins(k) else np.nan
            for number, attractor in zip(numbers, self.attractors_at(k), strict=True):
                share[k, kept == number], period[k, kept == number] = (
                    attractor["fraction"],
                    attractor.get("period", np.nan),
                )
        return {"attractor": kept, "share": share, "period": period} if len(kept) else {}

    def coordinate(self, key: str) -> Array:
        values = self.axes[key]
        fit = all(type(v) is float or (type(v) is int and abs(v) < 2**63) for v in values)
        return np.array(values if fit else list(map(str, values)))

    @cached_property
    def dataset(self) -> "Dataset":
        from xarray import Dataset

        keys = list(self.axes)
        variables: dict[str, Any] = {
            name: (keys, column.reshape(self.shape)) for name, column in self.numbers.items()
        }
        variables["failed"] = (
            keys,
            np.reshape([error is not None for error in self.errors], self.shape),
        )
        coordinates: dict[str, Any] = {key: self.coordinate(key) for key in keys}
        if self.by_attractor:
            coordinates["attractor"] = self.by_attractor["attractor"]
            variables |= {
                name: ([*keys, "attractor"], self.by_attractor[name].reshape(*self.shape, -1))
                for name in ("share", "period")
            }
        return Dataset(variables, coordinates, self.attributes)

    @property
    def varying(self) -> list[str]:
        """The numbers that change over the sweep, the most telling first."""
        telling = (
            "yield",
            "score",
            "settling_time",
            "success",
            "epochs",
            "exponents",
            "attractor_count",
            "power",
            "value",
        )
        names = [
            name
            for name, c in self.numbers.items()
            if not np.isnan(c).all() and (np.isnan(c).any() or np.ptp(c) > 1e-9 * np.abs(c).max())
        ]
        return sorted(
            names,
            key=lambda name: next((k for k, end in enumerate(telling) if name.endswith(end)), 99),
        )

    def _where(self, k: int) -> str:
        return ", ".join(
            f"{key} = {value:.5g}" if isinstance(value, float) else f"{key} = {value}"
            for key, value in self.points[k]["parameters"].items()
        )

    def findings(self) -> list[str]:
        said = [f"The sweep ran {counted(len(self.points), 'point')} over {listed(self.axes)}."]
        if failed := [k for k, error in enumerate(self.errors) if error is not None]:
            said.append(
                f"{len(failed):,} failed, first at {self._where(failed[0])}: "
                f"{self.errors[failed[0]]}"
            )
        if len(self.axes) == 1:
            changes = [
                k for k, regime in enumerate(self.regimes) if not k or regime != self.regimes[k - 1]
            ]
            said += [f"From {self._where(k)}: {self.regimes[k]}." for k in changes[:8]]
        elif self.regimes:
            said.append(f"The regimes are: {'; '.join(list(dict.fromkeys(self.regimes))[:8])}.")
        sampled = [
            b["starts"]
            for b in map(self._basins, range(len(self.records)))
            if b.get("method") == "sample"
        ]
        if sampled:
            missed = percent(confidence_interval(0, min(sampled))[1])
            said.append(f"At each point, a basin smaller than about {missed} may have been missed.")
        given = (leaf for record in self.records for leaf in leaves(record.get("values", {})))
        if texts := dict.fromkeys(name for name, value in given if isinstance(value, str)):
            said.append(f"Text is kept in `points` and not in the dataset: {listed(texts, 5)}.")
        if any(
            self._basins(k).get("attractor_count", 0) > _MOST_TRACKED
            for k in range(len(self.records))
        ):
            said.append(f"Only the {_MOST_TRACKED} largest attractors at each point are tracked.")
        for name in [name for name in self.varying if not name.startswith("basins")][:2]:
            column = self.numbers[name]
            low, high = int(np.nanargmin(column)), int(np.nanargmax(column))
            said.append(
                f"{name} runs from {column[low]:.4g} ({self._where(low)}) to "
                f"{column[high]:.4g} ({self._where(high)})."
            )
        return [*said, *self.notes]

    def table(self) -> list[list[str]]:
        names = self.varying[:3]
        rows = [
            [
                *(
                    f"{v:.5g}" if isinstance(v, float) else str(v)
                    for v in self.points[k]["parameters"].values()
                ),
                *(f"{self.numbers[name][k]:.4g}".replace("nan", "–") for name in names),
            ]
            for k in np.unique(np.linspace(0, len(self.points) - 1, 12).astype(int))
        ]
        return [[*self.axes, *names], *rows]

    def summary(self) -> dict[str, Any]:
        for k, numbers in enumerate(self.identities):
            for number, attractor in zip(numbers, self.attractors_at(k), strict=True):
                attractor["id"] = number
        return {"failed": len(self.errors) - self.errors.count(None), "points": self.points}

    def data(self) -> dict[str, Columns]:
        grids = np.meshgrid(*map(self.coordinate, self.axes), indexing="ij")
        columns: list[tuple[str, Any]] = [
            *zip(self.axes, (grid.ravel() for grid in grids), strict=True),
            *self.numbers.items(),
        ]
        for k, number in enumerate(self.by_attractor.get("attractor", [])):
            columns += [
                (f"A{number}.{name}", self.by_attractor[name][:, k]) for name in ("share", "period")
            ]
        return {
            "points": [
                *columns,
                (
                    "failure" if "error" in self.numbers else "error",
                    [error or "" for error in self.errors],
                ),
            ]
        }

    def write_files(self, folder: Path) -> dict[str, str]:
        write_netcdf(self.dataset, folder / "sweep.nc")
        return {"dataset": "sweep.nc"}


def run_sweep(
    axes: dict[str, list[Any]],
    task_at: Callable[[dict[str, Any]], Task],
    build: Callable[[dict[str, Any]], Any],
    study: Study,
    place: Place,
    attributes: dict[str, Any],
) -> Sweep:
    shape = tuple(map(len, axes.values()))

    def values_at(k: int) -> dict[str, Any]:
        return {
            key: values[i]
            for (key, values), i in zip(axes.items(), np.unravel_index(k, shape), strict=True)
        }

    results, notes = run_tasks(
        "Sweeping", study, lambda k: task_at(values_at(k)), math.prod(shape), place
    )
    records = [json.loads(result) for result in results]
    if all(record.get("bad_input") for record in records):
        raise InputError("", f"Every point was refused; the first because {records[0]['error']}")
    return Sweep(axes, records, build, attributes, tuple(notes))


def files_read(build: Callable[[dict[str, Any]], object], axes: dict[str, list[Any]]) -> set[Path]:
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


def _refuse(error: InputError) -> None:
    raise error


def sweep(
    model: Any,
    parameters: Mapping[str, Any],
    *,
    measure: Callable[[Any], Any] | None = None,
    out: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    resume: bool | None = None,
) -> Sweep:
    """Apply `measure` (basins) to the model at every combination of the `parameters`' values.

    A key may reach one entry ("weights[0][1]") or a part ("parts.R1"), or end in * to be a factor.
    Values are a list or {"from", "to", "count", "scale"}. `measure` returns a result, a number or a
    dict of them.

    With `out`, finished points are stored in that folder, and a second call resumes if it is certain
    to be the same work. With a function of your own that cannot be known: say `resume=True` if
    nothing that it depends on has changed.

    >>> from neurodyn import Continuous
    >>> sweep(Continuous([[1]]), {"gain": [0.5, 2, 4]}).identities
    [[1], [2, 3], [2, 3]]
    """
    from neurodyn.analysis.basins import basins

    axes, measure = axes_of(parameters), measure or basins

    def build(values: dict[str, Any]) -> Any:
        changed = model
        for key, value in values.items():
            changed = assigned(changed, key.removeprefix("model."), value)
        return changed

    def task_at(values: dict[str, Any]) -> Task:
        try:  # built here, so that a worker needs none of its files
            return partial(recorded, partial(measure, build(values)), study.known_files)
        except InputError as error:
            return partial(recorded, partial(_refuse, error), None)

    study = Study("")
    if out is not None:
        # Building a point reads the model's files anew, so they count as they are now.
        study = study_of(model, measure, axes, files=files_read(build, axes))
    place = Place(
        out, scheduler, executor, None if resume is None else checks.flag("resume", resume)
    )
    return run_sweep(axes, task_at, build, study, place, provenance(0, repr(model)))
