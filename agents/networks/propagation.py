"""Carries affine forms through a network, `LANES` boxes at a time.

Each neuron's value, in the exact run and in every float32 run, is

    centre + Σ slope[k] * symbol[k] + deviation,    |symbol[k]| ≤ 1,    |deviation| ≤ remainder.

A `form` is the planes (centre, *slopes, remainder). A layer maps the deviations linearly, by its weights
or by its relaxation's slopes, and adds a *local* error of its own: its rounding and its relaxation's band.
The forward pass bounds the deviations by intervals, which is enough for each neuron's range. At the last
dense layer, a backward pass sums each local error times its true influence, so that errors can cancel.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handrail.agents.networks.lanes import LANES, TILE, multiply, tiled
from handrail.agents.networks.layers import Activation, Dense, Layer
from handrail.agents.networks.relaxations import DENSE, KINDS, Ranges, Rounding, relax
from handrail.envs.compiled import entry, kernel

MAX_NEURONS = 2**19  # in all layers together, and the most symbols: `Rounding.slack` assumes it
OVERFLOW = 2.0**126  # a quarter of the largest float32


class Program(NamedTuple):
    """Layers as flat arrays. Layer `l` has `widths[l]` inputs, and `starts[l, p]` locates its part `p`."""

    kinds: np.ndarray
    widths: np.ndarray
    starts: np.ndarray
    values: np.ndarray
    last_dense: int


FIRST, SECOND, WEIGHT, ABSOLUTE, TRANSPOSE = range(5)


def as_program(layers: Sequence[Layer], widths: Sequence[int]) -> Program:
    """`widths` counts the inputs, and then each layer's outputs."""
    kinds, parts = [], []
    for layer, width in zip(layers, widths[1:], strict=True):
        kinds.append(KINDS.index(layer.kind))
        matrices = [np.empty(0)] * 3
        if isinstance(layer, Dense):
            additions = np.count_nonzero(layer.weight, axis=1) - (layer.bias == 0)  # adding zero is exact
            vectors = (layer.bias, np.maximum(additions, 0))
            matrices = [tiled(matrix) for matrix in (layer.weight, np.abs(layer.weight), layer.weight.T)]
        else:
            vectors = (layer.alpha, 0.0) if isinstance(layer, Activation) else layer.parameters()
        parts += [np.repeat(np.broadcast_to(vector, width), LANES) for vector in vectors] + matrices
    starts = np.cumsum([0] + [len(part) for part in parts[:-1]]).reshape(len(layers), -1)
    last_dense = max((index for index, kind in enumerate(kinds) if kind == DENSE), default=-1)
    return Program(np.array(kinds), np.array(widths), starts, np.concatenate(parts, dtype=float), last_dense)


