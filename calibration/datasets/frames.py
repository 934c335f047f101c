"""From a frame's files to the frame, and back."""

import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from depthgate.models.camera.lens import Lens
from depthgate.models.camera.pixels import bits_for, eight_bit
from depthgate.models.camera.registration import Rig
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from .camera import CAMERA_FILE, OTHER_CAMERA_FILES, USUAL_UNIT_MM, CameraFile
from .cloud import PCD, PLY, fit_lens, is_cloud_array, read_cloud
from .depth import NPY, RAW, depth_unit_mm, read_depth
from .folder import Folder
from .images import encoded, read_picture
from .names import Channel, channel_of_file
from .pairing import FrameFiles
from .viewer import is_misaligned, read_metadata

SAME_LENS = 0.01  # focal lengths that differ by less than this share are those of one lens
ALIGNMENT_FRAMES = 3  # of a folder of snapshots, on which colour is compared with depth
NOT_ALIGNED = (
    "its colour and depth are not aligned, and the RealSense Viewer's snapshots do not say how the sensors lie. "
    f"Record a .db3 in the Viewer, or use `depthgate capture`, or give the colour lens and the rig in {CAMERA_FILE}"
)


class FrameReader:
    """Reads the frames of one folder, with the camera that describes them."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def read(self, files: FrameFiles) -> Frame:
        frame = self._read(files)
        if _is_snapshot(files) and not self._is_aligned:
            raise InputError(f"{files.origin}: {NOT_ALIGNED}")
        return frame

    def notes(self, files: FrameFiles) -> list[str]:
        """What was assumed in reading this frame."""
        if files.depth is None or self._is_cloud(files.depth):
            return []
        camera = self._depth_camera
        notes = []
        if _is_snapshot(files) and not (camera and camera.rig):
            notes.append("No file says how the sensors lie, so colour and depth are taken to be seen from one place.")
        if camera is None or camera.has_usual_unit:
            advice = f"If they are not, as on a RealSense D405, give depth_unit_m in {CAMERA_FILE}."
            notes.append(f"No file gives the depth's unit, so its steps are taken to be {USUAL_UNIT_MM:g} mm. {advice}")
        return notes

    @cached_property
    def _camera(self) -> CameraFile | None:
        return CameraFile.find(self._folder.path)

    @cached_property
    def _depth_camera(self) -> CameraFile | None:
        """Depth needs intrinsics, so other tools' files count too. Beside one, camera.json may give just the unit."""
        depth_folder = self._folder.channels.get(Channel.DEPTH, self._folder.path)
        camera = CameraFile.find(depth_folder, (CAMERA_FILE, *OTHER_CAMERA_FILES))
        if camera and camera.lens is None and (intrinsics := CameraFile.find(depth_folder, OTHER_CAMERA_FILES)):
            return replace(camera, lens=intrinsics.lens, rig=intrinsics.rig)
        if camera and camera.has_usual_unit and self._camera and self._camera.lens is None:
            return replace(self._camera, lens=camera.lens, rig=camera.rig)
        return camera

    @cached_property
    def _fitted_lens(self) -> Lens | None:
        return fit_lens(files.depth for files in self._folder.frames if files.depth)

    @cached_property
    def _is_aligned(self) -> bool:
        """A rig in camera.json says how the sensors lie. Without one, the pictures have to show it."""
        if self._depth_camera and self._depth_camera.rig:
            return True
        snapshots = [files for files in self._folder.frames if _is_snapshot(files)][:ALIGNMENT_FRAMES]
        misaligned = sum(is_misaligned(self._read(files)) for files in snapshots)
        return 2 * misaligned <= len(snapshots)

    def _read(self, files: FrameFiles) -> Frame:
        frame = Frame(None, name=files.name, origin=str(files.origin))
        if files.colour:
            frame = _with_picture(frame, files.colour)
        if files.depth is None:  # nothing is measured through the lens, so one for another size does no harm
            lens = self._camera and self._camera.lens
            return replace(frame, lens=lens) if lens and _size(lens) == frame.size else frame
        if self._is_cloud(files.depth):
            return self._with_cloud(frame, files.depth)
        return self._with_depth(frame, files.colour, files.depth)

    def _is_cloud(self, file: Path) -> bool:
        suffix = file.suffix.lower()
        if suffix == NPY:
            return is_cloud_array(file)
        if suffix in (PLY, PCD) or Channel.CLOUD in self._folder.channels:
            return True
        return Channel.DEPTH not in self._folder.channels and channel_of_file(file.stem) is Channel.CLOUD

    def _with_depth(self, frame: Frame, colour_file: Path | None, file: Path) -> Frame:
        camera = self._depth_camera
        lens, rig, source = self._geometry(frame, colour_file, file)
        if camera and camera.depth_unit_mm is None:
            raise InputError(f"{camera.path}: depth_unit_m: is needed to read {file}")
        depth_lens = rig.lens if rig else lens
        depth = read_depth(file, _size(depth_lens))
        _require_size(str(file), depth.shape[::-1], depth_lens, source)
        if frame.colour is not None:
            _require_size(frame.origin, frame.size, lens, source)
        stated_mm = camera.depth_unit_mm if camera and camera.depth_unit_mm else USUAL_UNIT_MM
        unit_mm = depth_unit_mm(file, depth, stated_mm, camera.path if camera else file.parent)
        return replace(frame, depth=depth, lens=lens, depth_unit_mm=unit_mm, rig=rig)

    def _geometry(self, frame: Frame, colour_file: Path | None, file: Path) -> tuple[Lens, Rig | None, str]:
        """The frame's lens and rig, and what gives them, for messages."""
        camera = self._depth_camera
        depth_lens = None if camera and camera.rig else read_metadata(file)
        if depth_lens is None:
            if camera is None or camera.lens is None:
                needed = f"a {CAMERA_FILE} with the camera's intrinsics"
                raise InputError(f"{file}: needs {needed} in {self._folder.path} or a folder above it")
            return camera.lens, camera.rig, str(camera.path)
        if colour_file is None:
            return depth_lens, None, "its metadata"
        lens = (camera and camera.lens) or read_metadata(colour_file) or depth_lens
        if _size(lens) != frame.size and lens is depth_lens:
            raise InputError(f"{colour_file}: {NOT_ALIGNED}")
        is_one_lens = _size(lens) == _size(depth_lens) and math.isclose(lens.fx, depth_lens.fx, rel_tol=SAME_LENS)
        return lens, None if is_one_lens else Rig(depth_lens), f"its metadata or {CAMERA_FILE}"

    def _with_cloud(self, frame: Frame, file: Path) -> Frame:
        camera = self._camera if self._camera and self._camera.lens else None
        lens = camera.lens if camera else self._fitted_lens
        if lens is None:
            raise InputError(f"{file}: has too few points to fit a lens to, and there is no {CAMERA_FILE}")
        cloud = read_cloud(file, _size(lens))
        source = str(camera.path) if camera else "the folder's first cloud"
        _require_size(str(file), cloud.points.shape[1::-1], lens, source)
        if frame.colour is None:
            return replace(frame, colour=cloud.colour, depth=cloud.depth_mm(), lens=lens)
        _require_size(frame.origin, frame.size, lens, source)
        return replace(frame, depth=cloud.depth_mm(), lens=lens)


