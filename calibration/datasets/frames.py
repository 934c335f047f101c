"""A folder of frames: rgb/, with depth/ or xyz/ beside it; one of those alone; or plain pictures."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Lens
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from .camera import CAMERA_FILE, CameraFile
from .cloud import fit_lens, read_cloud_depth_mm
from .eyecandies import candies
from .flat import KOLEKTOR_SIZE, Shot, shots
from .images import encoded, read_colour, read_depth
from .listing import Lazy, pictures, subfolder

CHANNELS = ("rgb", "depth", "xyz")


@dataclass(frozen=True)
class FrameFolder:
    path: Path
    colours: dict[str, Path]  # by stem
    depths: dict[str, Path]
    colour_folder: Path | None
    depth_folder: Path | None  # depth/ or xyz/

    @classmethod
    def at(cls, path: Path) -> "FrameFolder":
        colour, depth = subfolder(path, "rgb"), subfolder(path, "depth", "xyz")
        return cls(path, pictures(colour if colour or depth else path), pictures(depth), colour, depth)

    def names(self) -> list[str]:
        """Every frame's. A frame that lacks one of its two files is refused now, not halfway through a run."""
        return [self.paired(name) for name in self.colours | self.depths]

    def paired(self, name: str) -> str:
        if self.depth_folder and name not in self.depths:
            raise InputError(f"{self.colours[name]}: has no partner in {self.depth_folder}")
        if self.colour_folder and name not in self.colours:
            raise InputError(f"{self.depths[name]}: has no partner in {self.colour_folder}")
        return name

    def read(self, name: str) -> Frame:
        colour_file, depth_file = self.colours.get(name), self.depths.get(name)
        colour = read_colour(colour_file) if colour_file else None
        frame = Frame(colour, name=name, origin=str(colour_file or depth_file))
        if depth_file is None:  # nothing is measured through the lens, so one for another size does no harm
            lens = self.camera.lens if self.camera else None
            return replace(frame, lens=lens) if lens and _size(lens) == frame.size else frame
        is_cloud = depth_file.parent.name.lower() == "xyz"
        return self._with_cloud(frame, depth_file) if is_cloud else self._with_depth(frame, depth_file)

    @cached_property
    def camera(self) -> CameraFile | None:
        return CameraFile.find(self.path)

    @cached_property
    def fitted_lens(self) -> Lens | None:
        return fit_lens(self.depths.values())

    def _with_depth(self, frame: Frame, file: Path) -> Frame:
        depth, camera = read_depth(file), self.camera
        if camera is None:
            raise InputError(f"{file}: needs a {CAMERA_FILE} in {self.path} or a folder above it")
        if camera.depth_unit_mm is None:
            raise InputError(f"{camera.path}: depth_unit_m: is needed to read {file}")
        _check_sizes(frame, file, depth, camera.lens, (camera.rig or camera).lens, str(camera.path))
        return replace(frame, depth=depth, lens=camera.lens, depth_unit_mm=camera.depth_unit_mm, rig=camera.rig)

    def _with_cloud(self, frame: Frame, file: Path) -> Frame:
        depth = read_cloud_depth_mm(file)
        lens = self.camera.lens if self.camera else self.fitted_lens
        if lens is None:
            raise InputError(f"{file}: has too few points to fit a lens to, and there is no {CAMERA_FILE}")
        _check_sizes(frame, file, depth, lens, lens, str(self.camera.path) if self.camera else "the first xyz file")
        return replace(frame, depth=depth, lens=lens)


def frames_in(folder: Path | None) -> Lazy[Frame]:
    """None or more, from a folder in any layout."""
    if folder is None:
        return Lazy(())
    if found := candies(folder):
        return Lazy(candy.read for candy in found)
    if flat := shots(folder):
        return Lazy(shot.read for shot in flat)
    frames = FrameFolder.at(_holder(folder))
    return Lazy(partial(frames.read, name) for name in frames.names())


def frame_at(file: Path) -> Lazy[Frame]:
    """The one frame that this file belongs to, with its partner."""
    if found := [candy.read for candy in candies(file.parent) if file.name.startswith(f"{candy.name}_")]:
        return Lazy(found)
    if (mask := file.with_stem(f"{file.stem}_GT")).is_file():
        return Lazy([Shot(file, mask, KOLEKTOR_SIZE).read])
    folder = _holder(file.parent)
    frames = FrameFolder.at(folder) if folder != file.parent else None
    if frames is None or file.stem not in frames.colours | frames.depths:
        frames = FrameFolder(folder, {file.stem: file}, {}, None, None)
    return Lazy([partial(frames.read, frames.paired(file.stem))])


def write_frame(folder: Path, frame: Frame) -> None:
    """Add a frame to a folder without loss, in place of any of the same name."""
    if not frame.name or frame.name.startswith(".") or Path(frame.name).name != frame.name:
        raise InputError(f"{folder}: {frame.name!r} cannot be a frame's file name")
    _describe_camera(folder / CAMERA_FILE, frame)
    if frame.depth is not None:
        suffix = ".png" if frame.depth.dtype.kind == "u" else ".tiff"
        _write(folder / "depth" / f"{frame.name}{suffix}", encoded(frame.depth, suffix))
    if frame.colour is not None:
        _write(folder / "rgb" / f"{frame.name}.png", encoded(frame.colour, ".png"))


def _describe_camera(path: Path, frame: Frame) -> None:
    if frame.lens is None:
        return
    text = CameraFile(path, frame.lens, frame.depth_unit_mm, frame.rig).text()
    if not path.exists():
        _write(path, text.encode())
    elif CameraFile.read(path).text() != text:
        raise InputError(f"{path}: describes another camera than that of {frame.origin}; use a new folder")


def _write(path: Path, content: bytes) -> None:
    """By rename from a hidden file, so that a reader never meets half of one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(f".{path.name}")
    hidden.write_bytes(content)
    hidden.replace(path)


def _holder(folder: Path) -> Path:
    """The frames folder, when given one of its rgb/, depth/ and xyz/."""
    is_channel = folder.absolute().name.lower() in CHANNELS and not subfolder(folder, *CHANNELS)
    return (folder if folder.name else folder.absolute()).parent if is_channel else folder


def _check_sizes(frame: Frame, file: Path, depth: Array, lens: Lens, depth_lens: Lens, source: str) -> None:
    found = [(str(file), depth.shape[::-1], depth_lens)]
    found += [(frame.origin, frame.size, lens)] if frame.colour is not None else []
    for name, (width, height), wanted in found:
        if (width, height) != _size(wanted):
            raise InputError(f"{name}: is {width}x{height}, but {source} says {wanted.width}x{wanted.height}")


def _size(lens: Lens) -> tuple[int, int]:
    return lens.width, lens.height
