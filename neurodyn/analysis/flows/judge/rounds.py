"""The schedule of a survey: how long each round is, how exact, and how hard it searches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, repeat

HORIZON = 10_000  # slowest time constants before a start is undecided


@dataclass(frozen=True)
class Effort:
    """How far a survey goes before it calls a start undecided. No verdict needs less evidence."""

    steps: int = 2_000_000  # in one round
    cycles: bool = True
    aperiodic: bool = True
    doublings: int = 5  # of a delay line
    from_rest: bool = False  # whether the starts have most likely arrived, and are examined first
    rounds: int | None = None  # at most
    stops_at_saddles: bool = True  # whether coming within error of one ends a start


THOROUGH = Effort()


@dataclass(frozen=True)
class Round:
    """Most starts end early at a stable point, so the first rounds are short and search little."""

    length: float  # in slowest time constants
    steps: int  # at most; a short first allowance finds an oscillation early, however fast it is
    rest: float  # a run that is slower than this has most likely arrived, and may stop
    point_failures: int  # of Newton's method, before the search for points ends
    cycle_steps: int  # recorded of each run that is screened for a return
    aperiodic: bool = False  # whether to try for tori and chaos, which is by far the dearest search
    finest: float = 1e-8  # the tolerance when no run may stop
    cycle_batches: int = 1  # of runs that are screened; each cycle that is found earns another
    cycle_failures: int = 3  # of shooting, before the search for cycles ends

    @property
    def tolerance(self) -> float:
        """Errors must stay far below the speed that counts as rest."""
        return self.rest / 2000 if self.rest else self.finest

    def as_last(self) -> "Round":
        """What this round leaves open is undecided, so it searches as hard as is bearable."""
        return replace(
            self, point_failures=2000, cycle_batches=16, cycle_failures=12, aperiodic=True
        )


# Lengths and steps grow geometrically, so a start costs at most a few times what it needs.
_EARLY = (
    Round(40, 2000, rest=1e-2, point_failures=8, cycle_steps=512),
    Round(100, 6000, rest=2e-5, point_failures=12, cycle_steps=1024),
    Round(250, 18_000, rest=2e-7, point_failures=16, cycle_steps=2048, aperiodic=True),
    Round(625, 54_000, rest=0.0, point_failures=20, cycle_steps=4096),
    Round(1562.5, 162_000, rest=0.0, point_failures=24, cycle_steps=8192, aperiodic=True),
    Round(3906.25, 486_000, rest=0.0, point_failures=28, cycle_steps=8192),
    Round(9765.625, 1_458_000, rest=0.0, point_failures=32, cycle_steps=8192, aperiodic=True),
)
# Only weak attractors need these, and near those the solver's errors pile up.
_LATE = Round(HORIZON, THOROUGH.steps, rest=0.0, point_failures=36, cycle_steps=8192, finest=1e-10)


def rounds() -> Iterator[Round]:
    return chain(_EARLY, repeat(_LATE))
