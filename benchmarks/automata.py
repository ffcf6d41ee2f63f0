"""Exhaustive landscapes beside BoolNet."""

import shutil
import subprocess
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import neurodyn as nd
from benchmarks.harness import Missing, Timed, race
from neurodyn.core.checks import Array

# Each row of the file is a gene: its five inputs, then its truth table.
BOOLNET = """
suppressMessages(library(BoolNet))
rows <- as.matrix(read.table(commandArgs(TRUE)[1]))
genes <- paste0("g", seq_len(nrow(rows)))
gene <- function(i) list(input = as.integer(rows[i, 1:5]), func = as.integer(rows[i, -(1:5)]),
                         expression = "")
net <- structure(class = "BooleanNetwork", list(
  interactions = setNames(lapply(seq_along(genes), gene), genes),
  genes = genes, fixed = setNames(rep(-1, length(genes)), genes)))
seconds <- system.time(found <- getAttractors(net, returnTable = FALSE))[["elapsed"]]
cat(seconds, sapply(found$attractors, function(a) a$basinSize))
"""


def five_inputs(n: int) -> Array:
    rng, weights = np.random.default_rng(n), np.zeros((n, n))
    for row in weights:
        row[rng.choice(n, 5, replace=False)] = rng.normal(size=5)
    return weights


def boolnet(weights: Array) -> Timed:
    inputs = np.array(list(product((-1, 1), repeat=5)))
    rows = [[*(np.flatnonzero(row) + 1), *(inputs @ row[row != 0] > 0)] for row in weights]
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(table := Path(folder, "genes.txt"), rows, "%d")
        (script := Path(folder, "job.R")).write_text(BOOLNET)
        command = ["Rscript", script, table]
        done = shutil.which("Rscript") and subprocess.run(command, capture_output=True, text=True)
    if not done or done.returncode:
        raise Missing("BoolNet; put the Rscript of conda-forge's r-boolnet on PATH")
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


JOBS = {"landscape24": partial(landscape, 24), "landscape26": partial(landscape, 26)}
