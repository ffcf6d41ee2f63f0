"""A check: what is done to a trial circuit, what is read, and how good the reading is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.studies.tolerance.testbench import Testbench
from neurodyn.studies.tolerance.transient import Stimulus

STILL = 1e-3  # of the full swing: less movement than this is rest


LATE = np.array([0.8, 0.8317, 0.8791, 0.9173, 0.9719, 1])  # uneven, so that no period hides


@dataclass(frozen=True, eq=False)
class Check:
    """`margin` maps readings [time, node, trial] to a number per trial that is negative on failure.

    A check that `watches` is given instead, in the same shape, the distance from the last reading:
    at the first time, and then its largest between each time and the next. One that has a `figure` is
    given that of each trial's whole run.
    """

    name: str
    stimulus: Stimulus
    times: Array
    nodes: list[str]
    margin: Callable[[Array], Array]
    share: float | None = None  # of its requirement's checks that must pass, if not every one
    watches: bool = False
    drawn: "Callable[[Array], Check] | None" = None  # for trials by number, if each has its own
    figure: Callable[[Array, Array], float] | None = None  # of a trial's times and readings
    requirement: int = 0

    def of_trials(self, numbers: Array) -> "Check":
        return self.drawn(numbers) if self.drawn else self


class Requirement:
    """Something that a good circuit does."""

    def checks(self, bench: Testbench, seed: int) -> list[Check]:
        raise NotImplementedError
