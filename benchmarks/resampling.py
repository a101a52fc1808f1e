"""Time the bootstraps and the permutation test against SciPy and scikit-learn.

Our side is the kernels as `analysis.probe` calls them, from drawing the resamples to the result.
Each baseline gets centred float32 data, and the fastest of several settings in a short trial.
"""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Self

import numpy as np
from joblib import Parallel, cpu_count, delayed, parallel_config
from scipy import stats
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict, permutation_test_score
from timing import Line, timed

from probestats.analysis.kernels.inference import multiplicity, resampling
from probestats.analysis.kernels.inference.scores import METRICS, Scorer
from probestats.analysis.kernels.inference.units import Units
from probestats.analysis.kernels.learners.base import Fits, Learner, class_weights
from probestats.analysis.kernels.learners.direction_spread import Spread, bootstrap_spread
from probestats.analysis.kernels.learners.layer_probe import null_metrics
from probestats.analysis.kernels.learners.logistic import Logistic
from probestats.analysis.kernels.learners.mass_mean import MassMean

N_RESAMPLES = 2000
#: Baselines that take the same time for every resample are run on this many, and scaled up.
N_REFITS, N_PERMUTATIONS = 200, 200
N_EXACT = 16
LEAST_COSINE = 0.9999


class Layer:
    """One layer's activations, with its rows as the units: all that SciPy can resample."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self.x, self.y, self.units = x.astype(float), y, Units(np.arange(len(y)))
        self.centred = (self.x - self.x.mean(axis=0)).astype(np.float32)
        self.splits = resampling.cross_validation(self.units, y, np.random.default_rng(0))
        self.everything = np.ones((1, len(y)), dtype=bool)

    def draw(self) -> resampling.Bootstrap:
        """Draw the same resamples on every call."""
        return resampling.Bootstrap.draw(self.units, N_RESAMPLES, np.random.default_rng(0))

    def spread(self, kind: type[Learner], full: Fits) -> Spread:
        """Run our whole bootstrap on a new learner, so that nothing is kept between timings."""
        return bootstrap_spread(kind(self.x, self.splits), self.y, full, self.draw(), 0.95)


def lines(x: np.ndarray, y: np.ndarray) -> Iterator[Line]:
    """Measure all three."""
    layer = Layer(x, y)
    yield from mass_mean_bootstrap(layer)
    yield permutation_test(layer)
    yield logistic_bootstrap(layer)


def mass_mean_bootstrap(layer: Layer) -> Iterator[Line]:
    """Compare with SciPy on its own draws, and with the matrix product alone on ours."""
    y, work = layer.y, "Mass-mean bootstrap"
    full = MassMean(layer.x, layer.splits).fit(y, layer.everything)
    ours, spread = timed(partial(layer.spread, MassMean, full), 15)
    errors = spread.margins / stats.t.ppf(0.975, len(y) - 1)
    signed = np.subtract(*class_weights(y, np.concatenate([*layer.draw().weights(y)])))
    bare, directions = timed(lambda: signed @ layer.centred, 15)

    def by_scipy(n_resamples: int, batch: int, order: str) -> np.ndarray:
        return stats.bootstrap(
            [np.asarray(layer.centred[y == label], order=order) for label in (1, 0)],
            lambda ones, zeros, axis: ones.mean(axis) - zeros.mean(axis),
            n_resamples=n_resamples,
            batch=batch,
            vectorized=True,
            method="percentile",
            rng=1,
        ).standard_error

    settings = itertools.product((1, 4, 16), "CF")
    best = min(settings, key=lambda setting: timed(partial(by_scipy, 64, *setting))[0])
    theirs, expected = timed(partial(by_scipy, N_RESAMPLES, *best))
    # Standard errors from two sets of 2,000 draws differ by 2.2%, as a root mean square.
    gap = np.sqrt(np.mean((errors / expected - 1) ** 2))
    yield Line(work, f"`scipy.stats.bootstrap`, batch {best[0]}", theirs, ours, 25, gap, 0.04)
    expected = np.sqrt(np.mean((directions - full.directions) ** 2, axis=0))
    gap = np.abs(errors / expected - 1).max()
    yield Line(work, "The bare float32 matrix product", bare, ours, 0.5, gap, 1e-3)


class MeanDifference(ClassifierMixin, BaseEstimator):
    """Mass-mean with no checks of its input, which makes it faster than NearestCentroid."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        """Fit the class means."""
        self.classes_ = np.array([0, 1])
        ones, zeros = (
            (y == label).astype(x.dtype) @ x / int((y == label).sum()) for label in (1, 0)
        )
        self.direction_, self.midpoint_ = ones - zeros, (ones + zeros) / 2
        return self

    def decision_function(self, x: np.ndarray) -> np.ndarray:
        """Score rows."""
        return x @ self.direction_ - self.midpoint_ @ self.direction_

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Classify rows."""
        return (self.decision_function(x) > 0).astype(int)


