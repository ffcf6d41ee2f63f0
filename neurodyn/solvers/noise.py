"""Flows and maps with white noise: choose the grid of their kicks, and drive the kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.forms.blocks import apply, to_dense
from neurodyn.core.forms.form import SMALL, Form
from neurodyn.core.resources import for_chunks, progress, require_memory, thread_count
from neurodyn.core.systems.real import RealSystem
from neurodyn.core.systems.scales import Scales, scales_of
from neurodyn.core.systems.state_text import outside_domain
from neurodyn.kernels import simd
from neurodyn.kernels.flows.batch import ARRIVED, FAILED, OUT_OF_STEPS, RUNNING, Limits
from neurodyn.kernels.flows.noise import NOISE_ROWS, Faces, Grid, Trials, follow_noisy
from neurodyn.solvers.open_rule import OpenRule
from neurodyn.solvers.single.integrate import ENDLESS, run_breakpoints

MOST_STEPS = 50_000_000
_SHARE = 0.1  # of the shortest time in a system, which is its step
_TOLERANCE = 1e-5  # per step, of a state's scale
_DROWNED = 0.02  # the share of a step's kick below which an error cannot matter
_MOST_PIECES = 100_000  # steps of the flow between two kicks
_USUAL_STEPS = 1000  # of a trial that may arrive
_STRETCH = 2**16  # steps between reports of progress
_PILOTS, _PILOT_STEPS = 8, 2000
_RESOLVING_STEPS, _MOST_SHORTENINGS = 1500, 20
NO_FACES = Faces(np.zeros((0, 0)), np.zeros((0, 0), dtype=int), *np.zeros((4, 0, 0)))


def _unit_rate(form: Form, noise: Array, leak: float) -> float:
    """How fast the units can change what the states do.

    A steep bend counts only as far as the noise resolves it: the time in which its whole swing
    moves a drive as far as the noise does.
    """
    m, into, out_of = len(form.drive), form.drive.magnitudes().on_x, form.rate.magnitudes().on_a
    steepest = np.maximum(*(form.slopes(np.full(m, z)) for z in (0.0, 1e-3)))
    by_slope = float(np.max(apply(out_of, steepest * apply(into, np.ones(form.size)))))
    if into is None or out_of is None or form.where(lambda kind: kind.high == np.inf).any():
        return by_slope
    swing = apply(
        into, apply(out_of, np.ptp(form.values(np.outer([-9e9, 9e9], np.ones(m))), axis=0))
    )
    by_noise = float(np.max(swing**2 / (apply(into**2, noise**2) + 1e-300 * (1 + swing**2))))
    return min(by_noise, max(by_slope, 30 * leak if form.jumps else 0))


def _grid(stops: Array, step: float) -> tuple[Array, Array]:
    """Times that divide each gap between the stops evenly, and the stops' places among them."""
    if stops[-1] > MOST_STEPS * step:
        raise InputError(
            "until",
            f"= {stops[-1]:g} takes over {MOST_STEPS:,} noisy steps of {step:.3g}; shorten the run.",
        )
    places = np.cumsum([0, *np.ceil(np.diff(stops) / step * (1 - 1e-12))]).astype(int)
    require_memory(20.0 * places[-1], "until", f"= {stops[-1]:g}", "shorten the run")
    return np.interp(np.arange(places[-1] + 1), places, stops), places


