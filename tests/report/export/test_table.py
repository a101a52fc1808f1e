import numpy as np
import pytest
import tools
import xarray as xr
from any_results import STEERING, made

from probestats import report
from probestats.stores import ProbestatsError


def rows(result, **options):
    lines = report.table(result, format="markdown", **options).replace("\\", "").splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in (lines[0], *lines[2:-2])]


def test_one_metric_has_its_last_dimension_as_columns():
    assert rows(made(STEERING)) == [
        ["direction", "-1", "0.5"],
        ["joy", "-0.50 [-0.61, -0.39]", "-0.17 [-0.28, -0.06]"],
        ["anger", "0.17 [0.06, 0.28]*", "0.50 [0.39, 0.61]*"],
    ]


def test_several_metrics_are_the_columns():
    assert rows(made(STEERING, ["mean", "shift"]))[0] == ["direction", "strength", "mean", "shift"]


def test_many_metrics_are_the_rows():
    assert rows(made({"split": ["a", "b"]}, list("vwxyz")))[0] == ["metric", "a", "b"]


def test_the_columns_can_be_chosen():
    table = rows(made(STEERING, ["mean", "shift"]), columns="direction", strength=0.5)
    assert [row[0] for row in table] == ["metric", "mean", "shift"]
    assert table[0][1:] == ["joy", "anger"]


@pytest.mark.parametrize("selected", [True, False])
def test_the_note_names_what_was_selected_and_what_the_marks_mean(selected):
    result, labels = made(STEERING), {"strength": -1}
    result, labels = (result.sel(labels), {}) if selected else (result, labels)
    assert report.table(result, format="markdown", **labels).splitlines()[-1] == (
        "Strength -1. In brackets: 95% intervals over 32 groups (unit: prompt). "
        "A star marks an adjusted p of at most 0.05."
    )


def test_a_single_estimate_is_a_table():
    cell = made(STEERING).sel(metric="shift", direction="joy", strength=-1)
    assert rows(cell) == [["shift"], ["-0.50 [-0.61, -0.39]"]]


def test_results_joined_along_a_new_dimension_keep_its_labels():
    joined = xr.concat([made({"layer": [3]})] * 2, xr.DataArray(["a", "b"], dims="model"))
    assert [row[0] for row in rows(joined)] == ["model", "a", "b"]


def test_narrow_intervals_get_more_decimals():
    assert rows(made({"layer": [1, 2]}, half_width=0.002))[1][1] == "-0.500 [-0.502, -0.498]"


def test_cells_that_were_not_run_are_left_out():
    result = made({"layer": [1, 2]}, estimate=[np.nan, 1.0], ci_low=np.nan, ci_high=np.nan)
    assert rows(result) == [["shift"], ["1.00*"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": 3}, "no dimension 'layer'.*'metric', 'direction', 'strength'"),
        ({"direction": "fear"}, "no direction 'fear', only 'joy', 'anger'"),
        ({"direction": []}, "holds no estimate"),
        ({"columns": "layer"}, "columns cannot be 'layer'"),
        ({"digits": -1}, "digits must be"),
        ({"format": "html"}, "format cannot be"),
    ],
)
def test_what_is_not_there_is_refused_by_name(options, message):
    with pytest.raises(ProbestatsError, match=message):
        report.table(made(STEERING), **options)


def test_latex_fits_an_article_and_keeps_text_as_text(tmp_path):
    names = [
        r"\end{tabular} & 5% $x$",
        "W" * 40,
        "neg_sp_en_trans+neg_cities",
        "[a]",
        "北京 Москва",
    ]
    results = [
        made({"layer": range(12), "test": names}),
        made({"train": names, "test": names[::-1]}, ["mean", "shift"], ci_high=np.inf),
        made({"direction": ["joy"], "strength": np.linspace(-4, 4, 9)}, half_width=1e-4),
    ]
    tables = [*map(report.table, results), report.table(results[2], columns="strength")]
    text = tools.typeset("\n".join(tables), tmp_path)
    assert "Overfull" not in (tmp_path / "paper.log").read_text(errors="replace")
    assert r"\end{tabular}" in text
    assert "−0.50[−0.61,∞]" in text.replace(" ", "")
