"""An ONNX model with its transformer blocks' weights and activations in 8 bits, for processors that gain from it."""

from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..arrays import Array

Kinds = tuple[str, ...]  # of layers, by their names in a block

MICROSOFT = "com.microsoft"  # the domain of ONNX Runtime's own ops
SMOOTHING = 0.75  # how much of an outlying channel's range moves from the activations into the weights
INT8_MAX = 127


class Linear(NamedTuple):
    """A linear layer, as ONNX has it."""

    product: onnx.NodeProto  # the MatMul
    add: onnx.NodeProto  # of the bias


class QuantisedLayer(NamedTuple):
    input_scale: Array  # (inputs,) by which the activations are multiplied first
    weights: Array  # (inputs, outputs) int8
    weight_step: Array  # (outputs,)
    bias: Array


def linear_layers(model: onnx.ModelProto, kinds: Kinds) -> list[Linear]:
    """Those of these kinds in the transformer blocks."""
    stored = {tensor.name for tensor in model.graph.initializer}
    adds = {node.input[1]: node for node in model.graph.node if node.op_type == "Add" and node.input[0] in stored}
    layers = []
    for node in model.graph.node:
        is_wanted = node.op_type == "MatMul" and "/blocks" in node.name and node.name.split("/")[-2] in kinds
        if is_wanted and node.input[1] in stored and node.output[0] in adds:
            layers.append(Linear(node, adds[node.output[0]]))
    return layers


def returning_layer_inputs(model: bytes, kinds: Kinds) -> bytes | None:
    """The model, with the inputs of those layers as its outputs. None if it has no such layer."""
    probe = onnx.load_from_string(model)
    del probe.graph.output[:]
    for layer in linear_layers(probe, kinds):
        probe.graph.output.append(helper.make_empty_tensor_value_info(layer.product.input[0]))
    return bytes(probe.SerializeToString()) if probe.graph.output else None


def quantised(model: bytes, kinds: Kinds, layer_inputs: list[Array]) -> bytes:
    """`layer_inputs` holds some real inputs of each layer."""
    original = onnx.load_from_string(model)
    graph = original.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    replacements: dict[str, list[onnx.NodeProto]] = {}
    for layer, inputs in zip(linear_layers(original, kinds), layer_inputs, strict=True):
        weights = numpy_helper.to_array(stored[layer.product.input[1]])
        bias = numpy_helper.to_array(stored[layer.add.input[0]])
        for role, array in quantise_layer(weights, bias, inputs)._asdict().items():
            name = f"{layer.product.name}.{role}"
            stored[name] = numpy_helper.from_array(array, name)
        replacements[layer.product.name] = _quantised_nodes(layer)
        replacements[layer.add.name] = []

    nodes = [new for node in graph.node for new in replacements.get(node.name, [node])]
    used_names = {name for node in nodes for name in node.input}
    used_tensors = [tensor for name, tensor in stored.items() if name in used_names]
    new_graph = helper.make_graph(nodes, graph.name, graph.input, graph.output, used_tensors)
    opsets = [*original.opset_import, helper.make_opsetid(MICROSOFT, 1)]
    return bytes(helper.make_model(new_graph, opset_imports=opsets, ir_version=original.ir_version).SerializeToString())


def _quantised_nodes(layer: Linear) -> list[onnx.NodeProto]:
    input_scale, weights, weight_step, bias = (f"{layer.product.name}.{role}" for role in QuantisedLayer._fields)
    scaled, no_zero_point = f"{layer.product.name}.scaled", ""
    operands = [scaled, weights, weight_step, no_zero_point, bias]
    return [
        helper.make_node("Mul", [layer.product.input[0], input_scale], [scaled]),
        helper.make_node("DynamicQuantizeMatMul", operands, layer.add.output, domain=MICROSOFT),
    ]


def quantise_layer(weights: Array, bias: Array, inputs: Array) -> QuantisedLayer:
    """A few outlying channels would use up the one range that all activations share, so they are scaled down first."""
    rows = inputs.reshape(-1, len(weights))
    peaks = np.abs(rows).max(0)
    peaks = np.maximum(peaks, np.median(peaks) / 2) + 1e-6
    weight_rms = np.sqrt(np.square(weights).mean(1)) + 1e-9
    scale = peaks**SMOOTHING / weight_rms ** (1 - SMOOTHING)
    scaled = weights * scale[:, None]

    # Without VNNI the products of two neighbouring weights are added in 16 bits, so their sum must fit 8 bits too.
    largest = np.maximum(np.abs(scaled).max(0), np.abs(scaled[::2] + scaled[1::2]).max(0))
    step = largest / INT8_MAX + 1e-12
    rounded = np.rint(scaled / step)
    mean_error = (rows.mean(0) / scale) @ (scaled - rounded * step)  # which the bias makes up for
    return QuantisedLayer(1 / scale, rounded.astype(np.int8), step, bias + mean_error)
