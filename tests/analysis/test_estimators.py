import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from probestats import analysis, stores


@parametrize_with_checks(
    [
        analysis.MassMeanProbe(),
        analysis.LDAProbe(),
        analysis.LogisticProbe(),
        analysis.CCSProbe(2),
        analysis.TTPDProbe(),
    ]
)
@pytest.mark.filterwarnings("ignore:CCS collapsed")
def test_probes_pass_scikit_learns_checks(estimator, check):
    check(estimator)


def test_loading_a_probe_of_centred_data_says_that_it_needs_centring(topics):
    centred = analysis.probe(topics, center="dataset", layers=0, n_resamples=0, baselines=False)
    with pytest.warns(stores.ProbestatsWarning, match="Subtract each data set's mean"):
        analysis.LinearProbe.load(centred)
