import json

import numpy as np
import pandas as pd
import pytest

from probestats.analysis import calibration

P = np.random.default_rng(0).uniform(0.05, 0.95, 200)
RIGHT = (np.random.default_rng(1).uniform(size=200) > P).astype(int)
ACCURACY = np.mean((P < 0.5) == RIGHT)


def measured(data, metric, **options):
    return calibration(data, **options)["estimate"].sel(metric=metric).item()


@pytest.fixture(scope="module")
def brier():
    """The score of the same predictions, written with one row for each option."""
    rows = {
        "question": np.tile(np.arange(200), 2),
        "p": np.r_[P, 1 - P],
        "correct": np.r_[RIGHT == 0, RIGHT == 1],
    }
    return measured(pd.DataFrame(rows), "brier", probability="p", options="question")


@pytest.mark.parametrize("answers", [(0, 1), (1, 2), ("A", "B")])
def test_an_answer_is_an_index_a_number_or_a_letter(answers, brier):
    table = pd.DataFrame({"p_A": P, "p_B": 1 - P, "answer": np.array(answers)[RIGHT]})
    assert measured(table, "accuracy") == pytest.approx(ACCURACY)
    assert measured(table, "brier") == pytest.approx(brier)


def test_letters_follow_the_names_of_columns_not_their_order():
    table = pd.DataFrame({"p_B": 1 - P, "p_A": P, "answer": np.array(["A", "B"])[RIGHT]})
    accuracy = measured(table, "accuracy", probability=["p_B", "p_A"], outcome="answer")
    assert accuracy == pytest.approx(ACCURACY)


def test_harness_samples_hold_log_likelihoods(tmp_path, brier):
    rows = [
        {
            "doc_id": i,
            "target": str(right),
            "filtered_resps": [[str(np.log(share) - 7), "False"] for share in (p, 1 - p)],
        }
        for i, (p, right) in enumerate(zip(P, RIGHT, strict=True))
    ]
    (tmp_path / "samples.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert measured(tmp_path / "samples.jsonl", "brier") == pytest.approx(brier)


def test_a_predicted_label_is_right_where_it_is_the_true_one():
    table = pd.DataFrame({"true_label": 3, "pred_label": 3 + RIGHT, "confidence": P})
    assert measured(table, "brier") == pytest.approx(np.mean((P - (RIGHT == 0)) ** 2))


def test_splits_that_are_equal_as_numbers_stay_apart(tmp_path):
    versions = np.resize(["3.1", "3.10"], 200)
    table = pd.DataFrame({"confidence": P, "correct": 1 - RIGHT, "version": versions})
    table.to_csv(tmp_path / "a.csv", index=False)
    assert list(calibration(tmp_path / "a.csv", by="version")["split"]) == ["3.1", "3.10"]


def test_an_option_that_is_listed_twice_is_right_both_times():
    rows = {
        "question": np.tile(np.arange(200), 3),
        "p": np.r_[P, (1 - P) / 2, (1 - P) / 2],
        "correct": np.r_[RIGHT == 0, RIGHT == 1, RIGHT == 1],
    }
    accuracy = measured(pd.DataFrame(rows), "accuracy", probability="p", options="question")
    assert accuracy == pytest.approx(np.mean((P < 1 / 3) == RIGHT))
