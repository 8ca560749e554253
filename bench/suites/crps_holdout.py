"""The crps suite on tables that must play no part in choosing weald's defaults or tuning."""

from bench import data
from bench.suites.crps import make_case

CASES = [make_case(name) for name in data.HOLDOUT_TABLES]
