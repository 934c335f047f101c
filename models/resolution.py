"""What a camera, as it is mounted, can resolve."""

from dataclasses import dataclass

import numpy as np

from .view import View

PIXELS_ACROSS = 3  # that a mark needs, to be told from noise
SIGMAS_DEEP = 4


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

    @property
    def smallest_defect(self) -> float:
        return PIXELS_ACROSS * self.inspected_pixel + self.blur

    def in_words(self) -> list[str]:
        scale, deep = "Without depth there is no scale in mm.", ""
        if self.noise_mm is not None:
            scale = f"A camera pixel is {self.pixel:.2f} mm, and the height noise is {self.noise_mm:.2f} mm."
            deep = f", and {SIGMAS_DEEP * self.noise_mm:.1f} mm deep if it shows only in shape"
        smallest = f"The smallest defect that these allow is {self.smallest_defect:.1f} {self.unit} across{deep}."
        return [scale, self._motion(), smallest]

    def _motion(self) -> str:
        if not self.speed:
            return "No steady motion was seen at calibration, so no blur is counted."
        speed = f"At the measured {self.speed:.0f} {self.unit}/s"
        if self.exposure_s is None:
            return f"{speed}, each ms of exposure adds {self.speed / 1000:.2f} {self.unit} of blur."
        return f"{speed}, an exposure of {self.exposure_s * 1000:g} ms blurs by {self.blur:.2f} {self.unit}."
