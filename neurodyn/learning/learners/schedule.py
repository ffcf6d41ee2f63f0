"""How training proceeds and when it stops, for every kind of learner."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Document
from neurodyn.core.errors import InputError
from neurodyn.core.resources import progress, require_memory
from neurodyn.learning.nets import Net

METHODS = ("incremental", "cumulative", "cg", "bfgs", "lbfgs")
SUCCESSES = ("solved", "reached", "settled", "stopped_early")
STATUSES = {
    "solved": "The weights were solved for directly",
    "reached": "Training reached its goal",
    "settled": "Training settled at a minimum of the error",
    "stopped_early": "Training stopped early, where the held-out error was lowest",
    "finished": "Training ran its epochs; this rule has no error to converge to zero",
    "ill_conditioned": (
        "The weights are not reliable: the units overlap too much; narrow them or add a ridge"
    ),
    "stuck": "Training did not converge: it stalled above max_error, perhaps in a local minimum",
    "out_of_epochs": "Training did not converge: it ran out of epochs",
    "diverged": "Training diverged; lower the rate or the momentum",
}
_PATIENCE = 25  # epochs without progress

Loss = Callable[[Array], tuple[float, float, Array]]
"""Parameters to the error E, the objective with its penalties, and the objective's gradient."""


@dataclass(eq=False, repr=False, kw_only=True)
class Schedule:
    """Options of training. Where one is None, the learner has a default of its own.

    E = ½ Σ (d − o)², summed over an epoch, is what `max_error` bounds. In epoch k the rate is
    rate/(1 + decay·k). `ridge` adds ½·ridge·Σw² to E. `validation` is the share of rows held out to
    stop early, and `restarts` the number of starts of which the best is kept.
    """

    method: str | None = None
    rate: float | None = None
    decay: float | None = None
    momentum: float | None = None
    epochs: int | None = None
    max_error: float | None = None
    shuffle: bool = True
    ridge: float | None = None
    restarts: int | None = None
    validation: float | None = None
    seed: int = 0

    def settings(self, methods: tuple[str, ...] = METHODS, **defaults: object) -> "Settings":
        """Checked values. An option that has no entry in `defaults` does not apply."""
        usual = {
            "method": None,
            "rate": 0.0,
            "decay": 0.0,
            "momentum": 0.0,
            "epochs": 1,
            "ridge": 0.0,
        }
        usual |= {"max_error": None, "restarts": 1, "validation": 0.0}
        values: Document = usual | defaults
        for key in usual:
            if (value := getattr(self, key)) is not None:
                if key not in defaults and value != usual[key]:
                    raise InputError(
                        key, f"= {checks.shown(value)} has no use with this model; remove it."
                    )
                values[key] = value
        if values["method"] is not None:
            checks.choice("method", values["method"], methods)
        for key in ("rate", "decay", "ridge", "max_error"):
            values[key] = None if values[key] is None else checks.number(key, values[key], least=0)
        for key in ("momentum", "validation"):
            values[key] = checks.share(key, values[key]) if values[key] else 0.0
        for key in ("epochs", "restarts"):
            values[key] = checks.count(key, values[key], 1, 10**8)
        return Settings(
            **values,
            shuffle=checks.flag("shuffle", self.shuffle),
            seed=checks.count("seed", self.seed, 0),
        )


@dataclass(frozen=True)
class Settings:
    method: str
    rate: float
    decay: float
    momentum: float
    epochs: int
    max_error: float | None
    shuffle: bool
    ridge: float | None  # None where the learner is to choose it
    restarts: int
    validation: float
    seed: int

    @property
    def penalty(self) -> float:
        return self.ridge or 0.0

    def rate_at(self, epoch: int) -> float:
        return self.rate / (1 + self.decay * epoch)

    def order(self, rows: int, generator: np.random.Generator) -> Array:
        return generator.permutation(rows) if self.shuffle else np.arange(rows)

    def split(self, rows: int) -> tuple[Array, Array]:
        """The rows to train on, and those held out for early stopping."""
        held = min(int(np.ceil(self.validation * rows)), rows - 1)
        order = self.order(rows, np.random.default_rng(self.seed)) if held else np.arange(rows)
        return np.sort(order[: rows - held]), np.sort(order[rows - held :])


@dataclass(frozen=True)
class Presentation:
    """One pattern's presentation."""

    pattern: int
    net: Array
    output: Array
    change: Array  # of the last layer's weights, with the bias in the last column if there is one


@dataclass(eq=False)
class Fit:
    net: Net
    status: str
    errors: list[float] = field(default_factory=list)  # per epoch
    held_out_errors: list[float] = field(default_factory=list)
    steps: list[Presentation] = field(default_factory=list)  # the first ones
    history: Array | None = (
        None  # a single layer's weights before each of its first steps, and at the end
    )
    chosen: dict[str, float] = field(default_factory=dict)  # what the defaults worked out

    @property
    def converged(self) -> bool:
        return self.status in SUCCESSES


