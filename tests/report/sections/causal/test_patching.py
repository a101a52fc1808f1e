import re

import numpy as np
import pytest
import xarray as xr
from claims import told

from probestats import analysis

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")


def test_a_patch_counts_only_the_states_that_move_the_answer():
    rng, pairs = np.random.default_rng(0), np.arange(30).astype(str)
    moves = np.array([[0, 0], [1, 0], [0, -2]]) + rng.normal(0, 0.1, (30, 3, 2))
    patches = xr.Dataset(
        {
            "true_run": ("pair", rng.normal(2, 0.3, 30)),
            "false_run": ("pair", np.full(30, -2.0)),
            "patched": (("pair", "layer", "token"), moves - 2),
        },
        {"layer": [0, 1, 2], "token": ["end -1", "+1"]}
        | {"text": ("pair", pairs), "group": ("pair", pairs), "dataset": ("pair", ["d"] * 30)},
    )
    assert re.search("1 of 6 states.*layer 1, token 'end -1'", told(analysis.effects(patches)))
    backwards = told(analysis.effects(patches.sel(layer=[0, 2])))
    assert "is not shown to move the answer towards true" in backwards
    assert "For 1 of 4 states it moves towards false." in backwards
