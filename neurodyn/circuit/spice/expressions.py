"""Netlist expressions, parsed and reduced to sums of node voltages and saturating units.

Nothing here is ever passed to `eval`. A fault is a ValueError that reads on from "the expression".
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias

from neurodyn.core.quantities import parse_spice_number

MOST_DEPTH = 40

_TOKEN = re.compile(
    r"\s*(?:v\s*\((?P<nodes>(?:[^()]|\([^()]*\))*)\)"
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?[\wµμ]*)"
    r"|(?P<name>[^\W\d][\w.]*)|(?P<mark>\*\*|\S))"
)
_CLOSERS = {"(": ")", "{": "}", "'": "'"}
_OF_CONSTANTS: dict[str, Callable[..., float]] = {
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log10", "sin", "cos", "tan", "pow")},
    **{"ln": math.log, "log": math.log, "floor": math.floor, "ceil": math.ceil},
    **{"int": math.trunc, "pwr": lambda x, y: abs(x) ** y},
}
_ARGUMENTS = {
    "tanh": 1,
    "atan": 1,
    "abs": 1,
    "uramp": 1,
    "min": 2,
    "max": 2,
    "limit": 3,
    "pow": 2,
    "pwr": 2,
}

Tree: TypeAlias = tuple[Any, ...]  # a kind of node, and then what that kind holds


@dataclass(frozen=True, eq=False)
class Unit:
    """An activation of the core, applied to a sum."""

    activation: str
    argument: "Sum"


@dataclass(frozen=True, eq=False)
class Sum:
    """constant + Σ factor·term, where a term is a node's voltage or a Unit."""

    constant: float = 0.0
    terms: dict[str | Unit, float] = field(default_factory=dict)

    def __add__(self, other: "Sum") -> "Sum":
        return total([self, other])

    def __sub__(self, other: "Sum") -> "Sum":
        return total([self, other * -1.0])

    def __mul__(self, factor: float) -> "Sum":
        return Sum(self.constant * factor, {t: f * factor for t, f in self.terms.items() if factor})


def total(sums: list[Sum]) -> Sum:
    terms: dict[str | Unit, float] = {}
    for part in sums:
        for term, factor in part.terms.items():
            terms[term] = terms.get(term, 0.0) + factor
    return Sum(sum(part.constant for part in sums), {t: f for t, f in terms.items() if f})


def voltage(plus: str, minus: str = "0") -> Sum:
    return total(
        [Sum(0.0, {node: sign}) for node, sign in ((plus, 1.0), (minus, -1.0)) if node != "0"]
    )


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = [(m.lastgroup, m[str(m.lastgroup)]) for m in _TOKEN.finditer(text.rstrip())]
        self.tokens.append(("end", "its end"))
        self.tokens.reverse()

    def take(self, *marks: str) -> str | None:
        kind, text = self.tokens[-1]
        return str(self.tokens.pop()[1]) if kind == "mark" and text in marks else None

    def expect(self, mark: str) -> None:
        if not self.take(mark):
            raise ValueError(f"has {self.tokens[-1][1]!r} where {mark!r} is expected")

    def chain(self, marks: str, item: Callable[[], Tree]) -> Tree:
        items = [(marks[0], item())]
        while mark := self.take(*marks):
            items.append((mark, item()))
        return items[0][1] if len(items) == 1 else (marks, *items)

    def sum(self, depth: int) -> Tree:
        return self.chain("+-", lambda: self.chain("*/", lambda: self.signed(depth + 1)))

    def signed(self, depth: int) -> Tree:
        if depth > MOST_DEPTH:
            raise ValueError(f"nests more than {MOST_DEPTH} deep")
        if sign := self.take("+", "-"):
            return ("+-", (sign, self.signed(depth + 1)))
        base = self.atom(depth)
        if not self.take("**", "^"):
            return base
        power = ("+-", (self.take("+", "-") or "+", self.atom(depth)))
        if self.take("**", "^"):
            raise ValueError(
                "chains powers, which simulators read in different orders; add brackets"
            )
        return ("call", "pow", base, power)

    def atom(self, depth: int) -> Tree:
        if opener := self.take(*_CLOSERS):
            inner = self.sum(depth)
            self.expect(_CLOSERS[opener])
            return inner
        kind, text = self.tokens.pop()
        if kind == "number":
            try:
                return ("number", parse_spice_number(text))
            except ValueError:
                raise ValueError(f"has {text!r}, which is not a number") from None
        if kind == "nodes" and 1 <= len(nodes := text.replace(",", " ").split()) <= 2:
            return ("voltage", *nodes)
        if kind != "name":
            raise ValueError(f"has {text!r} where a value is expected")
        if not self.take("("):
            return ("name", text)
        arguments = [self.sum(depth)]
        while self.take(","):
            arguments.append(self.sum(depth))
        self.expect(")")
        return ("call", text, *arguments)


