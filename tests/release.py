"""What a release promised, and the script that archives it: ``python tests/release.py``.

Run the script once, on the commit that is released. It writes two files under ``tests/fixtures``:
``<version>.json`` lists the public names, parameters, commands and flags, and ``<version>.tar.xz``
holds a file of every kind that the release writes, with a digest of what it read from each.
Neither is ever written again for that version.
"""

import contextlib
import hashlib
import importlib
import inspect
import json
import pickle
import shutil
import tarfile
import tempfile
import warnings
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer.main
from scipy.special import expit

from probestats import analysis, statements, stores
from probestats.cli import main
from probestats.cli.app import app

FIXTURES = Path(__file__).parent / "fixtures"
RELEASES = sorted(path.stem for path in FIXTURES.glob("*.json"))
PACKAGES = ("statements", "activations", "stores", "analysis", "report", "studies", "cli")
ESTIMATORS = ("MassMeanProbe", "LDAProbe", "LogisticProbe", "CCSProbe", "TTPDProbe")

STUDY = """
model = "one"
seed = 3

[extract]
statements = ["mine.csv"]
layers = [1]

[intervene.steered]
statements = "mine.csv"
train = "mine"
layers = [1]
strengths = [1.0]
controls = 2
shots = 2

[elicit.knows]
questions = "asked.jsonl"
mode = "p_ik"
samples = 2
shots = 0
max_tokens = 1
layers = [1]

[analyze]
n_resamples = 0
"""


def parameters(function):
    return [
        {"name": p.name, "kind": p.kind.name}
        | ({} if p.default is p.empty else {"default": repr(p.default)})
        for p in inspect.signature(function).parameters.values()
    ]


def public_names():
    """Each public name's parameters; for a class, those of its own public methods too."""
    names = {}
    for package in PACKAGES:
        try:
            module = importlib.import_module(f"probestats.{package}")
        except ModuleNotFoundError:  # A package that an earlier release lacks.
            continue
        for name in module.__all__:
            member, key = getattr(module, name), f"{package}.{name}"
            is_error = inspect.isclass(member) and issubclass(member, Exception)
            names[key] = [] if is_error else parameters(member)
            for attribute, value in inspect.getmembers(member) if inspect.isclass(member) else ():
                is_ours = (getattr(value, "__module__", None) or "").startswith("probestats")
                if inspect.isfunction(value) and is_ours and not attribute.startswith("_"):
                    names[f"{key}.{attribute}"] = parameters(value)
    return names


def commands():
    """Each command's arguments in order, and its flags by every spelling."""

    def describe(parameter):
        default = getattr(parameter.default, "value", parameter.default)
        return {
            "required": parameter.required,
            "default": None if default is None else str(default),
            "several": parameter.multiple or parameter.nargs == -1,
            "switch": getattr(parameter, "is_flag", False),
        }

    root = typer.main.get_command(app)
    return {
        name: {
            "arguments": [describe(p) for p in command.params if p.param_type_name == "argument"],
            "flags": {
                spelling: describe(p)
                for p in command.params
                if p.param_type_name == "option"
                for spelling in (*p.opts, *p.secondary_opts)
            },
        }
        for name, command in {"": root, **root.commands}.items()
    }


def steered_answers():
    """Outcomes of a model that can do the task, with two directions and five controls."""
    rng, rows = np.random.default_rng(0), np.arange(120)
    label, group = rows % 2, rows // 4
    logit = 2 * (2 * label - 1) + rng.standard_normal(30)[group] + rng.standard_normal(120)
    runs = [("good", 0, 0, ""), ("good", 0.5, 1.5, ""), ("good", 1, 3, ""), ("weak", 1, 1, "")]
    runs += [(f"random {k}", 1, gain, "good") for k, gain in enumerate(np.linspace(-1, 1, 5))]
    parts = []
    for direction, strength, gain, control_for in runs:
        p = expit(logit + (1 - 2 * label) * gain)
        columns = {"text": [f"s{row}" for row in rows], "label": label, "group": group}
        condition = {"direction": direction, "strength": strength, "control_for": control_for}
        parts.append(pd.DataFrame(columns | condition | {"p_true": p, "p_false": 1 - p}))
    return pd.concat(parts, ignore_index=True)


