"""Arrange results into the sections of a report."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd
import xarray as xr

from ..figures.pictures import Picture
from .context import Context
from .probes.transcripts import Listing
from .record import Finding, Record
from .registry import record_of
from .selection import grouped


@dataclass(frozen=True)
class Section:
    """What the record of an analysis makes of its results."""

    name: str
    title: str
    text: str
    results: list[xr.Dataset]
    findings: list[Finding]
    pictures: list[Picture]
    overview: pd.DataFrame
    transcripts: list[Listing]


def build(context: Context) -> list[Section]:
    """Return one section for each analysis that has results."""
    ordered = sorted(context.results, key=lambda result: record_of(result).order)
    return [_section(results, context) for results in grouped(ordered, record_of)]


def _section(results: list[xr.Dataset], context: Context) -> Section:
    record = record_of(results[0])
    shown = [
        result for result in results if _is_whole(result) or _can_show(record, result, context)
    ]
    if not shown:
        record = Record(name=record.name, order=record.order)
    pictures = list(record.pictures(shown, context))
    return Section(
        record.name,
        record.title or record.name.replace("_", " ").capitalize(),
        record.text,
        results,
        list(record.findings(shown, context)),
        pictures,
        pd.DataFrame(record.overview(shown, context)),
        list(record.transcripts(shown, context)),
    )


def _can_show(record: Record, selection: xr.Dataset, context: Context) -> bool:
    """Say whether a selection kept what the section reads. If not, it gets only its table."""
    if record.needs_whole:
        return False
    try:
        for part in (record.findings, record.overview, record.pictures, record.transcripts):
            list(part([selection], context))
    except (LookupError, ValueError):
        return False
    return True


def _is_whole(result: xr.Dataset) -> bool:
    labels = result.attrs.get("labels", {})
    return set(labels) == set(result["estimate"].dims) and all(
        result[dim].values.tolist() == names for dim, names in labels.items()
    )
