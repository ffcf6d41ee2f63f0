"""The Lyapunov exponents of the set that a run ends on."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from neurodyn.analysis.attractors import FIXED_POINT, HETEROCLINIC, Outcome
from neurodyn.analysis.flows.judge.fates import Question, Subsystem, fates
from neurodyn.analysis.flows.judge.lost_states import underflow_from
from neurodyn.analysis.flows.judge.survey import Survey
from neurodyn.analysis.flows.limit_sets.exponents import BLOCKS, Exponents, exponents_along
from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.model import Model
from neurodyn.core.resources import one_blas_thread
from neurodyn.core.results import Columns, Result, Summary
from neurodyn.core.systems.real import RealSystem, real_system_of
from neurodyn.core.systems.starts import start_or_random
from neurodyn.core.wording import listed, measured
from neurodyn.solvers import stability
from neurodyn.solvers.driven import strobe_period

_MEANINGS = {
    "chaotic": "The largest is positive, so the motion is chaotic.",
    "torus": "The run winds round a torus.",
    "cycle": "The run ends on a stable cycle.",
    "fixed_point": "The run ends at a stable point.",
    "continuum": "The run ends on a continuum of equilibria.",
    "heteroclinic": "The run winds onto a loop of saddles, along which no exponent converges.",
    "unstable": "The run ends on an unstable set; move the start.",
    "undecided": "Where the run ends is undecided",
}


def _with_error(exponent: float, error: float) -> str:
    if np.isnan(exponent):
        return "too negative to resolve"
    return f"{exponent:.4g} ± {error:.1g}" if error else f"{exponent:.4g}"


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum(Result):
    """`exponents` are per unit of time, largest first, and NaN where too negative to resolve.

    `errors` are twice the standard error over 20 stretches of the run, and with a delay also what
    the last doubling of its line changed. `verdict` is what `basins` finds for the same start.
    """

    key = "lyapunov"

    system: RealSystem
    times: Array
    running: Array  # the estimates so far, at `times`
    errors: Array
    verdict: str
    why_undecided: str = ""
    driven: bool = False  # whether the verdict is that of the state seen once in each period

    @property
    def _has_own_zero(self) -> bool:
        """Whether one exponent lies along the flow."""
        return self.system.is_flow and self.moving and not self.driven

    @property
    def exponents(self) -> Array:
        return np.asarray(self.running[-1])

    @property
    def moving(self) -> bool:
        return self.verdict in ("cycle", "torus", "chaotic")

    @property
    def is_zero(self) -> Array:
        """Those that the kind of attractor makes zero: the nearest to it, and any within error."""
        zeros = self._has_own_zero + (self.verdict == "torus")
        sizes = np.nan_to_num(np.abs(self.exponents), nan=np.inf)
        near = sizes <= 1.5 * self.errors + 5 / self.times[-1]
        if self.verdict in ("fixed_point", "cycle", "chaotic"):
            near &= np.argsort(np.argsort(sizes)) < zeros
        return np.asarray(near)

    @property
    def dimension(self) -> float | None:
        """The Kaplan–Yorke dimension."""
        exponents = np.where(self.is_zero, 0, self.exponents)
        sums = np.cumsum([0, *exponents])
        k = int(np.sum(sums[1:] >= 0))
        return (
            float(k + sums[k] / abs(exponents[k]))
            if k < len(exponents) and np.isfinite(exponents[k])
            else None
        )

    def findings(self) -> list[str]:
        if self.verdict == "heteroclinic":
            return [_MEANINGS[self.verdict]]
        values = listed(map(_with_error, self.exponents, self.errors), 6)
        said = [
            f"Over {measured(self.times[-1], self.system.time_unit)} the exponents are {values}.",
            _MEANINGS[self.verdict] + (f": {self.why_undecided}" if self.why_undecided else ""),
        ]
        if self.driven and self.verdict == "fixed_point":
            said[1] = "The run ends by following its input, with the same period."
        if self._has_own_zero and self.is_zero.any():
            said.append(
                "The one along the flow should be zero, and came out as "
                f"{self.exponents[np.nanargmin(np.abs(self.exponents))]:.1g}."
            )
        return [*said, *self.system.notes]

    def summary(self) -> Summary:
        return {
            "exponents": self.exponents,
            "errors": self.errors,
            "verdict": self.verdict,
            "dimension": self.dimension,
        }

    def data(self) -> dict[str, Columns]:
        return {
            "running": {
                "time": self.times,
                **{f"exponent_{k}": c for k, c in enumerate(self.running.T, 1)},
            }
        }


def _measured(survey: Survey, count: int, until: float | None, period: float) -> Exponents | None:
    """On the set that the survey's one start ends on, or else along its run. In steps for a map."""
    solver, label = survey.solver, survey.labels[0]
    system, scales = solver.system, solver.scales
    duration = min(2000 * scales.slow, np.inf if solver.is_flow else 1e7)
    if until is not None:
        duration = until / period
        if not solver.is_flow and not BLOCKS <= duration <= 1e7:
            raise InputError(
                "until", f"spans {duration:g} steps; give from {BLOCKS} to 10,000,000."
            )
    index = survey.ended_on[0] if label == Outcome.BOUNDARY else label
    found = survey.sets[index] if index >= 0 else None
    states, count = survey.starts if found is None else found.states, min(count, system.size)
    x, size = states[-1], scales.at(states).max(axis=0)
    # A loop's averages swing for ever between its saddles', and rounding hides a symmetric run's end.
    if (found and found.kind == HETEROCLINIC) or (label == Outcome.BOUNDARY and not found):
        return Exponents(np.array([duration]), np.full((1, count), np.nan), np.zeros(count))
    at_rest = found is not None and found.kind == FIXED_POINT
    kinked = at_rest and stability.on_kink(system, x, size)
    if kinked and label == Outcome.BOUNDARY:  # it attracts only on the side of the run
        batch = solver.launch(survey.starts)
        solver.advance(batch, duration, 1e-9, rest=1e-5)
        x, kinked = batch.states[0], False
    if at_rest and not kinked:
        rates = system.growth_rates(stability.spectrum(system, x, size))[:count]
        rates = np.where(solver.is_flow or rates > np.log(1e-300), rates, np.nan)
        return Exponents(np.array([duration / 500, duration]), np.tile(rates, (2, 1)), 0 * rates)
    if until is None and found and found.period:  # whole laps, and no more than it takes
        duration = max(np.ceil(min(duration / found.period, 2000) / BLOCKS), 1) * BLOCKS
        duration *= found.period
    intervals = int(20_000 + 2 * min(duration / scales.slow, 1e6))
    return exponents_along(solver, x, size, count=count, duration=duration, intervals=intervals)


