"""Every short attractor of an automaton of any size, without going through its states."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neurodyn.analysis.attractors import CYCLE, FIXED_POINT, KINDS
from neurodyn.analysis.automata import landscape
from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.model import Identity, Model
from neurodyn.core.resources import progress
from neurodyn.core.results import LONGEST_LIST, Columns, Result, Summary
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.real import changing_input, system_of
from neurodyn.core.systems.state_text import state_texts
from neurodyn.core.wording import counted, listed
from neurodyn.solvers.automata import runs, satisfying
from neurodyn.solvers.automata.clauses import TooLarge

MOST_PERIOD = 64
_MOST_BITS = 2e8  # in the attractors' first states
_MOST_ATTRACTORS = 1_000_000
_MOST_CLAUSES = 1_500_000  # in a ring
_FEW_CLAUSES = 5_000  # in a step, beyond which a small network is listed sooner than solved
_RUNS = 2000  # that stand in for a search that fails
_MOST_IN_BRIEF = 2000  # neurons
_IN_BRIEF = {True: 1000, False: 3}  # solutions, and stretches of conflicts without one
_TABLE_ROWS = 10
_OUT_OF_TIME = "at its time limit; raise `seconds`."


@dataclass(frozen=True, eq=False)
class Listed:
    """`states` has a row for each step of its period. `details` has what a memory calls it."""

    kind: str
    period: int
    states: Array
    details: Identity


def _listed(model: Model, automaton: Automaton, member: Array, period: int) -> Listed:
    states = runs.cycle_states(automaton, automaton.to_bits("", member), period)
    return Listed(
        KINDS[FIXED_POINT if period == 1 else CYCLE], period, states, model.identify(states)
    )


@dataclass(frozen=True, eq=False, repr=False)
class Listing(Result):
    """The attractors, shortest first. All those with a period up to `proven` are among them."""

    key = "attractors"

    model: Model
    system: Automaton
    periods: Array
    members: Array  # one state of each, as rows
    first: list[Listed]  # those that a summary has
    longest: int
    proven: int
    bound: str  # why no attractor has a period above `longest`, if that is known
    stopped: str  # why the search ended early, if it did

    @property
    def count(self) -> int:
        return len(self.periods)

    @property
    def complete(self) -> bool:
        return self.proven >= self.longest

    @property
    def by_period(self) -> dict[int, int]:
        return dict(Counter(self.periods.tolist()))

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Listed:
        if 0 <= index < len(self.first):
            return self.first[index]
        return _listed(self.model, self.system, self.members[index], int(self.periods[index]))

    def findings(self) -> list[str]:
        kinds = listed(
            counted(number, "fixed point")
            if period == 1
            else f"{counted(number, 'cycle')} of period {period}"
            for period, number in self.by_period.items()
        )
        shorter = (
            "fixed point" if self.proven == 1 else f"attractor with a period of up to {self.proven}"
        )
        if not self.complete:
            said = [
                f"So far {kinds or 'no attractor'} {'was' if self.count < 2 else 'were'} found."
            ]
            said.append(f"The search stopped {self.stopped}")
            said += [f"No other {shorter} exists."] * (self.proven > 0)
        elif self.bound:
            said = [f"The network has {kinds}, and no other attractor, since {self.bound}."]
        else:
            said = [f"The network has {f'{kinds}, and no other' if kinds else 'no'} {shorter}."]
            if self.system.at_random:
                said.append("Random update may also wander in a closed set, which `basins` finds.")
        names = Counter(one.details.get("memory") for one in self.first)
        if spurious := names["mixture"] + names["other"]:
            some = f"Of the first {len(self.first)}" if self.count > len(self.first) else "Of these"
            said.append(f"{some}, {spurious} {'is' if spurious == 1 else 'are'} spurious.")
        return [*said, *self.system.notes]

    def table(self) -> list[list[str]]:
        shown = self.first[:_TABLE_ROWS]
        if not shown:
            return []
        texts = state_texts(self.system, self.members[:_TABLE_ROWS])
        rows = [
            [f"A{k}", one.details.get("name") or one.kind.replace("_", " "), text, str(one.period)]
            for k, (one, text) in enumerate(zip(shown, texts, strict=True), 1)
        ]
        more = [["", f"{self.count - len(shown):,} more", "", ""]] * (self.count > len(shown))
        return [["", "kind", "state", "period"], *rows, *more]

    def summary(self) -> Summary:
        return {
            "count": self.count,
            "by_period": {str(period): number for period, number in self.by_period.items()},
            "complete": self.complete,
            "longest": self.longest,
            "proven": self.proven,
            "attractors": [
                {"kind": one.kind, "period": one.period, "states": one.states, **one.details}
                for one in self.first
            ],
        }

    def data(self) -> dict[str, Columns]:
        numbers = [("attractor", np.arange(1, self.count + 1)), ("period", self.periods)]
        return {"states": [*numbers, *zip(self.system.names, self.members.T, strict=True)]}


def _longest_possible(automaton: Automaton) -> tuple[int, str]:
    """By the theorems of Goles and Olivos and of Hopfield; or 0 if neither applies."""
    if not automaton.symmetric:
        return 0, ""
    if automaton.update == "synchronous":
        return 2, "symmetric weights allow no period above 2"
    weights = automaton.weights
    groups = [list(block) for block in automaton.blocks or ()]
    within = sum(
        abs(weights[own][:, own]).sum() - abs(weights.diagonal()[own]).sum() for own in groups
    )
    if weights.diagonal().min() >= 0 and not within:
        return 1, "symmetric weights and this update always come to rest"
    return 0, ""


def _deterministic(automaton: Automaton) -> Automaton:
    """Random update has the fixed points of synchronous update, and only they are sought."""
    return automaton.replace(update="synchronous") if automaton.at_random else automaton


def _settled(
    automaton: Automaton, bits: Array, longest: int, flips: int = runs.UNLIMITED
) -> dict[bytes, int]:
    """The period of each attractor up to that long which the rows lead to, by its least state."""
    stop, seeds = np.zeros(1, np.uint8), runs.draw_seeds(np.random.default_rng(0), len(bits))
    until = 4 * (automaton.size + longest) * automaton.sweep_length
    periods, _ = runs.settle(automaton, bits, seeds, until=until, flips=flips, stop=stop)
    kept = (periods > 0) & (periods <= longest)
    return dict(
        zip(map(bytes, np.packbits(bits[kept], axis=1)), periods[kept].tolist(), strict=True)
    )


def solved(
    automaton: Automaton,
    longest: int,
    goes_on: Callable[[bool], bool],
    clauses: int = _MOST_CLAUSES,
) -> tuple[dict[bytes, int], int, str]:
    """The periods by packed state, the period up to which none is missing, and what ended the search."""
    found: dict[bytes, int] = {}
    most = min(_MOST_ATTRACTORS, int(_MOST_BITS / automaton.size))
    stepping = _deterministic(automaton)
    for period in range(1, longest + 1):
        rows: list[Array] = []
        try:
            if period == 1 or (period == 2 and automaton.integers.is_dense):
                core = satisfying.core_of(stepping, period == 1, clauses // period)
            if core.clause_count * period > clauses:
                raise TooLarge
        except TooLarge:
            return found, period - 1, "because its neurons have too many inputs for the solver."
        stopped = ""
        for bits in satisfying.returning(core, period, goes_on):
            if bits is None:
                stopped = _OUT_OF_TIME
            elif len(rows) + len(found) < most:
                rows.append(bits)
            else:
                stopped = f"at {most:,} attractors, which is the most that are listed."
                break
        found |= _settled(stepping, np.array(rows), period) if rows else {}
        if stopped:
            return found, period - 1, stopped
    return found, longest, ""


def fixed_points_in_brief(automaton: Automaton) -> Array | None:
    """All of them as rows, if a little work decides that. It is counted, so that results repeat."""
    if automaton.size > _MOST_IN_BRIEF:
        return None
    left = dict(_IN_BRIEF)

    def goes_on(has_found: bool) -> bool:
        left[has_found] -= 1
        return left[has_found] >= 0

    found, proven, _ = solved(automaton, 1, goes_on, 6 * _FEW_CLAUSES)
    return _unpacked(automaton, list(found)) if proven else None


def _unpacked(automaton: Automaton, keys: list[bytes]) -> Array:
    return automaton.from_bits(runs.unpacked(keys, automaton.size))


def _by_listing(automaton: Automaton, longest: int) -> dict[bytes, int]:
    stepping = _deterministic(automaton)
    found = landscape.landscape(stepping).attractors
    return _settled(
        stepping, automaton.to_bits("", found.members()[found.periods <= longest]), longest
    )


def _search(
    automaton: Automaton, longest: int, seconds: float
) -> tuple[dict[bytes, int], int, str]:
    began, is_small = time.monotonic(), automaton.size <= landscape.MOST_BY_DEFAULT

    def goes_on(_: bool) -> bool:
        progress.get()("Solving for attractors", (time.monotonic() - began) / seconds)
        return time.monotonic() < began + (min(seconds, 1.0) if is_small else seconds)

    clauses = _FEW_CLAUSES * longest if is_small else _MOST_CLAUSES
    found, proven, stopped = solved(automaton, longest, goes_on, clauses)
    is_listable = is_small if stopped == _OUT_OF_TIME else automaton.size <= landscape.MOST_NEURONS
    if stopped and is_listable:
        return _by_listing(automaton, longest), longest, ""
    if stopped and len(found) < _RUNS:
        number = min(_RUNS, int(2e8 / automaton.weights.size) + 1)
        starts = np.random.default_rng(0).integers(0, 2, (number, automaton.size), np.uint8)
        found |= _settled(automaton, starts, longest, flips=20 * automaton.size)
        stopped += f" What {number:,} runs from random starts reached is listed too."
    return found, proven, stopped


def attractors(model: Model, *, longest: int = 4, seconds: float = 60.0) -> Listing:
    """Find every fixed point of an automaton, and every cycle with a period of up to `longest`.

    A SAT solver does that without going through the states, so a sparse network may have hundreds of
    neurons. After `seconds` it stops, and the result says how far it got.

    >>> attractors(Automaton([[0, 1], [1, 0]])).by_period
    {1: 2, 2: 1}
    """
    automaton = system_of(model)
    if not isinstance(automaton, Automaton):
        raise InputError(
            "", "This lists an automaton's attractors; use basins or equilibria instead."
        )
    if automaton.last_input_step:
        raise changing_input()
    longest = checks.count("longest", longest, 1, MOST_PERIOD)
    seconds = checks.number("seconds", seconds, positive=True)
    possible, why = _longest_possible(automaton)
    sought = min(1 if automaton.at_random else longest, possible or longest)
    found, proven, stopped = _search(automaton, sought, seconds)
    keys = sorted(found, key=lambda key: (found[key], key))
    periods, members = [found[key] for key in keys], _unpacked(automaton, keys)
    first = zip(members[:LONGEST_LIST], periods, strict=False)
    return Listing(
        model,
        automaton,
        periods=np.array(periods, dtype=int),
        members=members,
        first=[_listed(model, automaton, *one) for one in first],
        longest=1 if automaton.at_random else longest,
        proven=proven if stopped or automaton.at_random else longest,
        bound=why if sought == possible else "",
        stopped=stopped,
    )
