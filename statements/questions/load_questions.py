"""Load built-in questions, users' files and DataFrames into one table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ...core.cells import as_text, is_blank, plain_column
from ...core.errors import ProbestatsError, check_choice, warn
from ...core.table import (
    Columns,
    Locate,
    check_unicode,
    find_column,
    free_name,
    header_key,
    texts_or_defaults,
)
from ...core.text.messages import excerpt, listing
from ..builtin.builtin_names import builtin_files
from ..readers.grids import Header
from ..readers.sources import Origin, Sources, file_parameters, read_sources
from ..readers.tidying import tidy, typed_column
from . import layouts
from .benchmarks import FIRST_COLUMNS, find_benchmark, in_our_columns
from .grading import GRADINGS, as_number
from .worked import miscalculated, split_worked

LISTS = ("answers", "options", "distractors")
#: The columns of every table of questions. The user's own follow them.
COLUMNS = ("question", *LISTS, "context", "wrong_context", "claim", "grading", "dataset", "group")

#: From this many questions, a right option that never moves is no accident.
_SAME_LETTER_ROWS = 20


@dataclass(frozen=True)
class _Settings:
    """What the user has said about a file."""

    text: str | None = None
    answer: str | None = None
    context: str | None = None
    group: str | None = None
    answer_is: str | None = None
    encoding: str | None = None
    sheet: str | None = None


@file_parameters
def load_questions(
    sources: Sources,
    *,
    text: str | None = None,
    answer: str | None = None,
    context: str | None = None,
    group: str | None = None,
    answer_is: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read questions with their accepted answers, options and hints into one table.

    Parameters
    ----------
    sources
        The built-in "capitals", "symbols", "arithmetic", "countries" and "calculations";
        DataFrames; or CSV, TSV, JSON, JSON Lines, Parquet, Arrow or Excel files, which may be
        gzipped. Pass one, a list, or a dictionary whose keys name the data sets.
    text
        The column of your files that holds the questions, if it has none of the usual names,
        such as ``question`` and ``prompt``.
    answer
        The column that holds an answer or a list of accepted ones, if it has none of the usual
        names, such as ``answer`` and ``target``.
    context
        The column that holds a source text or hint, if it has none of the usual names, such as
        ``context`` and ``passage``.
    group
        The column that names what must stay together in folds and resamples. By default it is
        the column ``group``; without one, each question is a group.
    answer_is
        How the answer names an option, if the file leaves that open: by its "text", "letter",
        "index" (from 0) or "number" (from 1).
    {encoding, sheet}

    Returns
    -------
    pandas.DataFrame
        One row per question. The columns are ``question``; the lists ``answers``, ``options`` (in
        a fixed order) and ``distractors`` (wrong answers in no order); ``context`` and
        ``wrong_context``; ``claim`` (the question as a statement, with ``{answer}`` in it);
        ``grading``, ``dataset``, ``group`` and any others of your file. Loading this table again
        changes nothing.

    Raises
    ------
    ProbestatsError
        If a file is ambiguous or malformed; the message names the file, row and cause.

    Notes
    -----
    Well-known benchmarks load as they are published; docs/questions.md lists them. Rows of a
    question, its options and the right one's letter, as in MMLU, need no header. A worked answer,
    as in GSM8K and MATH, gives its result, and its steps become the context. Unless a column
    ``grading`` says otherwise, a data set whose answers are all numbers is graded as "numeric",
    and any other as "match".

    Examples
    --------
    >>> from probestats import statements
    >>> capitals = statements.load_questions("capitals").set_index("question")
    >>> capitals.loc["What is the capital of Ukraine?", "answers"]
    ['Kyiv', 'Kiev']

    An answer that names an option becomes that option's text:

    >>> import pandas as pd
    >>> quiz = pd.DataFrame({"prompt": ["Which is a metal?"], "A": "neon", "B": "tin", "key": "B"})
    >>> statements.load_questions(quiz, answer="key")[["question", "options", "answers"]]
                question      options answers
    0  Which is a metal?  [neon, tin]   [tin]
    """
    if answer_is is not None:
        check_choice("answer_is", answer_is, layouts.KEYS)
    settings = _Settings(text, answer, context, group, answer_is, encoding, sheet)
    parts = read_sources(
        sources,
        builtin_files(".jsonl"),
        lambda origin: _read(origin, _Settings(group=group) if origin.is_builtin else settings),
    )
    columns = pd.concat([part.astype(object) for _, part in parts]).to_dict("list")
    return pd.DataFrame(
        {name: cells if name in COLUMNS else plain_column(cells) for name, cells in columns.items()}
    )


