"""The walk-throughs of docs/development.md, applied to a copy of the source."""

import os
import re
import shutil
import subprocess
import sys
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from probestats import statements, stores
from probestats.statements.builtin.example_store import EXAMPLE

ROOT = Path(__file__).parents[2]
FOLDERS = ("core", "stores", "statements", "analysis", "report", "studies", "cli")
BLOCK = re.compile(r"^```python\n# (\S+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SELECTION = ("--datasets", "cities", "--layers", "20")


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """Run the command line of the copy, and return the table that it prints."""
    package = tmp_path_factory.mktemp("extended") / "probestats"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, package / folder)
    shutil.copy(ROOT / "__init__.py", package)
    for name, code in BLOCK.findall((ROOT / "docs/development.md").read_text(encoding="utf-8")):
        path = package / name
        text = path.read_text(encoding="utf-8") if path.exists() else ""
        if name == "core/methods.py":
            text = text.replace("for traits in (\n", f"for traits in (\n{code},")
        else:
            text += code
        path.write_text(text, encoding="utf-8")

    def run(*arguments):
        command = [sys.executable, "-m", "probestats.cli", *arguments, "--format", "csv"]
        environment = os.environ | {"PYTHONPATH": str(package.parent)}
        done = subprocess.run(
            command, cwd=package.parent, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return pd.read_csv(StringIO(done.stdout))

    return run


@pytest.fixture(scope="module")
def classes():
    """The activations of true and of false statements in `SELECTION`."""
    store = statements.example_store().sel(layer=20)
    cities = store.isel(statement=(store["dataset"] == "cities").to_numpy())
    x = cities["activations"].to_numpy().astype(float)
    return x[cities["label"] == 1], x[cities["label"] == 0]


@pytest.fixture(scope="module")
def norm_gap(extended, tmp_path_factory):
    page = tmp_path_factory.mktemp("report") / "gap.html"
    return extended("norm-gap", EXAMPLE, *SELECTION, "--report", page), page


def test_the_new_analysis_has_a_command(norm_gap, classes):
    true, false = (np.linalg.norm(x, axis=1).mean() for x in classes)
    assert norm_gap[0]["estimate"].item() == pytest.approx(true - false)


def test_the_new_analysis_has_an_answer_in_the_report(norm_gap):
    assert "The gap between the classes" in norm_gap[1].read_text(encoding="utf-8")


def test_the_new_method_is_a_choice_of_probe(extended, classes, tmp_path):
    options = ("--method", "median", "--n-resamples", "19", "-o", tmp_path / "probe.zarr")
    extended("probe", EXAMPLE, *SELECTION, *options)
    true, false = (np.median(x, axis=0) for x in classes)
    direction = stores.open_store(tmp_path / "probe.zarr")["direction"]
    np.testing.assert_allclose(direction[0], true - false)
