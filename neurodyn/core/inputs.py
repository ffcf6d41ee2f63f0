"""Input signals as users give them: a number, a signal, or a table that names its kind."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Quantity
from neurodyn.core.errors import InputError
from neurodyn.core.signals import (
    Constant,
    DampedSine,
    PiecewiseLinear,
    Pulse,
    Sampled,
    Signal,
    Sine,
    Step,
)

KINDS: dict[str, Callable[..., Signal]] = {
    "constant": Constant,
    "step": Step,
    "pulse": Pulse,
    "sine": Sine,
    "damped_sine": DampedSine,
    "piecewise_linear": PiecewiseLinear,
    "sampled": Sampled,
}

Waveform: TypeAlias = Quantity | Signal | Mapping[str, object]
"""What `signal` takes."""


def signal(key: str, value: object) -> Signal:
    """A signal from a number, a signal, or a table such as {kind = "step", start = 1}."""
    if isinstance(value, Signal):
        return value
    if not isinstance(value, Mapping):
        return Constant(checks.number(key, value))
    options = dict(value)
    build = KINDS[checks.choice(f"{key}.kind", options.pop("kind", None), KINDS)]
    try:
        checks.keywords(build, options)
        built = build(**options)
    except InputError as error:
        raise InputError(f"{key}.{error.key}", error.problem) from None
    return built


def split_inputs(key: str, value: object, size: int) -> tuple[Array, dict[int, Signal]]:
    """Per-neuron inputs, as their constant values and the signals that change, by neuron."""
    changing = (Signal, Mapping)
    if isinstance(value, changing):
        value = [signal(key, value)] * size
    if not isinstance(value, list | tuple) or not any(isinstance(v, changing) for v in value):
        return checks.vector(key, checks.quantity(key, value), size), {}
    if len(value) != size:
        raise InputError(
            key, f"needs {size} entries, got {len(value)}; give one for each neuron, 0 for none."
        )
    signals = [signal(f"{key}[{i}]", item) for i, item in enumerate(value)]
    constant = np.array([item(0.0) if not item.changes else 0.0 for item in signals])
    return constant, {i: item for i, item in enumerate(signals) if item.changes}
