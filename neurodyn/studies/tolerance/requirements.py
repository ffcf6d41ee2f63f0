"""What a trial circuit must do. Times and voltages are in model units for a circuit from `hardware`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from neurodyn.circuit.measures import measured
from neurodyn.core import checks
from neurodyn.core.checks import Array, Quantity, Values
from neurodyn.core.errors import InputError
from neurodyn.learning.training import Training
from neurodyn.networks.memories.cues import completed, cues_for, flips_for, noisy
from neurodyn.networks.memories.memory import Memory
from neurodyn.solvers.settling import move_of
from neurodyn.studies.tolerance.checking import LATE, STILL, Check, Requirement
from neurodyn.studies.tolerance.testbench import Testbench
from neurodyn.studies.tolerance.transient import Stimulus

_FINE = 1e-8  # the tolerance under which a parabola finds the peaks between steps
_DRAWN = 128  # trials whose cues or examples are drawn together


def _per_trial(
    draw: Callable[[np.random.Generator], Array], *seed: int
) -> Callable[[Array], Array]:
    """Rows for trials by number. `draw` gives _DRAWN of them, so none depends on how they are run."""
    recent: dict[int, Array] = {}  # a requirement's checks all ask for the same trials

    def rows_of(group: int) -> Array:
        if (found := recent.get(group)) is None:
            if len(recent) > 64:
                recent.clear()
            found = recent[group] = draw(np.random.default_rng([*seed, group]))
        return found

    def rows(numbers: Array) -> Array:
        groups, which = np.unique(numbers // _DRAWN, return_inverse=True)
        table = np.array([rows_of(int(group)) for group in groups])
        return np.asarray(table[which, numbers % _DRAWN])

    return rows


def _limits(least: Quantity | None, most: Quantity | None) -> dict[str, float]:
    given = {"min": least, "max": most}
    limits = {key: checks.number(key, value) for key, value in given.items() if value is not None}
    if not limits or limits.get("min", -np.inf) > limits.get("max", np.inf):
        raise InputError("min", "or max is needed, and min must not be above max; correct them.")
    return limits


@dataclass(frozen=True)
class Window(Requirement):
    """`signal` lies between `min` and `max` at `time`, by default the end of the run."""

    signal: str
    time: Quantity | None = None
    min: Quantity | None = None
    max: Quantity | None = None

    def checks(self, bench: Testbench, seed: int) -> list[Check]:
        time, board = bench.time("time", self.time), bench.board
        if board and self.signal in board.network.names:  # a state is the voltage on its capacitor
            i = board.network.names.index(self.signal)
            part = next(part for part in bench.circuit.deck.parts if part.name == f"c{i + 1}")
            nodes, unit = [part.plus, part.minus], board.design.state_gains[i]
            shift = board.network.bias[i] * (board.network.form == "voltage")
        else:
            nodes, unit, shift = [bench.node("signal", self.signal), "0"], bench.volts, 0.0
        limits = _limits(self.min, self.max)

        def side(sign: int, limit: float) -> Callable[[Array], Array]:
            return lambda v: (
                sign
                * ((v[0, 0] - v[0, 1]) / unit - shift - limit)
                * bench.volts
                / bench.circuit.rail
            )

        return [
            Check(
                f"{self.signal} {'≥' if key == 'min' else '≤'} {limit:g} at "
                f"{time / bench.seconds:g}",
                bench.usual,
                np.array([time]),
                nodes,
                side(1 if key == "min" else -1, limit),
            )
            for key, limit in limits.items()
        ]


@dataclass(frozen=True)
class Measured(Requirement):
    """The netlist's .meas of that name lies between `min` and `max`. One that is never reached fails."""

    measure: str
    min: Quantity | None = None
    max: Quantity | None = None

    def checks(self, bench: Testbench, seed: int) -> list[Check]:
        if not (known := {own.name: own for own in bench.circuit.deck.measures}):
            raise InputError("measure", "needs a .meas card in the netlist; add one.")
        name = checks.choice("measure", str(self.measure).lower(), known)
        needed = {name}
        for own in reversed(known.values()):
            needed.update(own.reads if own.name in needed and own.kind == "param" else ())
        used = [own for own in known.values() if own.name in needed]
        nodes = sorted({node for own in used if own.kind != "param" for node in own.reads})
        limits = _limits(self.min, self.max)
        size = max(map(abs, limits.values())) or 1.0

        def margin(values: Array) -> Array:
            gaps = [(values - limit) * (1 if key == "min" else -1) for key, limit in limits.items()]
            return np.asarray(np.nan_to_num(np.min(gaps, axis=0) / size, nan=-1.0))

        def figure(times: Array, signals: Array) -> float:
            return measured(used, times, dict(zip(nodes, signals.T, strict=True)))[name]

        sides = (f"{'≥' if key == 'min' else '≤'} {limit:g}" for key, limit in limits.items())
        text, times = f"{name} {' and '.join(sides)}", np.array([bench.until])
        return [Check(text, bench.usual, times, nodes, margin, figure=figure)]


