import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

from probestats import stores
from probestats.stores import StoreError
from probestats.stores.backends import zipped


def test_a_folder_zipped_by_another_tool_opens(small_store, tmp_path):
    stores.save(small_store, tmp_path / "s.zarr")
    zipped = shutil.make_archive(tmp_path / "z", "zip", tmp_path, "s.zarr")
    xr.testing.assert_identical(stores.open_store(zipped), small_store)


@pytest.mark.parametrize(
    ("member", "method", "message"),
    [
        *(
            (name, zipfile.ZIP_STORED, "lead out")
            for name in ("../x", "a/../../x", "/x", "C:x", "..\\x")
        ),
        ("x", zipfile.ZIP_BZIP2, "another method"),
    ],
)
def test_a_zip_with_a_hostile_member_is_refused(member, method, message, saved, tmp_path):
    stores.pack(saved, tmp_path / "s.zip")
    with zipfile.ZipFile(tmp_path / "s.zip", "a") as archive:
        archive.writestr(zipfile.ZipInfo(member), b"x", method)
    with pytest.raises(StoreError, match=message):
        stores.open_store(tmp_path / "s.zip")


def test_a_zip_cannot_hold_two_versions_of_a_member(packed):
    with zipfile.ZipFile(packed, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("label/c/0", b"x")
    with pytest.raises(StoreError, match="stand twice"):
        stores.open_store(packed)


def test_a_zip_cannot_hold_two_stores(small_store, tmp_path):
    for name in "ab":
        stores.save(small_store, tmp_path / "both" / name)
    with pytest.raises(StoreError, match="more than one store"):
        stores.open_store(shutil.make_archive(tmp_path / "both", "zip", tmp_path / "both"))


def test_a_chunk_that_inflates_beyond_its_shape_is_refused(saved, tmp_path):
    (saved / "label/c/0").write_bytes(bytes(10**6))
    with pytest.raises(StoreError, match="larger than its shape allows"):
        stores.open_store(shutil.make_archive(tmp_path / "bomb", "zip", saved))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize(
    "content", [bytes(10**6), np.random.default_rng(0).bytes(10**6)], ids=["zeros", "noise"]
)
def test_a_member_is_read_no_further_than_the_limit(content, method, tmp_path):
    with zipfile.ZipFile(tmp_path / "z.zip", "w", method) as archive:
        archive.writestr("x", content)
    source = zipped.Zip(zipped.LocalFile(tmp_path / "z.zip"))
    assert source.read("x", 300_000) == content[:300_001]


def test_a_directory_beyond_the_limit_is_not_read(packed, monkeypatch):
    monkeypatch.setattr(zipped, "_MAX_DIRECTORY_BYTES", 100)
    with pytest.raises(StoreError, match="declares a directory of"):
        stores.open_store(packed)


@pytest.mark.parametrize("offset", [0, 30, 60], ids=["signature", "name", "content"])
@pytest.mark.parametrize("member", ["label/c/0", "zarr.json"])
def test_a_damaged_member_is_named(member, offset, packed):
    content = bytearray(packed.read_bytes())
    with zipfile.ZipFile(packed) as archive:
        content[archive.getinfo(member).header_offset + offset] ^= 1
    packed.write_bytes(content)
    with pytest.raises(StoreError, match=f"'{member}' is damaged in the zip"):
        stores.open_store(packed)


def test_threads_that_share_a_zip_each_get_their_own_member(tmp_path):
    members = {str(n): np.random.default_rng(n).bytes(50_000) for n in range(200)}
    with zipfile.ZipFile(tmp_path / "z.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    source = zipped.Zip(zipped.LocalFile(tmp_path / "z.zip"))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda name: source.read(name, 10**5), members)) == [*members.values()]


def test_a_zip_with_backslashes_opens(saved, small_store, tmp_path):
    with zipfile.ZipFile(tmp_path / "windows.zip", "w") as archive:
        for file in (file for file in saved.rglob("*") if file.is_file()):
            archive.writestr("\\".join(file.relative_to(saved.parent).parts), file.read_bytes())
    opened = stores.open_store(tmp_path / "windows.zip")
    np.testing.assert_array_equal(opened["activations"], small_store["activations"])
