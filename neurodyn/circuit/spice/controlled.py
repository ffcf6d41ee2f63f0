"""The laws of controlled sources: a gain, a polynomial, a table or an expression."""

import re
from functools import reduce
from itertools import chain, combinations_with_replacement, count

from neurodyn.circuit.spice.cards import Card
from neurodyn.circuit.spice.expressions import lines_through, voltage
from neurodyn.circuit.spice.parts import CURRENT, VOLTAGE
from neurodyn.circuit.spice.scope import Scope
from neurodyn.circuit.spice.sources import words
from neurodyn.core.expressions.algebra import product
from neurodyn.core.expressions.sums import Sum, Workspace, of, total, working_in

_TABLE = re.compile(r"(?i)table\s*=?\s*(\{(?:[^{}]|\{[^{}]*\})*\}|'[^']*'|[^=]*)\s*=?(.*)")
_POLY = re.compile(r"(?i)poly\s*\(?\s*(\d+)\s*\)?(.*)")


def _controls(fields: list[str], count: int, by_current: bool, scope: Scope) -> list[Sum]:
    """They are taken off the front of the fields."""
    width = count * (1 if by_current else 2)
    if len(fields) <= width or not count:
        what = "the name of a voltage source" if by_current else "two nodes"
        if count != 1:
            raise ValueError(
                f"needs {what} for each of its {count} controls, and then coefficients"
            )
        raise ValueError(f"needs {what} and a gain, or VALUE=, after its own nodes")
    names, fields[:] = fields[:width], fields[width:]
    if by_current:
        return [of(scope.sensed(name)) for name in names]
    return [
        voltage(scope.node(a), scope.node(b)) for a, b in zip(names[::2], names[1::2], strict=True)
    ]


def _polynomial(controls: list[Sum], coefficients: list[float]) -> Sum:
    """The terms come by degree: 1, a, b, a², ab, b², a³ and so on. One alone is a gain, as in SPICE 2."""
    if len(controls) == len(coefficients) == 1:
        return controls[0] * coefficients[0]
    terms = chain.from_iterable(combinations_with_replacement(controls, k) for k in count())
    pairs = zip(coefficients, terms, strict=False)
    return total([Sum(), *(reduce(product, term, Sum(1.0)) * own for own, term in pairs if own)])


def controlled(card: Card, rest: str, scope: Scope) -> tuple[str, str | None, Sum]:
    """Its kind, its gain as typed if it has one, and its law; from what follows its own nodes."""
    letter = card.name[0].lower()
    kind, by_current = VOLTAGE if letter in "eh" else CURRENT, letter in "fh"
    if law := re.match(r"(?i)([vi])\s*=" if letter == "b" else r"(?i)(value|vol|cur)\s*[={]", rest):
        if letter == "b":
            kind = VOLTAGE if law[1] in "vV" else CURRENT
        return kind, None, scope.sum(rest[law.end() - (law[0][-1] == "{") :], card.place)
    if letter == "b":
        raise ValueError("needs V=expression or I=expression after its own nodes")
    if other := re.search(r"(?i)(?:^|\s)(laplace|freq|chebyshev)\s*[={(]", rest):
        raise ValueError(f"uses {other[1]}, which is not supported; build that filter from R and C")
    with working_in(Workspace(lambda: card.place)):
        if poly := _POLY.fullmatch(rest):
            fields = words(poly[2])
            controls = _controls(fields, int(poly[1]), by_current, scope)
            return kind, None, _polynomial(controls, list(map(scope.number, fields)))
        if re.match(r"(?i)table\b", rest) and (table := _TABLE.fullmatch(rest)):
            control, points = scope.sum(table[1], card.place), words(table[2])
            return kind, None, lines_through(control, [Sum(scope.number(own)) for own in points])
        plain = re.sub(r"^\(\s*([^\s,()]+)[\s,]+([^\s,()]+)\s*\)", r"\1 \2 ", rest)
        fields = plain.split(None, 1 if by_current else 2)
        [control] = _controls(fields, 1, by_current, scope)
        if table := re.fullmatch(r"(?i)table\s*=?\s*(\(.*)", fields[0]):  # as LTspice writes it
            return (
                kind,
                None,
                lines_through(control, [Sum(scope.number(own)) for own in words(table[1])]),
            )
    return kind, fields[0], control
