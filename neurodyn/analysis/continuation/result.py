"""The result of `bifurcation`, and what it means in words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurodyn.analysis.attractors import CHAOTIC, TORUS
from neurodyn.analysis.continuation.charts.chart import Border, Chart, SpecialPoint
from neurodyn.analysis.continuation.charts.regions import Region
from neurodyn.analysis.continuation.diagram import Branch, CycleBranch, CycleEvent, Event
from neurodyn.analysis.continuation.family import Axis
from neurodyn.analysis.continuation.orbit_diagram import OrbitDiagram
from neurodyn.analysis.continuation.passes import Cycle, Passes
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet
from neurodyn.core.checks import Array
from neurodyn.core.results import Columns, Deferred, Result, Summary
from neurodyn.core.systems.real import RealSystem
from neurodyn.core.systems.state_text import state_text
from neurodyn.core.wording import counted, listed, measured

NAMES = {
    "fold": "fold",
    "hopf": "Hopf point",
    "branch": "branch point",
    "flip": "flip",
    "border": "border collision",
    "period_doubling": "period doubling",
    "torus": "torus point",
    "homoclinic": "homoclinic end",
    "snic": "SNIC end",
    "cusp": "cusp",
    "bogdanov_takens": "Bogdanov–Takens point",
    "bautin": "Bautin point",
}
CURVES = {kind: f"{name}s" for kind, name in NAMES.items()} | {"cycle_fold": "folds of cycles"}
_ONSETS = {
    "supercritical": "an oscillation sets in gently there, and grows from nothing",
    "subcritical": "the state jumps away there, and comes back only at another value (hysteresis)",
    "degenerate": "its lowest terms do not decide how the oscillation begins; in a piecewise linear "
    "network it begins at full size",
}
_ENDS = {
    "homoclinic": "At a homoclinic end the cycle runs into a saddle, and its period grows without bound.",
    "snic": "At a SNIC end a fold appears on the cycle itself, so the oscillation slows to a stop at "
    "full size.",
}
_MOST_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Bifurcations(Result):
    """Branches of equilibria and of cycles, and their events.

    `complete` is true if it is proven that no equilibrium within the bounds is missing. `passes`,
    `cycles` and `chaos` come from running the network at `values`.
    """

    key = "bifurcation"

    system: RealSystem
    axis: Axis
    bounds: Array  # of the states
    events: list[Event]
    branches: list[Branch]
    cycle_events: list[CycleEvent]
    cycle_branches: list[CycleBranch]
    complete: bool
    searched: list[str]  # how the branches were sought, and what was left
    runs: Passes
    shown: int  # the state that tells most
    orbits: Deferred[OrbitDiagram] | None = None
    chart: Chart | None = None

    @property
    def parameter(self) -> str:
        return self.axis.name

    @property
    def values(self) -> Array:
        return self.runs.values

    @property
    def passes(self) -> dict[str, list[InvariantSet | None]]:
        """The attractor at each of `values`, going "up" and then "down" with no reset."""
        return self.runs.attractors

    @property
    def cycles(self) -> list[Cycle]:
        return self.runs.cycles(len(self.system.given_names))

    @property
    def cycles_on_no_branch(self) -> list[Cycle]:
        """Those that runs reached at values to which no stable branch was followed."""
        followed = self.has_stable_branch(np.array([cycle["value"] for cycle in self.cycles]), True)
        return [cycle for cycle, known in zip(self.cycles, followed, strict=True) if not known]

    @property
    def hysteresis(self) -> Array:
        """The values at which the two passes end on different attractors."""
        pairs = zip(self.passes["up"], self.passes["down"], strict=True)
        return np.compress(
            [bool(up and down and up is not down) for up, down in pairs], self.values
        )

    @property
    def chaos(self) -> list[list[float]]:
        """The first and last of each stretch of `values` that have a chaotic attractor."""
        return self._stretches(self.runs.having(CHAOTIC))

    @property
    def curves(self) -> list[Border]:
        return self.chart.curves if self.chart else []

    @property
    def special_points(self) -> list[SpecialPoint]:
        return self.chart.special_points if self.chart else []

    @property
    def regions(self) -> list[Region]:
        return self.chart.regions if self.chart else []

    def _events_text(self, events: Sequence[Event | CycleEvent], digits: int) -> str:
        places = dict.fromkeys(
            (event.kind, self.axis.text(event.value, digits)) for event in events
        )
        return (
            listed((f"a {NAMES[kind]} at {value}" for kind, value in places), 8) or "no bifurcation"
        )

    def _spans(self, spans: Sequence[Sequence[float]]) -> str:
        ends = (map(self.axis.text, span) for span in spans)
        return listed((f"at {a}" if a == b else f"from {a} to {b}" for a, b in ends), 4)

    def _stretches(self, chosen: Array) -> list[list[float]]:
        """Some of `values`, as their runs of neighbours."""
        places = np.flatnonzero(np.isin(self.values, chosen))
        runs = np.split(self.values[places], np.flatnonzero(np.diff(places) > 1) + 1)
        return [[float(run[0]), float(run[-1])] for run in runs if len(run)]

    def has_stable_branch(self, values: Array, of_cycles: bool = False) -> Array:
        found, margin = np.zeros(len(values), dtype=bool), 1e-6 * (self.axis.high - self.axis.low)
        branches: list[Branch | CycleBranch] = [
            *([] if of_cycles else self.branches),
            *self.cycle_branches,
        ]
        for own, stable in ((branch.values, branch.stable) for branch in branches):
            low, high = np.sort([own[:-1], own[1:]], axis=0)[:, stable[:-1], None]
            found |= np.any((low - margin <= values) & (values <= high + margin), axis=0)
        return found

    def _oscillation(self) -> list[str]:
        """Where some cycle is stable."""
        steps = sorted(
            (min(b.values[k : k + 2]), max(b.values[k : k + 2]), *b.periods[k : k + 2])
            for b in self.cycle_branches
            for k in np.flatnonzero(b.stable[:-1])
        )
        steps = [
            step for step in steps if step[1] - step[0] > 1e-6 * (self.axis.high - self.axis.low)
        ]
        if not steps:
            return ["None of them attracts."]
        spans = [list(steps[0][:2])]
        for low, high, *_ in steps:
            if low > spans[-1][1] + 1e-3 * min(self.axis.high - self.axis.low, abs(low) or np.inf):
                spans.append([low, high])
            spans[-1][1] = max(spans[-1][1], high)
        periods = np.array(steps)[:, 2:]
        ends = (measured(p, self.system.time_unit) for p in (periods.min(), periods.max()))
        return [
            f"A cycle is stable {self._spans(spans)}, with a period of {' to '.join(dict.fromkeys(ends))}."
        ]

    def _of_branches(self) -> list[str]:
        said = []
        if not self.system.is_driven:
            count = counted(len(self.branches), "branch", "branches")
            form = f"the equilibria form {count} with {self._events_text(self.events, 7)}"
            said.append(
                f"Along {self.parameter}, {form if self.branches else 'no isolated equilibrium was found'}."
            )
        for criticality, meaning in _ONSETS.items():
            if own := [
                self.axis.text(e.value) for e in self.events if e.criticality == criticality
            ]:
                own = list(dict.fromkeys(own))
                subject = f"points at {listed(own, 6)} are" if own[1:] else f"point at {own[0]} is"
                said.append(f"The Hopf {subject} {criticality}: {meaning}.")
        if self.cycle_branches:
            count = counted(len(self.cycle_branches), "branch", "branches")
            subject = (
                f"Along {self.parameter}, the periodic responses" if not said else "The cycles"
            )
            said.append(f"{subject} form {count} with {self._events_text(self.cycle_events, 6)}.")
            said += self._oscillation()
        kinds = {event.kind for event in self.cycle_events}
        return said + [meaning for kind, meaning in _ENDS.items() if kind in kinds]

    def _of_runs(self) -> list[str]:
        tried = f"Of the {len(self.values)} values at which it was run,"
        sentences = {
            f"{tried} it is chaotic": self.runs.having(CHAOTIC),
            f"{tried} it moves on a torus": self.runs.having(TORUS),
            "The run diverges": self.runs.runaways,
            "There is hysteresis: going up and coming down differ": self.hysteresis,
        }
        ends = zip(self.runs.found, np.isin(self.values, self.runs.runaways), strict=True)
        open_ended = np.compress([not (own or lost) for own, lost in ends], self.values)
        open_ended = open_ended[~self.has_stable_branch(open_ended)]
        sentences["Where the runs end is undecided"] = open_ended
        alone = np.array([cycle["value"] for cycle in self.cycles_on_no_branch])
        sentences[f"{tried} it {'also ' * bool(self.cycle_branches)}oscillates"] = alone
        return [
            f"{text} {self._spans(self._stretches(own))}."
            for text, own in sentences.items()
            if len(own)
        ]

    def _of_chart(self) -> list[str]:
        if not (chart := self.chart):
            return []

        def at(values: Array, digits: int) -> str:
            return f"({values[0]:.{digits}g}, {values[1]:.{digits}g})"

        kinds = [curve.kind for curve in chart.curves]
        curves = listed(
            f"{counted(kinds.count(k), 'curve')} of {CURVES[k]}" for k in dict.fromkeys(kinds)
        )
        points = listed(
            f"a {NAMES[one.kind]} at {at(one.values, 7)}" for one in chart.special_points
        )
        regions = listed(
            (f"{one.attractors} around {at(one.values, 3)}" for one in chart.regions), 8
        )
        said = [
            f"The plane of {chart.axes[0].name} and {chart.axes[1].name} has "
            f"{curves or 'no curve of events'}{points and ', with ' + points}.",
            f"Runs in its regions reach {regions}.",
        ]
        if chart.has_hidden_borders:
            said.append(
                "The attractors also change where no curve is drawn, as at a kink or on the way into "
                "chaos. Such borders are placed roughly, by runs on either side."
            )
        return said + ["Some curves could not be followed to their ends."] * (not chart.is_finished)

    def findings(self) -> list[str]:
        said = [*self._of_branches(), *self._of_runs(), *self._of_chart(), *self.searched]
        return [*said, *self.system.notes]

    def table(self) -> list[list[str]]:
        system, scale = self.system, np.ptp(self.bounds, axis=1).min()
        rows = [
            (
                e.value,
                f"{e.criticality or ''} {e.kind}".strip(),
                state_text(system, e.state, scale),
                e.period,
            )
            for e in self.events
        ]
        for e in self.cycle_events:
            period = None if e.kind in _ENDS else e.period
            extremes = f"{system.names[self.shown]} from {e.low[self.shown]:.4g} to {e.high[self.shown]:.4g}"
            rows.append((e.value, f"{e.kind.replace('_', ' ')} of cycles", extremes, period))
        cells = [
            [
                kind,
                self.axis.text(value, 8),
                state,
                measured(period, system.time_unit) if period else "",
            ]
            for value, kind, state, period in sorted(rows, key=lambda row: row[0])[:_MOST_ROWS]
        ]
        if more := len(rows) - len(cells):
            cells.append([f"{more:,} more", "", "", ""])
        return [["event", self.parameter, "state", "period"], *cells] if cells else []

    def summary(self) -> Summary:
        given = len(self.system.given_names)
        summary: Summary = {
            "parameter": self.parameter,
            "events": [{**vars(event), "state": event.state[:given]} for event in self.events],
            "branches": len(self.branches),
            "complete": self.complete,
            "cycle_events": [vars(event) for event in self.cycle_events],
            "cycle_branches": len(self.cycle_branches),
            "cycles": self.cycles,
            "chaos": self.chaos,
            "hysteresis": self.hysteresis,
        }
        if self.chart:
            summary["second"] = self.chart.axes[1].name
            summary["curves"] = [{"kind": c.kind, "ends": c.values[[0, -1]]} for c in self.curves]
            summary["special_points"] = [
                {**vars(p), "state": p.state[:given]} for p in self.special_points
            ]
            summary["regions"] = [vars(region) for region in self.regions]
        return summary

    def data(self) -> dict[str, Columns]:
        names, files = self.system.given_names, dict[str, Columns]()

        def numbers(lengths: list[int]) -> Array:
            return np.repeat(np.arange(1, len(lengths) + 1), lengths)

        if self.branches:
            values, states, stable = map(np.concatenate, zip(*self.branches, strict=True))
            files["branches"] = [
                ("branch", numbers([len(b.values) for b in self.branches])),
                (self.parameter, values),
                ("stable", stable),
                *zip(names, states.T, strict=False),
            ]
        if own := self.cycle_branches:
            values, periods, low, high, stable = map(
                np.concatenate, zip(*(b[:5] for b in own), strict=True)
            )
            files["cycles"] = [
                ("branch", numbers([len(b.values) for b in own])),
                (self.parameter, values),
                ("stable", stable),
                ("period", periods),
                *((f"{name} low", column) for name, column in zip(names, low.T, strict=True)),
                *((f"{name} high", column) for name, column in zip(names, high.T, strict=True)),
            ]
        if self.chart and self.curves:
            counts = numbers([len(curve.values) for curve in self.curves])
            values = np.vstack([curve.values for curve in self.curves])
            files["curves"] = [
                ("curve", counts),
                ("kind", np.array([curve.kind for curve in self.curves], dtype=object)[counts - 1]),
                *zip([axis.name for axis in self.chart.axes], values.T, strict=True),
            ]
        return files
