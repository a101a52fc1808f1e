"""Tokens of conversations, fields of templates and heads, against plain transformers."""

import shutil

import numpy as np
import pandas as pd
import pytest
import tiny_models as tiny
import torch
import xarray as xr
from chats import REPEATED, TEMPLATES, by_row, chat
from plain_runs import CLOSE, TABLE, alone, summed_logprob

from probestats import activations, stores
from probestats.activations.extraction import job
from probestats.stores import ProbestatsError, StoreError
from probestats.stores.io.row_writer import StoreWriter

CHATS = pd.DataFrame({"messages": REPEATED, "label": [1, 0, 1, 0]})


def llama():
    return tiny.model("llama", max_position_embeddings=512)


def tokenizer(name="adds a system prompt"):
    made = tiny.tokenizer()
    made.chat_template = TEMPLATES.get(name, name)
    return made


def ids_of(made, messages):
    return made.apply_chat_template(messages, return_dict=True)["input_ids"]


def reply_positions(made, messages):
    """Find each reply by what changes when its first and its last character are replaced."""
    text = made.apply_chat_template(messages, tokenize=False)
    offsets = made(text, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
    positions = []
    for number, message in enumerate(messages):
        if message["role"] == "assistant":
            changed = {**message, "content": "§" + message["content"][1:-1] + "§"}
            other = [*messages[:number], changed, *messages[number + 1 :]]
            marked = made.apply_chat_template(other, tokenize=False)
            first, last = marked.index("§"), marked.rindex("§")
            positions += [k for k, (a, b) in enumerate(offsets) if a <= last and b > first]
    return positions


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_replys_tokens_equal_those_of_plain_transformers(name, extract):
    model, made = llama(), tokenizer(name)
    store = extract(model, made, CHATS, token="all")
    rows = zip(REPEATED, by_row(store), by_row(store, store["token_position"]), strict=True)
    for number, (messages, values, positions) in enumerate(rows):
        ids = ids_of(made, messages)
        states, logits = alone(model, ids)
        assert positions.tolist() == reply_positions(made, messages)
        np.testing.assert_allclose(values, states[1:, positions].swapaxes(0, 1), **CLOSE)
        expected = summed_logprob(logits, ids, positions)
        assert store["logprob"][number] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("span", "text"),
    [
        ("assistant", "yes北京 🙂 yes"),
        ("last_turn", "北京 🙂 yes"),
        ("user", "Say yesAnd in Zürich?"),
    ],
)
def test_a_spans_tokens_spell_its_messages(span, text, extract):
    store = extract(llama(), tokenizer(), CHATS[3:], token="all", span=span)
    assert "".join(store["token_text"].values) == text


def test_the_whole_prompt_has_the_templates_ids_and_says_whose_each_is(extract):
    store = extract(llama(), made := tokenizer(), CHATS[1:2], token="all", span="prompt")
    assert store["token_id"].values.tolist() == ids_of(made, REPEATED[1])
    assert set(store["token_role"].values) == {"template", "system", "user", "assistant"}
    assert store["token_sink"].values.nonzero()[0].tolist() == [0]


def test_only_the_last_turns_reasoning_is_read_where_the_template_drops_the_rest(extract):
    messages = chat("A", "<think>\nhm\n</think>\n\nOne", "B", "<think>\nso\n</think>\n\nTwo")
    table = pd.DataFrame({"messages": [messages]})
    store = extract(llama(), tokenizer("drops reasoning"), table, token="all")
    assert "".join(store["token_text"].values) == "OnesoTwo"


@pytest.mark.parametrize("name", ["trims", "reads parts"])
def test_text_parts_are_read_whether_or_not_the_template_knows_them(name, extract):
    parts = [{"type": "text", "text": "Iron"}, {"type": "text", "text": "y."}]
    listed, joined = (pd.DataFrame({"messages": [chat("Hi", one)]}) for one in (parts, "Irony."))
    first, second = (
        extract(llama(), tokenizer(name), one, token="all") for one in (listed, joined)
    )
    xr.testing.assert_equal(first["activations"], second["activations"])


@pytest.mark.parametrize(
    ("template", "messages", "cause"),
    [
        ("{{ raise_exception('No system') if messages | length > 2 }}x", REPEATED[1], "No system"),
        ("{% for m in messages %}{{ m.content[:4] }}{% endfor %}", REPEATED[2], "rewrites"),
        ("{{ messages[-1].content }}", REPEATED[0], "leaves out the text of message 1"),
        ("trims", chat("Hi"), "no text in the span 'assistant'"),
        ("trims", chat("Hi", "Iron " * 600), "reads at most 512"),
    ],
)
def test_what_cannot_be_run_or_found_is_refused_by_row(template, messages, cause, tmp_path):
    table, made = pd.DataFrame({"messages": [messages]}), tokenizer(template)
    with pytest.raises(ProbestatsError, match=f"Conversation 0 .*{cause}"):
        activations.extract(llama(), table, tmp_path / "s", tokenizer=made, token="all")
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("rule", ["mean", "last"])
def test_pooled_tokens_equal_an_extraction_by_that_rule(rule, extract):
    tokens, direct = (extract(llama(), table=TABLE[:-1], token=t) for t in ("all", rule))
    np.testing.assert_allclose(
        stores.pool(tokens, rule)["activations"], direct["activations"], **CLOSE
    )


LONG = [
    chat("Iron?", "Iron has the symbol Fe. " * 3, question, reply, system="The Spanish word " * 12)
    for question in ("Gold?", "Tin?", "And lead?")
    for reply in ("Gold has the symbol Au.", "No.", "No.")
]


