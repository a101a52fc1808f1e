"""What 0.1.0 stored gets the fields that were added since."""

import re
from pathlib import Path

import numpy as np
import pytest
import release

from probestats import analysis, report, stores
from probestats.core.upgrades import upgraded

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")
first_release = pytest.mark.parametrize("archived", ["0.1.0"], indirect=True)


@release.each(release.analyses(Path()), "./results", ["0.1.0"])
def test_an_old_result_gets_the_null_values_of_a_new_one(name, archived):
    old, new = release.old_and_new(archived, name)
    np.testing.assert_array_equal(
        upgraded(old)["null_value"].transpose(*new["estimate"].dims), new["null_value"]
    )


@first_release
def test_an_old_pilot_plans_as_a_new_one_does(archived):
    old = stores.open_store(archived / "results" / "compare_predictors.zarr")
    new = release.analyses(archived)["compare_predictors"]().drop_vars("standard_error")
    new = new.assign(ci_low=old["ci_low"], ci_high=old["ci_high"])
    np.testing.assert_allclose(
        analysis.power(old)["estimate"], analysis.power(new)["estimate"], 1e-3
    )


@first_release
def test_a_report_says_what_an_old_result_s_null_hypothesis_is_about(archived, tmp_path):
    report.write(stores.open_store(archived / "results" / "effects.zarr"), tmp_path / "old.html")
    assert re.search(r"<li>shift: .* Null: it is 0", (tmp_path / "old.html").read_text("utf-8"))


@first_release
def test_an_old_transfer_is_reported_as_being_about_the_fitted_probes(archived, tmp_path):
    report.write(stores.open_store(archived / "results" / "transfer.zarr"), tmp_path / "old.html")
    page = (tmp_path / "old.html").read_text(encoding="utf-8")
    assert "which a probe from random labels may match" in page
    assert "carries over" not in page
