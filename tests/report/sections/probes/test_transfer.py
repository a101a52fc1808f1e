import numpy as np
import pytest
from claims import NONE, X, Y, answers, cells, planted, told

from probestats import analysis, report
from probestats.report.sections.build import build
from probestats.report.sections.context import Context

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")


@pytest.fixture(scope="module")
def store():
    return planted({"a": [X, X, X], "neg_a": [-X, Y, X]}, n=800)


def test_opposed_directions_reverse(store):
    (answer,) = answers(analysis.transfer(store, layers=0))
    assert (answer.question, answer.verdict.word) == ("Does it survive negation?", "No")
    assert "reverses across negation in both pairs, such as from a to neg_a" in answer.sentence


def test_a_shared_direction_carries_over(store):
    (answer,) = answers(analysis.transfer(store, layers=2))
    assert answer.verdict.word == "Yes"
    assert "still works across negation in both pairs" in answer.sentence
    assert all(cells(answer, "shuffled labels reach"))


def test_one_line_says_both_that_a_probe_reverses_and_that_one_trained_on_both_does_not():
    store = planted({"a": [X + 2 * Y], "neg_a": [X - 2 * Y]}, n=400)
    (answer,) = answers(analysis.transfer(store, train=["a", ["a", "neg_a"]]))
    assert "reverses across negation from a to neg_a" in answer.sentence
    assert answer.sentence.endswith("A probe trained on both of those reads both.")


def test_training_on_both_is_not_offered_as_a_cure_where_it_fails_on_another_topic():
    store = planted({"a": [X + 2 * Y], "neg_a": [X - 2 * Y], "neg_b": [NONE]}, n=400)
    _, negation = answers(analysis.transfer(store, train=["a", ["a", "neg_a"]]))
    assert negation.sentence.endswith("but is not shown to read every other data set.")


def test_the_figure_frames_the_cells_that_the_sentence_counts():
    result = analysis.transfer(planted({"a": [X], "b": [X], "c": [-X], "d": [NONE]}, n=400))
    (section,) = build(Context([result]))
    assert "in 2 of 12 pairs" in section.answers[0].sentence
    assert "It reverses in 4." in section.answers[0].sentence
    frames = {"-": set(), "--": set()}
    for patch in section.pictures[0].figure.axes[0].patches:
        if not patch.get_fill() and patch.get_edgecolor() == (0, 0, 0, 1):
            frames[patch.get_linestyle()].add(tuple(np.round(patch.get_center())))
    assert frames == {"-": {(0, 1), (1, 0)}, "--": {(0, 2), (2, 0), (1, 2), (2, 1)}}


def test_transfer_is_read_at_the_layer_that_the_first_line_names():
    store = planted({"a": [X / 8, X, X / 3], "b": [X / 8, X, X / 3]})
    probe, transfer = analysis.probe(store, n_resamples=0), analysis.transfer(store)
    first, *_, last = answers(probe, transfer)
    assert "best at layer 1" in first.sentence
    assert last.sentence.startswith("At layer 1,")


def test_a_union_that_holds_the_test_set_is_not_transfer(store):
    assert told(analysis.transfer(store, train=[["a", "neg_a"]])) == ""


def test_a_layer_picked_afterwards_is_the_one_described(store):
    assert told(analysis.transfer(store).sel(layer=1)).partition(": ")[2].startswith("At layer 1,")


def test_one_test_set_picked_afterwards_is_reported(store, tmp_path):
    selection = analysis.transfer(store).sel(test="a")
    assert "from neg_a to a" in told(selection)
    assert "from neg_a to a" in report.write(selection, tmp_path / "r.html").read_text("utf-8")


def test_a_high_auroc_from_a_set_with_nothing_to_learn_is_not_transfer():
    store = planted({"empty": [NONE], "sorted": [5 * X]})
    result = analysis.transfer(store, train="empty", test="sorted")
    assert np.abs(result["estimate"].sel(metric="auroc") - 0.5) > 0.45
    assert told(result).startswith("Not shown: At layer 0, a probe is not shown to work from empty")
