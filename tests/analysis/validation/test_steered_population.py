"""A steering store as the audit's population."""

import pytest
from steered import judged, steering_store

from probestats import analysis
from probestats.analysis.kernels.inference.estimate import Estimate
from probestats.analysis.kernels.inference.means import Shift


@pytest.fixture(scope="module")
def store():
    return steering_store(judged({"kind": 0.08}, n=80, controls=20))


def verdicts(store):
    cells = analysis.audit(store=store, sizes=[20], trials=60, workers=1)
    return cells.set_index("quantity")["verdict"]


def test_a_store_serves_every_interval_and_test(store):
    cells = verdicts(store)
    assert {"shift", "slope", "difference", "token_logprob", "test of specificity"} < {*cells.index}
    assert (cells == "passed").all(), cells


def test_an_interval_that_is_too_narrow_fails(store, monkeypatch):
    def narrow(self, level):
        return Estimate(self.value, self.value - self.error, self.value + self.error)

    monkeypatch.setattr(Shift, "estimate", narrow)
    assert verdicts(store)["shift"] == "covers too seldom"
