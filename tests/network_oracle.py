"""Oracles and random networks for the tests in this folder. They share no code with the product."""

from itertools import pairwise

import mpmath
import numpy as np
import onnxruntime

from handrail.agents.networks import Activation, Clip, Dense, Network, Rescale

# Sums and products of float32 numbers are exact at this precision, as rationals would be.
exactly = mpmath.mp.clone()
exactly.prec = 1200
functions = mpmath.mp.clone()
functions.prec = 120

OPERATORS = {
    "relu": Activation("relu"),
    "leaky_relu": Activation("leaky_relu", 0.1),
    "steep_leaky_relu": Activation("leaky_relu", 3.0),
    "tanh": Activation("tanh"),
    "sigmoid": Activation("sigmoid"),
    "softplus": Activation("softplus"),
    "elu": Activation("elu"),
    "shallow_elu": Activation("elu", 0.3),
    "steep_elu": Activation("elu", 2.5),
    "clip": Clip(-0.3, 0.7),
    "cap": Clip(-np.inf, 0.2),
    "rescale": Rescale(-1.7, 0.4),
}

_ACTIVATIONS = {
    "relu": lambda x, alpha: max(x, 0),
    "leaky_relu": lambda x, alpha: x if x > 0 else alpha * x,
    "tanh": lambda x, alpha: functions.tanh(x),
    "sigmoid": lambda x, alpha: 1 / (1 + functions.exp(-x)),
    "softplus": lambda x, alpha: functions.log1p(functions.exp(x)),
    "elu": lambda x, alpha: x if x > 0 else alpha * functions.expm1(x),
}


def exact_output(network, point):
    """The outputs at one point, without rounding (to 120 bits, through smooth activations)."""
    x = [exactly.mpf(value) for value in point]
    for layer in network.layers:
        if isinstance(layer, Activation):
            x = [_ACTIVATIONS[layer.name](value, layer.alpha) for value in x]
        elif isinstance(layer, Dense):
            rows = zip(layer.weight.tolist(), layer.bias.tolist(), strict=True)
            x = [exactly.fdot(row, x) + bias for row, bias in rows]
        elif isinstance(layer, Rescale):
            x = [a * v + b for v, a, b in zip(x, layer.scale.tolist(), layer.shift.tolist(), strict=True)]
        else:
            x = [
                min(max(v, a), b) for v, a, b in zip(x, layer.low.tolist(), layer.high.tolist(), strict=True)
            ]
        x = [exactly.mpf(value) for value in x]
    return x


def run_onnx(path, points):
    """onnxruntime's outputs, one point at a time where the graph fixes its batch size."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(str(path), options)
    (source,) = session.get_inputs()
    batches = np.float32(points).reshape(-1, 1 if source.shape[0] == 1 else len(points), *source.shape[1:])
    return np.reshape([session.run(None, {source.name: batch})[0] for batch in batches], (len(points), -1))


def random_network(rng, widths, between, after=(), gain=1.0):
    """Dense layers of these widths, with the layers `between` them and `after` the last."""
    layers = []
    for inputs, outputs in pairwise(widths):
        weight = rng.normal(size=(outputs, inputs)) * gain / np.sqrt(inputs)
        layers += [*(between if layers else ()), Dense(weight, rng.normal(size=outputs) * 0.3)]
    return Network([*layers, *after])


def points_in(rng, low, high, count):
    """(count, *low.shape) points of the boxes: about half of the coordinates are at an end."""
    share = np.clip(rng.uniform(-0.5, 1.5, (count, *np.shape(low))), 0, 1)
    return np.clip(low + share * (high - low), low, high)
