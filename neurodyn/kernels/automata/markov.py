"""A Gauss–Seidel sweep over an automaton's chain of single flips."""

from neurodyn.kernels.compiler import Array, kernel, widen


@kernel
def sweep(
    restless: Array, inside: Array, order: Array, forward: bool, right: Array, x: Array
) -> None:
    """Solve x = right + Qᵀx (forward) or right + Qx, using only flips that follow `order`.

    restless[s] has a bit for each neuron that would flip in state s. `right` is overwritten.
    """
    for state in order:
        exits, remaining = 0, widen(restless[state])
        while remaining:
            exits, remaining = exits + 1, remaining & (remaining - 1)
        total, remaining = 0.0, widen(restless[state])
        while remaining:
            bit = remaining & -remaining
            remaining ^= bit
            if not forward:
                total += x[state ^ bit]
            elif inside[state ^ bit]:
                right[state ^ bit] += right[state] / exits
        x[state] = right[state] + total / exits
