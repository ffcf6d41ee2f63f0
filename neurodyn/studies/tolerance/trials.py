"""A block of trial circuits, each with matrices of its own, on the compiled path."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from neurodyn.circuit.nodal.nodal import BEFORE
from neurodyn.circuit.nodal.start import Volts, starting_voltages
from neurodyn.core.checks import Array
from neurodyn.core.forms.operations import OPERATIONS
from neurodyn.core.signals import Constant, breakpoints_between
from neurodyn.kernels.flows.batch import ARRIVED, FAILED, OUT_OF_STEPS, RUNNING, Limits
from neurodyn.solvers import newton
from neurodyn.solvers.batch import Batch
from neurodyn.solvers.compiled import Driver, stiffness_limit
from neurodyn.solvers.driven import generator
from neurodyn.studies.tolerance.transient import MOST_STEPS, Setup, Stimulus, Transient
from neurodyn.studies.tolerance.trial_equations import TrialEquations
from neurodyn.studies.tolerance.variation import Varied
from neurodyn.studies.tolerance.varied_nodal import ONE, Entry, Key, NodalEquations, evaluated

# An op-amp's gain makes the Jacobian ill-conditioned, and a fault may put the point very far away.
_AT_REST = replace(newton.AT_REST, longest=1.0, longest_grows=True, amplification=1e12)


def _columns(
    equations: NodalEquations, states: Array, inputs: Mapping[str, Volts]
) -> dict[Key, Entry]:
    columns: dict[Key, Entry] = {
        ONE: 1.0,
        **{("x", j): x for j, x in enumerate(states)},
        **{("u", name): u for name, u in inputs.items()},
    }
    for unit, row in equations.units.items():
        columns["z", unit] = z = evaluated(row, columns, states.shape[-1])
        columns[unit] = OPERATIONS[unit.activation].value(z)
    return columns


def _at_rest(
    equations: NodalEquations, guess: Array, inputs: Mapping[str, Volts], count: int, volts: float
) -> Array:
    """[state, trial] at each trial's operating point, from the nominal one. NaN where it fails."""
    n = len(guess)

    def linearised(x: Array) -> newton.Linearised:
        columns = _columns(equations, x.T, inputs)
        slopes: dict[Key, Entry] = defaultdict(
            float, {("x", j): np.eye(n)[:, [j]] for j in range(n)}
        )
        for unit, row in equations.units.items():
            slope = OPERATIONS[unit.activation].slope(columns["z", unit])
            slopes[unit] = slope * evaluated(row, slopes, count)
        rows = [
            np.broadcast_to(evaluated(row, slopes, count), (n, count)) for row in equations.rates
        ]
        residual = np.array([evaluated(row, columns, count) for row in equations.rates]).T
        return newton.equilibrated(residual, volts * np.array(rows).transpose(2, 0, 1))

    guesses = np.tile(guess, (count, 1))
    return newton.solve(linearised, guesses, volts, _AT_REST).T if n else guesses.T


class Trials:
    """The count must be a multiple of LANES."""

    def __init__(self, setup: Setup, recorded: TrialEquations, varied: Varied) -> None:
        self.setup, self.recorded = setup, recorded
        self.n, self.count = recorded.n, varied.table.shape[1]
        self.equations, self.held, self.packed = recorded.filled(varied)

    def _operating_point(self, inputs: Mapping[str, Volts]) -> dict[str, Array]:
        circuit = self.setup.circuit
        nominal = self.recorded.nodal.node_voltages(circuit.start) | {"0": 0.0}
        guess = [
            nominal[part.minus] if part.plus == "0" else nominal[part.plus] - nominal[part.minus]
            for part in self.recorded.held_forest.storing
        ]
        states = _at_rest(self.held, np.array(guess), inputs, self.count, circuit.rail)
        columns = _columns(self.held, states, inputs)
        return {
            str(node): evaluated(row, columns, self.count) for node, row in self.held.nodes.items()
        }

    def own_start(self, sources: Mapping[str, Volts]) -> Array:
        """[state, trial] at time 0, with these sources held."""
        inputs = {name: signal(BEFORE) for name, signal in self.setup.live.items()} | dict(sources)
        voltages = starting_voltages(
            self.setup.circuit.deck, partial(self._operating_point, inputs)
        )
        across: dict[Key, Entry] = {("c", k): volts for k, volts in voltages.items()}
        states = [evaluated(row, across, self.count) for row in self.equations.charging]
        return np.array(states).reshape(self.n, self.count)

    def under(self, stimulus: Stimulus) -> Transient:
        return _Transient(self, stimulus)


