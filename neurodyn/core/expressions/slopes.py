"""The derivatives of sums, as sums, and sums with other sums put in for their variables."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from typing import TypeAlias

from neurodyn.core.expressions.algebra import chosen, operated, product, quotient
from neurodyn.core.expressions.sums import Sum, Term, Unit, layer_of, of, total, unit, units_within

Port: TypeAlias = tuple[tuple[str, float], ...]
"""A linear combination of variables, such as the voltage across a junction."""

_ONE = Sum(1.0)


def _bernoulli(z: Sum, a: Sum) -> Sum:
    is_small = operated("above", Sum(1e-4) - operated("abs", z))
    return chosen(is_small, z * (1 / 6) - 0.5, quotient(product(a, _ONE - a - z), z))


# From a unit's drive z and its output a. One that only jumps has none.
_SLOPES: dict[str, Callable[[Sum, Sum], Sum]] = {
    "tanh": lambda z, a: _ONE - product(a, a),
    "bipolar": lambda z, a: (_ONE - product(a, a)) * 0.5,
    "unipolar": lambda z, a: a - product(a, a),
    "arctan": lambda z, a: quotient(_ONE, _ONE + product(z, z) * (math.pi / 2) ** 2),
    "relu": lambda z, a: operated("above", z),
    "clip": lambda z, a: operated("above", z + 1) - operated("above", z - 1),
    "abs": lambda z, a: operated("sign", z),
    "linear": lambda z, a: _ONE,
    "square": lambda z, a: z * 2,
    "exp": lambda z, a: a,
    "expm1": lambda z, a: a + 1,
    "sqrt": lambda z, a: quotient(Sum(0.5), a),
    "rsqrt": lambda z, a: quotient(a, z) * -0.5,
    "log": lambda z, a: quotient(_ONE, z),
    "log1p": lambda z, a: quotient(_ONE, z + 1),
    "sin": lambda z, a: operated("cos", z),
    "cos": lambda z, a: operated("sin", z) * -1,
    "erf": lambda z, a: operated("exp", product(z, z) * -1) * (2 / math.sqrt(math.pi)),
    "softplus": lambda z, a: operated("unipolar", z),
    "bernoulli": _bernoulli,
}


def _factors(one: Unit) -> tuple[Sum, Sum]:
    """Its slopes by its drive and by its partner."""
    z, a, kind = one.argument, of(one), one.activation
    if one.partner is None:
        return _SLOPES[kind](z, a) if kind in _SLOPES else Sum(), Sum()
    w = one.partner.argument if one.partner.activation == "linear" else of(one.partner)
    if kind == "product":
        return w, z
    if kind == "quotient":
        return (inverse := quotient(_ONE, w)), product(a, inverse) * -1
    if w.constant < 1:  # it has no slope at zero in either way, and a quotient is cheaper
        return quotient(a, z) * w.constant, Sum()
    return of(unit("power", z, unit("linear", w - 1))) * w.constant, Sum()


class Slopes:
    """Differentiates by the chain rule, once for each unit.

    It works by ports and not by single variables, since a device has fewer of those.
    """

    def __init__(self, constants: Container[str] = ()) -> None:
        self.constants = constants
        self.of_laws: set[Term] = set()  # the terms in the slopes of units that have an origin
        self._known: dict[Unit, dict[Port, Sum]] = {}

    def _of_unit(self, one: Unit) -> dict[Port, Sum]:
        inner = self.by_ports(one.argument)
        if one.activation == "gate":
            return {port: of(unit("gate", slope, one.partner)) for port, slope in inner.items()}
        other = self.by_ports(of(one.partner)) if one.partner else {}
        if not (inner or other):
            return {}
        parts = defaultdict(list)
        for factor, slopes in zip(_factors(one), (inner, other), strict=True):
            for port, slope in slopes.items() if factor.terms or factor.constant else ():
                parts[port].append(product(factor, slope))
        return {port: total(own) for port, own in parts.items()}

    def by_ports(self, value: Sum) -> dict[Port, Sum]:
        parts: dict[Port, list[Sum]] = defaultdict(list)
        direct = []
        for term, factor in value.terms.items():
            if isinstance(term, Unit):
                if term not in self._known:
                    self._known[term] = self._of_unit(term)
                    for slope in self._known[term].values() if term.origin else ():
                        self.of_laws.update(own for own in slope.terms if isinstance(own, Unit))
                for port, slope in self._known[term].items():
                    parts[port].append(slope * factor)
            elif isinstance(term, str) and term not in self.constants:
                direct.append((term, factor))
        if direct:
            first = min(direct)[1]
            parts[tuple((name, own / first) for name, own in sorted(direct))].append(Sum(first))
        return {port: own[0] if len(own) == 1 else total(own) for port, own in parts.items()}

    def by_variables(self, value: Sum) -> dict[str, Sum]:
        constants: dict[str, float] = {}
        terms: dict[str, dict[Term, float]] = defaultdict(dict)
        for term, factor in value.terms.items():
            if isinstance(term, str) and term not in self.constants:
                constants[term] = factor
        units: dict[Term, float] = {
            term: factor for term, factor in value.terms.items() if isinstance(term, Unit)
        }
        for port, slope in self.by_ports(Sum(0.0, units)).items() if units else ():
            for name, weight in port:
                constants[name], own = constants.get(name, 0) + weight * slope.constant, terms[name]
                for term, factor in slope.terms.items():
                    own[term] = own.get(term, 0.0) + weight * factor
        return {name: Sum(constant, terms[name]) for name, constant in constants.items()}

    def rate(self, value: Sum, rates: Mapping[str, Sum]) -> Sum:
        """How fast the value changes while the variables change at these rates."""
        parts = (
            product(slope, total([rates[name] * weight for name, weight in port]))
            for port, slope in self.by_ports(value).items()
        )
        return total([Sum(), *parts])


def substituted(sums: Sequence[Sum], values: Mapping[Term, Sum], origin: str = "") -> list[Sum]:
    """With these values for their variables. Units that have no origin get this one."""
    made: dict[Term, Sum] = dict(values)
    units: dict[Unit | None, Unit] = {}

    def anew(old: Sum) -> Sum:
        parts = (made.get(term, of(term)) * factor for term, factor in old.terms.items())
        return total([Sum(old.constant), *parts])

    for one in units_within(sums):
        drive, partner = anew(one.argument), units.get(one.partner)
        units[one] = Unit(
            one.activation, drive, partner, one.origin or origin, layer_of(drive, partner)
        )
        made[one] = of(units[one])
    return list(map(anew, sums))
