"""A netlist as a model of the common core."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path

import numpy as np

from neurodyn.circuit.measures import measured
from neurodyn.circuit.nodal.explicit import explicit
from neurodyn.circuit.nodal.nodal import Nodal
from neurodyn.circuit.nodal.topology import nodes_of, refuse_unsound
from neurodyn.circuit.spice.cards import MOST_BYTES
from neurodyn.circuit.spice.models import check
from neurodyn.circuit.spice.parts import (
    CAPACITOR,
    DEVICE,
    INDUCTOR,
    Deck,
    Part,
)
from neurodyn.circuit.spice.reader import read_deck
from neurodyn.circuit.spice.steps import PARAMETER
from neurodyn.circuit.spice.writer import Netlist
from neurodyn.core import checks
from neurodyn.core.checks import Array, File
from neurodyn.core.errors import InputError
from neurodyn.core.inputs import Waveform, signal
from neurodyn.core.model import Model
from neurodyn.core.signals import Constant, Signal
from neurodyn.core.systems.real import Flow
from neurodyn.core.tables.reading import record_findings
from neurodyn.core.wording import counted
from neurodyn.files.text import read_text


@lru_cache(maxsize=4)
def _read(text: str, path: Path | None, values: tuple[tuple[str, float], ...], _: object) -> Deck:
    return read_deck(text, path, dict(values))


def _parameters(part: Part) -> dict[str, str]:
    """A device's parameters, by the names that `parts` takes: its model's, and then its own."""
    if not (device := part.device):
        return {}
    of_model = {f"{device.model}.{name}": name for name in device.kind.model}
    own = (*device.kind.model, *device.kind.instance, "temp")
    return of_model | {f"{part.name}.{name}": name for name in own}


class CircuitModel(Model):
    """A model that is a circuit, or can be written as one."""

    def circuit(self) -> "Circuit":
        raise NotImplementedError

    @property
    def node_aliases(self) -> dict[str, str]:
        """The circuit's node for each of the model's own names that is not one already."""
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class Circuit(CircuitModel):
    """A circuit of passive parts, sources, amplifiers and semiconductors, in volts and seconds.

    `netlist` is a file, a netlist's text or a `Netlist`. `parts` changes values by name: a part's
    (inside a subcircuit, "X1.R2") or a .param's, which is "param.R1" if a part has the same name.
    A device's parameter is "Q1.BF", or with the model's name for all its devices.
    Signals are the node voltages, in lower case.

    >>> lag = Circuit("Lag\\nV1 in 0 1\\nR1 in out 10k\\nC1 out 0 100n\\n.tran 1u 5m uic")
    >>> slower = lag.replace(parts={"R1": "20k"})
    """

    netlist: File
    parts: Mapping[str, Waveform] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.netlist, Netlist):
            self._keep(netlist=str(self.netlist))
        if not isinstance(self.netlist, str | PathLike):
            raise InputError("netlist", f"must name a file, got {checks.shown(self.netlist)}.")
        if not isinstance(self.parts or {}, Mapping):
            raise InputError(
                "parts", f'must be a table like {{R1 = "10k"}}, got {checks.shown(self.parts)}.'
            )
        self.nodal  # noqa: B018  (a faulty circuit is refused at once)
        if self.path:
            sizes = f"{counted(len(self.deck.parts), 'part')} on {counted(len(nodes_of(self.deck.parts)), 'node')}"
            record_findings(f"{self.path.name} gave {sizes} and ground.", *self.deck.notes)

    @cached_property
    def changes(self) -> dict[str, object]:
        """`parts` by flat names in lower case. TOML reads X1.R2 as a table within a table."""
        return {
            key.lower(): value for key, value in checks.dotted(self.parts or {}, ["kind"]).items()
        }

    @cached_property
    def path(self) -> Path | None:
        return None if "\n" in str(self.netlist) else Path(self.netlist)

    @cached_property
    def text(self) -> str:
        return read_text(self.path, MOST_BYTES) if self.path else str(self.netlist)

    @cached_property
    def _stamp(self) -> object:
        """A netlist that includes other files is read again each time, since they may have changed."""
        return object() if ".inc" in self.text.lower() or ".lib" in self.text.lower() else None

    @cached_property
    def usual_deck(self) -> Deck:
        """Before `parts` changes it."""
        return _read(self.text, self.path, (), self._stamp)

    @cached_property
    def deck(self) -> Deck:
        deck, values = self.usual_deck, {}
        names = {part.name for part in deck.parts} if self.changes else set()
        names |= {name for part in deck.parts if self.changes for name in _parameters(part)}
        for name in self.changes.keys() - names:
            if (parameter := name.removeprefix(PARAMETER)) not in deck.parameters:
                hint = checks.suggestion(name, sorted(names | deck.parameters))
                raise InputError(f"parts.{name}", f"is no part or .param of the netlist; {hint}")
            values[parameter] = checks.number(f"parts.{name}", self.changes[name])
        if values:
            deck = _read(self.text, self.path, tuple(sorted(values.items())), self._stamp)
        return replace(deck, parts=list(map(self._changed, deck.parts))) if self.changes else deck

    def _changed(self, part: Part) -> Part:
        for name, parameter in _parameters(part).items():
            if name in self.changes and (device := part.device):
                number = checks.number(key := f"parts.{name}", self.changes[name])
                try:
                    values = {**device.values, parameter: check(device.kind, parameter, number)}
                except ValueError as error:
                    raise InputError(key, f"{error}.") from None
                part = replace(part, device=replace(device, values=values))
        if part.name not in self.changes:
            return part
        key, value = f"parts.{part.name}", self.changes[part.name]
        if isinstance(part.law, Signal):
            return replace(part, law=signal(key, value), dc=None)
        least = 0 if part.kind in (CAPACITOR, INDUCTOR) else -np.inf
        number = checks.number(key, value, least=least, positive=part.kind == DEVICE)
        return replace(part, value=number * part.factor)

    @cached_property
    def nodal(self) -> Nodal:
        refuse_unsound(self.deck.parts)
        if found := explicit(self.deck):
            return found
        from neurodyn.circuit.nodal.solved import solved  # Numba is slow to import

        nodal = solved(self.deck, self.usual_deck)
        nodal.refuse_ambiguous()
        return nodal

    def __repr__(self) -> str:
        sizes = counted(len(self.deck.parts), "part"), counted(len(self.nodal.names), "state")
        return f"Circuit({', '.join(sizes)})"

    def circuit(self) -> "Circuit":
        return self

    @cached_property
    def at_dc(self) -> "Circuit":
        """The circuit of an operating point, in which a DC value takes the place of its waveform."""
        if all(part.dc is None for part in self.deck.parts):
            return self
        parts = [
            part if part.dc is None else replace(part, law=Constant(part.dc), dc=None)
            for part in self.deck.parts
        ]
        return self.with_deck(replace(self.deck, parts=parts))

    def with_deck(self, deck: Deck, nodal: Nodal | None = None) -> "Circuit":
        """It is not read again, since its file may have changed by now."""
        other = object.__new__(Circuit)
        other._keep(netlist=self.netlist, parts=self.parts, usual_deck=self.usual_deck, deck=deck)
        if nodal:
            other._keep(nodal=nodal)
        return other

    @property
    def rail(self) -> float:
        return self.nodal.rail

    @property
    def start(self) -> Array:
        return self.nodal.start

    def system(self) -> Flow:
        return self._flow

    @cached_property
    def _flow(self) -> Flow:
        units = {"time_unit": "s", "state_unit": "V"}
        return self.nodal.flow().replace(until=self.deck.until, notes=self.deck.notes, **units)

    def measurements(self, times: Array, signals: Callable[[], Array]) -> dict[str, float]:
        if not self.deck.measures:
            return {}
        return measured(
            self.deck.measures, times, dict(zip(self.nodal.signals, signals().T, strict=True))
        )


def circuit_of(model: Model) -> Circuit:
    if not isinstance(model, CircuitModel):
        raise InputError("", "This needs a circuit: a netlist, a resistor network, or [hardware].")
    return model.circuit()
