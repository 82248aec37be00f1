"""Encloses each neuron-wise function, over a range, in a band about a line.

The line has the slope of the chord. The gap between the function and a line is extreme at an end of the
range or at a *turn*: a kink, or a point where the derivative equals the slope. So a function is given by

- `value(x, a, b)`, which is monotone in x;
- `turns(slope, a, b)`: two points (x, f(x)) of its graph that include all its turns;
- `error(x, y, a, b)`: how far a float32 run may be off, in roundoffs, where |input| ≤ x and |output| ≤ y.

`a` and `b` are the layer's parameters. The band holds for any slope, so rounding the slope is harmless.

SiLU, Mish and GELU *dip* below zero before they rise, and their turns have no formula. Their gaps are
sampled, and bounded between the samples by their curvature.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from handrail.agents.networks.layers import GELU_CUBIC, GELU_SCALE
from handrail.agents.networks.simd import double, mantissa_and_exponent, single
from handrail.envs.runtime.compiled import kernel
from handrail.envs.runtime.simd import Lanes, if_less

KINDS: tuple[str, ...] = ("rescale", "clip", "relu", "leaky_relu", "tanh", "sigmoid", "softplus", "elu")
KINDS += ("silu", "mish", "gelu", "gelu_tanh")
RESCALE, CLIP, RELU, LEAKY_RELU, TANH, SIGMOID, SOFTPLUS, ELU, SILU, MISH, GELU, GELU_TANH = range(len(KINDS))

# Roundoffs allowed to a runtime's tanh, sigmoid, softplus and ELU: numpy, torch and onnxruntime need
# under 6, and the error of `decay` and `log` is under a tenth of one.
LIBRARY_ERROR = 8.0
UNDERFLOW = 2.0**-60  # far above all that a neuron's operations can flush to zero
_DOUBLE_ERROR = 2.0**-44  # far above the relative error of a relaxation's float64 operations
_FLAT = 1e-30  # keeps logarithms finite, and changes a gap by less than 1e-27

# Each dipping function f has |f''| ≤ CURVATURE and relu − DIP ≤ f ≤ relu. Its one minimum is in TROUGH.
CURVATURE, DIP, TROUGH = 0.8, 0.31, (-1.3, -0.7)
_PIECES = 8  # into which the samples cut a range

Turns = tuple[Lanes, Lanes, Lanes, Lanes]


class Neuron(NamedTuple):
    """A value in [low, high], and within `local` of `centre + gain * d`, where |d| ≤ reach.

    `gain`, `reach` and `local` are float32; the caller allows for the relative rounding of `local`.
    """

    centre: Lanes
    gain: Lanes
    reach: Lanes
    local: Lanes
    low: Lanes
    high: Lanes


@kernel
def decay(x: Lanes) -> Lanes:
    """exp(−x) for x ≥ 0, within 2e-10: Taylor's polynomial at x / 64, squared six times."""
    y = min(x, 40.0) * (-1 / 64)
    power = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120)))))
    for _ in range(6):
        power = power * power
    return power


@kernel
def log(x: Lanes) -> Lanes:
    """ln(x) for a normal x > 0, within 2e-11, by the series of ln m = 2 atanh((m − 1) / (m + 1))."""
    mantissa, exponent = mantissa_and_exponent(x)
    z = (mantissa - 1) / (mantissa + 1)
    w = z * z
    series = 2 + w * (2 / 3 + w * (2 / 5 + w * (2 / 7 + w * (2 / 9 + w * (2 / 11)))))
    return exponent * math.log(2) + z * series


@kernel
def _rescale(x: Lanes, scale: float, shift: float) -> Lanes:
    return scale * x + shift


@kernel
def _rescale_turns(slope: Lanes, scale: float, shift: float) -> Turns:
    return 0.0, shift, 0.0, shift


@kernel
def _rescale_error(x: Lanes, y: Lanes, scale: float, shift: float) -> Lanes:
    # Two operations, or one and the rounding of the parameters; the third covers the higher orders.
    return 3 * (abs(scale) * x + abs(shift))


@kernel
def _clip(x: Lanes, low: float, high: float) -> Lanes:
    return min(max(x, low), high)


@kernel
def _clip_turns(slope: Lanes, low: float, high: float) -> Turns:
    return low, low, high, high


@kernel
def _no_error(x: Lanes, y: Lanes, a: float, b: float) -> Lanes:
    return 0.0


@kernel
def _relu(x: Lanes, a: float, b: float) -> Lanes:
    return max(x, 0.0)


@kernel
def _kink_at_zero(slope: Lanes, a: float, b: float) -> Turns:
    return 0.0, 0.0, 0.0, 0.0


@kernel
def _leaky_relu(x: Lanes, alpha: float, b: float) -> Lanes:
    return max(x, 0.0) + alpha * min(x, 0.0)