def _reads(signs: Array, threshold: float, volts: float) -> Callable[[Array], Array]:
    return lambda v: np.min(signs[:, None] * (v[0] - threshold), axis=0) / volts


@dataclass(frozen=True)
class Code(Requirement):
    """With `source` held at each of `values`, the `bits` (lowest first) read `wanted` at `time`."""

    source: str
    bits: Sequence[str]
    values: Values
    wanted: Values = None
    threshold: float = 0.5
    time: Quantity | None = None

    def checks(self, bench: Testbench, seed: int) -> list[Check]:
        source = checks.choice(
            "source",
            str(self.source).lower(),
            [p.name for p in bench.circuit.nodal.sources],
        )
        values = checks.series("values", checks.quantity("values", self.values))
        codes = (
            np.round(values)
            if self.wanted is None
            else checks.vector("wanted", self.wanted, len(values))
        ).astype(int)
        nodes = [
            bench.node("bits", bit)
            for bit in (self.bits if isinstance(self.bits, list | tuple) else [self.bits])
        ]
        if np.any((codes < 0) | (codes >= 2 ** len(nodes))):
            raise InputError(
                "wanted", f"must be codes from 0 to {2 ** len(nodes) - 1}; add bits, or correct it."
            )
        level = bench.volts * checks.number("threshold", self.threshold)
        times = np.array([bench.time("time", self.time)])
        return [
            Check(
                f"{source} = {value:g} reads {code}",
                Stimulus(bench.usual.start, {source: bench.volts * value}),
                times,
                nodes,
                _reads(2 * (code >> np.arange(len(nodes)) & 1) - 1, level, bench.volts),
            )
            for value, code in zip(values, codes, strict=True)
        ]


def _with_own_cues(
    check: Check,
    bench: Testbench,
    memory: Memory,
    flips: int,
    *,
    pattern: int,
    seed: tuple[int, ...],
) -> Check:
    """The check of one stored pattern, with the bits to flip drawn anew for each trial."""
    copies = np.tile(memory.stored[pattern, : memory.cue_size], (_DRAWN, 1))
    cues = _per_trial(partial(noisy, copies.astype(np.int8), flips), *seed)

    def drawn(numbers: Array) -> Check:
        starts = bench.in_volts(completed(memory, cues(numbers), False))
        return replace(check, stimulus=Stimulus(starts))

    return replace(check, drawn=drawn)


@dataclass(frozen=True)
class Recalls(Requirement):
    """Every stored pattern comes back by `time`, from `trials` cues with a `noise` share of bits flipped.

    Each trial circuit gets cues of its own. `recall` is true, or that share. Given `cues`
    must each bring back the nearest pattern.
    """

    recall: Values = True
    noise: Quantity | None = None
    trials: int | None = None
    cues: Values = None
    time: Quantity | None = None

    def checks(self, bench: Testbench, seed: int) -> list[Check]:

        memory = bench.board and bench.board.model
        if not isinstance(memory, Memory) or memory.sequence:
            raise InputError(
                "recall", "needs a memory of fixed patterns, built by [hardware]; add it."
            )
        if self.recall is False:
            raise InputError("recall", "can only be required to succeed; remove it.")
        if isinstance(self.recall, Mapping):
            checks.keywords(Recalls, self.recall)
            return Recalls(**self.recall).checks(bench, seed)
        given = self.recall if isinstance(self.recall, list | tuple) else self.cues
        noise = self.noise if isinstance(self.recall, bool | list | tuple) else self.recall
        trials = self.trials or (3 if given is None and noise else 1)
        rows, wanted = cues_for(
            memory,
            given,
            noise=(noise or 0) if given is None else None,
            mask=None,
            trials=trials if given is None else None,
            seed=seed,
        )
        times = np.array([bench.time("time", self.time)])
        fixed = [
            Check(
                f"cue {k} brings back {memory.patterns.names[i]}",
                bench.loaded(start),
                times,
                bench.outputs,
                _reads(memory.stored[i], 0.0, bench.volts),
            )
            for k, (start, i) in enumerate(
                zip(completed(memory, rows, False), wanted, strict=True), 1
            )
        ]
        if given is not None or not (flips := flips_for(noise or 0, memory.cue_size)):
            return fixed
        return [
            _with_own_cues(check, bench, memory, flips, pattern=i, seed=(seed, 1, k))
            for k, (check, i) in enumerate(zip(fixed, wanted, strict=True))
        ]


