"""Calls a user's `sense` or `control`, and lets lambdas be pickled."""

import functools
import pickle
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np


class _Portable(functools.partial):
    def __reduce__(self) -> Any:
        return _unpickled, (cloudpickle.dumps(self.func),)

    def __deepcopy__(self, memo: Any) -> "_Portable":
        return self


def _unpickled(data: bytes) -> _Portable:
    return _Portable(pickle.loads(data))


def portable(value: Any) -> Any:
    """Make a function, or each in a list, one that `pickle` takes even if it is a lambda."""
    if type(value) in (list, tuple):
        return type(value)(map(portable, value))
    return _Portable(value) if isinstance(value, FunctionType) else value


def rounding_of(dtype: Any) -> float:
    """A relative error that covers a few roundings to `dtype`, and a short computation in float64."""
    return max(2 * float(np.finfo(dtype).eps) if np.dtype(dtype).kind == "f" else 0.0, 2.0**-46)


class Translation:
    """A function that returns a dict of numbers, read as an array with a column for each of `names`.

    `example` is one argument, or a batch of one if the function is `batched`.
    """

    def __init__(self, role: str, function: Callable[[Any], Any], example: Any, batched: bool) -> None:
        self.role, self.function, self.batched = role, function, batched
        try:
            values = function(example)
        except Exception as error:
            raise ValueError(f"{role} failed on {example!r}: {type(error).__name__}: {error}") from error
        if not isinstance(values, Mapping) or not values or not all(isinstance(it, str) for it in values):
            raise ValueError(f"{role} must return a dict from the model's names to numbers, not {values!r}")
        self.names = tuple(values)
        self.rounding = max(rounding_of(np.asarray(value).dtype) for value in values.values())

    def one(self, argument: Any) -> list[float]:
        values = self.function(argument)
        try:
            return [float(values[name]) for name in self.names]
        except (KeyError, TypeError, ValueError):
            return self._columns(values, 1, loose=True)[0].tolist()

    def many(self, arguments: Any, count: int) -> np.ndarray:
        """The values (count, names) for a batch, or for any iterable if the function is not batched."""
        if self.batched:
            return self._columns(self.function(arguments), count)
        return np.array([self.one(argument) for argument in arguments]).reshape(count, len(self.names))

    def require_rowwise(self, batch: Any, singles: list[Any]) -> None:
        """Refuse a batched function whose row for one env depends on the others."""
        alone = np.concatenate([self.many(single, 1) for single in singles])
        if not np.allclose(self.many(batch, len(singles)), alone, equal_nan=True):
            raise ValueError(f"with batched=True, {self.role} must treat each row apart: index as x[..., 0]")

    def _columns(self, values: Any, count: int, loose: bool = False) -> np.ndarray:
        table = np.empty((count, len(self.names)))
        for k, name in enumerate(self.names):
            try:
                value = np.asarray(values[name])
                if value.dtype.kind in "biuf" and (value.shape in ((), (count,)) or loose):
                    table[:, k] = value
                    continue
            except (KeyError, TypeError, ValueError):
                pass
            each = " for each env (index as x[..., 0])" if self.batched else ""
            raise ValueError(f"{self.role} must give `{name}` one number{each}, but returned {values!r}")
        return table
