"""Resuming, refusals, and the whole causal path on a hand-built model."""

import numpy as np
import planted_model as planted
import pytest
import tiny_models as tiny
import xarray as xr

from probestats import analysis, report, stores
from probestats.activations.interventions.session import Session
from probestats.stores import ProbestatsError, StoreError


@pytest.fixture
def interrupted(prepare, monkeypatch):
    """Stop a run at its fourth condition. Return a way to intervene, and a count of edits."""
    *_, intervene = prepare()
    calls, run = [], Session.run

    def counted(session, edits):
        calls.append(1)
        # The self-check makes the first two.
        if len(calls) == 2 + 4:
            raise KeyboardInterrupt
        return run(session, edits)

    monkeypatch.setattr(Session, "run", counted)
    with pytest.raises(KeyboardInterrupt):
        intervene(controls=6)
    return intervene, calls


def test_an_interrupted_run_is_not_analysed(interrupted, tmp_path):
    with pytest.raises(StoreError, match="unfinished"):
        analysis.effects(tmp_path / "o.zarr")


def test_an_interrupted_run_resumes_where_it_stopped(interrupted):
    intervene, calls = interrupted
    resumed = intervene(controls=6)
    assert len(calls) == (2 + 4) + (2 + 5)  # Of 8 conditions, 3 were finished.
    xr.testing.assert_identical(resumed, intervene("whole.zarr", controls=6))


def test_a_run_with_another_template_is_refused(prepare):
    *_, intervene = prepare()
    intervene()
    with pytest.raises(StoreError, match=r"another run .*template"):
        intervene(template="{statement} So: {answer}")


def test_a_run_with_another_head_is_refused(prepare):
    model, *_, intervene = prepare()
    intervene()
    model.lm_head.weight.data.neg_()
    with pytest.raises(StoreError, match="another run"):
        intervene()


def test_a_store_of_activations_is_never_overwritten(prepare):
    _, store, _, intervene = prepare()
    with pytest.raises(StoreError, match="never overwritten with 'outcomes'"):
        intervene("s.zarr", overwrite=True)
    assert np.isfinite(store["activations"]).all()


def test_a_run_that_fails_at_once_leaves_what_it_would_overwrite(prepare, tmp_path):
    *_, intervene = prepare()
    done = intervene(strengths=2.0, tokens=-1)
    with pytest.raises(ProbestatsError, match="batch_tokens"):
        intervene(overwrite=True, batch_tokens=0)
    xr.testing.assert_identical(stores.open_store(tmp_path / "o.zarr"), done)


def test_mistakes_name_their_cause(prepare):
    _, store, probe, intervene = prepare()
    for options, message in (
        ({"model": tiny.model("llama", seed=1)}, "weights_fingerprint"),
        ({"directions": probe.assign_attrs(n_blocks=9)}, "n_blocks 9"),
        ({"store": store.assign_attrs(site="mlp")}, "residual"),
        ({"store": None}, "--store"),
        ({"layers": [2]}, "all have: 1"),
        ({"tokens": [-40]}, "offsets from"),
        ({"answers": ["Yes", "Yes"]}, "two words"),
        ({"template": "{answer}: {statement}"}, "must come last"),
        ({"shots": 9}, "too few groups"),
        ({"model": tiny.model("bert")}, "cannot answer"),
    ):
        with pytest.raises(ProbestatsError, match=message):
            intervene(**options)


@pytest.mark.parametrize("feature", [planted.TRUTH, planted.BYSTANDER])
def test_both_planted_features_classify(feature, hand_built):
    store, *_ = hand_built
    probe = analysis.probe(store.isel(feature=[feature]), layers=2, n_resamples=0, baselines=False)
    assert probe["estimate"].sel(metric="auroc") > 0.95


def test_effects_tell_a_causal_direction_from_one_that_only_classifies(hand_built):
    _, outcomes, *_ = hand_built
    effects = analysis.effects(outcomes).sel(strength=1)
    causal, bystander = effects.sel(direction="causal"), effects.sel(direction="bystander")
    assert causal["estimate"].sel(metric="nie").values == pytest.approx(1, abs=0.05)
    assert causal["pvalue_adjusted"].sel(metric="specificity", goal="both") == pytest.approx(0.02)
    assert bystander["estimate"].sel(metric="nie").values == pytest.approx(0, abs=0.01)
    assert bystander["pvalue"].sel(metric="specificity", goal="both") > 0.05
    assert (causal["ci_low"].sel(metric="shift_minus_bystander") > 1).all()


@pytest.fixture(scope="module")
def transfer_and_few_shot(hand_built):
    store, outcomes, *_ = hand_built
    store = store.assign_coords(dataset=store["dataset"].str.replace("train", "test"))
    return analysis.transfer(store, layers=2), analysis.few_shot(outcomes)


def test_the_report_shows_effects_and_patches(hand_built, transfer_and_few_shot, tmp_path):
    _, outcomes, patches, *_ = hand_built
    results = [analysis.effects(outcomes), analysis.effects(patches), *transfer_and_few_shot]
    page = report.write(results, tmp_path / "r.html")
    assert page.read_text(encoding="utf-8").count("<figure>") == 3


def test_the_transfer_matrix_shows_the_few_shot_row(transfer_and_few_shot):
    transfer, own = transfer_and_few_shot
    ax = report.plot_transfer(transfer, few_shot=own)
    assert ax.images[0].get_array()[-1, 0] == own["estimate"].sel(metric="accuracy").item()
    assert ax.get_yticklabels()[-1].get_text() == "the model, few-shot"


def test_the_commands_run_from_files(cli, tmp_path):
    model = tmp_path / "model"
    planted.model().save_pretrained(model)
    planted.tokenizer().save_pretrained(model)
    for name, names in (("train", planted.NAMES[:50]), ("test", planted.NAMES[50:])):
        planted.table(names, name).to_csv(tmp_path / f"{name}.csv", index=False)
    store, outcomes, patches, probe = (
        tmp_path / name for name in ("s", "o", "p", "mm.safetensors")
    )
    asked = (model, tmp_path / "test.csv", "--shots", 0, "--template", planted.TEMPLATE)
    for command in (
        ("extract", model, tmp_path / "train.csv", "-o", store),
        ("probe", store, "--layers", 2, "--directions", probe),
        (
            "intervene",
            *asked,
            "-o",
            outcomes,
            "--direction",
            probe,
            "--store",
            store,
            "--tokens=-1",
            "--controls",
            19,
        ),
        ("effects", outcomes, "--report", tmp_path / "e.html"),
        ("patch", *asked, "-o", patches),
        (
            "analyze",
            store,
            "-o",
            tmp_path / "all",
            "--layers",
            2,
            "--outcomes",
            outcomes,
            "--outcomes",
            patches,
        ),
    ):
        status, _, err = cli(*command)
        assert status == 0, err
        assert command[0] != "patch" or "Suggested layers: 1-2." in err
    effects = stores.open_store(tmp_path / "all/results/effects_1_o.zarr")
    assert effects["ci_low"].sel(metric="nie", direction="mm", strength=1).min() > 0.8
