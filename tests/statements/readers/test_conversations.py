"""Conversations, in the layouts in which users save them."""

import json

import pandas as pd
import pytest
from chats import chat
from hypothesis import given
from hypothesis import strategies as st

from probestats import statements
from probestats.core.table import as_table
from probestats.core.text.conversations import conversations_of
from probestats.report.export.tables import render
from probestats.stores import ProbestatsError, ProbestatsWarning

CHATS = [chat("Hi", "007", system="Be brief."), chat("2 + 2?", "Five, café")]
ROWS = [{"messages": one, "label": label} for one, label in zip(CHATS, (1, 0), strict=True)]
SHAREGPT = {"system": "system", "user": "human", "assistant": "gpt"}
PAIRS = pd.DataFrame(
    {"System": ["Be brief.", None], "Prompt": ["Hi", "2 + 2?"], "Response": ["007", "Five, café"]}
).assign(label=[1, 0])


def sharegpt(path):
    rows = [
        {
            "conversations": [{"from": SHAREGPT[m["role"]], "value": m["content"]} for m in one],
            "label": row["label"],
        }
        for one, row in zip(CHATS, ROWS, strict=True)
    ]
    path.write_text(json.dumps(rows))


WRITERS = {
    "lines.jsonl": lambda path: path.write_text("\n".join(map(json.dumps, ROWS))),
    "list.json": lambda path: path.write_text(json.dumps(ROWS)),
    "wrapped.json": lambda path: path.write_text(json.dumps({"conversations": ROWS})),
    "columns.json": lambda path: pd.DataFrame(ROWS).to_json(path),
    "table.parquet": lambda path: pd.DataFrame(ROWS).to_parquet(path),
    "python.csv": lambda path: pd.DataFrame(ROWS).to_csv(path, index=False),
    "sharegpt.json": sharegpt,
    "pairs.csv": lambda path: PAIRS.to_csv(path, index=False),
    "pairs.xlsx": lambda path: PAIRS.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_layout_gives_the_same_conversations(name, tmp_path):
    WRITERS[name](tmp_path / name)
    table = statements.load(tmp_path / name)
    assert conversations_of(table) == CHATS
    assert table["label"].tolist() == [1, 0]


def test_a_file_of_one_conversation_is_one_row(tmp_path):
    (tmp_path / "one.jsonl").write_text(json.dumps({"messages": CHATS[0], "spans": []}))
    with pytest.warns(ProbestatsWarning, match="no labels"):
        assert conversations_of(statements.load(tmp_path / "one.jsonl")) == CHATS[:1]


def test_prompts_and_responses_can_have_any_names():
    frame = PAIRS.rename(columns={"Prompt": "q", "Response": "a"})
    assert conversations_of(statements.load(frame, text="q", response="a")) == CHATS


def test_replies_to_one_prompt_are_one_group():
    rows = [chat("Hi", "Hello"), chat("Hi", "Go away"), chat("Hi", "Hello", system="Be kind.")]
    groups = statements.load(pd.DataFrame({"messages": rows, "label": 1}))["group"]
    assert pd.factorize(groups)[0].tolist() == [0, 0, 1]


def test_parquets_empty_keys_do_not_reach_the_template(tmp_path):
    call = {"role": "assistant", "content": None, "tool_calls": [{"name": "add"}]}
    messages = [*chat("Add them"), call]
    pd.DataFrame({"messages": [messages], "label": 1}).to_parquet(tmp_path / "a.parquet")
    assert conversations_of(statements.load(tmp_path / "a.parquet")) == [messages]


def test_a_table_with_texts_and_messages_keeps_its_texts_and_says_so():
    frame = pd.DataFrame(ROWS).assign(text=["a", "b"])
    with pytest.warns(ProbestatsWarning, match="text='messages'"):
        assert statements.load(frame)["text"].tolist() == ["a", "b"]
    assert conversations_of(statements.load(frame, text="messages")) == CHATS


def test_a_column_of_plain_text_may_be_named_conversation():
    frame = pd.DataFrame({"conversation": ["A: hi. B: hello."], "label": 1})
    assert conversations_of(statements.load(frame, text="conversation")) == [None]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ([{"role": "narrator", "content": "Once"}], "message 1 has the role 'narrator'"),
        ([{"content": "Once"}], "message 1 has no role"),
        (chat("Hi", " \n"), "message 2 is an empty reply"),
        ([{"role": "user"}], "message 1 has no content"),
        ([], "the conversation is empty"),
        ("Hello", "'Hello' is not a list"),
        ([{"role": "user", "content": [7]}], "message 1 has the part"),
    ],
)
def test_a_bad_conversation_is_refused_by_row(second, cause, tmp_path):
    lines = [json.dumps(ROWS[0]), json.dumps({"messages": second, "label": 0})]
    (tmp_path / "bad.jsonl").write_text("\n".join(lines))
    with pytest.raises(ProbestatsError, match=f"row 2: {cause}"):
        statements.load(tmp_path / "bad.jsonl")


WORDS = st.text(st.characters(codec="utf-8", categories=["L", "N", "P", "Zs"]), max_size=12).map(
    lambda text: f"={text}\n!"
)


@given(st.lists(st.lists(WORDS, min_size=1, max_size=4), min_size=1, max_size=3))
def test_a_printed_table_of_chats_and_statements_loads_as_it_was(tmp_path_factory, texts):
    chats = pd.DataFrame({"messages": [chat(*own) for own in texts], "label": 1})
    table = statements.load([chats, pd.DataFrame({"text": ["Snow is white."], "label": [1]})])
    path = tmp_path_factory.mktemp("chats") / "table.csv"
    path.write_text(render(table, "csv"), encoding="utf-8")
    again = statements.load(path)
    assert conversations_of(again) == conversations_of(table) == conversations_of(as_table(table))
    assert again[["text", "group"]].equals(table[["text", "group"]])


def test_the_built_in_chats_differ_only_in_the_country():
    table = statements.load("chats")
    replies = pd.Series([one[-1]["content"] for one in conversations_of(table)])
    assert table.groupby("group")["label"].mean().eq(0.5).all()
    assert all(map(str.__contains__, replies, table["country"]))
    assert set(table["city"]).isdisjoint(statements.load("cities")["city"])


def test_the_built_in_conversations_are_listed_apart():
    assert statements.builtin_names(conversations=True) == ["benign", "chats"]
    assert "chats" not in statements.builtin_names()
