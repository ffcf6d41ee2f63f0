"""A form whose entries are Chebyshev series in some parameters, each of which runs from 0 to 1.

Building a model anew at every step of a branch would take far longer than the step.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from numpy.polynomial import chebyshev

from neurodyn.core.checks import Array
from neurodyn.core.forms.compiled_form import Compiled
from neurodyn.core.forms.form import Form
from neurodyn.kernels.flows.form import PackedAffine

ANYWHERE = 0.4871  # in a range, and so at no special value
# Numbers of nodes, with the share of an entry that the last terms may have. A circuit's entries are
# differences of far larger numbers, so their rounding never falls to the first of those.
_TRIES = ((4, 1e-11), (16, 1e-11), (48, 1e-7), (144, 1e-7))
_MOST_NODES = 800

FormAt = Callable[[Array], Form | None]


class Rough(Exception):
    """The forms are of one kind, but some entry jumps or has a corner."""


@dataclass(frozen=True, eq=False)
class Series:
    """`terms` has an axis for each parameter, and a last one for the entries at `places`."""

    form: Form
    places: Array  # among the form's coefficients; all others are zero
    terms: Array

    def entries(self, s: Array) -> Array:
        terms = self.terms
        for share in s:
            powers = np.cos(np.arange(len(terms)) * np.arccos(2 * share - 1 + 0j)).real
            terms = (powers @ terms.reshape(len(terms), -1)).reshape(terms.shape[1:])
        return terms

    def with_entries(self, entries: Array) -> Form:
        coefficients = np.zeros(self._length)
        coefficients[self.places] = entries
        return self.form.with_coefficients(coefficients)

    @cached_property
    def error(self) -> float:
        """Of an entry, as a share of it. It is rounding, for a series in one parameter."""
        sizes = np.abs(self.terms).sum(axis=0)
        return 1e-14 + 3 * float((np.abs(self.terms[-2:]) / (sizes + 1e-4 * sizes.max())).max())

    @cached_property
    def _length(self) -> int:
        return len(self.form.coefficients())

    @cached_property
    def _numbered(self) -> tuple[Compiled, list[list[Array]]]:
        """The form as the kernels take it, and which entry stands in each place there, from 1."""
        compiled = self.with_entries(np.arange(1.0, len(self.places) + 1)).compiled
        both = compiled.packed.drive, compiled.packed.rate
        return compiled, [[p.astype(int) for p in (r.offset, r.dense, r.values)] for r in both]

    def at(self, s: Array) -> Compiled:
        (compiled, (drive, rate)), entries = self._numbered, np.append(0.0, self.entries(s))

        def filled(rows: PackedAffine, numbers: list[Array]) -> PackedAffine:
            offset, dense, values = (entries[own] for own in numbers)
            return PackedAffine(offset, dense, rows.first, rows.pointers, rows.columns, values)

        packed = compiled.packed
        packed = packed._replace(drive=filled(packed.drive, drive), rate=filled(packed.rate, rate))
        return Compiled(packed, compiled.n, compiled.quotients)

    def holding(self, axis: int, share: float) -> "Series":
        terms = chebyshev.chebval(2 * share - 1, np.moveaxis(self.terms, axis, 0))
        return replace(self, terms=np.asarray(terms))


def _kind(form: Form) -> object:
    return form.activations, form.size, np.asarray(form.partners, dtype=float).tobytes()


def _through(form_at: FormAt, nodes: list[Array]) -> Series | None:
    """The series through a grid of Chebyshev nodes. None if the forms there differ in kind."""
    first, rows = None, []
    for s in product(*nodes):
        form = form_at((np.array(s) + 1) / 2)
        if not form or _kind(form) != _kind(first := first or form):
            return None
        coefficients = form.coefficients()
        rows.append((own := np.flatnonzero(coefficients), coefficients[own]))
    assert first
    places = np.unique(np.concatenate([own for own, _ in rows]))
    terms = np.zeros((len(rows), len(places)))
    for row, (own, values) in zip(terms, rows, strict=True):
        row[places.searchsorted(own)] = values
    terms = terms.reshape(*map(len, nodes), -1)
    for axis, own in enumerate(nodes):
        inverse = np.linalg.inv(chebyshev.chebvander(own, len(own) - 1))
        terms = np.moveaxis(np.tensordot(inverse, terms, (1, axis)), 0, axis)
    return Series(first, places, terms)


def _along(form_at: FormAt, axis: int, count: int) -> Series | None:
    """A series in one parameter, with the others held."""
    for length, share in _TRIES:
        nodes = [np.array([2 * ANYWHERE - 1])] * count
        nodes[axis] = chebyshev.chebpts1(length)
        if not (series := _through(form_at, nodes)):
            return None
        terms = np.abs(series.terms.reshape(length, -1))
        size = terms.sum(axis=0)
        if np.all(terms[-2:] <= share * (size + 1e-4 * size.max(initial=0))):
            return series
    raise Rough


def _fits(series: Series, form_at: FormAt, states: Array, looks: int) -> bool:
    """Whether the series holds at the corners too, which lie beyond its nodes, and at some other places."""
    count = series.terms.ndim - 1
    others = np.outer(np.arange(looks) + 0.5, [1 / max(looks, 1), 0.618][:count]) % 1
    for corner in np.array([*product((0.0, 1.0), repeat=count), *others]):
        if not (form := form_at(corner)) or form.size != series.form.size:
            return False
        exact = np.nan_to_num(form(0.0, states))
        fitted = np.nan_to_num(series.at(corner).rates(states, np.zeros(0)))
        if np.any(np.abs(fitted - exact) > 1e-6 * np.abs(exact).max(axis=0) + 1e-300):
            return False
    return True


def series_of(form_at: FormAt, count: int, states: Array, looks: int) -> Series | None:
    """In `count` parameters, if one fits. It is tried at some `states`, in so many `looks`."""
    lines = []
    for axis in range(count):
        if not (series := _along(form_at, axis, count)):
            return None
        terms = np.abs(series.terms.reshape(series.terms.shape[axis], -1))
        shares = (terms / (terms.sum(axis=0) + 1e-4 * terms.max())).max(axis=1)
        lines.append(
            2 + int(np.flatnonzero(shares > 1e-12 + 10 * shares[-2:].max()).max(initial=0))
        )
    if count > 1:
        nodes = list(map(chebyshev.chebpts1, lines))
        series = _through(form_at, nodes) if np.prod(lines) <= _MOST_NODES else None
    return series if series and _fits(series, form_at, states, looks) else None
