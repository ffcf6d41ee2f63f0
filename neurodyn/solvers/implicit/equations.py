"""Equations q(y)' = f(y), in which most q may be absent, and their form for the kernels."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.expressions.slopes import Slopes
from neurodyn.core.expressions.sums import Sum, Term, Unit, Workspace, of, units_within, working_in
from neurodyn.core.forms.operations import OPERATIONS
from neurodyn.kernels import activations, simd
from neurodyn.kernels.flows.form import PackedAffine
from neurodyn.kernels.implicit.newton import Packed, Space
from neurodyn.solvers.implicit.pivots import Pivot, Singular, pivots_of
from neurodyn.solvers.implicit.program import RIGHT_SIDE, Total, Writer

_BENDS = activations.NAMES[: activations.LINEAR]


def wanted(name: str) -> str:
    """The parameter to which an unknown is brought."""
    return f"wanted {name}"


def unlimited() -> Workspace:
    return Workspace(operations=math.inf, coefficients=math.inf)


@dataclass(frozen=True, eq=False)
class Equations:
    """Row k is charges[k]' = flows[k], and mainly fixes the unknown k.

    `sources` may change with time, and `parameters` do not. A row of values has the unknowns, the
    sources and the parameters, in that order.
    """

    unknowns: tuple[str, ...]
    flows: Sequence[Sum]
    charges: Mapping[int, Sum]
    sizes: Array  # of the unknowns; infinite for one that only follows from the others
    sources: tuple[str, ...]
    parameters: Mapping[str, float]  # with their nominal values
    rate: float  # a typical 1/step, at which pivots are chosen
    slopes: Slopes
    workspace: Workspace = field(default_factory=unlimited)

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.unknowns, *self.sources, *self.parameters)

    def with_unknowns(self, rows: Mapping[str, Sum], sizes: Sequence[float] | Array) -> Self:
        """With further unknowns, each fixed by its row."""
        return replace(
            self,
            unknowns=(*self.unknowns, *rows),
            flows=[*self.flows, *rows.values()],
            sizes=np.append(self.sizes, sizes),
        )

    def with_sources_sought(self, sizes: Array) -> Self:
        """The sources become unknowns that are brought to their values, so that steps limit them too.

        Otherwise a supply would put a junction far into conduction before the first step.
        """
        rows = {name: of(wanted(name)) - of(name) for name in self.sources}
        sources = tuple(map(wanted, self.sources))
        return replace(self.with_unknowns(rows, sizes), sources=sources)

    def static(self) -> Self:
        """With the unknowns themselves in place of the charges, so that α ties each to a value."""
        return replace(self, charges=dict(enumerate(map(of, self.unknowns))), rate=0.0)

    @cached_property
    def jacobians(self) -> tuple[list[dict[int, Sum]], dict[int, dict[int, Sum]]]:
        """The rows of ∂f/∂y and of ∂q/∂y."""
        column = {name: j for j, name in enumerate(self.unknowns)}

        def row(value: Sum) -> dict[int, Sum]:
            slopes = self.slopes.by_variables(value)
            return {column[name]: slope for name, slope in slopes.items() if name in column}

        with working_in(self.workspace):
            return list(map(row, self.flows)), {k: row(q) for k, q in self.charges.items()}

    def _sample(self, faint: float) -> list[dict[int, float]]:
        """The matrix near zero volts. Slopes that may be anything elsewhere get random, `faint` values."""
        generator, values = random.Random(0), dict[Term, float](self.parameters.items())

        def value(term: Term) -> float:
            if term not in values:
                found = math.nan if term in self.slopes.of_laws else 1e-3 * generator.random()
                if isinstance(term, Unit) and not math.isnan(found):
                    given = [entry(term.argument), *([value(term.partner)] if term.partner else [])]
                    found = float(OPERATIONS[term.activation].value(*given))
                values[term] = found if abs(found) < 1e30 else faint * generator.uniform(0.5, 1.5)
            return values[term]

        def entry(own: Sum) -> float:
            if not own.terms:
                return own.constant
            return own.constant + sum([factor * value(term) for term, factor in own.terms.items()])

        of_flows, of_charges = self.jacobians
        rows = [{j: entry(slope) for j, slope in row.items()} for row in of_flows]
        for i, row in of_charges.items():
            for j, slope in row.items():
                rows[i][j] = rows[i].get(j, 0.0) - self.rate * entry(slope)
        return rows

    @cached_property
    def pivots(self) -> list[Pivot]:
        """Entries that never vanish are preferred. Raises Singular if there are none to be had."""
        with np.errstate(all="ignore"):
            try:
                return pivots_of(self._sample(1e-30))
            except Singular:
                return pivots_of(self._sample(1e-3))

    def _units(self) -> tuple[list[Unit], int]:
        """All that are needed, and how many of them come first since only parameters feed them."""
        of_flows, of_charges = self.jacobians
        slopes = (slope for row in (*of_flows, *of_charges.values()) for slope in row.values())
        units = units_within([*self.flows, *self.charges.values(), *slopes])
        steady: set[Term | None] = {None, *self.parameters}
        for one in units:
            if one.partner in steady and steady.issuperset(one.argument.terms):
                steady.add(one)
        return sorted(units, key=lambda one: one not in steady), len(steady.intersection(units))

    def _step(self, writer: Writer) -> tuple[list[int], list[int], list[int]]:
        """The registers of the moves, of the charges, and of the charges after the moves."""
        of_flows, of_charges = self.jacobians
        entries = {(i, RIGHT_SIDE): writer.total(f, -1.0) for i, f in enumerate(self.flows)}
        for i, row in enumerate(of_flows):
            entries |= {(i, j): writer.total(slope) for j, slope in row.items()}
        one, alpha = (1.0, writer.one), (1.0, writer.one + 1)
        charges = [writer.register(writer.total(q)) for q in self.charges.values()]
        capacitances = [
            {j: writer.value(writer.total(slope)) for j, slope in row.items()}
            for row in of_charges.values()
        ]
        for k, i in enumerate(self.charges):
            writer.add(entries[i, RIGHT_SIDE], alpha, (1.0, charges[k]))
            writer.add(entries[i, RIGHT_SIDE], one, (1.0, writer.one + 2 + k))
            for j, value in capacitances[k].items():
                writer.add(entries.setdefault((i, j), Total()), alpha, value, -1.0)
        moves, following = writer.solution(entries, self.pivots), []
        for charge, own in zip(charges, capacitances, strict=True):
            total = Total({charge: 1.0})
            for j, value in own.items():
                writer.add(total, value, (1.0, moves[j]))
            following.append(writer.register(total))
        return moves, charges, following

    @cached_property
    def packed(self) -> Packed:
        (units, steady), one = self._units(), len(self.variables)
        first_unit = one + 2 + len(self.charges)
        place: dict[Term, int] = {name: k for k, name in enumerate(self.variables)}
        place |= {own: k for k, own in enumerate(units, first_unit)}
        writer = Writer(place, one, first_unit + len(units))
        moves, charges, following = (np.array(k, dtype=np.uint32) for k in self._step(writer))
        drives = [own.argument for own in units]
        drive = PackedAffine(
            offset=np.array([z.constant for z in drives], dtype=float),
            dense=np.empty((0, 0)),
            first=0,
            pointers=np.cumsum([0, *(len(z.terms) for z in drives)]).astype(np.uint32),
            columns=np.array([place[term] for z in drives for term in z.terms], dtype=np.uint32),
            values=np.array([factor for z in drives for factor in z.terms.values()], dtype=float),
        )
        changing = list(enumerate(units))[steady:]
        events = [k for k, own in changing if own.origin and own.activation in _BENDS]
        steep = [k for k, own in changing if own.activation in ("exp", "expm1")]
        return Packed(
            drive,
            codes=activations.codes_of(own.activation for own in units),
            partners=np.array([place[u.partner] if u.partner else 0 for u in units], np.uint32),
            first_unit=first_unit,
            steady=steady,
            program=writer.program(),
            one=one,
            moves=moves,
            charges=charges,
            next_charges=following,
            guards=np.array(events + steep, dtype=np.int64),
            events=len(events),
        )

    def space(self) -> Space:
        """Room for one thread."""
        packed, n = self.packed, len(self.unknowns)
        return Space(
            registers=simd.rows(packed.program.first + len(packed.program.scales)),
            weights=simd.rows(n),
            before=simd.rows(n + len(packed.guards) + 1),
            charges=simd.rows(len(self.charges)),
        )
