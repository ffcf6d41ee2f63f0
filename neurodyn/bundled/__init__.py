"""Finds the ready scenarios and circuits once the package is installed."""

import tomllib
from importlib.resources import files
from pathlib import Path


def bundled_folder(name: str) -> Path:
    return Path(str(files(f"neurodyn.bundled.{name}")))


def bundled_files() -> dict[str, Path]:
    """Every bundled scenario and netlist by its name."""
    scenarios = bundled_folder("scenarios").glob("*.toml")
    circuits = bundled_folder("circuits").glob("*.cir")
    return {path.stem: path for path in [*sorted(scenarios), *sorted(circuits)]}


def beside(scenario: Path, name: str) -> Path:
    """A file that a scenario names. Bundled scenarios share the bundled netlists."""
    if scenario.parent == bundled_folder("scenarios") and name.endswith(".cir"):
        return bundled_folder("circuits") / name
    return scenario.parent / name.replace("\\", "/")


def title_of(path: Path) -> str:
    text = path.read_text("utf-8")
    return (
        str(tomllib.loads(text)["title"])
        if path.suffix == ".toml"
        else text.split("\n")[0] + " (netlist)"
    )
