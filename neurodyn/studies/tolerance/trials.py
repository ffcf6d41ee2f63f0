"""A block of trial circuits, each with matrices of its own, on the compiled path."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from neurodyn.circuit.model import BEFORE, Circuit
from neurodyn.core.activations import ACTIVATIONS
from neurodyn.core.checks import Array
from neurodyn.core.signals import Constant, Signal
from neurodyn.kernels import simd
from neurodyn.kernels.flows import batch as kernel
from neurodyn.solvers.batch import scratch
from neurodyn.solvers.driven import breakpoints_between, generator
from neurodyn.studies.tolerance.trial_equations import TrialEquations
from neurodyn.studies.tolerance.variation import Varied
from neurodyn.studies.tolerance.varied_nodal import ONE, NodalEquations, evaluated

_MOST_STEPS = 200_000  # between two breakpoints or readings


@dataclass(frozen=True, eq=False)
class Stimulus:
    """What is done to a circuit: its states at time 0, if not its own, and sources held at other values.

    Where trials differ, `start` has a column for each, and a source a value for each.
    """

    start: Array | None = None
    sources: dict[str, float | Array] = field(default_factory=dict)
    hold_from: float = (
        np.inf
    )  # a time, among those that are read, from which the inputs stand still
    tolerance: float = np.inf  # if it needs a finer one than the study's


@dataclass(frozen=True, eq=False)
class Setup:
    circuit: Circuit
    live: dict[str, Signal]  # sources that change, or that some stimulus sets
    size: Array  # of each state
    slow: float
    fast: float
    tolerance: float
    swings: dict[str, float]  # the volts that count as a full swing at each node


def _columns(equations: NodalEquations, states: Array, inputs: dict[str, Any]) -> dict[Any, Any]:
    columns: dict[Any, Any] = {
        ONE: 1.0,
        **{("x", j): x for j, x in enumerate(states)},
        **{("u", name): u for name, u in inputs.items()},
    }
    for unit, row in equations.units.items():
        columns["z", unit] = z = evaluated(row, columns, states.shape[-1])
        columns[unit] = ACTIVATIONS[unit.activation].value(z)
    return columns


def _at_rest(
    equations: NodalEquations,
    guess: Array,
    inputs: dict[str, float | Array],
    count: int,
    volts: float,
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

    def __init__(self, setup: Setup, recorded: TrialEquations, varied: Varied) -> None:
        self.setup, self.recorded = setup, recorded
        self.n, self.count = recorded.n, varied.table.shape[1]
        self.equations, self.held, self.packed = recorded.filled(varied)

    def _own_start(self, inputs: dict[str, float | Array]) -> Array:
        """By the rules of Circuit.start."""
        circuit, deck = self.setup.circuit, self.setup.circuit.deck
        nodes: dict[str, Any] = _Zeros(deck.first_voltages)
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
                    for p in self.recorded.held_forest.storing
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

    def begin(self, stimulus: Stimulus) -> "Transient":
        live = self.setup.live
        if stimulus.start is None:
            start = self._own_start({name: live[name](BEFORE) for name in live} | stimulus.sources)
        else:
            start = np.broadcast_to(stimulus.start.T, (self.count, self.n)).T
        states = np.ascontiguousarray(np.pad(start, [(0, 2 * len(live)), (0, 0)]).T)
        return Transient(self, stimulus, states)


class Transient:
    """The trials on their way under one stimulus. A trial that fails or runs out of steps stays behind."""

    def __init__(self, trials: Trials, stimulus: Stimulus, states: Array) -> None:
        self.trials, self.held, self.states, self.time = trials, stimulus.sources, states, 0.0
        self.hold_from, self.tolerance = (
            stimulus.hold_from,
            min(stimulus.tolerance, trials.setup.tolerance),
        )
        self.step = np.full(len(states), 0.1 * trials.setup.fast)
        self.stiff = np.zeros(len(states), dtype=bool)
        self.status = np.where(np.isfinite(states).all(axis=1), kernel.ARRIVED, kernel.FAILED)
        self.wanted = np.ones(len(states), dtype=bool)

    def _inputs(self) -> dict[str, float | Array]:
        live = self.trials.setup.live
        return {name: signal(self.time) for name, signal in live.items()} | self.held

    def hold_inputs(self) -> None:
        """At the values that they had just now, before any jump."""
        before = self.time * (1 - 1e-12)
        self.held = {name: s(before) for name, s in self.trials.setup.live.items()} | self.held

    def _arrive(self, time: float) -> None:
        self.time = time
        if time >= self.hold_from:
            self.hold_inputs()

    def _legs(self, until: float) -> Iterator[Array]:
        """Set the inputs' generators for each stretch between two breakpoints, and yield the time to go."""
        live, rate = self.trials.setup.live, self.trials.packed.rate
        signals = {name: Constant(0.0) if name in self.held else live[name] for name in live}
        for begin, end in pairwise(breakpoints_between(tuple(signals.values()), self.time, until)):
            for k, (name, signal) in enumerate(signals.items()):
                turn, push, state = generator(signal, begin, end)
                row = self.trials.n + 2 * k
                rate.values[:, rate.pointers[row] : rate.pointers[row + 2]] = turn.reshape(4, 1)
                rate.offset[:, row : row + 2], self.states[:, row : row + 2] = push[:, None], state
                self.states[:, row] += self.held.get(name, 0.0)
            yield np.full(len(self.states), end - begin)

    def _run(self, going: Array, left: Array, steps: int, record: Array) -> Array:
        """Move these trials on, and return the steps that each took."""
        setup, packed, size = self.trials.setup, self.trials.packed, self.states.shape[1]
        reach = [
            max(np.abs(self.held.get(name, signal.extremes)).max(), 1e-3 * setup.circuit.rail)
            for name, signal in setup.live.items()
        ]
        scale = np.append(setup.size, np.repeat(reach, 2))
        self.status[going] = np.where(self.stiff[going], kernel.STIFF, kernel.RUNNING)
        runs = kernel.Runs(
            self.states, left, self.step, np.zeros(len(going), int), self.status, record
        )
        escape = 1e12 * setup.circuit.rail / scale.min()
        limits = kernel.Limits(
            self.tolerance, 0.0, escape, steps, 100.0 + size * size / 2, np.empty((0, 2, size))
        )
        for method in (kernel.EXPLICIT, kernel.IMPLICIT):
            if np.any(self.status == kernel.RUNNING):
                work = scratch(packed, method, np.zeros(size), scale)
                control, stop = simd.rows(kernel.CONTROL_ROWS), np.zeros(1, np.uint8)
                kernel.follow_groups(packed, runs, limits, method, work, control, stop)
            self.stiff |= self.status == kernel.STIFF
            self.status[self.status == kernel.STIFF] = kernel.RUNNING
        return runs.taken

    def advance(self, until: float, steps: int = _MOST_STEPS) -> None:
        nothing = np.empty((len(self.states), 0, self.states.shape[1] + 1))
        for left in self._legs(until) if self.trials.n else ():
            going = self.wanted & (self.status == kernel.ARRIVED)
            self._run(going, left, steps, nothing)
        self._arrive(until)

    def trace(self, until: float, nodes: list[str]) -> Iterator[tuple[Array, Array]]:
        """Advance, and yield times [step, trial] and readings [step, node, trial] at every step.

        They come in overlapping stretches, in which a trial that is done repeats its last entry.
        """
        count, size = self.states.shape
        steps = int(np.clip(2**22 // (count * max(size, len(nodes))), 24, 128))
        record, trial = np.empty((count, steps + 1, size + 1)), np.arange(count)
        for left in self._legs(until) if size else ():
            going = self.wanted & (self.status == kernel.ARRIVED)
            before = np.column_stack([left, self.states])
            for _ in range(2 * _MOST_STEPS // steps):
                record[:, 0] = np.column_stack([left, self.states])
                taken = self._run(going, left, steps, record)
                rows = np.minimum(np.arange(taken.max() + 1)[:, None], taken)
                path = np.concatenate([before[None], record[trial, rows]]).transpose(2, 0, 1)
                before, states = record[trial, np.maximum(taken - 1, 0)], path[1:]
                inputs = dict(zip(self.trials.setup.live, states[self.trials.n :: 2], strict=True))
                yield -path[0], self._voltages(nodes, states, inputs).transpose(1, 0, 2)
                if not (going := going & (self.status == kernel.OUT_OF_STEPS)).any():
                    break
        self._arrive(until)

    def _voltages(self, nodes: list[str], states: Array, inputs: dict[str, float | Array]) -> Array:
        equations, count = self.trials.equations, len(self.states)
        columns = _columns(equations, states[: self.trials.n], inputs)
        rows = (evaluated(equations.nodes.get(node, {}), columns, count) for node in nodes)
        return np.array([np.broadcast_to(row, states.shape[1:]) for row in rows])

    def read(self, nodes: list[str]) -> Array:
        """[node, trial]"""
        return self._voltages(nodes, self.states.T, self._inputs())
