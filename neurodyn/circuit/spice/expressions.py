"""Netlist expressions: SPICE's dialect of the core's language.

A fault is a ValueError that reads on from "the expression".
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from itertools import pairwise
from typing import NamedTuple, Protocol

from neurodyn.core.expressions import algebra, arrays, evaluation, parser
from neurodyn.core.expressions.arrays import Value
from neurodyn.core.expressions.functions import (
    COMPARISONS,
    FUNCTIONS,
    ONE,
    Function,
    called,
    smaller,
)
from neurodyn.core.expressions.parser import Dialect, Node
from neurodyn.core.expressions.sums import Sum, Unit, Workspace, of, total, units_within, working_in
from neurodyn.core.quantities import parse_spice_number
from neurodyn.core.signals import Clock, Step


def _number(text: str) -> float:
    try:
        return parse_spice_number(text)
    except ValueError:
        raise ValueError(f"has {text!r}, which is not a number") from None


_SPICE = Dialect(
    re.compile(
        r"\s*(?:(?P<probe>[vi]\s*\((?:[^()]|\([^()]*\))*\))"
        r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?[\wµμ]*)"
        r"|(?P<name>[^\W\d][\w.]*)|(?P<mark>\*\*|&&|\|\||[<>=!]=|\S))"
    ),
    _number,
    brackets={"(": ")", "{": "}", "'": "'"},
    has_logic=True,
    hints={",": "a comma separates fields in SPICE, so use a decimal point"},
)


def _magnitude(x: Value) -> Value:
    return arrays.larger(x, arrays.scaled(x, -1))


def _truncated(x: Value) -> Value:
    return arrays.times(FUNCTIONS["sign"](x), FUNCTIONS["floor"](FUNCTIONS["abs"](x)))


def _signed_power(x: Sum, y: Sum) -> Value:
    return arrays.times(FUNCTIONS["sign"](x), arrays.power(FUNCTIONS["abs"](x), y))


def _is_bit(x: Sum) -> bool:
    """Whether it is plainly 0 or 1."""
    if len(x.terms) != 1:
        return not x.terms and x.constant in (0, 1)
    [(term, factor)] = x.terms.items()
    if (x.constant, factor) not in ((0, 1), (1, -1)):
        return False
    if not isinstance(term, Unit):
        return isinstance(term, Step)  # which is what a test of the time becomes
    if term.activation == "product" and term.partner:
        return _is_bit(term.argument) and _is_bit(of(term.partner))
    return term.activation == "above" or (term.activation == "linear" and _is_bit(term.argument))


def _truth(x: Sum) -> Sum:
    """Simulators differ on a condition that is a voltage: LTspice asks for over 0.5, ngspice for not 0."""
    if x.terms and not _is_bit(x):
        raise ValueError("takes a voltage as true or false; compare it, as in V(a) > 0.5")
    return x if x.terms else Sum(float(x.constant != 0))


def _all(x: Sum, *more: Sum) -> Sum:
    return reduce(algebra.product, map(_truth, more), _truth(x))


def lines_through(x: Sum, points: Sequence[Sum], extends: bool = False) -> Sum:
    """Straight lines through the points x₀, y₀, x₁, y₁, …, which hold their ends unless it `extends` them."""
    if len(points) % 2 or not points or any(point.terms for point in points):
        raise ValueError("needs pairs of constant numbers in its table")
    pairs = list(zip(*([point.constant for point in points[k::2]] for k in (0, 1)), strict=True))
    if pairs[0][0] > pairs[-1][0]:
        pairs.reverse()
    pieces, slopes = [Sum(pairs[0][1])], []
    for (x0, y0), (x1, y1) in pairwise(pairs):
        if x1 <= x0:
            raise ValueError(
                f"has {x1:g} after {x0:g} in its table; each input must be above the last"
            )
        slopes.append((y1 - y0) / (x1 - x0))
        way = algebra.operated("clip", (x - (x0 + x1) / 2) * (2 / (x1 - x0)))
        pieces.append((way + 1) * ((y1 - y0) / 2))
    if extends and slopes:
        pieces.append(algebra.operated("relu", Sum(pairs[0][0]) - x) * -slopes[0])
        pieces.append(algebra.operated("relu", x - pairs[-1][0]) * slopes[-1])
    return total(pieces)


def _asinh(x: Value) -> Value:
    return FUNCTIONS["log"](arrays.added(x, FUNCTIONS["hypot"](x, ONE)))


def _against_zero(mark: str) -> Function:
    return lambda x: COMPARISONS[mark](x, Sum())


_SHARED = "tanh atan sqrt exp ln log log10 sin cos tan pow floor ceil sinh cosh asin acos atanh atan2 hypot"
_TESTS = {"eq0": "==", "ne0": "!=", "gt0": ">", "lt0": "<", "ge0": ">=", "le0": "<="}
_FUNCTIONS: dict[str, Function] = {
    **{name: FUNCTIONS[name] for name in _SHARED.split()},
    **{name: _against_zero(mark) for name, mark in _TESTS.items()},
    **dict.fromkeys(("sgn", "sign"), FUNCTIONS["sign"]),
    **dict.fromkeys(("u", "stp"), FUNCTIONS["step"]),
    **dict.fromkeys(("if", "ternary_fcn"), lambda c, a, b: algebra.chosen(_truth(c), a, b)),
    "arctan": FUNCTIONS["atan"],
    "asinh": _asinh,
    "acosh": lambda x: FUNCTIONS["log"](x + FUNCTIONS["sqrt"](algebra.product(x, x) - 1)),
    "min": smaller,
    "max": arrays.larger,
    # The middle one of the three, as in LTspice.
    "limit": lambda x, a, b: arrays.larger(smaller(x, arrays.larger(a, b)), smaller(a, b)),
    "abs": _magnitude,
    "uramp": lambda x: arrays.larger(x, Sum()),
    "u2": lambda x: lines_through(x, [Sum(), Sum(), ONE, ONE]),
    # ngspice keeps the sign of a voltage, and drops that of a parameter.
    "pwr": lambda x, y: _signed_power(x, y) if x.terms else arrays.power(_magnitude(x), y),
    "pwrs": _signed_power,
    "int": _truncated,
    "table": lambda x, *points: lines_through(x, points),
    "pwl": lambda x, *points: lines_through(x, points, extends=True),
    "and": _all,
    "or": lambda x, *more: ONE - _all(*(ONE - _truth(own) for own in (x, *more))),
    "not": lambda x: ONE - _truth(x),
}


def voltage(plus: str, minus: str = "0") -> Sum:
    if plus == minus:
        return Sum()
    return Sum(0.0, {node: sign for node, sign in ((plus, 1.0), (minus, -1.0)) if node != "0"})


def current_in(part: str) -> str:
    """The name of the current through a part, among the nodes."""
    return f"i({part})"


def unit_of(signal: str) -> str:
    return "A" if signal.startswith("i(") else "V"


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    return parser.parse(text.lower(), _SPICE)


class Defined(NamedTuple):
    """By .func."""

    arguments: tuple[str, ...]
    body: str


class Names(Protocol):
    """What a subcircuit's instance knows."""

    def knows(self, name: str) -> bool: ...
    def parameter(self, name: str) -> float: ...
    def node(self, name: str) -> str: ...
    def sensed(self, name: str) -> str: ...
    def function(self, name: str) -> Defined | None: ...


