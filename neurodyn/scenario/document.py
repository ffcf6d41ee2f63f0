"""Read a scenario: check its keys, load the files that it names, and change values by key."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from neurodyn.bundled import beside, bundled_files
from neurodyn.circuit.spice.cards import MOST_BYTES as NETLIST_BYTES
from neurodyn.core import checks
from neurodyn.core.checks import Document
from neurodyn.core.errors import InputError
from neurodyn.core.parameters import assigned
from neurodyn.core.quantities import parse_quantity
from neurodyn.core.tables.labelled import Labelled
from neurodyn.core.tables.reading import record_findings, recording
from neurodyn.files.parameters import names_a_file, read_arrays, read_parameter
from neurodyn.files.tables import file_and_layout, read_table, read_weights
from neurodyn.files.text import read_text
from neurodyn.scenario.catalog import FORMAT, MODELS, RUNNERS_OWN, TABLES, resolve

MOST_BYTES = 5_000_000
MOST_NESTING = 32
NETLIST_SUFFIXES = (".cir", ".net", ".sp", ".spice", ".ckt", ".spi")
_TOP_KEYS = ("title", "description", "seed", "format", "model")
_WHERE_KEYS_GO = ' Such keys go beside the file, as in {} = {{ file = "{}", … }}.'
_IN_UNITS = ("resistances", "capacitance", "leak_resistance", "current")


@contextmanager
def inside(table: str) -> Iterator[None]:
    """Put the table's name before the key of any InputError."""
    try:
        yield
    except InputError as error:
        key = f"{table}.{error.key}" if error.key else f"[{table}]"
        raise InputError(key, error.problem) from None


def _names_a_file(value: object) -> bool:
    if not isinstance(value, str):
        return False
    try:
        parse_quantity(value)
    except ValueError:
        return re.search(r"\.[A-Za-z]\w*$|/", value) is not None or not re.match(r"[-+.\d]", value)
    return False


