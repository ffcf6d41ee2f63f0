"""What an automaton settles to under each combination of its inputs."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from neurodyn.analysis.automata.single_run import run_automaton
from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.resources import progress
from neurodyn.core.results import Columns, Result, Summary, Whole
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.real import system_of
from neurodyn.core.systems.starts import start_of
from neurodyn.core.wording import counted, listed

MOST_INPUTS = 12
_STEPS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class TruthTable(Result):
    """A row per combination of inputs. An output is NaN where that neuron does not come to rest."""

    key = "truth_table"

    system: Automaton
    inputs: Array
    outputs: Array

    def __getitem__(self, name: str) -> Array:
        return self.outputs[:, checks.position("neuron", name, self.system.names)]

    def findings(self) -> list[str]:
        said = [
            f"Each of {counted(len(self.inputs), 'input combination')} was held from the start."
        ]
        if len(restless := np.array(self.system.names)[np.isnan(self.outputs).any(axis=0)]):
            said.append(f"A ~ marks where {listed(restless)} did not come to rest.")
        return said

    def table(self) -> list[list[str]]:
        rows = np.hstack([self.inputs, self.outputs[:, :16]])[:32]
        cells = [["~" if np.isnan(value) else f"{value:g}" for value in row] for row in rows]
        return [[*self.system.input_names, *self.system.names[:16]], *cells]

    def summary(self) -> Summary:
        outputs = zip(self.system.names, map(Whole, self.outputs.T.tolist()), strict=True)
        return {"inputs": Whole(self.inputs.tolist()), "outputs": dict(outputs)}

    def data(self) -> dict[str, Columns]:
        names = (*self.system.input_names, *self.system.names)
        return {"rows": list(zip(names, np.hstack([self.inputs, self.outputs]).T, strict=True))}


def truth_table(model: Model, *, start: Values = None, seed: int = 0) -> TruthTable:
    """Hold each combination of low and high inputs, from `start` (all low), until rest.

    >>> gate = Automaton([[0]], 2, "unipolar", "high", input_weights=[[1, 1]], names=["and"])
    >>> truth_table(gate)["and"]
    array([0., 0., 0., 1.])
    """
    automaton = system_of(model)
    if not isinstance(automaton, Automaton) or automaton.input_weights is None:
        raise InputError("", "A truth table needs an automaton with input_weights; add them.")
    width = automaton.input_weights.shape[1]
    if width > MOST_INPUTS:
        raise InputError("", f"A truth table takes {MOST_INPUTS} inputs at most, not {width}.")
    inputs = np.array(list(product((automaton.low, 1), repeat=width)))
    outputs = np.full((len(inputs), automaton.size), np.nan)
    steps = (_STEPS + automaton.size) * automaton.sweep_length
    x, seed = start_of(automaton, start), checks.count("seed", seed, 0)
    for i, row in enumerate(inputs):
        progress.get()("Trying inputs", i / len(inputs))
        ends = run_automaton(automaton.replace(input=row), x, steps, None, seed).attractor
        if ends is not None:
            outputs[i] = np.where(np.ptp(ends, axis=0) == 0, ends[0], np.nan)
    return TruthTable(automaton, inputs, outputs)
