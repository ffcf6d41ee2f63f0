"""How a circuit's parts vary from trial to trial."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TypeAlias, cast

import numpy as np

from neurodyn.circuit.opamp_instances import instances
from neurodyn.circuit.spice.expressions import unit_of
from neurodyn.circuit.spice.parts import CAPACITOR, RESISTOR, Deck, Part, is_short, terms_within
from neurodyn.core import checks
from neurodyn.core.checks import Array, Quantity, Values
from neurodyn.core.errors import InputError
from neurodyn.core.expressions.sums import Sum, Term, Unit
from neurodyn.core.signals import Constant, Signal

_OPEN, _SHORT = 1e9, 1e-6  # factors on a resistance
_NOMINAL_TEMPERATURE = 27.0

_OTHER_NAMES = {"normal": "gaussian", "log-normal": "lognormal", "log_normal": "lognormal"}


Spreads: TypeAlias = Mapping[str, Quantity]
"""By patterns of parts' names."""


@dataclass(frozen=True)
class Factor:
    """One random quantity. Its draw runs from −1 to 1 (three standard deviations), or is 0 or 1 for a fault."""

    name: str
    effect: str  # value, shift, gain, offset, drift, open, short or temperature
    part: int
    size: float
    parameter: str = ""  # of a device, if the value or shift is that one's


def _is_node(term: Term) -> bool:
    return isinstance(term, str) and unit_of(term) == "V"


@dataclass(frozen=True, eq=False)
class Varied:
    """`table` has a column for each trial and a row for each part's value.

    Further rows hold the shifts of sources, the gains and offsets of amplifiers, and the parameters
    of devices. `others` finds them by effect or parameter, and part. The methods are for a table of
    one trial, whose numbers may be a tape's Terms.
    """

    table: Array
    others: dict[tuple[str, int], int]

    def other(self, effect: str, k: int) -> float:
        row = self.others.get((effect, k))
        return float(effect == "gain") if row is None else cast(float, self.table.item(row, 0))

    def law(self, k: int, part: Part) -> Signal | Sum | None:
        """A controlled source's law with its input v replaced by gain·(v + offset)."""
        if not isinstance(part.law, Sum):
            return part.law
        gain, offset = self.other("gain", k), self.other("offset", k)
        if gain == 1 and offset == 0:
            return part.law
        first = next(filter(_is_node, terms_within(part.law)))
        made = dict[Unit, Unit]()

        def anew(old: Unit) -> Unit:
            if old not in made:
                partner = old.partner and anew(old.partner)
                made[old] = replace(old, argument=moved(old.argument), partner=partner)
            return made[old]

        def moved(within: Sum) -> Sum:
            terms: dict[Term, float] = {}
            for term, factor in within.terms.items():
                if isinstance(term, Unit):
                    terms[anew(term)] = factor
                else:
                    terms[term] = factor * gain if _is_node(term) else factor
            shift = within.terms.get(first, 0.0) * gain * offset
            return Sum(within.constant + shift, terms)

        return moved(part.law)

    def parts_of(self, parts: list[Part]) -> list[Part]:
        """The trial as ordinary parts."""
        built = []
        for k, part in enumerate(parts):
            value, law = self.table.item(k, 0), self.law(k, part)
            if isinstance(law, Signal):
                value, law = 1.0, law.scaled(value, self.other("shift", k))
            if device := part.device:
                values = {
                    key: self.other(key, k) for key in device.values if (key, k) in self.others
                }
                part = replace(part, device=replace(device, values={**device.values, **values}))
            built.append(replace(part, value=value, law=law))
        return built


def _own_names(parts: list[Part]) -> list[str]:
    """Names within their subcircuits. What only models an op-amp is no part that anyone buys."""
    inside = {k for op_amp in instances(parts) for k in op_amp.members}
    return [
        "" if k in inside or part.is_inner else part.name.rpartition(".")[2]
        for k, part in enumerate(parts)
    ]


