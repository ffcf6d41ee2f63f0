"""Whether a plane can separate two classes: found by a linear programme, proved in fractions."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linprog

from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.results import Result, Summary
from neurodyn.core.wording import listed
from neurodyn.learning.learners.learner import standardising

_MOST_ENTRIES = 2_000_000
_MOST_EXACT = 120  # unknowns in a proof that no plane exists


@dataclass(frozen=True, eq=False, repr=False)
class Separability(Result):
    """`separable` is None if neither proof went through. `weights` end with the bias, if any.

    `witnesses` are rows that no plane separates: some mixture of one class's equals one of the other's.
    """

    key = "separable"

    separable: bool | None
    weights: Array | None = None
    witnesses: Array | None = None

    def findings(self) -> list[str]:
        if self.witnesses is not None:
            rows = listed((str(row + 1) for row in self.witnesses), 8)
            return [
                f"The classes are not linearly separable, as rows {rows} prove, so no single "
                "layer can succeed."
            ]
        if self.separable:
            return [
                "The classes are linearly separable, so a perceptron given enough epochs "
                "will succeed."
            ]
        return [
            "Whether the classes are linearly separable is undecided: too many rows, or too "
            "close a call."
        ]

    def summary(self) -> Summary:
        return {"separable": self.separable}


def _exact(table: Array) -> Array:
    """Each number as the decimal that was typed, so that 0.1, 0.2 and 0.3 lie on a line."""
    return np.array(
        [Fraction(repr(value)) for value in table.ravel().tolist()], dtype=object
    ).reshape(table.shape)


def _mix_to_zero(rows: Array) -> bool:
    """Whether some mixture of the rows, with shares that are not negative, is exactly zero."""
    system = np.vstack([_exact(rows.T), np.full(len(rows), Fraction(1))])
    system = np.column_stack([system, _exact(np.eye(len(system))[-1])])
    done = 0
    for column in range(len(rows)):
        if len(pivots := np.flatnonzero(system[done:, column] != 0)):
            system[[done, done + pivots[0]]] = system[[done + pivots[0], done]]
            system[done] /= system[done, column]
            for other in np.flatnonzero(system[:, column] != 0):
                if other != done:
                    system[other] -= system[other, column] * system[done]
            done += 1
    return bool(np.all(system[:done, -1] >= 0) and np.all(system[done:, -1] == 0))


def positive_solution(rows: Array, basis: Array) -> Separability:
    """Is there a w with rows·w > 0? The search runs on rows·basis, which is better scaled."""
    if rows.size > _MOST_ENTRIES:
        return Separability(None)
    scaled = rows @ basis
    scaled /= np.maximum(np.abs(scaled).max(axis=1, keepdims=True), 1e-300)
    count, width = scaled.shape
    found = linprog(
        np.append(np.zeros(width), -1),
        np.column_stack([-scaled, np.ones(count)]),
        np.zeros(count),
        bounds=[(-1, 1)] * width + [(None, 1)],
        method="highs-ds",
    )
    if not found.success:
        return Separability(None)
    w = basis @ found.x[:-1]
    doubtful = rows @ w <= 1e-9 * (np.abs(rows) @ np.abs(w))
    if found.x[-1] > 0 and np.all(_exact(rows[doubtful]) @ _exact(w) > 0):
        return Separability(True, w)
    support = np.flatnonzero(np.abs(found.ineqlin.marginals) > 1e-13)
    if 0 < len(support) <= _MOST_EXACT and _mix_to_zero(rows[support]):
        return Separability(False, None, support)
    return Separability(None)


def separable(
    inputs: Values,
    labels: ArrayLike,
    *,
    features: Callable[[Array], Array] | None = None,
    fit_bias: bool = True,
) -> Separability:
    """Test two classes for linear separability, or more for a linear machine.

    With `features`, such as a trained net's `hidden`, it is the images that are tested (φ-separability).

    >>> separable([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]).separable
    False
    """
    x = checks.array("inputs", inputs)
    x = x.reshape(len(x), -1) if x.ndim else x.reshape(1, 1)
    x = x if features is None else checks.array("features", features(x)).reshape(len(x), -1)
    classes, which = np.unique(np.ravel(labels), return_inverse=True)
    if len(which) != len(x):
        raise InputError(
            "labels", f"has {len(which)} entries for {len(x)} rows; give one for each."
        )
    mean, spread = standardising(x)
    basis = np.diag(1 / spread)
    if fit_bias:
        x = np.column_stack([x, np.ones(len(x))])
        basis = np.vstack(
            [np.column_stack([basis, np.zeros(len(mean))]), np.append(-mean / spread, 1)]
        )
    if len(classes) <= 2:
        return positive_solution(x * (2 * which[:, None] - 1), basis)
    if x.size * len(classes) ** 2 > _MOST_ENTRIES:
        return Separability(None)
    # Kesler's construction: each row's own discriminant must beat each of the others.
    row, rival = np.nonzero(np.arange(len(classes)) != which[:, None])
    signs = np.eye(len(classes))[which[row]] - np.eye(len(classes))[rival]
    found = positive_solution(
        (signs[:, :, None] * x[row, None]).reshape(len(row), -1),
        np.kron(np.eye(len(classes)), basis),
    )
    weights = None if found.weights is None else found.weights.reshape(len(classes), -1)
    return Separability(
        found.separable,
        weights,
        None if found.witnesses is None else np.unique(row[found.witnesses]),
    )
