"""A maker's SPICE model as a board's amplifier. Its swing and supply current are found by running it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from neurodyn.circuit.model import Circuit
from neurodyn.circuit.opamps import Amplifier, OpAmpChoice, opamp_of
from neurodyn.circuit.operating_point import operating_point
from neurodyn.circuit.spice.cards import MOST_BYTES, Definition, definitions, read_cards
from neurodyn.circuit.spice.subcircuits import call_of
from neurodyn.core import checks
from neurodyn.core.errors import InputError
from neurodyn.files.text import read_text

_PINS = ("plus", "minus", "positive", "negative", "out")
_PUSH, _LOAD = 0.1, "10k"  # volts that drive it to a rail, and what it drives there


@dataclass(frozen=True)
class MakersOpAmp(Amplifier):
    """`cards` define the subcircuit `name`, which has these `pins`. `rails` are those on ±`supply`."""

    name: str
    cards: str
    pins: tuple[str, ...]
    supply_current: float | None = None
    rails: tuple[float, float] = (0.0, 0.0)

    def swing(self, supply: float) -> tuple[float, float]:
        return self.rails

    def subcircuit(self, supply: float) -> tuple[str, str]:
        label = re.sub(r"[^a-z0-9]", "_", f"{self.name}_{supply:g}v".lower())
        lines = [f".subckt {label} plus minus out", f"Vp positive 0 {supply:.12g}"]
        lines += [f"Vn negative 0 {-supply:.12g}", f"X1 {' '.join(self.pins)} {self.name}", ".ends"]
        return label, "\n".join([self.cards, *lines])


def _shared(definition: Definition) -> Iterator[str]:
    yield from (f".param {name}={text}" for name, (text, _) in definition.parameters.items())
    for name, (arguments, body) in definition.functions.items():
        yield f".func {name}({','.join(arguments)}) {body}"


def _cards(name: str, definition: Definition) -> Iterator[str]:
    values = (f"{key}={text}" for key, (text, _) in definition.parameters.items())
    yield " ".join([".subckt", name, *definition.ports, *values])
    yield from (line for line in _shared(definition) if line.startswith(".func"))
    yield from (card.text for card in (*definition.models.values(), *definition.cards))
    for inner in definition.inner.items():
        yield from _cards(*inner)
    yield ".ends"


def _extracted(name: str, library: Definition) -> str:
    """The subcircuit, with no more of the library than it uses."""
    needed = [library.inner[name]]
    for own in needed:
        calls = (call_of(card, own)[0] for card in own.cards if card.name[0] in "xX")
        needed += [called for called in dict.fromkeys(calls) if called not in needed]
    words = {word for own in needed for card in own.cards for word in card.text.lower().split()}
    lines = [
        *_shared(library),
        *(card.text for key, card in library.models.items() if key in words),
    ]
    for key, own in library.inner.items():
        lines += _cards(key, own) if own in needed else ()
    return "\n".join(lines)


def _tried(part: MakersOpAmp, supply: float) -> MakersOpAmp:
    label, cards = part.subcircuit(supply)

    def at_rest(wiring: str, level: float) -> dict[str, float]:
        probe = ".meas tran idle FIND i(x1.vp) AT=0"
        text = f"trial\n{cards}\nVin in 0 {level}\nRl out 0 {_LOAD}\nX1 {wiring} {label}\n{probe}"
        point = operating_point(Circuit(text))
        if point.state is None:
            raise InputError("amplifier", f"{part.name} cannot be tried. {point.problem}")
        return point.voltages

    low, high = (at_rest("in 0 out", level)["out"] for level in (-_PUSH, _PUSH))
    if not -1.05 * supply < low < -0.1 * supply < 0.1 * supply < high < 1.05 * supply:
        raise InputError(
            "amplifier",
            f"{part.name} gives {low:.3g} V and {high:.3g} V for inputs of ∓{_PUSH} V on "
            f"±{supply:g} V, as no op-amp does; check `supply`, and give `pins` in the model's "
            f"order if that is not {', '.join(_PINS)}.",
        )
    idle = abs(at_rest("in out out", 0.0)["i(x1.vp)"])
    return MakersOpAmp(part.name, part.cards, part.pins, idle, (low, high))


def _from_library(
    supply: float, file: str | PathLike[str], subcircuit: str | None = None, pins: object = _PINS
) -> MakersOpAmp:
    path = Path(file)
    cards = read_cards(read_text(path, MOST_BYTES), path, has_title=False)
    library = definitions([card for card in cards if not card.in_control])
    known = [name for name, own in library.inner.items() if len(own.ports) == len(_PINS)]
    if not known:
        raise InputError(
            "amplifier", f"{path.name} has no .subckt with five pins; name one that has."
        )
    usual = (
        known[0] if len(known) == 1 else path.stem.lower() if path.stem.lower() in known else None
    )
    if not (name := str(subcircuit).lower() if subcircuit else usual):
        raise InputError(
            "amplifier",
            f"{path.name} has several op-amps; write {{file = …, subcircuit = …}}, and "
            + checks.suggestion("", known),
        )
    checks.choice("amplifier.subcircuit", name, known)
    if not isinstance(pins, list | tuple) or sorted(map(str, pins)) != sorted(_PINS):
        raise InputError("amplifier.pins", f"must list {', '.join(_PINS)} in the model's order.")
    return _tried(MakersOpAmp(name, _extracted(name, library), tuple(pins)), supply)


def amplifier_of(choice: OpAmpChoice, supply: float) -> Amplifier:
    """Any file but a part file is a SPICE library, and so is the `file` of a table."""
    if isinstance(choice, Mapping) and "file" in choice:
        for key in choice.keys() - {"file", "subcircuit", "pins"}:
            raise InputError(f"amplifier.{key}", "is unknown; use file, subcircuit and pins.")
        return _from_library(supply, **choice)
    if isinstance(choice, str | PathLike) and Path(choice).suffix.lower() not in ("", ".toml"):
        return _from_library(supply, choice)
    return opamp_of(choice)
