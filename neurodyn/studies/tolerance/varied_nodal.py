"""Solve a circuit's stamps for all trials at once, by Gaussian elimination that is recorded on a tape.

A combination maps columns to numbers or Terms; for a block of trials, arrays replace the Terms.
The columns are node names, Units, ("x", state), ("u", part) and ONE.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from neurodyn.circuit.nodal.nodal import BEFORE
from neurodyn.circuit.nodal.stamps import Stamps
from neurodyn.circuit.spice.parts import terms_within
from neurodyn.core.checks import Array, Sparse
from neurodyn.core.expressions.sums import Sum, Unit
from neurodyn.core.signals import Signal
from neurodyn.studies.tolerance.variation import Varied

Key: TypeAlias = Hashable
Entry: TypeAlias = Any  # a number, a Term or an array, under the same arithmetic
Combination: TypeAlias = dict[Key, Entry]
ONE = ("one",)


def _add(row: Combination, other: Combination, factor: Entry = 1.0) -> None:
    for column, entry in other.items():
        row[column] = row[column] + entry * factor if column in row else entry * factor


def _solve(rows: list[Combination], unknowns: Sequence[Key]) -> dict[Key, Combination]:
    """Each unknown in terms of the other columns, given that every row sums to zero.

    Pivots are chosen on the nominal circuit.
    """
    left, steps = set(unknowns), []
    users: dict[Key, set[int]] = defaultdict(set)
    pending = dict(enumerate(rows))
    for i, row in pending.items():
        for column in left.intersection(row):
            users[column].add(i)
    counts = {i: len(left.intersection(row)) for i, row in pending.items()}
    while pending:
        i = min(counts, key=counts.__getitem__)
        row, _ = pending.pop(i), counts.pop(i)
        sizes = {column: abs(float(entry)) for column, entry in row.items() if column in left}
        pivot = min(
            (c for c, size in sizes.items() if size >= 0.1 * max(sizes.values())),
            key=lambda c: len(users[c]),
        )
        scale = -1 / row.pop(pivot)
        steps.append((pivot, solved := {column: entry * scale for column, entry in row.items()}))
        left.remove(pivot)
        for j in sorted(users.pop(pivot) & pending.keys()):
            _add(pending[j], solved, pending[j].pop(pivot))
            counts[j] = len(left.intersection(pending[j]))
            for column in left.intersection(solved):
                users[column].add(j)
    known: dict[Key, Combination] = {}
    for pivot, solved in reversed(steps):
        known[pivot] = _substituted(solved, known)
    return known


def _substituted(row: Combination, known: dict[Key, Combination]) -> Combination:
    result: Combination = {}
    for column, entry in row.items():
        _add(result, known.get(column, {column: 1.0}), entry)
    return result


@dataclass(frozen=True, eq=False)
class NodalEquations:
    nodes: dict[Key, Combination]
    units: dict[Unit, Combination]  # each one's z, in an order in which it needs only earlier ones
    rates: list[Combination]
    charging: list[Combination]  # each state from ("c", part), the voltage across each capacitor


def _row_of(law: Sum) -> Combination:
    row: Combination = dict(law.terms.items())
    return row | {ONE: law.constant} if law.constant else row


def _in_order(units: dict[Unit, Combination]) -> dict[Unit, Combination]:
    done: dict[Unit, Combination] = {}
    while len(done) < len(units):
        waiting = {u: row for u, row in units.items() if u not in done}
        ready = {
            u: row
            for u, row in waiting.items()
            if not any(c in waiting and float(e) for c, e in row.items())
        }
        done |= {
            u: {c: e for c, e in row.items() if c not in waiting}
            for u, row in (ready or waiting).items()
        }
    return done


def _rows(matrix: Sparse, keys: Sequence[Key]) -> list[Combination]:
    columns, entries = matrix.indices.tolist(), matrix.data.tolist()
    return [
        {keys[columns[k]]: entries[k] for k in range(first, last) if entries[k]}
        for first, last in pairwise(matrix.indptr.tolist())
    ]


def _laws(
    stamps: Stamps, varied: Varied, live: set[str], across: list[Combination]
) -> tuple[list[Combination], list[Entry], dict[Unit, Combination]]:
    """The trial's own rows of `stamps.laws`, its strengths, and its units' arguments."""
    values = np.array([part.value for part in stamps.parts], dtype=object)
    known = len(varied.table) - len(varied.others)
    values[:known] = varied.table[:known, 0]
    laws, strengths = list(across), stamps.strengths(values).tolist()
    units: dict[Unit, Combination] = {}
    for k, part in enumerate(stamps.parts):
        law = varied.law(k, part)
        if isinstance(law, Signal):
            value, strengths[k] = strengths[k], 1.0
            laws[k] = {("u", part.name): value} if part.name in live else {ONE: value * law(BEFORE)}
            _add(laws[k], {ONE: shift} if (shift := varied.other("shift", k)) else {})
        elif isinstance(law, Sum):
            laws[k] = _row_of(law)
            units |= {t: _row_of(t.argument) for t in terms_within(law) if isinstance(t, Unit)}
        elif stamps.shorts[k]:
            laws[k] = {}
    return laws, strengths, units


def equations_of(stamps: Stamps, varied: Varied, live: set[str]) -> NodalEquations:
    """Sources that are not `live` are held at their values just before time 0.

    `varied` has one trial, of numbers and Terms. Parts beyond those it knows do not vary.
    """
    forest, count = stamps.forest, len(stamps.parts)
    n, across = len(forest.storing), _rows(stamps.across, forest.nodes)
    laws, strengths, units = _laws(stamps, varied, live, across)
    states, slopes = ([(name, j) for j in range(n)] for name in ("x", "slope"))

    def summed(
        cuts: Sparse, chosen: Array, rows: list[Combination], sign: float = 1.0
    ) -> list[Combination]:
        """Over the chosen parts of each cut set: the strength times the row."""
        totals: list[Combination] = [{} for _ in range(cuts.shape[0])]
        entries = (cuts @ sparse.diags_array(sign * chosen)).tocsc().tocoo()
        for i, k, side in zip(*(v.tolist() for v in (*entries.coords, entries.data)), strict=True):
            _add(totals[i], rows[k], side * strengths[k])
        return totals

    over_states, stores = stamps.cuts[:n], stamps.stores
    currents = summed(stamps.cuts, stamps.conducts, laws)
    charges = summed(over_states, stores, across)
    stored = summed(over_states, stores, _rows(over_states.T.tocsr(), states), -1.0)
    initial = summed(over_states, stores, [{("c", k): 1.0} for k in range(count)])
    fixed = [dict(across[k]) for k in np.flatnonzero(stamps.shorts)]
    for row, k in zip(fixed, np.flatnonzero(stamps.shorts), strict=True):
        _add(row, laws[k], -strengths[k])
    holding = [charges[i] | stored[i] for i in range(n)]
    for i in range(n):
        if len(stored[i]) == len(initial[i]) == 1:  # the capacitance cancels, which keeps Terms out
            holding[i] = {column: math.copysign(1, entry) for column, entry in holding[i].items()}
    nodes = _solve([*fixed, *holding, *currents[n:]], forest.nodes)
    slope_of: dict[Key, Key] = dict(zip(states, slopes, strict=True))
    moving = [
        {slope_of[x]: -entry for x, entry in stored[i].items()} | currents[i] for i in range(n)
    ]
    rates = _solve(moving, slopes)
    charging = _solve([stored[i] | initial[i] for i in range(n)], states)
    return NodalEquations(
        nodes,
        units=_in_order({unit: _substituted(row, nodes) for unit, row in units.items()}),
        rates=[_substituted(rates[key], nodes) for key in slopes],
        charging=[charging[key] for key in states],
    )


def evaluated(row: Combination, columns: Mapping[Key, Entry], count: int) -> Array:
    return np.asarray(
        sum((entry * columns[column] for column, entry in row.items()), np.zeros(count))
    )
