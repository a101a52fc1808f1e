"""``help()`` on every public name is complete, and its example runs.

An example runs in an empty folder and imports what it needs. A tiny random model answers to the
name ``HuggingFaceTB/SmolLM2-135M-Instruct``, so what an example prints must hold for any model.
"""

import doctest
import importlib
import inspect
import re

import pytest
import release
import tiny_models
from matplotlib import pyplot

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: The names that implement a published method, and so must cite it.
PUBLISHED = [
    *("analysis.probe", "analysis.transfer", "analysis.erase", "analysis.decompose"),
    *("analysis.cosine", "analysis.alignment", "analysis.effects", "analysis.few_shot"),
    *("analysis.calibration", "analysis.p_ik", "analysis.self_knowledge"),
    "analysis.similarity",
    *(f"analysis.{name}" for name in release.ESTIMATORS),
    *("activations.intervene", "activations.patch", "activations.likely", "activations.steer"),
    *("activations.elicit", "activations.train_head"),
]


def find(name):
    package, *attributes = name.split(".")
    member = importlib.import_module(f"probestats.{package}")
    for attribute in attributes:
        member = getattr(member, attribute)
    return member


def section(name, title):
    pattern = rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n-{{3,}}$|\Z)"
    match = re.search(pattern, inspect.getdoc(find(name)) or "", re.MULTILINE | re.DOTALL)
    return match[1] if match else ""


NAMES = release.public_names()
TOP_LEVEL = [name for name in NAMES if name.count(".") == 1]
FUNCTIONS = [name for name in TOP_LEVEL if inspect.isfunction(find(name))]


@pytest.mark.parametrize("name", NAMES)
def test_exactly_the_parameters_are_described(name):
    entries = re.findall(r"^(\S.*)\n {4}\S", section(name, "Parameters"), re.MULTILINE)
    described = [word for entry in entries for word in entry.split(", ")]
    assert sorted(described) == sorted({p["name"] for p in NAMES[name]} - {"self"})


@pytest.mark.parametrize("name", NAMES)
def test_help_sends_the_reader_nowhere_else_for_a_parameter(name):
    assert not re.search(r"\b[Aa]s in\s+`|^\{\w", inspect.getdoc(find(name)), re.MULTILINE)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_what_is_returned_is_described(name):
    returns_nothing = find(name).__annotations__["return"] in (None, "None")
    assert bool(section(name, "Returns")) != returns_nothing


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_method_cites_its_source(name):
    assert re.search(r"\((19|20)\d\d\)", section(name, "References"))


@pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")
@pytest.mark.parametrize("name", TOP_LEVEL)
def test_the_example_runs(name, tmp_path, monkeypatch):
    text = section(name, "Examples")
    assert name.split(".")[1] in text
    monkeypatch.chdir(tmp_path)
    if MODEL in text:
        tiny_models.save(tmp_path / MODEL, max_position_embeddings=1024)
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failures = []
    outcome = runner.run(example, out=failures.append)
    pyplot.close("all")
    assert outcome.attempted
    assert not outcome.failed, "".join(failures)
