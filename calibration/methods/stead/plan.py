"""From the options and the first clip to a watch's settings, and to the view of a recipe that has nothing else."""

import math
from dataclasses import replace

import numpy as np

from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Cutter
from depthgate.models.methods.stead.check import CELL, Settings, same_shape
from depthgate.models.recipe import Recipe
from depthgate.models.scenes.health import Health
from depthgate.models.scenes.surface import Surface
from depthgate.models.view import View

from ...options import Options

ENCODER = "resnet18.a1_in1k"
MAX_STEPS_A_SECOND = 8
STEPS, MAX_STEPS = 4, 32  # pictures in a window of image features
PICTURE_PX = 240 * 160
X3D_STEPS, X3D_STRIDE, X3D_SIDE, X3D_WIDTH = 16, 5, 320, 192


def settings_of_files(options: Options, shape: tuple[int, ...]) -> Settings:
    size = "base" if options.size in ("base", "medium", "full") else "fast"
    without = tuple(sorted(set(options.without)))
    return Settings("files", size, without, 3 if size == "fast" else 1, steps=shape[0], channels=shape[-1])


def settings_of_frames(options: Options, frame: Frame, fps: float, base: Recipe | None) -> Settings:
    region = _region(options, frame, base)
    common = replace(settings_of_files(options, (X3D_STEPS, X3D_WIDTH)), fps=fps, frame=frame.size, region=region)
    common = replace(common, depth_mm=_depth_range(frame) if frame.colour is None else None)
    if options.features == "x3d":
        stride = max(round(options.window / X3D_STEPS), 1) if options.window else X3D_STRIDE
        side = 32 * round((options.resolution or X3D_SIDE) / 32)
        return replace(common, features="x3d", stride=stride, hop=X3D_STEPS // 2, picture=(side, side))
    stride = math.ceil(fps / MAX_STEPS_A_SECOND)
    window = options.window or STEPS * stride
    stride = max(min(stride, window // 2), math.ceil(window / MAX_STEPS))
    scale = options.resolution / max(region[2:]) if options.resolution else (PICTURE_PX / math.prod(region[2:])) ** 0.5
    width, height = (CELL * max(round(side * scale / CELL), 3) for side in region[2:])
    encoder = (options.encoder or ENCODER).removeprefix("timm/")
    common = replace(common, features="image", encoder=encoder, channels=Settings.channels)
    return replace(common, steps=round(window / stride), stride=stride, picture=(width, height))


def plain_view(settings: Settings) -> View:
    """It asks nothing of colour or depth, so that nothing on the line can make its picture a fault."""
    region = Window(*settings.region)
    return View(
        size=settings.frame,
        region=region,
        step=8,
        uses_colour=False,
        scene=Surface((region,), continuous=True),
        health=Health(0, 0, 0, 0, 0, 0, (1, 1)),
        limits=None,
        spot_px=(region.x + region.width / 2, region.y + region.height / 2),
        cutter=Cutter(settings.picture, 1.0, max(region[2:]) / 2, 1.0, 0.0, np.ones(settings.picture[::-1], bool)),
    )


def _region(options: Options, frame: Frame, base: Recipe | None) -> Window:
    """A recipe that has checks lends its region. Its camera may have more pixels than the clips."""
    if base and base.checks:
        if not same_shape(base.view.size, frame.size):
            sizes = "{}x{}, of another shape than the {}x{}".format(*frame.size, *base.view.size)
            raise InputError(f"{frame.origin}: is {sizes} that {base.name} was made for")
        scale = frame.size[0] / base.view.size[0]
        return Window(*(round(scale * side) for side in base.view.region)).inside(*frame.size)
    region = Window(*(options.roi or (0, 0, *frame.size)))
    if region.inside(*frame.size) != region or min(region[2:]) < CELL:
        inside = "{}x{} frame".format(*frame.size)
        raise InputError(f"{frame.origin}: the region must lie inside the {inside}, and be {CELL} pixels each way")
    return region


def _depth_range(frame: Frame) -> tuple[float, float]:
    """From a little behind the belt to well above it."""
    depth = frame.depth_mm(Window(0, 0, *frame.size))
    if not depth.any():
        raise InputError(f"{frame.origin}: has neither colour nor any depth")
    near, far = np.quantile(depth[depth > 0], [0.01, 0.99]).tolist()
    return near - 0.1 * far, 1.02 * far
