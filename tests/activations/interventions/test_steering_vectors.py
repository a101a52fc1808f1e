"""The scale of steering vectors, and the draws of their controls."""

import numpy as np
import pandas as pd
import pytest

from probestats import statements
from probestats.activations.interventions import edits
from probestats.stores import ProbestatsWarning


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
