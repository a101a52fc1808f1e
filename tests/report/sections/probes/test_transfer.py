import re

import numpy as np
import pytest
from claims import NONE, X, Y, planted, told

from probestats import analysis

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")


@pytest.fixture(scope="module")
def store():
    return planted({"a": [X, X, X], "neg_a": [-X, Y, X]}, n=800)


def test_opposed_directions_point_the_wrong_way(store):
    text = told(analysis.transfer(store, layers=0))
    assert "in none of 2 pairs" in text
    assert "wrong way in 2" in text


def test_a_shared_direction_carries_over(store):
    text = told(analysis.transfer(store, layers=2))
    assert "learned carries over in 2 of 2 pairs" in text
    assert re.search(r"shuffled labels reach 0\.\d\d to [01]\.\d\d", text)
    assert "wrong way" not in text


def test_a_union_that_holds_the_test_set_is_not_transfer(store):
    assert told(analysis.transfer(store, train=[["a", "neg_a"]])) == ""


def test_a_layer_picked_afterwards_is_the_one_described(store):
    assert told(analysis.transfer(store).sel(layer=1)).startswith("At layer 1,")


def test_a_high_auroc_from_a_set_with_nothing_to_learn_is_not_transfer():
    store = planted({"empty": [NONE], "sorted": [5 * X]})
    result = analysis.transfer(store, train="empty", test="sorted")
    assert np.abs(result["estimate"].sel(metric="auroc") - 0.5) > 0.45
    text = told(result)
    assert "shown to carry over in none" in text
    assert "wrong way" not in text
