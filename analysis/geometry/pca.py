"""Principal components by layer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.result import Metric, make_result
from ...core.text.messages import excerpt
from ..engine.checks import require_groups
from ..engine.cluster import Workers
from ..engine.metrics import with_intervals
from ..engine.options import Layers, Names, Seed, Store, fill_docstring
from ..engine.parallel import STREAMING, map_layers
from ..engine.sample import StoreSample
from ..engine.select import select
from ..kernels.inference.pca import Basis, Shares, explained_variance, fit_basis
from ..kernels.linalg.out_of_core import Matrix, take_rows


@fill_docstring
def pca(
    store: Store,
    *,
    n_components: int | None = None,
    basis: Names = None,
    datasets: Names = None,
    layers: Layers = None,
    groups: Names = "group",
    center: str = "dataset",
    confidence_level: float = 0.95,
    rng: Seed = 0,
    workers: Workers = None,
    memory: float | None = None,
) -> xr.Dataset:
    """Project statements on principal components, and measure the variance that those explain.

    A sample's own eigenvalues are biased upwards, so the estimate is held out: the share of a
    data set's variance, in new groups, along components fitted without them. Labels are not used.

    Parameters
    ----------
    {store}
    n_components
        By default 3, or as many as the data allow.
    basis
        The data sets on which the components are fitted; by default all. They are applied to all.
    {datasets, layers, groups}
    center
        "dataset" centres each data set on its own mean; "train" centres all on the basis's.
    {confidence_level, rng, workers, memory}

    Returns
    -------
    xarray.Dataset
        ``explained_variance`` and ``cumulative_variance`` over ``layer``, ``test`` (the data set
        measured) and ``component`` (from 1); ``score(statement, layer, component)`` with all the
        statements' columns; the components as ``direction``; and ``in_sample``, the biased share
        that other tools report.

    Examples
    --------
    The first component holds a quarter of the variance:

    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> result = analysis.pca(store, datasets="cities", layers=[20])
    >>> chosen = result.sel(metric="explained_variance")
    >>> analysis.summary(chosen)[["component", "estimate", "ci_low", "ci_high"]].round(2)
       component  estimate  ci_low  ci_high
    0          1      0.25    0.18     0.34
    1          2      0.08    0.04     0.14
    2          3      0.07    0.04     0.14
    """
    sample = select(store, datasets, layers, groups, confidence_level, rng, center=center)
    plan = ComponentPlan.make(sample, basis, n_components)
    return plan.result(map_layers(plan.run_layer, sample, workers, memory, STREAMING))


@dataclass(frozen=True)
class LayerComponents:
    """One layer's basis, its (split, component, feature) fold bases, scores and variances."""

    basis: Basis
    fold_bases: np.ndarray
    scores: np.ndarray
    #: By data set.
    variances: list[Shares]


@dataclass(frozen=True)
class ComponentPlan:
    """The rows of the basis, and the data sets that it is measured on."""

    sample: StoreSample
    names: list[str]
    rows: np.ndarray
    n_components: int
    tests: dict[str, np.ndarray]

    @classmethod
    def make(cls, sample: StoreSample, basis: Names, n_components: int | None) -> ComponentPlan:
        """Resolve the basis, and refuse more components than it can give."""
        names = sample.datasets if basis is None else sample.union(basis)
        rows = sample.mask(names)
        tests = {name: sample.mask(name) for name in sample.datasets}
        for name, tested in tests.items():
            require_groups(sample, excerpt(name), tested)
        fewest_rows = (sample.splits.train & rows).sum(axis=1).min()
        most = int(min(sample.activations.shape[1], fewest_rows - 1))
        wanted = min(3, max(most, 1)) if n_components is None else n_components
        if wanted not in range(1, most + 1):
            raise ProbestatsError(
                f"n_components is {wanted}, but these features and statements allow 1 to {most}."
            )
        return cls(sample, names, rows, int(wanted), tests)

    def run_layer(self, x: Matrix) -> LayerComponents:
        """Fit one layer's components, and measure them on every data set."""
        splits, units = self.sample.splits, self.sample.units
        basis = fit_basis(x, self.rows, self.n_components, exact=True)
        fits = (fit_basis(x, self.rows & t, self.n_components, exact=False) for t in splits.train)
        folds, variances = np.array([fit.components for fit in fits]), []
        for rows in self.tests.values():
            bases, own_splits = basis.components[None], None
            if units.link(self.rows, rows):
                bases, own_splits = folds[splits.used_by(rows)], splits.within(rows)
            tested, level = take_rows(x, rows), self.sample.confidence_level
            variances.append(
                explained_variance(tested, bases, own_splits, units.subset(rows), level)
            )
        scores = x @ basis.components.T
        scores -= scores[self.rows].mean(axis=0)
        return LayerComponents(basis, folds, scores.astype(np.float32), variances)

    def result(self, layers: list[LayerComponents]) -> xr.Dataset:
        """Label all layers as a result."""
        sample = self.sample
        sample.caution_about_layers(
            [not one.basis.components.any() for one in layers],
            "the activations are constant, so there are no components.",
        )
        variances = {
            "explained_variance": [[test.single for test in one.variances] for one in layers],
            "cumulative_variance": [[test.cumulative for test in one.variances] for one in layers],
        }
        estimand = "the share of variance in new groups along the components as fitted"
        interval = "group-robust t, on the logit scale"
        metrics = {
            name: Metric(with_intervals(shares), estimand, interval, null_value=0)
            for name, shares in variances.items()
        }
        scores = np.stack([one.scores for one in layers], axis=1)
        bases = [one.basis for one in layers]
        extras = {
            "score": (("statement", "layer", "component"), scores),
            "direction": (("layer", "component", "feature"), [b.components for b in bases]),
            "in_sample": (("layer", "component"), [b.shares for b in bases]),
        }
        numbers = np.arange(self.n_components) + 1
        dims = {"layer": sample.layers, "test": list(self.tests), "component": numbers}
        coords = sample.statement_coords([*dims, *extras]) | sample.sizes(
            "test", self.tests.values()
        )
        provenance = sample.provenance(coords, basis=self.names, n_components=self.n_components)
        return make_result("pca", metrics, dims, provenance, extras)
