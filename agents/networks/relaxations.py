"""Encloses each neuron-wise function, over a range, in a band about a line.

The line has the slope of the chord. The gap between the function and a line is extreme at an end of the
range or at a *turn*: a kink, or a point where the derivative equals the slope. So a function is given by

- `value(x, a, b)`, which is monotone in x;
- `turns(slope, a, b)`: two points (x, f(x)) of its graph that include all its turns;
- `error(x, y, a, b)`: how far a float32 run may be off, in roundoffs, where |input| ≤ x and |output| ≤ y.

`a` and `b` are the layer's parameters. The band holds for any slope, so rounding the slope is harmless.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from handrail.agents.networks.lanes import decay, log
from handrail.envs.compiled import kernel

KINDS = ("dense", "rescale", "clip", "relu", "leaky_relu", "tanh", "sigmoid", "softplus", "elu")
DENSE, RESCALE, CLIP, RELU, LEAKY_RELU, TANH, SIGMOID, SOFTPLUS, ELU = range(len(KINDS))

# Roundoffs allowed to a runtime's tanh, sigmoid, softplus and ELU. The error of `decay` and `log` is
# below a hundredth of one.
LIBRARY_ERROR = 8.0
_FLAT = 1e-30  # keeps logarithms finite; the turn of a flatter line is off by less than 1e-27

Turns = tuple[float, float, float, float]


class Rounding(NamedTuple):
    """What is allowed for rounding."""

    roundoff: float  # the relative error of one float32 operation
    slack: float  # the relative error of our own float64 sums, of up to 2²⁰ terms
    underflow: float  # the absolute error of a neuron whose operations flush their results to zero


class Ranges(NamedTuple):
    """Planes that go with the neurons' affine forms."""

    low: np.ndarray
    high: np.ndarray
    spread: np.ndarray  # the sum of the absolute slopes on the symbols


@kernel
def _rescale(x: float, scale: float, shift: float) -> float:
    return scale * x + shift


@kernel
def _rescale_turns(slope: float, scale: float, shift: float) -> Turns:
    return 0.0, shift, 0.0, shift


@kernel
def _rescale_error(x: float, y: float, scale: float, shift: float) -> float:
    # Two operations, and one to spare for sources that divide or keep their parameters in float64.
    return 3 * (abs(scale) * x + abs(shift))


