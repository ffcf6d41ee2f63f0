"""Automata against exact integer brute force, published landscapes and theorems."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy import sparse

import neurodyn as nd
from neurodyn.analysis.automata import landscape
from neurodyn.solvers.automata import markov, successors

TIES = ("keep", "high", "low")


def brute_step(weights, thresholds, low, tie, blocks, state):
    state = list(state)
    for block in blocks:
        nets = {i: int(weights[i] @ state - thresholds[i]) for i in block}
        for i, net in nets.items():
            on_tie = {"keep": state[i], "high": 1, "low": low}[tie]
            state[i] = 1 if net > 0 else low if net < 0 else on_tie
    return tuple(state)


def brute_landscape(n, low, step):
    following = {state: step(state) for state in product((low, 1), repeat=n)}
    fates = {}
    for state in following:
        path = [state]
        while following[path[-1]] not in path:
            path.append(following[path[-1]])
        entry = path.index(following[path[-1]])
        fates[state] = frozenset(path[entry:]), entry
    return fates, len(following) - len(set(following.values()))


def as_set(attractor):
    return frozenset(map(tuple, attractor.states.tolist()))


def random_case(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 9)) if seed % 10 else 12
    weights, thresholds = rng.integers(-2, 3, (n, n)), rng.integers(-1, 2, n)
    update = ("synchronous", "sequential", "block")[seed // 3 % 3]
    blocks = {
        "synchronous": [list(range(n))],
        "sequential": [[i] for i in range(n)],
        "block": [part.tolist() for part in np.array_split(rng.permutation(n), min(n, 3))],
    }[update]
    low, tie, factor = -(seed % 2), TIES[seed % 3], rng.choice([1, 0.1, 1 / 3, 1e-9, 7e11])
    net = nd.Automaton(
        sparse.csr_array(weights * factor) if seed % 4 == 0 else weights * factor,
        thresholds * factor,
        "bipolar" if low else "unipolar",
        tie,
        update,
        blocks if update == "block" else None,
    )
    return net, lambda state: brute_step(weights, thresholds, low, tie, blocks, state)


@pytest.mark.parametrize("seed", range(54))
def test_every_path_agrees_with_brute_force_at_any_scale_of_the_weights(seed):
    net, step = random_case(seed)
    fates, unreachable = brute_landscape(net.size, net.low, step)
    sizes, lengths = (Counter(fate[k] for fate in fates.values()) for k in (0, 1))
    listed, followed = nd.basins(net), nd.basins(net, starts=list(fates))
    for found in listed, followed:
        assert {as_set(a): a.size for a in found.attractors} == sizes
        assert dict(enumerate(found.transients)) == lengths
    assert listed.unreachable == unreachable
    cycles = list(map(as_set, listed.attractors))
    for state, (cycle, entry) in fates.items():
        index = sum(1 << i for i, value in enumerate(state) if value == 1)
        assert (cycles[listed.labels[index]], listed.settling_times[index]) == (cycle, entry)
    for attractor in listed.attractors:
        longest = max(entry for cycle, entry in fates.values() if cycle == as_set(attractor))
        assert attractor.details["longest_transient"] == longest
    start = next(iter(fates))
    run = nd.simulate(net, start, until=200)
    assert tuple(run.states[1]) == step(start)
    assert run.settling_time == fates[start][1]


@pytest.mark.parametrize("seed", range(36))
def test_folding_negations_together_agrees_with_brute_force(seed, monkeypatch):
    monkeypatch.setattr(landscape, "MOST_LABELLED", 0)
    monkeypatch.setattr(landscape, "_CHUNK", 64)
    rng = np.random.default_rng(seed)
    n, tie = seed % 11 + 1, TIES[seed % 3]
    weights, thresholds = rng.integers(-2, 3, (n, n)), np.zeros(n, int)
    if seed % 2:  # an odd sum cannot tie
        weights[:, 0] += 1 - weights.sum(axis=1) % 2
    blocks = [part.tolist() for part in np.array_split(rng.permutation(n), min(n, seed % 4 + 1))]
    net = nd.Automaton(weights, tie=tie, update="block", blocks=blocks)
    assert successors.tables_of(net, True).fold or (tie != "keep" and not seed % 2)
    fates, unreachable = brute_landscape(
        n, -1, lambda state: brute_step(weights, thresholds, -1, tie, blocks, state)
    )
    found = nd.basins(net)
    assert {as_set(a): a.size for a in found.attractors} == Counter(f[0] for f in fates.values())
    assert dict(enumerate(found.transients)) == Counter(f[1] for f in fates.values())
    assert found.unreachable == unreachable
    for attractor in found.attractors:
        assert (attractor.period or 1) == len(as_set(attractor))
        longest = max(entry for cycle, entry in fates.values() if cycle == as_set(attractor))
        assert attractor.details["longest_transient"] == longest


def test_a_state_with_millions_of_predecessors_is_counted_exactly():
    """Everything follows the majority of 21, or of 22 with a vote for high."""
    for n, bias in (21, 0), (22, -1):
        found = nd.basins(nd.Automaton(np.ones((n, n)), bias))
        low = sum(math.comb(n, k) for k in range(11))
        assert found.attractors.counts.tolist() == [2**n - low, low]
        assert found.unreachable == 2**n - 2


def test_reordering_neurons_changes_nothing():
    rng = np.random.default_rng(1)
    weights, order = rng.integers(-4, 5, (14, 14)) / 10, rng.permutation(14)
    first, second = (nd.basins(nd.Automaton(w)) for w in (weights, weights[order][:, order]))
    assert first.attractors.counts.tolist() == second.attractors.counts.tolist()
    assert first.transients.tolist() == second.transients.tolist()


@pytest.mark.parametrize(("gap", "result"), [(1e-13, -1), (1e-11, 1)])
def test_the_tie_band_is_one_part_in_a_trillion(gap, result):
    net = nd.Automaton([[-1]], thresholds=1 - 2 * gap)
    assert nd.simulate(net, [-1], until=1).final[0] == result


def test_yeast_has_the_published_basins():
    found = nd.run("yeast")["basins"]
    assert [a.size for a in found.attractors] == [1764, 151, 109, 9, 7, 7, 1]
    assert found.entropy == pytest.approx(0.783858, abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_periods_follow_goles_theorems(seed):
    w = np.random.default_rng(seed).normal(size=(10, 10))
    symmetric = w + w.T - 2 * np.diag(np.diag(w))

    def periods(*arguments, **options):
        return set(nd.basins(nd.Automaton(*arguments, **options)).attractors.periods.tolist())

    assert periods(symmetric) <= {1, 2}
    assert periods(symmetric, update="sequential") == {1}
    assert periods(w - w.T) == {4}
    run = nd.simulate(nd.Automaton(symmetric, w[0], update="random"), until=300, seed=seed)
    assert np.all(np.diff(run.energy) <= 1e-12)
    assert run.energy[-1] < run.energy[0]


def test_a_million_attractors_stay_arrays():
    found = nd.basins(nd.Automaton(np.eye(20)))
    assert len(found.attractors) == 2**20
    assert found.entropy == pytest.approx(20)
    assert found.attractors[-1].states.tolist() == [[1] * 20]


def test_a_shift_register_has_one_cycle_for_each_necklace():
    found = nd.basins(nd.Automaton(np.roll(np.eye(21), 1, axis=0)))
    assert Counter(found.attractors.periods.tolist()) == {1: 2, 3: 2, 7: 18, 21: 99858}


def test_gates_and_memory_cell():
    table = nd.run("gates")["truth_table"]
    wanted = {"and": [0, 0, 0, 1], "or": [0, 1, 1, 1], "nor": [1, 0, 0, 0], "xor": [0, 1, 1, 0]}
    assert {name: table[name].tolist() for name in wanted} == wanted
    cell = nd.run("memory_cell")["simulate"]["cell"]
    assert cell.tolist() == [0, 0, 1, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize("direct", [0, 4096])
@pytest.mark.parametrize("seed", range(8))
def test_random_update_matches_powers_of_the_transition_matrix(seed, direct, monkeypatch):
    monkeypatch.setattr(markov, "_MOST_DIRECT", direct)
    rng, n = np.random.default_rng(seed), 7
    weights = rng.integers(-2, 3, (n, n)) * (rng.random((n, n)) < 0.5)
    states = [state[::-1] for state in product((-1, 1), repeat=n)]
    chain = np.zeros((2**n, 2**n))
    for (row, state), i in product(enumerate(states), range(n)):
        chain[row, states.index(brute_step(weights, [0] * n, -1, "keep", [[i]], state))] += 1 / n
    limit = np.linalg.matrix_power((chain + np.eye(2**n)) / 2, 2**20)
    net = nd.Automaton(weights / 3, update="random")
    found = nd.basins(net)
    transient = np.ones(2**n, dtype=bool)
    for index, attractor in enumerate(found.attractors):
        members = [states.index(state) for state in as_set(attractor)]
        transient[members] = False
        assert found.chain.into(index) == pytest.approx(limit[:, members].sum(axis=1), abs=1e-8)
        assert attractor.fraction == pytest.approx(limit[:, members].sum() / 2**n, abs=1e-8)
    inner = chain[transient][:, transient]
    steps = np.linalg.solve(np.eye(len(inner)) - inner, np.ones(len(inner)))
    assert found.expected_settling_time == pytest.approx(steps.sum() / 2**n, rel=1e-7)

    exact = {as_set(a): a.fraction for a in found.attractors}
    sampled = nd.basins(net, samples=2000, until=5000)
    assert sampled.undecided == 0
    for attractor in sampled.attractors:
        assert attractor.fraction == pytest.approx(exact[as_set(attractor)], abs=0.045)


def test_sampling_a_large_sparse_ring_finds_its_long_cycle():
    ring = nd.Automaton(sparse.eye_array(3000, k=1) + sparse.eye_array(3000, k=-2999))
    start = np.where(np.arange(3000) < 5, 1, -1)
    found = nd.basins(ring, starts=[start, np.roll(start, 77)])
    assert [(a.period, a.size) for a in found.attractors] == [(3000, 2)]
    assert nd.basins(ring, starts=[start], until=100).undecided == 1


@pytest.mark.parametrize(("n", "update"), [(31, "synchronous"), (21, "random")])
def test_too_many_states_are_refused_with_the_alternative(n, update):
    with pytest.raises(nd.InputError, match=rf"2\^{n} .*sample"):
        nd.basins(nd.Automaton(np.eye(n), update=update), method="exhaustive")


def test_a_job_beyond_the_free_memory_is_refused(monkeypatch):
    monkeypatch.setattr("neurodyn.core.resources.free_memory", lambda: 10**8)
    with pytest.raises(nd.InputError, match=r"GB of memory and 0.1 GB is free.*sample"):
        nd.basins(nd.Automaton(np.eye(30)), method="exhaustive")


@pytest.mark.parametrize("tie", TIES)
@pytest.mark.parametrize("low", [-1, 0])
@pytest.mark.parametrize("update", ["synchronous", "sequential"])
@pytest.mark.parametrize(
    ("most", "kind"), [(1, np.int8), (62, np.int8), (63, np.int16), (2**14, np.int64)]
)
def test_integers_of_every_width_agree_with_brute_force(tie, low, update, most, kind):
    rng, n = np.random.default_rng(most), 128 + most % 5
    weights, thresholds = rng.integers(-most, most + 1, (n, n)), rng.integers(-2, 3, n)
    weights[0], weights[1], weights[2, :2] = most, -most, [1, -1]  # the largest fields there can be
    states = "bipolar" if low else "unipolar"
    net = nd.Automaton(weights / 3, thresholds / 3, states, tie, update)
    assert net.rule().values.dtype == kind
    blocks = [range(n)] if update == "synchronous" else [[i] for i in range(n)]
    for start in np.ones(n), rng.choice([low, 1], n):
        run = nd.simulate(net, start, until=8).states
        for before, after in zip(run, run[1:].tolist(), strict=False):
            assert tuple(after) == brute_step(weights, thresholds, low, tie, blocks, before)
