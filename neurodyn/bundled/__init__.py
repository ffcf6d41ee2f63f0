"""Finds the ready scenarios and circuits once the package is installed."""

import tomllib
from importlib.resources import files
from pathlib import Path


def bundled_files() -> dict[str, Path]:
    """Every bundled scenario by its name."""
    folder = Path(str(files("neurodyn.bundled.scenarios")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def title_of(path: Path) -> str:
    return str(tomllib.loads(path.read_text("utf-8"))["title"])
