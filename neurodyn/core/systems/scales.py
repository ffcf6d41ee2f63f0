"""The sizes and time constants of a system, so that no default depends on its units."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from neurodyn.core.checks import Array
from neurodyn.core.forms.blocks import entries_of, to_dense, to_sparse
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.structure import felt_units
from neurodyn.core.systems.bounds import (
    ENDLESS,
    leak_of,
    no_bounds,
    own_box,
    random_states,
    resting_state,
)
from neurodyn.core.systems.real import RealSystem

_BEND = 8.0  # the drive that takes a sigmoid from one level to the other

_MOST_EIGENVALUES = 2000  # states of a sparse leak, beyond which its spectrum is only bounded


@dataclass(frozen=True, eq=False)
class Scales:
    """`bounds` is where starts lie. A state's `size` and `centre` come from the dynamics."""

    bounds: Array  # one (low, high) row per state
    size: Array
    slow: float  # the longest time constant; in steps for a map
    fast: float
    origin: Array | None = None  # the centre, if that is not the middle of the bounds
    open_sides: Array | None = None  # which of the bounds are a guess, if any are
    turning: Array | None = None  # the places of the states that a whole turn of an angle changes

    @cached_property
    def middle(self) -> Array:
        return np.asarray(self.bounds.mean(axis=1))

    @cached_property
    def reach(self) -> Array:
        """Half the width of the bounds."""
        return np.asarray(np.ptp(self.bounds, axis=1) / 2)

    @property
    def centre(self) -> Array:
        return self.middle if self.origin is None else self.origin

    def offset(self, x: Array) -> Array:
        """From the centre, which an angle is never far from."""
        offset = np.asarray(x - self.centre)
        if self.turning is not None:
            offset[..., self.turning] = 0
        return offset

    def at(self, x: Array) -> Array:
        """What differences in each state are measured against, near x."""
        return np.asarray(self.size + np.abs(self.offset(x)))

    def extended(self, bounds: Array, size: Array, centre: Array) -> "Scales":
        """With further states after these."""
        return replace(
            self,
            bounds=np.vstack([self.bounds, bounds]),
            size=np.append(self.size, size),
            origin=np.append(self.centre, centre),
        )


def _bend_widths(form: Form, resting: list[Array], u: Array) -> Array:
    """How much of each unit's drive its shape takes up; infinite if it has none that matters.

    A lone kink has no width of its own, so its distance from the `resting` states stands in.
    """
    widths = np.where(form.where(lambda kind: kind.bends), _BEND, np.inf)
    if (lone := form.where(lambda kind: len(kind.kinks) == 1)).any():
        widths[lone] = np.inf
        for x in resting:
            z, a = form.units(x, u)
            terms = form.drive.magnitudes()(np.abs(x), np.abs(a), np.abs(u))
            clear = lone & (np.abs(z) > 1e-12 * terms)
            widths[clear] = np.minimum(widths, np.abs(z))[clear]
    return np.where(felt_units(form), widths, np.inf)


def _passed_back(system: RealSystem, form: Form, size: Array) -> Array:
    """A state that no bend reads takes the size at which it would move another by that one's own."""
    n, m = system.size, len(form.drive)
    straight = sparse.diags_array(1.0 * form.where(lambda kind: not kind.bends))
    out_of, into = to_sparse(form.rate.on_a, (n, m)), to_sparse(form.drive.on_x, (m, n))
    leak = to_sparse(form.rate.on_x, (n, n)) - system.neutral * sparse.eye_array(n)
    rows, columns, values = entries_of(leak + out_of @ straight @ into)
    ratios = np.abs(leak.diagonal()[rows] / values)
    ratios[ratios == 0] = np.inf  # an integrator has no balance to be moved
    while True:
        passed = np.full(n, np.inf)
        np.minimum.at(passed, columns, size[rows] * ratios)
        if not (fresh := np.isinf(size) & np.isfinite(passed)).any():
            return size
        size = np.where(fresh, passed, size)


def bend_scales(system: RealSystem) -> tuple[Array, Array]:
    """Each state's centre, and the change in it that sweeps a bend; infinite if there is none.

    The centre is at the sharpest bend that reads this state alone, or else where it would rest.
    """
    form = system.form
    assert form
    rest, u = resting_state(system, form), form.inputs_at(0.0)
    with np.errstate(all="ignore"):
        # With every unit silent, and then with the units as that leaves them.
        resting = [rest(np.zeros(system.size), np.zeros(len(form.drive)), u)]
        resting[0] = np.where(np.abs(resting[0]) < ENDLESS**0.5, resting[0], 0.0)
        moved = rest(resting[0], form.units(resting[0], u)[1], u)
        resting.append(np.where(np.abs(moved) < ENDLESS**0.5, moved, resting[0]))
        units, states, gains = entries_of(form.drive.on_x)
        sizes = _bend_widths(form, resting, u)[units] / np.abs(gains)
        z = form.units(resting[0], u)[0]
    size, centre = np.full(system.size, np.inf), resting[0].copy()
    np.minimum.at(size, states, sizes)
    alone = (np.bincount(units)[units] == 1) & (sizes == size[states]) & np.isfinite(sizes)
    centre[states[alone]] -= (z[units] / gains)[alone]
    if np.isinf(size).any() and np.isfinite(size).any():
        size = _passed_back(system, form, size)
    return centre, size


