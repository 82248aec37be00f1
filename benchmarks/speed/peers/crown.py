"""auto_LiRPA's CROWN, at the batch size that suits it best."""

from functools import partial
from typing import Any

import auto_LiRPA
import numpy as np
import torch

from benchmarks.speed.clock import seconds
from benchmarks.speed.perceptrons import Bounds, boxes, mean_width, perceptron, widths_at_each_size
from benchmarks.speed.runner import Cells

BATCHES = (1, 32, 64, 128, 256, 512, 1024, 2048)


def crown(module: torch.nn.Sequential) -> Bounds:
    bounded = auto_LiRPA.BoundedModule(module, torch.zeros(1, module[0].in_features))

    @torch.no_grad()
    def bounds(low: np.ndarray, high: np.ndarray) -> Any:
        lower, upper = torch.tensor(low).float(), torch.tensor(high).float()
        box = auto_LiRPA.PerturbationLpNorm(x_L=lower, x_U=upper)
        inputs = auto_LiRPA.BoundedTensor((lower + upper) / 2, box)
        return tuple(side.numpy() for side in bounded.compute_bounds((inputs,), method="CROWN"))

    return bounds


def bounds(**shape: Any) -> Cells:
    run, sizes = crown(module := perceptron(**shape)), shape["widths"]
    batches = [n for n in BATCHES if n * max(sizes) ** 2 <= 2**23]  # larger ones leave the cache far behind
    rates = {n: n / seconds(partial(run, *boxes(n, sizes[0])), 3, 0.03) for n in batches}
    best, width = max(rates, key=rates.__getitem__), mean_width(run, module)
    return {"One box µs": 1e6 / rates[1], "Boxes/s": rates[best], "Batch": best, "Mean width": width}


def widths(**shape: Any) -> Cells:
    return widths_at_each_size(crown(module := perceptron(**shape)), module)
