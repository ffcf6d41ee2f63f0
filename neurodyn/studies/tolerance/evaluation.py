"""Put trial circuits through their checks, and say how the failures fail."""

from collections import defaultdict

import numpy as np

from neurodyn.circuit.nodal.explicit import Explicit
from neurodyn.core.checks import Array
from neurodyn.kernels.flows.batch import ARRIVED, ESCAPED, OUT_OF_STEPS
from neurodyn.kernels.simd import LANES
from neurodyn.studies.tolerance.checking import LATE, STILL, Check
from neurodyn.studies.tolerance.solved_trials import SolvedEquations, SolvedTrials
from neurodyn.studies.tolerance.transient import Setup, Stimulus, Transient
from neurodyn.studies.tolerance.trial_equations import TrialEquations
from neurodyn.studies.tolerance.trials import Trials
from neurodyn.studies.tolerance.variation import Variation, Varied

OUTCOMES = ("passed", "settled_wrong", "oscillating", "too_slow", "solver_failed")
PASSED, SETTLED_WRONG, OSCILLATING, TOO_SLOW, SOLVER_FAILED = range(len(OUTCOMES))


def _highest(times: Array, values: Array) -> Array:
    """The largest of values[step, node, trial], with a parabola through each peak and its neighbours."""
    spans, rises = np.diff(times, axis=0)[:, None], np.diff(values, axis=0)
    before, after = rises[:-1] / spans[:-1], rises[1:] / spans[1:]
    curvature = (before - after) / (spans[:-1] + spans[1:])
    above = (before - curvature * spans[:-1]) ** 2 / (4 * curvature)
    above = np.minimum(above, np.maximum(rises[:-1], -rises[1:]))
    peaks = np.where((before > 0) & (after < 0), values[1:-1] + above, -np.inf)
    return np.asarray(np.maximum(values.max(axis=0), peaks.max(axis=0, initial=-np.inf)))


def _watched(
    transient: Transient, checks: list[Check], nodes: list[str], readings: dict[float, Array]
) -> list[Array]:
    """For checks that watch, the distances that they are given. The transient must be at its start."""
    rows = [[nodes.index(node) for node in check.nodes] for check in checks]

    def distance(k: int, v: Array) -> Array:
        return np.asarray(np.abs(v - readings[checks[k].times[-1]])[..., rows[k], :])

    found = [np.array([distance(k, readings[t]) for t in c.times]) for k, c in enumerate(checks)]
    for time in np.unique(np.concatenate([check.times for check in checks])):
        for times, v in transient.trace(time, nodes):
            for k, check in enumerate(checks):
                if 0 < (j := np.searchsorted(check.times, time)) < len(check.times):
                    found[k][j] = np.maximum(found[k][j], _highest(times, distance(k, v)))
        for k, check in enumerate(checks):
            if time == check.times[-1]:
                found[k][..., transient.status != ARRIVED] = np.nan
    return found


def _by_figure(trials: Trials | SolvedTrials, check: Check) -> Array:
    assert isinstance(trials, SolvedTrials)
    assert check.figure
    transient, figures = trials.under(check.stimulus), np.full(trials.count, np.nan)
    for trial, times, readings in transient.runs(check.times[-1], check.nodes):
        figures[trial] = check.figure(times, readings)
    return np.where(transient.status == ARRIVED, check.margin(figures), np.nan)


def _followed(
    trials: Trials | SolvedTrials, transient: Transient, checks: list[Check], nodes: list[str]
) -> Array:
    """Run through the times of checks that share a stimulus, and give margins as [check, trial]."""
    readings = {}
    for time in np.unique(np.concatenate([check.times for check in checks])):
        transient.advance(time)
        readings[time] = np.where(transient.status == ARRIVED, transient.read(nodes), np.nan)
    watching = [check for check in checks if check.watches]
    if watching:  # only now is it known where they end
        again = trials.under(checks[0].stimulus)
        again.wanted = np.isfinite(readings[min(check.times[-1] for check in watching)][0])
        distances = dict(zip(watching, _watched(again, watching, nodes, readings), strict=True))
    margins = np.empty((len(checks), len(transient.status)))
    for k, check in enumerate(checks):
        if check.figure:
            margins[k] = _by_figure(trials, check)
            continue
        rows = [nodes.index(node) for node in check.nodes]
        seen = (
            distances[check]
            if check.watches
            else np.array([readings[t][rows] for t in check.times])
        )
        margins[k] = check.margin(seen)
    return np.where(np.isnan(margins) & (transient.status == ESCAPED), -1.0, margins)


