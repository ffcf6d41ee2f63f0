"""Write one step of Newton's method as a straight program for the kernels.

The elimination is replayed on symbols. Whatever is constant, as most of a circuit's matrix is, is
worked out here and costs the kernels nothing.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from neurodyn.core.expressions.sums import Sum, Term
from neurodyn.kernels.implicit.newton import INVERTED, PLAIN, Program
from neurodyn.solvers.implicit.pivots import Pivot

Value: TypeAlias = tuple[float, int]
"""A factor times a register."""

RIGHT_SIDE = -1  # as a column


@dataclass(slots=True)
class Total:
    terms: dict[int, float] = field(default_factory=dict)
    pairs: list[tuple[float, int, int]] = field(default_factory=list)


class Writer:
    """`place` gives the register of each variable and unit. `one` holds 1, and `first` is free."""

    def __init__(self, place: Mapping[Term, int], one: int, first: int) -> None:
        self.place, self.one, self.first = place, one, first
        self.totals: list[Total] = []
        self.scales: list[int] = []

    def total(self, value: Sum, factor: float = 1.0) -> Total:
        terms = {self.place[term]: factor * own for term, own in value.terms.items() if own}
        if value.constant:
            terms[self.one] = factor * value.constant
        return Total(terms)

    def add(self, total: Total, a: Value, b: Value, sign: float = 1.0) -> None:
        """Add sign·a·b."""
        if not (factor := sign * a[0] * b[0]):
            return
        if self.one in (a[1], b[1]):
            register = a[1] + b[1] - self.one
            total.terms[register] = total.terms.get(register, 0.0) + factor
        else:
            total.pairs.append((factor, a[1], b[1]))

    def register(self, total: Total, scale: int = PLAIN) -> int:
        self.totals.append(total)
        self.scales.append(scale)
        return self.first + len(self.totals) - 1

    def _plain(self, total: Total) -> Value | None:
        if total.pairs or len(total.terms) > 1:
            return None
        return next(((own, k) for k, own in total.terms.items()), (0.0, self.one))

    def value(self, total: Total, times: Value | None = None) -> Value:
        factor, scale = times or (1.0, self.one)
        plain = self._plain(total)
        if plain and self.one in (scale, plain[1]):
            return factor * plain[0], plain[1] + scale - self.one
        return factor, self.register(total, PLAIN if scale == self.one else scale)

    def inverse(self, total: Total) -> Value:
        if (plain := self._plain(total)) and plain[1] == self.one and plain[0]:
            return 1 / plain[0], self.one
        return 1.0, self.register(total, INVERTED)

    def solution(self, entries: dict[tuple[int, int], Total], pivots: list[Pivot]) -> list[int]:
        """The registers of the unknowns, by Crout's form of the elimination."""
        left, rows = defaultdict(Total, entries), []
        for i, j, below, beside in pivots:
            inverse = self.inverse(left[i, j])
            rows.append({k: self.value(left[i, k], inverse) for k in (*beside, RIGHT_SIDE)})
            for other in below:
                multiplier = self.value(left[other, j])
                for k, entry in rows[-1].items():
                    self.add(left[other, k], multiplier, entry, -1.0)
        found = {RIGHT_SIDE: (-1.0, self.one)}
        for pivot, row in zip(reversed(pivots), reversed(rows), strict=True):
            total = Total()
            for k, entry in row.items():
                self.add(total, entry, found[k], -1.0)
            found[pivot.column] = 1.0, self.register(total)
        return [found[j][1] for j in range(len(pivots))]

    def program(self) -> Program:
        terms = [term for total in self.totals for term in total.terms.items()]
        pairs = [pair for total in self.totals for pair in total.pairs]
        registers, factors = np.array(terms).reshape(-1, 2).T.copy()
        weights, lefts, rights = np.array(pairs).reshape(-1, 3).T.copy()
        return Program(
            self.first,
            np.cumsum([0, *(len(total.terms) for total in self.totals)]).astype(np.uint32),
            registers.astype(np.uint32),
            factors,
            np.cumsum([0, *(len(total.pairs) for total in self.totals)]).astype(np.uint32),
            lefts.astype(np.uint32),
            rights.astype(np.uint32),
            weights,
            np.array(self.scales, dtype=np.int32),
        )
