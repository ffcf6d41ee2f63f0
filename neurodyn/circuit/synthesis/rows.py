"""The resistors that sum each neuron's inputs: their values, their wiring and what they really weigh."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from neurodyn.circuit.nodal.reduction import reduce
from neurodyn.circuit.spice.reader import read_deck
from neurodyn.circuit.spice.writer import Netlist
from neurodyn.circuit.synthesis.design import Choices, Feed, SummingRow
from neurodyn.core.checks import Array
from neurodyn.core.forms.blocks import to_dense

IDEAL_GAIN = 1e8


def fit_row(
    feeds: list[Feed], name: str, choices: Choices, summer: bool, highest: float
) -> SummingRow:
    """`highest` is the largest k that the stages around the row allow."""
    sizes = np.abs([feed.value for feed in feeds])
    least = sizes.min() if len(feeds) else 1.0
    if summer:
        leak = max(1 / highest, least)
    elif (spare := 1 / highest - sizes.sum()) > 0:
        leak = max(spare, least)
    else:
        leak = 0.0
    sizes = np.append(sizes, [leak] if leak else [])
    labels = [f"{feed.role} = {feed.value:.4g}" for feed in feeds] + [f"the leak of {name}"]
    counted = np.arange(len(sizes)) < len(feeds)
    synapses = np.array([feed.column is not None for feed in feeds] + [False])[: len(sizes)]
    if np.isfinite(choices.stock.high):
        choices.stock.check(sizes, labels, ~synapses | (choices.stock.levels is None))
    scale, conductances = choices.stock.fit(sizes, synapses, counted)
    leak = float(conductances[-1]) if leak else 0.0
    total = leak if summer else float(conductances.sum())
    fitted = [replace(f, conductance=float(g)) for f, g in zip(feeds, conductances, strict=False)]
    return SummingRow(fitted, leak, scale, (-1 if summer else 1) * scale / total, total)


def wire_rows(netlist: Netlist, rows: list[SummingRow], wire: float) -> None:
    """The weight resistors. With `wire` ohms between crossings, they sit on a crossbar."""
    ends: dict[str, tuple[str, int]] = {}
    for i, row in enumerate(rows, 1):
        along, passed = f"sum{i}", 0
        for feed in row.feeds:
            if not feed.conductance:
                continue
            origin, target = feed.origin, f"sum{i}"
            if wire and feed.column is not None:
                place = 2 * feed.column + 1 + (feed.value < 0)
                above, height = ends.get(origin, (origin, 0))
                origin, target = f"{feed.origin}_{i}", f"sum{i}_{place}"
                netlist.resistor(f"RWC{i}_{place}", above, origin, wire * (i - height))
                netlist.resistor(f"RWR{i}_{place}", along, target, wire * (place - passed))
                ends[feed.origin], along, passed = (origin, i), target, place
            netlist.resistor(feed.reference, origin, target, 1 / feed.conductance)


def static_gains(rows: list[SummingRow], choices: Choices, summer: bool) -> dict[str, Array]:
    """For each origin, the weight with which every row feels it, wires and sneak paths included."""
    gains: dict[str, Array] = defaultdict(lambda: np.zeros(len(rows)))
    for i, row in enumerate(rows):
        for feed in row.feeds:
            gains[feed.origin][i] += feed.conductance / row.scale
    if not choices.wire:
        return gains
    netlist = Netlist()
    for origin in gains:
        netlist.voltage(f"V{origin}", origin, "0", 0)
    wire_rows(netlist, rows, choices.wire)
    for i, row in enumerate(rows, 1):
        if summer:
            netlist.gain(f"E{i}", f"y{i}", "0", f"sum{i}", IDEAL_GAIN)
        if row.leak:
            netlist.resistor(f"RL{i}", f"sum{i}", f"y{i}" if summer else "0", 1 / row.leak)
    solved = reduce(read_deck(str(netlist), None, {}).parts)
    assert solved.form.readout
    nodes = [solved.node_index[f"{'y' if summer else 'sum'}{i + 1}"] for i in range(len(rows))]
    table = to_dense(solved.form.readout.on_u, (len(solved.nodes), len(gains)))[nodes]
    gains.update(zip(list(gains), table.T / [row.level for row in rows], strict=True))
    return gains
