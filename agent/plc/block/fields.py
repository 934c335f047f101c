"""The fields. PLC programs declare them in this order, so only append.

A `bool` is a BOOL, an `int` a DINT and a `float` a REAL. The PLC's names are these in CamelCase.
"""

from dataclasses import dataclass, fields

MAX_MEASUREMENTS = 32  # one for each bit of `measurements_ok`
LABEL_BYTES = 32
UNKNOWN = -32768.0  # in place of NaN, which faults some PLCs


@dataclass(frozen=True)
class CommandBlock:
    """What the PLC writes. The flags come first, so a read that sees one rise sees what the PLC set before it."""

    trigger: bool = False  # acts on its rising edge
    set_label: bool = False  # likewise
    part_id: int = 0
    plc_ms: int = 0  # the PLC's clock, which it holds still while `trigger` is set; 0 for none
    ack_id: int = 0  # the `result_id` that the PLC has taken
    wanted_recipe: int = 0
    label: str = ""


@dataclass(frozen=True)
class StatusBlock:
    """What the station writes."""

    ready: bool = False
    busy: bool = False
    result_valid: bool = False
    trigger_seen: bool = False
    alarm: bool = False
    simulated: bool = False
    shadow: bool = False
    heartbeat: int = 0
    recipe_number: int = 0
    pass_count: int = 0
    reject_count: int = 0
    fault_count: int = 0
    # The result
    result_id: int = 0
    result_part_id: int = 0
    result_recipe: int = 0
    verdict: int = 0
    reason: int = 0
    lane: int = 0
    age_ms: int = 0
    exposed_ms: int = 0  # on the PLC's clock, at the earliest; 0 if unknown
    x_mm: float = 0.0
    y_mm: float = 0.0
    score_percent: float = 0.0
    measurement_count: int = 0
    measurements_ok: int = 0  # bit n for measurement n
    measurements: tuple[float, ...] = (0.0,) * MAX_MEASUREMENTS


COMMAND_FIELDS = tuple(field.name for field in fields(CommandBlock))
STATUS_FIELDS = tuple(field.name for field in fields(StatusBlock))
STATUS_FLAGS = tuple(field.name for field in fields(StatusBlock) if field.type is bool)
STATUS_VALUES = STATUS_FIELDS[len(STATUS_FLAGS) :]


def plc_name(field: str) -> str:
    """`result_id` is `ResultId`."""
    return field.title().replace("_", "")


def label_text(raw: bytes) -> str:
    """UTF-8, up to the first zero byte."""
    return raw.partition(b"\0")[0].decode(errors="replace")
