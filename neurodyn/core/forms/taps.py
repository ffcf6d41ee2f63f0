"""Delays, as taps on the past of the states."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.affine import Affine, linear
from neurodyn.core.forms.blocks import picks
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.rules import PythonRule, Rule

History: TypeAlias = Callable[[Array], Array]
"""The states of one run, as rows, at these times."""


@dataclass(frozen=True, eq=False)
class Taps:
    """`rule` has a further state for each tap: state sources[k] as it was delays[k] ago.

    The rates of those are zero, and a solver fills them in.
    """

    rule: Rule
    sources: Array
    delays: Array

    def joined(self, times: Array, states: Array, history: History) -> Array:
        """Rows of states with their taps."""
        taps = np.empty((len(times), len(self.sources)))
        for delay in np.unique(self.delays):
            own = self.delays == delay
            taps[:, own] = history(times - delay)[:, self.sources[own]]
        return np.hstack([states, taps])


def on_every_state(rule: Rule, delay: float) -> Taps:
    """A form's units see the state that long ago, and a Python rule takes it as its `past`."""
    n = rule.size
    tapped: Rule
    if isinstance(rule, Form):
        past = linear(on_x=picks(range(n, 2 * n), 2 * n))
        tapped = replace(rule, readout=None).with_states(Affine(np.zeros(n)))
        tapped = replace(tapped, drive=rule.drive.substituted(x=past))
    else:
        assert isinstance(rule, PythonRule)
        tapped = PythonRule(
            lambda time, y: np.append(rule(time, y[:n], y[n:]), np.zeros(n)),
            2 * n,
            inputs=rule.inputs,
        )
    return Taps(tapped, np.arange(n), np.full(n, delay))