@kernel
def _leaky_relu_error(x: Lanes, y: Lanes, alpha: float, b: float) -> Lanes:
    return 3 * alpha * x  # as for a rescaling


@kernel
def _tanh(x: Lanes, a: float, b: float) -> Lanes:
    power = decay(2 * abs(x))
    return math.copysign((1 - power) / (1 + power), x)


@kernel
def _tanh_turns(slope: Lanes, a: float, b: float) -> Turns:
    slope = min(max(slope, _FLAT), 1.0)
    y: Lanes = math.sqrt(1 - slope)  # tanh' = 1 − tanh²
    x = 0.5 * log((1 + y) * (1 + y) / slope)
    return -x, -y, x, y


@kernel
def _sigmoid(x: Lanes, a: float, b: float) -> Lanes:
    return 0.5 + 0.5 * _tanh(0.5 * x, a, b)


@kernel
def _sigmoid_turns(slope: Lanes, a: float, b: float) -> Turns:
    _, _, x, y = _tanh_turns(4 * slope, a, b)
    return -2 * x, 0.5 - 0.5 * y, 2 * x, 0.5 + 0.5 * y


@kernel
def _squashing_error(x: Lanes, y: Lanes, a: float, b: float) -> Lanes:
    return LIBRARY_ERROR


@kernel
def _softplus(x: Lanes, a: float, b: float) -> Lanes:
    return max(x, 0.0) + log(1 + decay(abs(x)))


@kernel
def _softplus_turns(slope: Lanes, a: float, b: float) -> Turns:
    y = -log(max(1 - slope, _FLAT))  # softplus' = 1 − exp(−softplus)
    x = y + log(max(slope, _FLAT))
    return x, y, x, y


@kernel
def _elu(x: Lanes, alpha: float, b: float) -> Lanes:
    return max(x, 0.0) + alpha * (decay(max(-x, 0.0)) - 1)


@kernel
def _elu_turns(slope: Lanes, alpha: float, b: float) -> Turns:
    power = if_less(slope, alpha, max(slope / alpha, _FLAT), 1.0)  # below zero, elu' = alpha exp(x)
    return log(power), alpha * (power - 1), 0.0, 0.0


@kernel
def _unbounded_error(x: Lanes, y: Lanes, alpha: float, b: float) -> Lanes:
    return LIBRARY_ERROR * (1 + alpha + y)


