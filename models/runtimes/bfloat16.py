"""Running some modules of an OpenVINO model in bfloat16, and the rest in FP32."""

from collections.abc import Collection, Mapping

import numpy as np

from ..arrays import Array
from .linear import bias_of, is_in, linear_layers, set_bias, weights_of
from .openvino_setup import openvino, ops

FP32 = openvino.Type.f32


def centre_keys(model: openvino.Model, layer_inputs: Mapping[str, Array]) -> None:
    """Take each attention's mean key out of its bias, in place. The softmax ignores it, and it would cost two bits."""
    for product in linear_layers(model, ["qkv"]):
        weights = weights_of(product)
        rows = layer_inputs[product.get_friendly_name()].reshape(-1, len(weights))
        queries, _, values = np.split(bias_of(product), 3)
        _, mean_key, _ = np.split(rows.mean(0) @ weights, 3)
        set_bias(product, np.concatenate([queries, -mean_key, values]))


def convert(model: openvino.Model, modules: Collection[str]) -> None:
    """Change the model in place. A module is named as in torch, and counts without the modules inside it."""
    nodes = [node for node in model.get_ordered_ops() if is_in(node, modules) and _computes_floats(node)]
    inside = {node.get_name() for node in nodes}
    for node in nodes:
        for operand in node.inputs():
            source = operand.get_source_output()
            if source.get_node().get_name() not in inside and source.get_element_type() == FP32:
                operand.replace_source_output(ops.convert(source, "bf16").output(0))
        for output in node.outputs():
            readers = [reader for reader in output.get_target_inputs() if reader.get_node().get_name() not in inside]
            widened = ops.convert(output, "f32").output(0)
            for reader in readers:
                reader.replace_source_output(widened)
    model.validate_nodes_and_infer_types()


def _computes_floats(node: openvino.Node) -> bool:
    return node.get_type_name() not in ("Constant", "Convert") and node.get_output_element_type(0) == FP32
