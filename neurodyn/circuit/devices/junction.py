"""What all semiconductors share: a junction's current and charge, and how they drift with temperature."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from neurodyn.circuit.devices.device import Branch, Parameters, Voltages
from neurodyn.core.expressions.formula import Real, at_least, exp, log, positive, power

CHARGE = 1.6021766208e-19  # as in ngspice, like the next
VOLTS_PER_KELVIN = 1.38064852e-23 / CHARGE
ZERO_CELSIUS = 273.15
_ROOM = 300.15
_FAINT = 1e-12  # a saturation current below which the shape of the reverse current is lost in gmin


class Heat(NamedTuple):
    """In kelvins: the device's temperature, and that at which its parameters were measured."""

    now: Real
    nominal: Real

    @property
    def volts(self) -> Real:
        return VOLTS_PER_KELVIN * self.now

    @property
    def rise(self) -> Real:
        return self.now - self.nominal

    @property
    def ratio(self) -> Real:
        return self.now / self.nominal

    def growth(self, gap: Real, exponent: Real) -> Real:
        """The log of the factor on a saturation current."""
        return (self.ratio - 1) * gap / self.volts + exponent * log(self.ratio)

    def potential(self, nominal: Real) -> Real:
        return _at_room(nominal, self.nominal) * self.now / _ROOM + _shift(self.now)

    def on_capacitance(self, potential: Real, grading: Real) -> Real:
        """The factor on a junction's capacitance at zero bias."""
        room = _at_room(potential, self.nominal)
        now, then = (
            1 + grading * (4e-4 * (kelvins - _ROOM) + 1 - own / room)
            for kelvins, own in ((self.now, self.potential(potential)), (self.nominal, potential))
        )
        return now / then


def heat_of(p: Parameters) -> Heat:
    return Heat(p["temp"] + ZERO_CELSIUS, p["tnom"] + ZERO_CELSIUS)


def band_gap(kelvins: Real) -> Real:
    """Of silicon, in volts."""
    return 1.16 - 7.02e-4 * kelvins * kelvins / (kelvins + 1108)


def _shift(kelvins: Real) -> Real:
    ratio = kelvins / _ROOM
    return band_gap(kelvins) - 1.1150877 * ratio - 3 * VOLTS_PER_KELVIN * kelvins * log(ratio)


def _at_room(potential: Real, kelvins: Real) -> Real:
    return (potential - _shift(kelvins)) * _ROOM / kelvins


def drifted(p: Parameters, name: str, heat: Heat) -> Real:
    """A parameter with its own coefficients, such as TRB1 and TRB2 for RB."""
    return p[name] * drift(p, name, heat)


def drift(p: Parameters, name: str, heat: Heat) -> Real:
    return 1 + (p[f"t{name}1"] + p[f"t{name}2"] * heat.rise) * heat.rise


def junction(v: Real, saturation: Real, volts: Real, nominal: float) -> Real:
    """Shockley's law. As in SPICE, the reverse current nears its limit as a cube.

    The saturation current is in the exponent, so that a solver can tell when the junction conducts.
    """
    if not nominal:
        return 0.0
    forward = exp(v / volts + log(saturation))
    if nominal <= _FAINT:
        return forward - saturation
    reverse = power(3 / math.e / at_least(-v / volts, 3), 3)
    return positive(forward - saturation * math.exp(-3)) + saturation * (reverse - 1)


def depletion(
    v: Real, capacitance: Real, potential: Real, grading: Real, knee: Real, heat: Heat
) -> Real:
    """The charge of C = capacitance/(1 − v/potential)^grading, which is straight from knee·potential."""
    if capacitance == 0 or grading == 0:
        return capacitance * v
    size, potential = (
        capacitance * heat.on_capacitance(potential, grading),
        heat.potential(potential),
    )
    below, over = positive(knee - v / potential), positive(v / potential - knee)
    curved = (1 - power(1 - knee + below, 1 - grading)) / (1 - grading)
    straight = power(1 - knee, -grading) * (over + grading / (2 * (1 - knee)) * (over * over))
    return (curved + straight) * (size * potential)


def behind(terminal: str, has_resistance: bool) -> str:
    return terminal + "'" * has_resistance


def in_series(terminal: str, inner: str, ohms: Real, v: Voltages) -> Iterator[Branch]:
    if inner != terminal:
        yield Branch(terminal, inner, (v(terminal) - v(inner)) * (1 / ohms), ohms=ohms)


def across(plus: str, minus: str, current: Real, charge: Real, farads: float, sign: Real) -> Branch:
    """A junction's branch, whose firm capacitance at zero bias is `farads`."""
    return Branch(plus, minus, sign * current, sign * charge, farads=farads, is_firm=farads > 0)
