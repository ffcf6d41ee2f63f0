"""Nodal analysis for all trials at once: the same equations as circuit.nodal, worked out on a tape.

A row is a dict from columns to numbers or Terms; for a block of trials, arrays replace the Terms.
The columns are node names, Units, ("x", state), ("u", part) and ONE.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurodyn.circuit.model import BEFORE
from neurodyn.circuit.nodal.topology import Forest, is_short, terms_within
from neurodyn.circuit.spice.expressions import Sum, Unit
from neurodyn.circuit.spice.parts import CAPACITOR, RESISTOR, Part
from neurodyn.core.checks import Array
from neurodyn.core.signals import Signal
from neurodyn.studies.tolerance.variation import Varied

ONE = ("one",)
Combination = dict[Any, Any]


def _add(row: Combination, other: Combination, factor: Any = 1.0) -> None:
    for column, entry in other.items():
        row[column] = row[column] + entry * factor if column in row else entry * factor


def _solve(rows: list[Combination], unknowns: list[Any]) -> dict[Any, Combination]:
    """Each unknown in terms of the other columns, given that every row sums to zero.

    Pivots are chosen on the nominal circuit.
    """
    left, steps = set(unknowns), []
    users: dict[Any, set[int]] = defaultdict(set)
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
    known: dict[Any, Combination] = {}
    for pivot, solved in reversed(steps):
        known[pivot] = _substituted(solved, known)
    return known


def _substituted(row: Combination, known: dict[Any, Combination]) -> Combination:
    result: Combination = {}
    for column, entry in row.items():
        _add(result, known.get(column, {column: 1.0}), entry)
    return result


@dataclass(frozen=True, eq=False)
class NodalEquations:
    nodes: dict[str, Combination]
    units: dict[Unit, Combination]  # each one's z, in an order in which it needs only earlier ones
    rates: list[Combination]
    charging: list[Combination]  # each state from ("c", part), the voltage across each capacitor


def _row_of(law: Sum) -> Combination:
    return {**law.terms, ONE: law.constant} if law.constant else dict(law.terms)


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


def equations_of(
    parts: list[Part], forest: Forest, varied: Varied, live: set[str]
) -> NodalEquations:
    """Sources that are not `live` are held at their values just before time 0.

    `varied` has one trial, of numbers and Terms. Parts beyond those it knows do not vary.
    """
    n = len(forest.storing)
    cuts: dict[str, dict[int, float]] = {node: {} for node in ("0", *forest.nodes)}
    for matrix, first in ((forest.by_state, 0), (forest.by_island, n)):
        entries = matrix.tocoo()
        for i, j, sign in zip(*entries.coords, entries.data, strict=True):
            cuts[forest.nodes[i]] = {**cuts[forest.nodes[i]], first + int(j): float(sign)}
    currents: list[Combination] = [{} for _ in range(n + forest.by_island.shape[1])]
    charges, stored, initial = ([dict[Any, Any]() for _ in range(n)] for _ in range(3))
    fixed: list[Combination] = []
    units: dict[Unit, Combination] = {}
    for k, part in enumerate(parts):
        value = (
            varied.table.item(k, 0) if k < len(varied.table) - len(varied.others) else part.value
        )
        law = varied.law(k, part)
        across = {
            node: sign
            for node, sign in ((part.plus, 1.0), (part.minus, -1.0))
            if node != "0" and part.plus != part.minus
        }
        crossed = dict(cuts[part.plus])
        _add(crossed, cuts[part.minus], -1.0)
        crossed = {cut: sign for cut, sign in crossed.items() if sign}
        own: Combination = across
        if isinstance(law, Signal):
            own = {("u", part.name): value} if part.name in live else {ONE: value * law(BEFORE)}
            _add(own, {ONE: shift} if (shift := varied.other("shift", k)) else {})
            value = 1.0
        elif isinstance(law, Sum):
            own = _row_of(law)
            units |= {
                unit: _row_of(unit.argument) for unit in terms_within(law) if isinstance(unit, Unit)
            }
        if is_short(part):
            fixed.append(dict(across))
            _add(fixed[-1], own if law else {}, -value)
            continue
        for cut, sign in crossed.items():
            if part.kind != CAPACITOR:
                _add(currents[cut], own, sign / value if part.kind == RESISTOR else sign * value)
            elif cut < n:
                _add(charges[cut], across, sign * value)
                _add(stored[cut], {("x", j): s for j, s in crossed.items()}, -sign * value)
                _add(initial[cut], {("c", k): sign * value})
    simple = [len(row) == 1 and len(initial[i]) == 1 for i, row in enumerate(stored)]
    holding = [{**charges[i], **stored[i]} for i in range(n)]
    for i in np.flatnonzero(simple):  # the capacitance cancels, which keeps Terms out of these rows
        holding[i] = {column: math.copysign(1, entry) for column, entry in holding[i].items()}
    nodes = _solve([*fixed, *holding, *currents[n:]], forest.nodes)
    states = [("x", j) for j in range(n)]
    slopes = [("slope", j) for j in range(n)]
    moving = [
        {("slope", column[1]): -entry for column, entry in stored[i].items()} | currents[i]
        for i in range(n)
    ]
    rates, charging = (
        _solve(moving, slopes),
        _solve([stored[i] | initial[i] for i in range(n)], states),
    )
    drives = _in_order({unit: _substituted(row, nodes) for unit, row in units.items()})
    return NodalEquations(
        nodes,
        drives,
        [_substituted(rates[key], nodes) for key in slopes],
        [charging[key] for key in states],
    )


def evaluated(row: Combination, columns: dict[Any, Any], count: int) -> Array:
    return np.asarray(
        sum((entry * columns[column] for column, entry in row.items()), np.zeros(count))
    )
