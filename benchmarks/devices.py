"""Networks on transistor op-amps, beside ngspice: tolerance trials, and single runs."""

import re
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import neurodyn as nd
from benchmarks.circuits import SETTINGS, trials
from benchmarks.harness import Missing, Timed, race, timed

ERROR = 1e-4  # of the largest voltage

# A bipolar pair into one compensated stage, in the manner of Boyle's model.
BOYLE = """.subckt amplifier plus minus vp vn out
Q1 c1 minus e1 qin
Q2 c2 plus e2 qin
Rc1 vp c1 4k
Rc2 vp c2 4k
Cp c1 c2 4p
Re1 e1 t 2.7k
Re2 e2 t 2.7k
It t vn 40u
Emid mid 0 POLY(2) vp 0 vn 0 0 0.5 0.5
Ga a 0 c1 c2 250u
Ra a z 100k
Vz z 0 0
Cc a b 20p
Fb b mid POLY(3) Vz Vh Vl 0 8e6 -8e6 8e6
Rb b mid 100
Ro b out 50
Dh out h dx
Vh vp h 2
Dl l out dx
Vl l vn 2
.model qin NPN(IS=8e-16 BF=150)
.model dx D(IS=8e-16)
.ends"""

# Seven transistors with their capacitances: a pair with a mirror, a gain stage and two followers.
DISCRETE = """.subckt amplifier plus minus vp vn out
It vp t 100u
Q1 c1 minus e1 qp
Q2 c2 plus e2 qp
Re1 t e1 2k
Re2 t e2 2k
Q3 c1 c1 vn qn
Q4 c2 c1 vn qn
Q5 g c2 vn qn
Rg vp g 15k
Cc g c2 47p
Q6 vp g out qn
Q7 vn g out qp
Rx g out 1k
.model qn NPN(IS=1e-14 BF=200 VAF=100 CJE=4p CJC=2p TF=0.4n)
.model qp PNP(IS=1e-14 BF=150 VAF=80 CJE=4p CJC=2p TF=0.5n)
.ends"""


def memory(amplifier: str, n: int) -> tuple[nd.Circuit, str, float]:
    """A lossy summer and an inverter for each neuron. The cue has one wrong bit, and lasts 0.1 ms."""
    pattern, group, cue = "ppmmppmm", "ababbaba", "pmmmppmm"
    lines = ["Memory", amplifier, "Vp vp 0 15", "Vn vn 0 -15"]
    lines += ["Vcp cp 0 PWL(0 0 1u 1 100u 1 101u 0)", "Vcm cm 0 PWL(0 0 1u -1 100u -1 101u 0)"]
    for i in range(1, n + 1):
        lines += [f"XS{i} 0 s{i} vp vn n{i} amplifier", f"XI{i} 0 m{i} vp vn v{i} amplifier"]
        lines += [f"RF{i} s{i} n{i} 27k", f"CF{i} s{i} n{i} 1n", f"RC{i} c{cue[i - 1]} s{i} 10k"]
        lines += [f"RA{i} n{i} m{i} 10k", f"RB{i} m{i} v{i} 10k"]
        for j in sorted(set(range(1, n + 1)) - {i}):
            source = "v" if pattern[i - 1] == pattern[j - 1] else "n"
            ohms = (4.5 if group[i - 1] == group[j - 1] else 19) * n
            lines.append(f"R{i}_{j} {source}{j} s{i} {ohms:g}k")
    return nd.Circuit("\n".join([*lines, ".tran 1u 0.4m uic", ".end", ""])), "v2", 60e-6


def _by_ngspice(circuit: nd.Circuit, node: str, reltol: float, steps: int) -> Timed:
    """Rows of time and voltage."""
    step = circuit.deck.until / steps
    cards = (
        f".options reltol={reltol}\n.save {node}\n.tran {step} {circuit.deck.until} 0 {step} uic\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "run.cir").write_text(re.sub(r"(?m)^\.tran.*\n", cards, circuit.text))
        command = ["ngspice", "-b", "-r", "run.raw", "run.cir"]
        run = timed(lambda: subprocess.run(command, cwd=folder, capture_output=True, timeout=60))
        body = Path(folder, "run.raw").read_bytes().partition(b"Binary:\n")[2]
    return Timed(run.seconds, np.frombuffer(body).reshape(-1, 2))


def single(job: str, amplifier: str, n: int) -> None:
    """Each side reads the netlist. ngspice gets the loosest settings that hold it within ERROR."""
    if not shutil.which("ngspice"):
        raise Missing("ngspice; install it from your system's packages")
    circuit, node, _ = memory(amplifier, n)
    times = np.linspace(0.05, 1, 200) * circuit.deck.until  # after the amplifiers have powered up
    titles = (f"{k} {circuit.text}" for k in range(100))  # so that nothing is remembered

    def ours() -> np.ndarray:
        return nd.simulate(nd.Circuit(next(titles)), times=times)[node]

    def gap(mine: np.ndarray, theirs: np.ndarray) -> float:
        if not len(theirs):
            return np.inf
        return np.abs(mine - np.interp(times, *theirs.T)).max() / np.abs(mine).max()

    exact = ours()
    runs = (partial(_by_ngspice, circuit, node, *setting) for setting in SETTINGS)
    peer = next(run for run in runs if gap(exact, run().answer) <= ERROR)
    race(f"One run, {job}", ours, "ngspice", peer, lambda *both: f"within {gap(*both):.0e}", 0.5)


JOBS = {}
for name, text in (("boyle", BOYLE), ("discrete", DISCRETE)):
    for size in (4, 8):
        job = f"{size} neurons on {name.replace('b', 'B', 1)} op-amps"
        JOBS[f"trials_{name}{size}"] = partial(
            trials, job, partial(memory, text), size, 2048, 20, 20
        )
        JOBS[f"run_{name}{size}"] = partial(single, job, text, size)
