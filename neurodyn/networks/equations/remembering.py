"""A map's delays, as hidden states that hand its past along."""

from dataclasses import replace

import numpy as np

from neurodyn.core.errors import InputError
from neurodyn.core.forms.affine import linear, stacked
from neurodyn.core.forms.blocks import picks
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.taps import Taps
from neurodyn.core.systems.real import Map

MOST_REMEMBERED = 10_000  # hidden states


def remembering(system: Map, taps: Taps) -> Map:
    """`system` takes the past to be the present, and `taps` say what it is."""
    if len(broken := taps.delays[taps.delays % 1 != 0]):
        raise InputError("equations", f"delays a map by {broken[0]:g} steps; use a whole number.")
    n, longest = system.size, np.zeros(system.size)
    np.maximum.at(longest, taps.sources, taps.delays)
    if longest.sum() > MOST_REMEMBERED:
        raise InputError(
            "equations", f"remembers over {MOST_REMEMBERED:,} past values; shorten the delays."
        )
    kept = [(i, ago) for i in range(n) for ago in range(1, int(longest[i]) + 1)]
    place = {pair: k for k, pair in enumerate([*((i, 0) for i in range(n)), *kept])}
    sources, size = np.array([i for i, _ in kept]), len(place)
    read = [place[i, int(ago)] for i, ago in zip(taps.sources, taps.delays, strict=True)]
    x, form = linear(on_x=picks([*range(n), *read], size)), taps.rule
    assert isinstance(form, Form)
    handed_on = linear(on_x=picks([place[i, ago - 1] for i, ago in kept], size))
    rate = stacked(form.rate.mixed(picks(range(n), form.size)).substituted(x=x), handed_on)
    names = [*system.names, *(f"{system.names[i]} past {ago}" for i, ago in kept)]
    return system.replace(
        rule=replace(form, drive=form.drive.substituted(x=x), rate=rate, is_network=False),
        names=names,
        hidden=len(kept),
        hidden_start=picks(sources, n),
        bounds=None
        if system.bounds is None
        else np.vstack([system.bounds, system.bounds[sources]]),
        start=None if system.start is None else np.append(system.start, system.start[sources]),
        noise=None if system.noise is None else np.pad(system.noise, (0, len(kept))),
        angles=[
            name
            for name, i in zip(names, [*range(n), *sources], strict=True)
            if names[i] in system.angles
        ],
    )
