"""The probing methods as scikit-learn estimators."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from ..core.errors import ProbestatsError, warn
from ..core.files import PathLike
from ..core.methods import METHODS, RIDGE, require_binary
from ..core.text.messages import listing
from ..stores import load_directions, save_directions
from ..stores.io.directions import Directions
from .kernels.inference.resampling import Splits, cross_validation
from .kernels.inference.units import Units
from .kernels.learners.base import Learner
from .kernels.learners.ccs import CCS
from .kernels.learners.lda import ShrinkageLDA
from .kernels.learners.logistic import Logistic
from .kernels.learners.mass_mean import MassMean
from .kernels.learners.multiclass.class_means import ClassLDA, ClassMeans
from .kernels.learners.multiclass.softmax import Softmax
from .kernels.learners.ridge import Ridge
from .kernels.learners.ttpd import TTPD
from .kernels.linalg.out_of_core import Matrix

#: What to say if one of these `Fits.details` is true.
FAULTS = {
    "collapsed": "CCS collapsed: it found no direction on which the pairs disagree, and gives all "
    "statements about the same probability. Its scores mean nothing; check the pairs, or try "
    "other layers.",
    "sides_overlap": "CCS must project out the difference between plain and negated statements, "
    "and here that takes much of the classes' difference with it, so its scores are too low. Use "
    "as many true plain statements as false ones.",
}


@dataclass(frozen=True)
class Design:
    """What a method may know about the rows, besides their activations and labels."""

    splits: Splits
    datasets: np.ndarray
    negated: np.ndarray | None = None
    pairs: np.ndarray | None = None
    #: How much each row counts, where rows are tokens. By default all count alike.
    weights: np.ndarray | None = None
    n_classes: int = 2
    #: Each row's unit, unless units are crossed.
    groups: np.ndarray | None = None


class LinearProbe(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary scikit-learn classifier that scores ``X @ coef_[0] + intercept_[0]``.

    The probing methods are its subclasses. `LinearProbe.load` gives a probe that was fitted before.

    Examples
    --------
    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> result = analysis.probe(store, datasets="cities", n_resamples=0)
    >>> probe = analysis.LinearProbe.load(result, layer=20)
    >>> probe.predict(store["activations"].sel(layer=20)[:4].to_numpy())
    array([1, 0, 1, 0])
    """

    def _learner(self, x: np.ndarray, design: Design) -> Learner:
        raise ProbestatsError("A loaded probe only scores. To fit, use MassMeanProbe() or another.")

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        datasets: ArrayLike | None = None,
        negated: ArrayLike | None = None,
        pairs: ArrayLike | None = None,
    ) -> Self:
        """Fit the probe, and return it.

        Parameters
        ----------
        X
            Activations shaped (statement, feature).
        y
            Each row's class, of two.
        groups
            Each row's group, which stays together where a penalty is tuned by cross-validation.
        datasets, negated
            Each row's data set, and whether it is negated, for TTPD.
        pairs
            For CCS: each row's pair, a value that exactly two rows share. Without it, rows of
            opposite classes are paired in order, which makes the fit a supervised one.
        """
        x, target = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(target)
        if type_of_target(target) != "binary":
            raise ProbestatsError("Only binary classification is supported.")
        check_consistent_length(x, groups, datasets, negated, pairs)
        self.classes_, labels = np.unique(target, return_inverse=True)
        if len(self.classes_) < 2:
            raise ProbestatsError("y has only one class, and a probe needs two.")
        units = Units(_codes(groups, np.arange(len(x))))
        design = Design(
            cross_validation(units, labels, np.random.default_rng(0)),
            _codes(datasets, np.zeros(len(x), dtype=int)),
            None if negated is None else np.asarray(negated, dtype=bool).astype(int),
            _pair_rows(pairs, labels, negated),
        )
        fits = self._learner(x, design).fit(labels, np.ones((1, len(x)), dtype=bool))
        self.coef_, self.intercept_ = fits.directions, fits.intercepts
        self.details_ = {name: values[0].item() for name, values in fits.details.items()}
        for name, message in FAULTS.items():
            if self.details_.get(name):
                warn(message)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return scores; positive ones predict ``classes_[1]``.

        Parameters
        ----------
        X
            Activations shaped (statement, feature).
        """
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        return np.asarray((x @ np.transpose(np.asarray(self.coef_)) + self.intercept_)[:, 0])

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the predicted classes.

        Parameters
        ----------
        X
            Activations shaped (statement, feature).
        """
        positive = self.decision_function(X) > 0
        return np.asarray(self.classes_[positive.astype(int)])

    def save(
        self,
        path: PathLike,
        *,
        store: xr.Dataset | None = None,
        layer: int = 0,
        overwrite: bool = False,
    ) -> None:
        """Save the fitted probe as a safetensors file.

        Parameters
        ----------
        path
            The file to write.
        store, layer
            The store and the layer that the probe was fitted on. They are recorded, so that the
            probe is refused for another model.
        overwrite
            Replace the file if it exists.
        """
        check_is_fitted(self)
        probe = xr.Dataset(
            {
                "direction": (("layer", "feature"), self.coef_),
                "intercept": ("layer", self.intercept_),
            },
            coords={"layer": [layer]},
            attrs={**({} if store is None else store.attrs), "classes": self.classes_.tolist()},
        )
        save_directions(probe, path, overwrite=overwrite)

    @staticmethod
    def load(source: Directions, *, layer: int | None = None) -> LinearProbe:
        """Return one layer's fitted probe.

        Parameters
        ----------
        source
            A safetensors file of directions, or a result of `probe`, saved or not.
        layer
            Which layer's probe; needed if there are several.
        """
        directions = load_directions(source)
        require_binary(directions.attrs, "LinearProbe.load")
        if directions.attrs.get("parameters", {}).get("center") == "dataset":
            warn(
                "This probe was fitted with center='dataset'. Subtract each data set's mean from "
                "its activations before you score them, or use analysis.apply_probe, which does."
            )
        layers = directions["layer"].to_numpy().tolist()
        if layer not in layers and (layer is not None or len(layers) > 1):
            raise ProbestatsError(f"Choose one of its layers with layer=: {listing(layers, 100)}.")
        directions = directions.sel(layer=[layers[0] if layer is None else layer])
        probe = LinearProbe()
        probe.coef_, probe.intercept_ = (
            directions["direction"].to_numpy(),
            directions["intercept"].to_numpy(),
        )
        probe.classes_ = np.array(directions.attrs.get("classes", [0, 1]))
        probe.n_features_in_ = directions.sizes["feature"]
        return probe

    def __sklearn_tags__(self) -> Any:
        """Declare that probes are binary."""
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class MassMeanProbe(LinearProbe):
    """The difference of the class means, with the threshold midway between them.

    References
    ----------
    Marks and Tegmark (2023). The Geometry of Truth. arXiv:2310.06824.

    Examples
    --------
    The class means are (0.5, 1) and (3.5, 0.5):

    >>> from probestats.analysis import MassMeanProbe
    >>> probe = MassMeanProbe().fit([[0, 1], [1, 1], [3, 0], [4, 1]], [0, 0, 1, 1])
    >>> probe.coef_, probe.intercept_
    (array([[ 3. , -0.5]]), array([-5.625]))
    """

    _traits = METHODS["mass_mean"]

    def _learner(self, x: Matrix, design: Design) -> Learner:
        if design.n_classes > 2:
            return ClassMeans(np.asarray(x), design.splits, design.n_classes)
        return MassMean(x, design.splits)


