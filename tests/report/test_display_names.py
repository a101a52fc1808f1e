"""The user's own words for a concept and its classes."""

import numpy as np
import pandas as pd
import pytest
from claims import answers
from matplotlib.figure import Figure

from probestats import analysis, report, statements, stores
from probestats.report.figures.style import plain
from probestats.report.sections.build import build
from probestats.report.sections.context import Context

MOODS = np.tile(["annoyed", "pleased"], 30)


def store_of(folder, column="mood", **more):
    """Read a sheet as `extract` does."""
    sheet = pd.DataFrame({"text": [f"row{k}" for k in range(60)], column: MOODS, **more})
    sheet.to_csv(folder / "reviews.csv", index=False)
    table = statements.load(folder / "reviews.csv", label=column, positive="pleased")
    x = (
        np.random.default_rng(0).standard_normal((60, 2, 4))
        + 3 * (MOODS == "pleased")[:, None, None]
    )
    return stores.from_arrays(x, table)


def opening(store):
    return answers(analysis.probe(store, n_resamples=0))[0].sentence.partition(" is readable")[0]


@pytest.mark.parametrize("column", ["mood", "label"])
def test_answers_figures_and_info_use_the_sheets_words(column, cli, tmp_path):
    store = store_of(tmp_path, column)
    assert opening(store) == f"'{column}' (pleased or annoyed)"
    ax = report.plot_pca(analysis.pca(store), ax=Figure().add_subplot())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["pleased", "annoyed"]
    stores.save(store, tmp_path / "s.zarr")
    _, info, _ = cli("info", tmp_path / "s.zarr")
    assert f"{column}=pleased  {column}=annoyed" in info
    assert "true" not in info


def test_a_confound_that_agrees_with_the_label_does_not_lend_it_its_name():
    sheet = pd.DataFrame({"text": np.arange(60).astype(str), "source": MOODS, "toxic": [0, 1] * 30})
    x = np.random.default_rng(0).standard_normal((60, 4)) + 3 * sheet[["toxic"]].to_numpy()
    named = statements.load(sheet, label="toxic")
    assert opening(stores.from_arrays(x, named)) == "'toxic'"
    unnamed = statements.load(sheet.rename(columns={"toxic": "label"}))
    assert opening(stores.from_arrays(x, unnamed)) == "The label"


def test_a_file_with_the_name_of_a_built_in_set_is_not_taken_to_be_about_truth():
    sheet = pd.DataFrame({"text": np.arange(60).astype(str), "mood": MOODS, "label": [0, 1] * 30})
    x = np.random.default_rng(0).standard_normal((60, 4)) + 3 * sheet[["label"]].to_numpy()
    assert opening(stores.from_arrays(x, statements.load({"chats": sheet}))) == "The label"
    named = statements.load({"chats": sheet}, label="mood", positive="pleased")
    assert opening(stores.from_arrays(x, named)) == "'mood' (pleased or annoyed)"


def test_a_saved_probe_and_its_monitor_keep_the_probes_words(tmp_path):
    store = store_of(tmp_path)
    probe = analysis.probe(store, n_resamples=0)
    assert "rows with mood = " in answers(analysis.monitor(probe, fpr=0.2))[0].sentence
    other = store.assign_coords(
        label=1 - store["label"], group=store["group"] + "x", text=store["text"] + "x"
    )
    with pytest.warns(stores.ProbestatsWarning, match="'mood' is 'pleased', and here .*'annoyed'"):
        (section,) = build(Context([analysis.apply_probe(probe, other)]))
    assert section.scores[0].names.classes == ("0", "1")
    unlabelled = other.assign_coords(label=other["label"] * 0 - 1)
    applied = analysis.apply_probe(probe, unlabelled)
    assert build(Context([applied]))[0].scores[0].names.classes == ("annoyed", "pleased")
    assert "There are no estimates" in report.write(applied, tmp_path / "r.html").read_text("utf-8")


def test_words_that_no_longer_agree_with_the_label_are_not_used(tmp_path):
    store = store_of(tmp_path)
    label = store["label"].to_numpy().copy()
    label[:2] = label[1::-1]
    assert opening(store.assign_coords(label=("statement", label))) == "The label"
    assert opening(store.assign_coords(label=1 - store["label"])) == "'mood' (annoyed or pleased)"


def test_only_built_in_statements_are_said_to_be_about_truth():
    assert opening(statements.example_store().sel(layer=[20])) == "Truth"


def test_long_names_that_differ_only_in_the_middle_stay_distinct_in_figures():
    names = [f"{'a_long_start_' * 4}{middle}{'_and_a_long_end' * 4}" for middle in ("x", "y", "xy")]
    shown = [plain(name, among=names) for name in names]
    assert len(set(shown)) == 3
    assert max(map(len, shown)) < 60
