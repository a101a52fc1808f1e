"""Each option of each command is obeyed or refused.

An option with a value gets one that cannot be obeyed, and the error must name it; an option that
is ignored gives no error. Any other option must change the calls that the command makes.
"""

import inspect
import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest
import release
from chats import planted, steered_run
from steered import judged

from probestats import activations, analysis, statements, stores, studies
from probestats.statements import readers

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")

#: Arguments that work, among the files of the release. A command can have several kinds of input.
CALLS = [
    *(f"{name} activations.zarr" for name in ("probe", "transfer", "pca", "cosine", "info")),
    *(f"{name} example.zip" for name in ("alignment", "decompose", "power", "verify")),
    *(f"analyze {name}.zarr -o new" for name in ("activations", "choice", "p_true", "p_ik")),
    *(f"{name} one mine.csv -o new" for name in ("extract", "patch")),
    *(f"effects {name}.zarr" for name in ("outcomes", "patches")),
    "effects outcomes.csv --outcome score",
    "intervene one mine.csv -o new --layers 1 "
    "--direction probe.safetensors --store activations.zarr",
    "steer one mine.csv -o new --layers 1 --store activations.zarr --generate 1 --judge judge.py:f",
    "replies steered.zarr",
    "add-scores steered.zarr judged.csv",
    "elicit one asked.jsonl -o new --mode p_ik",
    "train-head one p_ik.zarr -o new",
    "likely one -o new.csv",
    "demo --model one",
    "example -o new.zip",
    "run study.toml -o new",
    "statements mine.csv",
    "questions asked.jsonl",
    "apply-probe probe.safetensors activations.zarr",
    "compare results/probe_lda.zarr results/probe_logistic.zarr",
    "monitor probed.zarr",
    "monitor scores.csv",
    "pool tokens.zarr -o new",
    *(f"{name} tokens.zarr" for name in ("probe", "apply-probe tokens.safetensors")),
    "analyze tokens.zarr -o new",
    "similarity activations.zarr activations.zarr",
    "table results/probe.zarr",
    "plot-forest results/probe.zarr -o new.pdf",
    "erase activations.zarr --concept logprob",
    "calibration choice.zarr",
    "p-ik p_ik.zarr",
    "p-ik-alignment p_ik.zarr activations.zarr",
    "context-effects results/p_ik.zarr",
    "compare-predictors p_true.zarr",
    "self-knowledge results/p_ik.zarr results/p_ik.zarr",
    "disagreement probed.zarr outcomes.zarr",
    "power results/probe.zarr",
    "audit --store activations.zarr --checks pca --sizes 10",
    "pack activations.zarr -o new.zip",
    "merge activations.zarr -o new",
    "import x.npy mine.csv -o new",
    "add-columns activations.zarr mine.csv --column label --as copy",
]
IMPOSSIBLE = {
    **dict.fromkeys(("--layers", "--layer", "--sizes", "--layer-axis"), "987"),
    **dict.fromkeys(("--output", "--report", "--directions"), "results"),
    **dict.fromkeys(("--controls", "--samples", "--n-resamples"), "1000000000"),
    **dict.fromkeys(("--strengths", "--control-strengths"), "nan"),
    **dict.fromkeys(("--template", "--chat-option"), "absent=absent"),
}
#: These take any value. They, and the switches, are followed into the calls.
FREE = {"--seed", "--revision", "--device-map", "--encoding", "--sheet", "--unlabelled"}
FREE |= {"--workers", "--batch-tokens"}
FREE_IN = {
    "import": {"--model", "--site", "--token"},
    "add-columns": {"--as"},
    "steer": {"--judge-as"},
    **{name: {"--output"} for name in ("analyze", "demo", "run")},
}
#: These act on what is printed, after the calls, and have tests of their own.
AFTERWARDS = {"--format", "--json", "--cases"}
ALIASES = {"--rng", "--groups"}
FLAGS = {name: command["flags"] for name, command in release.commands().items() if name}


