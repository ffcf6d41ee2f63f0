"""Everything that the manual shows is run."""

import doctest
import json
import pkgutil
import re
import runpy
import tomllib
from importlib import import_module
from pathlib import Path

import jsonschema
import pytest
from matplotlib import pyplot

import neurodyn as nd
from neurodyn.bundled import bundled_files

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [m.name for m in pkgutil.walk_packages(nd.__path__, "neurodyn.") if not m.ispkg]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, cli):
    exec("\n".join(blocks(page, "python")), {})
    pyplot.close("all")
    for text in blocks(page, "toml"):
        Path("s.toml").write_text(text, encoding="utf-8")
        assert cli("run", "s.toml").exit_code == 0
    for target in re.findall(
        r"\]\(([^)]+)\)", re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    ):
        assert (page.parent / target.partition("#")[0]).exists()


def test_docstrings():
    results = [doctest.testmod(import_module(name)) for name in MODULES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 20


def test_generated_pages_are_current():
    made = runpy.run_path(ROOT / "docs/generate.py")
    for name, make in ("scenarios", "reference"), ("gallery", "gallery"):
        assert (ROOT / f"docs/{name}.md").read_text(encoding="utf-8") == made[make](), (
            "run make reference"
        )


def test_the_schema_takes_every_bundled_scenario_and_no_misspelling(cli):
    validator = jsonschema.Draft7Validator(json.loads(cli("schema").stdout))
    for path in bundled_files().values():
        if path.suffix == ".toml":
            validator.validate(tomllib.loads(path.read_text(encoding="utf-8")))
    assert not validator.is_valid({"model": {"kind": "automaton", "weights": [[0]], "treshold": 1}})


RING = nd.Continuous([[0, -1], [1, 0]])
SYSTEMS = {
    "automaton": nd.Automaton([[0]]),
    "flow": RING,
    "periodic input": RING.replace(input=nd.Sine(frequency=1)),
    "other changing input": RING.replace(input=nd.Step(start=1)),
    "delay": RING.replace(delay=0.5),
    "map": nd.stepped(RING, 0.1),
    "feedforward": nd.MLP(weights=[[[1]]]),
}


@pytest.mark.parametrize("analysis", ["simulate", "basins", "equilibria", "lyapunov", "poincare"])
def test_the_table_of_analyses_is_true(analysis):
    text = (ROOT / "docs/attractors.md").read_text(encoding="utf-8")
    header, row = (
        re.search(rf"(?m)^\| {first} \| (.*) \|$", text)[1].split(" | ")
        for first in ("Analysis", f"`{analysis}`")
    )
    options = {"basins": {"samples": 3}, "lyapunov": {"until": 40}, "poincare": {"until": 40}}.get(
        analysis, {}
    )
    for name, promise in zip(header, row, strict=True):
        if promise == "yes":
            assert getattr(nd, analysis)(SYSTEMS[name], **options).findings()
        else:
            with pytest.raises(nd.InputError):
                getattr(nd, analysis)(SYSTEMS[name], **options)
