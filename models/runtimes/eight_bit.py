"""An ONNX model with its transformer blocks' weights and activations in 8 bits, for processors that gain from it."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..arrays import Array

Kinds = tuple[str, ...]  # of layers, by their names in a block

MICROSOFT = "com.microsoft"  # the domain of ONNX Runtime's own ops
SHIFTED = 0.75  # how much of a loud channel's range moves from the activations into the weights


def layers_of(model: onnx.ModelProto, kinds: Kinds) -> list[tuple[onnx.NodeProto, onnx.NodeProto]]:
    """Each linear layer of these kinds in a block, as its MatMul and the Add of its bias."""
    stored = {tensor.name for tensor in model.graph.initializer}
    adds = {node.input[1]: node for node in model.graph.node if node.op_type == "Add" and node.input[0] in stored}
    in_blocks = (node for node in model.graph.node if node.op_type == "MatMul" and "/blocks" in node.name)
    products = (node for node in in_blocks if node.name.split("/")[-2] in kinds)
    return [(node, adds[node.output[0]]) for node in products if node.input[1] in stored and node.output[0] in adds]


def with_taps(model: bytes, kinds: Kinds) -> bytes | None:
    """The model whose outputs are what those layers are given; None if it has no such layer."""
    tapped = onnx.load_from_string(model)
    del tapped.graph.output[:]
    given = [node.input[0] for node, _ in layers_of(tapped, kinds)]
    tapped.graph.output.extend(map(helper.make_empty_tensor_value_info, given))
    return bytes(tapped.SerializeToString()) if tapped.graph.output else None


def quantised(model: bytes, kinds: Kinds, taps: list[Array]) -> bytes:
    """`taps` holds some of each layer's real inputs."""
    whole = onnx.load_from_string(model)
    graph = whole.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    instead: dict[str, list[onnx.NodeProto]] = {}
    for (product, add), tap in zip(layers_of(whole, kinds), taps, strict=True):
        weights, bias = (numpy_helper.to_array(stored[name]) for name in (product.input[1], add.input[0]))
        tensors = {f"{product.name}.{role}": one for role, one in _layer(weights, bias, tap).items()}
        stored |= {name: numpy_helper.from_array(one, name) for name, one in tensors.items()}
        (calm, steps, step, shifted), calmed = tensors, f"{product.name}.calmed"
        instead[add.name] = []
        instead[product.name] = [
            helper.make_node("Mul", [product.input[0], calm], [calmed]),
            helper.make_node("DynamicQuantizeMatMul", [calmed, steps, step, "", shifted], add.output, domain=MICROSOFT),
        ]
    nodes = [new for node in graph.node for new in instead.get(node.name, [node])]
    used = {name for node in nodes for name in node.input}
    tensors_used = [tensor for name, tensor in stored.items() if name in used]
    new = helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors_used)
    opsets = [*whole.opset_import, helper.make_opsetid(MICROSOFT, 1)]
    return bytes(helper.make_model(new, opset_imports=opsets, ir_version=whole.ir_version).SerializeToString())


def _layer(weights: Array, bias: Array, tap: Array) -> dict[str, Array]:
    """A few loud channels would use up the one range that all activations share, so they are scaled down first."""
    given = tap.reshape(-1, len(weights))
    loudness = np.abs(given).max(0)
    loudness = np.maximum(loudness, np.median(loudness) / 2) + 1e-6
    scale = loudness**SHIFTED / (np.sqrt(np.square(weights).mean(1)) + 1e-9) ** (1 - SHIFTED)
    scaled = weights * scale[:, None]
    # Without VNNI the products of two neighbouring weights are added in 16 bits, so their sum must fit 8 bits too.
    step = np.maximum(np.abs(scaled).max(0), np.abs(scaled[::2] + scaled[1::2]).max(0)) / 127 + 1e-12
    steps = np.rint(scaled / step)
    rounding = (given.mean(0) / scale) @ (scaled - steps * step)  # on a usual input, which the bias takes back
    return {"calm": 1 / scale, "steps": steps.astype(np.int8), "step": step, "bias": bias + rounding}
