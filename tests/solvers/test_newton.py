"""Newton's method and the rule for settling, against closed forms."""

import numpy as np
import pytest

from neurodyn.solvers import newton
from neurodyn.solvers.settling import entry_time, last_outside, move_of


def test_each_row_reaches_its_own_root_or_fails_alone():
    squares = np.array([[2.0], [1e4], [-1.0], [np.nan]])

    def equations(x):
        return newton.equilibrated(x * x - squares, 2 * x[..., None])

    roots = newton.solve(equations, np.full((4, 1), 0.7), 1.0, newton.AT_REST)
    assert roots[:, 0] == pytest.approx([2**0.5, 100, np.nan, np.nan], nan_ok=True, rel=1e-14)


def test_on_a_line_of_roots_the_nearest_is_taken():
    def equations(x):
        return np.full(2, x.sum() - 2), np.ones((2, 2))

    assert newton.solve(equations, np.array([3.0, 1.0]), 1.0, newton.AT_REST) == pytest.approx(
        [2, 0]
    )


def test_damping_brings_in_a_guess_that_full_steps_throw_out():
    def equations(x):
        return np.arctan(x), np.diag(1 / (1 + x * x))

    full, damped = (
        newton.solve(equations, np.array([3.0]), 1.0, newton.Criteria(30, 1e-10, longest=longest))
        for longest in (np.inf, 1.0)
    )
    assert np.isnan(full[0])
    assert damped[0] == pytest.approx(0, abs=1e-14)


def test_the_last_entry_counts_and_is_exact_for_an_exponential():
    times = np.tile(np.arange(8.0), (2, 1))
    distances = np.exp(-times * [[1], [0.5]])
    distances[1, 1] = 0  # it passes through the band, and leaves again
    radius = np.array([0.02, 0.1])
    assert entry_time(times, distances, radius) == pytest.approx([np.log(50), 2 * np.log(10)])
    assert last_outside(distances, np.array([2.0, 0.0])).tolist() == [-1, 7]
    assert move_of(np.array([1.0, 0.01]), 3.0, negligible=0.02).tolist() == [1, 3]
