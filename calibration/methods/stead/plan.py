"""From the options and the first clip to a watch's settings, and to the view of a recipe that has nothing else."""

import math
from dataclasses import replace

import numpy as np

from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Cutter
from depthgate.models.methods.stead.check import CELL_PX, Settings, other_shape_in_words, same_shape
from depthgate.models.recipe import Recipe
from depthgate.models.scenes.health import Health
from depthgate.models.scenes.surface import Surface
from depthgate.models.view import View

from ...options import Options

ENCODER = "resnet18.a1_in1k"
FAST_MEMBERS = 3  # of the ensemble; the Base size is too costly for more than one

# With image features.
MAX_STEPS_A_SECOND = 8  # bounds the processor time that the watch takes from the checks
USUAL_STEPS, MAX_STEPS = 4, 32  # pictures in a window
PICTURE_AREA_PX = 240 * 160
MIN_CELLS = 3  # along each side of the picture

# With X3D features, as in the paper.
X3D_STEPS, X3D_STRIDE, X3D_SIDE_PX, X3D_CHANNELS = 16, 5, 320, 192
X3D_CELL_PX = 32

# The range of depth that shows as grey passes that of the first frame by these shares of its far end.
NEAR_MARGIN, FAR_MARGIN = 0.1, 0.02


def settings_of_files(options: Options, shape: tuple[int, ...]) -> Settings:
    """For windows of features of this shape, (T, ..., C)."""
    size = "base" if options.size in ("base", "medium", "full") else "fast"
    without = tuple(sorted(set(options.without)))
    members = FAST_MEMBERS if size == "fast" else 1
    return Settings("files", size, without, members, steps=shape[0], channels=shape[-1])


def settings_of_frames(options: Options, frame: Frame, fps: float, base: Recipe | None) -> Settings:
    common = replace(
        settings_of_files(options, (X3D_STEPS, X3D_CHANNELS)),
        fps=fps,
        frame=frame.size,
        region=_region(options, frame, base),
        depth_mm=_depth_range_mm(frame) if frame.colour is None else None,
    )
    return _with_x3d(common, options) if options.features == "x3d" else _with_image_encoder(common, options)


def _with_x3d(settings: Settings, options: Options) -> Settings:
    stride = max(round(options.window / X3D_STEPS), 1) if options.window else X3D_STRIDE
    side = X3D_CELL_PX * round((options.resolution or X3D_SIDE_PX) / X3D_CELL_PX)
    return replace(settings, features="x3d", stride=stride, hop=X3D_STEPS // 2, picture=(side, side))


def _with_image_encoder(settings: Settings, options: Options) -> Settings:
    stride = math.ceil(settings.fps / MAX_STEPS_A_SECOND)
    window = options.window or USUAL_STEPS * stride
    stride = min(stride, window // 2)  # a window has two pictures at least
    stride = max(stride, math.ceil(window / MAX_STEPS))
    sides = settings.region[2:]
    scale = options.resolution / max(sides) if options.resolution else (PICTURE_AREA_PX / math.prod(sides)) ** 0.5
    width, height = (CELL_PX * max(round(side * scale / CELL_PX), MIN_CELLS) for side in sides)
    return replace(
        settings,
        features="image",
        encoder=(options.encoder or ENCODER).removeprefix("timm/"),
        channels=Settings.channels,
        steps=round(window / stride),
        stride=stride,
        picture=(width, height),
    )


def plain_view(settings: Settings) -> View:
    """The view of a recipe that only watches. It sets no limit on colour or depth, so no frame is a fault."""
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
    """That of --roi, or that of the base recipe's checks, scaled to the clips' frames."""
    if base and base.checks:
        if not same_shape(base.view.size, frame.size):
            sizes = other_shape_in_words(frame.size, base.view.size)
            raise InputError(f"{frame.origin}: is {sizes} that {base.name} was made for")
        scale = frame.size[0] / base.view.size[0]
        return Window(*(round(scale * side) for side in base.view.region)).inside(*frame.size)
    region = Window(*(options.roi or (0, 0, *frame.size)))
    if region.inside(*frame.size) != region or min(region[2:]) < CELL_PX:
        inside = f"{frame.size[0]}x{frame.size[1]} frame"
        raise InputError(f"{frame.origin}: the region must lie inside the {inside}, and be {CELL_PX} pixels each way")
    return region


def _depth_range_mm(frame: Frame) -> tuple[float, float]:
    """From well above the belt to a little behind it."""
    depth = frame.depth_mm(Window(0, 0, *frame.size))
    if not depth.any():
        raise InputError(f"{frame.origin}: has neither colour nor any depth")
    near, far = np.quantile(depth[depth > 0], [0.01, 0.99]).tolist()
    return near - NEAR_MARGIN * far, (1 + FAR_MARGIN) * far
