"""Settings for all tests."""

COMPILING_FILES = {"test_cpp.py", "test_native.py"}


def pytest_collection_modifyitems(items):
    """Start the files that compile first, so that no worker runs one alone at the end."""
    items.sort(key=lambda item: item.path.name not in COMPILING_FILES)
