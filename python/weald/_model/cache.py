"""Values that are derived once from an immutable object, and freed with it."""

from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakKeyDictionary

_CACHES: WeakKeyDictionary[object, dict[Hashable, Any]] = WeakKeyDictionary()


def get_cached[T](owner: object, key: Hashable, compute: Callable[[], T]) -> T:
    """Return the first result of `compute` for an owner and a key.

    Neither the key nor the result may refer to the owner, which would then never be freed.
    """
    cache = _CACHES.setdefault(owner, {})
    if key not in cache:
        cache.setdefault(key, compute())
    return cache[key]
