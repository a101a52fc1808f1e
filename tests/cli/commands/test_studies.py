import numpy as np
import pandas as pd
import pytest
import tiny_models as tiny

from probestats import analysis, stores


@pytest.fixture(scope="module")
def analyzed(fresh_cli, path, tmp_path_factory):
    """The folder of a full analysis that was made without torch, and what was printed."""
    folder = tmp_path_factory.mktemp("analyzed")
    flags = ("--datasets", "topic0,neg_topic0", "--full", "--n-resamples", 20, "--layers", "0-1")
    done = fresh_cli("analyze", path, "-o", folder, *flags)
    assert done.returncode == 0, done.stderr
    return folder, done.stdout


def test_analyze_prints_the_path_of_its_report(analyzed):
    folder, printed = analyzed
    assert printed == f"{folder / 'report.html'}\n"


def test_analyze_writes_a_table_for_each_result(analyzed):
    folder, _ = analyzed
    tables = {file.stem for file in (folder / "tables").iterdir() if "overview" not in file.stem}
    assert tables == {file.stem for file in (folder / "results").iterdir()}


def test_a_full_analysis_has_every_method_and_the_geometry(analyzed):
    assert {file.stem for file in (analyzed[0] / "results").iterdir()} == {
        *(
            f"{kind}_{dataset}"
            for kind in ("pca", "probe_mass_mean", "probe_logistic", "probe_lda")
            for dataset in ("topic0", "neg_topic0")
        ),
        *(f"{kind}_topic0_neg_topic0" for kind in ("probe_ccs", "probe_ttpd", "cosine")),
        *("transfer", "alignment", "decompose"),
    }


def test_analyze_saves_the_numbers_of_the_functions(analyzed, topics):
    folder, _ = analyzed
    expected = analysis.probe(topics, datasets="topic0", layers=[0, 1], n_resamples=20)["estimate"]
    saved = stores.open_store(folder / "results/probe_mass_mean_topic0.zarr")
    np.testing.assert_array_equal(saved["estimate"], expected)
    table = pd.read_csv(folder / "tables/probe_mass_mean_topic0.csv")
    np.testing.assert_allclose(table["estimate"], expected.values.ravel())


def test_analyze_replaces_results_only_when_asked_and_leaves_none_stale(cli, path, tmp_path):
    command = ("analyze", path, "-o", tmp_path, "--layers", 0, "--n-resamples", 0, "--datasets")
    assert cli(*command, "topic0")[0] == 0
    (tmp_path / "tables" / "mine.csv").write_text("kept")
    assert "--overwrite" in cli(*command, "topic1")[2]
    assert cli(*command, "topic1", "--overwrite")[0] == 0
    assert not list(tmp_path.glob("*/*topic0*"))
    assert (tmp_path / "tables" / "mine.csv").read_text() == "kept"


def test_the_demo_runs_end_to_end(cli, tmp_path):
    status, _, err = cli("demo", "-o", tmp_path / "demo", "--model", tiny.save(tmp_path / "model"))
    assert status == 0, err
    assert "3260/3260" in err
    page = (tmp_path / "demo" / "report.html").read_text(encoding="utf-8")
    for words in ("Truth in", "Does it transfer?", "share a direction", "length in tokens"):
        assert words in page
