import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from depthgate.calibration.datasets import categories, read_cases, read_frames, read_samples
from depthgate.models.errors import InputError

PICTURE = np.random.default_rng(0).integers(0, 256, (24, 40), dtype=np.uint8)
MASK = np.zeros((24, 40), np.uint8)
MASK[3:9, 5:20] = 255


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def ours(root, split, name, bad):
    save(root / split / ("crack" if bad else "good") / f"rgb/{name}.png", PICTURE)
    if bad:
        save(root / split / f"crack/gt/{name}.png", MASK)


def mvtec(root, split, name, bad):
    save(root / split / ("crack" if bad else "good") / f"{name}.png", PICTURE)
    if bad:
        save(root / f"ground_truth/crack/{name}_mask.png", MASK)


def btad(root, split, name, bad):
    save(root / split / ("ko" if bad else "ok") / f"{name}.bmp", PICTURE)
    if bad:
        save(root / f"ground_truth/ko/{name}.png", MASK)


def dagm(root, split, name, bad):
    save(root / split.title() / f"{name}.PNG", PICTURE)
    if bad:
        save(root / split.title() / f"Label/{name}_label.PNG", MASK)
        (root / split.title() / "Label/Labels.txt").write_text("1\n")


def kolektor2(root, split, name, bad):
    for copy in ("", " (copy)"):
        save(root / split / f"{name}{copy}.png", PICTURE)
        save(root / split / f"{name}_GT{copy}.png", MASK * bad)


@pytest.fixture
def tree(tmp_path):
    def build(layout):
        for name, split in enumerate(["train"] * 3 + ["test"] * 2):
            layout(tmp_path / "part", split, name, name in (1, 4))
        return tmp_path / "part"

    return build


@pytest.mark.parametrize("layout", [ours, mvtec, btad, dagm, kolektor2])
def test_each_layout_gives_good_parts_known_defects_and_tests(tree, layout):
    root = tree(layout)
    samples, cases = read_samples(root), list(read_cases(root))
    assert [frame.name for frame in samples.good] == ["0", "2"]
    [bad] = samples.bad
    assert (bad.frame.name, bad.kind != "good") == ("1", True)
    assert_array_equal(bad.mask, MASK > 0)
    assert {case.frame.name: (case.kind == "good", case.mask is None) for case in cases} == {
        "3": (True, True),
        "4": (False, False),
    }
    assert categories(root.parent) == [root]


def test_a_broken_folder_of_defects_stops_only_what_reads_it(tree):
    root = tree(ours)
    save(root / "train/crack/rgb/1.jpg", PICTURE)
    samples = read_samples(root)
    assert len(samples.good) == 2
    with pytest.raises(InputError, match="same name"):
        len(samples.bad)


def test_a_known_defect_may_lack_its_mask(tree):
    root = tree(mvtec)
    save(root / "train/crack/7.png", PICTURE)
    assert [case.mask is None for case in read_samples(root).bad] == [False, True]


def test_kolektor2_pictures_come_in_one_size_however_they_are_read(tmp_path):
    for name, (height, width) in enumerate([(630, 229), (645, 206)]):
        mask = np.zeros((height, width), np.uint8)
        mask[height // 2 :] = 255 * name
        save(tmp_path / f"test/{name}.png", mask)
        save(tmp_path / f"test/{name}_GT.png", mask)
    good, bad = read_cases(tmp_path)
    frames = [good.frame, bad.frame, *read_frames(tmp_path / "test"), *read_frames(tmp_path / "test/1.png")]
    assert [frame.size for frame in frames] == [(232, 640)] * 5
    assert_array_equal(bad.mask, bad.frame.colour[..., 0] > 127)


def test_a_kolektor2_picture_without_its_mask_is_not_taken_for_good(tree):
    root = tree(kolektor2)
    (root / "train/1_GT.png").unlink()
    with pytest.raises(InputError, match=r"1\.png: has no mask"):
        read_samples(root)
