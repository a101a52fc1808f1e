"""What a release stored opens whole, and its work is not done again."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import release

from probestats import analysis, report, stores

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")


def recorded(archived):
    return json.loads((archived / "digests.json").read_text())


def test_every_store_holds_what_the_release_read(archived):
    for name, old in recorded(archived).items():
        read = stores.load_directions if name.endswith(".safetensors") else stores.open_store
        now = release.digests(read(archived / name))
        assert {key: now.get(key) for key in old} == old, name


def test_every_store_verifies(archived):
    names = [name for name in recorded(archived) if not name.endswith(".safetensors")]
    assert [name for name in names if not stores.verify(archived / name)] == []


@release.each(release.model_runs(Path()))
def test_a_finished_run_is_recognised_as_the_same_job(name, copied):
    release.model_runs(Path())[name](f"{name}.zarr")
    old, now = recorded(copied)[f"{name}.zarr"], release.digests(stores.open_store(f"{name}.zarr"))
    assert {key: now.get(key) for key in old} == old


def test_every_result_is_reported(archived, tmp_path):
    results = {path.stem: stores.open_store(path) for path in archived.glob("results/*.zarr")}
    page = report.write(results, tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<table") >= len(results)


def test_a_study_is_done_and_is_reported_again(copied, cli):
    before = {path.name for path in copied.glob("study/one/results/*")}
    status, _, errors = cli("run", "study.toml")
    assert (status, errors.count(": done."), errors.count(": running.")) == (0, 3, 0), errors
    assert (copied / "study/one/report.html").exists()
    assert before <= {path.name for path in copied.glob("study/one/results/*")}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", release.ESTIMATORS)
def test_a_pickled_estimator_scores_as_a_fresh_one(name, archived):
    # The pickle is this repository's own fixture; the product itself never unpickles a file.
    old = pickle.loads((archived / "estimators.pickle").read_bytes())[name]
    x, y = release.estimator_data()
    fresh = getattr(analysis, name)().fit(x, y)
    assert type(old) is type(fresh)
    np.testing.assert_allclose(old.decision_function(x), fresh.decision_function(x), atol=1e-4)
