"""The table of methods: what shared code has to know about each, without importing any of them.

A method's code is in `methods/<name>/`: `check.py` has `check_of(spec)`, and `network.py` has `graph_for(settings)`.
"""

from dataclasses import dataclass

# The encoder's first MLP has activations whose ranges differ sixtyfold. In 8 bits it alone moves a score by up to 6%.
TOO_FINE_FOR_8_BITS = "blocks.0/mlp/fc2"


@dataclass(frozen=True)
class MethodTraits:
    is_watch: bool = False  # it reads the stream of frames and raises alarms; any other method judges parts
    needs_label: bool = False  # it compares a part with the label that came with it
    # The kinds of transformer layer that the CPU runtime may run in 8 bits, as the verdicts were measured to hold.
    # Those that move the scores most come last, and are given up first.
    eight_bit_layers: tuple[str, ...] = ()
    bfloat16_modules: tuple[str, ...] = ()  # those that it may run in bfloat16, where the processor has that
    verdict_outputs: int | None = None  # a verdict needs only so many of the graph's outputs; the rest serve `explain`


METHODS = {
    "crossmodal": MethodTraits(
        eight_bit_layers=("qkv", "fc1", "proj", "fc2"),
        bfloat16_modules=("attn", TOO_FINE_FOR_8_BITS, "embed*", "to_shape/layers/*", "to_colour/layers/*"),
        verdict_outputs=2,
    ),
    "cfm": MethodTraits(),
    "bank": MethodTraits(),
    "prn": MethodTraits(eight_bit_layers=("qkv", "fc1"), bfloat16_modules=("attn",)),
    "label": MethodTraits(needs_label=True),
    "stead": MethodTraits(is_watch=True),
}


def traits_of(method: str) -> MethodTraits:
    """A method of a newer release gets the defaults, so that its recipe can be listed. Opening its check is refused."""
    return METHODS.get(method, MethodTraits())
