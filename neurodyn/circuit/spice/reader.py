"""Read the SPICE subset into a flat list of parts."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neurodyn.circuit.spice.cards import (
    Card,
    Definition,
    assignments,
    definitions,
    read_cards,
    uncommented,
)
from neurodyn.circuit.spice.control import Script, read_script
from neurodyn.circuit.spice.controlled import controlled
from neurodyn.circuit.spice.expressions import current_in
from neurodyn.circuit.spice.measures import read_measures
from neurodyn.circuit.spice.models import DEVICE_OPTIONS, KINDS, Devices, model_card
from neurodyn.circuit.spice.parts import (
    CAPACITOR,
    CURRENT,
    DEVICE,
    INDUCTOR,
    RESISTOR,
    VOLTAGE,
    Deck,
    Part,
)
from neurodyn.circuit.spice.scope import ROOM, Scope, Shared, located
from neurodyn.circuit.spice.sources import read_source, words
from neurodyn.circuit.spice.steps import read_step, stepped_parameters
from neurodyn.circuit.spice.subcircuits import call_of, expanded_size, is_macromodel
from neurodyn.core import checks
from neurodyn.core.errors import InputError
from neurodyn.core.signals import Constant
from neurodyn.core.wording import listed

_PASSED_OVER = (
    *(".ac", ".dc", ".op", ".plot", ".print", ".save", ".probe", ".four"),
    *(".backanno", ".noise", ".tf", ".width", ".pz", ".sens", ".disto", ".wave"),
)
_OPTIONS = (".options", ".option", ".opt")
_RATINGS = ("tol", "pwr", "v", "irms", "ipk", "mfg", "pn", "type", "noisy", "noise")
_PARASITICS = ("rser", "lser", "rpar", "cpar")  # which LTspice writes as 0 when there are none
_LETTERS = "rclviefghbdqjmsx"
_OTHER_PARTS = {
    **{"w": "a switch that a current controls", "k": "a coupling", "a": "an XSPICE model"},
    **dict.fromkeys("toyp", "a transmission line"),
}
_PASSIVES = {"r": RESISTOR, "c": CAPACITOR, "l": INDUCTOR}
_NODE_VALUE = re.compile(r"(?i)\b([vi])\s*\(((?:[^()]|\([^()]*\))*)\)\s*=")
_COPIES = re.compile(r"(?i)\sm\s*=\s*(\{[^{}]*\}|'[^']*'|\S+)")
# A comment after a value, as in 1k * the load.
_REMARK = re.compile(r"((?:[^{}'*]|\{[^{}]*\})*?)\s\*+\s*([^\W\d]\w*+)(?!\()")


def _copies(text: str | None, scope: Scope) -> float:
    """How many of a part stand in parallel, by its own m= and those of its subcircuits."""
    copies = 1.0 if text is None else scope.number(text)
    if copies <= 0:
        raise ValueError("needs an m= above 0; correct it")
    return copies * scope.copies


class _Line(NamedTuple):
    """A part's card, read as far as its nodes."""

    card: Card
    name: str
    ends: tuple[str, str]
    rest: str
    altered: str | None  # the value that .control gives it instead