def model_runs(home):
    """Calls that run the tiny models in ``home``, each of which takes the path to write."""
    from probestats import activations

    one, two, mine, asked = (str(home / name) for name in ("one", "two", "mine.csv", "asked.jsonl"))
    statement_store = home / "activations.zarr"
    sampled = {"shots": 0, "max_tokens": 1, "layers": [1]}
    return {
        "activations": lambda path: activations.extract(one, mine, path),
        "outcomes": lambda path: activations.intervene(
            one,
            mine,
            path,
            directions={"probe": home / "probe.safetensors"},
            store=statement_store,
            layers=[1],
            controls=2,
            shots=2,
        ),
        "patches": lambda path: activations.patch(one, mine, path, shots=2, max_pairs=16),
        "choice": lambda path: activations.elicit(one, "symbols", path, shots=1, max_questions=20),
        "p_true": lambda path: activations.elicit(
            one,
            asked,
            path,
            mode="p_true",
            samples=5,
            judged=2,
            variants=["p_true", "p_true_compared"],
            **sampled,
        ),
        "p_ik": lambda path: activations.elicit(
            one, asked, path, mode="p_ik", samples=3, contexts=["relevant"], **sampled
        ),
        "p_ik_two": lambda path: activations.elicit(
            two, asked, path, mode="p_ik", samples=3, **sampled
        ),
        "head": lambda path: activations.train_head(one, home / "p_ik.zarr", path, epochs=1),
        "tokens": lambda path: activations.extract(one, mine, path, token="all", layers=[1]),
        "steering": lambda path: activations.steer(
            one,
            mine,
            path,
            store=statement_store,
            layer=1,
            strengths=[1],
            controls=2,
            generate=2,
            judge=len,
            max_prompts=24,
        ),
    }


def analyses(home):
    """Calls of every analysis: on the example store, and on the stores in ``home``."""
    example = statements.example_store()
    cities = {"datasets": ["cities", "neg_cities"], "layers": [20]}

    def stored(name):
        return stores.open_store(home / f"{name}.zarr")

    def result(name):
        return stored(f"results/{name}")

    def refitted(method):
        return lambda: analysis.probe(example, method=method, n_resamples=20, **cities)

    return {
        "pca": lambda: analysis.pca(example, datasets="cities", layers=[20], n_components=2),
        "probe": lambda: analysis.probe(example, datasets=cities["datasets"], layers=[14, 20]),
        **{f"probe_{name}": refitted(name) for name in ("lda", "logistic", "ccs", "ttpd")},
        "transfer": lambda: analysis.transfer(example, train=["cities", "cities+neg_cities"]),
        "apply_probe": lambda: analysis.apply_probe(
            result("probe"), example, datasets="sp_en_trans"
        ),
        "compare": lambda: analysis.compare(result("probe_lda"), result("probe"), layers=[20]),
        "erase": lambda: analysis.erase(example, concept="logprob", **cities),
        "cosine": lambda: analysis.cosine(example, whiten=True),
        "alignment": lambda: analysis.alignment(example),
        "decompose": lambda: analysis.decompose(example, layers=[20]),
        "power": lambda: analysis.power(result("transfer"), width=0.1, power=0.8),
        "effects": lambda: analysis.effects(steered_answers()),
        "patching": lambda: analysis.effects(stored("patches")),
        "few_shot": lambda: analysis.few_shot(steered_answers()),
        "disagreement": lambda: analysis.disagreement(
            analysis.probe(stored("activations"), n_resamples=0), stored("outcomes")
        ),
        "calibration": lambda: analysis.calibration(stored("choice"), temperature_scaling=True),
        "p_ik": lambda: analysis.p_ik(stored("p_ik")),
        "context_effects": lambda: analysis.context_effects(result("p_ik")),
        "compare_predictors": lambda: analysis.compare_predictors(
            stored("p_true"), p_ik=result("p_ik"), probe=home / "probe.safetensors", layer=1
        ),
        "self_knowledge": lambda: analysis.self_knowledge(
            result("p_ik"), analysis.p_ik(stored("p_ik_two"))
        ),
        "p_ik_alignment": lambda: analysis.p_ik_alignment(stored("p_ik"), stored("activations")),
        "probe_number": lambda: analysis.probe(example, target="logprob", n_resamples=20, **cities),
        "probe_classes": lambda: analysis.probe(
            example, target="topic", layers=[8], n_resamples=20
        ),
        "probe_tokens": lambda: analysis.probe(stored("tokens"), n_resamples=20),
        "leave_out": lambda: analysis.transfer(example, leave_out="topic", layers=[20]),
        "monitor": lambda: analysis.monitor(result("probe"), fpr=0.2),
        "similarity": lambda: analysis.similarity(example, target="label", datasets="cities"),
        "steering": lambda: analysis.effects(stored("steering"), outcome="score"),
    }


