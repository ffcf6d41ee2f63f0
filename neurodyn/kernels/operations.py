"""The operations that only equations use, and one entry to all of them.

They are kept apart from the activations, so that those stay small enough to inline.
"""

import math

import numpy as np

from neurodyn.kernels.activations import (
    COS,
    ERF,
    EXPM1,
    FLOOR,
    GATE,
    LOG,
    LOG1P,
    POWER,
    PRODUCT,
    QUOTIENT,
    SIN,
    SOFTPLUS,
    activate,
    clamp,
    exp,
    exp_parts,
    rounded,
    slope,
)
from neurodyn.kernels.compiler import inline, part
from neurodyn.kernels.simd import (
    Lanes,
    error_function,
    if_less,
    magnitude,
    power_of_two,
    rough_log2,
    round_down,
    spread,
)

_LOG_SERIES = np.array([2 / k for k in range(21, 0, -2)])
_SINE_SERIES = np.array([(-1) ** (k // 2) / math.factorial(k) for k in range(21, 0, -2)])
# π in three parts. A multiple of the first two is exact for angles up to 1e8.
_PI = (3.1415926218032837, 3.1786509424591713e-08, 1.2246467991473532e-16)
_SHIFT = 100  # the power of two by which a number is brought in from the ends of the range


@inline
def log(x: Lanes) -> Lanes:
    shift = if_less(x, 1.0, _SHIFT, -_SHIFT)
    moderate = x * power_of_two(shift)
    k = rounded(rough_log2(moderate) + 0.0858)  # which leaves m between √½ and √2
    m = moderate * power_of_two(0.0 - k)
    s = (m - 1.0) / (m + 1.0)
    p = spread(_LOG_SERIES[0])
    for i in range(1, 11):
        p = p * (s * s) + _LOG_SERIES[i]
    inside = if_less(x, math.inf, (k - shift) * math.log(2) + p * s, x)
    return if_less(0.0, x, inside, if_less(magnitude(x), 5e-324, -math.inf, math.nan))


@inline
def sine(x: Lanes, is_cosine: bool) -> Lanes:
    """By the series about the nearest zero. The cosine is exactly even, and the sine exactly odd."""
    x = magnitude(x) if is_cosine else x
    half = 0.5 if is_cosine else 0.0
    k = rounded(x * (1 / math.pi) + half)
    r = ((x - (k - half) * _PI[0]) - (k - half) * _PI[1]) - (k - half) * _PI[2]
    p = spread(_SINE_SERIES[0])
    for i in range(1, 11):
        p = p * (r * r) + _SINE_SERIES[i]
    return clamp(p * r, -1.0, 1.0) * (1.0 - 2.0 * magnitude(k - 2.0 * rounded(0.5 * k)))


@inline
def _bernoulli(z: Lanes) -> Lanes:
    s, r, p = exp_parts(z)
    near = if_less(magnitude(z), 0.3, 1.0, 0.0)
    return if_less(0.0, near, 1.0, z) / if_less(0.0, near, p, (s - 1.0) + s * (p * r))


@inline
def _bernoulli_slope(z: Lanes) -> Lanes:
    size = magnitude(z)
    value, q = _bernoulli(size), size * size
    series = size * (1 / 6 - q * (1 / 180 - q * (1 / 5040 - q * (1 / 151200)))) - 0.5
    found = if_less(size, 0.1, series, value * (1.0 - value - size) / size)
    return if_less(z, 0.0, -1.0 - found, found)


@inline
def _expm1(z: Lanes) -> Lanes:
    s, r, p = exp_parts(z)
    return if_less(700.0, z, math.inf, (s - 1.0) + s * (p * r))


@inline
def _log1p(u: Lanes) -> Lanes:
    """log(1 + u) is corrected for the rounding of its argument."""
    kept = (1.0 + u) - 1.0
    return if_less(magnitude(kept), 5e-324, u, log(1.0 + u) * if_less(u, 1.0, u / kept, 1.0))


@part
def _rare(code: int, z: Lanes, w: Lanes) -> Lanes:
    if code in (SIN, COS):
        return sine(z, code == COS)
    if code in (LOG, POWER):
        logarithm = log(z)
        if code == LOG:
            return logarithm
        return exp(w * logarithm)
    if code == GATE:
        return if_less(magnitude(w), 0.5, 0.0, z + 0.0 * w)
    if code == FLOOR:
        return round_down(z)
    if code == ERF:
        return error_function(z)
    if code == LOG1P:
        return _log1p(z)
    if code == SOFTPLUS:
        return if_less(z, 0.0, 0.0, z) + _log1p(exp(0.0 - magnitude(z)))
    return _expm1(z) if code == EXPM1 else _bernoulli(z)


@inline
def operate(code: int, z: Lanes, w: Lanes) -> Lanes:
    """A unit's output, from its drive z and its partner's output w."""
    if code < PRODUCT:
        return activate(code, z)
    if code == PRODUCT:
        return z * w
    return z / w if code == QUOTIENT else _rare(code, z, w)


@part
def slopes_of(code: int, z: Lanes, w: Lanes, a: Lanes) -> tuple[Lanes, Lanes]:
    """By the drive and by the partner, given the output a."""
    none = spread(0.0)
    if code < PRODUCT:
        return slope(code, z, a), none
    if code == PRODUCT:
        return w, z
    if code == QUOTIENT:
        return 1.0 / w, (0.0 - a) / w
    if code == POWER:
        return w * _rare(POWER, z, w - 1.0), none
    if code == GATE:
        return w, none
    if code in (LOG, LOG1P):
        return 1.0 / (z if code == LOG else 1.0 + z), none
    if code == EXPM1:
        return exp(z), none
    if code == FLOOR:
        return none, none
    if code in (SIN, COS):
        return (1.0 if code == SIN else -1.0) * _rare(SIN + COS - code, z, w), none
    if code == ERF:
        return (2 / math.sqrt(math.pi)) * exp(0.0 - z * z), none
    return (1.0 / (1.0 + exp(0.0 - z)) if code == SOFTPLUS else _bernoulli_slope(z)), none
