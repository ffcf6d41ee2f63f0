"""Prove that no branch of equilibria is missing, by interval subdivision over states and parameter.

A box is done when it holds no equilibrium, or when Krawczyk's operator shows that it holds a single
arc of them. Each arc is then looked for among the branches, and followed if it is new. Boxes are
(middle, radius), in the states' own units and with the parameter's share last.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from neurodyn.analysis.continuation.equilibria.branches import Branches
from neurodyn.analysis.continuation.family import Family
from neurodyn.analysis.continuation.series import Series
from neurodyn.analysis.flows import krawczyk
from neurodyn.core.checks import Array
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.intervals import ROUNDING, Enclosure, Interval, IntervalForm, ball
from neurodyn.core.resources import progress
from neurodyn.solvers import newton

MOST_STATES = 6
BLUR = 1e-3  # of the bounds and the range: the radius of a box that is not split any further
WORK = 5e6  # boxes times sides times units
_WIDER = 1.5  # times a box, in which an arc may leave it
_WIDEST = 4.0  # the same for a small box, of which the arc may only clip a corner
_MEETING = 0.05  # the distance from where branches meet, within which they are hard to tell apart
_FEW = 300  # boxes
_FINEST = 1e-6  # the same as BLUR, away from all branches


def _times(matrices: Array, vectors: Array) -> Array:
    return np.asarray(np.einsum("kij,kj->ki", matrices, vectors))


def _shapes(series: Series) -> tuple[Array, Array]:
    """A few functions of the parameter, as columns of terms, and each one's share in every entry."""
    sizes = np.abs(series.terms).sum(axis=0)
    changes = series.terms[1:] / sizes
    changes = changes[
        : 1 + np.flatnonzero(np.abs(changes).max(axis=1) > series.error).max(initial=0)
    ]
    shapes, weights, shares = np.linalg.svd(changes, full_matrices=False)
    kept = weights > 10 * series.error
    shares = (weights[:, None] * shares)[kept]
    shares[np.abs(shares) < series.error] = 0
    # The last shape is the parameter's own share, which no entry uses.
    terms = np.pad(shapes[:, kept], [(1, 0), (0, 1)])
    terms[:2, -1] = 0.5
    return terms, np.pad(shares * sizes, [(0, 1), (0, 0)])


def _lifted(series: Series, shares: Array, neutral: float) -> Form:
    """The form with the shapes as further states, which multiply their entries in product units.

    Those states are at rest, given the `neutral` of the system.
    """
    n, m, r = series.form.size, len(series.form.drive), len(shares)

    def rows(entries: Array) -> Array:
        """Of the drives and then the rates, over [1, x, a]."""
        equations = IntervalForm(series.with_entries(entries))
        offsets = np.append(equations.form.drive.offset, equations.form.rate.offset)
        return np.column_stack([offsets, np.vstack([equations.drive, equations.rate])])

    base, changes = (
        rows(series.terms[0]),
        np.reshape(list(map(rows, shares)), (r, m + n, 1 + n + m)),
    )
    changed, shape = np.nonzero(changes.any(axis=2).T)
    # The units that read the shapes come first, and each product just before the row that it is for.
    own = r + np.arange(m + n) + changed.searchsorted(np.arange(m + n), "right")
    products = r + np.arange(len(changed)) + changed
    order = np.argsort(np.concatenate([np.arange(r), own[:m], products]), kind="stable")
    number = np.argsort(order)  # of the shapes' units, the old ones and the products
    count = len(order)
    table = np.zeros((count + n + r, 1 + n + r + count))
    columns = np.concatenate([np.arange(1 + n), 1 + n + r + number[r : r + m]])
    places = np.append(number[r : r + m], count + np.arange(n))
    table[np.ix_(places, columns)] = base
    table[np.ix_(number[r + m :], columns)] = changes[shape, changed]
    table[places[changed], 1 + n + r + number[r + m :]] = 1
    table[np.arange(r), 1 + n + np.arange(r)] = 1
    table[count + n + np.arange(r), 1 + n + np.arange(r)] = neutral
    old = np.full(m, -1) if series.form.partners is None else series.form.partners
    partners = np.concatenate([np.full(r, -1), np.where(old < 0, -1, number[r + old]), shape])
    kinds = np.array(["linear"] * r + [*series.form.activations] + ["product"] * len(changed))
    drive, rate = (
        Affine(part[:, 0], part[:, 1 : 1 + n + r], part[:, 1 + n + r :])
        for part in (table[:count], table[count:])
    )
    return Form(drive, tuple(kinds[order]), rate, partners=partners[order], is_network=False)


