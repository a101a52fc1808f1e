"""A tiny random model with a store of its activations, and a way to steer it."""

import pytest
import tiny_models as tiny
from elicited import TOKENIZER
from plain_runs import LAYER, PROMPTS

from probestats import activations, statements


@pytest.fixture(scope="session")
def model():
    return tiny.model("llama")


@pytest.fixture(scope="session")
def store(model, tmp_path_factory):
    table, path = statements.load("element_symb").head(60), tmp_path_factory.mktemp("s") / "s"
    options = {"tokenizer": TOKENIZER, "layers": LAYER, "progress": False}
    return activations.extract(model, table, path, **options).load()


@pytest.fixture
def steer(model, store, tmp_path):
    def run(prompts=PROMPTS, name="run", **options):
        defaults = {"model": model, "store": store, "controls": 0, "strengths": [-9, 9]}
        defaults |= {"tokenizer": TOKENIZER, "progress": False}
        return activations.steer(prompts=prompts, path=tmp_path / name, **defaults | options)

    return run
