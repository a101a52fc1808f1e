import numpy as np
import pandas as pd
import pytest

from probestats import analysis, stores
from probestats.report.sections.build import build
from probestats.report.sections.context import Context
from probestats.report.sections.wording import bounded


def store(model, layers=(0, 1, 2), flipped=False):
    """Layers drift apart. Only the last two have a direction, which is ``flipped`` or not."""
    rows = np.arange(80)
    x = np.random.default_rng(0).standard_normal((80, 3, 12)).cumsum(axis=1)
    x[:, 1:, 0] += (-4 if flipped else 4) * (rows % 2)[:, None]
    table = pd.DataFrame({"text": rows.astype(str), "label": rows % 2})
    return stores.from_arrays(x, table, model=model, layers=list(layers))


def section(result):
    return build(Context([result]))[0]


@pytest.fixture(scope="module")
def two():
    return analysis.similarity(store("org/base"), store("org/tuned", flipped=True), "label")


def test_two_models_are_named_and_compared_layer_by_layer(two):
    cka, cosine = (finding.sentence for finding in section(two).findings)
    least = bounded(two.sel(metric="cka", layer_a=1, layer_b=1))
    assert f"Between base and tuned, for layers of the same number, CKA runs from {least}" in cka
    assert "are negatively aligned in 2 of 3 pairs" in cosine


def test_the_map_greys_a_direction_that_is_not_shown(two):
    ax = section(two).pictures[0].figure.axes[2]
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("layer of base", "layer of tuned")
    assert ax.images[0].get_array().mask.tolist() == [[1, 1, 1], [1, 0, 0], [1, 0, 0]]


def test_one_store_compares_each_layer_with_the_next():
    overview = section(analysis.similarity(store("base"))).overview
    assert list(overview["pair"]) == ["layers 0 and 1", "layers 1 and 2"]


def test_models_of_other_depths_are_compared_at_the_nearest():
    result = analysis.similarity(store("small"), store("deep", (3, 7, 11)))
    assert list(section(result).overview["pair"]) == [
        f"layers {a} and {4 * a + 3}" for a in range(3)
    ]


def test_a_single_pair_has_its_sentence(two):
    sentence = section(two.sel(layer_a=1, layer_b=2)).findings[0].sentence
    assert sentence.endswith("(layers 1 and 2).")


def test_a_layer_alone_has_no_sentence():
    assert section(analysis.similarity(store("base"), layers=1)).findings == []
