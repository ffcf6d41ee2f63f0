"""Linear classifiers that need no iteration."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.tables.labelled import by_name, names_along
from neurodyn.learning.coding import Coding
from neurodyn.learning.learners.learner import Learner
from neurodyn.learning.learners.schedule import Fit, Schedule
from neurodyn.learning.nets import Layered


@dataclass(eq=False, repr=False, kw_only=True)
class Centroids(Learner):
    """The minimum-distance classifier: g_i = p_i·x − ½‖p_i‖², with p_i the mean of class i."""

    def _coding(self, classes: Array) -> Coding:
        return Coding(classes, False)

    def _fit(self, x: Array, targets: Array, schedule: Schedule, classify: bool) -> Fit:
        schedule.settings()
        if not classify:
            raise InputError("task", "must be 'classify' for a minimum-distance classifier.")
        means = np.array([x[column > 0].mean(axis=0) for column in targets.T])
        biases = -0.5 * np.sum(means**2, axis=1)
        return Fit(Layered(weights=(means,), biases=(biases,), activations=("linear",)), "solved")


def Discriminant(
    weights: Values, biases: Values = 0.0, classes: ArrayLike | None = None
) -> Layered:
    """Linear discriminant functions, one per row, and a maximum selector; for one row, its sign.

    >>> Discriminant([[-2, 1]], [2], classes=["right", "left"]).predict([[0, 0], [2, 0]]).tolist()
    ['left', 'right']
    """
    rows = np.atleast_2d(checks.array("weights", weights))
    count, inputs = max(len(rows), 2), names_along(weights, "columns")
    labels = np.arange(1, count + 1) if classes is None else np.array(classes)
    if labels.shape != (count,):
        raise InputError("classes", f"needs {count} labels, got {checks.shown(classes)}.")
    return Layered(
        weights=(rows,),
        biases=(by_name("biases", biases, names_along(weights, "index") or ()),),
        activations=("linear",),
        coding=Coding(labels, len(rows) == 1),
        input_names=tuple(inputs) if inputs else None,
    )
