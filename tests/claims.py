"""Stores whose truth is known, and what the top of a report claims about their results."""

import re

import numpy as np
import pandas as pd

from probestats import stores
from probestats.report.sections.build import answers_of
from probestats.report.sections.context import Context
from probestats.report.sections.registry import record_of
from probestats.report.selection import grouped

ESTIMATE = r"-?\d[\d.]*%? \[-?[\d.inf]+, -?[\d.inf]+\]"
#: Digits that are no part of a name, such as "topic0" or "label = 1".
_NUMBER = re.compile(r"(?<![\w.-])(?<!= )-?\d+(?:[.,]\d+)*(?![\w-]|\.\d)")
X, Y, NONE = np.array([4.0, 0, 0]), np.array([0, 4.0, 0]), np.zeros(3)


def planted(directions, *, n=120, seed=0, model="m"):
    """A store in which each data set has the given (layer, feature) direction."""
    rng, label = np.random.default_rng(seed), np.arange(n) % 2
    x = np.concatenate(
        [
            rng.standard_normal((n, *np.shape(one))) + np.multiply.outer(label - 0.5, one)
            for one in directions.values()
        ]
    )
    rows = np.arange(len(x))
    table = pd.DataFrame(
        {
            "text": [f"row{k}" for k in rows],
            "label": rows % 2,
            "group": rows // 2,
            "dataset": np.repeat(list(directions), n),
        }
    )
    return stores.from_arrays(x, table, model=model)


def answers(*results):
    """A report's answers, without its figures. Each number in a sentence must be in its table."""
    context = Context(list(results))
    ordered = sorted(results, key=lambda result: record_of(result).order)
    made = [one for own in grouped(ordered, record_of) for one in answers_of(own, context)]
    for answer in made:
        grid = answer.table()
        table = "\n".join([*(cell for row in grid.rows for cell in row), grid.note])
        assert not missing_from(table, f"{answer.sentence} {answer.aside}"), (
            answer.sentence,
            table,
        )
        assert not re.search(r"\bnan\b", answer.sentence + table)
    return made


def missing_from(table, sentence):
    """Return the sentence's estimates, counts and other numbers that a table's text lacks."""
    counts = [f"{n} of {n}" for n in re.findall(r"\ball (\d+) ", sentence)]
    counts += re.findall(r"\b\d+ of \d+\b", sentence)
    whole = [own for own in (*re.findall(ESTIMATE, sentence), *counts) if own not in table]
    return whole + sorted(set(_NUMBER.findall(sentence)) - set(_NUMBER.findall(table)))


def told(*results):
    """The answers as one text: each one's verdict, sentence and notes."""
    return " ".join(
        f"{one.verdict.word}: {one.sentence} {' '.join(one.notes)}" for one in answers(*results)
    )


def cells(answer, heading):
    """One column of an answer's table."""
    return answer.table().frame()[heading].tolist()
