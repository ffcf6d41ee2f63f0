"""Learners as the models of a scenario: trained by `train`, and wired as maps or flows."""

from dataclasses import dataclass

from neurodyn.core import checks
from neurodyn.core.checks import File, Values
from neurodyn.core.errors import InputError
from neurodyn.core.model import System
from neurodyn.learning import dynamics
from neurodyn.learning.learners.discriminants import Centroids
from neurodyn.learning.learners.layer import SingleLayer
from neurodyn.learning.learners.learner import Learner
from neurodyn.learning.learners.multilayer import Multilayer
from neurodyn.learning.learners.radial import HyperBasis, RadialBasis
from neurodyn.learning.nets import Net, NetModel, net_of
from neurodyn.learning.storage import load


@dataclass(eq=False, repr=False, kw_only=True)
class Wiring(NetModel):
    """`feedback` = "delay" makes the net a map; `lag` makes it a flow that is driven by `input`."""

    feedback: str | None = None
    lag: Values = None
    input: Values = None

    def __post_init__(self) -> None:
        if self.feedback is not None:
            checks.choice("feedback", self.feedback, ["delay"])
            if self.lag is not None:
                raise InputError("lag", "and feedback are two ways to wire the net; keep one.")

    def __repr__(self) -> str:
        return type(self).__name__

    @property
    def net(self) -> Net | None:
        """The network before any training, if its weights were given."""
        return self.given_net() if isinstance(self, Learner) else None

    def wired(self, net: Net) -> System:
        if self.feedback:
            return dynamics.feedback(net)
        return net.system() if self.lag is None else dynamics.lagged(net, self.input, self.lag)

    def system(self) -> System:
        return self.wired(net_of(self))


@dataclass(eq=False, repr=False, kw_only=True)
class Layer(Wiring, SingleLayer):
    __doc__ = SingleLayer.__doc__


@dataclass(eq=False, repr=False, kw_only=True)
class MLP(Wiring, Multilayer):
    __doc__ = Multilayer.__doc__


@dataclass(eq=False, repr=False, kw_only=True)
class RBF(Wiring, RadialBasis):
    __doc__ = RadialBasis.__doc__


@dataclass(eq=False, repr=False, kw_only=True)
class HyperRBF(Wiring, HyperBasis):
    __doc__ = HyperBasis.__doc__


@dataclass(eq=False, repr=False, kw_only=True)
class NearestMean(Wiring, Centroids):
    __doc__ = Centroids.__doc__


@dataclass(eq=False, repr=False, kw_only=True)
class Saved(Wiring):
    """A network that `save`, or an earlier run, wrote to `file`."""

    file: File

    def __post_init__(self) -> None:
        super().__post_init__()
        self._net = load(self.file)

    @property
    def net(self) -> Net:
        return self._net
