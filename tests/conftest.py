import os

# Two test processes share two cores, and no test may reach for a model hub.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["MPLBACKEND"] = "Agg"
# The optional kernel is tested on any machine that has it, and no measurement is made or saved.
os.environ["PROBESTATS_KERNEL"] = "onednn"

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from probestats import analysis, stores
from probestats.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture
def small_store():
    """300 rows, so that there is a whole chunk and a partial one."""
    rows = np.arange(300)
    table = pd.DataFrame(
        {"text": [f"row {i}" for i in rows], "label": rows % 2, "group": rows // 2}
    )
    x = np.random.default_rng(0).standard_normal((300, 2, 6))
    return stores.from_arrays(x, table, layers=[3, 7])


@pytest.fixture(scope="session")
def topics():
    """Three topics with their negations, a shared direction, and the columns of extraction."""
    world = analysis.World(160, 24, "power", groups="pairs", signal=0.9, agreement=0.7)
    store = analysis.simulate(world, design="shared", n_layers=3).drop_vars("planted")
    rng, n = np.random.default_rng(1), store.sizes["statement"]
    return store.assign_coords(
        logprob=("statement", rng.normal(-30, 4, n)), n_tokens=("statement", rng.integers(5, 12, n))
    )


@pytest.fixture
def cli(capsys):
    """Run the command line in this process; return its exit status, output and errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return stop.value.code or 0, out, err

    return run
