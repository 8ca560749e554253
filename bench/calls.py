"""The features of Python implementations, written as expressions, as those of R are."""

import functools
import importlib
from dataclasses import dataclass
from types import CodeType
from typing import Any

from bench.task import Task


@dataclass(frozen=True)
class Call:
    """An expression over model, X, y, X_test and `modules`, which only its own process imports."""

    expression: str
    modules: tuple[str, ...] = ()

    @functools.cached_property
    def _compiled(self) -> tuple[CodeType, dict[str, Any]]:
        names = {name.rpartition(".")[2]: importlib.import_module(name) for name in self.modules}
        return compile(self.expression, "<feature>", "eval"), names

    def __call__(self, model: Any, task: Task) -> Any:
        code, names = self._compiled
        return eval(code, names | vars(task) | {"model": model})


def make_calls(expressions: dict[str, str], *modules: str) -> dict[str, Call]:
    return {name: Call(expression, modules) for name, expression in expressions.items()}
