"""A flow or map that is written as equations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import ByName, Names, Parameters
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.systems.real import Flow, Map
from neurodyn.core.wording import listed
from neurodyn.networks.equations.assembly import Assembly
from neurodyn.networks.equations.parameters import checked_parameters


@dataclass(frozen=True, eq=False, repr=False)
class Equations(Model):
    """A flow or map in plain arithmetic, which is parsed and compiled and never run as Python.

    Each line defines a state (x' = … or next(x) = …), a function (f(a, b) = …) or a named quantity,
    which is also a signal. `parameters` gives names to numbers, arrays and input signals, and
    `sizes` makes a state a vector or a matrix.

    `bounds`, `start` and `noise` are one value for all states, a list, or a table by name. In them
    and in `period`, text is a formula of the parameters. `angles` are states that wrap to (−π, π].
    `period` is that of equations that use t other than in sines and cosines.

    >>> from neurodyn import equilibria
    >>> well = Equations("x' = r*x - x^3", parameters={"r": 4}, bounds=[-3, 3])
    >>> [round(float(point.state[0]), 6) for point in equilibria(well).points]
    [-2.0, 2.0, 0.0]
    """

    equations: str | Sequence[str]
    parameters: Parameters = None
    bounds: ByName = None
    sizes: Mapping[str, int | Sequence[int]] | None = None
    start: ByName = None
    noise: ByName = None
    angles: Names = ()
    period: float | str | None = None

    def __post_init__(self) -> None:
        lines = [self.equations] if isinstance(self.equations, str) else self.equations
        if not isinstance(lines, list | tuple) or not all(isinstance(one, str) for one in lines):
            raise InputError(
                "equations",
                f"must be text, got {checks.shown(self.equations)}; give a function to Flow or Map.",
            )
        self._keep(equations="\n".join(lines), parameters=checked_parameters(self.parameters))
        self.system()

    def __repr__(self) -> str:
        system = self.system()
        kind = "flow" if system.is_flow else "map"
        return f"Equations(a {kind} of {listed(system.given_names, 6)})"

    def replace(self, **changes: object) -> Self:
        """A copy with some keys changed, or some parameters by their names."""
        keys = {field.name for field in fields(self)}
        own = {name: changes.pop(name) for name in list(changes) if name not in keys}
        for name in own:
            checks.choice("replace", name, [*self.parameters, *keys])
        if own:
            changes["parameters"] = {
                **checked_parameters(changes.get("parameters", self.parameters)),
                **own,
            }
        return super().replace(**changes)

    def system(self) -> Flow | Map:
        return self._system

    def watching(self, signals: Sequence[str]) -> Flow | Map:
        own, names = self.system(), [f"{signal}_watched_" for signal in signals]
        head = "{}' = {}" if own.is_flow else "next({}) = {}"
        lines = [str(self.equations), *map(head.format, names, signals)]
        more = self.replace(equations=lines, bounds=None, start=None, noise=None).system()
        noise = np.zeros(more.size)
        noise[: len(own.given_names)] = (
            0 if own.noise is None else own.noise[: len(own.given_names)]
        )
        return more.replace(noise=noise)

    @cached_property
    def _system(self) -> Flow | Map:
        assembly = Assembly(str(self.equations), self.parameters, self.sizes)
        return assembly.system(
            {"bounds": self.bounds, "start": self.start, "noise": self.noise},
            self.angles,
            self.period,
        )
