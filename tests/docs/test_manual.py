"""Run the manual's examples, and the store that it ships.

A page's Python blocks and its ``probestats`` commands run in order, in an empty folder that has
``docs/`` and ``mine.csv``. A tiny model answers to ``MODEL`` and to the hub's names, and the
built-in data sets are cut short. A comment on the line before a block changes what happens to it:

    <!-- not run: needs a cluster -->
    <!-- file: study.toml -->

A block that is itself inside a comment runs too, and can set up what a page takes for granted.
"""

import importlib
import os
import re
import shlex
import textwrap
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import tiny_models as tiny
from nbclient import NotebookClient

from probestats import analysis, statements, stores
from probestats.report.figures import rendering
from probestats.statements.builtin import builtin_names
from probestats.statements.builtin.example_store import EXAMPLE

ROOT = Path(__file__).parents[2]
BLANK = rendering.Rendered([rendering.Panel("", 0, 0)], {})
#: Each page, with the number of layers that its model needs.
PAGES = {
    "README.md": 2,
    "docs/tutorial.md": 2,
    "docs/own-concept.md": 2,
    "docs/targets.md": 2,
    "docs/conversations.md": 17,
    "docs/report.md": 2,
    "docs/comparing-models.md": 2,
    "docs/results.md": 2,
    "docs/extraction.md": 7,
    "docs/interventions.md": 4,
    "docs/steering.md": 18,
    "docs/questions.md": 2,
    "docs/calibration.md": 2,
    "docs/studies.md": 2,
    "docs/sharing.md": 2,
}
BLOCK = re.compile(
    r"(?:^ *<!-- (?P<marker>not run|file): (?P<value>[^\n]+?) -->\n+)?"
    r"^(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)
MODEL_NAME = re.compile(r"\bMODEL\b|HuggingFaceTB/[\w.-]+\w")


def run_page(text, name, cli):
    """Run a page's examples in the working directory, and return how many there were."""
    namespace, count = {}, 0
    for block in BLOCK.finditer(text):
        code = textwrap.dedent(block["code"])
        if block["marker"] == "file":
            Path(block["value"]).write_text(code, encoding="utf-8")
        elif block["marker"] == "not run":
            continue
        elif block["language"] == "python":
            # The blank lines make a traceback point into the page.
            above = "\n" * text.count("\n", 0, block.start("code"))
            exec(compile(above + code, name, "exec"), namespace)
            count += 1
        elif block["language"] in ("sh", "bash"):
            for line in code.replace("\\\n", " ").splitlines():
                words = shlex.split(line, comments=True)
                if words[:1] == ["probestats"]:
                    status, _, errors = cli(*words[1:])
                    assert status == 0, f"{name}: {line}\n{errors}"
                    count += 1
    return count


@pytest.fixture(scope="module")
def short_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for path in builtin_names.DATA.iterdir():
        # The comparisons, whose units are crossed, need all their numbers.
        if path.suffix != ".csv" or "than" in path.stem:
            (folder / path.name).write_bytes(path.read_bytes())
            continue
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
        kept = table["group"].isin(table["group"].unique()[:16])
        table[kept].to_csv(folder / path.name, index=False)
    return folder


@pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, cli, short_data, tmp_path, monkeypatch):
    text = (ROOT / page).read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(builtin_names, "DATA", short_data)
    # Rendering the report's figures would double the time, and the report's own tests do it.
    monkeypatch.setattr(rendering, "render", lambda figures: dict.fromkeys(figures, BLANK))
    Path("docs").symlink_to(ROOT / "docs")
    reviews = pd.read_csv(ROOT / "docs/reviews.csv")
    mine = {"statement": reviews["review"], "label": reviews["mood"] == "pleased"}
    pd.DataFrame(mine).to_csv("mine.csv", index=False)
    # A folder of that name is found before the hub is asked.
    for name in set(MODEL_NAME.findall(text)):
        tiny.save(Path(name), num_hidden_layers=PAGES[page], max_position_embeddings=1024)
    assert run_page(text, str(ROOT / page), cli) > 0


