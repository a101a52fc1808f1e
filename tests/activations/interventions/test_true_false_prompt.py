"""The shots before each statement."""

import pytest

from probestats import statements
from probestats.stores import ProbestatsError


def test_shots_and_their_groups_are_not_scored(prepare):
    *_, intervene = prepare(max_position_embeddings=200)
    table = statements.load("sp_en_trans").head(24)
    outcomes = intervene(table=table, shots=2, directions=None)
    shown = table[table["text"].isin(outcomes.attrs["shots"])]
    assert sorted(shown["label"]) == [0, 1]
    assert set(outcomes["group"].values) == set(table["group"]) - set(shown["group"])


def test_answers_that_look_like_fields_are_refused(prepare):
    with pytest.raises(ProbestatsError, match="no column fills them"):
        prepare()[3](answers=["{a}", "{b}"])
