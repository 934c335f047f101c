"""The one table of commands, for every link.

A change of recipe returns at once with `{"change": {"id": n, "state": "working"}}`. Ask `change` with that id until
its state is `done` or `failed`. Every change, made or refused, goes into `record.audit` under the asker's name.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from depthgate.models.errors import InputError, causes

from ..inspection.handshake import Refused
from ..inspection.state import Line
from ..recipes.store import RecipeBook
from ..record import marks
from .frame_tap import next_frame

Reply = dict[str, Any]
Name = Annotated[str, Field(pattern=r"^[^./\\\x00-\x1f][^/\\\x00-\x1f]*$", max_length=128)]  # never a path
Pixel = Annotated[int, Field(ge=0, le=16384)]
Length = Annotated[int, Field(ge=1, le=16384)]
Box = tuple[Pixel, Pixel, Length, Length]
Label = Annotated[
    str | None, Field(max_length=128), AfterValidator(lambda text: (text or "").strip("\0 \t\r\n") or None)
]
Share = Annotated[float, Field(ge=0, le=1)]
ResultId = Annotated[int, Field(ge=0, lt=2**63)]

PEOPLE = ("control", "web")  # the links that know who is asking


@dataclass(frozen=True)
class Asker:
    source: str  # the link
    who: str


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class _Trigger(_Arguments):
    part_id: str | None = Field(None, min_length=1, max_length=128)
    seq: int | None = Field(None, ge=-(2**63), lt=2**64)
    label: Label = None


class _Label(_Arguments):
    label: Label


class _Select(_Arguments):
    name: Name | None = None
    number: int | None = Field(None, ge=0, le=65535)

    @model_validator(mode="after")
    def _one(self) -> "_Select":
        if (self.name is None) == (self.number is None):
            raise ValueError("give a recipe's name or its number")
        return self


class _Activate(_Arguments):
    sha: str = Field(pattern=r"^[0-9a-f]{4,64}$")
    name: Name | None = None
    allow_escapes: bool = False
    detail: str = Field("", max_length=200)


class _Revise(_Arguments):
    threshold: float | None = Field(None, gt=0)
    region: Box | None = None
    ignore: list[Box] | None = Field(None, max_length=32)
    drawn_on: ResultId | None = None
    of: str | None = None  # the sha of the recipe that is meant, in case the product changes meanwhile
    allow_escapes: bool = False

    @model_validator(mode="after")
    def _complete(self) -> "_Revise":
        if self.threshold is None and self.region is None and self.ignore is None:
            raise ValueError("give a threshold, a region, or areas to ignore")
        if self.ignore and self.drawn_on is None:
            raise ValueError("ignore needs drawn_on: the id of a passed result whose frame the boxes are in")
        return self


class _Mark(_Arguments):
    id: ResultId
    truth: Literal["good", "bad"] | None
    boxes: list[tuple[Share, Share, Share, Share]] = Field([], max_length=32)


class _Id(_Arguments):
    id: int


class _After(_Arguments):
    after: int


class _Verify(_Arguments):
    parts: int | None = Field(None, ge=0, le=1000)


def _trigger(line: Line, asker: Asker, arguments: Mapping[str, Any]) -> None:
    trigger = _Trigger.model_validate(arguments)
    line.handshake.trigger(asker.source, trigger.part_id, trigger.seq, trigger.label)


def _label(line: Line, asker: Asker, arguments: Mapping[str, Any]) -> Reply:
    """The batch's `label`, for parts whose trigger brings none. Null or nothing but spaces takes it away."""
    if asker.source not in (*PEOPLE, line.config.trigger.source):
        raise Refused(f"the label comes by {line.config.trigger.source}, not {asker.source}")
    line.batch.set(_Label.model_validate(arguments).label, asker.who if asker.source in PEOPLE else None)
    return {"label": line.batch.label, "checked": line.serving.needs_label}


def _acknowledge(line: Line, asker: Asker, arguments: Mapping[str, Any]) -> Reply:
    if asker.source != line.config.trigger.source:
        raise Refused(f"results are acknowledged by {line.config.trigger.source}, not {asker.source}")
    line.handshake.acknowledge()
    return {}


def _status(line: Line, asker: Asker, arguments: Mapping[str, Any]) -> Reply:
    return {"status": asdict(line.status())}


