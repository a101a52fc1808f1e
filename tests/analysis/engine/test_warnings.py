"""Warnings and nulls say what applies, and no more."""

import warnings

import numpy as np
import pandas as pd
import pytest
from analysis_cases import TWINS, forecasts, rows_of

from probestats import analysis, stores
from probestats.stores import ProbestatsError, ProbestatsWarning


def noise(seed, shares):
    rng, rows = np.random.default_rng(seed), np.arange(120)
    labels = rng.random(120) < np.repeat(shares, 40)
    table = pd.DataFrame({"text": [f"s{row}" for row in rows], "label": labels})
    return stores.from_arrays(rng.normal(size=(120, 2, 8)), table.assign(dataset=rows // 40))


def test_noise_seldom_gets_a_warning():
    with warnings.catch_warnings(record=True, action="always") as caught:
        for seed in range(60):
            analysis.probe(noise(seed, [0.5] * 3), n_resamples=0, baselines=False)
    # Each of two warnings has a level of 0.2%.
    assert len(caught) <= 1


def test_class_shares_that_really_differ_get_one():
    with pytest.warns(ProbestatsWarning, match="telling them apart"):
        analysis.probe(noise(0, [0.2, 0.5, 0.8]), n_resamples=0, baselines=False)


@pytest.mark.filterwarnings("ignore:.*[Ww]ords")
def test_a_target_of_whole_data_sets_is_permuted_across_them(topics):
    result = analysis.probe(rows_of(topics, *TWINS), target="negated", layers=0, n_resamples=99)
    assert result["null"].sel(metric="auroc").item().startswith("across the data sets")


def test_transfer_says_nothing_of_data_sets_that_it_does_not_use(topics):
    store = topics.assign_coords(label=topics["label"].where(topics["dataset"] != "topic2", 1))
    result = analysis.transfer(store, train="topic0", test="topic1", layers=0, n_resamples=0)
    assert (result.attrs["datasets"], result.attrs["caveats"]) == (["topic0", "topic1"], [])


def test_where_without_drop_is_named_as_the_cause(topics):
    with pytest.raises(ProbestatsError, match="drop=True"):
        analysis.probe(topics.where(topics["dataset"] == "topic0"))


@pytest.mark.parametrize("name", ["interval", "estimand"])
def test_a_users_column_never_replaces_a_results_own(name, topics):
    store = topics.assign_coords({name: topics["label"]})
    assert analysis.pca(store, datasets="topic0", layers=0)[name].dims == ("metric",)
    table = forecasts(200).assign(**{name: np.arange(200) % 2})
    assert analysis.calibration(table, by=name, n_resamples=100)[name].dims == ("metric",)


def test_effects_asks_for_no_option_that_it_lacks(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\nA,1\n")
    with pytest.raises(ProbestatsError, match=r"'p_true'.*header, or .* \(--outcome\)\.$"):
        analysis.effects(tmp_path / "a.csv")
