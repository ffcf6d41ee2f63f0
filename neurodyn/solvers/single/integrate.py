"""One trajectory of a flow, by SciPy, restarted at every breakpoint of its inputs."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.integrate import BDF, LSODA, OdeSolver, Radau

from neurodyn.core.checks import Array, Matrix
from neurodyn.core.errors import SolverError
from neurodyn.core.forms.domain import fault_ahead, fault_at
from neurodyn.core.forms.form import SMALL
from neurodyn.core.resources import progress
from neurodyn.core.signals import Clock, Signal, Sine, breakpoints_between
from neurodyn.core.systems.real import PYTHON_READINGS, Flow, RealSystem
from neurodyn.core.systems.scales import bend_scales
from neurodyn.core.systems.state_text import outside_domain
from neurodyn.solvers.single.bends import BendWatch, needs_watching
from neurodyn.solvers.single.floors import Floors
from neurodyn.solvers.single.pace import Pace
from neurodyn.solvers.smallness import PLAIN, RELATIVE, grades_of

TOLERANCE = 1e-10  # per step, which keeps a thousand oscillations within about 1e-6
FINEST = 1e-12
MOST_STEPS = 3_000_000
ENDLESS = 1e150  # a state beyond which a run is given up as a runaway
_WINDOW = 1000  # steps between checks on the solver's headway
_MOST_KEPT = 20_000_000  # numbers, beyond which only the times asked for are kept
_DROWNED = 1e5  # times its own size, the size of the states that feed one
_HAIR = 1e-42
_BLOWN_UP = 1e9  # times its first size, at which a state that stops the solver has run away


class Runaway(SolverError):
    """The state passes every bound, so the run ends there."""


@dataclass(frozen=True)
class SolverStep:
    """The solver after one step.

    It runs in time scaled to (0, 1) and in states less an `origin`, so that neither units nor an
    offset matter.
    """

    solver: OdeSolver
    begin: float
    end: float
    origin: Array
    floors: Floors | None = None

    @property
    def time(self) -> float:
        share = float(self.solver.t)
        return self.end if share >= 1 else self.begin + share * (self.end - self.begin)

    @property
    def state(self) -> Array:
        return self._states(self.solver.y)

    def _states(self, y: Array) -> Array:
        return self.floors.states(y + self.origin) if self.floors else y + self.origin

    def path(self) -> Callable[[Array], Array]:
        """The states at times within this step, as rows. It stays valid as the solver moves on."""
        curve, span = self.solver.dense_output(), self.end - self.begin
        return lambda times: self._states(curve((times - self.begin) / span).T)


def longest_step(inputs: Sequence[Signal], begin: float, end: float) -> float:
    """A solver at rest lengthens its step until it could miss whole periods of a wave."""
    waves = [s for s in inputs if isinstance(s, Sine) and s.start < end and begin < s.steady_from]
    return min((0.1 / wave.frequency for wave in waves), default=np.inf)


def _within_a_turn(flow: Flow, time: float, x: Array) -> float:
    """An angle that turns steadily would allow any step, and its path could not be drawn."""
    if not flow.circle:
        return np.inf
    with np.errstate(all="ignore"):
        return float(1 / np.nan_to_num(np.abs(flow(time, x)[flow.circle.places])).max())


@dataclass(frozen=True, eq=False)
class _Interval:
    """A flow between two breakpoints, in the scaled time and shifted states of `SolverStep`."""

    flow: Flow
    begin: float
    end: float
    origin: Array
    size: Array
    floors: Floors | None
    tolerance: float
    longest: float

    def clock(self, share: float) -> float:
        span = self.end - self.begin
        margin = min(4 * np.spacing(self.end), span / 2)  # read the inputs on this side of each end
        return float(min(max(self.begin + share * span, self.begin + margin), self.end - margin))

    def yardsticks(self, y: Array, plain: Array) -> Array:
        return self.floors.yardsticks(y, plain) if self.floors else plain

    def launch(
        self, method: type[OdeSolver], share: float, y: Array, stop: float = 1.0
    ) -> OdeSolver:
        flow, origin, size, span = self.flow, self.origin, self.size, self.end - self.begin
        rule = partial(self.floors.rates, flow) if self.floors else flow
        slopes = partial(self.floors.jacobian, flow) if self.floors else flow.jacobian

        def jacobian(s: float, y: Array) -> Matrix:
            return span * slopes(self.clock(s), y + origin, size)

        # Radau is more accurate than it estimates, and large systems cannot afford the last digits.
        rtol = self.tolerance
        rtol = rtol if method is LSODA else max(rtol, min(1e-8, rtol * 100))
        # The rule still rounds the whole state, and the others iterate far below their tolerance.
        rounding = (1e-3 if method is LSODA else 1.0) * np.abs(origin)
        with np.errstate(all="ignore"):
            fastest = abs(jacobian(share, y)).sum(axis=1).max()
            if self.floors and not share:  # such a state may be fed far quicker than it decays
                own = rule(self.clock(0), y + origin) / self.yardsticks(y, size + np.inf)
                fastest = max(fastest, 1e3 * span * np.abs(own).max())
            return method(
                lambda s, y: span * rule(self.clock(s), y + origin),
                share,
                y,
                stop,
                rtol=rtol,
                atol=rtol * self.yardsticks(0 * y, size + rounding),
                jac=jacobian if flow.form or self.floors else None,
                max_step=self.longest / span,
                first_step=min(1e-3 / max(fastest, 1), stop - share, self.longest / span),
            )

    def is_crawling(self, solver: OdeSolver, checked: tuple[float, Array], before: Array) -> bool:
        """Whether the steps since `checked` show stiffness that the solver has not noticed."""
        to_go = _WINDOW * (1 - solver.t) / max(solver.t - checked[0], 1e-300)
        if to_go > 30 * MOST_STEPS and self.flow.dynamics.jumps:
            raise SolverError(
                f"The state chatters across a jump of sign or step at t = {self.clock(solver.t):g}; "
                "use tanh or unipolar with a high gain instead."
            )
        scale = self.yardsticks(solver.y, self.size + np.abs(solver.y + self.origin))
        moved, last = (np.abs((solver.y - y) / scale).max() for y in (checked[1], before))
        idle = moved <= 1e-5 or _WINDOW * last / 2 < moved < 0.1  # no move, or a straight line
        return bool(solver.t == checked[0] or (to_go > 10 * _WINDOW and idle))

    def regraded(self, share: float, x: Array) -> "_Interval":
        """A state is plain once the rounding of larger ones drowns its rate, as when its group has grown."""
        if not self.floors or RELATIVE not in self.floors.grades:
            return self
        with np.errstate(all="ignore"):
            slopes = abs(self.flow.jacobian(self.clock(share), x, self.size))
            is_drowned = slopes @ np.abs(x) > _DROWNED * np.abs(x) * slopes.sum(axis=1)
        if not (is_drowned := is_drowned & (self.floors.grades == RELATIVE)).any():
            return self
        return replace(self, floors=replace(self.floors, grades=self.floors.grades * ~is_drowned))

    def failure(self, share: float, y: Array) -> SolverError:
        flow, time, x = self.flow, self.clock(share), y + self.origin
        blown_up = np.abs(y / self.size).max() > _BLOWN_UP
        fault = fault_ahead(flow.form, time, x, self.size + np.abs(x))
        if fault and not blown_up and not fault.overflows:
            return outside_domain(flow, fault, f"t = {time:.6g}", x)
        if flow.form and flow.form.origins:  # with no pole ahead, such a speed is a blow-up
            blown_up |= np.abs(flow(time, x) / self.size).max() * (time - self.begin) > _BLOWN_UP
        remedy = (
            ""
            if flow.form
            else " List a rule's jumps in `edges`, and give random terms as `noise`."
        )
        return (Runaway if blown_up else SolverError)(
            f"The solver cannot pass t = {time:g}, where the largest state is "
            f"{np.abs(x).max():.3g}. The solution changes too fast or leaves the "
            f"rule's domain; shorten the run or check the model.{remedy}"
        )


def _fails(solver: OdeSolver) -> bool:
    """Take a step."""
    try:
        solver.step()
    except (ValueError, np.linalg.LinAlgError):
        if isinstance(solver, LSODA):
            raise  # from the user's rule; Radau's own come from a Jacobian that overflowed
        return True
    return bool(solver.status == "failed" or not np.abs(solver.y).max() < 1e200)


def grades_within(flow: Flow, x: Array, begin: float, end: float, size: Array) -> Array:
    shares = (1e-9, 0.9999, 0.53, 0.31, 0.77) if flow.inputs or not flow.form else (0.0,)
    return grades_of(flow.dynamics, (begin + share * (end - begin) for share in shares), x, size)


def _on_their_sides(flow: Flow, time: float, x: Array) -> Array:
    """A state that leaves zero downwards is put a hair below it, so that its sign is known."""
    if x.all() or flow.dynamics.is_network:
        return x
    with np.errstate(all="ignore"):
        ahead = np.where(x == 0, _HAIR * np.sign(flow(time, x)), x)
        return np.where((x == 0) & (flow.forgiving()(time, ahead) < 0), -_HAIR, x)


def _check_start(interval: _Interval, x: Array) -> None:
    flow, time = interval.flow, interval.clock(0)
    with np.errstate(all="ignore"):
        if not np.isfinite(flow(time, x)).all():
            fault = fault_at(flow.form, time, x) or "the rule gives NaN or infinity"
            raise outside_domain(flow, fault, f"t = {interval.begin:g}", x)


def _interval(
    flow: Flow,
    x: Array,
    span: tuple[float, float],
    size: Array,
    grades: Array,
    tolerance: float,
    longest: float,
) -> _Interval:
    floors = Floors(grades, np.where(x < 0, -1, 1) * size.clip(1e-30))
    return _Interval(
        flow,
        *span,
        origin=np.where((np.abs(x) > 100 * size) & (grades == PLAIN), x, 0.0),
        size=size,
        floors=floors if grades.any() else None,
        tolerance=tolerance,
        longest=min(longest, longest_step(flow.inputs, *span), _within_a_turn(flow, span[0], x)),
    )


def steps(
    flow: Flow,
    x: Array,
    begin: float,
    end: float,
    size: Array,
    *,
    tolerance: float = TOLERANCE,
    longest: float = np.inf,
    watch: BendWatch | None = None,
    grades: Array | None = None,
) -> Iterator[SolverStep]:
    """Step across an interval in which the inputs are smooth.

    LSODA switches between stiff and non-stiff methods by itself. BDF takes large sparse systems.
    Radau takes over when LSODA fails or, near a stiff equilibrium, never makes the switch, and
    hands back once the state is busy again. A step
    that passes over a unit's bend is taken again, to end where the bend shows. A form is watched
    for that unless another `watch` is given.
    """
    if grades is None:
        grades = grades_within(flow, seeded := _on_their_sides(flow, begin, x), begin, end, size)
        x = np.where(grades == PLAIN, x, seeded)
    interval = _interval(flow, x, (begin, end), size, grades, tolerance, longest)
    if watch is None and flow.form and needs_watching(flow.form):
        watch = BendWatch(flow.form, tolerance * size)
    _check_start(interval, x)
    origin = interval.origin
    first = (interval.floors.coordinates(x) if interval.floors else x) - origin
    solver = interval.launch(BDF if flow.dynamics.is_sparse else LSODA, 0.0, first)
    taken, checked = 0, (0.0, first)
    if watch:
        watch.start(begin, end, x)
    while solver.t < 1:
        share, state = solver.t, solver.y.copy()
        if solver.status == "finished":
            solver = interval.launch(type(solver), share, state)
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            failed, step = _fails(solver), SolverStep(solver, begin, end, origin, interval.floors)
            stop = None if failed or not watch else watch.stop(step.time, step.state, step.path)
        if stop is not None:
            solver = interval.launch(type(solver), share, state, (stop - begin) / (end - begin))
            continue
        taken += 1
        if failed and interval.floors and not flow.form:
            # A Python rule may begin to feed such a state at any time, and with a jump.
            state, interval = interval.floors.states(state), replace(interval, floors=None)
            solver = interval.launch(LSODA, share, state)
            continue
        if failed:
            if not isinstance(solver, LSODA):
                raise interval.failure(share, state)
            solver = interval.launch(Radau, share, state)
            continue
        crawling = False
        if taken % _WINDOW == 0:
            crawling = interval.is_crawling(solver, checked, state)
            checked = solver.t, solver.y.copy()
        yield step
        if taken % _WINDOW == 0 and solver.t < 1:
            before, interval = interval, interval.regraded(solver.t, step.state)
            if interval is not before:
                solver, crawling = interval.launch(type(solver), solver.t, solver.y), False
        if crawling and isinstance(solver, LSODA) and solver.t < 1:
            solver = interval.launch(Radau, solver.t, solver.y)
        elif taken % _WINDOW == 0 and not crawling and isinstance(solver, Radau) and solver.t < 1:
            solver = interval.launch(LSODA, solver.t, solver.y)


def run_breakpoints(flow: RealSystem, until: float) -> Array:
    """0, every breakpoint of an input before `until`, and `until`."""
    own = [time for time in flow.edges if 0 < time < until]
    return np.union1d(breakpoints_between(flow.inputs, 0.0, until), own)


def _recorded_run(
    flow: Flow, start: Array, wanted: Array, size: Array, *, most_steps: int, tolerance: float
) -> tuple[Array, Array]:
    until = wanted[-1]
    may_hide_events = not flow.form or any(isinstance(source, Clock) for source in flow.inputs)
    longest = until / PYTHON_READINGS if may_hide_events else np.inf
    times, states = [wanted[:1]], [start[None]]
    x, passed, breakpoints = start, 1, run_breakpoints(flow, until)
    pace = Pace(start, size, breakpoints, most_steps)
    with suppress(Runaway):
        for begin, end in pairwise(breakpoints):
            for step in steps(flow, x, begin, end, size, tolerance=tolerance, longest=longest):
                now, x = step.time, step.state
                pace.step(now, x)
                reached = int(wanted.searchsorted(now, side="right"))
                if reached > passed:
                    times.append(wanted[passed:reached])
                    states.append(step.path()(wanted[passed:reached]))
                    passed = reached
                if now > times[-1][-1] and pace.taken * flow.size < _MOST_KEPT:
                    times.append(np.array([now]))
                    states.append(x[None])
                if np.abs(x).max() > ENDLESS:
                    raise Runaway
                if pace.taken % 100 == 0:
                    progress.get()("Integrating", now / until)
    lost = np.full((len(wanted) - passed, flow.size), np.nan)
    return np.concatenate([*times, wanted[passed:]]), np.concatenate([*states, lost])


def _least_size(flow: Flow, times: Array, states: Array, until: float) -> Array:
    """The size below which a state's tolerance would drown in the rounding of its own equation."""
    with np.errstate(all="ignore"):
        coupling = abs(flow.jacobian(times[-1], states[-1], np.abs(states).max(axis=0) + 1e-9))
        terms = coupling @ np.abs(states).max(axis=0)
        if form := flow.form:
            u = form.inputs_at(times)
            sizes = np.abs(states), np.abs(form.units(states, u)[1]), np.abs(u)
            terms = form.rate.magnitudes()(*sizes).max(axis=0)
        return np.asarray(1e-4 * np.nan_to_num(terms / np.fmax(coupling.diagonal(), 1 / until)))