class _Reader:
    def __init__(self, title: str, script: Script) -> None:
        self.deck, self.script = Deck(title), script
        self.names: dict[str, Card] = {}
        self.globals: dict[str, str] = {}
        self.passed: dict[str, None] = {}
        self.settings: dict[str, None] = {}  # of .options, for a simulator's own use
        self.ambiguous: dict[str, None] = {}  # X cards' values that the caller reads otherwise
        self.node_cards: dict[str, Card] = {}
        self.guess: float | None = None  # by .nodeset all=
        self.called: set[Definition] = set()
        self.devices = Devices(self.passed)
        self.measures: list[Card] = []
        self.alters = dict(script.values)  # those that no part has taken yet

    def read(self, scope: Scope) -> None:
        # Waveforms need .tran, and subcircuits .global, wherever those stand. As in ngspice, .temp
        # beats .options, and the script beats both.
        cards = scope.definition.cards
        commands = [card for card in cards if card.text[0] == "."]
        for card in sorted(commands, key=lambda card: card.name.lower().startswith(".temp")):
            located(card, partial(self._command, card, scope))
        if scope.caller is None:
            for card in self.script.options:
                located(card, partial(self._options, card.text[len(card.name) :], scope))
            if (tran := self.script.tran) and self.deck.until is None:
                located(tran, partial(self._command, tran, scope))
                self.script.left_out.remove(replace(tran, text=tran.text[1:]))
        for card in cards:
            if card.text[0] != ".":
                located(card, partial(self._part, card, scope))

    def _command(self, card: Card, scope: Scope) -> None:
        word = card.name.lower().partition("=")[0]
        rest = card.text[len(word) :].strip()
        if word == ".title":
            self.deck.title = rest
        elif word == ".tran":
            self._tran(rest, scope)
        elif word == ".temp":
            scope.shared.temperatures = list(map(scope.number, words(rest.lstrip("= ")))) or [ROOM]
        elif word in _OPTIONS:
            self._options(rest, scope)
        elif word == ".nodeset" and (every := re.fullmatch(r"(?i)all\s*=(.+)", rest)):
            self.guess = scope.number(every[1].strip())
        elif word in (".ic", ".nodeset"):
            first, *pairs = _NODE_VALUE.split(rest)
            if first.strip() or not pairs:
                raise ValueError("needs entries like V(node)=1")
            for letter, typed, value in zip(pairs[::3], pairs[1::3], pairs[2::3], strict=True):
                node = (scope.node if letter in "vV" else scope.sensed)(typed.strip())
                target = self.deck.held if word == ".ic" else self.deck.guessed
                target[node], self.node_cards[node] = scope.number(value.strip(" \t,")), card
        elif word in (".meas", ".measure"):
            self.measures += [card] * (scope.caller is None)
        elif word == ".global":
            self.globals |= {
                name: name for name in rest.lower().split() if name not in ("0", "gnd")
            }
        elif word == ".step":
            name, values = read_step(card, scope)
            if self.deck.sweeps.setdefault(name, values) is not values:
                raise ValueError("steps the same thing as an earlier .step; keep one")
        elif word in _PASSED_OVER:
            self.passed[word] = None
        elif word != ".control":
            raise ValueError("is not supported; remove it, or write out what it does")

    def _options(self, rest: str, scope: Scope) -> None:
        for name, text in re.findall(
            r"(\w+)(?:\s*=\s*(\{[^{}]*\}|'[^']*'|(?:[^\s,]|,\d)*))?", rest.lower()
        ):
            if name in ("rshunt", "cshunt", "gshunt") and (not text or scope.number(text)):
                raise ValueError(f"{name} changes the circuit; add those parts instead")
            if name in ("temp", "tnom") and not text:
                raise ValueError(f"needs a value, as in {name}=27")
            if name == "temp":
                scope.shared.temperatures = [scope.number(text)]
            elif name == "tnom":
                scope.shared.nominal = scope.number(text)
            elif name in DEVICE_OPTIONS and text:
                scope.shared.options[name] = scope.number(text)
                if scope.shared.options[name] < 0:
                    raise ValueError(f"{name} must not be negative; correct it")
            else:
                self.settings[name] = None

    def _tran(self, rest: str, scope: Scope) -> None:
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

    def _part(self, card: Card, scope: Scope) -> None:
        name, letter = scope.prefix + card.name.lower(), card.name[0].lower()
        if letter not in _LETTERS:
            what = (
                f"is {_OTHER_PARTS[letter]}, which" if letter in _OTHER_PARTS else "is a part that"
            )
            raise ValueError(f"{what} is not supported; use {listed(_LETTERS.upper(), 20)}")
        if self.names.setdefault(name, card) is not card:
            raise ValueError(f"is also the name on line {self.names[name].line}; rename one")
        if letter == "x":
            return self._expand(card, scope, name)
        if letter in KINDS:
            device, own_copies = self.devices.read(card, scope, self.deck.uic)
            copies, ends = _copies(own_copies, scope), (device.nodes[0], device.nodes[1])
            part = Part(name, DEVICE, *ends, copies, card, factor=copies, device=device)
            return self.deck.parts.append(replace(part, is_inner=scope.is_macro))
        _, plus, minus, rest = [*card.text.split(None, 3), "", "", ""][:4]
        if not minus or (not rest and letter not in "vi"):
            raise ValueError("needs two nodes and a value")
        ends = scope.node(plus), scope.node(minus)
        altered = self.alters.pop(name)[0] if name in self.alters and letter != "b" else None
        if letter in "rclvi" and (star := _REMARK.match(rest)) and not scope.knows(star[2].lower()):
            rest = star[1]
        if letter in _PASSIVES:
            part = self._passive(_Line(card, name, ends, rest, altered), scope)
        else:
            own = _COPIES.search(rest)
            copies = _copies(own and own[1], scope)
            read = self._independent if letter in "vi" else _controlled
            part = read(_Line(card, name, ends, _COPIES.sub("", rest).strip(), altered), scope)
            if part.kind == CURRENT:  # equal voltages in parallel are that voltage
                part = replace(part, value=part.value * copies, factor=copies)
        return self.deck.parts.append(replace(part, is_inner=True) if scope.is_macro else part)

    def _independent(self, line: _Line, scope: Scope) -> Part:
        card, name, ends, rest, altered = line
        rest = re.sub(r"(?i)\b(rser|cpar)\s*=\s*0(?![\w.])", "", rest)
        signal, dc, ac = read_source(rest, scope.number, self.deck.step, self.deck.until)
        if altered and not signal.changes:
            signal = Constant(scope.number(altered))
        elif altered:
            dc = scope.number(altered)
        self.passed |= dict.fromkeys(map(str.upper, re.findall(r"(?i)\bdistof[12]\b", rest)))
        kind = VOLTAGE if card.name[0] in "vV" else CURRENT
        return Part(name, kind, *ends, value=1.0, card=card, law=signal, dc=dc, ac=ac)

    def _passive(self, line: _Line, scope: Scope) -> Part:
        card, name, ends, rest, altered = line
        letter = card.name[0].lower()
        text, options = assignments(rest)
        text = _without_model(text or options.pop(letter, ""), letter, options, scope)
        if len(text.split()) > 1 and text[0] not in "{'(":
            raise ValueError(f"has {text[:60]!r}; give one value, with no space before its suffix")
        value, factor = scope.number(altered or text), self._drift(options, scope)
        factor *= scope.number(options.pop("scale")) if "scale" in options else 1
        factor *= _copies(options.pop("m", None), scope) ** (1 if letter == "c" else -1)
        initial = scope.number(options.pop("ic")) if letter != "r" and "ic" in options else None
        for option, setting in options.items():
            if option not in _RATINGS and (option not in _PARASITICS or setting != "0"):
                raise ValueError(
                    f"option {option}= is not supported; add that as a part of its own"
                )
            self.passed[f"{option}="] = None
        if letter != "r" and value * factor < 0 and not scope.is_macro:  # where it makes a zero
            raise ValueError("must not be negative; correct its value")
        if letter == "r":
            return Part(name, RESISTOR, *ends, value * factor, card, factor=factor)
        if initial is not None and not self.deck.uic:
            self.passed["IC= (which needs uic on .tran)"] = None
        return Part(
            name, _PASSIVES[letter], *ends, value * factor, card, initial=initial, factor=factor
        )

    def _drift(self, options: dict[str, str], scope: Scope) -> float:
        """The factor 1 + tc1·ΔT + tc2·ΔT² at the part's temperature. Its options are taken out."""
        if not options:
            return 1.0
        coefficients = [*map(scope.number, words(options.pop("tc", ""))), 0.0, 0.0]
        own = {
            k: scope.number(options.pop(k))
            for k in ("tc1", "tc2", "temp", "dtemp", "tnom")
            if k in options
        }
        coefficients[:2] = own.get("tc1", coefficients[0]), own.get("tc2", coefficients[1])
        if any(coefficients) and "temp" not in own:
            own["temp"] = scope.shared.temperature("drifts") + own.get("dtemp", 0.0)
        rise = own.get("temp", 0.0) - own.get("tnom", scope.shared.nominal)
        with np.errstate(all="ignore"):
            factor = float(np.polynomial.polynomial.polyval(rise, [1.0, *coefficients]))
        if not math.isfinite(factor):
            raise ValueError("drifts beyond any value; correct its temperature coefficients")
        return factor

    def _expand(self, card: Card, scope: Scope, name: str) -> None:
        called, nodes, values = call_of(card, scope.definition)
        if len(nodes) != len(called.ports):
            raise ValueError(
                f"has {len(nodes)} nodes, and its subcircuit has {len(called.ports)} ports"
            )
        copies = _copies(None if "m" in called.parameters else values.get("m"), scope)
        # LTspice lets a subcircuit use a parameter that only its caller names.
        for key in values.keys() - called.parameters.keys() - called.words - {"m"}:
            hint = checks.suggestion(key, called.parameters) if called.parameters else "remove it."
            raise card.fault(f"sets {key}, which its subcircuit does not have; {hint}")
        inner = Scope(
            called,
            called.parameters | {key: (text, card) for key, text in values.items()},
            name + ".",
            self.globals | dict(zip(called.ports, map(scope.node, nodes), strict=True)),
            caller=scope,
            copies=copies,
            shared=scope.shared,
            is_macro=scope.is_macro or is_macromodel(called),
        )
        for key, text in values.items():
            value = inner.parameter(key)
            with suppress(ValueError):  # it may name what only the subcircuit defines
                if value != scope.number(text):
                    self.ambiguous[f"{key} of {card.name}"] = None
        self.called.add(called)
        self.read(inner)

    def notes(self, top: Scope) -> list[str]:
        """Whatever was left out, or read in a way that may surprise."""
        said = top.notices()
        if self.ambiguous:
            said.append(
                f"As in ngspice, {listed(self.ambiguous, 4)} takes a name from inside the "
                "subcircuit, though the caller has the same name; rename one to be sure."
            )
        if obeyed := self.script.obeyed:
            changes = listed((card.text for card in obeyed), 6)
            said.append(f"Obeyed in .control, for every analysis: {changes}.")
        tran = self.script.tran
        if tran and any(card.line == tran.line for card in self.script.left_out):
            said.append(f"The run is that of .tran, and not that of {tran.text[1:]!r}.")
        if left_out := dict.fromkeys(card.name.lower() for card in self.script.left_out):
            said.append(f"Not run from .control: {listed(left_out)}.")
        if self.deck.sweeps:
            said.append(
                f".step asks for a sweep of {listed(self.deck.sweeps)}, which is made only when "
                "the netlist is run by itself; a scenario needs a [sweep] of its own."
            )
        if unused := [name for name, own in top.definition.inner.items() if own not in self.called]:
            said.append(f"No part uses the subcircuit {listed(unused, 6)}.")
        if self.settings:
            self.passed[f".options ({', '.join(self.settings)})"] = None
        if self.passed:
            said.append(
                f"Passed over, as they do not change the circuit: {listed(self.passed, 20)}."
            )
        return said


