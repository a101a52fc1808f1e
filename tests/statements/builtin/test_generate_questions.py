import re

import numpy as np
import pytest

from probestats.statements import load_questions
from probestats.statements.builtin.builtin_names import builtin_files
from probestats.statements.builtin.generate_questions import generate_questions
from probestats.statements.questions.grading import is_right


@pytest.fixture(scope="module", params=builtin_files(".jsonl"))
def table(request):
    return load_questions(request.param)


@pytest.fixture(scope="module", params=["arithmetic", "calculations"])
def sums(request):
    return list(load_questions(request.param).itertuples())


def test_the_generator_reproduces_the_shipped_files():
    generated, files = generate_questions(), builtin_files(".jsonl")
    assert sorted(generated) == list(files)
    for name, frame in generated.items():
        shipped = files[name].read_text(encoding="utf-8")
        assert frame.to_json(orient="records", lines=True) == shipped


def test_a_set_has_hundreds_of_different_questions(table):
    assert len(table) == table["question"].nunique() >= 200


def test_a_question_has_three_distractors_that_are_graded_wrong(table):
    for row in table.itertuples():
        assert [is_right(d, row.answers, row.grading) for d in row.distractors] == [False] * 3


def test_the_contexts_end_in_the_answer_and_in_a_distractor(table):
    for row in table.itertuples():
        assert row.context.endswith(f" {row.answers[0]}.")
        assert row.wrong_context.endswith(f" {row.distractors[0]}.")


def test_the_sums_have_the_right_answers(sums):
    assert [eval(row.question[8:-1]) for row in sums] == [int(row.answers[0]) for row in sums]


def test_only_the_first_step_of_a_wrong_context_fails_to_add_up(sums):
    for row in sums:
        for steps, first_holds in ((row.context, True), (row.wrong_context, False)):
            first, *others = (eval(step.replace("=", "==")) for step in re.findall("[^.]+", steps))
            assert (first, all(others)) == (first_holds, True)


def test_an_options_size_does_not_give_the_answer_away(sums):
    ranks = [sum(int(d) < int(row.answers[0]) for d in row.distractors) for row in sums]
    assert np.bincount(ranks, minlength=4).min() > 55 * len(sums) / 300
