"""Look among a survey's open starts for sets that it does not know yet."""

from collections.abc import Iterator

import numpy as np

from neurodyn.analysis.flows.judge.ledger import Ledger
from neurodyn.analysis.flows.judge.rounds import Round
from neurodyn.analysis.flows.limit_sets import aperiodic, continua, cycles, fixed_points
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet
from neurodyn.analysis.flows.limit_sets.trapping_regions import Balance
from neurodyn.core.checks import Array
from neurodyn.solvers import newton
from neurodyn.solvers.batch import ARRIVED, OUT_OF_STEPS, RESTING, Batch
from neurodyn.solvers.driven import Passage

SLOW = 0.02  # speed, in scales per time constant, from which Newton's method is tried
STILL = 1e-4  # speed below which a state is on no torus and no chaotic set
_NEIGHBOURS = 0.02  # in scales: states this near a failed guess would fail in the same way
_MOST_GUESSES = 1024  # resting states that are tried at once for trapping regions
_SCREENED = 32  # trajectories that are followed on at a time
_SCREENED_IN_PYTHON = 2  # the same in the search for cycles, for a rule that is not compiled
_MOST_RECORDED = 2**24  # numbers in their paths
_FEWEST_RECORDED = 256  # steps, below which no lap would show
_IMPLICIT_LAP = 4  # the implicit method takes about this many times the steps for a lap
_STEPS_IN_A_LAP = 8  # at the least
_LAP_SPAN = 100  # time constants over which a return is awaited, at least
_LAP_TOLERANCE = 1e-8  # fine enough for the gap of a return to be the orbit's own
_CLOSED = 1e-5  # the gap of a return, as a share of its orbit
_SHARED_POINTS = 64  # of a map's cycle, which are compared with the known sets
_SECOND_LOOK = 200  # time constants that a run goes on for, before it counts as on a new set
_SECOND_LOOK_STEPS = 20_000
_SECOND_LOOK_TOLERANCE = 1e-7
_COMPANIONS = 200  # open starts that are offered as further members of an aperiodic set
_OVERLAP_STRIDE = 200  # every so many of its states are tested for lying on a known set


def new_trapped_points(ledger: Ledger, balance: Balance, states: Array) -> list[InvariantSet]:
    """The points near these states that trapping regions prove stable, but for those known."""
    if not len(states):
        return []
    found = fixed_points.proven_near(ledger.solver, balance, states)
    points = np.array([one.states[0] for one in found]).reshape(-1, states.shape[1])
    known = np.zeros(len(found), dtype=bool)
    for one in ledger.sets:
        known |= one.holds(points)
    return [one for one, old in zip(found, known, strict=True) if not old]


def find_trapped_points(ledger: Ledger, balance: Balance) -> None:
    while True:
        resting = ledger.batch.states[(ledger.batch.status == RESTING) & ledger.unexplained()]
        if not (found := new_trapped_points(ledger, balance, resting[:_MOST_GUESSES])):
            return
        for one in found:
            ledger.add(one)


def _priorities(ledger: Ledger) -> Array:
    """For every start, the speed by which it takes its turn. The slowest is tried in any case."""
    batch = ledger.batch
    speeds, running = np.full(len(batch), SLOW / 2), batch.status != RESTING
    speeds[running] = ledger.solver.speeds(batch.states[running])
    # In a stiff system a state can be settled while its fast variables still look quick.
    speeds = np.where(batch.stiff, speeds.clip(max=SLOW), speeds)
    speeds[np.argmin(speeds)] = 0.0
    every = np.full(len(ledger.labels), np.inf)
    every[ledger.open] = speeds
    return every


def _continuum_near(ledger: Ledger, x: Array) -> InvariantSet | None:
    """Newton's method finds no point on one whose drift is lost in rounding."""
    point = continua.onto(ledger.solver, x)
    if point is None or ledger.is_known(point):
        return None
    return continua.examine(ledger.solver, point)


def find_points(ledger: Ledger, failures: int) -> None:
    """Polish the slowest states first. Each failure also excuses the states around it."""
    if not len(ledger.batch):
        return
    solver, speeds = ledger.solver, _priorities(ledger)
    while failures and len(ledger.batch):
        waiting = np.where(ledger.unexplained(), speeds[ledger.open], np.inf)
        best = int(np.argmin(waiting))
        if not waiting[best] <= SLOW:
            return
        start, x = ledger.open[best], ledger.batch.states[best]
        point, found_stable = newton.root_near(solver.system, x, solver.scales), False
        if point is None and waiting[best] < STILL and (found := _continuum_near(ledger, x)):
            ledger.add(found)
            found_stable = True
        elif point is not None and not ledger.is_known(point):
            found = fixed_points.examine(solver, point)
            if found.stability == "marginal":
                found = continua.examine(solver, point) or found
            ledger.add(found)
            found_stable = found.stability == "stable"
        if found_stable and ledger.labels[start] >= 0:
            continue
        failures -= not found_stable
        gaps = np.linalg.norm(
            solver.system.circle.gap(ledger.batch.states, x) / solver.scales.at(x), axis=1
        )
        speeds[ledger.open[gaps < _NEIGHBOURS]] = np.inf


