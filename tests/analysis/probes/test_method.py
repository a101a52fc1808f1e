"""Each probing method, as `probe` runs it."""

from functools import partial

import numpy as np
import pytest
import xarray as xr
from analysis_cases import TWINS, cosine_between, quick_probe, rows_of, value
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score

from probestats import analysis
from probestats.analysis import World, simulate
from probestats.analysis.probes.method import Method
from probestats.core.methods import METHODS
from probestats.stores import ProbestatsError, ProbestatsWarning


@pytest.fixture(scope="module")
def planted():
    """Twins with one planted direction, whose first feature is constant."""
    store = simulate(World(300, 20, "flat", groups="twins", signal=1.0, cosine=1), design="twins")
    store["activations"][:, :, 0] = 7.0
    return store


@pytest.fixture(scope="module", params=METHODS)
def method(request):
    return request.param


@pytest.fixture(scope="module")
def result(method, planted):
    return analysis.probe(planted, method=method, n_resamples=39)


def test_the_planted_direction_is_found(result, planted):
    direction = result["direction"][0, 1:].to_numpy()
    assert cosine_between(direction, planted["planted"][0, 0, 1:].to_numpy()) > 0.85


def test_a_constant_feature_gets_no_weight(result):
    assert result["direction"][0, 0] == 0


def test_the_planted_signal_is_read_and_beats_every_permutation(result):
    assert value(result, "auroc", "ci_low") > 0.9
    assert value(result, "auroc", "pvalue") == 1 / 40


def test_a_direction_has_a_cone_or_a_stability_or_both(method, result):
    spreads = {"mass_mean": {"cone"}, "ccs": {"stability"}, "ttpd": {"stability"}}
    expected = spreads.get(method, {"cone", "stability"})
    assert {"cone", "stability"} & set(result.variables) == expected
    assert all(0 < result[name] < 90 for name in expected)


@pytest.mark.parametrize("name", ["mass_mean", "lda", "logistic"])
def test_pure_noise_is_said_to_have_no_stable_direction(name):
    noise = analysis.simulate(analysis.World(80, 64, "flat", signal=0))
    result = analysis.probe(noise, method=name, n_resamples=39, baselines=False)
    assert result["cone"] > 60
    assert "no stable direction" in " ".join(result.attrs["caveats"])


@pytest.mark.parametrize("classifier", [*METHODS, RidgeClassifier()])
@pytest.mark.filterwarnings("ignore:.*below chance")
def test_a_rows_score_owes_nothing_to_the_other_rows_of_its_fold(classifier, topics):
    run = partial(quick_probe, method=classifier, datasets=TWINS)
    before = run(topics)
    row, *others = before["statement"].values[before["fold"].values == 0]
    changed = topics.copy(deep=True)
    changed["activations"][others] = changed["activations"][others] * -3 + 1
    old, new = before["score"], run(changed)["score"]
    assert not np.allclose(new.sel(statement=others), old.sel(statement=others), rtol=0.1)
    assert new.sel(statement=row).item() == pytest.approx(
        old.sel(statement=row).item(), rel=0.02 if classifier == "ccs" else 1e-3
    )


def probe_with_trees(store):
    return analysis.probe(
        store, method=ExtraTreesClassifier(8), datasets="topic0", layers=0, n_resamples=0
    )


@pytest.fixture(scope="module")
def by_trees(topics):
    return probe_with_trees(topics)


def test_a_users_estimator_is_seeded(by_trees, topics):
    xr.testing.assert_identical(probe_with_trees(topics), by_trees)


def test_a_users_estimator_is_scored_without_a_direction(by_trees):
    assert "direction" not in by_trees
    assert value(by_trees, "auroc", "ci_low") > 0.7


@pytest.mark.parametrize(
    ("fit", "options"),
    [(analysis.probe, {"n_resamples": 0}), (analysis.erase, {"concept": "logprob"})],
)
def test_ccs_warns_when_it_collapses(topics, fit, options):
    alike = rows_of(topics, *TWINS).copy(deep=True)
    alike["activations"][80:] = alike["activations"][:80].values + 1
    with pytest.warns(ProbestatsWarning) as caught:
        fit(alike, method="ccs", layers=0, **options)
    assert any("CCS collapsed" in str(warning.message) for warning in caught)


def test_ccs_is_refused_without_contrast_pairs():
    with pytest.raises(ProbestatsError, match="contrast pairs"):
        analysis.probe(simulate(World(60, 4)), method="ccs")


def test_the_logistic_test_is_not_blinded_by_one_huge_feature():
    store = simulate(World(200, 20, "flat", signal=0.7))
    store["activations"][:, :, 1] *= 300
    with pytest.warns(ProbestatsWarning, match="the features 1 hold"):
        result = analysis.probe(store, method="logistic", n_resamples=39)
    assert value(result, "auroc", "pvalue") == 1 / 40


@pytest.mark.parametrize("name", METHODS)
def test_a_method_s_name_and_its_public_class_have_the_same_traits(name):
    estimator = getattr(analysis, METHODS[name].estimator)()
    assert Method.of(name).traits == Method.of(estimator).traits == METHODS[name]


def test_a_subclass_can_do_what_its_parent_can_under_its_own_name():
    class Mine(analysis.MassMeanProbe):
        pass

    traits = Method.of(Mine()).traits
    assert (traits.name, traits.streams, traits.unbiased_direction) == ("Mine", True, True)


def test_nothing_is_assumed_of_another_library_s_classifier():
    traits = Method.of(RidgeClassifier()).traits
    assert (traits.name, traits.streams, traits.unbiased_direction) == (
        "RidgeClassifier",
        False,
        False,
    )


@pytest.fixture(scope="module")
def negations():
    """Two topics and their negations, whose means lie apart as in a real model."""
    store = simulate(World(200, 30, "flat", groups="twins", signal=0.3), design="shared")
    offset = np.random.default_rng(0).standard_normal(30) / 5
    store["activations"].values += store["negated"].values[:, None, None] * offset
    return store


def test_ttpd_transfers_as_when_fitted_to_uncentred_activations(negations):
    train, test = rows_of(negations, *TWINS), rows_of(negations, "topic1")
    probe = analysis.TTPDProbe().fit(
        train["activations"][:, 0], train["label"], datasets=train.dataset, negated=train.negated
    )
    expected = roc_auc_score(test["label"], probe.decision_function(test["activations"][:, 0]))
    with pytest.warns(ProbestatsWarning, match="erase the polarity direction"):
        result = analysis.transfer(negations, train=[TWINS], test="topic1", method="ttpd")
    assert value(result, "auroc") == pytest.approx(expected)
    assert result.attrs["parameters"]["center"] == "train"


@pytest.mark.parametrize(
    "analyse", [partial(analysis.probe, n_resamples=0), partial(analysis.erase, concept="length")]
)
def test_no_analysis_centres_the_polarity_of_ttpd_away(analyse, negations):
    store = negations.assign_coords(length=("statement", np.arange(negations["label"].size) % 7))
    with pytest.warns(ProbestatsWarning, match="erase the polarity direction"):
        centred = analyse(store, method="ttpd", center="dataset")
    np.testing.assert_array_equal(centred["estimate"], analyse(store, method="ttpd")["estimate"])


@pytest.mark.parametrize(("share", "offset", "harmed"), [(0.65, 0, 1), (0.65, 20, 0), (0.5, 20, 0)])
def test_ccs_warns_if_the_sides_differ_mostly_in_truth(share, offset, harmed, recwarn):
    rng = np.random.default_rng(0)
    plain = np.arange(400) < share * 400
    y, negated = np.concatenate([plain, ~plain]), np.repeat([0, 1], 400)
    x = rng.standard_normal((800, 10))
    x[:, :2] += np.column_stack([4 * y, offset * negated])
    probe = analysis.CCSProbe().fit(x, y, negated=negated, pairs=np.tile(np.arange(400), 2))
    assert (roc_auc_score(y, probe.decision_function(x)) < 0.95) == harmed
    assert any("must project out" in str(warning.message) for warning in recwarn) == harmed


def test_a_subclass_with_its_own_fit_is_run(topics):
    class Reversed(analysis.MassMeanProbe):
        def fit(self, X, y):
            return super().fit(X, 1 - y)

    options = {"datasets": "topic0", "layers": 0, "n_resamples": 0}
    with pytest.warns(ProbestatsWarning, match="below chance"):
        own = analysis.probe(topics, method=Reversed(), **options)
    assert value(own, "auroc") == pytest.approx(
        1 - value(analysis.probe(topics, **options), "auroc")
    )
