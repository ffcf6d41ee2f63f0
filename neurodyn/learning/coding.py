"""Class labels as target outputs, and back."""

from dataclasses import dataclass

import numpy as np

from neurodyn.core.checks import Array


@dataclass(frozen=True, eq=False)
class Coding:
    """One unit per class (local), or ⌈log₂ classes⌉ units (distributed), from `low` to 1."""

    classes: Array
    distributed: bool
    low: float = -1.0

    @property
    def by_maximum(self) -> bool:
        return not self.distributed

    @property
    def words(self) -> Array:
        """Each class's target."""
        count = len(self.classes)
        places = np.arange(max((count - 1).bit_length(), 1))
        bits = np.arange(count)[:, None] >> places & 1 if self.distributed else np.eye(count)
        return np.asarray(self.low + (1 - self.low) * bits)

    def encode(self, labels: Array) -> Array:
        return np.asarray(self.words[np.searchsorted(self.classes, labels)])

    def scores(self, outputs: Array) -> Array:
        """For each class; the largest is the nearest target."""
        middle = (1 + self.low) / 2
        return (
            np.asarray((outputs - middle) @ (self.words - middle).T)
            if self.distributed
            else outputs
        )

    def decode(self, outputs: Array) -> Array:
        return np.asarray(self.classes[np.argmax(self.scores(outputs), axis=1)])
