import functools
import os
import shutil

import pytest
import tiny_models
import transformers

from probestats import activations, analysis, statements, stores, studies
from probestats.statements.readers.subsets import first_groups
from probestats.studies.runner import job
from probestats.studies.runner.reports import compare_models
from probestats.studies.runner.study_file import read_study
from probestats.studies.suite.report_folder import write_folder

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")


@pytest.fixture(scope="module")
def resumed(inputs, tmp_path_factory):
    """A study that was interrupted in its third step and run again, and what that run returned."""
    home = shutil.copytree(inputs, tmp_path_factory.mktemp("resumed") / "home")

    @functools.wraps(activations.elicit)
    def interrupted(model, *_, **__):
        os.fspath(model)  # Here the check of the study file ends.
        raise stores.ProbestatsError("interrupted")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(activations, "elicit", interrupted)
        with pytest.raises(stores.ProbestatsError, match="interrupted"):
            studies.run(home / "study.toml", analyze=False)
    return home, studies.run(str(home / "study.toml"), analyze=False)


@pytest.fixture(scope="module")
def reported(resumed, tmp_path_factory):
    """That study, analysed on a laptop that has no torch, models or data files."""
    home, laptop = resumed[0], tmp_path_factory.mktemp("laptop")
    shutil.copytree(home / "study", laptop / "study")
    shutil.copy(home / "study.toml", laptop)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "find_spec", lambda name: None)
        return laptop, studies.run(laptop / "study.toml")


@pytest.fixture
def laptop(reported, monkeypatch):
    monkeypatch.setattr(job, "find_spec", lambda name: None)
    return reported[0]


def test_a_dry_run_prints_what_is_to_do_and_writes_nothing(study, cli):
    status, table, _ = cli("run", study, "--dry-run")
    assert (status, table.count("to do")) == (0, 4)
    assert not (study.parent / "study").exists()


def test_a_dry_run_estimates_the_steps_of_the_model_that_is_named(study):
    steps = studies.run(study, model="two", dry_run=True).steps
    assert steps[["model", "step", "state"]].values.tolist() == [["two", "knows", "to do"]]
    assert (steps[["seconds", "bytes"]] > 0).all(axis=None)


def test_an_interrupted_study_runs_only_what_is_left(resumed):
    assert resumed[1].steps["state"].tolist() == ["done", "done", "ran", "ran"]


def test_without_analysis_no_report_is_written(resumed):
    home, done = resumed
    assert (done.reports, list(home.rglob("*.html"))) == ([], [])


def test_a_step_is_given_its_options(resumed):
    extracted = stores.open_store(resumed[1].steps["store"][0])
    assert extracted["layer"].values.tolist() == [1, 2]


def test_an_intervention_tests_the_directions_of_its_training_data(resumed):
    assert "mass_mean" in stores.open_store(resumed[0] / "study/one/push.zarr")["direction"]


def test_a_copied_study_is_done_without_torch(reported):
    assert set(reported[1].steps["state"]) == {"done"}


def test_each_model_and_their_comparison_get_a_report(reported):
    laptop, done = reported
    pages = [laptop / "study" / name / "report.html" for name in ("one", "two", "comparison")]
    assert done.reports == [page for page in pages if page.exists()] == pages


def test_every_kind_of_step_is_analysed(laptop):
    saved = {path.stem for path in laptop.glob("study/*/results/*.zarr")}
    assert {"effects_push", "disagreement_push_mine", "p_ik_knows", "two_one_p_ik_knows"} <= saved


def test_a_current_report_is_printed_and_not_written_again(laptop, cli):
    page = laptop / "study/one/report.html"
    written = page.stat().st_mtime_ns
    status, out, errors = cli("run", laptop / "study.toml", "--model", "one")
    assert (status, out, errors.count(": done.")) == (0, f"{page}\n", 3)
    assert page.stat().st_mtime_ns == written


def test_without_progress_nothing_is_printed(study, capsys):
    studies.run(study, model="two", analyze=False, progress=False)
    printed = capsys.readouterr()
    assert (printed.out, "knows" in printed.err, "/40" in printed.err) == ("", False, False)


def test_a_step_with_other_options_is_not_done(laptop, tmp_path):
    edited = tmp_path / "study.toml"
    edited.write_text((laptop / "study.toml").read_text().replace("controls = 2", "controls = 3"))
    with pytest.raises(stores.ProbestatsError, match=r"push\.zarr is .* made with other options"):
        studies.run(edited, output=laptop / "study")


