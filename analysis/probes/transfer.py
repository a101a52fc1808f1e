"""How a probe from some data sets does on others."""

from __future__ import annotations

from typing import Any

import xarray as xr

from ...core.errors import ProbestatsError
from ..engine.cluster import Workers
from ..engine.options import Layers, Names, Seed, Store, as_list, fill_docstring, resample_count
from ..engine.parallel import map_layers
from ..engine.sample import known_datasets
from ..engine.select import as_store, datasets_of, select
from .method import Method
from .transfer_plan import TransferPlan
from .transfer_sets import Sets, TransferSets, named_datasets


@fill_docstring
def transfer(
    store: Store,
    *,
    train: Sets = None,
    test: Sets = None,
    leave_out: str | None = None,
    target: str = "label",
    kind: str | None = None,
    method: Any = "mass_mean",
    standardize: bool = False,
    datasets: Names = None,
    layers: Layers = None,
    groups: Names = "group",
    center: str = "dataset",
    hold_out_groups: bool = True,
    confidence_level: float = 0.95,
    n_resamples: int | None = None,
    rng: Seed = 0,
    workers: Workers = None,
    memory: float | None = None,
) -> xr.Dataset:
    """Fit a probe on each training set and score it on each test set.

    Where the two share no group, one probe is fitted on all training rows. Where they do, as
    with twins or on the diagonal, each fold is scored by a probe that has not seen its groups.
    Intervals and tests are about the method: they allow for another sample of the test set, and
    for another training sample of the same size.

    Parameters
    ----------
    {store}
    train
        Data sets, or lists of them for unions; by default each one alone. A union is labelled,
        and may be written, "cities+neg_cities". A dictionary names its unions:
        ``dict(English=["cities", "facts"])``. So does the text "English=cities+facts".
    test
        Data sets or unions, as for ``train``; by default all in which the target varies.
    leave_out
        A column, such as ``topic``, in the place of ``train`` and ``test``. Each of its values is
        a test set in turn, and all other rows train.
    target
        The column to read from the activations: two classes, more, or numbers.
    {kind, method, standardize, datasets, layers, groups, center}
    hold_out_groups
        False is the paper's protocol: train on all rows even if the test set holds their twins.
        A test set that is itself trained on is always cross-validated.
    {confidence_level}
    n_resamples
        How many probes to fit to shuffled training labels; by default 100, or 20 for your own
        classifier. They only show what chance can reach, so 0 changes no interval or test.
    {rng, workers, memory}

    Returns
    -------
    xarray.Dataset
        ``accuracy``, ``balanced_accuracy`` and ``auroc`` over ``layer``, ``train`` and ``test``,
        with a two-sided test that nothing learned carries over, adjusted over all cells. That
        test is of ``gap``, which has the interval ``gap_low`` to ``gap_high``.
        ``fitted_low``, ``fitted_high`` and ``pvalue_fitted`` are for these very probes on new
        groups. ``shuffled_low`` and ``shuffled_high`` bound the scores that probes from shuffled
        labels reach.

        With ``leave_out`` there is no dimension ``train``. Other kinds of target have the metrics
        that `probe` gives them, and no ``gap``. The interval of ``r2`` is only for these very
        probes; that of ``spearman`` is for the method.

    Notes
    -----
    A high AUROC alone is weak evidence: where the target is a top component of the test set,
    almost any direction sorts it, one way or the other. So the test is on the gap between the
    test classes' mean scores, which is small for a probe that learned little. Its variance adds
    that of the test groups to a jackknife over 20 blocks of training groups.

    References
    ----------
    Marks and Tegmark (2023). The Geometry of Truth. arXiv:2310.06824.

    Examples
    --------
    A probe from cities points the wrong way on their negations:

    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> result = analysis.transfer(store, train="cities", test=["cities", "neg_cities"])
    >>> cell = result.sel(metric="auroc", layer=20)
    >>> analysis.summary(cell)[["test", "estimate", "ci_low", "ci_high"]].round(2)
             test  estimate  ci_low  ci_high
    0      cities      0.93    0.83     0.98
    1  neg_cities      0.18    0.11     0.29
    """
    if leave_out is not None and (train is not None or test is not None):
        raise ProbestatsError(
            "leave_out sets both train and test. Leave those out, and choose rows with datasets=."
        )
    store = as_store(store)
    available = known_datasets(datasets, datasets_of(store))
    datasets = named_datasets(train, test, available)
    options: dict[str, Any] = {"target": target, "kind": kind, "center": center}
    options["complete"] = as_list(leave_out)
    sample = select(store, datasets, layers, groups, confidence_level, rng, **options)
    chosen = Method.of(method, standardize, sample.target.kind)
    n_shuffles = resample_count(n_resamples, chosen.traits.n_shuffles)
    if leave_out is None:
        sets = TransferSets.of_datasets(sample, train, test)
    else:
        sets = TransferSets.leaving_out(sample, leave_out)
    plan = TransferPlan.make(sample, chosen, sets, hold_out_groups, n_shuffles)
    fitted = map_layers(
        plan.run_layer, plan.sample, workers, memory, chosen.footprint, scaled=standardize
    )
    return plan.result(fitted)
