"""Each way of saving the simulator's frames gives the frames of the clean folder, or else a refusal that says why."""

import json
from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pypcd4 import Encoding, PointCloud

from depthgate.calibration.datasets import read_frames, read_samples
from depthgate.calibration.datasets.inventory import frames_inventory
from depthgate.models.camera.lens import Window
from depthgate.models.camera.registration import Rig
from depthgate.models.errors import InputError

WIDTH, HEIGHT, FOCAL = 160, 120, 150.0
WHOLE = Window(0, 0, WIDTH, HEIGHT)
SIZE = {"width": WIDTH, "height": HEIGHT}
PINHOLE = {"fx": FOCAL, "fy": FOCAL, "cx": 80, "cy": 60}
OURS = SIZE | PINHOLE | {"depth_unit_m": 0.0001}
OPEN3D = SIZE | {"intrinsic_matrix": [FOCAL, 0, 0, 0, FOCAL, 0, 80, 60, 1]}
SDK = SIZE | {"fx": FOCAL, "fy": FOCAL, "ppx": 80, "ppy": 60, "model": "distortion.brown_conrady", "coeffs": [0] * 5}


@pytest.fixture(scope="module")
def clean(photo):
    poses = [(-20, 5, 30), (15, -10, 100)]
    return [photo(("housing", "good", *pose), seed=pose[2], **SIZE, focal=FOCAL) for pose in poses]


# Writers, each of one file of a frame


def colour(path, frame):
    Image.fromarray(frame.colour).save(path, lossless=True)


def twelve_bits(path, frame):
    cv2.imwrite(str(path), frame.colour[..., ::-1] * np.uint16(16))


def twelve_bit_planes(path, frame):
    tifffile.imwrite(path, np.moveaxis(frame.colour * np.uint16(16), 2, 0), photometric="rgb", planarconfig="separate")


def depth(path, frame):
    cv2.imwrite(str(path), frame.depth)


