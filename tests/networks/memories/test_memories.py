"""Memories against published results and brute force."""

from itertools import product

import numpy as np
import pytest
from PIL import Image

import neurodyn as nd
from neurodyn.networks.memories.capacity import critical_load
from neurodyn.networks.memories.cues import cues_for
from neurodyn.networks.memories.recording import RULES


def random_patterns(count, size, seed=0):
    return np.random.default_rng(seed).choice([-1, 1], (count, size))


def test_storkeys_worked_example():
    weights = nd.Memory(
        [[1, 1, -1, -1, 1], [1, -1, 1, -1, 1], [-1, 1, 1, -1, -1]], rule="storkey"
    ).weights
    assert weights[:2] == pytest.approx(
        np.array([[0, -0.328, -0.328, -0.28, 0.872], [-0.328, 0, -0.44, -0.52, -0.328]])
    )


@pytest.mark.parametrize(
    ("rule", "loads", "stable"),
    [
        ("hebb", [0.11, 0.2], [0.931, 0.376]),
        ("storkey", [0.33, 0.45], [0.979, 0.786]),
        ("projection", [0.9], [1]),
        ("perceptron", [0.7], [1]),
    ],
)
def test_capacities_of_the_rules(rule, loads, stable):
    found = nd.capacity(
        nd.Memory(np.ones(100), rule=rule), loads=loads, networks=20 if len(loads) > 1 else 2
    )
    assert found.curves["stable"] == pytest.approx(stable, abs=0.05)


def test_hebbs_published_capacity_and_bit_errors():
    assert critical_load() == pytest.approx(0.137906, abs=1e-6)
    memory = nd.Memory(np.ones(1000), rule="hebb")
    assert nd.capacity(memory, loads=[0.12, 0.14, 0.16, 0.2]).curves["recalled"] == pytest.approx(
        [1, 0.92, 0.53, 0.03], abs=0.15
    )
    errors = nd.capacity(memory, loads=[0.105, 0.138, 0.185, 0.37, 0.61], trials=1).curves[
        "bit_error"
    ]
    assert errors == pytest.approx([0.001, 0.0036, 0.01, 0.05, 0.1], rel=0.1)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("dynamics", ["automaton", "continuous"])
def test_noise_and_masks_are_mended(rule, dynamics):
    memory = nd.Memory(random_patterns(4, 100), rule=rule, dynamics=dynamics)
    assert nd.recall(memory, noise=0.1).succeeded.all()
    assert nd.recall(memory, mask=0.5, trials=1).states.tolist() == memory.stored.tolist()


@pytest.mark.parametrize("rule", RULES)
def test_partners_come_back_in_their_own_coding(rule):
    x, y = random_patterns(3, 60), (random_patterns(3, 30, 1) + 1) // 2
    assert nd.recall(nd.Memory(x, y, rule), noise=0.05, trials=1).states.tolist() == y.tolist()


@pytest.mark.parametrize("rule", ["projection", "hebb", "perceptron"])
def test_a_sequence_is_a_cycle(rule):
    patterns = (random_patterns(5, 80) + 1) // 2
    memory = nd.Memory(patterns, rule=rule, sequence=True)
    assert nd.simulate(memory, patterns[0], until=4).states.tolist() == patterns.tolist()
    assert nd.basins(memory, starts=patterns).attractors[0].details["name"] == "sequence"


def test_radii_by_brute_force_and_names_of_attractors():
    memory = nd.Memory(random_patterns(2, 10, 3), rule="hebb", update="synchronous")
    states = np.array(list(product((-1, 1), repeat=10)))
    ends = states
    for _ in range(30):
        net = (ends @ memory.weights.T).round(9)
        ends = np.where(net == 0, ends, np.sign(net))
    radii = [
        np.sum(states[np.any(ends != p, axis=1)] != p, axis=1).min() - 1 for p in memory.stored
    ]
    assert nd.recall(memory).radii.tolist() == radii
    kinds = [
        a.details["memory"]
        for a in nd.basins(nd.Memory(random_patterns(3, 200), rule="hebb")).attractors
    ]
    assert sorted(kinds[:6]) == ["negated"] * 3 + ["stored"] * 3
    assert "mixture" in kinds


