"""Find every equilibrium in a box by interval subdivision, with Krawczyk's operator as the proof.

Intervals are (middle, radius). Every result is widened by a bound on its rounding error, which
takes NumPy's activations to be right to 1e-15.
"""

from dataclasses import dataclass

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.forms.form import Form
from neurodyn.core.resources import progress

MOST_BOXES = 3_000_000
_ROUNDING = 1e-14  # covers sums of up to 40 terms
_AT_ONCE = 20_000

Interval = tuple[Array, Array]


def _affine(matrix: Array, x: Interval, offset: Array | float) -> Interval:
    size = (np.abs(x[0]) + x[1]) @ np.abs(matrix).T + np.abs(offset)
    return x[0] @ matrix.T + offset, x[1] @ np.abs(matrix).T + _ROUNDING * size


def _hull(values: Array) -> Interval:
    low, high = values.min(axis=0), values.max(axis=0)
    return (low + high) / 2, (high - low) / 2 + _ROUNDING * (np.abs(low) + np.abs(high) + 0.1)


@dataclass(frozen=True, eq=False)
class _IntervalForm:
    """g(x) = A x + B f(C x + d) + b, where each f rises and is steepest at zero or at an end."""

    form: Form
    a: Array
    b: Array
    c: Array

    def ends(self, x: Interval) -> Array:
        z, spread = _affine(self.c, x, self.form.drive.offset)
        return np.array([z - spread, z + spread, np.clip(0, z - spread, z + spread)])

    def pull(self, x: Interval) -> Interval:
        return _affine(self.b, _hull(self.form.values(self.ends(x)[:2])), self.form.rate.offset)

    def value(self, x: Interval) -> Interval:
        pull = self.pull(x)
        own = _affine(self.a, x, pull[0])
        return own[0], own[1] + pull[1]

    def blame(self, x: Interval, scale: Array) -> Array:
        """How much of the doubt about g in each box is owed to each state's width.

        A state on which every unit is saturated has next to none, however wide it is.
        """
        sizes = np.abs(self.a) @ scale + 1e-100
        spread = _hull(self.form.values(self.ends(x)[:2]))[1]
        doubt = spread * (np.abs(self.b) / sizes[:, None]).sum(axis=0)
        shares = doubt / (x[1] @ np.abs(self.c).T + 1e-300) @ np.abs(self.c)
        return np.asarray(x[1] * (shares + 0.1 / scale))

    def krawczyk(self, x: Interval) -> Interval:
        """A box that holds every root in x. If it lies inside x, then x has exactly one."""
        slope, spread = _hull(self.form.slopes(self.ends(x)))
        jacobian = self.a + (self.b * slope[:, None]) @ self.c
        terms = np.abs(self.a) + (np.abs(self.b) * (slope + spread)[:, None]) @ np.abs(self.c)
        width = (np.abs(self.b) * spread[:, None]) @ np.abs(self.c) + 2 * _ROUNDING * terms
        eye = np.eye(len(self.a))
        regular = (
            np.abs(np.linalg.det(jacobian / (terms.sum(axis=2, keepdims=True) + 1e-300))) > 1e-60
        )
        inverse = np.linalg.inv(np.where(regular[:, None, None], jacobian, eye))
        g, doubt = self.value((x[0], 0 * x[1]))
        shift = np.einsum("kij,kj->ki", inverse, g)
        slack = np.abs(eye - inverse @ jacobian) + np.abs(inverse) @ width + _ROUNDING * eye
        radius = np.einsum("kij,kj->ki", slack, x[1]) + np.einsum(
            "kij,kj->ki", np.abs(inverse), doubt + _ROUNDING * np.abs(g)
        )
        return x[0] - shift, radius * (1 + _ROUNDING) + _ROUNDING * (np.abs(x[0]) + np.abs(shift))


def _meet(x: Interval, y: Interval) -> Interval:
    """The intersections that are not empty."""
    low, high = np.fmax(x[0] - x[1], y[0] - y[1]), np.fmin(x[0] + x[1], y[0] + y[1])
    slip = 1e-15 * (np.abs(low) + np.abs(high))
    kept = np.all(low <= high + slip, axis=1)
    return ((low + high) / 2)[kept], (np.abs(high - low) / 2 + slip)[kept]


