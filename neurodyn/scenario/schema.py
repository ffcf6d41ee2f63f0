"""A JSON Schema of the scenario format, worked out from the functions behind its tables."""

import inspect
from collections.abc import Callable

from neurodyn.core.checks import Document
from neurodyn.scenario.catalog import FORMAT, MODELS, RUNNERS_OWN, TABLES, resolve

# A number may also be typed with a unit, as in "1ms".
_TYPES: dict[object, list[str]] = {
    **{kind: ["number", "string"] for kind in (int, float, int | None, float | None)},
    **{kind: ["string"] for kind in (str, str | None)},
    bool: ["boolean"],
}


def _table(function: Callable[..., object], skip: int, own: Document) -> Document:
    properties, required = dict(own), []
    for key, parameter in list(inspect.signature(function).parameters.items())[skip:]:
        if key in RUNNERS_OWN:
            continue
        types = next(
            (names for kind, names in _TYPES.items() if kind == parameter.annotation), None
        )
        properties[key] = {"type": types} if types else {}
        if parameter.default is parameter.empty:
            required.append(key)
        elif isinstance(parameter.default, str | int | float) and parameter.default != float("inf"):
            properties[key]["default"] = parameter.default
    summary = " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split())
    return {
        "description": summary,
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def schema() -> Document:
    kinds = [
        {
            "if": {"properties": {"kind": {"const": kind}}},
            "then": _table(resolve(entry), 0, {"kind": {}}),
        }
        for kind, entry in MODELS.items()
    ]
    model = {
        "type": "object",
        "properties": {"kind": {"enum": list(MODELS)}},
        "required": ["kind"],
        "allOf": kinds,
    }
    tables = {
        name: _table(resolve(table.function), 1, {"on": {"enum": ["model", "circuit"]}})
        for name, table in TABLES.items()
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "neurodyn scenario",
        "type": "object",
        "properties": {
            "title": {"type": "string"},
            "description": {"type": "string"},
            "seed": {"type": "integer", "minimum": 0, "default": 0},
            "format": {"type": "integer", "maximum": FORMAT},
            "model": model,
            **tables,
        },
        "required": ["model"],
        "additionalProperties": False,
    }