class Evaluator:
    def __init__(self, setup: Setup, variation: Variation, checks: list[Check]) -> None:
        self.setup, self.variation, self.checks = setup, variation, checks
        read = {node for check in checks for node in check.nodes}
        nodal = setup.circuit.nodal
        self.equations = (
            TrialEquations(nodal, variation, list(setup.live), read)
            if isinstance(nodal, Explicit)
            else SolvedEquations(setup, variation, read)
        )

    def _trials(self, varied: Varied) -> Trials | SolvedTrials:
        if isinstance(self.equations, TrialEquations):
            return Trials(self.setup, self.equations, varied)
        return SolvedTrials(self.setup, self.equations, varied)

    def _why(
        self, transient: Transient, failing: list[tuple[Check, Array]], nodes: list[str]
    ) -> Array:
        """Let the failed trials run on, with the inputs held, and see what becomes of them."""
        transient.wanted = np.any([failed for _, failed in failing], axis=0)
        transient.hold_inputs()
        began, more, seen = transient.time, 3 * transient.time + 20 * self.setup.slow, []
        for share in LATE:
            transient.advance(began + share * more, 5000)
            seen.append(transient.read(nodes))
        moves = np.diff(seen, axis=0) / np.array([[self.setup.swings[node]] for node in nodes])
        moving = np.abs(moves).sum(axis=0) > STILL
        turning = np.any(
            moving & (np.abs(moves).sum(axis=0) > 1.01 * np.abs(moves.sum(axis=0))), axis=0
        )
        wrong = np.zeros(len(transient.wanted), dtype=bool)
        for check, failed in (pair for pair in failing if not pair[0].watches):
            at_rest = seen[-1][[nodes.index(node) for node in check.nodes]]
            wrong |= failed & ~(
                check.margin(np.repeat(at_rest[None], len(check.times), axis=0)) >= 0
            )
        kinds = [turning | (transient.status == OUT_OF_STEPS), wrong & ~moving.any(axis=0)]
        return np.select(kinds, [OSCILLATING, SETTLED_WRONG], TOO_SLOW)

    def _margins(
        self, trials: Trials | SolvedTrials, numbers: Array, explain: bool
    ) -> tuple[Array, Array]:
        """[check, trial]: the margin, and the outcome if that check is the one that fails."""
        by_stimulus: dict[Stimulus, list[int]] = defaultdict(list)
        for k, check in enumerate(self.checks):
            by_stimulus[check.stimulus].append(k)
        margins = np.empty((len(self.checks), trials.count))
        reasons = np.full(margins.shape, SETTLED_WRONG, dtype=np.int8)
        explained = np.zeros(trials.count, dtype=bool)
        for members in by_stimulus.values():
            checks = [self.checks[k].of_trials(numbers) for k in members]
            transient = trials.under(checks[0].stimulus)
            nodes = list(dict.fromkeys(node for check in checks for node in check.nodes))
            margins[members] = _followed(trials, transient, checks, nodes)
            failing = [
                (check, (margins[k] < 0) & ~explained)
                for k, check in zip(members, checks, strict=True)
                if check.share is None and not check.figure
            ]
            if explain and any(failed.any() for _, failed in failing):
                reasons[members] = self._why(transient, failing, nodes)
                reasons[[k for k in members if self.checks[k].figure]] = SETTLED_WRONG
                explained |= transient.wanted
        return margins, reasons

    def _verdicts(self, margins: Array) -> Array:
        """Where only a share of a requirement's checks must pass, all take the margin that decides."""
        verdicts = margins.copy()
        shares = {c.requirement: c.share for c in self.checks if c.share is not None}
        for requirement, share in shares.items():
            rows = [k for k, check in enumerate(self.checks) if check.requirement == requirement]
            needed = max(int(np.ceil(share * len(rows) - 1e-9)), 1)
            verdicts[rows] = np.where(
                np.isnan(margins[rows]).any(axis=0), np.nan, np.sort(margins[rows], axis=0)[-needed]
            )
        return verdicts

    def run(
        self, draws: Array, numbers: Array, explain: bool = False
    ) -> tuple[Array, Array, Array]:
        """Each trial's outcome, its margin on every check, and the check that it failed worst.

        The trials' `numbers` choose their cues. Without `explain`, every failure is called settled wrong.
        """
        count = draws.shape[1]
        padded = np.pad(draws, [(0, 0), (0, -count % LANES)]) if count % LANES else draws
        with np.errstate(all="ignore"):
            trials = self._trials(self.variation.applied(padded))
            found = self._margins(trials, np.pad(numbers, (0, -count % LANES), "edge"), explain)
            margins, reasons = (table[:, :count] for table in found)
        verdicts = self._verdicts(margins)
        failed = verdicts < 0
        first = np.argmax(failed & (margins < 0), axis=0)
        kinds = [failed.any(axis=0), np.isnan(verdicts).any(axis=0)]
        return (
            np.select(kinds, [reasons[first, np.arange(count)], SOLVER_FAILED], PASSED),
            verdicts,
            first,
        )


def block_size(evaluator: Evaluator) -> int:
    """Fixed by the circuit alone, and a whole number of vectors on any processor."""
    work = len(evaluator.variation.parts) * (
        1 + len({check.stimulus for check in evaluator.checks}) // 8
    )
    work *= 16 if isinstance(evaluator.equations, SolvedEquations) else 1
    return 1 << int(np.clip(np.log2(2**21 / work), 7, 10))
