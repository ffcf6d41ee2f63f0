"""Numbers and lists as they stand in findings."""

from collections.abc import Iterable

import numpy as np

from neurodyn.core.checks import Array


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[str], most: int = 12) -> str:
    words = list(items)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def percent(share: float) -> str:
    """Three figures, but never 100% for less than all."""
    return ">99.9%" if 0.999 < share < 1 - 1e-9 else f"{100 * share:.3g}%"


def measured(value: float, unit: str = "", digits: int = 4) -> str:
    """A number, with an SI prefix if it has a physical unit."""
    if unit not in ("s", "V", "A", "W", "J", "Hz", "F", "Ω") or not 1e-18 <= abs(value) < 1e15:
        shown = unit.removesuffix("s") if unit == "steps" and value == 1 else unit
        whole = unit == "steps" and value == int(value)
        return f"{f'{int(value):,}' if whole else f'{value:.{digits}g}'} {shown}".strip()
    value = float(f"{value:.{digits}g}")
    power = int(np.floor(np.log10(abs(value)) / 3))
    return f"{value / 1000.0**power:.{digits}g} {'afpnµm kMGT'[power + 6].strip()}{unit}"


def duration(time: float, unit: str) -> str:
    return measured(time, unit) if unit else f"a time of {time:.4g}"


def short_values(values: Array) -> str:
    return " ".join(f"{value + 0.0:.4g}" for value in values.ravel()[:6]) + (
        " …" if values.size > 6 else ""
    )
