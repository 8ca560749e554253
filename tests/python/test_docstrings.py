"""The examples in the docstrings of the public API give the results that they show."""

import doctest
import inspect

import numpy as np
import pytest

import weald

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODULES = weald, weald.dask, weald.datasets, weald.export, weald.halfsample, weald.plots


def find_examples():
    """Return the docstrings that have examples, by the first name under which each is found."""
    names = {}
    for module in MODULES:
        for name in module.__all__:
            value = getattr(module, name)
            members = inspect.getmembers_static(value) if isinstance(value, type) else []
            for member_name, member in [("", value), *members]:
                is_own = (getattr(member, "__module__", None) or "").startswith("weald")
                if is_own and ">>>" in (member.__doc__ or ""):
                    names.setdefault(member.__doc__, f"{name}.{member_name}".rstrip("."))
    return {name: docstring for docstring, name in names.items()}


EXAMPLES = find_examples()


def test_examples_are_found():
    assert {"DistributionalForest", "confidence_interval", "mmd_importance"} <= EXAMPLES.keys()


@pytest.mark.parametrize("name", EXAMPLES)
def test_docstring_example(name):
    test = doctest.DocTestParser().get_doctest(
        EXAMPLES[name], {"np": np, "weald": weald}, name, None, 0
    )
    assert doctest.DocTestRunner().run(test).failed == 0