class Monitor:
    """Follows the epochs of one run, keeps its best parameters, and says when to stop."""

    def __init__(
        self, settings: Settings, start: Array, held_out: Callable[[Array], float] | None
    ) -> None:
        self.settings, self.held_out, self.parameters = settings, held_out, start.copy()
        self.errors: list[float] = []
        self.held_out_errors: list[float] = []
        self.status = "out_of_epochs"
        self.objective = self._mark = self._first = np.inf
        self._marked_at = 0
        self.best_held_out, self._best_at = (held_out(start) if held_out else np.inf), 0

    def level_off(self) -> None:
        """The objective has stopped falling. That is success only at a minimum below the start."""
        if self.objective > self._first:
            self.status = "diverged"
        else:
            self.status = "settled" if self.settings.max_error is None else "stuck"

    def fit(self, net: Net, factor: float) -> Fit:
        """The record of this run, with its errors multiplied back into the targets' own units."""
        errors, held_out = (
            [factor * e for e in curve] for curve in (self.errors, self.held_out_errors)
        )
        return Fit(net, self.status, errors, held_out)

    def ends(self, error: float, objective: float, parameters: Array) -> bool:
        settings, epoch = self.settings, len(self.errors) + 1
        progress.get()("Training", epoch / settings.epochs)
        self._first = objective if epoch == 1 else self._first
        if not objective <= 1e8 * self._first + 1e-100 or not np.abs(parameters).max() < 1e100:
            self.status = "diverged"
            return True
        self.errors.append(error)
        self.objective = objective
        if self.held_out:
            self.held_out_errors.append(self.held_out(parameters))
            if self.held_out_errors[-1] < self.best_held_out:
                self.best_held_out, self._best_at = self.held_out_errors[-1], epoch
                self.parameters = parameters.copy()
        else:
            self.parameters = parameters.copy()
        if settings.max_error is not None and error <= settings.max_error:
            self.status, self.parameters = "reached", parameters.copy()
        elif self.held_out and epoch - self._best_at >= _PATIENCE:
            self.status = "stopped_early"
        elif objective < self._mark * (1 - 1e-3) - 1e-10 * self._first:
            self._mark, self._marked_at = objective, epoch
        elif (
            epoch - self._marked_at >= _PATIENCE
            and settings.max_error is None
            and not settings.rate
        ):
            # Plain descent is not stopped so: it crosses plateaus, and its rate may just be small.
            self.level_off()
        return self.status != "out_of_epochs"


def descend(
    loss: Loss,
    start: Array,
    monitor: Monitor,
    per_row: Callable[[Array, int], Array] | None = None,
    rows: int = 0,
) -> None:
    """Minimise by the chosen method. `per_row(parameters, row)` gives one pattern's gradient."""
    settings = monitor.settings
    with np.errstate(all="ignore"):
        if settings.method not in ("incremental", "cumulative"):
            return _by_scipy(loss, start, monitor)
        x = start.copy()
        velocity = np.zeros_like(start)
        generator = np.random.default_rng(settings.seed)
        gradient = loss(x)[2]
        for epoch in range(settings.epochs):
            for row in (
                settings.order(rows, generator) if settings.method == "incremental" else [-1]
            ):
                velocity = settings.momentum * velocity - settings.rate_at(epoch) * (
                    per_row(x, row) if per_row and row >= 0 else gradient
                )
                x += velocity
            error, objective, gradient = loss(x)
            if monitor.ends(error, objective, x):
                break
    return None


def _by_scipy(loss: Loss, start: Array, monitor: Monitor) -> None:
    from scipy.optimize import OptimizeResult, minimize

    settings, last = monitor.settings, [0.0, 0.0]
    if settings.method == "bfgs":
        require_memory(
            48.0 * len(start) ** 2, "method", f"= bfgs with {len(start):,} weights", "use lbfgs"
        )

    def objective(x: Array) -> tuple[float, Array]:
        last[0], last[1], gradient = loss(x)
        return last[1], gradient

    def after_step(intermediate_result: OptimizeResult) -> None:
        if intermediate_result.fun != last[1]:
            objective(intermediate_result.x)
        if monitor.ends(last[0], last[1], intermediate_result.x):
            raise StopIteration

    name = {"cg": "CG", "bfgs": "BFGS", "lbfgs": "L-BFGS-B"}[settings.method]
    options: dict[str, float] = {"maxiter": settings.epochs, "gtol": 1e-10}
    options |= (
        {"ftol": 1e-15, "maxfun": 50 * settings.epochs, "maxcor": 20} if name == "L-BFGS-B" else {}
    )
    minimize(objective, start, jac=True, method=name, callback=after_step, options=options)
    if not monitor.errors:  # it began at a minimum
        monitor.ends(*loss(start)[:2], start)
        monitor.errors = monitor.errors[: settings.epochs - 1]
    if monitor.status == "out_of_epochs" and len(monitor.errors) < settings.epochs:
        monitor.level_off()


def best_of(settings: Settings, attempt: Callable[[int], Monitor]) -> Monitor:
    """Restart until the goal is reached, and keep the best run."""
    runs = []
    for number in range(settings.restarts):
        runs.append(attempt(number))
        if runs[-1].status == "reached":
            return runs[-1]
    return min(runs, key=lambda run: (run.status == "diverged", run.best_held_out, run.objective))
