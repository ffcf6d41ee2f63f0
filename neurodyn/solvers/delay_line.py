"""A delay as a line of hidden states, which makes its flow an ordinary one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse

from neurodyn.core.checks import Array, Sparse
from neurodyn.core.forms.affine import linear
from neurodyn.core.systems.bounds import derived_bounds
from neurodyn.core.systems.real import Flow, RealSystem
from neurodyn.core.systems.scales import Scales

_ORDER = 5  # Legendre coefficients in each section of a delay line


def _line(sections: int, delay: float) -> tuple[Sparse, Array, Array]:
    """(A, b, c) of one state's line: c·y is that state delayed, where y' = A y + b·state."""
    k = np.arange(_ORDER)
    gain = (2 * k + 1) * sections / delay
    inflow = gain * (-1.0) ** k
    within = gain[:, None] * np.where(k[:, None] > k, -((-1.0) ** (k[:, None] - k)), -1.0)
    line = sparse.kron(sparse.eye_array(sections), within) + sparse.kron(
        sparse.csr_array(np.eye(sections, k=-1)), np.outer(inflow, np.ones(_ORDER))
    )
    entry, exit_ = np.zeros((sections * _ORDER, 1)), np.zeros((1, sections * _ORDER))
    entry[:_ORDER, 0], exit_[0, -_ORDER:] = inflow, 1
    return line, entry, exit_


def with_delay_line(flow: RealSystem, sections: int) -> Flow:
    """An ordinary flow in which each state's past travels down a line of hidden states.

    Each section holds its stretch of the past as Legendre coefficients, and is a Padé approximant of
    order 9 to its share of the delay. Their sum is the value that leaves it.
    """
    form, n, length = flow.form, flow.size, sections * _ORDER
    assert form
    line, entry, exit_ = _line(sections, flow.delay)
    each = sparse.eye_array(n)
    rate = linear(on_x=sparse.kron(sparse.hstack([entry, line]), each, format="csr"))
    delayed = linear(on_x=sparse.kron(np.pad(exit_, [(0, 0), (1, 0)]), each, format="csr"))
    rule = replace(form.with_states(rate), drive=form.drive.substituted(x=delayed), readout=None)
    box = derived_bounds(flow)
    assert box is not None
    means = np.arange(length) % _ORDER == 0  # a constant past has only these coefficients
    half = np.ptp(box, axis=1, keepdims=True) * [-0.5, 0.5]
    return Flow(
        rule,
        names=[*flow.names, *(f"{name} past {j}" for j in range(length) for name in flow.names)],
        bounds=np.vstack([box, *(box if mean else half for mean in means)]),
        hidden=n * length,
        hidden_start=sparse.kron(means[:, None] * 1.0, each, format="csr"),
        time_unit=flow.time_unit,
        state_unit=flow.state_unit,
    )


def line_scales(scales: Scales, line: RealSystem, delay: float) -> Scales:
    """The scales of a flow with a delay line, from those of the flow itself."""
    n, length = len(scales.size), line.hidden // len(scales.size)
    centre = line.completed(scales.centre)[n:]
    longer = scales.extended(line.bounds[n:], np.tile(scales.size, length), centre)
    quickest = delay / (length / _ORDER * (2 * _ORDER - 1))
    return replace(longer, slow=max(scales.slow, delay), fast=min(scales.fast, quickest))


def loaded_line(past: Callable[[Array], Array], line: RealSystem, delay: float) -> Array:
    """The line's state for a run whose states were past(ago), as rows, that long ago."""
    sections = line.hidden // (_ORDER * (line.size - line.hidden))
    nodes, weights = legendre.leggauss(2 * _ORDER)
    ago = (np.arange(sections)[:, None] + (nodes + 1) / 2) * delay / sections
    values = past(ago.ravel()).reshape(sections, len(nodes), -1)
    projection = (np.arange(_ORDER) + 0.5)[:, None] * legendre.legvander(nodes, _ORDER - 1).T
    return np.append(past(np.zeros(1)), projection * weights @ values)


def unresolved(line: RealSystem, states: Array) -> Array:
    """For each of the flow's own states, the largest last coefficient in these states of the line."""
    n = line.size - line.hidden
    return np.asarray(np.abs(states[:, n:].reshape(-1, _ORDER, n)[:, -1]).max(axis=0))


def line_lengths(flow: RealSystem, slow: float, most_states: int) -> list[int]:
    """Numbers of sections to try in turn, each twice the last; at least two of them.

    A section holds about three time constants of a quick past, so a long delay begins with four.
    """
    longest = int(np.log2(np.clip((most_states / flow.size - 1) / _ORDER, 2, 128)))
    first = int(np.clip(np.ceil(np.log2(flow.delay / slow / 3)), 0, min(longest - 1, 2)))
    return [2**power for power in range(first, longest + 1)]


def most_sections(states: int, most_states: int) -> int:
    return (most_states // states - 1) // _ORDER
