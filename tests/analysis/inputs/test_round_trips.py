"""Whatever is written as a table of predictions or outcomes, or as an array, is read back."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors.numpy import save_file

from probestats import stores
from probestats.analysis.inputs.forecasts import Forecasts
from probestats.analysis.inputs.outcomes import read_outcomes

WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "tsv": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "semicolons.csv": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=","),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
}
TEXTS = st.text(st.sampled_from("aé北 ,;\"'\t"), max_size=6)
ROWS = st.lists(
    st.tuples(TEXTS, st.integers(0, 10_000), st.integers(0, 1)), min_size=2, max_size=12
)


def written(factory, ending, table):
    path = factory.mktemp("table") / f"table.{ending}"
    WRITERS[ending](table, path)
    return path


def table_of(rows):
    texts, shares, labels = zip(*rows, strict=True)
    numbered = [f"Row {number} {text}." for number, text in enumerate(texts)]
    return pd.DataFrame({"text": numbered, "p_true": np.divide(shares, 10_000), "label": labels})


@given(ROWS, st.sampled_from(list(WRITERS)))
def test_predictions_are_read_back(tmp_path_factory, rows, ending):
    table = table_of(rows).rename(columns={"label": "correct"})
    read = Forecasts.read(
        written(tmp_path_factory, ending, table), None, "correct", None, None, None
    )
    expected = sorted(zip(table["p_true"], table["correct"], strict=True))
    np.testing.assert_allclose(sorted(zip(read.p, read.y, strict=True)), expected)


@given(ROWS, st.sampled_from(list(WRITERS)))
def test_outcomes_are_read_back(tmp_path_factory, rows, ending):
    table = table_of(rows).eval("p_false = 1 - p_true").assign(direction="none", strength=0)
    read = read_outcomes(written(tmp_path_factory, ending, table))
    assert (
        read.statements[["text", "label"]].values.tolist()
        == table[["text", "label"]].values.tolist()
    )
    np.testing.assert_allclose(read.baseline.difference, 2 * table["p_true"] - 1, atol=1e-9)


@given(
    arrays(np.float32, (5, 2, 3), elements=st.floats(-1e6, 1e6, width=32)),
    st.sampled_from(["npy", "npz", "safetensors"]),
)
def test_arrays_are_read_back(tmp_path_factory, x, ending):
    path = tmp_path_factory.mktemp("arrays") / f"x.{ending}"
    write = {"npy": np.save, "npz": np.savez, "safetensors": lambda to, x: save_file({"x": x}, to)}
    write[ending](path, x)
    table = pd.DataFrame({"text": list("abcde")})
    read = stores.import_arrays(path, table, path.with_suffix(".zarr"))
    np.testing.assert_array_equal(read["activations"], x)
