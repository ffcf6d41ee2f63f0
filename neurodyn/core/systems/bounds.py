"""The box that a network's own equations keep it in."""

from contextlib import suppress

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.blocks import Block, apply, to_dense
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.structure import components
from neurodyn.core.systems.real import RealSystem

_MOST_SWINGING = 300  # states
ENDLESS = 1e100  # stands for infinity, which a zero weight would turn into NaN


def random_states(
    system: RealSystem, box: Array, count: int, generator: np.random.Generator
) -> Array:
    """Within a box of all states. The inner nodes of a circuit follow the others, since most
    combinations of them would put volts across a junction."""
    return system.completed(random_starts(box[: system.free], count, generator))


def random_starts(box: Array, count: int, generator: np.random.Generator) -> Array:
    return generator.uniform(box[:, 0], box[:, 1], (count, len(box)))


def no_bounds() -> InputError:
    return InputError(
        "bounds", "cannot be derived from this rule; give the [low, high] that starts lie in."
    )


def _product_range(block: Block, low: Array, high: Array) -> tuple[Array, Array]:
    if block is None:
        return np.zeros(1), np.zeros(1)
    plus, minus = (abs(block) + block) / 2, (block - abs(block)) / 2
    return apply(plus, low) + apply(minus, high), apply(plus, high) + apply(minus, low)


def affine_range(affine: Affine, x: Array, a: Array, u: Array) -> Array:
    """The (low, high) rows of an affine map, given such rows for x, a and u."""
    low = high = affine.offset
    for block, box in ((affine.on_x, x), (affine.on_a, a), (affine.on_u, u)):
        below, above = _product_range(block, box[:, 0], box[:, 1])
        low, high = low + below, high + above
    return np.asarray(np.clip(np.column_stack([low, high]), -ENDLESS, ENDLESS))


def _unit_range(form: Form, x: Array, u: Array) -> Array:
    a = np.zeros((len(form.drive), 2))
    with np.errstate(all="ignore"):
        for _ in range(form.depth):
            low, high = affine_range(form.drive, x, a, u).T
            # Every activation is monotone on either side of zero.
            values = form.values(np.array([low, high, np.clip(0, low, high)]))
            a = np.column_stack([values.min(axis=0), values.max(axis=0)]).clip(-ENDLESS, ENDLESS)
    return a


def leak_of(system: RealSystem, form: Form) -> Array:
    """A, or A − I for a map: its diagonal alone if that is all there is."""
    block = form.rate.on_x
    if block is None or block.ndim == 1:
        return np.asarray((0 if block is None else block) - np.full(system.size, system.neutral))
    return to_dense(block) - system.neutral * np.eye(system.size)


def resting_state(system: RealSystem, form: Form) -> Affine:
    """The state at which the leak balances given a and u."""
    leak = leak_of(system, form)
    rate = Affine(form.rate.offset, None, form.rate.on_a, form.rate.on_u)
    if leak.ndim == 1:
        return rate.scaled(np.divide(-1, leak, out=np.full(len(leak), ENDLESS), where=leak != 0))
    inverse = -np.linalg.pinv(leak)
    blocks = (None if block is None else inverse @ to_dense(block) for block in rate.blocks)
    return Affine(inverse @ rate.offset, *blocks)


def _with_passing_swings(system: RealSystem, form: Form, box: Array, u: Array) -> Array:
    """Widened for a state that moves far more than it rests, as one behind a coupling capacitor does."""
    leak, n = leak_of(system, form), system.size
    if leak.ndim == 1 or not system.is_flow or n > _MOST_SWINGING:
        return box
    widths = np.ptp(np.vstack([_unit_range(form, 0 * box + [-ENDLESS, ENDLESS], u), u]), axis=1) / 2
    feeds = [to_dense(form.rate.on_a, (n, len(form.drive))), to_dense(form.rate.on_u, (n, len(u)))]
    pushes = np.hstack(feeds) * np.where(widths < ENDLESS**0.5, widths, 0)
    swings, rates = np.zeros(n), np.abs(leak.diagonal())
    for rate in np.geomspace(rates[rates > 0].min(), rates.max(), 5) if rates.any() else ():
        # Along the real axis, a resonance does not count as an endless swing.
        with suppress(np.linalg.LinAlgError):
            swings = np.maximum(
                swings, np.abs(np.linalg.solve(rate * np.eye(n) - leak, pushes)).sum(axis=1)
            )
    is_narrow = np.ptp(box, axis=1) < 0.2 * swings
    return np.asarray(box + np.outer(2 * swings * is_narrow, [-1, 1]))


def own_box(system: RealSystem, form: Form) -> tuple[Array, Array, Array]:
    """The derived bounds, which of their sides no trajectory passes, and which states have a scale."""
    rest = resting_state(system, form)
    u = np.array([source.extremes for source in form.inputs]).reshape(-1, 2)
    box = np.tile([-ENDLESS, ENDLESS], (system.size, 1))
    bounded = np.zeros_like(box, dtype=bool)
    for _ in range(8):
        box = np.where(bounded, box, affine_range(rest, box, _unit_range(form, box, u), u))
        before, bounded = bounded, np.abs(box) < ENDLESS**0.5
        if bounded.all() or np.array_equal(before, bounded):
            break
    box = _with_passing_swings(system, form, box, u)
    flat = bounded.all(axis=1) & (box[:, 1] - box[:, 0] <= 1e-13 * np.abs(box).max(axis=1))
    if bounded.all() and not flat.any():
        return box, bounded, ~flat
    reach = apply(form.drive.magnitudes().on_x, np.ones(system.size))
    kinks = np.abs(form.drive.offset) / np.where(reach > 0, reach, np.inf)
    pushes = np.abs(rest.offset) + apply(rest.magnitudes().on_u, np.abs(u).max(axis=1))
    mentioned = np.column_stack([np.abs(box), pushes])
    mentioned = np.where(mentioned < ENDLESS**0.5, mentioned, 0).max(axis=1)
    part = components(form)
    largest = np.zeros(len(part))
    np.maximum.at(largest, part, np.append(mentioned, kinks))
    largest = largest[part[: system.size]]
    typical = np.where(largest > 0, largest, 1.0)[:, None] * [-1, 1]
    return np.where(bounded, box, 3 * typical) + flat[:, None] * typical, bounded, largest > 0


def derived_bounds(system: RealSystem) -> Array | None:
    """A box around everything that the network can settle to.

    With bounded activations and a diagonal leak, no trajectory leaves it. A side that stays
    unbounded is put at three times the largest value that its part of the network mentions.
    """
    if system.bounds is not None or not (form := system.network):
        return None if system.bounds is None else np.asarray(system.bounds)
    return own_box(system, form)[0]