def _without_model(text: str, letter: str, options: dict[str, str], scope: Scope) -> str:
    """The value of an R, C or L. What a model beside it says is added to the part's own `options`."""
    fields = words(text)
    names = [own for own in fields if scope.model(own)] if len(fields) == 2 else []
    if not names:
        return text
    model = model_card(names[0], scope)
    if model.type not in (letter, _PASSIVES[letter][:3]):
        raise ValueError(f"has the model {model.name}, which is not for a {_PASSIVES[letter]}")
    for key, typed in model.texts.items():
        if key not in ("tc1", "tc2", "tnom", letter) or (key == letter == model.type):
            raise model.card.fault(
                f"{model.name} sets {key.upper()}, which is not implemented; remove it."
            )
        value = located(model.card, partial(model.scope.number, typed))
        if key not in ("tc1", "tc2") or "tc" not in options:
            options.setdefault("scale" if key == letter else key, repr(value))
    return fields[1 - fields.index(names[0])]


def _controlled(line: _Line, scope: Scope) -> Part:
    kind, gain, law = controlled(line.card, line.rest, scope)
    if line.altered and gain is None:
        raise ValueError("has an expression, which alter cannot change; remove the alter")
    value = 1.0 if gain is None else scope.number(line.altered or gain)
    return Part(line.name, kind, *line.ends, value=value, card=line.card, law=law)


