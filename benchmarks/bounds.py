"""The width of `Network.bounds` beside auto_LiRPA's CROWN, and the allowances for float32 rounding.

python -m benchmarks.bounds [--peers FOLDER]    the widths; speed/peers says how to make the folder
python -m benchmarks.bounds --rounding          the float32 error of each runtime's activations
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit

from benchmarks.speed.perceptrons import HALF_WIDTHS, mean_width, perceptron, widths_at_each_size
from benchmarks.speed.plan import NETWORKS
from benchmarks.speed.runner import Missing, Row, Runner
from handrail.agents.networks import Activation, Clip, Network


def compare(peers: Path | None) -> None:
    runner, halves = Runner(peers=peers), list(map(str, HALF_WIDTHS))
    print(f"| Network | Width ratio at {', '.join(halves)} | Interval |\n|---|---|--:|")
    for name, shape in NETWORKS.items():
        network = Network.from_torch(module := perceptron(**shape))
        ours = widths_at_each_size(network.bounds, module)
        interval = mean_width(partial(network.bounds, method="interval"), module) / ours[halves[0]]
        try:
            crown = runner.run(Row(name, "peers.crown.widths", shape, "auto_LiRPA"))
            ratios = ", ".join(f"{ours[half] / crown[half]:.2f}" for half in halves)
        except Missing as error:
            ratios = str(error)
        print(f"| {name} | {ratios} | {interval:.0f} |", flush=True)


def allowances() -> None:
    """Networks like the certifier's, on (x, y, cos θ, sin θ)."""
    x, y, angle = np.random.default_rng(0).uniform(-1, 1, (3, 1000)) * [[1], [1], [np.pi]]
    points = np.column_stack([x, y, np.cos(angle), np.sin(angle)])
    print("\n| Network | Mean half-width at a point |\n|---|--:|")
    for widths in ((4, 64, 64, 3), (4, 96, 96, 96, 3)):
        network = Network.from_torch(torch.nn.Sequential(perceptron(widths, "Tanh", 3), torch.nn.Tanh()))
        low, high = network.bounds(points, points)
        print(f"| {'-'.join(map(str, widths))} Tanh ×3 | {np.mean(high - low) / 2:.1e} |")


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
    parser.add_argument("--peers", type=Path, help="a folder that holds the venv auto_LiRPA")
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.rounding:
        rounding()
    else:
        compare(options.peers)
        allowances()
