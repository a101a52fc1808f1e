import pytest
import xarray as xr
from claims import X, Y, answers, cells, planted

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
    for result in results:
        weak = {name: xr.ones_like(v) for name, v in result.items() if name.endswith("_adjusted")}
        assert _claims(result), result.attrs["analysis"]
        assert not _claims(result.assign(weak)), result.attrs["analysis"]


def _claims(result):
    """The verdicts of single rows that rest on a test. A baseline's rest on intervals."""
    tested = [one for one in answers(result) if "predictor" not in one.rows[0].labels]
    words = [word for one in tested for word in cells(one, "verdict")]
    return [word for word in words if word != "undecided" and "not shown to fall" not in word]
