"""Exhaustive landscapes, and the short attractors of large networks, beside BoolNet."""

import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numba
import numpy as np

import neurodyn as nd
from benchmarks.harness import Missing, Timed, race, timed
from neurodyn.analysis.automata.listing import Listing
from neurodyn.core.checks import Array
from neurodyn.core.resources import thread_count

# Each row of the file is a gene: its inputs, then its truth table.
BOOLNET = """
suppressMessages(library(BoolNet))
rows <- as.matrix(read.table(commandArgs(TRUE)[1]))
k <- as.integer(commandArgs(TRUE)[2])
genes <- paste0("g", seq_len(nrow(rows)))
gene <- function(i) list(input = as.integer(rows[i, 1:k]), func = as.integer(rows[i, -(1:k)]),
                         expression = "")
net <- structure(class = "BooleanNetwork", list(
  interactions = setNames(lapply(seq_along(genes), gene), genes),
  genes = genes, fixed = setNames(rep(-1, length(genes)), genes)))
"""
EXHAUSTIVE = """
seconds <- system.time(found <- getAttractors(net, returnTable = FALSE))[["elapsed"]]
cat(seconds, sapply(found$attractors, function(a) a$basinSize))
"""
SAT_SEARCH = """
search <- function() getAttractors(net, method = "sat.restricted", maxAttractorLength = %d)
seconds <- system.time(found <- tryCatch(search(), error = function(e) NULL))[["elapsed"]]
cat(seconds, unlist(sapply(found$attractors, function(a) ncol(a$involvedStates))))
"""


def five_inputs(n: int) -> Array:
    rng, weights = np.random.default_rng(n), np.zeros((n, n))
    for row in weights:
        row[rng.choice(n, 5, replace=False)] = rng.normal(size=5)
    return weights


def boolnet(weights: Array, job: str = EXHAUSTIVE) -> Timed:
    inputs = np.array(list(product((-1, 1), repeat=np.count_nonzero(weights[0]))))
    rows = [[*(np.flatnonzero(row) + 1), *(inputs @ row[row != 0] > 0)] for row in weights]
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(table := Path(folder, "genes.txt"), rows, "%d")
        (script := Path(folder, "job.R")).write_text(BOOLNET + job)
        command = ["Rscript", script, table, str(inputs.shape[1])]
        done = shutil.which("Rscript") and subprocess.run(command, capture_output=True, text=True)
    if not done or done.returncode:
        raise Missing("BoolNet; install Debian's r-cran-boolnet or conda-forge's r-boolnet")
    seconds, *sizes = done.stdout.split()
    return Timed(float(seconds), sorted(map(int, sizes), reverse=True))


def landscape(n: int) -> None:
    weights = five_inputs(n)

    def compare(ours: nd.Basins, sizes: list[int]) -> str:
        assert ours.attractors.counts.tolist() == sizes
        return f"{len(sizes)} basin sizes equal"

    race(
        f"Landscape, {n} neurons, 5 inputs each",
        lambda: nd.basins(nd.Automaton(weights)),
        "BoolNet",
        partial(boolnet, weights),
        compare,
        target=50,
        rounds=3,
    )


def three_inputs(n: int, seed: int, signs: bool = True) -> Array:
    """Weights of ±1 leave no tie, and every input counts. With other weights one often decides alone."""
    rng, weights = np.random.default_rng([n, seed]), np.zeros((n, n))
    for row in weights:
        row[rng.choice(n, 3, replace=False)] = (
            rng.choice([-1, 1], 3) if signs else rng.normal(size=3)
        )
    return weights


def short_attractors(n: int, longest: int, signs: bool) -> None:
    """Five networks in turn."""
    nets = [three_inputs(n, seed, signs) for seed in range(5)]

    def peer() -> Timed:
        each = [boolnet(weights, SAT_SEARCH % longest) for weights in nets]
        return Timed(sum(one.seconds for one in each), [one.answer[::-1] for one in each])

    def compare(ours: list[Listing], periods: list[list[int]]) -> str:
        assert [found.periods.tolist() for found in ours] == periods
        return f"the periods of {sum(map(len, periods))} attractors equal"

    race(
        f"Attractors up to period {longest}, five nets of {n} neurons, {'±1' if signs else 'real'} weights",
        lambda: [nd.attractors(nd.Automaton(weights), longest=longest) for weights in nets],
        "BoolNet",
        peer,
        compare,
        target=2,
        rounds=3,
    )


@numba.njit(nogil=True)
def _scattered_reads(table: Array, first: int, last: int) -> int:
    total, mask = 0, len(table) - 1
    for s in range(first, last):
        mixed = s * 0x1E3779B97F4A7C15
        total += table[(mixed ^ (mixed >> 32)) & mask]
    return total


def dense_landscape(n: int, biased: bool) -> None:
    """No peer goes this far. The limit is one independent random read a state, on every thread."""
    rng = np.random.default_rng(n)
    weights, thresholds = rng.normal(size=(n, n)), biased * rng.normal(size=n)

    def limit() -> Timed:
        table, edges = np.ones(2**n, np.int32), np.linspace(0, 2**n, thread_count() + 1, dtype=int)
        _scattered_reads(table, edges[0], edges[0])
        with ThreadPoolExecutor(thread_count()) as pool:
            return timed(
                lambda: sum(pool.map(partial(_scattered_reads, table), edges[:-1], edges[1:]))
            )

    def compare(ours: nd.Basins, reads: int) -> str:
        assert ours.attractors.counts.sum() == reads
        return "basins add up to all states"

    job = f"Landscape, {n} neurons, dense" + ", with thresholds" * biased
    ours = partial(nd.basins, nd.Automaton(weights, thresholds), method="exhaustive")
    race(job, ours, "random reads", limit, compare, 0.25, 3)


JOBS = {
    "attractors50": partial(short_attractors, 50, 4, True),
    "attractors100": partial(short_attractors, 100, 2, True),
    "attractors200": partial(short_attractors, 200, 4, False),
    "landscape24": partial(landscape, 24),
    "landscape26": partial(landscape, 26),
    "landscape28": partial(dense_landscape, 28, False),
    "landscape28_biased": partial(dense_landscape, 28, True),
}