class _Shapes:
    """Columns of Chebyshev terms. Each has its extremes at the ends of an interval, or where it turns."""

    def __init__(self, terms: Array) -> None:
        self.terms, self._slip = terms, 1e-12 * np.abs(terms).sum(axis=0)
        slopes = (chebyshev.chebtrim(chebyshev.chebder(own), 1e-13) for own in terms.T)
        roots = np.concatenate([np.zeros(0), *map(chebyshev.chebroots, slopes)])
        self._turns = roots.real[(np.abs(roots.imag) < 1e-3) & (np.abs(roots.real) < 4)]
        self._at_turns = self._at(self._turns)

    def _at(self, t: Array) -> Array:
        return np.asarray(chebyshev.chebvander(t, len(self.terms) - 1) @ self.terms)

    def over(self, box: Interval) -> Interval:
        """Their middles and radii, over the last side of each box."""
        first, last = (2 * (box[0][:, -1] + way * box[1][:, -1]) - 1 for way in (-1, 1))
        low, high = np.sort([self._at(first), self._at(last)], axis=0)
        for turn, values in zip(self._turns, self._at_turns, strict=True):
            inside = (first < turn) & (turn < last)
            low[inside], high[inside] = (
                np.minimum(low[inside], values),
                np.maximum(high[inside], values),
            )
        return (low + high) / 2, (high - low) / 2 + self._slip


@dataclass(frozen=True, eq=False)
class _Equations:
    """The rule over boxes of states and parameter."""

    form: IntervalForm
    shapes: _Shapes
    slopes: _Shapes  # theirs
    n: int

    def _with_shapes(self, box: Interval) -> Interval:
        middle, radius = self.shapes.over(box)
        return np.hstack([box[0][:, :-1], middle]), np.hstack([box[1][:, :-1], radius])

    def _over(self, box: Interval) -> Enclosure:
        middle, radius = self._with_shapes(box)
        radius = radius + 1e-15 * np.abs(middle)
        return self.form.enclosure((middle - radius, middle + radius))

    def contracted(self, box: Interval, scale: Array) -> Interval:
        """The parts of the boxes that may hold a root. None is left too thin for an arc to be shown in it."""
        middle, radius = krawczyk.contracted(self.form, self._with_shapes(box))
        middle, radius = (part[:, [*range(self.n), -1]] for part in (middle, radius))
        return middle, np.maximum(radius, _FINEST / 10 * scale)

    def has_kinks(self, box: Interval) -> Array:
        found = np.zeros(len(box[0]), dtype=bool)
        if not self.form.form.is_smooth:
            low, high = self._over(box).z
            for kind, units, _, _ in self.form.groups:
                for kink in kind.kinks:
                    found |= np.any((low[:, units] <= kink) & (kink <= high[:, units]), axis=1)
        return found

    def at(self, rows: Array) -> Interval:
        low, high = self.form.rates(self._over((rows, 0 * rows)))
        return ball((low[:, : self.n], high[:, : self.n]))

    def jacobian(self, box: Interval) -> Interval:
        """[box, rate, state or parameter]."""
        n, (middle, radius) = self.n, self.form.jacobian(self._over(box))
        slope, doubt = (p[:, :, None] for p in self.slopes.over(box))
        by_shape, width = middle[:, :n, n:], radius[:, :n, n:]
        widths = (np.abs(by_shape) + width) @ doubt + width @ np.abs(slope)
        return (
            np.concatenate([middle[:, :n, :n], by_shape @ slope], axis=2),
            np.concatenate([radius[:, :n, :n], widths], axis=2),
        )


