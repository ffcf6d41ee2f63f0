"""What every expression is reduced to: a sum of variables and of units, each a function of a sum.

A fault, here and in the rest of this package, is a ValueError that reads on from "the expression".
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, TypeAlias

from neurodyn.core.signals import Signal

MOST_OPERATIONS = 500_000  # on single values that depend on a state
MOST_COEFFICIENTS = 20_000_000  # that are handled on the way
MOST_LAYERS = 200  # of units that feed one another


class Past(NamedTuple):
    """A state as it was `delay` ago."""

    state: str
    delay: float


@dataclass(frozen=True, eq=False)
class Unit:
    """An operation of the core, applied to a sum and, if it takes two values, to its partner."""

    activation: str
    argument: "Sum"
    partner: "Unit | None" = None
    origin: str = ""  # the line that asked for it
    layer: int = 1
    serial: int = field(default_factory=count().__next__)


Term: TypeAlias = str | Past | Signal | Unit
"""Text is the name of a state or a node."""


@dataclass(frozen=True, eq=False)
class Sum:
    """constant + Σ factor·term."""

    constant: float = 0.0
    terms: dict[Term, float] = field(default_factory=dict)

    def __add__(self, other: "Sum | float") -> "Sum":
        return total([self, other if isinstance(other, Sum) else Sum(float(other))])

    def __sub__(self, other: "Sum | float") -> "Sum":
        return self + other * -1.0

    def __mul__(self, factor: float) -> "Sum":
        if (factor := float(factor)) == 1:
            return self
        charge(coefficients=len(self.terms))
        terms = {term: own * factor for term, own in self.terms.items()} if factor else {}
        return Sum(self.constant * factor, terms)

    __radd__, __rmul__ = __add__, __mul__

    def lone(self, activation: str) -> tuple[Unit, float] | None:
        """The unit and its factor, if that is the only term and has this activation."""
        if len(self.terms) != 1:
            return None
        [(term, factor)] = self.terms.items()
        return (term, factor) if isinstance(term, Unit) and term.activation == activation else None

    def check(self) -> None:
        if not all(map(math.isfinite, (self.constant, *self.terms.values()))):
            raise ValueError("is too large")


@dataclass
class Workspace:
    """One system's expressions. Equal units are made once in it, and its work is limited."""

    origin: Callable[[], str] = str
    operations: float = MOST_OPERATIONS
    coefficients: float = MOST_COEFFICIENTS
    units: dict[object, Unit] = field(default_factory=dict)


_workspace: ContextVar[Workspace | None] = ContextVar("workspace", default=None)


@contextmanager
def working_in(workspace: Workspace) -> Iterator[None]:
    token = _workspace.set(workspace)
    try:
        yield
    finally:
        _workspace.reset(token)


def charge(operations: float = 0, coefficients: float = 0) -> None:
    """Count work before it is done, so that an expression past the limits is refused at once."""
    if workspace := _workspace.get():
        workspace.operations -= operations
        workspace.coefficients -= coefficients
        if workspace.operations < 0 or workspace.coefficients < 0:
            raise ValueError(
                "is too large once written out; use fewer states or a sparse matrix, and name "
                "what is used more than once"
            )


def of(term: Term) -> Sum:
    return Sum(0.0, {term: 1.0})


def total(sums: Sequence[Sum]) -> Sum:
    *others, longest = sorted(sums, key=lambda part: len(part.terms))
    charge(coefficients=sum(len(part.terms) for part in sums))
    terms = longest.terms.copy()
    for part in others:
        for term, factor in part.terms.items():
            if joined := terms.get(term, 0.0) + factor:
                terms[term] = joined
            else:
                terms.pop(term, None)
    return Sum(sum(part.constant for part in sums), terms)


def layer_of(argument: Sum, partner: Unit | None) -> int:
    feeding = (term.layer for term in (*argument.terms, partner) if isinstance(term, Unit))
    return 1 + max(feeding, default=0)


def unit(activation: str, argument: Sum, partner: Unit | None = None) -> Unit:
    argument.check()
    if (layer := layer_of(argument, partner)) > MOST_LAYERS:
        raise ValueError(f"chains more than {MOST_LAYERS} functions and products; simplify it")
    if not (workspace := _workspace.get()):
        return Unit(activation, argument, partner, layer=layer)
    key = activation, argument.constant, frozenset(argument.terms.items()), partner
    if key not in workspace.units:
        charge(coefficients=len(argument.terms))
        workspace.units[key] = Unit(activation, argument, partner, workspace.origin(), layer)
    return workspace.units[key]


def units_within(sums: Sequence[Sum]) -> list[Unit]:
    """Every unit that these sums depend on, each after those that feed it."""
    seen: set[Term] = set()
    found: list[Unit] = []
    waiting = [part.terms for part in sums]
    while waiting:
        fresh = waiting.pop().keys() - seen
        seen |= fresh
        for term in fresh:
            if isinstance(term, Unit):
                found.append(term)
                waiting += [term.argument.terms, {term.partner: 1.0} if term.partner else {}]
    return sorted(found, key=lambda one: (one.layer, one.serial))
