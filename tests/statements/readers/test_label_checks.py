"""What is said about labels holds for all sources together."""

import pandas as pd
import pytest

from probestats import statements
from probestats.stores import ProbestatsError, ProbestatsWarning


def one_source_each(*labels):
    return {
        f"s{n}": pd.DataFrame({"text": [f"{n} {k}" for k in range(len(own))], "y": own})
        for n, own in enumerate(labels)
    }


def test_one_source_for_each_class_is_read_without_a_word():
    table = statements.load(one_source_each(["happy"], ["sad"]), label="y", positive="Happy")
    assert table["label"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "happy"}, "'sad', 'calm' are all negative"),
        ({"positive": "hapy", "unlabelled": "calm"}, "No label is 'hapy', so every statement"),
        ({"positive": "happy", "unlabelled": ["calm", "sda"]}, "No label is 'sda'"),
    ],
)
@pytest.mark.filterwarnings("ignore:.* has no labels")
def test_a_slip_that_no_one_source_shows_is_warned_of(options, message):
    with pytest.warns(ProbestatsWarning, match=message):
        statements.load(one_source_each(["happy"], ["sad"], ["calm"]), label="y", **options)


def test_a_stand_in_for_missing_numbers_is_found_however_it_is_written(tmp_path):
    (tmp_path / "a.csv").write_text("text,y\na,1.5\nb,-999.0\nc,2.5\nd,7.0\n")
    table = statements.load(tmp_path / "a.csv", label="y", unlabelled="-999")
    assert table["y"].isna().tolist() == [False, True, False, False]


def test_many_classes_in_one_source_and_two_in_another_are_refused():
    with pytest.raises(ProbestatsError, match=r"many classes, and those of .* only true and false"):
        statements.load(one_source_each([0, 1, 2] * 3, [0, 1]), label="y")
