"""Everything bundled is copied, run, and held to an answer from a closed form, SciPy or a paper."""

import json
from itertools import pairwise, permutations, product
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp
from scipy.linalg import expm
from scipy.ndimage import binary_fill_holes
from scipy.optimize import brentq, fsolve
from scipy.special import expit

import neurodyn as nd
from neurodyn.bundled import bundled_files
from neurodyn.scenario.folder import foreseen
from neurodyn.scenario.runner import prepare

ANSWERS = {}


def answer(check):
    """`check` is named as what it checks, and takes the tables of summary.json by name."""
    ANSWERS[check.__name__] = check
    return check


@pytest.mark.parametrize("name", bundled_files())
@pytest.mark.slow
def test_it_can_be_copied_and_run_and_gives_its_answer(cli, name):
    assert name in cli("list").stdout
    assert cli("copy", name, "mine").exit_code == 0
    result = cli("run", Path("mine", bundled_files()[name].name), "--out", "out")
    assert result.exit_code == 0, result.stderr
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["format"] == 1
    scenario = prepare(name, {})[0]
    written = [file for table in scenario.run_tables for file in summary[table]["files"].values()]
    assert all(foreseen(scenario, True, file) for file in written)
    assert summary.get("basins", {}).get("undecided", 0) == 0
    assert "data:image/png" in Path("out/report.html").read_text(encoding="utf-8")
    ANSWERS[name](**summary)


def near(value, rel=1e-5, margin=1e-7):
    return pytest.approx(np.asarray(value, dtype=float), rel=rel, abs=margin)


def run(rule, start, until, **options):
    return solve_ivp(rule, (0, until), start, "DOP853", rtol=1e-10, atol=1e-12, **options)


def period(rule, start, level):
    """Between the last two times that the first state rises through the level."""

    def rising(_, x):
        return x[0] - level

    rising.direction = 1
    return np.diff(run(rule, start, 200, events=rising).t_events[0])[-1]


def latch(weight, gain):
    """The positive root of u = weight·tanh(gain·u)."""
    return brentq(lambda u: weight * np.tanh(gain * u) - u, 1e-3, weight)


def points(basins):
    return np.array(sorted(found["states"][0] for found in basins["attractors"]))


def last(simulate, *names):
    return [simulate["signals"][name][-1] for name in names]


def examples(name):
    """The numbers of a copied table, and its last column as text."""
    cells = np.loadtxt(Path("mine", name), str, delimiter=",", skiprows=1)
    return cells[:, :-1].astype(float), cells[:, -1]


def accuracy(name):
    x, labels = examples(name)
    return np.mean(nd.load("out/model.json").predict(x).astype(str) == labels)


# Equations


@answer
def wilson_cowan(basins, **_):
    def rule(_, x):
        drives = np.array([1.3, 2]) * ([[16, -12], [15, -3]] @ x + [1.25 - 4, -3.7])
        return -x + (1 - x) * (expit(drives) - expit(-np.array([1.3 * 4, 2 * 3.7])))

    [cycle] = basins["attractors"]
    assert cycle["period"] == near(period(rule, [0.1, 0.1], 0.15))


@answer
def fitzhugh_nagumo(bifurcation, equilibria, **_):
    """The trace of the Jacobian vanishes where v² = 1 − 0.064."""
    v = np.array([-1, 1]) * 0.936**0.5
    assert [e["value"] for e in bifurcation["events"]] == near((v + 0.7) / 0.8 - v + v**3 / 3)
    assert equilibria["complete"]


@answer
def decision(escape, **_):
    """Against Euler steps of the gating, under the exact update of the coloured noise."""
    generator, step, trials = np.random.default_rng(0), 2e-4, 1500
    gating, noise = np.full((trials, 2), 0.1), np.zeros((trials, 2))
    times, first = np.zeros(trials), np.zeros(trials, bool)
    clock = 0
    while not times.all():
        x = 270 * (gating @ [[0.2609, -0.0497], [-0.0497, 0.2609]] + 0.3411 + noise) - 108
        x += 270 * 0.0156 * np.array([0.064, -0.064])
        gating += step * (-gating / 0.1 + 0.641 * (1 - gating) * x / -np.expm1(-0.154 * x))
        noise = noise * np.exp(-0.1) + generator.normal(
            0, 0.02 * (-np.expm1(-0.2) / 2) ** 0.5, x.shape
        )
        clock += step
        arrived = (gating.max(axis=1) > 0.5) & (times == 0)
        times[arrived], first[arrived] = clock, gating[arrived, 0] > 0.5
    assert escape["shares"]["S1 ≥ 0.5"] == pytest.approx(first.mean(), abs=0.03)
    assert escape["mean_time"] == pytest.approx(times.mean(), rel=0.03)