def _returns(
    ledger: Ledger, starts: Array, times: Array, paths: Array
) -> Iterator[tuple[int, cycles.Return]]:
    """Of the paths of these starts while they are unexplained, the closest first.

    One that has all but closed does not wait for the others, since it will often explain them.
    """

    def is_open(i: int) -> bool:
        return bool(ledger.labels[starts[i]] < 0 and ledger.lingering[starts[i]] < 0)

    later = []
    for i in filter(is_open, range(len(starts))):
        if found := cycles.near_return(ledger.solver, times[i], paths[i]):
            if found.gap < _CLOSED:
                yield i, found
            else:
                later.append((found.gap, i, found))
    yield from ((i, found) for _, i, found in sorted(later) if is_open(i))


def find_cycles(ledger: Ledger, round: Round) -> None:
    """Record some trajectories further on, and try to close the ones that nearly return."""
    solver, batches, failures = ledger.solver, round.cycle_batches, round.cycle_failures
    steps = round.cycle_steps * (_IMPLICIT_LAP if ledger.batch.stiff.any() else 1)
    steps = min(steps, max(_FEWEST_RECORDED, _MOST_RECORDED // (_SCREENED * solver.system.size)))
    if isinstance(solver.system.dynamics, Passage):  # whose every step is a whole lap
        steps //= _STEPS_IN_A_LAP
    tried = np.zeros(len(ledger.labels), dtype=bool)
    # A fixed shuffle spreads the tries over the whole set of starts.
    turn = np.random.default_rng(steps + batches).permutation(len(ledger.labels))
    screened = _SCREENED if solver.system.dynamics.is_compiled else _SCREENED_IN_PYTHON
    while batches and failures:
        waiting = np.flatnonzero(ledger.unexplained() & ~tried[ledger.open])
        if not len(waiting):
            return
        chosen = waiting[np.argsort(turn[ledger.open[waiting]])[:screened]]
        starts, ahead = ledger.open[chosen], ledger.batch[chosen]
        tried[starts] = True
        span = max(ahead.time.max(), _LAP_SPAN * solver.scales.slow) if solver.is_flow else steps
        paths = solver.advance(
            ahead, span, _LAP_TOLERANCE, steps=steps, record=True, task="Seeking cycles"
        )
        batches -= 1
        for i, guess in _returns(ledger, starts, *paths):
            if not failures or ledger.is_known(ahead.states[i]):
                continue
            found = cycles.close(solver, guess)
            # A map's cycles that share any point are one, as on either side of a wrap.
            compared = 1 if solver.is_flow else _SHARED_POINTS
            if found and not any(map(ledger.is_known, found.states[:compared])):
                ledger.add(found)
                if found.stability == "stable":
                    batches += 1
                    continue
            failures -= 1


def _on_no_known_set(ledger: Ledger, later: Batch) -> Array:
    """Follow some runs on, since each may be in a corner of a known set that its sample missed."""
    solver = ledger.solver
    steps = min(_SECOND_LOOK_STEPS, solver.most_steps)
    solver.advance(later, _SECOND_LOOK * solver.scales.slow, _SECOND_LOOK_TOLERANCE, steps=steps)
    new = np.isin(later.status, (ARRIVED, OUT_OF_STEPS))
    for known in (one for one in ledger.sets if one.stability != "unstable"):
        new[new] = ~known.holds(later.states[new])
    return new


def find_aperiodic(ledger: Ledger) -> None:
    """Try moving states for a torus or chaos, until one fails and then one from half way along."""
    tried, failed = np.zeros(len(ledger.labels), dtype=bool), 0
    while failed < 2 and len(ledger.batch):
        # Chaos is dense with unstable cycles, so being near one explains nothing.
        neutral = np.array([one.stability == "marginal" for one in ledger.sets] + [False])
        moving = ledger.solver.speeds(ledger.batch.states) > STILL
        moving &= ~neutral[ledger.lingering[ledger.open]]
        waiting = np.flatnonzero(moving & ~tried[ledger.open])
        if not len(waiting):
            return
        waiting = np.roll(waiting, len(waiting) // 2 * failed)
        tried[ledger.open[waiting[:_SCREENED]]] = True
        later = ledger.batch[waiting[:_SCREENED]]
        if not (new := _on_no_known_set(ledger, later)).any():
            failed += 1
            continue
        first = np.argmax(new)
        tried[ledger.open[waiting[first + 1 : _SCREENED]]] = False
        states = np.vstack([later.states[first], ledger.batch.states[waiting[:_COMPANIONS]]])
        found = aperiodic.examine(ledger.solver, states)
        stable = (known for known in ledger.sets if known.stability == "stable")
        if found and not any(one.holds(found.states[::_OVERLAP_STRIDE]).any() for one in stable):
            ledger.add(found)
        else:
            failed += 1
