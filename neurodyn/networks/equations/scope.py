"""What the names in a model's equations mean, and the value of each line."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter

from neurodyn.core.errors import InputError
from neurodyn.core.expressions import arrays
from neurodyn.core.expressions.arrays import Value
from neurodyn.core.expressions.evaluation import Scope, alike, evaluate
from neurodyn.core.expressions.functions import BY_ENTRY, FUNCTIONS, called
from neurodyn.core.expressions.parser import Node
from neurodyn.core.expressions.sums import (
    Past,
    Sum,
    Term,
    Unit,
    charge,
    unit,
    units_within,
)
from neurodyn.networks.equations.statements import FUNCTION, QUANTITY, Statement, blaming

_USUAL = {
    **{"arcsin": "asin", "arccos": "acos", "arctan2": "atan2", "arctanh": "atanh", "fabs": "abs"},
    **{"heav": "heaviside", "maximum": "max", "minimum": "min", "delay": "delayed", "if": "where"},
    **{"logistic": "sigmoid", "expit": "sigmoid", "sgn": "sign", "power": "pow"},
}


def _mentions(tree: Node) -> Iterator[Node]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        waiting += node.parts
        if node.kind in ("name", "call"):
            yield node


def reached(statements: Mapping[str, Statement], tree: Node) -> set[str]:
    """The names that a tree uses, also through quantities and functions."""
    found, waiting = set[str](), [(tree, tuple[str, ...]())]
    while waiting:
        tree, arguments = waiting.pop()
        fresh = {node.text for node in _mentions(tree)} - found - set(arguments)
        found |= fresh
        inner = (statements[name] for name in fresh & statements.keys())
        waiting += [(one.tree, one.arguments) for one in inner if one.kind in (QUANTITY, FUNCTION)]
    return found


def _unknown(node: Node, values: Sequence[str], functions: Sequence[str]) -> ValueError:
    name, is_call = node.text, node.kind == "call"
    if is_call and name in values:
        return ValueError(
            f"calls {name}, which is no function; write {name}*(…) for a product, or "
            f"delayed({name}, 1) for its past"
        )
    if not is_call and name in functions:
        return ValueError(f"uses the function {name} with no value; write {name}(…)")
    known = functions if is_call else values
    close = [other for other in known if other.lower() == name.lower()]
    close += [_USUAL[name]] if is_call and name in _USUAL else get_close_matches(name, known, 1)
    remedy = "define it on a line of its own" + ("" if is_call else ", or under `parameters`")
    if name == "e" and not is_call:
        close, remedy = [], "write exp(x) for e^x"
    what = (
        f"calls {name}(), which is no known function"
        if is_call
        else f"uses {name!r}, which is not defined"
    )
    return ValueError(f"{what}; {f'did you mean {close[0]!r}?' if close else remedy}")


def in_order(
    statements: Mapping[str, Statement], given: Sequence[str]
) -> tuple[list[Statement], set[str]]:
    """The quantities, each after those that it uses; and every name that some line uses."""
    functions = dict.fromkeys(
        [*(n for n, s in statements.items() if s.kind == FUNCTION), *FUNCTIONS, "delayed"]
    )
    values = dict.fromkeys(
        [*(n for n, s in statements.items() if s.kind != FUNCTION), *given, "None"]
    )
    needs: dict[str, list[str]] = {}
    used: set[str] = set()
    for name, one in statements.items():
        needs[name] = []
        for node in _mentions(one.tree):
            is_call = node.kind == "call"
            if not is_call and node.text in one.arguments:
                continue
            if node.text not in (functions if is_call else values):
                with blaming(one.place):
                    raise _unknown(node, [*values, *one.arguments], list(functions))
            used.add(node.text)
            if node.text in statements and statements[node.text].kind == (
                FUNCTION if is_call else QUANTITY
            ):
                needs[name].append(node.text)
    try:
        order = [statements[name] for name in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        circle = error.args[1][::-1]
        raise InputError(
            "equations",
            f"{statements[circle[0]].place} is circular: {' needs '.join(circle[:8])}. A quantity "
            f"cannot depend on itself; make one of them a state, as in {circle[0]}' = ….",
        ) from None
    return [one for one in order if one.kind == QUANTITY], used


def _delayed(value: Sum, delay: Sum) -> Sum:
    """With every state in it as it was that long ago."""
    if delay.terms or delay.constant < 0:
        raise ValueError("needs a delay that is constant and not negative")
    if not delay.constant:
        return value
    moved: dict[Term, Unit] = {}

    def earlier(term: Term) -> Term:
        if isinstance(term, str):
            return Past(term, delay.constant)
        if isinstance(term, Past):
            return Past(term.state, term.delay + delay.constant)
        if term not in moved:
            raise ValueError("delays time or an input; write t - 1, or shift the input's `start`")
        return moved[term]

    def shifted(part: Sum) -> Sum:
        charge(coefficients=len(part.terms))
        return Sum(part.constant, {earlier(term): factor for term, factor in part.terms.items()})

    for one in units_within([value]):
        charge(operations=1)
        moved[one] = unit(one.activation, shifted(one.argument), one.partner and moved[one.partner])
    return shifted(value)


@dataclass(frozen=True)
class Names(Scope):
    """`values` grows as the quantities are worked out. `lines` are those being worked on, inmost last."""

    statements: Mapping[str, Statement]
    values: dict[str, Value]
    lines: list[str] = field(default_factory=list)
    arguments: Mapping[str, Value] = field(default_factory=dict)

    def named(self, name: str) -> Value:
        if name not in self.arguments and name not in self.values:
            raise _unknown(Node("name", name), list(self.values), ())
        return self.arguments[name] if name in self.arguments else self.values[name]

    def called(self, name: str, arguments: Sequence[Node], depth: int) -> Value:
        own = self.statements.get(name)
        if name == "where" and len(arguments) == 3 and not own:
            # A constant condition may be there to keep the other side from being worked out.
            condition = evaluate(arguments[0], self, depth)
            if isinstance(condition, Sum) and not condition.terms:
                return evaluate(arguments[1 if condition.constant else 2], self, depth)
        if name == "concatenate" and len(arguments) == 1 and arguments[0].kind == "list":
            arguments = arguments[0].parts  # as NumPy takes them
        values = [evaluate(argument, self, depth) for argument in arguments]
        if own and own.kind == FUNCTION:
            if len(values) != len(own.arguments):
                raise ValueError(f"gives {name}() {len(values)} values, not {len(own.arguments)}")
            inner = replace(self, arguments=dict(zip(own.arguments, values, strict=True)))
            return inner.value(own, depth)
        if name == "delayed":
            return called(
                name,
                lambda x, delay: arrays.each(_delayed, lambda x, _: x, x, delay),
                alike(values),
            )
        if name not in FUNCTIONS:
            raise _unknown(Node("call", name), list(self.values), list(FUNCTIONS))
        return called(name, FUNCTIONS[name], alike(values) if name in BY_ENTRY else values)

    def value(self, one: Statement, depth: int = 0) -> Value:
        caller = f", called from {self.lines[0].partition(' (')[0]}," if self.lines else ""
        self.lines.append(one.place + caller)
        with blaming(self.lines[-1]):
            value = evaluate(one.tree, self, depth)
        self.lines.pop()
        return value
