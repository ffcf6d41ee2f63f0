"""Start-up times, and how time and memory grow with the job. Every figure is from a new process."""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import timed

# Each is a smaller size and a call of that size, `n`.
GROWING = {
    "states of an automaton": (2**22, "nd.basins(nd.Automaton(ring(round(np.log2(n)))))"),
    "starts of a flow": (20_000, "nd.basins(nd.Continuous(ring(16), gain=3), samples=n)"),
    "tolerance trials": (
        50_000,
        "nd.tolerance(nd.library.lag(source=1), parts={'C*': 0.2}, trials=n,"
        " require=[nd.Window('out', '1ms', min=0.62)])",
    ),
    "cues": (1000, "nd.recall(nd.Memory({'count': 50, 'size': 500}), trials=n // 50)"),
}
MEASURE = """
import resource, time, numpy as np, neurodyn as nd
def ring(k): return np.roll(np.eye(k), 1, 0) + np.roll(np.eye(k), -1, 0) + 0.5 * np.eye(k)
def job(n): {call}
job({size} // 16)
began = time.perf_counter()
job({size})
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def start_up() -> None:
    command = Path(sys.executable).with_name("neurodyn")
    with tempfile.TemporaryDirectory() as folder:
        run = [command, "run", "hopfield_pair", "--out", Path(folder, "out")]
        empty = {"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))}
        for job, arguments, variables, rounds, target in (
            ("import neurodyn", [sys.executable, "-c", "import neurodyn"], {}, 5, 0.5),
            ("neurodyn --help", [command, "--help"], {}, 5, 0.5),
            ("hopfield_pair with its report, no kernel cached", run, empty, 1, 30),
            ("The same, cached", run, empty, 3, 4),
        ):
            call = partial(
                subprocess.run,
                arguments,
                env=os.environ | variables,
                capture_output=True,
                check=True,
            )
            seconds = statistics.median(timed(call).seconds for _ in range(rounds))
            verdict = "met" if seconds <= target else "missed"
            print(f"| {job} | {seconds:.3g} s | | | {target:g} s, {verdict} | |", flush=True)


def growth() -> None:
    for name, (size, call) in GROWING.items():
        factor, figures = 8 if "automaton" in name else 10, []  # states come in powers of two
        for n in (size, factor * size):
            script = MEASURE.format(call=call, size=n)
            figures.append(
                [*map(float, subprocess.check_output([sys.executable, "-c", script]).split())]
            )
        (seconds, memory), (more_seconds, more_memory) = figures
        print(
            f"| {factor} × {size:,} {name} | {more_seconds:.3g} s, {more_memory:.0f} MB | | "
            f"time {more_seconds / seconds:.1f}×, peak memory {more_memory / memory:.1f}× | | |",
            flush=True,
        )


JOBS = {"start_up": start_up, "growth": growth}
