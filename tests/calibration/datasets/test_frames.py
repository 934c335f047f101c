import codecs
import json
import shutil
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from depthgate.calibration.datasets import read_frames, write_frame
from depthgate.models.camera.lens import Lens, Window
from depthgate.models.camera.registration import Rig
from depthgate.models.errors import InputError

WHOLE = Window(0, 0, 40, 24)


def save(path, pixels):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())


def only(path):
    (frame,) = read_frames(path)
    return frame


def assert_same(got, frame):
    for field in ("colour", "depth"):
        assert_array_equal(getattr(got, field), getattr(frame, field), strict=True)
    assert (got.lens, got.rig, got.name) == (frame.lens, frame.rig, frame.name)
    assert got.depth is None or got.depth_unit_mm == frame.depth_unit_mm


def assert_refused(path, *words):
    with pytest.raises(InputError) as refusal:
        list(read_frames(path))
    assert "\n" not in str(refusal.value)
    assert all(word in str(refusal.value) for word in words), refusal.value


def edit_camera(folder, **keys):
    path = folder / "camera.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def as_cloud(folder, frame, change=lambda cloud: cloud, **options):
    shutil.rmtree(folder / "depth")
    (folder / "xyz").mkdir()
    cloud = change(frame.lens.cloud(frame.depth_mm(WHOLE), WHOLE) / 1000)
    tifffile.imwrite(folder / "xyz/000.tiff", cloud, photometric="rgb", **options)


RAW = {
    "lens": Lens(40, 24, 61.123456789, 60.0, 19.7, 12.1, (-0.05, 0.06, 1e-4, -7e-4, -0.02)),
    "rig": Rig(Lens(32, 20, 40.1, 40.1, 16.2, 9.9), (1, 1e-3, 0, -1e-3, 1, 0, 0, 0, 1), (14.87654321, 0.1, 0.3)),
    "depth": np.full((20, 32), 4000, np.uint16),
}


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"colour": None},
        {"depth": None},
        {"depth": None, "lens": None},
        {"depth": np.random.default_rng(0).random((24, 40), np.float32) * 500, "depth_unit_mm": 1.0},
        RAW,
        RAW | {"colour": None},
    ],
    ids=["both", "depth", "colour", "no lens", "float depth", "raw", "raw depth"],
)
def test_a_written_frame_reads_back_the_same(tmp_path, frame, change):
    frame = replace(frame, **change)
    write_frame(tmp_path, frame)
    write_frame(tmp_path, frame)
    assert_same(only(tmp_path), frame)
    assert Path(only(tmp_path).origin).is_file()


def test_a_folder_takes_one_camera_and_only_file_names(folder, frame):
    for change in ({"depth_unit_mm": 1.0}, RAW, {"name": "../000"}, {"name": ""}):
        with pytest.raises(InputError):
            write_frame(folder, replace(frame, **change))
    assert_same(only(folder), frame)


def test_frames_come_lazily_in_name_order(tmp_path, make_frame):
    for name in ("10", "9", "b", "a.2", "a.10"):
        write_frame(tmp_path, make_frame(name))
    assert [frame.name for frame in read_frames(tmp_path)] == ["9", "10", "a.2", "a.10", "b"]
    (tmp_path / "rgb/9.png").write_bytes(b"")
    frames = read_frames(tmp_path)
    assert (len(frames), len(frames[1:]), frames[-1].name, frames[1:][0].name) == (5, 4, "b", "10")


@pytest.mark.parametrize("inside", ["rgb", "depth", "rgb/000.png", "depth/000.png"])
def test_any_path_into_a_folder_finds_the_partner(folder, frame, inside, monkeypatch):
    assert_same(only(folder / inside), frame)
    monkeypatch.chdir((folder / inside).parent)
    assert_same(only(Path(Path(inside).name)), frame)


