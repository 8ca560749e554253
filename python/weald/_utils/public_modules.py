"""The module paths by which pickles name public classes."""

import sys


def assign_public_module(module_name: str) -> None:
    """Make pickles name a module's exported classes by that module, so that sources can move."""
    namespace = vars(sys.modules[module_name])
    for name in namespace["__all__"]:
        if isinstance(value := namespace.get(name), type):
            value.__module__ = module_name