class Workspace(NamedTuple):
    """The planes for one block of boxes. It belongs to one thread."""

    forms: np.ndarray  # (2, symbols + 2, plane): a dense layer reads one and writes the other
    ranges: Ranges
    slopes: np.ndarray  # (layers, plane)
    local: np.ndarray  # (layers + 1, plane), the inputs' first
    scratch: np.ndarray  # (2, plane)
    failed: np.ndarray  # (plane,): nonzero where a run may overflow or meet NaN
    total: np.ndarray  # (LANES,)

    @staticmethod
    def allocate(program: Program, symbols: int) -> "Workspace":
        plane = -(-int(program.widths.max()) // TILE) * TILE * LANES + LANES  # odd, to spread over the cache

        def planes(*shape: int) -> np.ndarray:
            size = plane * int(np.prod(shape))
            memory = np.zeros(size + 8)
            start = -memory.ctypes.data % 64 // 8  # vectors that straddle cache lines are slow
            return memory[start : start + size].reshape(*shape, plane)

        layers = len(program.kinds)
        return Workspace(
            planes(2, symbols + 2),
            Ranges(*planes(3)),
            planes(layers),
            planes(layers + 1),
            planes(2),
            planes(),
            np.zeros(LANES),
        )


@kernel
def _sum_slopes(form: np.ndarray, count: int, spread: np.ndarray) -> None:
    for i in range(count):
        spread[i] = 0.0
    for symbol in range(1, len(form) - 1):
        plane = form[symbol]
        for i in range(count):
            spread[i] += abs(plane[i])


@kernel
def _enclose(form: np.ndarray, count: int, ranges: Ranges) -> None:
    centre, remainder = form[0], form[-1]
    for i in range(count):
        radius = ranges.spread[i] + remainder[i]
        ranges.low[i], ranges.high[i] = centre[i] - radius, centre[i] + radius


@kernel
def _measure(form: np.ndarray, count: int, work: Workspace, size: np.ndarray) -> None:
    """Bound the neurons' absolute values in `size`, and mark those that are too large, or NaN."""
    centre, remainder = form[0], form[-1]
    for i in range(count):
        size[i] = abs(centre[i]) + work.ranges.spread[i] + remainder[i]
        work.failed[i] += not size[i] < OVERFLOW


@kernel
def _round_inputs(form: np.ndarray, count: int, work: Workspace, rounding: Rounding) -> None:
    _sum_slopes(form, count, work.ranges.spread)
    size, remainder = work.scratch[0], form[-1]
    _measure(form, count, work, size)
    for i in range(count):
        remainder[i] += (rounding.roundoff + rounding.slack) * size[i] + rounding.underflow
        work.local[0, i] = remainder[i]
    _enclose(form, count, work.ranges)


@kernel
def _dense(
    program: Program, layer: int, source: np.ndarray, form: np.ndarray, work: Workspace, rounding: Rounding
) -> None:
    """Take `source` through a dense layer, into `form`.

    Let S be the sum of the terms' absolute values, and z their sum. The products are off by at most uS
    together, for a roundoff u. In any order, a partial sum is at most the sum of the terms of one sign,
    (S + |z|) / 2, plus the error E so far. So n additions give E ≤ uS + nu((S + |z|) / 2 + E).
    """
    inputs, outputs = program.widths[layer], program.widths[layer + 1]
    centre, remainder, local = form[0], form[-1], work.local[layer + 1]
    size, terms = work.scratch[0], work.scratch[1]
    for plane in range(len(form) - 1):
        multiply(program.values[program.starts[layer, WEIGHT] :], outputs, inputs, source[plane], form[plane])
    absolute = program.values[program.starts[layer, ABSOLUTE] :]
    multiply(absolute, outputs, inputs, source[-1], remainder)
    _measure(source, inputs * LANES, work, size)
    multiply(absolute, outputs, inputs, size, terms)
    _sum_slopes(form, outputs * LANES, work.ranges.spread)

    bias, additions = (
        program.values[program.starts[layer, FIRST] :],
        program.values[program.starts[layer, SECOND] :],
    )
    for i in range(outputs * LANES):
        centre[i] += bias[i]
        magnitude = terms[i] + abs(bias[i])
        partial_sum = 0.5 * (magnitude + abs(centre[i]) + work.ranges.spread[i] + remainder[i])
        growth = rounding.roundoff * additions[i]  # at most ½, so 1 / (1 − growth) ≤ 1 + 2 growth
        error = (rounding.roundoff * magnitude + growth * partial_sum) * (1 + 2 * growth)
        local[i] = error + rounding.slack * magnitude + rounding.underflow
        remainder[i] += local[i]
        work.failed[i] += not magnitude < OVERFLOW


@kernel
def _add_influence(influence: np.ndarray, local: np.ndarray, neurons: int, total: np.ndarray) -> None:
    for neuron in range(neurons):
        for lane in range(LANES):
            i = neuron * LANES + lane
            total[lane] += abs(influence[i]) * local[i]


@kernel
def _tighten(program: Program, remainder: np.ndarray, work: Workspace, rounding: Rounding) -> None:
    """The backward pass, from each neuron of the last dense layer to the inputs."""
    outputs = program.widths[program.last_dense + 1]
    for output in range(outputs):
        influence, spare = work.scratch[0], work.scratch[1]
        influence[: outputs * LANES] = 0.0
        influence[output * LANES : (output + 1) * LANES] = 1.0
        work.total[:] = 0.0
        for layer in range(program.last_dense, -1, -1):
            before, after = program.widths[layer], program.widths[layer + 1]
            _add_influence(influence, work.local[layer + 1], after, work.total)
            if program.kinds[layer] == DENSE:
                multiply(program.values[program.starts[layer, TRANSPOSE] :], before, after, influence, spare)
                influence, spare = spare, influence
            else:
                slopes = work.slopes[layer]
                for i in range(after * LANES):
                    influence[i] *= slopes[i]
        _add_influence(influence, work.local[0], program.widths[0], work.total)
        for lane in range(LANES):
            # The forward remainder is this sum with no cancelling, so it scales this sum's rounding.
            i = output * LANES + lane
            remainder[i] = work.total[lane] + rounding.slack * remainder[i]


@kernel
def _propagate_block(program: Program, work: Workspace, rounding: Rounding, affine: bool) -> int:
    """Take `work.forms[0]` through the network, and say which of `work.forms` is the outputs'."""
    side, form = 0, work.forms[0]
    work.failed[:] = 0.0
    _round_inputs(form, program.widths[0] * LANES, work, rounding)
    for layer, kind in enumerate(program.kinds):
        count = program.widths[layer + 1] * LANES
        if kind == DENSE:
            side = 1 - side
            source, form = form, work.forms[side]
            _dense(program, layer, source, form, work, rounding)
            if affine and layer == program.last_dense:
                _tighten(program, form[-1], work, rounding)
            _enclose(form, count, work.ranges)
        else:
            a, b = (
                program.values[program.starts[layer, FIRST] :][:count],
                program.values[program.starts[layer, SECOND] :][:count],
            )
            relax(kind, a, b, form, work.ranges, work.slopes[layer], work.local[layer + 1], rounding, affine)
            _measure(form, count, work, work.scratch[0])
    return side


@entry(nogil=True)
def propagate(
    program: Program,
    work: Workspace,
    rounding: Rounding,
    affine: bool,
    inputs: tuple[np.ndarray, np.ndarray, np.ndarray],
    outputs: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """From inputs (centre, generators, remainder), fill outputs (centre, slopes, remainder, low, high)."""
    boxes, _, symbols = inputs[1].shape
    centre, slopes, remainder, low, high = outputs
    for first in range(0, boxes, LANES):
        form = work.forms[0]
        for lane in range(LANES):
            box = min(first + lane, boxes - 1)  # spare lanes repeat the last box
            for neuron in range(program.widths[0]):
                i = neuron * LANES + lane
                form[0, i], form[-1, i] = inputs[0][box, neuron], inputs[2][box, neuron]
                for symbol in range(symbols):
                    form[1 + symbol, i] = inputs[1][box, neuron, symbol]

        form = work.forms[_propagate_block(program, work, rounding, affine)]

        failures = work.total
        failures[:] = 0.0
        _add_influence(work.failed, work.failed, len(work.failed) // LANES, failures)
        for lane in range(min(LANES, boxes - first)):
            box, sound = first + lane, failures[lane] == 0
            for neuron in range(program.widths[-1]):
                i = neuron * LANES + lane
                centre[box, neuron] = form[0, i] if sound else 0.0
                remainder[box, neuron] = form[-1, i] if sound else np.inf
                low[box, neuron] = work.ranges.low[i] if sound else -np.inf
                high[box, neuron] = work.ranges.high[i] if sound else np.inf
                for symbol in range(symbols):
                    slopes[box, neuron, symbol] = form[1 + symbol, i] if sound else 0.0
