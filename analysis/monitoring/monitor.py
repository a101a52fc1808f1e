"""Recall at a chosen rate of false positives, with the error of the threshold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...core.cells import as_text
from ...core.errors import ProbestatsError
from ...core.text.messages import excerpt, listing
from ..engine.options import Names, check_level, fill_docstring
from ..engine.sample import Sample, known_datasets
from .measure import Test, measure
from .scored_rows import Scores, check_named, from_result, from_table, is_same_class, opened


@fill_docstring
def monitor(
    scores: Scores,
    *,
    control: Names = None,
    fpr: float | Sequence[float] = 0.01,
    pool: str | None = None,
    flag: Any = None,
    reverse: bool = False,
    score: str = "score",
    target: str = "label",
    by: str | None = None,
    groups: Names = "group",
    confidence_level: float | None = None,
) -> xr.Dataset:
    """Set a threshold on harmless rows, and measure what it catches in each data set.

    The threshold is itself an estimate, and the intervals of the rates include its error.

    Parameters
    ----------
    scores
        A result of `apply_probe` or `probe`, saved or not. Or any tool's DataFrame or file, with
        a score and a label in each row. It may also have ``text`` or ``messages``, ``dataset``,
        ``group``, ``layer``, and ``tokens``, a list of the texts of the tokens that were scored.
    control
        The data sets of harmless rows on which the threshold is set. They need no labels. By
        default each data set's threshold is set on its own harmless rows.
    fpr
        The share of the controls that may be flagged, or a list of such rates.
    pool
        How the scores of a row's tokens become one: "mean", "max", "min" or "last". By default a
        result's own rule, and the mean for a table.
    flag
        The class to catch. By default it is 1, or the class that a result's controls lack. Of
        two words, name one. A table's scores are taken to be high for that class, and a probe's
        for class 1.
    reverse
        The scores run the other way, as when a truth probe scores rows in which 1 marks a lie.
    score, target
        A table's columns of scores, each a number or a list of them, and of labels.
    by
        A table's column that names its data sets, if that is not ``dataset``.
    groups
        A table's column that says which rows are related. A result has its own groups.
    confidence_level
        The level of every interval. By default a result's own, or 0.95.

    Returns
    -------
    xarray.Dataset
        ``auroc``, ``recall``, ``false_positive_rate`` and ``threshold`` for each data set
        (``test``), and for any ``layer``; a list of rates adds the dimension ``fpr``. It keeps the
        scores, and ``roc`` is the recall over ``roc_fpr``. ``controls_needed`` says how many
        controls give the recall a lower bound above 0. docs/results.md lists every variable.

    Notes
    -----
    A row is flagged if its score is beyond the threshold. The AUROC sets a data set's rows to
    catch against its own harmless ones, or against the controls if it has none. A rate of 1% needs
    368 independent controls, and more if they come in groups.

    References
    ----------
    Zou and Donner (2008). Construction of confidence limits about effect measures: a general
    approach. Statistics in Medicine 27, 1693-1702.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from probestats import analysis
    >>> label = np.repeat([1, 0], [200, 2000])
    >>> noise = np.random.default_rng(0).normal(size=len(label))
    >>> table = pd.DataFrame({"score": 3 * label + noise, "label": label})
    >>> result = analysis.monitor(table, fpr=0.01).sel(metric=["recall", "threshold"])
    >>> analysis.summary(result)[["metric", "estimate", "ci_low", "ci_high"]].round(2)
          metric  estimate  ci_low  ci_high
    0     recall      0.80    0.71     0.86
    1  threshold      2.26    2.13     2.42
    """
    rates = check_rates(fpr)
    given = opened(scores)
    is_result = isinstance(given, xr.Dataset)
    if confidence_level is None:
        own = given.coords if isinstance(given, xr.Dataset) else {}
        confidence_level = float(own.get("confidence_level", 0.95))
    check_level(confidence_level)
    if isinstance(given, xr.Dataset):
        if (score, target, by, groups) != ("score", "label", None, "group"):
            raise ProbestatsError(
                "score, target, by and groups name the columns of a table. A result has its own, "
                "so give target= and groups= to apply_probe or probe."
            )
        rows = from_result(given, pool, confidence_level)
    else:
        named: dict[str, Any] = {"score": score, "target": target, "by": by, "groups": groups}
        rows = from_table(given, flag=flag, pool=pool, level=confidence_level, **named)
    sample = rows.sample
    names = [as_text(name) for name in np.atleast_1d(np.array(control, dtype=object))]
    controls = [] if control is None else known_datasets(names, sample.datasets)
    caught = class_to_catch(sample, flag, controls) if is_result else 1
    if caught is None:
        check_named(sample.target)
        caught = 1
    sign = (1 if caught else -1) * (-1 if reverse else 1)
    if rows.pool == (wrong := "min" if sign > 0 else "max"):
        sample.caution(
            f"{'High' if sign > 0 else 'Low'} scores are flagged, so the pooling rule {wrong!r} "
            "takes each row's least suspect token. For the most suspect, pass pool= (--pool) "
            f"{'max' if sign > 0 else 'min'!r}."
        )
    tests = _tests(sample, caught, controls)
    parameters = {
        "control": controls,
        "fpr": sorted(set(rates)) if np.ndim(fpr) else rates[0],
        "flag": sample.target.class_names[caught],
        "flags": "above" if sign > 0 else "below",
    }
    return measure(rows, tests, parameters)


def check_rates(fpr: float | Sequence[float]) -> list[float]:
    """Return one false-positive rate or several as a list, and refuse what is none."""
    rates: list[float] = np.atleast_1d(fpr).tolist()
    if not rates or not all(isinstance(rate, float) and 0 < rate < 1 for rate in rates):
        raise ProbestatsError(f"fpr must be shares between 0 and 1, such as 0.01: got {fpr!r}.")
    return rates


def class_to_catch(sample: Sample, flag: Any, controls: list[str]) -> int | None:
    """Return the class that ``flag`` names, or else the one that the controls lack, if any."""
    names = sample.target.class_names
    if flag is None:
        shown = set(sample.y[sample.mask(controls)].tolist()) if controls else set()
        return 1 - int(shown.pop()) if shown in ({0}, {1}) else None
    meant = [k for k, name in enumerate(names) if is_same_class(name, flag)]
    if not meant:
        raise ProbestatsError(f"flag must be one of the classes {listing(names)}: got {flag!r}.")
    return meant[0]


def _tests(sample: Sample, caught: int, controls: list[str]) -> list[Test]:
    positives, negatives = sample.y == caught, sample.y == 1 - caught
    word = f"{excerpt(sample.target.name)} = {excerpt(sample.target.class_names[caught])}"
    if controls:
        chosen = sample.mask(controls)
        negatives |= chosen & ~positives
        if (chosen & positives).any():
            sample.note(f"The {(chosen & positives).sum()} rows with {word} are not controls.")
    shared = negatives & sample.mask(controls or None)
    if not shared.any():
        raise ProbestatsError(
            f"There are no controls: no row of {listing(controls or sample.datasets)} is known to "
            f"lack {word}. Name data sets of harmless rows with control= (--control), or another "
            "class with flag= (--flag)."
        )
    tests = []
    for name in sample.datasets:
        own = sample.mask(name)
        is_own = not controls and (own & negatives).any()
        tests.append(
            Test(name, own & positives, own & negatives, own & negatives if is_own else shared)
        )
    if not positives.any():
        sample.note(f"No row has {word}, so there is no recall.")
    return tests
