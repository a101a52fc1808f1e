"""The audit on a user's own store."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from probestats import analysis, statements, stores
from probestats.analysis.engine.select import select
from probestats.analysis.kernels.inference import retraining
from probestats.analysis.validation.checks.catalogue import CHECKS
from probestats.analysis.validation.draws import Request
from probestats.analysis.validation.store_sampling import store_worlds
from probestats.stores import ProbestatsError, ProbestatsWarning

audit = partial(analysis.audit, sizes=[20], trials=20, workers=1)


def make_store(sizes, share=0.5, width=30):
    """Two unrelated data sets of groups with the given sizes. Layer 1 is strong, and 2 weak."""
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(2 * len(sizes)), np.tile(sizes, 2))
    label = np.arange(len(group)) % 2 if set(sizes) == {2} else rng.random(len(group)) < share
    x = rng.standard_normal((len(group), 3, width))
    x[:, :, 0] += np.outer(label, [0, 3, 0.8])
    x[:, :, -1] = np.arange(len(group))[:, None] * 1e-6
    columns = {
        "label": label.astype(int),
        "group": group,
        "dataset": np.repeat(["a", "b"], sum(sizes)),
    }
    return stores.from_arrays(
        x, pd.DataFrame(columns).assign(text=lambda t: "row " + t.index.astype(str))
    )


@pytest.fixture(scope="module")
def pairs():
    return make_store([2] * 300)


@pytest.fixture(scope="module")
def world(pairs):
    return store_worlds(select(pairs, target="label"), 1, [20])["layer 1, 20 groups"]


def rows_drawn(drawn, trial):
    """Read each row's place in the store off the last feature, which the world has centred."""
    return np.rint(drawn.x(trial)[:, -1] * 1e6 + 599.5).astype(int)


def test_a_draw_holds_whole_groups_with_their_own_labels(world):
    drawn = world.draw(Request("label", 3), np.random.default_rng(0))
    trials = [rows_drawn(drawn, trial) for trial in range(3)]
    for rows in trials:
        assert (rows % 2 == drawn.y).all()
        assert (rows[::2] // 2 == rows[1::2] // 2).all()
    assert len({tuple(rows) for rows in trials}) == 3


def test_under_the_null_a_row_has_either_label(world):
    drawn = world.draw(Request("label", 50, null=True), np.random.default_rng(0))
    agreement = np.mean([rows_drawn(drawn, trial) % 2 == drawn.y for trial in range(50)])
    # Three standard errors of 1,000 groups.
    assert agreement == pytest.approx(0.5, abs=0.048)


def test_the_truth_is_the_probes_score_on_the_whole_data_set(world):
    rng = np.random.default_rng(0)
    drawn, (x, y) = world.draw(Request("label"), rng), world.population("topic0")
    directions, tests = np.eye(30)[0] + rng.normal(0, 0.3, (2, 30)), np.arange(40) < 10
    truth = drawn.true_scores(0, directions, np.array([0.1, -0.2]), np.array([tests, ~tests]))
    scores = (directions @ x.T + [[0.1], [-0.2]]).ravel()
    weighted = {"y_true": np.tile(y, 2), "sample_weight": np.repeat([1, 3], len(y))}
    assert truth["auroc"] == pytest.approx(roc_auc_score(y_score=scores, **weighted))
    assert truth["accuracy"] == pytest.approx(accuracy_score(y_pred=scores > 0, **weighted))


def test_by_default_the_best_layer_and_a_weak_one_are_audited(pairs):
    table = audit(store=pairs, checks=["pca"], sizes=[12, 40])
    expected = [f"layer {layer}, {size} groups" for layer in (2, 1) for size in (12, 40)]
    assert table["world"].unique().tolist() == expected


def test_the_intervals_hold_on_a_store(pairs):
    table = audit(store=pairs, checks=["mass_mean", "transfer"], layers=2, sizes=[40], trials=100)
    assert table["passed"].all(), table.to_string()


@pytest.mark.parametrize("check", [name for name, one in CHECKS.items() if one.serves])
def test_every_check_gives_numbers_on_real_activations(check):
    store = statements.example_store().isel(layer=[0, 1, 2, 2], feature=slice(8))
    store = store.assign_coords(layer=[8, 14, 20, 21])
    if check == "power":
        store = make_store([2] * 80)
    sizes = [40 if check == "power" else 8]
    table = audit(
        store=store, checks=[check], layers=store["layer"].values[2], sizes=sizes, trials=2
    )
    assert table["rate"].notna().all()
    assert not table["not_a_number"].any()


@pytest.mark.usefixtures("without_transfers_nulls")
@pytest.mark.parametrize("sizes", [[2] * 300, np.arange(150) % 13 + 2])
def test_transfer_fails_without_its_training_variance_whatever_the_groups(sizes, monkeypatch):
    monkeypatch.setattr(retraining, "_widened", lambda score, *rest: score.estimate(rest[-1]))
    store = make_store(sizes)
    # With nothing to learn in the first data set, each sample's probe scores differently.
    store["activations"][: sum(sizes), 1] = store["activations"][: sum(sizes), 0]
    table = audit(store=store, checks=["transfer"], layers=1)
    assert table.set_index("quantity")["verdict"]["auroc, new"] == "covers too seldom"


def test_samples_that_are_mostly_refused_leave_no_result():
    table = audit(
        store=make_store([1] * 400, share=0.04), checks=["mass_mean"], layers=1, trials=100
    )
    refused = table.set_index("quantity").loc["refused samples"]
    assert refused["verdict"] == "no result"
    assert refused["warned"] > 0.5


def test_sizes_beyond_half_of_the_store_are_left_out(pairs):
    with pytest.warns(ProbestatsWarning, match="Samples of 200 groups were left out"):
        table = audit(store=pairs, checks=["pca"], layers=1, sizes=[20, 200])
    assert set(table["n_groups"]) == {20}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": [200]}, "No sample of 200 groups"),
        ({"sizes": [3]}, "whole numbers, 5 or more"),
        ({"layers": 9}, "no layer 9"),
        ({"worlds": ["tiny"]}, "one or the other"),
        ({"checks": ["effects"]}, "None of these checks runs on this store"),
    ],
)
def test_what_a_store_cannot_serve_is_refused(pairs, options, message):
    with pytest.raises(ProbestatsError, match=message):
        audit(store=pairs, **options)


def test_crossed_groups_are_refused():
    with pytest.raises(ProbestatsError, match="each row is in one group"):
        audit(store=analysis.simulate("crossed"))
