"""A circuit's equations, solved once for all its trials and then filled in for each block."""

from dataclasses import replace
from typing import Any

import numpy as np

from neurodyn.circuit.model import Circuit
from neurodyn.circuit.parts import CAPACITOR
from neurodyn.circuit.topology import forest_of
from neurodyn.core.checks import Array
from neurodyn.kernels import activations
from neurodyn.kernels.equations import Equations as Packed
from neurodyn.kernels.equations import Rows
from neurodyn.studies.tape import Program, Tape, Term
from neurodyn.studies.variation import Variation, Varied
from neurodyn.studies.varied_nodal import ONE, Equations, Row, equations_of


def _traced(variation: Variation, tape: Tape) -> Varied:
    """The nominal parts, with a Term for whatever varies. Its input is that row of `Varied.table`."""
    nominal = variation.applied(np.zeros((len(variation.factors), 1)))
    varying = set(variation.part_of[variation.where("value", "drift", "open", "short")])
    count = len(variation.parts)
    entries = [
        [tape.input(k, value) if k in varying or k >= count else value]
        for k, value in enumerate(nominal.table[:, 0].tolist())
    ]
    return replace(nominal, table=np.array(entries, dtype=object))


class _Filler:
    """Gives the equations with an array over the trials for each Term, and tables for the kernels."""

    def __init__(self, tape: Tape, equations: Equations, *tables: list[Any]) -> None:
        rows = [*equations.nodes.values(), *equations.units.values()]
        rows += [*equations.rates, *equations.charging]
        self.equations = equations
        self.terms = list({e: None for row in rows for e in row.values() if isinstance(e, Term)})
        self.program = Program(tape, [self.terms, *tables])

    def __call__(self, varied: Varied) -> tuple[Equations, list[Array]]:
        own, *tables = self.program(varied.table)
        by_trial = own.transpose(1, 0, 2).reshape(len(self.terms), varied.table.shape[1])
        arrays = dict(zip(self.terms, by_trial, strict=True))

        def filled(row: Row) -> Row:
            return {column: arrays.get(entry, entry) for column, entry in row.items()}

        equations = Equations(
            {node: filled(row) for node, row in self.equations.nodes.items()},
            {unit: filled(row) for unit, row in self.equations.units.items()},
            [filled(row) for row in self.equations.rates],
            [filled(row) for row in self.equations.charging],
        )
        return equations, tables


def _sparse(rows: list[Row], index: dict[Any, int]) -> tuple[Rows, list[Any], list[Any]]:
    """Where the entries lie, then the offsets and the entries themselves."""
    entries = [(index[column], e) for row in rows for column, e in row.items() if column != ONE]
    pointers = np.cumsum([0, *(len(row) - (ONE in row) for row in rows)]).astype(np.uint32)
    columns = np.array([column for column, _ in entries], dtype=np.uint32)
    pattern = Rows(np.empty(0), np.empty((0, 0)), 0, pointers, columns, np.empty(0))
    return pattern, [row.get(ONE, 0.0) for row in rows], [entry for _, entry in entries]


class Plan:
    """The states are the circuit's `n`, then two for each live source, which generate its signal."""

    def __init__(
        self, circuit: Circuit, variation: Variation, live: list[str], read: set[str]
    ) -> None:
        tape, forest = Tape(), circuit.reduction.stamps.forest
        solved = equations_of(variation.parts, forest, _traced(variation, tape), set(live))
        n, extra = len(solved.rates), 2 * len(live)
        index: dict[Any, int] = {("x", j): j for j in range(n + extra)}
        index |= {("u", name): n + 2 * k for k, name in enumerate(live)}
        index |= {unit: n + extra + k for k, unit in enumerate(solved.units)}
        generators: list[Row] = [
            {("x", n + k - k % 2): 0.0, ("x", n + k - k % 2 + 1): 0.0} for k in range(extra)
        ]
        drive, *drive_tables = _sparse(list(solved.units.values()), index)
        rate, *rate_tables = _sparse([*solved.rates, *generators], index)
        codes = [activations.NAMES.index(unit.activation) for unit in solved.units]
        self.n, self._pattern = n, Packed(drive, np.array(codes, dtype=np.int64), rate)
        nodes = {node: row for node, row in solved.nodes.items() if node in read}
        self._running = _Filler(
            tape, replace(solved, nodes=nodes, rates=[]), *drive_tables, *rate_tables
        )
        if not circuit.deck.uic:
            tape, parts = Tape(), [*variation.parts, *circuit.clamps(circuit.deck.held)]
            self.held_forest = forest_of(parts)
            held = equations_of(parts, self.held_forest, _traced(variation, tape), set(live))
            ends = {node for p in parts if p.kind == CAPACITOR for node in (p.plus, p.minus)}
            nodes = {node: row for node, row in held.nodes.items() if node in ends}
            self._held = _Filler(tape, replace(held, nodes=nodes, charging=[]))

    def running(self, varied: Varied) -> tuple[Equations, Packed]:
        """What is needed to start and read the trials, and the kernels' equations."""
        equations, tables = self._running(varied)
        drive, codes, rate = self._pattern
        return equations, Packed(
            drive._replace(offset=tables[0], values=tables[1]),
            codes,
            rate._replace(offset=tables[2], values=tables[3]),
        )

    def held(self, varied: Varied) -> Equations:
        """The equations of the operating point, with the nodes of `.ic` clamped."""
        return self._held(varied)[0]
