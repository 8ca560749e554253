"""The location of a centred model, and draws of its error.

Each of its chains learns from other rows and makes other random choices, so their spread is
proportional to the error of their mean. The core has the factors.
"""

from collections.abc import Iterator
from itertools import cycle, repeat

import numpy as np

from weald import _core
from weald._model.cache import get_cached
from weald._model.queries import replace_locations


def is_centered(model: _core.Model) -> bool:
    """Return whether the model moves its points by a location that has an error."""
    return "is_centered" in model.parameters


def get_location_draws(
    model: _core.Model, query: _core.Query, context: _core.Context
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a centred model's locations, and draws of their sampling error and of their bias.

    The first is rows × outputs, and the others rows × chains × outputs.
    """
    return get_cached(query, model, lambda: _core.draw_location_errors(model, query, context))


def attach_locations(model: _core.Model, query: _core.Query, context: _core.Context) -> _core.Query:
    """Return an equivalent query, for which no call traverses a centred model's location again."""
    if not is_centered(model):
        return query
    draws = _core.draw_location_errors(model, query, context)
    located = replace_locations(query, draws[0])
    get_cached(located, model, lambda: draws)
    return located


def iter_sampled_queries(
    model: _core.Model, query: _core.Query, scale: float, context: _core.Context
) -> Iterator[_core.Query]:
    """Repeat the query, with draws of the location's sampling error divided by `scale`."""
    if not is_centered(model):
        return repeat(query)
    locations, draws, _ = get_location_draws(model, query, context)
    return cycle(replace_locations(query, locations + d / scale) for d in draws.swapaxes(0, 1))
