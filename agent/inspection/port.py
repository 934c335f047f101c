"""The port: all that a PLC protocol sees of the station."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Annotated, Any, NamedTuple, Protocol, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from depthgate.models.errors import causes
from depthgate.models.result import Result
from depthgate.models.verdict import Finding

from .alarms import Alarm
from .events import ProcessEvent
from .status import Signals, Status

PADDING = "\0 \t\r\n"  # with which a PLC fills its strings

ProductName = Annotated[str, Field(pattern=r"^[^./\\\x00-\x1f][^/\\\x00-\x1f]*$", max_length=128)]  # never a path
Label = Annotated[str | None, Field(max_length=128), AfterValidator(lambda text: (text or "").strip(PADDING) or None)]
PlcMs = Annotated[int, Field(ge=-(2**63), lt=2**64)]  # only its low 32 bits count
R = TypeVar("R", bound="Request")


class Refused(Exception):
    """A command that was not carried out. The message is for whoever sent it."""


class Request(BaseModel):
    """The arguments of a command. They come from outside, so every link has them checked in the same way."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @classmethod
    def parse(cls: type[R], arguments: Mapping[str, Any]) -> R:
        """Raises Refused."""
        try:
            return cls.model_validate(arguments)
        except ValidationError as error:
            raise Refused(causes(error)) from None


class TriggerRequest(Request):
    part_id: str | None = Field(None, min_length=1, max_length=128)
    seq: int | None = Field(None, ge=-(2**63), lt=2**64)  # tells a new trigger from one that is delivered again
    label: Label = None
    plc_ms: PlcMs | None = None  # the PLC's clock when it triggered


class ClockRequest(Request):
    plc_ms: PlcMs


class LabelRequest(Request):
    label: Label


class ProductRequest(Request):
    name: ProductName | None = None
    number: int | None = Field(None, ge=0, le=65535)

    @model_validator(mode="after")
    def _name_or_number(self) -> "ProductRequest":
        if (self.name is None) == (self.number is None):
            raise ValueError("give a recipe's name or its number")
        return self


class LabelReply(NamedTuple):
    label: str | None
    checked: bool  # whether the recipe in use has a label check


class ChangeOutcome(NamedTuple):
    """How a change of recipe ended: with an error, or with the recipe that serves now."""

    recipe: str = ""
    recipe_sha: str = ""
    warning: str = ""
    error: str = ""

    def to_dict(self) -> dict[str, str]:
        """Only the fields that are set."""
        return {name: text for name, text in self._asdict().items() if text}


class Backlog(Protocol):
    """The results on record that no broker has confirmed, including those from before a restart."""

    def unsent(self, up_to_id: int, limit: int) -> list[tuple[int, str]]:
        """Id and JSON, oldest first."""

    def mark_sent(self, ids: Sequence[int]) -> None:
        """Never blocks, and may come before the result itself is written."""


class PlcPort(Protocol):
    """One link's view of the station. Any thread may call it. When the link closes, its listeners and alarms end."""

    @property
    def is_trigger_source(self) -> bool:
        """Whether this is the link that triggers and acknowledges. The others only watch."""

    # Commands. Each raises Refused if the station file does not allow it to this link.

    def trigger(self, request: TriggerRequest, fault: Finding | None = None) -> None:
        """Ask for a verdict on the part in view. With a `fault`, that is the answer."""

    def acknowledge(self, result_id: int | None = None) -> None:
        """Release the result that `signals` holds. With an id, only if it is still that one."""

    def note_clock(self, request: ClockRequest) -> None:
        """Take in a reading of the PLC's clock, on which results then state their exposure."""

    def select_product(self, request: ProductRequest) -> Future[ChangeOutcome]:
        """From this call until that product serves, every verdict is a fault."""

    def set_label(self, request: LabelRequest) -> LabelReply:
        """Set the batch's label, for parts whose trigger brings none."""

    # Results and status. Listeners are called on the verdict's thread and must not block; they may raise queue.Full.

    def on_verdict(self, listener: Callable[[Result, float], None]) -> None:
        """Each result that is to be signalled, with the time.monotonic after which it must not be."""

    def on_result(self, name: str, listener: Callable[[Result], None]) -> None:
        """Each result, also in shadow mode, for what is not a signal. Drops are counted under `name`."""

    def on_process_event(self, listener: Callable[[ProcessEvent], None]) -> None:
        """Each process alarm, when it is raised and when it ends."""

    def signals(self) -> Signals: ...

    def status(self) -> Status: ...

    def measurement_names(self) -> tuple[str, ...]:
        """Those of the recipe in use, in its order. They change only when the status's `recipe_sha` does."""

    @property
    def backlog(self) -> Backlog: ...

    # The link's own health

    def report_link(self, trouble: str | None) -> None:
        """Why the link cannot connect or listen, or None once it can."""

    def report_alarm(self, alarm: Alarm, detail: str | None) -> None:
        """Raise one of the station's alarms, or clear it with None."""

    def count_drop(self, name: str) -> None: ...
