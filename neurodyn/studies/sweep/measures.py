"""What one point of a sweep measured, as it is stored and as single numbers."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neurodyn.bundled import bundled_folder
from neurodyn.core.checks import Document
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.results import Result
from neurodyn.core.tables.reading import recording
from neurodyn.studies.execution import Unstored

_MOST_NUMBERS = 20_000  # in one array of a point's summary
# In our own summaries these say how a point was run, or repeat what the regimes say.
_SETTINGS = ("starts", "trials", "until", "time_unit", "voltage_unit", "level", "step", "kinds")

# In a sweep from Python these results stand under their own keys, and any other under "result".
_BY_KEY = ("basins", "simulate", "train", "hardware", "tolerance", "recall", "lyapunov")


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(
        f"the measure gave a {type(value).__name__}; return numbers, a dict or a result"
    )


def _storable(value: object) -> object:
    return None if isinstance(value, np.ndarray) and value.size > _MOST_NUMBERS else _plain(value)


@dataclass(frozen=True)
class Summaries:
    """The summaries of neurodyn's own results, by their tables' names."""

    tables: Document


def _encoded(found: object) -> bytes:
    """What a measure gives lies one level down, so that no name of a user's can be taken for ours."""
    if isinstance(found, Result):
        found = Summaries({found.key if found.key in _BY_KEY else "result": found.summary()})
    if isinstance(found, Summaries):
        return json.dumps({"tables": found.tables}, default=_storable).encode()
    values = _checked(found if isinstance(found, Mapping) else {"value": found})
    return json.dumps({"values": values}, default=_plain).encode()


def recorded(measure: Callable[[], object], known: Collection[Path] | None) -> bytes:
    """What a measurement gives, or why it failed. One bad point does not end a study.

    A result that came of a file beyond those `known` to the study is not to be stored.
    """
    try:
        with recording() as reading:
            record = _encoded(measure())
        # A worker's copies of the study's files are gone by now, and bundled ones count as code.
        read = {p for p in reading.files if p.exists() and p.parent != bundled_folder("circuits")}
        return record if known is None or read <= set(known) else Unstored(record)
    except (OSError, MemoryError):
        raise  # the machine's fault and not the point's
    except Exception as error:
        kind = "" if isinstance(error, InputError | SolverError) else f"{type(error).__name__}: "
        failure = {"error": f"{kind}{error}", "bad_input": isinstance(error, InputError)}
        return Unstored(json.dumps(failure).encode())


def leaves(node: object, name: str = "") -> Iterator[tuple[str, object]]:
    """Every single value in nested dictionaries and lists, by its path."""
    if isinstance(node, np.ndarray | np.generic):
        node = node.tolist()
    if isinstance(node, Mapping):
        for key, value in node.items():
            yield from leaves(value, f"{name}.{key}" if name else str(key))
    elif isinstance(node, list | tuple):
        for k, value in enumerate(node):
            yield from leaves(value, f"{name}[{k}]")
    else:
        yield name, node


def _checked(values: object) -> object:
    """What a user's measure gave, as JSON can hold it."""
    if isinstance(values, Result):
        return headlines(json.loads(json.dumps(values.summary(), default=_storable)))
    if isinstance(values, list | tuple):
        return list(map(_checked, values))
    if not isinstance(values, Mapping):
        return values
    names = Counter(name for name, _ in leaves(values))
    if twice := [name for name, count in names.items() if count > 1]:
        raise InputError(
            "measure", f"gives two values that are both called {twice[0]!r}; rename one."
        )
    return {str(key): _checked(value) for key, value in values.items()}


def headlines(summary: Document) -> dict[str, object]:
    """A summary's single numbers, with each signal's last value and the largest exponent."""
    found: dict[str, object] = {}
    for key, value in summary.items():
        if key == "signals" and isinstance(value, dict):
            found[key] = {name: values[-1] for name, values in value.items() if values}
        elif key == "exponents" and value:
            found[key] = value[0]
        elif key not in _SETTINGS and not isinstance(value, list):
            found[key] = headlines(value) if isinstance(value, dict) else value
    return found
