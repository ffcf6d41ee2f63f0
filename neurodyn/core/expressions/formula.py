"""Sums under Python's own operators, for laws that are written as code.

A number stays a float, so the same law gives a value from numbers and an expression from variables.
"""

import math
from dataclasses import dataclass
from typing import TypeAlias

from neurodyn.core.expressions import algebra
from neurodyn.core.expressions.sums import Sum

Real: TypeAlias = "float | Formula"


def sum_of(value: Real) -> Sum:
    return value.sum if isinstance(value, Formula) else Sum(float(value))


def real(value: Sum) -> Real:
    return Formula(value) if value.terms else value.constant


@dataclass(frozen=True, eq=False, slots=True)
class Formula:
    """A sum that is not constant."""

    sum: Sum

    def __add__(self, other: Real) -> Real:
        if isinstance(other, Formula):
            return real(self.sum + other.sum)
        return Formula(Sum(self.sum.constant + other, self.sum.terms))

    def __mul__(self, other: Real) -> Real:
        return real(algebra.product(self.sum, sum_of(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Real:
        return self * -1.0

    def __sub__(self, other: Real) -> Real:
        return self + -other

    def __rsub__(self, other: Real) -> Real:
        return -self + other

    def __truediv__(self, other: Real) -> Real:
        return real(algebra.quotient(self.sum, sum_of(other)))

    def __rtruediv__(self, other: Real) -> Real:
        return real(algebra.quotient(sum_of(other), self.sum))


def power(x: Real, exponent: Real) -> Real:
    return real(algebra.power(sum_of(x), sum_of(exponent)))


def exp(x: Real) -> Real:
    if isinstance(x, Formula):
        return real(algebra.operated("exp", x.sum))
    return math.exp(min(x, 700))


def log(x: Real) -> Real:
    return real(algebra.operated("log", x.sum)) if isinstance(x, Formula) else math.log(x)


def sqrt(x: Real) -> Real:
    return power(x, 0.5)


def above(x: Real) -> Real:
    """1 if x is above zero, and else 0."""
    return real(algebra.operated("above", x.sum)) if isinstance(x, Formula) else float(x > 0)


def positive(x: Real) -> Real:
    """x, or 0 if it is negative."""
    return real(algebra.operated("relu", x.sum)) if isinstance(x, Formula) else max(x, 0.0)


def at_least(x: Real, least: Real) -> Real:
    return least + positive(x - least)


def at_most(x: Real, most: Real) -> Real:
    if isinstance(x, Formula) or isinstance(most, Formula):
        return most - positive(most - x)
    return min(x, most)


def share(x: Real) -> Real:
    """x, held between 0 and 1."""
    return real(algebra.operated("clip", sum_of(2 * x - 1))) / 2 + 0.5
