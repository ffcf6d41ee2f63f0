"""Nodal analysis: solve a circuit's stamps for the core's state-space form."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from neurodyn.circuit.nodal import elimination
from neurodyn.circuit.nodal.stamps import Stamps, stamps_of
from neurodyn.circuit.spice.parts import Part
from neurodyn.core.checks import Array, Sparse
from neurodyn.core.errors import InputError
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.blocks import compact
from neurodyn.core.forms.form import Form
from neurodyn.core.signals import Signal

_SATURATING = {"tanh", "unipolar", "arctan", "relu", "clip"}


@dataclass(frozen=True, eq=False)
class Reduction:
    """The circuit as a Form whose read-outs are its node voltages and inputs are its sources."""

    stamps: Stamps
    form: Form
    names: tuple[str, ...]  # of the states
    from_capacitors: Sparse  # the states, from the voltage across each part that is a capacitor

    @property
    def nodes(self) -> list[str]:
        return self.stamps.forest.nodes

    @cached_property
    def node_index(self) -> dict[str, int]:
        return {node: i for i, node in enumerate(self.nodes)}

    def part_voltages(self, nodes: Array) -> Array:
        return np.asarray((self.stamps.across[:, : len(self.nodes)] @ nodes.T).T)


def state_name(part: Part, coupled: bool = False) -> str:
    if coupled:  # capacitors also tie it to a source, so it is no plain voltage
        return f"q({part.name})/c"
    if "0" not in (part.plus, part.minus):
        return f"v({part.plus},{part.minus})"
    return part.plus if part.minus == "0" else part.minus


class NotExplicit(Exception):
    """The circuit's equations cannot be solved for its rates once and for all."""


def _in_firing_order(feeds: Sparse) -> Array:
    if not feeds.shape[0]:
        return np.zeros(0, dtype=int)
    group, depth = elimination.levels(feeds)
    if np.any((np.bincount(group)[group] > 1) | (feeds.diagonal() != 0)):
        raise NotExplicit
    return np.argsort(depth, kind="stable")


def _eliminated(stamps: Stamps, strengths: Array) -> tuple[Sparse, Sparse, Sparse, Sparse]:
    """Node voltages, rates and drives from [x, a, u, 1]; and the states from capacitors' voltages."""
    forest = stamps.forest
    nodes, n = len(forest.nodes), len(forest.storing)
    laws = sparse.diags_array(strengths) @ stamps.laws
    currents = stamps.cuts @ sparse.diags_array(1.0 * stamps.conducts) @ laws
    weighted = stamps.cuts[:n] @ sparse.diags_array(strengths * stamps.stores)
    charges = weighted @ stamps.across
    capacitance = charges[:, :nodes] @ forest.by_state
    fixed = (stamps.across - laws)[np.flatnonzero(stamps.shorts)]
    equations = sparse.vstack([charges, fixed, currents[n:]], "csr")
    by_state = sparse.vstack([capacitance, sparse.csr_array((nodes - n, n))])
    voltages = elimination.solve(
        equations[:, :nodes], sparse.hstack([by_state, -equations[:, nodes:]])
    )
    others = sparse.eye_array(equations.shape[1] - nodes, voltages.shape[1], k=n)
    known = sparse.vstack([voltages, others], format="csr")  # all columns, from [x, a, u, 1]
    rate = elimination.solve(capacitance, -currents[:n] @ known)
    return voltages, rate, stamps.arguments @ known, elimination.solve(capacitance, weighted)


def reduce(parts: list[Part]) -> Reduction:
    stamps = stamps_of(parts)
    forest = stamps.forest
    nodes, n, m = len(forest.nodes), len(forest.storing), len(stamps.units)
    strengths = stamps.strengths(np.array([part.value for part in parts], dtype=float))
    if not np.all(np.abs(strengths) < 1e60):
        raise parts[int(np.argmax(np.abs(strengths)))].card.fault("has too extreme a value.")
    try:
        voltages, rate, drive, from_capacitors = _eliminated(stamps, strengths)
    except elimination.Singular:
        raise NotExplicit from None
    if not all(np.isfinite(block.data).all() for block in (voltages, rate, drive)):
        raise InputError("", f"{parts[0].card.source} has values too extreme to compute with.")
    drive.eliminate_zeros()
    units = [unit for unit, _ in stamps.units]
    place = {unit: k for k, unit in enumerate(units)}
    partners = np.array([place[unit.partner] if unit.partner else -1 for unit in units], dtype=int)
    paired = np.flatnonzero(partners >= 0)
    to_partners = sparse.csr_array((np.ones(len(paired)), (paired, partners[paired])), (m, m))
    order = _in_firing_order(abs(drive[:, n : n + m]) + to_partners)

    def affine(rows: Sparse) -> Affine:
        blocks = (rows[:, :n], rows[:, n : n + m][:, order], rows[:, n + m : -1])
        return Affine(rows[:, [-1]].toarray().ravel(), *map(compact, blocks))

    signals = tuple(part.law for part in stamps.sources if isinstance(part.law, Signal))
    kinds = tuple(units[k].activation for k in order)
    form = Form(affine(drive[order]), kinds, affine(rate), signals, affine(voltages))
    if not set(kinds) <= _SATURATING:
        form = replace(
            form,
            partners=np.append(np.argsort(order), -1)[partners[order]] if len(paired) else None,
            origins=tuple(units[k].origin for k in order),
            is_network=False,
        )
    index = {part: i for i, part in enumerate(parts)}
    own = stamps.across[[index[part] for part in forest.storing]][:, :nodes] @ voltages
    coupled = abs(abs(own) - sparse.eye_array(*own.shape)).sum(axis=1) > 1e-6 if n else []
    names = tuple(map(state_name, forest.storing, coupled))
    return Reduction(stamps, form, names, from_capacitors)
