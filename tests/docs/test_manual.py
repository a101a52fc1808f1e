"""Run the manual's examples, check what its pages print, and test the store that it ships.

docs/scripts/run_page.py says how a page is run. Here a tiny model answers to ``MODEL`` and to the
hub's names, and the built-in data sets are cut short.
"""

import importlib
import os
import re
import tomllib
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import tiny_models as tiny
from nbclient import NotebookClient
from run_page import BLOCK, PageError, prepare_folder, run_page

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
    "docs/own-concept.md": 23,
    "docs/targets.md": 2,
    "docs/conversations.md": 17,
    "docs/report.md": 2,
    "docs/comparing-models.md": 2,
    "docs/results.md": 2,
    "docs/extraction.md": 7,
    "docs/interventions.md": 4,
    "docs/steering.md": 18,
    "docs/calibration.md": 2,
    "docs/studies.md": 2,
    "docs/sharing.md": 2,
    "docs/importing.md": 18,
    "docs/cluster.md": 2,
    "docs/self-knowledge.md": 2,
    "docs/groups.md": 2,
}
MODEL_NAME = re.compile(r"\bMODEL\b|HuggingFaceTB/[\w.-]+\w")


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
def test_the_examples_run(page, short_data, tmp_path, monkeypatch):
    text = (ROOT / page).read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(builtin_names, "DATA", short_data)
    # Rendering the report's figures would double the time, and the report's own tests do it.
    monkeypatch.setattr(rendering, "render", lambda figures: dict.fromkeys(figures, BLANK))
    prepare_folder()
    # A folder of that name is found before the hub is asked.
    for name in set(MODEL_NAME.findall(text)):
        tiny.save(Path(name), num_hidden_layers=PAGES[page], max_position_embeddings=1024)
    assert run_page(text, str(ROOT / page)) > 0


def test_no_page_with_examples_is_left_out():
    pages = {
        f"docs/{path.name}": path.read_text(encoding="utf-8") for path in ROOT.glob("docs/*.md")
    }
    runnable = {
        name
        for name, text in pages.items()
        for block in BLOCK.finditer(text)
        if block["marker"] in (None, "recorded")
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


def test_a_broken_command_fails(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = "- Try:\n\n  ```sh\n  probestats info \\\n      absent.zarr  # no\n  ```\n"
    with pytest.raises(PageError, match="no store at"):
        run_page(command, "page")


def test_broken_python_fails_unless_it_is_marked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    python = "```python\nimport numpy\n1 / int(numpy.loadtxt('n'))\n```\n"
    with pytest.raises(ZeroDivisionError):
        run_page(f"<!-- file: n -->\n```text\n0\n```\n{python}", "page")
    assert run_page(f"<!-- not run: it divides by 0 -->\n{python}", "page") == 0


PRINTING = "```python\nprint('one 1.25', 'two', 'three', sep='\\n')\n```\n\n```text\n{}\n```\n"


@pytest.mark.parametrize("shown", ["one 1.25\ntwo\nthree", "one 1.25\n…\nthree", "one …\ntwo\n…"])
def test_output_may_be_shortened_where_the_page_says_so(shown):
    assert run_page(PRINTING.format(shown), "page") == 1


@pytest.mark.parametrize("shown", ["one 1.2\n…", "one 1.25\nthree", "…\nthree\ntwo", "one 1.25"])
def test_output_that_differs_from_the_page_fails(shown):
    with pytest.raises(PageError, match="prints this"):
        run_page(PRINTING.format(shown), "page")


def test_the_glossary_has_every_term_of_the_report():
    terms = tomllib.loads((ROOT / "report/page/templates/glossary.toml").read_text("utf-8"))["term"]
    entries = re.findall(r"^\*\*(.+?)\.?\*\*", (ROOT / "docs/glossary.md").read_text("utf-8"), re.M)
    assert {term["name"] for term in terms} - set(entries) == set()
    assert entries == sorted(entries, key=str.lower)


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
