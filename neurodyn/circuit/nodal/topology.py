"""The graph of a circuit: which capacitors hold its states, and what makes it unsolvable."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet

from neurodyn.circuit.spice.expressions import current_in, unit_of
from neurodyn.circuit.spice.parts import (
    CAPACITOR,
    CURRENT,
    INDUCTOR,
    VOLTAGE,
    Part,
    is_short,
    terms_within,
)
from neurodyn.core.checks import Sparse
from neurodyn.core.wording import listed

_MOST_PATHS = 20_000_000


def nodes_of(parts: list[Part]) -> list[str]:
    return [node for node in dict.fromkeys(n for part in parts for n in part.nodes) if node != "0"]


def refuse_floating(parts: list[Part], paths: Iterable[Part], problem: str) -> None:
    """Refuse the nodes that `paths` do not join to ground."""
    groups = DisjointSet(["0", *nodes_of(parts)])
    for part in paths:
        for one, other in pairwise(part.joined):
            groups.merge(one, other)
    for part in parts:
        for node in part.nodes:
            if not groups.connected(node, "0"):
                raise part.card.fault(f"is on {listed(sorted(groups.subset(node)))}, {problem}")


def conducts(part: Part) -> bool:
    """Whether its current depends on its own voltage."""
    if part.kind == CURRENT:
        return not {part.plus, part.minus}.isdisjoint(terms_within(part.law))
    return part.kind != CAPACITOR or part.value > 0


def refuse_unsound(parts: list[Part]) -> None:
    """A law that reads what is not there, a node that floats, or a loop of voltage sources."""
    nodes = nodes_of(parts)
    known = {*nodes, *(current_in(p.name) for p in parts if p.kind in (VOLTAGE, INDUCTOR))}
    for part in parts:
        for term in terms_within(part.law):
            if isinstance(term, str) and term not in known:
                if unit_of(term) == "A":
                    raise part.card.fault(
                        f"reads {term}, which is not the current of a voltage source or a coil; "
                        "put a source of 0 V in series, and read that."
                    )
                raise part.card.fault(f"reads the node {term!r}, which nothing is connected to.")
    refuse_floating(parts, filter(conducts, parts), "with no path to ground (node 0); connect it.")
    refuse_loops(
        filter(is_short, parts), nodes, "of voltage sources {}; add a resistor or remove one."
    )


def refuse_loops(parts: Iterable[Part], nodes: list[str], problem: str) -> None:
    groups = DisjointSet(["0", *nodes])
    joined: dict[str, list[tuple[str, Part]]] = defaultdict(list)
    for part in parts:
        if not groups.merge(part.plus, part.minus):
            raise part.card.fault("closes a loop " + problem.format(_way_round(part, joined)))
        joined[part.plus].append((part.minus, part))
        joined[part.minus].append((part.plus, part))


@dataclass(frozen=True, eq=False)
class Forest:
    """Node voltages in terms of a forest of voltage sources and capacitors.

    v = (the sources' share) + by_state·(voltages of `storing`) + by_island·(each island's level),
    where an island is a tree that does not hold ground.
    """

    nodes: list[str]
    storing: list[Part]
    by_state: Sparse
    by_island: Sparse


def _incidence(places: list[list[tuple[int, float]]], width: int) -> Sparse:
    rows = np.repeat(np.arange(len(places)), [len(place) for place in places])
    columns, signs = np.array([entry for place in places for entry in place]).reshape(-1, 2).T
    return sparse.csr_array((signs, (rows, columns.astype(int))), shape=(len(places), width))


def _way_round(closing: Part, joined: dict[str, list[tuple[str, Part]]]) -> str:
    routes: dict[str, tuple[str, Part] | None] = {closing.plus: None}
    for node in (queue := [closing.plus]):
        for neighbour, part in joined[node]:
            if neighbour not in routes:
                routes[neighbour] = (node, part)
                queue.append(neighbour)
    names, at = [], closing.minus
    while hop := routes[at]:
        at = hop[0]
        names.append(hop[1].card.name)
    return f"with {listed(names)}" if names else "on its own node"


def forest_of(parts: list[Part]) -> Forest:
    nodes = nodes_of(parts)
    groups = DisjointSet(["0", *nodes])
    joined: dict[str, list[tuple[str, Part]]] = defaultdict(list)
    capacitors = [part for part in parts if part.kind == CAPACITOR and part.value > 0]
    # Grounded capacitors come first, so that states are node voltages wherever they can be.
    capacitors.sort(key=lambda part: "0" not in (part.plus, part.minus))
    chosen = set()
    for part in [*filter(is_short, parts), *capacitors]:
        if groups.merge(part.plus, part.minus):
            joined[part.plus].append((part.minus, part))
            joined[part.minus].append((part.plus, part))
            chosen.add(part)
    storing = [part for part in parts if part in chosen and part.kind == CAPACITOR]
    state = {part: i for i, part in enumerate(storing)}

    above: dict[str, list[tuple[int, float]]] = {}  # the capacitors between a node and its root
    island: dict[str, list[tuple[int, float]]] = {}
    islands = entries = 0
    for root in ["0", *nodes]:
        if root in above:
            continue
        above[root], island[root] = [], [] if root == "0" else [(islands, 1.0)]
        islands += root != "0"
        for node in (queue := [root]):
            for neighbour, part in joined[node]:
                if neighbour not in above:
                    rising = neighbour == part.plus or node == "0"
                    step = [(state[part], 1.0 if rising else -1.0)] if part in state else []
                    above[neighbour], island[neighbour] = above[node] + step, island[root]
                    queue.append(neighbour)
                    if (entries := entries + len(above[neighbour])) > _MOST_PATHS:
                        raise part.card.fault("is in too long a chain of floating capacitors.")
    return Forest(
        nodes,
        storing,
        _incidence([above[node] for node in nodes], len(storing)),
        _incidence([island[node] for node in nodes], islands),
    )
