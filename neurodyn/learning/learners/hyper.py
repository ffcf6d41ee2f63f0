"""Train a radial net's centres, metrics and weights together, by gradient: a HyperBF network."""

from dataclasses import dataclass, replace

import numpy as np

from neurodyn.core.checks import Array, Document
from neurodyn.core.forms.operations import OPERATIONS
from neurodyn.core.resources import require_memory
from neurodyn.learning.learners.learner import standardising
from neurodyn.learning.learners.schedule import Fit, Monitor, Schedule, Settings, best_of, descend
from neurodyn.learning.nets import BASES, Radial


def settings_for(schedule: Schedule, rows: int) -> Settings:
    method = schedule.method or ("lbfgs" if schedule.rate is None else "incremental")
    usual: Document = {"method": method, "epochs": 1000, "ridge": None, "max_error": None}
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
        values = OPERATIONS[kind].value(argument)
        e = values @ weights.T + biases - d
        z *= (2 * factor * (e @ weights) * OPERATIONS[kind].slope(argument)).T[:, :, None]
        if q.ndim == 3:
            by_q, by_centre = z.mT @ away, -np.einsum("kij,ki->kj", q, z.sum(axis=1))
        else:
            by_q = np.einsum("kni,kni->ki" if q.ndim == 2 else "kni,kni->k", z, away)
            by_centre = -q.reshape(len(q), -1) * z.sum(axis=1)
        parts = (by_centre, by_q, e.T @ values, e.sum(axis=0) * self.biased)
        return 0.5 * float(np.vdot(e, e)), np.concatenate([part.ravel() for part in parts])


@dataclass(frozen=True, eq=False)
class _Frame:
    """The units in which a solved net is trained on: lengths in widths, and targets of spread 1."""

    net: Radial
    middle: Array
    reach: float
    level: Array
    unit: float

    def examples(self, x: Array, d: Array) -> tuple[Array, Array]:
        return (x - self.middle) / self.net.scale / self.reach, (d - self.level) / self.unit

    def parts(self, metric: str) -> list[Array]:
        """The net's centres, Q, weights and biases."""
        net, width = self.net, self.net.n_inputs
        round_unit = {"scalar": np.ones(()), "diagonal": np.ones(width), "full": np.eye(width)}
        centres, biases = self.examples(net.centres, net.biases)
        q = np.multiply.outer(self.reach * net.shapes, round_unit[metric])
        return [centres, q, net.weights / self.unit, biases]

    def net_of(self, centres: Array, q: Array, weights: Array, biases: Array) -> Radial:
        return replace(
            self.net,
            centres=centres * self.reach * self.net.scale + self.middle,
            shapes=q / self.reach,
            weights=weights * self.unit,
            biases=biases * self.unit + self.level,
        )


def _frame(net: Radial, x: Array, d: Array, biased: bool) -> _Frame:
    level, spreads = standardising(d)
    reach, unit = float(np.median(1 / net.shapes)), float(np.sqrt(np.mean(spreads**2)))
    return _Frame(net, x.mean(axis=0), reach, level * biased, unit)


def refine(
    net: Radial,
    metric: str,
    *,
    taught: tuple[Array, Array],
    held: tuple[Array, Array],
    settings: Settings,
    biased: bool,
) -> Fit:
    """Start from a solved net. A penalty in proportion to its error keeps the units near that start."""
    count, width = net.centres.shape
    size = 40.0 * len(taught[0]) * count * width + 400.0 * count * width**2
    require_memory(size, "centres", f"= {count}, trained by gradient,", "use fewer")
    frame = _frame(net, *taught, biased)
    (x, d), held, parts = frame.examples(*taught), frame.examples(*held), frame.parts(metric)
    units = RadialParameters(tuple(part.shape for part in parts), net.basis, biased)
    first, shaping = np.concatenate([part.ravel() for part in parts]), parts[0].size + parts[1].size
    geometry, weights = slice(0, shaping), slice(shaping, -d.shape[1])
    stiffness = 0.0 if settings.ridge == 0 else width * units.loss(first, x, d)[0] / len(x)
    if settings.max_error is not None:
        settings = replace(settings, max_error=settings.max_error / frame.unit**2, ridge=0.0)
        stiffness = 0.0

    def loss(
        flat: Array, rows: slice = slice(None), share: float = 1.0
    ) -> tuple[float, float, Array]:
        error, gradient = units.loss(flat, x[rows], d[rows])
        moved, ridge = flat[geometry] - first[geometry], settings.penalty
        gradient[geometry] += share * stiffness * moved
        gradient[weights] += share * ridge * flat[weights]
        penalty = stiffness * moved @ moved + ridge * flat[weights] @ flat[weights]
        return error, error + 0.5 * float(penalty), gradient

    def per_row(flat: Array, row: int) -> Array:
        return loss(flat, slice(row, row + 1), 1 / len(x))[2]

    def attempt(number: int) -> Monitor:
        start = first.copy()
        if number:  # put units where the first net errs most, with no weight yet
            misses = np.sum((net.outputs(taught[0]) - taught[1]) ** 2, axis=1) + 1e-300
            generator = np.random.default_rng([settings.seed, number])
            rows = generator.choice(len(x), count, p=misses / misses.sum())
            start[: parts[0].size], start[weights] = x[rows].ravel(), 0.0
        held_out = (lambda flat: units.loss(flat, *held)[0]) if len(held[0]) else None
        monitor = Monitor(settings, start, held_out)
        descend(loss, start, monitor, per_row, len(x))
        return monitor

    best = best_of(settings, attempt)
    return best.fit(frame.net_of(*units.parts(best.parameters)), frame.unit**2)
