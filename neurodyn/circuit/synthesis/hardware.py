"""From a network to a circuit that can be built."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from neurodyn.analysis.simulate import simulate
from neurodyn.circuit.synthesis import preferred
from neurodyn.circuit.synthesis.behaviour import behaviour_of
from neurodyn.circuit.synthesis.board import Board
from neurodyn.circuit.synthesis.builder import synthesise
from neurodyn.circuit.synthesis.built import Built
from neurodyn.circuit.synthesis.comparison import Comparison, compare
from neurodyn.circuit.synthesis.design import Choices
from neurodyn.circuit.synthesis.makers import amplifier_of
from neurodyn.circuit.synthesis.resistors import Stock
from neurodyn.circuit.synthesis.trained import Unrolled, unrolled
from neurodyn.core import checks
from neurodyn.core.checks import Array, File, Quantity, Values
from neurodyn.core.errors import InputError
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS
from neurodyn.core.model import Model
from neurodyn.core.results import Deferred
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.starts import default_end, start_of
from neurodyn.learning.training import Training, score_of
from neurodyn.networks.continuous import Continuous
from neurodyn.networks.limits import high_gain_network
from neurodyn.networks.network import Network, NetworkModel, network_of

MOST_NEURONS = 512
MOST_WEIGHTS = 100_000

_MOST_COMPARED = 128  # states of the circuit


@dataclass(frozen=True, eq=False)
class _Request:
    """What to build a model with. The `choices` have no units yet, as those depend on the model."""

    choices: Choices
    seconds: float | None
    volts: float | None
    gain: float | None
    start: Values
    until: float | None
    input: Values


def _series(key: str, name: object) -> str:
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


def _source(model: Model, request: _Request) -> tuple[Network, Values, Unrolled | None]:
    """The model's network of weights, its start, and the trained net that it stands for, if any."""
    source, start = network_of(model), request.start
    layered = None if source else unrolled(model)
    if layered:
        held = None if request.input is None else layered.net.checked(request.input)[0]
        source, start = layered.network(held), None
    elif request.input is not None:
        raise InputError("input", "is for a trained net; this model has inputs of its own.")
    if source is None:
        raise InputError(
            "", "Hardware is built from a network of weights, which this model is not."
        )
    if isinstance(source, Continuous) and (np.any(source.delay) or source.noise.any()):
        raise InputError(
            "",
            "Resistors and capacitors make no true delay or set noise; remove them from the model.",
        )
    if len(source.names) > MOST_NEURONS or (source.weights != 0).sum() > MOST_WEIGHTS:
        raise InputError(
            "", f"Hardware is limited to {MOST_NEURONS} neurons and {MOST_WEIGHTS:,} weights."
        )
    return source, model.network_start(start) if isinstance(model, NetworkModel) else start, layered


def _peaks(network: Continuous, start: Array, until: float) -> Array:
    """Each neuron's largest output, or 1. A run finds those that have no bound."""
    if network.form == "voltage" and all(
        NEURON_ACTIVATIONS[k].high <= 1 for k in network.activations
    ):
        return np.ones(len(start))
    outputs = network.outputs(simulate(network, start, until=until).all_states)
    return np.asarray(np.fmax(np.abs(outputs).max(axis=0), 1))


def _volts(request: _Request, network: Continuous, peaks: Array) -> float:
    """The volts in a model unit, which must keep every output within the amplifier's swing."""
    volts, swing, peak = request.volts, request.choices.swing, peaks.max()
    if volts is None and peak > 0.8 * swing:
        volts = float(f"{0.6 * swing / peak:.1g}")
    elif volts is None:
        by_rails = request.choices.amplifier and network.activation == "clip" and peak <= 1
        volts = swing if by_rails else 1.0
    if volts * peak > swing * (1 + 1e-9):
        raise InputError(
            "voltage_unit",
            f"= {volts:g} V takes {network.names[int(peaks.argmax())]} past the amplifier's swing "
            f"of {swing:g} V; use at most {swing / peak:.3g} V, or raise `supply`.",
        )
    return volts


