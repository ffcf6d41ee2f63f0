"""Parts of a flow that are not connected, and move at very different speeds.

Followed together, the quick part would set the steps and the slow one the length of the run. Apart,
each costs what it would alone, and the attractors of the whole are the products of theirs.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from neurodyn.analysis.attractors import CHAOTIC, CYCLE, FIXED_POINT, TORUS, Details
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet, distance_to_path
from neurodyn.core.checks import Array
from neurodyn.core.forms.structure import components
from neurodyn.core.systems.real import Flow, RealSystem
from neurodyn.solvers.stability import pairs

_APART = 30.0  # the ratio of time constants from which parts are followed apart


def parts_of(system: RealSystem) -> list[tuple[Array, RealSystem]]:
    """The states of each part and its own system; only the whole if there is nothing to gain."""
    form, n = system.network, system.size
    whole = [(np.arange(n), system)]
    if not (form and isinstance(system, Flow)) or system.taps or form.rate.on_x is None:
        return whole
    leak = abs(form.rate.on_x)
    if leak.ndim == 2:  # a circuit, in which feedback makes an amplifier's slow pole quick
        leak = np.maximum(leak.diagonal(), np.abs(form.jacobian(0.0, np.zeros(n)).diagonal()))
    if leak.max() < _APART * leak.min() or system.is_driven:
        return whole
    component = components(form)
    slowest = np.full(component.max() + 1, np.inf)
    np.minimum.at(slowest, component[:n], np.where(leak > 0, leak, np.inf))
    slowest[np.isinf(slowest)] = leak.max() or 1.0
    tier = np.floor(np.log(slowest / slowest.min()) / np.log(_APART))[component]
    parts: list[tuple[Array, RealSystem]] = []
    for level in np.unique(tier[:n]):
        states, units = np.flatnonzero(tier[:n] == level), np.flatnonzero(tier[n:] == level)
        own = Flow(
            form.restricted(states, units),
            names=[system.names[i] for i in states.tolist()],
            bounds=None if system.bounds is None else system.bounds[states],
            time_unit=system.time_unit,
            delay=system.delay,
        )
        parts.append((states, own))
    return parts if len(parts) > 1 else whole


def _complex(rows: Array) -> Array:
    return np.asarray(rows[:, 0] + 1j * rows[:, 1])


def _exponents(one: InvariantSet) -> Array:
    """Rows of exponent and error."""
    details = one.details()
    if one.kind == FIXED_POINT:
        return np.asarray(details["eigenvalues"] * [1, 0])
    if one.kind == CYCLE:
        sizes = np.abs(_complex(details["multipliers"])).clip(1e-300)
        return np.outer(np.log([1, *sizes]) / one.period, [1, 0])
    return np.column_stack([details["exponents"], details["exponent_errors"]])


def _details(kind: int, mover: InvariantSet, factors: Sequence[InvariantSet]) -> Details:
    if kind in (TORUS, CHAOTIC):
        rows = np.vstack([_exponents(one) for one in factors])
        exponents, errors = rows[np.argsort(-rows[:, 0])[:5]].T
        return {**mover.details(), "exponents": exponents, "exponent_errors": errors}
    if kind not in (FIXED_POINT, CYCLE):
        return mover.details()
    points = [one for one in factors if one.kind == FIXED_POINT]
    values = np.concatenate([_complex(one.details()["eigenvalues"]) for one in points])
    if kind == FIXED_POINT:
        return {"eigenvalues": pairs(values[np.lexsort((-values.imag, -values.real))])}
    values = np.append(np.exp(values * mover.period), _complex(mover.details()["multipliers"]))
    return {"multipliers": pairs(values[np.argsort(-np.abs(values))])}


def product(
    whole: RealSystem, places: Sequence[Array], factors: Sequence[InvariantSet]
) -> InvariantSet | None:
    """The attractor of `whole` whose states at each of `places` lie on that factor, if it has a name."""
    moving = [one for one in factors if one.kind != FIXED_POINT]
    kinds = {one.kind for one in moving}
    if len(moving) > 1 and not kinds <= {CYCLE, TORUS, CHAOTIC}:
        return None
    mover = max(moving or factors, key=lambda one: one.kind)
    kind = TORUS if len(moving) > 1 and CHAOTIC not in kinds else mover.kind
    own = [
        (one.sample() if one.sample else one.states)[:, : len(place)]
        for one, place in zip(factors, places, strict=True)
    ]
    count = 4000 if len(moving) > 1 else max(map(len, own))
    states, generator = np.empty((count, sum(map(len, places)))), np.random.default_rng(0)
    for rows, place in zip(own, places, strict=True):
        states[:, place] = generator.choice(rows, count) if len(moving) > 1 else rows
    gaps = [
        distance_to_path(rows, 1.0, one.kind == CYCLE)
        for rows, one in zip(own, factors, strict=True)
    ]

    def distance(x: Array) -> Array:
        each = [gap(x[:, place]) for gap, place in zip(gaps, places, strict=True)]
        return np.asarray(np.linalg.norm(each, axis=0))

    return InvariantSet(
        kind,
        "stable",
        states=whole.completed(states),
        holds=lambda x: distance(x) == 0,  # only the parts are ever asked which starts they hold
        distance=distance,
        growth=max(one.growth for one in factors),
        period=mover.period if kind == CYCLE else 0.0,
        details=partial(_details, kind, mover, factors),
    )
