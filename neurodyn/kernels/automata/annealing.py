"""Glauber dynamics under a falling temperature."""

from neurodyn.kernels.compiler import Array, kernel


@kernel
def sweep(weights: Array, bits: Array, fields: Array, noise: Array) -> None:
    """For each run and each row of its noise, every neuron in turn goes on if its field beats it.

    Logistic noise times the temperature gives Glauber's probabilities. `weights` is symmetric.
    """
    for run in range(len(bits)):
        field = fields[run]
        for row in range(noise.shape[1]):
            for i in range(len(field)):
                change = (field[i] > noise[run, row, i]) - bits[run, i]
                if change:
                    bits[run, i] += change
                    for j in range(len(field)):
                        field[j] += change * weights[i, j]
