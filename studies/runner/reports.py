"""A study's reports: one for each model, and one that compares the models."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path

import xarray as xr

from ... import analysis
from ...core.computation import differences
from ...core.errors import ProbestatsError, warn
from ...core.files import write_file
from ...core.schema import job_fingerprint, table_of
from ...report.export.folder import listed
from ...stores import open_store
from ..suite.analyze import analyze
from ..suite.report_folder import write_folder
from .study_file import STATEMENTS, Study

#: The file in a model's folder that records what its report was made from.
_STAMP = "analysis.txt"
#: The results that are compared between models, and the analysis that compares them.
_COMPARED: dict[str, Callable[..., xr.Dataset]] = {
    "probe_mass_mean_*": analysis.compare,
    "probe_ridge_*": analysis.compare,
    "p_ik_*": analysis.self_knowledge,
}
#: How the names of the results begin that the comparison shows for each model.
_SIDE_BY_SIDE = (
    "probe_mass_mean",
    "probe_ridge",
    "transfer",
    "cosine",
    "effects",
    "calibration",
    "p_ik",
)


def outdate_report(study: Study, model: str) -> None:
    """See to it that a model's report is written again."""
    (study.folder(model) / _STAMP).unlink(missing_ok=True)


def report_model(study: Study, model: str, progress: bool) -> Path:
    """Analyse a model's stores, unless its report is current; return the report's path."""
    folder = study.folder(model)
    page, stamp = folder / "report.html", folder / _STAMP
    paths = {step.name: study.store(model, step.name) for step in study.steps_of(model)}
    opened = {path: open_store(path) for path in paths.values()}
    _check_one_model(opened)
    contents = [(store.attrs, table_of(store).to_csv()) for store in opened.values()]
    digest = job_fingerprint(
        version("probestats"), repr(study.analysis), study.seed, [*paths], contents
    )
    if not (stamp.exists() and stamp.read_text() == digest and page.exists()):
        outdate_report(study, model)
        store = paths.pop(STATEMENTS, None)
        options = {"rng": study.seed, "overwrite": True, "progress": progress, **study.analysis}
        analyze(store, folder, outcomes=paths, **options)
        write_file(stamp, digest.encode(), overwrite=True)
    return page


def _check_one_model(stores: Mapping[Path, xr.Dataset]) -> None:
    """Refuse steps that ran with different models, as when the Hub's one changed between them."""
    for (path, store), (other_path, other) in itertools.combinations(stores.items(), 2):
        ours, theirs = store.attrs, other.attrs
        weights = ours.get("weights_fingerprint") != theirs.get("weights_fingerprint")
        differing = ["the weights"] * (weights and ours.get("dtype") == theirs.get("dtype"))
        if differing := differing or differences(ours, theirs, network_only=True):
            raise ProbestatsError(
                f"{path} and {other_path} are not from one model: they differ in "
                f"{' and '.join(differing)}. Delete the older store, and run the study again."
            )


def compare_models(study: Study) -> Path | None:
    """Report the models' answers side by side, and test each against the one before."""
    results, skipped = {}, []
    for first, second in itertools.pairwise(map(study.folder, study.models)):
        for pattern, compare in _COMPARED.items():
            for path in sorted(first.glob(f"results/{pattern}.zarr")):
                other = second / "results" / path.name
                # Each model writes its own `likely` text, so those statements are not shared.
                if not other.exists() or path.stem.endswith("_likely"):
                    continue
                name = f"{second.name} {first.name} {path.stem}"
                try:
                    results[name] = compare(open_store(other), open_store(path))
                except ProbestatsError as error:
                    skipped.append(f"Skipped {name}: {error}")
    if not results:
        for reason in skipped:
            warn(reason)
        return None
    beside = {
        name: result for model in study.models for name, result in _main_results(study, model)
    }
    return write_folder(results, study.output / "comparison", skipped, True, beside)


def _main_results(study: Study, model: str) -> Iterator[tuple[str, xr.Dataset]]:
    """Yield the results behind a model's main answers, in the order of its own report."""
    own = study.folder(model)
    for stem in (Path(name).stem for name in listed(own) if name.endswith(".csv")):
        if stem.startswith(_SIDE_BY_SIDE) and (path := own / "results" / f"{stem}.zarr").exists():
            yield f"{own.name} {stem}", open_store(path)
