import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import timm

from depthgate.calibration.datasets import read_frames, write_frame
from depthgate.calibration.methods.label import selection
from depthgate.calibration.methods.label.calibrate import calibrate_labels
from depthgate.calibration.methods.label.encoders import STRONG_ENCODER
from depthgate.calibration.methods.label.evaluate import evaluate_labels
from depthgate.calibration.options import Options
from depthgate.calibration.revision.renew import renew_view
from depthgate.calibration.samples import Samples
from depthgate.calibration.threshold import threshold_for
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.methods.loading import open_check
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import Reason

NUMBERS = ("AX-10401", "AX-10402", "AX-10405")


def judged(inspector, frame, label):
    [finding] = inspector.inspect(replace(frame, label=label))
    return finding


@pytest.mark.parametrize("number", NUMBERS)
def test_a_look_alike_passes_only_under_its_own_number_and_is_named_under_another(belt, shot, number):
    for frame in (shot(number, seed) for seed in range(100, 103)):
        assert judged(belt, frame, number).reason is Reason.OK
        for other in set(NUMBERS) - {number}:
            finding = judged(belt, frame, other)
            assert finding.reason is Reason.WRONG_LABEL
            assert finding.detail.endswith(f"looks like {number}")


def test_case_width_and_stray_spaces_do_not_matter_but_a_digit_does(belt, shot):
    frame = shot("AX-10401", 100)
    assert judged(belt, frame, " \uff41\uff58 - 10401\r\n").reason is Reason.OK
    for label in ("AX-10403", "AX-1040", "AX-104010", "AX10401", "\x00"):
        assert judged(belt, frame, label).reason is Reason.UNKNOWN_LABEL
    assert "looks like AX-10401" in judged(belt, frame, "AX-10403").detail


def test_a_part_that_was_never_calibrated_is_unknown(belt, shot):
    frame = shot("CK-7", 0)
    assert {judged(belt, frame, number).reason for number in NUMBERS} == {Reason.UNKNOWN_PART}
    assert judged(belt, frame, "CK-7").reason is Reason.UNKNOWN_PART_AND_LABEL


@pytest.mark.parametrize("variant", ["AX-10403", "AX-10404", "AX-10406"])
def test_a_look_alike_that_was_never_calibrated_does_not_pass_as_its_sibling(belt, shot, variant):
    assert {judged(belt, shot(variant, seed), "AX-10401").reason for seed in range(4)} == {Reason.UNKNOWN_PART}


def test_no_threshold_lets_an_unknown_label_pass(belt, shot):
    frame, spec = replace(shot("AX-10401", 100), label="AX-10403"), belt.recipe.checks[0]
    check = open_check(replace(spec, threshold=1e6))
    crop = belt.recipe.view.crop(frame, belt.detect(frame).parts[0])
    outputs = belt._engines[0].run(tuple(array[None] for array in check.prepare(crop)))
    assert check.finish(tuple(array[0] for array in outputs)).score > 1e6


def test_a_misfiled_part_is_named_and_left_out(belt, belt_data):
    misfiled = belt_data / "train/AX-10401/rgb/20.png"
    assert belt.recipe.made.left_out == (str(misfiled),)
    assert f"Left out {misfiled}: it looks like AX-10405." in belt.recipe.made.summary


def test_the_graph_converts_to_tensorrt_and_keeps_its_scores_in_half_precision(belt, dry_run):
    dry_run(belt.recipe.checks[0])


def test_added_to_a_recipe_it_keeps_the_view_and_shares_the_rate(belt, belt_data, shot, opened, tmp_path):
    other = replace(belt.recipe.checks[0], method="crossmodal")
    (tmp_path / "train").mkdir()
    (tmp_path / "train" / "AX-10401").symlink_to(belt_data / "train" / "AX-10402")
    options = Options(method="label", size="tiny", shots=3, epochs=20, without=("within",))
    recipe = calibrate_labels(tmp_path, options, base=replace(belt.recipe, checks=(other,))).recipe
    assert recipe.view is belt.recipe.view
    assert [check.method for check in recipe.checks] == ["crossmodal", "label"]
    assert recipe.checks[1].threshold == pytest.approx(threshold_for(recipe.checks[1].unseen_scores, 0.005))
    alone = opened(Recipe(recipe.view, recipe.checks[1:], recipe.made))
    assert judged(alone, shot("AX-10402", 100), "AX-10401").reason is Reason.OK
    assert judged(alone, shot("CK-7", 0), "AX-10401").reason is Reason.UNKNOWN_PART