@answer
def ring_attractor(simulate, **_):
    def felt(height):
        return quad(lambda a: np.cos(a) * np.tanh(height * np.cos(a)), 0, np.pi)[0] * 4 / np.pi

    height = brentq(lambda h: felt(h) - h, 1, 4)
    assert simulate["signals"]["heading"] == near([1.5, 4 - 2 * np.pi], 2e-3)
    bump = np.cos(np.arange(64) * np.pi / 32 - simulate["signals"]["heading"][1])
    assert simulate["final"] == near(height * bump, margin=1e-5)


def drawing(name):
    rows = [line for line in Path("mine", name).read_text().split() if set(line) <= {"#", "."}]
    return np.array([[mark == "#" for mark in row] for row in rows])


@answer
def dense_memory(simulate, **_):
    assert simulate["final"] == near(2.0 * drawing("shapes.txt")[:8].ravel() - 1, 1e-3)


@answer
def cellular_network(simulate, **_):
    outlines = drawing("outlines.txt")
    final = last(simulate, *(f"x{i + 1}_{j + 1}" for i, j in np.ndindex(outlines.shape)))
    filled = np.reshape(final, outlines.shape) > 0
    assert np.array_equal(filled, binary_fill_holes(outlines))
    assert filled.sum() > outlines.sum()


@answer
def three_bit_flip_flop(equilibria, **_):
    """Each bit rests at one of three roots, of which the middle one is unstable."""
    assert equilibria["by_unstable_directions"] == {"0": 8, "1": 12, "2": 6, "3": 1}


# Automata


@answer
def four_neurons(basins, simulate, **_):
    assert [(a["size"], len(a["states"])) for a in basins["attractors"]] == [
        (5, 1), (5, 1), (2, 2), (2, 2), (2, 2),
    ]  # fmt: skip
    assert simulate["final"] == [1, 1, 1, -1]


@answer
def yeast(basins, simulate, **_):
    """Table 1 of Li and others (2004), and the thirteen states of their cycle."""
    assert [a["size"] for a in basins["attractors"]] == [1764, 151, 109, 9, 7, 7, 1]
    assert simulate["settling_time"] == 12


@answer
def gates(truth_table, **_):
    a, b = np.array(truth_table["inputs"], dtype=bool).T
    wanted = {
        "not_a": ~a,
        "and": a & b,
        "or": a | b,
        "nand": ~(a & b),
        "nor": ~(a | b),
        "xor": a ^ b,
    }
    assert truth_table["outputs"] == {name: (1.0 * v).tolist() for name, v in wanted.items()}


@answer
def memory_cell(**_):
    cell = np.loadtxt("out/simulate_trajectory.csv", delimiter=",", skiprows=1)[:, 1]
    assert cell.tolist() == [0, 0, 1, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1]


# Flows and maps


@answer
def hopfield_pair(basins, **_):
    u = brentq(lambda u: 2 / np.pi * np.arctan(0.7 * np.pi * u) - u, 0.1, 1)
    assert points(basins) == near([[-u, -u], [u, u]])
    assert basins["boundary"] == 120  # the grid's anti-diagonal


def beer(_, u):
    return -u + np.array([[4.5, 1], [-1, 4.5]]) @ expit(u - [2.75, 1.75])


def inverters(_, u):
    return -u - np.tanh(3 * np.roll(u, 1))


@answer
def beer_oscillator(basins, simulate, **_):
    assert [a["period"] for a in basins["attractors"]] == near([period(beer, [0, 0], 2.75)])
    assert simulate["final"] == near(run(beer, [0, 0], 100).y[:, -1])


