"""The words of the scenario format. A table's keys are its function's keywords."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

FORMAT = 1

MODELS = {
    "automaton": "core.automaton:Automaton",
    "continuous": "networks.continuous:Continuous",
}

# In the order in which they run.
TABLES = {
    "truth_table": "analysis.truth_table:truth_table",
    "simulate": "core.simulate:simulate",
    "basins": "analysis.basins:basins",
}


def resolve(entry: str) -> Callable[..., Any]:
    """Import an entry only when a scenario uses it."""
    module, name = entry.split(":")
    found: Callable[..., Any] = getattr(import_module(f"neurodyn.{module}"), name)
    return found
