"""The E series of preferred values (IEC 60063), and rounding to them."""

import numpy as np

from neurodyn.core.checks import Array

_E24 = (
    10,
    11,
    12,
    13,
    15,
    16,
    18,
    20,
    22,
    24,
    27,
    30,
    33,
    36,
    39,
    43,
    47,
    51,
    56,
    62,
    68,
    75,
    82,
    91,
)
_E192 = [round(100 * 10 ** (k / 192)) for k in range(192)]
_E192[185] = 920  # the standard's one departure from its formula

SERIES = {
    **{f"E{24 // stride}": 10 * np.array(_E24[::stride]) for stride in (4, 2, 1)},
    **{f"E{192 // stride}": np.array(_E192[::stride]) for stride in (4, 2, 1)},
}


def values_between(series: str, low: float, high: float) -> Array:
    decades = range(int(np.floor(np.log10(low))) - 3, int(np.log10(high)) + 1)
    values = np.array(
        [float(f"{digits}e{power}") for power in decades for digits in SERIES[series]]
    )
    return np.asarray(values[(values >= low * (1 - 1e-9)) & (values <= high * (1 + 1e-9))])


def nearest_of(allowed: Array, wanted: Array) -> Array:
    """The nearest of some increasing values."""
    return np.asarray(allowed[np.searchsorted((allowed[1:] + allowed[:-1]) / 2, wanted)])


def nearest(series: str, value: float) -> float:
    if series == "exact":
        return value
    return float(nearest_of(values_between(series, value / 2, value * 2), np.array(value)))


def ratio_pair(series: str, ratio: float, low: float, high: float) -> tuple[float, float]:
    """Two resistances within low..high whose ratio, second to first, is nearest to `ratio`."""
    first = float(
        np.clip(
            1e4 / min(ratio, 1) / max(ratio / 100, 1), low / min(ratio, 1), high / max(ratio, 1)
        )
    )
    if series == "exact":
        return first, first * ratio
    firsts = values_between(series, max(first / 3.2, low), min(first * 3.2, high))
    firsts = firsts[np.argsort(np.abs(np.log(firsts / first)))]
    seconds = nearest_of(
        values_between(series, max(first * ratio / 8, low), min(first * ratio * 8, high)),
        firsts * ratio,
    )
    best = int(np.argmin(np.abs(np.log(seconds / firsts / ratio)).round(12)))
    return float(firsts[best]), float(seconds[best])
