from claims import X, planted

from probestats import analysis
from probestats.report.sections.build import build
from probestats.report.sections.context import Context
from probestats.report.sections.questions import arrange


def first_line(*results):
    question = arrange(build(Context(list(results))))[0]
    return [(answer.about, answer.verdict.word) for answer in question.leads]


def test_results_that_disagree_are_both_on_the_first_screen():
    store = planted({"a": [X], "b": [X], "c": [-X], "d": [X]}, n=200)
    results = [analysis.transfer(store, train="a", test=name) for name in "bcd"]
    assert first_line(*results) == [("", "Yes"), ("", "No")]


def test_two_concepts_in_two_stores_of_one_model_each_get_their_answer():
    results = []
    for name in ("mood", "tone"):
        probe = analysis.probe(planted({name: [X]}), n_resamples=0)
        results.append(probe.assign_attrs(label_names={"column": name, "classes": ["a", "b"]}))
    assert first_line(*results) == [("'mood'", "Yes"), ("'tone'", "Yes")]
