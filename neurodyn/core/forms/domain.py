"""Say which line of a rule fails at a state, or is about to."""

from dataclasses import dataclass

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.blocks import to_sparse
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.operations import OPERATIONS

_AHEAD = np.geomspace(1e-15, 1e-2, 14)  # shares of a scale, by which a stopped run is carried on


def _culprit(form: Form, time: float, x: Array) -> tuple[int, float] | None:
    """The unit from which a rate's NaN or infinity comes, and the value that it could not take."""
    z, a = form.units(x, form.inputs_at(time))
    m, bad = len(z), ~np.isfinite(a)
    spoilt = ~np.isfinite(form(time, x)) @ abs(to_sparse(form.rate.on_a, (form.size, m))) > 0
    if not len(found := np.flatnonzero(spoilt & bad)):
        return None
    unit = found[0]
    while len(earlier := [k for k in form.feeds[[unit]].nonzero()[1] if bad[k]]):
        unit = earlier[0]
    divides = form.activations[unit] == "quotient"
    return int(unit), 0.0 if divides else float(z[unit])


@dataclass(frozen=True)
class Fault:
    """It reads like "line 2 takes the logarithm of −1". One that `overflows` is of a runaway."""

    words: str
    overflows: bool

    def __str__(self) -> str:
        return self.words


def _said(form: Form, unit: int, value: float) -> Fault:
    operation = OPERATIONS[form.activations[unit]]
    overflows = value > operation.least and form.activations[unit] != "quotient"
    verb = "overflows at" if overflows else operation.verb
    value += form.activations[unit] == "log1p"
    return Fault(f"{form.origins[unit]} {verb} {value:.3g}", overflows)


def fault_at(form: Form | None, time: float, x: Array) -> Fault | None:
    """Why the rule has no value at x, if it has none."""
    if not (form and form.origins and np.isfinite(x).all()):
        return None
    with np.errstate(all="ignore"):
        found = _culprit(form, time, x)
    return found and _said(form, *found)


def fault_ahead(form: Form | None, time: float, x: Array, scale: Array | None) -> Fault | None:
    """The same for a flow that a solver could not carry past x, at the edge of a domain or a pole.

    A map has no way ahead to look along, and is given no `scale`.
    """
    said = fault_at(form, time, x)
    if said or scale is None or not (form and form.origins and np.isfinite(x).all()):
        return said
    with np.errstate(all="ignore"):
        rates, before = form(time, x), form.units(x, form.inputs_at(time))[1]
        spans = [*np.unique(scale / np.abs(rates))[:8], *([abs(time)] if form.inputs else [])]
        for step in np.sort(np.outer(_AHEAD, spans).ravel()):
            # Each state goes no further than its own share, however quick the others are.
            ahead = x + np.clip(step * rates, -_AHEAD[-1] * scale, _AHEAD[-1] * scale)
            if said := fault_at(form, time + step, ahead):
                return said
            after = form.units(ahead, form.inputs_at(time + step))[1]
            for unit in np.flatnonzero(form.compiled.quotients):
                assert form.partners is not None
                below = form.partners[unit]
                if before[below] * after[below] <= 0 and before[unit] * after[unit] < 0:
                    return _said(form, int(unit), 0.0)
    return None
