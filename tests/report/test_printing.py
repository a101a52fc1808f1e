"""What a result shows in a notebook and in a terminal."""

import re
import sys

import pytest
from analysis_cases import ANALYSES, forecasts
from claims import ESTIMATE, X, answers, planted

from probestats import analysis, stores

HOSTILE = "<img src=x>\x1b[31m$a$"


@pytest.fixture(scope="module")
def store():
    return planted({HOSTILE: [X / 4] * 30 + [X] + [X / 4] * 9})


@pytest.fixture(scope="module")
def probe(store):
    return analysis.probe(store, n_resamples=0)


@pytest.mark.parametrize("name", ANALYSES)
def test_a_result_prints_its_answer_and_then_a_short_table(name, topics):
    result = ANALYSES[name](topics)
    said, table, *_ = repr(result).split("\n\n")
    assert said.splitlines() == [answer.sentence for answer in answers(result)]
    assert 2 < len(table.splitlines()) <= 14
    assert max(map(len, table.splitlines()[:-1])) <= 110


def test_many_metrics_of_one_cell_are_printed_one_to_a_line():
    table = str(analysis.calibration(forecasts(200))).split("\n\n")[1].splitlines()[:-1]
    assert [line.split()[0] for line in table[:3]] == ["metric", "accuracy", "ECE"]
    assert max(map(len, table)) < 50


def test_the_short_table_keeps_the_cell_that_the_answer_quotes(probe):
    said, table, *_ = str(probe).split("\n\n")
    (row,) = [line for line in table.splitlines() if line.split()[0] == "30"]
    assert "best at layer 30" in said
    assert re.search(ESTIMATE, said)[0] in row
    assert "This shows 12 of the 40 values of layer." in table


def test_text_stays_text(probe):
    assert "\x1b" not in repr(probe)
    assert "<img" not in probe._repr_html_()
    assert "&lt;img src=x&gt;" in probe._repr_html_()


def test_a_saved_result_and_a_selection_print_alike(probe, tmp_path):
    stores.save(probe, tmp_path / "r.zarr")
    assert repr(stores.open_store(tmp_path / "r.zarr")) == repr(probe)
    assert "at layer 3:" in repr(probe.sel(layer=3))


def test_what_is_no_longer_a_result_prints_as_in_xarray(probe):
    for changed in (probe[["score"]], probe.mean(), probe.drop_vars("ci_low")):
        assert repr(changed).startswith("<xarray.Dataset>")


def test_a_brief_summary_has_the_numbers_and_none_of_the_words(probe):
    brief, whole = analysis.summary(probe, brief=True), analysis.summary(probe)
    assert list(brief) == ["metric", "layer", "estimate", "ci_low", "ci_high", "pvalue_adjusted"]
    assert brief.equals(whole[list(brief)])


def test_a_terminal_gets_the_answer_and_a_pipe_every_row(cli, store, tmp_path, monkeypatch):
    stores.save(store, tmp_path / "s.zarr")
    command = ["probe", tmp_path / "s.zarr", "--n-resamples", "0"]
    _, piped, beside = cli(*command)
    assert len(piped.splitlines()) > 3 * 40
    assert "best at layer 30" in beside
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    _, shown, _ = cli(*command)
    assert shown.startswith("The label is readable in")
    assert len(shown.splitlines()) < 20
    assert cli(*command, "--format", "table")[1] == piped