@answer
def ring_oscillator(basins, **_):
    assert [a["period"] for a in basins["attractors"]] == near([period(inverters, [0.1, 0, 0], 0)])


@answer
def torus(basins, **_):
    """Two oscillators whose periods are in the golden ratio."""
    assert basins["kinds"] == {"torus": 1}
    assert basins["attractors"][0]["exponents"][:2] == near([0, 0], margin=1e-3)


@answer
def chaos(basins, lyapunov, **_):
    """The exponents add up to the mean divergence, and the network is odd, so attractors pair up."""
    weights = np.array([[3.4, -1.6, 0.7], [2.5, 0, 0.95], [-9, 0.5, 0]])
    path = solve_ivp(
        lambda _, u: weights @ np.tanh(u) - u,
        (0, 600),
        [0.1, 0, 0],
        t_eval=np.arange(50, 600, 0.1),
        rtol=1e-6,
    )
    divergence = np.mean(3.4 / np.cosh(path.y[0]) ** 2) - 3
    assert sum(lyapunov["exponents"]) == pytest.approx(divergence, abs=0.05)
    assert lyapunov["exponents"][0] > 0.05
    assert basins["kinds"] == {"chaotic": 2}


@answer
def delay(basins, equilibria, **_):
    """In step, the neurons obey u' = −u − 1.5 u(t − delay) near 0, which turns at ω = √1.25."""
    [point] = equilibria["points"]
    assert point["critical_delay"] == near(np.arccos(-1 / 1.5) / np.sqrt(1.25))
    root = complex(*point["eigenvalues"][0])
    assert abs(root + 1 + 1.5 * np.exp(-2.5 * root)) < 1e-5
    assert [a["period"] for a in basins["attractors"]] == near([2 * np.pi / root.imag], 0.02)


@answer
def driven_latch(basins, **_):
    def rule(t, u):
        return np.tanh(2 * u[::-1]) - u + [0.6 * np.sin(0.4 * np.pi * t), 0]

    assert points(basins) == near([run(rule, [s, s], 100).y[:, -1] for s in (-1.0, 1.0)])


@answer
def line_attractor(basins, **_):
    [line] = basins["attractors"]
    states = np.array(line["states"])
    assert (line["kind"], line["dimension"]) == ("continuum", 1)
    assert states[:, 0] == near(states[:, 1], margin=1e-5)


@answer
def nine_equilibria(equilibria, **_):
    def rate(u):
        return np.array([[6.5, 1], [1, 6.5]]) @ expit(u - 3.75) - u

    roots = sorted(
        fsolve(rate, guess).round(6).tolist() for guess in product([0.5, 3.75, 7], repeat=2)
    )
    assert sorted(np.round([p["state"] for p in equilibria["points"]], 6).tolist()) == near(roots)
    assert equilibria["complete"]


@answer
def noisy_latch(escape, **_):
    """The mean first-passage time from one point to three quarters of the way to the other."""
    u, diffusion = latch(1, 3), 0.5**2 / 2

    def weight(x):
        return np.exp((np.log(np.cosh(3 * x)) / 3 - x * x / 2) / diffusion)

    mean = quad(lambda y: quad(weight, -6, y)[0] / weight(y), -u, u / 2)[0] / diffusion
    assert [found["mean_time"] for found in escape["attractors"]] == near([mean, mean], 0.25)


@answer
def step_size(basins, simulate, **_):
    rest = brentq(lambda u: 0.5 - u - 2 * np.tanh(u), 0, 1)
    assert simulate["largest_stable_step"] == near(2 / (1 + 2 / np.cosh(rest) ** 2))
    [[a], [b]] = basins["attractors"][0]["states"]
    assert [x + 0.9 * (0.5 - x - 2 * np.tanh(x)) for x in (a, b)] == near([b, a])


# Studies


@answer
def hysteresis(bifurcation, **_):
    fold = np.sqrt(0.5) - np.arctanh(np.sqrt(0.5)) / 2
    assert [event["value"] for event in bifurcation["events"]] == near([-fold, fold])


