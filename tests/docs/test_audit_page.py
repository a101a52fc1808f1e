"""docs/audit.md says what its data file holds."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

from probestats.analysis.validation.checks.catalogue import CHECKS
from probestats.analysis.validation.worlds import WORLDS

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "audit.py"))


@pytest.fixture(scope="module")
def cells():
    return pd.read_csv(SCRIPT["CELLS"])


@pytest.fixture(scope="module")
def page():
    return SCRIPT["PAGE"].read_text(encoding="utf-8")


def test_the_tables_are_those_of_the_data_file(page, cells):
    assert SCRIPT["with_summaries"](page, cells) == page


def test_the_data_file_has_every_check_in_each_of_its_worlds(cells):
    expected = {(name, world) for name, check in CHECKS.items() for world in check.worlds}
    assert expected <= set(zip(cells["check"], cells["world"], strict=True))


@pytest.mark.parametrize("model", SCRIPT["MODELS"])
def test_each_model_has_every_check_that_a_store_serves_at_two_layers_and_three_sizes(model, cells):
    own = cells[cells["suite"] == model]
    assert set(own["check"]) == {name for name, check in CHECKS.items() if check.serves}
    assert own.groupby("n_groups")["world"].nunique().to_dict() == {12: 2, 40: 2, 100: 2}


def test_a_suite_that_is_run_again_replaces_only_itself(cells):
    first = SCRIPT["SUITES"][0]
    others = cells[cells["suite"] != first]
    joined = SCRIPT["with_suite"](cells, first, cells.tail(2).drop(columns="suite"))
    assert list(joined["suite"][:2]) == [first, first]
    assert joined[2:].reset_index(drop=True).equals(others.reset_index(drop=True))


def test_the_page_describes_every_check_and_world(page):
    assert [name for name in CHECKS if f"`{name}`" not in page] == []
    for name, world in WORLDS.items():
        values = (
            value if isinstance(value, str) else f"{value:g}" for value in vars(world).values()
        )
        assert f"| {name} | {' | '.join(values)} |" in page
