import json
import re
from html.parser import HTMLParser

import pytest
import xarray as xr
from claims import answers

from probestats import analysis, report
from probestats.stores import ProbestatsError

HOSTILE = "<script>alert(1)</script> $\\bad{$"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def results(topics):
    store = topics.assign_coords(
        dataset=topics["dataset"].where(topics["dataset"] != "topic0", HOSTILE)
    )
    store = store.assign_attrs(model=HOSTILE)
    probe = analysis.probe(store, datasets=HOSTILE, n_resamples=39)
    return {
        "probe": probe,
        "pca": analysis.pca(store, datasets=HOSTILE),
        "transfer": analysis.transfer(store),
        "cosine": analysis.cosine(store, against="other"),
        "alignment": analysis.alignment(store),
        "decompose": analysis.decompose(store),
        "compare": analysis.compare(probe, probe),
        "power": analysis.power(probe, width=0.05),
    }


@pytest.fixture(scope="module")
def page(results, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "r.html"
    return Page(report.write(results, path, notes=["<b>note</b>"]))


def test_text_stays_text(page):
    # The explorer's data, plotly and the explorer.
    assert page.tags.count("script") == 3
    assert "b" not in page.tags
    assert HOSTILE in page.text


def test_each_analysis_has_its_numbers_and_each_question_one_line(page, results):
    assert page.text.count("Numbers and method: ") == len(results)
    assert page.text.count("Does it survive negation?") == 1
    assert "Is there one direction for statements and their negations?" in page.text


def test_each_term_is_explained_once(page):
    for term in ("AUROC", "Probe", "Cosine"):
        assert page.text.count(f"{term}: ") == 1, term


def test_every_analysis_puts_its_numbers_into_its_table(results):
    assert len(answers(*results.values())) > len(results)


def test_a_question_that_the_data_cannot_answer_is_left_out_and_named(topics, results, tmp_path):
    lonely = analysis.transfer(topics, datasets="topic0", layers=0)
    page = Page(report.write([results["power"], lonely], tmp_path / "r.html"))
    assert '"Does it transfer?" is left out' in page.text
    assert page.text.count("Numbers and method: ") == 1


def test_the_page_needs_no_network(page):
    assert {link[:5] for link in page.links if not link.startswith("#")} == {"data:"}


def test_the_page_gives_the_nested_score(page, results):
    score = results["probe"]["best_layer_estimate"].sel(metric="auroc").item()
    assert f"{score:.2f} [" in page.text


def test_a_result_without_an_answer_says_so(results, tmp_path):
    page = Page(report.write(results["probe"].sel(metric="accuracy"), tmp_path / "r.html"))
    assert "These results give no verdict" in page.text


def test_an_earlier_report_is_replaced_unasked(results, tmp_path):
    path = report.write(results["compare"], tmp_path / "r.html")
    assert "How many groups are needed?" in report.write([results["power"]], path).read_text(
        encoding="utf-8"
    )


def test_another_file_is_not_replaced_unasked(results, tmp_path):
    path = tmp_path / "r.html"
    path.write_text("my notes")
    with pytest.raises(ProbestatsError, match="already exists"):
        report.write(results["power"], path)
    assert path.read_text() == "my notes"


@pytest.mark.parametrize("name", ["probe", "transfer", "pca"])
def test_a_selection_of_one_metric_is_reported_by_its_table(name, results, tmp_path):
    selection = results[name].isel(metric=-1)
    page = Page(report.write(selection, tmp_path / "r.html"))
    assert "Numbers and method" in page.text
    assert re.search(r"\d\.\d\d \[", page.text)


def test_a_result_is_written_as_netcdf(results, tmp_path):
    results["probe"].sel(metric="auroc").to_netcdf(tmp_path / "r.nc")
    saved = xr.load_dataset(tmp_path / "r.nc")
    assert saved["ci_low"].values.tolist() == results["probe"]["ci_low"][-1].values.tolist()
    assert json.loads(saved.attrs["parameters"]) == results["probe"].attrs["parameters"]
