"""Read a circuit's outputs as a binary code while one source takes a series of values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurodyn.analysis.simulate import simulate
from neurodyn.circuit.model import circuit_of
from neurodyn.core import checks
from neurodyn.core.checks import Array, Quantity, Values
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.resources import progress
from neurodyn.core.results import Columns, Result, Summary, Whole
from neurodyn.core.wording import listed


@dataclass(frozen=True, eq=False, repr=False)
class Codes(Result):
    """The code at each value: from the netlist's start, and with no reset going up and coming down."""

    key = "codes"

    source: str
    values: Array
    wanted: Array
    runs: dict[str, Array]

    def findings(self) -> list[str]:
        said = []
        for name, words in (
            ("reset", "From reset"),
            ("rising", "Going up"),
            ("falling", "Coming down"),
        ):
            wrong = np.flatnonzero(self.runs[name] != self.wanted)
            which = listed((f"{self.values[i]:g} reads {self.runs[name][i]}" for i in wrong), 6)
            said.append(
                f"{words}, {len(self.values) - len(wrong)} of {len(self.values)} codes are right"
                + (f": {which}." if which else ".")
            )
        if split := int(np.sum(self.runs["rising"] != self.runs["falling"])):
            said.append(f"There is hysteresis: up and down disagree at {split} of the values.")
        return said

    def _columns(self) -> dict[str, Array]:
        return {"values": self.values, "wanted": self.wanted, **self.runs}

    def summary(self) -> Summary:
        return {name: Whole(column.tolist()) for name, column in self._columns().items()}

    def data(self) -> dict[str, Columns]:
        return {"table": self._columns()}


def codes(
    model: Model,
    *,
    source: str,
    bits: Sequence[str],
    values: Values,
    wanted: Values = None,
    threshold: float = 0.5,
    until: Quantity | None = None,
) -> Codes:
    """Hold `source` at each of `values` until `until` (.tran), and read `bits`, lowest first.

    A bit is set above `threshold` volts. `wanted` defaults to the values, rounded.
    """
    circuit = circuit_of(model)
    levels = checks.series("values", checks.quantity("values", values))
    right = np.round(levels) if wanted is None else checks.vector("wanted", wanted, len(levels))
    source = checks.choice("source", str(source).lower(), [p.name for p in circuit.nodal.sources])
    if not isinstance(bits, list | tuple) or not 0 < len(bits) <= 32:
        raise InputError("bits", f"must list 1 to 32 nodes, got {checks.shown(bits)}.")
    nodes = [checks.position("bits", str(bit).lower(), circuit.nodal.signals) for bit in bits]
    threshold = checks.number("threshold", threshold)
    end = None if until is None else checks.number("until", until, least=0)
    held = [circuit.replace(parts={**circuit.changes, source: value}) for value in levels]
    runs = {name: np.zeros(len(levels), dtype=int) for name in ("reset", "rising", "falling")}
    order, state = np.argsort(levels), None
    turns = [(way, k) for way in runs for k in (order[::-1] if way == "falling" else order)]
    for done, (name, i) in enumerate(turns):
        progress.get()("Reading codes", done / (3 * len(levels)))
        run = simulate(held[i], state, until=end)
        state = None if name == "reset" else run.final
        high = run.read(run.all_times[-1], run.final)[nodes] > threshold
        runs[name][i] = high @ (1 << np.arange(len(nodes)))
    return Codes(source, levels, right.astype(int), runs)