def _read(origin: Origin, settings: _Settings) -> pd.DataFrame:
    source = origin.description
    usual = (*layouts.QUESTION_HEADERS, *FIRST_COLUMNS)
    headers = (header_key(settings.text),) if settings.text else usual
    header = Header(headers, "text", layouts.lettered_header)
    raw = origin.cells(header, settings.encoding, settings.sheet)
    tidied = tidy(raw, [header_key(name) for name in raw.frame.columns])
    if tidied.frame.empty:
        raise ProbestatsError(f"{source} holds no questions.")
    locate = tidied.locate
    columns = _columns(tidied.frame, source, locate)
    groups = None
    if settings.group and (unit := find_column(columns, settings.group)):
        groups = columns[unit]
    elif settings.group and origin.is_builtin:
        warn(f"The group column {excerpt(settings.group)} is not in {source}, so is unused there.")
    elif settings.group:
        _find(columns, settings.group, (), source, "group")
    if benchmark := find_benchmark(columns, settings.text, settings.answer, settings.context):
        columns = in_our_columns(benchmark, columns, locate)
        answer_is = settings.answer_is or benchmark.answer_is
        settings = replace(settings, text="question", answer="answer", answer_is=answer_is)
    asked = _find(columns, settings.text, layouts.QUESTION_HEADERS, source, "text")
    layouts.unnest(columns, asked)
    questions = [layouts.text_of(cell, locate(row)) for row, cell in enumerate(columns[asked])]
    if "" in questions:
        raise ProbestatsError(
            f"{locate(questions.index(''))}: the question is empty. Fill it in or remove the row."
        )
    del columns[asked]
    own_groups = columns.pop("group", None)
    n = len(questions)
    table: dict[str, Any] = {
        "question": questions,
        **_answers(columns, settings, source, locate, n),
        "claim": texts_or_defaults(columns.pop("claim", None), [""] * n),
        "dataset": texts_or_defaults(columns.pop("dataset", None), [origin.dataset] * n),
        "group": texts_or_defaults(groups or own_groups, questions),
    }
    table["grading"] = _gradings(table, columns.pop("grading", None), locate)
    for row in range(n):
        _check_row({name: values[row] for name, values in table.items()}, locate(row))
    _warn_of_one_letter(table, source)
    others = {
        free_name(name, {*COLUMNS, *columns}) if name in COLUMNS else name: typed_column(
            tidied, name, values
        )
        for name, values in columns.items()
    }
    ordered = {name: table[name] for name in COLUMNS}
    return pd.DataFrame(ordered | {name: plain_column(v) for name, v in others.items()})


def _columns(frame: pd.DataFrame, source: str, locate: Locate) -> Columns:
    columns: Columns = {}
    for position, original in enumerate(frame.columns):
        name = header_key(original) or f"column_{position + 1}"
        if name in columns:
            raise ProbestatsError(
                f"{source} has two columns named {excerpt(name)}. Rename or remove one."
            )
        columns[name] = frame.iloc[:, position].tolist()
    check_unicode({name: list(map(as_text, cells)) for name, cells in columns.items()}, locate)
    return columns


def _usual(columns: Columns, names: tuple[str, ...]) -> str | None:
    """Return the first of the usual columns that has values, or else the first there is."""
    keys = {layouts.column_key(name): name for name in columns}
    present = [keys[name] for name in names if name in keys]
    return min(present, key=lambda name: all(map(is_blank, columns[name])), default=None)


def _find(
    columns: Columns, wanted: str | None, usual: tuple[str, ...], source: str, option: str
) -> str:
    name = find_column(columns, wanted) if wanted else _usual(columns, usual)
    if name is None:
        raise ProbestatsError(
            f"{source} has no column {listing([wanted] if wanted else usual[:2])}. Its columns "
            f"are {listing(columns)}. Name the right one with {option}= (--{option})."
        )
    return name


