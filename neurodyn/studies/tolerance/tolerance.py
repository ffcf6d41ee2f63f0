"""Monte Carlo over a circuit's parts: set the trials up, and run them in blocks."""

from concurrent.futures import Executor
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from neurodyn.circuit.model import BEFORE
from neurodyn.core import checks
from neurodyn.core.checks import Values
from neurodyn.core.errors import InputError
from neurodyn.core.resources import one_blas_thread
from neurodyn.core.signals import Signal
from neurodyn.studies.execution import Place, run_tasks
from neurodyn.studies.fingerprint import Study, study_of
from neurodyn.studies.tolerance.evaluation import Evaluator, block_size
from neurodyn.studies.tolerance.requirements import checks_of
from neurodyn.studies.tolerance.testbench import Testbench, testbench_of
from neurodyn.studies.tolerance.trials import Setup
from neurodyn.studies.tolerance.variation import Variation, factors_of
from neurodyn.studies.tolerance.yields import Yield

MOST_TRIALS = 50_000_000
_RECORD = np.dtype([("outcome", "i1"), ("check", "<u2"), ("margin", "<f4")])


def _run_block(evaluator: Evaluator, seed: int, block: int, count: int) -> bytes:
    size = block_size(evaluator)
    draws, numbers = evaluator.variation.draw(seed, block, size), block * size + np.arange(count)
    outcomes, margins, first = evaluator.run(draws[:, :count], numbers, explain=True)
    records = np.empty(count, _RECORD)
    records["outcome"], records["check"], records["margin"] = (
        outcomes,
        first,
        margins.min(axis=0).clip(-1e30, 1e30),
    )
    return records.tobytes()


def _setup(bench: Testbench, stimuli: set[Any], accuracy: float) -> Setup:
    circuit = bench.circuit
    sources = circuit.reduction.stamps.sources
    driven = {name for stimulus in stimuli for name in stimulus.sources}
    live = {
        p.name: p.law
        for p in sources
        if isinstance(p.law, Signal)
        and (p.law.steady_from > 0 or p.law(BEFORE) != p.law(0.0) or p.name in driven)
    }
    return Setup(circuit, live, bench.sizes, *bench.time_constants, accuracy, bench.swings)


def tolerance(
    model: Any,
    *,
    require: Any,
    parts: Any = None,
    distribution: str = "uniform",
    trials: int = 1000,
    offset: Any = None,
    gain: Any = None,
    temperature: Values = None,
    drift: Any = None,
    opens: Any = None,
    shorts: Any = None,
    start: Values = None,
    until: Any = None,
    target: Any = None,
    accuracy: float = 1e-6,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
) -> Yield:
    """Build a circuit `trials` times with its parts spread, and count those that meet every requirement.

    `parts` maps patterns to spreads, as in {"R*": "5%"}: the limits if `distribution` is "uniform", and
    three standard deviations if it is "gaussian" or "lognormal". A source's spread may be absolute
    ("3mV"). `offset` and `gain` spread every amplifier's; an op-amp's own offset is spread anyway.
    Each trial has a `temperature` in [low, high]
    °C, and each part in `drift` a coefficient within ± that many ppm/K. `opens` and `shorts` map
    patterns to probabilities. `target` asks which tolerance would reach that yield. `accuracy` is the
    integration error per step. With `out`, finished blocks are stored there and a second call resumes.

    >>> from neurodyn import Window, library
    >>> tolerance(library.lag(source=1), parts={"C*": "10%"}, require=[Window("out", "1ms", min=0.5)]).share
    1.0
    """
    bench, seed = testbench_of(model, start, until), checks.count("seed", seed, 0)
    own, trials = bench.circuit.deck.parts, checks.count("trials", trials, 1, MOST_TRIALS)
    shape = checks.choice(
        "distribution",
        {"normal": "gaussian", "log-normal": "lognormal", "log_normal": "lognormal"}.get(
            str(distribution), distribution
        ),
        ("uniform", "gaussian", "lognormal"),
    )
    degrees = None if temperature is None else checks.vector("temperature", temperature, 2)
    spreads = factors_of(own, parts, offset, gain, temperature, drift, opens, shorts)
    variation = Variation(*spreads, shape, degrees)
    listed_checks = checks_of(require, bench, seed)
    if len(listed_checks) > 10_000:
        raise InputError(
            "require",
            f"makes {len(listed_checks):,} checks, and the limit is 10,000; ask for fewer.",
        )
    unmoved = {
        node
        for check in listed_checks
        if check.stimulus.start is bench.usual.start and not check.stimulus.sources
        for node in check.nodes
    }
    if not len(variation.where("offset", "shift")) and any(
        piece.is_poised for piece in bench.pieces if not unmoved.isdisjoint(piece.nodes)
    ):
        raise InputError(
            "start",
            "is needed: the circuit would sit on an unstable equilibrium in every trial; give one.",
        )
    evaluator = Evaluator(
        _setup(
            bench, {check.stimulus for check in listed_checks}, checks.share("accuracy", accuracy)
        ),
        variation,
        listed_checks,
    )
    goal, size = None if target is None else checks.share("target", target), block_size(evaluator)
    study = Study("")
    if out is not None:
        setup = evaluator.setup
        study = study_of(setup.circuit.deck, setup, variation, listed_checks, trials, size, seed)

    def task_of(block: int) -> Any:
        return partial(_run_block, evaluator, seed, block, min(size, trials - block * size))

    with one_blas_thread():
        blocks, _ = run_tasks(
            "Running trials",
            study,
            task_of,
            -(-trials // size),
            Place(out, scheduler, executor),
            frees_threads=True,
        )
        return Yield(bench, evaluator, np.frombuffer(b"".join(blocks), _RECORD), seed, goal)
