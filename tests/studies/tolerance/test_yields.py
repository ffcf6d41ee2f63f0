"""What a yield counts, and what its advice may claim."""

import itertools

import numpy as np
import pytest
from scipy.stats import norm

import neurodyn as nd
from neurodyn.circuit.opamps import opamp_of
from tests.studies.tolerance.test_tolerance import SOURCE, covers


@pytest.fixture(scope="module")
def classifier():
    return nd.run("classifier_circuit", {"train.folds": 0})["hardware"]


@pytest.mark.slow
def test_each_trial_draws_its_own_cues():
    memory = nd.Memory([[1, 1, 1, 1, -1, -1, -1, -1], [1, 1, 1, -1, 1, -1, -1, 1]])
    board, wanted = nd.hardware(memory, samples=0), 1.0
    for pattern in memory.stored:  # every cue with two bits wrong
        flips = [1 - 2 * np.isin(range(8), pair) for pair in itertools.combinations(range(8), 2)]
        ends = [nd.simulate(board, pattern * flip) for flip in flips]
        wanted *= np.mean(
            [
                all(end[f"out{i + 1}"][-1] * bit > 0.1 for i, bit in enumerate(pattern))
                for end in ends
            ]
        )
    assert 0.2 < wanted < 0.9
    for seed in range(3):
        require = [nd.Recalls(noise=0.25, trials=1)]
        found = nd.tolerance(board, parts={"R*": 1e-9}, trials=600, require=require, seed=seed)
        assert covers(found, wanted)
        assert found.nominal_failure_rate == pytest.approx(1 - found.share, abs=0.05)


