"""Replies through files and back, and a judge of the user's own."""

import sys

import pandas as pd
import pytest
import tiny_models as tiny
from chats import REPLIES, steered_run

from probestats import stores


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_any_reply_survives_the_way_to_a_judge_and_back(cli, tmp_path, suffix):
    run, file = tmp_path / "run", tmp_path / f"replies.{suffix}"
    stores.save(steered_run(), run)
    assert cli("replies", run, "-o", file)[0] == 0
    scores = stores.replies(run).set_index("reply_id")["reply"].map(len) / 2
    if suffix == "csv":
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
        assert "'=1+1" in table["reply"].tolist()
        table = table.assign(Rating=table["reply_id"].map(scores))[::-1]
        table.to_csv(file, sep=";", decimal=",", encoding="utf-8-sig")
    else:
        table = pd.read_json(file, lines=True, dtype=False)
        assert set(table["reply"]) == set(REPLIES)
        table.assign(rating=table["reply_id"].map(scores)).to_json(
            file, orient="records", lines=True
        )
    status, _, errors = cli("add-scores", run, file)
    assert status == 0, errors
    assert "now has 'rating'." in errors
    assert stores.open_store(run)["rating"].values.tolist() == [len(r) / 2 for r in REPLIES]


def test_a_function_in_a_file_judges_replies_steered_by_pairs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    tiny.save(tmp_path / "model")
    (tmp_path / "mine.py").write_text("def length(prompt, reply):\n    return len(prompt + reply)")
    (tmp_path / "p.csv").write_text("prompt,matching,other\nIron,yes,no\nGold,a,b\nTin,so,not\n")
    command = "steer model p.csv -o run --pairs 2 --layers 1 --controls 1 --generate 2 --judge"
    status, _, errors = cli(*command.split(), "mine.py:length", "--strengths", "-2,3")
    assert status == 0, errors
    rows = stores.open_store("run").to_dataframe()
    assert rows["strength"].tolist() == [0, -2, 3, -2, 3]
    assert rows["score"].tolist() == [len(row.text + row.reply) for row in rows.itertuples()]
    assert "no function 'absent'" in cli(*command.split(), "mine.py:absent")[2]