@answer
def bandwidth_against_oscillation(bifurcation, **_):
    """Routh's criterion for a loop gain of 20 round one lag of 10 µs and two of `tau`."""
    tau = brentq(
        lambda t: (t * t + 2e-5 * t) * (2 * t + 1e-5) - 21e-5 * t * t, 1e-7, 5e-6, xtol=1e-18
    )
    assert [event["value"] for event in bifurcation["events"]] == near(
        [20**0.5 / (2 * np.pi * tau)]
    )


@answer
def gain_against_attractors(sweep, **_):
    weights, corners = (
        np.array([[1, 0.3], [0.3, 1]]),
        np.array(list(product([-1.0, 1.0], repeat=2))),
    )
    for point in sweep["points"]:
        u, gain = corners, point["parameters"]["model.gain"]
        for _ in range(5000):
            u = np.tanh(gain * u) @ weights + [0.02, 0]
        assert point["basins"]["attractor_count"] == len(np.unique(u.round(4), axis=0))


@answer
def settling_against_rc(sweep, **_):
    """Time counts in RC."""

    def rule(_, u):
        return -u - np.tanh(3 * u[::-1])

    rest, start = latch(1, 3) * np.array([1, -1]), np.array([0.06, 0.05])
    band = 0.02 * np.linalg.norm(start - rest)
    [[time]] = run(rule, start, 20, events=lambda _, u: np.linalg.norm(u - rest) - band).t_events
    for point in sweep["points"]:
        rc = 1e4 * np.prod(list(point["parameters"].values()))
        assert point["simulate"]["settling_time"] / rc == near(time)


@answer
def converter_yield(sweep, **_):
    """Every row weighs at least half a step against 15, which parts of 0.1% cannot upset."""
    yields = [point["tolerance"]["yield"] for point in sweep["points"]]
    assert yields[0] == 1
    assert all(wider <= narrower for narrower, wider in pairwise(yields))
    assert yields[-1] < 0.1


@answer
def memory_yield(tolerance, **_):
    outcomes = np.loadtxt("out/tolerance_trials.csv", str, delimiter=",", skiprows=1)[:, 1]
    assert tolerance["yield"] == np.mean(outcomes == "passed")
    assert tolerance["nominal_passes"]
    assert tolerance["interval"][1] < 0.99 <= tolerance["advice"]["interval"][1]
    assert tolerance["advice"]["factor"] < 1


@answer
def rate_and_momentum(sweep, **_):
    """At a small rate, momentum m makes the steps 1/(1 − m) times as long."""
    slowest = [point for point in sweep["points"] if point["parameters"]["train.rate"] == 0.01]
    work = [p["train"]["epochs"] / (1 - p["parameters"]["train.momentum"]) for p in slowest]
    assert work == near([work[0]] * 5, 0.1)


# Memories and optimisation


@answer
def drawings(recall, basins, **_):
    assert (recall["stable"], recall["success"]) == ([True] * 5, 1)
    assert sum(found["memory"] == "stored" for found in basins["attractors"]) == 5


@answer
def partners(recall, **_):
    firsts = np.array(recall["states"])[::20]
    assert ["".join(map(str, row)) for row in firsts] == [
        "11100000", "00111010", "10001110", "01010100", "10010011",
    ]  # fmt: skip


@answer
def sequence(recall, **_):
    assert set(recall["outcomes"]) == {"sequence"}


@answer
def hebb_capacity(capacity, **_):
    """Recall ends near the load of 0.138, somewhat later in a finite network."""
    recalled = dict(zip(capacity["loads"], capacity["recalled"], strict=True))
    assert recalled[0.12] > 0.95
    assert recalled[0.2] < 0.2
    assert capacity["bit_error"][-3:] == near(capacity["bit_error_theory"][-3:], 0.1)


@answer
def max_cut(optimise, **_):
    assert optimise["best"] == 12  # of the Petersen graph's 15 edges


@answer
def salesman(optimise, **_):
    cities = np.array(prepare("salesman", {})[0].document["model"]["cities"])
    tours = cities[[[0, *order, 0] for order in permutations(range(1, 8))]]
    assert optimise["best"] == near(
        np.linalg.norm(np.diff(tours, axis=1), axis=2).sum(axis=1).min()
    )


# Learning