def _table(key: str, table: Spreads) -> Spreads:
    """TOML reads Q1.BF as a table within a table."""
    if not isinstance(table, Mapping):
        raise InputError(key, f'must be a table like {{"R*" = "5%"}}, got {checks.shown(table)}.')
    return cast(Spreads, checks.dotted(table, []))


def _matching(key: str, table: Spreads, parts: list[Part]) -> dict[int, tuple[str, Quantity]]:
    """Each part's setting. A later pattern wins; one with no dot matches in every subcircuit too."""
    chosen: dict[int, tuple[str, Quantity]] = {}
    full, own = [part.name for part in parts], _own_names(parts)
    for pattern, setting in _table(key, table).items():
        glob = str(pattern).lower()
        names = full if "." in glob else own
        found = [k for k, name in enumerate(names) if name and fnmatchcase(name, glob)]
        if not found:
            raise InputError(
                f"{key}.{pattern}",
                f"matches no part; {checks.suggestion(pattern, full)}",
            )
        chosen |= dict.fromkeys(found, (f"{key}.{pattern}", setting))
    return chosen


def _amplifiers(key: str, parts: list[Part]) -> list[int]:
    """Controlled sources that read other nodes than their own. Of an op-amp, only its input stage."""
    if any(part.is_inner for part in parts):
        raise InputError(
            key,
            "cannot reach into a maker's model; spread its own parts or parameters instead, as in "
            'parts = {"Q*.IS" = "5%"}.',
        )
    inner = {k for one in instances(parts) for k in one.members if k != one.input_stage}
    found = [
        k
        for k, part in enumerate(parts)
        for reads in [set(filter(_is_node, terms_within(part.law)))]
        if k not in inner and reads - {part.plus, part.minus}
    ]
    if not found:
        raise InputError(key, "is for amplifiers, and the circuit has none; remove it.")
    return found


def _offsets(parts: list[Part], given: object, spread: set[int]) -> tuple[list[Part], list[Factor]]:
    """An op-amp's stated offset is a size, of either sign, so it becomes a spread about zero.

    That is left undone where the user has `spread` the offset's own source.
    """
    op_amps = [one for one in instances(parts) if one.offset_source not in spread]
    sizes = {one.input_stage: abs(one.offset) for one in op_amps}
    if given is not None:
        size = checks.number("offset", given, least=0)
        sizes = dict.fromkeys(_amplifiers("offset", parts), size)
    stated = {one.offset_source for one in op_amps}
    centred = [replace(p, law=Constant(0.0)) if k in stated else p for k, p in enumerate(parts)]
    return centred, [Factor(f"{parts[k].name} offset", "offset", k, s) for k, s in sizes.items()]


def _of_devices(parts: list[Part], pattern: str) -> list[tuple[int, str]]:
    """The devices and the parameter that a pattern such as Q*.BF names, by their own names or their model's."""
    head, _, typed = pattern.lower().rpartition(".")
    found = []
    for k, part in enumerate(parts):
        if device := part.device:
            name, known = (
                device.kind.aliases.get(typed, typed),
                {*device.kind.model, *device.kind.instance},
            )
            names = (part.name,) if "." in head else (part.name.rpartition(".")[2], device.model)
            if name in known and any(fnmatchcase(own, head) for own in names):
                found.append((k, name))
    given = [
        (k, name) for k, name in found if (device := parts[k].device) and device.values.get(name)
    ]
    if found and not given:
        raise InputError(f"parts.{pattern}", "is not set in any such model; give it a value there.")
    return given


