"""The junction diode, with recombination, high injection, breakdown and stored charge."""

from collections.abc import Iterator

from neurodyn.circuit.devices.device import Branch, Kind, Parameters, Voltages
from neurodyn.circuit.devices.junction import (
    Heat,
    across,
    behind,
    depletion,
    drifted,
    heat_of,
    in_series,
    junction,
)
from neurodyn.core.expressions.formula import (
    Real,
    above,
    at_least,
    at_most,
    exp,
    log,
    positive,
    power,
    sqrt,
)


def recombination(v: Real, saturation: Real, volts: Real, potential: Real, grading: Real) -> Real:
    """The current of carriers that meet in the depleted layer, which widens under reverse bias."""
    width = 1 - v / potential
    shockley = exp(v / volts + log(saturation)) - saturation
    return shockley * power(width * width + 0.005, grading / 2)


def _breakdown(p: Parameters, v: Real, saturation: Real, heat: Heat) -> Real:
    """It sets in at the knee from which the current reaches IBV at BV."""
    rated, volts = drifted(p, "bv", heat) - p["tcv"] * heat.rise, p.get("nbv", p["n"]) * heat.volts
    knee, multiple = rated, p["ibv"] / saturation
    for _ in range(8):
        knee = rated - volts * log(at_least(multiple + 1 - knee / heat.volts, 1))
    knee = rated + above(multiple - rated / heat.volts) * (knee - rated)
    return positive(exp(-(v + knee) / volts + log(saturation)) - saturation)


def _law(p: Parameters, v: Voltages) -> Iterator[Branch]:
    heat, area, anode = heat_of(p), p["area"], behind("a", p.has("rs"))
    bias, growth = v(anode) - v("k"), heat.growth(p["eg"], p["xti"])
    saturation = area * p["is"] * exp(growth / p["n"])
    grading, potential = at_most(p["m"], 0.9), at_most(p["vj"], 1 / at_least(p["fc"], 1e-3))
    current = junction(bias, saturation, p["n"] * heat.volts, p.nominal["is"])
    if p.has("isr"):
        own = area * p["isr"] * exp(growth / p["nr"])
        current += recombination(
            bias, own, p["nr"] * heat.volts, heat.potential(potential), grading
        )
    if p.has("bv"):
        current -= _breakdown(p, bias, saturation, heat)
    for knee, sign in (("ikf", 1), ("ikr", -1)):
        if p.has(knee):
            current /= 1 + sqrt(at_least(sign * current, 1e-18) / (area * p[knee]))
    current += p["gmin"] * bias
    charge = p["tt"] * current + depletion(bias, area * p["cjo"], potential, grading, p["fc"], heat)
    yield from in_series("a", anode, drifted(p, "rs", heat) / area, v)
    yield across(anode, "k", current, charge, p.nominal["cjo"], 1.0)


DIODE = Kind(
    "diode",
    terminals=("a", "k"),
    joined=("a", "k"),
    polarities={"d": 1},
    model={
        **{"is": 1e-14, "n": 1, "rs": 0, "isr": 0, "nr": 2, "ikf": 0, "ikr": 0},
        **{"bv": 0, "ibv": 1e-3, "nbv": None, "tt": 0, "cjo": 0, "vj": 1, "m": 0.5, "fc": 0.5},
        **{"eg": 1.11, "xti": 3, "tcv": 0, "trs1": 0, "trs2": 0, "tbv1": 0, "tbv2": 0},
    },
    instance={"area": 1},
    law=_law,
    aliases={
        **{"js": "is", "cj0": "cjo", "cj": "cjo", "pb": "vj", "mj": "m", "ik": "ikf"},
        **{"ib": "ibv", "trs": "trs1"},
    },
    positive=("is", "n", "nr", "nbv", "vj", "area"),
    signed=("eg", "xti", "tcv", "trs1", "trs2", "tbv1", "tbv2"),
)
