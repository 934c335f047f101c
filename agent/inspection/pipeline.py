"""The place of the inspector that serves, so that the loop and the judge outlive a change of recipe."""

from collections.abc import Sequence

from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import Finding, Reason
from depthgate.models.view import Detections

from ..cameras.made_for import other_camera
from .worker import Inspects


class Seat:
    def __init__(self, holder: Inspects) -> None:
        self.holder = holder

    @property
    def recipe(self) -> Recipe:
        return self.holder.recipe

    @property
    def runtime(self) -> str:
        return self.holder.runtime

    def detect(self, frame: Frame) -> Detections:
        if why := other_camera(self.recipe, frame):
            return Detections(trouble=Finding(Reason.WRONG_CAMERA, why))
        return self.holder.detect(frame)

    def judge(self, frame: Frame, parts: Sequence[Part]) -> list[Finding]:
        return self.holder.judge(frame, parts)
