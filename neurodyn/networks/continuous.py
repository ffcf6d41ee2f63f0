"""Networks of graded neurons, each with a lag."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from neurodyn.core import checks
from neurodyn.core.checks import Array, Names, Values, Weights
from neurodyn.core.errors import InputError
from neurodyn.core.forms.affine import Affine, linear
from neurodyn.core.forms.blocks import Block, compact, picks, scale_rows, to_dense
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS
from neurodyn.core.forms.taps import Taps
from neurodyn.core.inputs import split_inputs
from neurodyn.core.model import Model
from neurodyn.core.systems.real import Flow
from neurodyn.core.tables.labelled import by_name, per_neuron
from neurodyn.core.tables.weights import is_graph, weights_and_names


def _delays(given: Values, names: Names) -> float | Array:
    """One number, or a matrix whose labels are matched to the neurons' names."""
    given = checks.quantity("delay", given)
    if not isinstance(given, list) and not getattr(given, "shape", ()) and not is_graph(given):
        return checks.number("delay", given, least=0)
    if (shape := weights_and_names("delay", given, ())[0].shape) != (len(names),) * 2:
        raise InputError(
            "delay", f"is {checks.describe(shape)}; give one number, or one for each weight."
        )
    delays = to_dense(weights_and_names("delay", given, names)[0])
    if delays.min() < 0:
        raise InputError("delay", f"must not be negative, got {delays.min():g}; correct it.")
    return delays


