"""Which folders count as good and bad."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from depthgate.calibration.datasets import read_cases, read_samples
from depthgate.calibration.datasets.trees import cases_inventory, samples_inventory
from depthgate.models.errors import InputError


@pytest.fixture
def tree(tmp_path):
    def build(*paths):
        """A path without a suffix is a folder with one picture."""
        for name in paths:
            path = tmp_path / "data" / (name if Path(name).suffix in (".png", ".txt", ".csv") else f"{name}/1.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.full((8, 8), 0 if "blank" in name else 255, np.uint8)).save(path, "PNG")
        return tmp_path / "data"

    return build


def places(root, frames):
    return [Path(frame.origin).relative_to(root).as_posix().removesuffix("/1.png") for frame in frames]


def kinds(root, inside=""):
    cases = list(read_cases(root / inside))
    return dict(zip(places(root, (case.frame for case in cases)), (case.kind for case in cases), strict=True))


@pytest.mark.parametrize("split", ["", "test/"])
@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("OK", "NG"),
        ("normal", "abnormal"),
        ("Good Parts", "Bad Parts"),
        ("pass", "fail"),
        ("ok", "not_ok"),
        ("i.O", "n.i.O"),
        ("Gutteile", "Ausschuss"),
        ("良品", "不良品"),
        ("non-defective", "defective"),
        ("NoDefect", "Defects"),
        ("defect_free", "NotGood"),
        ("0_ok", "1_nok"),
        ("ok_front", "def_front"),
        ("Lot No. 3 OK", "Lot No. 3 NG"),
        ("good", "color"),
        ("good", "empty_pocket"),
    ],
)
def test_the_usual_pairs_are_good_and_bad_and_the_empty_belt_is_neither(tree, split, good, bad):
    root = tree(split + good, split + bad, split + "empty")
    assert kinds(root) == {split + good: "good", split + bad: bad}
    samples = read_samples(root / split)
    assert (places(root, samples.good), places(root, samples.empty)) == ([split + good], [split + "empty"])
    assert len(samples.bad) == 0


@pytest.mark.parametrize(
    ("layout", "learned"),
    [
        ({"2027-01-04/OK": "good", "2027-01-04/NG": "NG", "2027-01-05/OK": "good"}, 2),
        ({"OK/monday": "good", "OK/lot 7": "good", "NG/dent": "dent", "NG/empty": "empty", "NG/0412": "NG"}, 2),
        ({"good": "good", "good/batch2": "good", "good/rejects": None, "bad": "bad", "scratches": "scratches"}, 2),
        ({"good": "good", "ok": "good", "color": "color", "depth": "depth", "overview.png": None}, 2),
        ({"export/export/OK": "good", "export/export/NG": "NG"}, 1),
        ({"images/Normal": "good", "images/Anomaly": "Anomaly", "masks/Anomaly": None}, 1),
        ({"ok_1.png": "good", "ng_2.png": "defect", "3_not_ok.png": "defect"}, 1),
        ({"images/a.png": "good", "images/b.png": "defect", "masks/b.png": None}, 1),
        ({"kos1/blank.png": "good", "kos1/blank_label.png": None, "kos2": "defect", "kos2/1_label.png": None}, 1),
        ({"images/blank.png": "good", "images/blank_mask.png": None, "images": "defect", "images/1_mask.png": None}, 1),
        ({"a.png": "good", "NG": "NG", "thumbs": None}, 1),
        ({"Training/normal": None, "Training/anomaly": None, "Testing/normal": "good", "Testing/ng": "ng"}, 1),
        ({"train": None, "test/good": "good", "test/2.png": None, "test/bad": "bad"}, 1),
        ({"train_images": None, "train_images/2.png": None, "TestSet/ok": "good", "TestSet/ng": "ng"}, 2),
        ({"good/batch no 1": "good", "good/No.2": "good"}, 2),
        ({"good_1.png": "good", "defect_free_2.png": "good", "scratch_3.png": "defect"}, 2),
        ({"chip_1.png": "good", "chip_2.png": "good", "chip_3f2bad71c09e55a1.png": "good"}, 3),
        ({"OK/train": None, "OK/test": "good", "NG/train": None, "NG/test": "NG"}, 1),
    ],
)
def test_folders_inside_folders_masks_and_file_names_tell_good_from_bad(tree, layout, learned):
    root = tree(*layout)
    assert kinds(root) == {place: kind for place, kind in layout.items() if kind}
    assert len(read_samples(root).good) == learned


@pytest.mark.parametrize(
    ("layout", "named"),
    [
        (["A", "B"], "A/, B/"),
        (["0", "1"], "0/, 1/"),
        (["positive", "negative"], "negative/, positive/"),
        (["class1", "class2", "class3"], "class1/, class2/, class3/"),
        (["test/fine", "test/scratch"], "test/fine/"),
        (["train/good", "test"], "test/"),
        (["test/good", "test/almost_good", "test/unsorted"], "test/almost_good/, test/unsorted/"),
        (["OK", "NG", "retest"], "retest/"),
        (["good", "2027-01-04"], "2027-01-04/"),
        (["scratch_free", "scratched"], "scratch_free/"),
        (["train_images", "test_images"], "test_images/"),
        (["housing/OK", "cookie/OK"], "cookie/, housing/"),
    ],
)
def test_any_doubt_is_an_error_that_names_the_folders(tree, layout, named):
    with pytest.raises(InputError, match=f"cannot tell whether the parts in {named} are good or bad"):
        read_cases(tree(*layout))


@pytest.mark.parametrize(
    ("layout", "inside", "cause"),
    [
        (["A", "B"], "", "cannot tell"),
        (["NG"], "", "no frames of good parts"),
        (["OK", "NG"], "NG", "holds bad parts"),
        (["test/good", "test/odd"], "test/odd", "holds bad parts"),
        (["passed/with-others", "test/reject"], "", "no frames of good parts"),
        (["ok_1.png", "ng_2.png", "3.png"], "", "names such as ng_2.png"),
        (["1.png", "2.png", "3_NG.png"], "", "names such as 3_NG.png"),
        (["1.png", "2.png", "3_dent.png"], "", "names such as 3_dent.png"),
        (["1_ok.png", "2_porosity.png"], "", "names such as 1_ok.png"),
        (["no_scratch_1.png", "scratch_2.png"], "", "names such as no_scratch_1.png"),
        (["images", "labels/1.txt"], "", "may say that some parts are bad"),
        (["1.png", "labels.csv"], "", "may say that some parts are bad"),
    ],
)
def test_calibration_never_learns_from_what_may_be_bad(tree, layout, inside, cause):
    with pytest.raises(InputError, match=cause):
        read_samples(tree(*layout) / inside)


def test_a_folder_that_is_named_alone_keeps_its_meaning(tree):
    root = tree("OK", "NG", "scratch", "lots/defect-study/good", "lots/stained-lot")
    assert [*kinds(root, "NG").values(), *kinds(root, "scratch").values()] == ["NG", "scratch"]
    assert [*kinds(root, "lots/defect-study").values(), *kinds(root, "lots/stained-lot").values()] == ["good"] * 2


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("OK", "scratch"),
        ("OK", "NG/images"),
        ("OK", "NG/porosity/monday"),
        ("ok_front", "ng_front"),
        ("train/good", "train/porosity"),
        ("lot 7", "defects/dent"),
    ],
)
def test_bad_parts_stay_bad_when_their_own_folder_is_named(tree, good, bad):
    root = tree(good, bad)
    assert "good" not in kinds(root, bad).values()
    with pytest.raises(InputError, match="holds bad parts"):
        read_samples(root / bad)
    assert len(read_samples(root / good).good) == 1


def test_a_kind_of_defect_that_is_taken_for_masks_is_named(tree):
    said = cases_inventory(tree("test/good", "test/label")).in_words()
    assert said[-1] == "Not read (masks by its name, with no frames beside it): test/label/."


def test_masks_are_found_beside_a_pair_of_folders(tree):
    root = tree("OK", "NG", "ground_truth/NG/1_mask.png")
    assert [case.mask is not None for case in read_cases(root)] == [True, False]


def test_what_was_found_is_said(tree):
    root = tree("train/good", "train/dent", "train/maybe", "empty", "test/OK", "test/NG", "test/empty", "notes.txt")
    assert samples_inventory(root).in_words() == [
        f"Found 3 frames in {root}, with colour and no depth, at 8x8.",
        "Good: 1 in train/good/.",
        "Bad: 1 in train/dent/.",
        "Empty belt: 1 in empty/.",
        "Not read (not a format for frames): notes.txt.",
        "Not read (kept for evaluate): test/.",
        "Not read (nothing says whether good or bad): train/maybe/.",
    ]
    assert cases_inventory(root).in_words()[1:] == [
        "Bad: 1 in test/NG/.",
        "Good: 1 in test/OK/.",
        "Not read (not in this split): empty/, train/.",
        "Not read (not a format for frames): notes.txt.",
        "Not read (the empty belt): test/empty/.",
    ]
