"""Recall beside batched NumPy, backpropagation beside scikit-learn, and interpolation beside SciPy."""

import warnings
from functools import partial

import numpy as np
from scipy.interpolate import RBFInterpolator
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import neurodyn as nd
from benchmarks.harness import race


def recall() -> None:
    rng = np.random.default_rng(0)
    patterns = rng.choice([-1, 1], (100, 1000))
    wanted = np.repeat(patterns, 10, axis=0)
    cues = wanted * np.where(rng.random(wanted.shape) < 0.2, -1, 1)
    memory = nd.Memory(patterns, rule="hebb", update="sequential")
    weights = np.rint(1000 * memory.weights).astype(np.float32)

    def batched() -> np.ndarray:
        """The same sweeps, in single precision, dropping the cues that have settled."""
        states, active = cues.astype(np.float32), np.arange(len(cues))
        while len(active):
            block = np.ascontiguousarray(states[active].T)
            for i, row in enumerate(weights):
                np.copysign(1, row @ block + 0.5 * block[i], out=block[i])
            moved = np.any(states[active] != block.T, axis=1)
            states[active], active = block.T, active[moved]
        return states

    def compare(ours: np.ndarray, theirs: np.ndarray) -> str:
        assert np.array_equal(ours, theirs)
        return "1,000 end states equal"

    job = "Recall, 1,000 neurons, 100 patterns, 1,000 cues"
    race(job, lambda: nd.recall(memory, cues).states, "NumPy", batched, compare, 30)


def backpropagation(epochs: int, rounds: int) -> None:
    x, y = load_digits(return_X_y=True)
    x = x / 16
    ours = nd.MLPClassifier(hidden=32, method="incremental", rate=0.01, momentum=0.5, epochs=epochs)
    theirs = MLPClassifier(
        32,
        "tanh",
        solver="sgd",
        batch_size=1,
        learning_rate_init=0.01,
        momentum=0.5,
        nesterovs_momentum=False,
        alpha=0,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=0,
    )

    def compare(first: nd.MLPClassifier, second: MLPClassifier) -> str:
        assert len(first.fit_.errors) == second.n_iter_ == epochs
        assert min(first.score(x, y), second.score(x, y)) > 0.97
        return f"training accuracy {first.score(x, y):.3f} and {second.score(x, y):.3f}"

    with warnings.catch_warnings(action="ignore"):
        job = f"Per-pattern backpropagation, digits, 32 hidden, {epochs} epochs"
        race(
            job,
            partial(ours.fit, x, y),
            "scikit-learn",
            partial(theirs.fit, x, y),
            compare,
            200,
            rounds,
        )


def interpolation() -> None:
    x, probes = np.random.default_rng(0).random((2, 5000, 3))
    y, epsilon = np.sin(4 * x).prod(axis=1), 12.0
    ours = nd.RBFRegressor(centres="all", width=1 / (epsilon * np.sqrt(2)), ridge=0, fit_bias=False)

    def compare(mine: np.ndarray, theirs: np.ndarray) -> str:
        gap = np.abs(mine - theirs).max()
        assert gap < 1e-6
        return f"within {gap:.0e}"

    race(
        "Exact RBF interpolation, 5,000 points, fit and predict",
        lambda: ours.fit(x, y).predict(probes),
        "SciPy",
        lambda: RBFInterpolator(x, y, kernel="gaussian", epsilon=epsilon, degree=-1)(probes),
        compare,
        1,
        3,
    )


JOBS = {
    "recall": recall,
    "backpropagation": partial(backpropagation, 10, 5),
    "backpropagation_long": partial(backpropagation, 50, 3),
    "interpolation": interpolation,
}
