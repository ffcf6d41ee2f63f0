"""Activation functions at unit gain, each with its slope, range and energy term."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, xlog1py, xlogy

from neurodyn.core.checks import Array

Function = Callable[[Array], Array]


@dataclass(frozen=True)
class Activation:
    value: Function
    slope: Function  # a kink takes its flat side
    low: float
    high: float
    stored: Function | None = None  # the integral of the inverse function from 0 to an output
    jumps: bool = False
    kinks: tuple[float, ...] = ()  # where its straight pieces meet, if it is made of such
    bends: bool = True  # false if no part of it is more curved than another


def _tanh_stored(o: Array) -> Array:
    return np.asarray((xlog1py(1 + o, o) + xlog1py(1 - o, -o)) / 2)


def _half_square(o: Array) -> Array:
    return np.asarray(o * o / 2)


NEURON_ACTIVATIONS = {
    "tanh": Activation(np.tanh, lambda z: 1 - np.tanh(z) ** 2, -1, 1, _tanh_stored),
    "bipolar": Activation(
        lambda z: np.tanh(z / 2),
        lambda z: (1 - np.tanh(z / 2) ** 2) / 2,
        -1,
        1,
        lambda o: 2 * _tanh_stored(o),
    ),
    "unipolar": Activation(
        expit, lambda z: expit(z) * expit(-z), 0, 1, lambda o: xlogy(o, o) + xlog1py(1 - o, -o)
    ),
    "arctan": Activation(
        lambda z: 2 / np.pi * np.arctan(np.pi / 2 * z),
        lambda z: np.hypot(1, np.pi / 2 * z) ** -2,
        -1,
        1,
        lambda o: -4 / np.pi**2 * np.log(np.cos(np.pi / 2 * o)),
    ),
    "relu": Activation(
        lambda z: np.maximum(z, 0), lambda z: 1.0 * (z > 0), 0, np.inf, _half_square, kinks=(0,)
    ),
    "clip": Activation(
        lambda z: np.clip(z, -1, 1),
        lambda z: 1.0 * (np.abs(z) < 1),
        -1,
        1,
        _half_square,
        kinks=(-1, 1),
    ),
    "linear": Activation(np.positive, np.ones_like, -np.inf, np.inf, _half_square, bends=False),
    "sign": Activation(
        np.sign, np.zeros_like, low=-1, high=1, stored=np.zeros_like, jumps=True, kinks=(0,)
    ),
    "step": Activation(
        lambda z: np.heaviside(z, 0.5),
        np.zeros_like,
        low=0,
        high=1,
        stored=np.zeros_like,
        jumps=True,
        kinks=(0,),
    ),
}

# Radial units are built from these.
ACTIVATIONS = NEURON_ACTIVATIONS | {
    "square": Activation(np.square, lambda z: 2 * z, 0, np.inf, bends=False),
    "exp": Activation(np.exp, np.exp, 0, np.inf),
    "sqrt": Activation(np.sqrt, lambda z: 0.5 / np.sqrt(z), 0, np.inf),
    "rsqrt": Activation(lambda z: z**-0.5, lambda z: -0.5 * z**-1.5, 0, np.inf),
}