def _select(line: Line, asker: Asker, arguments: Mapping[str, Any]) -> Reply:
    """The PLC's change of product, by `name` or `number`."""
    if line.config.changeover.source != asker.source:
        raise Refused(f"changeover.source in the station file does not let {asker.source} choose the recipe")
    asked = _Select.model_validate(arguments)
    file = line.config.products().get(asked.number or 0) if asked.name is None else None
    product = asked.name or (file.stem if file else f"number {asked.number}")
    with line.changes.lock:
        return {"change": line.changes.select(product, asker.who, line.serving.name, line.serving.sha).report()}


def _recipes(line: Line, asker: Asker, arguments: Mapping[str, Any]) -> Reply:
    """`recipes`, each with name, number, sha, made_at, thresholds, file, active, and current (for its product)."""
    return {"recipes": RecipeBook(line.config).listing()}


def _activate(line: Line, asker: Asker, arguments: Mapping[str, Any]) -> Reply:
    """A listed recipe, by `sha`. It fails if it passes a kept bad part that is stopped now, unless `allow_escapes`."""
    asked = _Activate.model_validate(arguments).model_dump()
    return {"change": line.changes.request("activate", asker.who, asked).report()}


def _rollback(line: Line, asker: Asker, arguments: Mapping[str, Any]) -> Reply:
    """Back to the recipe that served before the last activation."""
    return {"change": line.changes.request("rollback", asker.who, {}).report()}


def _revise(line: Line, asker: Asker, arguments: Mapping[str, Any]) -> Reply:
    """Derive a revision of the recipe in use, and activate it as `activate` does.

    `threshold` takes a second. `region` ([x, y, w, h] in pixels) learns the view again from kept good frames, in
    seconds. `ignore` (all the boxes, in the frame of the passed result `drawn_on`) needs a new fit, and takes minutes.
    """
    asked = _Revise.model_validate(arguments).model_dump()
    return {"change": line.changes.request("revise", asker.who, asked).report()}


def _change(line: Line, asker: Asker, arguments: Mapping[str, Any]) -> Reply:
    """How the change with this `id` stands."""
    return {"change": line.changes.get(_Id.model_validate(arguments).id).report()}


def _mark(line: Line, asker: Asker, arguments: Mapping[str, Any]) -> Reply:
    """Result `id` was really `truth`: good, bad, or null to take that back. `kept` says whether it had a frame.

    `boxes` ([x, y, w, h] as shares of the part's picture) show a bad part's defects, in place of the station's outline.
    """
    asked = _Mark.model_validate(arguments)
    return {"kept": marks.mark(line.config.state_dir, asked.id, asked.truth, asker.who, asked.boxes)}


def _verify(line: Line, asker: Asker, arguments: Mapping[str, Any]) -> Reply:
    """With `parts`, the next so many are known ones. Without, their `results` so far."""
    if (parts := _Verify.model_validate(arguments).parts) is not None:
        line.trial.begin(parts)
    return {"results": line.trial.results()}


def _frame(line: Line, asker: Asker, arguments: Mapping[str, Any]) -> Reply:
    """For `links.tap`. Inside the station, use `line.newest`."""
    return next_frame(line, _After.model_validate(arguments).after)


Command = Callable[[Line, Asker, Mapping[str, Any]], Reply | None]
FOR_ANY_LINK: dict[str, Command] = {
    "trigger": _trigger,
    "label": _label,
    "acknowledge": _acknowledge,
    "status": _status,
    "recipe": _select,
}
COMMANDS: dict[str, Command] = FOR_ANY_LINK | {
    "recipes": _recipes,
    "activate": _activate,
    "rollback": _rollback,
    "revise": _revise,
    "change": _change,
    "mark": _mark,
    "verify": _verify,
    "frame": _frame,
}


def run(line: Line, source: str, name: str, arguments: Mapping[str, Any], who: str = "") -> Reply | None:
    """Carry out a command from the link `source`, or raise Refused. None means that a verdict will answer it."""
    offered = COMMANDS if source in PEOPLE else FOR_ANY_LINK
    if name not in offered:
        raise Refused(f"unknown command; there are {', '.join(offered)}")
    try:
        return offered[name](line, Asker(source, f"{who} ({source})" if who else source), arguments)
    except ValidationError as error:
        raise Refused(causes(error)) from None
    except (InputError, OSError) as error:
        raise Refused(str(error)) from None
