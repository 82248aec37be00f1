"""Carries affine forms through a network, `LANES` boxes at a time.

Each neuron's value, in the exact run and in every float32 run, is

    centre + Σ slopes[k] * symbol[k] + deviation,    |symbol[k]| ≤ 1,    |deviation| ≤ remainder.

A *stage* is a dense layer and the neuron-wise layers after it. It multiplies the deviations by its weights
and then by each neuron's `gain`, and adds a `local` error: its rounding and its relaxations' bands. The
forward pass bounds the deviations by intervals, which is enough for each neuron's range. After the last
dense layer, a backward pass sums each local error times its influence on an output, so that paths cancel.

Centres are float64. The rest is small beside them and is kept in float32, whose rounding is counted too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handrail.agents.networks.lanes import LANES, TILE, Lanes, load, multiply, single, store, tiled
from handrail.agents.networks.layers import Activation, Dense, Layer
from handrail.agents.networks.relaxations import KINDS, UNDERFLOW, Neuron, relax
from handrail.envs.compiled import entry, kernel

MAX_NEURONS = 2**19  # in all stages together, and the most symbols, so that `Settings.slack` is small
OVERFLOW = 2.0**100  # the allowance alone is larger where a float32 run can overflow

# How a stage opens: by rounding the inputs, with a dense layer, or with the backward pass.
INPUT, DENSE, BACKWARD = range(3)


class Program(NamedTuple):
    """A network as arrays. A stage's opening is its first *step*, and each later layer is another."""

    widths: np.ndarray  # (stages,)
    openings: np.ndarray  # (stages,)
    first_steps: np.ndarray  # (stages + 1,)
    kinds: np.ndarray  # (steps,), of `KINDS`
    parameters: np.ndarray  # (steps, neurons, 2); a dense layer's are its bias and its count of additions
    starts: np.ndarray  # (stages, 3): where the weights, their absolute values and their transpose start
    matrices: np.ndarray  # `tiled`, in float32
    double_matrices: np.ndarray


def as_program(layers: Sequence[Layer], inputs: int) -> Program:
    """The stages are the inputs', one for each dense layer, and one for all that follows the last."""
    dense = [layer for layer in layers if isinstance(layer, Dense)]
    widths = [inputs, *(len(layer.bias) for layer in dense)]
    openings = [INPUT] + [DENSE] * len(dense)
    steps: list[Layer | None] = [None, *layers]  # None opens a stage that has no weights
    if dense:
        steps.insert(1 + max(i for i, step in enumerate(steps) if isinstance(step, Dense)), None)
        widths, openings = [*widths, widths[-1]], [*openings, BACKWARD]
    first_steps = [i for i, step in enumerate(steps) if step is None or isinstance(step, Dense)]

    kinds, parameters = np.full(len(steps), -1), np.zeros((len(steps), max(widths), 2))
    for i, step in enumerate(steps):
        if isinstance(step, Dense):
            terms = np.count_nonzero(step.weight, axis=1) + (step.bias != 0)  # adding zero is exact
            parameters[i, : len(terms)] = np.column_stack([step.bias, np.maximum(terms - 1, 0)])
        elif isinstance(step, Activation):
            kinds[i], parameters[i, :, 0] = KINDS.index(step.kind), step.alpha
        elif step is not None:
            pairs = np.column_stack(step.parameters())
            kinds[i], parameters[i, : len(pairs)] = KINDS.index(step.kind), pairs

    blocks = [np.empty(0, np.float32)] * 3
    blocks += [tiled(m) for layer in dense for m in (layer.weight, np.abs(layer.weight), layer.weight.T)]
    starts = np.cumsum([0] + [len(block) for block in blocks[:-1]]).reshape(-1, 3)
    matrices = np.concatenate(blocks)
    stages = np.array(widths), np.array(openings), np.array([*first_steps, len(steps)])
    return Program(*stages, kinds, parameters, starts, matrices, matrices.astype(float))


class Settings(NamedTuple):
    affine: bool  # otherwise, interval arithmetic
    roundoff: float  # u, the relative error of one float32 operation
    slack: float  # at least twice the relative error of our longest float32 sum of positive terms


def settings_for(program: Program, symbols: int, affine: bool, roundoff: float) -> Settings:
    return Settings(
        affine, roundoff, 4 * roundoff * (int(program.widths.sum()) + len(program.kinds) + symbols + 16)
    )


