"""Where the parts for a recalibration come from: the camera, a folder, or the marks in the record."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from depthgate.calibration.revision.teach import has_to_forget
from depthgate.calibration.samples import Samples
from depthgate.models.errors import InputError
from depthgate.models.recipe import MadeFor, Recipe

from ..cameras import Camera, samples_at
from ..cameras.made_for import read_made_for
from ..config.camera import CameraSettings
from ..record.marks import marked_bad, withdrawn
from .capture import CaptureOptions, capture, frames_from
from .capture_folders import delete_old_captures, new_capture
from .good_frames import empty_frames, marked_good
from .travel import read_travel

PLANE_FRAMES = 20


@dataclass(frozen=True)
class Lot:
    """Parts that are said to be good."""

    samples: Samples
    camera: MadeFor | None = None
    folder: Path | None = None
    is_marked: bool = False  # a person has looked at each part
    travel_degrees: float | None = None  # that its capture measured

    @classmethod
    def in_folder(cls, data: Path) -> "Lot":
        return cls(samples_at(data), read_made_for(data), data, travel_degrees=read_travel(data))

    @classmethod
    def captured(
        cls, state_dir: Path, product: str, camera: Camera, settings: CameraSettings, options: CaptureOptions
    ) -> "Lot":
        folder = new_capture(state_dir, product)
        capture(camera, settings, folder, options)
        delete_old_captures(state_dir, product)
        return cls.in_folder(folder)

    @classmethod
    def of_the_belt(cls, camera: Camera, options: CaptureOptions) -> "Lot":
        """A few frames, with or without parts."""
        return cls(Samples([frame for frame, _ in islice(frames_from(camera, options), PLANE_FRAMES)]))

    @classmethod
    def marked(cls, state_dir: Path, recipe: Recipe) -> "Lot":
        """It may be empty, if there are defects to learn from, or marks that the recipe must forget."""
        frames = marked_good(state_dir, recipe.name, recipe.view)
        must_forget = has_to_forget(recipe, withdrawn(state_dir, "good"), withdrawn(state_dir, "bad"))
        if not (frames or must_forget or marked_bad(state_dir, recipe.name)):
            raise InputError(
                f"no part of {recipe.name} is marked good that was alone in its frame; see `depthgate mark`"
            )
        return cls(Samples(frames, empty_frames(state_dir, recipe)), recipe.camera, is_marked=True)
