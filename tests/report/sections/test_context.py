import numpy as np
import pandas as pd
import pytest
from claims import NONE, X, answers, planted

from probestats import analysis

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")


def test_several_models_and_stores_are_told_apart():
    results = [
        analysis.probe(planted({"a": [one]}, seed=seed, model=model), n_resamples=0)
        for seed, (one, model) in enumerate([(X, "org/big"), (NONE, "org/small"), (X, "org/small")])
    ]
    stores = [f"small, store {result.attrs['store_fingerprint'][:6]}" for result in results[1:]]
    lines = [(one.about, one.verdict.word) for one in answers(*results) if "read" in one.question]
    assert lines == [("big", "Yes"), (stores[0], "Not shown"), (stores[1], "Yes")]


def test_outcomes_are_not_taken_for_a_second_store_of_activations():
    store = planted({"a": [X]})
    said = pd.DataFrame({name: store[name].values for name in ("text", "label", "dataset")})
    p_true = 0.2 + 0.5 * said["label"] + np.linspace(0, 0.1, len(said))
    said = said.assign(direction="", strength=0, p_true=p_true, p_false=1 - p_true)
    own = analysis.few_shot(said).assign_attrs(model="m", store_fingerprint="outcomes")
    assert {one.about for one in answers(analysis.probe(store, n_resamples=0), own)} == {""}
