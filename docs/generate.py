"""Rewrite the parts of the manual that follow from the code: `make reference` or `make docs`."""

import inspect
import sys
import tempfile
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import neurodyn as nd
from neurodyn.bundled import bundled_files, title_of
from neurodyn.plots.views import save_view, views_of
from neurodyn.scenario.catalog import MODELS, RUNNERS_OWN, TABLES, resolve

DOCS = Path(__file__).parent


def _row(name: str, entry: str, skip: int) -> str:
    keys = []
    for key, parameter in list(inspect.signature(resolve(entry)).parameters.items())[skip:]:
        usual = parameter.default
        if usual is parameter.empty:
            keys.append(f"**`{key}`**")
        elif key not in RUNNERS_OWN:
            shown = f"{usual:g}" if isinstance(usual, float) else str(usual).lower()
            keys.append(f"`{key}`" + ("" if usual in (None, ()) else f" ({shown})"))
    return f"| `{name}` | `{entry.split(':')[1]}` | {', '.join(keys)} |\n"


def reference() -> str:
    """The page, with its tables made anew."""
    opening = (DOCS / "scenarios.md").read_text(encoding="utf-8").split("## Models")[0]
    head = "| Python | Keys (default) |\n|---|---|---|\n"
    models = "".join(_row(name, entry, 0) for name, entry in MODELS.items())
    tables = "".join(_row(f"[{name}]", table.function, 1) for name, table in TABLES.items())
    return f"{opening}## Models\n\n| `kind` {head}{models}\n## Tables\n\n| Table {head}{tables}"


def gallery() -> str:
    rows = (
        f"| `{name}` | {title_of(path)} | ![](images/{name}.png) |\n"
        for name, path in bundled_files().items()
    )
    opening = (
        "# Gallery\n\nRun any of these with `neurodyn run NAME`, or edit it after `neurodyn copy "
        "NAME`.\n\n"
    )
    return opening + "| Name | What it shows | |\n|---|---|---|\n" + "".join(rows)


def pictures() -> None:
    figure = Figure(figsize=(12, 4), layout="constrained")
    found = nd.basins(nd.Continuous([[6.5, 1], [1, 6.5]], "unipolar", bias=-3.75), grid=300)
    for ax, view in zip(figure.subplots(1, 2), ("map", "portrait"), strict=True):
        found.plot(view, ax)
    figure.savefig(DOCS / "images/basins.png", dpi=90)
    for name, path in bundled_files().items():
        results = list(nd.run(name).results.values())
        views = next(v for v in map(views_of, results[:: -1 if path.suffix == ".toml" else 1]) if v)
        view = next(
            (views[key] for key in ("regions", "clusters", "path") if key in views),
            next(iter(views.values())),
        )
        with (
            tempfile.TemporaryDirectory() as folder,
            Image.open(save_view(view, Path(folder, name))) as image,
        ):
            image.thumbnail((432, 276))
            image.convert("RGB").quantize(64).save(DOCS / f"images/{name}.png", optimize=True)


if __name__ == "__main__":
    (DOCS / "scenarios.md").write_text(reference(), encoding="utf-8")
    (DOCS / "gallery.md").write_text(gallery(), encoding="utf-8")
    if "--pictures" in sys.argv:
        pictures()
