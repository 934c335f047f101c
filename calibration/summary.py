"""What a calibration found, in words for the person who asked for it."""

from collections.abc import Sequence

import cv2
import numpy as np

from depthgate.models.geometry.layout import Layout
from depthgate.models.geometry.parts import Part
from depthgate.models.view import View

from .gather import Gathered

MAX_NAMED = 20  # frames that were left out; the report shows them all


def findings_in_words(gathered: Gathered, frames: int, parts: int) -> list[str]:
    view, left_out = gathered.view, gathered.left_out
    width, height = view.cutter.size
    noun = "part" if parts == 1 else "parts"
    lines = [f"Learned from {parts} different good {noun} in {frames} frames.", *view.scene.in_words()]
    lines += scale_in_words(view, [example.part for example in gathered.examples])
    unit = "mm" if view.uses_depth else "camera pixels"
    lines.append(f"The crop is {width}x{height} pixels of {view.cutter.pixel:.2f} {unit}.")
    if view.cutter.taught_degrees is not None:
        lines.append("The parts all lay at one angle. If they may come turned, teach some that way too.")
    if view.cutter.is_round and view.cutter.ignored and not view.cutter.ignored.all_round:
        lines.append("The part is round, so the ignored areas cannot turn with it. The page can ignore a whole ring.")
    if view.background:
        lines.append(view.background.in_words(view.unit))
    if view.uses_depth and (view.belt or view.layout != Layout()):
        lanes = f", with {len(view.layout.lanes_mm) - 1} lanes across it" if view.layout.lanes_mm else ""
        lines.append(f"x runs at {round(view.layout.travel_degrees)} degrees in the picture (0 right, 90 down){lanes}.")
        if view.belt and not view.layout.travel_known:
            lines.append("That is assumed: the recipe's first frames showed no travel. If it is wrong, pass --travel.")
    if any(view.cutter.slip_mm):
        lines.append(f"Colour slips {np.hypot(*view.cutter.slip_mm):.1f} mm from shape, which is corrected.")
    if len(gathered.examples) > parts * view.tiles:
        lines.append("Frames that show the same part again were used, but counted once.")
    if gathered.without_part:
        lines.append(f"{gathered.without_part} of the frames showed no whole part.")
    lines += [f"Left out {frame.origin}: {frame.why}." for frame in left_out[:MAX_NAMED]]
    if len(left_out) > MAX_NAMED:
        lines.append(f"Left out {len(left_out) - MAX_NAMED} more.")
    if any(frame.crop for frame in left_out):
        lines.append("If one of those is a good part, put it back with --keep NAME.")
    return lines


def scale_in_words(view: View, parts: Sequence[Part]) -> list[str]:
    """What shows a wrong unit of depth, or a wrong number of bits, to someone who knows the part."""
    lines = []
    if view.uses_colour and view.colour_bits:
        lines.append(f"Pictures in 16-bit files are taken to have {view.colour_bits} bits.")
    if view.plane is None:
        return lines
    distance = f"{view.plane.distance_mm:.0f} mm from the camera"
    if view.scene.has_parts:
        length, width, height = np.median([_part_size_mm(view, part) for part in parts], axis=0)
        sizes = f"The belt is {distance}, and a part is {length:.1f} x {width:.1f} mm and {height:.1f} mm high."
    else:
        width, height = np.multiply(view.region[2:], _pixel_mm(view))
        sizes = f"The surface is {distance}, and the region covers {width:.0f} x {height:.0f} mm."
    return [*lines, f"{sizes} If that is far off, correct depth_unit_m in camera.json."]


def _part_size_mm(view: View, part: Part) -> tuple[float, float, float]:
    """Its length, width and height, by the smallest rectangle around it."""
    sides_px = part.box[2:] if part.hull is None else cv2.minAreaRect(part.hull.astype(np.float32))[1]
    pixel_mm = _pixel_mm(view, part.height_mm)
    return max(sides_px) * pixel_mm, min(sides_px) * pixel_mm, part.height_mm


def _pixel_mm(view: View, height_mm: float = 0.0) -> float:
    _, mm_per_px = view.locate(*view.spot_px, height_mm)
    return float(np.sqrt(abs(np.linalg.det(mm_per_px))))
