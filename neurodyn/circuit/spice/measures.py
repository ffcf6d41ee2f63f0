"""Read .meas cards. One that cannot be read changes no other answer, so it is named and left out."""

import math
import re
from dataclasses import replace

from neurodyn.circuit.measures import LAST, OVER_SPANS, Measure, Moment
from neurodyn.circuit.spice import expressions
from neurodyn.circuit.spice.cards import Card
from neurodyn.circuit.spice.parts import INDUCTOR, VOLTAGE, Part
from neurodyn.circuit.spice.scope import Scope
from neurodyn.core.expressions.sums import Sum

_OTHER_ANALYSES = ("ac", "dc", "op", "noise", "tf", "sp")
_KEYWORD = re.compile(
    r"(?i)(?<![\w(,])(?:(at|val|td|rise|fall|cross|from|to)(?:\s*=|\s)|(when|targ)\s)(?![^(){}]*[)}])"
)
_SAME = {"integral": "integ", "derivative": "deriv"}
_WAYS = {"rise": 1, "fall": -1, "cross": 0}


def _sum(text: str, scope: Scope) -> Sum:
    return scope.sum(re.sub(r"(?i)\bpar\s*\(", "(", text.strip()))


def _moment(condition: str, options: dict[str, str], scope: Scope) -> Moment:
    if "at" in options:
        return Moment(at=scope.number(options.pop("at")))
    left, _, right = condition.partition("=")
    if not (right := right or options.pop("val", "")):
        raise ValueError("needs AT=time, or a signal with the value that it crosses")
    way = next((key for key in _WAYS if key in options), "cross")
    typed = options.pop(way, "1")
    if (count := LAST if typed.lower() == "last" else scope.number(typed)) % 1 or count == 0:
        raise ValueError(f"needs a whole number or LAST for {way.upper()}")
    after = max(scope.number(options.pop(key, "0")) for key in ("td", "from"))
    before = scope.number(options.pop("to")) if "to" in options else math.inf
    gap = _sum(left, scope) - _sum(right, scope)
    return Moment(None, gap, _WAYS[way], int(count), after, before)


def _formula(text: str, scope: Scope, earlier: list[str]) -> Sum:
    """Earlier measures stand in it as voltages do in a law."""

    def probe(word: re.Match[str]) -> str:
        return f"v({word[0]})" if word[0].lower() in earlier else word[0]

    if re.search(r"(?i)\b[vi]\s*\(", text):
        raise ValueError("reads a signal in a PARAM; use FIND")
    return _sum(re.sub(r"(?<![\w.])[^\W\d][\w.]*", probe, text), scope)


def _measure(text: str, scope: Scope, earlier: list[str]) -> Measure:
    if not (head := re.fullmatch(r"(?i)(?:tran\s+)?(\S+)\s+([a-z_]+)\s*=?\s*(.+)", text)):
        raise ValueError("needs a name and what to measure")
    name, kind = head[1].lower(), _SAME.get(head[2].lower(), head[2].lower())
    if name in earlier:
        raise ValueError("has the name of an earlier one")
    if kind == "param":
        return Measure(name, kind, _formula(head[3], scope, earlier))
    first, *rest = _KEYWORD.split(head[3])
    clauses: list[tuple[str, dict[str, str]]] = [(first, {})]
    for key, clause, value in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if clause:
            clauses.append((value, {}))
        else:
            clauses[-1][1][key.lower()] = value.strip()
    options = clauses[0][1]
    if kind in OVER_SPANS and len(clauses) == 1:
        end = scope.number(options.pop("to")) if "to" in options else math.inf
        begin = max(scope.number(options.pop(key, "0")) for key in ("td", "from"))
        measure = Measure(name, kind, _sum(first, scope), (Moment(begin), Moment(end)))
    elif kind in ("find", "deriv") and len(clauses) <= 2:
        measure = Measure(name, kind, _sum(first, scope), (_moment(*clauses[-1], scope),))
    elif (kind, len(clauses)) in (("when", 1), ("trig", 2)):
        measure = Measure(name, kind, Sum(), tuple(_moment(*own, scope) for own in clauses))
    else:
        raise ValueError(f"is not a form of {kind.upper()} that is supported")
    if unused := [key for _, own in clauses for key in own]:
        raise ValueError(f"has {unused[0].upper()}, which does not belong there")
    return measure


def read_measures(
    cards: list[Card], scope: Scope, parts: list[Part], notes: list[str]
) -> list[Measure]:
    known = {node for part in parts for node in part.nodes}
    known |= {expressions.current_in(p.name) for p in parts if p.kind in (VOLTAGE, INDUCTOR)}
    measures: list[Measure] = []
    for card in cards:
        text, trial = card.text[len(card.name) :].strip(), replace(scope.shared, sensed={})
        try:
            if text.lower().startswith(tuple(f"{own} " for own in _OTHER_ANALYSES)):
                raise ValueError("is not for a transient")
            own = _measure(text, replace(scope, shared=trial), [one.name for one in measures])
            if own.kind != "param" and (unknown := sorted(set(own.reads) - known)):
                raise ValueError(f"reads {unknown[0]}, which is no node, source or coil")
        except ValueError as error:
            notes.append(f"The .meas on line {card.line} is left out, as it {error}.")
        else:
            measures.append(own)
            scope.shared.sensed |= trial.sensed
    return measures
