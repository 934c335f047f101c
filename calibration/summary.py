"""What a calibration found, in words for the person who asked for it."""

import numpy as np

from depthgate.models.geometry.layout import Layout

from .gather import Gathered

MAX_NAMED = 20  # frames that were left out; the report shows them all


def findings_in_words(gathered: Gathered, frames: int, parts: int) -> list[str]:
    view, left_out = gathered.view, gathered.left_out
    width, height = view.cutter.size
    noun = "part" if parts == 1 else "parts"
    lines = [f"Learned from {parts} different good {noun} in {frames} frames.", *view.scene.in_words()]
    unit = "mm" if view.uses_depth else "camera pixels"
    lines.append(f"The crop is {width}x{height} pixels of {view.cutter.pixel:.2f} {unit}.")
    if view.cutter.taught_degrees is not None:
        lines.append("The parts all lay at one angle. If they may come turned, teach some that way too.")
    if view.background:
        lines.append(view.background.in_words(view.unit))
    if view.uses_depth and (view.belt or view.layout != Layout()):
        lanes = f", with {len(view.layout.lanes_mm) - 1} lanes across it" if view.layout.lanes_mm else ""
        lines.append(f"x runs at {view.layout.travel_degrees:.0f} degrees in the picture (0 right, 90 down){lanes}.")
        if view.belt and not view.layout.travel_known:
            lines.append("The frames show no travel, so that is assumed. If the belt runs another way, pass --travel.")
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
