"""The bipolar transistor, by Gummel and Poon's model as SPICE has it."""

import math
from collections.abc import Iterator

from neurodyn.circuit.devices.device import Branch, Kind, Parameters, Voltages
from neurodyn.circuit.devices.junction import (
    Heat,
    across,
    behind,
    depletion,
    drift,
    drifted,
    heat_of,
    in_series,
    junction,
)
from neurodyn.core.expressions.formula import Real, at_least, at_most, exp, power, sqrt

_SIEMENS = 1e-3  # of the filter that delays the collector current, whose nodes then carry volts
_DRIFTS = tuple(f"t{name}{k}" for name in ("rb", "rm", "rc", "re") for k in (1, 2))


def _base_charge(p: Parameters, vbe: Real, vbc: Real, forward: Real, reverse: Real) -> Real:
    """The reciprocal of the base's charge, as a share of that at zero bias."""
    early = 1 - vbc * p.reciprocal("vaf") - vbe * p.reciprocal("var")
    injected = (forward * p.reciprocal("ikf") + reverse * p.reciprocal("ikr")) / p["area"]
    return early * (2 / (1 + power(at_least(1 + 4 * injected, 1e-9), at_most(p["nkf"], 1))))


def _base_resistance(p: Parameters, current: Real, per_charge: Real, heat: Heat) -> Real:
    if "rbm" not in p.nominal:
        return drifted(p, "rb", heat) / p["area"]
    least, share = p["rbm"] * drift(p, "rm", heat), per_charge
    if p.has("irb"):
        # 3(tan z − z)/(z tan² z) for crowding, with tan z as Padé's ratio, so that nothing cancels.
        crowding = at_least(current / (p["area"] * p["irb"]), 0)
        s = 36 * crowding / power(1 + sqrt(1 + 144 / math.pi**2 * crowding), 2)
        share = (945 - 42 * s) * (945 - 420 * s + 15 * (s * s)) / power(945 - 105 * s + s * s, 2)
    return (least + (drifted(p, "rb", heat) - least) * share) / p["area"]


def _transit_time(p: Parameters, vbc: Real, forward: Real) -> Real:
    excess = p["xtf"] * exp(vbc * p.reciprocal("vtf") / 1.44) if p.has("xtf") else 0.0
    if p.has("xtf") and p.has("itf"):
        excess *= power(forward / (at_least(forward, 0) + p["area"] * p["itf"]), 2)
    return p["tf"] * (1 + excess)


def _delayed(p: Parameters, current: Real, v: Voltages) -> Iterator[Branch]:
    """Excess phase, as a Bessel filter of second order. The node `late` carries its output."""
    farads = _SIEMENS * p["ptf"] * p["tf"] * (math.pi / 180)
    size = _SIEMENS * p.nominal["ptf"] * p.nominal["tf"] * (math.pi / 180)
    late, rising = v("late"), v("rising")
    yield across("late", "0", -_SIEMENS * rising, farads * late, size, 1.0)
    yield across(
        "rising", "0", _SIEMENS * (late + rising) - current, farads / 3 * rising, size, 1.0
    )