def colourised(path, frame):
    cv2.imwrite(str(path), cv2.applyColorMap(np.uint8(frame.depth // 16), cv2.COLORMAP_JET))


def npy(change=np.asarray):
    return lambda path, frame: np.save(path, change(frame.depth))


def raw(path, frame):
    frame.depth.tofile(path)


def metadata(path, frame):
    """As the Viewer's frame_metadata_to_csv writes it."""
    lens = frame.lens
    path.write_text(
        f"Frame Info: \nType,Depth\nFormat,Z16\nFrame Number,7\nTimestamp (ms),1700000000000.25\n"
        f"Resolution x,{lens.width}\nResolution y,{lens.height}\nBytes per pixel,2\n\nIntrinsic:,\n"
        f"Fx,{lens.fx:.6f}\nFy,{lens.fy:.6f}\nPPx,{lens.cx:.6f}\nPPy,{lens.cy:.6f}\nDistorsion,Brown Conrady\n"
    )


def metadata_from_excel(path, frame):
    metadata(path, frame)
    path.write_text(path.read_text().replace(",", ";").replace(".", ","), "utf-8-sig", newline="\r\n")


def points_m(frame):
    points = np.float32(frame.lens.cloud(frame.depth_mm(WHOLE), WHOLE) / 1000).reshape(-1, 3)
    return np.where(points[:, 2:] > 0, points, np.nan)


def ply(layout="binary_little_endian", order=lambda points: slice(None)):
    def write(path, frame):
        points = points_m(frame)
        fields = [*points[order(points)].T, *frame.colour.reshape(-1, 3)[order(points)].T]
        vertices = np.rec.fromarrays(fields, formats=[">f4" if "big" in layout else "<f4"] * 3 + ["u1"] * 3)
        properties = ["float x", "float y", "float z", "uchar red", "uchar green", "uchar blue"]
        header = ["ply", f"format {layout} 1.0", "comment any", f"element vertex {len(vertices)}"]
        header += [*(f"property {name}" for name in properties), "element face 0"]  # as PCL writes it
        with path.open("wb") as file:
            file.write("\n".join([*header, "end_header\n"]).encode())
            if layout == "ascii":
                np.savetxt(file, np.column_stack(fields), "%.9g")
            else:
                file.write(vertices.tobytes())

    return write


def pcd(encoding):
    def write(path, frame):
        packed = PointCloud.encode_rgb(frame.colour.reshape(-1, 3))
        cloud = PointCloud.from_xyzrgb_points(np.column_stack([points_m(frame), packed]))
        cloud.metadata.width, cloud.metadata.height = WIDTH, HEIGHT
        cloud.save(path, encoding)

    return write


def saved(folder, frames, files, camera=OURS, camera_file="camera.json"):
    for number, frame in enumerate(frames):
        for name, write in files.items():
            path = folder / name.format(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            write(path, frame)
    if camera:
        (folder / camera_file).write_text(json.dumps(camera))
    return folder


def assert_gives(folder, clean):
    for frames in (read_frames(folder), read_samples(folder).good):
        for got, made in zip(frames, clean, strict=True):
            assert_array_equal(got.colour, made.colour, strict=True)
            assert_allclose(got.depth_mm(WHOLE), made.depth_mm(WHOLE), rtol=1e-6)
            assert (got.lens, got.rig) == (made.lens, None)


PLAIN = {"rgb/{}.png": colour, "depth/{}.png": depth}
VIEWER = {"{}_Color.png": colour, "{}_Depth.png": colourised, "{}_Depth.raw": raw}
FORMS = [
    *(
        {f"{name}/{{}}.png": colour, "depth/{}.png": depth}
        for name in ("color", "Colour", "RGB_images", "images", "ColorFrames")
    ),
    {"color/{}.png": colour, "aligned_depth_to_color/{}.png": depth, "depth/{}.png": colourised},
    {"color/{}.png": colour, "Depth Maps/{}.png": depth, "depth_vis/{}.png": colourised, "ir/{}.png": colourised},
    {"color/color_{:04}.png": colour, "depth/depth_{}.png": depth},
    {"{}.png": colour, "depth/{}.png": depth},
    {"{}.png": colour, "{}_depth.png": depth, "{}_depth_colormap.png": colourised},
    {"frame-{:06}.color.png": colour, "frame-{:06}.depth.png": depth},
    {"images/{}_color.png": colour, "images/{}_depth.png": depth},
    {"color/{}.png": colour, "depth/{}.png": depth, "normal/{}.png": colourised},
    {"rgb{}.png": colour, "depth{}.png": depth},
    {"part {}/rgb.png": colour, "part {}/depth.png": depth},
    {"rgb/good/{}.png": colour, "depth/good/{}.png": depth},
    {"export/2027-01-0{}/color/a.png": colour, "export/2027-01-0{}/depth/a.png": depth},
    *({f"rgb/{{}}.{suffix}": colour, "depth/{}.pgm": depth} for suffix in ("webp", "ppm")),
    *({f"rgb/{{}}.{suffix}": twelve_bits, "depth/{}.png": depth} for suffix in ("png", "tif", "ppm")),
    {"rgb/{}.tif": twelve_bit_planes, "depth/{}.png": depth},
    {"rgb/{}.png": colour, "depth/{}.npy": npy(), "depth/{}.png": colourised},
    {"rgb/{}.png": colour, "depth/{:02}.npy": npy(lambda steps: steps.astype(">i4")[..., None])},
    {"rgb/{}.png": colour, "depth/{:03}.npy": npy(lambda steps: np.asfortranarray(steps / 10_000))},
    {"{}.png": colour, "{}.npy": npy()},
    VIEWER,
    VIEWER | {"{}_Depth_metadata.csv": metadata, "{}_Infrared.png": colourised, "{}_Infrared.raw": raw},
    VIEWER | {"{}_Depth_metadata.csv": metadata_from_excel, "{}_Color_metadata.csv": metadata, "{}_Color.raw": raw},
]
CLOUDS = [
    {"rgb/{}.png": colour, "xyz/{}.ply": ply()},
    {"color/{}.png": colour, "depth/{}.ply": ply("binary_big_endian")},
    {"{}.ply": ply("ascii")},
    {"{}.png": colour, "{}.pcd": pcd(Encoding.BINARY)},
    {"PointClouds/{}.pcd": pcd(Encoding.BINARY_COMPRESSED)},
    {"rgb/{}.png": colour, "xyz/{}.npy": lambda path, frame: np.save(path, points_m(frame).reshape(HEIGHT, WIDTH, 3))},
]


@pytest.mark.parametrize("files", FORMS + CLOUDS, ids=" ".join)
def test_each_form_gives_the_clean_frames(tmp_path, clean, files):
    assert_gives(saved(tmp_path, clean, files), clean)


@pytest.mark.parametrize("files", CLOUDS[::3], ids=" ".join)
def test_a_cloud_needs_no_camera_file(tmp_path, clean, files):
    assert_gives(saved(tmp_path, clean, files, camera=None), clean)


@pytest.mark.parametrize("camera", [OURS, None])
@pytest.mark.parametrize(
    "order",
    [lambda points: points[:, 2] > 0, lambda points: np.random.default_rng(0).permutation(len(points))],
    ids=["without its holes", "shuffled"],
)
def test_an_unorganised_cloud_is_refused_as_such(tmp_path, clean, camera, order):
    with pytest.raises(InputError, match=r"0\.ply: is an unorganised cloud"):
        read_frames(saved(tmp_path, clean, {"{}.ply": ply(order=order)}, camera))[0]


@pytest.mark.parametrize(
    ("name", "camera"),
    [
        ("camera.json", OPEN3D | {"depth_scale": 10000.0}),
        ("intrinsic.json", OPEN3D | {"depth_scale": 10000.0, "device_name": "D405"}),
        ("camera_intrinsic.json", {"intrinsic": OPEN3D, "extrinsic": [], "depth_unit_m": 0.0001}),
        ("camera.json", SDK | {"depth_scale": float(np.float32(0.0001))}),
        ("intrinsics.json", SIZE | PINHOLE | {"depth_scale": 10000}),
        ("camera.json", OURS | {"depth_scale": 7}),
        ("camera.json", SIZE | {"camera_matrix": [[FOCAL, 0, 80], [0, FOCAL, 60], [0, 0, 1]], "depth_scale": 1e-4}),
    ],
)
def test_other_tools_intrinsics_give_the_clean_frames(tmp_path, clean, name, camera):
    assert_gives(saved(tmp_path, clean, PLAIN, camera, name), clean)


@pytest.mark.parametrize(
    ("above", "beside"),
    [(OURS | {"fx": 999, "depth_unit_m": 0.001}, OPEN3D | {"depth_scale": 10000.0}), ({"depth_unit_m": 1e-4}, OPEN3D)],
)
def test_the_nearest_intrinsics_hold_whatever_their_name(tmp_path, clean, above, beside):
    saved(tmp_path, clean, {}, above)
    assert_gives(saved(tmp_path / "lot", clean, PLAIN, beside, "intrinsics.json"), clean)


def test_the_sdks_distortion_is_read_and_a_fisheye_refused(tmp_path, clean):
    bent = SDK | {"coeffs": [0.1, 0, 0, 0, 0]}
    assert read_frames(saved(tmp_path, clean, PLAIN, bent))[0].lens.distortion == (0.1, 0, 0, 0, 0)
    with pytest.raises(InputError, match="kannala"):
        read_frames(saved(tmp_path, clean, PLAIN, bent | {"model": "Kannala Brandt4"}))[0]


@pytest.mark.parametrize(("files", "camera"), [(PLAIN, OPEN3D), (VIEWER | {"{}_Depth_metadata.csv": metadata}, None)])
def test_a_form_without_a_unit_is_in_mm_and_says_so_until_camera_json_gives_one(tmp_path, clean, files, camera):
    saved(tmp_path, clean, files, camera, "intrinsic.json")
    assert read_frames(tmp_path)[0].depth_unit_mm == 1
    assert "taken to be 1 mm" in frames_inventory(tmp_path).in_words()[-1]
    assert_gives(saved(tmp_path, clean, {}, {"depth_unit_m": 0.0001}), clean)
    assert "taken to be 1 mm" not in frames_inventory(tmp_path).in_words()[-1]


@pytest.mark.parametrize("name", ["1_Color.png", "1_Depth.png", "1_Depth.raw"])
def test_any_file_of_a_snapshot_stands_for_its_frame(tmp_path, clean, name):
    [frame] = read_frames(saved(tmp_path, clean, VIEWER) / name)
    assert (frame.name, frame.colour.tobytes(), frame.depth.tobytes()) == (
        "1",
        clean[1].colour.tobytes(),
        clean[1].depth.tobytes(),
    )


def test_real_snapshots_are_refused_only_while_their_depth_is_out_of_place(tmp_path, shared_data):
    real = read_frames(shared_data / "clamp/train/good")[0]
    camera = asdict(real.lens) | {"depth_unit_m": 0.001}
    assert_array_equal(read_frames(saved(tmp_path, [real], VIEWER, camera))[0].depth, real.depth)
    saved(tmp_path, [replace(real, depth=np.roll(real.depth, 40, axis=1))], VIEWER, camera)
    with pytest.raises(InputError, match="colour and depth are not aligned"):
        read_frames(tmp_path)[0]
    rig = Rig(replace(real.lens, cx=real.lens.cx + 40))
    assert read_frames(saved(tmp_path, [], {}, camera | {"rig": asdict(rig)}))[0].rig == rig


def test_snapshots_through_two_lenses_are_aligned_by_their_metadata_or_refused(tmp_path, clean, photo):
    wide = photo(("housing", "good", -20, 5, 30), seed=30, **SIZE, focal=100)
    saved(tmp_path, [wide], {"{}_Depth.raw": raw, "{}_Depth_metadata.csv": metadata}, {"depth_unit_m": 0.0001})
    saved(tmp_path, clean[:1], {"{}_Color.png": colour}, camera=None)
    with pytest.raises(InputError, match="colour and depth are not aligned"):
        read_frames(tmp_path)[0]
    [frame] = read_frames(saved(tmp_path, clean[:1], {"{}_Color_metadata.csv": metadata}, camera=None))
    assert np.median(np.abs(frame.depth_mm(WHOLE) - clean[0].depth_mm(WHOLE))) < 0.5


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"{}_Color.png": colour, "{}_Depth.png": colourised}, r"0_Depth\.png: is an 8-bit or colourised"),
        ({"{}_Depth.png": colourised}, r"0_Depth\.png: is an 8-bit or colourised"),
        ({"a{}_Color.png": colour, "b{}_Depth.raw": raw}, r"a0_Color\.png: has no partner"),
        ({"{}.png": colour, "depth_9{}.png": depth}, r"0\.png: has no partner"),
        ({"{}_c.png": colour, "{}_d.png": depth}, r"0_d\.png: is 16-bit grey, unlike 0_c\.png"),
        ({"2D_{}.png": colour, "3D_{}.png": depth}, r"3D_1\.png: is 16-bit grey"),
        ({"kuva/{}.png": colour, "depth/{}.png": depth}, r"kuva: .* name the folder rgb/"),
        ({"color/{}.png": colour, "colour/{}.png": colour, "depth/{}.png": depth}, "color/ and colour/"),
    ],
)
def test_a_form_that_would_lose_a_channel_is_refused(tmp_path, clean, files, cause):
    with pytest.raises(InputError, match=cause):
        list(read_samples(saved(tmp_path, clean, files)).good)


