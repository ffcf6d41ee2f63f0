"""Multilayer networks, trained by backpropagation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Document, Values
from neurodyn.core.errors import InputError
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS, OPERATIONS
from neurodyn.core.resources import require_memory
from neurodyn.learning.coding import Coding
from neurodyn.learning.learners.learner import Learner, refuse_unreachable, standardising
from neurodyn.learning.learners.schedule import (
    Fit,
    Monitor,
    Presentation,
    Schedule,
    Settings,
    best_of,
    descend,
)
from neurodyn.learning.nets import Layered, Net

if TYPE_CHECKING:
    from neurodyn.kernels.learning.backprop import Stack

_STEPS_SHOWN = 12


@dataclass(frozen=True)
class Shape:
    """A stack of layers whose weights lie in one vector, each neuron's bias after its weights."""

    sizes: tuple[int, ...]
    activations: tuple[str, ...]
    gain: float

    def layers(self, flat: Array) -> list[Array]:
        ends = np.cumsum([(a + 1) * b for a, b in pairwise(self.sizes)])
        return [
            part.reshape(size, -1)
            for part, size in zip(np.split(flat, ends[:-1]), self.sizes[1:], strict=True)
        ]

    def random_start(self, generator: np.random.Generator) -> Array:
        """Uniform weights that give each neuron's net the variance of one input (LeCun's rule)."""
        start = np.zeros(sum((a + 1) * b for a, b in pairwise(self.sizes)))
        for layer in self.layers(start):
            layer[:] = (
                generator.uniform(-1, 1, layer.shape) * np.sqrt(3 / layer.shape[1]) / self.gain
            )
        return start

    def loss(self, flat: Array, x: Array, d: Array, ridge: float) -> tuple[float, float, Array]:
        """E = ½ Σ (d − o)², E with its penalty, and the gradient of the latter."""
        layers, outputs, nets = self.layers(flat), [x], []
        for w, kind in zip(layers, self.activations, strict=True):
            nets.append(self.gain * (outputs[-1] @ w[:, :-1].T + w[:, -1]))
            outputs.append(OPERATIONS[kind].value(nets[-1]))
        back = outputs[-1] - d
        error, penalty, gradient = 0.5 * float(np.vdot(back, back)), 0.0, np.empty_like(flat)
        for k, part in reversed(list(enumerate(self.layers(gradient)))):
            kind, w = self.activations[k], layers[k][:, :-1]
            slope = 1 - outputs[k + 1] ** 2 if kind == "tanh" else OPERATIONS[kind].slope(nets[k])
            delta = self.gain * back * slope
            part[:, :-1], part[:, -1] = delta.T @ outputs[k] + ridge * w, delta.sum(axis=0)
            penalty += 0.5 * ridge * float(np.sum(w * w))
            back = delta @ w if k else back
        return error, error + penalty, gradient


def flattened(net: Layered) -> tuple[Shape, Array]:
    shape = Shape((net.n_inputs, *map(len, net.biases)), net.activations, net.gain)
    return shape, np.concatenate(
        [np.column_stack(layer).ravel() for layer in zip(net.weights, net.biases, strict=True)]
    )


