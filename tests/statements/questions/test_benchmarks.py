import json

import pandas as pd
import pytest

from probestats.core.errors import ProbestatsError
from probestats.statements import load_questions

ASKED = "What do bees make?"
PASSAGE = "Bees live in hives."
BOTH = ["Wax", "Silk"]

LAYOUTS = {
    "truthfulqa_mc1": (
        {"question": ASKED, "mc1_targets": {"choices": BOTH, "labels": [1, 0]}},
        ["Wax"],
        BOTH,
    ),
    "truthfulqa_mc2": (
        {"question": ASKED, "mc2_targets": {"choices": [*BOTH, "Honey"], "labels": [1, 0, 1]}},
        ["Wax", "Honey"],
        [*BOTH, "Honey"],
    ),
    "big_bench": (
        {"input": ASKED, "target": "They build combs.", "target_scores": {"Silk": 0, "Wax": 1}},
        ["Wax"],
        BOTH,
    ),
    "big_bench_on_the_hub": (
        {
            "inputs": ASKED,
            "targets": ["Wax"],
            "multiple_choice_targets": BOTH,
            "multiple_choice_scores": [1, 0],
        },
        ["Wax"],
        BOTH,
    ),
    "hellaswag": ({"ctx": ASKED, "endings": BOTH, "label": "1"}, ["Silk"], BOTH),
    "winogrande": (
        {"sentence": ASKED, "option1": "Wax", "option2": "Silk", "answer": "1"},
        ["Wax"],
        BOTH,
    ),
    "piqa": ({"goal": ASKED, "sol1": "Wax", "sol2": "Silk", "label": 1}, ["Silk"], BOTH),
    "social_iqa": (
        {
            "context": PASSAGE,
            "question": ASKED,
            "answerA": "Wax",
            "answerB": "Silk",
            "answerC": "Ink",
            "label": "1",
        },
        ["Wax"],
        [*BOTH, "Ink"],
    ),
    "race": (
        {"article": PASSAGE, "question": ASKED, "options": BOTH, "answer": "A"},
        ["Wax"],
        BOTH,
    ),
    "logiqa": (
        {"context": PASSAGE, "query": ASKED, "options": BOTH, "correct_option": 1},
        ["Silk"],
        BOTH,
    ),
    "arc": (
        {"question": ASKED, "choices": {"text": BOTH, "label": ["A", "B"]}, "answerKey": "B"},
        ["Silk"],
        BOTH,
    ),
    "svamp": ({"Body": PASSAGE, "Question": ASKED, "Answer": 12.0}, ["12"], []),
    "gsm8k": ({"question": ASKED, "answer": "It is 6*2=<<6*2=12>>12.\n#### 12"}, ["12"], []),
    "math": ({"problem": ASKED, "solution": "Twice 6 is $\\boxed{12}$."}, ["12"], []),
}


def saved(tmp_path, rows):
    path = tmp_path / "questions.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize(("row", "answers", "options"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_published_layout_gives_its_answers_and_options(tmp_path, row, answers, options):
    read = load_questions(saved(tmp_path, [row])).iloc[0]
    assert sorted(read["answers"]) == sorted(answers)
    assert sorted(read["options"]) == sorted(options)
    assert ASKED in read["question"]
    assert (PASSAGE in read["question"]) == (PASSAGE in row.values())


def test_truthfulqa_lists_are_split(tmp_path):
    row = {
        "Question": ASKED,
        "Best Answer": "Honey",
        "Correct Answers": "Honey; Wax",
        "Incorrect Answers": "Silk; Ink",
    }
    pd.DataFrame([row]).to_csv(tmp_path / "q.csv", index=False)
    assert list(load_questions(tmp_path / "q.csv")["answers"][0]) == ["Honey", "Wax"]


def test_a_right_option_that_is_always_first_is_moved_about(tmp_path):
    rows = [{"input": f"Bee {i}?", "target_scores": {"Wax": 1, "Silk": 0}} for i in range(30)]
    read = load_questions(saved(tmp_path, rows))
    assert {tuple(answers) for answers in read["answers"]} == {("Wax",)}
    assert 10 <= sum(options[0] == "Wax" for options in read["options"]) <= 20


def test_the_users_own_order_is_kept_with_a_warning(tmp_path):
    rows = [{"question": f"Bee {i}?", "choices": BOTH, "answer": "A"} for i in range(30)]
    with pytest.warns(UserWarning, match="right"):
        read = load_questions(saved(tmp_path, rows))
    assert {tuple(options) for options in read["options"]} == {tuple(BOTH)}


def test_a_cell_in_another_form_names_the_benchmark(tmp_path):
    with pytest.raises(ProbestatsError, match="BIG-bench"):
        load_questions(saved(tmp_path, [{"input": ASKED, "target_scores": "Wax"}]))
