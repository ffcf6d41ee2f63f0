"""Pictures of weights on the move."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from neurodyn.core.checks import Array
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS
from neurodyn.learning.learners.layer import SingleLayer
from neurodyn.learning.learners.multilayer import flattened
from neurodyn.learning.nets import Layered
from neurodyn.learning.training import Training
from neurodyn.plots import style
from neurodyn.plots.style import INK, PALETTE, View


def _targets(result: Training) -> Array:
    y, coding = result.examples.y, result.net.coding
    assert y is not None
    return coding.encode(y) if coding else y


def history(result: Training, ax: Axes) -> Axes:
    assert result.fit.history is not None
    weights = result.fit.history[: len(result.fit.steps) + 1 if result.fit.steps else None]
    columns = weights.reshape(len(weights), -1).T[:12]
    for k, (index, column) in enumerate(zip(np.ndindex(weights.shape[1:]), columns, strict=False)):
        ax.plot(column, label=f"w[{index[0]}][{index[1]}]", **style.line_style(k, len(columns)))
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.set(xlabel="patterns shown", ylabel="weight", title="Weight history")
    style.legend(ax)
    return ax


def path(result: Training, ax: Axes) -> Axes:
    assert result.fit.history is not None
    w, x, d = result.fit.history[:, 0], result.examples.x, _targets(result)[:, 0]
    rows = (np.column_stack([x, np.ones(len(x))])[:, :2] * np.where(d > 0, 1, -1)[:, None])[:40]
    reach = 1.25 * (np.abs(w).max() or 1)
    u, v = np.meshgrid(*[np.linspace(-reach, reach, 400)] * 2)
    solves = np.all(np.stack([u, v], axis=-1) @ rows.T > 0, axis=-1)
    if solves.any():
        ax.contourf(u, v, solves, [0.5, 1.5], colors=[PALETTE[2]], alpha=0.25)
        ax.fill([], [], color=PALETTE[2], alpha=0.25, label="solutions")
    for k, (a, b) in enumerate(rows[rows.any(axis=1)]):
        ax.axline(
            (0, 0), (-b, a), color="0.65", linewidth=0.7, label=None if k else "one pattern's plane"
        )
    ax.plot(w[:, 0], w[:, 1], ".-", color=INK, linewidth=1, label="path")
    ax.plot(*w[0], "o", color=PALETTE[1], label="start")
    ax.plot(*w[-1], "*", color=PALETTE[0], markersize=13, label="end")
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), xlabel="first weight", aspect="equal")
    ax.set(ylabel="second weight" if x.shape[1] == 2 else "bias", title="Path through weight space")
    style.legend(ax)
    return ax


def clusters(result: Training, ax: Axes) -> Axes:
    assert result.fit.history is not None
    x, moves = result.examples.x[:3000], result.fit.history
    winners = np.argmax(x @ moves[-1].T, axis=1)
    ax.scatter(x[:, 0], x[:, 1], 12, style.colours(winners), alpha=0.6)
    for k in range(min(moves.shape[1], 30)):
        ax.plot(moves[:, k, 0], moves[:, k, 1], color=style.colour(k), linewidth=0.8)
        ax.plot(
            [0, moves[0, k, 0]],
            [0, moves[0, k, 1]],
            ":",
            color=style.colour(k),
            label=None if k else "start",
        )
        ax.plot(
            [0, moves[-1, k, 0]],
            [0, moves[-1, k, 1]],
            color=style.colour(k),
            linewidth=2.5,
            label=None if k else "end",
        )
    ax.set(
        xlabel="input 1",
        ylabel="input 2",
        aspect="equal",
        title="Weight vectors and their clusters",
    )
    style.legend(ax)
    return ax


def surface(result: Training, ax: Axes) -> Axes:
    """The error over two weights with the others held, and plain descent within that plane."""
    assert isinstance(result.net, Layered)
    (shape, trained), x, d = flattened(result.net), result.examples.x, _targets(result)
    reach = 2.5 * max(np.abs(trained[:2]).max(), 1 / result.net.gain)

    def loss(pair: Array) -> tuple[float, Array]:
        error, _, gradient = shape.loss(np.append(pair, trained[2:]), x, d, 0.0)
        return error, gradient[:2]

    u, v = np.meshgrid(*[np.linspace(-reach, reach, 41)] * 2)
    values = [loss(pair) for pair in np.column_stack([u.ravel(), v.ravel()])]
    errors = np.array([error for error, _ in values]).reshape(u.shape)
    ax.figure.colorbar(ax.contourf(u, v, errors, 20, cmap="cividis"), ax=ax, label="error E")
    ax.contour(u, v, errors, 20, colors="white", linewidths=0.25)
    rate = 0.04 * reach / (max(np.linalg.norm(gradient) for _, gradient in values) or 1)
    slopes = np.array([np.linalg.norm(gradient) for _, gradient in values]).reshape(u.shape)
    steep = np.argmax(errors * (slopes >= 0.1 * slopes.max()) * (np.hypot(u, v) < 0.8 * reach))
    start = np.array([u.flat[steep], v.flat[steep]])  # high up, and not on a plateau
    for momentum, colour, dashes in ((0.8, PALETTE[5], "-"), (0.0, "white", "--")):
        points, velocity = [start], np.zeros(2)
        for _ in range(200):
            velocity = momentum * velocity - rate * loss(points[-1])[1]
            points.append(points[-1] + velocity)
        ax.plot(*np.transpose(points), dashes, color=colour, label=f"momentum {momentum:g}")
        ax.plot(*points[-1], "o", color=colour)
    ax.plot(*trained[:2], "*", color=PALETTE[4], markersize=13, label="as trained")
    ax.legend(loc="lower left", fontsize=8, facecolor="0.7")
    second = "its second weight" if result.net.n_inputs > 1 else "its bias"
    ax.set(
        xlim=(-reach, reach),
        ylim=(-reach, reach),
        xlabel="first neuron's first weight",
        ylabel=second,
    )
    ax.set_title("Error surface")
    return ax


def views(result: Training) -> dict[str, View]:
    found, moves, net = {}, result.fit.history, result.net
    rule = result.learner.rule if isinstance(result.learner, SingleLayer) else None
    if moves is not None and np.abs(moves).max() < 1e50:
        found["history"] = View(
            "The weights after each of the first steps.", partial(history, result)
        )
        if rule == "perceptron" and moves.shape[1:] == (1, 2):
            found["path"] = View(
                "Each mistake moves the weights towards the solutions.", partial(path, result)
            )
        if rule == "winner_take_all" and moves.shape[2] >= 2:
            found["clusters"] = View(
                "Each vector turns towards the inputs that it wins.", partial(clusters, result)
            )
    if (
        isinstance(net, Layered)
        and rule in (None, "delta")
        and result.fit.errors
        and result.fit.status != "diverged"
    ):
        small = len(result.examples.x) <= 500 and sum(w.size for w in net.weights) <= 50
        if small and not NEURON_ACTIVATIONS[net.activations[0]].jumps:
            caption = (
                "Two weights vary and the rest are held. "
                "Both descents take 200 steps from one start."
            )
            found["surface"] = View(caption, partial(surface, result))
    return found
