"""Carries affine forms through a network, `LANES` boxes at a time.

Each neuron's value, in the exact run and in every float32 run, is

    centre + Σ slopes[k] * symbol[k] + deviation,    |symbol[k]| ≤ 1,    |deviation| ≤ remainder.

A *stage* is a dense layer and the neuron-wise layers after it. It multiplies the deviations by its weights
and then by each neuron's `gain`, and adds a `local` error: its rounding and its relaxations' bands. The
forward pass bounds the deviations by intervals, which is enough for each neuron's range. After the last
dense layer, a backward pass sums each local error times its influence on an output, so that paths cancel.
A layer norm is a dense layer that takes away the mean, and then a gain that is known to lie in a range.

Centres are float64. The rest is small beside them and is kept in float32, whose rounding is counted too.
"""

import math
from typing import NamedTuple

import numpy as np

from handrail.agents.networks.packing import (
    ABSOLUTE,
    ADDITIONS,
    BACKWARD,
    BIAS,
    DENSE,
    FIRST,
    INPUT,
    NORMALIZE,
    SECOND,
    TRANSPOSE,
    WEIGHTS,
    PackedNetwork,
)
from handrail.agents.networks.relaxations import LIBRARY_ERROR, UNDERFLOW, Neuron, relax
from handrail.agents.networks.simd import LANES, TILE, double, load, multiply, single, store
from handrail.envs.runtime.compiled import entry, kernel
from handrail.envs.runtime.simd import Lanes

OVERFLOW = 2.0**100  # the allowance alone is larger where a float32 run can overflow
LOW, HIGH, BULK = range(3)  # the planes of the results: the outputs' range, and the sum of all magnitudes met
LEAST_GAIN, MOST_GAIN, MEAN_ERROR = range(3)  # what is known of a layer norm's run


class Arithmetic(NamedTuple):
    affine: bool  # otherwise, interval arithmetic
    roundoff: float  # u, the relative error of one float32 operation
    slack: float  # at least twice the relative error of our longest float32 sum of positive terms


def arithmetic_for(packed: PackedNetwork, symbols: int, affine: bool, roundoff: float) -> Arithmetic:
    return Arithmetic(
        affine, roundoff, 4 * roundoff * (int(packed.widths.sum()) + len(packed.kinds) + symbols + 16)
    )


class StagePlanes(NamedTuple):
    """The planes of one stage."""

    centre: np.ndarray
    slopes: np.ndarray  # a plane for each symbol
    remainder: np.ndarray
    size: np.ndarray  # see `_close`


class BlockMemory(NamedTuple):
    """The planes for one block of boxes. It belongs to one thread."""

    forms: tuple[StagePlanes, StagePlanes]  # a dense layer reads one and writes the other
    gains: np.ndarray  # a plane for each stage
    local: np.ndarray  # a plane for each stage
    influences: np.ndarray  # two planes
    results: np.ndarray  # three planes
    norm: np.ndarray  # one plane


