"""scikit-learn's own estimator checks."""

import pytest
from forests import CLASSIFIERS, REGRESSORS
from sklearn.utils.estimator_checks import parametrize_with_checks

import weald

# Some checks supply too few rows for the out-of-bag loss of a TunedForest.
NAMES = sorted({*CLASSIFIERS, *REGRESSORS} - {"TunedForest"})


def get_expected_failures(forest):
    """Return the checks that scikit-learn's own forests also fail if they sample rows."""
    if forest.max_samples is None and not forest.bootstrap:
        return {}
    reason = "a sample of weighted rows is not a sample of repeated rows"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [getattr(weald, name)(20) for name in NAMES],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_passes_check(estimator, check):
    check(estimator)