@dataclass(frozen=True, eq=False)
class _Operator:
    """Krawczyk's, for each box and in its radii. The coordinate in which the curve moves fastest is free.

    Every root has the other coordinates within `slack`·|its coordinates| + `slip` of `shift`.
    """

    solved: Array  # [box, k, coordinate]: picks out the k-th of those
    shift: Array
    slack: Array
    slip: Array  # infinite where nothing is known
    steps: Array  # [box, coordinate, rate]: the step onto the curve, from the rates
    blame: Array  # of each side, for the doubt

    def reach(self, widening: Array) -> Array:
        """How far out roots can lie, as a share of a box that is so much wider in the solved coordinates."""
        spans = 1 + (widening - 1) * self.solved.sum(axis=1)
        return np.asarray((np.abs(self.shift) + _times(self.slack, spans) + self.slip) / widening)


def _operator(equations: _Equations, box: Interval, widening: Array | float) -> _Operator:
    """It holds in a box so many times as wide."""
    (middle, radius), n = box, equations.n
    slopes, widths = (p * radius[:, None] for p in equations.jacobian((middle, widening * radius)))
    values, doubts = equations.at(middle)
    known = np.isfinite((slopes + widths).sum(axis=(1, 2)) + (values + doubts).sum(axis=1))
    sizes = (np.abs(slopes) + widths).sum(axis=2, keepdims=True) + 1e-300
    slopes, widths = (np.where(known[:, None, None], p / sizes, 0) for p in (slopes, widths))
    others = np.array([np.delete(np.arange(n + 1), k) for k in range(n + 1)])
    minors = np.abs(np.linalg.det(slopes[:, :, others].transpose(0, 2, 1, 3)))
    free, known = minors.argmax(axis=1), known & (minors.max(axis=1) > 1e-100)
    square = np.take_along_axis(slopes, others[free][:, None], axis=2)
    inverse = np.linalg.inv(np.where(known[:, None, None], square, np.eye(n)))
    solved = np.eye(n + 1)[others[free]]
    slip = _times(np.abs(inverse), doubts / sizes[:, :, 0] + ROUNDING)
    return _Operator(
        solved,
        shift=np.where(known[:, None], -_times(inverse, values / sizes[:, :, 0]), 0),
        slack=np.abs(inverse @ slopes - solved) + np.abs(inverse) @ (widths + ROUNDING),
        slip=np.where(known[:, None], slip, np.inf),
        steps=radius[:, :, None] * (solved.mT @ inverse) / sizes.mT,
        blame=(widths + 0.1 * np.abs(slopes)).sum(axis=1),
    )


def _widening(box: Interval, scale: Array) -> Array:
    return np.where(np.all(box[1] <= BLUR * scale, axis=1, keepdims=True), _WIDEST, _WIDER)


def _are_promising(box: Interval, operator: _Operator, scale: Array) -> Array:
    """Whether a single arc could be shown if the slack were no larger in the wider box."""
    return np.asarray(np.all(operator.reach(_widening(box, scale)) < 1, axis=1))


def _single_arcs(equations: _Equations, box: Interval, scale: Array) -> tuple[Array, Array]:
    """Which boxes lie in a wider one with just one arc, and where those arcs cross their middle planes."""
    if not len(box[0]):
        return np.zeros(0, dtype=bool), box[0]
    widening = _widening(box, scale)
    wide = _operator(equations, box, widening)
    single = np.all(wide.reach(widening) < 0.99, axis=1)
    return single, _onto_arcs(equations, box[0][single], wide.steps[single], scale)


def _narrowed(box: Interval, operator: _Operator) -> tuple[Array, Interval]:
    """Which boxes may hold a root, and the part of each that may."""
    reach = operator.slack.sum(axis=2) + operator.slip
    low, high = np.maximum(operator.shift - reach, -1), np.minimum(operator.shift + reach, 1)
    shift, cut = (_times(operator.solved.mT, p) for p in ((low + high) / 2, 1 - (high - low) / 2))
    return np.all(low <= high, axis=1), (box[0] + shift * box[1], (1 - cut + ROUNDING) * box[1])


def _onto_arcs(equations: _Equations, rows: Array, steps: Array, scale: Array) -> Array:
    """The operator has shown that this iteration contracts."""
    for _ in range(30 * bool(len(rows))):
        rows = rows - (step := _times(steps, equations.at(rows)[0]))
        if np.abs(step / scale).max() < 1e-5:
            break
    return rows


