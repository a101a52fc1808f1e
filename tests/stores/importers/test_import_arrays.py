"""Activations that other tools wrote."""

import os

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

from probestats import stores
from probestats.activations import import_torch
from probestats.stores import ProbestatsError

X = np.random.default_rng(0).normal(size=(60, 3, 4)).astype(np.float32)


HALF = torch.tensor(X).bfloat16()


TABLE = pd.DataFrame({"text": [f"row {i}" for i in range(60)], "label": np.arange(60) % 2})


def by_layer(pattern, x=X):
    """Named so that sorting as text would put layer 10 first."""
    return {pattern.format(layer): x[:, i] * 1 for i, layer in [(2, 10), (0, 2), (1, 9)]}


def imported(file, content, tmp_path, table=TABLE, **options):
    path = tmp_path / file
    if path.suffix == ".npz":
        np.savez_compressed(path, **content)
    else:
        {".npy": lambda x, p: np.save(p, x), ".safetensors": save_file, ".pt": torch.save}[
            path.suffix
        ](content, path)
    run = import_torch if path.suffix == ".pt" else stores.import_arrays
    return run(path, table, tmp_path / "s.zarr", **options)


@pytest.mark.parametrize(
    ("file", "content", "options", "values", "layers"),
    [
        ("a.npy", X, {}, X, [0, 1, 2]),
        ("a.npy", np.asfortranarray(X.astype(">f8")), {"layers": [8, 4, 6]}, X, [8, 4, 6]),
        ("a.npy", X.swapaxes(0, 1), {}, X, [0, 1, 2]),
        ("a.npy", X[:, 0].astype("f2"), {"layers": [12]}, X[:, :1].astype("f2"), [12]),
        ("a.npz", {"x": X, "layers": [1, 5, 7], "labels": TABLE["label"]}, {}, X, [1, 5, 7]),
        (
            "a.npz",
            by_layer("layer_{}") | {"text": TABLE["text"].to_numpy(object)},
            {},
            X,
            [2, 9, 10],
        ),
        (
            "a.npz",
            by_layer("h.{}.mlp") | by_layer("h.{}.out", -X),
            {"key": "*.out"},
            -X,
            [2, 9, 10],
        ),
        ("a.safetensors", by_layer("blocks.{}.resid", HALF), {}, HALF.float(), [2, 9, 10]),
        ("a.safetensors", {"x": torch.tensor(X)}, {}, X, [0, 1, 2]),
        ("a.pt", HALF, {}, HALF.float(), [0, 1, 2]),
        (
            "a.pt",
            {k: torch.tensor(X[:, k - 1], requires_grad=True) for k in (1, 2, 3)},
            {"layers": [0, 1, 2]},
            X,
            [0, 1, 2],
        ),
    ],
)
def test_each_layout_gives_the_same_numbers(file, content, options, values, layers, tmp_path):
    store = imported(file, content, tmp_path, **options)
    np.testing.assert_array_equal(store["activations"], np.asarray(values))
    assert store["layer"].values.tolist() == layers
    assert store["text"].values.tolist() == TABLE["text"].tolist()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("a.npy", X[:59], "the table has 60 statements"),
        ("a.npy", X[:, 0].T, r"shaped \(4, 60\)"),
        ("a.npy", np.zeros((60, 60, 2)), "layer_axis"),
        ("a.npy", np.zeros((60, 2, 5, 4)), "Take one token"),
        ("a.npy", np.zeros((60, 4), int), "no array of floats"),
        ("a.npy", np.array([{}]), "Python objects"),
        ("a.npy", np.where(X[7, 1, 2] == X, np.inf, X), r"Statement 7 .* layer 1"),
        ("a.npz", {"train": X, "test": X}, "several arrays"),
        ("a.npz", {"arr_0": X[:, 0], "arr_1": X[:, 1]}, "several arrays"),
        ("a.npz", {"l_1": X[:, 0], "l_01": X[:, 1]}, "distinct"),
        ("a.npz", {"x": X, "labels": TABLE["label"][::-1]}, "60 differ"),
        ("a.pt", [HALF], "holds a list"),
    ],
)
def test_what_is_unclear_is_refused(file, content, message, tmp_path):
    with pytest.raises(ProbestatsError, match=message):
        imported(file, content, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [file]


def test_a_pt_file_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    with pytest.raises(ProbestatsError, match="more than tensors"):
        imported("a.pt", {"x": HALF, "y": Trap()}, tmp_path)
    assert not (tmp_path / "sprung").exists()


def write_batches(folder, x):
    """Write as the paper's code does: 25 rows a file, each a view of a larger tensor."""
    folder.mkdir(parents=True)
    for position, layer in enumerate([2, 9, 10]):
        for first in range(0, len(x), 25):
            torch.save(
                torch.tensor(x)[first : first + 25, position], folder / f"layer_{layer}_{first}.pt"
            )


LONG = np.random.default_rng(1).normal(size=(130, 3, 4)).astype(np.float32)


@pytest.fixture
def statement_files(tmp_path):
    """Two files of statements, whose activations are in folders of their names within acts/."""
    for name, x in (("long", LONG), ("short", X)):
        write_batches(tmp_path / "acts" / name, x)
        rows = pd.DataFrame({"statement": [f"{name} {i}" for i in range(len(x))], "label": 1})
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    return tmp_path / "short.csv", tmp_path / "long.csv"


def test_the_papers_folders_are_joined_by_row_and_data_set(statement_files, tmp_path, cli):
    status, _, err = cli("import", tmp_path / "acts", *statement_files, "-o", tmp_path / "s.zarr")
    assert status == 0
    assert "190 statements x layers 2,9-10" in err
    store = stores.open_store(tmp_path / "s.zarr")
    np.testing.assert_array_equal(store["activations"], np.concatenate([X, LONG]))


def test_one_folder_is_refused_for_two_data_sets(statement_files, tmp_path, cli):
    _, _, err = cli("import", tmp_path / "acts/long", *statement_files, "-o", tmp_path / "s.zarr")
    assert "folder for each" in err


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda folder: (folder / "layer_9_25.pt").unlink(), "a file is missing"),
        (lambda folder: (folder / "layer_9_50.pt").unlink(), "hold 50 rows"),
        (lambda folder: torch.save(HALF[:5, 0], folder / "layer_9_10.pt"), "two runs are mixed"),
        (lambda folder: torch.save(HALF[:25, 0, :2], folder / "layer_9_0.pt"), "two models"),
        (lambda folder: (folder / "layer_9_0.pt").write_bytes(b"PK"), "damaged"),
    ],
)
def test_an_incomplete_folder_is_refused(harm, message, tmp_path):
    write_batches(tmp_path / "acts", X)
    harm(tmp_path / "acts")
    with pytest.raises(ProbestatsError, match=message):
        import_torch(tmp_path / "acts", TABLE, tmp_path / "s.zarr")


def test_the_listed_layer_outranks_a_number_in_a_lone_arrays_name(tmp_path):
    store = imported("a.npz", {"gpt2": X[:, 0], "layers": np.array([11])}, tmp_path)
    assert store["layer"].values.tolist() == [11]