def _chosen(x: Interval, rows: Array | slice) -> Interval:
    return x[0][rows], x[1][rows]


def supports(form: Form | None) -> bool:
    monotone = {"tanh", "bipolar", "unipolar", "arctan", "relu", "clip", "linear"}
    return bool(
        form
        and form.depth == 1
        and len(form.rate) <= 10
        and len(form.drive) <= 30
        and set(form.activations) <= monotone
    )


def _contracted(equations: _IntervalForm, x: Interval) -> Interval:
    """The parts of the boxes that may hold a root. A diagonal leak lets each state be solved for."""
    diagonal = equations.a.diagonal()
    if np.count_nonzero(equations.a) == np.count_nonzero(diagonal) == len(diagonal):
        for _ in range(2):
            middle, radius = equations.pull(x)
            x = _meet(
                x, (-middle / diagonal, (radius + _ROUNDING * np.abs(middle)) / np.abs(diagonal))
            )
    g, spread = equations.value(x)
    return _chosen(x, np.all(np.abs(g) <= spread, axis=1))


def _bisected(x: Interval, blame: Array) -> Interval:
    """Each box as two, which overlap by their rounding, across the state that is most to blame."""
    middle, radius = x
    half = radius / 2 * (np.argmax(blame, axis=1)[:, None] == np.arange(middle.shape[1]))
    radius = radius - half * (1 - 1e-12) + 1e-15 * np.abs(middle)
    return np.vstack([middle - half, middle + half]), np.tile(radius, (2, 1))


def subdivide(form: Form, neutral: float, box: Array, size: Array) -> tuple[Array, Array]:
    """Points close to distinct, proven roots; and the middles of any boxes that stayed undecided.

    `neutral` is 1 for a map's fixed points. Boxes are split down to a small share of each state's
    `size`.
    """
    n, m = form.size, len(form.drive)
    equations = _IntervalForm(
        form,
        a=to_dense(form.rate.on_x, (n, n)) - neutral * np.eye(n),
        b=to_dense(form.rate.on_a, (n, m)),
        c=to_dense(form.drive.on_x, (m, n)),
    )
    reach = np.ptp(box, axis=1) / 2
    scale = np.minimum(reach, size + 1e-4 * np.abs(box).max(axis=1))
    stack = [(box.mean(axis=1)[None], reach[None] * (1 + 1e-9))]
    roots, doubtful, seen = [], [np.zeros((0, n))], 0
    while stack and seen < MOST_BOXES and sum(map(len, doubtful)) < 10_000:
        progress.get()("Subdividing", seen / MOST_BOXES)
        x = stack.pop()
        if len(x[0]) > _AT_ONCE:
            stack.append(_chosen(x, slice(_AT_ONCE, None)))
            x = _chosen(x, slice(_AT_ONCE))
        seen += len(x[0])
        x = _contracted(equations, x)
        # A root on the face between two boxes is interior to neither, so the test is on a wider one.
        wide = x[0], 1.2 * x[1] + 1e-10 * scale
        k = equations.krawczyk(wide)
        proven = np.all(np.abs(k[0] - wide[0]) + k[1] < 0.95 * wide[1], axis=1)
        roots.append(_chosen(k, proven))
        x = _meet(_chosen(x, ~proven), _chosen(k, ~proven))
        tiny = np.all(x[1] < 1e-8 * scale, axis=1)
        doubtful.append(x[0][tiny])
        if not tiny.all():
            x = _chosen(x, ~tiny)
            stack.append(_bisected(x, equations.blame(x, reach) * (x[1] >= 1e-8 * scale)))
    x = np.vstack([root[0] for root in roots]), np.vstack([root[1] for root in roots])
    for _ in range(60):
        if np.all(x[1] < 1e-11 * scale):
            break
        x = _meet(x, equations.krawczyk(x))
    return x[0], np.vstack([*doubtful, *(middle[:200] for middle, _ in stack)])
