"""A periodic orbit as polynomials on a mesh of one lap, collocated at Radau's points.

Radau's method damps what is too quick for the mesh, so a stiff circuit gets no false multipliers.
An orbit is an array [interval, node, state], and each interval's last node is at its end.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from neurodyn.core.checks import Array

DEGREE = 4
NODES = (np.sort(legendre.legroots([0] * (DEGREE - 1) + [-1, 1])) + 1) / 2
NODES[-1] = 1.0
# From the values at an interval's start and nodes to the polynomial's coefficients.
_POWERS = np.linalg.inv(np.vander(np.append(0, NODES), increasing=True))
_DERIVATIVE = np.vander(np.append(0, NODES), DEGREE, True) @ (
    np.arange(1, DEGREE + 1)[:, None] * _POWERS[1:]
)
SLOPES = _DERIVATIVE[1:, 1:]  # at the nodes, from how far they lie above the start
STAGES = np.linalg.inv(SLOPES)  # Butcher's matrix

_ERROR = 1e-4  # of the orbit's extent: the corner between two intervals, times an interval
_EXPANSION = 2.5  # e-folds of growth in one interval, beyond which the method would hide it
_WIDEST = 8.0  # extent that counts, as that of a logarithm has no limit
FEWEST, MOST = 10, 400  # intervals


def with_starts(orbit: Array, winding: Array) -> Array:
    """With each interval's start before its nodes. In a lap the angles advance by `winding`."""
    starts = np.concatenate([orbit[-1:, -1:] - winding, orbit[:-1, -1:]])
    return np.concatenate([starts, orbit], axis=1)


def node_times(mesh: Array) -> Array:
    return np.asarray(mesh[:-1, None] + np.diff(mesh)[:, None] * NODES)


def interpolant(mesh: Array, orbit: Array, winding: Array) -> Callable[[Array], Array]:
    """The states at shares of the lap."""
    powers = _POWERS @ with_starts(orbit, winding)

    def at(times: Array) -> Array:
        k = (mesh.searchsorted(times.ravel()) - 1).clip(0, len(orbit) - 1)
        shares = (times.ravel() - mesh[k]) / (mesh[k + 1] - mesh[k])
        states = np.vander(shares, DEGREE + 1, True)[:, None] @ powers[k]
        return np.asarray(states.reshape(*times.shape, -1))

    return at


def errors(mesh: Array, orbit: Array, winding: Array) -> Array:
    """Of each interval, in units of what is allowed. The true orbit has no corner at its start."""
    widths, slopes = np.diff(mesh)[:, None], _DERIVATIVE[[0, -1]] @ with_starts(orbit, winding)
    corners = slopes[:, 0] - np.roll(slopes[:, 1] / widths, 1, axis=0) * widths
    extent = np.ptp(orbit, axis=(0, 1)).clip(max=_WIDEST)
    return np.asarray(np.abs(corners / (extent + 0.1 * extent.max())).max(axis=1) / _ERROR)


def equidistributed(mesh: Array, needs: Array) -> Array:
    """A mesh with about `needs` intervals in each of the old ones, and no sudden change of width."""
    widths = np.diff(mesh)
    density = np.maximum(needs.clip(0.6, 4) / widths, FEWEST)
    for _ in range(2):
        density = np.maximum(density, np.maximum(np.roll(density, 1), np.roll(density, -1)) / 1.5)
    counts = np.append(0, np.cumsum(density * widths))
    marks = np.linspace(0, counts[-1], int(min(np.ceil(counts[-1]), MOST)) + 1)
    return np.asarray(np.interp(marks, counts, mesh))


def needs_of(errors: Array, leading: Array) -> Array:
    """The intervals that each should become. `leading` has its two largest rates times its length.

    Growth must be resolved, and so must enough of the decay that undoes it.
    """
    growth, decay = leading[:, 0].clip(0), -leading[:, 1].clip(max=0)
    decay *= min(1.0, 3 * max(growth.sum() - 1, 0) / (decay.sum() + 1e-300))
    return np.asarray(
        np.maximum(errors ** (1 / (DEGREE + 1)), np.maximum(growth, decay) / _EXPANSION)
    )


def eliminated(steps: Array, jacobians: Array, columns: Array) -> Array:
    """How each interval's nodes change with its start, and with each of some other `columns`.

    `steps` are the intervals' lengths in time. Returns [interval, node and state, start or column].
    """
    count, _, n, _ = jacobians.shape
    blocks = (-steps[:, None, None] * STAGES)[:, :, None, :, None] * jacobians.transpose(
        0, 2, 1, 3
    )[:, None]
    blocks = blocks.reshape(count, DEGREE * n, DEGREE * n)
    blocks.reshape(count, -1)[:, :: DEGREE * n + 1] += 1
    starts = np.broadcast_to(np.tile(np.eye(n), (DEGREE, 1)), (count, DEGREE * n, n))
    return np.linalg.solve(
        blocks, np.concatenate([starts, columns.reshape(count, DEGREE * n, -1)], 2)
    )