def test_plain_pictures_stay_pictures_whatever_their_names_and_the_rest_is_named(tmp_path, clean):
    pictures = ["01.png", "1.jfif", "color_2.webp", "face_mask.png", "ir_sensor.png", "wrong_depth.jpg"]
    others = ["a.heic", "clip.mp4", "model.ply", "more/3.png", "Thumbs.db"]
    saved(tmp_path, clean[:1], dict.fromkeys(pictures, colour) | dict.fromkeys(others, raw), camera=None)
    assert [frame.name for frame in read_frames(tmp_path)] == [name.split(".")[0] for name in pictures]
    assert frames_inventory(tmp_path).in_words() == [
        f"Found 6 frames in {tmp_path}, with colour and no depth, at 160x120.",
        "Not read (not a format for frames): a.heic, clip.mp4.",
        "Not read (no picture has such a name): model.ply.",
        "Not read (a folder beside the frames): more/.",
    ]


def test_frames_from_several_folders_have_different_names_and_a_circle_of_links_ends(tmp_path, clean):
    saved(tmp_path, clean, {"a/{}.png": colour, "b/c/{}.png": colour}, camera=None)
    (tmp_path / "b/up").symlink_to(tmp_path)
    assert [frame.name for frame in read_frames(tmp_path)] == ["a/0", "a/1", "b/0", "b/1"]
