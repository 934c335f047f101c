from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from depthgate.calibration.datasets import Case
from depthgate.calibration.methods.prn.extended import extend
from depthgate.calibration.methods.prn.method import DEFECT_KINDS
from depthgate.calibration.methods.prn.outlines import Outliner
from depthgate.calibration.methods.prn.real import CutOut, MaskedCrop, real_defects
from depthgate.calibration.methods.prn.synthetic import DefectSynthesiser, inside_of
from depthgate.calibration.methods.prn.textures import Textures
from depthgate.models.errors import InputError
from depthgate.models.methods.check import Reading


def nothing_stands_out(crops):
    return [np.zeros(crop.colour.shape[:2], np.float32) for crop in crops]


@pytest.fixture(scope="module")
def real(fit_input):
    return real_defects(fit_input, nothing_stands_out)


def test_a_mask_follows_its_part_into_the_crop(fit_input, real):
    hole = real.bad_crops[1]
    area_px = hole.mask.sum() * np.linalg.det(fit_input.crops[0].to_frame)
    assert area_px == pytest.approx(fit_input.bad[1].mask.sum(), rel=0.25)
    assert hole.shape[hole.mask > 0.9, 0].mean() < 0.7 * fit_input.view.cutter.top_mm


def test_of_several_parts_only_the_marked_one_is_taken(fit_input, photo):
    frame = photo(("cookie", "good", -45, 0, 0), ("cookie", "good", 45, 0, 0))
    _, right = fit_input.view.detect(frame).parts
    box = np.zeros(frame.size[::-1], bool)
    box[round(right.y_px) :, round(right.x_px) :][:20, :20] = True
    [whole] = real_defects(replace(fit_input, bad=[Case(frame, "marked", box)]), nothing_stands_out).bad_crops
    assert_array_equal(whole.colour, fit_input.view.crop(frame, right).colour)
    both = [Case(frame, "marked", mask) for mask in (box, box[:, ::-1], box)]
    assert len(real_defects(replace(fit_input, bad=both), nothing_stands_out).bad_crops) == 2


def test_a_part_past_the_gross_limits_gives_its_defect_but_no_sound_material(fit_input):
    view = replace(fit_input.view, limits=replace(fit_input.view.limits, area=(1, 2)))
    real = real_defects(replace(fit_input, view=view), nothing_stands_out)
    assert (len(real.cut_outs), len(real.bad_crops)) == (3, 0)


def test_a_frame_without_a_useful_mask_is_named_and_with_no_other_it_is_refused(fit_input):
    first, second, third = fit_input.bad
    corner = np.zeros_like(third.mask)
    corner[:4, :4] = True
    useless = [replace(second, mask=None), replace(third, mask=corner)]
    learned, unmasked, astray = real_defects(replace(fit_input, bad=[first, *useless]), nothing_stands_out).notes
    assert ("in 1 frame." in learned, "stands out" in unmasked, "nothing that is inspected" in astray) == (True,) * 3
    with pytest.raises(InputError, match=r"none of the 2 bad frames.*no mask"):
        real_defects(replace(fit_input, bad=useless), nothing_stands_out)
    renewal = real_defects(replace(fit_input, bad=useless, earlier=SimpleNamespace(tables={})), nothing_stands_out)
    assert ["made defects alone" in renewal.notes[0], len(renewal.notes)] == [True, 3]


@pytest.mark.parametrize(
    ("peaks", "outlined"),
    [
        ([(6, 1)], [(True, False)]),
        ([(6, 5)], [(True, True)]),
        ([(6, 3)], [(True, False)]),  # far fainter than the worst
        ([(2.5, 1.8)], [(True, False)]),  # as high as good parts reach
        ([(1.8, 1)], [(False, False)]),
        ([(4, 1), (1, 6)], [(False, False), (False, True)]),  # two parts in a frame
    ],
)
def test_without_a_mask_what_stands_out_on_the_worst_part_is_outlined(fit_input, peaks, outlined):
    def read(of_part):
        cells = np.zeros((28, 28), np.float32)
        cells[12:15, 8:11], cells[12:15, 17:20] = of_part
        return Reading(cells, 4, cells, cells)

    masks = Outliner(read, np.linspace(1, 2.1, 20), fit_input.view.cutter)(peaks)
    for mask, wanted in zip(masks, outlined, strict=True):
        expected = np.zeros(mask.shape, bool)
        expected[48:60, 32:44], expected[48:60, 68:80] = wanted
        assert ((mask > 0.5) != expected).sum() <= 8  # corners are rounded


