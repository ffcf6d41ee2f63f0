"""What a .control block does to the circuit before its first transient. Nothing in it is run."""

import re
from dataclasses import dataclass, field, replace

from neurodyn.circuit.spice.cards import Card, assignments

_TRANSIENTS = ("tran", "run")
_ANALYSES = ("op", "ac", "dc", "noise", "tf", "pz", "sens", "disto", "sp", "pss")
_BLOCKS = ("foreach", "while", "dowhile", "repeat", "if")
_OTHER_CIRCUITS = ("source", "circbyline", "mc_source", "setcirc", "loadsnap", "snload")
_OPTIONS = re.compile(r"(?i)(options?|set)\s.*\b(temp|tnom|[rcg]shunt)\b")
_MAIN_VALUE = r"(?:r|resistance|c|cap|capacitance|dc|gain)"
_ALTER = re.compile(
    rf"(?i)alter\s+(?:@(\S+)\[{_MAIN_VALUE}\]|([^\s=@]+)(?:\s+{_MAIN_VALUE}\b)?)"
    r"(?:\s*=\s*|\s+)([-+.\d][^\s=]*)"
)


@dataclass
class Script:
    tran: Card | None = None
    values: dict[str, tuple[str, Card]] = field(default_factory=dict)  # of parts, by alter
    parameters: dict[str, tuple[str, Card]] = field(default_factory=dict)  # by alterparam
    options: list[Card] = field(default_factory=list)
    left_out: list[Card] = field(default_factory=list)

    @property
    def obeyed(self) -> list[Card]:
        changes = [*self.values.values(), *self.parameters.values()]
        return [*(card for _, card in changes), *self.options]


def _unknown(card: Card) -> Exception:
    return card.fault(
        "in .control changes the circuit in a way that only running the script would tell; "
        "write the value on the part's own card, or use .step."
    )


def read_script(commands: list[Card]) -> Script:
    """As in ngspice, `reset` undoes `alter` and `option`, and puts `alterparam` into effect."""
    words = [card.name.lower() for card in commands]
    end = next(
        (k for kinds in (_TRANSIENTS, _ANALYSES) for k, word in enumerate(words) if word in kinds),
        len(commands),
    )
    script, depth = Script(), 0
    waiting: dict[str, tuple[str, Card]] = {}
    for word, card in zip(words[:end], commands, strict=False):
        depth += (word in _BLOCKS) - (word == "end")
        is_option = _OPTIONS.match(card.text)
        if word in _OTHER_CIRCUITS or (depth and (is_option or word.startswith("alter"))):
            raise _unknown(card)
        if word == "alter":
            if not (match := _ALTER.fullmatch(card.text)):
                raise _unknown(card)
            script.values[(match[1] or match[2]).lower()] = match[3], card
        elif word == "alterparam":
            head, values = assignments(card.text)
            if head.lower() != word or len(values) != 1 or not all(values.values()):
                raise _unknown(card)
            waiting |= {name: (text, card) for name, text in values.items()}
        elif word == "reset":
            script.values, script.options, script.parameters = {}, [], dict(waiting)
        elif is_option:
            script.options.append(card)
    used = {card.line for card in script.obeyed}
    script.left_out = [card for card in commands if card.line not in used]
    if "tran" in words:
        card = commands[words.index("tran")]
        script.tran = replace(card, text="." + card.text)
    return script