def write_frame(folder: Path, frame: Frame) -> None:
    """Add a frame to a folder without loss, in place of any of the same name."""
    if not frame.name or frame.name.startswith(".") or Path(frame.name).name != frame.name:
        raise InputError(f"{folder}: {frame.name!r} cannot be a frame's file name")
    _describe_camera(folder / CAMERA_FILE, frame)
    if frame.depth is not None:
        suffix = ".png" if frame.depth.dtype.kind == "u" else ".tiff"
        _write(folder / "depth" / f"{frame.name}{suffix}", encoded(frame.depth, suffix))
    if frame.colour is not None:
        colour = frame.colour if frame.deep_colour is None else frame.deep_colour
        _write(folder / "rgb" / f"{frame.name}.png", encoded(colour, ".png"))


def _with_picture(frame: Frame, file: Path) -> Frame:
    picture = read_picture(file)
    if picture.dtype == np.uint8:
        return replace(frame, colour=picture)
    return replace(frame, colour=eight_bit(picture, bits_for(int(picture.max()))), deep_colour=picture)


def _is_snapshot(files: FrameFiles) -> bool:
    return bool(files.colour and files.depth and files.depth.suffix.lower() == RAW)


def _describe_camera(path: Path, frame: Frame) -> None:
    if frame.lens is None:
        return
    camera = CameraFile(path, frame.lens, frame.depth_unit_mm, frame.rig)
    if not path.exists():
        _write(path, camera.text().encode())
        return
    present = CameraFile.read(path)
    if present.lens is None or present.text() != camera.text():
        raise InputError(f"{path}: describes another camera than that of {frame.origin}; use a new folder")


def _write(path: Path, content: bytes) -> None:
    """By rename from a hidden file, so that a reader never meets half of one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(f".{path.name}")
    hidden.write_bytes(content)
    hidden.replace(path)


def _require_size(name: str, size: tuple[int, ...], lens: Lens, source: str) -> None:
    if size != _size(lens):
        raise InputError(f"{name}: is {size[0]}x{size[1]}, but {source} says {lens.width}x{lens.height}")


def _size(lens: Lens) -> tuple[int, int]:
    return lens.width, lens.height