def _values(parts: list[Part], spreads: Spreads) -> list[Factor]:
    settings: dict[tuple[int, str], tuple[str, Quantity]] = {}
    for pattern, setting in _table("parts", spreads).items():
        if own := _of_devices(parts, str(pattern)):
            settings |= dict.fromkeys(own, (f"parts.{pattern}", setting))
        else:
            own_parts = _matching("parts", {pattern: setting}, parts)
            settings |= {(k, ""): pair for k, pair in own_parts.items()}
    factors = []
    for (k, parameter), (key, setting) in settings.items():
        name = f"{parts[k].name}.{parameter}" if parameter else parts[k].name
        may_shift = isinstance(parts[k].law, Signal) or parameter
        if may_shift and isinstance(setting, str) and "%" not in setting:
            factors.append(
                Factor(name, "shift", k, checks.number(key, setting, least=0), parameter)
            )
        elif (size := checks.share(key, setting, ends=True)) == 1:
            raise InputError(key, "= 1 is 100%; write '1%'.")
        else:
            factors.append(Factor(name, "value", k, size, parameter))
    return factors


def _drifts(parts: list[Part], drift: Spreads) -> list[Factor]:
    factors = []
    for k, (key, setting) in _matching("drift", drift, parts).items():
        ppm = setting.removesuffix("ppm").strip() if isinstance(setting, str) else setting
        factors.append(
            Factor(f"{parts[k].name} drift", "drift", k, 1e-6 * checks.number(key, ppm, least=0))
        )
    return [*factors, Factor("temperature", "temperature", -1, 1.0)]


def _faults(parts: list[Part], effect: str, chances: Spreads) -> list[Factor]:
    factors, kinds = [], (RESISTOR, CAPACITOR) if effect == "open" else (RESISTOR,)
    for k, (key, setting) in _matching(effect + "s", chances, parts).items():
        if parts[k].kind not in kinds or is_short(parts[k]):
            raise InputError(
                key,
                f"matches {parts[k].name}; resistors can be open or shorted, and capacitors open.",
            )
        chance = checks.share(key, setting, ends=True)
        factors.append(Factor(f"{parts[k].name} {effect}", effect, k, chance))
    return factors


