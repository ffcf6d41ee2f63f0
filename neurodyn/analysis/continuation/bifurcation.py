"""Where, along one parameter, a network's behaviour changes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from neurodyn.analysis.continuation.parametrised import ParametrisedSystem
from neurodyn.analysis.continuation.passes import Cycle, Passes, up_and_down
from neurodyn.analysis.continuation.tracer import MOST_BRANCHES, Tracer
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet
from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.model import Model
from neurodyn.core.parameters import assigned
from neurodyn.core.resources import one_blas_thread
from neurodyn.core.results import Columns, Result, Summary
from neurodyn.core.systems.real import model_of
from neurodyn.core.systems.state_text import state_text
from neurodyn.core.wording import counted, listed, measured


@dataclass(frozen=True, eq=False)
class Event:
    """`kind` is fold, hopf, branch or border, or flip for a map.

    A Hopf point has the period at its onset. At a border collision the equilibrium meets a kink,
    and its eigenvalues jump.
    """

    kind: str
    value: float
    state: Array
    period: float | None = None


class Branch(NamedTuple):
    values: Array
    states: Array
    stable: Array


@dataclass(frozen=True, eq=False, repr=False)
class Bifurcations(Result):
    """Branches of equilibria and their events. `passes` and `cycles` come from running the network."""

    key = "bifurcation"

    parametrised: ParametrisedSystem
    parameter: str
    events: list[Event]
    branches: list[Branch]
    complete: bool
    runs: Passes

    @property
    def values(self) -> Array:
        return self.runs.values

    @property
    def passes(self) -> dict[str, list[InvariantSet | None]]:
        """The attractor at each of `values`, going "up" and then "down" with no reset."""
        return self.runs.attractors

    @property
    def cycles(self) -> list[Cycle]:
        return self.runs.cycles

    @property
    def hysteresis(self) -> Array:
        """The values at which the two passes end on different attractors."""
        pairs = zip(self.passes["up"], self.passes["down"], strict=True)
        return np.compress(
            [bool(up and down and up is not down) for up, down in pairs], self.values
        )

    def _stretches(self, chosen: Sequence[float] | Array) -> str:
        """Some of `values`, as their runs of neighbours."""
        places = np.unique(np.abs(np.subtract.outer(chosen, self.values)).argmin(axis=1))
        runs = np.split(self.values[places], np.flatnonzero(np.diff(places) > 1) + 1)
        return listed(
            (
                f"from {run[0]:.4g} to {run[-1]:.4g}" if len(run) > 1 else f"at {run[0]:.4g}"
                for run in runs
            ),
            4,
        )

    def findings(self) -> list[str]:
        names = {
            "fold": "a fold",
            "hopf": "a Hopf point",
            "branch": "a branch point",
            "flip": "a flip",
            "border": "a border collision",
        }
        events = listed((f"{names[event.kind]} at {event.value:.7g}" for event in self.events), 8)
        said = [
            f"Along {self.parameter}, the equilibria form "
            f"{counted(len(self.branches), 'branch', 'branches')} with "
            f"{events or 'no bifurcation'}."
        ]
        if not self.complete:
            said.append("Some branches could not be followed to their ends, so there may be more.")
        said.append(
            "Branches were sought at five values and followed in steps of 1.5% of the range, so a "
            "closed branch, or two changes that undo each other, could lie between those."
        )
        if self.cycles:
            periods, unit = (
                [cycle["period"] for cycle in self.cycles],
                self.parametrised.middle.system.time_unit,
            )
            span = " to ".join(
                dict.fromkeys(measured(p, unit) for p in (min(periods), max(periods)))
            )
            where = self._stretches([cycle["value"] for cycle in self.cycles])
            said.append(f"Of the values tried, it oscillates {where}, with periods of {span}.")
        if len(self.runs.runaways):
            said.append(f"The run diverges {self._stretches(self.runs.runaways)}.")
        if len(split := self.hysteresis):
            said.append(
                f"There is hysteresis: going up and coming down differ {self._stretches(split)}."
            )
        return [*said, *self.parametrised.middle.system.notes]

    def table(self) -> list[list[str]]:
        system = self.parametrised.middle.system
        rows = [
            [
                e.kind,
                f"{e.value:.8g}",
                state_text(system, e.state, 1e4 * self.parametrised.scale.min()),
                measured(e.period, system.time_unit) if e.period else "",
            ]
            for e in self.events[:20]
        ]
        return [["event", self.parameter, "state", "period at onset"], *rows] if rows else []

    def summary(self) -> Summary:
        given = len(self.parametrised.middle.system.given_names)
        events = [{**vars(event), "state": event.state[:given]} for event in self.events]
        return {
            "parameter": self.parameter,
            "events": events,
            "branches": len(self.branches),
            "complete": self.complete,
            "cycles": self.cycles,
            "hysteresis": self.hysteresis,
        }

    def data(self) -> dict[str, Columns]:
        if not self.branches:
            return {}
        numbers = np.concatenate(
            [np.full(len(b.values), k) for k, b in enumerate(self.branches, 1)]
        )
        values, states, stable = map(np.concatenate, zip(*self.branches, strict=True))
        columns = zip(self.parametrised.middle.system.given_names, states.T, strict=False)
        return {
            "branches": [
                ("branch", numbers),
                (self.parameter, values),
                ("stable", stable),
                *columns,
            ]
        }


def _first_state(parametrised: ParametrisedSystem, branches: list[Branch]) -> Array:
    """A stable point at the lowest value, if there is one."""
    lowest = parametrised.value(1e-9)
    stable = (
        b.states[k] for b in branches for k in (0, -1) if b.stable[k] and b.values[k] <= lowest
    )
    return next(stable, parametrised.middle.scales.middle)


def bifurcation(
    model: Model | Callable[[float], Model],
    *,
    parameter: str,
    range: Values,
    points: int = 25,
    seed: int = 0,
) -> Bifurcations:
    """Continue all equilibria as `parameter` covers `range`, and locate folds, Hopf and branch points.

    `model` may also be a function from the parameter's value to a model. The network is also run at
    `points` values, up and then down, for its cycles and its hysteresis; 0 leaves that out.

    >>> from neurodyn import Continuous
    >>> found = bifurcation(Continuous([[1]]), parameter="gain", range=[0.5, 2], points=0)
    >>> [(event.kind, round(event.value, 6)) for event in found.events]
    [('branch', 1.0)]
    """
    [(low, high)] = checks.bounds("range", range, 1).tolist()
    key = str(parameter).removeprefix("model.")
    points, seed = checks.count("points", points, 0, 10_000), checks.count("seed", seed, 0)
    build: Callable[[float], Model]
    if isinstance(model, Model) or not callable(model):
        build = partial(assigned, model_of(model), key)
    else:
        build = model
    with one_blas_thread(), np.errstate(all="ignore"):
        tracer = Tracer(parametrised := ParametrisedSystem(build, low, high))
        tracer.run(seed)
    wrapped = parametrised.middle.system.circle.wrapped

    def event(kind: str, y: Array, eigenvalue: complex) -> Event:
        turning = abs(np.angle(eigenvalue) if tracer.is_map else eigenvalue.imag)
        return Event(
            kind,
            float(parametrised.value(y[-1])),
            wrapped(y[:-1] * parametrised.scale),
            2 * np.pi / turning if kind == "hopf" else None,
        )

    events = sorted(
        (event(kind, point.y, point.eigenvalues[0]) for kind, point in tracer.events),
        key=lambda e: e.value,
    )
    paths = [
        (np.array([p.y for p in branch]), np.array([p.unstable == 0 for p in branch]))
        for branch in tracer.branches
    ]
    branches = [
        Branch(parametrised.value(y[:, -1]), wrapped(y[:, :-1] * parametrised.scale), stable)
        for y, stable in paths
    ]
    onsets = [event.state for event in events if event.kind in ("hopf", "border")]
    return Bifurcations(
        parametrised,
        str(parameter),
        events,
        branches,
        complete=not tracer.unfinished and len(branches) < MOST_BRANCHES,
        runs=up_and_down(parametrised, points, _first_state(parametrised, branches), onsets[:8]),
    )
