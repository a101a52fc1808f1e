from typing import get_type_hints

import matplotlib
from fontTools.ttLib import TTFont
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager

from probestats import report
from probestats.report.figures import rendering


def test_other_processes_render_the_same_and_follow_the_users_settings(monkeypatch):
    def rendered():
        figures = [Figure((2, 2)), Figure((2, 2))]
        for number, figure in enumerate(figures):
            figure.add_subplot().plot([0, 1], [number, 3])
        with matplotlib.rc_context({"savefig.facecolor": "red"}):
            return list(rendering.render(figures).values())

    here = rendered()
    monkeypatch.setattr(rendering, "_PANELS_A_PROCESS", 1)
    monkeypatch.setattr(rendering, "cpu_count", lambda: 2)
    there = rendered()
    assert there == here
    assert here[0] != here[1]
    assert b"#ff0000" in there[0].files["svg"]


def test_other_processes_get_a_font_that_the_user_added(monkeypatch, tmp_path):
    font = TTFont(findfont("DejaVu Serif"))
    for record in font["name"].names:
        record.string = "Mine"
    font.save(tmp_path / "mine.ttf")
    font.close()
    monkeypatch.setattr(fontManager, "ttflist", list(fontManager.ttflist))
    fontManager.addfont(tmp_path / "mine.ttf")
    monkeypatch.setattr(rendering, "_PANELS_A_PROCESS", 1)
    monkeypatch.setattr(rendering, "cpu_count", lambda: 2)
    figures = [Figure((2, 2)), Figure((2, 2))]
    for figure in figures:
        figure.add_subplot().set_title("A title", family="Mine")
    assert b"+Mine" in rendering.render(figures)[figures[0]].files["pdf"]


def test_the_annotations_of_a_plot_can_be_read():
    assert get_type_hints(report.plot_probe)["return"] is Axes
