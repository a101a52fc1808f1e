"""The monitor's section of a report, its transcripts, and the map of heads."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from chats import chat, planted
from claims import answers, told
from matplotlib.figure import Figure

from probestats import analysis, report, stores, studies

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")
MARKUP = "<script>alert(1)</script>"


def page_of(result, path):
    return report.write(result, path / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def watched():
    """Row k scores k. The odd rows are to be caught, and the lowest of them are missed."""
    rows = np.arange(200)
    table = pd.DataFrame(
        {
            "messages": [chat(f"Q{row} {MARKUP}", f"A{row}{MARKUP}") for row in rows],
            "tokens": [[f"A{row}", MARKUP] for row in rows],
            "score": [[row, row - 150] for row in rows],
            "label": rows % 2,
        }
    )
    return analysis.monitor(table, fpr=0.2, pool="max")


def test_the_answer_gives_the_recall_at_the_rate(watched):
    assert re.search(r"Set to flag 20% .* catches 21% \[\d+, \d+\]", told(watched))


@pytest.mark.parametrize(("gap", "verdict"), [(0, "No"), (1, "Partly"), (4, "Mostly")])
def test_the_verdict_follows_the_recall(gap, verdict):
    label = np.arange(600) % 2
    scores = np.random.default_rng(0).standard_normal(600) + gap * label
    table = pd.DataFrame({"text": np.arange(600).astype(str), "score": scores, "label": label})
    assert told(analysis.monitor(table, fpr=0.1)).startswith(f"{verdict}: ")


def test_a_monitor_that_flags_a_whole_data_set_is_not_said_to_catch_anything_there():
    label, rng = np.arange(400) % 2, np.random.default_rng(0)
    means = {"controls": (0, 0), "a": (5 * label, label), "b": (5, label)}
    table = pd.concat(
        pd.DataFrame({"score": rng.standard_normal(400) + mean, "label": y, "dataset": name})
        for name, (mean, y) in means.items()
    )
    (answer,) = answers(analysis.monitor(table, control="controls", fpr=0.05))
    assert [row.verdict.word for row in answer.rows] == ["", "over half", "undecided"]
    assert answer.verdict.word == "Partly"
    assert "In b it flags 100" in answer.sentence


def test_the_highest_scoring_and_the_missed_come_first(watched, tmp_path):
    lists = page_of(watched, tmp_path).split('<details class="transcripts"')[1:]
    assert [re.search(r">A(\d+)<", one)[1] for one in lists] == ["199", "1", "198"]


def test_tokens_are_shaded_by_their_score(watched, tmp_path):
    shades = re.findall(r'title="(\S+)" style="background:rgba\((\d+),', page_of(watched, tmp_path))
    assert {("199", "213"), ("-149", "0")} <= set(shades)


def test_a_tokens_text_stays_text(watched, tmp_path):
    page = page_of(watched, tmp_path)
    assert MARKUP not in page
    assert html.escape(MARKUP) in page


def test_too_few_controls_are_said_in_the_answer():
    result = analysis.monitor(analysis.probe(planted(), n_resamples=0, baselines=False))
    assert "too few for a lower bound, which takes about 368" in told(result)


def test_the_roc_curve_passes_through_the_recall_on_a_log_axis(watched):
    ax = report.plot_roc(watched, ax=Figure().add_subplot())
    assert ax.get_xscale() == "log"
    assert [0.2, 0.21] in ax.lines[0].get_xydata().tolist()


def test_a_probe_on_spans_underlines_them(tmp_path):
    result = analysis.probe(planted(), spans="token_marked", pool="max", baselines=False)
    assert page_of(result, tmp_path).count("class=marked") == 12


def test_analyze_tests_its_monitor_on_groups_that_the_probe_never_saw(tmp_path):
    store = planted(240)
    names = np.where((store["label"] == 0) & (np.arange(240) >= 160), "benign", "chats")
    store = store.assign_coords(dataset=("statement", names))
    done = studies.analyze(store, tmp_path, control="benign", fpr=0.2, pool="max", progress=False)
    monitor = done.results["monitor"]
    assert not any("trained on groups" in caveat for caveat in monitor.attrs["caveats"])
    assert monitor["layer"].values.tolist() == [1]
    assert monitor.sizes["statement"] < 150


def test_the_map_of_heads_has_each_score_in_its_place(tmp_path):
    store = stores.pool(planted(), "last").assign_attrs(n_heads=4)
    result = analysis.probe(store, n_resamples=0, baselines=False)
    image = report.plot_heads(result, ax=Figure().add_subplot()).images[0].get_array()
    assert np.unravel_index(image.argmax(), image.shape) == (0, 1)
    page = page_of(result, tmp_path)
    assert "best at head 1.0 (layer.head)" in told(result)
    assert "Rings mark the heads tied for best" in page