@answer
def perceptron(train, **_):
    w = np.array([-2.5, 1.75])
    for x, d in [(1, 1), (-0.5, -1), (3, 1), (-2, -1)] * 4:
        w += 0.5 * (d - np.sign(w @ [x, 1])) * np.array([x, 1])
    assert [train["weights"][0][0], train["biases"][0]] == near(w)


@answer
def committee(predict, **_):
    assert predict["outputs"] == [[1], [1], [-1], [-1], [-1]]


@answer
def xor_by_hand(predict, **_):
    assert predict["outputs"] == [[-1], [1], [1], [-1]]


@answer
def xor_backprop(train, simulate, **_):
    x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    for weights, biases in zip(train["weights"], train["biases"], strict=True):
        x = np.tanh(x @ np.transpose(weights) + biases)
    assert x[:, 0] == near([-1, 1, 1, -1], margin=0.15)
    assert simulate["final"][-1] == near(x[1, 0], 0.01)


@answer
def competitive(train, **_):
    """Each unit points at the mean of the inputs that it wins."""
    x, weights = (
        np.column_stack(examples("directions.csv")).astype(float),
        np.array(train["weights"]),
    )
    means = np.array([x[np.argmax(x @ weights.T, axis=1) == k].mean(axis=0) for k in range(3)])
    assert weights == near(means / np.linalg.norm(means, axis=1, keepdims=True), margin=0.05)


@answer
def auto_associator(basins, **_):
    assert points(basins) == near([[-1, -1], [0.1, 1], [1, -0.6]])


@answer
def forecast(simulate, **_):
    """Run free, the net is Hénon's map."""
    x = np.loadtxt("out/simulate_trajectory.csv", delimiter=",", skiprows=1)[:, 1]
    assert x[2:] == near(1 - 1.4 * x[1:-1] ** 2 + 0.3 * x[:-2], margin=5e-3)
    assert simulate["verdict"] == "chaotic"


@answer
def generalisation(**_):
    x, y = examples("noisy_sine.csv")
    fitted, truth = nd.load("out/model.json").predict(x)[:, 0], np.sin(1.5 * x[:, 0])
    assert np.std(fitted - truth) < 0.5 * np.std(y.astype(float) - truth)


@answer
def tilted_units(train, **_):
    assert accuracy("three_classes.csv") > 0.95
    assert train["score"] > 0.9


@answer
def two_spirals(**_):
    assert accuracy("spirals.csv") == 1


# Circuits


@answer
def classifier_circuit(hardware, **_):
    assert hardware["model_score"] > 0.9
    assert hardware["score"] == pytest.approx(hardware["model_score"], abs=0.03)


@answer
def memory_circuit(recall, **_):
    stages = recall["stages"]
    assert stages["circuit"]["success"] == pytest.approx(stages["equations"]["success"], abs=0.1)
    assert stages["circuit"]["success"] > 0.85


@answer
def memory_to_netlist(hardware, simulate, **_):
    assert last(simulate, "out1", "out2", "out3", "out4") == near([1, 1, 1, -1], 0.01)
    assert hardware["weight_error"] < 0.05  # half a step of E24


@answer
def resistor_latch(basins, operating_point, **_):
    u = latch(0.5, 4)
    assert points(basins) == near([[-u, u], [u, -u]])
    assert operating_point["poles"] == near([[2000, 0], [-6000, 0]])


@answer
def converter_codes(codes, **_):
    assert codes["reset"] == list(range(16))
    assert codes["rising"] != codes["falling"]


@answer
def converter(simulate, **_):
    assert last(simulate, "bit0", "bit1", "bit2", "bit3") == near([0, 1, 1, 0], margin=1e-4)


@answer
def lag(simulate, response, **_):
    """Each corner of the pulse starts a ramp, whose answer is known."""
    since = 6 - np.array([0.5, 0.51, 3.01, 3.02])
    assert last(simulate, "out") == near([100 * (since - 1 + np.exp(-since)) @ [1, -1, -1, 1]])
    assert response["bandwidth"] == near(1e3 / (2 * np.pi))
    assert response["rise_time"] == near(1e-3 * np.log(9), margin=0)


