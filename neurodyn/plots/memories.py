"""Pictures of recall, capacity and optimisation."""

from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from PIL import Image

from neurodyn.analysis.simulate import simulate
from neurodyn.core.checks import Array
from neurodyn.core.systems.automaton import Automaton
from neurodyn.networks.memories.capacity import Capacity, critical_load
from neurodyn.networks.memories.cues import completed
from neurodyn.networks.memories.diagnosis import success_at
from neurodyn.networks.memories.recall import Recall
from neurodyn.networks.optimisation.optimise import Solutions
from neurodyn.networks.optimisation.problems import Tour
from neurodyn.plots import style
from neurodyn.plots.style import INK, PALETTE, View

_ROWS, _FRAMES = 6, 25


@lru_cache(maxsize=1)
def _replays(result: Recall) -> list[tuple[int, Array, Array]]:
    """For a few cues: the index, times, and outputs. A random update draws afresh here."""
    memory, network, replays = result.memory, result.memory.network, []
    automaton = isinstance(network, Automaton)
    sweep = network.sweep_length if isinstance(network, Automaton) else 1
    for cue in np.unique(np.linspace(0, len(result.cues) - 1, _ROWS).astype(int)):
        start = completed(memory, result.cues[cue : cue + 1], automaton)[0]
        until = simulate(network, start, until=50 * sweep, seed=result.seed).settling_time or 0
        until = max(until, 1) + len(memory.stored) * memory.sequence
        times = np.linspace(0, until, _FRAMES)
        run = simulate(
            network, start, times=times.round() if automaton else times, seed=result.seed
        )
        outputs = np.array(
            run.states if isinstance(network, Automaton) else network.outputs(run.states),
            dtype=float,
        )
        outputs[0, : memory.cue_size] = result.cues[cue]
        replays.append((int(cue), run.times / sweep, outputs))
    return replays


def _picture(result: Recall, state: Array) -> Array:
    """One state as an image with a margin; a partner stands to the right of its pattern."""
    parts = []
    for side, values in zip(
        (result.memory.patterns, result.memory.partners),
        np.split(state, [result.memory.cue_size]),
        strict=True,
    ):
        if side:
            width = side.shape[1] if side.shape else int(np.ceil(np.sqrt(len(values))))
            parts.append(
                np.append(values, np.full(-len(values) % width, np.nan)).reshape(-1, width)
            )
    height = max(map(len, parts))
    return np.hstack(
        [np.pad(p, [(1, 1 + height - len(p)), (1, 1)], constant_values=np.nan) for p in parts]
    )


def _shaded(image: Array) -> Array:
    return np.asarray(colormaps["Greys"].with_extremes(bad="white")(0.12 + 0.42 * (image + 1)))


def steps(result: Recall, ax: Axes) -> Axes:
    rows, names = [], []
    for cue, _, outputs in _replays(result):
        shown = [*outputs[[0, 3, 6, 12, -1]], result.memory.stored[result.wanted[cue]]]
        rows.append(np.hstack([_picture(result, state) for state in shown]))
        names.append(style.literal(result.memory.patterns.names[result.wanted[cue]]))
    ax.imshow(_shaded(np.vstack(rows)), interpolation="nearest")
    height, width = rows[0].shape[0], rows[0].shape[1] / 6
    ax.set_xticks((np.arange(6) + 0.5) * width - 0.5, ["cue", "⅛", "¼", "½", "result", "stored"])
    ax.set_yticks((np.arange(len(rows)) + 0.5) * height - 0.5, names)
    ax.set(xlabel="share of the settling time", title="Recall")
    ax.set_frame_on(False)
    return ax


