"""A trained network fed back through a delay, or with a lag on each neuron."""

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.forms.affine import Affine, linear, stacked
from neurodyn.core.forms.blocks import picks
from neurodyn.core.forms.form import Form
from neurodyn.core.inputs import split_inputs
from neurodyn.core.model import Model
from neurodyn.core.systems.real import Flow, Map
from neurodyn.learning.nets import Net, Radial, net_of


def feedback(model: Model) -> Map:
    """The map on a window of past values, oldest first, that appends the net's output each step.

    With as many outputs as inputs it is an auto-associator. It starts from the last window that the
    net was trained on, and its bounds are the data's range.
    """
    net = net_of(model)
    system = net.system()
    n, width = net.n_inputs, len(system.readout)
    if n % width or net.coding:
        raise InputError(
            "feedback",
            f"needs a regression whose {n} inputs are a whole number of its {width} outputs; "
            "train with `lags`.",
        )
    older = linear(on_x=picks(range(width, n), n))
    drive = system.form.drive.substituted(u=linear(on_x=np.ones(n)))
    rule = Form(drive, system.form.activations, stacked(older, system.readout))
    bounds = net.input_range
    if bounds is not None:
        bounds = bounds + np.where(np.ptp(bounds, axis=1, keepdims=True) > 0, 0, [-1, 1])
    return Map(rule, bounds=bounds, start=net.window)


def lagged(model: Model, input: Values = None, tau: Values = 1.0) -> Flow:
    """tau x' = −x + (the neuron's usual output). It settles to the net's answer to `input`.

    States h1, h2, … are the hidden neurons and y1, y2, … the outputs. `input` defaults to the
    middle of the training data, and may hold signals.
    """
    net = net_of(model)
    system = net.system()
    if input is None:
        input = 0.0 if net.input_range is None else net.input_range.mean(axis=1)
    constant, changing = split_inputs("input", input, net.n_inputs)
    m, width = len(system.form.drive), len(system.readout)
    instant = net.centres.size if isinstance(net, Radial) else 0  # the squares inside radial units
    n, lagging = m - instant, picks(range(instant, m), m)
    a = linear(on_x=lagging.T, on_a=1.0 * (np.arange(m) < instant))
    u = Affine(constant, on_u=picks(list(changing), net.n_inputs).T)
    rate = linear(on_x=-np.ones(n), on_a=lagging)
    rule = Form(
        system.form.drive.substituted(a=a, u=u),
        system.form.activations,
        rate.scaled(1 / checks.vector("lag", tau, n, positive=True)),
        tuple(changing.values()),
    )
    return Flow(
        rule, names=[*(f"h{i + 1}" for i in range(n - width)), *(f"y{i + 1}" for i in range(width))]
    )


def forecast_errors(
    net: Net, windows: Array, following: Array, horizon: int
) -> tuple[Array, Array]:
    """The RMS error at each horizon of the net run free from every window, and of persistence."""
    width, state = following.shape[1], windows
    ours, persistence = np.full((2, min(horizon, len(windows))), np.nan)
    for k in range(len(ours)):
        truth = following[k:]
        persistence[k] = np.sqrt(np.mean((windows[: len(truth), -width:] - truth) ** 2))
        if np.abs(state).max() < 1e100:
            state = np.column_stack([state[: len(truth), width:], net.outputs(state[: len(truth)])])
            ours[k] = np.sqrt(np.mean((state[:, -width:].clip(-1e100, 1e100) - truth) ** 2))
    return ours, persistence
