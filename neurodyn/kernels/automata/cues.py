"""Single passes over a table of cues."""

from neurodyn.kernels.bits import count_bits
from neurodyn.kernels.compiler import Array, kernel


@kernel
def take_signs(values: Array, out: Array) -> bool:
    """Write each value's sign, and say whether all were −1, 0 or 1 already."""
    others = 0
    for i in range(len(values)):
        out[i] = sign = (values[i] > 0) - (values[i] < 0)
        others |= values[i] != sign
    return others == 0


@kernel
def nearest(cues: Array, known: Array, patterns: Array, wrong: Array, out: Array) -> None:
    """For each row of words, the first column of `patterns` that differs in the fewest known bits."""
    for row in range(len(cues)):
        for k in range(len(wrong)):
            wrong[k] = k
        for word in range(len(patterns)):
            cue, mask = cues[row, word], known[row, word]
            for k in range(len(wrong)):
                wrong[k] += count_bits((cue ^ patterns[word, k]) & mask) << 32
        least = wrong[0]
        for k in range(len(wrong)):
            least = min(least, wrong[k])
        out[row] = least % 2**32
