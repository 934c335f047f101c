"""The blocks as bytes, laid out as a PLC lays out a structure of their fields."""

import struct
from dataclasses import dataclass

from .fields import (
    COMMAND_FIELDS,
    LABEL_BYTES,
    MAX_MEASUREMENTS,
    STATUS_FLAGS,
    STATUS_VALUES,
    CommandBlock,
    StatusBlock,
    label_text,
)

COMMAND_NUMBERS = COMMAND_FIELDS[2:-1]  # between the two flags and the label


@dataclass(frozen=True)
class Layout:
    """The flags are the bits of the first byte, from the lowest. The other parts are formats of `struct`."""

    byte_order: str
    flags: str  # that byte, with the padding up to the first number
    label_length: str  # what stands before a string's characters

    @property
    def command_size(self) -> int:
        return struct.calcsize(self._command_format)

    @property
    def values_offset(self) -> int:
        """In the status block. The heartbeat is the first of them."""
        return struct.calcsize(self.byte_order + self.flags)

    @property
    def status_size(self) -> int:
        offset, values = self.pack(StatusBlock(measurement_count=MAX_MEASUREMENTS), STATUS_VALUES)
        return offset + len(values)

    def unpack(self, raw: bytes) -> CommandBlock:
        flags, *numbers, length, label = struct.unpack(self._command_format, raw)
        return CommandBlock(
            trigger=bool(flags & 1),
            set_label=bool(flags & 2),
            label=label_text(label[: max(length, 0)]),
            **dict(zip(COMMAND_NUMBERS, numbers, strict=True)),
        )

    def pack(self, status: StatusBlock, fields: tuple[str, ...]) -> tuple[int, bytes]:
        """The offset and the bytes of all flags, or else of all values. Unused measurements stay out."""
        if fields[0] in STATUS_FLAGS:
            bits = sum(1 << bit for bit, flag in enumerate(STATUS_FLAGS) if getattr(status, flag))
            return 0, struct.pack(self.byte_order + self.flags, bits)
        numbers: list[int | float] = []
        for field in STATUS_VALUES:
            value = getattr(status, field)
            numbers += value[: status.measurement_count] if isinstance(value, tuple) else [value]
        formats = "".join("f" if isinstance(number, float) else "i" for number in numbers)
        return self.values_offset, struct.pack(self.byte_order + formats, *numbers)

    @property
    def _command_format(self) -> str:
        return f"{self.byte_order}{self.flags}{len(COMMAND_NUMBERS)}i{self.label_length}{LABEL_BYTES}s"
