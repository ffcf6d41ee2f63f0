"""The elementary operations that a form's units perform, each with its slope, range and domain.

Kernels, interval proofs and the expression language all take their operations from this table.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import erf, expit, exprel, xlog1py, xlogy

from neurodyn.core.checks import Array

Function = Callable[..., Array]


@dataclass(frozen=True)
class Operation:
    """A function of a unit's drive z. One that has `by_partner` also takes an earlier unit's output.

    Its value and its slope are monotone on either side of zero. If it is `periodic`, they are so
    between the multiples of π/2.
    """

    value: Function
    slope: Function  # a kink takes its flat side
    low: float = -np.inf
    high: float = np.inf
    stored: Function | None = None  # the integral of the inverse function from 0 to an output
    jumps: bool = False
    kinks: tuple[float, ...] = ()  # where its straight pieces meet, if it is made of such
    bends: bool = True  # false if no part of it is more curved than another
    periodic: bool = False
    by_partner: Function | None = None  # the slope by its partner's output
    least: float = -np.inf  # the edge of its domain
    verb: str = ""  # for a message that ends with the value at which it failed


def _tanh_stored(o: Array) -> Array:
    return np.asarray((xlog1py(1 + o, o) + xlog1py(1 - o, -o)) / 2)


def _half_square(o: Array) -> Array:
    return np.asarray(o * o / 2)


NEURON_ACTIVATIONS = {
    "tanh": Operation(np.tanh, lambda z: 1 - np.tanh(z) ** 2, -1, 1, _tanh_stored),
    "bipolar": Operation(
        lambda z: np.tanh(z / 2),
        lambda z: (1 - np.tanh(z / 2) ** 2) / 2,
        -1,
        1,
        lambda o: 2 * _tanh_stored(o),
    ),
    "unipolar": Operation(
        expit, lambda z: expit(z) * expit(-z), 0, 1, lambda o: xlogy(o, o) + xlog1py(1 - o, -o)
    ),
    "arctan": Operation(
        lambda z: 2 / np.pi * np.arctan(np.pi / 2 * z),
        lambda z: np.hypot(1, np.pi / 2 * z) ** -2,
        -1,
        1,
        lambda o: -4 / np.pi**2 * np.log(np.cos(np.pi / 2 * o)),
    ),
    "relu": Operation(
        lambda z: np.maximum(z, 0), lambda z: 1.0 * (z > 0), 0, np.inf, _half_square, kinks=(0,)
    ),
    "clip": Operation(
        lambda z: np.clip(z, -1, 1),
        lambda z: 1.0 * (np.abs(z) < 1),
        -1,
        1,
        _half_square,
        kinks=(-1, 1),
    ),
    "linear": Operation(np.positive, np.ones_like, -np.inf, np.inf, _half_square, bends=False),
    "sign": Operation(
        np.sign, np.zeros_like, low=-1, high=1, stored=np.zeros_like, jumps=True, kinks=(0,)
    ),
    "step": Operation(
        lambda z: np.heaviside(z, 0.5),
        np.zeros_like,
        low=0,
        high=1,
        stored=np.zeros_like,
        jumps=True,
        kinks=(0,),
    ),
}


def _bernoulli(z: Array) -> Array:
    return np.asarray(1 / exprel(z))


def _bernoulli_slope(z: Array) -> Array:
    """Taken at |z|, where the closed form does not cancel, and near zero by its series."""
    size = np.abs(z)
    value, q = _bernoulli(size), np.minimum(size, 1) ** 2
    series = size * (1 / 6 - q * (1 / 180 - q * (1 / 5040 - q / 151200))) - 0.5
    slope = np.where(size < 0.1, series, value * (1 - value - size) / np.maximum(size, 0.1))
    return np.asarray(np.where(z < 0, -1 - slope, slope))


def _nothing(z: Array, w: Array) -> Array:
    return np.asarray(np.zeros(np.broadcast(z, w).shape))


OPERATIONS = NEURON_ACTIVATIONS | {
    "square": Operation(np.square, lambda z: 2 * z, low=0, bends=False),
    "exp": Operation(np.exp, np.exp, low=0, verb="overflows in the exponential of"),
    "sqrt": Operation(
        np.sqrt, lambda z: 0.5 / np.sqrt(z), low=0, least=0, verb="takes the square root of"
    ),
    "rsqrt": Operation(lambda z: z**-0.5, lambda z: -0.5 * z**-1.5, low=0, least=0),
    "log": Operation(np.log, lambda z: 1 / z, bends=False, least=0, verb="takes the logarithm of"),
    "expm1": Operation(np.expm1, np.exp, low=-1, verb="overflows in the exponential of"),
    "log1p": Operation(
        np.log1p, lambda z: 1 / (1 + z), bends=False, least=-1, verb="takes the logarithm of"
    ),
    "sin": Operation(np.sin, np.cos, -1, 1, periodic=True),
    "cos": Operation(np.cos, lambda z: -np.sin(z), -1, 1, periodic=True),
    "erf": Operation(erf, lambda z: 2 / np.sqrt(np.pi) * np.exp(-z * z), -1, 1),
    "softplus": Operation(lambda z: np.logaddexp(0, z), expit, low=0),
    # z/(exp(z) − 1), which is the ratio in Hodgkin and Huxley's rates without its 0/0.
    "bernoulli": Operation(_bernoulli, _bernoulli_slope, low=0),
    "abs": Operation(np.abs, np.sign, low=0, kinks=(0,)),
    "above": Operation(lambda z: np.heaviside(z, 0), np.zeros_like, 0, 1, jumps=True, kinks=(0,)),
    # It jumps at every whole number. No solver of flows watches for that, so only maps may have it.
    "floor": Operation(np.floor, np.zeros_like, jumps=True, kinks=(0,), bends=False),
    "product": Operation(
        np.multiply, lambda z, w: w + 0 * z, bends=False, by_partner=lambda z, w: z + 0 * w
    ),
    "quotient": Operation(
        np.divide,
        lambda z, w: 1 / w + 0 * z,
        bends=False,
        by_partner=lambda z, w: -z / w**2,
        verb="divides by",
    ),
    # Its partner is a constant exponent.
    "power": Operation(
        np.power,
        lambda z, w: w * z ** (w - 1),
        low=0,
        bends=False,
        by_partner=_nothing,
        least=0,
        verb="takes a fractional power of",
    ),
    # Its partner is 0 or 1. While it is shut, not even a NaN passes.
    "gate": Operation(
        lambda z, w: np.where(w == 0, 0.0, z),
        lambda z, w: 1.0 * (w != 0) + _nothing(z, w),
        bends=False,
        by_partner=_nothing,
    ),
}