def _answers(
    columns: Columns, settings: _Settings, source: str, locate: Locate, n: int
) -> dict[str, list[Any]]:
    """Take the columns of answers, options and contexts out of ``columns``, and read them."""

    def take(part: str, wanted: str | None = None) -> list[Any]:
        usual = layouts.HEADERS[part]
        name = _find(columns, wanted, usual, source, part) if wanted else _usual(columns, usual)
        if name is None and part in ("options", "distractors"):
            spread = [columns.pop(name) for name in layouts.series(list(columns), part)]
            return [[column[row] for column in spread] for row in range(n)]
        if name and part in ("distractors", "aliases"):
            _warn_of_semicolons(columns[name], name, locate)
        return [None] * n if name is None else columns.pop(name)

    def lists(values: list[Any], plural: bool = True) -> list[list[str]]:
        return [
            layouts.entries(cell, locate(row), plural=plural) for row, cell in enumerate(values)
        ]

    name = _find(columns, settings.answer, layouts.HEADERS["answers"], source, "answer")
    given, shown = columns.pop(name), take("options")
    if plural := name.endswith("answers"):
        _warn_of_semicolons(given, name, locate)
    answers = [[a for a in own if a] for own in lists(given, plural)]
    options = [
        layouts.without_trailing_blanks(o, locate(row)) for row, o in enumerate(lists(shown))
    ]
    contexts = texts_or_defaults(take("context", settings.context), [""] * n)
    wrong = texts_or_defaults(take("wrong_context"), [""] * n)
    keys = {}
    for row, own in enumerate(answers):
        if not own:
            raise ProbestatsError(f"{locate(row)}: there is no answer. Add one or remove the row.")
        labels = layouts.option_labels(shown[row])
        if own[0] in labels and len(labels) == len(options[row]):
            answers[row] = [options[row][labels.index(own[0])]]
        elif options[row] and own == [as_text(given[row])]:
            keys[row] = own[0]
        elif not options[row] and (worked := split_worked(own[0])):
            steps, answers[row] = worked[0], [worked[1]]
            contexts[row] = contexts[row] or steps
            wrong[row] = wrong[row] or miscalculated(contexts[row], answers[row][0], row)
    for row, right in layouts.right_options(keys, options, settings.answer_is, locate).items():
        answers[row] = [right]
    if not any(options) and not any(isinstance(cell, list) for cell in given):
        answers = layouts.respelled(answers)
    aliases = lists(take("aliases"))
    return {
        "answers": [
            list(dict.fromkeys(filter(None, a + b))) for a, b in zip(answers, aliases, strict=True)
        ],
        "options": options,
        "distractors": [list(dict.fromkeys(filter(None, d))) for d in lists(take("distractors"))],
        "context": contexts,
        "wrong_context": wrong,
    }


def _gradings(table: Columns, given: list[Any] | None, locate: Locate) -> list[str]:
    """Say how each row is graded: as given, or else as a number if all of its data set's are."""
    numeric = pd.Series(
        not options and all(as_number(answer) is not None for answer in answers)
        for answers, options in zip(table["answers"], table["options"], strict=True)
    )
    share = numeric.groupby(table["dataset"]).transform("mean")
    if given is None and (odd := numeric.index[(share > 0.5) & ~numeric].tolist()):
        warn(
            f"{locate(odd[0])}: the answer {listing(table['answers'][odd[0]])} is not a number as "
            "most are, so the data set is graded as text. Check it, or add a column 'grading' "
            "that says 'numeric' or 'match' in each row."
        )
    return texts_or_defaults(given, ["numeric" if whole else "match" for whole in share == 1])


def _warn_of_semicolons(cells: list[Any], name: str, locate: Locate) -> None:
    """Warn where a column of lists may be parted by semicolons, which texts also hold."""
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and ";" in cell and layouts.spelled_list(cell, "|") == [cell]:
            warn(
                f"{locate(row)}: {excerpt(cell)} in {excerpt(name)} was read as one text. If it "
                'is a list, write it as a|b or as ["a", "b"].'
            )
            return


def _warn_of_one_letter(table: Columns, source: str) -> None:
    places = [
        min(options.index(answer) for answer in answers if answer in options)
        for answers, options in zip(table["answers"], table["options"], strict=True)
        if options
    ]
    if len(places) >= _SAME_LETTER_ROWS and len(set(places)) == 1:
        warn(
            f"{source}: the right answer is option {places[0] + 1} in every question, so a model "
            "that favours that letter seems to know. Shuffle the options, or give the wrong ones "
            "in a column 'distractors'."
        )


def _check_row(row: dict[str, Any], where: str) -> None:
    right = row["answers"]
    if row["options"] and not set(right) & set(row["options"]):
        raise ProbestatsError(
            f"{where}: the answer {excerpt(right[0])} is not one of the options "
            f"({listing(row['options'])}). In a list of answers, spell the option out."
        )
    if both := [wrong for wrong in row["distractors"] if wrong in right]:
        raise ProbestatsError(f"{where}: {excerpt(both[0])} is both right and wrong. Remove one.")
    if row["grading"] not in GRADINGS:
        raise ProbestatsError(
            f"{where}: the grading {excerpt(row['grading'])} is not one of {listing(GRADINGS)}."
        )
    if row["grading"] == "numeric" and all(as_number(alias) is None for alias in right):
        raise ProbestatsError(
            f"{where}: the answer {excerpt(right[0])} is not a number. Use the grading 'match'."
        )
    if row["claim"] and "{answer}" not in row["claim"]:
        raise ProbestatsError(
            f"{where}: the claim {excerpt(row['claim'])} has no {{answer}} in it. Add that, or "
            "rename the column."
        )
