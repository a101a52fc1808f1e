"""The scale of steering vectors, and the draws of their controls."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from probestats import statements, stores
from probestats.activations.interventions import edits
from probestats.activations.interventions.steering_vectors import steering_vectors
from probestats.stores import ProbestatsError, ProbestatsWarning


@pytest.fixture
def steer(prepare, monkeypatch):
    """Return a store, its gap in class means, and a function that lists a run's vectors."""
    _, store, probe, intervene = prepare()
    vectors, edit = [], edits._edit
    monkeypatch.setattr(edits, "_edit", lambda o, v, a: (vectors.append(v[0]), edit(o, v, a))[1])

    def run(**options):
        outcomes = intervene(strengths=[1], table=statements.load("sp_en_trans").head(1), **options)
        return np.array(vectors), outcomes

    return store, probe["direction"].values[0], run


def test_strength_1_is_the_gap_between_the_class_means_along_the_direction(steer):
    _, gap, run = steer
    axis = np.eye(32)[3]
    vectors, _ = run(directions={"scaled": -50 * gap, "axis": axis})
    np.testing.assert_allclose(vectors, [gap, axis * gap[3]], atol=1e-6)


def test_controls_have_the_vectors_length_and_the_within_class_covariance(steer):
    store, gap, run = steer
    controls = run(directions={"scaled": -50 * gap}, controls=300)[0][1:]
    np.testing.assert_allclose(np.linalg.norm(controls, axis=1), np.linalg.norm(gap), rtol=1e-6)
    x = pd.DataFrame(store["activations"].sel(layer=1).values)
    within = (x - x.groupby(store["label"].values).transform("mean")).cov().to_numpy()
    assert np.corrcoef(within.ravel(), (controls.T @ controls).ravel())[0, 1] > 0.85


def test_controls_are_drawn_only_for_the_directions_named(steer):
    _, gap, run = steer
    _, outcomes = run(directions={"gap": gap, "axis": np.eye(32)[3]}, controls={"gap": 3})
    assert outcomes["control_for"].to_series().dropna().tolist() == ["gap"] * 3


def test_scoring_the_training_statements_warns(prepare):
    *_, intervene = prepare()
    with pytest.warns(ProbestatsWarning, match="trained on some of the statements"):
        intervene(table=statements.load("element_symb").head(4))


def of_a_probe(kind, *, any_behaviour=True, with_probe=True):
    """Scale a probe of heights, which lie along feature 0 with a standard deviation of 10."""
    heights = np.tile([-10.0, 10.0, -10.0, 10.0], 25) + np.linspace(-1e-3, 1e-3, 100)
    x = np.random.default_rng(0).standard_normal((100, 4)) / 10 + np.outer(heights, [1, 0, 0, 0])
    table = pd.DataFrame({"text": [f"row {k}" for k in range(100)], "height": heights})
    probe = xr.Dataset(
        {"direction": (("layer", "feature"), [[0.003, 0, 0, 0]]), "intercept": ("layer", [0.0])},
        {"layer": [0]},
        {"parameters": {"kind": kind, "target": "height"}},
    )
    if kind == "multiclass":
        probe = probe.expand_dims(class_name=list("abc"), axis=1)
        probe.attrs["parameters"]["class_names"] = list("abc")
    scored = pd.DataFrame({"text": ["a"], "dataset": "b", "group": "c"})
    options = {"origin": {}, "width": 4, "scored": scored, "isotropic": False, "seed": 0}
    return steering_vectors(
        probe if with_probe else None,
        stores.from_arrays(x, table),
        layer=0,
        controls=200,
        any_behaviour=any_behaviour,
        **options,
    )[0][0]


def test_for_a_probe_of_a_number_strength_1_is_one_standard_deviation():
    np.testing.assert_allclose(of_a_probe("continuous").vector, [10, 0, 0, 0], atol=0.05)


def test_the_controls_of_a_probe_of_a_number_leave_out_the_variance_that_the_number_explains():
    controls = of_a_probe("continuous").controls
    # What remains is isotropic, so the tested feature has about a quarter of the squared length.
    assert np.mean(controls[:, 0] ** 2) / 100 == pytest.approx(0.25, abs=0.1)


def test_a_probe_of_several_classes_is_refused():
    with pytest.raises(ProbestatsError, match="several classes"):
        of_a_probe("multiclass")


def test_statements_are_not_steered_by_a_probe_of_a_number():
    with pytest.raises(ProbestatsError, match="probe of a number"):
        of_a_probe("continuous", any_behaviour=False)


def test_a_store_without_labels_gives_no_direction():
    with pytest.raises(ProbestatsError, match="lacks one of the classes"):
        of_a_probe("binary", with_probe=False)
