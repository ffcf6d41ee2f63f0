"""Each part's share of the nodal equations: its stamp.

The states are charge over capacitance, x = Cc⁻¹ Pᵀ C v, with P the forest's `by_state` and
Cc = Pᵀ C P. A source behind a capacitor moves no such charge, so its derivative never appears.
Given x, the units a and the sources u, node voltages follow from one linear system: an equation
for each voltage source, each state, and the current into each island.

The stamps leave the parts' strengths open. `reduction.py` puts in the nominal ones, and a tolerance
study those of each trial.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from neurodyn.circuit.nodal.topology import Forest, forest_of
from neurodyn.circuit.spice.expressions import voltage
from neurodyn.circuit.spice.parts import CAPACITOR, RESISTOR, Part, is_short, terms_within
from neurodyn.core.checks import Array, Sparse
from neurodyn.core.expressions.sums import Sum, Unit
from neurodyn.core.signals import Signal


@dataclass(frozen=True, eq=False)
class Stamps:
    """Every matrix but `cuts` has a row for each part or unit, and the columns [nodes, units, sources, 1].

    A part's strength times its row of `laws` is its current, or its charge if it `stores`, or its
    voltage if it `shorts`. By Kirchhoff's current law these add up over each row of `cuts`.
    """

    parts: list[Part]
    forest: Forest
    units: list[tuple[Unit, Part]]
    sources: list[Part]
    across: Sparse  # each part's voltage
    laws: Sparse
    arguments: Sparse  # each unit's z
    cuts: Sparse  # [state or island, part]: ±1 where the part crosses that cut set
    shorts: Array
    stores: Array

    @property
    def conducts(self) -> Array:
        return np.asarray(~self.shorts & ~self.stores)

    def strengths(self, values: Array) -> Array:
        """Conductances for resistors, and the values themselves for other parts."""
        resists = np.array([part.kind == RESISTOR for part in self.parts]) & ~self.shorts
        strengths = values.copy()
        strengths[resists] = 1 / strengths[resists]
        return strengths


def stamps_of(parts: list[Part]) -> Stamps:
    forest = forest_of(parts)
    units = [(t, part) for part in parts for t in terms_within(part.law) if isinstance(t, Unit)]
    sources = [part for part in parts if isinstance(part.law, Signal)]
    keys = [*forest.nodes, *(unit for unit, _ in units), *sources, None]
    column: dict[object, int] = {key: i for i, key in enumerate(keys)}

    def terms(row: Sum | Part) -> Iterable[tuple[object, float]]:
        return [(row, 1.0)] if isinstance(row, Part) else [*row.terms.items(), (None, row.constant)]

    def matrix(rows: Sequence[Sum | Part]) -> Sparse:
        entries = [
            (i, column[key], factor)
            for i, row in enumerate(rows)
            for key, factor in terms(row)
            if factor
        ]
        i, j, factors = np.array(entries).reshape(-1, 3).T
        return sparse.csr_array((factors, (i.astype(int), j.astype(int))), (len(rows), len(column)))

    voltages = [voltage(part.plus, part.minus) for part in parts]
    laws = [
        part if isinstance(part.law, Signal) else part.law or own
        for part, own in zip(parts, voltages, strict=True)
    ]
    across = matrix(voltages)
    sides = sparse.hstack([forest.by_state, forest.by_island], format="csr")
    return Stamps(
        parts,
        forest,
        units=units,
        sources=sources,
        across=across,
        laws=matrix(laws),
        arguments=matrix([unit.argument for unit, _ in units]),
        cuts=(across[:, : len(forest.nodes)] @ sides).T.tocsr(),
        shorts=np.array([is_short(part) for part in parts]),
        stores=np.array([part.kind == CAPACITOR for part in parts]),
    )