@dataclass(frozen=True, eq=False, repr=False)
class Continuous(Model):
    """A Hopfield network, CTRNN or rate model, in one of two forms:

        voltage:  tau u' = −u + W f(gain (u + bias)) + input
        rate:     tau x' = −x + f(gain (W x + bias)) + input

    weights[i][j] runs from neuron j to neuron i. `activation`, `gain`, `bias`, `tau` and `input`
    are one value or one per neuron, and an input may be a signal such as `Pulse`.

    With `delay`, W acts on the state that long ago. It may be a matrix with a delay for each
    weight. `noise` adds white noise of that strength to the
    input, so that a lone neuron has the variance noise²/(2 tau).

    >>> latch = Continuous([[0, 1], [1, 0]], activation="tanh", gain=2)
    """

    weights: Weights
    activation: str | Sequence[str] = "tanh"
    gain: Values = 1.0
    bias: Values = 0.0
    input: Values = 0.0
    tau: Values = 1.0
    form: str = "voltage"
    names: Names = ()
    delay: Weights = 0.0
    noise: Values = 0.0

    def __post_init__(self) -> None:
        weights, names = weights_and_names("weights", self.weights, self.names)
        n = weights.shape[0]
        typed: Sequence[object] = [self.activation]
        if isinstance(self.activation, list | tuple) and len(self.activation) == n:
            typed = self.activation
        kinds = [checks.choice("activation", kind, NEURON_ACTIVATIONS) for kind in typed]
        self._keep(activation=kinds[0] if len(set(kinds)) == 1 else tuple(kinds))
        checks.choice("form", self.form, ("voltage", "rate"))
        constant, changing = split_inputs("input", by_name("input", self.input, names), n)
        self._keep(
            weights=weights,
            gain=per_neuron("gain", self.gain, names),
            bias=per_neuron("bias", self.bias, names),
            input=tuple(changing.get(i, constant[i]) for i in range(n)) if changing else constant,
            tau=per_neuron("tau", self.tau, names, positive=True),
            names=names,
            delay=_delays(self.delay, names),
            noise=per_neuron("noise", self.noise, names),
        )
        if self.noise.min() < 0:
            raise InputError(
                "noise", f"must not be negative, got {self.noise.min():g}; correct it."
            )

    def __repr__(self) -> str:
        return (
            f"Continuous({len(self.tau)} {'/'.join(sorted(set(self.activations)))} neurons, "
            f"{self.form} form)"
        )

    @property
    def activations(self) -> tuple[str, ...]:
        return (
            (self.activation,) * len(self.tau)
            if isinstance(self.activation, str)
            else tuple(self.activation)
        )

    @property
    def is_driven(self) -> bool:
        """Whether some input changes with time."""
        return isinstance(self.input, tuple)

    def _form(self, weights: Block, sources: Array | None = None) -> Form:
        """With `sources`, the weights act on further states that stand for those neurons' pasts."""
        n = len(self.tau)
        constant, changing = split_inputs("input", self.input, n)
        units = np.arange(n) if sources is None or self.form == "rate" else sources
        into: Block
        out_of: Block
        if self.form == "voltage":
            into, out_of = self.gain[units], weights
        else:
            into, out_of = scale_rows(weights, self.gain), np.ones(n)
        signals = {id(source): source for source in changing.values()}
        columns = {key: column for column, key in enumerate(signals)}
        places = (list(changing), [columns[id(source)] for source in changing.values()])
        fan_out = None
        if changing:
            fan_out = sparse.csr_array((np.ones(len(changing)), places), shape=(n, len(signals)))
            fan_out = compact(fan_out)
        drive, activations = Affine((self.gain * self.bias)[units], on_x=into), self.activations
        rate = Affine(constant, -np.ones(n), out_of, fan_out).scaled(1 / self.tau)
        return Form(drive, tuple(activations[i] for i in units), rate, tuple(signals.values()))

    def _taps(self) -> Taps | None:
        """One for each neuron and each delay with which others see it."""
        n, (targets, sources, weights) = len(self.tau), sparse.find(self.weights)
        pairs = np.column_stack([self.delay[targets, sources], sources])
        seen, which = np.unique(pairs, axis=0, return_inverse=True)
        delays, sources = seen[:, 0], seen[:, 1].astype(int)
        if not (count := int(np.count_nonzero(delays))):
            return None
        form = self._form(
            compact(sparse.csr_array((weights, (targets, which)), (n, len(seen)))), sources
        )
        # Those with no delay come first, and read the states themselves.
        read = linear(on_x=picks([*sources[:-count], *range(n, n + count)], n + count))
        rule = replace(form, drive=Affine(form.drive.offset)).with_states(Affine(np.zeros(count)))
        return Taps(
            replace(rule, drive=form.drive.substituted(x=read)), sources[-count:], delays[-count:]
        )

    def system(self) -> Flow:
        form = self._form(compact(self.weights))
        energy: Callable[[Array], Array] | None = None if self._why_no_energy() else self.energy
        noise = self.noise / self.tau if self.noise.any() else None
        if np.ndim(self.delay):
            return Flow(form, names=self.names, energy=energy, noise=noise).with_form(
                form, self._taps()
            )
        return Flow(
            form, names=self.names, energy=energy, delay=self.delay, noise=noise, takes_delay=True
        )

    def _why_no_energy(self) -> InputError | None:
        if abs(self.weights - self.weights.T).max() > 1e-12 * abs(self.weights).max():
            return InputError("weights", "are not symmetric, so there is no energy.")
        if not isinstance(self.activation, str):
            return InputError("activation", "differs between neurons, and the energy needs one.")
        if np.any(self.delay):
            return InputError("delay", "lets the energy rise, so there is none.")
        if np.any(self.gain <= 0):
            return InputError("gain", "is not above 0, so there is no energy.")
        if self.is_driven:
            return InputError("input", "changes with time, so there is no energy.")
        return None

    def outputs(self, states: Values) -> Array:
        """What each neuron sends to the others: f(gain (u + bias)), or x in rate form."""
        x = np.asarray(states, dtype=float)
        if self.form == "rate":
            return x
        return Form(Affine(self.bias), self.activations, Affine(self.bias)).values(
            self.gain * (x + self.bias)
        )

    def energy(self, states: Values, leak: Array | None = None) -> Array:
        """The function that no trajectory of a symmetric network raises.

            voltage:  −½ oᵀWo − (input + bias)ᵀo + Σ (1/gain) ∫₀^o f⁻¹,   o the outputs
            rate:     −½ xᵀWx − biasᵀx + Σ (1/gain) ∫₀^(x − input) f⁻¹

        In rate form it is NaN where x − input is outside the range of f. With `leak`, each neuron's
        terms are weighted by it, which serves weights that are symmetric once so multiplied.
        """
        if leak is None and (problem := self._why_no_energy()):
            raise problem
        activation = NEURON_ACTIVATIONS[self.activations[0]]
        assert activation.stored
        o = self.outputs(states)
        level, pull = (
            (o - self.input, self.bias) if self.form == "rate" else (o, self.input + self.bias)
        )
        inside = np.clip(level, activation.low, activation.high)
        stored = np.where(np.abs(level - inside) < 1e-9, activation.stored(inside), np.nan)
        terms = stored / self.gain - 0.5 * o * (self.weights @ o.T).T - pull * o
        return np.asarray(terms.sum(axis=-1) if leak is None else terms @ leak)
