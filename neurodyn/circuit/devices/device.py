"""What a device is: its terminals, its parameters, and the branches that its law gives."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from neurodyn.core.expressions.formula import Real

Voltages: TypeAlias = Callable[[str], Real]
"""By a device's own names for its nodes. One with a prime lies behind that terminal's resistance."""


class Branch(NamedTuple):
    """Its current, from `plus` to `minus`, is `current` + d`charge`/dt + `capacitance`·dv/dt."""

    plus: str
    minus: str
    current: Real = 0.0
    charge: Real = 0.0
    capacitance: "Real | None" = None
    farads: float = 0.0  # about how large its charge or capacitance is, for a volt
    is_firm: bool = False  # whether its charge changes with its voltage everywhere
    ohms: Real = math.inf  # if it is a resistance


@dataclass(frozen=True)
class Parameters:
    """A model's and an instance's values together. Those that are `opened` may be variables."""

    nominal: Mapping[str, float]
    opened: Mapping[str, Real] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Real:
        return self.opened.get(name, self.nominal[name])

    def has(self, name: str) -> bool:
        """Whether it is there and not zero. Zero stands for infinity in such as VAF."""
        return bool(self.nominal.get(name))

    def get(self, name: str, otherwise: Real) -> Real:
        return self[name] if name in self.nominal else otherwise

    def reciprocal(self, name: str) -> Real:
        return 1 / self[name] if self.has(name) else 0.0


@dataclass(frozen=True, eq=False)
class Kind:
    """A kind of device. A parameter whose default is None is absent unless it is given."""

    noun: str
    terminals: tuple[str, ...]
    joined: tuple[str, ...]  # the terminals between which a direct current can flow
    polarities: Mapping[str, float]  # by the types on a .model card
    model: Mapping[str, float | None]
    instance: Mapping[str, float | None]
    law: Callable[[Parameters, Voltages], Iterator[Branch]]
    aliases: Mapping[str, str] = field(default_factory=dict)
    positive: tuple[str, ...] = ()
    signed: tuple[str, ...] = ()  # all others must not be negative
    switches: bool = False  # whether a run must find the moment at which it changes


@dataclass(frozen=True, eq=False)
class Device:
    """`values` also holds polarity, temp and tnom in °C, gmin, and whether it starts off."""

    kind: Kind
    model: str
    nodes: tuple[str, ...]
    values: Mapping[str, float]

    def branches(
        self, voltages: Voltages, opened: Mapping[str, Real] | None = None
    ) -> list[Branch]:
        return list(self.kind.law(Parameters(self.values, opened or {}), voltages))
