import numpy as np
import pytest
from kernel_problems import problem
from sklearn import metrics
from sklearn.neighbors import NearestCentroid

from probestats.analysis.kernels.inference import resampling
from probestats.analysis.kernels.inference.scores import Scorer
from probestats.analysis.kernels.learners.layer_probe import null_metrics
from probestats.analysis.kernels.learners.mass_mean import MassMean


def nearest_centroid_metrics(x, y, splits):
    scores = np.empty(len(y))
    for train, test in zip(splits.train, splits.test, strict=True):
        centroids = NearestCentroid().fit(x[train], y[train]).centroids_
        scores[test] = metrics.euclidean_distances(x[test], centroids, squared=True) @ [1, -1]
    return [
        metrics.accuracy_score(y, scores > 0),
        metrics.balanced_accuracy_score(y, scores > 0),
        metrics.roc_auc_score(y, scores),
    ]


@pytest.mark.parametrize(("shape", "by_gram"), [((60, 150), True), ((200, 20), False)])
def test_the_form_that_suits_the_shape_equals_scikit_learns(shape, by_gram):
    x, y, units, splits, rng = problem(*shape)
    labels = resampling.permutations(y, units, np.zeros_like(y), splits, 60, rng)
    learner = MassMean(x, splits)
    by_draw = null_metrics(learner, labels, Scorer(y, units)).T
    assert (learner._permuted._gram is not None) == by_gram
    assert len(by_draw) == 60
    expected = [nearest_centroid_metrics(x, permuted, splits) for permuted in labels[:8]]
    np.testing.assert_allclose(by_draw[:8], expected)
