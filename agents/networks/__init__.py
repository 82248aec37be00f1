"""Feed-forward networks and sound bounds on their outputs.

With u = 2⁻²⁴, the bounds allow a run these errors:

| Step | Allowance |
|---|---|
| Rounding the input x to float32 | u abs(x) |
| A dense neuron with n additions, whose terms sum to z, and their sizes to S | uS + nu(S + abs(z))/2 |
| `Rescale` | 3u(abs(scale · x) + abs(shift)) |
| ReLU, `Clip` | none |
| Leaky ReLU | 3uα abs(x) |
| tanh, sigmoid | 8u |
| Softplus and ELU with output y (α = 0 for softplus) | 8u(1 + α + abs(y)) |
| SiLU, Mish and GELU | 16u(1 + abs(x)) |
| Layer norm, n neurons of mean square m | 2(n + 4)u√m on the mean, 4(n + 4)um on the variance, 8u abs(y) |
| Underflow | 2⁻⁶⁰ a step |

The dense allowance holds for any order of summation, with or without fused multiply-adds. It grows with the
weights, and sets a floor on the width of the bounds.

The activations' allowances are measured, not proved. `python -m benchmarks.bounds --rounding` tries every
float32 of size 2⁻¹² to 2⁷ in numpy 2.4, torch 2.13 and onnxruntime 1.32 on x86-64. Where the allowance is 8,
the worst error is 5.5 for tanh, 3.0 for sigmoid, 1.5 for softplus and 0.5 for ELU. The tests only sample
SiLU, Mish, GELU and layer norms.
"""

from handrail.agents.networks.bounds import AffineBounds
from handrail.agents.networks.layers import Activation, Clip, Dense, Layer, LayerNorm, Partly, Rescale
from handrail.agents.networks.network import Network

__all__ = [
    "Activation",
    "AffineBounds",
    "Clip",
    "Dense",
    "Layer",
    "LayerNorm",
    "Network",
    "Partly",
    "Rescale",
]
