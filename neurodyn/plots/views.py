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
from neurodyn.plots.style import View

# A result's class, and the function that lists its views. The first view is the main one.
_LISTS = {
    "Trajectory": "trajectories:views",
    "Basins": "basins:views",
    "OperatingPoint": "circuits:point_views",
    "Response": "circuits:response_views",
    "Codes": "circuits:code_views",
    "Training": "learning:views",
    "Prediction": "learning:prediction_views",
    "Recall": "memories:recall_views",
    "Capacity": "memories:capacity_views",
    "Solutions": "memories:solution_views",
    "Equilibria": "dynamics:equilibrium_views",
    "Spectrum": "dynamics:spectrum_views",
    "Section": "dynamics:section_views",
    "Escapes": "dynamics:escape_views",
    "Sweep": "studies:sweep_views",
    "Bifurcations": "studies:bifurcation_views",
    "Yield": "studies:yield_views",
    "Board": "hardware:views",
}


def views_of(result: object) -> dict[str, View]:
    if (entry := _LISTS.get(type(result).__name__)) is None:
        return {}
    module, name = entry.split(":")
    views: dict[str, View] = getattr(import_module(f"neurodyn.plots.{module}"), name)(result)
    return views


def plot(result: object, name: str | None, ax: Axes | None) -> Axes:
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
