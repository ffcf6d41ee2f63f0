"""Radial networks in two stages: place the units, then solve for the output weights."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree

from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.resources import one_blas_thread, progress, require_memory
from neurodyn.learning.learners import hyper
from neurodyn.learning.learners.learner import Learner, standardising
from neurodyn.learning.learners.schedule import Fit, Schedule, Settings
from neurodyn.learning.nets import BASES, Radial, radial_values, squared_distances

_USUAL_CENTRES = 300
_TRAINED_SIZE = 1200  # entries of Q in all, up to which the default adds units
_MOST_TRIED = 3000  # rows on which widths and ridges are compared
_MOST_CLUSTERED = 20_000
_MOST_THREADED = 10_000  # rows; OpenBLAS's threaded Cholesky crashes on some larger matrices
_RIDGES = np.geomspace(1e-13, 1e-1, 25)  # as shares of the largest squared singular value


def _leave_one_out(
    design: Array, y: Array, ridge: float | None, biased: bool
) -> tuple[float, float]:
    """The lowest leave-one-out error over the ridges, in closed form, and that ridge."""
    if biased:
        design, y = design - design.mean(axis=0), y - y.mean(axis=0)
    u, s, _ = linalg.svd(design, full_matrices=False, check_finite=False)
    if not s[0]:
        return np.inf, ridge or 0.0
    ridges = (
        _RIDGES * s[0] ** 2 if ridge is None else np.array([max(ridge, _RIDGES[0] * s[0] ** 2)])
    )
    kept = s**2 / (s**2 + ridges[:, None])
    slack, projected = 1 - biased / len(y) - kept @ (u * u).T, u.T @ y
    errors = [
        np.sum(((y - u @ (k[:, None] * projected)) / np.maximum(h, 1e-14)[:, None]) ** 2)
        for k, h in zip(kept, slack, strict=True)
    ]
    best = int(np.argmin(errors))
    return float(errors[best]), float(ridges[best]) if ridge is None else ridge


def _solved(design: Array, values: Array, definite: bool) -> Array:
    if definite:
        factors = linalg.cho_factor(design.T, overwrite_a=True, check_finite=False)
        return np.asarray(linalg.cho_solve(factors, values, check_finite=False))
    with warnings.catch_warnings(action="error", category=linalg.LinAlgWarning):
        return np.asarray(linalg.solve(design, values, check_finite=False))


def _interpolate(net: Radial, x: Array, y: Array, biased: bool) -> Radial:
    """One equation per centre. Rows that repeat an input are averaged."""
    _, which = np.unique(x, axis=0, return_inverse=True)
    sums = np.zeros((len(net.centres), y.shape[1]))
    np.add.at(sums, which.ravel(), y)
    means = sums / np.bincount(which.ravel())[:, None]
    level = means.mean(axis=0) * biased
    definite = net.basis != "multiquadric" and np.ptp(net.shapes) == 0
    for by_cholesky in (True, False) if definite else (False,):
        design = net.hidden(net.centres)
        try:
            with one_blas_thread(len(design) > _MOST_THREADED):
                weights = _solved(design, means - level, by_cholesky)
            break
        except (linalg.LinAlgError, linalg.LinAlgWarning):
            continue
    else:
        weights = linalg.lstsq(net.hidden(net.centres), means - level, check_finite=False)[0]
    return replace(net, weights=weights.T, biases=level)


def solve_output(net: Radial, x: Array, y: Array, ridge: float, biased: bool) -> Radial:
    """Regularised least squares by QR, a block of rows at a time. The bias is not penalised."""
    count = len(net.centres)
    triangle: Array = np.zeros((0, biased + count + y.shape[1]))
    size = max(2**22 // count, 2 * count)
    for first in range(0, len(x), size):
        progress.get()("Solving for the weights", first / len(x))
        rows = slice(first, first + size)
        block = np.column_stack(
            [np.ones((len(x[rows]), int(biased))), net.hidden(x[rows]), y[rows]]
        )
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), mode="r"))
    design, right = triangle[biased:, biased : biased + count], triangle[biased:, biased + count :]
    weights = np.zeros((count, y.shape[1]))
    if design.size:
        u, s, vt = linalg.svd(design, full_matrices=False, check_finite=False)
        useful = s > 1e-14 * max(s[0], np.abs(triangle[:, : biased + count]).max())
        weights = vt[useful].T @ (
            (s / (s**2 + ridge + 1e-300))[useful, None] * (u[:, useful].T @ right)
        )
    level = (
        (triangle[0, 1 + count :] - triangle[0, 1 : 1 + count] @ weights) / triangle[0, 0]
        if biased
        else np.zeros(y.shape[1])
    )
    return replace(net, weights=weights.T, biases=level)


@dataclass(eq=False, repr=False, kw_only=True)
class RadialBasis(Learner):
    """`centres` is a count, an array, or "all". `placement` is "kmeans", "random" or "gradient".

    `width` is a number, one per unit, "dmax" for d_max/√(2K), or "nearest" for widths in proportion
    to each unit's distance from its neighbours. By default it, the ridge and the number of
    centres are chosen by leave-one-out error. Inputs are standardised unless the width is given as
    numbers or `scale` is false. "all" with a ridge of 0 interpolates exactly.

    Gradient placement trains centres, weights and each unit's `metric`: "scalar", "diagonal" or "full".
    """

    centres: Values = None
    width: Values = None
    placement: str = "kmeans"
    metric: str = "scalar"
    basis: str = "gaussian"
    fit_bias: bool = True
    scale: bool = True

    def _counts(self, x: Array, outputs: int) -> list[int | None]:
        """The numbers of centres to try. None stands for centres that were given."""
        if isinstance(self.centres, str):
            checks.choice("centres", self.centres, ["all"])
            return [len(x)]
        if self.centres is not None:
            return [checks.count("centres", self.centres) if np.isscalar(self.centres) else None]
        few = max(12, 4 * outputs)
        most = _USUAL_CENTRES if self.placement != "gradient" else _TRAINED_SIZE // x.shape[1] ** 2
        return sorted(
            {
                min(count, len(x), max(min(most, _USUAL_CENTRES), few))
                for count in (few, 4 * few, max(few, most))
            }
        )

    def _centres(self, x: Array, spread: Array, count: int | None, seed: int) -> Array:
        if count is None:
            return checks.rows("centres", self.centres, x.shape[1])
        distinct = np.unique(x, axis=0)
        count = min(count, len(distinct))
        require_memory(40.0 * count**2, "centres", f"= {count:,}", "use fewer")
        generator = np.random.default_rng(seed)
        if count == len(distinct):
            return distinct
        if self.placement == "random":
            return distinct[generator.choice(len(distinct), count, replace=False)]
        from sklearn.cluster import KMeans

        pool = (
            x
            if len(x) <= _MOST_CLUSTERED
            else distinct[generator.permutation(len(distinct))[: max(_MOST_CLUSTERED, 2 * count)]]
        )
        middle = pool.mean(axis=0)
        with warnings.catch_warnings(action="ignore"):
            found = KMeans(count, n_init=1, max_iter=30, random_state=seed % 2**32).fit(
                (pool - middle) / spread
            )
        return np.asarray(found.cluster_centers_ * spread + middle)

    def _widths(self, x: Array, centres: Array) -> tuple[Array, Array]:
        """Each unit's width, and the factors on it that are worth trying."""
        count = len(centres)
        if not (self.width is None or isinstance(self.width, str)):
            return checks.vector("width", self.width, count, positive=True), np.ones(1)
        overall = float(np.sqrt(2 * x.var(axis=0).sum())) or 1.0
        if (
            self.width is not None
            and checks.choice("width", self.width, ("dmax", "nearest")) == "dmax"
        ):
            furthest = np.sqrt(squared_distances(centres, centres).max()) or overall
            return np.full(count, furthest / np.sqrt(2 * count)), np.ones(1)
        gaps = np.full(count, overall)
        if count > 1:
            gaps = (
                KDTree(centres).query(centres, k=list(range(2, min(count, 3) + 1)))[0].mean(axis=1)
            )
        typical = float(np.median(gaps)) or overall
        factors = np.geomspace(0.4, max(4 * overall / typical, 1), 11)
        return (np.maximum(gaps, typical / 10) if self.width else np.full(count, typical)), factors

    def _tuned(
        self, x: Array, y: Array, centres: Array, *, ridge: float | None, exact: bool, seed: int
    ) -> tuple[float, Array, float]:
        """The least leave-one-out error, and the widths and ridge that give it."""
        widths, factors = self._widths(x, centres)
        if exact:  # its leave-one-out error is not comparable, so it is chosen only if it is alone
            return (
                np.inf,
                widths * (self._exact_factor(x, y, widths, factors) if len(factors) > 1 else 1),
                0.0,
            )
        if len(factors) == 1 and ridge is not None and self.centres is not None:
            return np.inf, widths, ridge
        rows = np.random.default_rng(seed).permutation(len(x))[: max(_MOST_TRIED, 2 * len(centres))]
        squares, y = squared_distances(x[rows], centres) / widths**2, y[rows] / standardising(y)[1]
        trials = []
        for done, factor in enumerate(factors):
            progress.get()("Choosing the width", done / len(factors))
            trials.append(
                _leave_one_out(
                    radial_values(self.basis, squares / factor**2), y, ridge, self.fit_bias
                )
            )
        best = int(np.argmin([error for error, _ in trials]))
        return trials[best][0], widths * factors[best], trials[best][1]

    def _exact_factor(self, x: Array, y: Array, widths: Array, factors: Array) -> float:
        """By Rippa's leave-one-out formula on a patch of the data, among well-conditioned widths."""
        points, first = np.unique(x, axis=0, return_index=True)
        patch = np.argsort(np.sum((points - np.median(points, axis=0)) ** 2, axis=1))[:400]
        squares = squared_distances(points[patch], points[patch]) / widths[patch] ** 2
        values, best = (y - y.mean(axis=0))[first[patch]], (np.inf, factors[0])
        for factor in np.geomspace(factors[0] / 8, factors[-1], 30):
            design = radial_values(self.basis, squares / factor**2)
            if np.linalg.cond(design) > 1e9:
                break
            inverse = np.linalg.inv(design)
            with np.errstate(all="ignore"):
                best = min(
                    best,
                    (float(np.sum((inverse @ values / inverse.diagonal()[:, None]) ** 2)), factor),
                )
        return float(best[1])

    def _is_trained(self) -> bool:
        """Whether the units move by gradient."""
        checks.choice("basis", self.basis, BASES)
        checks.choice("placement", self.placement, ("kmeans", "random", "gradient"))
        checks.choice("metric", self.metric, ("scalar", "diagonal", "full"))
        if self.metric != "scalar" and self.placement != "gradient":
            raise InputError(
                "metric", f"= {self.metric!r} is learnt by gradient; set placement = 'gradient'."
            )
        return self.placement == "gradient"

    def _placed(self, x: Array, y: Array, settings: Settings) -> tuple[Radial, Array, float, bool]:
        """A net with no weights yet, its widths, its ridge, and whether it is to interpolate."""
        shift, spread = standardising(x)
        if not (checks.flag("scale", self.scale) and isinstance(self.width, str | None)):
            spread = np.ones(len(spread))
        tried = []
        for count in self._counts(x, y.shape[1]):
            centres = self._centres(x, spread, count, settings.seed)
            exact = settings.ridge == 0 and self.placement != "gradient"
            exact = exact and np.array_equal(centres, np.unique(x, axis=0))
            scaled, places = (x - shift) / spread, (centres - shift) / spread
            tuned = self._tuned(
                scaled, y, places, ridge=settings.ridge, exact=exact, seed=settings.seed
            )
            tried.append((*tuned, centres, exact))
        good = 1.2 * min(trial[0] for trial in tried)  # more units must earn their place
        _, widths, ridge, centres, exact = next(trial for trial in tried if not trial[0] > good)
        zeros = np.zeros((y.shape[1], len(centres)))
        net = Radial(
            centres=centres,
            shapes=1 / widths,
            scale=spread,
            weights=zeros,
            biases=zeros[:, 0],
            basis=self.basis,
        )
        return net, widths, ridge, exact

    def _fit(self, x: Array, targets: Array, schedule: Schedule, classify: bool) -> Fit:
        if not targets.shape[1]:
            raise InputError("targets", "are missing; a radial net needs a teacher.")
        trained = self._is_trained()
        settings = (
            hyper.settings_for(schedule, len(x)) if trained else schedule.settings(ridge=None)
        )
        biased, (taught, held) = checks.flag("fit_bias", self.fit_bias), settings.split(len(x))
        xt, yt = (x[taught], targets[taught]) if len(held) else (x, targets)
        net, widths, ridge, exact = self._placed(xt, yt, settings)
        net = (
            _interpolate(net, xt, yt, biased) if exact else solve_output(net, xt, yt, ridge, biased)
        )
        fit = Fit(net, "solved")
        if trained:
            fit = hyper.refine(
                net,
                self.metric,
                taught=(xt, yt),
                held=(x[held], targets[held]),
                settings=replace(settings, ridge=ridge),
                biased=biased,
            )
        elif exact and np.abs(net.weights).sum(axis=1).max() > 1e10 * (
            np.abs(yt - net.biases).max() or 1
        ):
            fit.status = "ill_conditioned"
        fit.chosen = {
            "centres": len(net.centres),
            "width": float(np.median(widths)),
            "ridge": ridge,
        }
        return fit


@dataclass(eq=False, repr=False, kw_only=True)
class HyperBasis(RadialBasis):
    """A radial net whose units each learn a full matrix Q, with their centres and weights."""

    placement: str = "gradient"
    metric: str = "full"
