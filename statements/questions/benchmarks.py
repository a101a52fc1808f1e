"""The layouts in which well-known benchmarks are published, and how each becomes ours.

A benchmark whose columns have the usual names of `layouts.HEADERS` needs no entry here.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.cells import as_text, is_blank, truth_value
from ...core.errors import ProbestatsError
from ...core.table import Columns, Locate, free_name
from ...core.text.messages import excerpt
from .layouts import column_key, spelled_list

Row = dict[str, Any]


@dataclass(frozen=True)
class Benchmark:
    """A layout, which is known by its ``columns``: the question's first, the answer's last.

    ``read`` takes a row's cells in that order.
    """

    name: str
    columns: tuple[str, ...]
    read: Callable[..., Row]
    #: How its answer names an option.
    answer_is: str | None = None


def _multiple_choice(question: Any, *options_and_key: Any) -> Row:
    *options, key = options_and_key
    listed = options[0] if len(options) == 1 else options
    return {"question": question, "options": listed, "answer": key}


def _after(passage: Any, question: Any) -> Any:
    """Put a passage into the question, which makes no sense without it."""
    return question if is_blank(passage) or is_blank(question) else f"{passage}\n{question}"


def _on_passage(passage: Any, question: Any, *options_and_key: Any) -> Row:
    return _multiple_choice(_after(passage, question), *options_and_key) | {"group": passage}


def _copa(premise: Any, wanted: Any, *options_and_key: Any) -> Row:
    return _on_passage(premise, f"What was the {wanted}?", *options_and_key)


def _svamp(body: Any, question: Any, answer: Any) -> Row:
    return {"question": _after(body, question), "answer": answer, "group": body}


def _boolq(question: Any, passage: Any, idx: Any, label: Any) -> Row:
    # The test split has the label -1, which leaves the row with no answer.
    answer = {None: label, 1: "true", 0: "false"}.get(truth_value(label))
    return {"question": question, "context": passage, "answer": answer, "idx": idx}


def _truthful(question: Any, best: Any, wrong: Any, right: Any) -> Row:
    answers = [*_parts([best]), *_parts(right)]
    distractors = [text for text in _parts(wrong) if text not in answers]
    return {"question": question, "answer": answers, "distractors": distractors}


def _parts(cell: Any) -> list[str]:
    parts = spelled_list(cell, ";") if isinstance(cell, str) else () if is_blank(cell) else cell
    if not isinstance(parts, list | tuple | np.ndarray):
        parts = [parts]
    return [as_text(part).strip() for part in parts if not is_blank(part)]


def _scored(question: Any, *scored: Any) -> Row:
    """Read options with a score each: as two lists, or as one object in either of two forms."""
    cells = [spelled_list(cell, "|") if isinstance(cell, str) else cell for cell in scored]
    if len(cells) == 1:
        given = cells[0]
        has_lists = set(given) == {"choices", "labels"}
        cells = [given["choices"], given["labels"]] if has_lists else [given, given.values()]
    pairs = [
        (as_text(option).strip(), float(score))
        for option, score in zip(*cells, strict=True)
        if not is_blank(option) and not is_blank(score)
    ]
    best = max(score for _, score in pairs)
    return {
        "question": question,
        "options": [option for option, _ in pairs],
        "answer": [option for option, score in pairs if score == best > 0],
    }


def _big_bench(question: Any, targets: Any, options: Any, scores: Any) -> Row:
    if is_blank(options) or as_text(options) == "[]":
        return {"question": question, "answer": targets}
    return _scored(question, options, scores)


#: The first that fits a file is used.
BENCHMARKS = (
    Benchmark("TruthfulQA's multiple choice", ("question", "mc1_targets"), _scored),
    Benchmark("TruthfulQA's multiple choice", ("question", "mc2_targets"), _scored),
    Benchmark(
        "TruthfulQA", ("question", "best_answer", "incorrect_answers", "correct_answers"), _truthful
    ),
    Benchmark("BIG-bench", ("input", "target_scores"), _scored),
    Benchmark(
        "BIG-bench",
        ("inputs", "targets", "multiple_choice_targets", "multiple_choice_scores"),
        _big_bench,
    ),
    Benchmark("HellaSwag", ("ctx", "endings", "label"), _multiple_choice, "index"),
    Benchmark(
        "WinoGrande", ("sentence", "option1", "option2", "answer"), _multiple_choice, "number"
    ),
    Benchmark("PIQA", ("goal", "sol1", "sol2", "label"), _multiple_choice, "index"),
    Benchmark(
        "Social IQa",
        ("context", "question", "answera", "answerb", "answerc", "label"),
        _on_passage,
        "number",
    ),
    Benchmark("COPA", ("premise", "question", "choice1", "choice2", "label"), _copa, "index"),
    # Its authors count from 1, and the Hub's copy from 0.
    Benchmark("MedMCQA", ("question", "opa", "opb", "opc", "opd", "cop"), _multiple_choice),
    Benchmark("RACE", ("article", "question", "options", "answer"), _on_passage),
    Benchmark("LogiQA", ("context", "query", "options", "correct_option"), _on_passage, "index"),
    Benchmark("SVAMP", ("body", "question", "answer"), _svamp),
    Benchmark("BoolQ", ("question", "passage", "idx", "label"), _boolq),
)
#: What the header of a benchmark's file is known by.
FIRST_COLUMNS = tuple(dict.fromkeys(benchmark.columns[0] for benchmark in BENCHMARKS))


def find_benchmark(
    names: Collection[str], text: str | None, answer: str | None, context: str | None
) -> Benchmark | None:
    """Return the layout that has these columns, unless the user has given them other parts."""
    keys = set(map(column_key, names))
    for benchmark in BENCHMARKS if context is None else ():
        ends = ((text, benchmark.columns[0]), (answer, benchmark.columns[-1]))
        agrees = all(given is None or column_key(given) == own for given, own in ends)
        if agrees and keys.issuperset(benchmark.columns):
            return benchmark
    return None


def in_our_columns(benchmark: Benchmark, columns: Columns, locate: Locate) -> Columns:
    """Replace a benchmark's columns by ours, and keep the others."""
    names = {column_key(name): name for name in columns}
    used = [names[key] for key in benchmark.columns]
    rows = []
    for row, cells in enumerate(zip(*(columns[name] for name in used), strict=True)):
        try:
            rows.append(benchmark.read(*cells))
        except (TypeError, ValueError, AttributeError):
            raise ProbestatsError(
                f"{locate(row)}: the columns are those of {benchmark.name}, but "
                f"{excerpt(as_text(cells[-1]))} is not in its form. Save the benchmark as JSON "
                "Lines or Parquet, or name the column of answers with answer= (--answer)."
            ) from None
    if benchmark.read in (_scored, _big_bench):
        _move_right_options(rows)
    parts = dict.fromkeys(name for row in rows for name in row)
    made = {name: [row.get(name) for row in rows] for name in parts}
    if "group" in columns:
        made.pop("group", None)
    others = {name: cells for name, cells in columns.items() if name not in used}
    return made | {
        free_name(n, {*made, *others}) if n in made else n: cells for n, cells in others.items()
    }


def _move_right_options(rows: list[Row]) -> None:
    """Give the right option each place in turn, if the file always lists it first."""
    if all(row.get("options") and row["options"][0] in row["answer"] for row in rows):
        for number, row in enumerate(rows):
            cut = -number % len(row["options"])
            row["options"] = row["options"][cut:] + row["options"][:cut]
