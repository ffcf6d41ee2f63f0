"""What a sweep found, as points, a labelled dataset and findings."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from neurodyn.analysis.attractors import confidence_interval
from neurodyn.core.checks import Array, Document
from neurodyn.core.results import Columns, Deferred, Result, Series, Summary
from neurodyn.core.wording import counted, listed, percent
from neurodyn.studies.datasets import write_netcdf
from neurodyn.studies.sweep.axes import Axes
from neurodyn.studies.sweep.measures import headlines, leaves

if TYPE_CHECKING:
    from xarray import Dataset

_MOST_TRACKED = 30  # attractors at each point


_OURS = ("failed", "share", "period", "attractor")  # in the dataset


def _basins_in(record: Document) -> Document:
    found: Document = record.get("tables", {}).get("basins", {})
    return found


def tracked_attractors(record: Document) -> list[Document]:
    found = _basins_in(record).get("attractors", [])[:_MOST_TRACKED]
    return [attractor for attractor in found if attractor["states"]]


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Result):
    """`points` holds each point's `parameters` and results, the last key varying fastest.

    `dataset` has every single number of those results over the grid (a signal's last value, and the
    largest exponent), and each attractor's share and period under an identity that it keeps.
    A measure's name that the dataset uses itself gets "measure." before it.
    """

    key = "sweep"

    axes: Axes
    records: list[Document]  # what `recorded` gave for each point
    find_identities: Deferred[list[list[int]]]
    attributes: Mapping[str, str | int]
    notes: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def identities(self) -> list[list[int]]:
        """For each point, the number of each of its attractors. They are followed between points for it."""
        return self.find_identities()

    @cached_property
    def points(self) -> list[Document]:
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

    def _basins(self, k: int) -> Document:
        return _basins_in(self.records[k])

    def attractors_at(self, k: int) -> list[Document]:
        return tracked_attractors(self.records[k])

    @cached_property
    def regimes(self) -> list[str]:
        """The kinds of attractor at each point, in words."""

        def words(found: Document) -> str:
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
        share = np.zeros((len(self.points), len(kept)))
        period = np.full((len(self.points), len(kept)), np.nan)
        for k, numbers in enumerate(self.identities):
            share[k] = 0 if self._basins(k) else np.nan
            for number, attractor in zip(numbers, self.attractors_at(k), strict=True):
                share[k, kept == number] = attractor["fraction"]
                period[k, kept == number] = attractor.get("period", np.nan)
        return {"attractor": kept, "share": share, "period": period} if len(kept) else {}

    def coordinate(self, key: str) -> Array:
        values = self.axes[key]
        fit = all(type(v) is float or (type(v) is int and abs(v) < 2**63) for v in values)
        return np.array(values if fit else list(map(str, values)))

    @cached_property
    def dataset(self) -> "Dataset":
        from xarray import Dataset

        keys = list(self.axes)
        variables: dict[str, object] = {
            name: (keys, column.reshape(self.shape)) for name, column in self.numbers.items()
        }
        variables["failed"] = (
            keys,
            np.reshape([error is not None for error in self.errors], self.shape),
        )
        coordinates: dict[str, object] = {key: self.coordinate(key) for key in keys}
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

    def summary(self) -> Summary:
        for k, numbers in enumerate(self.identities):
            for number, attractor in zip(numbers, self.attractors_at(k), strict=True):
                attractor["id"] = number
        return {"failed": len(self.errors) - self.errors.count(None), "points": self.points}

    def data(self) -> dict[str, Columns]:
        grids = np.meshgrid(*map(self.coordinate, self.axes), indexing="ij")
        columns: list[tuple[str, Series]] = [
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
