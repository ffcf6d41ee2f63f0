"""What a trial circuit must do. Times and voltages are in model units for a circuit from `hardware`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.studies.subject import Subject
from neurodyn.studies.trials import Stimulus

STILL = 1e-3  # of the full swing: less movement than this is rest
LATE = np.array([0.8, 0.8317, 0.8791, 0.9173, 0.9719, 1])  # uneven, so that no period hides


@dataclass(frozen=True, eq=False)
class Check:
    """`margin` maps readings [time, node, trial] to a number per trial that is negative on failure."""

    name: str
    stimulus: Stimulus
    times: Array
    nodes: list[str]
    margin: Callable[[Array], Array]
    group: int = -1  # checks of one group pass if `share` of them do
    share: float = 1.0


@dataclass(frozen=True)
class Window:
    """`signal` lies between `min` and `max` at `time`, by default the end of the run."""

    signal: str
    time: Any = None
    min: Any = None
    max: Any = None

    def checks(self, subject: Subject, seed: int) -> list[Check]:
        time, board = subject.time("time", self.time), subject.board
        if board and self.signal in board.network.names:  # a state is the voltage on its capacitor
            i = board.network.names.index(self.signal)
            part = next(part for part in subject.circuit.deck.parts if part.name == f"c{i + 1}")
            nodes, unit = [part.plus, part.minus], board.design.state_gains[i]
            shift = board.network.bias[i] * (board.network.form == "voltage")
        else:
            nodes, unit, shift = [subject.node("signal", self.signal), "0"], subject.volts, 0.0
        limits = {
            key: checks.number(key, value)
            for key, value in (("min", self.min), ("max", self.max))
            if value is not None
        }
        if not limits or limits.get("min", -np.inf) > limits.get("max", np.inf):
            raise InputError(
                "min", "or max is needed, and min must not be above max; correct them."
            )

        def side(sign: int, limit: float) -> Callable[[Array], Array]:
            return lambda v: (
                sign
                * ((v[0, 0] - v[0, 1]) / unit - shift - limit)
                * subject.volts
                / subject.circuit.rail
            )

        return [
            Check(
                f"{self.signal} {'≥' if key == 'min' else '≤'} {limit:g} at "
                f"{time / subject.seconds:g}",
                subject.usual,
                np.array([time]),
                nodes,
                side(1 if key == "min" else -1, limit),
            )
            for key, limit in limits.items()
        ]


def _reads(signs: Array, threshold: float, volts: float) -> Callable[[Array], Array]:
    return lambda v: np.min(signs[:, None] * (v[0] - threshold), axis=0) / volts


@dataclass(frozen=True)
class Code:
    """With `source` held at each of `values`, the `bits` (lowest first) read `wanted` at `time`."""

    source: str
    bits: Sequence[str]
    values: Values
    wanted: Values = None
    threshold: float = 0.5
    time: Any = None

    def checks(self, subject: Subject, seed: int) -> list[Check]:
        source = checks.choice(
            "source",
            str(self.source).lower(),
            [p.name for p in subject.circuit.reduction.stamps.sources],
        )
        values = checks.series("values", checks.quantity("values", self.values))
        codes = (
            np.round(values)
            if self.wanted is None
            else checks.vector("wanted", self.wanted, len(values))
        ).astype(int)
        nodes = [
            subject.node("bits", bit)
            for bit in (self.bits if isinstance(self.bits, list | tuple) else [self.bits])
        ]
        if np.any((codes < 0) | (codes >= 2 ** len(nodes))):
            raise InputError(
                "wanted", f"must be codes from 0 to {2 ** len(nodes) - 1}; add bits, or correct it."
            )
        level, times = (
            subject.volts * checks.number("threshold", self.threshold),
            np.array([subject.time("time", self.time)]),
        )
        return [
            Check(
                f"{source} = {value:g} reads {code}",
                Stimulus(subject.usual.start, {source: subject.volts * value}),
                times,
                nodes,
                _reads(2 * (code >> np.arange(len(nodes)) & 1) - 1, level, subject.volts),
            )
            for value, code in zip(values, codes, strict=True)
        ]


@dataclass(frozen=True)
class Recalls:
    """Every stored pattern comes back by `time`, from `trials` cues with a `noise` share of bits flipped.

    `recall` is true, or that share. Given `cues` must each bring back the nearest pattern.
    """

    recall: Any = True
    noise: Any = None
    trials: int | None = None
    cues: Values = None
    time: Any = None

    def checks(self, subject: Subject, seed: int) -> list[Check]:
        from neurodyn.networks.cues import completed, cues_for
        from neurodyn.networks.memory import Memory

        memory = subject.board and subject.board.model
        if not isinstance(memory, Memory) or memory.sequence:
            raise InputError(
                "recall", "needs a memory of fixed patterns, built by [hardware]; add it."
            )
        if self.recall is False:
            raise InputError("recall", "can only be required to succeed; remove it.")
        if isinstance(self.recall, Mapping):
            checks.keywords(Recalls, self.recall)
            return Recalls(**self.recall).checks(subject, seed)
        given = self.recall if isinstance(self.recall, list | tuple) else self.cues
        noise = self.noise if isinstance(self.recall, bool | list | tuple) else self.recall
        trials = self.trials or (3 if given is None and noise else 1)
        rows, wanted = cues_for(
            memory,
            given,
            (noise or 0) if given is None else None,
            None,
            trials if given is None else None,
            seed,
        )
        times = np.array([subject.time("time", self.time)])
        return [
            Check(
                f"cue {k} brings back {memory.patterns.names[i]}",
                subject.loaded(start),
                times,
                subject.outputs,
                _reads(memory.stored[i], 0.0, subject.volts),
            )
            for k, (start, i) in enumerate(
                zip(completed(memory, rows, False), wanted, strict=True), 1
            )
        ]


@dataclass(frozen=True)
class Settles:
    """From `settling_time` on, the outputs stay within `band` of their whole move from where they end."""

    settling_time: Any
    band: float = 0.02

    def checks(self, subject: Subject, seed: int) -> list[Check]:
        time, band = (
            subject.time("settling_time", self.settling_time),
            checks.share("band", self.band),
        )
        early = np.geomspace(0.01, 0.9, 12)  # a pulse's response ends where it began
        times = np.append(
            time * np.array([0, *early, *np.geomspace(1, 3, 11)]), max(subject.until, 6 * time)
        )

        def margin(v: Array) -> Array:
            before, after = np.split(np.linalg.norm(v - v[-1], axis=1), [1 + len(early)])
            peak = before.max(axis=0)
            move = np.where(before[0] > 0.1 * peak, before[0], peak)
            return np.asarray(band - after.max(axis=0) / np.maximum(move, 1e-4 * subject.scale))

        return [
            Check(
                f"settles by {time / subject.seconds:g}",
                subject.usual,
                times,
                subject.outputs,
                margin,
            )
        ]


@dataclass(frozen=True)
class Quiet:
    """The outputs are at rest twenty time constants after the run. Write it as {oscillation = false}."""

    oscillation: bool = False

    def checks(self, subject: Subject, seed: int) -> list[Check]:
        if checks.flag("oscillation", self.oscillation):
            raise InputError("oscillation", "can only be required to be false; change it.")
        times = (subject.until + 20 * subject.slow) * LATE
        jolt = 0.02 * subject.scale * np.random.default_rng(0).standard_normal(len(subject.start))
        return [
            Check(
                "no oscillation",
                Stimulus(subject.start + jolt) if subject.is_at_rest else subject.usual,
                times,
                subject.outputs,
                lambda v: STILL - np.ptp(v, axis=0).max(axis=0) / subject.scale,
            )
        ]


@dataclass(frozen=True)
class Accuracy:
    """A trained classifier's circuit is right on this share of `rows` of its examples.

    They are rows that the net was trained on, so this measures what the parts lose.
    """

    accuracy: Any
    rows: int = 60

    def checks(self, subject: Subject, seed: int) -> list[Check]:
        board = subject.board
        data = getattr(board and board.model, "examples", None)
        if not (board and board.layered and data and (coding := board.layered.net.coding)):
            raise InputError(
                "accuracy", "needs a classifier from [train], built by [hardware]; add them."
            )
        chosen = np.random.default_rng(seed).permutation(len(data.x))[
            : checks.count("rows", self.rows)
        ]
        nodes, share = (
            subject.outputs[-coding.words.shape[1] :],
            checks.share("accuracy", self.accuracy, ends=True),
        )

        def lead(right: int) -> Callable[[Array], Array]:
            def margin(v: Array) -> Array:
                scores = coding.scores(v[0].T / subject.volts)
                return np.asarray(scores[:, right] - np.delete(scores, right, axis=1).max(axis=1))

            return margin

        return [
            Check(
                f"{share:.0%} accuracy",
                Stimulus(
                    None,
                    {
                        f"vin{j}": subject.volts * u
                        for j, u in enumerate(board.layered.scaled(data.x[row]), 1)
                    },
                ),
                np.array([subject.until]),
                nodes,
                lead(int(np.searchsorted(coding.classes, data.y[row]))),
                id(self),
                share,
            )
            for row in chosen
        ]


_BY_KEY: dict[str, Any] = {
    "signal": Window,
    "bits": Code,
    "recall": Recalls,
    "settling_time": Settles,
    "oscillation": Quiet,
    "accuracy": Accuracy,
}


def checks_of(require: Any, subject: Subject, seed: int) -> list[Check]:
    """From requirements, or from tables that are told apart by their first key."""
    found = []
    for k, item in enumerate(require if isinstance(require, list | tuple) else [require]):
        try:
            if isinstance(item, Mapping) and (
                kinds := [cls for key, cls in _BY_KEY.items() if key in item]
            ):
                checks.keywords(kinds[0], item)
                item = kinds[0](**item)
            if not hasattr(item, "checks"):
                raise InputError(
                    "", f"must have one of the keys {', '.join(_BY_KEY)}, got {checks.shown(item)}."
                )
            found += item.checks(subject, seed)
        except InputError as error:
            raise InputError(f"require[{k}].{error.key}".rstrip("."), error.problem) from None
    if not found:
        raise InputError("require", "is empty; say what a good circuit must do.")
    return found
