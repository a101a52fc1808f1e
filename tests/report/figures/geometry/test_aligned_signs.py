import numpy as np
import pandas as pd
import pytest

from probestats import analysis, stores
from probestats.report.figures.geometry.aligned_signs import with_aligned_signs

pytestmark = pytest.mark.filterwarnings("ignore:.*over 95% of the variance")
LABEL = np.arange(200) % 2


def components(sizes, label=LABEL):
    """In each layer, the label's feature and another have these sizes. Signs are scrambled."""
    rng = np.random.default_rng(0)
    features = np.transpose([2 * LABEL - 1, rng.standard_normal(200)])
    x = 0.05 * rng.standard_normal((200, len(sizes), 5))
    x[..., :2] += features[:, None] * np.array(sizes)
    store = stores.from_arrays(
        x, pd.DataFrame({"text": np.arange(200).astype(str), "label": label})
    )
    result = analysis.pca(store, n_components=2)
    signs = rng.choice([-1, 1], result["score"].isel(statement=0).shape)
    return result.assign(score=result["score"] * result["score"].isel(statement=0).copy(data=signs))


def gaps(result):
    scores = result["score"].transpose("statement", "layer", "component").to_numpy()
    return scores[LABEL == 1].mean(axis=0) - scores[LABEL == 0].mean(axis=0)


def test_the_classes_keep_their_sides_also_where_components_trade_places():
    result = components([(3, 1)] * 4 + [(1, 3)] * 4 + [(3, 1)] * 4)
    places = np.arange(12), [0] * 4 + [1] * 4 + [0] * 4
    assert (gaps(result)[places] < -1).any()
    assert (gaps(with_aligned_signs(result, "label"))[places] > 1).all()


@pytest.mark.parametrize("label", [LABEL, -1])
def test_each_layer_follows_the_one_before_and_only_signs_change(label):
    result = components([(3, 1)] * 8, label)
    scores = with_aligned_signs(result, "label")["score"]
    assert ((scores * scores.shift(layer=1)).sum("statement")[1:] > 0).all()
    np.testing.assert_array_equal(abs(scores), abs(result["score"].transpose(*scores.dims)))