@dataclass(frozen=True, eq=False)
class Variation:
    parts: list[Part]
    factors: list[Factor]
    distribution: str
    temperatures: Array | None
    room: float = _NOMINAL_TEMPERATURE  # that of the netlist, which a trial's own replaces

    @cached_property
    def effects(self) -> Array:
        return np.array([factor.effect for factor in self.factors])

    @cached_property
    def sizes(self) -> Array:
        return np.array([factor.size for factor in self.factors])

    @cached_property
    def part_of(self) -> Array:
        return np.array([factor.part for factor in self.factors])

    def where(self, *effects: str) -> Array:
        return np.flatnonzero(np.isin(self.effects, effects))

    def draw(self, seed: int, block: int, count: int) -> Array:
        """[factor, trial]. The same for a block on any machine, with any number of workers."""
        generator, shape = np.random.default_rng([seed, block]), (len(self.factors), count)
        draws = (
            generator.uniform(-1, 1, shape)
            if self.distribution == "uniform"
            else generator.standard_normal(shape) / 3
        )
        flat, faults = self.where("temperature", "drift"), self.where("open", "short")
        draws[flat] = generator.uniform(-1, 1, (len(flat), count))
        draws[faults] = generator.random((len(faults), count)) < self.sizes[faults, None]
        return draws

    def _relative(self, draws: Array, rows: Array) -> Array:
        """The factors on nominal values. The arrays are large, so the work is done in place."""
        factors: Array = draws[rows]
        if self.distribution == "lognormal":
            factors *= np.log1p(self.sizes[rows, None])
            return np.asarray(np.exp(factors, out=factors))
        factors *= self.sizes[rows, None]
        factors += 1
        return np.asarray(np.maximum(factors, 1e-3, out=factors))  # cuts off a far Gaussian tail

    def scaled(self, draws: Array, factors: Array) -> Array:
        """The draws that stand for the same trials with each spread multiplied by its factor."""
        if self.distribution == "lognormal":
            rows, factors = self.where("value", "gain"), factors.copy()
            factors[rows] = np.log1p(factors[rows] * self.sizes[rows]) / np.log1p(self.sizes[rows])
        return np.asarray(draws * factors[:, None])

    def applied(self, draws: Array) -> Varied:
        of_devices = np.flatnonzero([bool(factor.parameter) for factor in self.factors])
        count, extra = (
            len(self.parts),
            np.union1d(self.where("gain", "shift", "offset"), of_devices),
        )
        rows = np.setdiff1d(self.where("value"), of_devices)
        table, heats = np.ones((count + len(extra), draws.shape[1])), {}
        table[self.part_of[rows]] = self._relative(draws, rows)
        table[:count] *= np.array([part.value for part in self.parts])[:, None]
        if self.temperatures is not None:
            rows, (low, high) = self.where("drift"), self.temperatures
            share = (draws[self.where("temperature")] + 1) / 2
            warming = low + (high - low) * share - _NOMINAL_TEMPERATURE
            heats = {
                ("temp", k): warming[0]
                + _NOMINAL_TEMPERATURE
                + part.device.values["temp"]
                - self.room
                for k, part in enumerate(self.parts)
                if part.device and not part.device.kind.switches
            }
            drifts = self.sizes[rows, None] * draws[rows] * warming
            table[self.part_of[rows]] *= np.maximum(1 + drifts, 1e-3)
        for row in self.where("open", "short"):
            factor = self.factors[row]
            grows = factor.effect == "open" and self.parts[factor.part].kind == RESISTOR
            table[factor.part] *= np.where(draws[row] > 0, _OPEN if grows else _SHORT, 1)
        gains = np.isin(self.effects[extra], ("gain", "value"))
        table[count:][gains] = self._relative(draws, extra[gains])
        table[count:][~gains] = self.sizes[extra[~gains], None] * draws[extra[~gains]]
        others = []
        for row, factor in zip(table[count:], (self.factors[k] for k in extra), strict=True):
            others.append((factor.parameter or factor.effect, factor.part))
            if factor.parameter and (device := self.parts[factor.part].device):
                nominal = device.values[factor.parameter]
                row[:] = nominal * row if factor.effect == "value" else nominal + row
                if factor.parameter not in device.kind.signed:
                    row[:] = np.maximum(row, 1e-3 * nominal)
        table = np.vstack([table, *heats.values()]) if heats else table
        return Varied(table, {key: count + k for k, key in enumerate([*others, *heats])})


def variation_of(
    deck: Deck,
    *,
    spreads: Spreads | None,
    distribution: str,
    offset: Quantity | None,
    gain: Quantity | None,
    temperature: Values,
    drift: Spreads | None,
    opens: Spreads | None,
    shorts: Spreads | None,
) -> Variation:
    """From the keys of `tolerance`."""
    shape = _OTHER_NAMES.get(str(distribution), distribution)
    checks.choice("distribution", shape, ("uniform", "gaussian", "lognormal"))
    degrees = None if temperature is None else checks.vector("temperature", temperature, 2)
    factors = _values(deck.parts, spreads or {})
    parts, offsets = _offsets(deck.parts, offset, {factor.part for factor in factors})
    factors += offsets
    if gain is not None:
        size = checks.share("gain", gain)
        factors += [
            Factor(f"{parts[k].name} gain", "gain", k, size) for k in _amplifiers("gain", parts)
        ]
    if (temperature is None) != (drift is None) and not (
        drift is None and any(p.device for p in parts)
    ):
        raise InputError(
            "temperature",
            'and drift go together, as in temperature = [0, 70] and drift = {"R*" = 100}.',
        )
    if temperature is not None:
        factors += _drifts(parts, drift or {})
    factors += _faults(parts, "open", opens or {}) + _faults(parts, "short", shorts or {})
    if not (factors := [factor for factor in factors if factor.size]):
        raise InputError("parts", 'must make something vary, as in {"R*" = "5%"}; add it.')
    return Variation(parts, factors, shape, degrees, deck.temperature)
