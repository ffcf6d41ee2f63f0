"""What all learners share: labels become targets, and the net remembers its data's ranges."""

from dataclasses import dataclass, replace

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS
from neurodyn.core.resources import one_blas_thread
from neurodyn.learning.coding import Coding
from neurodyn.learning.learners.schedule import Fit, Schedule
from neurodyn.learning.nets import Net


def standardising(x: Array) -> tuple[Array, Array]:
    """Each column's mean and spread. A constant column has the spread 1."""
    scaled = np.abs(x, dtype=float)
    size = scaled.max(axis=0)
    size[size == 0] = 1
    mean = np.divide(x, size, out=scaled).mean(axis=0)
    scaled -= mean
    spread = np.sqrt(np.einsum("ij,ij->j", scaled, scaled) / len(x))
    return mean * size, np.where(spread > 1e-14, spread * size, size)


def refuse_unreachable(targets: Array, activation: str) -> None:
    f = NEURON_ACTIVATIONS[activation]
    if len(beyond := targets[(targets < f.low) | (targets > f.high)]):
        raise InputError(
            "targets",
            f"hold {beyond[0]:g}, and {activation} gives only {f.low} to {f.high}; "
            "use a linear output, rescale them, or set task = 'classify'.",
        )


@dataclass(eq=False, repr=False, kw_only=True)
class Learner:
    """The shape of a network. Its values are checked when it is trained."""

    def given_net(self) -> Net | None:
        """The network before any training, if its weights were given."""
        return None

    def _coding(self, classes: Array) -> Coding:
        return Coding(classes, distributed=len(classes) <= 2)

    def _fit(self, x: Array, targets: Array, schedule: Schedule, classify: bool) -> Fit:
        raise NotImplementedError

    def learn(self, x: Array, y: Array | None, schedule: Schedule, classify: bool) -> Fit:
        """Train on rows `x`, with labels or a table of targets `y`, or with no teacher."""
        coding = None
        targets = np.zeros((len(x), 0)) if y is None else y
        if classify:
            assert y is not None
            coding = self._coding(np.unique(y))
            if len(coding.classes) < 2:
                raise InputError("targets", "hold only one class; give examples of at least two.")
            targets = coding.encode(y)
        x, targets = np.ascontiguousarray(x, float), np.ascontiguousarray(targets, float)
        with one_blas_thread(len(x) < 2000):
            fit = self._fit(x, targets, schedule, classify)
        width = targets.shape[1]
        fit.net = replace(
            fit.net,
            coding=coding,
            input_range=np.column_stack([x.min(axis=0), x.max(axis=0)]),
            output_range=np.column_stack([targets.min(axis=0), targets.max(axis=0)])
            if width
            else None,
            window=np.append(x[-1, width:], targets[-1]) if 0 < width <= x.shape[1] else None,
        )
        return fit
