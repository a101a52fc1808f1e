import csv
import gzip
import json

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probestats.core.errors import ProbestatsError
from probestats.statements import load
from probestats.statements.readers import limits

ROWS = {"text": ["Snow is cold.", "Snow is hot."], "label": [1, 0]}


def saved(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def test_an_open_quote_in_a_tsv_swallows_no_row(tmp_path):
    texts = ["One is odd.", '"Go, she said.', "Two is even.", 'Or stay."']
    lines = "".join(f"{text}\t{i % 2}\n" for i, text in enumerate(texts))
    with pytest.warns(UserWarning, match="row 3: a quotation mark"):
        assert list(load(saved(tmp_path, "a.tsv", "text\tlabel\n" + lines))["text"]) == texts


def test_a_title_in_a_tsv_keeps_its_quotes(tmp_path):
    path = saved(tmp_path, "a.tsv", 'text\tlabel\n"Kim" is a book.\t1\nSnow is hot.\t0\n')
    assert load(path)["text"][0] == '"Kim" is a book.'


@pytest.mark.parametrize("words", [("T", "F", "N"), ("True", "False", "Unsure")])
def test_a_third_label_is_refused_or_left_out(tmp_path, words):
    lines = "".join(f"Row {i}.,{word}\n" for i, word in enumerate(words))
    path = saved(tmp_path, "a.csv", "text,label\n" + lines)
    with pytest.raises(ProbestatsError, match=", ".join(map(repr, words))):
        load(path)
    assert list(load(path, unlabelled=words[2])["label"]) == [1, 0, -1]


def test_a_last_token_that_is_a_space_can_be_kept(tmp_path):
    path = saved(tmp_path, "a.csv", 'text,label\n"We met in May, ",1\n"We met in Mayo",0\n')
    with pytest.warns(UserWarning, match="--keep-spaces"):
        assert load(path)["text"][0] == "We met in May,"
    assert load(path, keep_spaces=True)["text"][0] == "We met in May, "


def with_column(tmp_path, cells):
    lines = "".join(f"Row {i}.,{i % 2},{cell}\n" for i, cell in enumerate(cells))
    return load(saved(tmp_path, "a.csv", "text,label,extra\n" + lines))["extra"]


def test_names_that_are_equal_as_numbers_stay_apart(tmp_path):
    assert list(with_column(tmp_path, ["3.1", "3.10", "3.2"])) == ["3.1", "3.10", "3.2"]


def test_a_doubtful_thousands_mark_is_not_guessed(tmp_path):
    with pytest.warns(UserWarning, match="thousands or a fraction"):
        assert list(with_column(tmp_path, ["4.500", "720"])) == ["4.500", "720"]


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "-"])
def test_a_gap_leaves_a_column_numeric(tmp_path, gap):
    assert list(with_column(tmp_path, ["0.25", gap, "3"]).fillna(-1)) == [0.25, -1, 3]


def test_a_missing_header_lists_the_real_one(tmp_path):
    path = saved(tmp_path, "a.tsv", "phrase\tlabel\nSnow is cold.\t1\nSnow is hot.\t0\n")
    with pytest.raises(ProbestatsError, match="It has 'phrase', 'label'"):
        load(path)


def test_a_json_list_of_texts_is_unlabelled(tmp_path):
    with pytest.warns(UserWarning, match="has no labels"):
        read = load(saved(tmp_path, "a.json", json.dumps(ROWS["text"])))
    assert list(read["text"]) == ROWS["text"]


@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_an_arrow_file_is_read_and_a_cut_one_refused(tmp_path, writer):
    table, path = pa.table(ROWS), tmp_path / "a.arrow"
    with writer(path, table.schema) as file:
        file.write(table)
    assert load(path)[list(ROWS)].to_dict("list") == ROWS
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ProbestatsError, match=r"a\.arrow"):
        load(path)


def test_a_columnar_file_with_too_many_cells_is_refused(tmp_path, monkeypatch):
    pd.DataFrame(ROWS).to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(limits, "MOST_CELLS", 3)
    with pytest.raises(ProbestatsError, match="2 rows and 2 columns"):
        load(tmp_path / "a.parquet")


@pytest.mark.parametrize(("limit", "exact"), [("MOST_BYTES", 42), ("MOST_LINE_CHARACTERS", 16)])
def test_a_packed_file_past_a_limit_is_refused(tmp_path, monkeypatch, limit, exact):
    path = tmp_path / "a.csv.gz"
    path.write_bytes(gzip.compress(b"text,label\nSnow is cold.,1\nSnow is hot.,0\n"))
    monkeypatch.setattr(limits, limit, exact)
    assert len(load(path)) == 2
    monkeypatch.setattr(limits, limit, exact // 2)
    with pytest.raises(ProbestatsError, match=r"a\.csv"):
        load(path)


WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "quoted.csv": lambda table, path: table.to_csv(path, index=False, quoting=csv.QUOTE_ALL),
    "tsv": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
    "arrow": lambda table, path: table.to_feather(path),
}


@pytest.mark.parametrize("ending", WRITERS)
@settings(derandomize=True, deadline=None, max_examples=40)
@given(middles=st.lists(st.text("ab1 ,;\t\n\"'é", max_size=8), min_size=2, max_size=6))
def test_a_written_table_is_read_back(tmp_path_factory, ending, middles):
    rows = {
        "text": [f"Row {i}{middle}." for i, middle in enumerate(middles)],
        "label": [i % 2 for i in range(len(middles))],
    }
    path = tmp_path_factory.mktemp("table") / f"a.{ending}"
    WRITERS[ending](pd.DataFrame(rows), path)
    assert load(path)[list(rows)].to_dict("list") == rows
