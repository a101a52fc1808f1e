import numpy as np
import pytest
from analysis_cases import any_targets, assert_close, rows_of, value, with_column

from probestats import analysis, stores
from probestats.stores import ProbestatsError, ProbestatsWarning


@pytest.fixture(scope="module")
def probe(topics):
    return analysis.probe(topics, datasets="topic0", n_resamples=0)


@pytest.fixture(scope="module")
def probe_path(probe, tmp_path_factory):
    path = tmp_path_factory.mktemp("probe") / "p.safetensors"
    stores.save_directions(probe, path)
    return path


@pytest.fixture(scope="module")
def unseen(topics):
    """Two topics that the probe has not seen, of which only topic1 has labels."""
    store = rows_of(topics, "topic1", "topic2")
    return store.assign_coords(label=store["label"].where(store["dataset"] == "topic1", -1))


@pytest.fixture(scope="module")
def applied(probe_path, unseen):
    return analysis.apply_probe(probe_path, unseen)


@pytest.fixture(scope="module")
def estimator(topics):
    train = rows_of(topics, "topic0").sel(layer=1)
    return analysis.MassMeanProbe().fit(train["activations"].values, train["label"].values)


def test_a_saved_probe_gives_the_scores_of_a_saved_estimator(
    applied, estimator, unseen, topics, tmp_path
):
    estimator.save(tmp_path / "e.safetensors", store=topics, layer=1)
    loaded = analysis.LinearProbe.load(tmp_path / "e.safetensors")
    expected = loaded.decision_function(unseen["activations"].sel(layer=1).values)
    assert_close(applied["score"].sel(layer=1), expected, atol=1e-9)


def test_a_labelled_data_set_gets_the_estimators_accuracy(applied, estimator, unseen):
    test = rows_of(unseen, "topic1").sel(layer=1)
    expected = estimator.score(test["activations"].values, test["label"].values)
    assert value(applied, "accuracy", layer=1, test="topic1") == expected


def test_an_unlabelled_data_set_gets_no_accuracy(applied):
    assert np.isnan(value(applied, "accuracy", test="topic2")).all()


def test_scoring_the_training_groups_is_warned_of(probe_path, topics):
    with pytest.warns(ProbestatsWarning, match="trained on groups"):
        analysis.apply_probe(probe_path, topics)


def test_another_models_store_is_refused(probe, unseen):
    with pytest.raises(ProbestatsError, match="model 'simulation', not 'other'"):
        analysis.apply_probe(probe, unseen.assign_attrs(model="other"))


def test_a_saved_probe_is_not_replaced_unasked(probe, probe_path):
    with pytest.raises(ProbestatsError, match="already exists"):
        stores.save_directions(probe, probe_path)


@pytest.fixture(scope="module")
def worded(topics):
    """A store with a target in words, and a unit of the user's own."""
    kind = topics["label"].copy(data=np.where(topics["label"], "neutral", "harmful"))
    return topics.assign_coords(kind=kind, region="r" + topics["group"])


def probe_kind(store, **options):
    return analysis.probe(
        store, datasets="topic0", target="kind", layers=0, n_resamples=0, **options
    )


@pytest.fixture(scope="module")
def kind_probe(worded):
    return probe_kind(worded)


def renamed(store, old, new):
    return store.assign_coords(kind=store["kind"].where(store["kind"] != old, new))


def test_the_training_groups_are_recognised_by_the_probes_own_unit(worded):
    twins = rows_of(worded, "neg_topic0")
    regrouped = twins.assign_coords(group="other " + twins["group"])
    probe = probe_kind(worded, groups="region")
    with pytest.warns(ProbestatsWarning, match="trained on groups"):
        analysis.apply_probe(probe, regrouped)


def test_the_positive_class_stays_however_the_other_word_sorts(kind_probe, worded):
    store = rows_of(worded, "topic1")
    expected = value(analysis.apply_probe(kind_probe, store), "auroc")
    result = analysis.apply_probe(kind_probe, renamed(store, "harmful", "toxic"))
    assert value(result, "auroc") == expected > 0.8


def test_a_store_without_the_positive_word_is_refused(kind_probe, worded):
    store = renamed(rows_of(worded, "topic1"), "neutral", "benign")
    with pytest.raises(ProbestatsError, match="fitted to recognise 'neutral'"):
        analysis.apply_probe(kind_probe, store)


def test_a_probe_that_centres_each_data_set_refuses_one_of_a_single_class(worded):
    store = rows_of(worded, "topic1")
    probe = probe_kind(worded, center="dataset")
    with pytest.raises(ProbestatsError, match="of one class"):
        analysis.apply_probe(probe, store.isel(statement=store["label"].values == 1))


def test_another_model_is_scored_only_when_asked_and_is_recorded():
    fitted = analysis.probe(any_targets(model="base"), n_resamples=0, baselines=False)
    tuned = any_targets(seed=1, model="tuned")
    tuned = with_column(tuned, text=np.arange(180).astype(str), dataset=["new"] * 180)
    with pytest.raises(ProbestatsError, match="other_model=True"):
        analysis.apply_probe(fitted, tuned)
    result = analysis.apply_probe(fitted, tuned, other_model=True)
    assert result["estimate"].sel(metric="auroc", layer=1) > 0.95
    assert (result.attrs["model"], result.attrs["parameters"]["probe_model"]) == ("tuned", "base")
    assert "fitted to another model, 'base'" in result.attrs["caveats"][0]


def test_another_model_needs_the_same_width_and_site():
    store = any_targets().assign_attrs(site="residual")
    fitted = analysis.probe(store, n_resamples=0, baselines=False)
    for other, words in (
        (any_targets(width=9), "not 9"),
        (store.assign_attrs(site="mlp"), "mlp"),
    ):
        with pytest.raises(ProbestatsError, match=words):
            analysis.apply_probe(fitted, other, other_model=True)
