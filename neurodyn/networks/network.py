"""Models that stand for a network of weights, from which hardware can be built."""

from typing import TypeAlias

from neurodyn.core.checks import Values
from neurodyn.core.model import Model
from neurodyn.core.systems.automaton import Automaton
from neurodyn.networks.continuous import Continuous

Network: TypeAlias = Automaton | Continuous


class NetworkModel(Model):
    @property
    def network(self) -> Network:
        raise NotImplementedError

    def network_start(self, start: Values) -> Values:
        """A start of this model, as one of its network."""
        return start


def network_of(model: Model) -> Network | None:
    if isinstance(model, NetworkModel):
        return model.network
    return model if isinstance(model, Network) else None
