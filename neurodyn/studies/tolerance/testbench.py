"""The circuit that a tolerance study tests: its start, its scales and its units."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neurodyn.circuit.model import Circuit, CircuitModel, circuit_of
from neurodyn.circuit.nodal.explicit import Explicit
from neurodyn.circuit.nodal.nodal import Nodal
from neurodyn.circuit.nodal.solved import solved
from neurodyn.circuit.nodal.topology import nodes_of
from neurodyn.circuit.spice.parts import INDUCTOR
from neurodyn.circuit.synthesis.board import Board
from neurodyn.circuit.synthesis.built import Built
from neurodyn.core import checks
from neurodyn.core.checks import Array, Quantity, Values
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.forms.structure import components
from neurodyn.core.model import Model
from neurodyn.core.systems.real import Flow
from neurodyn.core.systems.scales import bend_scales, time_constants
from neurodyn.core.systems.starts import default_end, spelt, start_of
from neurodyn.solvers import stability
from neurodyn.solvers.implicit import single
from neurodyn.solvers.implicit.rule import Implicit
from neurodyn.solvers.single.integrate import integrate
from neurodyn.studies.tolerance.transient import Stimulus

MOST_STATES, MOST_NODES = 256, 3000


@dataclass(frozen=True, eq=False)
class Testbench:
    """The circuit under test, with the units in which requirements are stated."""

    circuit: Circuit
    board: Built | None
    usual: Stimulus
    until: float  # seconds
    aliases: Mapping[str, str]  # the node of each neuron of a resistor network

    @property
    def seconds(self) -> float:
        return self.board.choices.seconds if self.board else 1.0

    @property
    def volts(self) -> float:
        return self.board.choices.volts if self.board else 1.0

    @cached_property
    def start(self) -> Array:
        given = self.usual.start
        return self.circuit.start if given is None else self.circuit.system().completed(given)

    @cached_property
    def nominal(self) -> Array:
        """States along the nominal run, as far as a rough and brief integration gets."""
        with suppress(SolverError):
            if not self.board:
                flow, span = self.circuit.system(), np.array([0, self.until])
                if isinstance(flow.dynamics, Implicit):
                    run = single.integrate(flow.dynamics, self.start, span, single.ROUGH)[:2]
                else:
                    run = integrate(flow, self.start, span, 3000, 1e-5)
                return run[1][np.isfinite(run[1]).all(axis=1)]
        return self.start[None]

    @cached_property
    def longest_step(self) -> float:
        return single.longest_step(self.circuit.system().dynamics, self.start, self.until)

    @cached_property
    def pieces(self) -> list["Piece"]:
        signals, flow, n = self.circuit.nodal.signals, self.circuit.system(), len(self.start)
        if not flow.form:
            return [Piece(self, np.arange(n), flow, signals)]
        numbers = components(flow.form, with_readout=True)
        of_state, of_unit, of_node = np.split(numbers, [n, n + len(flow.form.drive)])
        nodes: dict[int, list[str]] = {number: [] for number in of_state.tolist()}
        for node, number in zip(signals, of_node.tolist(), strict=True):
            nodes.setdefault(number, []).append(node)
        places = {k: (np.flatnonzero(of_state == k), np.flatnonzero(of_unit == k)) for k in nodes}
        return [
            Piece(self, places[k][0], Flow(flow.form.restricted(*places[k])), own)
            for k, own in nodes.items()
        ]

    @cached_property
    def time_constants(self) -> tuple[float, float]:
        """The circuit's longest and shortest."""
        flow = self.circuit.system()
        return _time_constants(flow, self.nominal, self.until)

    @cached_property
    def sizes(self) -> Array:
        """What an error in each state is measured against."""
        sizes = np.full(len(self.start), 0.1 * self.circuit.rail)
        for piece in self.pieces:
            sizes[piece.states] = np.minimum(sizes[piece.states], piece.swing)
        if len(sizes) and isinstance(self.circuit.nodal, Explicit):
            sizes = np.minimum(sizes, bend_scales(self.circuit.system())[1].clip(1e-5 * sizes))
        return sizes

    @cached_property
    def swings(self) -> dict[str, float]:
        """The volts that count as a full swing at each node."""
        return {"0": 1.0} | {node: piece.swing for piece in self.pieces for node in piece.nodes}

    @cached_property
    def jolted(self) -> Stimulus:
        """The usual run, with every piece that would stay on an equilibrium moved a little."""
        jolt, start = np.random.default_rng(0).standard_normal(len(self.start)), self.start.copy()
        resting = [piece for piece in self.pieces if piece.is_at_rest]
        for piece in resting:
            start[piece.states] += 0.02 * piece.swing * jolt[: len(piece.states)]
        return Stimulus(start[: len(self.circuit.system().given_names)]) if resting else self.usual

    @property
    def output_pieces(self) -> list[tuple["Piece", list[str]]]:
        """The pieces that have outputs, each with those."""
        outputs = set(self.outputs)
        found = [(piece, [n for n in piece.nodes if n in outputs]) for piece in self.pieces]
        return [pair for pair in found if pair[1]]

    def loaded(self, start: Values) -> Stimulus:
        if not self.board:
            flow = self.circuit.system()
            x = start_of(flow, start)
            given = x[: len(flow.given_names)]
            return Stimulus(given if np.array_equal(flow.completed(given), x) else x)
        flow = self.board.flow
        is_plain = callable(flow.hidden_start) and not isinstance(start, Mapping)
        return Stimulus(
            self.in_volts(start_of(self.board.network.system() if is_plain else flow, start))
        )

    def in_volts(self, starts: Array) -> Array:
        """A board's states for starts in model units; a column for each row."""
        assert self.board
        matrix, shift = self.board.state_map
        flow, n = self.board.flow, len(self.board.start)
        if callable(flow.hidden_start) and set(matrix[:n].indices) == set(range(n)):
            return np.asarray(((matrix[:n, :n] @ starts[..., :n].T).T + shift[:n]).T)
        return np.asarray(((matrix @ flow.completed(starts).T).T + shift).T)

    def time(self, key: str, value: Quantity | None) -> float:
        if self.board and isinstance(value, str):
            raise InputError(
                key,
                f"= {value!r} has a unit, and times are in model units here; give a plain number.",
            )
        return self.until if value is None else self.seconds * checks.number(key, value, least=0)

    def node(self, key: str, name: object) -> str:
        nodes = self.circuit.nodal.signals
        return checks.choice(
            key,
            self.aliases.get(str(name)) or spelt(name, nodes),
            self.circuit.nodal.signal_index,
        )

    @property
    def outputs(self) -> list[str]:
        if self.board:
            return [f"out{i + 1}" for i in range(len(self.board.start))]
        outer = [node for node in nodes_of(self.circuit.deck.parts) if "." not in node]
        sources = {part.plus for part in self.circuit.nodal.sources}
        return [node for node in outer if node not in sources] or outer


