import re

import pytest
from claims import NONE, X, answers, cells, planted, told

from probestats import analysis
from probestats.report.number import BAND, Number

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")


@pytest.fixture(scope="module")
def store():
    return planted({"signal": [X / 3] * 6, "noise": [NONE] * 6})


@pytest.fixture(scope="module")
def signal(store):
    return analysis.probe(store, datasets="signal")


@pytest.fixture(scope="module")
def noise(store):
    return analysis.probe(store, datasets="noise")


def test_the_best_layer_is_named_with_an_interval_that_allows_for_the_choice(signal):
    auroc = signal.sel(metric="auroc")
    best = auroc.sel(layer=auroc["estimate"].idxmax())
    assert str(Number.of(best, BAND)) != str(Number.of(best))
    answer = answers(signal)[0]
    assert answer.verdict.word == "Yes"
    assert answer.sentence.startswith(
        f"The label is readable in signal, best at layer {best['layer'].item()}: "
        f"AUROC {Number.of(best, BAND)}."
    )
    assert cells(answer, "nested score")[0].startswith(f"{auroc['best_layer_estimate'].item():.2f}")


def test_the_data_on_which_a_probe_fails_are_counted_and_named(signal, noise):
    answer = answers(noise, signal)[0]
    assert answer.verdict.word == "Partly"
    assert "readable in 1 of 2 data sets" in answer.sentence
    assert re.search(r" in signal, down to 0\.[45]\d in noise\.", answer.sentence)
    assert cells(answer, "verdict") == ["undecided", "readable"]


def test_a_layer_that_is_best_only_on_average_is_said_to_be():
    store = planted({"a": [X / 2, X], "b": [X / 2, NONE]}, n=400)
    results = [analysis.probe(store, datasets=name, n_resamples=0) for name in "ab"]
    assert "in both data sets, best on average at layer 0:" in answers(*results)[0].sentence


def test_a_data_set_that_is_readable_only_in_another_layer_is_quoted_there():
    store = planted({"a": [X, NONE], "b": [NONE, X / 2]})
    answer = answers(*(analysis.probe(store, datasets=name, n_resamples=0) for name in "ab"))[0]
    assert cells(answer, "layer") == ["0", "1"]
    assert "(for b, at layer 1)." in answer.sentence


def test_a_comparison_of_two_different_layers_names_both():
    probe = analysis.probe(planted({"a": [NONE, X]}), n_resamples=0)
    text = told(analysis.compare(probe, probe, layers=[(1, 0)]))
    assert "with the first at layer 1 and the second at layer 0" in text


def test_layers_that_tie_for_best_are_named_and_no_others():
    def sentence(directions):
        return answers(analysis.probe(planted({"a": directions}), n_resamples=0))[0].sentence

    assert sentence([NONE, 2 * X, 2 * X, 2 * X, NONE]).endswith("Layers 1-3 are tied for best.")
    assert "tied" not in sentence([NONE, 2 * X, NONE])


def test_a_probe_that_fails_everywhere_is_not_credited(noise):
    assert told(noise).startswith("Not shown: The label is not shown to be readable in noise")


def test_noise_in_many_layers_gives_no_claim_though_some_layer_looks_good():
    lucky = claims = 0
    for seed in range(10):
        store = planted({"noise": [NONE] * 30}, n=40, seed=seed)
        probe = analysis.probe(store, n_resamples=0, baselines=False)
        lucky += bool((probe["pvalue"] < 0.05).any())
        claims += answers(probe)[0].verdict.word != "Not shown"
    assert lucky >= 3
    assert claims == 0


def test_a_giveaway_in_the_words_is_a_possible_confound():
    store = planted({"a": [X]})
    texts = [f"{'good' if k % 2 else 'bad'} {k}" for k in range(120)]
    store = store.assign_coords(text=("statement", texts))
    results = [
        analysis.probe(store, n_resamples=0),
        analysis.probe(store, method="lda", n_resamples=0, baselines=False),
    ]
    confound = answers(*results)[1]
    assert (confound.question, confound.verdict.word) == ("Is it just a confound?", "Possibly")
    assert re.search(
        r"wording alone \(AUROC 1.00 .* may be as good as the probe \(", told(*results)
    )


def test_words_that_say_nothing_are_no_sign_of_a_confound():
    assert answers(analysis.probe(planted({"a": [X]}), n_resamples=0))[1].verdict.word == "No sign"


def test_a_layer_picked_afterwards_keeps_the_band_for_all_layers():
    probe = analysis.probe(planted({"a": [X / 3] * 8}), n_resamples=0).sel(layer=3)
    band = str(Number.of(probe.sel(metric="auroc"), BAND))
    assert band != str(Number.of(probe.sel(metric="auroc")))
    assert band in told(probe)