def memory_for(packed: PackedNetwork, symbols: int) -> BlockMemory:
    neurons = -(-int(packed.widths.max()) // TILE) * TILE + 1  # odd, to spread the planes over the cache

    def planes(*counts: int, dtype: type = np.float32) -> np.ndarray:
        size = int(np.prod(counts)) * neurons * LANES
        memory: np.ndarray = np.empty(size + 16, dtype)
        start = -memory.ctypes.data % 64 // memory.itemsize  # vectors that straddle cache lines are slow
        return memory[start : start + size].reshape(*counts, neurons, LANES)

    first, second = (StagePlanes(planes(dtype=float), planes(symbols), planes(), planes()) for _ in range(2))
    stages = len(packed.widths)
    return BlockMemory(
        (first, second),
        planes(stages),
        planes(stages),
        planes(2),
        planes(3, dtype=float),
        planes(dtype=float),
    )


@kernel
def _apply_weights(packed: PackedNetwork, stage: int, source: StagePlanes, form: StagePlanes) -> None:
    shape = (packed.widths[stage], packed.widths[stage - 1])
    weights, absolute = packed.starts[stage, WEIGHTS], packed.starts[stage, ABSOLUTE]
    multiply(packed.double_matrices[weights:], *shape, source.centre, form.centre)
    for symbol in range(len(form.slopes)):
        multiply(packed.matrices[weights:], *shape, source.slopes[symbol], form.slopes[symbol])
    multiply(packed.matrices[absolute:], *shape, source.remainder, form.remainder)
    multiply(packed.matrices[absolute:], *shape, source.size, form.size)


@kernel
def _summation_error(magnitude: Lanes, total: Lanes, additions: float, arithmetic: Arithmetic) -> Lanes:
    """The error of a float32 sum of products, in any order, where Σ|term| ≤ magnitude and |Σ term| ≤ total.

    The products are off by at most u·magnitude together. A partial sum is at most the sum of the terms of one
    sign, (magnitude + total) / 2, plus the error so far, which the slack covers.
    """
    return arithmetic.roundoff * (1 + arithmetic.slack) * (magnitude + 0.5 * additions * (magnitude + total))


@kernel
def _open(
    packed: PackedNetwork, stage: int, form: StagePlanes, index: int, reach: Lanes, arithmetic: Arithmetic
) -> Neuron:
    """A neuron after the stage's opening. Its `d` is its slopes' terms and its deviation, at most `reach`."""
    centre, local = load(form.centre, index), single(0.0)
    if packed.openings[stage] == INPUT:
        # The run's rounding of the input, ours of the slopes, and the remainder that was given.
        rounding = arithmetic.roundoff * (abs(single(centre)) + 2 * reach) + UNDERFLOW
        local = (rounding + load(form.size, index)) * (1 + arithmetic.slack)
    elif packed.openings[stage] != BACKWARD:
        step = packed.first_steps[stage]
        bias, additions = packed.parameters[step, index, BIAS], packed.parameters[step, index, ADDITIONS]
        centre, magnitude = centre + bias, load(form.size, index) + abs(bias)
        local = _summation_error(magnitude, abs(single(centre)) + reach, additions, arithmetic) + UNDERFLOW
    radius = reach + local
    return Neuron(centre, single(1.0), reach, local, centre - radius, centre + radius)


@kernel
def _close(
    neuron: Neuron, spread: Lanes, inherited: Lanes, form: StagePlanes, index: int, arithmetic: Arithmetic
) -> tuple[Lanes, Lanes]:
    """Store a neuron's form, and return its local error and its size.

    The size bounds the value, with twice the spread on top. That adds at least u·n·|weights|·spread to the
    error of the next sum of n products, which covers the rounding of its slopes.
    """
    for symbol in range(len(form.slopes)):
        store(form.slopes[symbol], index, neuron.gain * load(form.slopes[symbol], index))
    spread, inherited = abs(neuron.gain) * spread, abs(neuron.gain) * inherited
    # The rounding of those slopes, and of the backward pass through this neuron and its weights.
    local = (neuron.local + arithmetic.roundoff * spread) * (
        1 + arithmetic.slack
    ) + arithmetic.slack * inherited
    size = abs(single(neuron.centre)) + 3 * spread + inherited + local
    store(form.centre, index, neuron.centre)
    store(form.remainder, index, inherited + local)
    store(form.size, index, size)
    return local, size


@kernel
def _reach_of(form: StagePlanes, index: int, arithmetic: Arithmetic) -> tuple[Lanes, Lanes]:
    """The most that a neuron's slopes add to its centre, and the most that its deviation does."""
    slopes = single(0.0)
    for symbol in range(len(form.slopes)):
        slopes = slopes + abs(load(form.slopes[symbol], index))
    return slopes * (1 + arithmetic.slack), load(form.remainder, index) * (1 + arithmetic.slack)


@kernel
def _bound_layer_norm(
    packed: PackedNetwork,
    stage: int,
    source: StagePlanes,
    form: StagePlanes,
    work: BlockMemory,
    arithmetic: Arithmetic,
) -> Lanes:
    """Fill `work.norm` for the centred values in `form`. Returns the sum of squares, which a run may form.

    With c the centres and v the rest, |c + v|² = |c|² + 2 c·v + |v|², and |c + v| ≥ |c| + c·v / |c|.
    """
    count = packed.counts[packed.first_steps[stage]]
    centres = cross = rest = squares = double(0.0)
    for index in range(count):
        spread, inherited = _reach_of(form, index, arithmetic)
        neuron = _open(packed, stage, form, index, spread + inherited, arithmetic)
        deviation, size = double(inherited + neuron.local), double(load(source.size, index))
        centres, cross = centres + neuron.centre * neuron.centre, cross + abs(neuron.centre) * deviation
        rest, squares = rest + (deviation + spread) * (deviation + spread), squares + size * size
    for symbol in range(len(form.slopes)):
        along = double(0.0)
        for index in range(count):
            along = along + load(form.centre, index) * load(form.slopes[symbol], index)
        cross = cross + abs(along)
    cross, rest = cross * (1 + arithmetic.slack), rest * (1 + arithmetic.slack)
    length: Lanes = math.sqrt(centres)
    shortest = max(length - cross / max(length, 1e-300), 0.0)

    relative = 2 * (count + 4) * arithmetic.roundoff  # twice the error of a mean, beside its terms' size
    error = 2 * relative * squares / count + UNDERFLOW  # covers even mean(x²) − mean(x)²
    epsilon = packed.epsilons[stage]
    store(work.norm, LEAST_GAIN, 1 / math.sqrt((centres + 2 * cross + rest) / count + error + epsilon))
    store(work.norm, MOST_GAIN, 1 / math.sqrt(max(shortest * shortest / count - error, 0.0) + epsilon))
    store(work.norm, MEAN_ERROR, relative * math.sqrt(squares / count) + UNDERFLOW)
    return single(squares)


@kernel
def _normalized(neuron: Neuron, norm: np.ndarray, roundoff: float) -> Neuron:
    """A centred neuron, divided by the standard deviation."""
    least, most, size = load(norm, LEAST_GAIN), load(norm, MOST_GAIN), max(-neuron.low, neuron.high)
    gain = single(0.5 * (least + most))
    allowance = most * (load(norm, MEAN_ERROR) + LIBRARY_ERROR * roundoff * size) + UNDERFLOW
    local = gain * neuron.local + single(max(most - gain, gain - least) * size + allowance)
    low, high = min(least * neuron.low, most * neuron.low), max(least * neuron.high, most * neuron.high)
    return Neuron(gain * neuron.centre, gain, neuron.reach, local, low - allowance, high + allowance)


@kernel
def _finish_stage(
    packed: PackedNetwork, stage: int, form: StagePlanes, work: BlockMemory, arithmetic: Arithmetic
) -> Lanes:
    """Take each neuron through the stage's steps. Returns the sum of the magnitudes that it met."""
    bulk = single(0.0)
    normalized = packed.counts[packed.first_steps[stage]] if packed.openings[stage] == NORMALIZE else 0
    for index in range(packed.widths[stage]):
        spread, inherited = _reach_of(form, index, arithmetic)
        neuron = _open(packed, stage, form, index, spread + inherited, arithmetic)
        if index < normalized:
            neuron = _normalized(neuron, work.norm, arithmetic.roundoff)
        for step in range(packed.first_steps[stage] + 1, packed.first_steps[stage + 1]):
            if index >= packed.counts[step]:
                continue
            bulk = bulk + neuron.local
            a, b = packed.parameters[step, index, FIRST], packed.parameters[step, index, SECOND]
            neuron = relax(packed.kinds[step], neuron, a, b, arithmetic.roundoff, arithmetic.affine)
        local, size = _close(neuron, spread, inherited, form, index, arithmetic)

        bulk = bulk + (size + neuron.reach)
        store(work.gains[stage], index, neuron.gain)
        store(work.local[stage], index, local)
        if stage == len(packed.widths) - 1:
            store(work.results[LOW], index, neuron.low)
            store(work.results[HIGH], index, neuron.high)
    return bulk


@kernel
def _backward(packed: PackedNetwork, last: int, output: int, work: BlockMemory) -> Lanes:
    """Σ |influence| * local error, over all neurons, for one neuron of stage `last`."""
    influence, spare = work.influences[0], work.influences[1]
    for index in range(packed.widths[last]):
        store(influence, index, index == output)
    total = single(0.0)
    for stage in range(last, -1, -1):
        for index in range(packed.widths[stage]):
            total = total + abs(load(influence, index)) * load(work.local[stage], index)
            store(influence, index, load(influence, index) * load(work.gains[stage], index))
        if stage > 0:
            transpose = packed.matrices[packed.starts[stage, TRANSPOSE] :]
            multiply(transpose, packed.widths[stage - 1], packed.widths[stage], influence, spare)
            influence, spare = spare, influence
    return total


@kernel
def _propagate_block(packed: PackedNetwork, work: BlockMemory, arithmetic: Arithmetic) -> int:
    """Take `work.forms[0]` through the network, and say which of `work.forms` is the outputs'."""
    side, bulk = 0, single(1.0)
    for stage, opening in enumerate(packed.openings):
        if opening in (DENSE, NORMALIZE):
            side = 1 - side
            _apply_weights(packed, stage, work.forms[1 - side], work.forms[side])
            if opening == NORMALIZE:
                bulk = bulk + _bound_layer_norm(
                    packed, stage, work.forms[1 - side], work.forms[side], work, arithmetic
                )
        elif opening == BACKWARD and arithmetic.affine:
            for output in range(packed.widths[stage]):
                flushed = UNDERFLOW * bulk  # influences that underflow, times the deviations that they miss
                remainder = _backward(packed, stage - 1, output, work) + flushed
                store(work.forms[side].remainder, output, remainder)
        bulk = bulk + _finish_stage(packed, stage, work.forms[side], work, arithmetic)
    store(work.results[BULK], 0, bulk)
    return side


@entry(nogil=True)
def propagate(
    packed: PackedNetwork,
    work: BlockMemory,
    arithmetic: Arithmetic,
    inputs: tuple[np.ndarray, np.ndarray, np.ndarray],
    outputs: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """From inputs (centre, generators, remainder), fill outputs (centre, slopes, remainder, low, high)."""
    given_centre, generators, given_remainder = inputs
    boxes, _, symbols = generators.shape
    centre, slopes, remainder, low, high = outputs
    for first in range(0, boxes, LANES):
        form = work.forms[0]
        for lane in range(LANES):
            box = min(first + lane, boxes - 1)  # spare lanes repeat the last box
            for i in range(packed.widths[0]):
                form.centre[i, lane], form.size[i, lane] = given_centre[box, i], given_remainder[box, i]
                form.remainder[i, lane] = 0.0  # the given one is a local error: `_open` reads it from `size`
                for symbol in range(symbols):
                    form.slopes[symbol, i, lane] = generators[box, i, symbol]

        form = work.forms[_propagate_block(packed, work, arithmetic)]

        for lane in range(min(LANES, boxes - first)):
            box, finite = first + lane, work.results[BULK, 0, lane] < OVERFLOW  # False for NaN
            for i in range(packed.widths[-1]):
                centre[box, i] = form.centre[i, lane] if finite else 0.0
                remainder[box, i] = form.remainder[i, lane] if finite else np.inf
                low[box, i] = work.results[LOW, i, lane] if finite else -np.inf
                high[box, i] = work.results[HIGH, i, lane] if finite else np.inf
                for symbol in range(symbols):
                    slopes[box, i, symbol] = form.slopes[symbol, i, lane] if finite else 0.0
