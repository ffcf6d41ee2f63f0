"""Steps through the kinks of relu and clip, such as an amplifier's rails.

A method's error estimate assumes a smooth rule, and can miss a kink a hundredfold. So each such
unit is compared with the straight piece on which it began. The miss counts as error, and the next
step is aimed at the kink. An implicit step also keeps to those pieces throughout, since a stage
that fell across a kink would meet a stiffness that the step's Jacobian knows nothing of.
"""

from typing import NamedTuple

from neurodyn.kernels.activations import CLIP, RELU, activate, slope
from neurodyn.kernels.compiler import Array, inline, part
from neurodyn.kernels.equations import Equations, apply_rows, dense_product, finish_row
from neurodyn.kernels.simd import Lanes, entry, if_less, load, magnitude, spread, store

FAR = 1e30  # steps to a kink that is not ahead


class Pieces(NamedTuple):
    """A row for each unit. Those without kinks use only `slopes` and `last`."""

    slopes: Array  # where the step began
    intercepts: Array
    first: Array  # z where the step began
    last: Array  # z at the latest stage
    missed: Array  # the largest f(z) less its straight piece


@part
def units_on_pieces(
    system: Equations, pieces: Pieces, v: Array, begins: bool, counts: Lanes
) -> None:
    """Write the units' outputs to v. A miss is noted in the lanes where `counts` is 1."""
    drive, n = system.drive, len(system.rate.offset)
    if drive.dense.shape[1]:
        dense_product(drive, v, v, n)
    for k in range(len(system.codes)):
        z, code = finish_row(drive, k, v, v, n) + entry(drive.offset, k), system.codes[k]
        a = activate(code, z)
        if begins:
            store(pieces.slopes, k, slope(code, z, a))
        if code in (RELU, CLIP) and begins:
            store(pieces.intercepts, k, a - load(pieces.slopes, k) * z)
            store(pieces.first, k, z)
            store(pieces.missed, k, 0.0)
        elif code in (RELU, CLIP):
            straight = load(pieces.intercepts, k) + load(pieces.slopes, k) * z
            miss, worst, a = counts * (a - straight), load(pieces.missed, k), straight
            store(pieces.missed, k, if_less(magnitude(worst), magnitude(miss), miss, worst))
        store(pieces.last, k, z)
        store(v, n + k, a)


@inline
def _reach(way: Lanes, moved: Lanes, nearest: Lanes) -> Lanes:
    steps = way / moved
    return if_less(steps, 0.0, nearest, if_less(steps, nearest, steps, nearest))


@part
def steps_to_a_kink(system: Equations, pieces: Pieces) -> tuple[Lanes, Lanes]:
    """How many such steps from its start would reach one, and the sum of the misses."""
    nearest, misses = spread(FAR), spread(0.0)
    for k in range(len(system.codes)):
        if system.codes[k] in (RELU, CLIP):
            z, edge = load(pieces.first, k), 1.0 if system.codes[k] == CLIP else 0.0
            moved = load(pieces.last, k) - z
            nearest = _reach(edge - z, moved, _reach(-edge - z, moved, nearest))
            misses += magnitude(load(pieces.missed, k))
    return nearest, misses


@part
def missed_rates(system: Equations, pieces: Pieces, v: Array, out: Array, at: int) -> None:
    """Write what the misses would add to x' to out[at:]. Overwrites v."""
    n = len(system.rate.offset)
    for i in range(len(v)):
        store(v, i, 0.0)
    for k in range(len(system.codes)):
        # A difference, since a miss may push a later unit off a piece on which its slope is zero.
        z, code = load(pieces.last, k), system.codes[k]
        passed_on = activate(code, z + finish_row(system.drive, k, v, v, n)) - activate(code, z)
        store(v, n + k, passed_on + load(pieces.missed, k))
    apply_rows(system.rate, v, out, at, False)