class LDAProbe(LinearProbe):
    """Linear discriminant analysis: mass-mean times the inverse of the shrunk covariance.

    Parameters
    ----------
    shrinkage
        How far, from 0 to 1, the covariance is moved towards a multiple of the identity. By
        default it follows Ledoit and Wolf's rule.

    References
    ----------
    Marks and Tegmark (2023). The Geometry of Truth. arXiv:2310.06824.

    Ledoit and Wolf (2004). A well-conditioned estimator for large-dimensional covariance
    matrices. Journal of Multivariate Analysis 88(2), 365-411.

    Examples
    --------
    >>> from probestats import analysis
    >>> x, y = [[0, 1], [1, 1], [3, 0], [4, 1]], [0, 0, 1, 1]
    >>> probe = analysis.LDAProbe(shrinkage=0.5).fit(x, y)
    >>> probe.predict([[0.5, 0], [5, 1]])
    array([0, 1])
    """

    _traits = METHODS["lda"]

    def __init__(self, shrinkage: float | None = None) -> None:
        self.shrinkage = shrinkage

    def _learner(self, x: np.ndarray, design: Design) -> Learner:
        if self.shrinkage is not None and not 0 < self.shrinkage < 1:
            raise ProbestatsError(f"shrinkage must lie between 0 and 1: got {self.shrinkage}.")
        if design.n_classes > 2:
            return ClassLDA(x, design.splits, design.n_classes, self.shrinkage)
        return ShrinkageLDA(x, design.splits, self.shrinkage)


