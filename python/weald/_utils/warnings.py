"""Warnings that are attributed to the caller's line, at any call depth within the package."""

import os
import warnings
from pathlib import Path

_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the nearest caller outside weald."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE_PREFIX,))
