"""A probe that is fitted to the training rows of a fixed split, and scored on its test rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from ...core.cells import truth_value
from ...core.errors import ProbestatsError
from ...core.text.messages import excerpt, listing
from ...stores.operations.origin import training_record
from ..engine.checks import require_target
from ..engine.options import as_list
from ..engine.sample import Sample, StoreSample
from ..kernels.inference.resampling import Splits
from ..kernels.inference.scores import Score
from ..kernels.learners.layer_probe import LayerProbe, probe_layer
from ..kernels.linalg.out_of_core import Matrix, take_rows
from .baselines import baseline_predictions
from .method import Method
from .probe_run import Fitting, ProbeRun, make_plan

_TRAINS = ("train", "training")
#: The words for test rows. The first of them that a column has is used.
_TESTS = ("test", "testing", "eval", "evaluation", "holdout", "validation", "valid", "val", "dev")


def split_rows(sample: Sample, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of a column's training rows and test rows."""
    column = sample.column(split)
    words, truths = column.astype(str).str.strip().str.lower(), column.map(truth_value)
    if truths.isin((0, 1)).all():
        name = str(column.name).lower()
        test = truths.to_numpy() == int("train" not in name or "test" in name)
        train = ~test
    else:
        tested = next((word for word in _TESTS if (words == word).any()), None)
        train, test = words.isin(_TRAINS).to_numpy(), (words == tested).to_numpy()
    if not (train.any() and test.any()):
        raise ProbestatsError(
            f"The column {excerpt(split)} holds {listing(column.unique().tolist(), 6)}, and a "
            "split needs both 'train' and 'test', or both true and false. To hold out each value "
            "in turn, use transfer with leave_out= (--leave-out)."
        )
    sides = (f"{rows.sum()} where it is {listing(words[rows].unique())}" for rows in (train, test))
    rest = ~(train | test)
    sample.note(
        f"The rows were split by {excerpt(split)}: the probe was fitted to {next(sides)}, and "
        f"scored on {next(sides)}."
        + f" {rest.sum()} with {listing(words[rest].unique())} were left out."
        * bool(rest.any())
    )
    if shared := np.count_nonzero(sample.units.sums(train) * sample.units.sums(test)):
        sample.caution(
            f"{shared} of the {sample.units.count(test)} test groups (by {sample.unit}) also have "
            "training rows. If a group's statements are related, the scores are flattered. Leave "
            "split= (--split) out for folds that keep groups whole."
        )
    return train, test


@dataclass(frozen=True)
class SplitFitting(Fitting):
    """Fits the training rows as `Fitting` fits all, and scores the test rows with that probe.

    Cross-validation inside the training rows then chooses the penalty and the best layer.
    """

    split: str
    train: np.ndarray
    test: np.ndarray

    @classmethod
    def on(cls, sample: StoreSample, method: Method, n_resamples: int, split: str) -> SplitFitting:
        """Read the split, and make the draws of its training rows."""
        train, test = split_rows(sample, split)
        sample = method.learnable(sample, [train])
        require_target(sample, f"The training part of {excerpt(split)}", train)
        require_target(sample, f"The test part of {excerpt(split)}", test, trains=False)
        own = sample.subset(train)
        plan = make_plan(own, method, n_resamples, nested=False, spread=True, tested=False)
        return cls(sample, method, plan, method.bind(own), n_resamples, split, train, test)

    def layer(self, x: Matrix) -> LayerProbe:
        """Return the test rows' scores in the place of the folds', which rank the layer."""
        fitted = probe_layer(self.bind(take_rows(x, self.train)), self.plan)
        scorer, scores = self.sample.scorer(self.test), fitted.fits.score(take_rows(x, self.test))
        return replace(
            fitted,
            fold_scores=scores[:1].copy(),
            scores=scorer(scores[0]),
            inner_score=np.array([fitted.scores[scorer.tested[0]].value]),
        )

    def run(self, layers: list[LayerProbe]) -> ProbeRun:
        """Return a run on the test rows, which make up its one split."""
        tested = self.sample.subset(self.test)
        everything = np.ones((1, len(tested.y)), dtype=bool)
        splits = Splits(~everything, everything, np.ones(1))
        plan = replace(self.plan, y=tested.y, scorer=tested.scorer(), splits=splits)
        return _SplitRun(tested, self.method, plan, layers, self.n_resamples, self)


@dataclass(frozen=True)
class _SplitRun(ProbeRun):
    fitting: SplitFitting

    estimand: ClassVar[str] = "the probe of the training rows as fitted, on new groups"

    def result(self, *, baselines: bool, **parameters: Any) -> xr.Dataset:
        whole, train = self.fitting.sample, self.fitting.train
        own = {"split": self.fitting.split, "n_training_rows": int(train.sum())}
        result = super().result(baselines=baselines, **own, **parameters)
        named = (str(whole.column(name).name) for name in as_list(whole.groups))
        units = [name for name in named if name != "group"]
        return result.drop_vars("fold").assign_attrs(training_record(whole.table[train], units))

    def _baselines(self) -> dict[str, dict[str, Score]]:
        predicted = baseline_predictions(self.fitting.sample, self.fitting.train[None])
        return {
            name: self.plan.scorer(own[0, self.fitting.test]) for name, own in predicted.items()
        }

    def _best(self) -> tuple[np.ndarray, np.ndarray, dict[str, Score]] | None:
        if len(self.layers) == 1:
            return None
        chosen = np.array([layer.inner_score for layer in self.layers]).argmax(axis=0)
        return chosen, self.layers[chosen[0]].fold_scores, self.layers[chosen[0]].scores