def test_an_edited_file_is_not_taken_for_done_and_its_store_is_kept(resumed, study):
    out = shutil.copytree(resumed[0] / "study", study.parent / "study")
    mine = study.parent / "mine.csv"
    mine.write_text(mine.read_text().replace("symbol", "sign"))
    with pytest.raises(stores.ProbestatsError, match="already has a data set 'mine'"):
        studies.run(study)
    assert "symbol" in stores.open_store(out / "one" / "statements.zarr")["text"].values[0]


def test_a_subset_keeps_twins_together_whatever_else_is_loaded():
    few = first_groups(statements.load(["cities", "neg_cities"]), 40, 0)
    groups = few.groupby("dataset")["group"].agg(set)
    assert (len(few), groups["cities"]) == (80, groups["neg_cities"])
    more = first_groups(statements.load(["element_symb", "cities"]), {"cities": 40}, 0)
    assert (len(more), set(more.query("dataset == 'cities'")["group"])) == (240, groups["cities"])


def states(study):
    return dict(studies.run(study, model="one", dry_run=True).steps[["step", "state"]].values)


@pytest.fixture
def finished(resumed, tmp_path):
    """A copy of the finished study, in which every file has another time of change."""
    return shutil.copytree(resumed[0], tmp_path / "copy", copy_function=shutil.copy) / "study.toml"


def test_a_copied_model_and_a_new_readme_leave_every_step_done(finished):
    (finished.parent / "one/README.md").write_text("Notes")
    assert set(states(finished).values()) == {"done"}


def test_changed_weights_are_refused_or_with_overwrite_redo_every_step(finished):
    tiny_models.save(finished.parent / "one", seed=5)
    with pytest.raises(stores.StoreError, match="weights_fingerprint"):
        studies.run(finished, model="one", analyze=False)
    again = studies.run(finished, model="one", analyze=False, overwrite=True)
    assert set(again.steps["state"]) == {"ran"}


def test_stores_of_two_models_never_share_a_report(finished):
    folder = finished.parent / "study"
    shutil.rmtree(folder / "one/knows.zarr")
    shutil.copytree(folder / "two/knows.zarr", folder / "one/knows.zarr")
    with pytest.raises(stores.ProbestatsError, match="not from one model"):
        studies.run(finished, model="one")


def test_a_step_is_to_do_again_after_its_shots_changed(finished):
    shots = finished.with_name("shots.csv")
    shots.write_text("text,label\nIron,1\nTin,0\n")
    finished.write_text(finished.read_text().replace("shots = 2", 'shots = "shots.csv"'))
    studies.run(finished, model="one", analyze=False, overwrite=True)
    shots.write_text("text,label\nIron,0\nTin,1\n")
    assert states(finished) == {"statements": "done", "push": "to do", "knows": "done"}


def test_a_direction_from_likely_is_trained_again_after_likely_changed(finished, monkeypatch):
    def likely(model, *, n_texts: int = 1, max_tokens: int = 1):
        return statements.load("sp_en_trans").head(n_texts)[["text", "label"]]

    monkeypatch.setattr(activations, "likely", likely)
    text = finished.read_text().replace('train = "mine"', 'train = "likely"')
    finished.write_text(text.replace("[extract]", "[extract]\nlikely = { n_texts = 40 }"))
    studies.run(finished, model="one", analyze=False, overwrite=True)
    finished.write_text(finished.read_text().replace("n_texts = 40", "n_texts = 50"))
    assert states(finished)["push"] == "to do"


def test_an_adapters_step_is_to_do_again_after_its_base_model_changed(study):
    base = transformers.AutoModelForCausalLM.from_pretrained(study.parent / "one")
    tiny_models.with_lora(base).save_pretrained(study.parent / "lora")
    study.write_text('model = "lora"\n[extract]\nstatements = "mine.csv"')
    studies.run(study, analyze=False)
    tiny_models.save(study.parent / "one", seed=5)
    assert studies.run(study, dry_run=True).steps["state"].tolist() == ["to do"]


@pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")
def test_the_models_probes_of_a_number_are_compared(tmp_path, topics):
    (tmp_path / "s.toml").write_text('models = ["a", "b"]\n[extract]\nstatements = "cities"')
    study = read_study(tmp_path / "s.toml", None, None)
    for name, layers in (("a", [0, 1]), ("b", [1, 2])):
        probe = analysis.probe(topics, target="logprob", layers=layers, n_resamples=0)
        write_folder({"probe ridge all": probe}, study.folder(name), [], False)
    assert (compare_models(study).parent / "results/b_a_probe_ridge_all.zarr").exists()
