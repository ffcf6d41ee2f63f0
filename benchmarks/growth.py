"""How time and peak memory grow when each benchmark's job is made ten times as large.

Memory is the peak of what the call allocates, so the interpreter's own does not flatter the ratio.
"""

import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.datasets import load_digits

import neurodyn as nd
from benchmarks import automata, circuits, flows
from benchmarks.harness import timed

Call = Callable[[], object]


def landscape(states: int) -> Call:
    net = nd.Automaton(automata.five_inputs(states.bit_length() - 1))
    return partial(nd.basins, net, method="exhaustive")


def basins(n: int, count: int) -> Call:
    weights, starts = flows.memory(n, count)
    return partial(nd.basins, nd.Continuous(weights, gain=flows.GAIN), starts=starts)


def recall(count: int) -> Call:
    memory = nd.Memory({"count": 100, "size": 1000}, rule="hebb", update="sequential")
    return partial(nd.recall, memory, nd.recall(memory, noise=0.2, trials=count // 100).cues)


def trials(build: Callable, n: int, count: int) -> Call:
    circuit, node, _ = build(n)
    options = {"parts": {"R*": circuits.SPREAD}, "trials": count, "accuracy": 1e-3}
    return partial(nd.tolerance, circuit, require=[nd.Window(node, min=0)], **options)


def backpropagation(count: int) -> Call:
    x, y = load_digits(return_X_y=True)
    rows = np.arange(count) % len(x)
    net = nd.MLPClassifier(hidden=32, method="incremental", rate=0.01, momentum=0.5, epochs=10)
    return partial(net.fit, x[rows], y[rows])


def interpolation(entries: int) -> Call:
    x = np.random.default_rng(0).random((round(entries**0.5), 3))
    net = nd.RBFRegressor(centres="all", width=0.05, ridge=0, fit_bias=False)
    return lambda: net.fit(x, np.sin(4 * x).prod(axis=1)).predict(x)


GROWING = {
    "states of an automaton": (landscape, 2**24),
    "starts, 2 neurons": (partial(basins, 2), 65536),
    "starts, 16 neurons": (partial(basins, 16), 8192),
    "starts, 64 neurons": (partial(basins, 64), 4096),
    "starts, 256 neurons": (partial(basins, 256), 1024),
    "cues": (recall, 1000),
    "trials, dense memory of 16": (partial(trials, circuits.dense_memory, 16), 20_000),
    "trials, dense memory of 64": (partial(trials, circuits.dense_memory, 64), 1000),
    "trials, op-amp memory": (partial(trials, circuits.opamp_memory, 8), 2000),
    "patterns in backpropagation": (backpropagation, 1797),
    "entries of an interpolation matrix": (interpolation, 2_500_000),
}


def cost(call: Call) -> tuple[float, float]:
    """The best of three times, and megabytes."""
    seconds = min(timed(call).seconds for _ in range(3))
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def growth() -> None:
    for name, (build, size) in GROWING.items():
        factor = 8 if build is landscape else 10  # states come in powers of two
        with warnings.catch_warnings(action="ignore"):
            (seconds, memory), (longer, more) = cost(build(size)), cost(build(factor * size))
        print(
            f"| {factor} × {size:,} {name} | {longer:.3g} s, {more:,.0f} MB | | "
            f"time {longer / seconds:.1f}×, peak memory {more / memory:.1f}× | | |",
            flush=True,
        )


JOBS = {"growth": growth}
