import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from probestats import analysis
from probestats.analysis.validation import simulate
from probestats.analysis.validation.draws import Request


@pytest.mark.parametrize("tails", ["gaussian", "t"])
def test_the_true_score_is_what_a_large_sample_gives(tails):
    rng = np.random.default_rng(0)
    world = analysis.World(60_000, 8, "power", tails, balance=0.2, signal=1.0, agreement=0.7)
    drawn = simulate.draw(world, Request("features"), rng)
    direction = drawn.effects[0, 0] + rng.standard_normal(8) / 5
    truth = drawn.true_scores(
        0, direction[None], np.array([-0.4]), np.ones((1, 60_000), dtype=bool)
    )
    scores = drawn.x(0) @ direction - 0.4
    # Three standard errors of a proportion of 60,000.
    assert truth["accuracy"] == pytest.approx(((scores > 0) == drawn.y).mean(), abs=0.006)
    assert truth["auroc"] == pytest.approx(roc_auc_score(drawn.y, scores), abs=0.006)


def gaps(drawn, name):
    """Each trial's difference between the class means of a data set."""
    rows = drawn.store["dataset"].values == name
    x = drawn.store["activations"].values
    return x[rows & (drawn.y == 1)].mean(axis=0) - x[rows & (drawn.y == 0)].mean(axis=0)


def test_a_scrambled_data_set_keeps_its_signal_but_not_its_link_to_the_labels():
    world = analysis.World(4000, 4, "flat", groups="fours", signal=3.0)
    request = Request("transfer", 3, scrambled=("topic0",))
    drawn = simulate.draw(world, request, np.random.default_rng(0))
    lengths = [np.linalg.norm(gaps(drawn, name), axis=1) for name in ("topic0", "neg_topic0")]
    # Over 500 groups, a gap along the signal has a standard error of 0.14.
    assert (lengths[0] < 0.5).all()
    assert lengths[1] == pytest.approx(3, abs=0.2)
    assert drawn.x(0)[:2000].var(axis=0).sum() == pytest.approx(1 + 9 / 4, rel=0.1)


def test_orthogonal_directions_share_no_feature():
    drawn = simulate.draw(analysis.World(width=30), Request("orthogonal"), np.random.default_rng(0))
    assert ((drawn.effects[0, :3] != 0).sum(axis=0) == 1).all()


@pytest.mark.parametrize("shared", [0.2, 0.9])
@pytest.mark.parametrize("groups", ["pairs", "fours", "twins", "nested"])
def test_related_rows_share_the_stated_part_of_their_noise(groups, shared):
    world = analysis.World(2400, 50, "flat", groups=groups, signal=0, shared=shared)
    store = analysis.simulate(world)
    rows = pd.DataFrame(store["activations"].values[:, 0]).groupby(store["group"].values)
    first, last = rows.first().to_numpy(), rows.last().to_numpy()
    # Twins state one fact, which carries half of the remaining noise.
    same_fact = (1 - shared) / 2 * (groups == "twins")
    # At least 200 groups by 50 features give a standard error of at most 0.014.
    assert (first * last).sum(axis=1).mean() == pytest.approx(shared + same_fact, abs=0.045)
    assert (first**2).sum(axis=1).mean() == pytest.approx(1, abs=0.045)
