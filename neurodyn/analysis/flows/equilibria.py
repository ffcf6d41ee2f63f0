"""Every point of rest, stable or not."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import TypedDict

import numpy as np

from neurodyn.analysis.attractors import kick_details
from neurodyn.analysis.flows.kicks import smallest_kick
from neurodyn.analysis.flows.limit_sets import fixed_points
from neurodyn.analysis.flows.limit_sets.locality import localised
from neurodyn.analysis.flows.preparation import MOST_STATES, prepare
from neurodyn.analysis.flows.root_search import locate, widened
from neurodyn.analysis.flows.slow_points import SlowPoint, slow_points
from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.model import Model
from neurodyn.core.resources import one_blas_thread
from neurodyn.core.results import Columns, Deferred, Result, Summary
from neurodyn.core.systems.real import Flow, RealSystem, changing_input, real_system_of
from neurodyn.core.systems.state_text import state_text, state_texts
from neurodyn.core.wording import counted, listed, measured
from neurodyn.solvers import stability
from neurodyn.solvers.batch import BatchSolver
from neurodyn.solvers.delay_line import line_lengths
from neurodyn.solvers.stability import critical_delay, pairs

_MOST_KICKED = 16

_MOST_KICKED_STATES = 50
_LOST = 10.0  # decay within one delay, as a log, beyond which a mode cannot be told from the line's


class PointDetails(TypedDict, total=False):
    delayed: bool  # the eigenvalues are those with the model's delay
    on_kink: bool  # they are those of one side
    critical_delay: float  # from which it oscillates


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """`stable` is None when neither eigenvalues nor trial kicks decide."""

    state: Array
    stable: bool | None
    type: str
    eigenvalues: Array
    details: PointDetails
    unstable_directions: int = 0

    def summary(self) -> Summary:
        return {
            "state": self.state,
            "stable": self.stable,
            "type": self.type,
            "unstable_directions": self.unstable_directions,
            "eigenvalues": pairs(self.eigenvalues),
            **self.details,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Equilibria(Result):
    """`complete` says that the list is proven to hold every equilibrium within the bounds."""

    key = "equilibria"

    solver: BatchSolver  # of the system without any delay
    points: list[Equilibrium]
    complete: bool
    everywhere: bool  # whether no equilibrium can lie outside the bounds
    why_not: str
    find_kicks: Deferred[dict[int, Array | None]]
    slow_points: list[SlowPoint]

    @property
    def kicks(self) -> dict[int, Array | None]:
        """For the first stable points, the smallest kick found that changes the outcome."""
        return self.find_kicks()

    @property
    def by_unstable_directions(self) -> dict[int, int]:
        """How many points have each number of them."""
        return dict(sorted(Counter(point.unstable_directions for point in self.points).items()))

    def finish(self) -> None:
        if self.solver.system.dynamics.is_compiled:
            super().finish()

    @property
    def quick_kicks(self) -> dict[int, Array | None]:
        """`kicks`, for summaries and plots; none for a Python rule, where they can take minutes."""
        return self.kicks if self.solver.system.dynamics.is_compiled else {}

    def findings(self) -> list[str]:
        kinds = listed(
            f"{n} × {name}" for name, n in Counter(p.type for p in self.points).most_common()
        )
        said = [
            f"There {'is' if len(self.points) == 1 else 'are'} "
            f"{counted(len(self.points), 'equilibrium', 'equilibria')}"
            + (f": {kinds}." if kinds else ".")
        ]
        if len(tally := self.by_unstable_directions) > 1 and max(tally) > 1:
            counts = listed(f"{count:,} with {number}" for number, count in tally.items())
            said.append(f"By their number of unstable directions, there are {counts}.")
        where = "" if self.everywhere else " within the bounds"
        said.append(
            f"The list is proven complete{where}."
            if self.complete
            else f"These come from a search, and there may be more: {self.why_not}"
        )
        neutral = self.solver.system.neutral
        gaps = np.array([np.abs(p.eigenvalues - neutral).min() for p in self.points])
        if (flat := int(np.sum(gaps * self.solver.scales.slow < stability.MARGINAL))) >= 10:
            said.append(f"{flat:,} of them are only samples of a line or surface of equilibria.")
        delays = [
            p.details["critical_delay"]
            for p in self.points
            if p.details.get("critical_delay", np.inf) < np.inf
        ]
        if delays:
            said.append(
                "A transmission delay above "
                f"{measured(min(delays), self.solver.system.time_unit, 6)} makes a stable "
                "one oscillate."
            )
        if slow := self.slow_points:
            said.append(
                f"A search also found {counted(len(slow), 'slow point')}, where runs linger without "
                f"stopping. The least speed is {slow[0].speed:.3g}, at "
                f"{state_text(self.solver.system, slow[0].state, 1e3 * self.solver.scales.size)}."
            )
        return [*said, *self.solver.system.notes]

    def table(self) -> list[list[str]]:
        shown = self.points[:16]
        if not shown:
            return []
        states = np.array([point.state for point in shown])
        rows = [["state", "type", "unstable directions", "leading eigenvalue"]]
        texts = state_texts(self.solver.system, states, self.solver.scales.size)
        for point, text in zip(shown, texts, strict=True):
            value = point.eigenvalues[0]
            turning = f" ± {abs(value.imag):.4g}i" if value.imag else ""
            side = " on one side of a kink" if "on_kink" in point.details else ""
            rows.append(
                [
                    text,
                    point.type,
                    str(point.unstable_directions),
                    f"{value.real:.4g}{turning}{side}",
                ]
            )
        return rows

    def summary(self) -> Summary:
        points = [point.summary() for point in self.points[:100]]
        for i, kick in self.quick_kicks.items():
            points[i] |= kick_details(kick)
        return {
            "count": len(self.points),
            "complete": self.complete,
            "bounds": self.solver.scales.bounds,
            "points": points,
            "by_unstable_directions": {str(k): n for k, n in self.by_unstable_directions.items()},
            "slow_points": [vars(point) for point in self.slow_points],
        }

    def data(self) -> dict[str, Columns]:
        states = np.array([p.state for p in self.points]).reshape(-1, self.solver.system.size)
        names, slow = self.solver.system.names, self.slow_points
        files: dict[str, Columns] = {
            "points": [
                ("type", [p.type for p in self.points]),
                *zip(names, states.T, strict=True),
                ("unstable_directions", [p.unstable_directions for p in self.points]),
            ]
        }
        if slow:
            places = zip(names, np.transpose([p.state for p in slow]), strict=True)
            files["slow_points"] = [("speed", [p.speed for p in slow]), *places]
        return files


def _type(system: RealSystem, eigenvalues: Array, verdict: str) -> str:
    turns = eigenvalues.imag.any()
    if verdict == "marginal":
        return "marginal"
    if verdict == "unstable" and system.growth_rates(eigenvalues).min() <= 0:
        return "saddle focus" if turns else "saddle"
    return f"{verdict} {'focus' if turns else 'node'}"


def _with_delay(
    flow: RealSystem, lines: Callable[[int], BatchSolver], state: Array, slow: float
) -> tuple[BatchSolver, Array]:
    """The delay line on which a point's leading eigenvalues hold still, and those eigenvalues."""
    earlier = None
    for sections in line_lengths(flow, slow, MOST_STATES):
        line = lines(sections)
        x = line.system.completed(state)
        values = stability.spectrum(line.system, x, line.scales.at(x))
        values = values[: max(2 * len(state), np.count_nonzero(values.real > 0))]
        if earlier is not None:
            moved = np.abs(values[:, None] - earlier).min(axis=1)
            # The line has modes of its own, which die within a fraction of the delay.
            moved[values.real < -_LOST / flow.delay] = 0
            if np.all(moved < 1e-6 * (np.abs(values) + 1 / line.scales.slow)):
                break
        earlier = np.append(values, values.conjugate())
    kept = values.real >= -_LOST / flow.delay
    kept[0] = True
    return line, values[kept]


