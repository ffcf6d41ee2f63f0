"""Op-amps: their data from part files, and the one-pole model that stands for them."""

import math
import re
import tomllib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from neurodyn.bundled import bundled_folder
from neurodyn.core import checks
from neurodyn.core.checks import Document
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.quantities import spice_number
from neurodyn.files.text import read_text

_TRANSCONDUCTANCE = 1e-3


class Amplifier:
    """What a board asks of its op-amps."""

    name: str
    supply_current: float | None

    def swing(self, supply: float) -> tuple[float, float]:
        """Its lowest and highest output on ±`supply`."""
        raise NotImplementedError

    def subcircuit(self, supply: float) -> tuple[str, str]:
        """The name and definition of one with the pins plus, minus and out."""
        raise NotImplementedError


@dataclass(frozen=True)
class OpAmp(Amplifier, Model):
    """Datasheet values in SI units. A headroom is how far the output stays from that supply."""

    name: str
    gain: float
    bandwidth: float  # gain–bandwidth product
    slew_rate: float  # volts per second
    headroom_high: float
    headroom_low: float
    offset: float = 0.0  # typical
    offset_max: float = 0.0
    supply_current: float | None = None
    output_resistance: float = 0.0
    source: str = ""

    def __post_init__(self) -> None:
        for key in ("gain", "bandwidth", "slew_rate"):
            self._keep(**{key: checks.number(key, getattr(self, key), positive=True)})
        for key in (
            "headroom_high",
            "headroom_low",
            "offset_max",
            "output_resistance",
            "supply_current",
        ):
            if getattr(self, key) is not None:
                self._keep(**{key: checks.number(key, getattr(self, key), least=0)})
        self._keep(name=str(self.name), offset=checks.number("offset", self.offset))

    def swing(self, supply: float) -> tuple[float, float]:
        low, high = self.headroom_low - supply, supply - self.headroom_high
        if not low < 0 < high:
            raise InputError("supply", f"= {supply:g} V leaves the {self.name} no swing; raise it.")
        return low, high

    def subcircuit(self, supply: float) -> tuple[str, str]:
        """Its name and definition: a transconductance, limited by the slew rate, into one pole.

        The rails clamp the pole itself. A limiter after the pole would let it wind up.
        """
        label = re.sub(r"[^a-z0-9]", "_", f"{self.name}_{supply:g}v".lower())
        low, high = self.swing(supply)
        pole = _TRANSCONDUCTANCE / (2 * math.pi * self.bandwidth)
        most = f"{self.slew_rate * pole:.9g}"
        lines = [
            f".subckt {label} plus minus out",
            f"Vos p plus {spice_number(self.offset)}",
            f"Bin 0 x I=max(min({_TRANSCONDUCTANCE}*V(p,minus),{most}),-{most})",
            f"Rgain x 0 {spice_number(self.gain / _TRANSCONDUCTANCE)}",
            f"Cpole x 0 {spice_number(pole)}",
            f"Brails x 0 I=max(V(x)-{high:.9g},0)+min(V(x)+{-low:.9g},0)",
        ]
        if self.output_resistance:
            lines += ["Eout y 0 x 0 1", f"Rout y out {spice_number(self.output_resistance)}"]
        else:
            lines += ["Eout out 0 x 0 1"]
        return label, "\n".join([*lines, ".ends"])


OpAmpChoice: TypeAlias = Amplifier | str | PathLike[str] | Document


def bundled_opamps() -> dict[str, Path]:
    return {path.stem.upper(): path for path in sorted(bundled_folder("circuits").glob("*.toml"))}


def opamp_of(part: OpAmpChoice) -> Amplifier:
    """An op-amp from a bundled name, a part file, or a table that may change a `part`."""
    if isinstance(part, Amplifier):
        return part
    where = "amplifier."
    if isinstance(part, dict):
        values = {key: value for key, value in part.items() if key != "part"}
        values = (
            {**vars(opamp_of(part["part"])), **values}
            if "part" in part
            else {"name": "opamp", **values}
        )
    else:
        if isinstance(part, PathLike) or str(part).lower().endswith(".toml"):
            path = Path(part)
        else:
            known = bundled_opamps()
            name = str(part).upper()
            path = known[
                checks.choice("amplifier", name if name in known else name.removesuffix("C"), known)
            ]
        where = f"amplifier {path.name}: "
        try:
            values = {"name": path.stem, **tomllib.loads(read_text(path, 100_000))}
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError("amplifier", f"{path} is not valid TOML: {error}.") from None
        if values.pop("format", 1) != 1:
            raise InputError("amplifier", f"{path} is in a newer format than 1; upgrade neurodyn.")
    try:
        checks.keywords(OpAmp, values)
        return OpAmp(**values)
    except InputError as error:
        raise InputError(where + error.key, error.problem) from None
