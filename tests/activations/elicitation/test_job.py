"""Interrupted and repeated runs of `elicit`."""

import shutil

import pytest
import tiny_models as tiny
import xarray as xr
from elicited import RANDOM_MODEL_WARNINGS, elicit

from probestats import stores
from probestats.activations.elicitation import job
from probestats.activations.runtime.next_token import NextTokenReader
from probestats.stores import ProbestatsError, StoreError

pytestmark = RANDOM_MODEL_WARNINGS


OPTIONS = {"choice": {}, "p_ik": {"samples": 3, "contexts": ["wrong"]}, "p_true": {"samples": 5}}


@pytest.fixture(scope="module", params=OPTIONS)
def unfinished(request, tmp_path_factory):
    """A mode, and its store of three questions that was interrupted after two."""
    mode, path = request.param, tmp_path_factory.mktemp("unfinished") / "cut"
    forget, steps = NextTokenReader.forget, []

    def interrupt(self):
        steps.append(forget(self))
        if len(steps) == 2:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "_QUESTIONS_A_STEP", 1)
        patch.setattr(NextTokenReader, "forget", interrupt)
        with pytest.raises(KeyboardInterrupt):
            elicit(path, mode, **OPTIONS[mode])
    return mode, path


@pytest.fixture(scope="module")
def resumed(unfinished, tmp_path_factory):
    """A copy of that store, finished without sharing, with the number of steps that took."""
    mode, path = unfinished
    path = shutil.copytree(path, tmp_path_factory.mktemp("resumed") / "cut")
    forget, steps = NextTokenReader.forget, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "_QUESTIONS_A_STEP", 1)
        patch.setattr(NextTokenReader, "forget", lambda self: steps.append(forget(self)))
        store = elicit(path, mode, share_prefixes=False, **OPTIONS[mode])
    return mode, path, store.load(), len(steps)


def test_an_unfinished_store_does_not_open(unfinished):
    _, path = unfinished
    with pytest.raises(StoreError, match="unfinished"):
        stores.open_store(path)


def test_another_seed_is_refused(unfinished):
    mode, path = unfinished
    with pytest.raises(StoreError, match=r"another run.*seed"):
        elicit(path, mode, rng=1, **OPTIONS[mode])


def test_another_tokenizer_is_refused(unfinished):
    mode, path = unfinished
    with pytest.raises(StoreError, match="another run"):
        elicit(path, mode, tokenizer=tiny.tokenizer("$A"), **OPTIONS[mode])


def test_resuming_asks_only_the_question_that_is_left(resumed):
    *_, n_steps = resumed
    assert n_steps == 1


def test_resuming_and_batching_change_nothing(resumed, tmp_path):
    mode, _, store, _ = resumed
    whole = elicit(tmp_path / "whole", mode, **OPTIONS[mode])
    xr.testing.assert_allclose(store, whole, rtol=1e-3, atol=2e-4)


def test_a_finished_run_asks_nothing_again(resumed, monkeypatch):
    mode, path, store, _ = resumed
    monkeypatch.setattr(NextTokenReader, "read", None)
    xr.testing.assert_identical(elicit(path, mode, **OPTIONS[mode]), store)


@pytest.fixture
def all_right(tmp_path):
    elicit(tmp_path / "a", "p_ik", samples=2, grading=lambda *_: True)
    return tmp_path / "a"


def test_another_grading_function_of_the_same_name_is_refused(all_right):
    with pytest.raises(StoreError, match="differs in: grading"):
        elicit(all_right, "p_ik", samples=2, grading=lambda *_: False)


def test_a_rule_that_grades_otherwise_than_it_did_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("probestats.activations.elicitation.asker.is_right", lambda *_: True)
        elicit(tmp_path / "a", "p_ik", samples=2)
    with pytest.raises(StoreError, match="differs in: grading"):
        elicit(tmp_path / "a", "p_ik", samples=2)


def test_a_run_that_fails_at_once_leaves_what_it_would_overwrite(all_right):
    with pytest.raises(ProbestatsError, match="must return True or False"):
        elicit(all_right, "p_ik", samples=2, grading=lambda *_: "no", overwrite=True)
    assert stores.open_store(all_right)["correct"].all()
