"""No output replaces an input or a file of another kind, and any name can be given."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

from probestats import statements, stores


@pytest.fixture
def home(topics, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stores.pack(stores.save(topics.isel(layer=[0]), "s.zarr"), "s.zip")
    Path("mine.csv").write_text("text,label\nA,1\nB,0\n")
    Path("methods.tex").write_text("My thesis")
    np.save("x.npy", np.eye(2))
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("probe s.zip --directions s.zip --overwrite", "would be lost"),
        ("probe s.zip --report new -o new", "would be lost"),
        ("pack s.zip -o ./s.zip --layers 0 --overwrite", "would be lost"),
        ("merge s.zarr -o s.zarr --overwrite", "would be lost"),
        ("probe s.zarr --directions s.zip --overwrite", "another kind"),
        ("probe s.zarr --report mine.csv --overwrite", "another kind"),
        ("audit --checks pca -o s.zip --overwrite", "another kind"),
        ("audit --checks pca -o x.npy --overwrite", "another kind"),
        ("analyze absent.zarr -o .", "methods.tex already exists"),
    ],
)
def test_nothing_is_lost(command, message, home, cli):
    before = contents(home)
    status, _, errors = cli(*command.split())
    assert (status, message in errors) == (2, True), errors
    assert contents(home) == before


def test_a_store_never_takes_the_place_of_the_working_folder(home, cli, monkeypatch):
    (home / "empty").mkdir()
    monkeypatch.chdir(home / "empty")
    assert "working folder" in cli("import", "../x.npy", "../mine.csv", "-o", ".")[2]


@pytest.mark.parametrize(
    "command",
    [
        ["probe", "--n-resamples", "0", "--datasets"],
        ["transfer", "--test", "topic1", "--train"],
        ["pack", "-o", "part.zip", "--datasets"],
    ],
)
def test_a_name_with_a_comma_can_be_chosen(command, home, cli):
    store = stores.open_store("s.zarr")
    named = store["dataset"].where(store["dataset"] != "topic0", "cities, v2")
    stores.save(store.assign_coords(dataset=named), "comma.zarr")
    status, _, errors = cli(command[0], "comma.zarr", *command[1:], "cities, v2")
    assert status == 0, errors


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems allow only Unicode names.")
def test_a_file_name_in_latin_1_names_its_data_set(home):
    path = Path("mine.csv").rename(os.fsdecode("café.csv".encode("latin-1")))
    assert set(statements.load(path)["dataset"]) == {"café"}


def test_an_opened_store_is_an_input_too(home):
    with pytest.raises(stores.ProbestatsError, match="would be lost"):
        stores.pack(stores.open_store("s.zip"), "s.zip", datasets="topic0", overwrite=True)


def test_a_file_in_a_stores_folder_outlives_the_store(home, cli):
    Path("mine.csv").rename("s.zarr/mine.csv")
    assert cli("import", "x.npy", "s.zarr/mine.csv", "-o", "s.zarr", "--overwrite")[0] == 0
    assert Path("s.zarr/mine.csv").read_text().startswith("text,label")
