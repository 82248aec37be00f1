"""Speed and width of `Network.bounds`, beside auto_LiRPA's CROWN where that is importable. One thread each.

python benchmarks/bounds.py               the comparison, and the certifier's load
python benchmarks/bounds.py --rounding    the float32 error of each runtime's activations
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit
from torch import nn

from handrail.agents.networks import Activation, Clip, Network

try:
    import auto_LiRPA
except ImportError:
    auto_LiRPA = None

# Widths, activation, and a factor on torch's initial weights. Trained weights are larger than initial ones.
CASES = [
    ((3, 64, 64, 64, 3), nn.Tanh, 1),
    ((3, 64, 64, 64, 3), nn.ReLU, 1),
    ((3, 64, 64, 64, 3), nn.Tanh, 3),
    ((3, 64, 64, 64, 3), nn.ReLU, 3),
    ((4, 64, 64, 3), nn.Tanh, 1),
    ((4, 96, 96, 96, 3), nn.Tanh, 1),
    ((6, 64, 64, 64, 3), nn.Sigmoid, 3),
    ((5, 20, 20, 20, 20, 20, 1), nn.ReLU, 3),
    ((17, 256, 256, 6), nn.ReLU, 1),
]
HALF_WIDTHS = (0.005, 0.05, 0.2)
CROWN_BATCHES = (32, 64, 128, 256, 512, 1024, 2048)


def perceptron(widths: tuple[int, ...], activation: type[nn.Module], factor: float) -> nn.Sequential:
    torch.manual_seed(0)
    layers = [layer for shape in pairwise(widths) for layer in (nn.Linear(*shape), activation())]
    for linear in layers[::2]:
        linear.weight.data *= factor
    return nn.Sequential(*layers[:-1])


def least_seconds(call: Callable[[], object], repeats: int = 5) -> float:
    """Processor time, which counts every thread."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    return min(seconds)


def crown(module: nn.Module, inputs: int) -> Callable[[np.ndarray, np.ndarray], tuple]:
    bounded = auto_LiRPA.BoundedModule(module, torch.zeros(1, inputs))

    @torch.no_grad()
    def bounds(low: np.ndarray, high: np.ndarray) -> tuple:
        lower, upper = torch.tensor(low).float(), torch.tensor(high).float()
        box = auto_LiRPA.PerturbationLpNorm(x_L=lower, x_U=upper)
        boxes = auto_LiRPA.BoundedTensor((lower + upper) / 2, box)
        return tuple(side.numpy() for side in bounded.compute_bounds((boxes,), method="CROWN"))

    return bounds


def mean_width(bounds: Callable[[np.ndarray, np.ndarray], tuple], centres: np.ndarray, half: float) -> float:
    low, high = bounds(centres - half, centres + half)
    return float(np.mean(high - low))


def compare() -> None:
    heading = "Width ratio at " + ", ".join(map(str, HALF_WIDTHS))
    print(f"| Network | Weights | Boxes/s | CROWN (batch) | Speed-up | {heading} | Interval |")
    print("|---|---|--:|--:|--:|---|--:|")
    for widths, activation, factor in CASES:
        module = perceptron(widths, activation, factor)
        network = Network.from_torch(module)
        centres = np.random.default_rng(0).uniform(-1, 1, (20_000, widths[0]))
        low, high, sample = centres - HALF_WIDTHS[0], centres + HALF_WIDTHS[0], centres[:512]
        rate = len(centres) / least_seconds(partial(network.bounds, low, high))
        ours = [mean_width(network.bounds, sample, half) for half in HALF_WIDTHS]
        interval = mean_width(partial(network.bounds, method="interval"), sample, HALF_WIDTHS[0]) / ours[0]

        versus = "– | – | –"
        if auto_LiRPA is not None:
            peer = crown(module, widths[0])
            batches = [n for n in CROWN_BATCHES if n * max(widths) ** 2 <= 2**24]  # to fit in memory
            best, batch = max((n / least_seconds(partial(peer, low[:n], high[:n])), n) for n in batches)
            ratios = np.divide(ours, [mean_width(peer, sample, half) for half in HALF_WIDTHS])
            versus = f"{best:,.0f} ({batch}) | {rate / best:.0f} | " + ", ".join(f"{r:.2f}" for r in ratios)
        name = f"{'-'.join(map(str, widths))} {activation.__name__}"
        print(f"| {name} | ×{factor} | {rate:,.0f} | {versus} | {interval:.0f} |", flush=True)


def certifier_load(boxes: int = 500_000) -> None:
    """Inputs (x, y, cos θ, sin θ) over cells of (x, y, θ), as zonotopes on three symbols."""
    half = HALF_WIDTHS[0]
    x, y, angle = np.random.default_rng(0).uniform(-1, 1, (3, boxes)) * [[1], [1], [np.pi]]
    centre = np.column_stack([x, y, np.cos(angle), np.sin(angle)])
    generators = np.zeros((boxes, 4, 3))
    generators[:, 0, 0] = generators[:, 1, 1] = half
    generators[:, 2, 2], generators[:, 3, 2] = -half * np.sin(angle), half * np.cos(angle)
    remainder = [0, 0, half**2 / 2, half**2 / 2]
    print(f"\n| Network | `affine_bounds` on {boxes:,} cells | Mean half-width at a point |\n|---|--:|--:|")
    for widths in ((4, 64, 64, 3), (4, 96, 96, 96, 3)):
        network = Network.from_torch(nn.Sequential(perceptron(widths, nn.Tanh, 3), nn.Tanh()))
        seconds = least_seconds(partial(network.affine_bounds, centre, generators, remainder), repeats=3)
        allowance = mean_width(network.bounds, centre[:1000], 0.0) / 2
        print(f"| {'-'.join(map(str, widths))} Tanh, weights ×3 | {seconds:.2f} s | {allowance:.1e} |")


def rounding() -> None:
    """The worst error over every float32 of size 2⁻¹² to 2⁷, in roundoffs of each allowance's scale."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    references = {
        "tanh": (np.tanh, lambda y: 1),
        "sigmoid": (expit, lambda y: 1),
        "softplus": (lambda x: np.logaddexp(x, 0), lambda y: 1 + y),
        "elu": (lambda x: np.where(x < 0, np.expm1(x), x), lambda y: 2 + abs(y)),
    }
    eighth = (1 + np.arange(2**20, dtype=np.float32) / 2**23)[:, None]  # of the floats in [1, 2)
    print("| Activation | numpy | torch | onnxruntime |\n|---|--:|--:|--:|")
    for name, (reference, scale) in references.items():
        network = Network([Clip([-np.inf], [np.inf]), Activation(name)])
        with tempfile.TemporaryDirectory() as folder:
            network.save(Path(folder) / "net.onnx")
            session = onnxruntime.InferenceSession(Path(folder) / "net.onnx", options)
        module, worst = network.to_torch(), np.zeros(3)
        for x in ((eighth + i / 8) * s * 2.0**e for e in range(-12, 7) for s in (1, -1) for i in range(8)):
            exact = reference(x.astype(float))
            runs = (network(x), module(torch.from_numpy(x)).numpy(), session.run(None, {"input": x})[0])
            worst = np.maximum(worst, [np.max(abs(run - exact) / scale(exact)) * 2**24 for run in runs])
        print(f"| {name} | " + " | ".join(f"{error:.1f}" for error in worst) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounding", action="store_true")
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")  # auto_LiRPA's use of deprecated parts of torch
    if parser.parse_args().rounding:
        rounding()
    else:
        compare()
        certifier_load()
