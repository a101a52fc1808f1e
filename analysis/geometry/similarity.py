"""How alike the layers of one store are, or those of two."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...core.cells import as_text
from ...core.errors import ProbestatsError
from ...core.result import Metric, make_result
from ...core.schema import table_of
from ...core.table import row_keys
from ...core.text.messages import excerpt
from ..engine import columns
from ..engine.checks import require_classes, require_groups
from ..engine.options import Layers, Names, Seed, Store, fill_docstring
from ..engine.parallel import Footprint, budget, check_memory, map_layers
from ..engine.read_target import target_name
from ..engine.sample import StoreSample, known_datasets
from ..engine.select import as_store, datasets_of, select
from ..engine.target import Target
from ..kernels.inference.debiased_products import AcrossLayers
from ..kernels.inference.estimate import Estimate
from ..kernels.inference.multiplicity import holm
from ..kernels.linalg.out_of_core import Matrix, transformed
from .cosine import choose_intercepts
from .layer_pairs import HeldLayer, PairPlan
from .pair_intervals import Ckas
from .shared_rows import SecondSample, matching_rows

_JACKKNIFE = "t on Fisher's scale, with a jackknife over groups"
_READING = Footprint(4, streams=True)
#: A column with so few whole numbers may hold the codes of classes.
_FEW_VALUES = 20
#: Stores that differ in one of these need not have the same features.
_BASIS = ("model", "weights_fingerprint", "site", "module")


@fill_docstring
def similarity(
    first: Store,
    second: Store | None = None,
    target: str | None = None,
    *,
    datasets: Names = None,
    layers: Layers = None,
    second_layers: Layers = None,
    groups: Names = "group",
    confidence_level: float = 0.95,
    rng: Seed = 0,
    workers: int | None = None,
    memory: float | None = None,
) -> xr.Dataset:
    """Measure how alike every layer of one store is to every layer of another, or of itself.

    Linear CKA is 1 for layers that differ by a rotation and a scale, and 0 for uncorrelated ones.
    Their widths may differ. The cosine between a target's directions needs features that mean the
    same on both sides, as in the residual stream of one model, or of a model and its fine-tune.

    Parameters
    ----------
    first
        A store of activations, or the path or URL of one. Its columns give the target and groups.
    second
        Another store; by default the first. Statements are matched by their text, in any order,
        and those that it lacks are left out.
    target
        A column of two values or of numbers, whose direction is compared too: the difference of
        the class means, or the covariance with the number. Rows where it is missing are left out.
    {datasets, layers}
    second_layers
        The layers of the second store; by default as for the first.
    {groups, confidence_level, rng}
    workers
        How many layers are read at once. It does not change the answer.
    memory
        Gigabytes for activations, by default 2. Layers that do not fit wait in temporary files.

    Returns
    -------
    xarray.Dataset
        Over ``layer_a`` (of the first store) and ``layer_b``: ``cka`` and, with a target,
        ``cosine``, both corrected and with intervals. ``raw_cka`` and ``raw_cosine`` are the
        plug-in values that papers report, and are descriptive.

    Notes
    -----
    CKA is ``|C_ab|² / (|C_aa| |C_bb|)``, where C is a covariance between features and the norm is
    Frobenius's. The plug-in value is far above 0 for unrelated layers when groups are few, so each
    squared norm is estimated from statements of distinct groups. The estimate can be below 0.
    Above 2,500 rows, pairs of statements come from random batches, so time grows as the rows do.

    Both directions are fitted to the same statements and share their noise, which draws the raw
    cosine towards the cosine of that noise. It is taken off each inner product.

    References
    ----------
    Kornblith, Norouzi, Lee and Hinton (2019). Similarity of neural network representations
    revisited. arXiv:1905.00414.

    Song, Smola, Gretton, Bedo and Borgwardt (2012). Feature selection via dependence maximization.
    Journal of Machine Learning Research 13, 1393-1434.

    Examples
    --------
    >>> from probestats import analysis, statements
    >>> result = analysis.similarity(statements.example_store(), target="label", datasets="cities")
    >>> chosen = result.sel(layer_a=14, layer_b=20)
    >>> analysis.summary(chosen)[["metric", "estimate", "ci_low", "ci_high"]].round(2)
           metric  estimate  ci_low  ci_high
    0         cka      0.62    0.54     0.69
    1     raw_cka      0.66     NaN      NaN
    2      cosine      0.30    0.27     0.32
    3  raw_cosine      0.30     NaN      NaN
    """
    check_memory(memory)
    if not (workers is None or (isinstance(workers, int | np.integer) and workers >= 1)):
        raise ProbestatsError(
            f"workers must be a number of threads, 1 or more: got {workers!r}. similarity needs "
            "all layers in one place, so it cannot run on a cluster."
        )
    stores = as_store(first), as_store(first if second is None else second)
    shared, rows, notes = stores[0], np.arange(stores[0].sizes["statement"]), list[str]()
    if second is not None:
        shared, rows, notes = _shared_statements(*stores, datasets)
        datasets = None
    target = target and target_name(table_of(shared), target)
    sample = _select(shared, target, datasets, layers, groups, confidence_level, rng)
    for message in notes:
        sample.caution(message)
    other: StoreSample = sample
    if second is not None or second_layers is not None:
        wanted = sample.layers if second_layers is None and layers is not None else second_layers
        other = SecondSample.of(sample, stores[1], rows[sample.activations.rows], wanted)
    has_direction = target is not None and _can_compare_directions(sample, other)
    plan = PairPlan(sample, direction_of(sample, target) if target and has_direction else None)

    sides = [sample] if other is sample else [sample, other]
    held, grams_on_disk = _read(plan, sides, workers, memory)
    places = np.arange(len(sample.layers)), np.arange(len(held))[-len(other.layers) :]
    is_same = np.equal.outer(sample.layers, other.layers) & (second is None)
    ckas = plan.ckas(held, grams_on_disk)
    metrics = _cka_metrics(ckas, sides, places, is_same)
    if has_direction:
        cosines = plan.cosines(held), plan.raw_cosines(held)
        metrics |= _cosine_metrics(*cosines, ~np.isnan(ckas.debiased.value), sides, places, is_same)
    parameters: dict[str, Any] = {} if target is None else {"target": target}
    provenance = sample.provenance(**parameters)
    if second is not None:
        origin = {"second": other.provenance().attributes}
        provenance = replace(provenance, attributes={**provenance.attributes, **origin})
    dims = {"layer_a": sample.layers, "layer_b": other.layers}
    return make_result("similarity", metrics, dims, provenance)


def direction_of(sample: StoreSample, target: str) -> AcrossLayers:
    """Build the regression on the target, with an intercept for each data set."""
    if sample.labels is not None:
        require_classes(sample, "The selection")
    values = columns.numeric(sample.column(target))
    if not np.ptp(values):
        raise ProbestatsError(
            f"{excerpt(target)} is the same in every selected statement, so it has no direction. "
            "Leave the target out, or add data sets in which it differs."
        )
    if 2 < len(np.unique(values)) <= _FEW_VALUES and not (values % 1).any():
        sample.caution(
            f"{excerpt(target)} was taken as a number. If it holds the codes of classes, its "
            "direction means nothing; add a column that sets one class against the others."
        )
    values = (values - values.mean()) / values.std()
    blocks, _ = choose_intercepts(sample, values[:, None], [target])
    return AcrossLayers(values, blocks, sample.units, sample.rng("jackknife"))


def _select(store: xr.Dataset, target: str | None, *options: Any) -> StoreSample:
    """Select the rows that have the target, which is a `Target` if it has two values."""
    sample = select(store, *options, complete=[] if target is None else [target])
    if target is not None and sample.column(target).nunique() == 2:
        sample = sample.with_target(Target.of_column(target, sample.column(target)))
    require_groups(sample, "The selection")
    return sample


def _shared_statements(
    first: xr.Dataset, second: xr.Dataset, datasets: Names
) -> tuple[xr.Dataset, np.ndarray, list[str]]:
    """Return the first store's statements that the second has, their rows there, and caveats."""
    table = table_of(first)
    table = table[table["dataset"].map(as_text).isin(known_datasets(datasets, datasets_of(first)))]
    rows, notes = matching_rows(table, second), []
    matched, unused = rows >= 0, second.sizes["statement"] - (rows >= 0).sum()
    if not matched.all():
        notes.append(
            f"{(~matched).sum()} of {len(rows)} statements, such as "
            f"{excerpt(row_keys(table)[~matched].iloc[0])}, are not in the second store and were "
            "left out."
        )
    if unused and datasets is None:
        notes.append(
            f"{unused} statements of the second store are not in the first and were left out."
        )
    if matched.sum() < first.sizes["statement"]:
        first = first.isel(statement=table.index[matched].to_numpy())
    return first, rows[matched], notes


