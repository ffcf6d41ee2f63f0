"""Find every equilibrium in a box by interval subdivision, with Krawczyk's operator as the proof.

Boxes here are (middle, radius).
"""

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.intervals import ROUNDING, Enclosure, Interval, IntervalForm, affine, ball
from neurodyn.core.resources import progress

MOST_STATES, MOST_UNITS = 10, 200
MOST_BOXES = 3_000_000
_MOST_WORK = 30_000_000  # boxes times states times units, for equations that are no network
_AT_ONCE = 200_000  # boxes times units
_FINEST, _FINEST_UNKNOWN = (
    1e-8,
    1e-4,
)  # in scales: the latter for a box with a pole or an edge in it
_HUGE = 1e30

_SINGULAR = (
    "within the bounds a divisor may be zero, or a logarithm or root reach the edge of its domain; "
    "bounds that leave that out may allow a proof."
)
_DEGENERATE = (
    "some boxes could not be decided, as at a bifurcation, a kink or a line of equilibria."
)
_TOO_MANY = "a proof would take too many boxes; narrower bounds may allow one."


def _over(equations: IntervalForm, x: Interval) -> Enclosure:
    radius = x[1] + 1e-15 * np.abs(x[0])
    return equations.enclosure((x[0] - radius, x[0] + radius))


def _blame(equations: IntervalForm, x: Interval, over: Enclosure, scale: Array) -> Array:
    """How much of the doubt about the rates in each box is owed to each state's width.

    A state on which every unit is saturated has next to none, however wide it is. The doubt about
    each unit is passed back to what it reads, in proportion to their widths.
    """
    n, rate = len(scale), np.abs(equations.rate)
    widths = (over.a[1] - over.a[0]).clip(0, _HUGE) / 2
    sizes = rate[:, :n] @ scale + 1e-100
    if not equations.form.is_network:  # which need have no leak to measure its rates against
        sizes = sizes + np.median(widths[:, n:], axis=0) @ rate[:, n:].T
    doubt = widths * (rate / sizes[:, None]).sum(axis=0)
    doubt[:, :n] = 0.1 * x[1] / scale + doubt[:, :n] * (not equations.form.is_network)
    for _, units, read, partners in reversed(equations.groups):
        own, weights = doubt[:, n + units], np.abs(equations.drive[np.ix_(units, read)])
        if partners is not None:  # a product's width is shared as the factors' relative widths are
            drive = _relative_width(over.z[0][:, units], over.z[1][:, units])
            other = _relative_width(over.a[0][:, partners], over.a[1][:, partners])
            np.add.at(doubt.T, partners, (own * other / (drive + other)).T)
            own = own * drive / (drive + other)
        doubt[:, read] += own / (widths[:, read] @ weights.T + 1e-300) @ weights * widths[:, read]
    return np.asarray(np.minimum(np.nan_to_num(doubt[:, :n]), _HUGE) + 1e-300)


def _relative_width(low: Array, high: Array) -> Array:
    low, high = low.clip(-_HUGE, _HUGE), high.clip(-_HUGE, _HUGE)
    return np.asarray((high - low) / (np.maximum(-low, high) + 1e-300) + 1e-16)


def _krawczyk(equations: IntervalForm, x: Interval) -> Interval:
    """A box that holds every root in x. If it lies inside x, then x has exactly one."""
    jacobian, width = equations.jacobian(_over(equations, x))
    g, doubt = ball(equations.rates(_over(equations, (x[0], 0 * x[1]))))
    known = np.isfinite((jacobian + width).sum(axis=(1, 2)) + (g + doubt).sum(axis=1))
    eye, terms = np.eye(x[0].shape[1]), np.abs(jacobian) + width
    scaled = np.where(
        known[:, None, None], jacobian / (terms.sum(axis=2, keepdims=True) + 1e-300), 0
    )
    regular = (np.abs(np.linalg.det(scaled)) > 1e-60) & (np.linalg.slogdet(jacobian)[0] != 0)
    inverse = np.linalg.inv(np.where(regular[:, None, None], jacobian, eye))
    shift = np.einsum("kij,kj->ki", inverse, g)
    slack = (
        np.abs(eye - inverse @ jacobian)
        + np.abs(inverse) @ (width + ROUNDING * terms)
        + ROUNDING * eye
    )
    radius = np.einsum("kij,kj->ki", slack, x[1]) + np.einsum(
        "kij,kj->ki", np.abs(inverse), doubt + ROUNDING * np.abs(g)
    )
    radius = radius * (1 + ROUNDING) + ROUNDING * (np.abs(x[0]) + np.abs(shift))
    known &= np.isfinite((radius + shift).sum(axis=1))
    return np.where(known[:, None], x[0] - shift, x[0]), np.where(known[:, None], radius, np.inf)


