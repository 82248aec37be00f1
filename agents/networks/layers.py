"""The layers of a network: frozen values with float32 parameters. Calling one runs it in float32."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

ACTIVATIONS: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "relu": lambda x, alpha: np.maximum(x, 0),
    "leaky_relu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "tanh": lambda x, alpha: np.tanh(x),
    "sigmoid": lambda x, alpha: 0.5 + 0.5 * np.tanh(0.5 * x),
    "softplus": lambda x, alpha: np.logaddexp(x, 0),
    "elu": lambda x, alpha: np.where(x < 0, alpha * np.expm1(np.minimum(x, 0)), x),
}
DEFAULT_ALPHA = {"leaky_relu": 0.01, "elu": 1.0}


class _Value:
    """A layer is equal to another with the same parameters, and stays read-only when it is copied."""

    @property
    def kind(self) -> str:
        """`dense`, `rescale`, `clip`, or an activation's name."""
        return getattr(self, "name", type(self).__name__.lower())

    def parameters(self: Any) -> tuple[Any, ...]:
        """The constructor's arguments."""
        return tuple(getattr(self, field.name) for field in fields(self))

    def _freeze(self: Any, *arrays: ArrayLike) -> None:
        for field, array in zip(fields(self), arrays, strict=True):
            single = np.asarray(array, dtype=np.float32)
            frozen = np.frombuffer(single.tobytes(), dtype=np.float32).reshape(single.shape)
            object.__setattr__(self, field.name, frozen)

    def fingerprint(self) -> bytes:
        """The layer's type, shapes and values, in the same bytes on every machine."""
        parts = [type(self).__name__.encode()]
        for value in self.parameters():
            data = value.encode() if isinstance(value, str) else np.asarray(value, "<f4").tobytes()
            parts += [f":{np.shape(value)}:{len(data)}:".encode(), data]
        return b"".join(parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Value) and self.fingerprint() == other.fingerprint()

    def __hash__(self) -> int:
        return hash(self.fingerprint())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.parameters()


@dataclass(frozen=True, eq=False)
class Dense(_Value):
    """`weight @ x + bias`, with shapes (outputs, inputs) and (outputs,)."""

    weight: np.ndarray
    bias: np.ndarray

    def __post_init__(self) -> None:
        self._freeze(self.weight, self.bias)
        if self.weight.ndim != 2 or self.weight.size == 0 or self.bias.shape != self.weight.shape[:1]:
            raise ValueError(
                "a dense layer needs a weight (outputs, inputs) and a bias (outputs,), "
                f"not {self.weight.shape} and {self.bias.shape}"
            )

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weight.T + self.bias


@dataclass(frozen=True, eq=False)
class Rescale(_Value):
    """`scale * x + shift`. Each is a number, or has an entry a neuron."""

    scale: np.ndarray
    shift: np.ndarray

    def __post_init__(self) -> None:
        self._freeze(*_one_a_neuron(self.scale, self.shift))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.scale * x + self.shift


@dataclass(frozen=True, eq=False)
class Clip(_Value):
    """`x` limited to [low, high]. Each is a number, or has an entry a neuron, and may be infinite."""

    low: np.ndarray
    high: np.ndarray

    def __post_init__(self) -> None:
        self._freeze(*_one_a_neuron(self.low, self.high))
        if not np.all((self.low <= self.high) & (self.low < np.inf) & (self.high > -np.inf)):
            raise ValueError(f"no number lies between the clipping limits {self.low} and {self.high}")

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.clip(x, self.low, self.high)


@dataclass(frozen=True, eq=False)
class Activation(_Value):
    """One of `ACTIVATIONS`. `alpha` is leaky ReLU's slope below zero, or ELU's depth."""

    name: str
    alpha: float = 0.0

    def __init__(self, name: str, alpha: float | None = None) -> None:
        if name not in ACTIVATIONS:
            raise ValueError(f"unknown activation {name!r}; choose from {', '.join(ACTIVATIONS)}")
        if alpha and name not in DEFAULT_ALPHA:
            raise ValueError(f"{name} takes no alpha")
        alpha = float(np.float32(DEFAULT_ALPHA.get(name, 0.0) if alpha is None else alpha))
        if not 0 <= alpha < np.inf:
            raise ValueError(f"{name} needs a finite alpha of at least 0, so that it increases, not {alpha}")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "alpha", alpha)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return ACTIVATIONS[self.name](x, self.alpha)


Layer = Dense | Rescale | Clip | Activation


def _one_a_neuron(first: ArrayLike, second: ArrayLike) -> tuple[np.ndarray, ...]:
    shapes = {np.shape(first), np.shape(second)} - {()}
    if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
        raise ValueError(
            f"expected numbers or vectors of one length, not shapes {np.shape(first)} and {np.shape(second)}"
        )
    return np.broadcast_arrays(first, second)