class Form(NamedTuple):
    """The planes of one stage."""

    centre: np.ndarray
    slopes: np.ndarray  # a plane for each symbol
    remainder: np.ndarray
    size: np.ndarray  # see `_close`


class Workspace(NamedTuple):
    """The planes for one block of boxes. It belongs to one thread."""

    forms: tuple[Form, Form]  # a dense layer reads one and writes the other
    gains: np.ndarray  # a plane for each stage
    local: np.ndarray  # a plane for each stage
    influences: np.ndarray  # two planes
    results: np.ndarray  # three planes: the outputs' low and high, and the sum of all magnitudes met


def workspace_for(program: Program, symbols: int) -> Workspace:
    neurons = -(-int(program.widths.max()) // TILE) * TILE + 1  # odd, to spread the planes over the cache

    def planes(*counts: int, dtype: type = np.float32) -> np.ndarray:
        size = int(np.prod(counts)) * neurons * LANES
        memory: np.ndarray = np.empty(size + 16, dtype)
        start = -memory.ctypes.data % 64 // memory.itemsize  # vectors that straddle cache lines are slow
        return memory[start : start + size].reshape(*counts, neurons, LANES)

    first, second = (Form(planes(dtype=float), planes(symbols), planes(), planes()) for _ in range(2))
    stages = len(program.widths)
    return Workspace((first, second), planes(stages), planes(stages), planes(2), planes(3, dtype=float))


@kernel
def _apply_weights(program: Program, stage: int, source: Form, form: Form) -> None:
    shape = (program.widths[stage], program.widths[stage - 1])
    weights, absolute = program.starts[stage, 0], program.starts[stage, 1]
    multiply(program.double_matrices[weights:], *shape, source.centre, form.centre)
    for symbol in range(len(form.slopes)):
        multiply(program.matrices[weights:], *shape, source.slopes[symbol], form.slopes[symbol])
    multiply(program.matrices[absolute:], *shape, source.remainder, form.remainder)
    multiply(program.matrices[absolute:], *shape, source.size, form.size)


@kernel
def _summation_error(magnitude: Lanes, total: Lanes, additions: float, settings: Settings) -> Lanes:
    """The error of a float32 sum of products, in any order, where Σ|term| ≤ magnitude and |Σ term| ≤ total.

    The products are off by at most u·magnitude together. A partial sum is at most the sum of the terms of one
    sign, (magnitude + total) / 2, plus the error so far, which the slack covers.
    """
    return settings.roundoff * (1 + settings.slack) * (magnitude + 0.5 * additions * (magnitude + total))


@kernel
def _open(program: Program, stage: int, form: Form, index: int, reach: Lanes, settings: Settings) -> Neuron:
    """A neuron after the stage's opening. Its `d` is its slopes' terms and its deviation, at most `reach`."""
    centre, local = load(form.centre, index), single(0.0)
    if program.openings[stage] == INPUT:
        # The run's rounding of the input, ours of the slopes, and the remainder that was given.
        rounding = settings.roundoff * (abs(single(centre)) + 2 * reach) + UNDERFLOW
        local = (rounding + load(form.size, index)) * (1 + settings.slack)
    elif program.openings[stage] == DENSE:
        step = program.first_steps[stage]
        bias, additions = program.parameters[step, index, 0], program.parameters[step, index, 1]
        centre, magnitude = centre + bias, load(form.size, index) + abs(bias)
        local = _summation_error(magnitude, abs(single(centre)) + reach, additions, settings) + UNDERFLOW
    radius = reach + local
    return Neuron(centre, single(1.0), reach, local, centre - radius, centre + radius)


@kernel
def _close(
    neuron: Neuron, spread: Lanes, inherited: Lanes, form: Form, index: int, settings: Settings
) -> tuple[Lanes, Lanes]:
    """Store a neuron's form, and return its local error and its size.

    The size bounds the value, with twice the spread on top. That adds at least u·n·|weights|·spread to the
    error of the next sum of n products, which covers the rounding of its slopes.
    """
    for symbol in range(len(form.slopes)):
        store(form.slopes[symbol], index, neuron.gain * load(form.slopes[symbol], index))
    spread, inherited = abs(neuron.gain) * spread, abs(neuron.gain) * inherited
    # The rounding of those slopes, and of the backward pass through this neuron and its weights.
    local = (neuron.local + settings.roundoff * spread) * (1 + settings.slack) + settings.slack * inherited
    size = abs(single(neuron.centre)) + 3 * spread + inherited + local
    store(form.centre, index, neuron.centre)
    store(form.remainder, index, inherited + local)
    store(form.size, index, size)
    return local, size


@kernel
def _finish_stage(program: Program, stage: int, form: Form, work: Workspace, settings: Settings) -> Lanes:
    """Take each neuron through the stage's steps. Returns the sum of the magnitudes that it met."""
    bulk = single(0.0)
    for index in range(program.widths[stage]):
        slopes = single(0.0)
        for symbol in range(len(form.slopes)):
            slopes = slopes + abs(load(form.slopes[symbol], index))
        spread = slopes * (1 + settings.slack)
        inherited = load(form.remainder, index) * (1 + settings.slack)

        neuron = _open(program, stage, form, index, spread + inherited, settings)
        for step in range(program.first_steps[stage] + 1, program.first_steps[stage + 1]):
            bulk = bulk + neuron.local
            a, b = program.parameters[step, index, 0], program.parameters[step, index, 1]
            neuron = relax(program.kinds[step], neuron, a, b, settings.roundoff, settings.affine)
        local, size = _close(neuron, spread, inherited, form, index, settings)

        bulk = bulk + (size + neuron.reach)
        store(work.gains[stage], index, neuron.gain)
        store(work.local[stage], index, local)
        if stage == len(program.widths) - 1:
            store(work.results[0], index, neuron.low)
            store(work.results[1], index, neuron.high)
    return bulk


@kernel
def _backward(program: Program, last: int, output: int, work: Workspace) -> Lanes:
    """Σ |influence| * local error, over all neurons, for one neuron of stage `last`."""
    influence, spare = work.influences[0], work.influences[1]
    for index in range(program.widths[last]):
        store(influence, index, index == output)
    total = single(0.0)
    for stage in range(last, -1, -1):
        for index in range(program.widths[stage]):
            total = total + abs(load(influence, index)) * load(work.local[stage], index)
            store(influence, index, load(influence, index) * load(work.gains[stage], index))
        if stage > 0:
            transpose = program.matrices[program.starts[stage, 2] :]
            multiply(transpose, program.widths[stage - 1], program.widths[stage], influence, spare)
            influence, spare = spare, influence
    return total


@kernel
def _propagate_block(program: Program, work: Workspace, settings: Settings) -> int:
    """Take `work.forms[0]` through the network, and say which of `work.forms` is the outputs'."""
    side, bulk = 0, single(1.0)
    for stage, opening in enumerate(program.openings):
        if opening == DENSE:
            side = 1 - side
            _apply_weights(program, stage, work.forms[1 - side], work.forms[side])
        elif opening == BACKWARD and settings.affine:
            for output in range(program.widths[stage]):
                flushed = UNDERFLOW * bulk  # influences that underflow, times the deviations that they miss
                remainder = _backward(program, stage - 1, output, work) + flushed
                store(work.forms[side].remainder, output, remainder)
        bulk = bulk + _finish_stage(program, stage, work.forms[side], work, settings)
    store(work.results[2], 0, bulk)
    return side


@entry(nogil=True)
def propagate(
    program: Program,
    work: Workspace,
    settings: Settings,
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
            for i in range(program.widths[0]):
                form.centre[i, lane], form.size[i, lane] = inputs[0][box, i], inputs[2][box, i]
                form.remainder[i, lane] = (
                    0.0  # the given one is a local error, so `_open` reads it from `size`
                )
                for symbol in range(symbols):
                    form.slopes[symbol, i, lane] = inputs[1][box, i, symbol]

        form = work.forms[_propagate_block(program, work, settings)]

        for lane in range(min(LANES, boxes - first)):
            box, finite = first + lane, work.results[2, 0, lane] < OVERFLOW  # False for NaN
            for i in range(program.widths[-1]):
                centre[box, i] = form.centre[i, lane] if finite else 0.0
                remainder[box, i] = form.remainder[i, lane] if finite else np.inf
                low[box, i] = work.results[0, i, lane] if finite else -np.inf
                high[box, i] = work.results[1, i, lane] if finite else np.inf
                for symbol in range(symbols):
                    slopes[box, i, symbol] = form.slopes[symbol, i, lane] if finite else 0.0
