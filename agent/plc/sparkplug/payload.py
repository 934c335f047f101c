"""Sparkplug B payloads: the few fields of its protobuf schema that an edge node needs."""

from collections.abc import Mapping
from datetime import datetime, timezone
from enum import Enum
from typing import Any

from ..driver import missing_extra

try:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    from google.protobuf.message import DecodeError
except ImportError:
    raise missing_extra("sparkplug", "sparkplug") from None

SEQ_WRAP = 256  # for both `seq` and `bdSeq`

Value = bool | int | float | str | None
_Field = descriptor_pb2.FieldDescriptorProto

# Built at import instead of by protoc, whose output is tied to one version of the protobuf library.
_SCHEMA = {
    "Metric": {
        "name": (1, _Field.TYPE_STRING),
        "timestamp": (3, _Field.TYPE_UINT64),
        "datatype": (4, _Field.TYPE_UINT32),
        "is_null": (7, _Field.TYPE_BOOL),
        "long_value": (11, _Field.TYPE_UINT64),
        "double_value": (13, _Field.TYPE_DOUBLE),
        "boolean_value": (14, _Field.TYPE_BOOL),
        "string_value": (15, _Field.TYPE_STRING),
    },
    "Payload": {"timestamp": (1, _Field.TYPE_UINT64), "seq": (3, _Field.TYPE_UINT64)},
}


class Datatype(Enum):
    """Sparkplug's number for a type, and the field that carries its value."""

    INT64 = 4, "long_value"
    DOUBLE = 10, "double_value"
    BOOLEAN = 11, "boolean_value"
    STRING = 12, "string_value"


def _payload_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for message, fields in _SCHEMA.items():
        described = file.message_type.add(name=message)
        for name, (number, kind) in fields.items():
            described.field.add(name=name, number=number, type=kind, label=_Field.LABEL_OPTIONAL)
    file.message_type[1].field.add(name="metrics", number=2, type_name=".Metric", label=_Field.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


_Payload = _payload_class()


def encode(metrics: Mapping[str, tuple[Datatype, Value]], seq: int | None, taken_at: Mapping[str, datetime]) -> bytes:
    """A death carries no `seq`. A metric that is not in `taken_at` was read just now."""
    now = datetime.now(timezone.utc)
    payload = _Payload(timestamp=_epoch_ms(now), seq=seq)
    for name, (datatype, value) in metrics.items():
        number, field = datatype.value
        if isinstance(value, str):
            value = value.encode(errors="replace").decode()  # protobuf refuses half a surrogate pair
        content = {"is_null": True} if value is None else {field: value}
        payload.metrics.add(name=name, timestamp=_epoch_ms(taken_at.get(name, now)), datatype=number, **content)
    return bytes(payload.SerializeToString())


def _epoch_ms(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


def decode_writes(payload: bytes) -> dict[str, Value]:
    """The strings and booleans that a command writes, by metric. Raises ValueError."""
    try:
        metrics = _Payload.FromString(payload).metrics
    except DecodeError:
        raise ValueError("not a Sparkplug B payload") from None
    return {
        metric.name: metric.string_value if metric.HasField("string_value") else metric.boolean_value
        for metric in metrics
    }
