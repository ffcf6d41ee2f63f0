"""Run the jobs named on the command line, or all of them."""

import platform
import sys

import numpy as np
from threadpoolctl import threadpool_info

from benchmarks import (
    automata,
    circuits,
    continuation,
    devices,
    equations,
    flows,
    growth,
    learning,
    waiting,
)
from benchmarks.harness import Missing
from neurodyn.core.resources import thread_count
from neurodyn.kernels.simd import LANES

JOBS = {
    **automata.JOBS,
    **flows.JOBS,
    **equations.JOBS,
    **continuation.JOBS,
    **circuits.JOBS,
    **devices.JOBS,
    **learning.JOBS,
    **waiting.JOBS,
    **growth.JOBS,
}

if unknown := set(sys.argv[1:]) - set(JOBS):
    sys.exit(f"Unknown job {unknown.pop()}; choose from {', '.join(JOBS)}.")
blas = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
print(f"{platform.machine()}, {thread_count()} threads, {LANES} lanes")
print(f"NumPy {np.__version__}, BLAS kernel {blas}\n")
print("| Job | neurodyn | Peer | Ratio (range) | Target | Agreement |\n" + "|---" * 6 + "|")
for name in sys.argv[1:] or JOBS:
    try:
        JOBS[name]()
    except Missing as reason:
        print(f"| {name} | | missing: {reason} | | | |")
