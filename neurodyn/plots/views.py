"""Which pictures each kind of result has, and how one is shown or saved."""

import warnings
from importlib import import_module
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from neurodyn.core import checks
from neurodyn.core.errors import InputError
from neurodyn.core.results import Result
from neurodyn.plots.style import View

# A result's key, and the function that lists its views. The first view is the main one.
_LISTS = {
    "simulate": "trajectories:views",
    "basins": "basins:views",
    "operating_point": "circuits:point_views",
    "response": "circuits:response_views",
    "codes": "circuits:code_views",
    "train": "learning:views",
    "predict": "learning:prediction_views",
    "recall": "memories:recall_views",
    "capacity": "memories:capacity_views",
    "optimise": "memories:solution_views",
    "equilibria": "dynamics:equilibrium_views",
    "lyapunov": "dynamics:spectrum_views",
    "poincare": "dynamics:section_views",
    "escape": "dynamics:escape_views",
    "sweep": "studies:sweep_views",
    "bifurcation": "bifurcations:views",
    "tolerance": "studies:yield_views",
    "hardware": "hardware:views",
}


def views_of(result: Result) -> dict[str, View]:
    if (entry := _LISTS.get(result.key)) is None:
        return {}
    module, name = entry.split(":")
    views: dict[str, View] = getattr(import_module(f"neurodyn.plots.{module}"), name)(result)
    return views


def plot(result: Result, name: str | None, ax: Axes | None) -> Axes:
    if not (views := views_of(result)):
        raise InputError("", "This result has no picture; print it instead.")
    view = views[next(iter(views)) if name is None else checks.choice("view", name, views)]
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=view.size, layout="constrained").add_subplot()
    view.draw(ax)
    return ax


def save_view(view: View, stem: Path) -> Path:
    """Draw a view to a file, with no display and whatever the user's matplotlib settings."""
    path = stem.with_name(stem.name + (".gif" if view.animate else ".png"))
    if view.animate:
        view.animate(path)
        return path
    with rc_context({"text.usetex": False, "text.parse_math": True}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=view.size, dpi=120, layout="constrained")
        view.draw(figure.add_subplot())
        # `savefig` would draw the figure twice.
        FigureCanvasAgg(figure).print_png(path, pil_kwargs={"compress_level": 3})
    return path
