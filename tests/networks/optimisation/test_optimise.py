"""Optimisation against brute force."""

from itertools import permutations, product

import numpy as np
import pytest

import neurodyn as nd


@pytest.mark.parametrize("dynamics", ["automaton", "continuous"])
def test_settling_finds_the_optimum_of_small_problems(dynamics):
    rng = np.random.default_rng(0)
    cities = rng.random((7, 2))
    shortest = min(
        np.linalg.norm(np.diff(cities[[0, *p, 0]], axis=0), axis=1).sum()
        for p in permutations(range(1, 7))
    )
    cost = rng.normal(size=(10, 10))
    least = min(np.array(v) @ cost @ v for v in product((0, 1), repeat=10))
    ring = np.roll(np.eye(9), 1, axis=0)
    for problem, optimum in (
        (nd.Tour(cities), shortest),
        (nd.Quadratic(cost), least),
        (nd.MaxCut(ring), 8),
    ):
        summary = nd.optimise(problem, dynamics=dynamics, starts=24).summary()
        assert (summary["optimum"], summary["best"]) == pytest.approx((optimum, optimum))
        assert summary["valid"] > 0.7
