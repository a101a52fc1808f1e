"""Chat options, the date in a template, and stores that version 0.1.0 began."""

import datetime
from dataclasses import replace

import numpy as np
import pytest
import tiny_models as tiny
from plain_runs import CLOSE, alone

from probestats import activations, statements, stores
from probestats.activations import runs
from probestats.activations.extraction import extract as extraction
from probestats.stores import ProbestatsError, ProbestatsWarning, StoreError

FIRST, SECOND = (statements.load(name).head(8) for name in ("element_symb", "sp_en_trans"))


def chatty():
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template = (
        "{{ strftime_now('%d %b') }}" + tiny.CHAT + "{% if enable_thinking is false %}.{% endif %}"
    )
    return tokenizer


@pytest.fixture
def run(tmp_path):
    def extract(table, name="a", model=None, **options):
        model, options = model or tiny.model("llama"), {"tokenizer": tiny.tokenizer(), **options}
        return activations.extract(model, table, tmp_path / name, progress=False, **options)

    return extract


def test_a_store_keeps_the_date_on_which_it_was_begun(run, monkeypatch):
    class Earlier(datetime.date):
        @classmethod
        def today(cls):
            return cls(2020, 2, 29)

    with monkeypatch.context() as patch:
        patch.setattr(runs, "date", Earlier)
        run(FIRST, chat=True, tokenizer=chatty())
    store = run(SECOND, chat=True, tokenizer=chatty())
    assert (store.attrs["chat_template"][:6], store.sizes["statement"]) == ("29 Feb", 16)


def test_chat_options_reach_the_template(tmp_path, cli):
    folder = tiny.save(tmp_path / "model")
    chatty().save_pretrained(folder)
    options = ["--chat-option", "enable_thinking=false", "--chat-option", "today=2021-03-04"]
    assert cli("extract", folder, "element_symb", "-o", tmp_path / "a", "--chat", *options)[0] == 0
    frame = stores.open_store(tmp_path / "a").attrs["chat_template"]
    assert frame == "04 Mar<s>user: {statement}</s>assistant:."


@pytest.mark.parametrize(
    ("chat", "options", "message"),
    [
        (False, {"enable_thinking": False}, "needs chat=True"),
        (True, {"enable_thinkin": False}, "no option 'enable_thinkin'"),
        (True, {"today": "Monday"}, "must be a date"),
    ],
)
def test_a_chat_option_that_would_do_nothing_is_refused(chat, options, message, run):
    with pytest.raises(ProbestatsError, match=message):
        run(FIRST, chat=chat, chat_options=options, tokenizer=chatty())


@pytest.fixture
def released(run, tmp_path, monkeypatch, recwarn):
    """Return a function that writes the store "a" as version 0.1.0 did."""

    def write(**options):
        with monkeypatch.context() as patch:
            patch.setattr(extraction, "for_run", lambda model, *_: replace(model, uncorrected=True))
            store = run(FIRST, "draft", **options)
        del store.attrs["computation"]
        return stores.save(store, tmp_path / "a")

    return write


MEAN = {"token": "mean", "tokenizer": tiny.tokenizer("$A")}


def test_an_old_store_grows_under_its_own_rule(released, run):
    released(**MEAN)
    with pytest.warns(ProbestatsWarning, match="without this correction: a mean leaves out"):
        store = run(SECOND, **MEAN)
    states = alone(tiny.model("llama"), MEAN["tokenizer"](SECOND["text"][0]).input_ids)[0]
    np.testing.assert_allclose(store["activations"][8], states[1:].mean(axis=1), **CLOSE)


@pytest.mark.parametrize("options", [MEAN, {"template": "<s>{statement}"}])
def test_old_and_corrected_rows_never_merge(options, released, run, tmp_path):
    released(**options)
    with pytest.raises(StoreError, match=r"a rule that version 0\.1\.0 lacked"):
        stores.merge([tmp_path / "a", run(SECOND, "b", **options)], tmp_path / "both")


def test_an_old_store_merges_where_no_correction_applies(released, run, tmp_path):
    released(token="mean")
    both = stores.merge([run(SECOND, "b", token="mean"), tmp_path / "a"], tmp_path / "both")
    assert (both.sizes["statement"], "computation" in both.attrs) == (16, False)


def test_an_old_store_in_bfloat16_is_continued_only_by_its_own_configuration(released, run):
    def model(theta):
        return tiny.model("llama", rope_theta=theta, initializer_range=0.1).bfloat16()

    released(model=model(1e4))
    with pytest.raises(StoreError, match="does not reproduce"):
        run(SECOND, model=model(1e5))
    assert run(SECOND, model=model(1e4)).sizes["statement"] == 16
