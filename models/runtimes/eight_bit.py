"""Running the linear layers of an OpenVINO model's transformer blocks with weights and activations in 8 bits."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..method_table import TOO_FINE_FOR_8_BITS
from .hardware import has_vnni
from .linear import bias_of, is_in, linear_layers, replace_layer, set_bias, weights_of
from .openvino_setup import openvino, ops

SMOOTHING = 0.75  # how much of a wide channel's range moves from the activations into the weights
# Clipped activations lower the score of a defect, and few tokens show little of their range. So the range that was seen
# is widened: by half for 800 tokens, and twofold for 200.
HEADROOM_TOKENS = 200
INT8_MAX, UINT8_MAX = 127, 255


class QuantisedLayer(NamedTuple):
    low: Array  # (inputs,) the activations that become 0
    high: Array  # and 255
    weights: Array  # (inputs, outputs) int8
    weight_step: Array  # (outputs,)
    bias_shift: Array  # (outputs,) which makes up for `low`, and for the mean error of rounding


def convert(model: openvino.Model, kinds: Collection[str], layer_inputs: Mapping[str, Array]) -> None:
    """Change the model in place. `layer_inputs` holds some real inputs of each layer, by its name."""
    replace = _replace_operands if has_vnni() else _replace_with_convolution
    for product in linear_layers(model, kinds):
        if not is_in(product, [TOO_FINE_FOR_8_BITS]):
            layer = quantise_layer(weights_of(product), layer_inputs[product.get_friendly_name()])
            replace(product, layer)
    model.validate_nodes_and_infer_types()


def _replace_operands(product: openvino.Node, layer: QuantisedLayer) -> None:
    """OpenVINO turns this pattern into a product of integers."""
    product.input(0).replace_source_output(_activations(product, layer).output(0))
    weights = ops.multiply(ops.convert(ops.constant(layer.weights), "f32"), layer.weight_step[np.newaxis])
    product.input(1).replace_source_output(weights.output(0))
    set_bias(product, bias_of(product) + layer.bias_shift)


def _replace_with_convolution(product: openvino.Node, layer: QuantisedLayer) -> None:
    """Without VNNI, OpenVINO multiplies integers no faster than floats, but convolves them twice as fast.

    The transposes cost nothing, as long as the activations are quantised before them and the bias is added between.
    """
    swap_last_axes = [0, 2, 1]
    activations = ops.transpose(_activations(product, layer), swap_last_axes)
    integers = ops.constant(np.ascontiguousarray(layer.weights.T[..., np.newaxis]))
    weights = ops.multiply(ops.convert(integers, "f32"), layer.weight_step.reshape(-1, 1, 1))
    convolved = ops.convolution(activations, weights, strides=[1], pads_begin=[0], pads_end=[0], dilations=[1])
    biased = ops.add(convolved, (bias_of(product) + layer.bias_shift).reshape(1, -1, 1))
    replace_layer(product, ops.transpose(biased, swap_last_axes))


def _activations(product: openvino.Node, layer: QuantisedLayer) -> openvino.Node:
    limits = (layer.low, layer.high, np.float32(0), np.float32(UINT8_MAX))
    return ops.fake_quantize(product.input_value(0), *limits, levels=UINT8_MAX + 1)


def quantise_layer(weights: Array, inputs: Array) -> QuantisedLayer:
    """Each channel of the activations gets a step of its own, which is folded into the weights."""
    rows = inputs.reshape(-1, len(weights))
    low, step = _levels_of(rows, weights)
    scaled = weights * step[:, None]

    # Without VNNI the products of two neighbouring weights are added in 16 bits, so their sum must fit 8 bits too.
    largest = np.maximum(np.abs(scaled).max(0), np.abs(scaled[::2] + scaled[1::2]).max(0))
    weight_step = largest / INT8_MAX + 1e-20
    rounded = np.rint(scaled / weight_step)
    mean_levels = np.clip(np.rint((rows - low) / step), 0, UINT8_MAX).mean(0)
    bias_shift = rows.mean(0) @ weights - mean_levels @ (rounded * weight_step)
    return QuantisedLayer(low, low + UINT8_MAX * step, rounded.astype(np.int8), weight_step, bias_shift)


def _levels_of(rows: Array, weights: Array) -> tuple[Array, Array]:
    """Each channel's lowest level and its step. Narrow channels get the most room, as a defect may wake them."""
    least, mean, seen = rows.min(0), rows.mean(0), np.ptp(rows, axis=0) + 1e-6
    widths = np.maximum(seen, np.median(seen))
    weight_rms = np.sqrt(np.square(weights).mean(1)) + 1e-9
    shares = widths**SMOOTHING / weight_rms ** (1 - SMOOTHING)
    headroom = 1 + math.sqrt(HEADROOM_TOKENS / len(rows))
    spans = shares * headroom * (widths / shares).max()
    step = spans / UINT8_MAX
    low = mean - (mean - least) * spans / seen  # the room lies on each side as the values do
    return step * np.rint(low / step), step  # with 0 on a level, since GELU gives it so often