ANSWERS["lag_responses"] = lag


@answer
def lag_chain(simulate, **_):
    ladder = np.eye(4, k=1) + np.eye(4, k=-1) - np.diag([2, 2, 2, 1])
    assert last(simulate, "out") == near([1 - expm(36 * ladder)[-1].sum()])


@answer
def lag_damped_sine(simulate, **_):
    pole = -0.5 + 1.2j * np.pi
    assert last(simulate, "out") == near([((np.exp(5.5 * pole) - np.exp(-5.5)) / (pole + 1)).imag])


@answer
def synapse(simulate, **_):
    assert last(simulate, "out") == near([np.tanh(4 * 0.5 * (1 - np.exp(-8)))])


@answer
def flip_flop(simulate, **_):
    assert last(simulate, "u1", "u2") == near([latch(0.5, 5), -latch(0.5, 5)])


@answer
def ring(simulate, **_):
    assert 1e3 * simulate["period"] == near(period(inverters, [0.1, 0, 0], 0))


@answer
def winner_take_all(simulate, **_):
    assert last(simulate, "out1", "out2", "out3", "out4") == near([0, 1, 0, 0], margin=1e-4)


@answer
def self_inhibiting(operating_point, **_):
    tau = 20**0.5 / (2e6 * np.pi)
    roots = np.roots(np.polyadd(np.polymul([1e-5, 1], [tau * tau, 2 * tau, 1]), [20]))
    assert np.sort_complex(np.array(operating_point["poles"]) @ [1, 1j]) == pytest.approx(
        np.sort_complex(roots), rel=1e-5
    )


@answer
def opamp_memory(simulate, **_):
    outputs = last(simulate, *(f"out{k}" for k in range(1, 7)))
    assert outputs == near(13.5 * np.array([1, 1, 1, -1, -1, -1]), 1e-3)


THERMAL = 1.38064852e-23 * 300.15 / 1.6021766208e-19


def diode_level(volts=THERMAL, saturation=2.5e-9):
    """Where two synapses of 22 kΩ balance the leak and the diodes, but for RS and finite gain."""
    return brentq(
        lambda v: v * (2 / 22e3 - 1 / 47e3) - saturation * np.exp(v / 1.75 / volts), 0.1, 1
    )


@answer
def diode_memory(simulate, **_):
    outputs = last(simulate, *(f"out{k}" for k in range(1, 7)))
    assert outputs == near(diode_level() * np.array([1, 1, 1, -1, -1, -1]), 2e-4)


@answer
def diode_memory_yield(basins, tolerance, **_):
    assert [one["fraction"] for one in basins["attractors"]] == near([0.25] * 4, margin=0.07)

    def level(celsius):
        ratio = (celsius + 273.15) / 300.15
        growth = np.exp((1 - 1 / ratio) * 1.11 / THERMAL) * ratio**3
        return diode_level(THERMAL * ratio, 2.5e-9 * growth ** (1 / 1.75))

    assert tolerance["yield"] == near(brentq(lambda t: level(t) - 0.33, 0, 70) / 70, margin=0.05)


@answer
def cmos_latch(simulate, **_):
    assert last(simulate, "u1", "u2") == near([5, 0], margin=1e-6)


@answer
def pair_neuron(simulate, **_):
    [out], [u] = last(simulate, "out"), last(simulate, "u")
    assert out == near(4.7 * 200 / 201 * np.tanh(u / 2 / THERMAL), 0.04)


@answer
def pair_fold(equilibria, bifurcation, **_):
    """Without base currents, the loop gain is 1 at 89 kΩ. They can only delay the fold."""
    assert [point["stable"] for point in equilibria["points"]] == [True, True, False]
    [fold] = bifurcation["events"]
    assert (fold["kind"], 60e3 < fold["value"] < 89e3) == ("fold", True)


@answer
def chua(simulate, **_):
    assert simulate["verdict"] == "chaotic"


@answer
def coupled_oscillators(simulate, **_):
    tuned = 2 * np.pi * np.sqrt(10.2e-3 * 100e-9)
    assert list(simulate["measurements"].values()) == near([simulate["period"]] * 2)
    assert simulate["period"] == near(tuned, 5e-3)
