"""Solve a sparse system for a sparse right side, keeping every structural zero exact.

A matching and the strongly connected components put the matrix in block triangular form (the
Dulmage–Mendelsohn decomposition), and only the blocks are factorised.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, maximum_bipartite_matching
from scipy.sparse.linalg import splu

from neurodyn.core.checks import Array, Sparse
from neurodyn.core.resources import require_memory


class Singular(Exception):
    """The equations do not fix the unknowns at these indices."""

    def __init__(self, unknowns: Array) -> None:
        self.unknowns = unknowns


def levels(needs: Sparse) -> tuple[Array, Array]:
    """For a graph in which row i needs its columns: each node's loop, and how deep that lies."""
    count, group = connected_components(needs, connection="strong")
    rows, columns = needs.nonzero()
    apart = group[rows] != group[columns]
    places = (group[columns[apart]], group[rows[apart]])
    feeds = sparse.csr_array((np.ones(len(places[0])), places), shape=(count, count))
    waiting, depth = np.bincount(feeds.indices, minlength=count).tolist(), [0] * count
    pointers, fed = feeds.indptr.tolist(), feeds.indices.tolist()
    for ready in (queue := [g for g in range(count) if not waiting[g]]):
        for later in fed[pointers[ready] : pointers[ready + 1]]:
            depth[later], waiting[later] = max(depth[later], depth[ready] + 1), waiting[later] - 1
            if not waiting[later]:
                queue.append(later)
    return group, np.array(depth, dtype=int)[group]


def _solve_block(block: Sparse, right: Sparse, unknowns: Array) -> Sparse:
    used = np.unique(right.indices)
    size = 60.0 * len(unknowns) * len(used)
    require_memory(
        size, "", "Eliminating this circuit's nodes", "ground its capacitors, or shrink it"
    )
    scale = sparse.diags_array(1 / abs(block).max(axis=1).toarray().ravel())
    try:
        factors = splu(sparse.csc_array(scale @ block))
    except RuntimeError:
        raise Singular(unknowns) from None
    if np.abs(factors.U.diagonal()).min() < 1e-15:
        raise Singular(unknowns)
    solved = sparse.csr_array(factors.solve((scale @ right[:, used]).toarray()))
    return sparse.csr_array((solved.data, used[solved.indices], solved.indptr), shape=right.shape)


def solve(matrix: Sparse, right: Sparse) -> Sparse:
    """Substitute level by level, and factorise only the unknowns that depend on one another."""
    matrix, right = sparse.csr_array(matrix), sparse.csr_array(right)
    matrix.eliminate_zeros()
    if not matrix.shape[0]:
        return right
    equation = maximum_bipartite_matching(matrix, perm_type="row")
    if np.any(equation < 0):
        raise Singular(np.flatnonzero(equation < 0))
    matrix, right = matrix[equation], right[equation]
    group, depth = levels(matrix)
    alone = np.bincount(group)[group] == 1
    order = np.lexsort((group, ~alone, depth))
    matrix, right = matrix[order][:, order], right[order]
    group, depth, alone = group[order], depth[order], alone[order]

    solved = sparse.csr_array((0, right.shape[1]))
    firsts = np.flatnonzero(np.diff(depth, prepend=-1))
    for first, last in zip(firsts, [*firsts[1:], len(order)], strict=True):
        rows = matrix[first:last]
        rest, within = right[first:last] - rows[:, :first] @ solved, rows[:, first:last]
        singles = int(alone[first:last].sum())
        pieces = (
            [sparse.diags_array(1 / within.diagonal()[:singles]) @ rest[:singles]]
            if singles
            else []
        )
        starts = singles + np.flatnonzero(np.diff(group[first + singles : last], prepend=-1))
        for a, b in zip(starts, [*starts[1:], last - first], strict=False):
            pieces.append(
                _solve_block(within[a:b][:, a:b], rest[a:b], order[first + a : first + b])
            )
        solved = sparse.vstack([solved, *pieces], format="csr")
    return solved[np.argsort(order)]
