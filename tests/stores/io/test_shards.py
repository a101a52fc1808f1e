import pytest
import tiny_models as tiny
import xarray as xr

from probestats import activations, statements, stores
from probestats.stores import ProbestatsError, StoreError


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    table = statements.load(["element_symb", "neg_element_symb"])

    def extract(name, rows=table, **options):
        options = {"tokenizer": tiny.tokenizer(), "progress": False, **options}
        return activations.extract(tiny.model("llama"), rows, folder / name, **options)

    return extract, table, [extract(f"{i}", shard=f"{i}/3") for i in (1, 2, 3)], folder


def test_shards_merge_in_any_order_into_the_whole_store(job, tmp_path, cli):
    extract, _, _, folder = job
    stores.pack(folder / "1", tmp_path / "1.zip")
    assert (
        cli("merge", folder / "3", tmp_path / "1.zip", folder / "2", "-o", tmp_path / "m")[0] == 0
    )
    merged, whole = stores.open_store(tmp_path / "m"), extract("whole")
    xr.testing.assert_allclose(merged, whole, atol=1e-4)
    assert merged.attrs == whole.attrs
    assert merged["n_tokens"].dtype == whole["n_tokens"].dtype


def test_merged_shards_can_be_extended(job):
    extract, _, shards, folder = job
    stores.merge(shards, folder / "merged")
    assert extract("merged", statements.load("cities").head(4)).sizes["statement"] == 404


@pytest.mark.parametrize(
    ("choose", "message"),
    [
        (lambda a, b, c: [a, c], "absent: 2/3"),
        (lambda a, b, c: [a, b, b, c], "more than once"),
        (lambda a, b, c: [a, b, c.isel(statement=slice(1, None))], "was cut or relabelled"),
        (lambda a, b, c: [a, b, c.isel(layer=[0])], "layers is"),
        (lambda a, b, c: [a, b, c.assign_attrs(weights_fingerprint="x")], "weights_fingerprint is"),
        (lambda a, b, c: [a, b, c.assign_attrs(shard=None)], "is not a shard"),
    ],
)
def test_shards_that_do_not_belong_together_are_refused(choose, message, job, tmp_path):
    with pytest.raises(StoreError, match=message):
        stores.merge(choose(*job[2]), tmp_path / "merged")
    assert not list(tmp_path.iterdir())


def test_a_shard_of_a_reordered_table_is_refused(job, tmp_path):
    extract, table, (a, b, _), _ = job
    with pytest.raises(StoreError, match="in the same order"):
        stores.merge([a, b, extract("shuffled", table[::-1], shard=(3, 3))], tmp_path / "merged")
    assert not list(tmp_path.iterdir())


def test_a_shard_from_another_tokenizer_is_refused(job, tmp_path):
    extract, _, (a, b, _), _ = job
    without_bos = extract("bos", shard=(3, 3), tokenizer=tiny.tokenizer("$A"))
    with pytest.raises(StoreError, match="differ in the tokenizer"):
        stores.merge([a, b, without_bos], tmp_path / "merged")
    assert not list(tmp_path.iterdir())


def test_a_shard_resumes_as_itself(job):
    extract, _, shards, _ = job
    xr.testing.assert_identical(extract("2", shard=(2, 3)), shards[1])


@pytest.mark.parametrize("shard", ["1/3", None])
def test_a_shard_does_not_resume_as_anything_else(shard, job):
    with pytest.raises(StoreError, match="shard is '2/3"):
        job[0]("2", shard=shard)


@pytest.mark.parametrize(
    ("shard", "message"),
    [
        ("0/3", "from 1 to n"),
        ("4/3", "from 1 to n"),
        ("two", "from 1 to n"),
        ("1/500", "cannot fill"),
    ],
)
def test_an_impossible_shard_is_refused(shard, message, job):
    with pytest.raises(ProbestatsError, match=message):
        job[0]("new", shard=shard)