def options(call):
    name = call.split()[0]
    for flag, kind in FLAGS[name].items():
        skipped = flag in AFTERWARDS | ALIASES or not flag.startswith("--") or flag[:5] == "--no-"
        if not skipped:
            yield flag, kind["switch"] or flag in FREE | FREE_IN.get(name, set())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("options")
    with tarfile.open(release.FIXTURES / "0.1.0.tar.xz") as tar:
        tar.extractall(folder, filter="data")
    store = stores.open_store(folder / "activations.zarr")
    stores.save(analysis.probe(store, n_resamples=0), folder / "probed.zarr")
    stores.pack(statements.example_store(), folder / "example.zip", layers=20)
    np.save(folder / "x.npy", store["activations"].to_numpy())
    tokens = stores.save(planted(40), folder / "tokens.zarr")
    stores.save_directions(analysis.probe(tokens, n_resamples=0), folder / "tokens.safetensors")
    pd.DataFrame({"score": np.arange(40), "label": np.arange(40) % 2}).to_csv(folder / "scores.csv")
    steered = stores.save(steered_run(), folder / "steered.zarr")
    stores.replies(steered)[["reply_id"]].assign(rating=1).to_csv(folder / "judged.csv")
    (folder / "judge.py").write_text("f = len")
    judged({"kind": 0.08}).to_csv(folder / "outcomes.csv")
    return folder


def test_every_command_is_called():
    assert {call.split()[0] for call in CALLS} == set(FLAGS)


@pytest.mark.parametrize("call", CALLS)
def test_an_impossible_value_is_refused_by_name(call, files, cli, monkeypatch):
    monkeypatch.chdir(files)
    ignored = []
    for flag in (flag for flag, is_free in options(call) if not is_free):
        value = IMPOSSIBLE.get(flag, "-987")
        status, _, errors = cli(*call.split(), f"{flag}={value}")
        words = (
            value.partition("=")[0].lstrip("-"),
            flag,
            flag[2:].replace("-", "_"),
            "A saved result takes only",
        )
        if status != 2 or not any(word in errors.strip().splitlines()[-1] for word in words):
            ignored.append(f"{flag} ({status}): {errors.strip().splitlines()[-1]}")
        shutil.rmtree("new", ignore_errors=True)
    assert not ignored, "\n".join(ignored)


@pytest.mark.parametrize("call", CALLS)
def test_any_other_option_changes_the_calls(call, files, cli, monkeypatch):
    monkeypatch.chdir(files)
    calls = []

    def spy(function, stops):
        def record(*arguments, **keywords):
            calls.append(repr((function.__name__, arguments, keywords)))
            if stops:
                raise stores.ProbestatsError("stopped")
            return table

        return record

    table = statements.load("mine.csv")
    writers = ("pack", "merge", "import_arrays", "add_columns", "add_scores", "verify")
    for package in (activations, analysis, studies, stores, statements):
        names = {stores: writers, statements: ("load", "load_questions")}.get(
            package, package.__all__
        )
        for name in (name for name in names if inspect.isfunction(getattr(package, name))):
            stops = package is not statements or call.split()[0] in ("statements", "questions")
            monkeypatch.setattr(package, name, spy(getattr(package, name), stops))
    monkeypatch.setattr(readers.files, "read_cells", spy(readers.files.read_cells, True))

    def made(*words):
        calls.clear()
        cli(*call.split(), *words)
        return list(calls)

    usual, own = made(), FLAGS[call.split()[0]]
    for flag in (flag for flag, is_free in options(call) if is_free):
        if flag == "--overwrite" and not any("'overwrite'" in one for one in usual):
            continue  # The command saves the result itself.
        words = [flag] if own[flag]["switch"] else [flag, "7"]
        if own[flag]["default"] == "True":
            words = [f"--no-{flag[2:]}"]
        assert made(*words) != usual, flag