@pytest.mark.parametrize("logprob", [False, True])
@pytest.mark.parametrize(
    ("token", "span"), [("all", "assistant"), ("mean", "all"), ("all", "last_turn")]
)
def test_prefixes_longer_than_a_batch_give_the_plain_values(token, span, logprob, extract):
    table, options = (
        pd.DataFrame({"messages": LONG}),
        {"token": token, "span": span, "logprob": logprob},
    )
    shared = extract(llama(), tokenizer(), table, batch_tokens=32, **options)
    plain = extract(llama(), tokenizer(), table, share_prefixes=False, **options)
    np.testing.assert_allclose(shared["activations"], plain["activations"], **CLOSE)
    np.testing.assert_allclose(shared.get("logprob", 0), plain.get("logprob", 0), rtol=1e-4)


def test_a_shared_system_prompt_and_turn_are_computed_once(extract, monkeypatch):
    model, made, counts, fill = llama(), tokenizer(), [], job.Job.fill

    def counted(*arguments):
        embeddings = model.get_input_embeddings()
        with embeddings.register_forward_hook(lambda _, ids, __: counts.append(ids[0].numel())):
            fill(*arguments)

    monkeypatch.setattr(job.Job, "fill", counted)
    extract(model, made, pd.DataFrame({"messages": LONG}), token="all", layers=1, batch_tokens=32)
    sequences = [ids_of(made, messages) for messages in LONG]
    distinct = {tuple(ids[: k + 1]) for ids in sequences for k in range(len(ids))}
    # A repeated conversation runs its last token again.
    assert len(distinct) <= sum(counts) <= len(distinct) + 3


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Extract tokens, a row or two at each commit."""
    monkeypatch.setattr(job, "_MOST_TOKENS", 20)

    def extract(name, table=CHATS, **options):
        options = {"token": "all", "layers": [1], "progress": False} | options
        return activations.extract(
            llama(), table, tmp_path / name, tokenizer=tokenizer(), **options
        )

    return extract


def test_an_interrupted_run_resumes_to_the_same_store(run, tmp_path, monkeypatch):
    append = StoreWriter.append

    def once(writer, *arguments):
        if writer.committed:
            raise KeyboardInterrupt
        append(writer, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(StoreWriter, "append", once)
        run("cut")
    with pytest.raises(StoreError, match=r"unfinished: [123] of 4"):
        stores.open_store(tmp_path / "cut")
    xr.testing.assert_identical(run("cut"), run("whole"))


def test_a_data_set_can_be_added(run):
    both = CHATS.assign(dataset=["a", "a", "b", "b"])
    run("grown", both[:2])
    xr.testing.assert_allclose(run("grown", both), run("whole", both), atol=1e-4)


def test_shards_merge_into_the_whole(run, tmp_path):
    merged = stores.merge([run(f"{k}", shard=(k, 2)) for k in (2, 1)], tmp_path / "merged")
    xr.testing.assert_allclose(merged, run("whole"), atol=1e-4)


def test_another_span_does_not_continue_a_store(run):
    run("s")
    with pytest.raises(StoreError, match="span is 'assistant' there"):
        run("s", span="user")


def test_the_size_is_stated_before_the_progress(run, capsys):
    store = run("s", progress=True)
    assert capsys.readouterr().err.startswith(
        f"{store.sizes['token']} tokens x 1 layer x 32 features"
    )


def test_what_the_disk_cannot_hold_is_refused(run, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(ProbestatsError, match="has 100 bytes free"):
        run("s")


def test_options_that_no_row_can_use_are_refused(run):
    with pytest.raises(ProbestatsError, match="holds no conversations"):
        run("s", TABLE, span="assistant")
    with pytest.raises(ProbestatsError, match="Leave template= out"):
        run("s", template="Q: {statement}")


@pytest.mark.parametrize("is_chat", [False, True])
def test_columns_fill_a_templates_fields(is_chat, extract):
    table = pd.DataFrame(
        {"text": ["Iron", "Fe"], "Question": ["Iron {statement}?", "Fe"], "n": [7, 8]}
    )
    template = "Q{n}: {question} {{x}} A: {statement} ({question})"
    store = extract(llama(), table=table, template=template, chat=is_chat, token="mean")
    for row, (text, question, n) in enumerate(table.to_numpy()):
        filled = f"Q{n}: {question} {{x}} A: {text} ({question})"
        whole = extract(llama(), table=pd.DataFrame({"text": [filled]}), chat=is_chat, token="all")
        start = filled.index(" A: ") + 4
        own = (whole["token_stop"] > start) & (whole["token_start"] < start + len(text))
        expected = whole["activations"][own.values].mean("token")
        np.testing.assert_allclose(store["activations"][row], expected, **CLOSE)


def test_a_field_without_a_value_is_refused_by_row(extract):
    table = pd.DataFrame({"text": ["a", "b"], "question": ["Why?", None]})
    with pytest.raises(ProbestatsError, match=r"Statement 1 .* no value for .*\{question\}"):
        extract(llama(), table=table, template="{question} {statement}")


@pytest.mark.parametrize("family", sorted(set(tiny.FAMILIES) - {"lfm2"}))
def test_heads_are_what_the_output_projection_turns_into_the_attention(family, extract):
    model = tiny.model(family)
    heads, attention = (
        extract(model, table=TABLE[:-1], site=s, layers=1) for s in ("heads", "attention")
    )
    weights = [
        m for m in model.modules() if getattr(getattr(m, "weight", None), "shape", 0) == (32, 32)
    ]
    x, expected = (torch.tensor(store["activations"].values[:, 0]) for store in (heads, attention))
    assert heads.attrs["n_heads"] == 4
    assert any(
        type(m) is not torch.nn.Embedding and torch.allclose(m(x), expected, atol=1e-4)
        for m in weights
    )
