"""Read the SPICE subset into a flat list of parts."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from neurodyn.circuit import expressions
from neurodyn.circuit.cards import (
    MOST_NESTING,
    Card,
    Definition,
    assignments,
    definitions,
    read_cards,
)
from neurodyn.circuit.expressions import Sum, voltage
from neurodyn.circuit.parts import CAPACITOR, CURRENT, RESISTOR, VOLTAGE, Deck, Part
from neurodyn.circuit.sources import read_source, words
from neurodyn.core import checks
from neurodyn.core.errors import InputError
from neurodyn.core.quantities import parse_spice_number
from neurodyn.core.results import listed

T = TypeVar("T")
MOST_PARTS = 500_000  # after subcircuits are expanded
MOST_STEPS = 100_000  # values of one .step

_PASSED_OVER = (
    *(".meas", ".measure", ".ac", ".dc", ".op", ".plot", ".print", ".save", ".probe", ".four"),
    *(
        ".options",
        ".option",
        ".opt",
        ".backanno",
        ".control",
        ".model",
        ".noise",
        ".tf",
        ".temp",
        ".width",
    ),
)
_RATINGS = ("tol", "pwr", "v", "irms", "mfg", "pn", "type", "noisy", "tc", "tc1", "tc2")
_OTHER_PARTS = {
    **{"l": "an inductor", "d": "a diode", "q": "a transistor", "m": "a MOSFET", "j": "a JFET"},
    **{"s": "a switch", "w": "a switch", "k": "a coupling", "t": "a transmission line"},
    **dict.fromkeys("fh", "a current-controlled source"),
}
_NODE_VALUE = re.compile(r"(?i)\bv\s*\(((?:[^()]|\([^()]*\))*)\)\s*=")


@dataclass(eq=False)
class _Scope:
    """One instance of a subcircuit: its names for nodes, and its parameters."""

    definition: Definition
    prefix: str = ""
    ports: dict[str, str] = field(default_factory=dict)
    values: dict[str, float] = field(default_factory=dict)
    caller: "_Scope | None" = None
    pending: set[str] = field(default_factory=set)

    def node(self, name: str) -> str:
        name = name.lower()
        return self.ports.get(name) or ("0" if name in ("0", "gnd") else self.prefix + name)

    def parameter(self, name: str) -> float:
        if name not in self.values and name in self.definition.parameters:
            text, card = self.definition.parameters[name]
            if name in self.pending or len(self.pending) > MOST_NESTING:
                raise card.fault(
                    f"{name} depends on itself, or on over {MOST_NESTING} others in a row."
                )
            self.pending.add(name)
            self.values[name] = _located(card, lambda: self.number(text))
            self.pending.remove(name)
        if name in self.values:
            return self.values[name]
        if self.caller:
            return self.caller.parameter(name)
        if name == "pi":
            return math.pi
        raise ValueError(f"uses {name!r}, which no .param defines")

    def sum(self, text: str) -> Sum:
        try:
            return expressions.evaluate(expressions.parse(text), self.parameter, self.node)
        except InputError:
            raise
        except ValueError as error:
            raise ValueError(f"value {checks.shown(text)} {error}") from None

    def number(self, text: str) -> float:
        try:
            if math.isfinite(value := parse_spice_number(text)):
                return value
        except ValueError:
            pass
        if (result := self.sum(text)).terms:
            raise ValueError(f"value {checks.shown(text)} depends on a voltage; use a B source")
        return result.constant


def _located(card: Card, read: Callable[[], T]) -> T:
    try:
        return read()
    except InputError:
        raise
    except ValueError as error:
        raise card.fault(f"{error}.") from None


def _instance(card: Card, definition: Definition) -> tuple[Definition, list[str], dict[str, str]]:
    head, values = assignments(card.text)
    nodes = head.split()[1:]
    if not nodes or not (called := definition.find(nodes[-1].lower())):
        name = nodes[-1] if nodes else "nothing"
        raise card.fault(
            f"calls {name[:60]}, which no .subckt defines; add or include its definition."
        )
    return called, nodes[:-1], values


def _expanded_size(
    definition: Definition, within: list[Definition], known: dict[Definition, float]
) -> float:
    """Parts after expansion, counted before anything is expanded. Long cards count as several."""
    if definition not in known:
        size = 0.0
        for card in definition.cards:
            size += 1 + len(card.text) // 200 * bool(within)
            if card.name[0] in "xX":
                called = _instance(card, definition)[0]
                if called in (*within, definition):
                    raise card.fault("uses a subcircuit inside itself; break the recursion.")
                if len(within) >= MOST_NESTING:
                    raise card.fault(
                        f"nests subcircuits more than {MOST_NESTING} deep; flatten them."
                    )
                size += _expanded_size(called, [*within, definition], known)
            if size > MOST_PARTS:
                raise card.fault(f"takes the circuit past the limit of {MOST_PARTS:,} parts.")
        known[definition] = size + sum(
            1 + len(text) // 200 for text, _ in definition.parameters.values()
        )
    return known[definition]


class _Reader:
    def __init__(self, title: str) -> None:
        self.deck = Deck(title)
        self.names: dict[str, Card] = {}
        self.globals: dict[str, str] = {}
        self.passed: dict[str, None] = {}
        self.node_cards: dict[str, Card] = {}

    def read(self, scope: _Scope) -> None:
        # Waveforms need .tran, and subcircuits .global, wherever those stand.
        for card in sorted(
            scope.definition.cards,
            key=lambda card: (card.text[0] != ".", card.text.startswith(".control")),
        ):
            read = self._command if card.text[0] == "." else self._part
            _located(card, partial(read, card, scope))

    def _command(self, card: Card, scope: _Scope) -> None:
        word, rest = card.name.lower(), card.text[len(card.name) :].strip()
        if word == ".title":
            self.deck.title = rest
        elif word == ".tran":
            self._tran(rest, scope)
        elif word == ".control-tran":
            if self.deck.until is None:
                self._tran(rest, scope)
        elif word in (".ic", ".nodeset"):
            first, *pairs = _NODE_VALUE.split(rest)
            if first.strip() or not pairs:
                raise ValueError("needs entries like V(node)=1")
            for node, value in zip(pairs[::2], pairs[1::2], strict=True):
                target = self.deck.held if word == ".ic" else self.deck.guessed
                target[scope.node(node.strip())] = scope.number(value.strip(" \t,"))
                self.node_cards[scope.node(node.strip())] = card
        elif word == ".global":
            self.globals |= {
                name: name for name in rest.lower().split() if name not in ("0", "gnd")
            }
        elif word == ".step":
            self._step(rest, scope)
        elif word.startswith(".opt") and (bad := re.search(r"(?i)\b[rcg]shunt\b", rest)):
            raise ValueError(f"{bad[0]} changes the circuit; add those parts instead")
        elif word in _PASSED_OVER:
            self.passed[word] = None
        else:
            raise ValueError("is not supported; remove it, or write out what it does")

    def _tran(self, rest: str, scope: _Scope) -> None:
        if re.search(r"\d,\d", rest):
            raise ValueError(f"has {rest[:60]!r}, where a comma is ambiguous; use a decimal point")
        if self.deck.until is not None:
            raise ValueError("is given twice; keep one")
        fields = [word for word in words(rest) if word.lower() != "uic"]
        if odd := [
            word for word in fields if word.lower() in ("startup", "steady", "step", "nodiscard")
        ]:
            raise ValueError(f"option {odd[0]} is not supported; use uic or .ic")
        times = [scope.number(word) for word in fields]
        step, until = [0.0, *times][:2] if len(times) == 1 else [*times, 0.0, 0.0][:2]
        if len(times) > 4 or step < 0 or until <= 0:
            raise ValueError("needs a step and a stop time above 0, as in .tran 1u 5m")
        self.deck.step, self.deck.until, self.deck.uic = step, until, len(fields) < len(words(rest))

    def _step(self, rest: str, scope: _Scope) -> None:
        fields = words(rest.lower().replace("=", " "))
        spacing = fields.pop(0) if fields and fields[0] in ("lin", "dec", "oct") else "lin"
        name, *values = [word for word in fields if word != "param"] or [""]
        if values and values[0] == "list" and len(values) > 1:
            self.deck.sweeps[name] = [scope.number(word) for word in values[1:]]
            return
        if len(values) != 3:
            raise ValueError("needs a name and then 'list' with values, or start, stop and step")
        first, last, step = map(scope.number, values)
        base = {"dec": 10.0, "oct": 2.0}.get(spacing)
        if not step or (base and min(first, last, step) <= 0):
            raise ValueError("needs a step that is not 0, and values above 0 for dec and oct")
        steps = math.log(last / first, base) * step if base else (last - first) / step
        if not 0 <= steps < MOST_STEPS:
            raise ValueError(f"must step towards its stop, in fewer than {MOST_STEPS:,} steps")
        k = np.arange(int(steps + 1e-9) + 1)
        self.deck.sweeps[name] = (first * base ** (k / step) if base else first + k * step).tolist()

    def _part(self, card: Card, scope: _Scope) -> None:
        name, letter = scope.prefix + card.name.lower(), card.name[0].lower()
        if letter not in "rcviegbx":
            what = (
                f"is {_OTHER_PARTS[letter]}, which" if letter in _OTHER_PARTS else "is a part that"
            )
            raise ValueError(f"{what} is not supported; use R, C, V, I, E, G, B and X")
        if self.names.setdefault(name, card) is not card:
            raise ValueError(f"is also the name on line {self.names[name].line}; rename one")
        if letter == "x":
            return self._expand(card, scope, name)
        _, plus, minus, rest = [*card.text.split(None, 3), "", "", ""][:4]
        if not minus or (not rest and letter not in "vi"):
            raise ValueError("needs two nodes and a value")
        ends = scope.node(plus), scope.node(minus)
        kind = VOLTAGE if letter in "ve" else CURRENT
        if letter in "rc":
            part = self._passive(card, scope, name, ends, rest)
        elif letter in "vi":
            rest = re.sub(r"(?i)\b(rser|cpar)\s*=\s*0(?![\w.])", "", rest)
            signal = read_source(rest, scope.number, self.deck.step, self.deck.until)
            part = Part(name, kind, *ends, 1.0, card, signal)
        elif law := re.match(
            r"(?i)([vi])\s*=" if letter == "b" else r"(?i)(value|vol|cur)\s*[={]", rest
        ):
            kind = kind if letter != "b" else VOLTAGE if law[1] in "vV" else CURRENT
            part = Part(
                name, kind, *ends, 1.0, card, scope.sum(rest[law.end() - (law[0][-1] == "{") :])
            )
        else:
            fields = re.sub(r"^\(\s*([^\s,()]+)[\s,]+([^\s,()]+)\s*\)", r"\1 \2 ", rest).split(
                None, 2
            )
            if other := re.match(r"(?i)(poly|table|laplace)\b", rest):
                raise ValueError(
                    f"uses {other[0]}, which is not supported; write a B source with limit()"
                )
            if letter == "b" or len(fields) < 3:
                wanted = (
                    "V=expression or I=expression"
                    if letter == "b"
                    else "two nodes and a gain, or VALUE="
                )
                raise ValueError(f"needs {wanted} after its own nodes")
            control = voltage(scope.node(fields[0]), scope.node(fields[1]))
            part = Part(name, kind, *ends, scope.number(fields[2]), card, control)
        self.deck.parts.append(part)
        return None

    def _passive(
        self, card: Card, scope: _Scope, name: str, ends: tuple[str, str], rest: str
    ) -> Part:
        letter = card.name[0].lower()
        text, options = assignments(rest)
        text = text or options.pop(letter, "")
        if len(text.split()) > 1 and text[0] not in "{'(":
            raise ValueError(f"has {text[:60]!r}; give one value, with no space before its suffix")
        value, copies = scope.number(text), scope.number(options.pop("m", "1"))
        initial = scope.number(options.pop("ic")) if letter == "c" and "ic" in options else None
        for option, setting in options.items():
            if option not in _RATINGS and setting != "0":
                raise ValueError(
                    f"option {option}= is not supported; add that as a part of its own"
                )
        if ".temp" in self.passed and any(option.startswith("tc") for option in options):
            raise ValueError(
                "drifts with .temp, which is not supported; use [tolerance] for temperature"
            )
        if copies <= 0 or (letter == "c" and value < 0):
            raise ValueError("must not be negative; correct its value")
        if letter == "r" and re.fullmatch(r"[\d.]+M\d*(?![eE][gG])[^\W\d]*", text):
            self.deck.notes.append(
                f"{card.name} = {text} is in thousandths of an ohm; mega is Meg."
            )
        if letter == "c" and re.fullmatch(r"[\d.]+F", text):
            self.deck.notes.append(
                f"{card.name} = {text} is in femtofarads; farads take no suffix."
            )
        if letter == "r":
            return Part(name, RESISTOR, *ends, value / copies, card)
        return Part(name, CAPACITOR, *ends, value * copies, card, initial=initial)

    def _expand(self, card: Card, scope: _Scope, name: str) -> None:
        called, nodes, values = _instance(card, scope.definition)
        if len(nodes) != len(called.ports):
            raise ValueError(
                f"has {len(nodes)} nodes, and its subcircuit has {len(called.ports)} ports"
            )
        for key in values.keys() - called.parameters.keys():
            hint = checks.suggestion(key, called.parameters) if called.parameters else "remove it."
            raise card.fault(f"sets {key}, which its subcircuit does not have; {hint}")
        ports = self.globals | dict(zip(called.ports, map(scope.node, nodes), strict=True))
        given = {key: scope.number(text) for key, text in values.items()}
        self.read(_Scope(called, name + ".", ports, given, scope))


def _check_title(title: str, source: str, nodes: set[str]) -> None:
    """SPICE drops line 1 without a word, even when it is plainly part of the circuit."""
    fields = title.lower().replace("gnd", "0").split()
    is_part = len(fields) > 3 and fields[0][0] in "rcviegbx" and set(fields[1:3]) & nodes
    if (
        is_part and re.search(r"\d|^.$", fields[0]) and re.search(r"\d", "".join(fields[3:]))
    ) or re.match(r"(?i)\.(param|inc|subckt|tran|ic|lib)", title):
        raise Card(title, source, 1).fault(
            "is read as the title in SPICE; put a title line above it."
        )


def read_deck(
    text: str, path: Path | None, parameters: Mapping[str, float]
) -> tuple[Deck, set[str]]:
    """The circuit with `parameters` in place of its own .param values, and the names of those."""
    top = definitions(read_cards(text, path))
    _expanded_size(top, [], {})
    title, source = text.split("\n", 1)[0].strip(), path.name if path else "the netlist"
    reader = _Reader(re.sub(r"(?i)^(\.title|\*)\s*", "", title))
    try:
        reader.read(
            _Scope(top, values={k: v for k, v in parameters.items() if k in top.parameters})
        )
    except RecursionError:
        raise InputError(
            "", f"{source} nests parameters and subcircuits too deeply; flatten it."
        ) from None
    deck = reader.deck
    nodes = {node for part in deck.parts for node in (part.plus, part.minus)}
    _check_title(title, source, nodes)
    if not deck.parts:
        raise InputError("", f"{source} has no parts after its title line; add them.")
    for node, card in reader.node_cards.items():
        if node not in nodes:
            raise card.fault(
                f"names {node!r}, which is no node; {checks.suggestion(node, sorted(nodes))}"
            )
    deck.notes = list(dict.fromkeys(deck.notes))[:5]
    if deck.sweeps:
        deck.notes.append("A single run ignores .step; run the netlist by itself, or add [sweep].")
    if reader.passed:
        deck.notes.append(
            f"Passed over, as they do not change the circuit: {listed(reader.passed)}."
        )
    return deck, set(top.parameters)
