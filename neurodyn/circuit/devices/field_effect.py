"""Junction and MOS field-effect transistors, by the square law of Shichman and Hodges."""

from collections.abc import Iterator

from neurodyn.circuit.devices.device import Branch, Kind, Parameters, Voltages
from neurodyn.circuit.devices.diode import recombination
from neurodyn.circuit.devices.junction import (
    CHARGE,
    VOLTS_PER_KELVIN,
    Heat,
    across,
    band_gap,
    behind,
    depletion,
    heat_of,
    in_series,
    junction,
)
from neurodyn.core.expressions.formula import (
    Real,
    at_least,
    at_most,
    exp,
    log,
    positive,
    power,
    share,
    sqrt,
)

_VACUUM = 8.854214871e-12  # farads per metre
_INTRINSIC = 1.45e10  # carriers in a cubic centimetre of silicon
_LEAST_SATURATION = 0.025  # volts, which keep Meyer's capacitances continuous at the threshold


def _channel(at_source: Real, at_drain: Real, modulation: Real) -> Real:
    """The current for a gain of 1, from how far the gate is above its threshold at each end."""
    source, drain, vds = positive(at_source), positive(at_drain), at_source - at_drain
    return (source * source - drain * drain) * (1 + modulation * (2 * positive(vds) - vds))


def _jfet(p: Parameters, v: Voltages) -> Iterator[Branch]:
    heat, area, sign = heat_of(p), p["area"], p["polarity"]
    d, s = behind("d", p.has("rd")), behind("s", p.has("rs"))
    vgs, vgd = sign * (v("g") - v(s)), sign * (v("g") - v(d))
    threshold = p["vto"] + p.get("vtotc", -p["tcv"]) * heat.rise
    on_gain = power(1.01, p["betatce"] * heat.rise) * power(heat.ratio, p["bex"])
    current = _channel(vgs - threshold, vgd - threshold, p["lambda"]) * (area * p["beta"] * on_gain)
    yield Branch(d, s, sign * current)
    growth = heat.growth(p["eg"], p["xti"])
    for end, bias, name, way in ((s, vgs, "cgs", -1), (d, vgd, "cgd", 1)):
        saturation = area * p["is"] * exp(growth / p["n"])
        leak = junction(bias, saturation, p["n"] * heat.volts, p.nominal["is"]) + p["gmin"] * bias
        if p.has("isr"):
            saturation, potential = area * p["isr"] * exp(growth / p["nr"]), heat.potential(p["pb"])
            leak += recombination(bias, saturation, p["nr"] * heat.volts, potential, p["m"])
        if p.has("alpha"):  # impact ionisation, past pinch-off
            beyond = at_least(threshold - bias, 1e-6)
            leak -= positive(way * current) * (p["alpha"] * beyond * exp(-p["vk"] / beyond))
        grading, knee = at_most(p["m"], 0.999), at_most(p["fc"], 0.95)
        charge = depletion(bias, area * p[name], p["pb"], grading, knee, heat)
        yield across("g", end, leak, charge, p.nominal[name], sign)
    yield from in_series("d", d, p["rd"] / area, v)
    yield from in_series("s", s, p["rs"] / area, v)


def _process(p: Parameters, oxide: Real, heat: Heat) -> tuple[Real, Real, Real]:
    """PHI, GAMMA and VTO, from the doping where they are not given."""
    if not (p.has("tox") and p.has("nsub")):
        return p.get("phi", 0.6), p.get("gamma", 0.0), p.get("vto", 0.0)
    sign, gap = p["polarity"], band_gap(heat.nominal)
    fermi = 2 * VOLTS_PER_KELVIN * heat.nominal * log(p["nsub"] / _INTRINSIC)
    phi = p.get("phi", at_least(fermi, 0.1))
    gamma = p.get("gamma", sqrt(2 * 11.7 * _VACUUM * CHARGE * 1e6 * p["nsub"]) / oxide)
    gate = 3.25 + gap / 2 * (1 - sign * p["tpg"]) if p.has("tpg") else 3.2
    flat_band = gate - (3.25 + gap / 2 + sign * phi / 2) - 1e4 * CHARGE * p["nss"] / oxide
    return phi, gamma, p.get("vto", flat_band + sign * (gamma * sqrt(phi) + phi))


def _meyer(at_source: Real, at_drain: Real, phi: Real) -> tuple[Real, Real, Real]:
    """The gate's capacitances to source, drain and bulk, as shares of the oxide's."""
    over, vds = at_least(at_source, at_drain), at_source - at_drain
    saturation = at_least(over, _LEAST_SATURATION)
    source, drain = (positive(saturation - positive(way * vds)) for way in (-1, 1))
    inverted, split = 2 / 3 * share(1 + 2 * over / phi), source / (source + drain)
    return (
        inverted * (2 * split - split * split),
        inverted * (1 - split * split),
        share(-over / phi),
    )


def _bulk_junction(p: Parameters, side: str, bias: Real, heat: Heat) -> tuple[Real, Real, float]:
    """Its current, its charge and its capacitance at zero bias."""
    given, has_areas = p.nominal, p.has("js") and p.has("ad") and p.has("as")
    growth = (
        band_gap(heat.nominal) / (VOLTS_PER_KELVIN * heat.nominal) - band_gap(heat.now) / heat.volts
    )
    saturation = (p["js"] * p[f"a{side}"] if has_areas else p["is"]) * exp(growth)
    nominal = given["js"] * given[f"a{side}"] if has_areas else given["is"]
    parts = (p.get(f"cb{side}", p["cj"] * p[f"a{side}"]), "mj"), (p["cjsw"] * p[f"p{side}"], "mjsw")
    charges = (
        depletion(bias, size, p["pb"], at_most(p[grading], 0.999), at_most(p["fc"], 0.9999), heat)
        for size, grading in parts
    )
    farads = (
        given.get(f"cb{side}", given["cj"] * given[f"a{side}"]) + given["cjsw"] * given[f"p{side}"]
    )
    return (
        junction(bias, saturation, heat.volts, nominal) + p["gmin"] * bias,
        sum(charges, 0.0),
        farads,
    )


def _mosfet(p: Parameters, v: Voltages) -> Iterator[Branch]:
    heat, sign, given = heat_of(p), p["polarity"], p.nominal
    if given["l"] <= 2 * given["ld"]:
        raise ValueError("has no channel, as L is not above twice LD; lengthen it")
    ohms = {side: p.get(f"r{side}", p["rsh"] * p[f"nr{side}"]) for side in "ds"}
    d, s = (behind(side, ohms[side] != 0) for side in "ds")
    vgs, vgd, vbs, vbd = (sign * (v(one) - v(other)) for one in "gb" for other in (s, d))
    oxide, length = 3.9 * _VACUUM * p.reciprocal("tox"), p["l"] - 2 * p["ld"]
    cold_phi, gamma, vto = _process(p, oxide, heat)
    phi, warming = heat.potential(cold_phi), band_gap(heat.nominal) - band_gap(heat.now)
    threshold = sign * (vto + warming / 2) + (phi - cold_phi) / 2 - gamma * sqrt(cold_phi)
    if gamma != 0:  # the end with the lower voltage is the source
        body = at_least(vbs, vbd)
        threshold += gamma * positive(
            sqrt(phi + positive(-body)) - positive(body) / (2 * sqrt(phi))
        )
    gain = p.get("kp", 1e-4 * p["uo"] * oxide if p.has("tox") else 2e-5) * power(heat.ratio, -1.5)
    ends = vgs - threshold, vgd - threshold
    yield Branch(d, s, _channel(*ends, p["lambda"]) * (sign * gain * p["w"] / length / 2))
    for side, end, bias in (("s", s, vbs), ("d", d, vbd)):
        yield across("b", end, *_bulk_junction(p, side, bias, heat), sign)
        yield from in_series(side, end, ohms[side], v)
    shares = _meyer(*ends, phi) if p.has("tox") else (0.0, 0.0, 0.0)
    overlaps = (s, "cgso", "w"), (d, "cgdo", "w"), ("b", "cgbo", "l")
    for own, (end, name, side) in zip(shares, overlaps, strict=True):
        charge = (v("g") - v(end)) * (p[name] * (length if side == "l" else p["w"]))
        yield across("g", end, 0.0, charge, given[name] * given[side], 1.0)
        if p.has("tox"):
            farads = 3.9 * _VACUUM / given["tox"] * given["w"] * given["l"]
            yield Branch("g", end, capacitance=own * (oxide * p["w"] * length), farads=farads)


JFET = Kind(
    "JFET",
    terminals=("d", "g", "s"),
    joined=("d", "g", "s"),
    polarities={"njf": 1, "pjf": -1},
    model={
        **{"vto": -2, "beta": 1e-4, "lambda": 0, "rd": 0, "rs": 0, "is": 1e-14, "n": 1},
        **{"isr": 0, "nr": 2, "alpha": 0, "vk": 0, "cgs": 0, "cgd": 0, "pb": 1, "m": 0.5},
        **{"fc": 0.5, "tcv": 0, "vtotc": None, "bex": 0, "betatce": 0, "xti": 0, "eg": 1.11},
    },
    instance={"area": 1},
    law=_jfet,
    aliases={"vt0": "vto"},
    positive=("n", "nr", "pb", "area"),
    signed=("vto", "lambda", "tcv", "vtotc", "bex", "betatce", "xti", "eg"),
)

MOSFET = Kind(
    "MOSFET",
    terminals=("d", "g", "s", "b"),
    joined=("d", "s", "b"),
    polarities={"nmos": 1, "pmos": -1},
    model={
        **{"vto": None, "kp": None, "gamma": None, "phi": None, "lambda": 0, "ld": 0},
        **{"rd": None, "rs": None, "rsh": 0, "is": 1e-14, "js": 0, "pb": 0.8, "fc": 0.5},
        **{"cbd": None, "cbs": None, "cj": 0, "mj": 0.5, "cjsw": 0, "mjsw": 0.5},
        **{"cgso": 0, "cgdo": 0, "cgbo": 0, "tox": 0, "uo": 600, "nsub": 0, "nss": 0, "tpg": 1},
    },
    instance={"l": 1e-4, "w": 1e-4, "ad": 0, "as": 0, "pd": 0, "ps": 0, "nrd": 1, "nrs": 1},
    law=_mosfet,
    aliases={"vt0": "vto", "u0": "uo"},
    positive=("phi", "pb", "l", "w"),
    signed=("vto", "lambda", "ld", "nss", "tpg"),
)
