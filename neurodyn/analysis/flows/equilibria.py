"""Every point of rest, stable or not."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from neurodyn.analysis.flows.kicks import smallest_kick
from neurodyn.analysis.flows.limit_sets import fixed_points
from neurodyn.analysis.flows.limit_sets.invariant_sets import pairs
from neurodyn.analysis.flows.preparation import MOST_STATES, changing_input, prepare, real_system_of
from neurodyn.analysis.flows.root_search import is_bounded, locate, widened
from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.resources import one_blas_thread
from neurodyn.core.results import Columns, Result, time_unit
from neurodyn.core.scales import scales_of
from neurodyn.core.state_text import state_texts
from neurodyn.core.systems import Flow, RealSystem
from neurodyn.core.wording import counted, listed, measured
from neurodyn.solvers import newton, stability
from neurodyn.solvers.batch import BatchSolver
from neurodyn.solvers.delay_line import line_lengths
from neurodyn.solvers.single.delay import critical_delay

_MOST_KICKED = 16
_LOST = 10.0  # decay within one delay, as a log, beyond which a mode cannot be told from the line's


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """`stable` is None when neither eigenvalues nor trial kicks decide."""

    state: Array
    stable: bool | None
    type: str
    eigenvalues: Array
    details: dict[str, Any] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        return {
            "state": self.state,
            "stable": self.stable,
            "type": self.type,
            "eigenvalues": pairs(self.eigenvalues),
            **self.details,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Equilibria(Result):
    """`complete` says that the list is proven to hold every equilibrium within the bounds."""

    solver: BatchSolver  # of the system without any delay
    points: list[Equilibrium]
    complete: bool
    everywhere: bool  # whether no equilibrium can lie outside the bounds
    why_not: str

    @cached_property
    def kicks(self) -> dict[int, Array | None]:
        """For the first stable points, the smallest kick found that changes the outcome."""
        stable = [
            i
            for i, point in enumerate(self.points)
            if point.stable and "delayed" not in point.details
        ][:_MOST_KICKED]
        if self.solver.system.size > 50:
            return {}
        with one_blas_thread():
            sets = [fixed_points.examine(self.solver, self.points[i].state) for i in stable]
            hints = np.array([point.state for point in self.points[:2000]])
            return {i: smallest_kick(self.solver, sets, k, hints) for k, i in enumerate(stable)}

    @property
    def quick_kicks(self) -> dict[int, Array | None]:
        """`kicks`, for summaries and plots; none for a Python rule, where they can take minutes."""
        return self.kicks if self.solver.system.form else {}

    def findings(self) -> list[str]:
        kinds = listed(
            f"{n} × {name}" for name, n in Counter(p.type for p in self.points).most_common()
        )
        said = [
            f"There {'is' if len(self.points) == 1 else 'are'} "
            f"{counted(len(self.points), 'equilibrium', 'equilibria')}"
            + (f": {kinds}." if kinds else ".")
        ]
        where = "" if self.everywhere else " within the bounds"
        said.append(
            f"The list is proven complete{where}."
            if self.complete
            else f"These come from a search, and there may be more: {self.why_not}"
        )
        neutral = 0.0 if self.solver.is_flow else 1.0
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
                f"{measured(min(delays), time_unit(self.solver.system), 6)} makes a stable "
                "one oscillate."
            )
        return [*said, *self.solver.system.notes]

    def table(self) -> list[list[str]]:
        shown = self.points[:16]
        if not shown:
            return []
        states = np.array([point.state for point in shown])
        rows = [["state", "type", "leading eigenvalue"]]
        texts = state_texts(self.solver.system, states, self.solver.scales.size)
        for point, text in zip(shown, texts, strict=True):
            value = point.eigenvalues[0]
            turning = f" ± {abs(value.imag):.4g}i" if value.imag else ""
            side = " on one side of a kink" if "on_kink" in point.details else ""
            rows.append([text, point.type, f"{value.real:.4g}{turning}{side}"])
        return rows

    def summary(self) -> dict[str, Any]:
        points = [point.summary() for point in self.points[:100]]
        for i, kick in self.quick_kicks.items():
            points[i] |= {
                "kick": kick,
                "edge_distance": None if kick is None else np.linalg.norm(kick),
            }
        return {
            "count": len(self.points),
            "complete": self.complete,
            "bounds": self.solver.scales.bounds,
            "points": points,
        }

    def data(self) -> dict[str, Columns]:
        states = np.array([p.state for p in self.points]).reshape(-1, self.solver.system.size)
        return {
            "points": [
                ("type", [p.type for p in self.points]),
                *zip(self.solver.system.names, states.T, strict=True),
            ]
        }


def _type(system: RealSystem, eigenvalues: Array, verdict: str) -> str:
    turns = eigenvalues.imag.any()
    if verdict == "marginal":
        return "marginal"
    if verdict == "unstable" and newton.growth_rates(system, eigenvalues).min() <= 0:
        return "saddle focus" if turns else "saddle"
    return f"{verdict} {'focus' if turns else 'node'}"


def _with_delay(
    flow: Flow, lines: Callable[[int], BatchSolver], state: Array
) -> tuple[BatchSolver, Array]:
    """The delay line on which a point's leading eigenvalues hold still, and those eigenvalues."""
    earlier = None
    for sections in line_lengths(flow, scales_of(flow).slow, MOST_STATES):
        line = lines(sections)
        x = line.system.completed(state)
        values = stability.spectrum(line.system, x, line.scales.at(x))[: 2 * len(state)]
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