class LogisticProbe(LinearProbe):
    """Ridge logistic regression in which both classes weigh the same.

    Parameters
    ----------
    penalty
        The ridge penalty, as a multiple of the activations' total variance. By default it is
        chosen by grouped cross-validation inside the training rows.

    References
    ----------
    Marks and Tegmark (2023). The Geometry of Truth. arXiv:2310.06824.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from probestats.analysis import LogisticProbe, simulate
    >>> store = simulate("separable", design="label")
    >>> x, y = store["activations"][:, 0].to_numpy(), store["label"].to_numpy()
    >>> print(cross_val_score(LogisticProbe(penalty=0.1), x, y).mean().round(1))
    1.0
    """

    _traits = METHODS["logistic"]

    def __init__(self, penalty: float | None = None) -> None:
        self.penalty = penalty

    def _learner(self, x: np.ndarray, design: Design) -> Learner:
        if design.n_classes > 2:
            return Softmax(x, design.splits, design.n_classes, _checked(self.penalty))
        return Logistic(x, design.splits, _checked(self.penalty), design.weights)


class CCSProbe(LinearProbe):
    """Contrast-consistent search: a probe from pairs of which exactly one statement is true.

    Parameters
    ----------
    n_restarts
        The number of random starts, of which the one with the least loss is kept.
    random_state
        The seed of those starts.

    Notes
    -----
    For the probabilities p and q of a pair, the loss is ``(p + q - 1) ** 2 + min(p, q) ** 2``.
    Labels give only the probe's sign. ``details_`` has the loss, and how well the restarts agree.

    References
    ----------
    Burns, Ye, Klein and Steinhardt (2022). Discovering Latent Knowledge in Language Models
    Without Supervision. arXiv:2212.03827.

    Examples
    --------
    >>> from probestats import analysis
    >>> x, y = [[0, 1], [4, 1], [3, 0], [1, 0]], [0, 1, 1, 0]
    >>> analysis.CCSProbe().fit(x, y, pairs=["a", "a", "b", "b"]).predict(x)
    array([0, 1, 1, 0])
    """

    _traits = METHODS["ccs"]

    def __init__(self, n_restarts: int = 5, random_state: int = 0) -> None:
        self.n_restarts = n_restarts
        self.random_state = random_state

    def _learner(self, x: np.ndarray, design: Design) -> Learner:
        if self.n_restarts < 1:
            raise ProbestatsError(f"n_restarts must be at least 1: got {self.n_restarts}.")
        if design.pairs is None:
            raise ProbestatsError(
                "CCS needs contrast pairs: statements with their negations (load twin files with "
                "pair=True), or groups of one true and one false statement."
            )
        sided = design.negated is not None and bool(np.diff(design.negated[design.pairs]).all())
        return CCS(
            x,
            design.splits,
            design.pairs,
            sided=sided,
            n_restarts=self.n_restarts,
            seed=self.random_state,
        )