def test_litter_letter_case_and_a_byte_order_mark_change_nothing(folder, frame):
    for litter in ("rgb/Thumbs.db", "rgb/._000.png", "depth/._000.png", "depth/desktop.ini", "notes/1.png", "a.png"):
        (folder / litter).parent.mkdir(exist_ok=True)
        (folder / litter).write_bytes(b"\0\5")
    (folder / "rgb/000.png").rename(folder / "rgb/000.PNG")
    (folder / "depth").rename(folder / "Depth")
    (folder.parent / "camera.json").write_bytes(codecs.BOM_UTF8 + (folder / "camera.json").read_bytes())
    (folder / "camera.json").unlink()
    assert_same(only(folder), frame)


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("alpha", [False, True])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(256), np.uint16(257)])
def test_alpha_and_16_bits_give_the_same_colour(folder, frame, suffix, alpha, scale):
    (folder / "rgb/000.png").unlink()
    pixels = cv2.cvtColor(frame.colour, cv2.COLOR_RGB2BGRA if alpha else cv2.COLOR_RGB2BGR)
    save(folder / f"rgb/000{suffix}", pixels * scale)
    assert_same(only(folder), frame)


def test_grey_palette_and_jpeg_pictures_are_colour(tmp_path, frame):
    grey = frame.colour[..., 0]
    save(tmp_path / "0.png", grey)
    save(tmp_path / "1.png", grey * np.uint16(257))
    Image.fromarray(grey).convert("P").save(tmp_path / "2.png")
    save(tmp_path / "3.JPG", np.full((24, 40, 3), (10, 100, 200), np.uint8))
    *greys, jpeg = read_frames(tmp_path)
    assert_array_equal([one.colour for one in greys], [np.dstack([grey] * 3)] * 3)
    assert_allclose(jpeg.colour[0, 0], (200, 100, 10), atol=2)
    assert (jpeg.depth, jpeg.lens, only(tmp_path / "3.JPG").name) == (None, None, "3")


def test_depth_in_any_unit_or_form_is_the_same_distance(folder, frame):
    save(folder / "depth/000.png", np.dstack([frame.depth * 4] * 3))
    edit_camera(folder, depth_unit_m=0.000025, serial="A1")
    assert_allclose(only(folder).depth_mm(WHOLE), frame.depth_mm(WHOLE), rtol=1e-6)
    (folder / "depth/000.png").unlink()
    tifffile.imwrite(folder / "depth/000.tif", np.float32(np.where(frame.depth, frame.depth / 1e4, np.nan)))
    edit_camera(folder, depth_unit_m=1)
    assert_allclose(only(folder).depth_mm(WHOLE), frame.depth_mm(WHOLE), rtol=1e-6)


@pytest.mark.parametrize("described", [True, False])
@pytest.mark.parametrize(
    ("change", "options"),
    [
        (np.float32, {}),
        (lambda cloud: np.where(cloud[..., 2:], cloud, np.nan), {"compression": "zlib"}),
        (lambda cloud: np.float64(cloud) * 1000, {}),
        (lambda cloud: cloud * (1, -1, -1), {}),
        (lambda cloud: np.moveaxis(cloud, 2, 0), {"planarconfig": "separate"}),
    ],
    ids=["zeros", "nan", "millimetres", "y up", "planes"],
)
def test_a_cropped_cloud_becomes_depth_and_a_lens(folder, frame, described, change, options):
    as_cloud(folder, frame, change, **options)
    if not described:
        (folder / "camera.json").unlink()
    assert only(folder).lens == frame.lens
    assert_allclose(only(folder).depth_mm(WHOLE), frame.depth_mm(WHOLE), rtol=1e-6)


def test_a_cloud_with_no_points_takes_the_lens_of_its_folder(folder, frame):
    as_cloud(folder, frame)
    (folder / "camera.json").unlink()
    shutil.rmtree(folder / "rgb")
    tifffile.imwrite(folder / "xyz/0.tiff", np.full((24, 40, 3), np.nan, np.float32), photometric="rgb")
    blank = read_frames(folder)[0]
    assert (blank.lens, blank.colour, blank.depth.any()) == (frame.lens, None, False)


def test_a_cloud_in_other_axes_is_refused(folder, frame):
    as_cloud(folder, frame, lambda cloud: cloud[..., [1, 0, 2]])
    (folder / "camera.json").unlink()
    assert_refused(folder, "xyz/000.tiff", "axes")