@kernel
def _clip(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


@kernel
def _clip_turns(slope: float, low: float, high: float) -> Turns:
    return low, low, high, high


@kernel
def _no_error(x: float, y: float, a: float, b: float) -> float:
    return 0.0


@kernel
def _leaky_relu(x: float, alpha: float, _: float) -> float:
    return max(x, 0.0) + alpha * min(x, 0.0)


@kernel
def _leaky_relu_turns(slope: float, alpha: float, _: float) -> Turns:
    return 0.0, 0.0, 0.0, 0.0


@kernel
def _leaky_relu_error(x: float, y: float, alpha: float, _: float) -> float:
    return 2 * alpha * x  # the product, and alpha's own rounding


@kernel
def _tanh(x: float, a: float, b: float) -> float:
    power = decay(2 * abs(x))
    return math.copysign((1 - power) / (1 + power), x)


@kernel
def _tanh_turns(slope: float, a: float, b: float) -> Turns:
    slope = min(max(slope, _FLAT), 1.0)
    y = math.sqrt(1 - slope)  # tanh' = 1 − tanh²
    x = 0.5 * log((1 + y) * (1 + y) / slope)
    return -x, -y, x, y


@kernel
def _sigmoid(x: float, a: float, b: float) -> float:
    return 0.5 + 0.5 * _tanh(0.5 * x, a, b)


@kernel
def _sigmoid_turns(slope: float, a: float, b: float) -> Turns:
    _, _, x, y = _tanh_turns(4 * slope, a, b)
    return -2 * x, 0.5 - 0.5 * y, 2 * x, 0.5 + 0.5 * y


@kernel
def _squashing_error(x: float, y: float, a: float, b: float) -> float:
    return LIBRARY_ERROR


@kernel
def _softplus(x: float, a: float, b: float) -> float:
    return max(x, 0.0) + log(1 + decay(abs(x)))


@kernel
def _softplus_turns(slope: float, a: float, b: float) -> Turns:
    y = -log(max(1 - slope, _FLAT))  # softplus' = 1 − exp(−softplus)
    x = y + log(max(slope, _FLAT))
    return x, y, x, y


@kernel
def _elu(x: float, alpha: float, _: float) -> float:
    return max(x, 0.0) + alpha * (decay(max(-x, 0.0)) - 1)


@kernel
def _elu_turns(slope: float, alpha: float, _: float) -> Turns:
    power = max(slope / alpha, _FLAT) if slope < alpha else 1.0  # below zero, elu' = alpha exp(x)
    return log(power), alpha * (power - 1), 0.0, 0.0


@kernel
def _unbounded_error(x: float, y: float, alpha: float, _: float) -> float:
    return LIBRARY_ERROR * (1 + alpha + y)


def _relaxation(value: Callable[..., float], turns: Callable[..., Turns], error: Callable[..., float]) -> Any:
    """The kernel that takes planes of affine forms through one function. See `relax`."""

    @kernel
    def apply(
        a: np.ndarray,
        b: np.ndarray,
        form: np.ndarray,
        ranges: Ranges,
        slopes: np.ndarray,
        local: np.ndarray,
        rounding: Rounding,
        sloped: bool,
    ) -> None:
        centre, remainder = form[0], form[-1]
        for i in range(len(a)):
            low, high = ranges.low[i], ranges.high[i]
            at_low, at_high = value(low, a[i], b[i]), value(high, a[i], b[i])
            slope = (at_high - at_low) / (high - low) if sloped & (high > low) else 0.0

            gap_low, gap_high = at_low - slope * low, at_high - slope * high
            x1, y1, x2, y2 = turns(slope, a[i], b[i])
            gap1 = y1 - slope * x1 if (low < x1) & (x1 < high) else gap_low
            gap2 = y2 - slope * x2 if (low < x2) & (x2 < high) else gap_low
            least = min(min(gap_low, gap_high), min(gap1, gap2))
            most = max(max(gap_low, gap_high), max(gap1, gap2))

            size_in = abs(centre[i]) + ranges.spread[i] + remainder[i]
            size_out = max(abs(at_low), abs(at_high))
            allowance = rounding.roundoff * error(size_in, size_out, a[i], b[i]) + rounding.underflow
            slopes[i] = slope
            local[i] = 0.5 * (most - least) + allowance + rounding.slack * (abs(slope) * size_in + size_out)
            centre[i] = slope * centre[i] + 0.5 * (most + least)
            remainder[i] = abs(slope) * remainder[i] + local[i]
            ranges.spread[i] *= abs(slope)
            ranges.low[i] = min(at_low, at_high) - allowance
            ranges.high[i] = max(at_low, at_high) + allowance

    return apply


_relax_rescale = _relaxation(_rescale, _rescale_turns, _rescale_error)
_relax_clip = _relaxation(_clip, _clip_turns, _no_error)
_relax_leaky_relu = _relaxation(_leaky_relu, _leaky_relu_turns, _leaky_relu_error)
_relax_tanh = _relaxation(_tanh, _tanh_turns, _squashing_error)
_relax_sigmoid = _relaxation(_sigmoid, _sigmoid_turns, _squashing_error)
_relax_softplus = _relaxation(_softplus, _softplus_turns, _unbounded_error)
_relax_elu = _relaxation(_elu, _elu_turns, _unbounded_error)


@kernel
def relax(
    kind: int,
    a: np.ndarray,
    b: np.ndarray,
    form: np.ndarray,
    ranges: Ranges,
    slopes: np.ndarray,
    local: np.ndarray,
    rounding: Rounding,
    sloped: bool,
) -> None:
    """Take `form` and `ranges` through a neuron-wise layer with parameter planes `a` and `b`, in place.

    Fills `slopes` and `local` so that each output lies within `local` of a line with that slope.
    Unless `sloped`, the line is level, which is interval arithmetic.
    """
    arguments = (a, b, form, ranges, slopes, local, rounding, sloped)
    if kind == RESCALE:
        _relax_rescale(*arguments)
    elif kind == CLIP:
        _relax_clip(*arguments)
    elif kind in (RELU, LEAKY_RELU):
        _relax_leaky_relu(*arguments)
    elif kind == TANH:
        _relax_tanh(*arguments)
    elif kind == SIGMOID:
        _relax_sigmoid(*arguments)
    elif kind == SOFTPLUS:
        _relax_softplus(*arguments)
    else:
        _relax_elu(*arguments)
    for symbol in range(1, len(form) - 1):
        plane = form[symbol]
        for i in range(len(a)):
            plane[i] *= slopes[i]
