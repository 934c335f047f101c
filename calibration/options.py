"""What a user can ask of a calibration."""

import math
import re
from dataclasses import dataclass
from typing import Literal, get_args

from depthgate.models.errors import InputError
from depthgate.models.geometry.lanes import LANES_RULE, are_lanes
from depthgate.models.methods import METHODS

Size = Literal["tiny", "small", "medium", "full"]
SceneKind = Literal["belt", "fixture", "surface"]
Box = tuple[int, int, int, int]  # x, y, width and height, in pixels
NestChoice = tuple[str, Box | None]  # a name, and the window to find that nest in

MIN_PARTS = 3
WATCH_SIZES = ("fast", "base")
# The methods that read each of the options that not all do.
READ_BY = {
    "features": ("bank", "stead"),
    "encoder": ("cfm", "label", "stead"),
    "weights": ("cfm", "stead"),
    "textures": ("prn",),
    "words": ("label",),
    "window": ("stead",),
    "without": ("prn", "label", "stead"),
    "epochs": ("cfm", "prn", "label", "stead"),
}


@dataclass(frozen=True, kw_only=True)
class Cell:
    """What the plant calls things, and how its camera runs."""

    lanes_mm: tuple[float, ...] = ()
    origin_px: tuple[float, float] | None = None  # None is the optical axis
    travel_degrees: float | None = None  # None measures it
    nests: tuple[NestChoice, ...] = ()
    fps: float = 30.0
    exposure_us: float | None = None

    def __post_init__(self) -> None:
        names = [name for name, _ in self.nests]
        _require(
            (are_lanes(self.lanes_mm), f"--lanes {LANES_RULE}"),
            (all(0 <= at < math.inf for at in self.origin_px or ()), "--origin is a pixel of the frame"),
            (abs(self.travel_degrees or 0) <= 360, "--travel is in degrees, from -360 to 360"),
            (all(re.fullmatch(r"[\w.-]{1,32}", name) for name in names), "--nest names are 1 to 32 letters and digits"),
            (len(set(names)) == len(names), "--nest names must differ"),
            (len({box is None for _, box in self.nests}) < 2, "--nest needs a window for every nest, or for none"),
            (0 < self.fps <= 1000, "--fps must be over 0, and at most 1000"),
            (self.exposure_us is None or 0 < self.exposure_us < math.inf, "--exposure-us must be over 0"),
        )


@dataclass(frozen=True)
class Options(Cell):
    size: str = "small"
    shots: int | None = None  # use only the first so many good frames
    false_reject: float = 0.01
    roi: Box | None = None
    method: str = "crossmodal"
    scene: str | None = None  # None tells it from the frames
    ignore: tuple[Box, ...] = ()  # in the first good frame; each follows its part from there
    smallest_defect: float = 0.0  # mm², or pixels without depth
    resolution: int | None = None  # pixels along the crop's longer side
    keep: tuple[str, ...] = ()  # good frames to learn from however odd they look: names, or ends of paths
    features: str | None = None
    encoder: str | None = None  # a timm model's name
    weights: str | None = None  # the file of Point-MAE's or X3D's
    textures: str | None = None  # a folder of pictures
    words: str | None = None  # a GloVe file, or a sentence encoder's name or folder
    window: int | None = None  # frames
    without: tuple[str, ...] = ()  # parts of the method to turn off
    epochs: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = get_args(Size) + WATCH_SIZES * (self.method == "stead")
        _require(
            (self.method in METHODS, f"--method must be one of {', '.join(METHODS)}"),
            (self.size in sizes, f"--size must be one of {', '.join(sizes)}"),
            *(
                (self.method in methods or getattr(self, name) in (None, ()), f"--{name} is for {' or '.join(methods)}")
                for name, methods in READ_BY.items()
            ),
            (self.epochs is None or 1 <= self.epochs <= 10_000, "--epochs must be from 1 to 10000"),
            (self.scene in (None, *get_args(SceneKind)), f"--scene must be one of {', '.join(get_args(SceneKind))}"),
            (self.shots is None or self.shots >= MIN_PARTS, f"--shots must be at least {MIN_PARTS}"),
            (1e-6 <= self.false_reject <= 0.5, "--false-reject is a share from 0.000001 to 0.5: 0.01 means 1%"),
            (0 <= self.smallest_defect < float("inf"), "--smallest-defect must be 0 or more"),
            (self.resolution is None or 56 <= self.resolution <= 700, "--resolution must be from 56 to 700"),
            (self.scene == "fixture" or not self.nests, "--nest needs --scene fixture"),
            (self.scene in (None, "belt") or not self.lanes_mm, "--lanes are for a belt"),
        )
        if self.method == "bank" and self.features is not None:
            from depthgate.models.methods.bank.features import features_named

            features_named(self.features)


def _require(*rules: tuple[bool, str]) -> None:
    for sound, complaint in rules:
        if not sound:
            raise InputError(complaint)
