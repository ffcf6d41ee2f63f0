from .analysis.attractors import Attractor as Attractor
from .analysis.attractors import Basins as Basins
from .analysis.attractors import Outcome as Outcome
from .analysis.basins import basins as basins
from .analysis.truth_table import truth_table as truth_table
from .core.automaton import Automaton as Automaton
from .core.errors import InputError as InputError
from .core.errors import SolverError as SolverError
from .core.signals import Constant as Constant
from .core.signals import DampedSine as DampedSine
from .core.signals import PiecewiseLinear as PiecewiseLinear
from .core.signals import Pulse as Pulse
from .core.signals import Sampled as Sampled
from .core.signals import Sine as Sine
from .core.signals import Step as Step
from .core.simulate import simulate as simulate
from .core.systems import Flow as Flow
from .core.systems import Map as Map
from .core.systems import stepped as stepped
from .core.trajectory import Trajectory as Trajectory
from .files.tables import read_table as read_table
from .files.tables import read_weights as read_weights
from .networks.continuous import Continuous as Continuous
from .scenario.runner import run as run

__version__: str
