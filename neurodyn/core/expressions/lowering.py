"""Sums to the state-space form."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from operator import mul

import numpy as np
from scipy import sparse

from neurodyn.core.expressions.cancellation import without_cancellation
from neurodyn.core.expressions.sums import Past, Sum, Term, Unit, layer_of, of, total, units_within
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.blocks import compact, to_sparse
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS
from neurodyn.core.forms.taps import Taps
from neurodyn.core.signals import Clock, Signal


def _affine(rows: Sequence[Sum], column: Mapping[Term, int], widths: Sequence[int]) -> Affine:
    """`column` places each term among the states, units and inputs, which have these `widths`."""
    lengths = [len(row.terms) for row in rows]
    terms = chain.from_iterable(row.terms for row in rows)
    places = np.fromiter(map(column.__getitem__, terms), int, sum(lengths))
    factors = np.fromiter(chain.from_iterable(row.terms.values() for row in rows), float)
    owners, blocks, first = np.repeat(np.arange(len(rows)), lengths), [], 0
    for width in widths:
        own = (first <= places) & (places < first + width)
        entries = factors[own], (owners[own], places[own] - first)
        blocks.append(compact(sparse.csr_array(entries, (len(rows), width))) if own.any() else None)
        first += width
    offset = np.array([row.constant for row in rows], dtype=float)
    if not (np.isfinite(offset).all() and np.isfinite(factors).all()):
        raise ValueError("is too large")
    return Affine(offset, *blocks)


def _form(
    rows: Sequence[Sum], units: Sequence[Unit], inputs: Sequence[Signal], states: Mapping[Term, int]
) -> Form:
    n = 1 + max(states.values())
    others: list[Term] = [*units, *inputs]
    column = dict(states) | {term: k for k, term in enumerate(others, n)}
    widths = n, len(units), len(inputs)
    partners = [column[one.partner] - n if one.partner else -1 for one in units]
    return Form(
        _affine([one.argument for one in units], column, widths),
        tuple(one.activation for one in units),
        _affine(rows, column, widths),
        tuple(inputs),
        partners=np.array(partners) if max(partners, default=-1) >= 0 else None,
        origins=tuple(one.origin for one in units),
        is_network=False,
    )


def _is_network(form: Form, is_flow: bool) -> bool:
    """Whether each state only leaks, beside what neurons and inputs feed it."""
    leak = np.zeros(form.size) if form.rate.on_x is None else form.rate.on_x
    return bool(
        leak.ndim == 1
        and np.all(leak < 0 if is_flow else np.abs(leak) < 1)
        and set(form.activations) <= set(NEURON_ACTIVATIONS)
        and form.partners is None
        and not any(isinstance(source, Clock) for source in form.inputs)
        and not (form.drive.on_x is None and form.activations)
    )


def _variables(rows: Sequence[Sum], units: Sequence[Unit]) -> tuple[list[Past], list[Signal]]:
    used: dict[Term, float] = {}
    for row in (*rows, *(one.argument for one in units)):
        used |= row.terms
    inputs = [term for term in used if isinstance(term, Signal)]
    return sorted(term for term in used if isinstance(term, Past)), inputs


def lowered(rates: Sequence[Sum], states: Sequence[str], is_flow: bool) -> tuple[Form, Taps | None]:
    """The form that takes each past to be the present, and the taps if there are any."""
    units = units_within(rates := without_cancellation(rates))
    pasts, inputs = _variables(rates, units)
    place: dict[Term, int] = {name: i for i, name in enumerate(states)}
    form = _form(rates, units, inputs, place | {past: place[past.state] for past in pasts})
    leaks_late = bool(pasts) and any(
        isinstance(term, Past) for rate in rates for term in rate.terms
    )
    form = replace(form, is_network=_is_network(form, is_flow) and not leaks_late)
    if not pasts:
        return form, None
    tapped = place | {past: k for k, past in enumerate(pasts, len(states))}
    rule = _form([*rates, *[Sum()] * len(pasts)], units, inputs, tapped)
    rule = replace(rule, is_network=form.is_network)
    sources, delays = [place[past.state] for past in pasts], [past.delay for past in pasts]
    return form, Taps(rule, np.array(sources), np.array(delays))


def reader_of(signals: Sequence[Sum], states: Sequence[str]) -> Taps:
    """A form whose read-out is these signals. It has units of its own, which no solver pays for."""
    units = units_within(signals := without_cancellation(signals))
    pasts, inputs = _variables(signals, units)
    variables: list[Term] = [*states, *pasts]
    place = {term: i for i, term in enumerate(variables)}
    form = _form(signals, units, inputs, place)
    rule = replace(form, rate=Affine(np.zeros(len(place))), readout=form.rate)
    sources = np.array([place[past.state] for past in pasts], dtype=int)
    return Taps(rule, sources, np.array([past.delay for past in pasts]))


def table_of(rows: Sequence[Sum], variables: Sequence[str]) -> Form:
    """A form that only reads these sums, from rows of the variables."""
    form = _form(rows, units_within(rows), (), {name: i for i, name in enumerate(variables)})
    return replace(form, rate=Affine(np.zeros(len(variables))), readout=form.rate)


def raised(form: Form, states: Sequence[Sum]) -> list[Sum]:
    """The form's rates as sums again, with these sums in the place of its states."""
    units: list[Unit] = []
    outputs: list[Sum] = []
    variables = states, outputs, list(map(of, form.inputs))

    def sums(affine: Affine) -> Iterator[Sum]:
        """Each is made only when it is asked for, as it may use the units before it."""
        parts = [[Sum(offset)] for offset in affine.offset.tolist()]
        blocks = [
            to_sparse(block, (len(affine), width))
            for block, width in zip(affine.blocks, widths, strict=True)
        ]
        for k, own in enumerate(parts):
            for block, values in zip(blocks, variables, strict=True):
                row = slice(*block.indptr[k : k + 2])
                own += map(mul, map(values.__getitem__, block.indices[row]), block.data[row])
            yield total(own)

    widths = form.size, len(form.drive), len(form.inputs)
    for k, drive in enumerate(sums(form.drive)):
        partner = None if form.partners is None or form.partners[k] < 0 else units[form.partners[k]]
        origin = form.origins[k] if form.origins else ""
        units.append(Unit(form.activations[k], drive, partner, origin, layer_of(drive, partner)))
        outputs.append(of(units[-1]))
    return list(sums(form.rate))
