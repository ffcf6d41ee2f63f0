"""Find the walls of a rule. Those at zero are left to `smallness`, as floats resolve them."""

from dataclasses import dataclass, replace

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.blocks import to_sparse
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.rules import Rule
from neurodyn.core.signals import breakpoints_between
from neurodyn.core.systems.real import PYTHON_READINGS, RealSystem
from neurodyn.solvers.smallness import FLOORS, ROUNDED, grades_of
from neurodyn.solvers.walls.gaps import NO_WALLS, Walls

MOST_STATES = 200
MOST_SCANNED = 24  # states, up to which walls are sought that no factor of the equations shows
_FACTORS = ("linear", "product", "square", "quotient")
_FIRST_PROBES, _PROBES = 5, 32
_MOST_TESTED = 2_000_000  # probes times walls times states
_SCAN = np.geomspace(1.03e-3, 1.03e9, 73)  # in sizes
_CELLS, _MOST_CELLS = 32, 100  # into which an interval is divided, and that are kept
_BESIDE = 1e-4  # the gap at which a wall's pull is measured
_PARALLEL = 1 - 1e-12
_ROUNDING, _TRICKLE = 1e-14, 1e-4  # the gap that a feed keeps open


@dataclass(frozen=True, eq=False)
class _Probed:
    """A rule at a few states and times. With a delay, the states have their taps after them."""

    rule: Rule
    is_flow: bool
    times: Array
    states: Array

    def first(self, count: int) -> "_Probed":
        """Those at which most states move, as a pulse may be all that moves them."""
        own = np.argsort(-np.sum(np.abs(self.motion(self.states)) > 0, axis=1), kind="stable")
        return self.only(own[:count])

    def only(self, chosen: Array | slice) -> "_Probed":
        return replace(self, times=self.times[chosen], states=self.states[chosen])

    def motion(self, rows: Array) -> Array:
        """At states [..., probe, state], each at its probe's time."""
        flat = rows.reshape(-1, rows.shape[-1])
        values = self.rule(np.resize(self.times, len(flat)), flat).reshape(rows.shape)
        return values if self.is_flow else values - rows


def _scanned(probed: _Probed, places: Array, size: Array) -> Array:
    """The normals of levels at which a state stands still at most probes, by repeated subdivision."""
    grids = np.outer(size[places], _SCAN)
    grids, places = np.vstack([grids, -grids]), np.tile(places, 2)
    while len(places):
        own = places[:, None, None, None] == np.arange(probed.rule.size)
        moves = np.where(
            own, probed.motion(np.where(own, grids[..., None, None], probed.states)), 0
        )
        before, after = (moves := moves.sum(axis=-1))[:, :-1], moves[:, 1:]
        changes = (before * after <= 0) & (after != 0)
        which, cell = (k[:_MOST_CELLS] for k in np.nonzero(changes.mean(axis=-1) > 0.5))
        places, low, high = places[which], grids[which, cell], grids[which, cell + 1]
        if len(places) and np.all(np.abs(high / low - 1) < 1e-9):
            probe = changes[which, cell].argmax(axis=1)
            before, after = before[which, cell, probe], after[which, cell, probe]
            levels = low + (high - low) * before / (before - after)
            return np.asarray(np.eye(probed.rule.size)[places] / levels[:, None])
        grids = np.linspace(low, high, _CELLS + 1, axis=1)
    return np.zeros((0, probed.rule.size))


def written_planes(rule: Rule) -> Array:
    """The normals of the planes on which a factor such as 1 − x − y vanishes, the widest first."""
    if not isinstance(rule, Form):
        return np.zeros((0, rule.size))
    drive, m = rule.drive, len(rule.drive)
    widths = rule.size, m, len(rule.inputs)
    on_x, *others = (
        to_sparse(b, (m, width)) for b, width in zip(drive.blocks, widths, strict=True)
    )
    own = np.isin(rule.activations, _FACTORS) & (drive.offset != 0) & (abs(on_x).sum(axis=1) > 0)
    own &= sum(abs(block).sum(axis=1) for block in others) == 0
    normals = np.unique(-on_x[np.flatnonzero(own)].toarray() / drive.offset[own, None], axis=0)
    return np.asarray(normals[np.argsort(-np.count_nonzero(normals, axis=1), kind="stable")])


def _candidates(probed: _Probed, allowed: Array, box: Array, reach: Array) -> Array:
    """In order of preference. Shares that add up to 1 have that plane first, and others have it last."""
    found, total = [written_planes(probed.rule)], 1.0 * allowed[None]
    if np.count_nonzero(allowed) <= MOST_SCANNED:
        found.append(_scanned(probed, np.flatnonzero(allowed), reach))
    are_shares = np.allclose(total[:, : len(box)] @ box, 1, 0, 1e-12)
    return np.vstack([total, *found] if are_shares else [*found, total])


def _tested(probed: _Probed, normals: Array) -> tuple[Array, Array, Array]:
    """Which of the planes are walls, which are fed, and which a run may leave again."""
    touched, heights = normals[:, None] != 0, (normals @ probed.states.T)[..., None]
    rows = np.multiply.outer(1 - _BESIDE * np.arange(-1, 2), probed.states / heights)
    rates = np.where(touched, probed.motion(np.where(touched, rows, probed.states)), 0)
    beyond, on, inside = -np.einsum("skpi,ki->skp", rates, normals)
    known = np.isfinite(on + inside)
    on, pulls = np.where(known, on, 0), np.where(known, inside - on, np.nan) / _BESIDE
    strongest = np.fmax.reduce(np.abs(pulls), axis=1)
    bent = np.fmax.reduce(np.abs(beyond + inside - 2 * on), axis=1) > 0.1 * _BESIDE * strongest
    most = np.fmax.reduce(pulls, axis=1)
    may_repel = (most > 0) | (most - np.fmin.reduce(pulls, axis=1) > 1e-6 * strongest)
    leaks = np.abs(on).max(axis=1) / strongest
    is_steady = np.abs(np.sign(on).sum(axis=1)) == known.sum(axis=1)  # as rounding would not be
    return ~bent & (leaks < _TRICKLE), is_steady | (leaks > _ROUNDING), may_repel


