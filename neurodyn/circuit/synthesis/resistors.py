"""Choose the resistors of one neuron's row: the scale at which rounding hurts least."""

from dataclasses import dataclass

import numpy as np

from neurodyn.circuit.synthesis import preferred
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.wording import measured

_USUAL_LOWEST = 1e4  # ohms, where no range is given


@dataclass(frozen=True)
class Stock:
    """The resistors that may be used. `levels` limits the synapses' conductances, 0 included."""

    series: str
    low: float
    high: float
    levels: int | None

    def check(self, sizes: Array, labels: list[str], bound: Array) -> None:
        """Refuse a row whose `bound` entries span more than the range does."""
        if not bound.any() or (span := sizes.max() / sizes[bound].min()) <= self.high / self.low * (
            1 + 1e-9
        ):
            return
        smallest = labels[int(np.argmin(np.where(bound, sizes, np.inf)))]
        raise InputError(
            "resistance",
            f"from {measured(self.low, 'Ω')} to {measured(self.high, 'Ω')} cannot realise "
            f"{smallest} beside {labels[int(np.argmax(sizes))]}; a range from "
            f"{measured(self.low, 'Ω')} to {measured(1.001 * self.low * span, 'Ω')} would do, "
            "or set it to 0.",
        )

    def _level_conductances(self, top: float) -> Array:
        assert self.levels
        if np.isfinite(self.high):
            return np.append(0, np.linspace(1 / self.low, 1 / self.high, self.levels - 1)[::-1])
        return np.linspace(0, top, self.levels)

    def fit(self, sizes: Array, synapses: Array, counted: Array) -> tuple[float, Array]:
        """A scale c and conductances near c·sizes, with the least squared error in sizes[counted].

        The amplifier's gain absorbs c, so each row is free to choose its own.
        """
        on_levels = synapses & (self.levels is not None)
        smallest = sizes[~on_levels].min(initial=sizes.max())
        most = 1 / (self.low * sizes.max()) if self.low else np.inf
        least = 1 / (self.high * smallest)
        usual = float(np.clip(1 / (_USUAL_LOWEST * sizes.max()), least, max(most, least)))
        if self.series == "exact" and not on_levels.any():
            return usual, usual * sizes
        if on_levels.any() and np.isfinite(self.high):
            usual = most
        # One decade holds every way in which a series can round.
        top = min(max(usual, least * 10), most)
        scales = np.geomspace(top, min(max(top / 10, least), top), 1500)
        conductances = scales[:, None] * sizes
        if self.series != "exact":
            low = max(self.low, 1 / (2 * conductances.max()))
            ohms = preferred.values_between(
                self.series, low, min(self.high, 2 / conductances.min())
            )
            if not len(ohms):
                raise InputError("resistance", f"holds no {self.series} value; widen the range.")
            conductances = preferred.nearest_of(1 / ohms[::-1], conductances)
        if on_levels.any():
            levels = self._level_conductances(top * sizes[on_levels].max() / 2)
            conductances[:, on_levels] = preferred.nearest_of(
                levels, scales[:, None] * sizes[on_levels]
            )
        if not counted.any():
            return float(scales[0]), conductances[0]
        wanted, got = sizes[counted], conductances[:, counted]
        fitted = np.sum(got * got, axis=1) / np.maximum(got @ wanted, 1e-300)
        errors = np.sum((got / np.maximum(fitted, 1e-300)[:, None] - wanted) ** 2, axis=1) / (
            wanted @ wanted
        )
        best = int(np.argmin(errors.round(14)))
        return float(fitted[best]), conductances[best]
