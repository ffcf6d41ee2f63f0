"""Apply a trained network to new inputs."""

from dataclasses import dataclass

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.model import Model
from neurodyn.core.results import Columns, Result, Summary, Whole
from neurodyn.core.wording import counted, short_values
from neurodyn.learning.nets import Layered, Net, net_of


class NetHardware(Model):
    """Something built, which answers in the place of the trained network that it was built from."""

    @property
    def built_net(self) -> Net | None:
        """None if it was built from another kind of model."""
        raise NotImplementedError

    def predict(self, inputs: Values) -> Array:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Result):
    """`outputs` are labels for a classifier, with None for a point on a decision surface."""

    key = "predict"

    net: Net
    inputs: Array
    outputs: Array

    def findings(self) -> list[str]:
        return [f"The network was applied to {counted(len(self.inputs), 'input')}."]

    def table(self) -> list[list[str]]:
        shown = zip(self.inputs[:12], self.outputs, strict=False)
        return [
            ["input", "output"],
            *([short_values(x), str(y) if self.net.coding else short_values(y)] for x, y in shown),
        ]

    def summary(self) -> Summary:
        return {
            "outputs": self.outputs if len(self.outputs) > 100 else Whole(self.outputs.tolist())
        }

    def data(self) -> dict[str, Columns]:
        names = self.net.input_names or checks.names("", None, self.net.n_inputs)
        outputs = self.outputs.reshape(len(self.inputs), -1).T
        return {
            "table": [
                *zip(names, self.inputs.T, strict=True),
                *((f"y{i}", y) for i, y in enumerate(outputs, 1)),
            ]
        }


def predict(model: Model, inputs: Values) -> Prediction:
    """Apply a trained network, or one whose weights were given, to each row of `inputs`."""
    if isinstance(model, NetHardware) and (built := model.built_net):
        return Prediction(built, built.checked(inputs), model.predict(inputs))
    net = net_of(model)
    x = net.checked(inputs)
    outputs = net.predict(x)
    if net.coding and isinstance(net, Layered) and len(net.weights) == 1:
        sums = net.last_net(x)
        gaps = (
            np.abs(sums).min(axis=1)
            if net.coding.distributed
            else np.diff(np.sort(sums)[:, -2:])[:, 0]
        )
        size = (np.abs(x) @ np.abs(net.weights[0].T) + np.abs(net.biases[0])).max(axis=1)
        outputs = np.where(gaps <= 1e-12 * size, np.array(None), outputs.astype(object))
    return Prediction(net, x, outputs)
