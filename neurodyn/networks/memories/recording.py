"""Rules that compute the weights under which each ±1 pattern leads to its target."""

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.resources import progress

RULES = ("projection", "hebb", "storkey", "perceptron")
_MOST_PASSES = 2000


def _storkey(patterns: Array) -> Array:
    n = patterns.shape[1]
    weights = np.zeros((n, n))
    for done, x in enumerate(patterns):
        progress.get()("Recording", done / len(patterns))
        # h_ij is the field at i without j's share, which adds 2·W_ij to the step.
        half = np.outer(x, x / 2 - weights @ x)
        weights += (half + half.T + 2 * weights) / n
        np.fill_diagonal(weights, 0)
    return weights


def _perceptron(patterns: Array, targets: Array, allowed: Array, symmetric: bool) -> Array:
    """Add Hebb's term for every bit whose field is short of a margin of 1, until none is."""
    count, n = patterns.shape
    weights = np.zeros((n, n))
    step = 1 / (n * max(1.0, np.linalg.norm(patterns, 2) ** 2 / (4 * n)))
    for done in range(min(_MOST_PASSES, int(2e11 // (count * n * n)) + 20)):
        progress.get()("Recording", done / _MOST_PASSES)
        shortfall = np.maximum(1.2 - targets * (patterns @ weights.T), 0)
        if shortfall.max() <= 0.2:
            break
        change = (shortfall * targets).T @ patterns * allowed
        weights += 0.4 * step * ((change + change.T) / 2 if symmetric else change)
    return weights


def record(rule: str, patterns: Array, split: int = 0, sequence: bool = False) -> Array:
    """With `split`, only neurons on opposite sides of it are joined. A `sequence` leads each
    pattern to the next and keeps its diagonal; otherwise the diagonal is zero."""
    n = patterns.shape[1]
    # Always a copy: OpenBLAS's threaded routine for a matrix times itself crashes near 20,000 neurons.
    targets = np.roll(patterns, -int(sequence), axis=0)
    side = np.arange(n) < split
    allowed = side[:, None] != side if split else ~np.eye(n, dtype=bool) | sequence
    if rule == "perceptron":
        return _perceptron(patterns, targets, allowed, not sequence)
    if rule != "projection":
        return np.asarray(
            allowed * (_storkey(patterns) if rule == "storkey" else targets.T @ patterns / n)
        )
    weights = np.zeros((n, n))
    for own, other in [(side, ~side), (~side, side)] if split else [(~side, ~side)]:
        weights[np.ix_(own, other)] = (
            np.linalg.pinv(patterns[:, other], 1e-10) @ targets[:, own]
        ).T
    # Rounding noise in a row that should be empty would be taken for weights.
    weights[np.abs(weights) < 1e-11] = 0
    return np.asarray(allowed * (weights if split or sequence else (weights + weights.T) / 2))