def equilibria(
    model: object, *, bounds: Values = None, samples: int = 500, seed: int = 0
) -> Equilibria:
    """All equilibria with their eigenvalues and type, stable ones first.

    Up to 10 states the `bounds` are subdivided until each box is proven empty or to hold exactly
    one. Otherwise Newton's method runs from where trajectories end and linger, from up to `samples`
    random starts, and from between the points found.

    >>> from neurodyn import Continuous
    >>> [point.type for point in equilibria(Continuous([[0, 1], [1, 0]], gain=2)).points]
    ['stable node', 'stable node', 'saddle']
    """
    system = real_system_of(model)
    if any(source.steady_from > 0 for source in system.inputs):
        raise changing_input()
    box = None if bounds is None else checks.bounds("bounds", bounds, len(system.given_names))
    delay = system.delay if isinstance(system, Flow) else 0.0
    solver = prepare(system.replace(delay=0.0) if delay else system, box).solver
    lines = cache(lambda sections: prepare(system, box, sections=sections).solver)
    held, everywhere = (
        solver.system,
        box is None and system.bounds is None and is_bounded(solver),
    )
    if guessed := bool(held.form and box is None and not everywhere):
        solver = widened(solver)
    samples, points = checks.count("samples", samples, 1, 10**6), []
    with one_blas_thread():
        states, why_not = locate(solver, samples, checks.count("seed", seed, 0), guessed)
        for state in states[np.lexsort(states.T[::-1].round(9))]:
            judge, plain = solver, stability.spectrum(held, state, solver.scales.at(state))
            eigenvalues = plain
            if isinstance(system, Flow) and delay:
                judge, eigenvalues = _with_delay(system, lines, state)
            x = judge.system.completed(state)
            verdict = stability.verdict(judge.system, eigenvalues, judge.scales.slow)
            details: dict[str, Any] = {"delayed": True} if delay else {}
            if kinked := stability.on_kink(held, state, solver.scales.at(state)):
                details["on_kink"] = True
            if verdict != "marginal" and (kinked or (held.form and held.form.jumps)):
                verdict = fixed_points.examine(judge, x).stability
            few = len(states) <= 100 and len(state) <= 40
            if few and isinstance(held, Flow) and held.takes_delay and plain.real.max() < 0:
                details["critical_delay"] = critical_delay(held, state)
            stable = {"stable": True, "unstable": False}.get(verdict)
            kind = _type(judge.system, eigenvalues, verdict)
            points.append(Equilibrium(state, stable, kind, eigenvalues, details))
    return Equilibria(
        solver,
        sorted(points, key=lambda point: not point.stable),
        not why_not,
        everywhere,
        why_not,
    )
