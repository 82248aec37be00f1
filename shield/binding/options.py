"""`Binding`: how a model's names map to an env."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import numpy as np

from handrail.shield.logic import TOLERANCE, Model, load_models

Source = str | PathLike[str] | Model
Values = Mapping[str, Any]


@dataclass(frozen=True)
class Binding:
    """The options of `Shield` that tie a model to an env."""

    model: Source | Sequence[Source]
    sense: Callable[[Any], Values]  # an observation -> the model's state
    control: Callable[[Any], Values]  # an action -> what the model's controller chooses
    fallback: Any  # an action, or a function of one observation
    constants: Values | Sequence[Values] = field(default_factory=dict)  # for all models, or for each
    period: float | None = None  # how long a step lasts, in the model's time
    sensor_error: float | Mapping[str, float] | None = None  # absolute, on top of rounding
    tolerance: float = TOLERANCE  # of the model monitor, absolute
    allow_unproved: bool = False
    batched: bool = False  # in a vector env, `sense` and `control` take a row for each env

    def __post_init__(self) -> None:
        for name in ("sense", "control"):
            if not callable(getattr(self, name)):
                raise ValueError(f"{name} must be a function that returns a dict of the model's variables")
        for name in ("allow_unproved", "batched"):
            if not isinstance(getattr(self, name), bool):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if self.period is not None and magnitude("period", self.period) == 0:
            raise ValueError("period is how long a step lasts, and cannot be 0")
        magnitude("tolerance", self.tolerance)

    def instances(self) -> list[tuple[Model, dict[str, float]]]:
        """Each model, with the values of its constants."""
        sources: Any = self.model if isinstance(self.model, list | tuple) else [self.model]
        if not sources:
            raise ValueError("the list of models is empty")
        models = [_loaded(source) for source in sources]
        if isinstance(self.constants, Mapping):
            require_known(models, list(self.constants))
            tables: Any = [{k: v for k, v in self.constants.items() if k in it.names} for it in models]
        else:
            tables = self.constants if isinstance(self.constants, list | tuple) else ()
            if len(tables) != len(models) or not all(isinstance(table, Mapping) for table in tables):
                raise ValueError("constants must be a dict, or a list with a dict for each model")
        return [
            (model, {name: _number(f"the constant `{name}`", value) for name, value in table.items()})
            for model, table in zip(models, tables, strict=True)
        ]


def require_known(models: Sequence[Model], names: Sequence[str]) -> None:
    """Raise a `ValueError` for a name that none of the models has."""
    models[0].require_known(*(name for name in names if not any(name in it.names for it in models)))


def magnitude(name: str, value: Any) -> float:
    """`value` as a finite float from 0 up, or a `ValueError` that names it."""
    if _number(name, value) < 0:
        raise ValueError(f"{name} must be a number from 0 up, not {value!r}")
    return float(value)


def _number(name: str, value: Any) -> float:
    if not isinstance(value, int | float | np.integer | np.floating) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def _loaded(source: Source) -> Model:
    if isinstance(source, Model):
        return source
    if not isinstance(source, str | PathLike):
        raise ValueError(f"model must be a .kyx file, a Model or a list of them, not {source!r}")
    try:
        models = load_models(source)
    except OSError as error:
        raise ValueError(f"{source}: the model cannot be read: {error.strerror}") from None
    if len(models) != 1:
        raise ValueError(f"{source} has {len(models)} entries; pass one of them, as load_models(path)[0]")
    return models[0]
