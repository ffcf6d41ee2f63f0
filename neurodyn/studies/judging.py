"""Put trial circuits through their checks, and say how the failures fail."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.kernels import batch
from neurodyn.kernels.simd import LANES
from neurodyn.studies.requirements import LATE, STILL, Check
from neurodyn.studies.trials import Course, Setup, Stimulus, Trials
from neurodyn.studies.variation import Variation

OUTCOMES = ("passed", "settled_wrong", "oscillating", "too_slow", "solver_failed")
PASSED, SETTLED_WRONG, OSCILLATING, TOO_SLOW, SOLVER_FAILED = range(len(OUTCOMES))


@dataclass(frozen=True, eq=False)
class Judge:
    setup: Setup
    variation: Variation
    checks: list[Check]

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

    def run(self, draws: Array, explain: bool = False) -> tuple[Array, Array, Array]:
        """Each trial's outcome, its margin on every check, and the check that it failed worst.

        Without `explain`, every failure is called settled wrong.
        """
        count = draws.shape[1]
        padded = np.pad(draws, [(0, 0), (1, -(count + 1) % LANES)])
        by_stimulus: dict[Stimulus, list[int]] = defaultdict(list)
        for k, check in enumerate(self.checks):
            by_stimulus[check.stimulus].append(k)
        margins = np.empty((len(self.checks), padded.shape[1]))
        reasons = np.full(margins.shape, SETTLED_WRONG, dtype=np.int8)
        with np.errstate(all="ignore"):
            trials = Trials(self.setup, self.variation.applied(padded))
            explained = np.zeros(padded.shape[1], dtype=bool)
            for stimulus, members in by_stimulus.items():
                checks, course = [self.checks[k] for k in members], trials.begin(stimulus)
                nodes, readings = (
                    list(dict.fromkeys(node for check in checks for node in check.nodes)),
                    {},
                )
                for time in np.unique(np.concatenate([check.times for check in checks])):
                    course.advance(time)
                    readings[time] = np.where(
                        course.status == batch.ARRIVED, course.read(nodes), np.nan
                    )
                for k, check in zip(members, checks, strict=True):
                    margins[k] = check.margin(
                        np.array(
                            [
                                readings[t][[nodes.index(n) for n in check.nodes]]
                                for t in check.times
                            ]
                        )
                    )
                    margins[k, np.isnan(margins[k]) & (course.status == batch.ESCAPED)] = -1.0
                failing = [
                    (self.checks[k], (margins[k] < 0) & ~explained)
                    for k in members
                    if self.checks[k].group < 0
                ]
                if explain and any(failed.any() for _, failed in failing):
                    reasons[members] = self._why(course, failing, nodes)
                    explained |= course.wanted
        margins, reasons = margins[:, 1 : count + 1], reasons[:, 1 : count + 1]
        verdicts = margins.copy()
        for group in {check.group for check in self.checks} - {-1}:
            rows = [k for k, check in enumerate(self.checks) if check.group == group]
            needed = max(int(np.ceil(self.checks[rows[0]].share * len(rows) - 1e-9)), 1)
            verdicts[rows] = np.where(
                np.isnan(margins[rows]).any(axis=0), np.nan, np.sort(margins[rows], axis=0)[-needed]
            )
        failed = verdicts < 0
        first = np.argmax(failed & (margins < 0), axis=0)
        kinds = [failed.any(axis=0), np.isnan(verdicts).any(axis=0)]
        return (
            np.select(kinds, [reasons[first, np.arange(count)], SOLVER_FAILED], PASSED),
            verdicts,
            first,
        )


def block_size(judge: Judge) -> int:
    """Fixed by the circuit alone. With the nominal trial that goes first, it fills whole vectors."""
    work = len(judge.variation.parts) * (1 + len({check.stimulus for check in judge.checks}) // 8)
    return (1 << int(np.clip(np.log2(2**21 / work), 7, 10))) - 1
