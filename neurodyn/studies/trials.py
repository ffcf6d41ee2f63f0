"""A block of trial circuits, each with matrices of its own, on the compiled path."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from neurodyn.circuit.model import BEFORE, Circuit
from neurodyn.core.activations import ACTIVATIONS
from neurodyn.core.checks import Array
from neurodyn.core.driven import edges_of, generator
from neurodyn.core.signals import Constant, Signal
from neurodyn.core.swarm import scratch
from neurodyn.kernels import batch, simd
from neurodyn.studies.plan import Plan
from neurodyn.studies.variation import Varied
from neurodyn.studies.varied_nodal import ONE, Equations, evaluated

_MOST_STEPS = 200_000  # between two edges or readings


@dataclass(frozen=True, eq=False)
class Stimulus:
    """What is done to a circuit: its states at time 0, if not its own, and sources held at other values."""

    start: Array | None = None
    sources: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Setup:
    circuit: Circuit
    live: dict[str, Signal]  # sources that change, or that some stimulus sets
    size: Array  # of each state
    slow: float
    fast: float
    tolerance: float
    scale: float  # volts that count as a full swing


def _columns(equations: Equations, states: Array, inputs: dict[str, Any]) -> dict[Any, Any]:
    columns: dict[Any, Any] = {
        ONE: 1.0,
        **{("x", j): x for j, x in enumerate(states)},
        **{("u", name): u for name, u in inputs.items()},
    }
    for unit, row in equations.units.items():
        columns["z", unit] = z = evaluated(row, columns, states.shape[1])
        columns[unit] = ACTIVATIONS[unit.activation].value(z)
    return columns


def _at_rest(
    equations: Equations, guess: Array, inputs: dict[str, float], count: int, volts: float
) -> dict[Any, Any]:
    """Each trial's operating point, by Newton's method from the nominal one. NaN where it fails."""
    n, x = len(guess), np.repeat(guess[:, None], count, axis=1)
    step = np.zeros_like(x)
    for _ in range(40 * bool(n)):
        columns = _columns(equations, x, inputs)
        slopes: dict[Any, Any] = _Zeros({("x", j): np.eye(n)[:, [j]] for j in range(n)})
        for unit, row in equations.units.items():
            slopes[unit] = ACTIVATIONS[unit.activation].slope(columns["z", unit]) * evaluated(
                row, slopes, count
            )
        jacobian = np.array(
            [np.broadcast_to(evaluated(row, slopes, count), (n, count)) for row in equations.rates]
        ).transpose(2, 0, 1)
        residual = np.array([evaluated(row, columns, count) for row in equations.rates]).T
        sizes = np.abs(jacobian).sum(axis=2) + 1e-300
        step = -np.linalg.solve(
            np.nan_to_num(jacobian / sizes[..., None]) - 1e-15 * np.eye(n),
            (residual / sizes)[..., None],
        )[..., 0].T
        x = x + step / np.maximum(np.abs(step).max(axis=0) / (volts + np.abs(x).max(axis=0)), 1)
        if not np.any(np.abs(step) > 1e-11 * volts):
            break
    return _columns(
        equations, np.where(np.abs(step).max(axis=0, initial=0) < 1e-7 * volts, x, np.nan), inputs
    )


class _Zeros(dict[Any, Any]):
    def __missing__(self, key: Any) -> float:
        return 0.0


class Trials:
    """The count must be a multiple of LANES."""

    def __init__(self, setup: Setup, plan: Plan, varied: Varied) -> None:
        self.setup, self.plan = setup, plan
        self.n, self.count = plan.n, varied.table.shape[1]
        self.equations, self.held, self.packed = plan.filled(varied)

    def _own_start(self, inputs: dict[str, float]) -> Array:
        """By the rules of Circuit.start."""
        circuit, deck = self.setup.circuit, self.setup.circuit.deck
        nodes: dict[str, Any] = _Zeros(deck.held)
        if not deck.uic:
            nominal = _Zeros(
                zip(
                    circuit.reduction.nodes,
                    circuit.reduction.form.read(BEFORE, circuit.start),
                    strict=True,
                )
            )
            guess = np.array(
                [
                    nominal[p.plus] - nominal[p.minus] if p.plus != "0" else nominal[p.minus]
                    for p in self.plan.held_forest.storing
                ]
            )
            columns = _at_rest(self.held, guess, inputs, self.count, circuit.rail)
            nodes = _Zeros(
                {node: evaluated(row, columns, self.count) for node, row in self.held.nodes.items()}
            )
        across = {
            ("c", k): p.initial
            if deck.uic and p.initial is not None
            else nodes[p.plus] - nodes[p.minus]
            for k, p in enumerate(deck.parts)
            if p.kind == "capacitor"
        }
        return np.array(
            [evaluated(row, across, self.count) for row in self.equations.charging]
        ).reshape(self.n, self.count)

    def begin(self, stimulus: Stimulus) -> "Course":
        signals = self.setup.live | {
            name: Constant(value) for name, value in stimulus.sources.items()
        }
        if stimulus.start is None:
            start = self._own_start({name: signal(BEFORE) for name, signal in signals.items()})
        else:
            start = np.repeat(stimulus.start[:, None], self.count, axis=1)
        return Course(
            self, signals, np.ascontiguousarray(np.pad(start, [(0, 2 * len(signals)), (0, 0)]).T)
        )


class Course:
    """The trials on their way under one stimulus. A trial that fails or runs out of steps stays behind."""

    def __init__(self, trials: Trials, signals: dict[str, Signal], states: Array) -> None:
        self.trials, self.signals, self.states, self.time = trials, signals, states, 0.0
        self.step, self.stiff = (
            np.full(len(states), 0.1 * trials.setup.fast),
            np.zeros(len(states), dtype=bool),
        )
        self.status = np.where(np.isfinite(states).all(axis=1), batch.ARRIVED, batch.FAILED)
        self.wanted = np.ones(len(states), dtype=bool)

    def hold_inputs(self) -> None:
        self.signals = {name: Constant(signal(self.time)) for name, signal in self.signals.items()}

    def advance(self, until: float, steps: int = _MOST_STEPS) -> None:
        trials, setup, n = self.trials, self.trials.setup, self.trials.n
        size, rate = self.states.shape[1], trials.packed.rate
        reach = [
            max(*map(abs, signal.extremes), 1e-3 * setup.circuit.rail)
            for signal in self.signals.values()
        ]
        scale = np.append(setup.size, np.repeat(reach, 2))
        for begin, end in pairwise(
            edges_of(tuple(self.signals.values()), self.time, until) if n else ()
        ):
            for k, signal in enumerate(self.signals.values()):
                turn, push, state = generator(signal, begin, end)
                row = n + 2 * k
                rate.values[:, rate.pointers[row] : rate.pointers[row + 2]] = turn.reshape(4, 1)
                rate.offset[:, row : row + 2], self.states[:, row : row + 2] = push[:, None], state
            going = self.wanted & (self.status == batch.ARRIVED)
            self.status[going] = np.where(self.stiff[going], batch.STIFF, batch.RUNNING)
            runs = batch.Runs(
                self.states,
                np.full(len(going), end - begin),
                self.step,
                np.zeros(len(going), int),
                self.status,
                np.empty((len(going), 0, size + 1)),
            )
            for method in (batch.EXPLICIT, batch.IMPLICIT):
                if np.any(self.status == batch.RUNNING):
                    limits = batch.Limits(
                        setup.tolerance,
                        0.0,
                        1e12,
                        steps,
                        100.0 + size * size / 2,
                        np.empty((0, 2, size)),
                    )
                    batch.follow_groups(
                        trials.packed,
                        runs,
                        limits,
                        method,
                        scratch(size, trials.packed.codes, method, np.zeros(size), scale),
                        simd.rows(batch.CONTROL_ROWS),
                        np.zeros(1, np.uint8),
                    )
                self.stiff |= self.status == batch.STIFF
                self.status[self.status == batch.STIFF] = batch.RUNNING
        self.time = until

    def read(self, nodes: list[str]) -> Array:
        """[node, trial]"""
        equations = self.trials.equations
        columns = _columns(
            equations,
            self.states.T[: self.trials.n],
            {name: s(self.time) for name, s in self.signals.items()},
        )
        return np.array(
            [evaluated(equations.nodes.get(node, {}), columns, len(self.states)) for node in nodes]
        )
