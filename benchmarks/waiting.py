"""Start-up times, each from a new process."""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import timed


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


JOBS = {"start_up": start_up}
