"""Solve a problem by letting its network settle, from many starts."""

from dataclasses import dataclass

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.resources import in_chunks, progress, require_memory
from neurodyn.core.results import Columns, Result, Summary
from neurodyn.core.systems.scales import Scales
from neurodyn.core.wording import counted, percent
from neurodyn.networks.continuous import Continuous
from neurodyn.networks.optimisation.problems import Problem, Tour
from neurodyn.solvers.batch import BatchSolver


@dataclass(frozen=True, eq=False, repr=False)
class Solutions(Result):
    """`values` has each start's result, and NaN where it is not valid. Gaps are shares of the optimum."""

    key = "optimise"

    problem: Problem
    bits: Array
    values: Array
    optimum: float | None

    @property
    def best(self) -> int | None:
        valid = np.isfinite(self.values).any()
        return (
            int(np.nanargmax(self.values * (1 if self.problem.maximise else -1))) if valid else None
        )

    @property
    def _valid(self) -> Array:
        return np.asarray(self.values[np.isfinite(self.values)])

    def _gaps(self, optimum: float) -> tuple[float, float, float]:
        """The best and the median gap, and the share of the starts that have none."""
        gaps = (optimum - self._valid) * (1 if self.problem.maximise else -1) / (abs(optimum) or 1)
        return gaps.min(), np.median(gaps), np.sum(gaps < 1e-5) / len(self.values)

    def summary(self) -> Summary:
        starts = len(self.values)
        summary: Summary = {
            "starts": starts,
            "valid": len(self._valid) / starts,
            "optimum": self.optimum,
        }
        if self.best is not None:
            summary |= {
                "best": self.values[self.best],
                "median": np.median(self._valid),
                "answer": self.problem.answer(self.bits[self.best]),
            }
        if self.best is not None and self.optimum is not None:
            summary |= zip(("gap", "median_gap", "optimal"), self._gaps(self.optimum), strict=True)
        return summary

    def findings(self) -> list[str]:
        return [*self._outcome(), *self.problem.notes]

    def _outcome(self) -> list[str]:
        starts, valid = len(self.values), self._valid
        said = [
            f"{percent(len(valid) / starts)} of {counted(starts, 'start')} gave a valid answer."
        ]
        if self.best is None:
            return [*said, "Raise the model's `penalty`, or the `sweeps`."]
        said.append(
            f"The best value is {self.values[self.best]:.6g} and the median {np.median(valid):.6g}."
        )
        if self.optimum is None:
            return [*said, "The optimum is not known; give `optimum` to see the gap."]
        best, median, optimal = self._gaps(self.optimum)
        said.append(
            f"The optimum is {self.optimum:.6g}. {percent(optimal)} of the starts reached it; the best gap "
            f"is {percent(round(best, 5) + 0.0)} and the median gap {percent(round(median, 5) + 0.0)}."
        )
        return said

    def data(self) -> dict[str, Columns]:
        return {"starts": {"value": self.values}}


def _anneal(weights: Array, bias: Array, starts: int, temperatures: Array, seed: int) -> Array:
    from neurodyn.kernels.automata.annealing import sweep

    n, weights = len(bias), np.ascontiguousarray(weights)
    stages = np.array_split(
        np.append(temperatures, np.zeros(20)), len(temperatures) * n // 2**15 + 1
    )

    def work(chunk: slice, stop: Array) -> Array:
        generator = np.random.default_rng([seed, chunk.start])
        bits = generator.integers(0, 2, (chunk.stop - chunk.start, n))
        fields = bits @ weights + bias
        for stage in stages:
            if not stop[0]:
                sweep(
                    weights,
                    bits,
                    fields,
                    generator.logistic(size=(len(bits), len(stage), n)) * stage[:, None],
                )
        return bits

    return np.concatenate(list(in_chunks("Annealing", work, starts, 8)))


def _raise_gain(weights: Array, bias: Array, starts: int, temperatures: Array, seed: int) -> Array:
    """The mean-field flow at gain 1/T. A small jolt at each stage lets it leave symmetric states."""
    generator, n = np.random.default_rng(seed), len(bias)
    reach = np.full(n, np.abs(weights).sum(axis=1).max() + np.abs(bias).max() or 1.0)
    u = np.zeros((starts, n))
    for done, temperature in enumerate(temperatures):
        progress.get()("Raising the gain", done / len(temperatures))
        flow = Continuous(weights, "unipolar", 1 / temperature, input=bias).system()
        solver = BatchSolver(
            flow, Scales(np.column_stack([-reach, reach]), np.full(n, temperature), 1.0, 1.0)
        )
        batch = solver.launch(u + 0.1 * temperature * generator.standard_normal(u.shape))
        solver.advance(batch, 3.0, 1e-4, steps=3000, task="Raising the gain")
        u = batch.states
    return 1 * (u > 0)


def optimise(
    model: Model,
    *,
    dynamics: str = "automaton",
    starts: int = 100,
    sweeps: int | None = None,
    temperature: Values = None,
    optimum: float | None = None,
    seed: int = 0,
) -> Solutions:
    """Settle a Quadratic, MaxCut or Tour from random starts.

    As an "automaton" it cools from the first `temperature` to the second in `sweeps` (2000) sweeps.
    As a "continuous" flow its gain, the reciprocal, rises in that many stages (60). The optimum is
    worked out for small problems, or may be given.

    >>> from neurodyn import MaxCut
    >>> float(optimise(MaxCut([[0, 1, 1], [1, 0, 1], [1, 1, 0]])).values.max())
    2.0
    """
    if not isinstance(model, Problem):
        raise InputError(
            "", "This needs a problem; set the model's kind to quadratic, maxcut or tour."
        )
    if isinstance(model, Tour) and model.penalty is None:
        for penalty in (0.5, 0.62, 0.78, 1.0):
            model = model.replace(penalty=penalty)
            pilot = optimise(
                model,
                dynamics=dynamics,
                starts=24,
                sweeps=sweeps,
                temperature=temperature,
                optimum=0,
                seed=seed,
            )
            if np.isfinite(pilot.values).mean() >= 0.8:
                break
    weights, bias = model.energy_terms
    by_automaton = checks.choice("dynamics", dynamics, ("automaton", "continuous")) == "automaton"
    starts, seed = checks.count("starts", starts), checks.count("seed", seed, 0)
    require_memory(64.0 * starts * len(bias), "starts", f"= {starts:,}", "use fewer")
    usual_sweeps = 2000 if by_automaton else 60
    sweeps = checks.count("sweeps", usual_sweeps if sweeps is None else sweeps, 1, 10**7)
    if temperature is None:
        # The network starts to order at a quarter of its weights' largest eigenvalue.
        hot = max(np.linalg.eigvalsh(weights)[-1] / 4, 0) or np.abs(bias).max() or 1.0
        hot = min(hot, np.abs(weights).max() * 1.5) or hot
        temperature = [hot, hot / 60]
    hot, cold = checks.vector("temperature", temperature, 2, positive=True)
    bits = (_anneal if by_automaton else _raise_gain)(
        weights, bias, starts, np.geomspace(hot, cold, sweeps), seed
    )
    return Solutions(
        model,
        bits,
        model.value(bits),
        model.optimum if optimum is None else checks.number("optimum", optimum),
    )