def _change(coarse: Exponents | None, fine: Exponents) -> Array:
    """How far each exponent moved when the delay line was doubled."""
    change = np.zeros(len(fine.errors))
    if coarse is not None:
        shared = min(len(change), len(coarse.errors))
        change[:shared] = np.nan_to_num(np.abs(coarse.values[:shared] - fine.values[:shared]))
    return change


def _merged(parts: list[Exponents], count: int) -> Exponents:
    """Unconnected parts each have their own. Each part's run is drawn over the longest one's time."""
    longest = max(parts, key=lambda part: part.times[-1]).times
    shares = longest / longest[-1]
    running = np.column_stack(
        [np.interp(shares, p.times / p.times[-1], column) for p in parts for column in p.running.T]
    )
    order = np.argsort(-running[-1])[:count]
    return Exponents(longest, running[:, order], np.concatenate([p.errors for p in parts])[order])


def lyapunov(
    model: Model,
    start: Values = None,
    *,
    until: float | None = None,
    count: int | None = None,
    seed: int = 0,
) -> Spectrum:
    """The `count` largest exponents (all, up to 20) of the run from `start`, or from a random one.

    They are measured over `until` (2000 time constants), once the run has reached its attractor.
    """
    system = real_system_of(model)
    x = start_or_random(system, start, seed)
    until = checks.optional_positive("until", until)
    most = 200 if system.delay else system.size
    wanted = min(system.size, 20) if count is None else checks.count("count", count, 1, most)

    driven = system.is_driven
    period = strobe_period(system) if driven else 1.0

    @cache
    def measure(survey: Survey) -> Exponents | None:
        if survey.labels[0] == Outcome.DIVERGED:
            raise SolverError(
                "The trajectory diverges, so it has no Lyapunov exponents; choose another start."
            )
        if survey.labels[0] == Outcome.UNDECIDED and (
            lost := underflow_from(survey.solver, survey.starts[0])
        ):
            raise SolverError(f"In this run {lost}")
        with one_blas_thread():
            return _measured(survey, wanted, until, period)

    def holds_still(coarse: Survey, fine: Survey) -> bool:
        before, after = measure(coarse), measure(fine)
        if before is None or after is None or len(before.errors) < len(after.errors):
            return before is after
        allowed = np.hypot(before.errors, after.errors) + 1e-3 * np.abs(after.values)
        return not np.any(_change(before, after) > allowed + 1 / after.times[-1])

    def with_doubt(part: Subsystem) -> Exponents:
        if (found := measure(part.survey)) is None:
            raise SolverError(
                "The run could not be followed for that long: it is far quicker than its slowest "
                "time constant, or leaves the rule's domain; shorten `until`."
            )
        coarse = measure(part.coarse) if part.coarse else None
        return replace(found, errors=found.errors + _change(coarse, found))

    ends = fates(system, x[None], Question(holds_still=holds_still))
    found = _merged([with_doubt(part) for part in ends.parts], wanted)
    why = next(iter(ends.reasons), "").replace("; raise `until`", "")
    return Spectrum(
        system if driven else ends.solver.system,
        times=found.times * period,
        running=found.running / period,
        errors=found.errors / period,
        verdict=ends.verdict(),
        why_undecided=why,
        driven=driven,
    )