def test_earlier_defects_are_kept_and_none_is_doubled(fit_input, real, rejects):
    bad = [fit_input.bad[0], fit_input.bad[0], *rejects("later", "dent")]
    again = real_defects(replace(fit_input, bad=bad, earlier=SimpleNamespace(tables=real.tables())), nothing_stands_out)
    assert len(again.cut_outs) == len({cut_out.source for cut_out in again.cut_outs}) == 4
    assert_array_equal(again.cut_outs[-1].piece.shape, real.cut_outs[-1].piece.shape)


@pytest.mark.parametrize("kind", DEFECT_KINDS)
def test_each_kind_changes_colour_and_height_inside_the_part_and_marks_it(fit_input, real, kind):
    synthesiser, crop = (
        DefectSynthesiser(fit_input.view, replace(real, bad_crops=[]), Textures(), [kind]),
        fit_input.crops[0],
    )
    in_colour = in_height = 0
    for seed in range(20):
        made = synthesiser.make(np.random.default_rng(seed), crop, fit_input.crops[1])
        plain = replace(synthesiser, kinds=[]).make(np.random.default_rng(seed), crop, crop)
        marked = made.mask > 0.5
        assert (plain.shape[marked, 0] > 0.5).all()  # mm over the belt
        assert marked.any() or np.array_equal(made.colour, plain.colour)
        in_colour += (made.colour != plain.colour)[marked].any()
        in_height += (made.shape != plain.shape)[marked].any()
    assert min(in_colour, in_height) >= 8


def test_a_defect_of_a_rim_goes_to_a_rim_even_in_a_crop_of_another_scale(fit_input):
    def ring(side):
        radius = np.hypot(*np.indices((side, side)) - (side - 1) / 2) / side
        colour = np.select([radius < 0.3, radius < 0.42], [30, 150], 255).astype(np.uint8)
        return MaskedCrop(np.dstack([colour] * 3), None, np.zeros((side, side), np.float32)), radius

    chipped, _ = ring(100)
    chipped.colour[46:54, 82:90], chipped.mask[46:54, 82:90] = (255, 0, 0), 1
    cutter = replace(fit_input.view.cutter, size=(140, 140), pixel=1 / 1.4, outline=np.ones((140, 140), bool))
    radii = []
    for seed in range(12):
        part, radius = ring(140)
        inside = inside_of(replace(fit_input.view, cutter=cutter), part)
        extend(np.random.default_rng(seed), part, inside, CutOut.of(chipped, 1, ""), cutter)
        assert radius[part.mask > 0].max() < 0.44
        radii.append(radius[part.mask > 0.5].mean())
    assert np.sum(np.abs(np.subtract(radii, 0.36)) < 0.03) >= 9


def test_a_shadow_on_a_plain_backdrop_is_no_place_for_a_defect(fit_input):
    colour = np.full((112, 112, 3), 200, np.uint8)
    colour[30:90, 30:90] = 165
    colour[30:80, 30:70] = 60
    inside = inside_of(fit_input.view, MaskedCrop(colour, None, np.zeros((112, 112), np.float32)))
    assert inside[35:75, 35:65].all()
    assert not inside[:, 74:].any()


def test_textures_come_from_the_folders_below_the_one_named(tmp_path):
    (tmp_path / "banded").mkdir()
    (tmp_path / "banded/._a.jpg").write_bytes(b"litter")
    with pytest.raises(InputError, match="holds no PNG"):
        Textures.read(str(tmp_path))
    Image.new("RGB", (30, 20), (0, 250, 0)).save(tmp_path / "banded/a.JPG")
    red, green, _ = Textures.read(str(tmp_path)).draw(np.random.default_rng(0), 16).mean((0, 1))
    assert green > red + 100
