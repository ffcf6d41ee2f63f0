"""Linear algebra on a closed chain of links, each of which carries a change of state to the next.

A link is an interval of a flow's mesh, or one step of a map.
"""

import numpy as np

from neurodyn.core.checks import Array

_LEAST_LOG = -10.0  # of a multiplier, below which a mesh gets it wrong, and it matters to nothing
_STRETCH = 1e5  # at which a chain is cut, as in multiple shooting


def _runs(links: Array) -> tuple[Array, Array, Array]:
    """For each link, its run and the product of the run's links before it; and each run's product."""
    count, n, width = links.shape
    squares = np.tile(np.eye(width), (count, 1, 1))
    squares[:, :n] = links
    growth = np.abs(links[:, :, :n]).sum(axis=2).max(axis=1).tolist()
    runs, before, wholes = np.zeros(count, dtype=int), np.empty_like(squares), list[Array]()
    product, bound = np.eye(width), 1.0
    for k, square in enumerate(squares):
        runs[k], before[k] = len(wholes), product
        product, bound = square @ product, bound * growth[k]
        if bound > _STRETCH:
            bound = np.abs(product[:n, :n]).sum(axis=1).max()
        if bound > _STRETCH or k == count - 1:
            wholes.append(product[:n])
            product, bound = np.eye(width), 1.0
    return runs, before, np.array(wholes)


def solved(local: Array, n: int, borders: Array) -> tuple[Array, Array]:
    """Newton's step and the tangent, each as the changes of all nodes and then of q further unknowns.

    local[link] gives the changes of its nodes from [the change at its start, those q, 1]. Its last n
    rows are the next link's start. The q `borders` are rows over all unknowns, which the step must be
    at right angles to. So must the tangent, but for the last.
    """
    (count, height, _), q = local.shape, len(borders)
    runs, before, wholes = _runs(local[:, -n:])
    nodes, size = local @ before, len(wholes) * n
    rows = (borders[:, :-q].reshape(q, count, 1, height) @ nodes)[:, :, 0]
    by_run = np.add.reduceat(rows[:, :, :n], runs.searchsorted(np.arange(len(wholes))), axis=1)
    matrix = np.zeros((size + q, size + q + 1))
    for k, whole in enumerate(wholes):
        matrix[k * n : (k + 1) * n, k * n : (k + 1) * n] = whole[:, :n]
    matrix[np.arange(size), (np.arange(size) + n) % size] -= 1
    matrix[:size, size:] = wholes[:, :, n:].reshape(size, -1)
    matrix[size:, :size], matrix[size:, size:] = by_run.reshape(q, -1), rows[:, :, n:].sum(axis=1)
    matrix[size:, size:-1] += borders[:, -q:]
    found = np.linalg.solve(matrix[:, :-1], np.column_stack([-matrix[:, -1], np.eye(size + q)[-1]]))
    shared = np.broadcast_to(np.vstack([found[size:], [1, 0]]), (count, q + 1, 2))
    changes = nodes @ np.concatenate([found[:size].reshape(-1, n, 2)[runs], shared], axis=1)
    step, tangent = np.vstack([changes.reshape(-1, 2), found[size:]]).T
    return step, tangent


def across_the_flow(links: Array, rates: Array) -> Array:
    """The links without the direction of the flow, which has these `rates` at their ends.

    That takes out the multiplier that is always 1, however badly an orbit's shear would blur it.
    """
    mirrors = rates / (np.linalg.norm(rates, axis=1, keepdims=True) + 1e-300)
    mirrors[:, 0] += np.where(mirrors[:, 0] < 0, -1, 1)
    mirrors /= np.linalg.norm(mirrors, axis=1, keepdims=True)
    bases = np.eye(rates.shape[1])[1:] - 2 * mirrors[:, 1:, None] * mirrors[:, None]
    return np.asarray(bases @ links @ np.roll(bases, 1, axis=0).mT)


def multipliers(links: Array) -> tuple[Array, Array]:
    """The logs of the sizes of the eigenvalues of the links' product, and the eigenvalues; largest first.

    Those that are lost in the rounding of the largest have NaN as their log.
    """
    if not links.shape[1]:
        return np.zeros(0), np.zeros(0, dtype=complex)
    level = 0.0
    while len(links) > 1:
        paired = links[1::2] @ links[:-1:2]
        links = np.concatenate([paired, links[2 * len(paired) :]])
        sizes = np.abs(links).max(axis=(1, 2), keepdims=True) + 1e-300
        links, level = links / sizes, level + np.log(sizes).sum()
    values = np.linalg.eigvals(links[0]).astype(complex)
    values = values[np.argsort(-np.abs(values))]
    logs = np.log(np.abs(values) + 1e-300) + level
    logs = logs.clip(_LEAST_LOG)
    if logs[0] > 15:
        logs[logs < logs[0] - 15] = np.nan
    return logs, values * np.exp(min(level, 600))
