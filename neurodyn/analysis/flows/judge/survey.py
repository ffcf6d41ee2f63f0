"""Follow many starts of a flow or map until each one's fate is known.

The work goes in rounds of growing length. After each, the slow states are polished into points of
rest and some of the others are tried for a cycle. A start is assigned only once it is inside the
region that a confirmed attractor is known to hold.
"""

from dataclasses import replace
from itertools import islice

import numpy as np

from neurodyn.analysis.attractors import FIXED_POINT, Outcome
from neurodyn.analysis.flows.judge import searches
from neurodyn.analysis.flows.judge.explanations import FAILURE, blown_up, why_failed, why_open
from neurodyn.analysis.flows.judge.ledger import Ledger
from neurodyn.analysis.flows.judge.rounds import HORIZON, THOROUGH, Effort, Round, rounds
from neurodyn.analysis.flows.limit_sets import (
    ellipsoids,
    trapping_regions,
)
from neurodyn.analysis.flows.limit_sets.invariant_sets import ON_SET, InvariantSet
from neurodyn.core.checks import Array
from neurodyn.solvers import stability
from neurodyn.solvers.batch import (
    CAUGHT,
    ESCAPED,
    FAILED,
    OUT_OF_STEPS,
    RESTING,
    BatchSolver,
)

_EXTENSION = 64  # times longer still, while a known set is that slow
_CREEPING_EXTENSION = 4**8  # the same while all runs are nearly still, and so cost few steps
_EXTENSION_STEP = 4  # the factor by which the horizon grows each time
_E_FOLDS = 30  # of a set's own growth or decay, after which it has had time to act
_ROUNDING_GROWN = 20  # e-folds on an unstable set, in which rounding noise would grow to full size
# Further looks at a map's state, lest it was just passing. They outlast a return from the least float.
_LOOKS, _LOOK_E_FOLDS = 100, 8
_LOOK_TOLERANCE = 1e-8
_TIME_ROUNDING = 1e-9  # of the horizon
_EARLY_ROUNDS = 2  # in which a run that turns stiff counts as stiff from its start
_STRAGGLERS, _STRAGGLING_SHARE = 32, 0.01  # so few starts may be left to pass their saddle unaided
_MOVING_SHARE = 0.1  # of the starts still open after the first round, which suggests a cycle
_MOST_TRAPS = 64  # trapping regions, each of which is tested after every step
_FARTHEST = 1e80  # reaches, at which even a run that seems to contract has diverged
_ESCAPES_TESTED = 3  # for contraction
_CONTRACTING = 1e-6  # decay per time constant

# Scouts are sent ahead, roughly, to find trapping regions in which the other starts can stop.
_SCOUTS = 128
_SCOUTED_FROM = 4 * _SCOUTS  # starts, from which that pays
_SCOUTING_LENGTH, _SCOUTING_STEPS, _SCOUTING_TOLERANCE = 20, 200, 1e-4
_SCOUTING_EQUATIONS = 200  # time constants, which show the turning of a focus and not its decay
_THREADED_SCOUTING = 50  # states, below which it is over before threads have started

# A state that runs off at a steady speed takes ever longer steps, so a few take it all the way.
_DRIFT_LENGTH, _DRIFT_TOLERANCE = 1e20, 1e-6
_DRIFT_STEPS, _DRIFT_STEPS_IN_PYTHON = 1000, 300


