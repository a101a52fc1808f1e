import numpy as np
import pytest
from analysis_cases import TWINS, mean_difference, rows_of, value
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score

from probestats import analysis, statements, stores
from probestats.analysis import World, simulate
from probestats.core.schema import table_of


@pytest.fixture(scope="module")
def result(topics):
    return analysis.transfer(topics, train=["topic0", TWINS], layers=0)


def assert_follows_the_papers_protocol(result, topics, test):
    """Fit on all of topic0, and score all of the test set, centred on its own mean."""
    store = rows_of(topics, test)
    x, y = store["activations"][:, 0].values, store["label"].values
    scores = (x - x.mean(axis=0)) @ mean_difference(rows_of(topics, "topic0"))
    cell = result.sel(train="topic0", test=test)
    assert value(cell, "auroc") == pytest.approx(roc_auc_score(y, scores))
    assert value(cell, "accuracy") == ((scores > 0) == y).mean()


def test_an_unrelated_data_set_is_scored_by_the_papers_protocol(result, topics):
    assert_follows_the_papers_protocol(result, topics, "topic1")


def test_a_twin_is_scored_by_the_papers_protocol_if_groups_are_not_held_out(topics):
    result = analysis.transfer(topics, train="topic0", layers=0, hold_out_groups=False)
    assert_follows_the_papers_protocol(result, topics, "neg_topic0")


def test_a_union_is_named_by_its_data_sets(result):
    assert result["train"].values.tolist() == ["topic0", "topic0+neg_topic0"]


def test_only_the_training_set_and_its_twin_are_cross_fitted(result):
    assert result["cross_fitted"].sel(train="topic0").values.tolist() == [True] * 2 + [False] * 4


def test_training_on_both_twins_transfers_to_another_topics_negation(result):
    assert value(result, "auroc", "ci_low", train="topic0+neg_topic0", test="neg_topic1") > 0.7


def test_twins_shared_noise_does_not_pass_for_transfer():
    store = simulate(World(400, 600, "flat", groups="twins", signal=0), design="twins", n_layers=12)
    cell = {"train": "topic0", "test": "neg_topic0"}
    assert (value(analysis.transfer(store, hold_out_groups=False), "auroc", **cell) < 0.1).all()
    # A cross-fitted AUROC on 200 rows has a standard error of 0.06, and a mean of 12 has 0.017.
    held_out = value(analysis.transfer(store), "auroc", **cell)
    assert held_out.mean() == pytest.approx(0.5, abs=0.05)


def test_the_interval_of_the_fitted_probe_is_that_of_applying_it(result, topics):
    probe = analysis.probe(topics, datasets="topic0", layers=0, center="dataset", n_resamples=0)
    applied = analysis.apply_probe(probe, topics, datasets="topic1").sel(test="topic1")
    cell = result.sel(train="topic0", test="topic1")
    for side in ("low", "high"):
        np.testing.assert_allclose(cell[f"fitted_{side}"], applied[f"ci_{side}"], atol=1e-6)


def test_the_methods_interval_holds_that_of_the_fitted_probe(result):
    assert (result["ci_low"] <= result["fitted_low"] + 1e-12).all()
    assert (result["ci_high"] >= result["fitted_high"] - 1e-12).all()


def test_the_interval_of_the_gap_agrees_with_the_test(result):
    excludes_0 = result["gap_low"] * result["gap_high"] > 0
    assert (excludes_0 == (result["pvalue"].sel(metric="auroc") < 0.05)).all()


def test_shuffles_change_no_interval_or_test(result, topics):
    bare = analysis.transfer(topics, train=["topic0", TWINS], layers=0, n_resamples=0)
    assert set(result.data_vars) - set(bare.data_vars) == {"shuffled_low", "shuffled_high"}
    for name in bare.data_vars:
        np.testing.assert_allclose(bare[name], result[name], atol=1e-9)


@pytest.fixture(scope="module")
def real():
    """Cities and translations, in a layer where truth is the top component of both."""
    return rows_of(statements.example_store().sel(layer=[20]), "cities", "sp_en_trans").load()


@pytest.fixture(scope="module")
def from_random_labels(real):
    """Each layer has the rows of the cities' groups in another order, so labels mean nothing."""
    table, x, rng = table_of(real), real["activations"].values[:, 0], np.random.default_rng(0)
    group = np.unique(table["group"], return_inverse=True)[1]
    in_order = np.argsort(group, kind="stable")
    keys = np.where(table["dataset"] == "cities", rng.random((200, len(x))), 0)
    rows = np.argsort(group + keys, axis=1, kind="stable")[:, np.argsort(in_order)]
    store = stores.from_arrays(x[rows.T], table)
    result = analysis.transfer(store, train="cities", test="sp_en_trans", n_resamples=0)
    return result.sel(metric="auroc")


def test_probes_from_random_labels_seldom_transfer(from_random_labels):
    assert (from_random_labels["pvalue_fitted"] < 0.05).mean() > 0.7
    # 5%, and two standard errors of 200 draws.
    assert (from_random_labels["pvalue"] < 0.05).mean() <= 0.08


def test_the_real_probe_transfers(real):
    result = analysis.transfer(real, train="cities", test="sp_en_trans")
    assert value(result, "auroc", "pvalue") < 0.001


def test_the_shuffled_range_is_that_of_probes_from_random_labels(real, from_random_labels):
    cell = analysis.transfer(real, train="cities", test="sp_en_trans").sel(metric="auroc")
    low, high = (cell[f"shuffled_{side}"].item() for side in ("low", "high"))
    aurocs = from_random_labels["estimate"].values
    assert 0.85 < ((low <= aurocs) & (aurocs <= high)).mean() <= 1
    assert 0 <= low < 0.2 < 0.8 < high <= 1


def test_ones_own_classifier_is_retrained_too(topics):
    options = {"train": "topic0", "test": "topic1", "layers": 0}
    cell = analysis.transfer(topics, method=RidgeClassifier(), **options).sel(metric="auroc")
    assert cell["ci_low"] < cell["fitted_low"]
    assert cell["shuffled_low"] < 0.5 < cell["shuffled_high"]


def test_a_cell_does_not_depend_on_the_other_test_sets():
    options = {"train": "cities", "layers": 14, "n_resamples": 0}
    alone, beside = (
        analysis.transfer(statements.example_store(), test=tests, **options).sel(test="sp_en_trans")
        for tests in (["sp_en_trans"], ["sp_en_trans", ["cities", "sp_en_trans"]])
    )
    for name in ("gap", "ci_low", "ci_high", "pvalue"):
        np.testing.assert_allclose(beside[name], alone[name], rtol=1e-4)
