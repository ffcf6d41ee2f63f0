"""The waveforms of independent sources, to and from SPICE's words."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neurodyn.core.errors import InputError
from neurodyn.core.quantities import spice_number
from neurodyn.core.signals import (
    MOST_BREAKPOINTS,
    Constant,
    PiecewiseLinear,
    Pulse,
    RepeatedLines,
    Signal,
    Sine,
    Step,
)

_WORD = re.compile(r"\{[^{}]*\}|'[^']*'|[^\s(),{}']+|[{}']")
_SHAPES = {"pulse": (2, 8), "sin": (2, 6), "sine": (2, 6), "pwl": (2, 10**7)}
_SMALL_SIGNALS = ("ac", "distof1", "distof2")  # each takes a magnitude and a phase
_UNSUPPORTED = ("exp", "sffm", "am", "trnoise", "trrandom", "file", "repeat", "wavefile")
_PWL_OPTION = re.compile(r"(?i)\b(r|td)\s*=\s*(\{[^{}]*\}|[^\s()]+)")
_REPEAT = re.compile(r"(?i)\bpwl[\s(]*repeat\s+(?:forever|for\s+([^\s(]+))(.*)\bendrepeat")
_EDGE = 1e-7  # of the run: how long a written jump takes


class Source(NamedTuple):
    signal: Signal
    dc: float | None  # if it is given beside a waveform
    ac: float


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def _has_decimal_comma(text: str) -> bool:
    """Commas may separate all values, or a PWL's pairs. Others between digits are ambiguous."""
    plain = re.sub(r"\{[^{}]*\}|'[^']*'", "x", text)
    if not re.search(r"\d,\d", plain):
        return False
    shape = re.search(r"(?i)\b(pulse|sine?|pwl)\b\s*\(?([^()]*)", plain)
    if not shape or re.search(r"\d,\d", plain[: shape.start()]):
        return True
    groups = re.sub(r",\s+", ",", shape[2]).split()
    return len(groups) > 1 and not (
        shape[1].lower() == "pwl" and all(g.count(",") == 1 for g in groups)
    )


def _pulse(values: list[float], step: float) -> Signal:
    low, high, delay, rise, fall, width, every, count = [*values, *[0.0] * 6][:8]
    if min(rise, fall, width, every, count) < 0:
        raise ValueError("has a negative time in its PULSE")
    triangle = min(rise, fall) > 0 and rise + fall <= every * (1 + 1e-12)
    rise, fall = rise or step, fall or step
    if not width and not every:
        return PiecewiseLinear([delay, delay + rise], [low, high])
    width = width if width or triangle else every  # it holds until the period cuts it off
    return Pulse(
        start=delay,
        width=width,
        amplitude=high - low,
        offset=low,
        rise=rise,
        fall=fall,
        every=every or None,
        count=int(count) if count and every else None,
    )


def read_source(
    text: str, number: Callable[[str], float], step: float, until: float | None
) -> Source:
    """What follows the nodes of a V or I card. A fault is a ValueError."""
    if _has_decimal_comma(text):
        raise ValueError(f"has {text[:60]!r}, where a comma is ambiguous; use a decimal point")
    text, repeats = _repeats(text)
    clauses: dict[str, list[str]] = {"dc": []}
    current = "dc"
    for word in words(re.sub(r"(?i)\b(dc|ac)\s*=", r"\1 ", text)):
        if word.lower().startswith(("rser", "cpar")):
            raise ValueError(
                f"has {word[:40]!r}, which is not supported; add that as a part of its own"
            )
        if word.lower() in _UNSUPPORTED or "=" in word:
            raise ValueError(
                f"has {word[:40]!r}, which is not supported; use DC, PULSE, SIN or PWL"
            )
        if word.lower() in ("dc", *_SMALL_SIGNALS, *_SHAPES):
            if clauses.get(current := word.lower()):
                raise ValueError(f"has {word} twice; remove one")
            clauses[current] = []
        else:
            clauses[current].append(word)
    shapes = [shape for shape in _SHAPES if shape in clauses]
    crowded = any(len(clauses.get(clause, [])) > 2 for clause in _SMALL_SIGNALS)
    if len(clauses["dc"]) > 1 or len(shapes) > 1 or crowded:
        raise ValueError(f"has {text[:60]!r}; give one value, with no space before its suffix")
    dc = number(clauses["dc"][0]) if clauses["dc"] else None
    ac = number([*clauses["ac"], "1"][0]) if "ac" in clauses else 0.0
    if not shapes:
        return Source(Constant(dc or 0.0), None, ac)
    typed = clauses[shapes[0]]
    if shapes[0] == "pwl" and any(word.startswith("+") for word in typed[2::2]):
        raise ValueError("has a PWL time with +, which LTspice adds up; give absolute times")
    signal = _waveform(shapes[0], list(map(number, typed)), step, until)
    if repeats:
        assert isinstance(signal, PiecewiseLinear)
        signal = _repeated(signal, {key: number(own) for key, own in repeats.items()})
    return Source(signal, dc, ac)


