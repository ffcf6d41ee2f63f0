"""Keep a step from passing over what the units do.

A method's error estimate assumes a rule that is smooth on the scale of the step. A saturated unit
gives it no warning, so each step is also judged by the path of every unit's drive z. That path is
taken as z₀ + θΔ + θ(1 − θ)·b for θ from 0 to 1, with the bulge b between its values at the two
ends. So a drive that reaches a bend and comes back is seen too.

A smooth unit's drive may only move in proportion to its distance from the bend, which makes the
stages sample the bend. A unit with kinks or a jump is compared with the straight piece on which it
began. The miss counts as error, and the next step is aimed at the kink. An implicit step also keeps
to those pieces throughout, since a stage that fell across a kink would meet a stiffness that the
step's Jacobian knows nothing of.
"""

from neurodyn.kernels.activations import (
    ABS,
    CLIP,
    COS,
    PIECEWISE,
    SIN,
    UNBENT,
    larger,
    piecewise,
    piecewise_slope,
    smaller,
)
from neurodyn.kernels.compiler import Array, inline, part
from neurodyn.kernels.flows.form import (
    PackedAffine,
    PackedForm,
    dense_product,
    finish_row,
    store_slopes,
)
from neurodyn.kernels.operations import operate
from neurodyn.kernels.simd import (
    Lanes,
    entry,
    if_less,
    lane_sum,
    load,
    magnitude,
    spread,
    store,
)

FAR = 1e30  # steps to a kink that is not ahead


@inline
def _on_piece(code: int, first: Lanes, z: Lanes) -> Lanes:
    """The straight piece through `first`, continued to z."""
    a, steepness = piecewise(code, first), piecewise_slope(code, first)
    return (a - steepness * first) + steepness * z


@part
def units_on_pieces(system: PackedForm, v: Array, drives: Array, slopes: Array, stage: int) -> None:
    """Write an implicit stage's drives, and its outputs to v. Stage 0 sets pieces and `slopes`."""
    drive, n, m = system.drive, len(system.rate.offset), len(system.codes)
    if len(drive.dense):
        dense_product(drive, v, v, n)
    for k in range(m):
        z, code = finish_row(drive, k, v, v, n) + entry(drive.offset, k), system.codes[k]
        store(drives, stage * m + k, z)
        if code in PIECEWISE:
            store(v, n + k, _on_piece(code, load(drives, k), z))
        else:
            store(v, n + k, operate(code, z, load(v, system.partners[k])))
        if stage == 0:
            store_slopes(system, v, k, z, slopes)


@inline
def _overshoot(bulge: Lanes, moved: Lanes) -> Lanes:
    """How far a parabola with this bulge rises above its higher end."""
    excess = bulge - magnitude(moved)
    return if_less(0.0, excess, 0.25 * excess * excess / bulge, 0.0)


@inline
def _reach(way: Lanes, moved: Lanes, nearest: Lanes) -> Lanes:
    steps = way / moved
    return if_less(steps, 0.0, nearest, if_less(steps, nearest, steps, nearest))


@inline
def survey_drives(
    system: PackedForm, drives: Array, bulges: Array, trust: Lanes, kink_weight: float, v: Array
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Judge a step by its stages' drives, and write each unit's miss to v[n:].

    `bulges` holds the weights that give b at either end, which counts where `trust` is 1. A kink
    that the step ends beyond counts with `kink_weight`. Returns how far the smooth drives overdid
    what they may move, their move over what the next step should aim for, the number of such steps
    to the nearest kink, and the sum of the misses.
    """
    n, m, stages = len(system.rate.offset), len(system.codes), bulges.shape[1]
    excess = pace = misses = spread(0.0)
    nearest = spread(FAR)
    for k in range(m):
        code, miss = system.codes[k], spread(0.0)
        if code in UNBENT:
            store(v, n + k, miss)
            continue
        first, last = load(drives, k), load(drives, stages * m + k)
        early = late = spread(0.0)
        for stage in range(stages):
            change = load(drives, (stage + 1) * m + k) - first
            early += bulges[0, stage] * change
            late += bulges[1, stage] * change
        up, down = trust * larger(early, late), (0.0 - trust) * smaller(early, late)
        moved, low, high = last - first, smaller(first, last), larger(first, last)
        if code in PIECEWISE:
            low, high = low - _overshoot(down, moved), high + _overshoot(up, moved)
            at_end = magnitude(piecewise(code, last) - _on_piece(code, first, last))
            most = larger(
                magnitude(piecewise(code, low) - _on_piece(code, first, low)),
                magnitude(piecewise(code, high) - _on_piece(code, first, high)),
            )
            miss = larger(most - at_end, at_end * (kink_weight if code <= ABS else 1.0))
            edge = 1.0 if code == CLIP else 0.0
            nearest = _reach(edge - first, moved, _reach(-edge - first, moved, nearest))
            misses += miss
        elif code in (SIN, COS):  # the bends never end
            excess = larger(excess, (high - low) - 3.0)
            pace = larger(pace, 0.5 * (high - low))
        else:
            # A quarter of the excess bounds the overshoot, and takes no division.
            low -= 0.25 * larger(down - magnitude(moved), spread(0.0))
            high += 0.25 * larger(up - magnitude(moved), spread(0.0))
            distance = larger(larger(low, 0.0 - high), spread(0.0))
            excess = larger(excess, (high - low) - 2.0 * (2.0 + distance))
            stride = 2.5 + if_less(moved * last, 0.0, 0.6, 1.8) * magnitude(last)
            pace = larger(pace, (high - low) / stride)
        store(v, n + k, miss)
    return excess, pace, nearest, misses


@inline
def missed_by_row(rows: PackedAffine, i: int, v: Array, n: int) -> Lanes:
    """The most that the misses in v[n:] add to row i. With signs, a window's two would cancel."""
    total = spread(0.0)
    for j in range(max(n - rows.first, 0), rows.dense.shape[1] if i < len(rows.dense) else 0):
        total += abs(rows.dense[i, j]) * load(v, rows.first + j)
    for k in range(rows.pointers[i], rows.pointers[i + 1]):
        if rows.columns[k] >= n:
            total += magnitude(entry(rows.values, k)) * load(v, rows.columns[k])
    return total


@part
def pass_misses_on(system: PackedForm, drives: Array, last: int, outputs: Array, v: Array) -> None:
    """Add to each unit's miss in v[n:] what the misses of earlier units could make of it.

    `outputs` are the units' at the last stage.
    """
    n, m = len(system.rate.offset), len(system.codes)
    for k in range(m):
        partner = system.partners[k]
        doubt = missed_by_row(system.drive, k, v, n)
        other = load(v, partner) if partner >= n else spread(0.0)
        if lane_sum(doubt + other) != 0:
            # A difference, since a miss may push a unit off a piece on which its slope is zero.
            z, w = load(drives, last * m + k), load(outputs, max(partner - n, 0))
            most = spread(0.0)
            for side in range(-1, 2, 2):
                moved = operate(system.codes[k], z + side * doubt, w + side * other)
                most = larger(most, magnitude(moved - load(outputs, k)))
            store(v, n + k, load(v, n + k) + most)
