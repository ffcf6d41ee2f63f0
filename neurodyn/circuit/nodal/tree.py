"""The unknowns of a circuit of devices: the voltages along a tree that spans its nodes.

The tree takes voltage sources first, then the capacitors whose voltages a start gives, and then
reaches every other node in one step. Kirchhoff's current law is stated for each edge's cut set, so the
charge of a floating capacitor stands in one equation and never has to cancel between two. A resistance
as small as a wire's is an edge too, and nodes that larger ones join are reached from one of their number.
So the faint currents that fix their common voltage, as between diodes that are off, are not lost in rounding.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet


class Edge(NamedTuple):
    """`name` stands for the voltage from `plus` to `minus`."""

    name: str
    plus: str
    minus: str


def edge_between(plus: str, minus: str) -> Edge:
    """Named as a state is: by its node, or by both if neither is ground."""
    if plus == "0":
        plus, minus = minus, plus
    return Edge(plus if minus == "0" else f"v({plus},{minus})", plus, minus)


class Tree:
    def __init__(self, nodes: Iterable[str]) -> None:
        self.nodes = ["0", *nodes]
        self._groups = DisjointSet(self.nodes)
        self._edges: dict[str, list[tuple[str, str, float]]] = defaultdict(list)

    def add(self, edge: Edge) -> bool:
        """False if it would close a loop."""
        if not self._groups.merge(edge.plus, edge.minus):
            return False
        self._edges[edge.minus].append((edge.plus, edge.name, 1.0))
        self._edges[edge.plus].append((edge.minus, edge.name, -1.0))
        return True

    def add_stars(self, pairs: Iterable[tuple[str, str]]) -> list[Edge]:
        """Join what these pairs would join, each node straight to the first of its company."""
        companies = DisjointSet(self.nodes)
        for node, edges in self._edges.items():
            for other, _, _ in edges:
                companies.merge(node, other)
        for pair in pairs:
            companies.merge(*pair)
        first: dict[str, str] = {}
        rays = (edge_between(node, first.setdefault(companies[node], node)) for node in self.nodes)
        return [edge for edge in rays if self.add(edge)]

    def paths(self) -> dict[str, dict[str, float]]:
        """Each node's voltage, as the signs of the edges between it and ground."""
        paths: dict[str, dict[str, float]] = {"0": {}}
        for node in (queue := ["0"]):
            for other, name, sign in self._edges[node]:
                if other not in paths:
                    paths[other] = paths[node] | {name: sign}
                    queue.append(other)
        return paths
