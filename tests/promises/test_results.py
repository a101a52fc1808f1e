"""Results keep the variables of each release, and its numbers."""

import re
from pathlib import Path

import numpy as np
import pytest
import release
from release import old_and_new
from scipy.special import expit, logit

from probestats import stores

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")
each_analysis = release.each(release.analyses(Path()), "./results")


#: Since 0.1.0 the intervals are sharper, and those of transfer answer another question. These
#: variables of these analyses changed with them; every estimate, score and direction is as it was.
BOUNDS = re.compile(r"(?!direction_)\w+_(low|high)|cone")
TESTS = re.compile(r"pvalue\w*|identified")
NEW_TESTS = {"transfer", "compare", "erase", "cosine", "alignment", "decompose", "calibration"}
NEW_TESTS |= {"p_ik", "compare_predictors", "self_knowledge", "disagreement"}
SAME_BOUNDS = {"power", "patching", "p_ik_alignment"}


def corrected(analysis, variable):
    if TESTS.fullmatch(variable):
        return analysis in NEW_TESTS
    return bool(BOUNDS.fullmatch(variable)) and analysis not in SAME_BOUNDS


def still_right(old, analysis):
    kept = old.drop_vars([variable for variable in old.data_vars if corrected(analysis, variable)])
    if analysis == "calibration":
        # 0.1.0 gave the cutoffs of lone probabilities as they were before their scaling.
        temperature = old["estimate"].sel(metric="temperature", drop=True)
        scaled = expit(logit(old["cutoff"]) / temperature)
        kept["cutoff"] = old["cutoff"].where(old["split"] != "true_false", scaled)
    return kept


def assert_same_numbers(old, new, tolerance):
    for name, variable in old.variables.items():
        if variable.dtype.kind in "fiub":
            values, now = variable.to_numpy().astype(float), new[name].to_numpy().astype(float)
            scale = np.abs(values[np.isfinite(values)]).max(initial=1)
            np.testing.assert_allclose(now, values, rtol=0, atol=tolerance * scale, err_msg=name)


@each_analysis
def test_a_result_keeps_its_variables_and_their_dimensions(name, archived):
    old, new = old_and_new(archived, name)
    dims = {key: variable.dims for key, variable in new.variables.items()}
    assert {key: dims.get(key) for key in old.variables} == {
        key: variable.dims for key, variable in old.variables.items()
    }


@each_analysis
def test_a_result_keeps_the_labels_of_its_estimates(name, archived):
    old, new = old_and_new(archived, name)
    for dim in old["estimate"].dims:
        assert new[dim].values.tolist() == old[dim].values.tolist()


@each_analysis
def test_a_result_keeps_its_attributes_and_parameters(name, archived):
    old, new = old_and_new(archived, name)
    assert set(old.attrs) <= set(new.attrs)
    assert set(old.attrs["parameters"]) <= set(new.attrs["parameters"])


@each_analysis
def test_a_result_keeps_its_numbers(name, archived):
    # CCS's search magnifies rounding: the release itself differs by 5e-6 between two BLAS kernels.
    old, new = old_and_new(archived, name)
    kept = still_right(old, name) if archived.name == "0.1.0" else old
    assert_same_numbers(kept, new, 1e-4 if name == "probe_ccs" else 1e-6)


@each_analysis
def test_a_corrected_variable_has_a_value_wherever_it_had_one(name, archived):
    old, new = old_and_new(archived, name)
    assert all((new[key].isnull() == old[key].isnull()).all() for key in old.data_vars)


@release.each(release.model_runs(Path()))
def test_a_model_run_keeps_its_numbers(name, copied):
    new = release.model_runs(Path())[name]("again.zarr")
    assert_same_numbers(stores.open_store(f"{name}.zarr"), new, tolerance=1e-4)