def write_animation(result: Recall, path: Path) -> None:
    frames = []
    for k in range(_FRAMES):
        image = np.hstack([_picture(result, outputs[k]) for _, _, outputs in _replays(result)])
        frame = Image.fromarray((255 * _shaded(image)[..., :3]).astype(np.uint8))
        zoom = max(1, 720 // image.shape[1])
        frames.append(
            frame.resize((frame.width * zoom, frame.height * zoom), Image.Resampling.NEAREST)
        )
    frames[0].save(
        path,
        save_all=True,
        append_images=frames[1:],
        duration=[900, *[110] * (_FRAMES - 2), 1600],
        loop=0,
    )


def overlap(result: Recall, ax: Axes) -> Axes:
    memory = result.memory
    if memory.sequence:
        _, times, outputs = _replays(result)[0]
        for k, pattern in enumerate(memory.stored[: len(PALETTE)]):
            ax.step(
                times,
                outputs @ pattern / len(pattern),
                where="post",
                color=PALETTE[k],
                label=style.literal(memory.patterns.names[k]),
            )
    for k, (cue, times, outputs) in enumerate([] if memory.sequence else _replays(result)):
        wanted = result.wanted[cue]
        ax.plot(
            times,
            np.mean(outputs * memory.stored[wanted], axis=1),
            color=PALETTE[k],
            label=style.literal(memory.patterns.names[wanted]),
        )
    unit = "sweeps" if memory.dynamics == "automaton" else "model units"
    ax.set(xlabel=f"time ({unit})", ylabel="overlap with the pattern", title="Overlap over time")
    style.legend(ax)
    return ax


def against_noise(result: Recall, ax: Axes) -> Axes:
    n, patterns = result.memory.cue_size, np.arange(min(len(result.memory.stored), 100))
    flips = np.unique(np.linspace(0, n / 2, 11).astype(int))
    shares = [
        100
        * success_at(result.memory, k, patterns, max(1, 100 // len(patterns)), result.seed).mean()
        for k in flips
    ]
    ax.plot(100 * flips / n, shares, "o-", color=INK)
    ax.set(
        xlabel="bits flipped (%)",
        ylabel="exact recall (%)",
        ylim=(-3, 103),
        title="Recall against noise",
    )
    return ax


def recall_views(result: Recall) -> dict[str, View]:
    replayed = ""
    if result.memory.dynamics == "automaton" and result.memory.automaton.at_random:
        replayed = " Random update is drawn afresh, so a result may differ from the table's."
    return {
        "steps": View(
            "Some cues on their way; grey is unknown." + replayed, partial(steps, result)
        ),
        "animation": View(
            "The same cues in motion.",
            partial(steps, result),
            animate=partial(write_animation, result),
        ),
        "overlap": View("1 is the pattern itself, and −1 its negative.", partial(overlap, result)),
        "noise": View(
            "The share of noisy cues that come back exactly.", partial(against_noise, result)
        ),
    }


def capacity_curves(result: Capacity, ax: Axes) -> Axes:
    for k, name in enumerate(("overlap", "recalled", "stable")):
        ax.plot(result.loads, result.curves[name], "os^"[k] + "-", color=PALETTE[k], label=name)
    if result.exact_limit:
        ax.axvline(result.exact_limit, color=PALETTE[2], linestyle=":", label="theory: all stable")
    if result.rule == "hebb":
        ax.axvline(critical_load(), color=INK, linestyle="--", label="theory: infinite size")
    ax.set(
        xlabel="load (patterns per neuron)",
        ylabel="share",
        title=f"Capacity of the {result.rule} rule",
    )
    style.legend(ax)
    return ax


def bit_errors(result: Capacity, ax: Axes) -> Axes:
    measured = result.curves["bit_error"]
    ax.semilogy(
        result.loads, np.where(measured > 0, measured, np.nan), "o", color=INK, label="measured"
    )
    if "bit_error_theory" in result.curves:
        ax.semilogy(
            result.loads, result.curves["bit_error_theory"], color=PALETTE[0], label="theory"
        )
    ax.set_ylim(bottom=measured[measured > 0].min() / 10)
    ax.set(
        xlabel="load (patterns per neuron)",
        ylabel="share of bits that flip in one step",
        title="Bit errors",
    )
    style.legend(ax)
    return ax


def capacity_views(result: Capacity) -> dict[str, View]:
    found = {
        "curves": View(
            "Recall starts from the stored patterns themselves.", partial(capacity_curves, result)
        )
    }
    if result.curves["bit_error"].any():
        found["bit_errors"] = View("Crosstalk between the patterns.", partial(bit_errors, result))
    return found


def spread(result: Solutions, ax: Axes) -> Axes:
    ax.hist(result.values[np.isfinite(result.values)].round(9), 25, color="0.5")
    if result.optimum is not None:
        ax.axvline(result.optimum, color=PALETTE[5], linestyle="--", label="optimum")
    ax.set(xlabel="value", ylabel="starts", title="Valid answers")
    style.legend(ax)
    return ax


def best_tour(result: Solutions, ax: Axes) -> Axes:
    assert isinstance(result.problem, Tour)
    order = result.problem.answer(result.bits[result.best or 0])
    points = result.problem.geography.points
    assert points is not None
    ax.plot(*points[[*order, order[0]], :2].T, "o-", color=PALETTE[0])
    ax.set(xlabel="x", ylabel="y", aspect="equal", title="The shortest tour found")
    return ax


def solution_views(result: Solutions) -> dict[str, View]:
    found = (
        {}
        if result.best is None
        else {"values": View("What the starts settled to.", partial(spread, result))}
    )
    points = result.problem.geography.points if isinstance(result.problem, Tour) else None
    if found and points is not None and points.shape[1] > 1:
        found["tour"] = View("The best start's answer.", partial(best_tour, result))
    return found
