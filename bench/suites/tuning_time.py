"""A whole tuning, with its final fit, against one default fit of grf's quantile forest.

weald fits all responses, and ends with the 500 trees of the crps suite or its default 2,000. grf
grows 2,000 trees for the first response alone. Only that response is scored.
"""

from dataclasses import replace

from bench import data
from bench.implementations import define_grf
from bench.metrics import score_first_crps
from bench.suites import crps

TUNED = replace(crps.WEALD, wrapper="weald.TunedForest")

IMPLEMENTATIONS = [
    replace(TUNED, name="weald tuned, 500 trees", params={"n_estimators": 500}),
    replace(TUNED, name="weald tuned"),
    define_grf("quantile_forest", "X, as.matrix(y)[, 1]", "quantiles = levels"),
]

CASES = [
    replace(case, tree_count=2000, metric=score_first_crps, implementations=IMPLEMENTATIONS)
    for case in map(crps.make_case, data.FILES)
]
