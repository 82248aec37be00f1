"""The networks and boxes on which bounds are compared. Both handrail and auto_LiRPA's venv import this."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from benchmarks.speed.runner import Cells

HALF_WIDTHS = (0.005, 0.05, 0.2)
Bounds = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def perceptron(widths: Sequence[int], activation: str, factor: float) -> nn.Sequential:
    """torch's initial weights times `factor`. Trained weights are larger than initial ones."""
    torch.manual_seed(0)
    layers = [layer for shape in pairwise(widths) for layer in (nn.Linear(*shape), getattr(nn, activation)())]
    for linear in layers[::2]:
        linear.weight.data *= factor
    return nn.Sequential(*layers[:-1])


def boxes(count: int, inputs: int, half: float = HALF_WIDTHS[0]) -> tuple[np.ndarray, np.ndarray]:
    centres = np.random.default_rng(0).uniform(-1, 1, (count, inputs))
    return centres - half, centres + half


def mean_width(bounds: Bounds, module: nn.Sequential, half: float = HALF_WIDTHS[0]) -> float:
    """Over 512 boxes. The bounds must hold the outputs at their centres."""
    first, last = boxes(512, module[0].in_features, half)
    low, high = bounds(first, last)
    middle = module(torch.tensor((first + last) / 2).float()).detach().numpy()
    assert np.all((low - 1e-4 <= middle) & (middle <= high + 1e-4))
    return float(np.mean(high - low))


def widths_at_each_size(bounds: Bounds, module: nn.Sequential) -> Cells:
    return {str(half): mean_width(bounds, module, half) for half in HALF_WIDTHS}
