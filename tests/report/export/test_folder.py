import csv
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import tools
from claims import X, planted

from probestats import analysis, report
from probestats.stores import ProbestatsError

NAME = "=1+1 ../\\input{x} & 5% $北京_é"


@pytest.fixture(scope="module")
def results(topics):
    store = topics.assign_coords(
        dataset=topics["dataset"].where(topics["dataset"] != "topic0", NAME)
    ).assign_attrs(model="#model_{1}", template="{statement}\n~ ^")
    return {
        NAME: analysis.probe(store, datasets=NAME, n_resamples=39, rng=17),
        "transfer": analysis.transfer(store, datasets=[NAME, "topic1", "topic2"]),
    }


@pytest.fixture(scope="module")
def folder(results, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    report.write(results, folder / "report.html", export=folder / "paper")
    return folder / "paper"


def listed(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_the_export_lists_its_files(folder):
    assert listed(folder) == {*pd.read_csv(folder / "contents.csv")["file"], "contents.csv"}
    assert len(listed(folder)) == 3 + 2 * 2 + 2 * 5


def test_a_table_holds_its_results_numbers(results, folder):
    table = pd.read_csv(folder / "tables/transfer.csv")
    np.testing.assert_allclose(table["ci_low"], analysis.summary(results["transfer"])["ci_low"])


def test_a_figure_is_exported_as_svg(folder):
    assert ElementTree.parse(folder / "figures/probe_1.svg").getroot().tag.endswith("svg")


def test_a_pdf_has_no_font_that_publishers_refuse(folder):
    assert b"/Type3" not in (folder / "figures/probe_1.pdf").read_bytes()


def test_no_exported_cell_is_a_formula(folder):
    cells = []
    for path in folder.rglob("*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            cells += [cell for row in csv.reader(file) for cell in row]
    assert f"'{NAME}" in cells
    assert not [cell for cell in cells if re.match(r"[=+@\t\r]|-(?![\d.e-]+$)", cell)]


def test_the_methods_give_the_model_seeds_and_versions(folder):
    text = (folder / "methods.txt").read_text(encoding="utf-8")
    for words in ("#model_{1}", "seeds 17 and 0", "39 resamples", f"numpy {np.__version__}"):
        assert words in text


def test_the_export_compiles(results, folder, tmp_path):
    parts = [rf"\input{{{path}}}" for path in sorted(folder.rglob("*.tex"))]
    parts += [rf"\includegraphics[width=9cm]{{{path}}}" for path in folder.rglob("*.pdf")]
    text = tools.typeset("\n\n".join(parts), tmp_path)
    assert r"=1+1 ../\input{x} & 5% $[U+5317][U+4EAC]" in text
    assert "held-out AUROC" in text


def test_the_tables_of_a_large_study_fit_a_page_and_keep_long_names_distinct(tmp_path):
    names = [f"questions_about_the_geography_of_{k}_as_they_are_asked_in_school" for k in range(7)]
    result = analysis.transfer(planted(dict.fromkeys(names, [X] * 12), n=30), n_resamples=0)
    report.write({"transfer": result}, tmp_path / "r.html", export=tmp_path)
    table = (tmp_path / "tables/transfer.tex").read_text(encoding="utf-8")
    assert len(pd.read_csv(tmp_path / "tables/transfer.csv")) == result["estimate"].size > 1500
    assert table.count("{[}") == 7 * 7
    text = tools.typeset(table + (tmp_path / "tables/overview_transfer.tex").read_text(), tmp_path)
    assert "Overfull" not in (tmp_path / "paper.log").read_text(errors="replace")
    assert all(re.search(rf"of.?{k}|{k}.?as", text) for k in range(7))


@pytest.fixture(scope="module")
def export(results):
    """Export one result, which has no figure to draw, under a name."""
    result = analysis.compare(*[results[NAME]] * 2)

    def write(name, folder, **options):
        report.write({name: result}, folder / "r.html", export=folder, **options)

    return write


def test_a_file_in_the_way_stops_the_whole_export(export, tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/a.tex").write_text("mine")
    with pytest.raises(ProbestatsError, match=r"a\.tex already exists"):
        export("a", tmp_path)
    assert listed(tmp_path) == {"tables/a.tex"}


def test_a_file_is_refused_as_the_folder(results, tmp_path):
    (tmp_path / "paper").write_text("mine")
    with pytest.raises(ProbestatsError, match="is a file or a store"):
        report.write(results, tmp_path / "r.html", export=tmp_path / "paper")


def test_an_earlier_export_is_not_replaced_unasked(export, tmp_path):
    export("a", tmp_path)
    with pytest.raises(ProbestatsError, match="already exists"):
        export("b", tmp_path)


def test_overwriting_removes_stale_files_and_keeps_the_users(export, tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/mine.tex").write_text("mine")
    export("a", tmp_path)
    with (tmp_path / "contents.csv").open("a") as index:
        index.write("notes.txt,added by hand\n")
    (tmp_path / "notes.txt").write_text("mine")
    export("b", tmp_path, overwrite=True)
    assert {"tables/mine.tex", "tables/b.tex", "notes.txt"} <= listed(tmp_path)
    assert not {"tables/a.tex", "tables/a.csv"} & listed(tmp_path)
