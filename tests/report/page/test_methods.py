import re

from probestats import analysis
from probestats.report.page.methods import methods_of
from probestats.report.page.references import cited_in
from probestats.report.sections.registry import all_records


def test_the_versions_are_those_that_the_result_records(probes):
    old = analysis.power(probes[0], width=0.1).assign_attrs(versions={"numpy": "0.1"})
    assert "computed with numpy 0.1." in methods_of([old]).text()


def test_an_older_result_is_described_in_its_own_words(probes):
    assert "Wilson intervals on an effective" in methods_of(probes).text()
    older = probes[0].drop_vars("null_value").assign_coords(interval="a bootstrap")
    assert "The intervals were: a bootstrap." in methods_of([older]).text()
    assert "Wilson" not in methods_of([older]).text()


def test_paragraphs_are_short_and_list_the_works_that_they_cite(probes, pcas):
    methods = methods_of([*probes, pcas[0]])
    assert len(methods.paragraphs) == 4
    assert max(len(paragraph.split()) for paragraph in methods.paragraphs) < 130
    assert "The target was 'mood' (pleased or" in methods.text()
    assert [work for work in methods.references if "Geometry of Truth" in work]
    assert not [work for work in methods.references if "Kadavath" in work]


def test_every_citation_of_an_analysis_has_its_reference():
    texts = [
        f"{r.method} {r.inference if isinstance(r.inference, str) else ''}"
        for r in all_records().values()
    ]
    years = [re.findall(r"\b(?:19|20)\d\d\b", text) for text in texts]
    assert sum(map(len, years)) > 8
    assert [len(cited_in(text)) for text in texts] == list(map(len, years))
