"""Trained networks as plain arrays that act on raw inputs, and as systems of the core."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from neurodyn.core import checks
from neurodyn.core.checks import Array, Matrix, Values
from neurodyn.core.errors import InputError
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.blocks import compact
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS, OPERATIONS
from neurodyn.core.model import Model
from neurodyn.core.signals import Constant
from neurodyn.core.systems.feedforward import Feedforward
from neurodyn.core.tables.labelled import by_name
from neurodyn.learning.coding import Coding

# Each radial function of s = ‖Q(x − t)‖² is the activation of offset + factor·s.
BASES = {
    "gaussian": ("exp", 0.0, -0.5),
    "multiquadric": ("sqrt", 1.0, 1.0),
    "inverse_multiquadric": ("rsqrt", 1.0, 1.0),
}
_BLOCK = 2**21  # numbers in one intermediate array


class NetModel(Model):
    """A model that holds a trained network, or may come to."""

    @property
    def net(self) -> "Net | None":
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Net(NetModel):
    """What every trained network knows besides its weights."""

    coding: Coding | None = None  # of a classifier
    input_names: tuple[str, ...] | None = None
    input_range: Array | None = None  # (low, high) rows, from the training data
    output_range: Array | None = None
    window: Array | None = None  # the input that follows the last training row, when fed back

    @property
    def net(self) -> "Net":
        return self

    @property
    def n_inputs(self) -> int:
        raise NotImplementedError

    def _outputs(self, x: Array) -> Array:
        raise NotImplementedError

    def hidden(self, inputs: Values) -> Array:
        """The inputs' images in the first hidden layer."""
        raise NotImplementedError

    def stages(self) -> list[tuple[Matrix, Array, str]]:
        """Each layer as (weights on the layer before, offsets, activation)."""
        raise NotImplementedError

    def checked(self, inputs: Values) -> Array:
        return checks.rows(
            "inputs", by_name("inputs", inputs, self.input_names or (), "columns"), self.n_inputs
        )

    def outputs(self, inputs: Values) -> Array:
        """The output neurons' values, a row for each input."""
        with np.errstate(over="ignore"):
            return self._outputs(self.checked(inputs))

    def predict(self, inputs: Values) -> Array:
        """Labels for a classifier, else the outputs."""
        outputs = self.outputs(inputs)
        return self.coding.decode(outputs) if self.coding else outputs

    def system(self) -> Feedforward:
        """z = D a + F u + d, with the layers in D and the last one read out."""
        weights, offsets, kinds = zip(*self.stages(), strict=True)
        sizes = [len(offset) for offset in offsets]
        m = sum(sizes)
        stacked = sparse.block_diag([sparse.csr_array(w) for w in weights], format="csr")
        stacked.resize((m, self.n_inputs + m))
        on_u, on_a = stacked[:, : self.n_inputs], stacked[:, self.n_inputs :]
        form = Form(
            Affine(np.concatenate(offsets), None, on_a if on_a.nnz else None, compact(on_u)),
            tuple(kind for kind, size in zip(kinds, sizes, strict=True) for _ in range(size)),
            Affine(np.zeros(0)),
            (Constant(0),) * self.n_inputs,
            Affine(
                np.zeros(sizes[-1]),
                on_a=sparse.eye_array(sizes[-1], m, k=m - sizes[-1], format="csr"),
            ),
        )
        return Feedforward(form)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Layered(Net):
    """Layer k gives f_k(gain·(weights[k]·x + biases[k])), with weights as [to][from]."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    activations: tuple[str, ...]
    gain: float = 1.0

    def __post_init__(self) -> None:
        weights = [checks.array(f"weights[{k}]", w) for k, w in enumerate(self.weights)]
        if not weights or not len(weights) == len(self.biases) == len(self.activations):
            raise InputError(
                "biases", f"needs one list for each of {len(weights)} layers of weights."
            )
        for k, w in enumerate(weights):
            if w.ndim != 2 or not w.size or (k and w.shape[1] != len(weights[k - 1])):
                width = f"{len(weights[k - 1])} values" if k else "a value for each input"
                raise InputError(
                    f"weights[{k}]",
                    f"needs a row of {width} for each neuron, got {checks.describe(w.shape)}.",
                )
        self._keep(
            weights=tuple(weights),
            biases=tuple(
                checks.vector(f"biases[{k}]", b, len(weights[k])) for k, b in enumerate(self.biases)
            ),
            activations=tuple(
                checks.choice("activation", a, NEURON_ACTIVATIONS) for a in self.activations
            ),
            gain=checks.number("gain", self.gain, positive=True),
        )

    def __repr__(self) -> str:
        return f"Layered({'-'.join(str(n) for n in [self.n_inputs, *map(len, self.biases)])})"

    @property
    def n_inputs(self) -> int:
        return int(self.weights[0].shape[1])

    def _through(self, x: Array, layers: int) -> Array:
        for w, b, kind in zip(self.weights[:layers], self.biases, self.activations, strict=False):
            net = x @ w.T + b
            if OPERATIONS[kind].jumps:  # a point on a decision surface belongs to neither side
                net[np.abs(net) <= 1e-12 * (np.abs(x) @ np.abs(w.T) + np.abs(b))] = 0.0
            x = OPERATIONS[kind].value(self.gain * net)
        return x

    def _outputs(self, x: Array) -> Array:
        return self._through(x, len(self.weights))

    def hidden(self, inputs: Values) -> Array:
        return self._through(self.checked(inputs), 1)

    def last_net(self, inputs: Values) -> Array:
        """The discriminants: what the last layer sums."""
        below = self._through(self.checked(inputs), len(self.weights) - 1)
        return np.asarray(below @ self.weights[-1].T + self.biases[-1])

    def predict(self, inputs: Values) -> Array:
        if self.coding and self.coding.by_maximum:  # saturated outputs would tie
            return self.coding.decode(self.last_net(inputs))
        return super().predict(inputs)

    def stages(self) -> list[tuple[Matrix, Array, str]]:
        layers = zip(self.weights, self.biases, self.activations, strict=True)
        return [(self.gain * w, self.gain * b, kind) for w, b, kind in layers]


def squared_distances(x: Array, centres: Array) -> Array:
    """By one matrix product, about the centres' mean so that offsets cost no accuracy."""
    middle = centres.mean(axis=0)
    x, centres = x - middle, centres - middle
    left = np.column_stack([x, np.sum(x * x, axis=1), np.ones(len(x))])
    right = np.column_stack([-2 * centres, np.ones(len(centres)), np.sum(centres**2, axis=1)])
    squares: Array = left @ right.T
    return np.maximum(squares, 0, out=squares)