@dataclass(frozen=True)
class Scenario:
    path: Path
    resolved: Path  # whatever the working folder is by now
    document: Document
    files: dict[str, Labelled] = field(default_factory=dict)  # each table, once it is read
    places: dict[str, Path] = field(default_factory=dict)  # where each file that it names lies
    text: str = ""  # of its file
    settings: Mapping[str, object] = field(default_factory=dict)  # that changed what the file says

    @property
    def title(self) -> str:
        return str(self.document.get("title", self.path.stem))

    @property
    def seed(self) -> int:
        return checks.count("seed", self.document.get("seed", 0), 0)

    @property
    def tables(self) -> list[str]:
        return [name for name in TABLES if name in self.document]

    @property
    def run_tables(self) -> list[str]:
        """Those that give results. A sweep runs the other tables at each of its points instead."""
        return ["sweep"] if "sweep" in self.document else self.tables

    def named_files(self) -> set[Path]:
        """The files that it has named so far, and those in the folders that it has named."""
        places = [place for place in self.places.values() if len(place.name) < 200]
        inside = [entry for place in places if place.is_dir() for entry in place.iterdir()]
        return {path for path in (*places, *inside) if path.is_file()}

    def function(self, table: str) -> Callable[..., object]:
        if table != "model":
            return resolve(TABLES[table].function)
        if "kind" not in self.document["model"]:
            raise InputError("model.kind", f"is missing; {checks.suggestion('', MODELS)}")
        return resolve(MODELS[checks.choice("model.kind", self.document["model"]["kind"], MODELS)])

    def _written(self, table: str) -> Document:
        own = "kind" if table == "model" else "on"
        return {key: value for key, value in self.document[table].items() if key != own}

    def on_circuit(self, table: str) -> bool:
        """Whether the table runs on what [hardware] built."""
        built = "hardware" in self.document
        usual = TABLES[table].on if built and table in TABLES else "model"
        on = checks.choice(
            f"{table}.on", self.document.get(table, {}).get("on", usual), ("model", "circuit")
        )
        if on == "circuit" and not built and self.document["model"].get("kind") != "circuit":
            raise InputError(f"{table}.on", "= 'circuit' needs a [hardware] table; add one.")
        return (
            built and on == "circuit" and not (table in TABLES and TABLES[table].gives == "circuit")
        )

    def check(self) -> None:
        """Refuse unknown keys and unreadable files before any work starts."""
        for key, value in self.document.items():
            if key not in (*_TOP_KEYS, *TABLES):
                hint = checks.suggestion(key, (*_TOP_KEYS, *TABLES))
                raise InputError(key, f"is not a known table or key; {hint}")
            if key in ("model", *TABLES) and not isinstance(value, dict):
                raise InputError(
                    key, f"must be one table, got {checks.shown(value)}; write [{key}]."
                )
        if checks.count("format", self.document.get("format", FORMAT)) > FORMAT:
            raise InputError(
                "format", f"is newer than {FORMAT}, which this version reads; upgrade."
            )
        if "model" not in self.document:
            raise InputError("[model]", "is missing; add it, with its kind and weights.")
        if not self.tables:
            raise InputError(
                "", "There is nothing to do; add a table such as [basins] or [simulate]."
            )
        for table in ("model", *self.tables):
            function = self.function(table)
            with inside(table):
                checks.keywords(
                    function, self._written(table), skip=int(table != "model"), hidden=RUNNERS_OWN
                )
            self.options(table)
            self.on_circuit(table)

    def options(self, table: str) -> Document:
        """A table's keys, with each file name replaced by the file's contents."""
        with inside(table):
            return self._with_files(self.function(table), self._written(table))

    def _with_files(self, function: Callable[..., object], written: Document) -> Document:
        options = dict(written)
        for key in checks.keys_of_type(function, checks.Values, checks.Weights) & options.keys():
            options[key] = self._loaded(key, options[key])
        for key in checks.keys_of_type(function, checks.File) & options.keys():
            options[key] = self._placed(key, options[key])
        for key in checks.keys_of_type(function, checks.Parameters) & options.keys():
            options[key] = self._parameters(options[key])
        if "require" in options:
            options["require"] = self._in_requirements(options["require"])
        return options

    def _parameters(self, given: object) -> object:
        """Each may name a file of its own, and `file` names one whose arrays all become parameters."""
        table = {"file": given} if isinstance(given, str) else given
        if not isinstance(table, dict):
            return table
        found: Document = {}
        if isinstance(table.get("file"), str):
            with inside("parameters"):
                found = read_arrays(self._place(table["file"]))
        own = {name: value for name, value in table.items() if not (found and name == "file")}
        formulas = {name for name, v in own.items() if isinstance(v, str) and not names_a_file(v)}
        return found | {
            name: v if name in formulas else self._loaded(f"parameters.{name}", v)
            for name, v in own.items()
        }

    def _in_requirements(self, value: object) -> object:
        """Requirements are tables within a table, and may name files too."""
        if isinstance(value, list):
            return list(map(self._in_requirements, value))
        if not isinstance(value, dict):
            return value
        readers = {"cues": self._placed, "values": self._loaded, "wanted": self._loaded}
        return {
            key: readers[key](key, item) if key in readers else self._in_requirements(item)
            for key, item in value.items()
        }

    def _placed(self, key: str, value: object) -> object:
        """File names as paths. A drawing, a netlist's text and a part's name are not file names."""
        if isinstance(value, list):
            return [
                self._placed(key, item) if isinstance(item, str | dict) else item for item in value
            ]
        if isinstance(value, dict):
            return {
                k: self._placed(key, v) if k in ("file", "part") else v for k, v in value.items()
            }
        if (
            not isinstance(value, str)
            or re.search(r"\n|^[#.?]+$", value)
            or (key == "amplifier" and "." not in value)
        ):
            return value
        return self._place(value)

    def _loaded(self, key: str, value: object) -> object:
        if key == "parameters":
            return self._parameters(value)
        if isinstance(value, dict) and "file" in value and "kind" not in value:
            return self._table(key, value)
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            return [self._loaded(f"{key}[{i}]", item) for i, item in enumerate(value)]
        if isinstance(value, dict):  # a signal, whose samples may be in a file
            arrays = ("times", "values")
            return {
                k: self._loaded(f"{key}.{k}", v) if k in arrays else v for k, v in value.items()
            }
        if (
            isinstance(value, list)
            and key in ("weights", "biases")
            and any(map(_names_a_file, value))
        ):
            return [self._loaded("layer", item) for item in value]
        if not _names_a_file(value) or (key in ("centres", "width") and "." not in str(value)):
            return value
        return self._table(key, {"file": value})

    def _table(self, key: str, given: Document) -> Labelled:
        model = self.document.get("model")
        is_network = isinstance(model, dict) and key in checks.keys_of_type(
            self.function("model"), checks.Weights
        )
        units = key in _IN_UNITS
        if (entry := repr((given, is_network, units))) not in self.files:
            try:
                path, layout = file_and_layout("file", given)
                read: Callable[..., Labelled] = read_weights if is_network else read_table
                read = read_parameter if key.startswith("parameters.") else read
                self.files[entry] = read(self._place(str(path)), units=units, **layout)
            except InputError as error:
                hint = "" if len(given) > 1 or " = " not in str(error) else _WHERE_KEYS_GO
                problem = (
                    f"= {checks.shown(given['file'])}: {error}{hint.format(key, given['file'])}"
                )
                raise InputError(key, problem) from None
        record_findings(*self.files[entry].findings)
        return self.files[entry]

    def with_value(self, key: str, value: object) -> "Scenario":
        """A copy with the value at a dotted key, such as model.weights[0][1], replaced."""
        return replace(self, document=assigned(self.document, key, value, self._loaded))

    def only(self, *tables: str) -> "Scenario":
        """A copy with its model and those tables."""
        return replace(
            self,
            document={k: v for k, v in self.document.items() if k not in TABLES or k in tables},
        )

    def _place(self, name: str) -> Path:
        return self.places.setdefault(name, Path(os.path.abspath(beside(self.path, name))))


