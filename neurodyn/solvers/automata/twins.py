"""Neurons that agree, or differ, at every fixed point.

In a memory of a few patterns most neurons have such a twin, since they stand alike in all of them.
"""

import numpy as np

from neurodyn.core.checks import Array


def _are_twins(rows: Array, offsets: Array, i: int, j: int, sign: float) -> bool:
    """Of neurons on ±1 states, with i's times `sign`. Were they to differ, the one that is on would
    have the lower field."""
    gaps = sign * rows[i] - rows[j]
    doubt = np.abs(gaps).sum() - abs(gaps[i]) - abs(gaps[j]) + abs(sign * offsets[i] - offsets[j])
    return bool(gaps[j] - sign * gaps[i] - doubt > 1e-9 * np.abs(rows[i]).sum())


def twins_of(weights: Array, offsets: Array) -> tuple[Array, Array]:
    """For each neuron, the first of its twins, and whether it is that one's opposite.

    A neuron is on if weights·bits + offset >= 0.
    """
    rows, offsets = weights / 2, offsets + weights.sum(axis=1) / 2
    leaders, opposite = np.arange(len(rows)), np.zeros(len(rows), dtype=bool)
    unit = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)
    likeness = unit @ unit.T
    for i in range(1, len(rows)):
        j = int(np.argmax(np.abs(likeness[i, :i])))
        if _are_twins(rows, offsets, i, j, np.sign(likeness[i, j]) or 1):
            leaders[i], opposite[i] = leaders[j], opposite[j] != (likeness[i, j] < 0)
    return leaders, opposite
