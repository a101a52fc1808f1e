import re

import pytest
import xarray as xr
from claims import X, Y, planted, told

from probestats import analysis

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")


def test_no_claim_rests_on_an_unadjusted_test():
    store = planted({"a": [X, X], "neg_a": [-X, Y], "b": [X, X]}, n=800)
    store = store.assign_coords(size=("statement", store["activations"].values[:, 0, 2]))
    good, bad = (analysis.probe(store, datasets="a", layers=k, n_resamples=0) for k in (0, 1))
    results = [
        good,
        analysis.transfer(store),
        analysis.alignment(store),
        analysis.cosine(store, datasets="a", against="size"),
        analysis.compare(good, bad.assign(score=-bad["score"]), layers=[(0, 1)]),
        analysis.erase(store.assign_coords(copy=store["label"] * 2.0), concept="copy", layers=0),
    ]
    claim = r"better than chance[.]? Its|carries over|wrong way|ly aligned|are ortho|is (posi|nega)"
    for result in results:
        assert re.search(claim, told(result)), told(result)
        weak = {name: xr.ones_like(v) for name, v in result.items() if name.endswith("_adjusted")}
        text = told(result.assign(weak))
        assert "not shown" in text or "in none of" in text
        assert not re.search(claim, text.replace("to read the label better", "")), text
