import inspect
import re
import sys

import pytest
import xarray as xr
from claims import X, planted

from probestats import analysis, report
from probestats.report.sections import probes, registry

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")


SECTION = """
from ...number import Number
from ..answer import MEASURED, Answer, Row
from ..record import Record, each


def _answers(result, context):
    number = Number.of(result.sel(metric="auroc", layer=0))
    sentence, rows = f"The margin is {number}.", [Row({"layer": 0}, number)]
    return [Answer(verdict=MEASURED, sentence=sentence, measure="margin", rows=rows)]


RECORD = Record(
    order=5,
    title="How wide is the margin?",
    method="Margins were measured.",
    answers=each(_answers),
)
"""


@pytest.fixture(scope="module")
def probe():
    return analysis.probe(planted({"a": [X, X]}), n_resamples=0)


@pytest.fixture
def dropped_in(tmp_path, monkeypatch):
    """A new file in the family of probes, and no other edit."""
    (tmp_path / "margin.py").write_text(SECTION)
    monkeypatch.setattr(probes, "__path__", [*probes.__path__, str(tmp_path)])
    registry.all_records.cache_clear()
    yield
    registry.all_records.cache_clear()
    sys.modules.pop(f"{probes.__name__}.margin", None)


def page_of(results, folder):
    return report.write(results, folder / "r.html").read_text(encoding="utf-8")


def headings(page):
    return re.findall("<h2>(.*?)</h2>", page)


def test_a_record_dropped_in_is_rendered(dropped_in, probe, tmp_path):
    page = page_of([probe, probe.assign_attrs(analysis="margin")], tmp_path)
    assert headings(page)[:2] == ["How wide is the margin?", "Is it readable, and where?"]
    assert "The margin is <strong>1.00 [" in page
    assert "Margins were measured." in page
    assert page.count("<th>margin</th>") == 1


def test_every_analysis_has_a_record():
    members = {name: getattr(analysis, name) for name in analysis.__all__}
    datasets = {
        name
        for name, member in members.items()
        if inspect.signature(member).return_annotation in ("xr.Dataset", xr.Dataset)
    }
    # One returns a store and one a result of `alignment`; `effects` has two more kinds of result.
    expected = datasets - {"simulate", "p_ik_alignment"} | {"patching", "steering"}
    assert set(registry.all_records()) == expected


def test_no_two_records_have_the_same_place():
    places = [record.order for record in registry.all_records().values()]
    assert len(set(places)) == len(places)


def test_a_result_without_a_record_gets_its_table_after_the_others(probe, tmp_path):
    page = page_of([probe.assign_attrs(analysis="my_own"), probe], tmp_path)
    assert headings(page)[-3:] == ["My own", "Statements", "Methods"]
    assert "<th>AUROC</th>" in page.partition("<h2>My own</h2>")[2]
    assert "We ran the analysis &#39;my_own&#39;" in page
