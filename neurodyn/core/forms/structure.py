"""Which states of a form act on which."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from neurodyn.core.checks import Array
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.blocks import entries_of, to_sparse
from neurodyn.core.forms.form import Form


def _feeds(form: Form, readout: Affine | None = None) -> sparse.csr_array:
    """Entry (i, j) is true if j acts on i. The states come first, and then the units."""
    n, m = len(form.rate), len(form.drive)
    rows = [
        [to_sparse(affine.on_x, (len(affine), n)), to_sparse(affine.on_a, (len(affine), m))]
        for affine in (form.rate, form.drive, readout)
        if affine is not None
    ]
    rows[1][1] = form.feeds
    return sparse.block_array(rows, format="csr") != 0


def components(form: Form, with_readout: bool = False) -> Array:
    """A number for each state, unit and then read-out, shared by those that are connected."""
    feeds = _feeds(form, form.readout if with_readout else None)
    feeds.resize(feeds.shape[0], feeds.shape[0])
    return np.asarray(connected_components(feeds, directed=False)[1])


def felt_units(form: Form) -> Array:
    """Which units act on some state, directly or through other units."""
    n, m = len(form.rate), len(form.drive)
    felt = np.ones(n) @ abs(to_sparse(form.rate.on_a, (n, m))) > 0
    for _ in range(form.depth - 1):
        felt |= felt @ form.feeds > 0
    return np.asarray(felt)


def passive_states(form: Form, is_map: bool) -> Array:
    """Which states only lag behind the others: they leak, and nothing that matters feels them."""
    n, feeds = len(form.rate), _feeds(form).astype(float)
    own = to_sparse(form.rate.on_x, (n, n)).diagonal()
    leaks = np.append(np.abs(own) < 1 if is_map else own < 0, np.ones(len(form.drive), bool))
    feeds = feeds - sparse.diags_array(feeds.diagonal())
    passive = np.zeros(len(leaks), dtype=bool)
    while not np.array_equal(grown := leaks & (~passive @ feeds == 0), passive):
        passive = grown
    return np.asarray(passive[:n])


def is_reciprocal(form: Form) -> bool:
    """Whether it is Hopfield's network: a neuron on each leaking state, and symmetric weights.

    As a flow it then has an energy, and so no chaos.
    """
    gains, leaks, weights = form.drive.on_x, form.rate.on_x, form.rate.on_a
    if not form.is_network or form.inputs or form.depth > 1 or len(form.drive) != form.size:
        return False
    if gains is None or leaks is None or weights is None:
        return False
    (units, read, factors), leaking = entries_of(gains), entries_of(leaks)
    return bool(
        np.array_equal(units, read)
        and np.all(factors > 0)
        and np.array_equal(leaking[0], leaking[1])
        and abs(weights - weights.T).max() <= 1e-12 * abs(weights).max()
    )
