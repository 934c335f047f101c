"""What a camera, as it is mounted, can resolve, and the smallest marks that a recipe has stopped."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .view import View


@dataclass(frozen=True)
class Resolution:
    """Lengths are mm, or pixels where the camera gives no scale."""

    unit: str
    pixel: float  # of the camera
    inspected_pixel: float  # of the crop, if that is coarser
    noise_mm: float | None
    speed: float | None  # a second; None where calibration saw nothing move
    exposure_s: float | None

    @classmethod
    def of(cls, view: View, fps: float, exposure_us: float | None) -> "Resolution":
        pixel = abs(float(np.linalg.det(view.locate(*view.spot_px)[1]))) ** 0.5
        return cls(
            "mm" if view.uses_depth else "pixels",
            pixel,
            max(pixel, view.cutter.pixel),
            view.cutter.noise_mm if view.uses_depth else None,
            view.step_mm and view.step_mm * fps,
            exposure_us and exposure_us / 1e6,
        )

    @property
    def blur(self) -> float:
        return (self.speed or 0) * (self.exposure_s or 0)

    def in_words(self) -> list[str]:
        if self.noise_mm is None:
            return ["Without depth there is no scale in mm.", self._motion()]
        scale = f"A camera pixel is {self.pixel:.2f} mm, and the height noise is {self.noise_mm:.2f} mm."
        return [scale, self._motion()]

    def _motion(self) -> str:
        if not self.speed:
            return "No steady motion was seen at calibration, so no blur is counted."
        speed = f"At the measured {self.speed:.0f} {self.unit}/s"
        if self.exposure_s is None:
            return f"{speed}, each ms of exposure adds {self.speed / 1000:.2f} {self.unit} of blur."
        return f"{speed}, an exposure of {self.exposure_s * 1000:g} ms blurs by {self.blur:.2f} {self.unit}."


def marks_in_words(marks: Mapping[str, float | None], view: View) -> list[str]:
    """`marks` is a check's."""
    unit, lines = "mm" if view.uses_depth else "pixels", []
    if stopped := [f"a {kind} of {size:g} {unit}" for kind, size in marks.items() if size]:
        lines.append(f"The smallest made marks that were stopped on unseen good parts: {', '.join(stopped)}.")
    if passed := [kind for kind, size in marks.items() if not size]:
        lines.append(f"A {' or a '.join(passed)} passed, even at a third of the part across.")
    return lines
