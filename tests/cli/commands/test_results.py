import pytest
from any_results import STEERING, made

from probestats import report, stores


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("results") / "effects.zarr"
    stores.save(made(STEERING, ["mean", "shift"]), path)
    return path


def test_labels_are_selected_as_text(cli, saved):
    _, printed, _ = cli("table", saved, "--metric", "shift", "--select", "strength=0.5,-1")
    assert printed == report.table(stores.open_store(saved), metric="shift", strength=[0.5, -1])


def test_a_file_named_md_gets_markdown(cli, saved, tmp_path):
    cli("table", saved, "-o", tmp_path / "t.md")
    assert (tmp_path / "t.md").read_text().startswith("| direction | strength |")


@pytest.mark.parametrize(("name", "start"), [("f.pdf", b"%PDF"), ("f.png", b"\x89PNG")])
def test_a_forest_is_written_as_its_name_says(cli, saved, tmp_path, name, start):
    assert cli("plot-forest", saved, "-o", tmp_path / name)[0] == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_figure_is_not_replaced_unasked(cli, saved, tmp_path):
    (tmp_path / "f.svg").write_text("mine")
    assert "already exists" in cli("plot-forest", saved, "-o", tmp_path / "f.svg")[2]
    assert (tmp_path / "f.svg").read_text() == "mine"


def test_a_store_of_activations_is_refused(cli, path):
    assert "is not a result. Save one with -o" in cli("table", path)[2]
