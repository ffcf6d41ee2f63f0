"""Choose the pivots of a sparse elimination once, so that every lane and step can use them.

They are taken on the diagonal, in the order of least fill (Markowitz's rule). One that is nearly zero
in a sample of the matrix waits for fill, and at the last gives way to the largest entry of its row.
"""

import heapq
from collections import defaultdict
from typing import NamedTuple

_WEAK = 1e-11  # of its row's largest entry
_CANCELLED = 1e-15
_WAITING = 10**12


class Singular(Exception):
    """The equations do not fix this unknown."""

    def __init__(self, unknown: int) -> None:
        self.unknown = unknown


class Pivot(NamedTuple):
    row: int
    column: int
    below: list[int]  # the other rows with an entry in its column
    beside: list[int]  # the other columns of its row


def pivots_of(rows: list[dict[int, float]]) -> list[Pivot]:
    """The sample's `rows` are used up."""
    users: dict[int, set[int]] = defaultdict(set)
    for i, row in enumerate(rows):
        for j in row:
            users[j].add(i)
    column_of, row_of = dict(enumerate(range(len(rows)))), list(range(len(rows)))

    def cost(i: int) -> int:
        row, j = rows[i], column_of[i]
        is_weak = abs(row.get(j, 0.0)) <= _WEAK * max(map(abs, row.values()), default=0)
        return (len(row) - 1) * (len(users[j]) - 1) + _WAITING * is_weak

    costs = [cost(i) for i in column_of]
    queue, found = sorted(zip(costs, column_of, strict=True)), []
    while queue:
        price, i = heapq.heappop(queue)
        if i not in column_of or price != costs[i]:
            continue
        row, j = rows[i], column_of.pop(i)
        if price > _WAITING / 2:
            if not any(row.values()):
                raise Singular(j)
            if (best := max(row, key=lambda k: abs(row[k]))) != j:
                other_row = row_of[best]
                column_of[other_row], row_of[j], j = j, other_row, best
        pivot, below = row.pop(j), sorted(users.pop(j) - {i})
        for k in row:
            users[k].discard(i)
            users[k].update(below)
        for other in map(rows.__getitem__, below):
            factor = other.pop(j) / pivot
            for k, entry in row.items():
                left = other.get(k, 0.0) - factor * entry
                other[k] = left if abs(left) > _CANCELLED * abs(factor * entry) else 0.0
        found.append(Pivot(i, j, below, list(row)))
        touched = {*below, *map(row_of.__getitem__, row), row_of[j]}
        for k in filter(column_of.__contains__, touched):
            if (price := cost(k)) != costs[k]:
                costs[k] = price
                heapq.heappush(queue, (price, k))
    return found
