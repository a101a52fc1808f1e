"""Run a step of a study for one model, and know without a model whether it is done."""

from __future__ import annotations

import inspect
import json
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from ... import analysis, statements, stores
from ...core.errors import ProbestatsError, StoreError, check_choice, warn
from ...core.files import write_file
from ...core.methods import METHODS
from ...core.schema import job_fingerprint
from ...core.text.label_names import LABEL_AS_GIVEN, LABEL_COLUMN
from ...core.text.messages import excerpt
from ...report.export.tables import render
from ...statements.readers.subsets import first_groups
from .read_files import contents, listing_of
from .step_kinds import Intervene
from .study_file import STATEMENTS, Step, Study
from .study_schema import Options, validate, with_keywords


class _ModelWanted(Exception):
    """Ends a rehearsal."""


class _NoModel:
    """A model's path that cannot be asked for."""

    def __fspath__(self) -> str:
        raise _ModelWanted


class Job:
    """One step for one model. A stamp beside its store records what made it.

    What goes into the stamp's digests must never change: every finished study would be taken
    for unfinished. Whatever else must match gets a key of its own, which older stamps lack.
    """

    def __init__(self, study: Study, step: Step, model: str, flags: Mapping[str, bool]) -> None:
        self.study, self.step, self.model = study, step, model
        self.path = study.store(model, step.name)
        self._flags = flags
        self._stamp = self.path.with_suffix(".json")
        #: The data sets and the probing methods whose directions an intervention tests.
        self.train = step.own.train if isinstance(step.own, Intervene) else []
        self.methods = step.own.methods if isinstance(step.own, Intervene) and self.train else []
        #: The name of the step whose store this one reads.
        self.needs = STATEMENTS if self.train else None
        if step.kind == "train_head":
            self.needs = step.own.sources[0]
        if self.needs not in (None, *(other.name for other in study.steps_of(model))):
            lacking = "[extract]" if self.needs == STATEMENTS else f"[elicit.{self.needs}]"
            raise ProbestatsError(f"{step.where} needs the step {lacking} for {model}.")

    def is_done(self) -> bool:
        """Say whether the store is finished, and was made with these options and inputs."""
        try:
            stores.open_store(self.path)
        except StoreError:
            return False
        can_check = find_spec("torch") is not None
        if not self._stamp.exists():
            if not can_check:
                warn(f"{self.path} is used unchecked: {self._stamp.name} is missing beside it.")
            return not can_check
        try:
            stamp = json.loads(self._stamp.read_bytes())
        except ValueError:
            return False
        if not isinstance(stamp, dict) or stamp.get("options") != self._options_digest():
            return False
        if self._has_changed(stamp):
            return False
        try:
            return bool(stamp.get("inputs") == self._inputs_digest())
        except ProbestatsError:
            # A laptop may have the stores, and not the files that they were made from.
            if can_check:
                raise
            return True

    def check(self) -> None:
        """Refuse unknown options and unreadable files, before any model is loaded."""
        if find_spec("torch") is None:
            raise ProbestatsError(
                f"{self.path} is missing, unfinished, or was made with other options, and making "
                'it needs torch. Copy the finished study, or install with pip install ".[extract]".'
            )
        options, where = self.step.options, self.step.where
        functions = filter(None, [_model_function(self.step.kind), self._reader])
        validate(with_keywords(type(self.step.own), *functions), options, where)
        if "likely" in options:
            validate(with_keywords(Options, _model_function("likely")), options["likely"], where)
        if {"depth", "layers"} <= set(options):
            raise ProbestatsError(f"{where}: depth takes the place of layers. Leave one out.")
        if self.train and not {"depth", "layers", "layer"} & set(options):
            raise ProbestatsError(f"{where} needs depth, layers or layer.")
        if self.train and not self.methods:
            raise ProbestatsError(f"{where}: methods is empty. Name one, or leave train out.")
        for method in self.methods:
            check_choice(f"{where}: a method", method, METHODS)
        self._inputs_digest()
        if self._reader is not None:
            self._rehearse()

    def _rehearse(self) -> None:
        """Call the step's function up to where it would load the model, for its own checks."""
        function = _model_function(self.step.kind)
        arguments = self._arguments(function, self._function_options)
        with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
            try:
                function(_NoModel(), self.table, Path(scratch, "store"), **arguments)
            except _ModelWanted:
                return
            except ProbestatsError as error:
                raise ProbestatsError(f"{self.step.where}: {error}") from None

    def run(self) -> None:
        """Start or resume the step, and stamp it."""
        function = _model_function(self.step.kind)
        arguments, source = self._arguments(function, self._function_options), self.table
        files = {role: listing_of(path) for role, path in self._files().items()}
        self._stamp.unlink(missing_ok=True)
        if self.step.kind == "train_head":
            source = self.study.store(self.model, self.step.own.sources[0])
        elif "likely" in self.step.options:
            source = statements.load([source, self._likely()], keep_spaces=True)
        elif self.train:
            arguments |= self._directions(arguments)
        function(self.study.local(self.model), source, self.path, **arguments)
        if self.step.kind == "extract":
            self._warn_of_leftovers(source)
        stamp = {"options": self._options_digest(), "inputs": self._inputs_digest()}
        recorded = {**stamp, "files": files, "likely": self._likely_trained_on()}
        write_file(self._stamp, json.dumps(recorded).encode(), overwrite=True)

    @cached_property
    def table(self) -> Any:
        """The step's statements or questions."""
        if self._reader is None:
            return pd.DataFrame()
        paths = [self.study.local(source) for source in self.step.own.sources]
        table = self._reader(paths, **_taken_by(self._reader, self.step.options))
        most = self.step.options.get("max_statements") if self.step.kind == "extract" else None
        return first_groups(table, most, self.study.seed)

    def edited_layers(self, n_blocks: int) -> list[int] | None:
        """Turn ``depth``, two shares of the model's blocks, into layers."""
        if "depth" not in self.step.options:
            return None
        shares = self.step.options["depth"]
        first, last = (min(round(share * n_blocks), n_blocks - 1) for share in shares)
        return list(range(first, last + 1))

    @property
    def _reader(self) -> Callable[..., pd.DataFrame] | None:
        if self.step.kind == "train_head":
            return None
        return statements.load_questions if self.step.kind == "elicit" else statements.load

    @property
    def _function_options(self) -> dict[str, Any]:
        own = type(self.step.own).model_fields
        return {key: value for key, value in self.step.options.items() if key not in own}

    def _arguments(
        self, function: Callable[..., Any], options: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the keywords of the study, the flags and ``options`` that ``function`` takes."""
        given = {"rng": self.study.seed, **self.study.loading, **self._flags, **options}
        if self._shots and "shots" in given:
            given["shots"] = self._shots
        if "samples_from" in given:
            given["samples_from"] = self.study.local(given["samples_from"])
        return _taken_by(function, given)

    @property
    def _shots(self) -> list[str]:
        """The files or built-in names that the shots come from, if they are not drawn."""
        given = self.step.options.get("shots")
        names = given if isinstance(given, list) else [given]
        return [self.study.local(name) for name in names if isinstance(name, str)]

    @cached_property
    def _earlier(self) -> Job | None:
        """The job whose store this one reads."""
        steps = (step for step in self.study.steps if step.name == self.needs)
        return next((Job(self.study, step, self.model, self._flags) for step in steps), None)

    def _files(self) -> dict[str, Path]:
        """Return, by role, what it reads besides its table, as far as this machine has it."""
        names = {f"shots {number}": name for number, name in enumerate(self._shots)}
        names["model"] = self.study.local(self.model)
        if "samples_from" in self.step.options:
            samples = Path(self.study.local(self.step.options["samples_from"]))
            names["samples"] = str(samples / "zarr.json" if samples.is_dir() else samples)
        if (adapter := Path(names["model"], "adapter_config.json")).is_file():
            with suppress(ValueError, LookupError):  # Loading the model names the damage.
                names["base model"] = str(
                    json.loads(adapter.read_bytes())["base_model_name_or_path"]
                )
        files = {role: Path(name) for role, name in names.items() if Path(name).exists()}
        return (self._earlier._files() if self._earlier else {}) | files

    def _likely_trained_on(self) -> str | None:
        if "likely" not in self.train or self._earlier is None:
            return None
        return job_fingerprint(self._earlier.step.options.get("likely"))

    def _has_changed(self, stamp: Mapping[str, Any]) -> bool:
        """Say whether the model, the shots or the training text differ from the stamp's."""
        known = stamp.get("files")
        if not isinstance(known, dict):
            return False
        return stamp.get("likely") != self._likely_trained_on() or any(
            contents(listing_of(path, known.get(role))) != contents(known.get(role))
            for role, path in self._files().items()
        )

    def _options_digest(self) -> str:
        """Hash the options that decide the store's numbers."""
        loading = {key: self.study.loading.get(key) for key in ("revision", "dtype", "blocks")}
        options = json.dumps(self.step.options, sort_keys=True, default=str)
        return job_fingerprint(self.model, self.step.kind, options, loading, self.study.seed)

    def _inputs_digest(self) -> str:
        earlier = self._earlier._training_digest(self.train) if self._earlier else ""
        return job_fingerprint(_hashed(self.table).to_csv(), earlier)

    def _training_digest(self, datasets: list[str]) -> str:
        """Hash what a later step takes from this one; more data sets beside them change nothing."""
        if not datasets or self.step.kind != "extract":
            return self._options_digest() + self._inputs_digest()
        known = [*self.table["dataset"].unique(), *["likely"] * ("likely" in self.step.options)]
        for name in datasets:
            check_choice("train", name, known)
        rows = self.table.loc[self.table["dataset"].isin(datasets), ["text", "label", "group"]]
        return job_fingerprint(_hashed(rows).to_csv(index=False), repr(self._function_options))

    def _likely(self) -> Path:
        """Return the file of the model's "probable text" control, writing it the first time."""
        options, revision = self.step.options["likely"], self.study.loading.get("revision")
        weights = [contents(listing_of(path)) for path in self._files().values()]
        digest = job_fingerprint(self.model, options, self.study.seed, revision, *weights)
        path = self.path.parent / f"likely-{digest[:8]}" / "likely.csv"
        if not path.exists():
            likely = _model_function("likely")
            table = likely(self.study.local(self.model), **self._arguments(likely, options))
            write_file(path, render(table, "csv").encode(), overwrite=False)
        return path

    def _directions(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Fit the probes of an intervention, and return the keywords that hand them to it."""
        store = stores.open_store(self.study.store(self.model, STATEMENTS))
        layers = self.edited_layers(store.attrs["n_blocks"]) or arguments.get("layers")
        layer = arguments.get("layer", layers and int(np.max(layers)))
        options = {"datasets": self.train, "layers": layer, "n_resamples": 0, "baselines": False}
        directions = {
            method: analysis.probe(store, method=method, rng=self.study.seed, **options)
            for method in self.methods
        }
        return {"directions": directions, "store": store, "layers": layers, "layer": layer}

    def _warn_of_leftovers(self, table: pd.DataFrame) -> None:
        """Extraction only adds, so a data set that was taken out of the file is still stored."""
        stored = set(stores.open_store(self.path)["dataset"].values)
        if left := sorted(stored - set(table["dataset"])):
            warn(
                f"{self.path} also holds {', '.join(map(excerpt, left))}, which will be analysed. "
                "To leave that out, set datasets in [analyze]."
            )


def _model_function(name: str) -> Callable[..., Any]:
    """Return a function of `activations`. Only a step that must run may import it, and torch."""
    from ... import activations

    function: Callable[..., Any] = getattr(activations, name)
    return function


def _taken_by(function: Callable[..., Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    return {key: value for key, value in keywords.items() if key in parameters}


def _hashed(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the columns that the stamps of version 0.1.0 do not cover, so that those hold."""
    return table.drop(columns=[LABEL_AS_GIVEN, LABEL_COLUMN], errors="ignore")