@cache
def _members(release):
    with tarfile.open(FIXTURES / f"{release}.tar.xz") as tar:
        return set(tar.getnames())


def each(names, folder=".", releases=RELEASES):
    """Run a test on each release's files (``archived``), for each ``name`` of a store in them."""
    held = [(r, name) for r in releases for name in names if f"{folder}/{name}.zarr" in _members(r)]
    return pytest.mark.parametrize(("archived", "name"), held, indirect=["archived"])


@cache
def old_and_new(archived, name):
    """A release's result, and what the same call gives today."""
    old = stores.open_store(archived / "results" / f"{name}.zarr")
    return old, analyses(archived)[name]().sel(metric=old["metric"].values)


def digests(store):
    """Hash each variable's dimensions and values, and each attribute."""

    def digest(*content):
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]

    return {
        **{name: digest(v.dims, v.to_numpy().tolist()) for name, v in store.variables.items()},
        **{f"attribute {name}": digest(value) for name, value in store.attrs.items()},
    }


def estimator_data():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    return rng.standard_normal((40, 4)) + 2 * y[:, None], np.array(["no", "yes"])[y]


def _write_inputs(home):
    import tiny_models

    for seed, name in enumerate(("one", "two")):
        model = tiny_models.model("llama", seed, max_position_embeddings=512)
        # Weights that bfloat16 can hold compress to half the size.
        model.bfloat16().float().save_pretrained(home / name)
        tiny_models.tokenizer().save_pretrained(home / name)
    table = statements.load("element_symb")
    table = table[table["group"].isin(table["group"].unique()[:20])]
    table[["text", "label", "group"]].to_csv(home / "mine.csv", index=False)
    # Any word of odd length counts, so that a random model is sometimes right.
    words = sorted(word.strip("Ġ") for word in tiny_models.tokenizer().get_vocab())
    accepted = [word for word in words if word.isalpha() and word.isascii() and len(word) % 2]
    questions = [
        {"question": f"What is {n}?", "answer": accepted, "context": f"It is {n}."}
        for n in range(60)
    ]
    pd.DataFrame(questions).to_json(home / "asked.jsonl", orient="records", lines=True)
    (home / "study.toml").write_text(STUDY)


def _write_files(home):
    _write_inputs(home)
    for name, run in model_runs(home).items():
        store = run(home / f"{name}.zarr")
        if name == "activations":
            stores.save_directions(analysis.probe(store), home / "probe.safetensors")
    stores.pack(home / "activations.zarr", home / "pack.zip", float16=True)
    for name, run in analyses(home).items():
        stores.save(run(), home / "results" / f"{name}.zarr")
    fitted = {name: getattr(analysis, name)().fit(*estimator_data()) for name in ESTIMATORS}
    (home / "estimators.pickle").write_bytes(pickle.dumps(fitted))
    with contextlib.suppress(SystemExit):
        main(["run", str(home / "study.toml")])
    # The page and its figures are large, and are written again from the results.
    (home / "study/one/report.html").unlink()
    shutil.rmtree(home / "study/one/figures")
    paths = [*home.rglob("*.zarr"), home / "pack.zip"]
    contents = {p.relative_to(home).as_posix(): digests(stores.open_store(p)) for p in paths}
    contents["probe.safetensors"] = digests(stores.load_directions(home / "probe.safetensors"))
    (home / "digests.json").write_text(json.dumps(contents, sort_keys=True))


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def archive(name):
    audited = analysis.audit(checks=["mass_mean"], worlds=["noise"], trials=4)
    promises = {"names": public_names(), "commands": commands(), "audit": list(audited.columns)}
    with open(FIXTURES / f"{name}.json", "x", encoding="utf-8") as file:
        sections = (
            f'"{part}": '
            + (
                "{\n" + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in entries.items()) + "\n}"
                if isinstance(entries, dict)
                else json.dumps(entries)
            )
            for part, entries in promises.items()
        )
        file.write("{\n" + ",\n".join(sections) + "\n}\n")
    # With relative paths, the stores record nothing of the machine that wrote them.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        _write_files(Path())
        with tarfile.open(FIXTURES / f"{name}.tar.xz", "x:xz") as tar:
            tar.add(".", filter=_anonymous)


if __name__ == "__main__":
    warnings.simplefilter("ignore", stores.ProbestatsWarning)
    archive(version("probestats"))
