"""Why trials fail: the parts to blame, the nominal circuit's own failures, and the worst-case corners."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.resources import in_chunks, one_blas_thread
from neurodyn.studies.tolerance.evaluation import PASSED, SOLVER_FAILED, Evaluator, block_size

MOST_RANKED = 20_000_000  # draws that are made again to rank the parts
_SEARCH_TRIALS = 2000
_MOST_SENSITIVITIES = 50_000  # spreads times checks, for which corners are sought


class Corner(TypedDict):
    check: str
    passed: bool
    ends: dict[str, str]  # "high" or "low" for each factor, the weightiest first


@dataclass(frozen=True, eq=False)
class Sample:
    """The trials that were run. Their draws are made again from the seed when they are needed."""

    evaluator: Evaluator
    records: Array
    seed: int

    @property
    def is_drawn(self) -> bool:
        """Whether each trial has cues or examples of its own."""
        return any(check.drawn for check in self.evaluator.checks)

    def draws(self, count: int) -> Array:
        size = block_size(self.evaluator)
        return np.hstack(
            [
                self.evaluator.variation.draw(self.seed, block, size)
                for block in range(-(-count // size))
            ]
        )[:, :count]

    def tried(self, draws: Array, numbers: Array) -> tuple[Array, Array]:
        """Outcomes and margins, with the cues of the trials that have those numbers."""
        with one_blas_thread():
            runs = list(
                in_chunks(
                    "Trying variations",
                    lambda rows, _: self.evaluator.run(draws[:, rows], numbers[rows]),
                    draws.shape[1],
                    block_size(self.evaluator),
                )
            )
        return np.concatenate([run[0] for run in runs]), np.hstack([run[1] for run in runs])

    def failures(self, factors: Array, trials: int) -> int:
        """Among the first trials, with these factors on the spreads."""
        variation, size = self.evaluator.variation, block_size(self.evaluator)

        def work(rows: slice, _: Array) -> int:
            numbers = np.arange(rows.start, rows.stop)
            draws = variation.draw(self.seed, rows.start // size, size)[:, : len(numbers)]
            return int(
                np.sum(self.evaluator.run(variation.scaled(draws, factors), numbers)[0] != PASSED)
            )

        with one_blas_thread():
            return sum(in_chunks("Trying variations", work, trials, size))


def blame_of(sample: Sample) -> dict[str, float]:
    variation = sample.evaluator.variation
    records = sample.records[: max(MOST_RANKED // len(variation.factors), 1000)]
    known, failed = records["outcome"] != SOLVER_FAILED, records["outcome"] != PASSED
    enough_of_each = 10 <= failed[known].sum() <= known.sum() - 10
    effect = (failed if enough_of_each else records["margin"])[known].astype(float)
    scores, draws = np.zeros(len(variation.factors)), sample.draws(len(records))[:, known]
    for feature in (draws, np.abs(draws)) if len(effect) and effect.std() else ():
        centred = feature - feature.mean(axis=1, keepdims=True)
        along = centred @ (effect - effect.mean()) / (np.linalg.norm(centred, axis=1) + 1e-300)
        scores += along**2 / (len(effect) * effect.var())
    scores[variation.where("open", "short")] /= 2  # a fault and its size are the same feature
    order = np.argsort(-scores, kind="stable")
    return {variation.factors[k].name: float(np.sqrt(scores[k])) for k in order}


def nominal_passes(sample: Sample) -> Array:
    """Whether the nominal circuit passes, on the cues of each of the first trials."""
    count = min(len(sample.records), _SEARCH_TRIALS) if sample.is_drawn else 1
    draws = np.zeros((len(sample.evaluator.variation.factors), count))
    return np.asarray(sample.tried(draws, np.arange(count))[0] == PASSED)


def corners_of(sample: Sample, find_nominal: Callable[[], Array]) -> list[Corner]:
    """By one-at-a-time sensitivities of the margins."""
    variation, checks = sample.evaluator.variation, sample.evaluator.checks
    factors = variation.factors
    spread = variation.where("value", "shift", "gain", "offset", "drift", "temperature")
    if not 0 < len(spread) * len(checks) <= _MOST_SENSITIVITIES:
        return []
    single = np.zeros((len(factors), len(spread) + 1))
    single[spread, np.arange(len(spread))] = 1
    cued = int(np.argmax(find_nominal()))  # cues on which the parts, and nothing else, can fail
    margins = np.nan_to_num(sample.tried(single, np.full(single.shape[1], cued))[1])
    effects = margins[:, :-1] - margins[:, -1:]
    risky = np.argsort(margins[:, -1] - np.abs(effects).sum(axis=1), kind="stable")[:3]
    draws = np.zeros((len(factors), len(risky)))
    draws[spread] = -np.where(effects[risky] < 0, -1, 1).T
    outcomes, weights = sample.tried(draws, np.full(len(risky), cued))[0], np.abs(effects[risky])
    failed = np.flatnonzero(sample.records["outcome"][:_SEARCH_TRIALS] != PASSED)[:32]
    if len(failed) and np.all(outcomes == PASSED):
        # A saturated output hides what each part does, so push failed trials to their corners.
        leaning = sample.draws(int(failed[-1]) + 1)[spread][:, failed]
        pushed = np.zeros((len(factors), len(failed)))
        pushed[spread] = np.where(leaning < 0, -1, 1)
        ended, margins = sample.tried(pushed, failed)
        if len(lost := np.flatnonzero(ended != PASSED)[:1]):
            draws, outcomes, weights = pushed[:, lost], ended[lost], np.abs(leaning.T[lost])
            risky = np.argmin(np.nan_to_num(margins[:, lost]), axis=0)
    return [
        Corner(
            check=checks[k].name,
            passed=bool(outcomes[i] == PASSED),
            ends={
                factors[spread[j]].name: "high" if draws[spread[j], i] > 0 else "low"
                for j in np.argsort(-weights[i], kind="stable")[:100]
            },
        )
        for i, k in enumerate(risky)
    ]
