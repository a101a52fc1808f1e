import numpy as np
import pandas as pd
import pytest
from claims import answers, cells

from probestats import analysis, stores
from probestats.report.number import Number
from probestats.report.sections.build import build
from probestats.report.sections.context import Context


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
    cka, cosine = (answer.sentence for answer in answers(two))
    least = Number.of(two.sel(metric="cka", layer_a=1, layer_b=1))
    assert f"between base and tuned is lowest at layer 1: CKA {least}" in cka
    assert "are opposed in 2 of 3 pairs" in cosine


def test_the_map_greys_a_direction_that_is_not_shown(two):
    ax = section(two).pictures[1].figure.axes[0]
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("layer of base", "layer of tuned")
    assert ax.images[0].get_array().mask.tolist() == [[1, 1, 1], [1, 0, 0], [1, 0, 0]]


def test_one_store_compares_each_layer_with_the_next():
    (answer,) = answers(analysis.similarity(store("base")))
    assert cells(answer, "pair") == ["layers 0 and 1", "layers 1 and 2"]


def test_models_of_other_depths_are_compared_at_the_nearest():
    result = analysis.similarity(store("small"), store("deep", (3, 7, 11)))
    assert cells(answers(result)[0], "pair") == [f"layers {a} and {4 * a + 3}" for a in range(3)]


def test_a_single_pair_has_its_sentence(two):
    assert "tuned at layers 1 and 2: CKA" in answers(two.sel(layer_a=1, layer_b=2))[0].sentence


def test_a_layer_alone_has_no_sentence():
    assert answers(analysis.similarity(store("base"), layers=1)) == []
