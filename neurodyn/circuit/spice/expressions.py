"""Netlist expressions: SPICE's dialect of the core's language.

A fault is a ValueError that reads on from "the expression".
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from neurodyn.core.expressions import arrays, evaluation, parser
from neurodyn.core.expressions.arrays import Value
from neurodyn.core.expressions.functions import FUNCTIONS, Function, called, smaller
from neurodyn.core.expressions.parser import Dialect, Node
from neurodyn.core.expressions.sums import Sum, total, units_within
from neurodyn.core.quantities import parse_spice_number


def _number(text: str) -> float:
    try:
        return parse_spice_number(text)
    except ValueError:
        raise ValueError(f"has {text!r}, which is not a number") from None


_SPICE = Dialect(
    re.compile(
        r"\s*(?:v\s*\((?P<probe>(?:[^()]|\([^()]*\))*)\)"
        r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?[\wµμ]*)"
        r"|(?P<name>[^\W\d][\w.]*)|(?P<mark>\*\*|\S))"
    ),
    _number,
    brackets={"(": ")", "{": "}", "'": "'"},
    hints={",": "a comma separates fields in SPICE, so use a decimal point"},
)


def _magnitude(x: Value) -> Value:
    return arrays.larger(x, arrays.scaled(x, -1))


def _truncated(x: Value) -> Value:
    return arrays.times(FUNCTIONS["sign"](x), FUNCTIONS["floor"](FUNCTIONS["abs"](x)))


_SHARED = "tanh atan sqrt exp ln log log10 sin cos tan pow floor ceil"
_FUNCTIONS: dict[str, Function] = {
    **{name: FUNCTIONS[name] for name in _SHARED.split()},
    "min": smaller,
    "max": arrays.larger,
    # The middle one of the three, as in LTspice.
    "limit": lambda x, a, b: arrays.larger(smaller(x, arrays.larger(a, b)), smaller(a, b)),
    "abs": _magnitude,
    "uramp": lambda x: arrays.larger(x, Sum()),
    "pwr": lambda x, y: arrays.power(_magnitude(x), y),
    "int": _truncated,
}
_SATURATING = {"tanh", "unipolar", "arctan", "relu", "clip"}  # what the nodal equations can take


def voltage(plus: str, minus: str = "0") -> Sum:
    signs = ((plus, 1.0), (minus, -1.0))
    return total([Sum(), *(Sum(0.0, {node: sign}) for node, sign in signs if node != "0")])


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    return parser.parse(text.lower(), _SPICE)


@dataclass(frozen=True)
class _Netlist(evaluation.Scope):
    parameter: Callable[[str], float]
    node: Callable[[str], str]

    def named(self, name: str) -> Value:
        return Sum(self.parameter(name))

    def probed(self, text: str) -> Value:
        if not 1 <= len(nodes := text.replace(",", " ").split()) <= 2:
            raise ValueError(f"has V({text}), which must name one node or two")
        return voltage(*map(self.node, nodes))

    def called(self, name: str, arguments: Sequence[Node], depth: int) -> Value:
        if name not in _FUNCTIONS:
            raise ValueError(f"calls {name}(), which is not supported; use {', '.join(_FUNCTIONS)}")
        values = [evaluation.evaluate(argument, self, depth) for argument in arguments]
        return called(name, _FUNCTIONS[name], values)


def evaluate(tree: Node, parameter: Callable[[str], float], node: Callable[[str], str]) -> Sum:
    result = evaluation.evaluate(tree, _Netlist(parameter, node))
    assert isinstance(result, Sum)
    result.check()
    if not {unit.activation for unit in units_within([result])} <= _SATURATING:
        raise ValueError(
            "multiplies or divides by a voltage, or takes a function of one that does not "
            "saturate; only constant factors, tanh, atan, 1/(1+exp(-x)), min, max and limit can be"
        )
    return result
