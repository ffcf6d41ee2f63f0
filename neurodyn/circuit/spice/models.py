""".model cards, and the cards of the devices that use them."""

import re
from dataclasses import dataclass

from neurodyn.circuit.devices.bipolar import BIPOLAR
from neurodyn.circuit.devices.device import Device, Kind
from neurodyn.circuit.devices.diode import DIODE
from neurodyn.circuit.devices.field_effect import JFET, MOSFET
from neurodyn.circuit.devices.junction import ZERO_CELSIUS
from neurodyn.circuit.devices.switches import GRADUAL_SWITCH, SWITCH
from neurodyn.circuit.spice.cards import MOST_NESTING, Card, assignments
from neurodyn.circuit.spice.scope import Scope, located
from neurodyn.circuit.spice.sources import words
from neurodyn.core import checks

KINDS = {"d": [DIODE], "q": [BIPOLAR], "j": [JFET], "m": [MOSFET], "s": [SWITCH, GRADUAL_SWITCH]}
DEVICE_OPTIONS = ("gmin", "scale", "defl", "defw", "defad", "defas")  # of .options

# Noise, ratings and makers' labels, which change no run.
_IDLE = re.compile(r"kf|af|nlev|gdsnoi|mfg|type|pn|vceo|icrating|iave|[iv]pk|diss|\w+_max")
_NEUTRAL = {"b": 1, "tlev": 0, "tlevc": 0}  # values at which these do nothing
_HEAD = re.compile(r"(?i)\.model\s+(\S+)\s+(?:ako:\s*(\S+)\s*)?([a-z]\w*)?(.*)")
_LENGTHS = {"l": 1, "w": 1, "pd": 1, "ps": 1, "ad": 2, "as": 2}  # the powers of `scale`


@dataclass(frozen=True)
class ModelCard:
    name: str
    type: str
    texts: dict[str, str]
    card: Card
    scope: Scope


def model_card(name: str, scope: Scope, depth: int = 0) -> ModelCard:
    if not (found := scope.model(name)) or depth > MOST_NESTING:
        raise ValueError(f"names the model {name[:60]}, which no .model defines; add or include it")
    card, scope = found
    if not (head := _HEAD.fullmatch(card.text)) or not (head[2] or head[3]):
        raise card.fault("needs a name, a type and values, as in .model d1 D(IS=1n).")
    plain = re.sub(r"""\{[^{}]*\}|'[^']*'|[()]""", lambda own: own[0].strip("()") or " ", head[4])
    loose, texts = assignments(plain)
    if loose.strip(", "):
        raise card.fault(f"{name} has {loose[:40]!r}; write each value as name=value.")
    base = model_card(head[2], scope, depth + 1) if head[2] else None
    kind = head[3].lower() if head[3] else base.type if base else ""
    return ModelCard(name.lower(), kind, (base.texts if base else {}) | texts, card, scope)


def check(kind: Kind, name: str, value: float) -> float:
    """A fault is a ValueError that reads on from the parameter's name."""
    if name in ("temp", "tnom"):
        if value <= -ZERO_CELSIUS:
            raise ValueError(f"= {value:g} is not above absolute zero; give it in °C")
    elif name in kind.positive and value <= 0:
        raise ValueError(f"= {value:g} must be above 0; correct it")
    elif name not in kind.signed and value < 0:
        raise ValueError(f"= {value:g} must not be negative; correct it")
    return value


def _values(model: ModelCard, kind: Kind, passed: dict[str, None]) -> dict[str, float]:
    def number(name: str) -> float:
        return located(model.card, lambda: model.scope.number(model.texts[name]))

    if "level" in model.texts and (level := number("level")) != 1:
        raise model.card.fault(
            f"{model.name} is a {kind.noun} of level {level:g}, and only level 1 is implemented; "
            "use a model of that level, or simulate this circuit with ngspice."
        )
    values = {}
    for typed in model.texts:
        name = "tnom" if typed == "tref" else kind.aliases.get(typed, typed)
        if name in (*kind.model, "tnom") or name in kind.instance.keys() & {"area", "l", "w"}:
            values[name] = number(typed)
            try:
                check(kind, name, values[name])
            except ValueError as error:
                raise model.card.fault(f"{model.name} {typed} {error}.") from None
        elif _IDLE.fullmatch(name):
            passed[f"{name}="] = None
        elif name != "level" and number(typed) != _NEUTRAL.get(name, 0 if name[0] == "t" else None):
            unset = [own for own in kind.model if own not in model.texts]
            raise model.card.fault(
                f"{model.name} sets {typed.upper()}, which is not implemented for a {kind.noun} "
                f"and could change the answer; remove it, or {checks.suggestion(name, unset)}"
            )
    return values


