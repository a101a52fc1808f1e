"""Load built-in sets, users' files and DataFrames into one table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ...core.errors import ProbestatsError, warn
from ...core.schema import UNLABELLED
from ...core.table import (
    TARGET_COLUMN,
    TEXT_HEADERS,
    as_table,
    concat_tables,
    find_column,
    has_many_values,
    header_key,
)
from ...core.text.chat_columns import CHAT_HEADERS, PROMPT
from ...core.text.conversations import MESSAGES, SYSTEM, has_conversations, is_messages
from ...core.text.label_names import LABEL_COLUMN
from ...core.text.messages import excerpt, listing
from ..builtin.builtin_names import builtin_files
from .grids import Cells, Header
from .label_checks import Labels, check_labels
from .sources import Origin, Sources, file_parameters, read_sources
from .tidying import tidy
from .twins import pair_rows, twins_by_name, warn_of_unpaired


@dataclass(frozen=True)
class _Settings:
    """What the user has said about a file."""

    text: str | None = None
    response: str | None = None
    label: str | None = None
    positive: str | None = None
    unlabelled: Sequence[str] = ()
    keep_spaces: bool = False
    encoding: str | None = None
    sheet: str | None = None


@file_parameters
def load(
    sources: Sources,
    *,
    text: str | None = None,
    response: str | None = None,
    label: str | None = None,
    group: str | Sequence[str] | None = None,
    positive: str | None = None,
    unlabelled: str | Sequence[str] | None = None,
    keep_spaces: bool = False,
    pair: bool | Sequence[tuple[str, str]] = False,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read statements or conversations into a table: ``text``, ``label``, ``group`` and the rest.

    Parameters
    ----------
    sources
        Names from `builtin_names`, DataFrames, or CSV, TSV, JSON, JSON Lines, Parquet, Arrow or
        Excel files, which may be gzipped. Pass one, a list, or a dictionary whose keys name the
        data sets. Otherwise a ``dataset`` column names them or, failing that, the file's name does.
    text
        The column of your files that holds the statements, if it is not ``statement`` or ``text``.
        Without those, conversations are read from ``messages``, from ShareGPT's
        ``conversations``, or from ``prompt`` with ``response``. It may name another column of
        messages.
    response
        The column of the assistant's replies. ``text`` then names that of the prompts.
    label
        The column of your files that holds the labels, if it is not ``label``. They may be 1 and
        0, true and false, or yes and no. An empty cell leaves its statement unlabelled. A column
        that is named here may also hold numbers, or more than two classes. It is then kept as it
        is, and ``target_column`` names it as the target that probes take by default.
    group
        The column that names what must stay together in folds and resamples, such as the entity
        that a statement is about. Several columns mean crossed units. By default it is the column
        ``group``; without one, rows with the same text form a group, and so do replies to the same
        prompt.
    positive
        For labels such as "happy" and "sad", or 1 and -1: the one that means 1.
    unlabelled
        Labels of a third kind, such as "neutral". Their statements are left unlabelled, so no
        probe is fitted to them or scored on them.
    keep_spaces
        Keep the white space around each statement, for texts whose last token is a space or a
        line break. By default it is dropped, with a warning if a statement ends in it.
    pair
        True pairs each data set ``x`` with ``neg_x`` row by row; or list pairs of data set names.
        Paired rows share a ``group``, and get the columns ``topic`` and ``negated``.
    {encoding, sheet}

    Returns
    -------
    pandas.DataFrame
        One row per statement, in the order of the sources. The columns are ``text``, ``label``
        (1, 0, or -1 for unlabelled), ``dataset``, ``group``, and then all others, with their
        names in lower case. A conversation has its transcript in ``text``, its messages as JSON
        in ``messages``, and ``is_conversation`` set. ``label_column`` says where a label was read
        from, if not from ``label``, so that reports can use your words for it.

    Raises
    ------
    ProbestatsError
        If a file is ambiguous or malformed; the message names the file, row and cause.

    Notes
    -----
    The separator is found from the header, and titles above the header are skipped. Outer spaces
    and empty rows are dropped, and accents are composed (NFC). "NA" and "007" stay text.

    Examples
    --------
    >>> from probestats import statements
    >>> table = statements.load(["cities", "neg_cities"])
    >>> table["dataset"].value_counts(sort=False).to_dict()
    {'cities': 1200, 'neg_cities': 1200}

    A file or DataFrame of your own may have other columns and labels:

    >>> import pandas as pd
    >>> reviews = pd.DataFrame(
    ...     {"review": ["Lovely.", "Never again."], "mood": ["happy", "sad"], "shop": ["A", "B"]}
    ... )
    >>> statements.load(
    ...     {"reviews": reviews}, text="review", label="mood", positive="happy", group="shop"
    ... )
               text  label  dataset group   mood shop label_column
    0       Lovely.      1  reviews     A  happy    A         mood
    1  Never again.      0  reviews     B    sad    B         mood
    """
    units, third = _listed(group), _listed(unlabelled)
    settings = _Settings(text, response, label, positive, third, keep_spaces, encoding, sheet)

    labels: dict[str, Labels] = {}

    def read(origin: Origin) -> pd.DataFrame:
        part, cells = _read(origin, units, _Settings() if origin.is_builtin else settings)
        if not origin.is_builtin:
            labels[origin.description] = Labels(cells, bool(label) and TARGET_COLUMN in part)
        return part

    parts = read_sources(sources, builtin_files(".csv"), read)
    check_labels(labels, positive, third)
    table = concat_tables([part for _, part in parts])
    ungrouped = [origin.description for origin, part in parts if not _has_columns(part, units)]
    if len(ungrouped) == len(parts):
        raise ProbestatsError(
            f"No source has the group column {listing(units)}. "
            f"The columns are {listing(table.columns)}."
        )
    if ungrouped:
        warn(
            f"The group column {listing(units)} is not in {listing(ungrouped)}, so is unused there."
        )
    datasets = table["dataset"].unique().tolist()
    pairs = twins_by_name(datasets) if pair is True else list(pair or ())
    if pair and not pairs:
        raise ProbestatsError(
            f"There is nothing to pair among {listing(datasets)}: twins are named x and neg_x. "
            "Name other pairs as pair=[('a', 'b')]."
        )
    if pairs:
        table = pair_rows(table, pairs)
    warn_of_unpaired(table)
    return table


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _read(origin: Origin, units: list[str], settings: _Settings) -> tuple[pd.DataFrame, list[Any]]:
    """Return a source's table, and its labels as they were written."""
    given = settings.text or settings.response
    header = Header((header_key(given),) if given else (*TEXT_HEADERS, *CHAT_HEADERS), "text")
    raw = origin.cells(header, settings.encoding, settings.sheet)
    texts = _text_columns(raw, settings)
    labels = [] if _labels_are_many(raw, settings) else [settings.label or "label"]
    named = (*texts, "dataset", "group", *labels, *units)
    cells = tidy(raw, set(map(header_key, named)), texts if settings.keep_spaces else ())
    table = as_table(
        cells.frame,
        source=origin.description,
        row_numbers=cells.row_numbers,
        dataset=origin.dataset,
        text=settings.text,
        response=settings.response,
        label=settings.label,
        positive=settings.positive,
        unlabelled=settings.unlabelled,
        group=units if _has_columns(cells.frame, units) else (),
    )
    if not (settings.keep_spaces or has_conversations(table)):
        _warn_of_last_spaces(raw, texts)
    if not (given or has_conversations(table)) and any(map(is_messages, table.get(MESSAGES, ()))):
        warn(
            f"{origin.description} has both texts and {MESSAGES!r}, and the texts are used. To "
            f"read the conversations, pass text={MESSAGES!r} (--text {MESSAGES})."
        )
    if (table["label"] == UNLABELLED).all() and TARGET_COLUMN not in table:
        warn(
            f"{origin.description} has no labels, so its statements are unlabelled. "
            "If another column holds them, name it with label= (--label)."
        )
    if not origin.is_builtin and origin.dataset in builtin_files(".csv"):
        # Otherwise a report would go by the name, and say that this label is truth.
        table = table if LABEL_COLUMN in table else table.assign(**{LABEL_COLUMN: "label"})
    return table, _label_cells(cells, settings)