def _kicks(solver: BatchSolver, points: list[Equilibrium]) -> dict[int, Array | None]:
    if solver.system.size > _MOST_KICKED_STATES:
        return {}
    stable = [i for i, p in enumerate(points) if p.stable and "delayed" not in p.details]
    stable, hints = stable[:_MOST_KICKED], np.array([point.state for point in points[:2000]])
    with one_blas_thread():
        sets = [fixed_points.examine(solver, points[i].state) for i in stable]
        return {i: smallest_kick(solver, sets, k, hints) for k, i in enumerate(stable)}


def _examined(
    system: RealSystem,
    solver: BatchSolver,
    lines: Callable[[int], BatchSolver],
    state: Array,
    few: bool,
) -> Equilibrium:
    """`solver` is that of the system without its delay. Critical delays are found for a `few` points."""
    solver = localised(solver, state)
    held, scale, details = solver.system, solver.scales.at(state), PointDetails()
    eigenvalues = undelayed = stability.spectrum(held, state, scale)
    if system.delay:
        (solver, eigenvalues), details["delayed"] = (
            _with_delay(system, lines, state, solver.scales.slow),
            True,
        )
    verdict = stability.verdict(solver.system, eigenvalues, solver.scales.slow)
    if stability.on_kink(held, state, scale):
        details["on_kink"] = True
    if verdict != "marginal" and ("on_kink" in details or held.dynamics.jumps):
        verdict = fixed_points.examine(solver, solver.system.completed(state)).stability
    if few and isinstance(held, Flow) and held.takes_delay and undelayed.real.max() < 0:
        details["critical_delay"] = critical_delay(held, state)
    stable = {"stable": True, "unstable": False}.get(verdict)
    growing = solver.system.growth_rates(eigenvalues) > stability.MARGINAL / solver.scales.slow
    directions = 0 if stable else max(int(growing.sum()), int(stable is False))
    kind = _type(solver.system, eigenvalues, verdict)
    return Equilibrium(held.circle.wrapped(state), stable, kind, eigenvalues, details, directions)