@pytest.mark.parametrize(
    ("file", "pixels", "cause"),
    [
        ("depth/000.png", np.ones((24, 40), np.uint8), "8-bit"),
        ("depth/000.png", np.ones((24, 40, 3), np.uint8), "colourised"),
        ("depth/000.png", np.full((24, 40, 3), (1, 2, 3), np.uint16), "colourised"),
        ("depth/000.png", np.ones((12, 20), np.uint16), "20x12"),
        ("rgb/000.png", np.ones((12, 20, 3), np.uint8), "20x12"),
        ("rgb/001.png", np.ones((24, 40, 3), np.uint8), "no partner"),
        ("depth/001.png", np.ones((24, 40), np.uint16), "no partner"),
        ("rgb/000.png", None, "cannot be read"),
        ("depth/000.png", None, "cannot be read"),
    ],
)
def test_a_wrong_file_is_refused_by_name(folder, file, pixels, cause, capfd):
    if pixels is None:
        (folder / file).write_bytes((folder / file).read_bytes()[:500])
    else:
        save(folder / file, pixels)
    assert_refused(folder, file, cause)
    assert capfd.readouterr().err == ""


def test_two_files_of_one_name_are_refused(folder, frame):
    save(folder / "rgb/000.jpg", frame.colour)
    assert_refused(folder, "000.jpg", "000.png")


@pytest.mark.parametrize("side", [10_000, 60_000])
def test_a_frame_past_the_limit_is_refused_from_its_header(folder, side, recwarn):
    data = bytearray((folder / "rgb/000.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (folder / "rgb/000.png").write_bytes(data)
    assert_refused(folder, "rgb/000.png", "80 megapixels")


def test_a_cloud_past_the_limit_is_refused_from_its_header(folder, frame):
    as_cloud(folder, frame)
    tifffile.imwrite(folder / "xyz/000.tiff", shape=(9000, 9000, 3), dtype="f4", photometric="rgb")  # a sparse file
    assert_refused(folder, "xyz/000.tiff", "80 megapixels")


@pytest.mark.parametrize(
    "keys",
    [{"fx": 0}, {"cx": float("nan")}, {"depth_unit_m": None}, {"depth_unit_m": -1}, {"distortion": [1]}, {"rig": {}}],
)
def test_a_wrong_camera_file_is_refused_by_key(folder, keys):
    edit_camera(folder, **keys)
    assert_refused(folder, "camera.json", *keys)


def test_a_stack_of_pictures_is_refused_but_a_thumbnail_is_not(tmp_path, frame):
    page = Image.fromarray(frame.colour)
    page.save(tmp_path / "0.tif", save_all=True, append_images=[page.resize((10, 6))])
    assert_array_equal(only(tmp_path).colour, frame.colour)
    page.save(tmp_path / "0.tif", save_all=True, append_images=[page])
    assert_refused(tmp_path, "0.tif", "several pictures")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones((24, 40), np.uint8), "16 bits or more"),
        (np.ones((2, 24, 40), np.float32), "(2, 24, 40)"),
        (np.array([{}]), "cannot be read"),
    ],
)
def test_an_array_that_is_no_depth_is_refused(folder, array, cause):
    np.save(folder / "depth/000.npy", array)
    assert_refused(folder, "000.npy", cause)


@pytest.mark.parametrize(("suffix", "cause"), [(".ply", "500 MB"), (".pcd", "500 MB"), (".raw", "6,000,000,000 bytes")])
def test_a_huge_file_is_refused_by_its_size(folder, suffix, cause):
    with (folder / "depth/000.png").rename(folder / f"depth/000{suffix}").open("wb") as file:
        file.truncate(6_000_000_000)
    assert_refused(folder, f"000{suffix}", cause)


def test_an_array_past_the_limit_is_refused_from_its_header(folder):
    np.lib.format.open_memmap(folder / "depth/000.npy", "w+", np.float32, (40_000, 40_000))  # a sparse file
    assert_refused(folder, "000.npy", "80 megapixels")


def test_a_unit_that_puts_the_scene_where_no_camera_sees_is_refused(folder):
    edit_camera(folder, depth_unit_m=1)
    assert_refused(folder, "000.png", "camera.json", "mm away")


def test_what_is_absent_is_named(folder, tmp_path):
    (folder / "camera.json").write_text("{")
    assert_refused(folder, "camera.json", "not JSON")
    (folder / "camera.json").unlink()
    assert_refused(folder, "depth/000.png", "camera.json")
    (tmp_path / "phone").mkdir()
    (tmp_path / "phone/1.heic").touch()
    assert_refused(tmp_path / "phone", "no frames", "1.heic is not read")
    assert_refused(tmp_path / "typo", "typo", "does not exist")