@dataclass(frozen=True, eq=False)
class Noisy:
    """Trials from `starts`, which are also their past before time 0."""

    system: RealSystem
    starts: Array
    seed: int

    @cached_property
    def scales(self) -> Scales:
        return scales_of(self.system, starts=self.starts)

    @cached_property
    def _pilots(self) -> "Noisy":
        return Noisy(self.system, np.resize(self.starts, (_PILOTS, self.system.size)), self.seed)

    def _quickest_rate(self, states: Array) -> float:
        """Of a network, anywhere. Of other rules, at nine in ten of these states."""
        system = self.system
        if form := system.network:
            leak = float(np.max(apply(form.rate.magnitudes().on_x, np.ones(form.size))))
            return leak + _unit_rate(form, system.noise, leak)
        states = states[np.isfinite(states).all(axis=1)]
        rates, probed = [0.0], system.forgiving()
        for x in states[:: len(states) // (60 if system.size < 30 else 10) + 1]:
            with np.errstate(all="ignore"):
                jacobian = probed.jacobian(0.0, x, self.scales.at(x))
            if np.isfinite(bound := abs(jacobian).sum(axis=1).max()):
                small = system.size <= SMALL
                rates.append(
                    np.abs(np.linalg.eigvals(to_dense(jacobian))).max() if small else bound
                )
        return float(np.quantile(rates, 0.9, method="higher"))

    def step_for(self, states: Array, longest: float) -> float:
        """A share of the shortest time that the system has at these states, and within its delays."""
        if not (system := self.system).is_flow:
            return 1.0
        times = [source.period for source in system.inputs if source.period]
        times.append(1 / (self._quickest_rate(states) + 1e-300))
        if system.tapped:
            times.append(system.tapped.delays.min() / (_SHARE if system.network else 1))
        return min(_SHARE * min(times), longest)

    def refined(self, step: float, states_of: Callable[[float], Array]) -> float:
        """The step at which runs visit no states that ask for a much shorter one."""
        while True:
            states = states_of(step)
            if self.system.network or (needed := self.step_for(states, step)) > 0.6 * step:
                return step
            step = max(needed, step / 100)

    def piloted_step(
        self, longest: float, until: float, faces: Faces = NO_FACES, home: Array | int = -1
    ) -> float:
        """From a few brief runs, unless the system is a network."""
        step = self.step_for(self.starts, min(longest, until))
        if self.system.network or not self.system.is_flow:
            return step
        steps = _PILOT_STEPS if self.system.form else _PILOT_STEPS // 20

        def visited(step: float) -> Array:
            times = np.linspace(0, min(until, steps * step), 13)
            return self._pilots.follow(
                step, times, faces, np.resize(home, _PILOTS), strict=False
            ).record.reshape(-1, self.system.size)

        return self.refined(step, visited)

    def resolving(self, step: float, faces: Faces) -> float:
        """Shortened until some runs take many steps to arrive. A curved face may look far off at first."""
        for _ in range(_MOST_SHORTENINGS):
            ends = self._pilots.follow(
                step, np.array([0, _RESOLVING_STEPS * step]), faces, strict=False
            )
            if np.any(ends.status == ARRIVED):
                break
            step /= 4
        return step

    def _trials(self, rule: OpenRule, times: Array, marks: int, home: Array | int) -> Trials:
        (count, n), size = self.starts.shape, rule.rule.size + 2 * len(rule.rule.inputs)
        slots = 1
        if len(rule.delays):
            slots += 2 + int(
                np.max(np.arange(len(times)) - times.searchsorted(times - rule.delays.max()))
            )
        require_memory(
            8.0 * count * (size + n * (slots + marks)), "trials", f"= {count:,}", "use fewer"
        )
        record = np.full((count, marks, n), np.nan)
        record[:, :1] = self.starts[:, None]
        return Trials(
            states=np.pad(self.starts, [(0, 0), (0, size - n)]),
            seeds=np.random.SeedSequence(self.seed).generate_state(count, np.uint64),
            home=np.full(count, home),
            status=np.full(count, ARRIVED),
            time=np.full(count, np.inf),
            past=np.repeat(self.starts[:, None, : n * (slots > 1)], slots, axis=1),
            record=record,
        )

    def follow(
        self,
        step: float,
        wanted: Array,
        faces: Faces = NO_FACES,
        home: Array | int = -1,
        strict: bool = True,
        budget: float = np.inf,
    ) -> Trials:
        """To the last `wanted` time, with a record at each. If `strict`, a trial that fails raises.

        The trials stop early once they have taken `budget` steps in all. Each then has its `time`.
        """
        system, noisy = self.system, np.flatnonzero(self.system.noise)
        breakpoints = run_breakpoints(system, wanted[-1])
        stops = np.union1d(wanted, breakpoints)
        times, places = _grid(stops, step)
        marks = np.full(len(times), -1, dtype=np.int32)
        marks[places[stops.searchsorted(wanted)]] = np.arange(len(wanted))
        size = self.scales.size + _DROWNED / _TOLERANCE * system.noise * np.sqrt(step / 2)
        rule = OpenRule(system, self.starts[0], self.scales.centre, size)
        trials = self._trials(rule, times, len(wanted), home)
        first, edges = 0, places[stops.searchsorted(breakpoints)]
        while first < edges[-1] and (running := np.count_nonzero(trials.status == ARRIVED)):
            if np.minimum(trials.time, times[first]).sum() > budget * step:
                break
            stretch = int(np.clip(budget / running / 8, 1000, _STRETCH))
            last = min(first + stretch, int(edges[edges.searchsorted(first, "right")]))
            trials.status[trials.status == ARRIVED] = RUNNING
            grid = Grid(
                times, marks, first, last, noisy, system.noise[noisy], rule.sources, rule.delays
            )
            _advance(rule, grid, trials, faces)
            first = last
        trials.time[trials.status == ARRIVED] = times[first]
        if strict and len(failed := np.flatnonzero(np.isin(trials.status, (FAILED, OUT_OF_STEPS)))):
            raise _failure(rule, trials, failed[0])
        return trials


def _advance(rule: OpenRule, grid: Grid, trials: Trials, faces: Faces) -> None:
    count, rows = len(trials.status), NOISE_ROWS + len(grid.noisy) + 3 * len(faces.scores)
    with rule.leg(grid.times[grid.first], grid.times[grid.last]) as (driver, generators):
        trials.states[trials.status == RUNNING, rule.rule.size :] = generators
        traps, method = np.empty((0, 2, len(driver.size))), driver.quick_method
        limits = Limits(_TOLERANCE, 0.0, ENDLESS, _MOST_PIECES, np.inf, traps)
        special = driver.unrolled(limits, count * min(len(grid.times), _USUAL_STEPS), rule.taps)

        def work(chunk: slice, stop: Array) -> None:
            part, space = (
                Trials(*(column[chunk] for column in trials)),
                driver.scratch(method, rule.taps, special),
            )
            follow_noisy(
                driver.form, grid, part, faces, limits, method, space, simd.rows(rows), stop
            )

        def share() -> float:
            done = np.mean(trials.status != RUNNING)
            return float(grid.first + done * (grid.last - grid.first)) / len(grid.times)

        if count <= simd.LANES or driver.form.address:  # a Python rule may not be safe in threads
            progress.get()("Following noisy runs", share())
            work(slice(None), np.zeros(1, np.uint8))
        else:
            size = max(
                count // (4 * thread_count()) + 1, min(8 * simd.LANES, count // thread_count() + 1)
            )
            for_chunks("Following noisy runs", work, count, size, share)


def _failure(rule: OpenRule, trials: Trials, trial: int) -> SolverError:
    system, time, state = rule.system, trials.time[trial], trials.states[trial]
    if fault := rule.fault(time, state):
        return outside_domain(system, fault, f"t = {time:.6g}", state)
    return SolverError(
        f"A noisy run cannot pass t = {time:g}. It leaves the rule's domain, blows up, or chatters "
        "on a jump; check the model, or use less noise."
    )


def integrate_noisy(system: RealSystem, start: Array, wanted: Array, seed: int) -> Array:
    """The state at each wanted time. Once it has run away, the rest are NaN."""
    if len(wanted) == 1:
        return start[None]
    noisy, runs = Noisy(system, start[None], seed), []

    def states_of(step: float) -> Array:
        runs.append(noisy.follow(step, wanted).record[0])
        return np.asarray(runs[-1] if np.isfinite(runs[-1][-1]).all() else runs[-1][:1])

    noisy.refined(noisy.piloted_step(np.diff(wanted).max(), wanted[-1]), states_of)
    return np.asarray(runs[-1])
