"""The result of one run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.model import System
from neurodyn.core.results import Columns, Result, Summary, Whole
from neurodyn.core.systems.by_name import entries_called
from neurodyn.core.systems.real import PYTHON_READINGS, Flow, Map, RealSystem
from neurodyn.core.systems.state_text import state_text
from neurodyn.core.wording import duration, listed, measured

NEVER_SETTLES = {
    "cycle": "oscillates",
    "torus": "oscillates on a torus",
    "chaotic": "oscillates chaotically",
    "heteroclinic": "winds onto a loop of saddles",
    "diverged": "runs away",
}


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory(Result):
    """One run. `run["x1"]` is a signal at `run.times`, and `run.states` has a row per time.

    `all_times` and `all_states` are the finer record behind the plots, and `asked` picks `times`
    out of it. `settling_time` is None unless the run was seen to reach an attractor.

    For a flow or map, `verdict` is where it is going: a kind of attractor, "unstable", "diverged"
    or "undecided". `diverged` is true of a runaway even while its states are still finite.
    """

    key = "simulate"

    system: System
    all_times: Array
    all_states: Array
    asked: Array | None = None
    settling_time: float | None = None
    attractor: Array | None = None  # its states, as rows
    diverged: bool = False
    notes: tuple[str, ...] = ()
    stepped: list["Trajectory"] = field(default_factory=list)  # finite-step runs, if asked for
    largest_stable_step: float | None = None
    chosen: Sequence[str] | None = None  # the signals to report, if not all
    verdict: str | None = None
    destination: Array | None = None  # the point that it is going to
    period: float | None = None  # of the cycle that it is going to
    driven: bool = False  # whether an input still changes when the run ends
    onward: Array | None = None  # the last state as a solver goes on from it; see `Walls.coded`
    all_signals: Array | None = None  # at `all_times`, where they cannot be read off the states
    measurements: dict[str, float] = field(default_factory=dict)  # NaN where there is none to make

    @property
    def times(self) -> Array:
        return self.all_times if self.asked is None else self.all_times[self.asked]

    @property
    def states(self) -> Array:
        return self.all_states if self.asked is None else self.all_states[self.asked]

    @property
    def final(self) -> Array:
        return np.asarray(self.all_states[-1])

    def read(self, times: Array, states: Array) -> Array:
        """Every signal, a column each, at times of the run and the states that it has then."""
        if self.all_signals is not None:
            return np.asarray(self.all_signals[self.all_times.searchsorted(times)])
        return self.system.read(times, states, self._history)

    def _history(self, times: Array) -> Array:
        """For delayed signals. Before time 0 the state is the start."""
        from scipy.interpolate import make_interp_spline

        assert isinstance(self.system, RealSystem)
        known = np.isfinite(self.all_states).all(axis=1)
        clock, states = self.all_times[known], self.system.circle.unwound(self.all_states[known])
        degree = min(3 if self.system.noise is None else 1, len(clock) - 1)
        return np.asarray(make_interp_spline(clock, states, degree)(np.clip(times, 0, clock[-1])))

    def columns(self, times: Array, states: Array) -> dict[str, Array]:
        """The chosen signals by name."""
        every = dict(zip(self.system.signals, self.read(times, states).T, strict=True))
        return {name: every[name] for name in self.chosen or every}

    @property
    def signals(self) -> dict[str, Array]:
        return self.columns(self.times, self.states)

    def __getitem__(self, name: str) -> Array:
        if name in self.system.groups:
            return np.asarray(self.states[:, self.system.groups[name]])
        signals = self.read(self.times, self.states)
        if entries := entries_called(name, self.system.signals):
            return signals[:, entries]
        return signals[:, checks.position("signal", name, self.system.signals)]

    @property
    def energy(self) -> Array | None:
        """The energy at `all_times`, if the model has one."""
        return self.system.energy_of(self.all_states)

    def _ahead(self) -> str:
        if self.destination is not None:
            return f", and goes on to settle at {self._text(self.destination)}"
        if self.period is not None:
            period = measured(self.period, self.system.time_unit, 6)
            return f", and goes on to oscillate with a period of {period}"
        if self.verdict in NEVER_SETTLES:
            return f", and never settles: it {NEVER_SETTLES[self.verdict]}"
        if self.verdict == "unstable" and not self.notes:
            return ", and goes on to an unstable set"
        if self.driven:
            return ", with an input still changing"
        return "" if self.notes else ", not known to be at rest"

    def _text(self, state: Array) -> str:
        return state_text(self.system, state, np.abs(self.all_states).max(axis=0))

    def _outcome(self) -> str:
        unit = self.system.time_unit
        if self.diverged:
            return "diverges"
        if self.attractor is None or self.settling_time is None:
            if not np.isfinite(self.final).all():
                return "is lost"
            end = state_text(self.system, self.final)
            return f"is at {end} after {duration(self.all_times[-1], unit)}{self._ahead()}"
        after = duration(self.settling_time, unit)
        if len(self.attractor) > 1:
            return f"enters a cycle of period {len(self.attractor):,} after {after}"
        return f"settles to {self._text(self.attractor[0])} after {after}"

    def findings(self) -> list[str]:
        said = [*self.notes, *self.system.notes]
        if self.system.size:
            start = state_text(self.system, self.all_states[0])
            named = ""
            if self.system.state_unit:
                amperes = any(name.startswith("i(") for name in self.system.given_names)
                named = (
                    f" ({listed(self.system.given_names, 6)}, in volts{' and amperes' * amperes})"
                )
            said.insert(0, f"From {start} the state{named} {self._outcome()}.")
        else:
            said.insert(0, "The circuit stores no charge, so it follows its sources at once.")
        if figures := self.measurements.items():
            values = (
                f"{k} = {v:.6g}" if np.isfinite(v) else f"{k} has no value within the run"
                for k, v in figures
            )
            said.insert(1, f"Measured: {listed(values, 30)}.")
        if isinstance(self.system, Flow) and not self.system.dynamics.is_compiled:
            said.append(
                f"The rule was read at least every {self.all_times[-1] / PYTHON_READINGS:.3g}; "
                "if it has briefer events, list their times in `edges`."
            )
        if self.largest_stable_step is not None:
            limit = measured(self.largest_stable_step, self.system.time_unit)
            said.append(f"That equilibrium is stable for finite steps below {limit}.")
        for run in self.stepped:
            assert isinstance(run.system, Map)
            step = measured(run.system.step, self.system.time_unit)
            said.append(f"In steps of {step} the state {run._outcome()}.")
        return said

    def summary(self) -> Summary:
        summary: Summary = {"settling_time": self.settling_time, "diverged": self.diverged}
        shown = [-1] if self.asked is None else self.asked
        times, states = self.all_times[shown], self.all_states[shown]
        summary["times"] = Whole(times.tolist())
        summary["signals"] = {k: Whole(v.tolist()) for k, v in self.columns(times, states).items()}
        summary["final"] = self.final
        if self.measurements:
            summary["measurements"] = {
                k: v if np.isfinite(v) else None for k, v in self.measurements.items()
            }
        if self.verdict:
            summary |= {"verdict": self.verdict, "period": self.period}
        if isinstance(self.system, Map) and self.system.step != 1:
            summary["step"] = self.system.step
        if self.stepped:
            summary["largest_stable_step"] = self.largest_stable_step
            summary["stepped"] = [run.summary() for run in self.stepped]
        return summary

    def data(self) -> dict[str, Columns]:
        # Every signal at every time would be too much for the largest systems.
        stride = len(self.all_times) * len(self.system.signals) // 2_000_000 + 1
        kept = np.unique([*range(0, len(self.all_times), stride), len(self.all_times) - 1])
        times = self.all_times[kept]
        columns = [("time", times), *self.columns(times, self.all_states[kept]).items()]
        if (energy := self.energy) is not None:
            columns.append(("energy", energy[kept]))
        files: dict[str, Columns] = {"trajectory": columns}
        for i, run in enumerate(self.stepped, 1):
            files[f"stepped_{i}"] = run.data()["trajectory"]
        return files
