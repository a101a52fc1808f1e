"""Probes that are fitted to tokens and scored by row."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from chats import by_row, chat, planted
from sklearn.linear_model import LogisticRegression

from probestats import analysis, stores
from probestats.analysis.engine.select import select
from probestats.analysis.probes.tokens.span_labels import token_labels
from probestats.analysis.probes.tokens.token_scores import used_tokens
from probestats.stores import ProbestatsError, ProbestatsWarning

QUICK = {"n_resamples": 0, "baselines": False}


@pytest.fixture(scope="module")
def tokens():
    return planted()


def auroc(result):
    return result["estimate"].sel(metric="auroc", layer=1).item()


def test_mean_pooling_equals_a_probe_on_the_pooled_store(tokens):
    ours, pooled = (analysis.probe(one, n_resamples=99) for one in (tokens, stores.pool(tokens)))
    for name in ("estimate", "ci_low", "pvalue", "direction", "intercept", "score", "cone"):
        np.testing.assert_allclose(ours[name], pooled[name], rtol=1e-4, atol=1e-5, err_msg=name)


def test_a_rows_score_pools_its_tokens_scores_from_the_other_folds(tokens):
    result = analysis.probe(tokens, pool="max", layers=1, **QUICK)
    rows, y = [row[:, 1] for row in by_row(tokens)], tokens["label"].values
    means, train = np.array([row.mean(axis=0) for row in rows]), result["fold"].values != 0
    direction = means[train & (y == 1)].mean(axis=0) - means[train & (y == 0)].mean(axis=0)
    pooled = np.array([(row @ direction).max() for row in rows])
    pooled -= (pooled[train & (y == 1)].mean() + pooled[train & (y == 0)].mean()) / 2
    np.testing.assert_allclose(result["score"][~train, 0], pooled[~train], atol=1e-5)
    highest = [own.max() for own in by_row(tokens, result["token_score"])]
    np.testing.assert_allclose(result["score"][:, 0], highest, atol=1e-5)


def test_logistic_equals_scikit_learn_with_every_row_weighing_the_same(tokens):
    result = analysis.probe(tokens, method="logistic", layers=1, **QUICK)
    lengths, x = tokens["n_tokens"].values, tokens["activations"].values[:, 1].astype(float)
    weights = np.repeat(1 / lengths / len(lengths), lengths) / result["penalty"].item()
    y = np.repeat(tokens["label"].values, lengths)
    expected = LogisticRegression(tol=1e-10).fit(x, y, sample_weight=weights).coef_[0]
    np.testing.assert_allclose(result["direction"][0], expected, atol=1e-5)


def test_the_maximum_finds_one_token_that_the_mean_dilutes(tokens):
    first, second = (analysis.probe(tokens, pool=rule, **QUICK) for rule in ("max", "mean"))
    assert analysis.compare(first, second)["ci_low"].sel(metric="accuracy", layer=1) > 0


def test_a_small_budget_changes_no_mass_mean_probe(tokens):
    whole, streamed = (analysis.probe(tokens, pool="max", memory=m, **QUICK) for m in (None, 5e-6))
    xr.testing.assert_allclose(whole, streamed, atol=1e-5)


def test_logistic_says_which_sample_of_tokens_a_small_budget_allows(tokens):
    with pytest.warns(
        ProbestatsWarning, match="at most 2 evenly spaced tokens of each row: 240 of"
    ):
        result = analysis.probe(tokens, method="logistic", pool="max", memory=0.001, **QUICK)
    assert result.sizes["token"] == tokens.sizes["token"]


def test_spans_give_the_direction_of_the_marked_tokens(tokens):
    result = analysis.probe(tokens, spans="token_marked", pool="max", **QUICK)
    np.testing.assert_allclose(result["direction"][1], [4, 0, 0, 0, 0, 0, 0, 0], atol=0.45)
    assert auroc(result) > 0.95


def labels_of(span, label=1):
    """Label the tokens "Hi", and of the last reply "It", " is", " in" and " Peru"."""
    messages = chat("Q", "Hi", "Q", "It is in Peru")
    table = pd.DataFrame({"messages": [messages], "label": label, "spans": json.dumps(span)})
    places = {"message": [1, 3, 3, 3, 3], "start": [0, 0, 2, 5, 8], "stop": [2, 2, 5, 8, 13]}
    store = stores.from_arrays(np.ones((5, 2)), table, lengths=[5], tokens=places)
    sample = select(store, target="label", tokens=True)
    return token_labels(sample, used_tokens(sample), "spans").tolist()


@pytest.mark.parametrize("span", [["in Peru"], [[6, 13]], [7, 10], [{"start": 6, "end": 13}]])
def test_a_span_is_a_text_or_a_range_of_the_last_reply(span):
    assert labels_of(span) == [0, 0, 0, 1, 1]


def test_spans_may_mark_class_0():
    assert labels_of(["It"], label=0) == [1, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("span", "cause"),
    [(["Chile"], "not in the last"), ([[6, 14]], "within the 13"), ([], "no row")],
)
def test_a_span_that_marks_nothing_is_refused(span, cause):
    with pytest.raises(ProbestatsError, match=cause):
        labels_of(span)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "lda"}, r"not lda.*stores\.pool"),
        ({"center": "dataset"}, r"stores\.pool"),
        ({"method": "logistic", "n_resamples": 9}, "Leave n_resamples out"),
        ({"pool": "median"}, "pool"),
    ],
)
def test_what_tokens_do_not_allow_is_refused(tokens, options, cause):
    with pytest.raises(ProbestatsError, match=cause):
        analysis.probe(tokens, **options)


@pytest.mark.parametrize("option", ["pool", "spans"])
def test_the_options_of_tokens_are_refused_elsewhere(tokens, option):
    with pytest.raises(ProbestatsError, match=f"{option}=.*token"):
        analysis.probe(stores.pool(tokens), **{option: "mean"})


@pytest.fixture(scope="module")
def bare():
    return analysis.probe(stores.pool(planted(seed=1), "last"), **QUICK)


def test_a_probe_from_single_vectors_scores_every_token(tokens, bare):
    result = analysis.apply_probe(bare, tokens, pool="max")
    expected = (tokens["activations"] * bare["direction"]).sum("feature") + bare["intercept"]
    np.testing.assert_allclose(result["token_score"], expected, atol=1e-4)
    np.testing.assert_allclose(
        result["score"], [r.max(axis=0) for r in by_row(tokens, expected)], atol=1e-4
    )


def test_two_rules_of_an_applied_probe_are_compared_in_pairs(tokens, bare):
    first, second = (analysis.apply_probe(bare, tokens, pool=rule) for rule in ("last", "mean"))
    result = analysis.compare(first, second).sel(metric="auroc", layer=1)
    assert result["estimate"] == pytest.approx(auroc(first) - auroc(second))
    assert result["ci_low"] > 0