def _meet(x: Interval, y: Interval) -> Interval:
    """The intersections that are not empty."""
    low, high = np.fmax(x[0] - x[1], y[0] - y[1]), np.fmin(x[0] + x[1], y[0] + y[1])
    slip = 1e-15 * (np.abs(low) + np.abs(high))
    kept = np.all(low <= high + slip, axis=1)
    return ((low + high) / 2)[kept], (np.abs(high - low) / 2 + slip)[kept]


def chosen(x: Interval, rows: Array | slice) -> Interval:
    return x[0][rows], x[1][rows]


def supports(form: Form | None) -> bool:
    return bool(
        form and form.size <= MOST_STATES and len(form.drive) <= MOST_UNITS and not form.jumps
    )


def contracted(equations: IntervalForm, x: Interval) -> Interval:
    """The parts of the boxes that may hold a root. A state with a leak can be solved for."""
    leak = equations.rate.diagonal()
    others, leaks = equations.rate * (1 - np.eye(*equations.rate.shape)), leak != 0
    for _ in range(2 * leaks.any()):
        factors = np.divide(-1, leak, out=np.zeros(len(leak)), where=leaks)
        solved = affine(
            others * factors[:, None], _over(equations, x).a, equations.form.rate.offset * factors
        )
        low, high = np.maximum(solved[0], x[0] - 2 * x[1]), np.minimum(solved[1], x[0] + 2 * x[1])
        middle, radius = ball((low, high))
        x = _meet(x, (np.where(leaks, middle, x[0]), np.where(leaks, radius, np.inf)))
    low, high = equations.rates(over := _over(equations, x))
    return chosen(x, ~(np.any((low > 0) | (high < 0), axis=1) | over.outside))


def bisected(x: Interval, blame: Array) -> Interval:
    """Each box as two, which overlap by their rounding, across the state that is most to blame."""
    middle, radius = x
    half = radius / 2 * (np.argmax(blame, axis=1)[:, None] == np.arange(middle.shape[1]))
    radius = radius - half * (1 - 1e-12) + 1e-15 * np.abs(middle)
    return np.vstack([middle - half, middle + half]), np.tile(radius, (2, 1))


@np.errstate(all="ignore")
def subdivide(form: Form, neutral: float, box: Array, size: Array) -> tuple[Array, Array, str]:
    """Points close to distinct, proven roots; the middles of any boxes that stayed undecided; and why
    those did, if there are any.

    `neutral` is 1 for a map's fixed points. Boxes are split down to a small share of each state's
    `size`.
    """
    equations, n, units = IntervalForm(form, neutral), form.size, max(len(form.drive), 10)
    reach, most, at_once = np.ptp(box, axis=1) / 2, MOST_BOXES * 10 // units, _AT_ONCE // units
    most = most if form.is_network else min(most, _MOST_WORK // (n * units))
    scale = np.minimum(reach, size + 1e-4 * np.abs(box).max(axis=1))
    stack = [(box.mean(axis=1)[None], reach[None] * (1 + 1e-9))]
    roots, doubtful, seen, singular = [], [np.zeros((0, n))], 0, False
    while stack and seen < most and sum(map(len, doubtful)) < 10_000:
        progress.get()("Subdividing", seen / most)
        x = stack.pop()
        if len(x[0]) > at_once:
            stack.append(chosen(x, slice(at_once, None)))
            x = chosen(x, slice(at_once))
        seen += len(x[0])
        x = contracted(equations, x)
        # A root on the face between two boxes is interior to neither, so the test is on a wider one.
        wide = x[0], 1.2 * x[1] + 1e-10 * scale
        k = _krawczyk(equations, wide)
        proven = np.all(np.abs(k[0] - wide[0]) + k[1] < 0.95 * wide[1], axis=1)
        roots.append(chosen(k, proven))
        x = _meet(chosen(x, ~proven), chosen(k, ~proven))
        over = _over(equations, x)
        unknown = over.at_edge | ~np.isfinite(over.a[1] - over.a[0]).all(axis=1)
        splits = x[1] >= np.where(unknown, _FINEST_UNKNOWN, _FINEST)[:, None] * scale
        tiny = ~splits.any(axis=1)
        doubtful.append(x[0][tiny])
        singular |= bool(np.any(tiny & unknown))
        if not tiny.all():
            stack.append(
                bisected(chosen(x, ~tiny), (_blame(equations, x, over, reach) * splits)[~tiny])
            )
    x = np.vstack([root[0] for root in roots]), np.vstack([root[1] for root in roots])
    for _ in range(60):
        if np.all(x[1] < 1e-11 * scale):
            break
        x = _meet(x, _krawczyk(equations, x))
    left = np.vstack([*doubtful, *(middle[:200] for middle, _ in stack)])
    why = _SINGULAR if singular else _DEGENERATE if any(map(len, doubtful)) else _TOO_MANY
    return x[0], left, why if len(left) else ""