def permutation_test(layer: Layer) -> Line:
    """Compare with scikit-learn, and replay some of our permutations through it."""
    y, splits, scorer = layer.y, layer.splits, Scorer(layer.y, layer.units)
    folds = [
        tuple(map(np.flatnonzero, pair)) for pair in zip(splits.train, splits.test, strict=True)
    ]

    def run() -> tuple[np.ndarray, np.ndarray]:
        rng, datasets = np.random.default_rng(0), np.zeros(len(y), dtype=int)
        draws = resampling.permutations(y, layer.units, datasets, splits, N_RESAMPLES, rng)
        labels = np.concatenate([y[None], draws])
        labels = labels[resampling.trainable(labels, splits)]
        aurocs = null_metrics(MassMean(layer.x, splits), labels, scorer)[METRICS.index("auroc")]
        multiplicity.permutation_pvalues(aurocs[None])
        return labels, aurocs

    def by_sklearn(n_permutations: int, n_jobs: int) -> None:
        with config_context(assume_finite=True, skip_parameter_validation=True):
            permutation_test_score(
                MeanDifference(),
                layer.centred,
                y,
                cv=folds,
                scoring="roc_auc",
                n_permutations=n_permutations,
                n_jobs=n_jobs,
            )

    ours, (labels, aurocs) = timed(run, 15)
    n_jobs = min((1, cpu_count()), key=lambda n: timed(partial(by_sklearn, 40, n), 2)[0])
    theirs = timed(partial(by_sklearn, N_PERMUTATIONS, n_jobs), 2)[0] * N_RESAMPLES / N_PERMUTATIONS
    predict = partial(cross_val_predict, cv=folds, method="decision_function")
    expected = [roc_auc_score(row, predict(MeanDifference(), layer.x, row)) for row in labels[:20]]
    gap = np.abs(aurocs[:20] - expected).max()
    baseline = f"`permutation_test_score`, `n_jobs={n_jobs}`"
    return Line("Mass-mean permutation test", baseline, theirs, ours, 100, gap, 1e-4)


def logistic_bootstrap(layer: Layer) -> Line:
    """Compare with scikit-learn's fastest solver and tolerance that reach the least cosine."""
    y, learner = layer.y, Logistic(layer.x, layer.splits)
    full = learner.fit(y, layer.everything)
    ours, _ = timed(partial(layer.spread, Logistic, full), 3)
    weights = next(layer.draw().weights(y))
    refitted = learner.refit(y, weights, full)[:N_EXACT]
    balanced = np.add(*class_weights(y, weights[:N_REFITS])) / 2
    # On this scale L-BFGS takes fewer steps, and the tolerances mean the same for any model.
    scale = float(np.linalg.norm(layer.centred) / np.sqrt(len(y)))
    x = layer.centred / scale
    start = (full.directions * scale, full.score(layer.x.mean(axis=0)[None])[0])
    fit = partial(_refits, y, start, full.details["penalty"][0] / scale**2)

    def by_sklearn(x: np.ndarray, n_refits: int, solver: str, tolerance: float) -> np.ndarray:
        parts = np.array_split(balanced[:n_refits], cpu_count())
        with parallel_config("loky", n_jobs=cpu_count(), inner_max_num_threads=1):
            return np.vstack(Parallel()(delayed(fit)(x, part, solver, tolerance) for part in parts))

    exact = by_sklearn(x.astype(float), N_EXACT, "newton-cg", 1e-11)
    trials = {}
    for solver in ("lbfgs", "newton-cg"):
        for tolerance in 10 ** -np.arange(4, 9, 0.5):
            seconds, directions = timed(partial(by_sklearn, x, N_EXACT, solver, tolerance))
            if _cosines(directions, exact).min() >= LEAST_COSINE:
                trials[solver, tolerance] = seconds
                break
    solver, tolerance = min(trials, key=trials.get)
    theirs = timed(partial(by_sklearn, x, N_REFITS, solver, tolerance))[0] * N_RESAMPLES / N_REFITS
    baseline = f"`LogisticRegression`, {solver}, `tol={tolerance:.0e}`"
    gap = 1 - _cosines(refitted, exact).min()
    return Line("Logistic bootstrap", baseline, theirs, ours, 10, gap, 1 - LEAST_COSINE)


def _refits(
    y: np.ndarray,
    start: tuple[np.ndarray, np.ndarray],
    penalty: float,
    x: np.ndarray,
    weights: np.ndarray,
    solver: str,
    tolerance: float,
) -> np.ndarray:
    """Fit each resample from the full fit, on only the rows that were drawn."""
    model = LogisticRegression(
        C=1 / penalty, solver=solver, tol=tolerance, warm_start=True, max_iter=5000
    )
    directions = []
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for row in weights:
            model.coef_, model.intercept_ = (part.astype(x.dtype) for part in start)
            directions.append(model.fit(x[row > 0], y[row > 0], row[row > 0]).coef_[0])
    return np.array(directions)


def _cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first = first.astype(float)
    return np.vecdot(first, second) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)
