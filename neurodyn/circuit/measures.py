"""What a .meas card asks of a run: values at moments, times between them, and figures over spans."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.expressions.sums import Sum, units_within
from neurodyn.core.forms.form import Form

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

OVER_SPANS = ("max", "min", "pp", "avg", "rms", "integ", "max_at", "min_at")
LAST = -1


@dataclass(frozen=True, eq=False)
class Moment:
    """The time `at`, or else that of a `gap`'s crossing of zero: rising for a `way` of 1, falling for −1."""

    at: float | None = None
    gap: Sum | None = None
    way: int = 0
    count: int = 1
    after: float = 0.0
    before: float = math.inf


@dataclass(frozen=True, eq=False)
class Measure:
    """`kind` is find, deriv, when, trig, param, or one of OVER_SPANS, whose two moments are its span.

    A param's `value` is made of earlier measures, and any other's of signals.
    """

    name: str
    kind: str
    value: Sum
    moments: tuple[Moment, ...] = ()

    @property
    def sums(self) -> list[Sum]:
        return [self.value, *(own.gap for own in self.moments if own.gap)]

    @cached_property
    def reads(self) -> list[str]:
        """The signals, or the measures, that it needs."""
        sums = [*self.sums, *(one.argument for one in units_within(self.sums))]
        return sorted({term for own in sums for term in own.terms if isinstance(term, str)})

    @cached_property
    def _reader(self) -> Form:
        from neurodyn.core.expressions.lowering import reader_of

        rule = reader_of(self.sums, [*self.reads, ""]).rule
        assert isinstance(rule, Form)
        return rule

    def columns(self, times: Array, known: Mapping[str, Array]) -> Array:
        """Of its `sums`."""
        rows = np.column_stack([*(known[name] for name in self.reads), times])
        if any(not isinstance(term, str) for own in self.sums for term in own.terms):
            return self._reader.read(times, rows)
        weights = [[own.terms.get(name, 0.0) for name in self.reads] for own in self.sums]
        return np.asarray(
            rows[:, :-1] @ np.transpose(weights) + [own.constant for own in self.sums]
        )


def _curve(times: Array, values: Array) -> "PPoly":
    """A cubic on each step, through those neighbours that bend it least, so that no corner makes it ring."""
    from scipy.interpolate import PPoly

    first, differences = np.arange(len(times) - 1), np.diff(values) / np.diff(times)
    terms, basis = np.zeros((2, 4, len(first)))  # in powers of the time since each step began
    terms[0], terms[1], basis[1], newest = values[:-1], differences, 1, times[1:]
    for order in range(2, min(4, len(times))):
        basis = np.roll(basis, 1, axis=0) - (newest - times[:-1]) * basis
        differences = np.diff(differences) / (times[order:] - times[:-order])
        sizes = np.pad(np.abs(differences), 1, constant_values=np.inf)
        earlier = sizes[first] < sizes[first + 1]
        first = first - earlier
        terms += differences[first] * basis
        newest = times[np.where(earlier, first, first + order)]
    return PPoly(terms[::-1], times)


def _time_of(moment: Moment, times: Array, gap: Array) -> float:
    if moment.at is not None:
        return moment.at if times[0] <= moment.at <= times[-1] * (1 + 1e-12) else math.nan
    known = np.flatnonzero(gap)
    passes = np.flatnonzero(
        np.diff(np.sign(gap[known])) * (moment.way or np.sign(gap[known[1:]])) > 0
    )
    found = []
    for k in known[passes]:
        if moment.after <= times[k + 1] and times[k] <= moment.before:
            near = slice(max(k - 2, 0), k + 4)
            roots = _curve(times[near], gap[near]).roots(extrapolate=False)
            time = min(roots[roots >= times[k]], default=times[k + 1])
            found += [float(time)] * bool(moment.after <= time <= moment.before)
            if len(found) == moment.count:
                break
    return found[-1] if found and moment.count in (len(found), LAST) else math.nan


def _over_span(kind: str, times: Array, values: Array, begin: float, end: float) -> float:
    if not begin < end:
        return math.nan
    if kind in ("avg", "rms", "integ"):
        area = float(_curve(times, values**2 if kind == "rms" else values).integrate(begin, end))
        mean = area / (end - begin)
        return {"integ": area, "avg": mean, "rms": math.sqrt(abs(mean))}[kind]
    curve = _curve(times, values)
    turns = np.concatenate([times, curve.derivative().roots(extrapolate=False)])
    turns = np.sort([begin, *turns[(begin < turns) & (turns < end)], end])
    levels = curve(turns.clip(max=times[-1]))
    if kind == "pp":
        return float(np.ptp(levels))
    best = levels.argmax() if kind.startswith("max") else levels.argmin()
    return float(turns[best] if kind.endswith("_at") else levels[best])


def _value(measure: Measure, times: Array, signals: Mapping[str, Array]) -> float:
    values, *gaps = measure.columns(times, signals).T
    if not np.isfinite([values, *gaps]).all():
        return math.nan
    moments = [_time_of(own, times, gaps.pop(0) if own.gap else times) for own in measure.moments]
    if measure.kind in OVER_SPANS:
        begin, end = (own.at or 0.0 for own in measure.moments)
        return _over_span(
            measure.kind, times, values, begin, times[-1] if end == math.inf else moments[1]
        )
    if measure.kind in ("when", "trig") or math.isnan(moments[0]):
        return float(moments[-1] - moments[0] * (measure.kind == "trig"))
    return float(_curve(times, values)(min(moments[0], times[-1]), int(measure.kind == "deriv")))


def measured(
    measures: Sequence[Measure], times: Array, signals: Mapping[str, Array]
) -> dict[str, float]:
    """By name. One whose moment never comes is NaN."""
    found: dict[str, float] = {}
    with np.errstate(all="ignore"):
        for own in measures:
            if own.kind == "param":
                earlier = {name: np.array([found[name]]) for name in own.reads}
                found[own.name] = float(own.columns(np.zeros(1), earlier)[0, 0])
            else:
                found[own.name] = _value(own, times, signals) if len(times) > 2 else math.nan
    return found
