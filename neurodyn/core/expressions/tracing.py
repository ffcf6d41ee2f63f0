"""Trace a Python rule into the form, and check the trace against the rule itself."""

import inspect
import traceback
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from types import FrameType

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.expressions import arrays
from neurodyn.core.expressions.lowering import lowered, raised
from neurodyn.core.expressions.stand_ins import KEEPS_STATE, WRITES, StandIns, Untraceable
from neurodyn.core.expressions.sums import Past, Sum, Workspace, of, units_within, working_in
from neurodyn.core.expressions.traced import REPLACED, Traced, value_of
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.operations import OPERATIONS, Function
from neurodyn.core.forms.rules import PythonRule
from neurodyn.core.forms.taps import Taps
from neurodyn.core.signals import Clock

_MOST_COEFFICIENTS = 4_000_000  # beyond which NumPy's own products are quick enough
_PROBES = 12
_AGREEMENT = 1e-9  # of the largest term in an equation


def _users_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    for frame, number in frames:
        module = str(frame.f_globals.get("__name__")).partition(".")[0]
        if module not in ("neurodyn", "numpy", "scipy", "numba", "pandas"):
            return f"line {number} of {Path(frame.f_code.co_filename).name}"
    return "the rule"


def _rates(rule: PythonRule, names: list[str], clock: Clock, delay: float) -> list[Sum]:
    stand_ins = StandIns(REPLACED, lambda matrix: Traced(value_of(matrix)))
    given = [Traced(of(clock))] if rule.takes_time else []
    given.append(Traced(np.array(list(map(of, names)))))
    if delay:
        given.append(Traced(np.array([of(Past(name, delay)) for name in names])))
    function = stand_ins.function(rule.function)
    rates = arrays.sums_of(value_of(function(*given))).ravel().tolist()
    if stand_ins.changed():
        raise Untraceable(KEEPS_STATE)
    if stand_ins.catches and any(OPERATIONS[one.activation].verb for one in units_within(rates)):
        raise Untraceable("it catches errors, which compiled code would not raise")
    if len(rates) != len(names):
        raise Untraceable("it does not return one value for each state")
    return list(rates)


def _probes(n: int, box: Array | None, generator: np.random.Generator) -> Array:
    """States of many sizes and either sign, and more within the bounds."""
    states = generator.uniform(0.1, 1, (_PROBES, n)) * np.geomspace(1e-3, 1e2, _PROBES)[:, None]
    states[::2] *= generator.choice([-1, 1], states[::2].shape)
    return (
        states
        if box is None
        else np.vstack([states, generator.uniform(box[:, 0], box[:, 1], (_PROBES, n))])
    )


def _agrees(rule: PythonRule, form: Form, taps: Taps | None, box: Array | None) -> bool:
    """At random states and times, wherever the rule itself has a value."""
    generator, n, plain = np.random.default_rng(0), rule.size, rule.forgiving()
    states, pasts = (_probes(n, box, generator) for _ in range(2))
    times = (
        generator.permutation(np.geomspace(1e-3, 1e3, len(states)) / np.exp(1)) * rule.takes_time
    )
    expected = np.array([plain(*given) for given in zip(times, states, pasts, strict=True)])
    if taps:
        assert isinstance(taps.rule, Form)
        form, states = taps.rule, np.hstack([states, pasts[:, taps.sources]])
    u = form.inputs_at(times)
    units = np.nan_to_num(np.abs(form.units(states, u)[1])).clip(max=1e100)
    terms = form.rate.magnitudes()(np.abs(states), units + 1e-6, np.abs(u))[:, :n]
    known = np.abs(expected) < 1e100
    close = np.abs(form(times, states)[:, :n] - expected) <= _AGREEMENT * (terms + np.abs(expected))
    return bool(known.any(axis=0).all() and close[known].all())


def _reason(error: BaseException) -> str:
    place = _users_line(reversed(list(traceback.walk_tb(error.__traceback__))))
    if isinstance(error.__cause__, Untraceable):  # NumPy words a failed conversion in its own way
        error = error.__cause__
    if "read-only" in str(error):
        return f"{WRITES} ({place})"
    said = (
        str(error)
        if isinstance(error, Untraceable)
        else "it does something that has no compiled form"
    )
    return said if place == "the rule" else f"{said} ({place})"


def traced(
    rule: PythonRule, clock: Clock, delay: float, box: Array | None
) -> tuple[Form, Taps | None] | PythonRule:
    """The rule's form and taps. Or else the rule, with the reason that it has none."""
    names = [f"{i:09}" for i in range(rule.size)]
    workspace = Workspace(
        lambda: _users_line(traceback.walk_stack(inspect.currentframe())),
        coefficients=_MOST_COEFFICIENTS,
    )
    try:
        with (
            working_in(workspace),
            np.errstate(all="ignore"),
            warnings.catch_warnings(action="ignore"),
        ):
            form, taps = lowered(_rates(rule, names, clock, delay), names, rule.takes_time)
            if rule.takes_time and "floor" in form.activations:
                raise Untraceable(
                    "it rounds or wraps a value, which `angles` or a Pulse in Equations avoid"
                )
            if not _agrees(rule, form, taps, box):
                raise Untraceable("its trace gives other values than the rule itself")
    except (Exception, Untraceable) as error:  # a true fault shows again when the rule is run
        too_large = min(workspace.operations, workspace.coefficients) < 0
        return replace(rule, why_slow="it is too large" if too_large else _reason(error))
    return form, taps


def around(
    form: Form, taps: Taps | None, size: int, function: Callable[[Function, Array], Array]
) -> tuple[Form, Taps | None]:
    """The form of function(rule, y), which has `size` states and calls this form's rule."""
    names, pasts, n = [f"{i:09}" for i in range(size)], [], form.size
    if taps:
        assert isinstance(taps.rule, Form)
        pairs = zip(taps.sources.tolist(), taps.delays.tolist(), strict=True)
        form, pasts = taps.rule, [of(Past(names[i], delay)) for i, delay in pairs]

    def rule(x: Traced) -> Traced:
        return Traced(np.array(raised(form, [*arrays.sums_of(value_of(x)), *pasts])[:n]))

    with working_in(Workspace(lambda: "the rule", operations=np.inf, coefficients=np.inf)):
        rates = function(rule, Traced(np.array(list(map(of, names)))))  # type: ignore[arg-type]
        return lowered(arrays.sums_of(value_of(rates)).tolist(), names, is_flow=True)
