"""The result of a basin analysis."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import entr

from neurodyn.analysis.attractors import (
    CYCLE,
    KINDS,
    NOUNS,
    Attractors,
    Outcome,
    confidence_interval,
)
from neurodyn.core.checks import Array
from neurodyn.core.model import System
from neurodyn.core.results import LONGEST_LIST, Columns, Deferred, Result, Summary
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.state_text import state_text, state_texts
from neurodyn.core.wording import counted, duration, listed, measured, percent
from neurodyn.solvers.automata.markov import Chain
from neurodyn.solvers.batch import BatchSolver

_TABLE_ROWS = 10


@dataclass(frozen=True, eq=False)
class Beyond:
    """An outcome that only starts outside the bounds reach, and about the nearest such start."""

    outcome: str  # a kind of attractor, "diverged" or "undecided"
    start: Array
    state: Array | None = None  # on the attractor


@dataclass(frozen=True)
class Grid:
    """Starts on a line or plane: `ticks[k]` are the values of state `axes[k]`."""

    axes: tuple[int, ...]
    ticks: tuple[Array, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Basins(Result):
    """Attractors and the starts that reach them.

    `labels` gives each start's attractor as an index, or an `Outcome`. In an exhaustive landscape
    the starts are implicit: start s has neuron i on if bit i of s is set, and labels are kept for
    up to 20 neurons. `transients[k]` counts the starts that take k steps to their attractor.
    """

    key = "basins"

    system: System
    method: str  # exhaustive, sample, grid or starts
    attractors: Attractors
    labels: Array | None = None
    starts: Array | None = None
    grid: Grid | None = None
    transients: Array | None = None
    unreachable: int | None = None  # states that have no predecessor
    chain: Chain | None = None  # exact answers under random update
    solver: BatchSolver | None = None
    distance_to: Callable[[int, Array], Array] | None = None  # from states to an attractor
    measure_settling: Deferred[Array] | None = None
    expected_settling_time: float | None = None
    reasons: Counter[str] = field(default_factory=Counter)  # why starts are undecided
    beyond: list[Beyond] | None = None  # if the bounds are a guess
    sensitive: float = 0.0  # the share of starts whose label depends on their last digits
    unreached: Array | None = None  # all the fixed points that no sampled start ended on, if known
    unreached_names: Sequence[str] = ()  # of the first of those, if the model has names for them
    free: "Basins | None" = None  # of the neurons that are not held, whose states `labels` count

    def finish(self) -> None:
        super().finish()
        self.attractors[:LONGEST_LIST]  # which builds and keeps them

    def count(self, outcome: Outcome) -> int:
        return 0 if self.labels is None else int(np.count_nonzero(self.labels == outcome))

    @property
    def boundary(self) -> int:
        return self.count(Outcome.BOUNDARY)

    @property
    def diverged(self) -> int:
        return self.count(Outcome.DIVERGED)

    @property
    def undecided(self) -> int:
        return self.count(Outcome.UNDECIDED)

    @property
    def bounds(self) -> Array | None:
        return self.solver.scales.bounds if self.solver else None

    @property
    def entropy(self) -> float:
        """Basin entropy in bits: the uncertainty about where a start ends, if it settles."""
        counts = self.attractors.counts
        return float(entr(counts / max(counts.sum(), 1e-300)).sum() / np.log(2))

    @property
    def settling_times(self) -> Array | None:
        """For each start, and NaN where it is not known. Real states are followed again for it."""
        return self.measure_settling() if self.measure_settling else None

    @property
    def _tally(self) -> Array:
        return np.bincount(self.attractors.kinds, minlength=len(KINDS))

    def _opening(self) -> str:
        starts = {
            "exhaustive": f"All {self.attractors.total:,} states",
            "sample": counted(self.attractors.total, "random start"),
            "grid": counted(self.attractors.total, "start") + " on a grid",
            "starts": counted(self.attractors.total, "given start"),
        }[self.method]
        tally = zip(self._tally, NOUNS, strict=True)
        kinds = listed(counted(n, *nouns) for n, nouns in tally if n)
        return f"{starts} led to {kinds or 'no attractor'}."

    def name(self, index: int) -> str:
        """A short name for an attractor, such as "A1: cycle, period 2"."""
        found = self.attractors[index]
        if "name" in found.details:
            return f"A{index + 1}: {found.details['name']}"
        if found.period is not None:
            period = measured(found.period, self.system.time_unit.replace("steps", ""), 5)
            return f"A{index + 1}: cycle, period {period}"
        if found.kind == "fixed_point":
            return f"A{index + 1}: {self._label(index)}"
        return f"A{index + 1}: {NOUNS[KINDS.index(found.kind)][0]}"

    @property
    def _scale(self) -> Array | float:
        return self.solver.scales.size if self.solver else 0.0

    @cached_property
    def _labels(self) -> list[str]:
        states = np.array([found.states[0] for found in self.attractors[:_TABLE_ROWS]])
        return state_texts(self.system, states, self._scale) if len(states) else []

    def _label(self, index: int) -> str:
        """A state of that attractor, written so that it differs from those of the others shown."""
        if index < _TABLE_ROWS:
            return self._labels[index]
        return self._text(self.attractors[index].states[0])

    def _doubts(self) -> list[str]:
        """What the starts alone would not show."""
        said = []
        if self.beyond is not None:
            nothing = " Starts up to a million times further out led to nothing else."
            said.append(
                "The bounds are a guess, since nothing holds the state inside them."
                + ("" if self.beyond else nothing)
            )
        for found in self.beyond or ():
            fate = "diverges" if found.outcome == "diverged" else "is undecided"
            if found.state is not None:
                noun = NOUNS[KINDS.index(found.outcome)][0]
                fate = f"reaches another {noun}, at {state_text(self.system, found.state)}"
            start = state_text(self.system, found.start, digits=2)
            said.append(f"Beyond them, a start from about {start} {fate}.")
        if self.sensitive:
            said.append(
                f"About {100 * self.sensitive:.2g}% of the starts end elsewhere when their last "
                "digits change, as after a chaotic transient. Rely on the shares, and not on the "
                "label of any one start."
            )
        held = [
            a.details["held_for"] for a in self.attractors[:_TABLE_ROWS] if "held_for" in a.details
        ]
        if held:
            said.append(
                f"The chaos was seen to last for {duration(min(held), self.system.time_unit)}; "
                "a transient much longer than that would look the same."
            )
        if drift := max(
            (a.details.get("drift", 0) for a in self.attractors[:_TABLE_ROWS]), default=0
        ):
            said.append(
                f"The state drifts along the continuum at a speed of up to {drift:.1g}, so in the very "
                "long run it may gather on separate points."
            )
        return said

    def _text(self, state: Array) -> str:
        return state_text(self.system, state, self._scale)

    def _of_unreached(self) -> list[str]:
        if self.unreached is None:
            return []
        if not len(self.unreached):
            return ["It is proven that there is no other fixed point."]
        names = self.unreached_names or state_texts(self.system, self.unreached[:3])
        some = "such as " * (len(self.unreached) > 3) + listed(names[:3])
        return [f"No start reached {counted(len(self.unreached), 'further fixed point')}: {some}."]

    def findings(self) -> list[str]:
        said, unit = [self._opening()], self.system.time_unit
        if len(self.attractors):
            first = self.attractors[0]
            what = f"the {NOUNS[KINDS.index(first.kind)][0]} "
            what += f"of period {measured(first.period, unit, 6)} " if first.period else ""
            what += ("" if len(first.states) == 1 else "through ") + self._label(0)
            said.append(f"{percent(first.fraction)} of the starts end in {what}.")
            if isinstance(self.system, Automaton) and self.system.names[0] != "x1":
                on = np.array(self.system.names)[first.states[0] == 1]
                said[-1] += (
                    f" There {listed(on) or 'no neuron'} {'are' if len(on) > 1 else 'is'} on."
                )
        if self.expected_settling_time is not None:
            said.append(
                "The shares are exact probabilities under random update. Settling takes "
                f"{self.expected_settling_time:.4g} single-neuron steps on average."
            )
        if self.transients is not None and self.transients.any():
            mean = np.average(np.arange(len(self.transients)), weights=self.transients)
            longest = measured(len(self.transients) - 1, "steps")
            said.append(
                f"Transients last {measured(mean, 'steps', 3)} on average and {longest} at most."
            )
        if self.unreachable is not None:
            said.append(
                f"{percent(self.unreachable / self.attractors.total)} of the states have no "
                f"predecessor. The basin entropy is {self.entropy:.4g} bits."
            )
        if self.attractors.sampled and len(self.attractors):
            missed = confidence_interval(0, self.attractors.total)[1]
            said.append(f"A basin smaller than about {percent(missed)} may have been missed.")
        said += self._of_unreached()
        if self.boundary:
            said.append(
                f"{counted(self.boundary, 'start')} ended on an unstable set between basins."
            )
        if self.diverged:
            said.append(f"{counted(self.diverged, 'start')} diverged.")
        said += [f"{counted(n, 'start')} undecided: {why}" for why, n in self.reasons.items()]
        said += self._doubts()
        kicks = [a.details.get("edge_distance") for a in self.attractors[:_TABLE_ROWS]]
        if sizes := listed(f"{size:.3g} for A{i}" for i, size in enumerate(kicks, 1) if size):
            said.append(f"The smallest kick found that changes the outcome is {sizes}.")
        return [*said, *self.system.notes]

    def table(self) -> list[list[str]]:
        shown = self.attractors[:_TABLE_ROWS]
        if not shown:
            return []
        last = "95% interval" if self.attractors.sampled else "starts"
        rows = [["", "kind", "state", "period", "share", last]]
        for i, found in enumerate(shown, 1):
            spread = "–".join(map(percent, found.interval or ()))
            rows.append(
                [
                    f"A{i}",
                    found.details.get("name") or found.kind.replace("_", " "),
                    self._label(i - 1),
                    measured(found.period, self.system.time_unit, 6) if found.period else "",
                    percent(found.fraction),
                    spread or ("" if found.size is None else f"{found.size:,}"),
                ]
            )
        if more := len(self.attractors) - len(shown):
            rest = percent(self.attractors.fractions[len(shown) :].sum())
            rows.append(["", f"{more:,} more", "", "", rest, ""])
        used = [i for i in range(6) if any(row[i] for row in rows[1:])]
        return [[row[i] for i in used] for row in rows]

    def summary(self) -> Summary:
        shown = len(self.system.given_names)
        extras = {
            "bounds": None if self.bounds is None else self.bounds[:shown],
            "transients": self.transients,
            "no_predecessor": self.unreachable,
            "unreached_count": None if self.unreached is None else len(self.unreached),
            "unreached": None if self.unreached is None else self.unreached[:LONGEST_LIST],
            "expected_settling_time": self.expected_settling_time,
            "beyond": None if self.beyond is None else [vars(found) for found in self.beyond],
            "sensitive": self.sensitive if self.solver else None,
        }
        return {
            "method": self.method,
            "starts": self.attractors.total,
            "attractor_count": len(self.attractors),
            "kinds": {kind: n for kind, n in zip(KINDS, self._tally.tolist(), strict=True) if n},
            "attractors": [
                replace(found, states=found.states[:, :shown]).summary()
                for found in self.attractors[:LONGEST_LIST]
            ],
            "diverged": self.diverged,
            "undecided": self.undecided,
            "boundary": self.boundary,
            "entropy": self.entropy,
            **{key: value for key, value in extras.items() if value is not None},
        }

    def data(self) -> dict[str, Columns]:
        found, names = self.attractors, self.system.given_names
        files: dict[str, Columns] = {
            "attractors": [
                ("attractor", np.arange(1, len(found) + 1)),
                ("kind", np.array(KINDS, dtype=object)[found.kinds]),
                ("period", np.where(found.kinds == CYCLE, found.periods, np.nan)),
                ("fraction", found.fractions),
                *zip(names, found.members().T, strict=False),
            ]
        }
        if self.starts is not None and self.labels is not None and self.settling_times is not None:
            words = [f"A{i + 1}" for i in range(len(found))]
            words += [outcome.name.lower() for outcome in sorted(Outcome)]
            files["starts"] = [
                *zip(names, self.starts.T, strict=False),
                ("outcome", np.array(words, dtype=object)[self.labels]),
                ("settling_time", self.settling_times),
            ]
        return files
