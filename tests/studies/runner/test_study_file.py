from pathlib import Path

import pytest

from probestats.studies.runner.job import Job
from probestats.studies.runner.study_file import read_study


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed = 3", "seed = ", "not valid TOML"),
        ("seed = 3", "sed = 3", "Did you mean seed?"),
        ("controls = 2", "control = 2", "[intervene.push]: there is no option 'control'"),
        ("samples = 1", 'samples = "one"', "samples must be int"),
        ("samples = 1", "trust_remote_code = true", "only by a flag"),
        ("n_resamples = 0", "full = 1", "[analyze]: full must be bool"),
        ("[elicit.knows]", "[elicit.'../up']", "needs a name of letters"),
        ("[elicit.knows]", "[elicit.push]", "another step has this name"),
        ('models = "one"\nstatements', "statements", "needs the step [extract] for two"),
        ('questions = "asked.jsonl"', "", "needs questions"),
        ("asked.jsonl", "absent.csv", "absent.csv"),
        ("[0.3, 0.4]", "[7, 12]", "two rising shares"),
        ("shots = 2", "layers = [1]", "depth takes the place of layers"),
        ("depth = [0.3, 0.4]", "", "needs depth, layers or layer"),
        ('train = "mine"', 'train = "other"', "'other'"),
        ("shots = 2", 'methods = "magic"', "a method cannot be 'magic'"),
        ("shots = 2", "methods = []", "methods is empty"),
        ("[1.0]", '["strong"]', "[intervene.push]: strengths must be a list of float, not"),
        (
            "layers = [1, 2]",
            'layers = "1"',
            "[extract]: layers must be int or a list of int, not '1'",
        ),
        ("layers = [1, 2]", "likely = { n_text = 5 }", "Did you mean n_texts?"),
        ("seed = 3", "seed = true", "seed must be a whole number from 0"),
        ("seed = 3", "[load]\ndevise = 'cpu'", "[load]: there is no option 'devise'. Did you mean"),
        ("[analyze]", "[[analyze]]", "analyze must be a table, with one pair of brackets"),
        ('models = ["one", "two"]', "", "needs model"),
        ("layers = [1, 2]", 'layers = ["banana"]', "layers must be int or a list of int"),
        ("layers = [1, 2]", 'site = "banana"', "[extract]: site cannot be 'banana'"),
        ("seed = 3", "[load]\nbatch_tokens = '512'", "batch_tokens must be a whole number"),
        ("seed = 3", "[load]\ndtype = 'half'", "dtype cannot be 'half'"),
        ('mode = "p_ik"', 'mode = "pik"', "[elicit.knows]: mode cannot be 'pik'"),
        ("samples = 1", "samples = 1000000000", "the limit is 10,000"),
        ("controls = 2", "controls = 1000000000", "the limit is 10,000"),
        ("n_resamples = 0", "confidence_level = 95", "[analyze]: confidence_level must lie"),
        ("n_resamples = 0", "n_resamples = 1000000000", "the limit is 100,000"),
        ("shots = 2", 'shots = "absent.csv"', "absent.csv"),
        ("samples = 1", 'models = "three"', "would never run"),
        pytest.param("seed = 3", "seed = " + "[" * 5000, "nested too deeply", id="nested"),
        pytest.param("seed = 3", "#" * 200_000, "the limit for a study file", id="large"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(study, cli, old, new, message):
    study.write_text(study.read_text().replace(old, new))
    status, _, errors = cli("run", study)
    assert (status, (study.parent / "study").exists()) == (2, False)
    assert message in errors


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[3] / "studies").glob("*.toml")))
def test_the_shipped_studies_are_valid_for_another_model(path, tmp_path):
    plan = read_study(path, tmp_path, ["meta-llama/Llama-2-13b-hf"])
    jobs = [Job(plan, s, plan.models[0], {}) for s in plan.steps_of(plan.models[0])]
    for job in jobs:
        job.check()
    steps = {"geometry-of-truth": 5, "mostly-know": 3, "false-replies": 1}[path.stem]
    assert [job.path.parent for job in jobs] == [tmp_path / "Llama-2-13b-hf"] * steps


@pytest.mark.parametrize(
    "option",
    [
        "tokens = -1",
        "tokens = [-2, -1]",
        "strengths = [1, 2]",
        "controls = { mass_mean = 19 }",
        "device_map = 0",
        'shots = "sp_en_trans"',
        'pair = [["cities", "neg_cities"]]',
        "methods = []",
    ],
)
def test_each_form_that_a_function_reads_is_accepted(option, tmp_path):
    step = '[intervene.a]\nstatements = ["cities", "neg_cities"]'
    (tmp_path / "s.toml").write_text(f'model = "m"\n{step}\n{option}')
    plan = read_study(tmp_path / "s.toml", None, None)
    Job(plan, plan.steps[0], "m", {}).check()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_windows_tools_save_it(encoding, tmp_path):
    text = 'model = "modèle"\r\n[extract]\r\nstatements = "cities"\r\n'
    (tmp_path / "s.toml").write_bytes(text.encode(encoding))
    assert read_study(tmp_path / "s.toml", None, None).models == ["modèle"]


def test_the_output_folder_hides_no_model_of_its_name(tmp_path):
    (tmp_path / "gpt2.toml").write_text('model = "gpt2"\n[extract]\nstatements = "cities"')
    assert read_study(tmp_path / "gpt2.toml", None, None).output == tmp_path / "gpt2-study"


def test_a_study_named_after_its_statements_runs_twice(study, cli, monkeypatch):
    monkeypatch.chdir(study.parent)
    steps = '[extract]\nstatements = "cities"\nmax_statements = 8'
    Path("cities.toml").write_text(f'model = "one"\n{steps}')
    assert "running" in cli("run", "cities.toml", "--no-analyze")[2]
    assert "statements: done" in cli("run", "cities.toml", "--no-analyze")[2]


def test_a_study_keeps_an_output_folder_that_it_already_has(tmp_path):
    (tmp_path / "gpt2").mkdir()
    (tmp_path / "gpt2.toml").write_text('model = "gpt2"\n[extract]\nstatements = "cities"')
    plan = read_study(tmp_path / "gpt2.toml", None, None)
    assert (plan.output, plan.local("gpt2")) == (tmp_path / "gpt2", "gpt2")
