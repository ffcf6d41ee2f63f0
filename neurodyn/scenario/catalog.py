"""The words of the scenario format. A table's keys are its function's keywords."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

FORMAT = 1

MODELS = {
    "automaton": "core.automaton:Automaton",
    "continuous": "networks.continuous:Continuous",
    "memory": "networks.memories.memory:Memory",
    "quadratic": "networks.optimisation.problems:Quadratic",
    "maxcut": "networks.optimisation.problems:MaxCut",
    "tour": "networks.optimisation.problems:Tour",
    "resistor_network": "circuit.resistor_network:ResistorNetwork",
    "circuit": "circuit.model:Circuit",
    "layer": "learning.models:Layer",
    "mlp": "learning.models:MLP",
    "rbf": "learning.models:RBF",
    "hrbf": "learning.models:HyperRBF",
    "minimum_distance": "learning.models:NearestMean",
    "discriminant": "learning.learners.layer:Discriminant",
    "saved": "learning.models:Saved",
}

# In the order in which they run.
TABLES = {
    "train": "learning.training:train",
    "hardware": "circuit.synthesis.hardware:hardware",
    "predict": "learning.prediction:predict",
    "truth_table": "analysis.automata.truth_table:truth_table",
    "simulate": "analysis.simulate:simulate",
    "operating_point": "circuit.small_signal:operating_point",
    "response": "circuit.small_signal:response",
    "codes": "circuit.codes:codes",
    "basins": "analysis.basins:basins",
    "equilibria": "analysis.flows.equilibria:equilibria",
    "lyapunov": "analysis.flows.lyapunov:lyapunov",
    "poincare": "analysis.flows.poincare:poincare",
    "escape": "analysis.flows.escape:escape",
    "recall": "networks.memories.recall:recall",
    "capacity": "networks.memories.capacity:capacity",
    "optimise": "networks.optimisation.optimise:optimise",
    "tolerance": "studies.tolerance.tolerance:tolerance",
    "bifurcation": "scenario.studies:bifurcation",
    "sweep": "scenario.studies:sweep",
}

# What each table writes beside its figures, so that a file in the way is found before the work.
# The names are regular expressions.
DATA_FILES = {
    "train": ("curve", "steps"),
    "hardware": ("bill_of_materials", "realised_weights"),
    "predict": ("table",),
    "truth_table": ("rows",),
    "simulate": ("trajectory", r"stepped_\d+"),
    "response": ("frequency", "step"),
    "codes": ("table",),
    "basins": ("attractors", "starts"),
    "equilibria": ("points",),
    "lyapunov": ("running",),
    "poincare": ("points",),
    "recall": ("cues",),
    "capacity": ("curves",),
    "optimise": ("starts",),
    "tolerance": ("trials", "ranking"),
    "bifurcation": ("branches",),
    "sweep": ("points",),
}
OTHER_FILES = {
    "train": (r"model\.json",),
    "hardware": (r"circuit\.cir",),
    "tolerance": (
        r"tolerance\.nc",
        r"trial-(settled-wrong|oscillating|too-slow|solver-failed)\.cir",
    ),
    "sweep": (r"sweep\.nc",),
}

# Beside [hardware], these run on the circuit unless they say on = "model"; the others do the reverse.
ON_CIRCUIT = ("operating_point", "response", "codes", "tolerance")

# Keywords that the runner fills in. A scenario from a stranger must not choose folders or hosts.
RUNNERS_OWN = ("out", "scheduler", "executor", "hardware")


def resolve(entry: str) -> Callable[..., Any]:
    """Import an entry only when a scenario uses it."""
    module, name = entry.split(":")
    found: Callable[..., Any] = getattr(import_module(f"neurodyn.{module}"), name)
    return found