def test_the_diagnosis_names_a_rule_that_works():
    alike = np.where(np.random.default_rng(0).random((10, 60)) < 0.15, -1, 1)
    result = nd.recall(nd.Memory(alike, rule="hebb"))
    assert (result.stable.any(), result.better_rule) == (False, "projection")


def test_drawings_and_images_are_the_same_patterns(tmp_path):
    drawn = nd.Memory("T:\n# # #\n. # .\n\nL\n#..\n###\n")
    for name, pattern in zip(drawn.patterns.names, drawn.stored, strict=True):
        Image.fromarray(np.uint8(120 - 100 * pattern.reshape(2, 3))).save(tmp_path / f"{name}.png")
    assert nd.Memory(tmp_path).stored.tolist() == drawn.stored[::-1].tolist()
    with pytest.raises(nd.InputError, match="line 2 is 2 wide"):
        nd.Memory("###\n#.\n")


def test_cues_run_on_all_three_stages():
    memory = nd.Memory((random_patterns(2, 16) + 1) // 2)
    result = nd.recall(nd.hardware(memory, series="E24"), noise=0.07)
    assert [result.stage_figures(s)["success"] for s in ("automaton", "equations", "circuit")] == [
        1,
        1,
        1,
    ]


def test_a_little_noise_flips_at_least_one_bit():
    memory = nd.Memory([[1, 1, -1, -1, 1, -1]])
    rows, _ = cues_for(memory, None, noise=0.05, mask=None, trials=5, seed=0)
    assert np.all(np.sum(rows != memory.stored[0], axis=1) == 1)


@pytest.mark.parametrize("n", [30, 64, 200])
@pytest.mark.parametrize("count", [3, 25])
def test_many_cues_in_any_order_end_where_plain_sweeps_do(n, count):
    rng = np.random.default_rng(n)
    patterns = rng.choice([-1, 1], (count, n))
    cues = patterns[rng.integers(count, size=90)] * rng.choice([1, -1], (90, n), p=[0.75, 0.25])
    weights, states = patterns.T @ patterns - count * np.eye(n, dtype=int), cues.copy()
    sweeps = np.zeros(90)
    for _ in range(40):
        before = states.copy()
        for i in range(n):
            states[:, i] = np.sign(2 * states @ weights[i] + states[:, i])
        sweeps += np.any(before != states, axis=1)
    result = nd.recall(nd.Memory(patterns, rule="hebb", update="sequential"), cues)
    assert np.array_equal(result.states, states)
    assert np.array_equal(result.ends.times, sweeps)
    assert np.array_equal(result.wanted, np.argmax(cues @ patterns.T, axis=1))


@pytest.mark.parametrize("wrong", [257, 2, 0.5, -255.0, np.nan])
def test_a_cue_that_is_no_bit_is_refused(wrong):
    with pytest.raises(nd.InputError, match="cues"):
        nd.recall(nd.Memory([[1, -1, 1]]), np.array([[1, -1, wrong]]))


@pytest.mark.parametrize("dtype", ["i1", "i8", ">i4", "f2", ">f8"])
def test_cues_of_any_number_type_and_layout_are_checked_and_recalled_alike(dtype):
    memory = nd.Memory({"count": 3, "size": 70}, rule="hebb", update="sequential")
    made = nd.recall(memory, noise=0.2, trials=4)
    cues = np.asfortranarray(made.cues[::-1], dtype)
    assert np.array_equal(nd.recall(memory, cues).states, made.states[::-1])
    for wrong in [2, -127, *[0.5, np.nan] * ("f" in dtype), *[257] * (dtype != "i1")]:
        cues[-1, -1] = wrong
        with pytest.raises(nd.InputError, match="cues"):
            nd.recall(memory, cues)
