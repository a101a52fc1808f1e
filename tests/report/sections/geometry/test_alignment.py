import pytest
from claims import NONE, X, Y, answers, cells, planted, told

from probestats import analysis

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")


@pytest.fixture(scope="module")
def alignment():
    return analysis.alignment(planted({"a": [X, X, X], "neg_a": [-X, Y, X]}, n=800))


def test_each_layer_gets_its_planted_relation(alignment):
    (answer,) = answers(alignment)
    assert cells(answer, "in all layers") == ["opposed in 0; orthogonal in 1; the same in 2"]


@pytest.mark.parametrize(
    ("layer", "verdict", "relation"),
    [(0, "No", "opposed"), (1, "No", "orthogonal"), (2, "Yes", "the same")],
)
def test_a_layer_picked_afterwards_is_the_one_described(alignment, layer, verdict, relation):
    start = f"{verdict}: At layer {layer}, the directions of the label in a and neg_a"
    assert told(alignment.sel(layer=layer)).startswith(f"{start} are {relation}: ")


def test_many_pairs_are_counted():
    store = planted({"a": [X], "b": [X], "c": [-X], "d": [NONE]}, n=400)
    (answer,) = answers(analysis.alignment(store))
    assert "the same in 1 of 6 pairs, such as a and b" in answer.sentence
    assert cells(answer, "verdict").count("opposed") == 2
