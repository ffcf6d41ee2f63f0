"""A block of trials of a circuit of devices. What varies is a parameter, with a value for each lane."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from neurodyn.circuit.nodal.assembly import Opened
from neurodyn.circuit.nodal.nodal import BEFORE
from neurodyn.circuit.nodal.solved import solved
from neurodyn.circuit.spice.parts import RESISTOR, is_short
from neurodyn.core.checks import Array
from neurodyn.core.expressions.lowering import table_of
from neurodyn.core.expressions.sums import Sum, units_within
from neurodyn.core.forms.form import Form
from neurodyn.kernels.flows.batch import ARRIVED, FAILED, OUT_OF_STEPS
from neurodyn.kernels.implicit.steps import Course
from neurodyn.kernels.simd import LANES
from neurodyn.solvers.implicit.batch import course_of, follow, inputs_on
from neurodyn.studies.tolerance.transient import MOST_STEPS, Setup, Stimulus, Transient
from neurodyn.studies.tolerance.variation import Variation, Varied

_FIRST_STEPS = 2000  # for which there is room in a record, until more are needed
_READINGS = 100  # the fewest steps in a recorded run


class SolvedEquations:
    """The equations that all trials share. `read` are the nodes that their checks look at."""

    def __init__(self, setup: Setup, variation: Variation, read: set[str]) -> None:
        parts, others = (
            variation.parts,
            variation.applied(np.zeros((len(variation.factors), 1))).others,
        )
        rows = variation.where("value", "drift", "open", "short")
        varying = {variation.factors[k].part for k in rows if not variation.factors[k].parameter}
        varying -= {k for k in varying if is_short(parts[k]) and not parts[k].law}
        keys = {Opened(k, "value"): k for k in sorted(varying)}
        keys |= {Opened(k, name): row for (name, k), row in others.items()}
        deck = replace(setup.circuit.deck, parts=parts)
        self.nodal, self.rows = solved(deck, deck, tuple(keys)), list(keys.values())
        self.conducts = [key.name == "value" and parts[key.part].kind == RESISTOR for key in keys]
        own, index = self.nodal.descriptor, self.nodal.signal_index
        self.nodes = sorted(read)
        sums = [own.signals[index[node]] if node in index else Sum() for node in self.nodes]
        used = {t for one in (*sums, *(u.argument for u in units_within(sums))) for t in one.terms}
        variables = own.equations.variables
        self.columns = np.array([k for k, name in enumerate(variables) if name in used], dtype=int)
        self.reader: Form = table_of(sums, [*(variables[k] for k in self.columns), ""])

    def readings(self, values: Array, nodes: list[str]) -> Array:
        """From rows of the values in `columns`."""
        every = self.reader.read(0.0, np.pad(values, [(0, 0), (0, 1)]))
        return every[:, [self.nodes.index(node) for node in nodes]]


class SolvedTrials:
    def __init__(self, setup: Setup, shared: SolvedEquations, varied: Varied) -> None:
        self.setup, self.shared, self.count = setup, shared, varied.table.shape[1]
        parameters = varied.table[shared.rows].T
        parameters[:, shared.conducts] = 1 / parameters[:, shared.conducts]
        self.rule = replace(shared.nodal.rule, parameters=parameters)
        self.source_index = {part.name: k for k, part in enumerate(shared.nodal.sources)}

    def sources_at(self, time: float, stimulus: Stimulus) -> Array:
        u = self.rule.sources_at(time, self.count)
        for name, level in stimulus.sources.items():
            u[:, self.source_index[name]] = level
        return u

    def first_values(self, stimulus: Stimulus) -> Array:
        rule, u = self.rule, self.sources_at(0.0, stimulus)
        if stimulus.start is None:
            before = self.sources_at(BEFORE, stimulus)
            return self.shared.nodal.first_values(rule, before, u, rule.guess())[0]
        x = np.broadcast_to(stimulus.start.T, (self.count, len(stimulus.start)))
        if x.shape[1] < rule.size:
            return rule.behind(x, u)
        return rule.entered(rule.problem_at(0.0, x, u))

    def under(self, stimulus: Stimulus) -> "SolvedTransient":
        return SolvedTransient(self, stimulus)


class SolvedTransient(Transient):
    def __init__(self, trials: SolvedTrials, stimulus: Stimulus) -> None:
        super().__init__(trials.setup, stimulus, trials.count)
        self.trials, self.shared, self.values = trials, trials.shared, trials.first_values(stimulus)
        self.descriptor = trials.rule.descriptor
        self.status = np.where(np.isfinite(self.values).all(axis=1), ARRIVED, FAILED)

    def _course(self, until: float, steps: int) -> Course:
        held = {self.trials.source_index[name] for name in self.held}
        sources = [None if k in held else own for k, own in enumerate(self.trials.rule.sources)]
        own = self.descriptor
        swing = self.setup.swings[self.shared.nodal.signals[0]] / self.shared.nodal.assembly.rail
        sizes = own.equations.sizes * min(swing, 1)
        return course_of(
            own,
            sources,
            self.time,
            until,
            tolerance=self.tolerance,
            steps=steps,
            sizes=sizes,
            longest=self.setup.longest,
        )

    def _going(self, until: float) -> Array:
        is_moving = until > self.time and len(self.descriptor.labels) > 0
        return np.flatnonzero(self.wanted & (self.status == ARRIVED) & is_moving)

    def _arrive(self, time: float) -> None:
        super()._arrive(time)
        if not self.descriptor.labels:
            self.values[:, : len(self.trials.rule.sources)] = self.trials.sources_at(
                time, Stimulus(None, self.held)
            )

    def advance(self, until: float, steps: int = MOST_STEPS) -> None:
        if len(going := self._going(until)):
            rows, course = self.values[going], self._course(until, steps)
            course = course._replace(steps=steps * len(course.waves))
            self.status[going] = follow(self.descriptor, course, rows, until).status
            self.values[going] = rows
        self._arrive(until)

    def runs(self, until: float, nodes: list[str]) -> Iterator[tuple[int, Array, Array]]:
        """Advance, and yield each trial's number, its times, and its readings [step, node]."""
        going, columns, n = self._going(until), self.shared.columns, len(self.descriptor.labels)
        kept, steps = columns[columns < n], _FIRST_STEPS
        for group in (going[k : k + LANES] for k in range(0, len(going), LANES)):
            while True:
                course, rows = self._course(until, steps), self.values[group]
                course = course._replace(
                    longest=course.longest.clip(0, (until - self.time) / _READINGS)
                )
                record = np.empty((len(group), steps + 1, len(kept) + 2))
                ends = follow(self.descriptor, course, rows, until, record, kept=kept)
                if OUT_OF_STEPS not in ends.status or steps >= MOST_STEPS:
                    break
                steps *= 10
            for k, trial in enumerate(group):
                own = record[k, 1 : ends.taken[k] + 1]
                own = own[np.diff(own[:, 0], append=np.inf) > 1e-12 * until]
                times = np.append(self.time, own[own[:, 0] > self.time, 0])
                values = np.tile(self.values[trial, columns], (len(times), 1))
                values[1:, : len(kept)] = own[len(own) - len(times) + 1 :, 2:]
                legs = (course.edges.searchsorted(times) - 1).clip(0, len(course.waves) - 1)
                inputs = inputs_on(course, legs, times)[:, np.isin(course.moving, columns)]
                values[:, np.isin(columns, course.moving)] = inputs
                yield int(trial), times, self.shared.readings(values, nodes)
            self.values[group], self.status[group] = rows, ends.status
        self._arrive(until)

    def trace(self, until: float, nodes: list[str]) -> Iterator[tuple[Array, Array]]:
        now, runs = self.read(nodes), list(self.runs(until, nodes))
        longest = max((len(times) for _, times, _ in runs), default=1)
        times, readings = np.zeros((longest, len(self.status))), np.tile(now, (longest, 1, 1))
        for trial, own_times, own in runs:
            rows = np.arange(longest).clip(max=len(own) - 1)
            times[:, trial], readings[:, :, trial] = own_times[rows], own[rows]
        yield times, readings

    def read(self, nodes: list[str]) -> Array:
        return self.shared.readings(self.values[:, self.shared.columns], nodes).T
