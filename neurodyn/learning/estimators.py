"""The learners as scikit-learn estimators. Their keywords are a learner's and the schedule's."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from neurodyn.core.checks import Array
from neurodyn.core.systems.feedforward import Feedforward
from neurodyn.core.tables.labelled import labels_along
from neurodyn.learning.data import refuse_missing
from neurodyn.learning.learners.discriminants import Centroids
from neurodyn.learning.learners.layer import SingleLayer
from neurodyn.learning.learners.learner import Learner
from neurodyn.learning.learners.multilayer import Multilayer
from neurodyn.learning.learners.radial import HyperBasis, RadialBasis
from neurodyn.learning.learners.schedule import STATUSES, Schedule
from neurodyn.learning.nets import Layered, Net, NetModel


class _Estimator(Schedule, Learner, NetModel, BaseEstimator):  # type: ignore[misc]
    """After `fit`, `net_` is the network and `fit_` the record of its training."""

    def _learn(self, x: Array, y: Array, classify: bool) -> None:
        self.fit_ = self.learn(x, y, self, classify)
        self.net_ = self.fit_.net
        if hasattr(self, "feature_names_in_"):
            self.net_ = replace(self.net_, input_names=tuple(self.feature_names_in_))
        self.converged_ = self.fit_.converged
        if not self.converged_ and self.fit_.status != "finished":
            warnings.warn(STATUSES[self.fit_.status] + ".", ConvergenceWarning, stacklevel=3)

    def _inputs(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        x: Array = validate_data(self, X, reset=False, dtype=float, ensure_all_finite=False)
        refuse_missing("X", x, labels_along(X, "columns"))
        return x

    def _examples(self, X: ArrayLike, y: ArrayLike, **options: bool) -> tuple[Array, Array]:
        if y is not None and not sparse.issparse(y):
            refuse_missing("y", np.asarray(y), labels_along(y, "columns"))
        x, targets = validate_data(self, X, y, dtype=float, ensure_all_finite=False, **options)
        refuse_missing("X", x, labels_along(X, "columns"))
        return x, targets

    @property
    def net(self) -> Net | None:
        return self.net_ if hasattr(self, "net_") else None

    def system(self) -> Feedforward:
        check_is_fitted(self)
        return self.net_.system()


class _Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        x, y = self._examples(X, y)
        if y.dtype.kind not in "biu":  # whole numbers are always classes
            check_classification_targets(y)
        self._learn(x, y, True)
        assert self.net_.coding
        self.classes_ = self.net_.coding.classes
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        x, net = self._inputs(X), self.net_
        assert net.coding
        if isinstance(net, Layered) and net.coding.by_maximum:
            scores = net.coding.scores(net.last_net(x))
        else:
            scores = net.coding.scores(net.outputs(x))
        return np.asarray(scores[:, 1] - scores[:, 0]) if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> Array:
        x = self._inputs(X)
        return self.net_.predict(x)


class _Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        x, y = self._examples(X, y, multi_output=True, y_numeric=True)
        self._learn(x, y.reshape(len(y), -1), False)
        self.single_output_ = y.ndim == 1
        return self

    def predict(self, X: ArrayLike) -> Array:
        x = self._inputs(X)
        outputs = self.net_.outputs(x)
        return outputs[:, 0] if self.single_output_ else outputs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class Perceptron(SingleLayer, _Classifier):
    """A layer of threshold units; with rule="delta", the continuous perceptron. See `Layer`."""


@dataclass(eq=False, repr=False, kw_only=True)
class LinearMachine(SingleLayer, _Classifier):
    """One linear discriminant per class, corrected on each mistake. See `Layer`."""

    rule: str = "linear_machine"


@dataclass(eq=False, repr=False, kw_only=True)
class MinimumDistance(Centroids, _Classifier):
    """The class whose mean is nearest."""


@dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(Multilayer, _Classifier):
    """A multilayer net with an output for each class. See `MLP`."""


@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(Multilayer, _Regressor):
    """A multilayer net with linear outputs. See `MLP`."""


@dataclass(eq=False, repr=False, kw_only=True)
class RBFClassifier(RadialBasis, _Classifier):
    """A radial net with an output for each class. See `RBF`."""


@dataclass(eq=False, repr=False, kw_only=True)
class RBFRegressor(RadialBasis, _Regressor):
    """A radial net. See `RBF`."""


@dataclass(eq=False, repr=False, kw_only=True)
class HyperRBFClassifier(HyperBasis, _Classifier):
    """A radial net whose units learn their own shape. See `RBF`."""


@dataclass(eq=False, repr=False, kw_only=True)
class HyperRBFRegressor(HyperBasis, _Regressor):
    """A radial net whose units learn their own shape. See `RBF`."""