def _can_compare_directions(sample: StoreSample, other: StoreSample) -> bool:
    widths = [side.activations.shape[1] for side in (sample, other)]
    if widths[0] != widths[1]:
        sample.caution(
            f"The stores have {widths[0]} and {widths[1]} features, so their directions have no "
            "cosine. Only CKA is given."
        )
        return False
    if any(sample.origin.get(key) != other.origin.get(key) for key in _BASIS):
        sample.note(
            "The two stores come from different weights or sites. Their cosine means something "
            "only if they share their features, as a model and its fine-tune do; CKA needs no "
            "such thing."
        )
    return True


def _read(
    plan: PairPlan, sides: Sequence[StoreSample], workers: int | None, memory: float | None
) -> tuple[list[HeldLayer], bool]:
    """Hold the layers of both sides, and say whether their Gram matrices must wait on disk."""
    n_rows = len(sides[0].table) + (plan.direction.n_clusters if plan.direction else 0)
    n_features = sum(len(side.layers) * side.activations.shape[1] for side in sides)
    gram_bytes = 4 * plan.hsic.batch_rows**2 * sum(len(side.layers) for side in sides)
    # Half of the budget is for what is held, and half for the layers that are being read.
    half = budget(memory) / 2
    on_disk = 4 * n_rows * n_features > half
    held = []
    for side in sides:

        def hold(x: Matrix, side: StoreSample = side) -> HeldLayer:
            if isinstance(side, SecondSample):
                x = transformed(x, lambda strip: strip[side.order])
            return plan.hold(x, on_disk)

        try:
            held += map_layers(hold, side, workers, half / 1e9, _READING)
        except ProbestatsError as error:
            if side is sides[0]:
                raise
            raise type(error)(f"In the second store: {error}") from None
    return held, gram_bytes > half


