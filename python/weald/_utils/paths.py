"""The installed directories for C and C++ programs."""

from pathlib import Path

from weald import _core

# An editable install leaves the Python sources in the checkout, and puts these beside `_core`.
_INSTALL_DIRECTORY = Path(_core.__file__).parent


def get_include() -> str:
    """Return the directory that holds ``weald/weald.hpp`` and ``weald/weald.h``.

    Returns
    -------
    str
        A path for the compiler's ``-I``.
    """
    return str(_INSTALL_DIRECTORY / "include")


def get_cmake_dir() -> str:
    """Return the directory of the CMake package, which has ``weald::weald`` and ``weald::c``.

    Returns
    -------
    str
        A value for ``weald_DIR``, with which ``find_package(weald)`` succeeds.
    """
    return str(_INSTALL_DIRECTORY / "lib" / "cmake" / "weald")
