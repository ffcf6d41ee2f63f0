"""A net with no state."""

from dataclasses import dataclass

import numpy as np

from neurodyn.core.checks import Array, Names
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.form import Form
from neurodyn.core.model import System


@dataclass(frozen=True, eq=False)
class Feedforward(System):
    """A form with no state: its read-out is a function of its inputs alone."""

    form: Form

    @property
    def size(self) -> int:
        return 0

    @property
    def names(self) -> Names:
        return ()

    @property
    def readout(self) -> Affine:
        assert self.form.readout
        return self.form.readout

    def __call__(self, inputs: Array) -> Array:
        nothing = np.zeros((*inputs.shape[:-1], 0))
        return self.readout(nothing, self.form.units(nothing, inputs)[1], inputs)