def _fields(card: Card, scope: Scope) -> tuple[list[str], str, list[str], dict[str, str]]:
    """The nodes, the model's name, the words after that, and the named values."""
    head, options = assignments(card.text)
    fields, count = head.split()[1:], len(KINDS[card.name[0].lower()][0].terminals)
    if card.name[0] in "qQ":  # whose substrate may be left out
        fields = [own.strip("[]") for own in fields]
        is_area = (
            len(fields) > 4 and re.match(r"(?i)[\d.{']|off$", fields[4]) and scope.model(fields[3])
        )
        if len(fields) == 4 or (len(fields) > 4 and not scope.model(fields[4]) and is_area):
            fields.insert(3, "0")
    if len(fields) <= count:
        raise ValueError(f"needs {count - (card.name[0] in 'qQ')} nodes and the name of a model")
    rest = words(" ".join(fields[count + 1 :]))
    for key, text in options.items():
        if flag := re.fullmatch(r"(?i)(.*)\s(on|off)", text):
            options[key] = flag[1].strip()
            rest.append(flag[2])
    return fields[:count], fields[count], rest, options


class Devices:
    """Reads devices' cards. What it passes over goes into `passed`."""

    def __init__(self, passed: dict[str, None]) -> None:
        self.passed = passed
        self._known: dict[tuple[object, str], tuple[Kind, dict[str, float]]] = {}

    def _model(self, name: str, letter: str, scope: Scope) -> tuple[Kind, dict[str, float]]:
        found = scope.model(name)
        if (key := (found, letter)) not in self._known:
            model, shared = model_card(name, scope), scope.shared
            kind = next((own for own in KINDS[letter] if model.type in own.polarities), None)
            if not kind:
                types = " or ".join(t.upper() for own in KINDS[letter] for t in own.polarities)
                raise ValueError(
                    f"has the model {name} of type {model.type.upper()}, which is not implemented "
                    f"for it; use {types}"
                )
            usual = {**kind.model, **kind.instance}
            values = {key: float(value) for key, value in usual.items() if value is not None}
            values |= {
                own: shared.options[f"def{own}"]
                for own in kind.instance
                if f"def{own}" in shared.options
            }
            values |= {"tnom": shared.nominal, "gmin": shared.options.get("gmin", 1e-12)}
            values |= {"polarity": kind.polarities[model.type], **_values(model, kind, self.passed)}
            self._known[key] = kind, values
        return self._known[key]

    def read(self, card: Card, scope: Scope, uic: bool) -> tuple[Device, str | None]:
        """The device, and its m= if it has one."""
        nodes, name, rest, options = _fields(card, scope)
        kind, values = self._model(name, card.name[0].lower(), scope)
        own: dict[str, float] = {}
        for word in rest:
            if word.lower() == "off" or (word.lower() == "on" and kind is SWITCH):
                own[word.lower()] = 1.0
            elif "area" in kind.instance and "area" not in options:
                options["area"] = word
            else:
                raise ValueError(f"has {word[:40]!r} after its model; write it as name=value")
        if "ic" in options:
            if uic:
                raise ValueError("option ic= is not supported on a device; use .ic for its nodes")
            self.passed["IC= (which needs uic on .tran)"] = None
        for key in options.keys() - {"m", "ic", "dtemp"}:
            if key not in (*kind.instance, "temp"):
                known = checks.suggestion(key, [*kind.instance, "m", "temp", "dtemp"])
                raise ValueError(f"option {key}= is not supported; {known[:-1]}")
            own[key] = scope.number(options[key])
            own[key] *= scope.shared.options.get("scale", 1.0) ** _LENGTHS.get(key, 0)
        if "temp" not in own:
            room = scope.shared.nominal if kind.switches else scope.shared.temperature("drifts")
            own["temp"] = room + scope.number(options.get("dtemp", "0"))
        for key, value in own.items():
            try:
                check(kind, key, value)
            except ValueError as error:
                raise ValueError(f"{key} {error}") from None
        return Device(kind, name.lower(), tuple(map(scope.node, nodes)), values | own), options.get(
            "m"
        )
