"""Time the ridge probe and its permutation test against scikit-learn's.

Ours is `analysis.probe` on one layer for each core, less the nested choice among layers: the choice
of the penalty, the fits, the intervals and the test. Its permutations have a fixed penalty, and so
do the first baseline's.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from joblib import cpu_count
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import PredefinedSplit, permutation_test_score
from timing import Line, timed

from probestats import stores
from probestats.analysis.engine.select import select
from probestats.analysis.kernels.learners.ridge import PENALTIES
from probestats.analysis.probes.method import Method
from probestats.analysis.probes.probe_run import run_probe

N_RESAMPLES, KIND = 2000, "continuous"
WORK = "Ridge probe with its permutation test"


def lines(x: np.ndarray, y: np.ndarray) -> Iterator[Line]:
    """Measure with (row, feature) activations and a continuous target."""
    n_layers, centred = cpu_count(), (x - x.mean(axis=0)).astype(np.float32)
    table = pd.DataFrame({"text": [f"row{k}" for k in range(len(y))], "value": y})
    store = stores.from_arrays(np.stack([centred] * n_layers, axis=1), table)

    def probe() -> xr.Dataset:
        sample, method = select(store, target="value", kind=KIND), Method.of("ridge", kind=KIND)
        return run_probe(sample, method, N_RESAMPLES, None, nested=False).result(baselines=False)

    ours, result = timed(probe, 3)
    result = result.isel(layer=0)
    folds = PredefinedSplit(result["fold"].to_numpy())

    def by_sklearn(model: BaseEstimator, n_permutations: int) -> float:
        """Return the time of one layer's whole test, from that of a few permutations."""
        options = {"cv": folds, "scoring": "r2", "n_jobs": n_layers}
        with config_context(assume_finite=True, skip_parameter_validation=True):
            run = partial(permutation_test_score, model, centred, y, **options)
            run(n_permutations=n_layers)  # Starts the workers.
            fixed = timed(partial(run, n_permutations=n_layers))[0]
            longer = timed(partial(run, n_permutations=n_layers + n_permutations))[0]
        return n_layers * (longer - fixed) * N_RESAMPLES / n_permutations

    expected = np.empty(len(y))
    for train, test in folds.split():
        alphas = PENALTIES * centred[train].var(axis=0, dtype=float).sum() * len(train)
        model = RidgeCV(alphas).fit(centred[train].astype(float), y[train])
        expected[test] = model.predict(centred[test].astype(float))
    gap = np.abs(result["score"].to_numpy() - expected).max() / y.std()
    fixed = Ridge(model.alpha_, solver="cholesky")
    baseline = "`permutation_test_score` of"
    yield Line(WORK, f"{baseline} `Ridge`", by_sklearn(fixed, 40), ours, 100, gap, 1e-4)
    yield Line(WORK, f"{baseline} `RidgeCV`", by_sklearn(RidgeCV(alphas), 4), ours, 100)
