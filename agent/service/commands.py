"""The one table of commands that people give, by the control socket or by the page.

A change of recipe returns at once with `{"change": {"id": n, "state": "working"}}`. Ask `change` with that id until
its state is `done` or `failed`. Every change, made or refused, goes into the audit trail under the asker's name.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from depthgate.models.errors import InputError

from ..inspection.port import LabelRequest, ProductName, Refused, Request
from ..inspection.state import StationState
from ..recipes.requests import ChangeRequests
from ..recipes.store import RecipeStore
from ..record import audit, marks
from ..record.kinds import marked_examples
from .frame_tap import next_frame

log = logging.getLogger(__name__)

Arguments = Mapping[str, Any]
Reply = dict[str, Any]

Pixel = Annotated[int, Field(ge=0, le=16384)]
Length = Annotated[int, Field(ge=1, le=16384)]
Box = tuple[Pixel, Pixel, Length, Length]
Share = Annotated[float, Field(ge=0, le=1)]
RelativeBox = tuple[Share, Share, Share, Share]
ResultId = Annotated[int, Field(ge=0, lt=2**63)]


class _RecipeChange(Request):
    of: str | None = None  # the sha of the recipe that the asker takes to be in use; with another, it is refused
    allow_escapes: bool = False


class _Activate(_RecipeChange):
    sha: str = Field(pattern=r"^[0-9a-f]{4,64}$")
    name: ProductName | None = None


class _Revise(_RecipeChange):
    threshold: float | None = Field(None, gt=0)
    region: Box | None = None
    areas: list[RelativeBox] | None = Field(None, max_length=32)
    ignore: list[Box] | None = Field(None, max_length=32)
    drawn_on: ResultId | None = None
    all_round: bool = True

    @model_validator(mode="after")
    def _is_complete(self) -> "_Revise":
        if self.threshold is None and self.region is None and self.ignore is None and self.areas is None:
            raise ValueError("give a threshold, a region, or areas to ignore")
        if self.ignore is not None and self.areas is not None:
            raise ValueError("give areas or ignore, not both")
        if self.ignore and self.drawn_on is None:
            raise ValueError("ignore needs drawn_on: the id of the result whose frame the boxes are in")
        return self


class _Mark(Request):
    id: ResultId
    truth: Literal["good", "bad"] | None
    boxes: list[RelativeBox] = Field([], max_length=32)
    kind: str | None = None


class _Change(Request):
    id: int


class _Frame(Request):
    after: int


class _Verify(Request):
    parts: int | None = Field(None, ge=0, le=1000)


class Commands:
    def __init__(self, state: StationState, requests: ChangeRequests) -> None:
        self._state = state
        self._requests = requests
        self._table: dict[str, Callable[[Arguments, str], Reply]] = {
            "status": self._status,
            "label": self._label,
            "recipes": self._recipes,
            "activate": self._activate,
            "rollback": self._rollback,
            "revise": self._revise,
            "teach": self._teach,
            "change": self._change,
            "latest_change": self._latest_change,
            "cancel": self._cancel,
            "mark": self._mark,
            "read_kinds": self._read_kinds,
            "verify": self._verify,
            "frame": self._frame,
        }

    def run(self, name: str, arguments: Arguments, who: str = "") -> Reply:
        """`who` is the asker as the audit trail names them, such as `ana (web)`. Raises Refused."""
        if name not in self._table:
            raise Refused(f"unknown command; there are {', '.join(self._table)}")
        try:
            return self._table[name](arguments, who)
        except (InputError, OSError) as error:
            raise Refused(str(error)) from None

    def _status(self, arguments: Arguments, who: str) -> Reply:
        return {"status": asdict(self._state.status())}

    def _label(self, arguments: Arguments, who: str) -> Reply:
        """Set the batch's `label`. Null or nothing but spaces takes it away."""
        before = self._state.label
        reply = self._state.set_label(LabelRequest.parse(arguments).label)
        why_not_stored = self._state.batch_label.why_not_stored()
        if reply.label != before:
            try:
                audit.note(self._state.config.state_dir, who, "label", before, reply.label)
            except OSError as error:  # the label holds all the same
                log.error("the audit entry of the batch's label cannot be stored: %s", error)
        if why_not_stored:
            raise Refused(f"the label is in use, but a restart will lose it, as it cannot be stored: {why_not_stored}")
        return reply._asdict()

    def _recipes(self, arguments: Arguments, who: str) -> Reply:
        return {"recipes": RecipeStore(self._state.config).listing()}

    def _activate(self, arguments: Arguments, who: str) -> Reply:
        """A listed recipe, by `sha`. It fails if it is blinder than the one in use, unless `allow_escapes`."""
        return {"change": self._requests.submit("activate", who, _Activate.parse(arguments).model_dump()).report()}

    def _rollback(self, arguments: Arguments, who: str) -> Reply:
        """Back to the recipe that served before the last activation."""
        return {"change": self._requests.submit("rollback", who, _RecipeChange.parse(arguments).model_dump()).report()}

    def _revise(self, arguments: Arguments, who: str) -> Reply:
        """Derive a revision of the recipe in use, and activate it as `activate` does.

        `threshold` takes a second. `region` ([x, y, w, h] in pixels) learns the view again from kept good frames, in
        seconds. Areas to ignore take a new fit, of minutes: all of them, as `areas` (shares of the upright part's
        picture) or as `ignore` (pixels of the frame of result `drawn_on`). On a round part each becomes a ring,
        unless `all_round` is false.
        """
        return {"change": self._requests.submit("revise", who, _Revise.parse(arguments).model_dump()).report()}

    def _teach(self, arguments: Arguments, who: str) -> Reply:
        """Add the parts that are marked good to those that the recipe in use was taught from, and activate that."""
        return {"change": self._requests.submit("teach", who, _RecipeChange.parse(arguments).model_dump()).report()}

    def _change(self, arguments: Arguments, who: str) -> Reply:
        """How the change with this `id` stands."""
        return {"change": self._requests.get(_Change.parse(arguments).id).report()}

    def _latest_change(self, arguments: Arguments, who: str) -> Reply:
        """The last change that any person asked for, with its progress; or null."""
        latest = self._requests.latest
        return {"change": latest and latest.describe()}

    def _cancel(self, arguments: Arguments, who: str) -> Reply:
        """End the change with this `id`. The recipe in use stays."""
        request = self._requests.cancel(_Change.parse(arguments).id, who)
        audit.note(self._state.config.state_dir, who, f"{request.action} cancelled")
        return {"change": request.report()}

    def _mark(self, arguments: Arguments, who: str) -> Reply:
        """Result `id` was really `truth`: good, bad, or null to take that back. `kept` says whether it had a frame.

        `boxes` ([x, y, w, h] as shares of the part's picture) replace the station's outline of a bad part's defects.
        `kind` names a bad part's first defect, and the like ones from now on.
        """
        request = _Mark.parse(arguments)
        kept = marks.mark(self._state.config.state_dir, request.id, request.truth, who, request.boxes, request.kind)
        return {"kept": kept} | self._read_kinds({}, who)

    def _read_kinds(self, arguments: Arguments, who: str) -> Reply:
        """Take up the names in the marks, which the command line writes by itself."""
        self._state.kinds.examples = marked_examples(self._state.config.state_dir)
        return {}

    def _verify(self, arguments: Arguments, who: str) -> Reply:
        """With `parts`, the next so many are known ones. The reply has their `results` so far."""
        run, parts = self._state.handshake.known_parts, _Verify.parse(arguments).parts
        if parts is not None:
            run.begin(parts)
        return {"results": run.results()}

    def _frame(self, arguments: Arguments, who: str) -> Reply:
        """The next frame `after` the one with this number, for a `FrameTap`."""
        return next_frame(self._state, _Frame.parse(arguments).after)