def locate(source: str | Path) -> Path:
    """A file, or else a bundled one of that name."""
    path, bundled = Path(source), bundled_files()
    if len(path.name) < 200 and not path.is_file() and path.name == str(source):
        if found := bundled.get(re.sub(r"\.(toml|cir)$", "", path.name)):
            return found
        if not path.suffix:
            hint = checks.suggestion(source, bundled)
            raise InputError("", f"{source} is neither a file nor a bundled name; {hint}")
    return path


def parse_toml(text: str) -> Document:
    depth = 0
    for bracket in re.findall(r"[\[\]{}]", re.sub(r'"[^"\n]*"|#.*', "", text)):
        if (depth := max(depth + (1 if bracket in "[{" else -1), 0)) > MOST_NESTING:
            raise InputError("", f"Brackets nest more than {MOST_NESTING} deep; flatten them.")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        line = re.search(r"line (\d+)", str(error))
        lines = text.split("\n")
        quoted = f" in {checks.shown(lines[int(line[1]) - 1].strip())}" if line else ""
        raise InputError(
            "",
            f"This is not valid TOML: {error}{quoted}. Put text in straight quotes, write numbers "
            "like 0.5, and use / in paths.",
        ) from None


def parse_setting(setting: str) -> tuple[str, object]:
    """KEY=VALUE from the command line. A value that is not TOML is text."""
    key, equals, text = setting.partition("=")
    if not equals:
        raise InputError("--set", f"needs KEY=VALUE, got {setting!r}; for example model.gain=3.")
    try:
        return key.strip(), parse_toml(f"value = {text}")["value"]
    except InputError:
        return key.strip(), text.strip()


def _around_netlist(path: Path) -> Document:
    """The scenario that a bare netlist stands for."""
    from neurodyn.circuit.model import Circuit

    with recording():  # the run reports on the netlist, with any changed parts
        circuit = Circuit(path)
    document: Document = {
        "title": circuit.deck.title or path.stem,
        "model": {"kind": "circuit", "netlist": path.name},
        "simulate": {},
        "operating_point": {},
    }
    if any("." not in part.name for part in circuit.nodal.sources):
        document["response"] = {}
    if circuit.deck.sweeps:
        document["sweep"] = {
            "parameters": {f"model.parts.{name}": v for name, v in circuit.deck.sweeps.items()}
        }
    return document


def read_scenario(path: Path, settings: Mapping[str, object]) -> Scenario:
    is_netlist = path.suffix.lower() in NETLIST_SUFFIXES
    text = read_text(path, NETLIST_BYTES if is_netlist else MOST_BYTES)
    document = _around_netlist(path) if is_netlist else parse_toml(text)
    scenario = Scenario(path, path.resolve(), document, text=text, settings=dict(settings))
    for key, value in settings.items():
        scenario = scenario.with_value(key, value)
    scenario.check()
    return scenario