def _split(box: Interval, blame: Array, scale: Array) -> Interval:
    """A few boxes are split more than once, since a round costs much the same for hundreds."""
    blame = blame / (blame.max(axis=1, keepdims=True) + 1e-300)
    for _ in range(4):
        shares = box[1] / scale
        splits = (shares > BLUR) | (shares.max(axis=1, keepdims=True) <= BLUR)
        choice = (blame + 0.3 * shares / shares.max(axis=1, keepdims=True)) * splits
        box, chosen = krawczyk.bisected(box, choice), choice == choice.max(axis=1, keepdims=True)
        blame = np.tile(np.where(chosen, blame / 2, blame), (2, 1))
        if len(blame) > _FEW:
            break
    return box


def supports(plain: Family) -> bool:
    form = plain.series and plain.series.form
    return bool(form and form.size <= MOST_STATES and krawczyk.supports(form)) and (
        plain.system.is_flow or not plain.system.circle
    )


def _all_followed(branches: Branches, points: Array) -> bool:
    """Follow the arcs through these points that are on no branch yet."""
    while len(points := points[~branches.is_known(points)] if len(points) else points):
        branches.add(points[len(points) // 2])
        if branches.lost or not branches.is_known(points[[len(points) // 2]])[0]:
            return False
    return True


def _are_excused(branches: Branches, points: Array, at_kinks: Array) -> Array:
    """Beside a branch, where that meets another or a kink, no box can be shown to hold a single arc.

    Nor can one at the very end of the range, whose arc may cross it outside.
    """
    if not len(points):
        return np.zeros(0, dtype=bool)
    branches.note_ends()
    at_end = np.abs(points[:, -1] - 0.5) > 0.5 - 3 * BLUR
    excused = at_end | at_kinks | branches.by_meetings(points, _MEETING)
    excused[excused] = branches.distances(points[excused]) < 3 * BLUR
    return np.asarray(excused)


def prove(branches: Branches, plain: Family, work: float = WORK) -> bool:
    """Whether all equilibria within the bounds are on branches, once those found here are followed.

    `plain` is the family without its delays.
    """
    assert plain.series
    shapes, shares = _shapes(plain.series)
    form, n = _lifted(plain.series, shares, plain.system.neutral), plain.system.size
    equations = _Equations(
        IntervalForm(form, plain.system.neutral),
        _Shapes(shapes),
        _Shapes(chebyshev.chebder(shapes, scl=2)),
        n,
    )
    scale = np.append(plain.scale * (1.1 if plain.system.network else 1 + 1e-9), 0.5)
    box, spent = (np.append(plain.centre, 0.5)[None], scale[None]), 0

    def points(rows: Array) -> Array:
        return np.column_stack([branches.family.scaled(rows[:, :-1]), rows[:, -1]])

    # A branch that others split off from is best followed first, and mostly passes the middle.
    first = newton.polish(plain.solver(0.0).system, plain.centre, plain.scale)
    if first is not None and np.all(np.abs(first - plain.centre) < plain.scale):
        branches.add_states([first], 0.0)
    while len((box := equations.contracted(box, scale))[0]):
        progress.get()("Subdividing", spent / work)
        spent += len(box[0]) * (n + 1) * max(len(form.drive), 5)
        if spent > work or (box[1] / scale).max(axis=1).min() < _FINEST:
            return False
        operator = _operator(equations, box, 1.0)
        left, narrowed = _narrowed(box, operator)
        tried = np.flatnonzero(left & _are_promising(box, operator, scale))
        single, arcs = _single_arcs(equations, krawczyk.chosen(box, tried), scale)
        in_range = np.abs(arcs[:, -1] - 0.5) <= 0.5
        left[tried[single][in_range]] = False
        if not _all_followed(branches, points(arcs[in_range])):
            return False
        tiny = left & np.all(narrowed[1] <= BLUR * scale, axis=1)
        places = narrowed[0][tiny]
        at_kinks = equations.has_kinks((places, 0 * places + 3 * BLUR * scale))
        left[tiny] = ~_are_excused(branches, points(places), at_kinks)
        blame = operator.blame * narrowed[1] / box[1]
        box = _split(krawczyk.chosen(narrowed, left), blame[left], scale)
    return branches.is_finished
