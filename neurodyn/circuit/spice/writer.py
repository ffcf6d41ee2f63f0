"""Write a netlist from Python, in the forms that ngspice and neurodyn read alike."""

import re
import textwrap
from collections.abc import Mapping
from os import PathLike
from typing import Self

from neurodyn.circuit.opamps import OpAmpChoice, opamp_of
from neurodyn.circuit.spice.sources import write_source
from neurodyn.core import checks
from neurodyn.core.checks import Quantity
from neurodyn.core.errors import InputError
from neurodyn.core.inputs import Waveform, signal
from neurodyn.core.quantities import spice_number
from neurodyn.core.signals import Signal
from neurodyn.files.drafts import write_whole

# ngspice's defaults put a ring oscillator's period out by 0.4%.
_OPTIONS = ".options reltol=1e-7 abstol=1e-15 vntol=1e-10 chgtol=1e-18"

TRANSFERS = {
    "tanh": "tanh({z})",
    "bipolar": "tanh(0.5*{z})",
    "unipolar": "(0.5+0.5*tanh(0.5*{z}))",
    "arctan": "0.636619772368*atan(1.570796326795*{z})",
    "relu": "max({z},0)",
    "clip": "max(min({z},1),-1)",
    "linear": "{z}",
}


def one_line(text: object) -> str:
    """Users' text with nothing in it that could start another line or a command."""
    return " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())[:200]


def title_line(title: str) -> str:
    """A title that starts like a command would be obeyed by some simulators."""
    return one_line(title).lstrip(".*#+ ") or "Circuit"


def run_cards(step: float, until: float, uic: bool) -> list[str]:
    rounded = spice_number(float(f"{step:.2g}"))
    return [
        _OPTIONS,
        f".tran {rounded} {spice_number(until)} 0 {rounded}" + (" uic" if uic else ""),
    ]


def _word(text: object) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_]+", str(text)):
        raise InputError("The name", f"{checks.shown(text)} may hold only letters, digits and _.")
    return str(text)


class Netlist:
    """A circuit built part by part. Values are numbers or text such as "10k"; node "0" is ground.

    >>> lag = Netlist("Lag").voltage("V1", "in", "0", 1).resistor("R1", "in", "out", "10k")
    >>> lag = lag.capacitor("C1", "out", "0", "100n").transient("5ms")
    """

    def __init__(self, title: str = "Circuit") -> None:
        self.title = title
        self._lines: list[str | tuple[str, Signal, float, float]] = []
        self._run: tuple[float, int, bool] | None = None

    def _add(self, letter: str, name: str, nodes: tuple[object, ...], rest: str) -> Self:
        name = _word(name) if str(name)[:1].upper() == letter else letter + _word(name)
        self._lines.append(" ".join([name, *map(_word, nodes), rest]))
        return self

    def comment(self, text: str) -> Self:
        self._lines.append("* " + one_line(text))
        return self

    def resistor(self, name: str, plus: str, minus: str, ohms: Quantity) -> Self:
        return self._add(
            "R", name, (plus, minus), spice_number(checks.number(name, ohms, positive=True))
        )

    def capacitor(
        self, name: str, plus: str, minus: str, farads: Quantity, initial: Quantity | None = None
    ) -> Self:
        value = spice_number(checks.number(name, farads, positive=True))
        held = "" if initial is None else f" IC={spice_number(checks.number(name, initial))}"
        return self._add("C", name, (plus, minus), value + held)

    def _source(
        self,
        letter: str,
        name: str,
        nodes: tuple[str, str],
        value: Waveform,
        units: tuple[float, float],
    ) -> Self:
        self._add(letter, name, nodes, "")
        self._lines[-1] = (str(self._lines[-1]), signal(name, value), *units)
        return self

    def voltage(
        self, name: str, plus: str, minus: str, volts: Waveform, units: tuple[float, float] = (1, 1)
    ) -> Self:
        """A number or a signal, whose time and value count `units` of seconds and volts."""
        return self._source("V", name, (plus, minus), volts, units)

    def current(self, name: str, plus: str, minus: str, amperes: Waveform) -> Self:
        """Drives a current from `plus` through the source to `minus`."""
        return self._source("I", name, (plus, minus), amperes, (1, 1))

    def gain(self, name: str, output: str, plus: str, minus: str, gain: Quantity) -> Self:
        """An ideal linear amplifier: output = gain·(plus − minus)."""
        return self._add("E", name, (output, "0", plus, minus), f"{checks.number(name, gain):.12g}")

    def neuron(
        self,
        name: str,
        output: str,
        input: str,
        activation: str = "tanh",
        gain: Quantity = 1,
        swing: Quantity = 1,
    ) -> Self:
        """An ideal saturating amplifier: output = swing·f(gain·input), with input in volts."""
        if activation in ("sign", "step"):
            raise InputError(
                "activation", f"= {activation!r} jumps, as no circuit does; use a high gain."
            )
        transfer = TRANSFERS[checks.choice("activation", activation, TRANSFERS)]
        z = f"({checks.number('gain', gain):.12g})*V({_word(input)})"
        z = re.sub(r"^\(([\d.e+]+)\)", r"\1", z)
        scale = "" if (volts := checks.number("swing", swing)) == 1 else f"{volts:.12g}*"
        return self._add("B", name, (output, "0"), f"V={scale}{transfer.format(z=z)}")

    def opamp(
        self,
        name: str,
        plus: str,
        minus: str,
        output: str,
        part: OpAmpChoice = "TL072",
        supply: Quantity = 15,
    ) -> Self:
        """An op-amp by its part name or file, on supplies of ±`supply` volts."""
        label, definition = opamp_of(part).subcircuit(
            checks.number("supply", supply, positive=True)
        )
        if definition not in self._lines:
            self._lines.insert(0, definition)
        return self._add("X", name, (plus, minus, output), label)

    def start(self, voltages: Mapping[str, Quantity]) -> Self:
        """Node voltages at time 0."""
        values = (f"V({_word(n)})={spice_number(checks.number(n, v))}" for n, v in voltages.items())
        self._lines.append(".ic " + " ".join(values))
        return self

    def transient(self, until: Quantity, *, uic: bool = True, steps: int = 5000) -> Self:
        """Run until then: with `uic` from the given voltages or 0, else from the operating point."""
        self._run = checks.number("until", until, positive=True), checks.count("steps", steps), uic
        return self

    def __str__(self) -> str:
        until, steps, uic = self._run or (1.0, 1, False)
        lines = [title_line(self.title)]
        for line in self._lines:
            if not isinstance(line, str):
                line = line[0] + write_source(line[1], until / line[2], *line[2:])
            wraps = len(line) > 100 and line[0] != "*" and "\n" not in line
            lines += (
                textwrap.wrap(
                    line,
                    100,
                    subsequent_indent="+ ",
                    break_long_words=False,
                    break_on_hyphens=False,
                )
                if wraps
                else [line]
            )
        if self._run:
            lines += run_cards(until / steps, until, uic)
        return "\n".join([*lines, ".end", ""])

    def write(self, path: str | PathLike[str]) -> None:
        write_whole(path, str(self))