@dataclass(frozen=True)
class Settles(Requirement):
    """From `settling_time` on, every output stays within `band` of its own move from where it ends.

    Where it ends is found with the inputs held from the end of the run.
    """

    settling_time: Quantity
    band: float = 0.02

    def checks(self, bench: Testbench, seed: int) -> list[Check]:
        time = bench.time("settling_time", self.settling_time)
        band = checks.share("band", self.band)
        held = bench.until if time < bench.until else 6 * time
        stimulus = replace(bench.usual, hold_from=held, tolerance=_FINE)

        def margin(swing: float, distances: Array) -> Array:
            first, before, after = distances[0], distances[1], distances[2:].max(axis=0)
            move = move_of(first, before, negligible=0.1)
            return np.asarray(
                band - (after / np.maximum(move, 20 * _FINE * swing / band)).max(axis=0)
            )

        return [
            Check(
                f"settles by {time / bench.seconds:g}",
                stimulus,
                np.array([0, time, held, held + 20 * piece.slow]),
                nodes,
                partial(margin, piece.swing),
                watches=True,
            )
            for piece, nodes in bench.output_pieces
        ]


@dataclass(frozen=True)
class Quiet(Requirement):
    """The outputs are at rest twenty time constants after the run. Write it as {oscillation = false}."""

    oscillation: bool = False

    def checks(self, bench: Testbench, seed: int) -> list[Check]:
        if checks.flag("oscillation", self.oscillation):
            raise InputError("oscillation", "can only be required to be false; change it.")

        def margin(swing: float, v: Array) -> Array:
            return np.asarray(STILL - np.ptp(v, axis=0).max(axis=0) / swing)

        return [
            Check(
                "no oscillation",
                bench.jolted,
                (bench.until + 20 * piece.slow) * LATE,
                nodes,
                partial(margin, piece.swing),
            )
            for piece, nodes in bench.output_pieces
        ]


@dataclass(frozen=True)
class Accuracy(Requirement):
    """A trained classifier's circuit is right on this share of `rows` of its examples.

    They are rows that the net was trained on, so this measures what the parts lose. Each trial
    circuit gets rows of its own.
    """

    accuracy: Quantity
    rows: int = 60

    def checks(self, bench: Testbench, seed: int) -> list[Check]:
        board = bench.board
        data = board.model.examples if board and isinstance(board.model, Training) else None
        if not (
            board
            and board.layered
            and data
            and data.y is not None
            and (coding := board.layered.net.coding)
        ):
            raise InputError(
                "accuracy", "needs a classifier from [train], built by [hardware]; add them."
            )
        total, layered, labels = len(data.x), board.layered, data.y
        count = min(checks.count("rows", self.rows), total)
        nodes = bench.outputs[-coding.words.shape[1] :]
        share = checks.share("accuracy", self.accuracy, ends=True)

        def draw(generator: np.random.Generator) -> Array:
            return np.array([generator.choice(total, count, replace=False) for _ in range(_DRAWN)])

        chosen = _per_trial(draw, seed, 2)

        def check_of(rows: Array) -> Check:
            right = np.searchsorted(coding.classes, labels[rows])[:, None]
            inputs = bench.volts * layered.scaled(data.x[rows])

            def margin(v: Array) -> Array:
                scores = coding.scores(v[0].T / bench.volts)
                own = np.arange(scores.shape[1]) == right
                best, rival = (np.where(m, scores, -np.inf).max(axis=1) for m in (own, ~own))
                return np.asarray(best - rival)

            stimulus = Stimulus(None, {f"vin{j}": u for j, u in enumerate(inputs.T, 1)})
            times = np.array([bench.until])
            return Check(
                f"{share:.0%} accuracy",
                stimulus=stimulus,
                times=times,
                nodes=nodes,
                margin=margin,
                share=share,
            )

        def drawn(k: int, numbers: Array) -> Check:
            return check_of(chosen(numbers)[:, k])

        return [
            replace(check_of(np.array([k])), drawn=partial(drawn, k) if count < total else None)
            for k in range(count)
        ]


_BY_KEY: dict[str, Callable[..., Requirement]] = {
    "signal": Window,
    "measure": Measured,
    "bits": Code,
    "recall": Recalls,
    "settling_time": Settles,
    "oscillation": Quiet,
    "accuracy": Accuracy,
}

_Given: TypeAlias = Requirement | Mapping[str, object]
Requirements: TypeAlias = _Given | Sequence[_Given]


def reads_measures(require: Requirements) -> bool:
    items = require if isinstance(require, list | tuple) else [require]
    return any(
        isinstance(own, Measured) or (isinstance(own, Mapping) and "measure" in own)
        for own in items
    )


def checks_of(require: Requirements, bench: Testbench, seed: int) -> list[Check]:
    """From requirements, or from tables that are told apart by their first key."""
    found = []
    for k, item in enumerate(require if isinstance(require, list | tuple) else [require]):
        try:
            if isinstance(item, Mapping) and (
                kinds := [cls for key, cls in _BY_KEY.items() if key in item]
            ):
                checks.keywords(kinds[0], item)
                item = kinds[0](**item)
            if not isinstance(item, Requirement):
                raise InputError(
                    "", f"must have one of the keys {', '.join(_BY_KEY)}, got {checks.shown(item)}."
                )
            found += [replace(check, requirement=k) for check in item.checks(bench, seed)]
        except InputError as error:
            raise InputError(f"require[{k}].{error.key}".rstrip("."), error.problem) from None
    if not found:
        raise InputError("require", "is empty; say what a good circuit must do.")
    return found
