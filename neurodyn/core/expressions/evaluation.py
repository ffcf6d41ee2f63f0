"""A parsed tree to its sums. Nothing here is ever run as Python."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from neurodyn.core.checks import describe
from neurodyn.core.expressions import arrays
from neurodyn.core.expressions.arrays import Value, shape_of
from neurodyn.core.expressions.functions import COMPARISONS, whole
from neurodyn.core.expressions.parser import NOTHING, Node
from neurodyn.core.expressions.sums import Sum, charge

_MOST_AXES = 2
_FACTORS = {"*": arrays.times, "/": arrays.over}


class Scope(ABC):
    """What the names in an expression mean."""

    @abstractmethod
    def named(self, name: str) -> Value: ...

    @abstractmethod
    def called(self, name: str, arguments: Sequence[Node], depth: int) -> Value:
        """`depth` is to be passed on to `evaluate`."""

    def probed(self, text: str) -> Value:
        """A netlist's V(…) or I(…)."""
        raise NotImplementedError


def alike(values: Sequence[Value]) -> Sequence[Value]:
    """These values, if they can be combined entry by entry.

    A vector is never stretched over a matrix, since W*h is far more often a slip for W @ h.
    """
    shapes = {shape for shape in map(shape_of, values) if math.prod(shape) != 1}
    ranks = {len(shape) for shape in shapes}
    if len(ranks) > 1 or any(len({*sides} - {1}) > 1 for sides in zip(*shapes, strict=True)):
        remedy = "a matrix times a vector is W @ h" if len(ranks) > 1 else "make their sizes equal"
        raise ValueError(f"combines {' with '.join(sorted(map(describe, shapes)))}; {remedy}")
    return values


def _indexed(value: Value, places: list[int | slice | None]) -> Value:
    shape = shape_of(value)
    try:
        chosen = arrays.rearranged(lambda entries: entries[tuple(places)], value)
    except (IndexError, OverflowError):
        raise ValueError(f"has an index outside {describe(shape)}; indices count from 0") from None
    for place, side in zip((p for p in places if p is not None), shape, strict=False):
        if isinstance(place, slice) and max(abs(place.start or 0), abs(place.stop or 0)) > side:
            raise ValueError(f"has a slice past the end of {describe(shape)}; shorten it")
    if not math.prod(shape_of(chosen)):
        raise ValueError("has an empty slice; its end is the first index that is left out")
    return chosen


def _place(node: Node, scope: Scope, depth: int) -> int | slice | None:
    if node in (NOTHING, Node("name", "None")):
        return None
    if node.kind == "slice":
        ends = [
            None if end is NOTHING else whole(evaluate(end, scope, depth)) for end in node.parts
        ]
        if ends[2:] == [0]:
            raise ValueError("has a slice whose step is zero")
        return slice(*ends)
    return whole(evaluate(node, scope, depth))


def _combined(node: Node, values: list[Value]) -> Value:
    if node.kind == "sum":
        pairs = zip(node.text, alike(values), strict=True)
        signed = [value if mark == "+" else arrays.scaled(value, -1) for mark, value in pairs]
        return signed[0] if len(signed) == 1 else arrays.added(*signed)
    if node.kind == "product":
        result = values[0]
        for mark, value in zip(node.text[1:], values[1:], strict=True):
            if mark == "@":
                result = arrays.matrix_product(result, value)
            else:
                result = _FACTORS[mark](*alike([result, value]))
        return result
    if node.kind == "list":
        if len(set(map(shape_of, values))) > 1:
            raise ValueError("has a list whose entries differ in size; concatenate() joins vectors")
        charge(coefficients=len(values) * math.prod(shape_of(values[0])))
        return arrays.rearranged(lambda *entries: np.stack(entries), *values)
    function = arrays.power if node.kind == "power" else COMPARISONS[node.text]
    return function(*alike(values))


def evaluate(node: Node, scope: Scope, depth: int = 0) -> Value:
    """`depth` counts the nodes above this one, also through the calls of a user's functions."""
    if node.kind == "number":
        return Sum(node.number)
    if node.kind == "name":
        return scope.named(node.text)
    if node.kind == "probe":
        return scope.probed(node.text)
    if (depth := depth + 1) > 150:
        raise ValueError("nests too deep through the functions that it calls")
    charge(operations=len(node.parts))
    if node.kind == "call":
        result = scope.called(node.text, node.parts, depth)
    elif node.kind == "index":
        places = [_place(part, scope, depth) for part in node.parts[1:]]
        result = _indexed(evaluate(node.parts[0], scope, depth), places)
    else:
        result = _combined(node, [evaluate(part, scope, depth) for part in node.parts])
    if isinstance(result, Sum):
        result.check()
    elif len(result.shape) > _MOST_AXES:
        raise ValueError(f"makes {describe(result.shape)}; use vectors and matrices only")
    return result
