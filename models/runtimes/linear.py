"""Finding and editing the linear layers of the transformer blocks, in an OpenVINO model that came from torch."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from ..arrays import Array
from .openvino_setup import openvino, ops


def is_in(node: openvino.Node, modules: Collection[str]) -> bool:
    """Whether one of these torch modules made the node: `qkv` or `attn/*` made /blocks.0/attn/qkv/MatMul."""
    path, _, _ = node.get_friendly_name().rpartition("/")
    return any(fnmatchcase(path, f"*/{module}") for module in modules)


def linear_layers(model: openvino.Model, kinds: Collection[str]) -> list[openvino.Node]:
    """The matrix products of these kinds of layer."""
    products = (node for node in model.get_ordered_ops() if node.get_type_name() == "MatMul")
    return [node for node in products if "/blocks" in node.get_friendly_name() and is_in(node, kinds)]


def returning_layer_inputs(model: openvino.Model, kinds: Collection[str]) -> openvino.Model:
    """A copy of the model whose outputs are the inputs of those layers."""
    copy = model.clone()
    return openvino.Model([layer.input_value(0) for layer in linear_layers(copy, kinds)], copy.get_parameters())


def weights_of(product: openvino.Node) -> Array:
    """(inputs, outputs)"""
    return _constant_at(product.input(1))


def bias_of(product: openvino.Node) -> Array:
    return _constant_at(_bias_input(product))


def set_bias(product: openvino.Node, bias: Array) -> None:
    _bias_input(product).replace_source_output(ops.constant(bias).output(0))


def replace_layer(product: openvino.Node, replacement: openvino.Node) -> None:
    """Of the product together with its bias."""
    for reader in _bias_input(product).get_node().output(0).get_target_inputs():
        reader.replace_source_output(replacement.output(0))


def _bias_input(product: openvino.Node) -> openvino.Input:
    """The other operand of the sum that follows the product."""
    [reader] = product.output(0).get_target_inputs()
    return reader.get_node().input(1 - reader.get_index())


def _constant_at(operand: openvino.Input) -> Array:
    values: Array = operand.get_source_output().get_node().get_data()
    return values