def _label_cells(cells: Cells, settings: _Settings) -> list[Any]:
    wanted = header_key(settings.label or "label")
    return next((list(v) for name, v in cells.frame.items() if header_key(name) == wanted), [])


def _labels_are_many(cells: Cells, settings: _Settings) -> bool:
    """Say whether the labels are classes or numbers, which are typed as any other column is."""
    if settings.label is None or settings.positive is not None or settings.unlabelled:
        return False
    return has_many_values(_label_cells(cells, settings))


def _text_columns(cells: Cells, settings: _Settings) -> list[str]:
    """Name the columns that the model will read, which stay text."""
    if settings.response:
        return [header_key(name) for name in (settings.text or PROMPT, settings.response, SYSTEM)]
    if settings.text:
        return [header_key(settings.text)]
    has_statements = Header(TEXT_HEADERS).is_in(list(cells.frame.columns))
    return list(TEXT_HEADERS if has_statements else (*CHAT_HEADERS, PROMPT, SYSTEM))


def _warn_of_last_spaces(cells: Cells, columns: Sequence[str]) -> None:
    for name, texts in cells.frame.items():
        if header_key(name) not in columns:
            continue
        spaced = [
            (position, text)
            for position, text in enumerate(texts)
            if isinstance(text, str) and text.rstrip() not in (text, "")
        ]
        if spaced:
            position, text = spaced[0]
            warn(
                f"{cells.locate(position)}: {excerpt(text[-40:])} ends in white space, which was "
                f"dropped ({len(spaced)} of {len(texts)} statements). If that is the token to "
                "read, pass keep_spaces=True (--keep-spaces)."
            )


def _has_columns(frame: pd.DataFrame, names: list[str]) -> bool:
    return all(find_column([*frame.columns, *frame.index.names], name) for name in names)