class Survey(Ledger):
    """After `run`, `labels` index `sets` or are an `Outcome`."""

    def __init__(
        self,
        solver: BatchSolver,
        starts: Array,
        tolerance: float,
        sets: list[InvariantSet] | None = None,
        effort: Effort = THOROUGH,
    ) -> None:
        super().__init__(solver, starts, [] if sets is None else sets)
        self.tolerance, self.effort = tolerance, effort
        self.until: float | None = None
        self.stiff = np.zeros(len(starts), dtype=bool)  # from the outset
        self._balance = trapping_regions.balance_of(solver)
        self._elapsed = np.zeros(len(starts))  # in the latest round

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
        horizon, creeping = until or HORIZON * slow, False
        self._scout()
        if self.effort.from_rest:
            searches.find_points(self, failures=1)
        for number, round in enumerate(islice(rounds(), self.effort.rounds)):
            if not len(self.batch):
                return
            if horizon - self.batch.time.min() <= _TIME_ROUNDING * horizon:
                creeping = bool(np.all(self.solver.speeds(self.batch.states) < searches.STILL))
                most = _CREEPING_EXTENSION if creeping else _EXTENSION
                exhausted = until or horizon >= most * HORIZON * slow
                if exhausted or not self._hopeful(horizon, "stable", "unstable"):
                    break
                horizon *= _EXTENSION_STEP
            if horizon > HORIZON * slow and creeping:  # its steps are as long as it likes
                round = replace(round, length=horizon / slow)
            self._play(round, number, horizon)
        if not (until or self.effort.rounds):
            self._let_drift()
        if len(self.batch):
            self.reasons += why_open(self)
            self.close(np.ones(len(self.batch), dtype=bool), Outcome.UNDECIDED)

    def _play(self, round: Round, number: int, horizon: float) -> None:
        """Follow the open starts through one round, and close those whose end is then known."""
        began, length = self.batch.time, round.length * self.solver.scales.slow
        left = horizon - began
        if left.min() <= length:  # a run that stopped now would get no second chance
            round = replace(round, rest=0.0)
        steps = min(round.steps, self.solver.most_steps)
        owners, traps = self._traps()
        self.solver.advance(
            self.batch,
            np.clip(left, _TIME_ROUNDING * horizon, length),
            min(self.tolerance, round.tolerance),
            rest=round.rest,
            steps=steps,
            traps=traps,
        )
        if number < _EARLY_ROUNDS:
            self.stiff[self.open] |= self.batch.stiff
        self._elapsed[self.open] = self.batch.time - began
        caught = self.batch.status >= CAUGHT
        self.end_on(caught, owners[self.batch.status[caught] - CAUGHT])
        if len(self.batch):
            self._close_the_lost()
            seen_on, self.lingering = self.lingering, np.full(len(self.labels), -1)
            for index in range(len(self.sets)):
                self.claim(index)
            self._search(round, first=number == 0, last=left.max() <= length)
            self._close_on_unstable_sets(seen_on)
        if steps == self.solver.most_steps:
            self._give_up_on_the_fast()

    def _search(self, round: Round, first: bool, last: bool) -> None:
        round, routine = round.as_last() if last else round, last or not first
        stragglers = min(_STRAGGLERS, _STRAGGLING_SHARE * len(self.labels))
        if self._balance and (routine or len(self.batch) > stragglers):
            searches.find_trapped_points(self, self._balance)
        if routine or len(self.batch) > stragglers:
            searches.find_points(self, round.point_failures)
        moving = np.any(self.batch.status == OUT_OF_STEPS)
        moving |= len(self.batch) > _MOVING_SHARE * len(self.labels)
        if self.effort.cycles and (routine or moving):
            searches.find_cycles(self, round)
        # Starts that are still closing in on a weak attractor would only be tried in vain.
        closing_in = not last and self._hopeful(self.batch.time.max(initial=0), "stable")
        if self.effort.aperiodic and round.aperiodic and not closing_in:
            searches.find_aperiodic(self)

    def _scout(self) -> None:
        """Only attractors are taken from the scouts, so their accuracy decides nothing."""
        if len(self.starts) < _SCOUTED_FROM:
            return
        chosen = np.linspace(0, len(self.starts) - 1, _SCOUTS, dtype=int)
        if not self._balance:
            self._scout_equations(self.starts[chosen])
            return
        scouts = self.solver.launch(self.starts[chosen])
        self.solver.advance(
            scouts,
            _SCOUTING_LENGTH * self.solver.scales.slow,
            _SCOUTING_TOLERANCE,
            rest=searches.SLOW,
            steps=_SCOUTING_STEPS,
            task="Scouting" if self.solver.system.size >= _THREADED_SCOUTING else "",
        )
        resting = scouts.states[scouts.status == RESTING]
        self.sets += searches.new_trapped_points(self, self._balance, resting)

    def _scout_equations(self, starts: Array) -> None:
        if self.solver.system.network or not ellipsoids.supports(self.solver):
            return
        scouts = Ledger(self.solver, starts, list(self.sets))
        length = _SCOUTING_EQUATIONS * self.solver.scales.slow
        self.solver.advance(
            scouts.batch,
            length,
            _SCOUTING_TOLERANCE,
            rest=searches.SLOW / 4,
            steps=_SCOUTING_STEPS,
            task="",
        )
        scouts.close(scouts.batch.status != RESTING, Outcome.UNDECIDED)
        searches.find_points(scouts, failures=2)
        stable = (
            one
            for one in scouts.sets[len(self.sets) :]
            if (one.kind, one.stability) == (FIXED_POINT, "stable")
        )
        self.sets += [ellipsoids.with_trap(self.solver, one) for one in stable]

    def _traps(self) -> tuple[Array, Array]:
        """Sets, and the regions in which a start is known at once to end on them.

        A start that comes to an unstable point must stop there, or error would throw it off again.
        """
        traps = [(k, one.trap) for k, one in enumerate(self.sets) if one.trap is not None]
        for k, one in enumerate(self.sets if self.solver.is_flow else ()):
            if len(traps) < _MOST_TRAPS and self._came_from_afar(one).all():
                sides = ON_SET * self.solver.scales.at(one.states[0]) / np.sqrt(one.states.size)
                traps.append((k, np.array([one.states[0], sides])))
        del traps[_MOST_TRAPS:]
        return np.array([label for label, _ in traps], int), np.array([trap for _, trap in traps])

    def _hopeful(self, horizon: float, *stabilities: str) -> bool:
        """Whether some set draws or repels so weakly that the time so far was too short for it."""
        rates = (abs(one.growth) for one in self.sets if one.stability in stabilities)
        return any(0 < rate * horizon < _E_FOLDS for rate in rates)

    def _may_come_back(self, escaped: Array) -> bool:
        """A long chain of amplifiers can carry a state far out, where it still contracts."""
        system, states = self.solver.system, escaped[:_ESCAPES_TESTED]
        if not system.network or self.solver.escape >= _FARTHEST or not np.isfinite(states).all():
            return False
        rates = [system.growth_rates(stability.spectrum(system, x, x))[0] for x in states]
        return bool(min(rates, default=0) < -_CONTRACTING / self.solver.scales.slow)

    def _close_the_lost(self) -> None:
        escaped = self.batch.status == ESCAPED
        if self._may_come_back(self.batch.states[escaped]):
            self.solver = replace(self.solver, escape=_FARTHEST)
        else:
            self.close(escaped, Outcome.DIVERGED)
        if (failed := self.batch.status == FAILED).any():
            self.close(blown_up(self.solver, self.batch.states, failed), Outcome.DIVERGED)
        if (failed := self.batch.status == FAILED).any():
            first = next((why for why in self.reasons if why.startswith(FAILURE)), "")
            self.give_up(failed, first or why_failed(self.solver, self.batch.states[failed][0]))

    def _close_on_unstable_sets(self, seen_on: Array) -> None:
        """A start that outstays the growth of rounding noise lies on its set's stable manifold."""
        on = self.lingering[self.open]
        growth = np.array(
            [s.growth if s.stability == "unstable" else 0.0 for s in self.sets] + [0.0]
        )
        done = (on == seen_on[self.open]) & (
            growth[on] * self._elapsed[self.open] > _ROUNDING_GROWN
        )
        if self.solver.is_flow:
            done &= self.effort.stops_at_saddles
            for index in np.unique(on[on >= 0]):
                done |= (on == index) & self._came_from_afar(self.sets[index])
        else:
            done[done] = self._stay(self.batch.states[done], on[done], growth)
        self.end_on(done, on[done])

    def _stay(self, states: Array, on: Array, growth: Array) -> Array:
        """Whether these states of a map stay on their unstable sets."""
        staying = np.ones(len(states), dtype=bool)
        for index in np.unique(on):
            own, pause = np.flatnonzero(on == index), _LOOK_E_FOLDS / growth[index]
            for _ in range(_LOOKS):
                states[own] = self.solver.ends(states[own], pause, _LOOK_TOLERANCE)
                staying[own] &= self.sets[index].holds(np.nan_to_num(states[own], nan=_FARTHEST))
        return staying

    def _came_from_afar(self, found: InvariantSet) -> Array:
        """Whether each open start began away from this set, if that is an unstable point.

        For such a start, the solver's error would pick the side on which it leaves.
        """
        is_saddle = found.kind == FIXED_POINT and found.stability == "unstable"
        if not (is_saddle and self.effort.stops_at_saddles):
            return np.zeros(1, dtype=bool)
        way = self.solver.system.circle.gap(
            self.starts[self.open], found.states
        ) / self.solver.scales.at(found.states)
        return np.asarray(np.linalg.norm(way, axis=1) > 2 * ON_SET)

    def _give_up_on_the_fast(self) -> None:
        why = "out of steps; the motion is far faster than the slowest time constant."
        if self.solver.system.dynamics.jumps:
            why = "the state chatters on a jump of sign or step; use a steep smooth activation."
        self.give_up(self.batch.status == OUT_OF_STEPS, why)

    def _let_drift(self) -> None:
        solver = self.solver
        if solver.is_flow and len(self.batch):
            ahead = self.batch[np.ones(len(self.batch), dtype=bool)]
            steps = _DRIFT_STEPS if solver.system.dynamics.is_compiled else _DRIFT_STEPS_IN_PYTHON
            solver.advance(ahead, _DRIFT_LENGTH * solver.scales.slow, _DRIFT_TOLERANCE, steps=steps)
            self.close(ahead.status == ESCAPED, Outcome.DIVERGED)
