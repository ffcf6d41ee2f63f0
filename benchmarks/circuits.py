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
SETTINGS = [
    (reltol, steps)
    for steps in (50, 100, 200, 500, 1000, 2000, 5000, 20_000)
    for reltol in (1e-3, 1e-4, 1e-5)
]


def dense_memory(n: int) -> tuple[nd.Circuit, str, float]:
    """An odd number of patterns leaves no weight at zero."""
    rng = np.random.default_rng(n)
    patterns = rng.choice([-1.0, 1.0], (3, n))
    cue = 0.2 * patterns[0] * np.where(np.arange(n) < n // 8, -1, 1)
    net = nd.Continuous(nd.Memory(patterns, rule="hebb").weights, gain=4)
    return nd.hardware(net, start=cue, until=8).circuit(), "out1", 0.4e-3


def opamp_memory(n: int) -> tuple[nd.Circuit, str, float]:
    """A lossy summer and an inverter for each neuron. Their poles and rails make the circuit stiff.

    The cue is on for the first 0.1 ms of 0.4 ms, with one of its eight bits wrong.
    """
    pattern, group, cue = "ppppmmmm", "ababbaba", "pmppmmmm"
    summer_offsets = [0.1, 2.7, -2.1, 2.7, -1.1, -0.5, 2.0, -0.5]
    inverter_offsets = [0.3, -2.8, 1.5, 0.2, -1.0, 1.7, -1.2, -0.3]
    lines = [
        "Op-amp memory",
        ".subckt amplifier plus minus out params: offset=0",
        "Voffset shifted plus {offset}",
        "Ggain 0 pole shifted minus 1m",
        "Rpole pole 0 200meg",
        f"Cpole pole 0 {1e-3 / (2 * np.pi * 3e6)}",
        "Bclamp pole 0 I=max(V(pole)-13.5,0)+min(V(pole)+13.5,0)",
        "Ebuffer inner 0 pole 0 1",
        "Rout inner out 100",
        ".ends",
        "Vp cp 0 PWL(0 0 1u 1 100u 1 101u 0)",
        "Vm cm 0 PWL(0 0 1u -1 100u -1 101u 0)",
    ]
    for i in range(1, n + 1):
        lines += [
            f"XS{i} 0 s{i} n{i} amplifier offset={summer_offsets[i - 1]}m",
            f"XI{i} 0 m{i} v{i} amplifier offset={inverter_offsets[i - 1]}m",
            *(f"RF{i} s{i} n{i} 27k", f"CF{i} s{i} n{i} 1n", f"RC{i} c{cue[i - 1]} s{i} 10k"),
            *(f"RA{i} n{i} m{i} 10k", f"RB{i} m{i} v{i} 10k"),
        ]
        for j in sorted(set(range(1, n + 1)) - {i}):
            source = "v" if pattern[i - 1] == pattern[j - 1] else "n"
            lines.append(
                f"R{i}_{j} {source}{j} s{i} {36 if group[i - 1] == group[j - 1] else 150}k"
            )
    return nd.Circuit("\n".join([*lines, ".tran 1u 0.4m uic", ".end", ""])), "v2", 25e-6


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
    setting = next(s for s in SETTINGS if is_close(ngspice(circuit, node, time, s, 1, 0)))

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
    "tolerance_opamp": partial(trials, "op-amp memory of 8", opamp_memory, 8, 4000, 200, 20),
}
