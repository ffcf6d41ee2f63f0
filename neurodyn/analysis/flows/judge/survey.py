"""Follow many starts of a flow or map until each one's fate is known.

The work goes in rounds of growing length. After each, the slow states are polished into points of
rest and some of the others are tried for a cycle. A start is assigned only once it is inside the
region that a confirmed attractor is known to hold.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from neurodyn.analysis.attractors import FIXED_POINT, Outcome
from neurodyn.analysis.flows.limit_sets import (
    aperiodic,
    continua,
    cycles,
    fixed_points,
    trapping_regions,
)
from neurodyn.analysis.flows.limit_sets.invariant_sets import ON_SET, InvariantSet, on_jumps
from neurodyn.core.checks import Array
from neurodyn.core.results import time_unit
from neurodyn.core.state_text import state_text
from neurodyn.core.wording import measured
from neurodyn.solvers import newton, stability
from neurodyn.solvers.batch import (
    ARRIVED,
    CAUGHT,
    ESCAPED,
    FAILED,
    OUT_OF_STEPS,
    RESTING,
    BatchSolver,
)

PATIENCE = 10_000  # slowest time constants before a start is undecided
_EXTENSION = 64  # times longer still, while an attractor is known to be that slow
_SLOW = 0.02  # speed, in scales per time constant, from which Newton's method is tried
_FARTHEST = 1e80
_SCOUTS = 128  # starts sent ahead, roughly, to find boxes in which the others can stop
_MOST_TRAPS = 64  # such boxes, each of which is tested after every step
_SCREENED = 32  # trajectories recorded at a time in the search for cycles


@dataclass(frozen=True)
class Effort:
    """How far a survey goes before it calls a start undecided. No verdict needs less evidence."""

    steps: int = 2_000_000  # in one round
    cycles: bool = True
    aperiodic: bool = True
    doublings: int = 5  # of a delay line
    from_rest: bool = False  # whether the starts have most likely arrived, and are examined first
    stops_at_saddles: bool = True  # whether coming within error of one ends a start


THOROUGH = Effort()


class Survey:
    """`sets` grows by what is found, so surveys that are given the same list share their labels."""

    def __init__(
        self,
        solver: BatchSolver,
        starts: Array,
        tolerance: float,
        sets: list[InvariantSet] | None = None,
        effort: Effort = THOROUGH,
    ) -> None:
        self.solver, self.starts, self.tolerance = solver, starts, tolerance
        self.sets, self.effort = [] if sets is None else sets, effort
        self.until: float | None = None
        self.ended_on = np.full(len(starts), -1)  # the unstable set of each boundary start
        self.labels = np.full(len(starts), Outcome.UNDECIDED.value)
        self.times = np.zeros(len(starts))  # how long each start was followed
        self.stiff = np.zeros(len(starts), dtype=bool)  # from the outset
        self.reasons: Counter[str] = Counter()
        self.batch = solver.launch(starts)
        self._balance = trapping_regions.balance_of(solver)
        self.open = np.arange(len(starts))  # the starts that the batch still holds
        self._lingering = np.full(len(starts), -1)  # the non-attracting set each was last seen on

    def again(
        self, starts: Array, tolerance: float | None = None, effort: Effort | None = None
    ) -> "Survey":
        """The same survey of other starts."""
        other = Survey(
            self.solver, starts, tolerance or self.tolerance, self.sets, effort or self.effort
        )
        other.run(self.until)
        return other

    def run(self, until: float | None) -> None:
        self.until, slow = until, self.solver.scales.slow
        horizon = until or PATIENCE * slow
        self._scout()
        if self.effort.from_rest:
            self._find_points(1)
        for number, length in enumerate(self._round_lengths()):
            if not len(self.batch):
                return
            left = horizon - self.batch.time
            if left.max() <= 1e-9 * horizon:
                if (
                    until
                    or horizon >= _EXTENSION * PATIENCE * slow
                    or not self._hopeful(horizon, "stable", "unstable")
                ):
                    break
                horizon *= 4
                left = horizon - self.batch.time
            began = self.batch.time
            # Early rounds let a slow trajectory stop, since it has most likely arrived.
            rest = (1e-2, 2e-5, 2e-7, 0.0)[min(number, 3)] if left.min() > length else 0.0
            # Errors must stay far below the speed that counts as rest. They also pile up near a
            # weak attractor, and only those need the late rounds.
            tolerance = min(self.tolerance, rest / 2000 if rest else 1e-8 if number < 7 else 1e-10)
            # A short first allowance lets an oscillation be found early, however fast it is.
            steps = min(2000 * 3 ** min(number, 20), self.solver.most_steps)
            stretch = np.clip(left, 1e-9 * horizon, length)
            owners, traps = self._traps()
            self.solver.advance(self.batch, stretch, tolerance, rest=rest, steps=steps, traps=traps)
            self.stiff[self.open] |= self.batch.stiff & (number < 2)
            self._elapsed = np.zeros(len(self.labels))
            self._elapsed[self.open] = self.batch.time - began
            caught = self.batch.status >= CAUGHT
            self._end_on(caught, owners[self.batch.status[caught] - CAUGHT])
            self._judge(number, last=left.max() <= length)
            if steps == self.solver.most_steps:
                self._give_up_on_the_fast()
        if len(self.batch) and not until:
            self._let_drift()
        self._give_up(np.ones(len(self.batch), dtype=bool), None)

    def _let_drift(self) -> None:
        """A state that runs off at a steady speed takes ever longer steps, so a few take it all the way."""
        if self.solver.is_flow:
            ahead = self.batch[np.ones(len(self.batch), dtype=bool)]
            steps = 1000 if self.solver.system.form else 300
            self.solver.advance(ahead, 1e20 * self.solver.scales.slow, 1e-6, steps=steps)
            self._close(ahead.status == ESCAPED, Outcome.DIVERGED)

    def _close_the_escaped(self) -> None:
        """A long chain of amplifiers can carry a state far out and back, so stable ones go further."""
        solver, escaped = self.solver, self.batch.status == ESCAPED
        system, states = solver.system, self.batch.states[escaped][:3]
        if system.form and solver.escape < _FARTHEST and np.isfinite(states).all():
            rates = [
                newton.growth_rates(system, stability.spectrum(system, x, x))[0] for x in states
            ]
            if min(rates, default=0) < -1e-6 / solver.scales.slow:
                self.solver = replace(solver, escape=_FARTHEST)
                return
        self._close(escaped, Outcome.DIVERGED)

    def _traps(self) -> tuple[Array, Array]:
        """Sets, and the boxes in which a start is known at once to end on them.

        A start that comes to an unstable point must stop there, or error would throw it off again.
        """
        traps = [(k, one.trap) for k, one in enumerate(self.sets) if one.trap is not None]
        for k, one in enumerate(self.sets if self.solver.is_flow else ()):
            if len(traps) < _MOST_TRAPS and self._came_from_afar(one).all():
                sides = ON_SET * self.solver.scales.at(one.states[0]) / one.states.size**0.5
                traps.append((k, np.array([one.states[0], sides])))
        del traps[_MOST_TRAPS:]
        return np.array([label for label, _ in traps], int), np.array([box for _, box in traps])

    def _scout(self) -> None:
        """Only attractors are taken from the scouts, so their accuracy decides nothing."""
        if self._balance and len(self.starts) >= 4 * _SCOUTS:
            scouts = self.solver.launch(
                self.starts[np.linspace(0, len(self.starts) - 1, _SCOUTS, dtype=int)]
            )
            slow = self.solver.scales.slow
            task = "Scouting" if self.solver.system.size >= 50 else ""
            self.solver.advance(scouts, 20 * slow, 1e-4, rest=_SLOW, steps=200, task=task)
            self.sets += self._new_trapped_points(scouts.states[scouts.status == RESTING])

    def _new_trapped_points(self, states: Array) -> list[InvariantSet]:
        if not (self._balance and len(states)):
            return []
        found = fixed_points.proven_near(self.solver, self._balance, states)
        points = np.array([one.states[0] for one in found]).reshape(-1, states.shape[1])
        known = np.zeros(len(found), dtype=bool)
        for one in self.sets:
            known |= one.holds(points)
        return [one for one, old in zip(found, known, strict=True) if not old]

    def _round_lengths(self) -> Iterator[float]:
        length = 40 * self.solver.scales.slow
        while True:
            yield length
            length = min(2.5 * length, PATIENCE * self.solver.scales.slow)

    def _hopeful(self, horizon: float, *stabilities: str) -> bool:
        """Whether some set draws or repels so weakly that the time so far was too short for it."""
        return any(
            0 < abs(s.growth) * horizon < 30 for s in self.sets if s.stability in stabilities
        )

    def _judge(self, number: int, last: bool) -> None:
        if not len(self.batch):
            return
        self._close_the_escaped()
        self._give_up(
            self.batch.status == FAILED,
            "the rule gave NaN or an error, or the solver failed; simulate one.",
        )
        seen_on, self._lingering = self._lingering, np.full(len(self.labels), -1)
        for index in range(len(self.sets)):
            self._claim(index)
        for search in (
            self._find_trapped_points,
            partial(self._find_points, 2000 if last else 8 + 4 * number),
        ):
            # The last few of the first round are mostly passing a saddle, and will leave it unaided.
            if number or last or len(self.batch) > min(32, len(self.labels) / 100):
                search()
        moving = np.any(self.batch.status == OUT_OF_STEPS) or self._mostly_moving()
        if self.effort.cycles and (number or last or moving):
            self._find_cycles(512 << min(number, 4), 16 if last else 1, 12 if last else 3)
        # Starts that are still closing in on a weak attractor would only be tried in vain.
        due = number in (2, 4, 6) and not self._hopeful(self.batch.time.max(initial=0), "stable")
        if self.effort.aperiodic and (due or last):
            self._find_aperiodic()

        # A start that stays on an unstable set for longer than rounding noise needs to grow to
        # full size lies on that set's stable manifold.
        on = self._lingering[self.open]
        growth = np.array([s.growth * (s.stability == "unstable") for s in self.sets] + [0.0])
        stayed = (on == seen_on[self.open]) & (growth[on] * self._elapsed[self.open] > 20)
        stayed[stayed] = self._stay(self.batch.states[stayed], on[stayed], growth)
        done = stayed | self._ran_into_a_saddle()
        self._end_on(done, on[done])

    def _stay(self, states: Array, on: Array, growth: Array) -> Array:
        """Whether these states stay on their unstable sets, and were not just seen passing twice."""
        staying = np.ones(len(states), dtype=bool)
        for index in np.unique(on) if not self.solver.is_flow else ():
            own = np.flatnonzero(on == index)
            for _ in range(20):
                states[own] = self.solver.ends(states[own], 8 / growth[index], 1e-8)
                staying[own] &= self.sets[index].holds(np.nan_to_num(states[own], nan=1e300))
        return staying

    def _give_up_on_the_fast(self) -> None:
        form = self.solver.system.form
        self._give_up(
            self.batch.status == OUT_OF_STEPS,
            "the state chatters on a jump of sign or step; use a steep smooth activation."
            if form and form.jumps
            else "out of steps; the motion is far faster than the slowest time constant.",
        )

    def _ran_into_a_saddle(self) -> Array:
        """Starts that came from afar to an unstable point, where error would pick their side."""
        on, arrived = self._lingering[self.open], np.zeros(len(self.batch), dtype=bool)
        for index in np.unique(on[on >= 0]) if self.solver.is_flow else ():
            arrived |= (on == index) & self._came_from_afar(self.sets[index])
        return arrived

    def _came_from_afar(self, found: InvariantSet) -> Array:
        """Whether each open start began away from this set, if that is an unstable point."""
        if (found.kind, found.stability) != (
            FIXED_POINT,
            "unstable",
        ) or not self.effort.stops_at_saddles:
            return np.zeros(1, dtype=bool)
        way = (self.starts[self.open] - found.states) / self.solver.scales.at(found.states)
        return np.asarray(np.linalg.norm(way, axis=1) > 2 * ON_SET)

    def _mostly_moving(self) -> bool:
        return len(self.batch) > len(self.labels) / 10

    def _close(self, done: Array, label: int | Array) -> None:
        if done.any():
            self.labels[self.open[done]] = label
            self.times[self.open[done]] = self.batch.time[done]
            self.batch, self.open = self.batch[~done], self.open[~done]

    def _end_on(self, done: Array, indices: Array) -> None:
        unstable = np.array([one.stability != "stable" for one in self.sets], dtype=bool)
        if unstable.any():
            self.ended_on[self.open[done]] = indices
            indices = np.where(unstable[indices], Outcome.BOUNDARY, indices)
        self._close(done, indices)

    def _give_up(self, done: Array, reason: str | None) -> None:
        if not done.any():
            return
        if reason:
            self.reasons[reason] += int(done.sum())
        else:
            self._explain()
        self._close(done, Outcome.UNDECIDED)

    def _explain(self) -> None:
        """Say what the starts that outlasted the last round were doing."""
        system, scales, states = self.solver.system, self.solver.scales, self.batch.states
        followed = measured(self.batch.time.min(), time_unit(system))
        marginal = [s for s in self.sets if s.stability == "marginal"]
        on = np.array([s.kind if s.stability == "marginal" else -1 for s in self.sets] + [-1])
        kinds = on[self._lingering[self.open]]
        points = [s for s in marginal if s.kind == FIXED_POINT]
        resting = (kinds == FIXED_POINT) | (bool(points) & (self._speeds(states) < 1e-4))
        circling = (kinds > FIXED_POINT) & ~resting
        if resting.any():
            place = state_text(system, points[0].states[0], 1e3 * scales.size)
            why = f"at or near an equilibrium that its eigenvalues do not decide, such as {place}. "
            jumps = system.form and system.form.jumps
            why += "It lies on a threshold; add a bias." if jumps else "Change the gain slightly."
            if on_jumps(self.solver, points[0].states):
                why = f"at or near {place}, where the rule jumps; move its wrap or threshold aside."
            self.reasons[why] += int(resting.sum())
        if circling.any():
            why = "on periodic orbits that neither attract nor repel their neighbours."
            if any(on_jumps(self.solver, one.states) for one in marginal):
                why = "on orbits through a jump of the rule; move its wrap or threshold aside."
            self.reasons[why] += int(circling.sum())
        if moving := int(np.sum(~resting & ~circling)):
            why = (
                f"still moving after {followed}, on no cycle, torus or chaotic attractor that "
                "could be confirmed; raise `until`."
            )
            self.reasons[why] += moving

    def _speeds(self, states: Array) -> Array:
        scales = self.solver.scales
        with np.errstate(all="ignore"):
            moves = newton.motion(self.solver.system, states) / scales.at(states)
        return np.asarray(np.linalg.norm(moves, axis=1) * scales.slow)

    def _claim(self, index: int) -> None:
        held = self.sets[index].holds(self.batch.states)
        if self.sets[index].stability == "stable":
            self._close(held, index)
        else:
            self._lingering[self.open[held]] = index

    def _add(self, found: InvariantSet) -> None:
        self.sets.append(found)
        self._claim(len(self.sets) - 1)

    def _is_known(self, state: Array) -> bool:
        return any(known.holds(state[None])[0] for known in self.sets)

    def _unexplained(self) -> Array:
        return np.asarray(self._lingering[self.open] < 0)

    def _find_trapped_points(self) -> None:
        while found := self._new_trapped_points(
            self.batch.states[(self.batch.status == RESTING) & self._unexplained()][:1024]
        ):
            for one in found:
                self._add(one)

    def _find_points(self, failures: int) -> None:
        """Polish the slowest states first. Each failure also excuses the states around it."""
        if not len(self.batch):
            return
        scales, system = self.solver.scales, self.solver.system
        speed = np.full(len(self.labels), np.inf)
        stopped = self.batch.status == RESTING
        speed[self.open] = _SLOW / 2
        speed[self.open[~stopped]] = self._speeds(self.batch.states[~stopped])
        # In a stiff system a state can be settled while its fast variables still look quick.
        speed[self.open] = np.where(
            self.batch.stiff, speed[self.open].clip(max=_SLOW), speed[self.open]
        )
        speed[self.open[np.argmin(speed[self.open])]] = 0.0
        while failures and len(self.batch):
            waiting = np.where(self._unexplained(), speed[self.open], np.inf)
            best = int(np.argmin(waiting))
            if not waiting[best] <= _SLOW:
                return
            start, x = self.open[best], self.batch.states[best]
            point = newton.polish(system, x, scales.at(x))
            if point is not None and not self._is_known(point):
                found = fixed_points.examine(self.solver, point)
                self._add(
                    (
                        continua.examine(self.solver, point)
                        if found.stability == "marginal"
                        else None
                    )
                    or found
                )
                if self.sets[-1].stability == "stable" and self.labels[start] >= 0:
                    continue
                failures += self.sets[-1].stability == "stable"
            failures -= 1
            near = np.linalg.norm((self.batch.states - x) / scales.at(x), axis=1) < 0.02
            speed[self.open[near]] = np.inf

    def _find_aperiodic(self) -> None:
        tried, failures = np.zeros(len(self.labels), dtype=bool), 2
        while failures and len(self.batch):
            # Chaos is dense with unstable cycles, so being near one explains nothing.
            neutral = np.array([one.stability == "marginal" for one in self.sets] + [False])
            moving = ~neutral[self._lingering[self.open]] & (self._speeds(self.batch.states) > 1e-4)
            waiting = np.flatnonzero(moving & ~tried[self.open])
            if not len(waiting):
                return
            waiting = np.roll(waiting, len(waiting) // 2 * (2 - failures))
            tried[self.open[waiting[:_SCREENED]]] = True
            # A member of a known set may have been in a corner of it that its sample missed.
            later, steps = self.batch[waiting[:_SCREENED]], min(20_000, self.solver.most_steps)
            self.solver.advance(later, 200 * self.solver.scales.slow, 1e-7, steps=steps)
            new = np.isin(later.status, (ARRIVED, OUT_OF_STEPS))
            for known in (one for one in self.sets if one.stability != "unstable"):
                new[new] = ~known.holds(later.states[new])
            if not new.any():
                failures -= 1
                continue
            first = np.argmax(new)
            tried[self.open[waiting[first + 1 : _SCREENED]]] = False
            found = aperiodic.examine(
                self.solver, np.vstack([later.states[first], self.batch.states[waiting[:200]]])
            )
            if found and not any(
                known.holds(found.states[::200]).any()
                for known in self.sets
                if known.stability == "stable"
            ):
                self._add(found)
            else:
                failures -= 1

    def _find_cycles(self, steps: int, batches: int, failures: int) -> None:
        """Record some trajectories further on, and try to close the ones that nearly return."""
        solver = self.solver
        steps *= 4 if self.batch.stiff.any() else 1  # the implicit method needs more for a lap
        steps = min(steps, max(256, 2**24 // (_SCREENED * solver.system.size)))
        tried = np.zeros(len(self.labels), dtype=bool)
        # A fixed shuffle spreads the tries over the whole set of starts.
        turn = np.random.default_rng(steps + batches).permutation(len(self.labels))
        screened = _SCREENED if solver.system.form else 2
        while batches and failures:
            waiting = np.flatnonzero(self._unexplained() & ~tried[self.open])
            if not len(waiting):
                return
            chosen = waiting[np.argsort(turn[self.open[waiting]])[:screened]]
            starts, scouts = self.open[chosen], self.batch[chosen]
            tried[starts] = True
            span = max(scouts.time.max(), 100 * solver.scales.slow) if solver.is_flow else steps
            paths = solver.advance(
                scouts, span, 1e-8, steps=steps, record=True, task="Seeking cycles"
            )
            returns = [cycles.near_return(solver, *path) for path in zip(*paths, strict=True)]
            guesses = [(r.gap, i, r) for i, r in enumerate(returns) if r]
            batches -= 1
            for _, i, guess in sorted(guesses):
                settled = self.labels[starts[i]] >= 0 or self._lingering[starts[i]] >= 0
                if settled or not failures or self._is_known(scouts.states[i]):
                    continue
                found = cycles.close(solver, guess)
                # A map's cycles that share any point are one, as on either side of a wrap.
                shared = found.states[: 1 if solver.is_flow else 64] if found else ()
                if found and not any(map(self._is_known, shared)):
                    self._add(found)
                    if found.stability == "stable":
                        batches += 1
                        continue
                failures -= 1
