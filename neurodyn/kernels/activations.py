"""The units' operations and their slopes on whole vectors, with no branch on the data.

libm's tanh, exp and atan take one number at a time. These agree with them to about 1e-15, and
pass NaN through.
"""

import math
from collections.abc import Iterable

import numpy as np

from neurodyn.kernels.compiler import Array, inline
from neurodyn.kernels.simd import (
    Lanes,
    copy_sign,
    if_less,
    magnitude,
    power_of_two,
    spread,
    square_root,
)

NAMES = (
    *("tanh", "bipolar", "unipolar", "arctan", "relu", "clip", "abs", "sign", "step", "above"),
    *("linear", "square", "exp", "sqrt", "rsqrt"),
    *("product", "quotient", "power", "gate"),
    *("log", "floor", "sin", "cos", "erf", "softplus", "bernoulli", "expm1", "log1p"),
)
TANH, BIPOLAR, UNIPOLAR, ARCTAN, RELU, CLIP, ABS, SIGN, STEP, ABOVE = range(10)
LINEAR, SQUARE, EXP, SQRT, RSQRT = range(10, 15)
PRODUCT, QUOTIENT, POWER, GATE = range(15, 19)  # these have partners
LOG, FLOOR, SIN, COS, ERF, SOFTPLUS, BERNOULLI, EXPM1, LOG1P = range(19, len(NAMES))
PIECEWISE = (RELU, CLIP, ABS, SIGN, STEP, ABOVE)  # made of straight pieces
# These have no bend to pass over.
UNBENT = (LINEAR, SQUARE, PRODUCT, QUOTIENT, POWER, GATE, LOG, LOG1P, FLOOR)

_ROUNDER = 1.5 * 2.0**52  # adding and subtracting it rounds to a whole number
_LN2 = math.log(2)
_EXPM1_SERIES = np.array([1 / math.factorial(k) for k in range(12, 0, -1)])
_TAN_EIGHTH = math.tan(math.pi / 8)
_TAN_THREE_EIGHTHS = math.tan(3 * math.pi / 8)
# atan(t)/t as a polynomial in t², for |t| <= tan(π/8).
_ATAN_SERIES = (
    np.polynomial.Chebyshev.interpolate(
        lambda s: np.arctan(np.sqrt(s)) / np.sqrt(s), 9, domain=[0, _TAN_EIGHTH**2]
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .copy()
)


def codes_of(names: Iterable[str]) -> Array:
    return np.array([NAMES.index(name) for name in names], dtype=np.int64)


@inline
def clamp(x: Lanes, low: float, high: float) -> Lanes:
    return if_less(x, low, low, if_less(high, x, high, x))


@inline
def smaller(a: Lanes, b: Lanes) -> Lanes:
    """A NaN in b is passed over."""
    return if_less(b, a, b, a)


@inline
def larger(a: Lanes, b: Lanes) -> Lanes:
    return if_less(a, b, b, a)


@inline
def rounded(x: Lanes) -> Lanes:
    return (x + _ROUNDER) - _ROUNDER


@inline
def _reduced(x: Lanes) -> tuple[Lanes, Lanes]:
    """(s, r) with exp(x) = s·exp(r), s a power of two and |r| < 0.35, for |x| < 708."""
    k = rounded(x * (1 / _LN2))
    return power_of_two(k), x - k * _LN2


@inline
def exp_parts(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """(s, r, p) with exp(x) = s·(1 + r·p), where x is held within ±700."""
    s, r = _reduced(clamp(x, -700.0, 700.0))
    p = spread(_EXPM1_SERIES[0])
    for i in range(1, 12):
        p = p * r + _EXPM1_SERIES[i]
    return s, r, p


@inline
def exp(x: Lanes) -> Lanes:
    s, r, p = exp_parts(x)
    return if_less(700.0, x, math.inf, if_less(x, -700.0, 0.0, s + s * (p * r)))


@inline
def _tanh(x: Lanes) -> Lanes:
    """With exp(2|x|) = s·exp(r), and exp(r) = (even + odd) / (even − odd) by Padé's [6/6] form."""
    size = magnitude(x)
    s, r = _reduced(if_less(20.0, size, 40.0, size + size))
    q = r * r
    even = ((q + 840.0) * q + 75600.0) * q + 665280.0
    odd = ((42.0 * q + 10080.0) * q + 332640.0) * r
    less, more = s - 1.0, s + 1.0
    return copy_sign((less * even + more * odd) / (more * even + less * odd), x)


@inline
def _atan(x: Lanes) -> Lanes:
    size = magnitude(x)
    top = if_less(size, _TAN_EIGHTH, size, if_less(size, _TAN_THREE_EIGHTHS, size - 1.0, -1.0))
    bottom = if_less(size, _TAN_EIGHTH, 1.0, if_less(size, _TAN_THREE_EIGHTHS, size + 1.0, size))
    base = if_less(size, _TAN_THREE_EIGHTHS, math.pi / 4, math.pi / 2)
    t = top / bottom
    p = spread(_ATAN_SERIES[0])
    for i in range(1, 10):
        p = p * (t * t) + _ATAN_SERIES[i]
    return copy_sign(if_less(size, _TAN_EIGHTH, 0.0, base) + p * t, x)


@inline
def piecewise(code: int, z: Lanes) -> Lanes:
    if code == RELU:
        return if_less(z, 0.0, 0.0, z)
    if code == CLIP:
        return clamp(z, -1.0, 1.0)
    if code == ABS:
        return magnitude(z)
    if code == ABOVE:
        return if_less(0.0, z, 1.0, 0.0 * clamp(z, -1.0, 1.0))
    if code == SIGN:
        return if_less(0.0, z, 1.0, if_less(z, 0.0, -1.0, z))
    return if_less(0.0, z, 1.0, if_less(z, 0.0, 0.0, z + 0.5))


@inline
def piecewise_slope(code: int, z: Lanes) -> Lanes:
    """A kink takes its flat side."""
    if code == RELU:
        return if_less(0.0, z, 1.0, 0.0)
    if code == CLIP:
        return if_less(magnitude(z), 1.0, 1.0, 0.0)
    return if_less(0.0, z, 1.0, if_less(z, 0.0, -1.0, 0.0)) if code == ABS else spread(0.0)


@inline
def activate(code: int, z: Lanes) -> Lanes:
    """The operations before PRODUCT, which are those of networks and circuits."""
    if code <= BIPOLAR:
        return _tanh(z if code == TANH else 0.5 * z)
    if code in (UNIPOLAR, EXP):
        grown = exp(z if code == EXP else 0.0 - z)
        return grown if code == EXP else 1.0 / (1.0 + grown)
    if code == ARCTAN:
        return (2 / math.pi) * _atan((math.pi / 2) * z)
    if code < LINEAR:
        return piecewise(code, z)
    if code == SQUARE:
        return z * z
    if code >= SQRT:
        return square_root(z) if code == SQRT else 1.0 / square_root(z)
    return z


@inline
def slope(code: int, z: Lanes, a: Lanes) -> Lanes:
    """f'(z), given a = f(z)."""
    if code <= BIPOLAR:
        return (1.0 if code == TANH else 0.5) * (1.0 - a * a)
    if code == UNIPOLAR:
        return a * (1.0 - a)
    if code == ARCTAN:
        return 1.0 / (1.0 + (math.pi / 2) ** 2 * z * z)
    if code < LINEAR:
        return piecewise_slope(code, z)
    if code == SQUARE:
        return z + z
    if code == EXP:
        return a
    if code >= SQRT:
        return 0.5 / a if code == SQRT else -0.5 * a * a * a
    return spread(1.0)