def _first_size(flow: Flow, start: Array, until: float) -> Array:
    """A first guess at how large the states are: the start, or the push that it receives."""
    breakpoints = run_breakpoints(flow, until)
    between = (breakpoints[:-1] + 0.382 * np.diff(breakpoints))[:: len(breakpoints) // 20 + 1]
    times = np.array([*between, 0.618 * until, 0.0])
    with np.errstate(all="ignore"):
        rates = np.abs([flow(time, start) for time in times]).max(axis=0)
        leak = np.abs(flow.jacobian(0.0, start, np.abs(start) + 1e-9).diagonal())
        push = float(np.nan_to_num(rates / np.fmax(leak, 1 / until), posinf=0).max())
    given = float(np.abs(start).max())
    size = np.full(flow.size, max(given, 1e-6 * push) if given else push or 1.0)
    if flow.network and flow.size <= SMALL:
        size = np.minimum(size, bend_scales(flow)[1])
    size[flow.circle.places] = np.minimum(size[flow.circle.places], np.pi)
    least = _least_size(flow, times, np.tile(start, (len(times), 1)), until)
    return np.asarray(np.maximum(size, least))


def refined_run(
    flow: Flow, start: Array, until: float, run: Callable[[Array], tuple[Array, Array]]
) -> tuple[Array, Array]:
    """The times and states of `run`, which takes the size that each state's tolerance follows.

    If a state turns out to move far less than was guessed, the run is repeated with a tolerance to
    match, but not below the rounding noise of the terms in that state's equation.
    """
    size = _first_size(flow, start, until)
    times, states = run(size)
    if np.isnan(states[-1]).any():
        return times, states
    peak, some = np.abs(states).max(axis=0), slice(None, None, len(times) // 200 + 1)
    moved = np.where((moved := np.ptp(states, axis=0)) > 1e-8 * peak, moved, peak)
    if flow.dynamics.is_sparse:
        needed = np.full(flow.size, moved.max())
    else:
        least = _least_size(flow, times[some], states[some], until)
        needed = np.maximum(moved, least).clip(1e-12 * moved.max())
    if np.any((moved > 0) & (needed < 1e-2 * size)):
        return run(np.minimum(needed, size))
    return times, states


def integrate(
    flow: Flow,
    start: Array,
    wanted: Array,
    most_steps: int = MOST_STEPS,
    tolerance: float = TOLERANCE,
) -> tuple[Array, Array]:
    """Times and states at `wanted`, which rises from 0, and at the solver's own steps.

    Once a state has run away, the rest are NaN.
    """
    if flow.size == 0 or len(wanted) == 1:
        return wanted, np.tile(start, (len(wanted), 1))
    return refined_run(
        flow,
        start,
        wanted[-1],
        lambda size: _recorded_run(
            flow, start, wanted, size, most_steps=most_steps, tolerance=tolerance
        ),
    )
