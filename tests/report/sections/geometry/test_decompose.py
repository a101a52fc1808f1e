import pytest
from claims import answers

from probestats import analysis

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")


@pytest.mark.parametrize(("design", "words"), [("shared", "Yes"), ("no_direction", "Not shown")])
def test_the_verdict_on_negations(design, words):
    store = analysis.simulate(analysis.World(300, 16, "flat", signal=1), design=design)
    result = analysis.decompose(store)
    assert answers(result)[0].verdict.word == words
