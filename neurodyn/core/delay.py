"""Flows whose units see the state as it was a fixed time ago: z = C x(t − delay) + …"""

from bisect import bisect_left
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.form import Affine, Form, compact, to_dense, to_sparse
from neurodyn.core.resources import progress
from neurodyn.core.scales import derived_bounds
from neurodyn.core.systems import Flow

MOST_LAPS = 100_000  # delays in one run
_ORDER = 5  # Legendre coefficients in each section of a delay line


def integrate_delayed(flow: Flow, start: Array, wanted: Array) -> Array:
    """By the method of steps: within one delay the past is a known input. Before 0 it is the start."""
    from neurodyn.core.integrate import input_edges, steps

    form, until = flow.form, wanted[-1]
    assert form
    if until > MOST_LAPS * flow.delay:
        raise InputError(
            "until",
            f"= {until:g} is over {MOST_LAPS:,} delays; shorten the run, or drop so small a delay.",
        )
    ends: list[float] = []
    pieces: list[Any] = []

    def past(time: float) -> Array:
        if time <= 0 or not ends:
            return start
        curve, begin, span = pieces[min(bisect_left(ends, time), len(ends) - 1)]
        return np.asarray(curve((time - begin) / span))

    def rule(time: float, x: Array) -> Array:
        return form(time, x, past(time - flow.delay))

    edges = input_edges(flow, until)
    echoes = np.concatenate([np.arange(0, until, flow.delay), edges, edges + flow.delay])
    box = derived_bounds(flow)
    assert box is not None
    size = np.full(flow.size, np.abs(start).max() or 1e-3 * np.abs(box).max())
    longest = min((0.1 * s.period for s in flow.inputs if s.period), default=np.inf)
    plain, x, states = Flow(rule, flow.size), start, [start]
    for begin, end in pairwise(np.unique(echoes[echoes <= until])):
        progress.get()("Integrating", begin / until)
        for step in (
            steps(plain, x, begin, end, size, longest=longest) if end - begin > 1e-13 * end else ()
        ):
            ends.append(step.time)
            pieces.append((step.solver.dense_output(), begin, end - begin))
            x = step.state
        states += [past(time) for time in wanted[len(states) : wanted.searchsorted(end, "right")]]
        stale = max(bisect_left(ends, end - flow.delay) - 1, 0)
        del ends[:stale], pieces[:stale]
    return np.array(states)


def with_delay_line(flow: Flow, sections: int) -> Flow:
    """An ordinary flow in which each state's past travels down a line of hidden states.

    Each section holds its stretch of the past as Legendre coefficients, and is a Padé approximant of
    order 9 to its share of the delay. Their sum is the value that leaves it.
    """
    form, n, k = flow.form, flow.size, np.arange(_ORDER)
    assert form
    gain = (2 * k + 1) * sections / flow.delay
    inflow = gain * (-1.0) ** k
    within = gain[:, None] * np.where(k[:, None] > k, -((-1.0) ** (k[:, None] - k)), -1.0)
    line = sparse.kron(sparse.eye_array(sections), within) + sparse.kron(
        sparse.eye_array(sections, k=-1) if sections > 1 else sparse.csr_array((1, 1)),
        np.outer(inflow, np.ones(_ORDER)),
    )
    length, each = sections * _ORDER, sparse.eye_array(n)
    entry, exit_ = np.zeros((length, 1)), np.zeros((1, length))
    entry[:_ORDER, 0], exit_[0, -_ORDER:] = inflow, 1
    m, p, extra = len(form.drive), len(form.inputs), n * length

    def taller(block: Any, width: int) -> Any:
        return compact(
            sparse.vstack(
                [to_sparse(block, (n, width)), sparse.csr_array((extra, width))], format="csr"
            )
        )

    on_x = sparse.block_array(
        [
            [to_sparse(form.rate.on_x, (n, n)), None],
            [sparse.kron(entry, each), sparse.kron(line, each)],
        ],
        format="csr",
    )
    seen = sparse.hstack(
        [sparse.csr_array((m, n)), to_sparse(form.drive.on_x, (m, n)) @ sparse.kron(exit_, each)],
        format="csr",
    )
    rule = Form(
        replace(form.drive, on_x=seen),
        form.activations,
        Affine(
            np.pad(form.rate.offset, (0, extra)),
            on_x,
            taller(form.rate.on_a, m),
            taller(form.rate.on_u, p),
        ),
        form.inputs,
    )
    box = derived_bounds(flow)
    assert box is not None
    means = np.tile(k == 0, sections)  # a constant past has only these coefficients
    half = np.ptp(box, axis=1, keepdims=True) * [-0.5, 0.5]
    return Flow(
        rule,
        names=[*flow.names, *(f"{name} past {j}" for j in range(length) for name in flow.names)],
        bounds=np.vstack([box, *(box if mean else half for mean in means)]),
        hidden=extra,
        hidden_start=sparse.kron(means[:, None] * 1.0, each, format="csr"),
        time_unit=flow.time_unit,
        state_unit=flow.state_unit,
    )


def critical_delay(flow: Flow, point: Array) -> float:
    """The least delay at which an equilibrium that is stable without one starts to oscillate.

    With x' = A x + G x(t − delay), a root iω needs an eigenvalue e^(iω·delay) of (iω − A)⁻¹G.
    """
    assert flow.form
    leak = to_dense(flow.form.rate.on_x, (flow.size,) * 2)
    delayed = to_dense(flow.form.jacobian(0.0, point), ()) - leak

    def loop_gains(omega: float) -> Array:
        return np.linalg.eigvals(np.linalg.solve(1j * omega * np.eye(flow.size) - leak, delayed))

    def above_one(omega: float) -> int:
        return int(np.sum(np.abs(loop_gains(omega)) > 1))

    top = 1.01 * (np.linalg.norm(leak, 2) + np.linalg.norm(delayed, 2))
    grid = np.geomspace(1e-6 * np.abs(leak.diagonal()).min(), top, 200)
    pending, least = [(a, b, above_one(a), above_one(b)) for a, b in pairwise(grid)], np.inf
    while pending:
        low, high, before, after = pending.pop()
        if before != after and high - low > 1e-13 * high:
            count = above_one(middle := (low + high) / 2)
            pending += [(low, middle, before, count), (middle, high, count, after)]
        elif before != after:
            gains = loop_gains(low)
            least = min(
                least,
                (np.angle(gains[np.abs(np.abs(gains) - 1) < 1e-6]) % (2 * np.pi)).min(
                    initial=np.inf
                )
                / low,
            )
    return float(least)
