"""The package as a whole: what importing it costs, and how its folders are kept."""

import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest

import probestats

ROOT = Path(__file__).parents[1]
MOST_MODULES = 15
FOLDERS = ("core", "stores", "statements", "activations", "analysis", "report", "studies", "cli")


def folders(*tops):
    return sorted({path.parent for top in tops for path in (ROOT / top).rglob("*.py")})


def test_the_version_is_the_installed_one():
    assert probestats.__version__ == version("probestats")


def test_a_sub_package_is_imported_when_it_is_first_used():
    script = (
        "import sys, probestats; print('numpy' in sys.modules);"
        "probestats.analysis.probe; print('numpy' in sys.modules, 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["False", "True", "False"], done.stderr


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="analyses"):
        _ = probestats.analyses


def test_every_folder_of_source_is_installed():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    names = [".".join(["probestats", *f.relative_to(ROOT).parts]) for f in folders(*FOLDERS)]
    assert sorted(settings["tool"]["setuptools"]["packages"]) == sorted(["probestats", *names])


def test_no_folder_is_crowded():
    counts = {folder: len(list(folder.glob("*.py"))) for folder in folders(*FOLDERS, "tests")}
    assert {folder: count for folder, count in counts.items() if count > MOST_MODULES} == {}


def test_the_citation_names_this_version():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    lines = (ROOT / "CITATION.cff").read_text(encoding="utf-8").splitlines()
    assert f"version: {settings['project']['version']}" in lines
