"""Train a model, score it on rows that it has not seen, and apply it."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, File, Values
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model, System
from neurodyn.core.results import Columns, Result, Series, Summary
from neurodyn.core.wording import counted, percent, short_values
from neurodyn.learning.data import ColumnChoice, Examples, examples
from neurodyn.learning.dynamics import forecast_errors
from neurodyn.learning.learners.layer import SingleLayer
from neurodyn.learning.learners.learner import Learner
from neurodyn.learning.learners.schedule import STATUSES, Fit, Schedule
from neurodyn.learning.models import Wiring
from neurodyn.learning.nets import Layered, Net, NetModel, Radial
from neurodyn.learning.separability import Separability, separable
from neurodyn.learning.storage import save

_FEWEST_TO_SCORE = 30  # rows, below which folds are made only on request


def score_of(y: Array, predicted: Array, classify: bool) -> float:
    """Accuracy, or R² averaged over the outputs."""
    if classify:
        return float(np.mean(predicted == y))
    from sklearn.metrics import r2_score

    return float(r2_score(y, predicted.clip(-1e100, 1e100))) if len(y) > 1 else np.nan


@dataclass(frozen=True, eq=False)
class Fold:
    taught: Array
    held: Array
    fit: Fit


@dataclass(frozen=True, eq=False, repr=False)
class Training(Result, NetModel):
    """`net` was trained on all rows. `score` comes from the `folds`, each trained on its part alone."""

    key = "train"

    learner: Learner
    examples: Examples
    schedule: Schedule
    fit: Fit
    folds: list[Fold]
    horizon: int  # of the forecasts; 0 unless the examples are a time series
    held_out: tuple[Array, Array]  # the rows that were held out, and what was predicted for each
    score: float | None
    forecast: tuple[Array, Array] | None  # RMS error by horizon: the net's, and persistence's
    separability: Separability | None  # whether a single layer that failed could ever succeed

    @property
    def net(self) -> Net:
        return self.fit.net

    @property
    def converged(self) -> bool:
        return self.fit.converged

    def system(self) -> System:
        return (
            self.learner.wired(self.net) if isinstance(self.learner, Wiring) else self.net.system()
        )

    def findings(self) -> list[str]:
        fit, said = self.fit, [STATUSES[self.fit.status] + "."]
        if fit.errors:
            said.append(
                f"After {counted(len(fit.errors), 'epoch')} the error E is {fit.errors[-1]:.4g}."
            )
        if fit.chosen:
            said.append(
                f"It has {counted(int(fit.chosen['centres']), 'unit')}, set out with a "
                f"width of {fit.chosen['width']:.3g} and a ridge of {fit.chosen['ridge']:.2g}."
            )
        if self.separability:
            said += self.separability.findings()
        if self.score is not None:
            figure = (
                f"accuracy is {percent(self.score)}"
                if self.examples.classify
                else f"R² is {self.score:.4f}"
            )
            when = " later in time" if self.horizon else ""
            said.append(f"Held-out {figure}, over {len(self.folds)} folds{when}.")
            if failed := sum(fold.fit.status == "diverged" for fold in self.folds):
                said.append(f"Training diverged in {failed} of them.")
        elif self.examples.y is not None:
            said.append("No rows were held out, so there is no score.")
        if self.forecast:
            ours, persistence = self.forecast
            better = int(np.argmin(np.append(ours < persistence, False)))
            said.append(
                f"Run free, it beats persistence for the first {better} of {len(ours)} steps."
            )
        return [*said, *self.examples.notes]

    def table(self) -> list[list[str]]:
        rows = [
            [
                str(k),
                str(step.pattern + 1),
                *map(short_values, (step.net, step.output, step.change)),
            ]
            for k, step in enumerate(self.fit.steps[:12], 1)
        ]
        return [["step", "row", "net", "output", "weight change"], *rows] if rows else []

    def summary(self) -> Summary:
        net = self.net
        summary: Summary = {
            "converged": self.converged,
            "status": self.fit.status,
            "score": self.score,
        }
        summary |= {
            "epochs": len(self.fit.errors),
            "error": self.fit.errors[-1] if self.fit.errors else None,
        }
        if isinstance(net, Radial):
            summary |= self.fit.chosen | {
                "centres": net.centres,
                "weights": net.weights,
                "biases": net.biases,
            }
        elif isinstance(net, Layered):
            single = isinstance(self.learner, SingleLayer)
            summary |= {
                key: value[0] if single else value
                for key, value in (("weights", net.weights), ("biases", net.biases))
            }
        if net.coding:
            summary["classes"] = net.coding.classes
        if self.separability:
            summary |= self.separability.summary()
        if self.forecast:
            summary["forecast"] = dict(zip(("error", "persistence"), self.forecast, strict=True))
        return summary

    def data(self) -> dict[str, Columns]:
        fit, files = self.fit, dict[str, Columns]()
        if fit.errors:
            files["curve"] = {"epoch": np.arange(1, len(fit.errors) + 1), "error": fit.errors}
        if fit.steps and fit.steps[0].change.size <= 2000:
            columns: list[tuple[str, Series]] = [("row", [step.pattern + 1 for step in fit.steps])]
            for key in ("net", "output", "change"):
                values = np.array([getattr(step, key) for step in fit.steps])
                columns += [
                    (key + "".join(f"_{i + 1}" for i in index), values[:, *index])
                    for index in np.ndindex(values.shape[1:])
                ]
            files["steps"] = columns
        return files

    def write_files(self, folder: Path) -> dict[str, str]:
        save(self.net, folder / "model.json")
        return {"model": "model.json"}


def _splits(data: Examples, folds: int, in_time: bool, seed: int) -> list[tuple[Array, Array]]:
    from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

    if folds > len(data.x) - in_time:
        raise InputError("folds", f"= {folds} is too many for {len(data.x)} rows; lower it.")
    if in_time:
        return list(TimeSeriesSplit(folds).split(data.x))
    stratify = data.classify and np.unique(np.asarray(data.y), return_counts=True)[1].max() >= folds
    with warnings.catch_warnings(action="ignore"):
        return list(
            (StratifiedKFold if stratify else KFold)(
                folds, shuffle=True, random_state=seed % 2**32
            ).split(data.x, data.y)
        )


def _separability(learner: Learner, data: Examples, fit: Fit) -> Separability | None:
    x, y, coding = data.x, data.y, fit.net.coding
    if fit.converged or y is None or not isinstance(learner, SingleLayer):
        return None
    if learner.rule == "linear_machine":
        return separable(x, y if coding else y.argmax(axis=1), fit_bias=learner.fit_bias)
    targets = coding.encode(y) if coding else y
    if learner.rule not in ("perceptron", "delta") or len(np.unique(targets)) != 2:
        return None
    tests = [
        separable(x, column > targets.min(), fit_bias=learner.fit_bias) for column in targets.T
    ]
    return min(tests, key=lambda test: {False: 0, None: 1, True: 2}[test.separable])


def _trained(
    learner: Learner,
    data: Examples,
    schedule: Schedule,
    splits: list[tuple[Array, Array]],
    horizon: int,
) -> Training:
    def fitted(rows: Array | slice) -> Fit:
        fit = learner.learn(
            data.x[rows], None if data.y is None else data.y[rows], schedule, data.classify
        )
        fit.net = replace(fit.net, input_names=data.names)
        return fit

    fit, folds = fitted(slice(None)), [Fold(a, b, fitted(a)) for a, b in splits]
    rows, predicted = np.zeros(0, int), np.zeros(0)
    score = forecast = None
    if folds and data.y is not None:
        rows, last = np.concatenate([fold.held for fold in folds]), folds[-1]
        predicted = np.concatenate([fold.fit.net.predict(data.x[fold.held]) for fold in folds])
        score = score_of(data.y[rows], predicted, data.classify)
        if horizon:
            forecast = forecast_errors(last.fit.net, data.x[last.held], data.y[last.held], horizon)
    return Training(
        learner,
        data,
        schedule,
        fit,
        folds=folds,
        horizon=horizon,
        held_out=(rows, predicted),
        score=score,
        forecast=forecast,
        separability=_separability(learner, data, fit),
    )


def train(
    model: Model,
    inputs: Values = None,
    targets: Values = None,
    *,
    file: File = None,
    target: ColumnChoice = None,
    columns: ColumnChoice = None,
    lags: int | None = None,
    horizon: int = 30,
    task: str | None = None,
    folds: int | None = None,
    method: str | None = None,
    rate: float | None = None,
    decay: float | None = None,
    momentum: float | None = None,
    epochs: int | None = None,
    max_error: float | None = None,
    shuffle: bool = True,
    ridge: float | None = None,
    restarts: int | None = None,
    validation: float | None = None,
    seed: int = 0,
) -> Training:
    """Train on `inputs` and `targets`, or on the `target` column of a `file` from its other `columns`.

    With `lags`, a series is learnt from windows of that length and forecast up to `horizon`. `task`
    is "classify" for text labels and "regress" for numbers. `folds` (5, given 30 rows) gives the
    held-out score, and 0 skips it. The rest is the `Schedule`.

    >>> from neurodyn import Layer
    >>> train(Layer(), [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, 1, 1, -1]).separability.separable
    False
    """
    schedule = Schedule(
        method=method,
        rate=rate,
        decay=decay,
        momentum=momentum,
        epochs=epochs,
        max_error=max_error,
        shuffle=shuffle,
        ridge=ridge,
        restarts=restarts,
        validation=validation,
        seed=seed,
    )
    if not isinstance(model, Learner):
        raise InputError(
            "", "Only a layer, mlp, rbf, hrbf or minimum_distance model can be trained."
        )
    window = 0 if lags is None else checks.count("lags", lags)
    data = examples(
        inputs, targets, file=file, target=target, columns=columns, task=task, lags=window
    )
    if folds is None:
        folds = 5 if len(data.x) >= _FEWEST_TO_SCORE and data.y is not None else 0
    if (folds := checks.count("folds", folds, 0, 1000)) == 1 or (folds and data.y is None):
        raise InputError(
            "folds", f"= {folds} must be 0, or 2 or more for examples that have targets."
        )
    horizon = checks.count("horizon", horizon, 1, 10_000) if lags else 0
    splits = _splits(data, folds, bool(lags), checks.count("seed", seed, 0)) if folds else []
    return _trained(model, data, schedule, splits, horizon)
