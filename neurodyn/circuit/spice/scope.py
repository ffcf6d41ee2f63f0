"""What names and numbers mean inside one instance of a subcircuit."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from neurodyn.circuit.spice import expressions
from neurodyn.circuit.spice.cards import MOST_NESTING, Card, Definition
from neurodyn.core import checks
from neurodyn.core.errors import InputError
from neurodyn.core.expressions.sums import Sum
from neurodyn.core.quantities import parse_spice_number
from neurodyn.core.wording import listed

T = TypeVar("T")

ROOM = 27.0  # °C, SPICE's temperature and nominal temperature unless they are set

_NUMBER = r"(?<![\w.])[\d.]+(?:[eE][-+]?\d+)?"
_SMALL_NUMBER = r"(?<![\w.])(?:[\d.]+[eE]-\d+|0?\.\d+)"
_SURPRISING = re.compile(
    rf"(?P<milli>{_NUMBER}(?:M(?!(?i:eg|il))|m(?=(?i:hz)))\w*)"
    rf"|(?P<femto>{_NUMBER}(?:F|(?i:farads?))\b|{_SMALL_NUMBER}f\b)"
)
_REMEDIES = {
    "milli": "M means a thousandth in SPICE, and mega is Meg",
    "femto": "F means femto in SPICE, and farads take no suffix",
}


def located(card: Card, read: Callable[[], T]) -> T:
    """Give a ValueError the place of its card."""
    try:
        return read()
    except InputError:
        raise
    except ValueError as error:
        raise card.fault(f"{error}.") from None


@dataclass(eq=False)
class Shared:
    """What all scopes of one netlist have in common."""

    surprises: dict[str, str] = field(default_factory=dict)  # numbers as typed
    sensed: dict[str, None] = field(default_factory=dict)  # the parts whose currents are read
    temperatures: list[float] = field(default_factory=lambda: [ROOM])
    nominal: float = ROOM
    options: dict[str, float] = field(default_factory=dict)  # those that change a device

    def temperature(self, what: str) -> float:
        if len(set(self.temperatures)) > 1:
            raise ValueError(
                f"{what}, and .temp lists several temperatures; write .temp {{t}} and .step param t"
            )
        return self.temperatures[0]


@dataclass(eq=False)
class Scope:
    """Parameters are scoped as in ngspice.

    What an X card gives replaces the subcircuit's own formula of that name. Plain numbers are set
    first, and the formulas are then worked out in turn inside the instance. A name that has no value
    there yet, such as a formula's own, is the caller's.
    """

    definition: Definition
    formulas: dict[str, tuple[str, Card]]
    prefix: str = ""
    ports: dict[str, str] = field(default_factory=dict)
    values: dict[str, float] = field(default_factory=dict)
    caller: "Scope | None" = None
    copies: float = 1.0  # in parallel, by m=
    pending: list[str] = field(default_factory=list)
    shared: Shared = field(default_factory=Shared)
    is_macro: bool = False  # whether it is, or is inside, the model of an amplifier

    def node(self, name: str) -> str:
        name = name.lower()
        if name in ("0", "gnd"):
            return self.ports.get(name, "0")
        return self.ports.get(name) or (name if name.startswith("$g_") else self.prefix + name)

    def sensed(self, name: str) -> str:
        """The name of the current through a part of this subcircuit."""
        self.shared.sensed[part := self.prefix + name.lower()] = None
        return expressions.current_in(part)

    def function(self, name: str) -> expressions.Defined | None:
        found = self.definition.functions.get(name)
        return found or (self.caller.function(name) if self.caller else None)

    def model(self, name: str) -> "tuple[Card, Scope] | None":
        """The .model card of that name, and the scope in which it stands."""
        if card := self.definition.models.get(name.lower()):
            return card, self
        return self.caller.model(name) if self.caller else None

    def knows(self, name: str) -> bool:
        return name in self.formulas or (self.caller.knows(name) if self.caller else name == "pi")

    def _is_later(self, name: str) -> bool:
        """Whether the formula that is being worked out has its turn before this name has a value."""
        if not self.pending or re.match(r"[-+]?\.?\d[\w.]*([-+]\d+)?$", self.formulas[name][0]):
            return False
        turn, own = (self.definition.turns.get(k, (0, -1)) for k in (name, self.pending[-1]))
        return turn >= own

    def parameter(self, name: str) -> float:
        if self.caller and (
            name not in self.formulas or (self._is_later(name) and self.caller.knows(name))
        ):
            return self.caller.parameter(name)
        if name not in self.values and name in self.formulas:
            text, card = self.formulas[name]
            if name in self.pending or len(self.pending) > MOST_NESTING:
                raise card.fault(
                    f"{name} depends on itself, or on over {MOST_NESTING} others in a row."
                )
            self.pending.append(name)
            try:
                self.values[name] = located(card, partial(self.number, text))
            finally:
                self.pending.pop()
        if name in self.values:
            return self.values[name]
        if name == "pi":
            return math.pi
        if name in ("temp", "temper"):
            return self.shared.temperature("uses the temperature")
        raise ValueError(f"uses {name!r}, which no .param defines")

    def _notice(self, text: str) -> None:
        for match in _SURPRISING.finditer(text):
            self.shared.surprises[match[0]] = str(match.lastgroup)

    def sum(self, text: str, origin: str = "") -> Sum:
        try:
            found = expressions.evaluate(expressions.parse(text), self, origin)
        except InputError:
            raise
        except ValueError as error:
            raise ValueError(f"value {checks.shown(text)} {error}") from None
        self._notice(re.sub(r"(?i)\b[vi]\s*\([^()]*\)", "", text))
        return found

    def number(self, text: str) -> float:
        try:
            if math.isfinite(value := parse_spice_number(text)):
                self._notice(text)
                return value
        except ValueError:
            pass
        if (result := self.sum(text)).terms:
            raise ValueError(
                f"value {checks.shown(text)} depends on a voltage or on time; use a B source"
            )
        return result.constant

    def notices(self) -> list[str]:
        """On numbers that SPICE reads otherwise than their writer probably meant."""
        said = []
        for kind, remedy in _REMEDIES.items():
            if typed := [text for text, own in self.shared.surprises.items() if own == kind]:
                readings = (f"{text} is read as {parse_spice_number(text):g}" for text in typed)
                said.append(f"{listed(readings, 6)}: {remedy}.")
        return said
