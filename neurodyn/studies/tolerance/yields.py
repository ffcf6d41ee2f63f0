"""What a tolerance study found: the yield, the parts to blame, and what to tighten."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from neurodyn.analysis.attractors import confidence_interval
from neurodyn.circuit.flat import flat_netlist
from neurodyn.circuit.opamp_instances import instances
from neurodyn.circuit.opamps import OpAmp
from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.results import Columns, Deferred, Result, Summary
from neurodyn.core.signals import Constant
from neurodyn.core.wording import counted, listed, measured, percent
from neurodyn.studies.datasets import provenance, write_netcdf
from neurodyn.studies.tolerance.advice import Advice, in_words
from neurodyn.studies.tolerance.diagnosis import MOST_RANKED, Corner, Sample
from neurodyn.studies.tolerance.evaluation import (
    OUTCOMES,
    block_size,
)
from neurodyn.studies.tolerance.testbench import Testbench

if TYPE_CHECKING:
    from xarray import Dataset


@dataclass(frozen=True, eq=False, repr=False)
class Yield(Result):
    """`share` of the trials passed. A trial that the solver failed on counts as not passed, and apart."""

    key = "tolerance"

    bench: Testbench
    sample: Sample
    advice: (
        Advice  # for a target: the loosest factor on the spreads, and the fewest parts to tighten
    )
    find_blame: Deferred[dict[str, float]]
    find_nominal: Deferred[Array]
    find_corners: Deferred[list[Corner]]
    scenario: str = ""

    @property
    def records(self) -> Array:
        """Each trial's outcome, its worst margin, and the check that it failed first."""
        return self.sample.records

    def from_scenario(self, document: str) -> "Yield":
        return replace(self, scenario=document)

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

    @property
    def blame(self) -> dict[str, float]:
        """Each factor's correlation with failure, or with the margin when failures or passes are too few."""
        return self.find_blame()

    @property
    def ranking(self) -> list[str]:
        return list(self.blame)

    @property
    def nominal_failure_rate(self) -> float:
        """0 or 1, unless cues or examples are drawn for each trial."""
        return float(1 - self.find_nominal().mean())

    @property
    def nominal_passes(self) -> bool:
        return bool(self.find_nominal().all())

    @property
    def corners(self) -> list[Corner]:
        """For the checks most at risk, every part at the end of its range that hurts that check."""
        return self.find_corners()

    def netlist(self, trial: int) -> str:
        """That trial's circuit, set up for the check that it failed first."""
        trial = checks.count("trial", trial, 0, len(self.records) - 1)
        size = block_size(self.sample.evaluator)
        variation = self.sample.evaluator.variation
        check = self.sample.evaluator.checks[self.records["check"][trial]]
        varied = variation.applied(
            variation.draw(self.sample.seed, trial // size, size)[:, [trial % size]]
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
        if self.sample.is_drawn:
            said.append(
                "Each trial has cues or examples of its own. With every part at its nominal value, "
                f"{percent(self.nominal_failure_rate)} of {counted(len(self.find_nominal()), 'such trial')} fail."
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
        noise = 3.5 / np.sqrt(min(len(self.records), MOST_RANKED // len(self.blame)))
        if guilty := [name for name, score in self.blame.items() if score > noise][:4]:
            blamed = f"Most to blame {'is' if len(guilty) == 1 else 'are'}"
            said.append(
                f"{blamed if self.share < 1 else 'The margin depends most on'} {listed(guilty)}."
            )
        if self.corners:
            said.append(self._about_corners())
        said += [*self._about_offsets(), *(in_words(self.advice) if self.advice else ())]
        return [*said, *(() if self.bench.board else self.bench.circuit.deck.notes)]

    def _about_corners(self) -> str:
        if lost := [corner["check"] for corner in self.corners if not corner["passed"]]:
            return f"The worst-case corner fails the check “{lost[0]}”."
        if self.share == 1:
            return "The worst-case corners that were tried pass."
        return "No corner that was tried fails, though trials do, so the worst case is undecided."

    def _about_offsets(self) -> list[str]:
        variation, board = self.sample.evaluator.variation, self.bench.board
        stages = [one.input_stage for one in instances(variation.parts)]
        sizes = [f.size for f in variation.factors if f.effect == "offset" and f.part in stages]
        if not sizes:
            return []
        said = (
            f"Each op-amp has an offset of its own, with a spread of ±{measured(max(sizes), 'V')}"
        )
        part = board.choices.amplifier if board else None
        if isinstance(part, OpAmp) and part.offset_max > max(sizes):
            said += f"; the {part.name}'s limit is {measured(part.offset_max, 'V')}, which `offset` can ask for"
        return [said + "."]

    def summary(self) -> Summary:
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
        return Dataset(
            variables, {"factor": self.ranking}, provenance(self.sample.seed, self.scenario)
        )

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
                files[name] = f"trial-{name.replace('_', '-')}.cir"
                (folder / files[name]).write_text(
                    self.netlist(int(trials[np.argmin(self.records["margin"][trials])])),
                    encoding="utf-8",
                )
        return files
