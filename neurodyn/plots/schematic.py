"""The schematic of a small built network. Nets are named rather than wired back."""

from itertools import pairwise
from typing import Literal, TypeAlias

from matplotlib.axes import Axes
from schemdraw import Drawing, elements

from neurodyn.circuit.synthesis.board import Board
from neurodyn.core.wording import measured

Place: TypeAlias = tuple[float, float]


class _Neuron:
    """Draws neuron i from left to right. (x, y) is where its signal has got to."""

    def __init__(self, board: Board, drawing: Drawing, i: int, top: float) -> None:
        self.board, self.drawing, self.i, self.k, self.top = board, drawing, i, i + 1, top
        self.bill = {item.reference: item for item in board.bill}
        self.feeds = [feed for feed in board.design.rows[i].feeds if feed.conductance]
        self.by_summer = board.choices.topology == "opamp"
        self.x, self.y = 3.6, top - (3.6 if self.by_summer else 1.0)

    def _valued(self, reference: str) -> str:
        item = self.bill[reference]
        return f"{reference} {measured(float(item.value), 'F' if item.kind == 'capacitor' else 'Ω', 3)}"

    def _wire(self, start: Place, end: Place) -> None:
        self.drawing.add(elements.Line().endpoints(start, end))

    def _part(self, reference: str, start: Place, end: Place, upright: bool = False) -> None:
        element = elements.Capacitor() if reference[0] == "C" else elements.Resistor()
        label = (
            self._valued(reference).replace(" ", "\n", 1) if upright else self._valued(reference)
        )
        self.drawing.add(
            element.endpoints(start, end).label(label, loc="bottom" if upright else "top")
        )

    def _text(
        self, x: float, y: float, words: str, align: Literal["center", "right"] = "center"
    ) -> None:
        self.drawing.add(elements.Label().at((x, y)).label(words, halign=align, loc="center"))

    def _inputs(self) -> None:
        for j, feed in enumerate(self.feeds):
            level = (self.top - 1.0) - 1.2 * j
            self._text(-0.2, level, feed.origin, "right")
            self._part(feed.reference, (0, level), (3.6, level))
            self._wire((3.6, level), (3.6, self.y + 1e-6))

    def _amplifier(self, stage: str, caption: str, net: str) -> None:
        x, y, k = self.x, self.y, self.k
        for start, end in pairwise([(x, y + 0.7), (x, y - 0.7), (x + 1.4, y), (x, y + 0.7)]):
            self._wire(start, end)
        self._wire((x + 1.4, y), (x + 4.2, y))
        names = [f"E{stage}{k}", f"X{stage}{k}", f"B{k}"]  # only the activation can be behavioural
        own = next(name for name in names if name in self.bill)
        setting = [
            self._valued(name) for name in (f"R{stage}{k}A", f"R{stage}{k}B") if name in self.bill
        ]
        self._text(x + 0.7, y - 1.7, "\n".join([f"{own} {caption}", *setting]))
        self._text(x + 2.8, y + 0.45, net)
        self.x += 4.2

    def _shunts(self, references: list[str]) -> None:
        for reference in filter(self.bill.__contains__, references):
            x, y = self.x, self.y
            self._wire((x, y), (x + 1, y))
            self._part(reference, (x + 1, y), (x + 1, y - 1.8), upright=True)
            self.drawing.add(elements.Ground().at((x + 1, y - 1.8)))
            self._wire((x + 1, y), (x + 3.2, y))
            self.x += 3.2

    def _summer(self, feedback: list[str]) -> None:
        y, opamp = self.y, elements.Opamp().right().anchor("in1").at((5.6, self.y))
        self.drawing.add(opamp)
        self._wire((self.x, y), (5.6, y))
        self._wire(opamp.in2, (4.8, opamp.in2[1]))
        self.drawing.add(elements.Ground().at((4.8, opamp.in2[1])))
        for lift, reference in zip((1.3, 2.7), feedback, strict=False):
            self._wire((4.8, y), (4.8, y + lift))
            self._part(reference, (4.8, y + lift), (8.6, y + lift))
            self._wire((8.6, y + lift), (8.6, opamp.out[1]))
        self.x, self.y = 10.0, opamp.out[1]
        self._wire(opamp.out, (self.x, self.y))

    def _lag(self) -> None:
        """Of the rate form, after the activation."""
        x, y, k = self.x, self.y, self.k
        self._part(f"RT{k}", (x, y), (x + 3, y))
        if extra := [self._valued(name) for name in (f"RIB{k}", f"RIU{k}") if name in self.bill]:
            self._text(x + 4.5, y + 1.0, "input through " + ", ".join(extra))
        self.x += 3
        self._shunts([f"C{k}"])
        self._amplifier("O", "buffer", f"out{k}")

    def draw(self) -> float:
        """Returns its lower edge."""
        k, network = self.k, self.board.network
        by_rate = network.form == "rate"
        capacitor = [] if by_rate else [f"C{k}"]
        self._inputs()
        if self.by_summer:
            self._summer([f"RF{k}", *capacitor])
        else:
            self._shunts([f"RL{k}", *capacitor])
            self._wire((self.x, self.y), (self.x + 1, self.y))
            self.x += 1
        self._amplifier("A", network.activations[self.i], f"act{k}" if by_rate else f"out{k}")
        if by_rate:
            self._lag()
        if f"EI{k}" in self.bill or f"XI{k}" in self.bill:
            self._amplifier("I", "×(−1)", f"inv{k}")
        return min(self.y - 3.0, self.top - 1.2 * len(self.feeds) - 0.6)


def schematic(board: Board, ax: Axes) -> Axes:
    drawing, top = Drawing(canvas=ax, show=False, fontsize=8, lw=1), 0.0
    for i in range(len(board.design.rows)):
        top = _Neuron(board, drawing, i, top).draw()
    drawing.draw(show=False, canvas=ax)
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax
