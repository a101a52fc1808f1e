"""Massive features and rows are named, and features can be standardised."""

import numpy as np
import pytest
from analysis_cases import value
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from probestats import analysis
from probestats.analysis import World, simulate
from probestats.stores import ProbestatsWarning


@pytest.fixture
def clean():
    return simulate(World(200, 20, "flat", groups="pairs", signal=0.7), design="shared")


def times(store, factor, **place):
    store = store.copy(deep=True)
    store["activations"][place] *= factor
    return store


@pytest.mark.parametrize("memory", [None, 1e-5])
@pytest.mark.parametrize("analyse", [analysis.probe, analysis.transfer, analysis.pca])
def test_a_massive_feature_is_named(analyse, memory, clean):
    with pytest.warns(ProbestatsWarning, match="In layer 0, the features 3 hold over 95%"):
        result = analyse(times(clean, 1e4, feature=3), datasets="topic0", memory=memory)
    assert any("standardize=True" in caveat for caveat in result.attrs["caveats"])


def test_massive_rows_are_named(clean):
    with pytest.warns(ProbestatsWarning, match="2 statements, such as") as caught:
        analysis.pca(times(clean, 100, statement=[5, 9]), datasets="topic0")
    assert repr(clean["text"][5].item()) in str(caught[0].message)


@pytest.mark.parametrize("method", ["mass_mean", "lda", "logistic", LogisticRegression(tol=1e-8)])
def test_standardised_probes_are_those_of_scaled_activations(method, clean):
    store = times(clean.isel(statement=(clean["dataset"] == "topic0").values), 1e4, feature=3)
    x = store["activations"].to_numpy()[:, 0].astype(float)
    scaled = store.assign(activations=(store["activations"].dims, scale(x)[:, None]))
    ours = analysis.probe(store, method=method, standardize=True, n_resamples=20)
    expected = analysis.probe(scaled, method=method, n_resamples=20)
    assert value(ours, "auroc") == pytest.approx(value(expected, "auroc"), abs=0.002)
    assert value(ours, "auroc", "ci_low") > 0.8
    np.testing.assert_allclose(
        x @ ours["direction"][0].values + ours["intercept"].item(),
        scale(x) @ expected["direction"][0].values + expected["intercept"].item(),
        atol=0.02,
    )


def test_standardised_transfer_ignores_the_scale_of_a_feature(clean):
    one, other = (
        analysis.transfer(store, train="topic0", test="topic1", method="lda", standardize=True)
        for store in (clean, times(clean, 1024, feature=3))
    )
    np.testing.assert_allclose(one["ci_low"], other["ci_low"])


def test_a_data_set_that_varies_more_as_a_whole_is_no_fault(clean):
    louder = times(clean, 100, statement=np.flatnonzero(clean["dataset"] == "topic1"))
    assert not any("far out" in caveat for caveat in analysis.pca(louder).attrs["caveats"])


def test_rows_that_drag_their_whole_data_set_out_are_named(clean):
    rows = np.flatnonzero(clean["dataset"] == "topic1")[:10]
    clean["activations"][rows] += 300
    with pytest.warns(ProbestatsWarning, match="10 statements, such as"):
        analysis.pca(clean)
