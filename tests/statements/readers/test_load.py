import gzip
import io
import json
import tempfile
import unicodedata
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probestats import statements
from probestats.report.export.tables import render
from probestats.stores import ProbestatsError, ProbestatsWarning

CLEAN = pd.DataFrame(
    {
        "statement": [
            "São Paulo is big, and warm.",
            'He said "no"; twice.',
            "NA",
            "None",
            "Two\nlines.",
        ],
        "label": pd.array([1, 0, 1, 0, None], dtype="Int64"),
        "city": ["São Paulo", "NA", "x", "x", "007"],
        "score": [0.5, 1.25, -3.0, 2.0, 10.0],
    }
)


@pytest.fixture
def load(tmp_path):
    def run(content, name="mine.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return statements.load(tmp_path / name, **options)

    return run


def binary(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def csv(frame=CLEAN, **options):
    return frame.to_csv(index=False, **options)


def relabelled(true, false):
    return csv(CLEAN.assign(label=[true, false, true, false, ""]))


VARIANTS = {
    "semicolons.csv": csv(sep=";", decimal=","),
    "tabs.tsv": csv(sep="\t"),
    "tabs.txt": csv(sep="\t"),
    "pipes.csv": csv(sep="|"),
    "hint.csv": "sep=;\n" + csv(sep=";"),
    "crlf.csv": csv().replace("\n", "\r\n"),
    "cr.csv": csv().replace("\n", "\r"),
    "bom.csv": csv().encode("utf-8-sig"),
    "utf16.csv": csv(sep="\t").encode("utf-16"),
    "utf16le.csv": csv().encode("utf-16-le"),
    "utf32.csv": csv().encode("utf-32"),
    "upper.csv": csv(CLEAN.rename(columns=lambda name: f" {name.upper()} ")),
    "text.csv": csv(CLEAN.rename(columns={"statement": "Text"})),
    "title.csv": 'My "data, version 2\nStatement\n,,,\n' + csv(),
    "empty_rows.csv": csv().replace("\nNA", "\n\n,,,\n  \nNA") + "\n\n",
    "spaces.csv": csv().replace('",1,', '" , 1 , '),
    "decomposed.csv": unicodedata.normalize("NFD", csv()),
    "as_text.xlsx": binary(lambda file: CLEAN.astype({"score": str}).to_excel(file, index=False)),
    "words.csv": relabelled("TRUE", "false"),
    "yes.csv": relabelled("Yes", "no"),
    "floats.csv": relabelled("1.0", "0.0"),
    "zipped.csv.gz": gzip.compress(csv().encode()),
    "lines.jsonl": CLEAN.to_json(orient="records", lines=True) + "\n\n",
    "lines.json": CLEAN.to_json(orient="records", lines=True),
    **{
        f"{o}.json": CLEAN.to_json(orient=o, indent=2)
        for o in ("records", "columns", "index", "split")
    },
    "wrapped.json": json.dumps({"version": 2, "data": json.loads(CLEAN.to_json(orient="records"))}),
    "table.parquet": binary(CLEAN.to_parquet),
    "indexed.parquet": binary(CLEAN.set_index("statement").to_parquet),
    "book.xlsx": binary(lambda file: CLEAN.to_excel(file, index=False)),
    "offset.xlsx": binary(lambda file: CLEAN.to_excel(file, index=False, startrow=3, startcol=2)),
}


def test_a_clean_file_gives_its_cells_and_the_four_core_columns(load):
    table = load(csv())
    assert list(table.columns) == ["text", "label", "dataset", "group", "city", "score"]
    assert table["text"].tolist() == table["group"].tolist() == CLEAN["statement"].tolist()
    assert table["label"].tolist() == [1, 0, 1, 0, -1]
    assert table["city"].tolist() == CLEAN["city"].tolist()
    assert table["score"].tolist() == CLEAN["score"].tolist()
    assert set(table["dataset"]) == {"mine"}


def test_a_dataframe_gives_the_same_table_as_its_file(load):
    pd.testing.assert_frame_equal(statements.load({"mine": CLEAN}), load(csv()))


@pytest.mark.parametrize("name", VARIANTS)
def test_every_way_of_saving_gives_the_same_table(name, load):
    table = load(VARIANTS[name], "mine." + name.split(".", 1)[1])
    pd.testing.assert_frame_equal(table, load(csv()))


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman"])
def test_western_8_bit_text_is_read_with_a_warning(encoding, load):
    with pytest.warns(ProbestatsWarning, match=encoding):
        table = load(csv().encode(encoding))
    pd.testing.assert_frame_equal(table, load(csv()))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("Title\n\nstatement,label\na,1\n\nb,maybe\n", "m.csv", r"m.csv, row 6: the label 'maybe'"),
        ("statement,label\na,1\nb,2\n", "m.csv", r"row 3: the label '2'"),
        ("statement,label\na,1\nb,0.5\n", "m.csv", r"row 3: the label '0.5'"),
        ("statement,label\na,1\nb,-1\n", "m.csv", "row 3: the label -1 could mean"),
        ("statement,label\na,1\n,0\n", "m.csv", "row 3: the statement is empty"),
        ("statement,label\nOne, two,1\n", "m.csv", "row 2: there are 3 cells"),
        ("statement,label\na,1\nb;0\n", "m.csv", "row 3: .* is one cell"),
        ('statement,label\n"open,1\nb,0\n', "m.csv", "row 2: a quotation mark"),
        ("statement,label,Label\na,1,0\n", "m.csv", "two columns named 'label'"),
        ("statement,text\na,b\n", "m.csv", "both a 'text' and a 'statement'"),
        ("sentence,label\na,1\n", "m.csv", r"'sentence', 'label'.*--text"),
        ("statement,label\n", "m.csv", "holds no statements"),
        ("", "m.csv", "is empty"),
        ('{"text": "a"}\n\n{"text": "b", "label": "?"}\n', "m.jsonl", "row 3: the label"),
        ('{"text": "a"}\n{"text": \n', "m.jsonl", "not valid JSON"),
        ('{"text": "a", "label": 1, "label": 0}', "m.jsonl", "twice"),
        ('{"text": "\\ud800"}', "m.jsonl", "half of a Unicode"),
        ("[1, 2]", "m.json", "row 1: .* not an object"),
        (b"PAR1 nonsense", "m.parquet", "damaged Parquet"),
        (b"PK\x03\x04 nonsense", "m.xlsx", "Excel"),
        (b"\x80\x04.", "m.pkl", "pickle"),
    ],
)
def test_ambiguous_files_get_a_message_with_file_row_and_cause(content, name, message, load):
    with pytest.raises(ProbestatsError, match=message) as error:
        load(content, name)
    assert name in str(error.value)


