"""The solver's attractors and pinned neurons, against lists of every state."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy import sparse

import neurodyn as nd
from neurodyn.analysis.automata import listing


def seeded(seed, n, tie, **keys):
    generator = np.random.default_rng(seed)
    inputs, weights = generator.choice([2, 3, 4, min(n, 11)]), np.zeros((n, n))
    for row in weights:
        own = (
            generator.normal(size=inputs)
            if seed % 3 == 0
            else generator.integers(-2, 3, inputs) / 10
        )
        row[generator.choice(n, inputs, replace=False)] = own
    update = ["synchronous", "sequential", "block", "synchronous"][seed % 4]
    blocks = [own.tolist() for own in np.array_split(generator.permutation(n), 3)]
    return nd.Automaton(
        weights + weights.T * (seed % 5 == 0 and inputs < 5),
        generator.integers(-1, 2, n) / 10 * (seed % 2),
        states=generator.choice(["bipolar", "unipolar"]),
        tie=tie,
        update=update,
        blocks=blocks if update == "block" else None,
        **keys,
    )


def as_sets(attractors):
    return Counter(frozenset(map(bytes, one.states)) for one in attractors)


@pytest.mark.parametrize("tie", ["keep", "high", "low"])
@pytest.mark.parametrize("seed", range(16))
def test_the_solver_equals_the_exhaustive_list(seed, tie, monkeypatch):
    net = seeded(seed, 22 if seed in (1, 6) else 8 + seed // 2, tie)
    expected = [one for one in nd.basins(net).attractors if (one.period or 1) <= 4]
    monkeypatch.setattr(listing.landscape, "MOST_BY_DEFAULT", 0)
    monkeypatch.setattr(listing, "_by_listing", None)
    found = nd.attractors(net)
    assert found.complete
    assert as_sets(found) == as_sets(expected)


def test_a_ring_of_negations_has_the_cycles_of_its_necklaces():
    """Each of 2⁶ states of a ring that inverts once returns after 12 steps, or after 4."""
    weights = np.roll(np.eye(6), 1, axis=0)
    weights[0] *= -1
    assert nd.attractors(nd.Automaton(weights), longest=12).by_period == {4: 1, 12: 5}


def test_a_large_sparse_network_of_known_parts():
    """Three latches that swap their states, and a chain of 300 that only listens."""
    weights = sparse.lil_array((306, 306))
    weights[np.arange(6), np.arange(6) ^ 1] = weights[np.arange(6, 306), np.arange(5, 305)] = 1
    found = nd.attractors(nd.Automaton(weights.tocsr()))
    assert (found.by_period, found.complete) == ({1: 8, 2: 28}, True)


@pytest.mark.parametrize("rule", ["hebb", "projection"])
@pytest.mark.parametrize("low", [-1, 0])
def test_a_memory_lists_its_spurious_states(rule, low, monkeypatch):
    patterns = np.random.default_rng(1).choice([low, 1], (3, 20))
    memory = nd.Memory(patterns, rule=rule)
    listed = nd.basins(memory.replace(update="synchronous")).attractors
    monkeypatch.setattr(listing, "_by_listing", None)
    assert as_sets(nd.attractors(memory)) == as_sets(
        listed[k] for k in np.flatnonzero(listed.periods == 1)
    )


def test_three_long_patterns_have_eight_mixtures():
    found = nd.attractors(
        nd.Memory(np.random.default_rng(0).choice([-1, 1], (3, 400)), rule="hebb")
    )
    assert Counter(one.details["memory"] for one in found) == {
        "stored": 3,
        "negated": 3,
        "mixture": 8,
    }
    assert "no other attractor" in str(found)


def test_a_search_that_is_cut_short_says_so():
    found = nd.attractors(nd.Automaton(np.eye(60)), seconds=0.05)
    assert (found.complete, found.proven) == (False, 0)
    assert "time limit" in str(found)
    dense = nd.attractors(nd.Automaton(np.random.default_rng(0).normal(size=(500, 500))))
    assert not dense.complete
    assert "too many inputs" in str(dense)


def test_sampled_basins_name_the_fixed_points_that_no_start_reached():
    """Every neuron needs both of its neighbours, so only one state leads to all being on."""
    ring = np.roll(np.eye(40), 1, axis=0)
    found = nd.basins(nd.Automaton(ring + ring.T + np.eye(40), 2.5, "unipolar"))
    assert found.unreached.tolist() == [[1] * 40]
    assert "No start reached 1 further fixed point" in str(found)


@pytest.mark.parametrize("seed", range(8))
def test_held_neurons_stay_put_in_every_analysis(seed):
    free = seeded(seed, 7, ["keep", "high", "low"][seed % 3])
    net = free.replace(hold={"x2": 1, "x5": free.low})
    groups = net.blocks or ([[i] for i in range(7)] if net.update == "sequential" else [range(7)])

    def stepped(x):
        for group in groups:
            nets = (free.weights @ x - free.thresholds).round(9)
            tied = {"keep": x, "high": 0 * x + 1, "low": 0 * x + free.low}[free.tie]
            new = np.select([nets > 0, nets < 0], [1, free.low], tied)
            x = np.where(np.isin(range(7), list(set(group) - {1, 4})), new, x)
        return x

    ends = Counter()
    for x in (
        np.array(x) for x in product((free.low, 1), repeat=7) if (x[1], x[4]) == (1, free.low)
    ):
        path = []
        while (key := bytes(x.astype(np.int8))) not in path:
            path, x = [*path, key], stepped(x)
        ends[frozenset(path[path.index(key) :])] += 1
    assert {frozenset(map(bytes, a.states)): a.size for a in nd.basins(net).attractors} == ends
    assert set(as_sets(nd.attractors(net, longest=32))) == set(ends)
    first, second = nd.simulate(net, [free.low] * 7, until=1).states
    assert (first[1], first[4]) == (1, free.low)
    assert second.tolist() == stepped(first).tolist()


@pytest.mark.parametrize(
    ("hold", "message"),
    [
        ({"x3": 1}, "x3"),
        ({"x1": 0}, "are -1 or 1"),
        ({"x1": 1, "x2": 1}, "every neuron"),
        (["x1"], "table"),
    ],
)
def test_a_bad_hold_is_refused(hold, message):
    with pytest.raises(nd.InputError, match=message):
        nd.Automaton(np.eye(2), hold=hold)