class TTPDProbe(LinearProbe):
    """Training of truth and polarity directions: a probe for statements and their negations.

    It is a logistic regression on two projections, the general truth direction and the direction
    of negation. With one polarity it reduces to mass-mean.

    References
    ----------
    Bürger, Hamprecht and Nadler (2024). Truth is Universal: Robust Detection of Lies in LLMs.
    arXiv:2407.12831.

    Examples
    --------
    One probe for three topics and their negations:

    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> x, y = store["activations"].sel(layer=20).to_numpy(), store["label"].to_numpy()
    >>> probe = analysis.TTPDProbe().fit(x, y, datasets=store["dataset"], negated=store["negated"])
    >>> probe.coef_.shape
    (1, 960)
    """

    _traits = METHODS["ttpd"]

    def _learner(self, x: np.ndarray, design: Design) -> Learner:
        negated = np.zeros(len(x), dtype=int) if design.negated is None else design.negated
        return TTPD(x, design.splits, negated, design.datasets)


class RidgeProbe(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Ridge regression, the probe for a continuous target. It predicts ``X @ coef_ + intercept_``.

    Parameters
    ----------
    penalty
        The ridge penalty on the mean squared error, as a multiple of the activations' total
        variance. By default it is chosen by grouped cross-validation inside the training rows.

    References
    ----------
    Gurnee and Tegmark (2024). Language Models Represent Space and Time. arXiv:2310.02207.

    Examples
    --------
    >>> from probestats import analysis
    >>> x, y = [[0, 1], [1, 1], [3, 0], [4, 1]], [10, 20, 40, 50]
    >>> analysis.RidgeProbe(penalty=1e-6).fit(x, y).predict([[2, 0]]).round(2)
    array([30.])
    """

    _traits = RIDGE

    def __init__(self, penalty: float | None = None) -> None:
        self.penalty = penalty

    def _learner(self, x: np.ndarray, design: Design) -> Learner:
        return Ridge(x, design.splits, _checked(self.penalty), design.groups)

    def fit(self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Fit the probe, and return it.

        Parameters
        ----------
        X
            Activations shaped (statement, feature).
        y
            Each row's number.
        groups
            Each row's group, which stays together where the penalty is tuned by cross-validation.
        """
        x, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        check_consistent_length(x, groups)
        units, alike = Units(_codes(groups, np.arange(len(x)))), np.zeros(len(x), dtype=int)
        splits = cross_validation(units, alike, np.random.default_rng(0))
        design = Design(splits, alike, groups=units.codes[:, 0])
        fits = self._learner(x, design).fit(target.astype(float), np.ones((1, len(x)), dtype=bool))
        self.coef_ = np.asarray(fits.directions)[0]
        self.intercept_ = np.asarray(fits.intercepts).item()
        self.details_ = {name: values[0].item() for name, values in fits.details.items()}
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the predicted numbers.

        Parameters
        ----------
        X
            Activations shaped (statement, feature).
        """
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        return np.asarray(x @ self.coef_ + self.intercept_)


def _checked(penalty: float | None) -> float | None:
    if penalty is not None and not penalty > 0:
        raise ProbestatsError(f"penalty must be positive: got {penalty}.")
    return penalty


def _codes(values: ArrayLike | None, default: np.ndarray) -> np.ndarray:
    return default if values is None else np.unique(np.asarray(values), return_inverse=True)[1]


def _pair_rows(
    pairs: ArrayLike | None, labels: np.ndarray, negated: ArrayLike | None
) -> np.ndarray:
    if pairs is None:
        sides = [np.flatnonzero(labels == value) for value in (0, 1)]
        return np.column_stack([np.resize(side, max(map(len, sides))) for side in sides])
    codes = _codes(pairs, labels)
    if (np.bincount(codes) != 2).any():
        raise ProbestatsError("Each value in pairs must be shared by exactly two rows.")
    return np.lexsort([codes if negated is None else np.asarray(negated), codes]).reshape(-1, 2)
