"""Recorded arithmetic against NumPy's own."""

import pickle

import numpy as np
import pytest

from neurodyn.kernels.simd import LANES
from neurodyn.solvers.tape import Program, Tape

OPERATIONS = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: -a + 0.5 * b,
    lambda a, b: np.float64(3) / (2 + a * a) * b,
    lambda a, b: 1 * a + 0 * b + 0,
]


def worked_out(inputs, seed):
    """Two tables that share some numbers, and leave most of the work unused."""
    rng, numbers = np.random.default_rng(seed), [*inputs, 0.25]
    for _ in range(80):
        a, b = rng.integers(len(numbers), size=2)
        numbers.append(OPERATIONS[rng.integers(len(OPERATIONS))](numbers[a], numbers[b]))
    first, second = ([numbers[k] for k in rng.integers(len(numbers), size=12)] for _ in range(2))
    return [[*first, 0.0, inputs[0]], [], [*second, first[0]]]


@pytest.mark.parametrize("seed", range(20))
def test_a_replay_gives_what_numpy_gives(seed):
    inputs, tape = np.random.default_rng(seed).uniform(-1, 1, (5, 3 * LANES)), Tape()
    terms = worked_out([tape.input(k, float(x)) for k, x in enumerate(inputs[:, 0])], seed)
    replayed = pickle.loads(pickle.dumps(Program(tape, terms)))(inputs)
    for table, traced, expected in zip(replayed, terms, worked_out(inputs, seed), strict=True):
        assert table.shape == (3, len(expected), LANES)
        for k, entry in enumerate(expected):
            assert np.array_equal(table[:, k].ravel(), np.broadcast_to(entry, 3 * LANES))
            assert float(traced[k]) == np.ravel(entry)[0]


def test_a_long_chain_needs_few_registers():
    tape = Tape()
    total = x = tape.input(0, 1.0)
    for _ in range(10_000):
        total = total + x
    program = Program(tape, [[total]])
    assert program.registers <= 3
    assert np.all(program(np.full((1, LANES), 2.0))[0] == 20_002)