def _build(model: Model, request: _Request) -> Built:
    source, start, layered = _source(model, request)
    if isinstance(source, Automaton):
        network, factors = high_gain_network(source, request.gain)
    elif request.gain is None:
        network, factors = source, np.ones(len(source.names))
    else:
        raise InputError("gain", "is for automata; this model has a gain of its own.")
    x = start_of(source.system(), start)
    until = request.until or default_end(network.system(), x)
    may_clip = request.choices.amplifier and not layered
    peaks = _peaks(network, x, until) if may_clip else np.ones(len(x))
    choices = replace(
        request.choices,
        seconds=request.seconds or (1.0 if model.system().time_unit == "s" else 1e-3),
        volts=_volts(request, network, peaks),
        peak=float(peaks.max()),
    )
    sourced = layered.net.n_inputs if layered else 0
    design = synthesise(network, choices, start=x, until=until, factors=factors, sourced=sourced)
    return Built(
        model,
        source,
        network,
        factors=factors,
        choices=choices,
        design=design,
        start=x,
        until=until,
        layered=layered,
    )


def _scores(training: Training, request: _Request) -> dict[str, float]:
    data = training.examples
    assert data.y is not None
    assert training.score is not None
    answers = [_build(fold.fit.net, request).predict(data.x[fold.held]) for fold in training.folds]
    score = score_of(data.y[training.held_out[0]], np.concatenate(answers), data.classify)
    return {"model_score": training.score, "score": score}


def _comparison(built: Built, samples: int, seed: int) -> Comparison | str:
    """Or the finding on why there is none."""
    if built.network.is_driven:
        return "Attractors are not compared, because the input changes with time."
    if built.flow.size > _MOST_COMPARED:
        return (
            f"Attractors are not compared above {_MOST_COMPARED} states; run basins on the circuit."
        )
    return compare(built.source, built.network, built.flow, samples, seed)


def hardware(
    model: Model,
    *,
    topology: str = "passive",
    time_unit: Quantity | None = None,
    voltage_unit: Quantity | None = None,
    series: str = "exact",
    capacitor_series: str | None = None,
    resistance: Values = None,
    levels: int | None = None,
    wire: Quantity = 0.0,
    amplifier: File = None,
    supply: Quantity = 15.0,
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
    op-amp's name, its part file or its maker's SPICE model, on ±`supply` volts; otherwise amplifiers are ideal.

    An automaton is built as its high-gain network, at `gain` if that is given. `start` and `until`
    go into the netlist, as does a trained net's `input`.
    `samples` starts compare automaton, equations and circuit; 0 skips that.

    >>> board = hardware(Continuous([[0, 1], [1, 0]], gain=2), series="E24")
    >>> board.realised_weights.round(6).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    series = _series("series", series)
    if isinstance(supply, list | tuple):
        raise InputError(
            "supply",
            "is one value, for rails at plus and minus that; a single supply is not built.",
        )
    supply = checks.number("supply", supply, positive=True)
    usual_capacitors = series if series in ("exact", "E6", "E12") else "E24"
    request = _Request(
        Choices(
            topology=checks.choice("topology", topology, ("passive", "opamp")),
            stock=_stock(series, resistance, levels),
            capacitor_series=_series("capacitor_series", capacitor_series or usual_capacitors),
            wire=checks.number("wire", wire, least=0),
            amplifier=None if amplifier is None else amplifier_of(amplifier, supply),
            supply=supply,
        ),
        seconds=checks.optional_positive("time_unit", time_unit),
        volts=checks.optional_positive("voltage_unit", voltage_unit),
        gain=checks.optional_positive("gain", gain),
        start=start,
        until=checks.optional_positive("until", until),
        input=input,
    )
    samples, seed = checks.count("samples", samples, 0), checks.count("seed", seed, 0)
    built, comparison, scores = _build(model, request), None, None
    if samples and not built.layered:
        comparison = Deferred(partial(_comparison, built, samples, seed))
    if isinstance(model, Training) and model.folds:
        scores = Deferred(partial(_scores, model, request))
    return Board(built, Deferred(partial(behaviour_of, built)), comparison, scores)