class _Transient(Transient):
    def __init__(self, trials: Trials, stimulus: Stimulus) -> None:
        if stimulus.start is None:
            start = trials.own_start(stimulus.sources).T
        else:
            start = np.broadcast_to(stimulus.start.T, (trials.count, trials.n))
        generators = np.zeros((trials.count, 2 * len(trials.setup.live)))
        self.batch = Batch.starting(np.hstack([start, generators]), 0.1 * trials.setup.fast)
        self.states, self.status = self.batch.states, self.batch.status
        self.status[:] = np.where(np.isfinite(start).all(axis=1), ARRIVED, FAILED)
        self.trials = trials
        super().__init__(trials.setup, stimulus, trials.count)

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
        self.status[going] = RUNNING
        runs = self.batch.runs(left, record)
        limits = Limits(
            tolerance=self.tolerance,
            rest=0.0,
            escape=1e12 * setup.circuit.rail / scale.min(),
            steps=steps,
            stiff_beyond=stiffness_limit(size, left.max(), setup.slow),
            traps=np.empty((0, 2, size)),
        )
        Driver(packed, np.zeros(size), scale).advance(runs, self.batch.stiff, limits)
        return runs.taken

    def advance(self, until: float, steps: int = MOST_STEPS) -> None:
        nothing = np.empty((len(self.states), 0, self.states.shape[1] + 1))
        for left in self._legs(until) if self.trials.n else ():
            going = self.wanted & (self.status == ARRIVED)
            self._run(going, left, steps, nothing)
        self._arrive(until)

    def trace(self, until: float, nodes: list[str]) -> Iterator[tuple[Array, Array]]:
        count, size = self.states.shape
        steps = int(np.clip(2**22 // (count * max(size, len(nodes))), 24, 128))
        record, trial = np.empty((count, steps + 1, size + 1)), np.arange(count)
        for left in self._legs(until) if size else ():
            going = self.wanted & (self.status == ARRIVED)
            before = np.column_stack([left, self.states])
            for _ in range(2 * MOST_STEPS // steps):
                record[:, 0] = np.column_stack([left, self.states])
                taken = self._run(going, left, steps, record)
                rows = np.minimum(np.arange(taken.max() + 1)[:, None], taken)
                path = np.concatenate([before[None], record[trial, rows]]).transpose(2, 0, 1)
                before, states = record[trial, np.maximum(taken - 1, 0)], path[1:]
                inputs = dict(zip(self.trials.setup.live, states[self.trials.n :: 2], strict=True))
                yield -path[0], self._voltages(nodes, states, inputs).transpose(1, 0, 2)
                if not (going := going & (self.status == OUT_OF_STEPS)).any():
                    break
        self._arrive(until)

    def _voltages(self, nodes: list[str], states: Array, inputs: dict[str, Volts]) -> Array:
        equations, count = self.trials.equations, len(self.states)
        columns = _columns(equations, states[: self.trials.n], inputs)
        rows = (evaluated(equations.nodes.get(node, {}), columns, count) for node in nodes)
        return np.array([np.broadcast_to(row, states.shape[1:]) for row in rows])

    def read(self, nodes: list[str]) -> Array:
        return self._voltages(nodes, self.states.T, self._inputs())