def _is_card(line: Card, top: Scope) -> bool:
    """Whether the title line is a dot card, or a part that joins the circuit."""
    word, *fields = line.text.lower().split()
    if word[0] == ".":
        return word[1:2].isalpha() and word != ".title"
    if word[0] not in _LETTERS + "wkt":
        return False
    parts = (card.text.split() for card in top.definition.cards if card.text[0] != ".")
    nodes = {top.node(n) for own in parts for n in own[1 : -1 if own[0][0] in "xXeEgG" else 3]}
    joined = [top.node(name) in nodes for name in fields[:2]]
    if word[0] in (*KINDS, *_OTHER_PARTS):
        return len(fields) > 2 and (all(joined) or (any(joined) and word[-1].isdigit()))
    trial = _Reader("", Script())
    try:
        trial._part(line, top)
    except ValueError:
        return len(fields) > 2 and all(joined) and word[-1].isdigit()
    touched = {node for part in trial.deck.parts for node in (part.plus, part.minus)}
    return len(fields) > 1 + (word[0] != "x") and not touched.isdisjoint(nodes)


def read_deck(text: str, path: Path | None, parameters: Mapping[str, float]) -> Deck:
    """The circuit, with `parameters` in place of its own .param values."""
    cards = read_cards(text, path)
    script = read_script([card for card in cards if card.in_control])
    whole = definitions([card for card in cards if not card.in_control])
    expanded_size(whole, [], {})
    formulas = stepped_parameters(whole.cards) | whole.parameters
    for name, (_, card) in script.parameters.items():
        if name not in formulas:
            raise card.fault(f"names {name}, which no .param defines; correct it.")
    top = Scope(whole, formulas | script.parameters, values=dict(parameters))
    title, source = text.split("\n", 1)[0].strip(), path.name if path else "the netlist"
    reader = _Reader(re.sub(r"(?i)^(\.title|\*)\s*", "", title), script)
    deck, first = reader.deck, Card(uncommented(title), source, 1)
    try:
        if first.text and _is_card(first, replace(top, shared=Shared())):
            raise first.fault("is read as the title in SPICE; put a title line above it.")
        reader.read(top)
    except RecursionError:
        raise InputError(
            "", f"{source} nests parameters and subcircuits too deeply; flatten it."
        ) from None
    if not deck.parts:
        raise InputError("", f"{source} has no parts after its title line; add them.")
    for name, (_, card) in reader.alters.items():
        raise card.fault(f"names {name}, which is no part with a value; correct it.")
    nodes = {node for part in deck.parts for node in part.nodes}
    currents = {current_in(p.name) for p in deck.parts if p.kind == INDUCTOR}
    deck.temperature = top.shared.temperatures[0]
    deck.measures = read_measures(reader.measures, top, deck.parts, deck.notes)
    deck.sensed = [p.name for p in deck.parts if p.kind == VOLTAGE and p.name in top.shared.sensed]
    for node, card in reader.node_cards.items():
        if node not in nodes | currents:
            raise card.fault(
                f"names {node!r}, which is no node or coil; {checks.suggestion(node, sorted(nodes))}"
            )
    if reader.guess is not None:
        deck.guessed = dict.fromkeys(sorted(nodes - {"0"}), reader.guess) | deck.guessed
    deck.parameters, deck.notes = set(formulas), [*reader.notes(top), *deck.notes]
    return deck
