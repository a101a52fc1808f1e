"""The forms that prompts come in, and those that are set aside as contrast pairs."""

import pandas as pd
import pytest

from probestats.activations.steering.contrast_pairs import take_pairs
from probestats.activations.steering.prompt_table import load_prompts
from probestats.stores import ProbestatsError, ProbestatsWarning

FILES = {
    "a.csv": "Prompt\nWhy?\nHow so\n",
    "b.csv": "question;response\nWhy?;a\nHow so;b\n",
    "c.jsonl": '{"instruction": "Why?"}\n{"instruction": "How so"}\n',
    "d.json": '["Why?", "How so"]',
    "e.csv": "prompt,text\nx,Why?\ny,How so\n",
}


@pytest.mark.parametrize("name", FILES)
def test_the_column_of_prompts_is_found_and_no_label_is_asked_for(name, tmp_path):
    (tmp_path / name).write_text(FILES[name], encoding="utf-8")
    assert load_prompts(tmp_path / name)["text"].tolist() == ["Why?", "How so"]


def test_a_missing_file_is_not_taken_for_a_prompt():
    with pytest.raises(ProbestatsError, match="neither a file"):
        load_prompts(["promts.csv"])


def test_a_loaded_table_keeps_its_spaces():
    table = load_prompts(pd.DataFrame({"prompt": ["Answer: "]}), keep_spaces=True)
    assert load_prompts(table)["text"].tolist() == ["Answer: "]


def test_pairs_that_are_set_aside_share_no_group_with_the_prompts():
    table = load_prompts(pd.DataFrame({"text": list("abcdefgh"), "group": list("11223344")}))
    pairs, rest = take_pairs(table, 3, seed=0)
    assert (len(pairs), len(rest)) == (4, 4)
    assert set(pairs["group"]).isdisjoint(rest["group"])
    with pytest.raises(ProbestatsError, match="leave some"):
        take_pairs(table, 7, seed=0)


def test_pairs_among_the_prompts_are_warned_of():
    with pytest.warns(ProbestatsWarning, match="flatters"):
        take_pairs(load_prompts(["a", "b"]), ["b", "c"], seed=0)
