"""A system as a smooth function of one parameter, which runs from 0 to 1, by Chebyshev interpolation."""

from collections.abc import Callable
from functools import lru_cache
from typing import overload

import numpy as np
from numpy.polynomial import chebyshev

from neurodyn.analysis.flows.preparation import prepare
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.forms.form import Form
from neurodyn.core.model import Model
from neurodyn.core.systems.bounds import random_starts
from neurodyn.core.systems.real import RealSystem, changing_input, real_system_of
from neurodyn.solvers.batch import BatchSolver
from neurodyn.solvers.delay_line import DelayLine

MOST_STATES = 300
_ANYWHERE = 0.4871  # in the range, and so at no special value


def _line_size(system: RealSystem) -> int:
    line = DelayLine(system, 1)
    return line.length * len(line.sources) if system.delay else 0


class ParametrisedSystem:
    """Building a circuit anew at every step would be slow, so a form's matrices are interpolated."""

    def __init__(self, build: Callable[[float], Model], low: float, high: float) -> None:
        self.build, self.low, self.high = build, low, high
        self.logarithmic = low * high > 0 and max(high / low, low / high) > 5
        self._usual = real_system_of(build(float(self.value(_ANYWHERE))))
        # A rule that runs in Python may read what `build` last set, so it is built for each use.
        self.solver_at = lru_cache(maxsize=256 if self._usual.form else 0)(self._solver_at)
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
        self.at = lru_cache(maxsize=8 if self._usual.form else 0)(self._system_at)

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

    def _model_at(self, s: float) -> RealSystem:
        """Just beside a value at which a delay or its weight is zero, as the line would vanish there."""
        system = real_system_of(self.build(float(self.value(s := min(max(s, 0.0), 1.0)))))
        if self._usual.delay and _line_size(system) != _line_size(self._usual):
            return real_system_of(self.build(float(self.value(s + (1e-6 if s < 1 else -1e-6)))))
        return system

    def _solver_at(self, s: float) -> BatchSolver:
        system = self._model_at(s)
        if system.is_driven:
            raise changing_input()
        if system.network and system.network.jumps:
            raise InputError(
                "", "Continuation needs activations without jumps; use tanh with a high gain."
            )
        return prepare(system).solver

    def _series_of(self, count: int) -> tuple[Form, Array] | None:
        """One of the forms at that many nodes, and their entries. None if they differ in kind."""
        systems = (self._built((node + 1) / 2) for node in chebyshev.chebpts1(count))
        forms = [system.form for system in systems]
        kinds = {
            form and (form.activations, form.size, np.asarray(form.partners, dtype=float).tobytes())
            for form in forms
        }
        if len(kinds) > 1 or not forms[0]:
            return None
        return forms[0], np.array([form.coefficients() for form in forms if form])

    def _built(self, s: float) -> RealSystem:
        """With no need of its scales, which are dear, unless it has a delay line."""
        if self._usual.delay:
            return self.solver_at(s).system
        return self._model_at(s).forgiving().after_inputs()

    def _interpolated(self) -> tuple[Form, Array] | None:
        """A form, and the Chebyshev series of its entries. Without them, each system is built anew."""
        if not (form := self.middle.system.form):
            return None
        is_free = bool(form.origins or self._usual.delay)  # to use its parameter in any way
        for count in (4, 16, 48, 144):
            if not (found := self._series_of(count)):
                if not is_free:
                    raise InputError(
                        "range", "changes the kind of system on the way; keep it away from 0."
                    )
                return None
            series = (
                2 / count * chebyshev.chebvander(chebyshev.chebpts1(count), count - 1).T @ found[1]
            )
            series[0] /= 2
            size = np.abs(found[1]).max(axis=0)
            if np.all(np.abs(series[-2:]) <= 1e-11 * size + 1e-15 * size.max()) and self._fits(
                found[0], series
            ):
                return found[0], series
        if is_free:
            return None
        raise InputError(
            "parameter",
            "does not change the system smoothly, as with rounded parts; use [sweep] instead.",
        )

    def _fits(self, form: Form, series: Array) -> bool:
        """Whether the series holds at the ends too, which lie beyond its nodes."""
        for s in (0.0, 1.0):
            solver, fitted = self.solver_at(s), _form_at(form, series, s)
            states = random_starts(solver.scales.bounds, 5, np.random.default_rng(0))
            exact = solver.system(0.0, states)
            if np.any(
                np.abs(fitted(0.0, states) - exact) > 1e-7 * np.abs(exact).max(axis=0) + 1e-300
            ):
                return False
        return True

    def _system_at(self, s: float) -> RealSystem:
        if self._series is None:
            return self._built(s)
        system = self.middle.system
        names = system.names if system.angles else ()
        return type(system)(_form_at(*self._series, s), names=names, angles=system.angles)


def _form_at(form: Form, series: Array, s: float) -> Form:
    return form.with_coefficients(chebyshev.chebvander(2 * s - 1, len(series) - 1)[0] @ series)