def _rates(eigenvalues: Array, noise: float = 0.0) -> tuple[float, float]:
    sizes = np.abs(eigenvalues)
    sizes = sizes[sizes > max(1e-14 * sizes.max(), noise)]
    return (float(sizes.min()), float(sizes.max())) if len(sizes) else (np.nan, np.nan)


def _rates_of_leak(system: RealSystem, form: Form) -> tuple[float, float]:
    block = form.rate.on_x
    if block is None or isinstance(block, np.ndarray) or system.size <= _MOST_EIGENVALUES:
        leak = leak_of(system, form)
        return _rates(leak if leak.ndim == 1 else np.linalg.eigvals(leak))
    slowest, fastest = _rates(block.diagonal() - system.neutral)
    if system.is_flow:  # the Elmore delay bounds the slowest time constant of an RC network
        with warnings.catch_warnings(action="ignore"):
            delay = np.abs(spsolve(sparse.csc_array(block), np.ones(system.size))).max()
        slowest = np.fmin(slowest, 1 / delay)
    return slowest, fastest


def _rates_of_jacobians(system: RealSystem, points: Array, size: Array) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        points = system.dynamics.typical(points)
        jacobians = [to_dense(system.jacobian(0.0, x, size)) for x in points]
    spectra = [np.linalg.eigvals(j) - system.neutral for j in jacobians if np.isfinite(j).all()]
    # A map's rates are what is left of its eigenvalues after 1, to the accuracy of differences.
    rates = [_rates(spectrum, 1e-8 * system.neutral) for spectrum in spectra]
    known = np.array([r for r in rates if not np.isnan(r[0])] or [(1.0, 1.0)])
    return np.median(known[:, 0]), known[:, 1].max()


def time_constants(system: RealSystem, points: Array, size: Array) -> tuple[float, float]:
    """The slowest and fastest: of the leak if there is one, else of the Jacobian at `points`."""
    slowest, fastest = (
        _rates_of_leak(system, system.network) if system.network else (np.nan, np.nan)
    )
    if np.isnan(slowest):
        slowest, fastest = _rates_of_jacobians(system, points, size)
    return 1 / slowest if system.is_flow else max(1 / slowest, 1.0), 1 / fastest


def _given_box(bounds: Array | None, starts: Array | None) -> Array | None:
    if bounds is not None or starts is None:
        return bounds
    reach = np.abs(starts).max(axis=0)
    return np.outer(np.where(reach > 0, reach, reach.max() or 1.0), [-1, 1])


def scales_of(
    system: RealSystem, bounds: Array | None = None, starts: Array | None = None
) -> Scales:
    """Scales for work inside `bounds`, or else inside the model's own box.

    Those of a network depend on neither `bounds` nor `starts`, unless it has no scale at all. Those
    of any other rule are a first guess from them.
    """
    own, bounded, form = system.bounds, np.ones((system.size, 2), bool), system.network
    if form and own is None:
        own, bounded, has_scale = own_box(system, form)
        size = np.ptp(own, axis=1) / 2
        if not has_scale.all() and (given := _given_box(bounds, starts)) is not None:
            size = np.where(has_scale, size, np.ptp(given, axis=1) / 2)
    else:
        if (own := _given_box(bounds, starts) if own is None else own) is None:
            raise no_bounds()
        size = np.min([np.ptp(box, axis=1) / 2 for box in (own, bounds) if box is not None], axis=0)
    box, centre, turning = own if bounds is None else bounds, None, None
    if system.circle:
        turning = np.flatnonzero(system.circle.moved)
        size[turning] = np.pi
    if form:
        centre, bends = bend_scales(system)
        centre = centre.clip(*np.where(bounded, own, [-np.inf, np.inf]).T)
        size = np.minimum(size, bends).clip(1e-8 * np.abs(centre))
    points = random_states(system, box, 15, np.random.default_rng(0))
    guessed = ~bounded if bounds is None and not bounded.all() else None
    return Scales(box, size, *time_constants(system, points, size), centre, guessed, turning)
