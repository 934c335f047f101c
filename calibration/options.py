"""What a user can ask of a calibration. The fields' names are stored in recipes."""

import math
import re
from dataclasses import dataclass
from typing import Literal, get_args

from depthgate.models.errors import InputError
from depthgate.models.geometry.lanes import LANES_RULE, are_lanes
from depthgate.models.method_table import METHODS

SceneKind = Literal["belt", "fixture", "surface"]
Box = tuple[int, int, int, int]  # x, y, width and height, in pixels
NestChoice = tuple[str, Box | None]  # a name, and the window to find that nest in

SIZES = ("tiny", "small", "medium", "full")
SCENE_KINDS = get_args(SceneKind)
# The options that only some methods read. Each method's `method.py` says which, and checks their values.
METHOD_OPTIONS = ("features", "encoder", "weights", "textures", "words", "window", "without", "epochs")

MIN_PARTS = 3
MAX_FPS = 1000
MAX_EPOCHS = 10_000
MIN_RESOLUTION_PX, MAX_RESOLUTION_PX = 56, 700


@dataclass(frozen=True, kw_only=True)
class Cell:
    """What the plant calls things, and how its camera runs."""

    lanes_mm: tuple[float, ...] = ()
    origin_px: tuple[float, float] | None = None  # None is the optical axis
    travel_degrees: float | None = None  # None measures it
    nests: tuple[NestChoice, ...] = ()
    fps: float = 30.0
    exposure_us: float | None = None
    colour_bits: int | None = None  # of 16-bit pictures, unless their values rule it out; None goes by the values

    def __post_init__(self) -> None:
        if not are_lanes(self.lanes_mm):
            raise InputError(f"--lanes {LANES_RULE}")
        if not all(0 <= coordinate < math.inf for coordinate in self.origin_px or ()):
            raise InputError("--origin is a pixel of the frame")
        if self.travel_degrees is not None and not -360 <= self.travel_degrees <= 360:
            raise InputError("--travel is in degrees, from -360 to 360")
        self._check_nests()
        if not 0 < self.fps <= MAX_FPS:
            raise InputError(f"--fps must be over 0, and at most {MAX_FPS}")
        if self.exposure_us is not None and not 0 < self.exposure_us < math.inf:
            raise InputError("--exposure-us must be over 0")
        if self.colour_bits not in (None, 8, 10, 12, 14, 16):
            raise InputError("--bits must be 8, 10, 12, 14 or 16")

    def _check_nests(self) -> None:
        names = [name for name, _ in self.nests]
        if not all(re.fullmatch(r"[\w.-]{1,32}", name) for name in names):
            raise InputError("--nest names are 1 to 32 letters and digits")
        if len(set(names)) < len(names):
            raise InputError("--nest names must differ")
        has_window = [window is not None for _, window in self.nests]
        if any(has_window) and not all(has_window):
            raise InputError("--nest needs a window for every nest, or for none")


@dataclass(frozen=True)
class Options(Cell):
    """What holds for every method is checked here. `methods.table.method_for` checks the size and METHOD_OPTIONS."""

    size: str = "small"
    shots: int | None = None  # use only the first so many good frames
    false_reject: float = 0.01
    roi: Box | None = None
    method: str = "crossmodal"
    scene: str | None = None  # None tells it from the frames
    ignore: tuple[Box, ...] = ()  # in the first good frame; each follows its part from there
    all_round: bool = False  # on a round part, each of those stands for a whole ring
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
        if self.method not in METHODS:
            raise InputError(f"--method must be one of {', '.join(METHODS)}")
        self._check_ranges()
        self._check_scene()

    def is_given(self, name: str) -> bool:
        """Whether the option differs from its default."""
        return bool(getattr(self, name) != getattr(Options, name))

    def _check_ranges(self) -> None:
        if self.epochs is not None and not 1 <= self.epochs <= MAX_EPOCHS:
            raise InputError(f"--epochs must be from 1 to {MAX_EPOCHS}")
        if self.shots is not None and self.shots < MIN_PARTS:
            raise InputError(f"--shots must be at least {MIN_PARTS}")
        if not 1e-6 <= self.false_reject <= 0.5:
            raise InputError("--false-reject is a share from 0.000001 to 0.5: 0.01 means 1%")
        if not 0 <= self.smallest_defect < math.inf:
            raise InputError("--smallest-defect must be 0 or more")
        if self.resolution is not None and not MIN_RESOLUTION_PX <= self.resolution <= MAX_RESOLUTION_PX:
            raise InputError(f"--resolution must be from {MIN_RESOLUTION_PX} to {MAX_RESOLUTION_PX}")

    def _check_scene(self) -> None:
        if self.scene not in (None, *SCENE_KINDS):
            raise InputError(f"--scene must be one of {', '.join(SCENE_KINDS)}")
        if self.nests and self.scene != "fixture":
            raise InputError("--nest needs --scene fixture")
        if self.lanes_mm and self.scene not in (None, "belt"):
            raise InputError("--lanes are for a belt")