@lru_cache(maxsize=4096)
def parse(text: str) -> Tree:
    parser = _Parser(text.lower())
    tree = parser.sum(0)
    if (left := parser.tokens[-1]) == ("mark", ","):
        raise ValueError("has a comma, which separates fields in SPICE; use a decimal point")
    if left[0] != "end":
        raise ValueError(f"has {left[1]!r} where it should end")
    return tree


def _unit(activation: str, argument: Sum) -> Sum:
    return Sum(0.0, {Unit(activation, argument): 1.0})


def _between(x: Sum, low: float, high: float) -> Sum:
    middle, half = (low + high) / 2, (high - low) / 2
    return (
        Sum(middle) + _unit("clip", (x - Sum(middle)) * (1 / half)) * half if half > 0 else Sum(low)
    )


def _larger(a: Sum, b: Sum) -> Sum:
    if not a.terms:
        a, b = b, a
    if not (gap := a - b).terms:
        return a if gap.constant > 0 else b
    # max(min(x, high), low) is one bounded unit rather than two unbounded ones.
    [(term, factor), *others] = a.terms.items()
    if (
        isinstance(term, Unit)
        and (term.activation, factor) == ("relu", -1)
        and not (others or b.terms)
    ):
        return _between(Sum(a.constant) - term.argument, b.constant, a.constant)
    return b + _unit("relu", gap)


def _smaller(a: Sum, b: Sum) -> Sum:
    return _larger(a * -1.0, b * -1.0) * -1.0


def _call(name: str, arguments: list[Sum]) -> Sum:
    if name not in _ARGUMENTS and name not in _OF_CONSTANTS:
        raise ValueError(
            f"calls {name}(), which is not supported; use tanh, atan, min, max or limit, or of "
            f"constants also {', '.join(_OF_CONSTANTS)}"
        )
    if len(arguments) != _ARGUMENTS.get(name, 1):
        raise ValueError(f"gives {name}() {len(arguments)} values, not {_ARGUMENTS.get(name, 1)}")
    x, varies = arguments[0], any(argument.terms for argument in arguments)
    if name == "tanh":
        return _unit("tanh", x) if varies else Sum(math.tanh(x.constant))
    if name == "atan":
        return (
            _unit("arctan", x * (2 / math.pi)) * (math.pi / 2)
            if varies
            else Sum(math.atan(x.constant))
        )
    if name in ("abs", "uramp"):
        return _larger(x, x * -1.0 if name == "abs" else Sum())
    if name in ("min", "max"):
        return (_smaller if name == "min" else _larger)(*arguments)
    if name == "limit":  # the middle one of the three, as in LTspice
        return _larger(_smaller(x, _larger(*arguments[1:])), _smaller(*arguments[1:]))
    if varies:
        raise ValueError(
            f"applies {name}() to a voltage; only tanh, atan, min, max and limit can be, and "
            "1/(1+exp(-x)) is 0.5+0.5*tanh(x/2)"
        )
    try:
        return Sum(float(_OF_CONSTANTS[name](*(argument.constant for argument in arguments))))
    except (ValueError, ArithmeticError):
        raise ValueError(f"calls {name}() outside its range") from None


def evaluate(tree: Tree, parameter: Callable[[str], float], node: Callable[[str], str]) -> Sum:
    kind, *items = tree
    if kind == "number":
        result = Sum(items[0])
    elif kind == "name":
        result = Sum(parameter(items[0]))
    elif kind == "voltage":
        result = voltage(*map(node, items))
    elif kind == "call":
        result = _call(items[0], [evaluate(item, parameter, node) for item in items[1:]])
    elif kind == "+-":
        signs = {"+": 1.0, "-": -1.0}
        result = total([evaluate(item, parameter, node) * signs[mark] for mark, item in items])
    else:
        result = Sum(1.0)
        for mark, item in items:
            factor = evaluate(item, parameter, node)
            if factor.terms and (result.terms or mark == "/"):
                raise ValueError("multiplies or divides by a voltage; only constant factors can be")
            if mark == "/" and not factor.constant:
                raise ValueError("divides by zero")
            if factor.terms:
                result = factor * result.constant
            else:
                result = result * (factor.constant if mark == "*" else 1 / factor.constant)
    if not all(map(math.isfinite, (result.constant, *result.terms.values()))):
        raise ValueError("is too large")
    return result
