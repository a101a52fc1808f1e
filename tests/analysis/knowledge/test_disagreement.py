import numpy as np
import pandas as pd
import pytest
from analysis_cases import fact_store, perfect_answers, value

from probestats import analysis, report, stores
from probestats.stores import ProbestatsError

LABELS = np.arange(200) % 2
#: The model's answers about the facts, of which 60% are right.
ANSWERS = np.where(np.arange(200) % 10 < 4, 1 - LABELS, LABELS)


@pytest.fixture(scope="module")
def outcomes():
    """The answers in reverse order. They lean towards "true" everywhere, which the cut removes."""
    store = fact_store()
    table = pd.DataFrame(
        {name: store[name].values for name in ("text", "label", "group", "dataset")}
    )
    return table.assign(direction="", strength=0, p_true=0.6 + 0.2 * ANSWERS, p_false=0.1).iloc[
        ::-1
    ]


@pytest.fixture(scope="module")
def result(truth_probe, outcomes):
    return analysis.disagreement(truth_probe, outcomes)


@pytest.fixture(scope="module")
def readings(truth_probe):
    return truth_probe["best_layer_score"].values > 0


def test_every_disagreement_is_listed(result, readings):
    expected = fact_store()["text"].values[readings != ANSWERS]
    assert sorted(result["case_text"].values) == sorted(expected)


def test_the_cases_are_ordered_by_the_probes_confidence(result):
    confidence = np.abs(result["case_probe_score"].values)
    assert (np.diff(confidence) <= 0).all()
    assert confidence[0] > confidence[-1]


def test_the_probe_is_shown_to_be_right_more_often(result, readings):
    assert value(result, "difference") == pytest.approx((readings == LABELS).mean() - 0.6)
    assert value(result, "difference", "pvalue") < 0.001


def test_a_threshold_of_zero_leaves_the_models_lean_in(truth_probe, outcomes):
    result = analysis.disagreement(truth_probe, outcomes, threshold="zero")
    assert value(result, "model_accuracy") == 0.5


def test_outcomes_with_other_labels_are_refused(truth_probe, outcomes):
    with pytest.raises(ProbestatsError, match="with the same labels"):
        analysis.disagreement(truth_probe, outcomes.assign(label=1 - outcomes["label"]))


def test_a_perfect_model_is_perfect_on_unbalanced_data():
    store = fact_store().isel(statement=np.arange(200) % 6 != 0)
    probe = analysis.probe(store, n_resamples=0, baselines=False)
    assert value(analysis.disagreement(probe, perfect_answers(store)), "model_accuracy") == 1


def test_the_report_gives_the_verdict_and_the_first_case(result, tmp_path):
    page = report.write(result, tmp_path / "r.html").read_text(encoding="utf-8")
    assert "accuracy is higher than that of the model" in page
    assert f">{result['case_text'].values[0]}</td>" in page


@pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")
def test_a_selected_layer_is_the_one_that_is_scored(outcomes):
    store = fact_store()
    x = store["activations"].isel(layer=-1).to_numpy()
    noise = np.random.default_rng(0).normal(size=x.shape)
    table = outcomes.iloc[::-1][["text", "label", "group", "dataset"]].reset_index(drop=True)
    probe = analysis.probe(stores.from_arrays(np.stack([noise, x, x], 1), table), n_resamples=0)
    selected, named = (
        value(analysis.disagreement(one, outcomes, layer=layer), "probe_accuracy")
        for one, layer in ((probe.sel(layer=0), None), (probe, 0))
    )
    assert selected == named < 0.65
    with pytest.raises(ProbestatsError, match="this probe is a selection"):
        analysis.disagreement(probe.sel(layer=[0, 1]), outcomes)