def test_a_trials_netlist_holds_its_own_cue():
    board = nd.hardware(nd.Memory({"count": 3, "size": 10, "seed": 1}), samples=0)
    found = nd.tolerance(board, parts={"R*": "5%"}, trials=300, require=[nd.Recalls(noise=0.2)])
    for trial in np.flatnonzero(found.records["outcome"] == 1)[-3:]:
        run = nd.simulate(nd.Circuit(found.netlist(int(trial))))
        signs = np.sign([run[f"out{i + 1}"][-1] for i in range(10)])
        assert not np.array_equal(signs, board.origin.stored[found.records["check"][trial] // 3])


@pytest.mark.parametrize("renamed", [False, True])
def test_each_op_amp_has_an_offset_of_its_own(renamed):
    """A follower's output is its offset, which is uniform within ±3 mV."""
    name, model = opamp_of("TL072").subcircuit(15)
    if renamed:
        model = model.replace("Brails", "B7").replace("Eout", "E7").replace("Vos", "V7")
    circuit = nd.Circuit(f"t\n{model}\nX1 0 a a {name}\nX2 0 b b {name}\nR1 a b 1k\n.tran 1u 1m\n")
    require = [nd.Window("a", min=1.5e-3), nd.Window("b", max=0)]
    found = nd.tolerance(circuit, parts={"R*": "50%"}, trials=2000, require=require)
    assert covers(found, 0.25 * 0.5)
    assert len(found.ranking) == 3
    assert covers(nd.tolerance(circuit, offset="6mV", trials=2000, require=require), 0.375 * 0.5)


@pytest.mark.parametrize("name", ["Eout", "Brails"])
def test_no_name_spares_a_part_its_spread(name):
    line = {"E": "Eout b 0 m 0 4", "B": "Brails b 0 V=4*V(m)"}[name[0]]
    circuit = nd.Circuit(
        f"t\n.subckt s a b\nI1 0 m 1m\nR1 m a 250\n{line}\n.ends\nX1 0 out s\nR2 out 0 1k\n"
    )
    for spread in {"gain": "10%"}, {"parts": {"R*": "10%"}}:
        assert covers(
            nd.tolerance(circuit, trials=2000, require=[nd.Window("out", max=1.05)], **spread), 0.75
        )


def test_requirements_of_one_kind_stay_apart_in_any_order(classifier):
    strict, loose = {"accuracy": 1.0, "rows": 12}, {"accuracy": 0.1, "rows": 12}
    shares = {
        nd.tolerance(classifier, parts={"R*": "30%"}, trials=64, require=require).share
        for require in ([strict], [loose, loose, strict], [strict, loose, loose])
    }
    assert len(shares) == 1
    assert 0 < shares.pop() < 1


@pytest.mark.parametrize("distribution", ["gaussian", "lognormal"])
def test_advice_reaches_its_target_nineteen_times_in_twenty(distribution):
    options = {"parts": {"R1": "60%"}, "require": [nd.Window("out", max=1.1)], "trials": 10}
    reached = []
    for seed in range(20):
        found = nd.tolerance(SOURCE, distribution=distribution, target=0.99, seed=seed, **options)
        spread = found.advice["loosest"]
        reached.append(
            norm.cdf(
                3 * (0.1 / spread if distribution == "gaussian" else np.log(1.1) / np.log1p(spread))
            )
        )
    assert np.sum(np.array(reached) < 0.99) <= 3
    assert np.median(reached) < 0.996


def test_a_target_is_always_answered():
    require = [nd.Window("out", max=1.05)]
    rare = nd.tolerance(SOURCE, parts={"R1": "10%"}, require=require, trials=10, target=1 - 1e-7)
    assert (rare.advice["loosest"], rare.advice["trials_needed"]) == (
        None,
        pytest.approx(3e7, rel=0.01),
    )
    assert "99.99999%" in str(rare)
    shifted = nd.tolerance(SOURCE, parts={"I1": "100uA"}, require=require, trials=10, target=0.99)
    assert shifted.advice["factor"] == pytest.approx(0.5 / 0.98, rel=0.02)
    for chance, words in (0.2, "No tightening"), (1e-5, "is met"):
        assert words in str(
            nd.tolerance(SOURCE, opens={"R1": chance}, require=require, trials=10, target=0.99)
        )


def test_a_large_neighbour_does_not_hide_an_oscillation():
    weights = np.pad(-3 * np.roll(np.eye(3), 1, axis=0), (0, 1))
    board = nd.hardware(
        nd.Continuous(weights, input=[0, 0, 0, 5e3]), start=[0.1, 0, 0, 0], samples=0
    )
    assert nd.tolerance(board, parts={"R*": "1%"}, trials=8, require=[nd.Quiet()]).share == 0


RING = "".join(
    f"B{i} o{i} 0 V=-tanh(3*V(n{(i + 2) % 3}))\nR{i} o{i} n{i} 10k\nC{i} n{i} 0 100n\n"
    for i in range(3)
)
PULSED = "V1 in 0 PULSE(0 1 0 1u 1u 1m 11m)\nR1 in out 10k\nC1 out 0 100n\n"


def share_of(parts, requirement, start=" uic"):
    circuit = nd.Circuit(f"t\n{parts}.tran 1u 10m{start}\n")
    found = nd.tolerance(circuit, parts={"R*": "0.1%"}, trials=8, require=[requirement])
    assert found.counts["solver_failed"] == 0
    return found.share


@pytest.mark.parametrize(
    "other", ["", "V9 s 0 1\nR8 s z 10k\nC8 z 0 10n\n", "R8 z 0 1meg\nC8 z 0 1u\n"]
)
def test_a_piece_that_is_not_connected_changes_no_requirement(other):
    assert share_of(RING + other, nd.Quiet()) == 0
    exact = 1e-3 * (1 + np.log(50))
    assert [share_of(PULSED + other, nd.Settles(k * exact)) for k in (0.99, 1.01)] == [0, 1]


def test_each_output_settles_by_its_own_move():
    behind = "V1 in 0 10\nR1 in a 1\nC1 a 0 10n\nR2 a out 1meg\nR3 out 0 1k\nC2 out 0 1u\n"
    raised = "V1 in 0 PWL(0 5 1u 5.0002)\nR1 in out 1k\nC1 out 0 1u\n"
    for parts, start in (behind, " uic"), (raised, ""):
        assert [share_of(parts, nd.Settles(t), start) for t in (3.8e-3, 4e-3)] == [0, 1]