@kernel
def _if_between(low: Lanes, x: Lanes, high: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    return if_less(low, x, if_less(x, high, then, otherwise), otherwise)


@kernel
def _chord_gain(neuron: Neuron, at_low: Lanes, at_high: Lanes, sloped: bool) -> Lanes:
    return (
        single(at_high - at_low) / max(single(neuron.high - neuron.low), UNDERFLOW) if sloped else single(0.0)
    )


@kernel
def _in_band(
    neuron: Neuron,
    gain: Lanes,
    gaps: tuple[Lanes, Lanes],
    values: tuple[Lanes, Lanes],
    allowance: Lanes,
    roundoff: float,
) -> Neuron:
    """`neuron` after a function whose `values`, and whose `gaps` to the line, lie in these ranges."""
    (least, most), (lowest, highest), slope = gaps, values, double(gain)
    size_in, size_out = max(-neuron.low, neuron.high), max(-lowest, highest)
    own_error = _DOUBLE_ERROR * (abs(slope) * (size_in + abs(neuron.centre)) + size_out)
    band = single(0.5 * (most - least) + allowance + own_error)
    product = gain * neuron.gain
    product_error = (roundoff * abs(product) + UNDERFLOW) * neuron.reach
    return Neuron(
        centre=slope * neuron.centre + 0.5 * (most + least),
        gain=product,
        reach=neuron.reach,
        local=abs(gain) * neuron.local + band + product_error,
        low=lowest - allowance,
        high=highest + allowance,
    )


def _relaxation(value: Callable[..., Lanes], turns: Callable[..., Turns], error: Callable[..., Lanes]) -> Any:
    """The kernel that takes a `Neuron` through one function."""

    @kernel
    def apply(neuron: Neuron, a: float, b: float, roundoff: float, sloped: bool) -> Neuron:
        low, high = neuron.low, neuron.high
        at_low, at_high = value(low, a, b), value(high, a, b)
        gain = _chord_gain(neuron, at_low, at_high, sloped)
        slope = double(gain)

        gap_low, gap_high = at_low - slope * low, at_high - slope * high
        x1, y1, x2, y2 = turns(slope, a, b)
        gap1 = _if_between(low, x1, high, y1 - slope * x1, gap_low)
        gap2 = _if_between(low, x2, high, y2 - slope * x2, gap_high)
        least = min(min(gap_low, gap_high), min(gap1, gap2))
        most = max(max(gap_low, gap_high), max(gap1, gap2))

        size_in, size_out = max(-low, high), max(abs(at_low), abs(at_high))
        allowance = roundoff * error(size_in, size_out, a, b) + UNDERFLOW
        values = min(at_low, at_high), max(at_low, at_high)
        return _in_band(neuron, gain, (least, most), values, allowance, roundoff)

    return apply


_relax_rescale = _relaxation(_rescale, _rescale_turns, _rescale_error)
_relax_clip = _relaxation(_clip, _clip_turns, _no_error)
_relax_relu = _relaxation(_relu, _kink_at_zero, _no_error)
_relax_leaky_relu = _relaxation(_leaky_relu, _kink_at_zero, _leaky_relu_error)
_relax_tanh = _relaxation(_tanh, _tanh_turns, _squashing_error)
_relax_sigmoid = _relaxation(_sigmoid, _sigmoid_turns, _squashing_error)
_relax_softplus = _relaxation(_softplus, _softplus_turns, _unbounded_error)
_relax_elu = _relaxation(_elu, _elu_turns, _unbounded_error)


@kernel
def dipping(kind: int, x: Lanes) -> Lanes:
    """x times a gate that rises from 0 to 1. The gate is within 1e-7, under two roundoffs."""
    if kind == GELU:  # the normal distribution's tail, by Abramowitz and Stegun, 26.2.17
        t = 1 / (1 + 0.2316419 * abs(x))
        series = t * (
            0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
        )
        return max(x, 0.0) - abs(x) * series * decay(0.5 * x * x) * (0.5 * GELU_SCALE)
    if kind == MISH:
        return x * _tanh(_softplus(x, 0.0, 0.0), 0.0, 0.0)
    return x * _sigmoid(x if kind == SILU else 2 * GELU_SCALE * (x + GELU_CUBIC * x * x * x), 0.0, 0.0)


@kernel
def _relax_dipping(kind: int, neuron: Neuron, roundoff: float, sloped: bool) -> Neuron:
    low, high = neuron.low, neuron.high
    at_low, at_high = dipping(kind, low), dipping(kind, high)
    gain = _chord_gain(neuron, at_low, at_high, sloped)
    slope, piece = double(gain), (high - low) * (1 / _PIECES)

    least = min(at_low - slope * low, at_high - slope * high)
    most = max(at_low - slope * low, at_high - slope * high)
    at_ends = lowest = min(at_low, at_high)
    for sample in range(1, _PIECES):
        x = low + sample * piece
        y = dipping(kind, x)
        least, most, lowest = min(least, y - slope * x), max(most, y - slope * x), min(lowest, y)
    sag = CURVATURE / 8 * piece * piece  # the most that a function leaves its chord between two samples
    in_trough = max(lowest - sag, -DIP)
    lowest = if_less(low, TROUGH[1], if_less(TROUGH[0], high, in_trough, at_ends), at_ends)
    highest = max(at_low, at_high)

    # Over a wide range the gaps of ReLU say more, and about a level line the values do.
    relu_low, relu_high = max(low, 0.0) - slope * low, max(high, 0.0) - slope * high
    relu_least = min(min(relu_low, relu_high), _if_between(low, 0.0, high, 0.0, relu_low))
    least = max(max(least - sag, relu_least - DIP), lowest - max(slope * low, slope * high))
    most = min(min(most + sag, max(relu_low, relu_high)), highest - min(slope * low, slope * high))
    allowance = roundoff * 2 * LIBRARY_ERROR * (1 + max(-low, high)) + UNDERFLOW
    return _in_band(neuron, gain, (least, most), (lowest, highest), allowance, roundoff)


@kernel
def relax(kind: int, neuron: Neuron, a: float, b: float, roundoff: float, sloped: bool) -> Neuron:
    """`neuron` after one of `KINDS`. Unless `sloped`, the line is level, which is interval arithmetic."""
    if kind == RESCALE:
        return _relax_rescale(neuron, a, b, roundoff, sloped)
    if kind == CLIP:
        return _relax_clip(neuron, a, b, roundoff, sloped)
    if kind == RELU:
        return _relax_relu(neuron, a, b, roundoff, sloped)
    if kind == LEAKY_RELU:
        return _relax_leaky_relu(neuron, a, b, roundoff, sloped)
    if kind == TANH:
        return _relax_tanh(neuron, a, b, roundoff, sloped)
    if kind == SIGMOID:
        return _relax_sigmoid(neuron, a, b, roundoff, sloped)
    if kind == SOFTPLUS:
        return _relax_softplus(neuron, a, b, roundoff, sloped)
    if kind == ELU:
        return _relax_elu(neuron, a, b, roundoff, sloped)
    return _relax_dipping(kind, neuron, roundoff, sloped)
