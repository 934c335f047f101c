"""The blocks' fields as OPC UA values."""

import logging

from ..driver import missing_extra

try:
    from asyncua import ua
except ImportError:
    raise missing_extra("opcua", "opcua") from None

Value = bool | int | float | str | tuple[float, ...]

TYPES = {
    bool: ua.VariantType.Boolean,
    int: ua.VariantType.Int32,
    float: ua.VariantType.Float,
    str: ua.VariantType.String,
    tuple: ua.VariantType.Float,
}

logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it logs each failed attempt, where the alarm tells once


def variant(value: Value) -> ua.Variant:
    return ua.Variant(list(value) if isinstance(value, tuple) else value, TYPES[type(value)])
