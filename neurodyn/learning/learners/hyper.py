"""Train a radial net's centres, metrics and weights together, by gradient."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurodyn.core.activations import ACTIVATIONS
from neurodyn.core.checks import Array
from neurodyn.core.resources import require_memory
from neurodyn.learning.learners.learner import standardising
from neurodyn.learning.learners.schedule import Fit, Monitor, Schedule, Settings, best_of, descend
from neurodyn.learning.nets import BASES, Radial


def settings_for(schedule: Schedule, rows: int) -> Settings:
    method = schedule.method or ("lbfgs" if schedule.rate is None else "incremental")
    usual: dict[str, Any] = {"method": method, "epochs": 1000, "ridge": None, "max_error": None}
    usual |= {"restarts": 2 if rows <= 1000 else 1, "validation": 0.0}
    if method in ("incremental", "cumulative"):
        usual |= {
            "rate": 0.01 if method == "incremental" else 0.05 / rows,
            "decay": 0.0,
            "momentum": 0.0,
        }
    return schedule.settings(**usual)


@dataclass(frozen=True, eq=False)
class RadialParameters:
    """A radial net's parameters in one vector: centres, Q, weights and biases."""

    layout: tuple[tuple[int, ...], ...]
    basis: str
    biased: bool = True

    def parts(self, flat: Array) -> list[Array]:
        ends = np.cumsum([np.prod(shape) for shape in self.layout])[:-1]
        return [
            part.reshape(shape)
            for part, shape in zip(np.split(flat, ends), self.layout, strict=True)
        ]

    def loss(self, flat: Array, x: Array, d: Array) -> tuple[float, Array]:
        """E = ½ Σ e² and its gradient. With z = Q(x − t): ∂E/∂Q = g·z(x − t)ᵀ and ∂E/∂t = −g·Qᵀz."""
        centres, q, weights, biases = self.parts(flat)
        kind, offset, factor = BASES[self.basis]
        away = x - centres[:, None]
        z = away @ q.mT if q.ndim == 3 else away * q.reshape(len(q), 1, -1)
        argument = np.maximum(offset + factor * np.einsum("kni,kni->nk", z, z), -230)
        values = ACTIVATIONS[kind].value(argument)
        e = values @ weights.T + biases - d
        z *= (2 * factor * (e @ weights) * ACTIVATIONS[kind].slope(argument)).T[:, :, None]
        if q.ndim == 3:
            by_q, by_centre = z.mT @ away, -np.einsum("kij,ki->kj", q, z.sum(axis=1))
        else:
            by_q = np.einsum("kni,kni->ki" if q.ndim == 2 else "kni,kni->k", z, away)
            by_centre = -q.reshape(len(q), -1) * z.sum(axis=1)
        parts = (by_centre, by_q, e.T @ values, e.sum(axis=0) * self.biased)
        return 0.5 * float(np.vdot(e, e)), np.concatenate([part.ravel() for part in parts])


def refine(
    net: Radial,
    metric: str,
    taught: tuple[Array, Array],
    held: tuple[Array, Array],
    settings: Settings,
    biased: bool,
) -> Fit:
    """Start from a solved net. A penalty in proportion to its error keeps the units near that start."""
    (count, width), middle = net.centres.shape, taught[0].mean(axis=0)
    require_memory(
        40.0 * len(taught[0]) * count * width + 400.0 * count * width**2,
        "centres",
        f"= {count}, trained by gradient,",
        "use fewer",
    )
    level, spreads = standardising(taught[1])
    level, unit = level * biased, float(np.sqrt(np.mean(spreads**2)))
    reach = float(np.median(1 / net.shapes))  # lengths are counted in widths
    (x, d), (held_x, held_d) = (
        ((a - middle) / net.scale / reach, (b - level) / unit) for a, b in (taught, held)
    )
    round_unit = {"scalar": np.ones(()), "diagonal": np.ones(width), "full": np.eye(width)}
    q = np.multiply.outer(reach * net.shapes, round_unit[metric])
    parts = (
        (net.centres - middle) / net.scale / reach,
        q,
        net.weights / unit,
        (net.biases - level) / unit,
    )
    units = RadialParameters(tuple(part.shape for part in parts), net.basis, biased)
    first = np.concatenate([part.ravel() for part in parts])
    geometry, weights = slice(0, parts[0].size + q.size), slice(parts[0].size + q.size, -d.shape[1])
    stiffness = 0.0 if settings.ridge == 0 else width * units.loss(first, x, d)[0] / len(x)
    if settings.max_error is not None:
        settings, stiffness = (
            replace(settings, max_error=settings.max_error / unit**2, ridge=0.0),
            0.0,
        )

    def loss(
        flat: Array, rows: slice = slice(None), share: float = 1.0
    ) -> tuple[float, float, Array]:
        error, gradient = units.loss(flat, x[rows], d[rows])
        moved = flat[geometry] - first[geometry]
        gradient[geometry] += share * stiffness * moved
        gradient[weights] += share * settings.ridge * flat[weights]
        penalty = stiffness * moved @ moved + settings.ridge * flat[weights] @ flat[weights]
        return error, error + 0.5 * float(penalty), gradient

    def attempt(number: int) -> Monitor:
        start = first.copy()
        if number:  # put units where the first net errs most, with no weight yet
            misses = np.sum((net.outputs(taught[0]) - taught[1]) ** 2, axis=1) + 1e-300
            rows = np.random.default_rng([settings.seed, number]).choice(
                len(x), count, p=misses / misses.sum()
            )
            start[: parts[0].size], start[weights] = x[rows].ravel(), 0.0
        monitor = Monitor(
            settings,
            start,
            (lambda flat: units.loss(flat, held_x, held_d)[0]) if len(held_x) else None,
        )
        descend(
            loss,
            start,
            monitor,
            lambda flat, row: loss(flat, slice(row, row + 1), 1 / len(x))[2],
            len(x),
        )
        return monitor

    best = best_of(settings, attempt)
    centres, q, w, b = units.parts(best.parameters)
    net = replace(
        net,
        centres=centres * reach * net.scale + middle,
        shapes=q / reach,
        weights=w * unit,
        biases=b * unit + level,
    )
    return Fit(
        net,
        best.status,
        [unit**2 * e for e in best.errors],
        [unit**2 * e for e in best.held_out_errors],
    )
