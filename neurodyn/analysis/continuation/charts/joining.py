"""Curves of the events of cycles, joined up from where they cross some rows of a chart."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from neurodyn.core.checks import Array

_FARTHEST = 0.3  # of the range, that an event moves from one row to the next
_ROW_GAP = 0.14


def _chains(rows: dict[float, list[float]]) -> list[list[tuple[float, float]]]:
    """Each event goes on with the nearest one in the next row."""
    chains: list[list[tuple[float, float]]] = []
    going: list[list[tuple[float, float]]] = []
    for row, events in rows.items():
        waiting, going = going, []
        for s in sorted(events, key=lambda s: min((abs(c[-1][0] - s) for c in waiting), default=0)):
            nearest = min(waiting, key=lambda chain: abs(chain[-1][0] - s), default=None)
            if nearest is None or abs(nearest[-1][0] - s) > _FARTHEST:
                chains.append(nearest := [])
            else:
                waiting.remove(nearest)
            nearest.append((s, row))
            going.append(nearest)
    return chains


def _carried_on(chain: Array, sources: list[Array]) -> Array:
    """Past its last row, to a point at which such curves begin, or to a side that it is heading for."""
    last, before = chain[-1], chain[max(len(chain) - 2, 0)]
    for source in sources:
        gap = np.abs(source - last)
        is_ahead = (source - last)[1] * (last - before)[1] >= 0 and source[1] not in chain[:, 1]
        if is_ahead and gap[0] < _FARTHEST and gap[1] < _ROW_GAP:
            return np.vstack([chain, source])
    if (way := last - before)[0] and 0 < (share := (float(way[0] > 0) - last[0]) / way[0]) < 1.5:
        return np.vstack([chain, end]) if 0 < (end := last + share * way)[1] < 1 else chain
    return chain


def joined(rows: dict[float, list[float]], sources: list[Array]) -> list[Array]:
    """Smooth curves of shares, through the events' places in each row. They may end at `sources`."""
    curves = []
    for chain in map(np.array, _chains(rows)):
        chain = _carried_on(_carried_on(chain, sources)[::-1], sources)
        heights, own = np.unique(chain[:, 1], return_index=True)
        if len(heights) > 1:
            fine = np.linspace(heights[0], heights[-1], 20 * len(heights))
            curves.append(np.column_stack([PchipInterpolator(heights, chain[own, 0])(fine), fine]))
    return curves