def radial_values(basis: str, squares: Array) -> Array:
    """The radial function of each squared distance. `squares` is overwritten."""
    kind, offset, factor = BASES[basis]
    squares *= factor
    if kind == "exp":
        # Values below 1e-100 would slow every later product down with subnormal numbers.
        return np.exp(np.maximum(squares, -230, out=squares), out=squares)
    return OPERATIONS[kind].value(squares + offset)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Radial(Net):
    """F(x) = biases + weights·φ(‖Q_k (x − centres[k])‖²), where Q_k = shapes[k] / scale.

    shapes[k] is a number (1/width), a diagonal or a full matrix; `scale` is each input's unit.
    """

    centres: Array
    shapes: Array
    scale: Array
    weights: Array
    biases: Array
    basis: str = "gaussian"

    def __post_init__(self) -> None:
        self._keep(
            **{
                k: checks.array(k, getattr(self, k))
                for k in ("centres", "shapes", "weights", "biases")
            }
        )
        self._keep(scale=checks.array("scale", self.scale, positive=True))
        checks.choice("basis", self.basis, BASES)
        k, d = self.centres.shape if self.centres.ndim == 2 else (0, 0)
        fitting = self.shapes.shape in ((k,), (k, d), (k, d, d)) and self.scale.shape == (d,)
        if not (
            k and fitting and self.biases.ndim == 1 and self.weights.shape == (len(self.biases), k)
        ):
            raise InputError("centres", "do not match the shapes, scale and weights in size.")

    def __repr__(self) -> str:
        return f"Radial({self.n_inputs} inputs, {len(self.centres)} {self.basis} units)"

    @property
    def n_inputs(self) -> int:
        return int(self.centres.shape[1])

    @property
    def metrics(self) -> Array:
        """Each unit's full Q, on the raw inputs."""
        if self.shapes.ndim == 3:
            return np.asarray(self.shapes / self.scale)
        return np.asarray(
            self.shapes.reshape(len(self.shapes), 1, -1) * np.eye(self.n_inputs) / self.scale
        )

    def _hidden(self, x: Array) -> Array:
        if self.shapes.ndim == 1:
            middle = self.centres.mean(axis=0)
            squares = squared_distances(
                (x - middle) / self.scale, (self.centres - middle) / self.scale
            )
            squares *= self.shapes**2
        else:
            offsets = (x - self.centres[:, None]) / self.scale
            z = (
                offsets @ self.shapes.mT
                if self.shapes.ndim == 3
                else offsets * self.shapes[:, None]
            )
            squares = np.einsum("kni,kni->nk", z, z)
        return radial_values(self.basis, squares)

    def blocks(self, count: int) -> list[slice]:
        """Rows to take at a time, so that memory does not grow with the data."""
        size = max(
            1, _BLOCK // (len(self.centres) * (1 if self.shapes.ndim == 1 else self.n_inputs))
        )
        return [slice(first, first + size) for first in range(0, count, size)]

    def hidden(self, inputs: Values) -> Array:
        x = self.checked(inputs)
        return np.concatenate([self._hidden(x[block]) for block in self.blocks(len(x))])

    def _outputs(self, x: Array) -> Array:
        sums = [self._hidden(x[block]) @ self.weights.T for block in self.blocks(len(x))]
        return np.asarray(np.concatenate(sums) + self.biases)

    def stages(self) -> list[tuple[Matrix, Array, str]]:
        (count, d), (kind, offset, factor), q = self.centres.shape, BASES[self.basis], self.metrics
        return [
            (q.reshape(-1, d), -np.einsum("kij,kj->ki", q, self.centres).ravel(), "square"),
            (
                sparse.kron(sparse.eye_array(count), np.full((1, d), factor)),
                np.full(count, offset),
                kind,
            ),
            (self.weights, self.biases, "linear"),
        ]


def net_within(model: Model) -> Net | None:
    """The network inside a fitted estimator, a training result, or a model with given weights."""
    return model.net if isinstance(model, NetModel) else None


def net_of(model: Model) -> Net:
    if (net := net_within(model)) is None:
        raise InputError(
            "", "This needs a trained network; fit it or add [train], or give its weights."
        )
    return net