def test_evaluate_reports_each_kind_at_each_proportion_on_real_digits(digits, digit_data):
    evaluation = evaluate_labels(digits, digit_data)
    figures = evaluation.to_dict()
    assert figures["auroc"] == figures["by_kind"]["pooled"]["0.05"]["auc"] > 0.995
    assert (figures["frames"], figures["mix_ups"], figures["strangers"]) == (120, 120, 10)
    assert figures["false_reject_rate"] < 0.05
    assert figures["escape_rate"] < 0.05
    assert figures["stranger_escape_rate"] > figures["escape_rate"]
    for kind in ("attribute", "class", "attribute_class"):
        assert [row["outliers"] for row in figures["by_kind"][kind].values()] == [2, 6, 12, 24]
        assert min(figures["by_kind"][kind]["0.2"][name] for name in ("accuracy", "tpr", "auc", "reason_right")) > 0.9
    assert len(evaluation.in_words()) == 21


def test_a_transformer_with_a_discriminant_judges_digits_and_converts(digit_data, opened, dry_run, monkeypatch):
    def two_blocks(*arguments, create_model=timm.create_model, **options):  # of the real twelve, for time
        model = create_model(*arguments, **options)
        model.blocks = model.blocks[:2]
        return model

    monkeypatch.setattr(timm, "create_model", two_blocks)
    monkeypatch.setattr(selection, "MIN_DISCRIMINANT_GAIN", -1)
    options = Options(method="label", size="tiny", encoder=STRONG_ENCODER, shots=24, epochs=10)
    inspector = opened(calibrate_labels(digit_data, options).recipe)
    [spec] = inspector.recipe.checks
    assert (spec.settings["transformer"], spec.settings["side"], spec.settings["discriminant_weight"]) == (
        True,
        128,
        0.1,
    )
    zeros = read_frames(digit_data / "test/zero")[:10]
    assert sum(judged(inspector, frame, "zero").reason is Reason.OK for frame in zeros) >= 9
    assert sum(judged(inspector, frame, "one").reason is Reason.WRONG_LABEL for frame in zeros) >= 9
    dry_run(spec)


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_picture_is_an_unknown_part_and_no_fault(digits, level):
    assert judged(digits, Frame(np.full((28, 28, 3), level, np.uint8)), "one").reason is Reason.UNKNOWN_PART


def test_evaluating_loads_neither_torch_nor_transformers(digits, digit_data, tmp_path):
    (tmp_path / " SEVEN").symlink_to(digit_data / "test" / "four")
    script = (
        "import sys, pathlib\n"
        "from depthgate.calibration.methods.label.evaluate import evaluate_labels\n"
        "from depthgate.models.inspector import Inspector\n"
        "evaluate_labels(Inspector.open(sys.argv[1], 'cpu'), pathlib.Path(sys.argv[2]))\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, digits.recipe.path, tmp_path], check=True)


@pytest.mark.parametrize(
    ("folders", "changes", "cause"),
    [
        ({"train/good": 3}, {}, "expected train/<label>/"),
        ({"train": 3}, {}, "expected train/<label>/"),
        ({"test/a": 3}, {}, "expected train/<label>/"),
        ({"train/a": 3, "train/b": 2}, {}, "each label needs 3 frames, and b has 2"),
        ({"train/a": 3, "train/b": 0}, {}, "b: holds no frames"),
        ({"train/a": 3, "train/ ": 3}, {}, "cannot be a label"),
        ({"train/a": 3}, {"smallest_defect": 1e6}, "--smallest-defect is over"),
        ({"train/a": 3}, {"words": "glove.txt"}, "no such file"),
        ({"train/a": 3}, {"encoder": "hf-hub:someone/model"}, "timm has no model"),
    ],
)
def test_bad_input_is_refused_by_name(tmp_path, folders, changes, cause):
    for folder, count in folders.items():
        (tmp_path / folder).mkdir(parents=True)
        for index in range(count):
            write_frame(tmp_path / folder, Frame(np.full((28, 28, 3), index, np.uint8), name=str(index)))
    with pytest.raises(InputError, match=cause):
        calibrate_labels(tmp_path, Options(method="label", **changes))


def test_a_view_renewed_on_the_largest_product_is_as_keen_as_before(belt, shot):
    view = belt.recipe.view
    keen = replace(view, scene=replace(view.belt, part_px=view.belt.part_px / 8, contrast=view.belt.contrast / 2))
    samples = Samples([shot("AX-10405", seed) for seed in range(4)])
    renewed = renew_view(replace(belt.recipe, view=keen), samples).view.belt
    assert (renewed.part_px, renewed.contrast) == pytest.approx((keen.belt.part_px, keen.belt.contrast))