@dataclass(frozen=True)
class _Netlist(evaluation.Scope):
    names: Names
    bound: Mapping[str, Value] = field(default_factory=dict)  # a function's arguments

    def named(self, name: str) -> Value:
        if name in self.bound:
            return self.bound[name]
        if name == "time" and not self.names.knows(name):
            return of(Clock())
        return Sum(self.names.parameter(name))

    def probed(self, text: str) -> Value:
        names = text.partition("(")[2][:-1].replace(",", " ").split()
        if text[0] == "i":
            if len(names) != 1:
                raise ValueError(f"has {text}, which must name one part")
            return of(self.names.sensed(names[0]))
        if not 1 <= len(names) <= 2:
            raise ValueError(f"has V{text[1:]}, which must name one node or two")
        return voltage(*map(self.names.node, names))

    def called(self, name: str, arguments: Sequence[Node], depth: int) -> Value:
        if not (own := self.names.function(name)) and name not in _FUNCTIONS:
            raise ValueError(
                f"calls {name}(), which is not supported; use .func, or {', '.join(_FUNCTIONS)}"
            )
        values = [evaluation.evaluate(argument, self, depth) for argument in arguments]
        if not own:
            return called(name, _FUNCTIONS[name], values)
        if len(values) != len(own.arguments):
            raise ValueError(f"gives {name}() {len(values)} values, not {len(own.arguments)}")
        inner = replace(self, bound=dict(zip(own.arguments, values, strict=True)))
        return evaluation.evaluate(parse(own.body), inner, depth)


def evaluate(tree: Node, names: Names, origin: str = "") -> Sum:
    with working_in(Workspace(lambda: origin)):
        result = evaluation.evaluate(tree, _Netlist(names))
    assert isinstance(result, Sum)
    result.check()
    if any(one.activation == "floor" for one in units_within([result])):
        raise ValueError("rounds a voltage, which no solver can follow; write its steps with u()")
    return result
