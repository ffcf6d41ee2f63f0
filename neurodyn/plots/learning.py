"""Pictures of training: curves, decision regions, units, and held-out results."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator

from neurodyn.core.checks import Array
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS
from neurodyn.learning.nets import Layered, Net, Radial
from neurodyn.learning.prediction import Prediction
from neurodyn.learning.training import Training, score_of
from neurodyn.plots import style, weight_space
from neurodyn.plots.style import INK, PALETTE, View

_MARKERS = "os^vDPX*<>"


def curve(result: Training, ax: Axes) -> Axes:
    for errors, name, dashes in (
        (result.fit.errors, "training rows", "-"),
        (result.fit.held_out_errors, "held out", "--"),
    ):
        if errors:
            ax.plot(
                range(1, len(errors) + 1),
                errors,
                dashes,
                color=INK,
                marker="." if len(errors) < 40 else "",
                label=name,
            )
    if min(result.fit.errors) > 0 and max(result.fit.errors) > 20 * min(result.fit.errors):
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.set(xlabel="epoch", ylabel="error E", title="Learning curve")
    style.legend(ax)
    return ax


def activation(net: Layered, ax: Axes) -> Axes:
    f, gains = NEURON_ACTIVATIONS[net.activations[0]], net.gain * np.array([0.5, 1, 2, 5])
    x = np.linspace(-4, 4, 400) / net.gain
    for k, gain in enumerate(gains):
        colour = style.line_style(k, len(gains))["color"]
        ax.plot(x, f.value(gain * x), color=colour, label=f"gain {gain:g}")
        ax.plot(
            x, gain * f.slope(gain * x), ":", color=colour, label="its slope" if k == 3 else None
        )
    ax.set(xlabel="net", ylabel="output and slope", title=f"The {net.activations[0]} activation")
    style.legend(ax)
    return ax


def _name_inputs(net: Net, ax: Axes) -> None:
    names = [style.literal(name) for name in net.input_names or ("input 1", "input 2")]
    ax.set(xlabel=names[0], ylabel=names[1] if net.n_inputs > 1 else "output")


def _scatter(ax: Axes, points: Array, labels: Array, classes: Array) -> None:
    for k, label in enumerate(classes[: len(PALETTE)]):
        x, y = points[labels == label][:3000].T
        name = f"{label:g}" if isinstance(label, float) else style.literal(str(label))
        ax.scatter(
            x,
            y,
            28,
            PALETTE[k],
            marker=_MARKERS[k],
            edgecolors=INK,
            linewidths=0.5,
            label=name,
            zorder=3,
        )
    style.legend(ax)


def _classes(net: Net, y: Array) -> Array | None:
    """Labels to colour the points by: real ones, or a single target that takes two values."""
    if net.coding:
        return y
    return y[:, 0] if y.shape[1] == 1 and len(np.unique(y)) <= 2 else None


def _mark_units(net: Radial, ax: Axes) -> None:
    for centre, q in zip(net.centres, net.metrics, strict=True):
        _, s, axes = np.linalg.svd(q)
        angle = np.degrees(np.arctan2(axes[0, 1], axes[0, 0]))
        wide, high = 2 / np.maximum(s, 1e-9 * s.max() + 1e-300)
        ax.add_patch(
            Ellipse(
                tuple(centre),
                wide,
                high,
                angle=angle,
                fill=False,
                edgecolor=PALETTE[5],
                linewidth=1.2,
            )
        )
    ax.plot(*net.centres.T, "+", color=PALETTE[5], zorder=4)


def regions(net: Net, x: Array, y: Array, ax: Axes) -> Axes:
    margin = 0.15 * np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 5)
    u, v = np.meshgrid(*np.linspace(x.min(axis=0) - margin, x.max(axis=0) + margin, 220).T)
    points, labels = np.column_stack([u.ravel(), v.ravel()]), _classes(net, y)
    single = isinstance(net, Layered) and len(net.weights) == 1
    height = (
        net.last_net(points)
        if isinstance(net, Layered) and labels is not None
        else net.outputs(points)
    )
    if labels is None:
        ax.figure.colorbar(
            ax.contourf(u, v, height[:, 0].reshape(u.shape), 14), ax=ax, label="output"
        )
        ax.plot(x[:1000, 0], x[:1000, 1], ".", color="white", markersize=2)
    else:
        classes = net.coding.classes if net.coding else np.unique(labels)
        found = net.predict(points)
        which = np.argmax(
            found[:, None] == classes if net.coding else -np.abs(found - classes), axis=1
        )
        extent = (u.min(), u.max(), v.min(), v.max())
        ax.imshow(
            style.colours(which).reshape(*u.shape, 4),
            origin="lower",
            extent=extent,
            aspect="auto",
            alpha=0.25,
        )
        lead = height[:, 0] if height.shape[1] == 1 else height.max(axis=1)
        if np.ptp(lead) > 0 and (single or len(np.unique(lead)) > 50):
            lines = ax.contour(u, v, lead.reshape(u.shape), 6, colors="0.45", linewidths=0.6)
            ax.clabel(lines, fontsize=7)
        _scatter(ax, x, labels, classes)
    if isinstance(net, Radial) and len(net.centres) <= 60:
        _mark_units(net, ax)
    ax.set(xlim=(u.min(), u.max()), ylim=(v.min(), v.max()))
    ax.set_title(
        "Fitted surface" if labels is None else "Decision regions and discriminant contours"
    )
    _name_inputs(net, ax)
    return ax


def image_space(net: Net, x: Array, y: Array, ax: Axes) -> Axes:
    images, labels = net.hidden(x), _classes(net, y)
    assert labels is not None
    names = ["hidden unit 1", "hidden unit 2"]
    if images.shape[1] > 2:
        centred = images - images.mean(axis=0)
        images = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
        names = [f"principal axis {k} of the hidden outputs" for k in (1, 2)]
    elif isinstance(net, Layered) and len(net.weights) == 2 and len(net.biases[1]) == 1:
        [(a, b)], [c] = net.weights[1], net.biases[1]
        if a or b:
            foot = -c * np.array([a, b]) / (a * a + b * b)
            ax.axline(
                tuple(foot),
                tuple(foot + np.array([-b, a])),
                color=INK,
                linewidth=1,
                label="output unit",
            )
    _scatter(ax, images, labels, np.unique(labels))
    ax.set(xlabel=names[0], ylabel=names[1], title="Image space")
    return ax


def generalisation(result: Training, ax: Axes) -> Axes:
    x, y = result.examples.x, result.examples.y
    assert y is not None
    if x.shape[1] > 1:
        rows, predicted = result.held_out
        ax.axline((y.mean(), y.mean()), slope=1, color="0.6", linewidth=0.8)
        ax.plot(y[rows, 0][:5000], predicted[:5000, 0], ".", color=INK, markersize=3)
        ax.set(xlabel="target", ylabel="prediction", title="Held-out predictions")
        return ax
    fold = result.folds[-1] if result.folds else None
    net, taught = (fold.fit.net, fold.taught) if fold else (result.net, np.arange(len(x)))
    line = np.linspace(x.min(), x.max(), 600)
    ax.plot(line, net.outputs(line)[:, 0], color=INK, label="the net")
    for rows, name, look, colour in (
        (taught, "taught", "o", PALETTE[0]),
        (fold.held if fold else taught[:0], "held out", "^", PALETTE[1]),
    ):
        if len(rows):
            fitness = score_of(y[rows], net.outputs(x[rows]), False)
            ax.plot(
                x[rows, 0],
                y[rows, 0],
                look,
                color=colour,
                markersize=4,
                label=f"{name}, R² {fitness:.3g}",
            )
    reach = 0.6 * (np.ptp(y[:, 0]) or 1)
    ax.set(ylim=(y[:, 0].min() - reach, y[:, 0].max() + reach), title="Generalisation")
    _name_inputs(net, ax)
    style.legend(ax)
    return ax


def confusion(result: Training, ax: Axes) -> Axes:
    assert result.net.coding
    assert result.examples.y is not None
    classes, (rows, predicted) = result.net.coding.classes, result.held_out
    counts = np.zeros((len(classes),) * 2, dtype=int)
    np.add.at(
        counts,
        tuple(np.searchsorted(classes, labels) for labels in (result.examples.y[rows], predicted)),
        1,
    )
    ax.imshow(counts, cmap="Blues")
    if len(classes) <= 20:
        for (i, j), count in np.ndenumerate(counts):
            ax.text(
                j,
                i,
                str(count or ""),
                ha="center",
                va="center",
                color="white" if count > counts.max() / 2 else INK,
            )
        names = [style.literal(str(label)) for label in classes]
        ax.set_xticks(range(len(names)), names, rotation=45 * (max(map(len, names)) > 4))
        ax.set_yticks(range(len(names)), names)
    ax.set(xlabel="predicted class", ylabel="true class", title="Confusion on held-out rows")
    return ax


def forecast(result: Training, ax: Axes) -> Axes:
    assert result.forecast
    steps = np.arange(1, len(result.forecast[0]) + 1)
    ax.plot(steps, result.forecast[0], ".-", color=INK, label="the net, run free")
    ax.plot(steps, result.forecast[1], "--", color=PALETTE[1], label="persistence")
    ax.set(xlabel="horizon (steps)", ylabel="RMS error (units of the data)", title="Forecast error")
    style.legend(ax)
    return ax


def _of_the_net(net: Net, x: Array, y: Array) -> dict[str, View]:
    found = {}
    if net.n_inputs == 2:
        units = ""
        if isinstance(net, Radial) and len(net.centres) <= 60:
            units = " Each ellipse is one radial unit at unit distance."
        found["regions"] = View(
            "What the net answers across its inputs." + units, partial(regions, net, x, y)
        )
    deep = (
        len(net.weights) > 1 and len(net.biases[0]) > 1
        if isinstance(net, Layered)
        else isinstance(net, Radial) and 1 < len(net.centres) <= 60
    )
    if deep and _classes(net, y) is not None:
        found["image"] = View(
            "The examples as the first hidden layer sees them.", partial(image_space, net, x, y)
        )
    return found


def views(result: Training) -> dict[str, View]:
    net, x, y, found = result.net, result.examples.x, result.examples.y, {}
    if result.fit.errors:
        found["curve"] = View("The error in each epoch.", partial(curve, result))
    if result.forecast:
        found["forecast"] = View(
            "Beside the guess that nothing changes.", partial(forecast, result)
        )
    if y is not None:
        found |= _of_the_net(net, x, y)
        if net.coding and result.folds and len(net.coding.classes) <= 200:
            found["confusion"] = View(
                "Rows of each class by the class they were given.", partial(confusion, result)
            )
        elif not net.coding and (result.folds or net.n_inputs == 1):
            found["generalisation"] = View(
                "The fit on rows that it was not taught.", partial(generalisation, result)
            )
    found |= weight_space.views(result)
    if (
        isinstance(net, Layered)
        and NEURON_ACTIVATIONS[net.activations[0]].slope(np.array([0.5, 0.7])).std()
    ):
        found["activation"] = View(
            "A larger gain is steeper, and learns over a narrower range.", partial(activation, net)
        )
    return found


def prediction_views(result: Prediction) -> dict[str, View]:
    decided = np.array([output is not None for output in result.outputs])
    return (
        _of_the_net(result.net, result.inputs[decided], result.outputs[decided])
        if decided.any()
        else {}
    )
