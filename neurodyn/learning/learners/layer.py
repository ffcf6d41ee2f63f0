"""A single layer under one of the classical learning rules."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Document, Values
from neurodyn.core.errors import InputError
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS
from neurodyn.core.resources import progress
from neurodyn.core.systems.real import Flow
from neurodyn.learning.coding import Coding
from neurodyn.learning.learners.learner import Learner, refuse_unreachable
from neurodyn.learning.learners.schedule import Fit, Presentation, Schedule, Settings
from neurodyn.learning.nets import Layered, Net

if TYPE_CHECKING:
    from neurodyn.kernels.learning.rules import Lesson

# Each rule's usual activation, rate and epochs.
_USUAL = {
    "hebb": ("sign", 1.0, 1),
    "perceptron": ("sign", 0.5, 1000),
    "delta": ("bipolar", None, 1000),
    "widrow_hoff": ("linear", None, 1000),
    "correlation": ("sign", 1.0, 1),
    "winner_take_all": ("linear", 0.3, 100),
    "outstar": ("linear", 0.5, 100),
    "linear_machine": ("linear", 1.0, 1000),
}
_UNTAUGHT = ("hebb", "winner_take_all")

_ENDLESS = (*_UNTAUGHT, "correlation", "outstar")  # rules with no error that would go to zero
_MOST_STEPS = 2000  # that are kept one by one


@dataclass(eq=False, repr=False, kw_only=True)
class SingleLayer(Learner):
    """Δw = rate·r·x, where the `rule` gives r. Inputs are never scaled.

    hebb: f(net), with weights that stop at ±`limit`. perceptron: d − o. delta: (d − o) f′.
    widrow_hoff: d − net. correlation: d. winner_take_all: the winner, and the rows within a shrinking
    `neighbourhood` of it, move by x − w and are renormalised. outstar: the largest input's weights
    move by d − w. linear_machine: on a mistake the right row gains x and each that beat it loses x.

    The perceptron's `correction` is "fixed", or `fraction`·|net|/|x|²: "fractional" (below 1, which
    aims at `margin` beyond the plane) or "absolute" (1 to 2). `coding` is "local" or "distributed".
    """

    rule: str = "perceptron"
    activation: str | None = None
    gain: float = 1.0
    units: int | None = None
    weights: Values = None
    biases: Values = None
    fit_bias: bool = True
    correction: str = "fixed"
    fraction: float | None = None
    margin: float = 1.0
    limit: float | None = None
    neighbourhood: float = 0.0
    coding: str = "local"

    @property
    def _activation(self) -> str:
        usual = _USUAL[checks.choice("rule", self.rule, _USUAL)][0]
        return checks.choice("activation", self.activation or usual, NEURON_ACTIVATIONS)

    @property
    def _biased(self) -> bool:
        return checks.flag("fit_bias", self.fit_bias) and self.rule not in (
            "winner_take_all",
            "outstar",
        )

    def _coding(self, classes: Array) -> Coding:
        distributed = (
            checks.choice("coding", self.coding, ("local", "distributed")) == "distributed"
        )
        if self.rule == "linear_machine":
            return Coding(classes, False)
        return Coding(
            classes,
            distributed or len(classes) <= 2,
            max(NEURON_ACTIVATIONS[self._activation].low, -1),
        )

    def given(self, classify: bool = False) -> Layered:
        weights = np.atleast_2d(checks.array("weights", self.weights))
        biases = np.zeros(()) if self.biases is None else self.biases
        return Layered(
            weights=(weights,), biases=(biases,), activations=(self._activation,), gain=self.gain
        )

    def given_net(self) -> Net | None:
        return None if self.weights is None else self.given()

    def _fraction(self) -> float:
        usual = {"fixed": 0.0, "fractional": 0.5, "absolute": 1.5}
        checks.choice("correction", self.correction, usual)
        if self.correction != "fixed" and (
            self.rule != "perceptron" or self._activation not in ("sign", "step")
        ):
            raise InputError(
                "correction", "applies to the perceptron rule with sign or step; remove it."
            )
        value = (
            usual[self.correction]
            if self.fraction is None
            else checks.number("fraction", self.fraction)
        )
        if not {"fixed": value == 0, "fractional": 0 < value <= 1, "absolute": 1 < value <= 2}[
            self.correction
        ]:
            raise InputError(
                "fraction",
                f"= {value:g} must be in (0, 1] if fractional, or (1, 2] if absolute.",
            )
        return value

    def _first_weights(self, inputs: int, outputs: int, seed: int) -> Array:
        """With the biases as a last column, if there are any. `outputs` is 0 with no teacher."""
        units = None if self.units is None else checks.count("units", self.units, 1, 100_000)
        if self.weights is not None:
            net = self.given()
            weights = np.column_stack([net.weights[0], net.biases[0]])[
                :, : net.n_inputs + self._biased
            ]
            if net.biases[0].any() and not self._biased:
                raise InputError("biases", "need fit_bias; set it, or remove them.")
        else:
            count = units or outputs or (2 if self.rule == "winner_take_all" else 1)
            weights = 0.1 * np.random.default_rng(seed).standard_normal(
                (count, inputs + self._biased)
            )
            if self.rule == "winner_take_all":
                weights /= np.linalg.norm(weights, axis=1, keepdims=True)
            elif self.rule in ("correlation", "outstar", "linear_machine"):
                weights[:] = 0
        wanted = (outputs or units or len(weights), inputs)
        if (len(weights), weights.shape[1] - self._biased) != wanted:
            raise InputError(
                "inputs",
                f"and targets call for {wanted[0]} rows of {wanted[1]} weights, and the model has "
                f"{len(weights)} of {weights.shape[1] - self._biased}; make them agree.",
            )
        return np.ascontiguousarray(weights)

    def _refuse_unlearnable(self, targets: Array) -> None:
        activation = NEURON_ACTIVATIONS[self._activation]
        odd = targets[(targets != 1) & (targets != activation.low)]
        if self.rule == "perceptron" and activation.jumps and len(odd):
            raise InputError(
                "targets",
                f"hold {odd[0]:g}, which {self._activation} never gives; "
                f"use {activation.low} and 1, or task = 'classify'.",
            )
        if self.rule in ("perceptron", "delta"):
            refuse_unreachable(targets, self._activation)
        if self.rule == "delta" and activation.jumps:
            raise InputError(
                "", f"The delta rule needs a slope, and {self._activation} has none; use bipolar."
            )

    def _start(self, x: Array, targets: Array, seed: int) -> tuple[Array, Array, Array]:
        """Inputs with their constant 1, targets for every unit, and the first weights."""
        taught = self.rule not in _UNTAUGHT
        if taught and not targets.shape[1]:
            raise InputError("targets", f"are needed by the {self.rule} rule; add them.")
        if not taught and targets.shape[1]:
            raise InputError("targets", f"have no use under {self.rule}; remove them.")
        weights = self._first_weights(x.shape[1], targets.shape[1], seed)
        self._refuse_unlearnable(targets)
        augmented = np.column_stack([x, np.ones(len(x))]) if self._biased else x
        return augmented, targets if taught else np.zeros((len(x), len(weights))), weights

    def _change(self, w: Array, x: Array, d: Array) -> Array:
        """r·x, the general rule without its rate."""
        f, net = NEURON_ACTIVATIONS[self._activation], w @ x
        if self.rule == "winner_take_all":  # along the unit sphere
            return np.asarray((np.arange(len(w)) == net.argmax())[:, None] * (x - net[:, None] * w))
        if self.rule == "outstar":
            return np.asarray((np.arange(len(x)) == x.argmax()) * (d[:, None] - w))
        o = f.value(self.gain * net)
        signals = {"hebb": o, "perceptron": d - o, "widrow_hoff": d - net, "correlation": d}
        signals["delta"] = (d - o) * self.gain * f.slope(self.gain * net)
        change = np.outer(signals[checks.choice("rule", self.rule, signals)], x)
        return (
            change if self.limit is None else change * ((np.abs(w) < self.limit) | (change * w < 0))
        )

    def flow(
        self,
        inputs: Values,
        targets: Values = None,
        *,
        rate: float = 1.0,
        epochs: int = 1,
        seed: int = 0,
    ) -> Flow:
        """dw/dt = rate·r·x(t), with the patterns shown in turn for one unit of time each."""
        x = np.atleast_2d(checks.array("inputs", inputs))
        d = (
            np.zeros((len(x), 0))
            if targets is None
            else checks.array("targets", targets).reshape(len(x), -1)
        )
        x, d, w = self._start(x, d, seed)
        end = len(x) * checks.count("epochs", epochs, 1, 10**6 // len(x) + 1)

        def rule(time: float, flat: Array) -> Array:
            k = int(time) % len(x)
            return rate * self._change(flat.reshape(w.shape), x[k], d[k]).ravel()

        names = [f"w{i + 1}_{j + 1}" for i, j in np.ndindex(w.shape)]
        return Flow(rule, names=names, start=w.ravel(), until=end, edges=range(1, end))

    def _settings(self, schedule: Schedule, x: Array) -> Settings:
        _, rate, epochs = _USUAL[self.rule]
        # With this rate no pattern's correction overshoots, whatever the inputs' size.
        safe = (
            (4 if self._activation in ("bipolar", "unipolar") else 0.5)
            / (np.sum(x * x, axis=1).max() or 1)
            / self.gain**2
        )
        decay = 0.1 if self.rule in ("winner_take_all", "outstar") else 0.0
        usual: Document = {
            "method": "incremental",
            "rate": rate or safe,
            "decay": decay,
            "epochs": epochs,
        }
        return schedule.settings(("incremental", "continuous"), **usual, max_error=None)

    def _net(self, weights: Array) -> Layered:
        own, biases = (weights[:, :-1], weights[:, -1]) if self._biased else (weights, np.zeros(()))
        return Layered(
            weights=(own,), biases=(biases,), activations=(self._activation,), gain=self.gain
        )

    def _status(self, settings: Settings, error: float, before: Array, after: Array) -> str | None:
        if self.rule not in _UNTAUGHT and error <= (settings.max_error or 0.0):
            return "reached"
        still = np.abs(after - before).max() <= 1e-9 * np.abs(after).max()
        by_mistakes = self.rule in ("perceptron", "linear_machine", "correlation")
        return "settled" if still and settings.max_error is None and not by_mistakes else None

    def _in_continuous_time(self, x: Array, targets: Array, settings: Settings) -> Fit:
        from neurodyn.analysis.simulate import simulate

        flow = self.flow(
            x,
            targets if targets.shape[1] else None,
            rate=settings.rate,
            epochs=settings.epochs,
            seed=settings.seed,
        )
        states = simulate(flow, times=np.arange(len(x) * settings.epochs + 1)).states
        history = states.reshape(len(states), -1, x.shape[1] + self._biased)
        taught = history[len(x) :: len(x)] if targets.shape[1] else history[:0]
        errors = [0.5 * float(np.sum((self._net(w).outputs(x) - targets) ** 2)) for w in taught]
        status = self._status(
            settings, errors[-1] if errors else np.inf, history[-1 - len(x)], history[-1]
        )
        return Fit(self._net(history[-1]), status or "out_of_epochs", errors, history=history)

    def _lesson(self) -> "Lesson":
        """The rule as the kernel takes it, with no rate yet."""
        from neurodyn.kernels import activations
        from neurodyn.kernels.learning import rules

        return rules.Lesson(
            rule=rules.RULES.index(self.rule),
            activation=activations.NAMES.index(self._activation),
            gain=checks.number("gain", self.gain, positive=True),
            rate=0.0,
            fraction=self._fraction(),
            margin=checks.number("margin", self.margin, positive=True),
            limit=checks.optional_positive("limit", self.limit) or np.inf,
            radius=checks.number("neighbourhood", self.neighbourhood, least=0),
        )

    def _by_patterns(self, x: Array, d: Array, weights: Array, settings: Settings) -> Fit:
        from neurodyn.kernels import simd
        from neurodyn.kernels.learning.rules import present

        first, generator = self._lesson(), np.random.default_rng(settings.seed)
        space = np.zeros((4, len(weights))), simd.rows(2)
        fit, history = Fit(self._net(weights), "out_of_epochs"), [weights.copy()]
        most = min(_MOST_STEPS, 10**6 // weights.size)
        for epoch in range(settings.epochs):
            progress.get()("Training", epoch / settings.epochs)
            shrunk = first.radius * max(1 - epoch / (0.6 * settings.epochs), 0)
            lesson = first._replace(rate=settings.rate_at(epoch), radius=shrunk)
            show = partial(present, lesson, weights, x, d)
            order, before, error = settings.order(len(x), generator), weights.copy(), 0.0
            slow = most - len(fit.steps)
            for k, pattern in enumerate(order[:slow]):
                error += show(order[k : k + 1], *space)
                with np.errstate(all="ignore"):
                    net, output = space[0][:2].copy()
                    fit.steps.append(Presentation(int(pattern), net, output, weights - history[-1]))
                history.append(weights.copy())
            error += show(order[slow:], *space)
            grown = (
                self.rule in ("delta", "widrow_hoff") and fit.errors and error > 1e8 * fit.errors[0]
            )
            if grown or not (np.abs(weights).max() < 1e100 and np.isfinite(error)):
                fit.status, weights = "diverged", before
                break
            if self.rule != "hebb":
                fit.errors.append(error)
            if status := self._status(settings, error, before, weights):
                fit.status = status
                break
        if len(fit.steps) == most:
            history.append(weights)
        return replace(fit, net=self._net(weights), history=np.array(history))

    def _fit(self, x: Array, targets: Array, schedule: Schedule, classify: bool) -> Fit:
        checks.choice("rule", self.rule, _USUAL)
        checks.number("gain", self.gain, positive=True)
        augmented, d, weights = self._start(x, targets, checks.count("seed", schedule.seed, 0))
        settings = self._settings(schedule, augmented)
        if settings.method == "continuous":
            return self._in_continuous_time(x, targets, settings)
        fit = self._by_patterns(augmented, d, weights, settings)
        if fit.status == "out_of_epochs" and self.rule in _ENDLESS and settings.max_error is None:
            fit.status = "finished"
        return fit
