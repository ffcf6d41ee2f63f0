"""Input signals: functions of time that also say where they are not smooth."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import TypeAlias, overload

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.tables.labelled import refuse_doubt

MOST_BREAKPOINTS = 1_000_000

Times: TypeAlias = float | Array


class Signal(ABC):
    """A signal is continuous from the right, and smooth between its breakpoints."""

    @overload
    def __call__(self, time: float) -> float: ...
    @overload
    def __call__(self, time: Array) -> Array: ...
    def __call__(self, time: Times) -> Times:
        """The value at one time or at an array of times."""
        return self._at(time)

    @abstractmethod
    def _at(self, time: Times) -> Times: ...

    @abstractmethod
    def breakpoints(self, until: float) -> Array:
        """The times of its jumps and corners, at least up to `until`."""

    @property
    @abstractmethod
    def extremes(self) -> tuple[float, float]:
        """The lowest and highest value that it can take."""

    @property
    @abstractmethod
    def steady_from(self) -> float:
        """The time from which it no longer changes; infinite if there is none."""

    @property
    def period(self) -> float | None:
        return None

    @property
    def periodic_from(self) -> float:
        """The time from which one that has a period repeats exactly."""
        return 0.0

    @property
    def changes(self) -> bool:
        """Whether it changes after time 0."""
        return self.steady_from > 0

    @property
    def final(self) -> float | None:
        """The value it tends to, if any."""
        return float(self(max(self.steady_from, 0))) if self.steady_from < math.inf else None

    def scaled(self, factor: float, shift: float = 0.0) -> "Signal":
        """factor·signal + shift."""
        own = vars(self)
        if "values" in own:
            return type(self)(**{**own, "values": factor * own["values"] + shift})
        return type(self)(
            **{
                **own,
                "amplitude": factor * own["amplitude"],
                "offset": factor * own["offset"] + shift,
            }
        )

    def stretched(self, factor: float) -> "Signal":
        """The same signal with every duration multiplied by `factor`."""
        powers = dict.fromkeys(("start", "width", "rise", "fall", "every", "times"), 1)
        powers |= {"frequency": -1, "damping": -1}
        own = {key: value for key, value in vars(self).items() if value is not None}
        return type(self)(
            **{k: v * factor ** powers[k] if k in powers else v for k, v in own.items()}
        )

    def _check_numbers(self, *positive: str, least_zero: tuple[str, ...] = ()) -> None:
        for field in fields(self):  # type: ignore[arg-type]
            if (value := getattr(self, field.name)) is not None:
                least = 0 if field.name in least_zero else -math.inf
                value = checks.number(
                    field.name, value, positive=field.name in positive, least=least
                )
                object.__setattr__(self, field.name, value)


@dataclass(frozen=True)
class Step(Signal):
    """`offset`, and from `start` on `offset + amplitude`."""

    start: float = 0.0
    amplitude: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        self._check_numbers()

    def _at(self, time: Times) -> Times:
        return self.offset + self.amplitude * (time >= self.start)

    def breakpoints(self, until: float) -> Array:
        return np.array([self.start])

    @property
    def extremes(self) -> tuple[float, float]:
        return self.offset + min(self.amplitude, 0), self.offset + max(self.amplitude, 0)

    @property
    def steady_from(self) -> float:
        return self.start if self.amplitude else 0.0


def Constant(value: float) -> Step:
    """The same value at all times."""
    return Step(amplitude=0.0, offset=checks.number("value", value))


@dataclass(frozen=True, kw_only=True)
class Pulse(Signal):
    """Rises by `amplitude` at `start`, stays for `width`, and falls back to `offset`.

    With `every` it repeats at that interval, `count` times or for ever; the next pulse cuts off
    whatever is left of one.
    """

    width: float
    start: float = 0.0
    amplitude: float = 1.0
    offset: float = 0.0
    rise: float = 0.0
    fall: float = 0.0
    every: float | None = None
    count: int | None = None

    def __post_init__(self) -> None:
        self._check_numbers("every", least_zero=("width", "rise", "fall"))
        if self.count is not None:
            object.__setattr__(self, "count", checks.count("count", self.count))
            if self.every is None and self.count > 1:
                raise InputError("count", f"= {self.count} needs `every`; add the interval.")

    @property
    def _corners(self) -> Array:
        return np.cumsum([0, self.rise, self.width, self.fall])

    @property
    def _pulses(self) -> float:
        return 1 if self.every is None else self.count or math.inf

    def _at(self, time: Times) -> Times:
        since = time - self.start
        if self.every is not None:
            since = since - self.every * np.clip(since // self.every, 0, self._pulses - 1)
        falling = since - self.rise - self.width
        up = np.clip(since / self.rise, 0, 1) if self.rise else 1.0 * (since >= 0)
        down = np.clip(falling / self.fall, 0, 1) if self.fall else 1.0 * (falling >= 0)
        return self.offset + self.amplitude * (up - down)

    def breakpoints(self, until: float) -> Array:
        if self.every is None:
            return self.start + self._corners
        pulses = min(self._pulses, max(until - self.start, 0) // self.every + 1)
        if 4 * pulses > MOST_BREAKPOINTS:
            raise InputError(
                "until",
                f"= {until:g} spans {pulses:,.0f} input pulses, and the limit is "
                f"{MOST_BREAKPOINTS // 4:,}; shorten the run.",
            )
        return np.asarray(
            self.start + self.every * np.arange(pulses)[:, None] + self._corners
        ).ravel()

    @property
    def extremes(self) -> tuple[float, float]:
        return self.offset + min(self.amplitude, 0), self.offset + max(self.amplitude, 0)

    @property
    def steady_from(self) -> float:
        last = self.start + (self._pulses - 1) * (self.every or 0) + self._corners[-1]
        return float(last) if self.amplitude else 0.0

    @property
    def period(self) -> float | None:
        return self.every

    @property
    def periodic_from(self) -> float:
        return self.start + min(self.rise + self.width + self.fall - (self.every or 0), 0)

    @property
    def final(self) -> float | None:
        return self.offset if self.steady_from < math.inf else None


@dataclass(frozen=True, kw_only=True)
class Sine(Signal):
    """offset + amplitude·exp(−damping·s)·sin(2π·frequency·s + phase), with s = t − start.

    `phase` is in degrees. Before `start` the signal holds its first value.
    """

    frequency: float
    amplitude: float = 1.0
    offset: float = 0.0
    start: float = 0.0
    damping: float = 0.0
    phase: float = 0.0

    def __post_init__(self) -> None:
        self._check_numbers("frequency", least_zero=("damping",))

    def _at(self, time: Times) -> Times:
        since = np.maximum(time - self.start, 0)
        wave = np.sin(2 * np.pi * self.frequency * since + math.radians(self.phase))
        return self.offset + self.amplitude * np.exp(-self.damping * since) * wave

    def breakpoints(self, until: float) -> Array:
        # A solver at rest could stride over a burst that dies quickly. Its end counts as a breakpoint.
        return np.array([self.start, self.steady_from] if self.damping else [self.start])

    @property
    def extremes(self) -> tuple[float, float]:
        return self.offset - abs(self.amplitude), self.offset + abs(self.amplitude)

    @property
    def steady_from(self) -> float:
        if not self.amplitude:
            return 0.0
        return self.start + 40 / self.damping if self.damping else math.inf  # e^-40 is rounding

    @property
    def period(self) -> float | None:
        return 1 / self.frequency

    @property
    def periodic_from(self) -> float:
        return self.start


def DampedSine(
    *,
    frequency: float,
    damping: float,
    amplitude: float = 1.0,
    offset: float = 0.0,
    start: float = 0.0,
    phase: float = 0.0,
) -> Sine:
    """A `Sine` whose amplitude decays at the rate `damping`."""
    return Sine(
        frequency=frequency,
        damping=damping,
        amplitude=amplitude,
        offset=offset,
        start=start,
        phase=phase,
    )


@dataclass(frozen=True, eq=False)
class PiecewiseLinear(Signal):
    """Straight lines through (times, values), holding the end values. A repeated time is a jump."""

    times: Values
    values: Values

    def __post_init__(self) -> None:
        times = checks.series("times", checks.quantity("times", self.times))
        values = checks.series("values", self.values)
        if len(times) != len(values):
            raise InputError(
                "values", f"has {len(values)} entries for {len(times)} times; give one for each."
            )
        if len(backwards := np.flatnonzero(np.diff(times) < 0)):
            i = backwards[0] + 1
            raise InputError(
                f"times[{i}]", f"= {times[i]:g} comes before {times[i - 1]:g}; put them in order."
            )
        object.__setattr__(self, "times", times)
        object.__setattr__(self, "values", values)

    def _at(self, time: Times) -> Times:
        passed = self.times.searchsorted(time, side="right")
        left, right = np.maximum(passed - 1, 0), np.minimum(passed, len(self.times) - 1)
        span = self.times[right] - self.times[left]
        share = (time - self.times[left]) / (span + (span == 0))
        value: Times = self.values[left] + share * (self.values[right] - self.values[left])
        return value

    def breakpoints(self, until: float) -> Array:
        return np.asarray(self.times)

    @property
    def extremes(self) -> tuple[float, float]:
        return float(self.values.min()), float(self.values.max())

    @property
    def steady_from(self) -> float:
        changes = np.flatnonzero(self.values != self.values[-1])
        return float(self.times[changes[-1] + 1]) if len(changes) else 0.0


@dataclass(frozen=True, eq=False)
class RepeatedLines(PiecewiseLinear):
    """After its last time it goes through the lines from `start` again, for ever."""

    start: float = 0.0

    @property
    def period(self) -> float:
        return float(self.times[-1] - self.start)

    @property
    def periodic_from(self) -> float:
        return self.start

    @property
    def steady_from(self) -> float:
        return math.inf

    def _at(self, time: Times) -> Times:
        laps = np.maximum((time - self.start) // self.period, 0)
        return super()._at(time - laps * self.period)

    def breakpoints(self, until: float) -> Array:
        own, laps = (
            self.times[self.times > self.start],
            max(until - self.start, 0) // self.period + 1,
        )
        if laps * len(own) > MOST_BREAKPOINTS:
            raise InputError(
                "until",
                f"= {until:g} spans {laps * len(own):,.0f} corners of an input, and the limit is "
                f"{MOST_BREAKPOINTS:,}; shorten the run.",
            )
        return np.append(self.times, own + self.period * np.arange(1, laps)[:, None])


@dataclass(frozen=True)
class Clock(Signal):
    """Time itself, for equations that use it. They repeat `every` so often, if that is given."""

    every: float | None = None
    counts: bool = False  # the steps of a map

    def _at(self, time: Times) -> Times:
        return 1.0 * time

    def breakpoints(self, until: float) -> Array:
        return np.zeros(1)

    @property
    def extremes(self) -> tuple[float, float]:
        return 0.0, self.every or 1.0

    @property
    def steady_from(self) -> float:
        return math.inf

    @property
    def period(self) -> float | None:
        return self.every


def Sampled(
    values: Values, step: float, *, start: float = 0.0, hold: bool = True
) -> PiecewiseLinear:
    """Samples `step` apart, each held until the next, or joined by lines if `hold` is false."""
    refuse_doubt(values)
    samples = checks.series("values", values)
    step = checks.number("step", step, positive=True)
    times = checks.number("start", start) + step * np.arange(len(samples))
    if checks.flag("hold", hold):
        return PiecewiseLinear(np.repeat(times, 2)[1:], np.repeat(samples, 2)[:-1])
    return PiecewiseLinear(times, samples)


def breakpoints_between(inputs: tuple[Signal, ...], begin: float, end: float) -> Array:
    """`begin`, every breakpoint of these signals up to `end`, and `end`."""
    breakpoints = np.concatenate([[], *(source.breakpoints(end) for source in inputs)])
    return np.unique([begin, *breakpoints[(breakpoints > begin) & (breakpoints < end)], end])