def _distinct(normals: Array) -> Array:
    """The first of those that are equal but for rounding."""
    gaps = np.abs(normals[:, None] - normals).max(axis=2, initial=0)
    same = gaps <= 1e-7 * np.abs(normals).max(axis=1, initial=0)
    return np.asarray(normals[~np.tril(same, -1).any(axis=1)])


def _cosines(normals: Array) -> Array:
    units = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    return np.asarray(units @ units.T)


def _in_reach(normals: Array, box: Array) -> Array:
    """False for those that lie behind a parallel one, seen from every state of the box."""
    low, high = np.sort(normals[..., None] * box, axis=2).sum(axis=1).T
    lengths = np.linalg.norm(normals, axis=1)
    further = (lengths[:, None] < lengths) & (high <= 1)
    nearer = (lengths[:, None] > lengths) & (low >= 1)
    return np.asarray(~np.any((_cosines(normals) > _PARALLEL) & (further | nearer), axis=1))


def _times(system: RealSystem, until: float) -> Array:
    """One between each two breakpoints, and as many more as a Python rule may need to show an event."""
    if not until or not (system.inputs or (system.is_flow and not system.form)):
        return np.zeros(1)
    edges = np.union1d(breakpoints_between(system.inputs, 0.0, until), system.edges)
    generator = np.random.default_rng(0)
    between = generator.permutation(edges[:-1] + 0.382 * np.diff(edges))[:PYTHON_READINGS]
    spread = np.arange(PYTHON_READINGS) + generator.random(PYTHON_READINGS)
    return np.append(between, until * spread / PYTHON_READINGS)


def _probed(system: RealSystem, box: Array, size: Array, times: Array) -> _Probed:
    """Within a size of the box. Each state keeps the sign that the box gives it, if any."""
    generator, count = np.random.default_rng(0), max(_PROBES, len(times))
    low, high = box[:, 0] - size, box[:, 1] + size
    ranges = np.column_stack([low * (box[:, 0] < 0), high * (box[:, 1] > 0)])
    ranges = np.where(box.any(axis=1, keepdims=True), ranges, np.column_stack([low, high]))
    taps = system.tapped
    ranges = np.vstack([ranges, ranges[taps.sources]]) if taps else ranges
    return _Probed(
        (taps.rule if taps else system.dynamics).forgiving(),
        system.is_flow,
        generator.permutation(np.resize(times, count)),
        generator.uniform(ranges[:, 0], ranges[:, 1], (count, len(ranges))),
    )


def _planes(system: RealSystem, probed: _Probed, box: Array, size: Array) -> Walls:
    n = system.size
    allowed = np.arange(probed.rule.size) < len(system.given_names)
    allowed[:n] &= True if system.noise is None else system.noise == 0
    allowed[system.circle.places] &= system.is_flow
    reach = size + np.abs(box).max(axis=1)
    with np.errstate(all="ignore"):
        first = probed.first(_FIRST_PROBES)
        normals = _candidates(first, allowed, box, reach)
        # The floor under a gap is too coarse for a state whose size is far less than its level.
        coarse = np.abs(normals[:, :n]) @ size < 1e-3 * np.abs(normals[:, :n]) @ reach
        normals = normals[~coarse & ~normals[:, ~allowed].any(axis=1)]
        if not len(normals := _distinct(normals[_tested(first, normals)[0]])):
            return NO_WALLS
        holds, fed, may_repel = _tested(probed.only(slice(_MOST_TESTED // normals.size)), normals)
    normals, fed = normals[holds & may_repel, :n], fed[holds & may_repel]
    kept = _in_reach(normals, box) | fed.any()
    # Each wall moves its own states, so two that share one must not meet.
    clashes = (np.abs(normals) @ np.abs(normals).T > 0) & (np.abs(_cosines(normals)) < _PARALLEL)
    for k in range(len(kept)):
        kept[k] &= not np.any(clashes[k, :k] & kept[:k])
    sides = np.where(normals[kept] @ box.mean(axis=1) > 1 + 1e-9, -1.0, 1.0)
    return Walls(normals[kept], fed[kept], sides=sides)


def walls_of(system: RealSystem, box: Array, size: Array, until: float = 0.0) -> Walls:
    """Those that runs from the box can meet, and that hold until that time of the inputs."""
    rule = system.dynamics
    if rule.is_network or rule.is_linear or not rule.is_explicit or system.size > MOST_STATES:
        return NO_WALLS
    probed = _probed(system, box, size, _times(system, until))
    walls = _planes(system, probed, box, size)
    if system.is_flow:
        return walls
    typical = np.where(box[:, 1] > 0, 0.37, -0.37) * size
    is_rounded = grades_of(rule, probed.times[:1], typical, size) == ROUNDED
    return replace(walls, floors=FLOORS[ROUNDED] * size * is_rounded) if is_rounded.any() else walls


def walls_from(system: RealSystem, starts: Array, until: float) -> Walls:
    """The same for runs from these starts, where no scales are known yet."""
    size = np.abs(starts).max(axis=0)
    size = np.where(size == 0, size.max(initial=0) or 1.0, size)
    size = size if system.bounds is None else np.ptp(system.bounds, axis=1) / 2
    box = np.column_stack([starts.min(axis=0), starts.max(axis=0)])
    return walls_of(system, box, size, float(system.input_time(until)))
