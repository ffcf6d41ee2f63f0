"""A flow or map on the kernels, with its taps and its inputs' generators as further states."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.domain import Fault, fault_ahead
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.rules import PythonRule, Rule
from neurodyn.core.signals import Clock
from neurodyn.core.systems.real import RealSystem
from neurodyn.kernels.flows.form import PackedForm
from neurodyn.kernels.simd import LANES
from neurodyn.solvers.compiled import Driver
from neurodyn.solvers.driven import Legs
from neurodyn.solvers.smallness import grades_of

_ANY_TIMES = (0.377, 7.13, 113.9)
_RULE_IN_C = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


@contextmanager
def _packed(rule: Rule) -> Iterator[PackedForm]:
    """The kernels call a Python rule back, for each lane that is not NaN. Its errors come afterwards."""
    if isinstance(rule, Form):
        yield rule.compiled.packed
        return
    errors: list[BaseException] = []
    table = ctypes.c_double * LANES * rule.size

    def call(given: int, out: int) -> None:
        states, rates = (np.ctypeslib.as_array(table.from_address(at)).T for at in (given, out))
        rates[:] = np.nan
        try:
            for lane in np.flatnonzero(~np.isnan(states).any(axis=1)) if not errors else ():
                rates[lane] = rule(0.0, states[lane])
        except BaseException as error:
            errors.append(error)

    callback = _RULE_IN_C(call)
    empty = Form(Affine(np.zeros(0)), (), Affine(np.zeros(rule.size))).compiled.packed
    with np.errstate(all="ignore"):
        yield empty._replace(address=ctypes.cast(callback, ctypes.c_void_p).value or 0)
    if errors:
        raise errors[0]


@dataclass(frozen=True, eq=False)
class OpenRule:
    """Errors are measured against `size` and the distance from `centre`. `x` is a typical state."""

    system: RealSystem
    x: Array
    centre: Array
    size: Array

    @cached_property
    def sources(self) -> Array:
        return self.system.tapped.sources if self.system.tapped else np.zeros(0, dtype=int)

    @cached_property
    def delays(self) -> Array:
        return self.system.tapped.delays if self.system.tapped else np.zeros(0)

    @property
    def taps(self) -> range:
        return range(self.system.size, self.system.size + len(self.sources))

    @cached_property
    def rule(self) -> Rule:
        rule = self.system.tapped.rule if self.system.tapped else self.system.dynamics
        is_timed = isinstance(rule, PythonRule) and self.system.is_flow
        return replace(rule, inputs=(Clock(),)) if is_timed else rule  # type: ignore[type-var]

    @cached_property
    def _legs(self) -> Legs:
        return Legs(self.rule)

    @cached_property
    def _grades(self) -> Array:
        x = np.where(self.x == 0, 0.37 * self.size, self.x)
        return grades_of(self.system.dynamics, _ANY_TIMES, x, self.size) * self.system.is_flow

    @contextmanager
    def leg(self, begin: float, end: float) -> Iterator[tuple[Driver, Array]]:
        """The driver between two breakpoints, and the generators' states at the first."""
        rule, generators = self._legs(begin, end)
        reach = np.repeat([max(map(abs, source.extremes)) or 1.0 for source in self.rule.inputs], 2)
        centre = np.concatenate([self.centre, self.centre[self.sources], 0 * reach])
        size = np.concatenate([self.size, self.size[self.sources], reach])
        grades = np.pad(self._grades, (0, len(self.sources) + len(reach)))
        with _packed(rule) as packed:
            yield (
                Driver(packed, centre, size, self.system.is_flow, self.system.circle, grades),
                generators,
            )

    def fault(self, time: float, state: Array) -> Fault | None:
        """What fails at or just beyond this state of a kernel, which has the taps too."""
        rule, y = self.rule, state[: self.rule.size]
        if not isinstance(rule, Form):
            return None
        scale = np.append(self.size, self.size[self.sources]) + np.abs(y)
        return fault_ahead(rule, time, y, scale if self.system.is_flow else None)