def test_a_named_encoding_is_used(load):
    raw = "statement,label\nŁódź,1\n".encode("iso-8859-2")
    assert load(raw, encoding="iso-8859-2")["text"].item() == "Łódź"


def write_three_sheets(file):
    with pd.ExcelWriter(file) as book:
        for rows, sheet in ((CLEAN, "all"), (CLEAN.head(2), "some"), (CLEAN[["score"]], "notes")):
            rows.to_excel(book, sheet_name=sheet, index=False)


def test_several_sheets_with_statements_are_refused(load):
    with pytest.raises(ProbestatsError, match=r"several sheets: 'all', 'some'\."):
        load(binary(write_three_sheets), "m.xlsx")


def test_a_sheet_can_be_named(load):
    assert len(load(binary(write_three_sheets), "m.xlsx", sheet="some")) == 2


REVIEWS = "Review,Mood,Shop,label\ngood,Happy,1.1,x\nbad,sad,1.10,y\nhm,,1.1,z\n"


@pytest.fixture
def reviews(load):
    return load(REVIEWS, text="review", label="MOOD", positive="happy", group="shop")


def test_labels_come_from_the_named_column_and_positive_word(reviews):
    assert reviews["label"].tolist() == [1, 0, -1]


def test_a_displaced_label_column_is_kept(reviews):
    assert reviews["label_original"].tolist() == ["x", "y", "z"]


