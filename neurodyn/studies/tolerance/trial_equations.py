"""A circuit's equations, solved once for all its trials and then filled in for each block."""

from dataclasses import replace

import numpy as np

from neurodyn.circuit.nodal.explicit import Explicit
from neurodyn.circuit.nodal.stamps import stamps_of
from neurodyn.circuit.spice.parts import CAPACITOR
from neurodyn.core.checks import Array
from neurodyn.kernels import activations
from neurodyn.kernels.flows.form import PackedAffine, PackedForm
from neurodyn.solvers.tape import Program, Tape, Term
from neurodyn.studies.tolerance.variation import Variation, Varied
from neurodyn.studies.tolerance.varied_nodal import (
    ONE,
    Combination,
    Entry,
    Key,
    NodalEquations,
    equations_of,
)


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

    def __init__(self, tape: Tape, equations: NodalEquations, *tables: list[Entry]) -> None:
        rows = [*equations.nodes.values(), *equations.units.values()]
        rows += [*equations.rates, *equations.charging]
        self.equations = equations
        self.terms = list({e: None for row in rows for e in row.values() if isinstance(e, Term)})
        self.program = Program(tape, [self.terms, *tables])

    def __call__(self, varied: Varied) -> tuple[NodalEquations, list[Array]]:
        own, *tables = self.program(varied.table)
        by_trial = own.transpose(1, 0, 2).reshape(len(self.terms), varied.table.shape[1])
        arrays = dict(zip(self.terms, by_trial, strict=True))

        def filled(row: Combination) -> Combination:
            return {column: arrays.get(entry, entry) for column, entry in row.items()}

        equations = NodalEquations(
            {node: filled(row) for node, row in self.equations.nodes.items()},
            {unit: filled(row) for unit, row in self.equations.units.items()},
            [filled(row) for row in self.equations.rates],
            [filled(row) for row in self.equations.charging],
        )
        return equations, tables


def _sparse(
    rows: list[Combination], index: dict[Key, int]
) -> tuple[PackedAffine, list[Entry], list[Entry]]:
    """Where the entries lie, then the offsets and the entries themselves."""
    entries = [(index[column], e) for row in rows for column, e in row.items() if column != ONE]
    pointers = np.cumsum([0, *(len(row) - (ONE in row) for row in rows)]).astype(np.uint32)
    columns = np.array([column for column, _ in entries], dtype=np.uint32)
    pattern = PackedAffine(
        offset=np.empty(0),
        dense=np.empty((0, 0)),
        first=0,
        pointers=pointers,
        columns=columns,
        values=np.empty(0),
    )
    return pattern, [row.get(ONE, 0.0) for row in rows], [entry for _, entry in entries]


def _with_nodes(equations: NodalEquations, wanted: set[str]) -> NodalEquations:
    return replace(equations, nodes={k: row for k, row in equations.nodes.items() if k in wanted})


class TrialEquations:
    """The states are the circuit's `n`, then two for each live source, which generate its signal."""

    def __init__(
        self, nodal: Explicit, variation: Variation, live: list[str], read: set[str]
    ) -> None:
        tape, stamps = Tape(), replace(nodal.reduction.stamps, parts=variation.parts)
        solved = equations_of(stamps, _traced(variation, tape), set(live))
        n, extra = len(solved.rates), 2 * len(live)
        index: dict[Key, int] = {("x", j): j for j in range(n + extra)}
        index |= {("u", name): n + 2 * k for k, name in enumerate(live)}
        index |= {unit: n + extra + k for k, unit in enumerate(solved.units)}
        generators: list[Combination] = [
            {("x", n + k - k % 2): 0.0, ("x", n + k - k % 2 + 1): 0.0} for k in range(extra)
        ]
        drive, *drive_tables = _sparse(list(solved.units.values()), index)
        rate, *rate_tables = _sparse([*solved.rates, *generators], index)
        codes = activations.codes_of(unit.activation for unit in solved.units)
        self.n, self._pattern = n, PackedForm(drive, codes, np.zeros_like(codes), rate, 0)
        self.nodal, self.held_forest, self._clamped = nodal, stamps.forest, None
        ends = {node for p in variation.parts if p.kind == CAPACITOR for node in (p.plus, p.minus)}
        kept = replace(_with_nodes(solved, read), rates=[])
        if not nodal.deck.uic and (clamps := nodal.clamps(nodal.deck.held)):
            own, clamped = Tape(), stamps_of([*variation.parts, *clamps])
            self.held_forest = clamped.forest
            held = equations_of(clamped, _traced(variation, own), set(live))
            self._clamped = _Filler(own, replace(_with_nodes(held, ends), charging=[]))
        elif not nodal.deck.uic:
            kept = _with_nodes(solved, read | ends)
        self._running = _Filler(tape, kept, *drive_tables, *rate_tables)

    def filled(self, varied: Varied) -> tuple[NodalEquations, NodalEquations, PackedForm]:
        """Equations to read the trials, to find their operating point, and for the kernels.

        The first two differ only where `.ic` clamps some nodes.
        """
        equations, tables = self._running(varied)
        packed = self._pattern._replace(
            drive=self._pattern.drive._replace(offset=tables[0], values=tables[1]),
            rate=self._pattern.rate._replace(offset=tables[2], values=tables[3]),
        )
        return equations, self._clamped(varied)[0] if self._clamped else equations, packed
