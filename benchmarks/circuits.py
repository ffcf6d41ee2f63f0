"""Tolerance trials beside ngspice, which runs an `alter` loop in one process.

Each side gets the loosest settings at which its nominal run is within ERROR of a tight one. Times
are per trial, so the two sides need not run equally many.
"""

import re
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import neurodyn as nd
from benchmarks.harness import Missing, Timed, race, timed

ERROR = 1e-3  # of the largest voltage
SPREAD = 0.05


def dense_memory(n: int) -> tuple[nd.Circuit, str, float]:
    """An odd number of patterns leaves no weight at zero."""
    rng = np.random.default_rng(n)
    patterns = rng.choice([-1.0, 1.0], (3, n))
    cue = 0.2 * patterns[0] * np.where(np.arange(n) < n // 8, -1, 1)
    net = nd.Continuous(nd.Memory(patterns, rule="hebb").weights, gain=4)
    return nd.hardware(net, start=cue, until=8).circuit(), "out1", 0.4e-3


def opamp_memory(_: int) -> tuple[nd.Circuit, str, float]:
    """Eight neurons of op-amps, whose poles and rails make the circuit stiff."""
    patterns = [[1, 1, 1, 1, -1, -1, -1, -1], [1, -1, 1, -1, 1, -1, 1, -1]]
    return nd.library.opamp_memory(patterns), "y1", 100e-6


def ngspice(
    circuit: nd.Circuit,
    node: str,
    time: float,
    setting: tuple[float, int],
    trials: int,
    spread: float,
) -> Timed:
    reltol, steps = setting
    until = circuit.deck.until
    alters = [
        f"alter {p.name} = {p.value:g} * (1 + {spread} * sunif(0))"
        for p in circuit.deck.parts
        if p.kind == "resistor" and "." not in p.name
    ]
    control = [
        *(f".options reltol={reltol}", ".control", f"save {node}", f"repeat {trials}", *alters),
        *(
            f"tran {until / steps} {until} 0 {until / steps} uic",
            f"meas tran got find v({node}) at={time}",
        ),
        *("destroy all", "end", "quit", ".endc", ".end", ""),
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trials.cir")
        path.write_text(
            re.sub(r"(?m)^\.(options|tran|end$).*\n", "", circuit.text) + "\n".join(control)
        )
        run = timed(
            lambda: subprocess.run(
                ["ngspice", "-b", path], capture_output=True, text=True, timeout=60
            )
        )
    return Timed(
        run.seconds / trials,
        np.array(re.findall(r"(?m)^got += +(\S+)", run.answer.stdout), dtype=float),
    )


def trials(
    job: str, build: object, n: int, ours_count: int, their_count: int, target: float
) -> None:
    if not shutil.which("ngspice"):
        raise Missing("ngspice; install it from your system's packages")
    circuit, node, time = build(n)
    exact = nd.simulate(circuit, times=[time])[node][0]
    scale = np.abs(nd.simulate(circuit)[node]).max()
    require = [nd.Window(node, time, min=exact), nd.Window(node, min=-1e3)]

    def ours(accuracy: float, count: int, spread: float) -> Timed:
        run = timed(
            lambda: nd.tolerance(
                circuit, parts={"R*": spread}, trials=count, require=require, accuracy=accuracy
            )
        )
        return Timed(run.seconds / count, exact + run.answer.records["margin"] * circuit.rail)

    def is_close(run: Timed) -> bool:
        return len(run.answer) > 0 and abs(run.answer[0] - exact) <= ERROR * scale

    accuracy = next(a for a in (1e-3, 1e-4, 1e-5, 1e-6) if is_close(ours(a, 1, 1e-12)))
    settings = [
        (reltol, steps)
        for steps in (50, 100, 200, 500, 1000, 5000)
        for reltol in (1e-3, 1e-4, 1e-5)
    ]
    setting = next(s for s in settings if is_close(ngspice(circuit, node, time, s, 1, 0)))

    def compare(mine: np.ndarray, theirs: np.ndarray) -> str:
        assert len(theirs) == their_count
        assert np.isfinite(mine).all()
        assert (
            abs(mine.mean() - theirs.mean())
            < 4 * mine.std() / np.sqrt(len(theirs)) + 2 * ERROR * scale
        )
        return (
            f"V({node}) {mine.mean():.3f} ± {mine.std():.3f} and {theirs.mean():.3f} ± "
            f"{theirs.std():.3f}"
        )

    peer = partial(ngspice, circuit, node, time, setting, their_count, SPREAD)
    race(
        f"Tolerance, a trial, {job}",
        partial(ours, accuracy, ours_count, SPREAD),
        "ngspice",
        peer,
        compare,
        target,
        3,
    )


JOBS = {
    "tolerance16": partial(trials, "dense memory of 16", dense_memory, 16, 50_000, 100, 500),
    "tolerance64": partial(trials, "dense memory of 64", dense_memory, 64, 5000, 10, 500),
    "tolerance_opamp": partial(trials, "op-amp memory of 8", opamp_memory, 8, 2000, 50, 20),
}
