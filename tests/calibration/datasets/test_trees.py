import shutil
from collections import Counter

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from depthgate.calibration.datasets import categories, read_cases, read_frames, read_samples, write_frame
from depthgate.models.camera.lens import Lens, Window
from depthgate.models.errors import InputError

WHOLE = Window(0, 0, 40, 24)
MASK = np.zeros((24, 40), np.uint8)
MASK[3:9, 5:20] = 1  # a class id, as in MVTec 3D-AD


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def ours(root, split, kind, frame):
    write_frame(root / split / kind, frame)
    (root / split / kind / "camera.json").rename(root / "camera.json")
    if split == "test":
        save(root / split / kind / f"gt/{frame.name}.png", MASK * 255 * (kind != "good"))


def mvtec_3d(root, split, kind, frame):
    folder = root / split / kind
    save(folder / f"rgb/{frame.name}.png", frame.colour)
    (folder / "xyz").mkdir(exist_ok=True)
    cloud = frame.lens.cloud(frame.depth_mm(WHOLE), WHOLE) / 1000
    tifffile.imwrite(folder / f"xyz/{frame.name}.tiff", np.float32(cloud), photometric="rgb")
    (root / "calibration").mkdir(exist_ok=True)
    if split == "test":
        save(folder / f"gt/{frame.name}.png", MASK * (kind != "good"))


def mvtec(root, split, kind, frame):
    save(root / split.replace("validation", "train") / kind / f"{frame.name}.png", frame.colour)
    if kind != "good":
        save(root / f"ground_truth/{kind}/{frame.name}_mask.png", MASK * 255)


def eyecandies(root, split, kind, frame):
    data = root / {"train": "train", "validation": "val", "test": "test_public"}[split] / "data"
    for lighting in range(6):
        save(data / f"{frame.name}_image_{lighting}.png", frame.colour if lighting == 4 else frame.colour // 2)
    save(data / f"{frame.name}_normals.png", frame.colour)
    levels = (frame.depth_mm(WHOLE) / 100 - 2.5) / 2 * 65535
    save(data / f"{frame.name}_depth.png", levels.clip(0).round().astype(np.uint16))
    (data / f"{frame.name}_info_depth.yaml").write_text("normalization:\n  max: 4.5\n  min: 2.5\n")
    np.savetxt(data / f"{frame.name}_pose.txt", np.eye(4))
    save(data / f"{frame.name}_mask.png", np.dstack([MASK * 255 * (kind != "good")] * 3))
    for other in ("bumps", "colors", "dents", "normals"):
        save(data / f"{frame.name}_{other}_mask.png", MASK * 255 * (kind == other))


@pytest.fixture
def tree(tmp_path, make_frame):
    def build(layout, name="part"):
        places = ["train/good", "train/good", "validation/good", "test/good", "test/bumps", "test/dents"]
        for index, place in enumerate(places):
            layout(tmp_path / name, *place.split("/"), make_frame(f"{index:03}"))
        (tmp_path / name / "license.txt").write_text("terms")
        return tmp_path / name

    return build


layouts = pytest.mark.parametrize("layout", [ours, mvtec_3d, mvtec, eyecandies])


@layouts
def test_samples_join_train_and_validation_and_never_touch_test(tree, layout, make_frame):
    root = tree(layout)
    for file in root.glob("test*/**/*.png"):
        file.write_bytes(b"")
    samples = read_samples(root)
    assert ([frame.name for frame in samples.good], len(samples.empty)) == (["000", "001", "002"], 0)
    got, made = samples.good[2], make_frame("002")
    assert_array_equal(got.colour, made.colour)
    if layout is not mvtec:
        assert_allclose(got.depth_mm(WHOLE)[made.depth > 0], made.depth_mm(WHOLE)[made.depth > 0], atol=0.005)


@layouts
def test_cases_carry_their_kind_and_mask(tree, layout):
    cases = {case.kind: case for case in read_cases(tree(layout))}
    assert {kind: case.frame.name for kind, case in cases.items()} == {"good": "003", "bumps": "004", "dents": "005"}
    assert cases["good"].mask is None
    assert_array_equal(cases["dents"].mask, MASK > 0, strict=True)


@layouts
def test_a_root_of_many_trees_lists_them(tree, layout, tmp_path):
    trees = [tree(layout, "bagel"), tree(layout, "rope")]
    (tmp_path / "recipes").mkdir()
    assert (categories(tmp_path), categories(trees[0])) == (trees, [])
    with pytest.raises(InputError, match="bagel, rope"):
        read_samples(tmp_path)


def test_an_eyecandies_split_or_file_is_frames(tree):
    root = tree(eyecandies)
    assert [len(read_frames(root / path)) for path in ("train", "train/data", "train/data/001_image_4.png")] == [
        2,
        2,
        1,
    ]
    focal = 711.11 * 40 / 512
    assert read_frames(root / "val")[0].lens == Lens(40, 24, focal, focal, 20, 12)


def test_empty_is_read_and_known_defects_are_not_good(tree, frame):
    root = tree(ours)
    write_frame(root / "empty", frame)
    write_frame(root / "train/crack", frame)
    assert (len(read_samples(root).good), len(read_samples(root).empty)) == (3, 1)


def test_a_frames_folder_is_good_parts_unless_it_stands_in_test(folder, tree):
    assert (len(read_samples(folder).good), [case.kind for case in read_cases(folder)]) == (1, ["good"])
    root = tree(mvtec)
    assert [(case.kind, case.mask.sum()) for case in read_cases(root / "test/dents")] == [("dents", MASK.sum())]
    assert len(read_cases(root / "test")) == 3


def test_masks_are_optional_for_a_kind_but_not_for_one_frame(tree, frame):
    root = tree(ours)
    write_frame(root / "test/dents", frame)
    with pytest.raises(InputError, match=r"dents/rgb/000\.png: has no mask"):
        read_cases(root)
    shutil.rmtree(root / "test/dents/gt")
    assert [case.mask is None for case in read_cases(root)] == [False, True, True, True]


@pytest.mark.parametrize(
    "pixels",
    [MASK > 0, MASK * np.uint16(3), np.dstack([0 * MASK, 0 * MASK, MASK]), np.dstack([MASK | 255] * 3 + [MASK * 255])],
    ids=["1 bit", "16 bits", "faint blue", "transparent"],
)
def test_a_mask_is_whatever_is_drawn(tree, pixels):
    root = tree(ours)
    save(root / "test/bumps/gt/004.png", pixels)
    assert_array_equal(read_cases(root)[0].mask, MASK > 0)


def test_a_mask_of_another_size_is_refused(tree):
    root = tree(ours)
    save(root / "test/bumps/gt/004.png", MASK[:12])
    with pytest.raises(InputError, match=r"gt/004\.png: is 40x12"):
        list(read_cases(root))


@pytest.mark.parametrize(
    ("name", "good", "kinds"),
    [
        ("bottle", 209, {"good": 20, "broken_large": 20, "broken_small": 22, "contamination": 21}),
        ("kolektor", 111, {"good": 222, "crack": 33}),
        ("clamp", 17, {"good": 4, "painted": 2, "deformed": 2}),
    ],
)
def test_real_sets_are_read(shared_data, name, good, kinds):
    assert len(read_samples(shared_data / name).good) == good
    found = Counter((case.kind, case.mask is not None and case.mask.any()) for case in read_cases(shared_data / name))
    assert found == {(kind, kind != "good"): count for kind, count in kinds.items()}
