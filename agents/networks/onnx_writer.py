"""Writes layers as an ONNX file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from handrail.agents.networks.layers import DEFAULT_ALPHA, Clip, Dense, Layer, Rescale
from handrail.agents.networks.onnx_reader import ACTIVATION_NAMES
from handrail.envs.files import atomic

_OPERATORS = {name: operator for operator, name in ACTIVATION_NAMES.items()}


def write_onnx(layers: Sequence[Layer], inputs: int, outputs: int, path: Path) -> None:
    """The graph maps `input` (n, inputs) to `output` (n, outputs). Equal layers give equal bytes."""
    steps = [step for layer in layers for step in _steps(layer)]
    names = ["input", *(f"value{index}" for index in range(1, len(steps))), "output"]
    nodes, weights = [], []
    for index, (operator, arrays, attributes) in enumerate(steps):
        tensors = [numpy_helper.from_array(array, f"weight{index}_{i}") for i, array in enumerate(arrays)]
        operands = [names[index], *(tensor.name for tensor in tensors)]
        nodes.append(helper.make_node(operator, operands, [names[index + 1]], **attributes))
        weights += tensors
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["n", inputs])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["n", outputs])],
        weights,
    )
    opsets = [helper.make_opsetid("", 13)]
    model = helper.make_model(graph, producer_name="handrail", ir_version=7, opset_imports=opsets)

    with atomic(path) as scratch:
        scratch.write_bytes(model.SerializeToString())


def _steps(layer: Layer) -> list[tuple[str, list[np.ndarray], dict]]:
    if isinstance(layer, Dense):
        return [("Gemm", [layer.weight, layer.bias], {"transB": 1})]
    if isinstance(layer, Rescale):
        return [("Mul", [layer.scale], {}), ("Add", [layer.shift], {})]
    if isinstance(layer, Clip):  # ONNX's Clip takes one limit for all neurons
        return [("Max", [layer.low], {}), ("Min", [layer.high], {})]
    return [(_OPERATORS[layer.name], [], {"alpha": layer.alpha} if layer.name in DEFAULT_ALPHA else {})]
