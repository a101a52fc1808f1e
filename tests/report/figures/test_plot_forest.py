import numpy as np
import pytest
from any_results import STEERING, made
from matplotlib.figure import Figure

from probestats import report
from probestats.stores import ProbestatsError


def drawn(result, **options):
    return report.plot_forest(result, ax=Figure().add_subplot(), **options)


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_each_row_has_its_name_its_estimate_and_its_interval():
    result = made(STEERING)
    ax = drawn(result)
    assert names(ax)[:2] == ["joy, strength -1", "joy, strength 0.5"]
    assert [line.get_xdata()[0] for line in ax.lines] == list(result["estimate"].values.ravel())
    bounds = [lines.get_segments()[0][:, 0] for lines in ax.collections[1:]]
    np.testing.assert_allclose(bounds[3], [0.396, 0.604])


def test_a_point_is_hollow_unless_its_test_rejects():
    fills = [line.get_markerfacecolor() == "white" for line in drawn(made(STEERING)).lines]
    assert fills == [True, True, False, False]


def test_each_row_has_its_own_null_value():
    marks = drawn(made({"minus": ["nothing", "b"]}, null_value=[0.5, 0])).collections[0]
    assert [segment[0, 0] for segment in marks.get_segments()] == [0.5, 0]


def test_an_unbounded_interval_runs_to_the_edge():
    ax = drawn(made({"layer": [1, 2]}, ci_high=[np.inf, 0.7]))
    assert (ax.lines[-1].get_marker(), ax.lines[-1].get_xdata()[0]) == (">", ax.get_xlim()[1])
    assert ax.get_xlim()[0] < -0.604


def test_of_many_rows_the_middle_layer_is_drawn_and_named():
    ax = drawn(made({"layer": range(30), "test": list("abc")}, ["r2", "spearman"]))
    assert (ax.get_title(), names(ax)) == ("layer 15", ["a", "b", "c"])


def test_too_many_rows_are_refused():
    with pytest.raises(ProbestatsError, match=r"400 estimates.*'direction', 'strength'"):
        drawn(made({"direction": range(20), "strength": range(20)}))


def test_a_label_is_never_read_as_mathematics():
    ax = drawn(made({"test": [r"$\frac$", "b"], "train": [r"$\frac$"]}))
    ax.figure.draw_without_rendering()
    assert names(ax)[0] == r"\$\frac\$"