def test_no_page_with_examples_is_left_out():
    pages = {
        f"docs/{path.name}": path.read_text(encoding="utf-8") for path in ROOT.glob("docs/*.md")
    }
    runnable = {
        name
        for name, text in pages.items()
        for block in BLOCK.finditer(text)
        if block["marker"] is None
        and (block["language"] == "python" or re.search("^probestats ", block["code"], re.M))
    }
    # That page's blocks are edits to the source, which test_development.py applies.
    assert runnable | {"README.md"} == {*PAGES, "docs/development.md"}


def test_the_api_page_lists_every_public_name_and_no_other():
    sections = (ROOT / "docs/api.md").read_text(encoding="utf-8").split("## `")[1:]
    assert len(sections) == 6
    for section in sections:
        cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
        public = importlib.import_module(section.partition("`")[0]).__all__
        assert sorted(re.findall(r"`(\w+)`", cells)) == sorted(public)


def test_a_broken_command_fails(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = "- Try:\n\n  ```sh\n  probestats info \\\n      absent.zarr  # no\n  ```\n"
    with pytest.raises(AssertionError, match="no store at"):
        run_page(command, "page", cli)


def test_broken_python_fails_unless_it_is_marked(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    python = "```python\nimport numpy\n1 / int(numpy.loadtxt('n'))\n```\n"
    with pytest.raises(ZeroDivisionError):
        run_page(f"<!-- file: n -->\n```text\n0\n```\n{python}", "page", cli)
    assert run_page(f"<!-- not run: it divides by 0 -->\n{python}", "page", cli) == 0


def test_the_notebook_stores_no_output():
    cells = nbformat.read(ROOT / "docs/tutorial.ipynb", as_version=4).cells
    assert {len(cell.outputs) for cell in cells if cell.cell_type == "code"} == {0}


def test_the_notebook_runs(tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", as_version=4)
    # A kernel that the user has registered may belong to another environment.
    for setting in ("JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(setting, str(tmp_path / "jupyter"))
    monkeypatch.delenv("MPLBACKEND")
    NotebookClient(notebook, timeout=600, startup_timeout=300).execute(cwd=os.fspath(tmp_path))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 4
    assert "Truth is readable" in (tmp_path / "tutorial.html").read_text(encoding="utf-8")


def test_the_tutorial_shows_what_a_probe_prints(example):
    blocks = BLOCK.finditer((ROOT / "docs/tutorial.md").read_text(encoding="utf-8"))
    (shown,) = (block["code"] for block in blocks if block["language"] == "text")
    assert str(analysis.probe(example, datasets="cities")).startswith(shown)


def test_the_example_is_small():
    assert EXAMPLE.stat().st_size < 2e6


def test_the_example_is_undamaged():
    assert stores.verify(EXAMPLE)


@pytest.fixture(scope="module")
def example():
    return statements.example_store()


@pytest.fixture(scope="module")
def auroc_from_cities(example):
    return analysis.transfer(example, train="cities").sel(metric="auroc", train="cities")


def test_the_example_has_the_labels_of_the_built_in_data(example):
    builtin = statements.load(list(set(example["dataset"].values))).set_index("text")
    assert (builtin["label"][example["text"].values] == example["label"].values).all()


def test_in_the_example_truth_is_read_better_in_layer_14_than_in_layer_8(auroc_from_cities):
    auroc = auroc_from_cities.sel(test="cities")
    assert auroc["ci_high"].sel(layer=8) < auroc["ci_low"].sel(layer=14)


def test_in_the_example_the_first_component_follows_truth(example):
    first = analysis.pca(example, datasets="cities")["score"].sel(layer=20, component=1)
    assert abs(first.to_series().corr(first["label"].to_series())) > 0.6


def test_in_the_example_a_probe_transfers_to_translations_but_not_negations(auroc_from_cities):
    auroc = auroc_from_cities.sel(layer=20)
    assert auroc["ci_low"].sel(test="sp_en_trans") > 0.5
    assert auroc["ci_high"].sel(test="neg_cities") < 0.5


def test_the_example_command_replaces_nothing_unasked(cli, tmp_path):
    (tmp_path / "a.zip").write_text("mine")
    status, _, errors = cli("example", "-o", tmp_path / "a.zip")
    assert status == 2
    assert "already exists" in errors
    assert (tmp_path / "a.zip").read_text() == "mine"


def test_the_example_command_writes_only_a_zip(cli, tmp_path):
    status, _, errors = cli("example", "-o", tmp_path / "a.zarr")
    assert status == 2
    assert "Name it a.zip" in errors
