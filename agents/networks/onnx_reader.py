"""Reads an ONNX graph that is one chain of supported operators, and refuses any other by name."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from handrail.agents.networks.layers import Activation, Clip, Dense, Layer, Rescale

ACTIVATION_NAMES = {
    "Relu": "relu",
    "LeakyRelu": "leaky_relu",
    "Tanh": "tanh",
    "Sigmoid": "sigmoid",
    "Softplus": "softplus",
    "Elu": "elu",
}
# An operator that completes the layer which the one before began, and the parameter that it gives.
_COMPLETES = {("MatMul", "Add"): "bias", ("Mul", "Add"): "shift", ("Max", "Min"): "high"}


@dataclass
class _Chain:
    """The graph so far. `shape` is that of one sample's value, without the batch axis."""

    value: str
    shape: tuple[int, ...]
    layers: list[Layer] = field(default_factory=list)
    last_operator: str = ""

    @property
    def width(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class _Node:
    operator: str
    attributes: dict[str, Any]
    position: int  # of the chain's value among the operands
    constants: list[np.ndarray | None]  # the other operands; None for one that is left out

    def constant(self, index: int) -> np.ndarray:
        value = self.optional(index, None)
        if value is None:
            raise ValueError("an operand is missing")
        return value

    def optional(self, index: int, default: Any) -> Any:
        value = self.constants[index] if index < len(self.constants) else None
        return default if value is None else value

    def require(self, **expected: Any) -> None:
        """Each attribute is absent or has this value, in every entry."""
        for name, value in expected.items():
            if np.any(np.asarray(self.attributes.get(name, value)) != value):
                raise ValueError(f"{name}={self.attributes[name]} is not supported")


def read_onnx(path: Path) -> list[Layer]:
    """The layers for one sample, its input and output flattened."""
    try:
        model = onnx.load(path, format="protobuf")
    except OSError as error:
        raise ValueError(f"cannot be read ({error.strerror})") from None
    except onnx.checker.ValidationError as error:
        raise ValueError(f"its weights are in another file, which must lie beside it: {error}") from None
    except DecodeError:
        model = onnx.ModelProto()
    graph = model.graph
    if not graph.node or not model.opset_import:
        raise ValueError("not an ONNX file, or a truncated one")
    for node in graph.node:
        if node.domain not in ("", "ai.onnx") or node.op_type not in (*_READERS, "Constant"):
            name = f"{node.domain}.{node.op_type}".lstrip(".")
            raise ValueError(f"operator {name} is not supported; use only {', '.join(sorted(_READERS))}")

    constants = {tensor.name: _array(tensor) for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    if len(inputs) != 1 or len(graph.output) != 1:
        raise ValueError(f"expected one input and one output, not {len(inputs)} and {len(graph.output)}")
    chain = _Chain(inputs[0].name, _sample_shape(inputs[0]))
    for node in graph.node:
        try:
            _read_node(node, chain, constants)
        except ValueError as error:
            raise ValueError(f"operator {node.op_type}: {error}") from None
    if chain.value != graph.output[0].name:
        raise ValueError(f"the output {graph.output[0].name!r} is not the result of the last operator")
    if all(isinstance(layer, Activation) for layer in chain.layers):  # nothing else gives the width
        chain.layers.append(Clip(np.full(chain.width, -np.inf), np.full(chain.width, np.inf)))
    return chain.layers


def _array(tensor: TensorProto) -> np.ndarray:
    if tensor.data_type not in (TensorProto.FLOAT, TensorProto.INT64):
        raise ValueError(f"{tensor.name!r} is not float32")
    return numpy_helper.to_array(tensor)


def _sample_shape(value: onnx.ValueInfoProto) -> tuple[int, ...]:
    if value.type.tensor_type.elem_type != TensorProto.FLOAT:
        raise ValueError(f"the input {value.name!r} is not float32")
    sizes = tuple(axis.dim_value for axis in value.type.tensor_type.shape.dim)
    shape = sizes[1:] if len(sizes) > 1 else sizes
    if not shape or min(shape) < 1:
        raise ValueError(f"the input {value.name!r} needs a fixed size on every axis after the batch")
    return shape


def _read_node(node: onnx.NodeProto, chain: _Chain, constants: dict[str, np.ndarray]) -> None:
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if len(node.output) != 1 or node.output[0] in constants or node.output[0] == chain.value:
        raise ValueError("expected one result, with a new name")
    if node.op_type == "Constant":
        if not isinstance(attributes.get("value"), TensorProto):
            raise ValueError("only a tensor `value` is supported")
        constants[node.output[0]] = _array(attributes["value"])
        return
    if node.op_type == "Identity" and node.input and node.input[0] in constants:  # torch's shared weights
        constants[node.output[0]] = constants[node.input[0]]
        return

    if [name for name in node.input if name and name not in constants] != [chain.value]:
        raise ValueError("its operands must be the last result and constants; branches are not supported")
    position = list(node.input).index(chain.value)
    if position > 0 and node.op_type not in ("Add", "Sub", "Mul", "Max", "Min"):
        raise ValueError("the last result must be its first operand")
    operands = [constants.get(name) for name in node.input if name != chain.value]
    layer = _READERS[node.op_type](_Node(node.op_type, attributes, position, operands), chain)

    if layer is not None:
        if parameter := _COMPLETES.get((chain.last_operator, node.op_type)):
            begun: Any = chain.layers.pop()
            layer = replace(begun, **{parameter: layer.parameters()[1]})
        chain.layers.append(layer)
        chain.last_operator = node.op_type
    chain.value = node.output[0]


def _per_neuron(constant: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(constant, (1, *shape)).ravel()
    except ValueError:
        raise ValueError(
            f"a constant of shape {np.shape(constant)} does not fit a value of shape {shape}"
        ) from None


def _dense(weight: np.ndarray, bias: Any, chain: _Chain, before: tuple = (), after: tuple = ()) -> Dense:
    """`before` and `after` are the axes of size 1 around the result's neurons."""
    if weight.ndim != 2 or weight.shape[1] != chain.width:
        raise ValueError(f"its weights do not fit a value of shape {chain.shape}")
    chain.shape = (*before, len(weight), *after)
    return Dense(weight, _per_neuron(bias, (len(weight),)))


def _gemm(node: _Node, chain: _Chain) -> Layer:
    node.require(alpha=1.0, beta=1.0, transA=0)
    weight = node.constant(0) if node.attributes.get("transB") else node.constant(0).T
    return _dense(weight, node.optional(1, 0.0), chain)  # old exporters leave the flattening to Gemm


def _matmul(node: _Node, chain: _Chain) -> Layer:
    if chain.shape[-1] != chain.width:
        raise ValueError(f"a value of shape {chain.shape} is not a vector")
    return _dense(node.constant(0).T, 0.0, chain, before=chain.shape[:-1])


def _conv(node: _Node, chain: _Chain) -> Layer:
    node.require(group=1, dilations=1, pads=0)
    weight, padding = node.constant(0), node.attributes.get("auto_pad", b"NOTSET")
    if weight.shape[1:] != chain.shape or padding not in (b"NOTSET", b"VALID"):
        raise ValueError("only a kernel that covers its whole input, unpadded, is supported")
    return _dense(
        weight.reshape(len(weight), -1), node.optional(1, 0.0), chain, after=(1,) * (weight.ndim - 2)
    )


def _with_constant(node: _Node, chain: _Chain) -> Layer:
    if len(node.constants) != 1 or "axis" in node.attributes:
        raise ValueError("only one constant operand, aligned with the last axes, is supported")
    constant = _per_neuron(node.constant(0), chain.shape)
    one, zero = np.ones_like(constant), np.zeros_like(constant)
    match node.operator:
        case "Add":
            return Rescale(one, constant)
        case "Sub":
            return Rescale(-one, constant) if node.position else Rescale(one, -constant)
        case "Mul":
            return Rescale(constant, zero)
        case "Div":
            if not np.all((np.abs(constant) > 2.0**-126) & (np.abs(constant) < 2.0**126)):
                raise ValueError("a divisor is zero, or too near the limits of float32")
            return Rescale(one / constant, zero)
        case "Max":
            return Clip(constant, one * np.inf)
    return Clip(-one * np.inf, constant)


def _clip(node: _Node, chain: _Chain) -> Layer:
    low = node.optional(0, node.attributes.get("min", -np.inf))  # attributes until opset 11
    high = node.optional(1, node.attributes.get("max", np.inf))
    return Clip(_per_neuron(low, chain.shape), _per_neuron(high, chain.shape))


def _activation(node: _Node, chain: _Chain) -> Layer:
    return Activation(ACTIVATION_NAMES[node.operator], node.attributes.get("alpha"))


def _flatten(node: _Node, chain: _Chain) -> None:
    node.require(axis=1)
    chain.shape = (chain.width,)


def _reshape(node: _Node, chain: _Chain) -> None:
    target = [int(size) for size in np.ravel(node.optional(0, node.attributes.get("shape", ())))]
    if len(target) != 2 or target[1] not in (-1, chain.width) or target == [-1, -1] or target[0] > 1:
        raise ValueError(f"only flattening each sample is supported, not the shape {target}")
    chain.shape = (chain.width,)


_READERS: dict[str, Any] = {
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Conv": _conv,
    "Clip": _clip,
    "Flatten": _flatten,
    "Reshape": _reshape,
    "Identity": lambda node, chain: None,
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Max", "Min"), _with_constant),
    **dict.fromkeys(ACTIVATION_NAMES, _activation),
}
