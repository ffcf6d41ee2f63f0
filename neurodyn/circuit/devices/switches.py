"""Switches that a voltage controls: SPICE's sudden one, and PSpice's gradual one."""

from collections.abc import Iterator

from neurodyn.circuit.devices.device import Branch, Kind, Parameters, Voltages
from neurodyn.core.expressions.formula import above, exp, log, share

_SIEMENS, _FARADS = 1e-3, 1e-15  # of the node that remembers a switch's position, within 1 ps


def _sudden(p: Parameters, v: Voltages) -> Iterator[Branch]:
    margin = v("c") - v("d") - p["vt"]
    closed = above(margin)
    if p.has("vh"):
        # The node is at 1 V once the switch has left the position in which it starts.
        moved, way = above(v("moved") - 0.5), 1 if p.has("on") else -1
        closed = moved if way < 0 else 1 - moved
        leaves = above(-way * margin + p["vh"] * (2 * moved - 1))
        current = _SIEMENS * (v("moved") - leaves)
        yield Branch("moved", "0", current, _FARADS * v("moved"), farads=_FARADS, is_firm=True)
    leak = 1 / p["roff"] if "roff" in p.nominal else p["gmin"]
    yield Branch("a", "b", (v("a") - v("b")) * (leak + closed * (1 / p["ron"] - leak)))


def _gradual(p: Parameters, v: Voltages) -> Iterator[Branch]:
    """The logarithm of its resistance goes from one end to the other along a cubic."""
    if p.nominal["von"] == p.nominal["voff"]:
        raise ValueError("needs VON and VOFF to differ; use an SW model for a sudden switch")
    way = share((v("c") - v("d") - p["voff"]) / (p["von"] - p["voff"]))
    closed = way * way * (3 - 2 * way)
    yield Branch(
        "a", "b", (v("a") - v("b")) * exp(closed * log(p["roff"] / p["ron"]) - log(p["roff"]))
    )


SWITCH = Kind(
    "switch",
    terminals=("a", "b", "c", "d"),
    joined=("a", "b"),
    polarities={"sw": 1},
    model={"vt": 0, "vh": 0, "ron": 1, "roff": None},
    instance={},
    law=_sudden,
    positive=("ron", "roff"),
    signed=("vt",),
    switches=True,
)

GRADUAL_SWITCH = Kind(
    "switch",
    terminals=("a", "b", "c", "d"),
    joined=("a", "b"),
    polarities={"vswitch": 1},
    model={"von": 1, "voff": 0, "ron": 1, "roff": 1e6},
    instance={},
    law=_gradual,
    positive=("ron", "roff"),
    signed=("von", "voff"),
    switches=True,
)
