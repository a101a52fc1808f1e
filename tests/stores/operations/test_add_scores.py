"""Replies go out to a judge, and their scores come back."""

import numpy as np
import pandas as pd
import pytest
from chats import REPLIES, steered_run

from probestats import stores
from probestats.stores import ProbestatsError, ProbestatsWarning

LENGTHS = list(map(len, REPLIES))


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    path = tmp_path_factory.mktemp("steered") / "run"
    stores.save(steered_run(), path)
    return path


@pytest.fixture
def path(tmp_path):
    stores.save(steered_run(), tmp_path / "run")
    return tmp_path / "run"


def judged():
    table = stores.replies(steered_run())
    return table.assign(rating=table["reply"].map(len))


def test_the_judge_sees_each_reply_once_and_no_condition():
    table = stores.replies(steered_run())
    assert table.columns.tolist() == ["reply_id", "text", "reply"]
    assert len(table) == 7
    assert table.equals(stores.replies(steered_run().isel(row=slice(None, None, -1))))


def test_scores_find_their_rows_in_any_order(path):
    table = judged()[::-1].assign(Empty=lambda t: np.where(t["reply"] == "", "Yes", "no"), why="So")
    store = stores.add_scores(path, table)
    assert store["rating"].values.tolist() == LENGTHS
    assert store["empty"].values.tolist() == [reply == "" for reply in REPLIES]
    assert store.drop_vars(["rating", "empty"]).equals(steered_run())


def test_missing_rows_and_gaps_get_no_score_and_a_warning(path):
    table = judged().query("reply != '007'").astype(object)
    table.loc[table["reply"] == "-", "rating"] = "N/A"
    with pytest.warns(ProbestatsWarning, match="2 of the store's 8 rows"):
        store = stores.add_scores(path, table)
    assert np.flatnonzero(store["rating"].isnull()).tolist() == [3, 6]


def test_a_score_is_replaced_only_when_asked_and_takes_its_range_with_it(path):
    table = judged().rename(columns={"rating": "score"})
    assert stores.add_scores(path, table, outcome_range=(0, 20)).attrs["outcome_range"] == [0, 20]
    with pytest.raises(ProbestatsError, match="overwrite"):
        stores.add_scores(path, table)
    assert "outcome_range" not in stores.add_scores(path, table, overwrite=True).attrs


REFUSED = {
    "needs the column 'reply_id'": lambda t: t.drop(columns="reply_id"),
    "not in this store": lambda t: t.assign(reply_id=t["reply_id"] + "0"),
    "scored twice": lambda t: pd.concat([t, t.assign(rating=1)]),
    "'7/10' in 'rating'": lambda t: t.assign(rating=[1] * 6 + ["7/10"]),
    "'inf' in 'rating'": lambda t: t.assign(rating=[1] * 6 + [np.inf]),
    "no column of scores": lambda t: t.assign(rating=None),
    "which the run uses": lambda t: t.assign(kl=1),
    "outside the outcome_range": lambda t: t.assign(rating=-1),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_doubtful_table_is_refused_and_changes_nothing(untouched, message):
    before = (untouched / "zarr.json").read_bytes()
    with pytest.raises(ProbestatsError, match=message):
        stores.add_scores(untouched, REFUSED[message](judged()), outcome_range=(0, 20))
    assert (untouched / "zarr.json").read_bytes() == before


def test_other_stores_have_no_replies(small_store):
    with pytest.raises(ProbestatsError, match="no replies"):
        stores.replies(small_store)


def test_add_columns_names_the_way_to_add_scores(untouched):
    with pytest.raises(ProbestatsError, match="add_scores"):
        stores.add_columns(untouched, {"a": range(8)})