def test_groups_that_look_like_numbers_stay_as_typed(reviews):
    assert reviews["group"].tolist() == ["1.1", "1.10", "1.1"]


def test_a_misspelled_positive_label_is_refused(load):
    with pytest.raises(ProbestatsError, match="'happy', 'sad' would be negative"):
        load(REVIEWS, text="review", label="mood", positive="hapy")


def test_an_unknown_group_column_is_refused(load):
    with pytest.raises(ProbestatsError, match="No source has the group column 'store'"):
        load(csv(), group="store")


def test_missing_labels_are_pointed_out(load):
    with pytest.warns(ProbestatsWarning, match="no labels"):
        table = load("statement\nOne; two\n")
    assert table[["text", "label"]].to_numpy().tolist() == [["One; two", -1]]


TEXT = st.text(
    st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from("\n\t,;|\"'="), min_size=1
)
ROWS = st.lists(
    st.tuples(
        TEXT.map(str.strip).map(partial(unicodedata.normalize, "NFC")).filter(bool),
        st.integers(0, 1),
    ),
    min_size=1,
    max_size=6,
)


@given(ROWS, st.sampled_from(",;\t|"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_text_survives_a_file_and_our_own_output(rows, separator, encoding):
    frame = pd.DataFrame(rows, columns=["statement", "label"])
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "m.csv"
        path.write_bytes(csv(frame, sep=separator).encode(encoding))
        table = statements.load(path)
        assert list(zip(table["text"], table["label"], strict=True)) == rows
        path.write_bytes(render(table, "csv").encode())
        pd.testing.assert_frame_equal(statements.load(path), table)


@pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")
@given(
    st.binary(max_size=40),
    st.sampled_from([b"", b"text,label\n", b'{"text":']),
    st.sampled_from(["csv", "json"]),
)
def test_any_bytes_give_a_table_or_a_message(noise, prefix, suffix):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / f"m.{suffix}"
        path.write_bytes(prefix + noise)
        try:
            outcome = set(statements.load(path)["label"]) <= {-1, 0, 1}
        except ProbestatsError as error:
            outcome = path.name in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["red", "green", "blue", ""], ["red", "green", "blue", None]),
        (["36.373", "-1", "0", "0", "0", "2.5", "NA"], [36.373, -1, 0, 0, 0, 2.5, None]),
        (["1", "2", "3", "5"], [1, 2, 3, 5]),
    ],
)
@pytest.mark.parametrize("name", ["kind", "label"])
def test_a_label_of_classes_or_numbers_is_kept_and_becomes_the_target(
    name, cells, expected, tmp_path
):
    path = tmp_path / "mine.csv"
    path.write_text(f"text,{name}\n" + "".join(f"row {k},{cell}\n" for k, cell in enumerate(cells)))
    table = statements.load(path, label=name)
    kept = table[table["target_column"].iloc[0]]
    assert [None if pd.isna(cell) else cell for cell in kept] == expected
    assert set(table["label"]) == {-1}
    pd.testing.assert_frame_equal(statements.load(table), table)


def test_classes_that_are_left_unlabelled_are_not_lost():
    frame = pd.DataFrame({"text": list("abcd"), "kind": ["x", "y", "z", "other"]})
    table = statements.load(frame, label="kind", unlabelled="other")
    assert table["kind"].isna().tolist() == [False, False, False, True]
    assert table["kind_original"].tolist() == frame["kind"].tolist()


def test_a_slip_among_true_and_false_is_not_a_third_class():
    frame = pd.DataFrame({"text": list("abcde"), "ok": ["true", "false", "true", "ture", "false"]})
    with pytest.raises(ProbestatsError, match="'ture' is neither true nor false"):
        statements.load(frame, label="ok")
