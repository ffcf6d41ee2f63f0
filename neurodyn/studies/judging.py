"""Put trial circuits through their checks, and say how the failures fail."""

from collections import defaultdict

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.kernels import batch
from neurodyn.kernels.simd import LANES
from neurodyn.studies.plan import Plan
from neurodyn.studies.requirements import LATE, STILL, Check
from neurodyn.studies.trials import Course, Setup, Stimulus, Trials
from neurodyn.studies.variation import Variation

OUTCOMES = ("passed", "settled_wrong", "oscillating", "too_slow", "solver_failed")
PASSED, SETTLED_WRONG, OSCILLATING, TOO_SLOW, SOLVER_FAILED = range(len(OUTCOMES))


def _followed(course: Course, checks: list[Check], nodes: list[str]) -> Array:
    """Run through the times of the checks, and give their margins as [check, trial]."""
    readings = {}
    for time in np.unique(np.concatenate([check.times for check in checks])):
        course.advance(time)
        readings[time] = np.where(course.status == batch.ARRIVED, course.read(nodes), np.nan)
    margins = np.empty((len(checks), len(course.status)))
    for k, check in enumerate(checks):
        rows = [nodes.index(node) for node in check.nodes]
        margins[k] = check.margin(np.array([readings[time][rows] for time in check.times]))
    return np.where(np.isnan(margins) & (course.status == batch.ESCAPED), -1.0, margins)


class Judge:
    def __init__(self, setup: Setup, variation: Variation, checks: list[Check]) -> None:
        self.setup, self.variation, self.checks = setup, variation, checks
        read = {node for check in checks for node in check.nodes}
        self.plan = Plan(setup.circuit, variation, list(setup.live), read)

    def _why(self, course: Course, failing: list[tuple[Check, Array]], nodes: list[str]) -> Array:
        """Let the failed trials run on, with the inputs held, and see what becomes of them."""
        course.wanted = np.any([failed for _, failed in failing], axis=0)
        course.hold_inputs()
        began, more, seen = course.time, 3 * course.time + 20 * self.setup.slow, []
        for share in LATE:
            course.advance(began + share * more, 5000)
            seen.append(course.read(nodes))
        moves = np.diff(seen, axis=0) / self.setup.scale
        moving = np.abs(moves).sum(axis=0) > STILL
        turning = np.any(
            moving & (np.abs(moves).sum(axis=0) > 1.01 * np.abs(moves.sum(axis=0))), axis=0
        )
        wrong = np.zeros(len(course.wanted), dtype=bool)
        for check, failed in failing:
            at_rest = seen[-1][[nodes.index(node) for node in check.nodes]]
            wrong |= failed & ~(
                check.margin(np.repeat(at_rest[None], len(check.times), axis=0)) >= 0
            )
        kinds = [turning | (course.status == batch.OUT_OF_STEPS), wrong & ~moving.any(axis=0)]
        return np.select(kinds, [OSCILLATING, SETTLED_WRONG], TOO_SLOW)

    def _margins(self, trials: Trials, explain: bool) -> tuple[Array, Array]:
        """[check, trial]: the margin, and the outcome if that check is the one that fails."""
        by_stimulus: dict[Stimulus, list[int]] = defaultdict(list)
        for k, check in enumerate(self.checks):
            by_stimulus[check.stimulus].append(k)
        margins = np.empty((len(self.checks), trials.count))
        reasons = np.full(margins.shape, SETTLED_WRONG, dtype=np.int8)
        explained = np.zeros(trials.count, dtype=bool)
        for stimulus, members in by_stimulus.items():
            checks, course = [self.checks[k] for k in members], trials.begin(stimulus)
            nodes = list(dict.fromkeys(node for check in checks for node in check.nodes))
            margins[members] = _followed(course, checks, nodes)
            failing = [
                (self.checks[k], (margins[k] < 0) & ~explained)
                for k in members
                if self.checks[k].group < 0
            ]
            if explain and any(failed.any() for _, failed in failing):
                reasons[members] = self._why(course, failing, nodes)
                explained |= course.wanted
        return margins, reasons

    def _verdicts(self, margins: Array) -> Array:
        """Where only a share of a group of checks must pass, all take the margin that decides."""
        verdicts = margins.copy()
        for group in {check.group for check in self.checks} - {-1}:
            rows = [k for k, check in enumerate(self.checks) if check.group == group]
            needed = max(int(np.ceil(self.checks[rows[0]].share * len(rows) - 1e-9)), 1)
            verdicts[rows] = np.where(
                np.isnan(margins[rows]).any(axis=0), np.nan, np.sort(margins[rows], axis=0)[-needed]
            )
        return verdicts

    def run(self, draws: Array, explain: bool = False) -> tuple[Array, Array, Array]:
        """Each trial's outcome, its margin on every check, and the check that it failed worst.

        Without `explain`, every failure is called settled wrong.
        """
        count = draws.shape[1]
        padded = np.pad(draws, [(0, 0), (0, -count % LANES)]) if count % LANES else draws
        with np.errstate(all="ignore"):
            trials = Trials(self.setup, self.plan, self.variation.applied(padded))
            margins, reasons = (table[:, :count] for table in self._margins(trials, explain))
        verdicts = self._verdicts(margins)
        failed = verdicts < 0
        first = np.argmax(failed & (margins < 0), axis=0)
        kinds = [failed.any(axis=0), np.isnan(verdicts).any(axis=0)]
        return (
            np.select(kinds, [reasons[first, np.arange(count)], SOLVER_FAILED], PASSED),
            verdicts,
            first,
        )


def block_size(judge: Judge) -> int:
    """Fixed by the circuit alone, and a whole number of vectors on any processor."""
    work = len(judge.variation.parts) * (1 + len({check.stimulus for check in judge.checks}) // 8)
    return 1 << int(np.clip(np.log2(2**21 / work), 7, 10))
