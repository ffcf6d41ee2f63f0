"""Monte Carlo over a circuit's parts: set the trials up, and run them in blocks."""

from concurrent.futures import Executor
from functools import partial
from os import PathLike

import numpy as np

from neurodyn.circuit.nodal.nodal import BEFORE
from neurodyn.core import checks
from neurodyn.core.checks import Quantity, Values
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.resources import one_blas_thread
from neurodyn.core.results import Deferred
from neurodyn.core.signals import Signal
from neurodyn.studies.execution import Place, Task, run_tasks
from neurodyn.studies.fingerprint import Study, study_of
from neurodyn.studies.tolerance.advice import Advice, advise
from neurodyn.studies.tolerance.checking import Check
from neurodyn.studies.tolerance.diagnosis import Sample, blame_of, corners_of, nominal_passes
from neurodyn.studies.tolerance.evaluation import SOLVER_FAILED, Evaluator, block_size
from neurodyn.studies.tolerance.requirements import Requirements, checks_of, reads_measures
from neurodyn.studies.tolerance.testbench import Testbench, testbench_of
from neurodyn.studies.tolerance.transient import Setup, Stimulus
from neurodyn.studies.tolerance.variation import Spreads, Variation, variation_of
from neurodyn.studies.tolerance.yields import Yield

MOST_TRIALS = 50_000_000

MOST_CHECKS = 10_000
_RECORD = np.dtype([("outcome", "i1"), ("check", "<u2"), ("margin", "<f4")])


def _run_block(evaluator: Evaluator, seed: int, block: int, count: int) -> bytes:
    size = block_size(evaluator)
    draws, numbers = evaluator.variation.draw(seed, block, size), block * size + np.arange(count)
    outcomes, margins, first = evaluator.run(draws[:, :count], numbers, explain=True)
    records = np.empty(count, _RECORD)
    records["outcome"] = outcomes
    records["check"] = first
    records["margin"] = margins.min(axis=0).clip(-1e30, 1e30)
    return records.tobytes()


def _setup(bench: Testbench, stimuli: set[Stimulus], accuracy: float) -> Setup:
    circuit = bench.circuit
    sources = circuit.nodal.sources
    driven = {name for stimulus in stimuli for name in stimulus.sources}
    live = {
        p.name: p.law
        for p in sources
        if isinstance(p.law, Signal)
        and (p.law.changes or p.law(BEFORE) != p.law(0.0) or p.name in driven)
    }
    slow, fast = bench.time_constants
    return Setup(
        circuit,
        live,
        size=bench.sizes,
        slow=slow,
        fast=fast,
        longest=bench.longest_step,
        tolerance=accuracy,
        swings=bench.swings,
    )


def _refuse_poised(bench: Testbench, variation: Variation, wanted: list[Check]) -> None:
    unmoved = {
        node
        for check in wanted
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


def _run_trials(evaluator: Evaluator, trials: int, seed: int, place: Place) -> Sample:
    study, setup, size = Study(""), evaluator.setup, block_size(evaluator)
    if place.folder is not None:
        inputs = setup.circuit.deck, setup, evaluator.variation, evaluator.checks
        study = study_of(*inputs, trials, size, seed)

    def task_of(block: int) -> Task:
        return partial(_run_block, evaluator, seed, block, min(size, trials - block * size))

    with one_blas_thread():
        blocks, _ = run_tasks(
            "Running trials", study, task_of, -(-trials // size), place, frees_threads=True
        )
    return Sample(evaluator, np.frombuffer(b"".join(blocks), _RECORD), seed)


def _yield_of(bench: Testbench, sample: Sample, target: float | None) -> Yield:
    blame, nominal = Deferred(partial(blame_of, sample)), Deferred(partial(nominal_passes, sample))
    advice, trials = Advice(), len(sample.records)
    if target is not None:
        if np.sum(sample.records["outcome"] == SOLVER_FAILED) > (1 - target) * trials:
            advice = Advice(target=target, loosest=None, factor=None, undecided=True)
        else:
            advice = advise(
                sample.evaluator.variation, sample.failures, list(blame()), target, trials
            )
    corners = Deferred(partial(corners_of, sample, nominal))
    return Yield(
        bench, sample, advice, find_blame=blame, find_nominal=nominal, find_corners=corners
    )


def tolerance(
    model: Model,
    *,
    require: Requirements,
    parts: Spreads | None = None,
    distribution: str = "uniform",
    trials: int = 1000,
    offset: Quantity | None = None,
    gain: Quantity | None = None,
    temperature: Values = None,
    drift: Spreads | None = None,
    opens: Spreads | None = None,
    shorts: Spreads | None = None,
    start: Values = None,
    until: Quantity | None = None,
    target: Quantity | None = None,
    accuracy: float = 1e-6,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
) -> Yield:
    """Build a circuit `trials` times with its parts spread, and count those that meet every requirement.

    `parts` maps patterns to spreads, as in {"R*": "5%"}: the limits if `distribution` is "uniform", and
    three standard deviations if it is "gaussian" or "lognormal". A source's spread may be absolute
    ("3mV"), and so may that of a device's parameter, which is named as in "Q*.BF". `offset` and `gain`
    spread every amplifier's; an op-amp's own offset is spread anyway. Each trial has a `temperature` in
    [low, high] °C, and each part in `drift` a coefficient within ± that many ppm/K. `opens` and `shorts` map
    patterns to probabilities. `target` asks which tolerance would reach that yield. `accuracy` is the
    integration error per step. With `out`, finished blocks are stored there and a second call resumes.

    >>> from neurodyn import Window, library
    >>> tolerance(library.lag(source=1), parts={"C*": "10%"}, require=[Window("out", "1ms", min=0.5)]).share
    1.0
    """
    bench, seed = (
        testbench_of(model, start, until, reads_measures(require)),
        checks.count("seed", seed, 0),
    )
    trials = checks.count("trials", trials, 1, MOST_TRIALS)
    variation = variation_of(
        bench.circuit.deck,
        spreads=parts,
        distribution=distribution,
        offset=offset,
        gain=gain,
        temperature=temperature,
        drift=drift,
        opens=opens,
        shorts=shorts,
    )
    wanted = checks_of(require, bench, seed)
    if len(wanted) > MOST_CHECKS:
        raise InputError(
            "require",
            f"makes {len(wanted):,} checks, and the limit is {MOST_CHECKS:,}; ask for fewer.",
        )
    _refuse_poised(bench, variation, wanted)
    setup = _setup(bench, {check.stimulus for check in wanted}, checks.share("accuracy", accuracy))
    goal = None if target is None else checks.share("target", target)
    sample = _run_trials(
        Evaluator(setup, variation, wanted), trials, seed, Place(out, scheduler, executor)
    )
    return _yield_of(bench, sample, goal)
