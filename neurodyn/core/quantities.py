"""Part values as engineers type them: 10k, 4k7, 100nF, 1ms."""

import re
from decimal import Decimal

_POWERS = {"t": 12, "g": 9, "meg": 6, "k": 3, "m": -3, "u": -6, "n": -9, "p": -12, "f": -15}
_VALUE = re.compile(
    r"([-+]?(?:\d+\.?\d*|\.\d+))(?:e([-+]?\d{1,3}))?(meg|mil|[tgkmunpfr])?(\d*)([a-zω°]*)",
    re.IGNORECASE | re.ASCII,
)
_UNITS = ("", "s", "v", "a", "f", "hz", "ohm", "ohms", "w")


def _parts(text: str) -> tuple[float, str, str]:
    plain = text.translate({0xB5: "u", 0x3BC: "u", 0x2212: "-", 0x3A9: "ohm", 0x2126: "ohm"})
    match = _VALUE.fullmatch(plain)
    if not match:
        raise ValueError("is not a number")
    digits, exponent, prefix, decimals, unit = (part or "" for part in match.groups())
    if decimals and (not prefix or exponent or "." in digits):
        raise ValueError("is not a number")
    value = Decimal(digits + "." + decimals if decimals else digits).scaleb(int(exponent or 0))
    if prefix.lower() == "mil":
        return float(value * Decimal("25.4e-6")), prefix, unit
    return float(value.scaleb(_POWERS.get(prefix.lower(), 0))), prefix, unit


def parse_spice_number(text: str) -> float:
    """As SPICE reads it: case is ignored, so 1M is a thousandth, and so is any trailing unit."""
    return _parts(text)[0]


def parse_quantity(text: str) -> float:
    """A value typed outside a netlist, where M and F may be meant in the SI way or SPICE's."""
    compact = re.sub(r"(?<=[\d.])\s+(?=\D)", "", text.strip())
    if compact.lower().lstrip("+-") in ("inf", "∞"):
        return float(compact.replace("∞", "inf"))
    value, prefix, unit = _parts(compact)
    if unit.lower() not in _UNITS:
        raise ValueError(f"has the unknown unit {unit!r}")
    if prefix == "M" and unit.lower() == "hz":
        return value * 1e9
    if prefix == "M":
        raise ValueError("is ambiguous, as SPICE reads M as a thousandth; write 'meg' or 'm'")
    if prefix == "F" and not unit:
        raise ValueError("is ambiguous, as SPICE reads F as femto; write a plain number or 'f'")
    return value


def spice_number(value: float) -> str:
    """Twelve figures, in a form that every SPICE reads alike."""
    rounded = Decimal(f"{value:.12g}")
    power = rounded.adjusted() // 3 * 3
    prefix = next((name for name, exponent in _POWERS.items() if exponent == power), None)
    if prefix is None or not rounded or 0.1 <= abs(value) < 1:
        return f"{value:.12g}"
    return f"{rounded.scaleb(-power).normalize():f}{prefix}"
