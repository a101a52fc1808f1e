"""Numbers, classes and splits, from the commands to what the report says."""

from functools import partial

import numpy as np
import pytest
from analysis_cases import any_targets, with_column
from claims import told
from matplotlib.figure import Figure

from probestats import analysis, report, statements, stores, studies
from probestats.core.schema import table_of
from probestats.stores import ProbestatsError

STORE = any_targets()
quick = partial(analysis.probe, n_resamples=0, baselines=False)


def new_axes():
    return Figure().add_subplot()


@pytest.mark.parametrize(
    ("label", "methods", "words"),
    [
        ("size", ["ridge"], "best at layer 1: R² <strong>0."),
        ("colour", ["mass_mean", "logistic"], "chance is 0.25"),
    ],
)
def test_a_label_of_any_kind_reaches_a_report(label, methods, words, tmp_path, cli):
    table = statements.load(table_of(STORE).drop(columns="label"), label=label)
    stores.save(stores.from_arrays(STORE["activations"].to_numpy(), table), tmp_path / "s.zarr")
    options = ["--split", "is_test", "--leave-out", "topic", "--n-resamples", 0]
    status, _, errors = cli("analyze", tmp_path / "s.zarr", "-o", tmp_path / "out", *options)
    assert (status, "Warning" in errors) == (0, False), errors
    saved = {path.stem for path in (tmp_path / "out/results").iterdir()}
    assert saved == {"pca_data", "transfer_without_topic", *(f"probe_{m}_data" for m in methods)}
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert words in page
    assert "carries over to it in all 3 values" in page


def test_analyze_asks_for_the_kind_of_an_ambiguous_column(tmp_path):
    rated = with_column(STORE, stars=np.arange(180) % 5 + 1)
    with pytest.raises(ProbestatsError, match="--kind"):
        studies.analyze(rated, tmp_path, target="stars")


@pytest.mark.parametrize("target", ["size", "colour"])
def test_nothing_is_claimed_of_noise(target):
    assert "is not shown to be readable" in told(quick(STORE, target=target, layers=0))


def test_a_union_is_not_said_to_transfer_to_its_own_member():
    apart = with_column(STORE, dataset=STORE["topic"])
    result = analysis.transfer(apart, train={"land": ["art", "law"]}, layers=1, n_resamples=0)
    assert "a probe carries over from land to sea" in told(result)


def test_a_comparison_and_an_applied_probe_speak_of_their_own_metric():
    first, second = (quick(STORE, target="size", standardize=flag) for flag in (False, True))
    assert "The R² is" in told(analysis.compare(first, second))
    other = with_column(
        any_targets(seed=1, model="tuned"), text=np.arange(180).astype(str), dataset=["new"] * 180
    )
    assert "from m, applied to tuned, has R²" in told(
        analysis.apply_probe(first, other, other_model=True)
    )


def test_the_figure_of_classes_is_the_confusion_matrix_of_the_best_layer():
    result = quick(STORE, target="colour")
    ax = report.plot_predictions(result, ax=new_axes())
    counts = result["confusion"].sel(layer=1).to_numpy()
    assert [int(text.get_text() or 0) for text in ax.texts] == counts.ravel().tolist()


def test_the_figure_of_numbers_has_each_row_and_its_prediction():
    result = quick(STORE, target="size")
    points = report.plot_predictions(result, layer=0, ax=new_axes()).collections[0].get_offsets()
    expected = np.column_stack([STORE["size"], result["score"].sel(layer=0)])
    np.testing.assert_allclose(np.sort(points, axis=0), np.sort(expected, axis=0))
    assert report.plot_probe(result, ax=new_axes()).get_ylabel() == "held-out R²"
