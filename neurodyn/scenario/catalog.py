"""The words of the scenario format. A table's keys are its function's keywords."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

FORMAT = 1

MODELS = {
    "automaton": "core.systems.automaton:Automaton",
    "continuous": "networks.continuous:Continuous",
    "equations": "networks.equations.model:Equations",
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
    "discriminant": "learning.learners.discriminants:Discriminant",
    "saved": "learning.models:Saved",
}


@dataclass(frozen=True)
class Table:
    """How the runner calls one table's function, and what its result writes.

    `data` and `files` are regular expressions, so that a file in the way is found before the work.
    """

    function: str
    data: tuple[str, ...] = ()  # the keys of the result's `data()`
    files: tuple[str, ...] = ()  # the names that its `write_files()` uses
    on: str = "model"  # or "circuit": what it runs on beside [hardware], unless its own `on` says
    gives: str | None = None  # "model" or "circuit", if later tables run on its result as that
    repeats_run: bool = False  # whether its start and end default to those of [simulate]
    stores: bool = False  # whether it keeps finished work in the results' folder as it goes
    takes_scenario: bool = False  # in place of a model, because it changes the scenario's values


# In the order in which they run.
TABLES = {
    "train": Table(
        "learning.training:train", data=("curve", "steps"), files=(r"model\.json",), gives="model"
    ),
    "hardware": Table(
        "circuit.synthesis.hardware:hardware",
        data=("bill_of_materials", "realised_weights"),
        files=(r"circuit\.cir",),
        gives="circuit",
        repeats_run=True,
    ),
    "predict": Table("learning.prediction:predict", data=("table",)),
    "truth_table": Table("analysis.automata.truth_table:truth_table", data=("rows",)),
    "simulate": Table("analysis.simulate:simulate", data=("trajectory", r"stepped_\d+")),
    "operating_point": Table("circuit.operating_point:operating_point", on="circuit"),
    "response": Table("circuit.response:response", data=("frequency", "step"), on="circuit"),
    "codes": Table("circuit.codes:codes", data=("table",), on="circuit"),
    "basins": Table("analysis.basins:basins", data=("attractors", "starts")),
    "attractors": Table("analysis.automata.listing:attractors", data=("states",)),
    "equilibria": Table("analysis.flows.equilibria:equilibria", data=("points", "slow_points")),
    "lyapunov": Table("analysis.flows.lyapunov:lyapunov", data=("running",)),
    "poincare": Table("analysis.flows.poincare:poincare", data=("points",)),
    "escape": Table("analysis.flows.escape:escape", data=("trials",)),
    "recall": Table("networks.memories.recall:recall", data=("cues",)),
    "capacity": Table("networks.memories.capacity:capacity", data=("curves",)),
    "optimise": Table("networks.optimisation.optimise:optimise", data=("starts",)),
    "tolerance": Table(
        "studies.tolerance.tolerance:tolerance",
        data=("trials", "ranking"),
        files=(r"tolerance\.nc", r"trial-(settled-wrong|oscillating|too-slow|solver-failed)\.cir"),
        on="circuit",
        repeats_run=True,
        stores=True,
    ),
    "bifurcation": Table(
        "scenario.studies:bifurcation", data=("branches", "cycles", "curves"), takes_scenario=True
    ),
    "sweep": Table(
        "scenario.studies:sweep",
        data=("points",),
        files=(r"sweep\.nc",),
        takes_scenario=True,
        stores=True,
    ),
}

# Keywords that the runner fills in. A scenario from a stranger must not choose folders or hosts.
RUNNERS_OWN = ("out", "scheduler", "executor", "hardware")


def resolve(entry: str) -> Callable[..., object]:
    """Import an entry only when a scenario uses it."""
    module, name = entry.split(":")
    found: Callable[..., object] = getattr(import_module(f"neurodyn.{module}"), name)
    return found