def _places(sizes: Array, slots: Array, lanes: int) -> tuple[Array, Array]:
    """Where each layer's weights begin in the kernel's rows, and where each parameter lies in them."""
    firsts, places = [slots[-1]], []
    for k, (width, size) in enumerate(pairwise(sizes)):
        i, j = np.arange(size)[:, None], np.arange(width)
        if k == 0:
            within, height = (i // lanes * width + j) * lanes + i % lanes, slots[1] * width
        else:
            across = slots[k] - slots[k - 1]
            within, height = i * across * lanes + j, size * across
        places.append(np.hstack([firsts[-1] * lanes + within, slots[k] * lanes + i]).ravel())
        firsts.append(firsts[-1] + height)
    return np.array(firsts), np.concatenate(places)


def _stack(shape: Shape) -> tuple["Stack", Array]:
    """The kernel's layout for this shape, with zero weights, and where each parameter lies in it."""
    from neurodyn.kernels.activations import codes_of
    from neurodyn.kernels.learning.backprop import Stack
    from neurodyn.kernels.simd import LANES, rows

    sizes = np.array(shape.sizes[1:])
    slots = np.cumsum([0, *-(-sizes // LANES)])
    firsts, places = _places(np.array(shape.sizes), slots, LANES)
    weights, velocity, used, held, ahead, *signals = map(rows, [firsts[-1]] * 2 + [slots[-1]] * 6)
    for slot, size in zip(slots, sizes, strict=False):
        used.ravel()[slot * LANES :][:size] = 1
    layout = sizes, codes_of(shape.activations), shape.gain, firsts, slots
    flat = (signal.ravel() for signal in signals)
    return Stack(*layout, weights, velocity, used, held, ahead, *signals, *flat), places


def _incremental(
    shape: Shape, start: Array, x: Array, d: Array, monitor: Monitor, *, shown: int
) -> list[Presentation]:
    """Train on one pattern at a time. Returns the first `shown` presentations."""
    from neurodyn.kernels.learning import backprop
    from neurodyn.kernels.simd import LANES

    settings, (stack, places), steps = monitor.settings, _stack(shape), list[Presentation]()
    stored = stack.weights.ravel()
    stored[places], last_layer = start, shape.layers(places)[-1]

    def present(order: Array, rate: float) -> float:
        return backprop.present(
            stack, x, d, order, rate, settings.momentum, settings.penalty / len(x)
        )

    def recorded(pattern: int, rate: float) -> float:
        before = stored[last_layer]
        error = present(np.array([pattern]), rate)
        layers = [
            stack.flat_outputs[slot * LANES :][:size].copy()
            for slot, size in zip(stack.slots, stack.sizes, strict=False)
        ]
        below, output = [x[pattern], *layers][-2:]
        change = stored[last_layer] - before
        steps.append(Presentation(pattern, before[:, :-1] @ below + before[:, -1], output, change))
        return error

    generator, stride = np.random.default_rng(settings.seed), max(1, 2**27 // len(start))
    with np.errstate(all="ignore"):
        for epoch in range(settings.epochs):
            order, rate = settings.order(len(x), generator), settings.rate_at(epoch)
            slow = shown - len(steps)
            error = sum(recorded(int(pattern), rate) for pattern in order[:slow])
            error += sum(present(order[k : k + stride], rate) for k in range(slow, len(x), stride))
            if monitor.ends(error, error, stored[places]):
                break
    return steps


class _Scaling(NamedTuple):
    """A net is trained on (x − shift)/spread, with the targets (d − level)/unit."""

    shift: Array
    spread: Array
    level: Array
    unit: Array

    def raw_net(self, shape: Shape, parameters: Array) -> Layered:
        """The same net for unscaled inputs and targets. `parameters` is overwritten."""
        layers = shape.layers(parameters)
        layers[0][:, :-1] /= self.spread
        layers[0][:, -1] -= layers[0][:, :-1] @ self.shift
        layers[-1] *= np.reshape(self.unit, (-1, 1))
        layers[-1][:, -1] += self.level / shape.gain
        return Layered(
            weights=tuple(w[:, :-1] for w in layers),
            biases=tuple(w[:, -1] for w in layers),
            activations=shape.activations,
            gain=shape.gain,
        )


@dataclass(eq=False, repr=False, kw_only=True)
class Multilayer(Learner):
    """`hidden` lists the hidden layers' sizes; or give initial `weights` and `biases` by layer.

    The output is `output_activation`: by default linear for regression, and the hidden layers'
    activation for classes. `gain` is the steepness of every neuron. Inputs, and targets of a linear
    output, are standardised unless weights are given or `scale` is false.
    """

    hidden: int | Sequence[int] | None = None
    weights: Values = None
    biases: Values = None
    activation: str = "tanh"
    output_activation: str | None = None
    gain: float = 1.0
    scale: bool = True

    def _last(self, classify: bool) -> str:
        inner = NEURON_ACTIVATIONS[checks.choice("activation", self.activation, NEURON_ACTIVATIONS)]
        usual = self.activation if inner.jumps or (classify and inner.high == 1) else "linear"
        return checks.choice(
            "output_activation", self.output_activation or usual, NEURON_ACTIVATIONS
        )

    def _coding(self, classes: Array) -> Coding:
        single = len(classes) <= 2 and (
            self.weights is None or len(self.given(True).biases[-1]) == 1
        )
        return Coding(classes, single, max(NEURON_ACTIVATIONS[self._last(True)].low, -1))

    def given(self, classify: bool = False) -> Layered:
        if not isinstance(self.weights, list | tuple) or not self.weights:
            raise InputError("weights", "must be a list of layers, each as [to][from].")
        if self.biases is not None and not isinstance(self.biases, list | tuple):
            raise InputError("biases", "must be a list with an entry for each layer.")
        depth = len(self.weights)
        return Layered(
            weights=tuple(self.weights),
            biases=(np.zeros(()),) * depth if self.biases is None else tuple(self.biases),
            activations=(self.activation,) * (depth - 1) + (self._last(classify),),
            gain=self.gain,
        )

    def given_net(self) -> Net | None:
        return None if self.weights is None else self.given()

    def _shape(self, x: Array, targets: Array, classify: bool) -> tuple[Shape, Array | None]:
        if self.weights is not None:
            if self.hidden is not None:
                raise InputError("hidden", "and weights both set the layers' sizes; keep one.")
            shape, start = flattened(self.given(classify))
            if (shape.sizes[0], shape.sizes[-1]) != (x.shape[1], targets.shape[1]):
                raise InputError(
                    "inputs",
                    f"have {x.shape[1]} columns and the targets {targets.shape[1]}, but the "
                    "weights take "
                    f"{shape.sizes[0]} and give {shape.sizes[-1]}; make them agree.",
                )
            return shape, start
        listed = (32, 32) if self.hidden is None else self.hidden
        hidden = [
            checks.count("hidden", size, 1, 10**6)
            for size in (listed if isinstance(listed, list | tuple) else [listed])
        ]
        sizes = (x.shape[1], *hidden, targets.shape[1])
        weights = sum((a + 1) * b for a, b in pairwise(sizes))
        require_memory(
            400.0 * weights + 32.0 * len(x) * sum(sizes),
            "hidden",
            f"= {hidden}",
            "use fewer neurons",
        )
        kinds = (self.activation,) * len(hidden) + (self._last(classify),)
        return Shape(sizes, kinds, checks.number("gain", self.gain, positive=True)), None

    def _settings(self, schedule: Schedule, rows: int, classify: bool) -> Settings:
        by_hand = schedule.rate is not None or schedule.momentum is not None
        method = schedule.method or ("incremental" if by_hand else "lbfgs")
        usual: Document = {
            "method": method,
            "max_error": None,
            "validation": 0.0,
            "restarts": 1,
        }
        if method in ("incremental", "cumulative"):
            rate = 0.02 if method == "incremental" else 0.1 / rows
            return schedule.settings(
                **usual, rate=rate, decay=0.0, momentum=0.0, epochs=1000, ridge=0.0
            )
        usual["restarts"] = 3 if rows < 50 and self.weights is None else 1
        ridge = (0.1 if classify else 0.01) * min(rows / 100, 1) ** 2
        if schedule.max_error is not None:
            ridge = 0.0
        return schedule.settings(**usual, epochs=3000, ridge=ridge)

    def _scaling(self, x: Array, d: Array, scales_targets: bool, one_unit: bool) -> _Scaling:
        shift, spread = np.zeros(x.shape[1]), np.ones(x.shape[1])
        if not checks.flag("scale", self.scale) or self.weights is not None:
            return _Scaling(shift, spread, np.zeros(d.shape[1]), np.ones(1))
        if not scales_targets:
            return _Scaling(*standardising(x), np.zeros(d.shape[1]), np.ones(1))
        level, spreads = standardising(d)
        return _Scaling(
            *standardising(x), level, np.sqrt(np.mean(spreads**2)) if one_unit else spreads
        )

    def _fit(self, x: Array, targets: Array, schedule: Schedule, classify: bool) -> Fit:
        if not targets.shape[1]:
            raise InputError("targets", "are missing; a multilayer net needs a teacher.")
        shape, given = self._shape(x, targets, classify)
        settings = self._settings(schedule, len(x), classify)
        if any(OPERATIONS[kind].jumps for kind in shape.activations):
            raise InputError(
                "", "Sign and step have no slope to learn from; use tanh, or leave out [train]."
            )
        refuse_unreachable(targets, shape.activations[-1])
        taught, held = settings.split(len(x))
        rows = taught if len(held) else slice(None)
        is_free = not classify and shape.activations[-1] == "linear"
        scaling = self._scaling(
            x[rows], targets[rows], is_free, one_unit=settings.max_error is not None
        )
        # The errors reported are in the targets' own units, or about so if those differ by column.
        factor = float(np.mean(np.square(scaling.unit)))
        if settings.max_error is not None:
            settings = replace(settings, max_error=settings.max_error / factor)
        x, d = x - scaling.shift, (targets - scaling.level) / scaling.unit
        x /= scaling.spread
        xt, dt, steps = x[rows], d[rows], list[Presentation]()

        def attempt(number: int) -> Monitor:
            start = given
            if start is None or number:
                start = shape.random_start(np.random.default_rng([settings.seed, number]))
            held_out = (lambda w: shape.loss(w, x[held], d[held], 0)[0]) if len(held) else None
            monitor = Monitor(settings, start, held_out)
            if settings.method == "incremental":
                steps.extend(
                    _incremental(shape, start, xt, dt, monitor, shown=_STEPS_SHOWN - len(steps))
                )
            else:
                descend(lambda w: shape.loss(w, xt, dt, settings.penalty), start, monitor)
            return monitor

        best = best_of(settings, attempt)
        return replace(best.fit(scaling.raw_net(shape, best.parameters), factor), steps=steps)
