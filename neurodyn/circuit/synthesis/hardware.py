"""From a network to a circuit that can be built."""

from dataclasses import replace
from typing import Any

import numpy as np

from neurodyn.analysis.simulate import simulate
from neurodyn.circuit.opamps import opamp_of
from neurodyn.circuit.synthesis import preferred
from neurodyn.circuit.synthesis.board import Board
from neurodyn.circuit.synthesis.builder import Choices, synthesise
from neurodyn.circuit.synthesis.resistors import Stock
from neurodyn.core import checks
from neurodyn.core.activations import NEURON_ACTIVATIONS
from neurodyn.core.automaton import Automaton
from neurodyn.core.checks import File, Values
from neurodyn.core.errors import InputError
from neurodyn.core.starts import default_end, start_of
from neurodyn.networks.continuous import Continuous
from neurodyn.networks.limits import high_gain_network

MOST_NEURONS = 512
MOST_WEIGHTS = 100_000


def _series(key: str, name: Any) -> str:
    name = name.upper().replace("EXACT", "exact") if isinstance(name, str) else name
    return checks.choice(key, name, ("exact", *preferred.SERIES))


def _stock(series: str, resistance: Values, levels: int | None) -> Stock:
    low, high = 0.0, np.inf
    if resistance is not None:
        ohms = checks.array("resistance", checks.quantity("resistance", resistance), positive=True)
        [(low, high)] = checks.bounds("resistance", ohms, 1).tolist()
    return Stock(
        series, low, high, None if levels is None else checks.count("levels", levels, 2, 2**16)
    )


def hardware(
    model: Any,
    *,
    topology: str = "passive",
    time_unit: Any = None,
    voltage_unit: Any = None,
    series: str = "exact",
    capacitor_series: str | None = None,
    resistance: Values = None,
    levels: int | None = None,
    wire: Any = 0.0,
    amplifier: File = None,
    supply: Any = 15.0,
    gain: float | None = None,
    start: Values = None,
    until: float | None = None,
    input: Values = None,
    samples: int = 200,
    seed: int = 0,
) -> Board:
    """Build a network from resistors, capacitors and amplifiers.

    `topology` is "passive" (resistors meet at a capacitor) or "opamp" (an inverting summer). One
    model unit becomes `time_unit` (1 ms) and `voltage_unit` (1 V, or the op-amp's swing where its
    rails are the activation). Resistors come from `series` within the `resistance` range, or from
    `levels` equally spaced conductances, with `wire` ohms between the crossings. Capacitors come
    from `capacitor_series`, by default the same series but no finer than E24. `amplifier` is an
    op-amp's name or part file, on ±`supply` volts; otherwise amplifiers are ideal.

    An automaton is built as its high-gain network, at `gain` if that is given. `start` and `until`
    go into the netlist, as does a trained net's `input`.
    `samples` starts compare automaton, equations and circuit; 0 skips that.

    >>> board = hardware(Continuous([[0, 1], [1, 0]], gain=2), series="E24")
    >>> board.realised_weights.round(6).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    arguments = {key: value for key, value in locals().items() if key != "model"}
    source, layered = getattr(model, "network", model), None
    if not isinstance(source, Automaton | Continuous):
        from neurodyn.circuit.synthesis.trained import unrolled

        if layered := unrolled(model):
            source, start = (
                layered.network(None if input is None else layered.net.checked(input)[0]),
                None,
            )
    if input is not None and not layered:
        raise InputError("input", "is for a trained net; this model has inputs of its own.")
    if not isinstance(source, Automaton | Continuous):
        raise InputError(
            "", "Hardware is built from a network of weights, which this model is not."
        )
    if getattr(source, "delay", 0) or np.any(getattr(source, "noise", 0)):
        raise InputError(
            "",
            "Resistors and capacitors make no true delay or set noise; remove them from the model.",
        )
    if start is not None and hasattr(model, "lows") and isinstance(source, Automaton):
        start = model.signs(start_of(model.system(), start))  # a memory is built bipolar
    n = len(source.names)
    if n > MOST_NEURONS or (source.weights != 0).sum() > MOST_WEIGHTS:
        raise InputError(
            "", f"Hardware is limited to {MOST_NEURONS} neurons and {MOST_WEIGHTS:,} weights."
        )
    network, factors = source, np.ones(n)
    if isinstance(source, Automaton):
        network, factors = high_gain_network(
            source, None if gain is None else checks.number("gain", gain, positive=True)
        )
    elif gain is not None:
        raise InputError("gain", "is for automata; this model has a gain of its own.")
    assert isinstance(network, Continuous)

    series = _series("series", series)
    part = None if amplifier is None else opamp_of(amplifier)
    if isinstance(supply, list | tuple):
        raise InputError(
            "supply",
            "is one value, for rails at plus and minus that; a single supply is not built.",
        )
    supply = checks.number("supply", supply, positive=True)
    x = start_of(source.system(), start)
    end = (
        default_end(network.system(), x)
        if until is None
        else checks.number("until", until, positive=True)
    )
    peaks, swing = np.ones(n), min(map(abs, part.swing(supply))) if part else np.inf
    if (
        part
        and not layered
        and (
            network.form == "rate"
            or any(NEURON_ACTIVATIONS[k].high > 1 for k in network.activations)
        )
    ):
        peaks = np.fmax(
            np.abs(network.outputs(simulate(network, x, until=end).all_states)).max(axis=0), 1
        )
    if voltage_unit is None and peaks.max() > 0.8 * swing:
        voltage_unit = float(f"{0.6 * swing / peaks.max():.1g}")
    elif voltage_unit is None and peaks.max() > 1:
        voltage_unit = 1.0
    elif voltage_unit is None:
        voltage_unit = swing if part and network.activation == "clip" else 1.0
    if time_unit is None:
        time_unit = 1.0 if getattr(model.system(), "time_unit", "") == "s" else 1e-3
    usual_capacitors = series if series in ("exact", "E6", "E12") else "E24"
    choices = Choices(
        checks.choice("topology", topology, ("passive", "opamp")),
        checks.number("time_unit", time_unit, positive=True),
        checks.number("voltage_unit", voltage_unit, positive=True),
        _stock(series, resistance, levels),
        _series("capacitor_series", capacitor_series or usual_capacitors),
        checks.number("wire", wire, least=0),
        part,
        supply,
    )
    if choices.volts * peaks.max() > swing * (1 + 1e-9):
        raise InputError(
            "voltage_unit",
            f"= {choices.volts:g} V takes {network.names[int(peaks.argmax())]} past the "
            f"amplifier's swing of {swing:g} V; "
            f"use at most {swing / peaks.max():.3g} V, or raise `supply`.",
        )
    choices = replace(choices, peak=float(peaks.max()))
    design = synthesise(network, choices, x, end, factors, layered.net.n_inputs if layered else 0)
    options = checks.count("samples", samples, 0), checks.count("seed", seed, 0)

    def score_folds() -> dict[str, float]:
        from neurodyn.learning.training import score_of

        data = model.examples
        built = [
            hardware(fold.fit.net, **arguments).predict(data.x[fold.held]) for fold in model.folds
        ]
        score = score_of(data.y[model.held_out[0]], np.concatenate(built), data.classify)
        return {"model_score": model.score, "score": score}

    return Board(
        model,
        source,
        network,
        factors,
        choices,
        design,
        x,
        end,
        *options,
        layered,
        score_folds if getattr(model, "folds", None) else None,
    )
