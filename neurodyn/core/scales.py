"""The sizes and time constants of a system, so that no default depends on its units."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.form import Affine, Block, Form, apply, to_dense
from neurodyn.core.systems import Map, RealSystem

_ENDLESS = 1e100  # stands for infinity, which a zero weight would turn into NaN


@dataclass(frozen=True, eq=False)
class Scales:
    bounds: Array  # one (low, high) row per state
    size: Array
    slow: float  # the longest time constant; in steps for a map
    fast: float

    @property
    def centre(self) -> Array:
        return np.asarray(self.bounds.mean(axis=1))

    def at(self, x: Array) -> Array:
        """What differences in each state are measured against, near x."""
        return np.asarray(self.size + np.abs(x - self.centre))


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
    return np.asarray(np.clip(np.column_stack([low, high]), -_ENDLESS, _ENDLESS))


def _unit_range(form: Form, x: Array, u: Array) -> Array:
    a = np.zeros((len(form.drive), 2))
    with np.errstate(all="ignore"):
        for _ in range(form.depth):
            low, high = affine_range(form.drive, x, a, u).T
            # Every activation is monotone on either side of zero.
            values = form.each("value", np.array([low, high, np.clip(0, low, high)]))
            a = np.column_stack([values.min(axis=0), values.max(axis=0)]).clip(-_ENDLESS, _ENDLESS)
    return a


def _leak(system: RealSystem, form: Form) -> Array:
    """A, or A − I for a map: its diagonal alone if that is all there is."""
    block = form.rate.on_x
    if block is None or block.ndim == 1:
        return np.asarray((0 if block is None else block) - np.full(system.size, _is_map(system)))
    return to_dense(block, ()) - _is_map(system) * np.eye(system.size)


def _is_map(system: RealSystem) -> int:
    return int(isinstance(system, Map))


def _resting_state(system: RealSystem, form: Form) -> Affine:
    """The state at which the leak balances given a and u."""
    leak = _leak(system, form)
    rate = Affine(form.rate.offset, None, form.rate.on_a, form.rate.on_u)
    if leak.ndim == 1:
        return rate.scaled(np.divide(-1, leak, out=np.full(len(leak), _ENDLESS), where=leak != 0))
    inverse = -np.linalg.pinv(leak)
    blocks = (None if b is None else inverse @ to_dense(b, ()) for b in (rate.on_a, rate.on_u))
    return Affine(inverse @ rate.offset, None, *blocks)


def derived_bounds(system: RealSystem) -> Array | None:
    """A box around everything that the network can settle to.

    With bounded activations and a diagonal leak, no trajectory leaves it. A side that stays
    unbounded is put at three times the largest value that the model itself mentions.
    """
    if system.bounds is not None or not (form := system.form):
        return None if system.bounds is None else np.asarray(system.bounds)
    rest = _resting_state(system, form)
    u = np.array([source.extremes for source in form.inputs]).reshape(-1, 2)
    box = np.tile([-_ENDLESS, _ENDLESS], (system.size, 1))
    bounded = np.zeros_like(box, dtype=bool)
    for _ in range(8):
        box = np.where(bounded, box, affine_range(rest, box, _unit_range(form, box, u), u))
        before, bounded = bounded, np.abs(box) < _ENDLESS**0.5
        if bounded.all() or np.array_equal(before, bounded):
            break
    reach = apply(None if form.drive.on_x is None else abs(form.drive.on_x), np.ones(system.size))
    kinks = np.abs(form.drive.offset) / np.where(reach > 0, reach, np.inf)
    mentioned = np.abs(np.concatenate([box[bounded], rest.offset, kinks]))
    typical = mentioned[mentioned < _ENDLESS**0.5].max(initial=0) or 1.0
    box = np.where(bounded, box, [-3 * typical, 3 * typical])
    flat = box[:, 1] - box[:, 0] <= 1e-9 * np.abs(box).max(axis=1)
    box[flat] += [-typical, typical]
    return box


def _rates(eigenvalues: Array) -> tuple[float, float]:
    sizes = np.abs(eigenvalues)
    sizes = sizes[sizes > 1e-14 * sizes.max()]
    return (float(sizes.min()), float(sizes.max())) if len(sizes) else (np.nan, np.nan)


def time_constants(system: RealSystem, points: Array, size: Array) -> tuple[float, float]:
    """The slowest and fastest: of the leak if there is one, else of the Jacobian at `points`."""
    slowest = fastest = np.nan
    if system.form and system.hidden_start is not None:  # a delay line, whose own modes are quick
        own = np.abs(system.form.rate.on_x.diagonal())
        given = system.size - system.hidden
        slowest, fastest = min(own[:given].min(), given * 5 * own[given] / system.hidden), own.max()
    elif system.form and sparse.issparse(system.form.rate.on_x) and system.size > 2000:
        slowest, fastest = _rates(system.form.rate.on_x.diagonal() - _is_map(system))
        with warnings.catch_warnings(action="ignore"):
            # The Elmore delay, which bounds the slowest time constant of an RC network.
            delay = np.abs(
                spsolve(sparse.csc_array(system.form.rate.on_x), np.ones(system.size))
            ).max()
        slowest = slowest if _is_map(system) else np.fmin(slowest, 1 / delay)
    elif system.form:
        leak = _leak(system, system.form)
        slowest, fastest = _rates(leak if leak.ndim == 1 else np.linalg.eigvals(leak))
    if np.isnan(slowest):
        with np.errstate(all="ignore"):
            jacobians = [to_dense(system.jacobian(0.0, x, size), ()) for x in points]
        spectra = [
            np.linalg.eigvals(j) - _is_map(system) for j in jacobians if np.isfinite(j).all()
        ]
        known = np.array([r for r in map(_rates, spectra) if not np.isnan(r[0])] or [(1.0, 1.0)])
        slowest, fastest = np.median(known[:, 0]), known[:, 1].max()
    return max(1 / slowest, _is_map(system)), 1 / fastest


def scales_of(
    system: RealSystem, bounds: Array | None = None, starts: Array | None = None
) -> Scales:
    """Scales for work inside `bounds`, or else inside the model's own box."""
    own = derived_bounds(system)
    if bounds is None and own is None and starts is not None:
        reach = np.abs(starts).max(axis=0)
        own = np.outer(np.where(reach > 0, reach, reach.max() or 1.0), [-1, 1])
    boxes = [box for box in (bounds, own) if box is not None]
    if not boxes:
        raise InputError("bounds", "cannot be derived from a Python rule; give [low, high].")
    size = np.min([(box[:, 1] - box[:, 0]) / 2 for box in boxes], axis=0)
    points = np.random.default_rng(0).uniform(boxes[0][:, 0], boxes[0][:, 1], (15, system.size))
    return Scales(boxes[0], size, *time_constants(system, points, size))
