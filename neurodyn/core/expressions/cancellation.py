"""Keep 1 − exp(−x) and log(1 + x) exact where x is tiny, as a population may be.

This comes last, since `algebra` recognises other formulas by their shapes as typed.
"""

from collections.abc import Sequence
from dataclasses import replace

from neurodyn.core.expressions.sums import Sum, Term, Unit, units_within


def _cancels(row: Sum, term: Term) -> bool:
    is_exp = isinstance(term, Unit) and term.activation == "exp" and not term.argument.constant
    return is_exp and row.terms[term] == -row.constant


def without_cancellation(rows: Sequence[Sum]) -> Sequence[Sum]:
    units = units_within(rows)
    if not any(one.activation in ("exp", "log") for one in units):
        return rows
    renewed: dict[Term, Unit] = {}
    less_one: dict[Unit, Unit] = {}

    def exact(row: Sum) -> Sum:
        terms = {renewed.get(term, term): factor for term, factor in row.terms.items()}
        row = Sum(row.constant, terms)
        if not isinstance(one := next((t for t in terms if _cancels(row, t)), None), Unit):
            return row
        other = less_one.setdefault(one, replace(one, activation="expm1"))
        return Sum(0.0, {other if term is one else term: f for term, f in terms.items()})

    for one in units:
        own = replace(
            one, argument=exact(one.argument), partner=one.partner and renewed[one.partner]
        )
        if one.activation == "log" and own.argument.constant == 1:
            own = replace(own, activation="log1p", argument=Sum(0.0, own.argument.terms))
        renewed[one] = own
    return list(map(exact, rows))
