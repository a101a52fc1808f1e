import json
import shutil
import tarfile

import pytest
from release import FIXTURES, RELEASES


@pytest.fixture(scope="session", params=RELEASES)
def promised(request):
    return json.loads((FIXTURES / f"{request.param}.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    for release in RELEASES:
        with tarfile.open(FIXTURES / f"{release}.tar.xz") as tar:
            tar.extractall(folder / release, filter="data")
    return folder


@pytest.fixture(params=RELEASES)
def archived(request, unpacked):
    """The files that a release wrote, in a folder of its name. Tests only read them."""
    return unpacked / request.param


@pytest.fixture
def copied(archived, tmp_path, monkeypatch):
    """A copy of those files to write to, as the working directory."""
    monkeypatch.chdir(shutil.copytree(archived, tmp_path / "copy"))
    return tmp_path / "copy"
