"""A netlist's text as cards: comments gone, continuations joined, includes read, subcircuits apart."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from neurodyn.circuit.spice.expressions import Defined
from neurodyn.core.errors import InputError
from neurodyn.files.text import read_text

MOST_BYTES = 50_000_000  # in all files together
MOST_INCLUDES = 200
MOST_NESTING = 30

_COMMENT = re.compile(r";|(?<=\s)\$(?=\s|$)|(?<=\s)\$(?![gG]_)|^\$|//")
_EXPRESSION = re.compile(r"\{[^{}]*\}|'[^']*'|=\s*[^\s=]+")
_ASSIGNED = re.compile(r"(?<![\w.])([^\W\d]\w*)\s*=(?!=)")
_FUNCTION = re.compile(r"(?i)\.(?:func|param)\s+([^\W\d]\w*)\s*\(([^()]*)\)\s*=?(.+)")


@dataclass(frozen=True)
class Card:
    text: str
    source: str
    line: int
    in_control: bool = False  # a command of a .control block

    @property
    def place(self) -> str:
        return f"{self.source}, line {self.line}"

    @cached_property
    def name(self) -> str:
        return self.text.split(None, 1)[0]

    def fault(self, problem: str) -> InputError:
        return InputError("", f"{self.place}: {self.name[:60]} {problem}")


def _names_in(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w.])[^\W\d]\w*", text.lower()))


def uncommented(line: str) -> str:
    return _COMMENT.split(line, maxsplit=1)[0].strip()


def assignments(text: str) -> tuple[str, dict[str, str]]:
    """What comes before the first name=value, and the values by their names in lower case."""
    first, *rest = _ASSIGNED.split(text)
    values = {
        name.lower(): value.strip(" \t,") for name, value in zip(rest[::2], rest[1::2], strict=True)
    }
    return re.sub(r"(?i)\bparams:\s*$", "", first).strip(), values


def _joined(text: str, source: str, has_title: bool) -> Iterator[Card]:
    pieces: list[str] = []
    first, in_control = 0, False
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.replace("\x1a", "").strip()  # with which DOS ended a file
        if not line.lower().startswith((".inc", ".lib")):
            line = uncommented(line)
        word = line.split(None, 1)[0].lower() if line else "*"
        if in_control and word != ".endc" and word[0] not in "*#":
            yield Card(line, source, number, in_control=True)
        if in_control or (has_title and number == 1) or word.startswith("*"):
            in_control = in_control and word != ".endc"
            continue
        if line.startswith("+"):
            if not pieces:
                raise Card(line, source, number).fault("continues no line; remove the +.")
            pieces.append(line[1:])
            continue
        if pieces:
            yield Card(" ".join(pieces), source, first)
        pieces, first, in_control = [line], number, word == ".control"
    if in_control:
        raise Card(".control", source, first).fault("is never closed; add .endc.")
    if pieces:
        yield Card(" ".join(pieces), source, first)


def _section(cards: list[Card], wanted: str) -> list[Card] | None:
    """The cards between `.lib wanted` and .endl; with no name, those outside all such sections."""
    sections: dict[str, list[Card]] = {}
    outside: list[Card] = []
    for card in cards:
        if card.name.lower() != ".endl":
            outside.append(card)
            continue
        for k in reversed(range(len(outside))):
            if (
                len(fields := uncommented(outside[k].text).lower().split()) == 2
                and fields[0] == ".lib"
            ):
                sections[fields[1]], outside = outside[k + 1 :], outside[:k]
                break
        else:
            raise card.fault("closes no .lib section; remove it.")
    return sections.get(wanted) if wanted else outside


def read_cards(text: str, path: Path | None, has_title: bool = True) -> list[Card]:
    """The cards after the title. Includes resolve against the file that names them."""
    cards: list[Card] = []
    sizes = [len(text)]

    def add(text: str, path: Path | None, within: tuple[object, ...], section: str = "") -> bool:
        ended = None
        own = _section(
            list(
                _joined(text, path.name if path else "the netlist", has_title and len(sizes) == 1)
            ),
            section,
        )
        for card in own or ():
            word = card.name.lower()
            if word == ".end" and not card.in_control:
                ended = card if has_title and len(within) <= 1 and text is top else None
            elif card.in_control or word == ".control":
                cards.append(card)
            elif ended:
                raise card.fault(f"comes after .end on line {ended.line}; move it up or remove it.")
            elif word in (".include", ".inc", ".lib"):
                include(card, path, within)
            else:
                cards.append(card)
        return own is not None

    def include(card: Card, path: Path | None, within: tuple[object, ...]) -> None:
        def located(name: str) -> Path:
            plain = name.replace("\\", "/").replace("\0", "")
            return ((path.parent if path else Path()) / plain).absolute()

        argument = card.text[len(card.name) :].strip()
        if quoted := re.match(r"""(["'])(.*?)\1(.*)""", argument):
            name, section = quoted[2], uncommented(quoted[3])
        else:
            name, section = uncommented(argument), ""
            if card.name.lower() == ".lib" and " " in name and not os.path.isfile(located(name)):
                name, section = name.rsplit(None, 1)
        target, section = located(name), section.lower() * (card.name.lower() == ".lib")
        try:
            included = read_text(target, MOST_BYTES)
        except InputError as error:
            raise card.fault(
                f"{name[:80]} fails: {error} If no part uses it, remove the line."
            ) from None
        if (target.resolve(), section) in within:
            raise card.fault(f"{name} includes itself, directly or through others; break the loop.")
        sizes.append(len(included))
        if len(sizes) > MOST_INCLUDES or sum(sizes) > MOST_BYTES or len(within) > MOST_NESTING:
            raise card.fault(
                f"passes the limit of {MOST_INCLUDES} included files, {MOST_NESTING} deep, and "
                f"{MOST_BYTES // 10**6} MB in all; include fewer."
            )
        if not add(included, target, (*within, (target.resolve(), section)), section):
            raise card.fault(
                f"asks for the section {section[:40]}, which {name[:80]} lacks; correct it."
            )

    top = text
    add(text, path, ((path.resolve(), ""),) if path else ())
    return cards


@dataclass(eq=False)
class Definition:
    """A subcircuit, or the netlist as a whole."""

    ports: list[str] = field(default_factory=list)
    parameters: dict[str, tuple[str, Card]] = field(default_factory=dict)
    cards: list[Card] = field(default_factory=list)
    inner: dict[str, "Definition"] = field(default_factory=dict)
    outer: "Definition | None" = None
    models: dict[str, Card] = field(default_factory=dict)
    functions: dict[str, Defined] = field(default_factory=dict)

    @cached_property
    def words(self) -> set[str]:
        """The names that its expressions mention."""
        texts = [text for text, _ in self.parameters.values()]
        texts += [part for card in self.cards for part in _EXPRESSION.findall(card.text)]
        return _names_in(" ".join(texts))

    @cached_property
    def turns(self) -> dict[str, tuple[int, int]]:
        """The order in which ngspice works its parameters out: each after those that it names."""
        needs = {
            name: _names_in(text) & self.parameters.keys() - {name}
            for name, (text, _) in self.parameters.items()
        }
        level = dict.fromkeys(needs, 0)
        for _ in range(MOST_NESTING):
            level = {
                name: max((level[k] + 1 for k in own), default=0) for name, own in needs.items()
            }
        return {name: (level[name], k) for k, name in enumerate(needs)}

    def find(self, name: str) -> "Definition | None":
        return self.inner.get(name) or (self.outer.find(name) if self.outer else None)


def definitions(cards: list[Card]) -> Definition:
    """Sort the cards into their subcircuits, and gather each one's parameters; the last one wins."""
    current = top = Definition()
    opened: list[Card] = []
    first: dict[tuple[Definition, str], Card] = {}
    for card in cards:
        word = card.name.lower()
        if function := _FUNCTION.fullmatch(card.text):
            arguments = tuple(function[2].lower().replace(",", " ").split())
            current.functions[function[1].lower()] = Defined(arguments, function[3])
        elif word == ".func":
            raise card.fault("needs a name, arguments and a formula, as in .func f(x) {2*x}.")
        elif word == ".model" and len(fields := card.text.lower().split()) > 2:
            current.models.setdefault(fields[1], card)  # the first one wins, as in ngspice
        elif word in (".subckt", ".param", ".params"):
            head, values = assignments(card.text)
            names = head.lower().split()[1:]
            if word == ".subckt":
                if not names or len(set(names[1:])) < len(names[1:]) or len(opened) >= MOST_NESTING:
                    raise card.fault(
                        f"needs a name, distinct ports, and to nest under {MOST_NESTING} deep."
                    )
                # The same card again is a library that was included twice.
                if first.setdefault((current, names[0]), card) != card:
                    raise card.fault(f"{names[0]} is defined twice; remove or rename one.")
                current.inner[names[0]] = Definition(names[1:], outer=current)
                current = current.inner[names[0]]
                opened.append(card)
            elif names or not values:
                raise card.fault("needs name=value pairs; add the = sign.")
            current.parameters |= {name: (value, card) for name, value in values.items()}
        elif word == ".ends":
            if current.outer is None:
                raise card.fault("closes no .subckt; remove it.")
            current = current.outer
            opened.pop()
        else:
            current.cards.append(card)
    if opened:
        raise opened[-1].fault("is never closed; add .ends.")
    return top
