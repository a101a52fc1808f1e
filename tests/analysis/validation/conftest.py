from dataclasses import replace
from functools import partial

import pytest

from probestats.analysis.validation.checks import transfer
from probestats.analysis.validation.checks.catalogue import CHECKS


@pytest.fixture
def without_transfers_nulls(monkeypatch):
    """For a fault in the intervals: the nulls are most of the check's work."""
    run = partial(transfer.check_intervals, method="mass_mean")
    monkeypatch.setitem(CHECKS, "transfer", replace(CHECKS["transfer"], run=run))
