"""A system as a smooth function of one parameter, which runs from 0 to 1, by Chebyshev interpolation."""

from collections.abc import Callable
from functools import lru_cache
from typing import overload

import numpy as np
from numpy.polynomial import chebyshev

from neurodyn.analysis.flows.preparation import prepare
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.systems.real import RealSystem, changing_input, real_system_of
from neurodyn.solvers.batch import BatchSolver

MOST_STATES = 300


class ParametrisedSystem:
    """Building a circuit anew at every step would be slow, so a form's matrices are interpolated."""

    def __init__(self, build: Callable[[float], Model], low: float, high: float) -> None:
        self.build, self.low, self.high = build, low, high
        self.logarithmic = low * high > 0 and max(high / low, low / high) > 5
        self.solver_at = lru_cache(maxsize=256)(self._solver_at)
        self.middle = self.solver_at(0.5)
        ends = [self.solver_at(s) for s in (0.0, 0.5, 1.0)]
        if len({end.system.size for end in ends}) > 1:
            raise InputError("range", "changes the number of states; keep it away from 0.")
        if self.middle.system.size > MOST_STATES:
            raise InputError(
                "", f"Continuation takes up to {MOST_STATES} states; sweep the basins instead."
            )
        self.scale = np.max([end.scales.reach for end in ends], axis=0)
        self._series = self._interpolated()
        self.at = lru_cache(maxsize=8)(self._system_at)

    @overload
    def value(self, s: float) -> float: ...
    @overload
    def value(self, s: Array) -> Array: ...
    def value(self, s: float | Array) -> float | Array:
        return (
            self.low * (self.high / self.low) ** s
            if self.logarithmic
            else self.low + s * (self.high - self.low)
        )

    def _solver_at(self, s: float) -> BatchSolver:
        system = real_system_of(self.build(float(self.value(s))))
        if system.is_driven:
            raise changing_input()
        if system.dynamics.jumps:
            raise InputError(
                "", "Continuation needs activations without jumps; use tanh with a high gain."
            )
        return prepare(system).solver

    def _flat(self, s: float) -> Array:
        form, middle = self.solver_at(s).system.form, self.middle.system.form
        if (
            not form
            or not middle
            or (form.activations, len(form.rate)) != (middle.activations, len(middle.rate))
        ):
            raise InputError("range", "changes the kind of system on the way; keep it away from 0.")
        return form.coefficients()

    def _interpolated(self) -> Array | None:
        if not self.middle.system.form:
            return None
        for count in (4, 16, 48, 144):
            nodes = chebyshev.chebpts1(count)
            values = np.array([self._flat((node + 1) / 2) for node in nodes])
            series = 2 / count * chebyshev.chebvander(nodes, count - 1).T @ values
            series[0] /= 2
            size = np.abs(values).max(axis=0)
            if np.all(np.abs(series[-2:]) <= 1e-11 * size + 1e-15 * size.max()):
                return np.asarray(series)
        raise InputError(
            "parameter",
            "does not change the system smoothly, as with rounded parts; use [sweep] instead.",
        )

    def _system_at(self, s: float) -> RealSystem:
        system = self.middle.system
        if self._series is None or not system.form:  # with no need of its scales, which are dear
            return real_system_of(self.build(float(self.value(s)))).forgiving()
        flat = chebyshev.chebvander(2 * s - 1, len(self._series) - 1)[0] @ self._series
        return type(system)(system.form.with_coefficients(flat))
