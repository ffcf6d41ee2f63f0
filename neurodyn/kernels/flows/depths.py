"""Follow states that keep their sign through any smallness.

Far below the others' rounding, such states act only in proportion to themselves or through their
ratios. So the rule is shown larger ones, and each one's depth is the log of how much it was lifted.
"""

import math

from neurodyn.kernels.compiler import Array, inline, kernel, part
from neurodyn.kernels.flows.steppers import SINKS, SIZE, Work
from neurodyn.kernels.simd import LANES, if_less, lane_sum, load, magnitude, spread

_LEAST = 1e-280  # the numbers from here down to its half are codes for all smaller states
_SMALL = 1e-60  # of its size, below which a state may be lifted or lift others
_TOP, _BOTTOM = math.log(1e-80), math.log(1e-200)  # of the levels to which states are lifted
_GAP = math.log(1e20)  # between levels, beyond which the lower state does not act on the higher
_DRIFT = 1e4  # by which a small state changes before all are lifted anew


@kernel
def level_of(x: float) -> float:
    """log |x|, or what the code x stands for."""
    share = 2 * abs(x) / _LEAST - 1
    return math.log(_LEAST) + 1 - 1 / share if 0 < share < 1 else math.log(abs(x))


@kernel
def value_at(level: float) -> float:
    below = math.log(_LEAST) - level
    return math.exp(level) if below <= 0 else _LEAST / 2 * (1 + 1 / (1 + min(below, 1e12)))


@kernel
def lift(levels: Array, lifted: Array) -> None:
    """Raise logs of shares of a size. Their order is kept, and so is every gap that matters."""
    for i in range(len(levels)):
        lifted[i] = levels[i]
    above = raised = _TOP + _GAP
    while True:
        level = -math.inf
        for i in range(len(levels)):
            level = max(level, levels[i]) if levels[i] < above else level
        if level == -math.inf:
            return
        above, raised = level, max(raised - min(above - level, _GAP), _BOTTOM)
        for i in range(len(levels)):
            lifted[i] = raised if levels[i] == level else lifted[i]


@inline
def _small(work: Work, i: int) -> float:
    """Below this, state i may be lifted."""
    floor: float = work.measures[i, SINKS]
    small: float = (_SMALL if 0 < floor < _SMALL else 1e3 * floor) * work.measures[i, SIZE]
    return small


@part
def _lift_lane(work: Work, x: Array, depths: Array, lane: int) -> None:
    """`depths` has n rows of depths, and then n each of the least and most that a state may become."""
    n, own, any_deep = len(work.x), work.measures, False
    levels, lifted = work.levels[0], work.levels[1]
    for i in range(n):
        levels[i] = -math.inf
        if abs(x[i, lane]) >= _small(work, i):
            depths[i, lane] = 0.0  # if it was lifted, something has fed it
        elif own[i, SINKS] < _SMALL:
            levels[i] = level_of(x[i, lane]) - math.log(own[i, SIZE]) - depths[i, lane]
            any_deep = True
    if any_deep:
        lift(levels, lifted)
    for i in range(n):
        least, most, drift = _small(work, i), math.inf, _DRIFT
        if own[i, SINKS] > _SMALL and 0 < abs(x[i, lane]) < least:  # just clear of its rounding
            levels[i] = level_of(x[i, lane]) - math.log(own[i, SIZE]) - depths[i, lane]
            lifted[i], drift = max(levels[i], math.log(own[i, SINKS])), 2.0
        if levels[i] > -math.inf:
            depths[i, lane] = max(lifted[i] - levels[i], 0.0)
            x[i, lane] = math.copysign(own[i, SIZE] * math.exp(lifted[i]), x[i, lane])
        if abs(x[i, lane]) < least:
            least, most = abs(x[i, lane]) / drift, abs(x[i, lane]) * drift
        depths[n + i, lane], depths[2 * n + i, lane] = least, most


@inline
def lift_start(work: Work, x: Array, depths: Array, lane: int) -> None:
    """For a lane of x that has just been given true states."""
    if len(depths):
        for i in range(len(work.x)):
            depths[i, lane] = 0.0
        _lift_lane(work, x, depths, lane)


@part
def _lift_moved(work: Work) -> None:
    """The first stage is in proportion to the state."""
    n, depths = len(work.x), work.depths
    for lane in range(LANES):
        moved = False
        for i in range(n):
            x = work.v[i, lane] = work.x[i, lane]
            moved |= abs(x) < depths[n + i, lane] or abs(x) > depths[2 * n + i, lane]
        if moved:
            _lift_lane(work, work.x, depths, lane)
            for i in range(n):
                if work.v[i, lane] != 0:
                    work.stages[i, lane] *= work.x[i, lane] / work.v[i, lane]


@inline
def keep_lifted(work: Work) -> None:
    """After a step."""
    n, moved = len(work.depths) // 3, spread(0.0)
    for i in range(n):
        x = magnitude(load(work.x, i))
        moved = if_less(x, load(work.depths, n + i), 1.0, moved)
        moved = if_less(load(work.depths, 2 * n + i), x, 1.0, moved)
    if n and lane_sum(moved):
        _lift_moved(work)


@inline
def depth_of(work: Work, i: int, lane: int) -> float:
    depth: float = work.depths[i, lane] if len(work.depths) else 0.0
    return depth


@kernel
def lowered(x: float, depth: float) -> float:
    return math.copysign(value_at(level_of(x) - depth), x) if depth and x else x


@inline
def true_state(work: Work, i: int, lane: int) -> float:
    return lowered(work.x[i, lane], depth_of(work, i, lane))


@inline
def lifted_past(work: Work, i: int, lane: int, x: float, depth: float) -> float:
    """A past value of state i, which had that depth, as lifted as the state is now."""
    now = depth_of(work, i, lane)
    if now == depth:
        return x
    most = max(math.log(_small(work, i) / 100), level_of(x) - depth)
    return math.copysign(math.exp(min(level_of(x) - depth + now, most)), x)