def _cka_metrics(
    ckas: Ckas,
    sides: Sequence[StoreSample],
    places: Sequence[np.ndarray],
    is_same: np.ndarray,
) -> dict[str, Metric]:
    cells = np.ix_(*places)
    for side, own in zip(sides, places, strict=False):
        side.caution_about_layers(
            np.isnan(ckas.debiased.value[own, own]),
            "the activations are the same in all groups, or in all but one, so there is nothing "
            "to compare and the result is NaN.",
        )
    return {
        "cka": Metric(
            _exact_where(is_same, _bounded(ckas.debiased, cells)),
            "the linear CKA in the population of statements",
            _JACKKNIFE,
            null_value=0,
        ),
        "raw_cka": Metric(
            _exact_where(is_same, {"estimate": ckas.plug_in[cells]}),
            "the plug-in CKA of this sample; too high where groups are few",
        ),
    }


def _cosine_metrics(
    cosines: Estimate,
    raw: np.ndarray,
    varies: np.ndarray,
    sides: Sequence[StoreSample],
    places: Sequence[np.ndarray],
    is_same: np.ndarray,
) -> dict[str, Metric]:
    cells, cosines = np.ix_(*places), Estimate(*(np.where(varies, one, np.nan) for one in cosines))
    identified = ~np.isnan(cosines.error)
    for side, own in zip(sides, places, strict=False):
        side.caution_about_layers(
            (varies & ~identified)[own, own],
            "the target's direction cannot be told from zero, so its cosines have the interval "
            "[-1, 1].",
            quiet=True,
        )
    pvalue = np.where(is_same, np.nan, cosines.pvalue[cells])
    values = _exact_where(is_same & identified[cells], _bounded(cosines, cells))
    values["identified"] = identified[cells]
    values |= {"pvalue": pvalue, "pvalue_adjusted": _holm_over_pairs(pvalue, len(sides) == 1)}
    return {
        "cosine": Metric(
            values,
            "the cosine between the target's true directions",
            _JACKKNIFE,
            "the cosine is 0 (Holm over pairs of layers)",
            null_value=0,
        ),
        "raw_cosine": Metric(
            _exact_where(is_same, {"estimate": raw[cells]}),
            "the cosine between this sample's directions; biased by the noise that they share",
            null_value=0,
        ),
    }


def _bounded(pairs: Estimate, cells: tuple[np.ndarray, ...]) -> dict[str, Any]:
    return {
        "estimate": pairs.value[cells],
        "ci_low": pairs.low[cells],
        "ci_high": pairs.high[cells],
    }


def _exact_where(is_same: np.ndarray, values: dict[str, Any]) -> dict[str, Any]:
    """Give a layer against itself exactly 1, which rounding would miss."""
    is_one = is_same & ~np.isnan(values["estimate"])
    names = {"estimate", "ci_low", "ci_high"} & set(values)
    return values | {name: np.where(is_one, 1.0, values[name]) for name in names}


def _holm_over_pairs(pvalue: np.ndarray, is_symmetric: bool) -> np.ndarray:
    if not is_symmetric:
        return holm(pvalue)
    upper = holm(np.where(np.tri(len(pvalue), dtype=bool), np.nan, pvalue))
    return np.asarray(np.fmin(upper, upper.T))