def _law(p: Parameters, v: Voltages) -> Iterator[Branch]:
    heat, area, sign, given = heat_of(p), p["area"], p["polarity"], p.nominal
    c, b, e = (behind(node, p.has(f"r{node}")) for node in "cbe")
    vbe, vbc = sign * (v(b) - v(e)), sign * (v(b) - v(c))
    growth, on_gain = heat.growth(p["eg"], p["xti"]), power(heat.ratio, p["xtb"])

    def diffused(bias: Real, emission: str) -> Real:
        return junction(bias, area * p["is"] * exp(growth), p[emission] * heat.volts, given["is"])

    def leaked(bias: Real, name: str, emission: str) -> Real:
        saturation = area * p[name] * exp(growth / p[emission]) / on_gain
        return junction(bias, saturation, p[emission] * heat.volts, given[name]) + p["gmin"] * bias

    def depleted(bias: Real, side: str, share: Real = 1.0) -> Real:
        knee = 0.0 if side == "s" else at_most(p["fc"], 0.9999)
        grading = at_most(p[f"mj{side}"], 0.999)
        return depletion(bias, share * area * p[f"cj{side}"], p[f"vj{side}"], grading, knee, heat)

    forward, reverse = diffused(vbe, "nf"), diffused(vbc, "nr")
    to_emitter = forward / (p["bf"] * on_gain) + leaked(vbe, "ise", "ne")
    to_collector = reverse / (p["br"] * on_gain) + leaked(vbc, "isc", "nc")
    per_charge = _base_charge(p, vbe, vbc, forward, reverse)
    sent = arrived = forward * per_charge
    if p.has("ptf") and p.has("tf"):
        yield from _delayed(p, sent, v)
        arrived = _SIEMENS * v("late")
    yield Branch(c, e, sign * (arrived - reverse * per_charge))
    stored = _transit_time(p, vbc, forward) * sent if p.has("tf") else 0.0
    yield across(b, e, to_emitter, stored + depleted(vbe, "e"), given["cje"], sign)
    inside = p["xcjc"] if b != "b" else 1.0
    share = given["xcjc"] if b != "b" else 1.0
    stored = p["tr"] * reverse + depleted(vbc, "c", inside)
    yield across(b, c, to_collector, stored, share * given["cjc"], sign)
    if share < 1:
        outside = depleted(sign * (v("b") - v(c)), "c", 1 - inside)
        yield across("b", c, 0.0, outside, (1 - share) * given["cjc"], sign)

    # The substrate lies under the collector of a vertical transistor, and the base of a lateral one.
    build = given.get("subs", given["polarity"])
    under, way = c if build > 0 else b, sign * build
    vs = way * (v("s") - v(under))
    own = junction(vs, area * p["iss"] * exp(growth), p["ns"] * heat.volts, given["iss"])
    yield across("s", under, own + p["gmin"] * vs, depleted(vs, "s"), given["cjs"], way)
    if b != "b":
        ohms = _base_resistance(p, to_emitter + to_collector, per_charge, heat)
        yield from in_series("b", b, ohms, v)
    yield from in_series("c", c, drifted(p, "rc", heat) / area, v)
    yield from in_series("e", e, drifted(p, "re", heat) / area, v)


BIPOLAR = Kind(
    "bipolar transistor",
    terminals=("c", "b", "e", "s"),
    joined=("c", "b", "e", "s"),
    polarities={"npn": 1, "pnp": -1},
    model={
        **{"is": 1e-16, "bf": 100, "nf": 1, "vaf": 0, "ikf": 0, "ise": 0, "ne": 1.5, "nkf": 0.5},
        **{"br": 1, "nr": 1, "var": 0, "ikr": 0, "isc": 0, "nc": 2, "iss": 0, "ns": 1},
        **{"rb": 0, "irb": 0, "rbm": None, "re": 0, "rc": 0, "subs": None, "fc": 0.5},
        **{"cje": 0, "vje": 0.75, "mje": 0.33, "cjc": 0, "vjc": 0.75, "mjc": 0.33, "xcjc": 1},
        **{"cjs": 0, "vjs": 0.75, "mjs": 0, "tf": 0, "xtf": 0, "vtf": 0, "itf": 0, "ptf": 0},
        **{"tr": 0, "xtb": 0, "eg": 1.11, "xti": 3, **dict.fromkeys(_DRIFTS, 0)},
    },
    instance={"area": 1},
    law=_law,
    aliases={
        **{"va": "vaf", "vb": "var", "ik": "ikf", "nk": "nkf", "pe": "vje", "me": "mje"},
        **{"pc": "vjc", "mc": "mjc", "ccs": "cjs", "csub": "cjs", "ps": "vjs", "ms": "mjs"},
        **{"pt": "xti", "trb": "trb1", "trc": "trc1", "tre": "tre1"},
    },
    positive=("is", "bf", "br", "nf", "nr", "ne", "nc", "ns", "vje", "vjc", "vjs", "area"),
    signed=("xtb", "eg", "xti", "subs", *_DRIFTS),
)
