"""What a tolerance study found: the yield, the parts to blame, and what to tighten."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from neurodyn.analysis.attractors import confidence_interval
from neurodyn.circuit.flat import flat_netlist
from neurodyn.circuit.opamps import instances
from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.resources import in_chunks, one_blas_thread
from neurodyn.core.results import Columns, Result
from neurodyn.core.signals import Constant
from neurodyn.core.wording import counted, listed, measured, percent
from neurodyn.studies.datasets import provenance, write_netcdf
from neurodyn.studies.tolerance.advice import advise, in_words
from neurodyn.studies.tolerance.evaluation import (
    OUTCOMES,
    PASSED,
    SOLVER_FAILED,
    Evaluator,
    block_size,
)
from neurodyn.studies.tolerance.testbench import Testbench

if TYPE_CHECKING:
    from xarray import Dataset

_MOST_RANKED = 20_000_000  # draws that are made again to rank the parts
_SEARCH_TRIALS = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Yield(Result):
    """`share` of the trials passed. A trial that the solver failed on counts as not passed, and apart."""

    bench: Testbench
    evaluator: Evaluator
    records: Array
    seed: int
    target: float | None
    scenario: str = ""

    @property
    def counts(self) -> dict[str, int]:
        return dict(
            zip(
                OUTCOMES,
                np.bincount(self.records["outcome"], minlength=len(OUTCOMES)).tolist(),
                strict=True,
            )
        )

    @property
    def share(self) -> float:
        return self.counts["passed"] / len(self.records)

    @property
    def interval(self) -> tuple[float, float]:
        """95%. Its ends take the solver's failures as all bad and as all good."""
        passed, trials = self.counts["passed"], len(self.records)
        return confidence_interval(passed, trials)[0], confidence_interval(
            passed + self.counts["solver_failed"], trials
        )[1]

    def draws(self, count: int) -> Array:
        size = block_size(self.evaluator)
        return np.hstack(
            [
                self.evaluator.variation.draw(self.seed, block, size)
                for block in range(-(-count // size))
            ]
        )[:, :count]

    @cached_property
    def blame(self) -> dict[str, float]:
        """Each factor's correlation with failure, or with the margin when failures or passes are too few."""
        factors = self.evaluator.variation.factors
        records = self.records[: max(_MOST_RANKED // len(factors), 1000)]
        known, failed = records["outcome"] != SOLVER_FAILED, records["outcome"] != PASSED
        effect = (failed if 10 <= failed[known].sum() <= known.sum() - 10 else records["margin"])[
            known
        ].astype(float)
        scores, draws = np.zeros(len(factors)), self.draws(len(records))[:, known]
        for feature in (draws, np.abs(draws)) if len(effect) and effect.std() else ():
            centred = feature - feature.mean(axis=1, keepdims=True)
            scores += (
                centred @ (effect - effect.mean()) / (np.linalg.norm(centred, axis=1) + 1e-300)
            ) ** 2 / (len(effect) * effect.var())
        scores[self.evaluator.variation.where("open", "short")] /= (
            2  # a fault and its size are the same feature
        )
        return {
            factors[k].name: float(np.sqrt(scores[k])) for k in np.argsort(-scores, kind="stable")
        }

    @property
    def ranking(self) -> list[str]:
        return list(self.blame)

    def _tried(self, draws: Array, numbers: Array) -> tuple[Array, Array]:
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

    def _failures(self, factors: Array, trials: int) -> int:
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

    @property
    def _is_drawn(self) -> bool:
        """Whether each trial has cues or examples of its own."""
        return any(check.drawn for check in self.evaluator.checks)

    @cached_property
    def _nominal(self) -> Array:
        """Whether the nominal circuit passes, on the cues of each of the first trials."""
        count = min(len(self.records), _SEARCH_TRIALS) if self._is_drawn else 1
        draws = np.zeros((len(self.evaluator.variation.factors), count))
        return np.asarray(self._tried(draws, np.arange(count))[0] == PASSED)

    @property
    def nominal_failure_rate(self) -> float:
        """0 or 1, unless cues or examples are drawn for each trial."""
        return float(1 - self._nominal.mean())

    @property
    def nominal_passes(self) -> bool:
        return bool(self._nominal.all())

    @cached_property
    def corners(self) -> list[dict[str, Any]]:
        """For the checks most at risk, every part at the end of its range that hurts that check."""
        factors, spread = (
            self.evaluator.variation.factors,
            self.evaluator.variation.where(
                "value", "shift", "gain", "offset", "drift", "temperature"
            ),
        )
        if not 0 < len(spread) * len(self.evaluator.checks) <= 50_000:
            return []
        single = np.zeros((len(factors), len(spread) + 1))
        single[spread, np.arange(len(spread))] = 1
        cued = int(np.argmax(self._nominal))  # cues on which the parts, and nothing else, can fail
        margins = np.nan_to_num(self._tried(single, np.full(single.shape[1], cued))[1])
        effects = margins[:, :-1] - margins[:, -1:]
        risky = np.argsort(margins[:, -1] - np.abs(effects).sum(axis=1), kind="stable")[:3]
        draws = np.zeros((len(factors), len(risky)))
        draws[spread] = -np.where(effects[risky] < 0, -1, 1).T
        outcomes, weights = self._tried(draws, np.full(len(risky), cued))[0], np.abs(effects[risky])
        failed = np.flatnonzero(self.records["outcome"][:_SEARCH_TRIALS] != PASSED)[:32]
        if len(failed) and np.all(outcomes == PASSED):
            # A saturated output hides what each part does, so push failed trials to their corners.
            leaning = self.draws(int(failed[-1]) + 1)[spread][:, failed]
            pushed = np.zeros((len(factors), len(failed)))
            pushed[spread] = np.where(leaning < 0, -1, 1)
            ended, margins = self._tried(pushed, failed)
            if len(lost := np.flatnonzero(ended != PASSED)[:1]):
                draws, outcomes, weights = pushed[:, lost], ended[lost], np.abs(leaning.T[lost])
                risky = np.argmin(np.nan_to_num(margins[:, lost]), axis=0)
        return [
            {
                "check": self.evaluator.checks[k].name,
                "passed": bool(outcomes[i] == PASSED),
                "ends": {
                    factors[spread[j]].name: "high" if draws[spread[j], i] > 0 else "low"
                    for j in np.argsort(-weights[i], kind="stable")[:100]
                },
            }
            for i, k in enumerate(risky)
        ]

    @cached_property
    def advice(self) -> dict[str, Any]:
        """For `target`: the loosest common factor on the spreads, and the fewest parts to tighten."""
        if self.target is None:
            return {}
        if self.counts["solver_failed"] > (1 - self.target) * len(self.records):
            return {"target": self.target, "loosest": None, "factor": None, "undecided": True}
        return advise(
            self.evaluator.variation, self._failures, self.ranking, self.target, len(self.records)
        )

    def netlist(self, trial: int) -> str:
        """That trial's circuit, set up for the check that it failed first."""
        trial, size = (
            checks.count("trial", trial, 0, len(self.records) - 1),
            block_size(self.evaluator),
        )
        variation, check = (
            self.evaluator.variation,
            self.evaluator.checks[self.records["check"][trial]],
        )
        varied = variation.applied(
            variation.draw(self.seed, trial // size, size)[:, [trial % size]]
        )
        stimulus = check.of_trials(np.array([trial])).stimulus
        held = {name: np.ravel(value)[0] for name, value in stimulus.sources.items()}
        parts = varied.parts_of(
            [
                replace(p, law=Constant(held[p.name])) if p.name in held else p
                for p in variation.parts
            ]
        )
        title = f"Trial {trial}, {OUTCOMES[self.records['outcome'][trial]]}: {check.name}"
        return flat_netlist(
            title,
            parts,
            self.bench.circuit,
            None if stimulus.start is None else stimulus.start.ravel(),
            max(check.times.max(), self.bench.until),
        )

    def findings(self) -> list[str]:
        counts, (low, high) = self.counts, self.interval
        said = [
            f"The yield is {percent(self.share)} of {counted(len(self.records), 'trial')} "
            f"(95%: {percent(low)} to {percent(high)})."
        ]
        if self._is_drawn:
            said.append(
                "Each trial has cues or examples of its own. With every part at its nominal value, "
                f"{percent(self.nominal_failure_rate)} of {counted(len(self._nominal), 'such trial')} fail."
            )
        elif not self.nominal_passes:
            said.append("The circuit fails even with every part at its nominal value.")
        words = {
            "settled_wrong": "settled wrong",
            "oscillating": "oscillate",
            "too_slow": "were too slow",
            "solver_failed": "defeated the solver",
        }
        if failures := listed(
            f"{counts[key]:,} {text}" for key, text in words.items() if counts[key]
        ):
            said.append(f"Of {'the rest' if counts['passed'] else 'them'}, {failures}.")
        noise = 3.5 / np.sqrt(min(len(self.records), _MOST_RANKED // len(self.blame)))
        if guilty := [name for name, score in self.blame.items() if score > noise][:4]:
            blamed = f"Most to blame {'is' if len(guilty) == 1 else 'are'}"
            said.append(
                f"{blamed if self.share < 1 else 'The margin depends most on'} {listed(guilty)}."
            )
        if self.corners:
            lost = [corner["check"] for corner in self.corners if not corner["passed"]]
            said.append(
                f"The worst-case corner fails the check “{lost[0]}”."
                if lost
                else "The worst-case corners that were tried pass."
                if self.share == 1
                else (
                    "No corner that was tried fails, though trials do, so the worst case is "
                    "undecided."
                )
            )
        said += [*self._about_offsets(), *(in_words(self.advice) if self.advice else ())]
        return [*said, *(() if self.bench.board else self.bench.circuit.deck.notes)]

    def _about_offsets(self) -> list[str]:
        variation, board = self.evaluator.variation, self.bench.board
        stages = [one.input_stage for one in instances(variation.parts)]
        sizes = [f.size for f in variation.factors if f.effect == "offset" and f.part in stages]
        if not sizes:
            return []
        said = (
            f"Each op-amp has an offset of its own, with a spread of ±{measured(max(sizes), 'V')}"
        )
        part = board.choices.amplifier if board else None
        if part and part.offset_max > max(sizes):
            said += f"; the {part.name}'s limit is {measured(part.offset_max, 'V')}, which `offset` can ask for"
        return [said + "."]

    def summary(self) -> dict[str, Any]:
        return {
            "yield": self.share,
            "interval": self.interval,
            "trials": len(self.records),
            "failures": {key: count for key, count in self.counts.items() if key != "passed"},
            "nominal_passes": self.nominal_passes,
            "nominal_failure_rate": self.nominal_failure_rate,
            "ranking": self.ranking[:100],
            "corners": self.corners,
            **({"advice": self.advice} if self.advice else {}),
        }

    @cached_property
    def dataset(self) -> "Dataset":
        from xarray import Dataset

        variables = {
            "outcome": ("trial", self.records["outcome"], {"flag_meanings": " ".join(OUTCOMES)}),
            "margin": ("trial", self.records["margin"]),
            "blame": ("factor", list(self.blame.values())),
        }
        return Dataset(variables, {"factor": self.ranking}, provenance(self.seed, self.scenario))

    def data(self) -> dict[str, Columns]:
        outcomes = np.array(OUTCOMES, dtype=object)[self.records["outcome"]]
        return {
            "trials": {
                "trial": np.arange(len(outcomes)),
                "outcome": outcomes,
                "margin": self.records["margin"],
            },
            "ranking": {"part": self.ranking, "blame": list(self.blame.values())},
        }

    def write_files(self, folder: Path) -> dict[str, str]:
        write_netcdf(self.dataset, folder / "tolerance.nc")
        files = {"dataset": "tolerance.nc"}
        for kind, name in list(enumerate(OUTCOMES))[1:]:
            if len(trials := np.flatnonzero(self.records["outcome"] == kind)):
                files[name] = re.sub("_", "-", f"trial-{name}.cir")
                (folder / files[name]).write_text(
                    self.netlist(int(trials[np.argmin(self.records["margin"][trials])])),
                    encoding="utf-8",
                )
        return files
