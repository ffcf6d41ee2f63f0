"""The self-contained HTML report: findings first, then tables and figures."""

import base64
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from neurodyn import __version__
from neurodyn.core.resources import progress
from neurodyn.learning.nets import net_within
from neurodyn.plots.views import save_view, views_of
from neurodyn.scenario.results import Results


def write_report(
    run: Results, folder: Path, apart: Callable[[str], AbstractContextManager[None]]
) -> None:
    """`apart` keeps the failure of one figure or section from the rest."""
    said, sections = run.findings(), []
    for table, result in run.results.items():
        figures, views = [], {}
        with apart(f"the figures of [{table}]"):
            views = views_of(result)
        for done, (name, view) in enumerate(views.items()):
            progress.get()(f"Drawing {table}", done / len(views))
            with apart(f"the figure {table}_{name}"):
                path = save_view(view, folder / f"{table}_{name}")
                data = base64.b64encode(path.read_bytes()).decode()
                source = f"data:image/{path.suffix[1:]};base64,{data}"
                figures.append({"view": view, "source": source})
        with apart(f"the report on [{table}]"):
            sections.append(
                {
                    "name": table.replace("_", " ").capitalize(),
                    "findings": [text for text in result.findings() if text not in said],
                    "table": result.table(),
                    "figures": figures,
                }
            )
    if said:
        sections.append({"name": "Input", "findings": said, "table": [], "figures": []})
    with apart("report.html"):
        _write_page(run, sections, folder)


def _write_page(run: Results, sections: Sequence[object], folder: Path) -> None:
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = Environment(autoescape=True, undefined=StrictUndefined).from_string(template)
    text = page.render(
        title=run.scenario.title,
        description=str(run.scenario.document.get("description", "")),
        model=repr(net_within(run.model) or run.model),
        sections=sections,
        file=run.scenario.path.name,
        seed=run.scenario.seed,
        version=__version__,
    )
    (folder / "report.html").write_text(text, encoding="utf-8")