def _time_constants(flow: Flow, states: Array, until: float) -> tuple[float, float]:
    """The longest and shortest of the leak, but for open-loop poles that feedback makes quick."""
    if not flow.size:
        return until, until
    points = np.zeros((1, flow.size)) if flow.form else states[:: len(states) // 3 + 1]
    slow, fast = time_constants(flow, points, np.ones(flow.size))
    if slow > until:
        some = states[:: len(states) // 5 + 1]
        rates = [np.abs(stability.spectrum(flow, x, x)).min() for x in some]
        slow = min(slow, max(1 / (float(np.median(rates)) + 1e-300), until / 20))
    return min(slow, 100 * until), fast


@dataclass(frozen=True, eq=False)
class Piece:
    """A connected piece of the circuit. No other piece has a say in its scales, or in its start."""

    bench: Testbench
    states: Array
    flow: Flow  # of those states alone
    nodes: list[str]

    @cached_property
    def slow(self) -> float:
        if not len(self.states):
            return 0.0
        return _time_constants(self.flow, self.bench.nominal[:, self.states], self.bench.until)[0]

    @cached_property
    def swing(self) -> float:
        """How far its states go in the nominal run, which may be far less than a supply's voltage."""
        bench, rail = self.bench, self.bench.circuit.rail
        if bench.board:
            return min(rail, bench.volts * bench.board.choices.peak)
        peak = float(np.abs(bench.nominal[:, self.states]).max(initial=0))
        if len(bench.nominal) > 1 and peak > 1e-9 * rail:
            return min(peak, rail)
        has_bends = self.flow.form and self.flow.form.activations and len(self.states)
        bends = bend_scales(self.flow)[1] if has_bends else [rail]
        return float(np.clip(np.max(bends), 1e-3 * rail, rail))

    @cached_property
    def is_at_rest(self) -> bool:
        """Whether it starts on an equilibrium, stable or not, and nothing drives it away."""
        if not len(self.states):
            return False
        form, start, rail = self.flow.form, self.bench.start[self.states], self.bench.circuit.rail
        if not form:
            rest = None if self.flow.is_driven else self.flow.dynamics.rest_from(start)
            return rest is not None and bool(np.abs(rest - start).max() <= 1e-9 * rail)
        if form.rate.on_u is not None or form.drive.on_u is not None:
            return False
        return bool(np.abs(form(0.0, start)).max() * self.slow <= 1e-12 * rail)

    @property
    def is_poised(self) -> bool:
        """Whether every trial would sit on an unstable point for ever, as no real circuit does."""
        start = self.bench.start[self.states]
        return self.is_at_rest and stability.spectrum(self.flow, start, start).real.max() > 0


def _is_plain(nodal: Nodal) -> bool:
    """Whether its trials can each have the matrices of a network."""
    has_coils = any(part.kind == INDUCTOR for part in nodal.deck.parts)
    return isinstance(nodal, Explicit) and nodal.reduction.form.is_network and not has_coils


def testbench_of(model: Model, start: Values, until: Quantity | None, measures: bool) -> Testbench:
    """The trials of a study that reads `measures` are solved as those of devices are."""
    circuit, board = circuit_of(model), model.built if isinstance(model, Board) else None
    if isinstance(circuit.nodal, Explicit) and (
        (measures and not board) or not _is_plain(circuit.nodal)
    ):
        circuit = circuit.with_deck(circuit.deck, solved(circuit.deck, circuit.usual_deck))
    flow = circuit.system()
    if len(flow.given_names) > MOST_STATES or len(flow.signals) > MOST_NODES:
        raise InputError(
            "",
            f"Tolerance takes up to {MOST_STATES} states and {MOST_NODES:,} nodes, and this "
            f"has {flow.size:,} and {len(flow.signals):,}.",
        )
    aliases = model.node_aliases if isinstance(model, CircuitModel) else {}
    bench = Testbench(
        circuit, board, Stimulus(), flow.until or default_end(flow, np.zeros(flow.size)), aliases
    )
    return replace(
        bench,
        usual=bench.usual if start is None else bench.loaded(start),
        until=bench.time("until", until),
    )
