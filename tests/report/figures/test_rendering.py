import matplotlib
from matplotlib.figure import Figure

from probestats.report.figures import rendering


def test_other_processes_render_the_same_and_follow_the_users_settings(monkeypatch):
    def rendered():
        figures = [Figure((2, 2)), Figure((2, 2))]
        for number, figure in enumerate(figures):
            figure.add_subplot().plot([0, 1], [number, 3])
        with matplotlib.rc_context({"savefig.facecolor": "red"}):
            return list(rendering.render(figures, vectors=True).values())

    here = rendered()
    monkeypatch.setattr(rendering, "_PANELS_A_PROCESS", 1)
    monkeypatch.setattr(rendering, "cpu_count", lambda: 2)
    there = rendered()
    assert there == here
    assert here[0] != here[1]
    assert b"#ff0000" in there[0].files["svg"]
