"""Jobs on `Network.bounds`."""

from functools import partial
from typing import Any

from benchmarks.speed.clock import seconds
from benchmarks.speed.perceptrons import boxes, mean_width, perceptron
from benchmarks.speed.runner import Cells
from handrail.agents.networks import Network

BATCH = 20_000


def bounds(**shape: Any) -> Cells:
    network = Network.from_torch(module := perceptron(**shape))
    one, many = (seconds(partial(network.bounds, *boxes(n, network.inputs)), 3) for n in (1, BATCH))
    width = mean_width(network.bounds, module)
    return {"One box µs": 1e6 * one, "Boxes/s": BATCH / many, "Batch": BATCH, "Mean width": width}