def equilibria(
    model: Model, *, bounds: Values = None, samples: int = 500, seed: int = 0
) -> Equilibria:
    """All equilibria with their eigenvalues and type, by their number of unstable directions.

    Up to 10 states the `bounds` are subdivided until each box is proven empty or to hold exactly
    one. Otherwise Newton's method runs from where trajectories end and linger, from up to `samples`
    random starts, and from between the points found. Slow points, at which the speed has a
    small local minimum, are searched for too.

    >>> from neurodyn import Continuous
    >>> [point.type for point in equilibria(Continuous([[0, 1], [1, 0]], gain=2)).points]
    ['stable node', 'stable node', 'saddle']
    """
    system = real_system_of(model)
    if system.is_driven:
        raise changing_input()
    box = None if bounds is None else system.box_of(bounds)
    solver = prepare(system.replace(delay=0.0) if system.delay else system, box).solver
    lines = cache(lambda sections: prepare(system, box, sections=sections).solver)
    everywhere = box is None and system.bounds is None and system.dynamics.is_bounded
    narrow, stated = solver, system.bounds is not None and not system.state_unit
    if guessed := bool(system.network and box is None and not everywhere and not stated):
        solver = widened(solver)
    samples, seed = checks.count("samples", samples, 1, 10**6), checks.count("seed", seed, 0)
    with one_blas_thread():
        states, why_not = locate(solver, samples, seed, guessed)
        few = len(states) <= 100 and system.size <= 40
        in_order = states[np.lexsort(states.T[::-1].round(9))]
        points = [_examined(system, solver, lines, state, few) for state in in_order]
    points.sort(key=lambda point: (not point.stable, point.unstable_directions))
    return Equilibria(
        solver,
        points,
        complete=not why_not,
        everywhere=everywhere,
        why_not=why_not,
        find_kicks=Deferred(partial(_kicks, solver, points)),
        slow_points=slow_points(narrow, states, seed),
    )