def _repeats(text: str) -> tuple[str, dict[str, str]]:
    """The text without a PWL's r=, td=, and REPEAT around all its points; and those."""
    if not re.search(r"(?i)\bpwl\b", text):
        return text, {}
    found = {key.lower(): value for key, value in _PWL_OPTION.findall(text)}
    if whole := _REPEAT.search(text):
        found["times"] = whole[1] or "0"
        text = f"{text[: whole.start()]}pwl {whole[2]} {text[whole.end() :]}"
    return _PWL_OPTION.sub("", text), found


def _repeated(lines: PiecewiseLinear, given: dict[str, float]) -> Signal:
    times, values, delay = np.asarray(lines.times), np.asarray(lines.values), given.get("td", 0.0)
    start, count = given.get("r", 0.0 if "times" in given else -1), given.get("times", 0)
    if start < 0:
        return PiecewiseLinear(times + delay, values)
    if start >= times[-1] or count % 1 or not 0 <= count * len(times) <= MOST_BREAKPOINTS:
        raise ValueError("has a PWL whose repeat starts after its points, or has no sound count")
    if count:
        laps = times[-1] * np.arange(count)[:, None]
        return PiecewiseLinear((times + laps + delay).ravel(), np.tile(values, int(count)))
    return RepeatedLines(times + delay, values, start + delay)


def _waveform(shape: str, values: list[float], step: float, until: float | None) -> Signal:
    least, most = _SHAPES[shape]
    if not least <= len(values) <= most or (shape == "pwl" and len(values) % 2):
        wanted = "pairs of time and value" if shape == "pwl" else f"{least} to {most} values"
        raise ValueError(f"has {len(values)} values in its {shape.upper()}; give {wanted}")
    try:
        if shape == "pulse":
            return _pulse(values, step)
        if shape == "pwl":
            return PiecewiseLinear(values[::2], values[1::2])
        offset, amplitude, frequency, start, damping, phase = [*values, *[0.0] * 4][:6]
        return Sine(
            frequency=frequency or (1 / until if until else 0.0),
            amplitude=amplitude,
            offset=offset,
            start=start,
            damping=damping,
            phase=phase,
        )
    except InputError as error:
        raise ValueError(f"has a {shape.upper()} whose {str(error).rstrip('.')}") from None


def write_source(signal: Signal, until: float, seconds: float = 1.0, volts: float = 1.0) -> str:
    """SPICE's words for a signal whose time and value count `seconds` and `volts`.

    SPICE has no jumps, so each becomes a ramp that is far shorter than the run.
    """
    edge = _EDGE * until

    def call(shape: str, *values: float) -> str:
        return f"{shape}({' '.join(map(spice_number, values))})"

    if not signal.changes:
        return spice_number(volts * signal(0.0))
    if isinstance(signal, Sine):
        timing = (signal.frequency / seconds, signal.start * seconds, signal.damping / seconds)
        return call("SIN", volts * signal.offset, volts * signal.amplitude, *timing, signal.phase)
    if isinstance(signal, Pulse) and signal.every and not signal.count:
        edge = min(edge, 1e-4 * signal.width) or edge
        rise, fall = signal.rise or edge, signal.fall or edge
        width = max(signal.width - (rise - signal.rise + fall - signal.fall) / 2, edge)
        every = signal.every
        timing_of_pulse = (seconds * time for time in (signal.start, rise, fall, width, every))
        return call(
            "PULSE",
            volts * signal.offset,
            volts * (signal.offset + signal.amplitude),
            *timing_of_pulse,
        )
    assert isinstance(signal, Step | Pulse | PiecewiseLinear)
    end = until if isinstance(signal, RepeatedLines) else signal.steady_from
    breakpoints = sorted({0.0, *(float(t) for t in signal.breakpoints(end) if t > 0)})
    points = [(0.0, signal(0.0))]
    for earlier, time, later in zip(
        breakpoints, breakpoints[1:], [*breakpoints[2:], 2 * breakpoints[-1]], strict=False
    ):
        half = min(edge, 1e-4 * (time - earlier), 1e-4 * (later - time))
        before, after = signal(time - half), signal(time + half)
        jumps = abs(after - before) > 1e-3 * (signal.extremes[1] - signal.extremes[0])
        points += [(time - half, before), (time + half, after)] if jumps else [(time, signal(time))]
    return call("PWL", *(value for t, v in points for value in (seconds * t, volts * v)))
