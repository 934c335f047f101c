from dataclasses import replace

import numpy as np
import pytest
import torch

from depthgate.calibration.calibrate import calibrate
from depthgate.calibration.datasets import read_cases
from depthgate.calibration.evaluate import evaluate
from depthgate.calibration.methods.prn.fit import fit_for
from depthgate.calibration.methods.prn.real import real_defects
from depthgate.calibration.threshold import threshold_for
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector
from depthgate.models.methods.graphs import graph_of
from depthgate.models.methods.loading import open_check
from depthgate.models.runtimes import prime_cache
from depthgate.models.runtimes.cache import default_folder

from station_rig import short_training


@pytest.fixture(scope="module")
def recipe(samples, fit_input, tmp_path_factory):
    """Of its three rejects, the last has no mask."""
    *masked, last = samples.bad
    given = replace(samples, bad=[*masked, replace(last, mask=None)])
    with short_training():
        recipe = calibrate(given, fit_input.options).recipe
    saved = recipe.write(tmp_path_factory.mktemp("prn") / "cookie.recipe")
    prime_cache(saved)
    return saved.read(saved.path)


def test_it_finds_and_outlines_defects_that_it_did_not_train_on(recipe, rejects, cookie_set):
    cases = [*read_cases(cookie_set / "test/good"), *rejects("test", "stain", "hole", "stain", "hole")]
    evaluation = evaluate(Inspector(recipe, "cpu"), cases)
    assert evaluation.overall.image_auroc > 0.8
    assert evaluation.overall.pixel_ap > 0.4
    assert evaluation.false_rejects <= 1


def test_the_threshold_comes_from_parts_kept_out_of_training(recipe):
    [spec] = recipe.checks
    assert 6 <= len(spec.unseen_scores) <= 8  # two folds of five
    assert 0.5 < np.median(spec.unseen_scores) < 3
    assert spec.threshold >= threshold_for(spec.unseen_scores, 0.08)


def test_the_recipe_keeps_its_defects_and_no_checkpoint_stays(recipe, fit_input):
    assert "Learned from real defects in 3 frames." in recipe.made.summary
    assert len(real_defects(replace(fit_input, bad=(), earlier=recipe.checks[0]), None).cut_outs) == 3
    assert not list(default_folder().glob("*.training"))


def test_a_reject_without_a_mask_is_outlined_where_its_defect_is(recipe, fit_input):
    def centre_mm(cut_out):
        y, x = np.argwhere(cut_out.piece.mask > 0.5).mean(0)
        return cut_out.to_part @ (x, y, 1)

    outlined = real_defects(replace(fit_input, bad=(), earlier=recipe.checks[0]), None).cut_outs[-1]
    marked = real_defects(fit_input, None).cut_outs[-1]
    assert outlined.source == marked.source
    assert np.linalg.norm(centre_mm(outlined) - centre_mm(marked)) < 2
    assert any("1 frame had no mask" in sentence for sentence in recipe.made.summary)


def test_a_defect_is_stopped_even_if_the_network_is_blind_to_it(recipe, rejects):
    [spec], [case] = recipe.checks, rejects("test", "hole")
    check, crop = open_check(spec), recipe.view.crop(case.frame, recipe.view.detect(case.frame).parts[0])
    with torch.no_grad():
        outputs = graph_of(spec)(*(torch.from_numpy(array)[None] for array in check.prepare(crop)))
    logits, *terms = (output[0].numpy() for output in outputs)
    assert check.finish((np.full_like(logits, -20), *terms)).score > spec.threshold


def test_the_graph_converts_for_tensorrt_and_holds_in_half_precision(recipe, dry_run):
    dry_run(recipe.checks[0])


@short_training(copies=0)
def test_it_trains_on_depth_alone_with_no_real_defect_and_no_module(samples, fit_input):
    good, empty = ([replace(frame, colour=None) for frame in frames[:6]] for frames in (samples.good, samples.empty))
    options = replace(
        fit_input.options, resolution=84, epochs=1, without=("prototypes", "fusion", "attention", "memory")
    )
    recipe = calibrate(replace(samples, good=good, empty=empty, bad=()), options).recipe
    [spec] = recipe.checks
    assert not [name for name in spec.weights if any(part in name for part in ("residuals", "fusion", "attention"))]
    assert np.isfinite(spec.golden_scores).all()
    assert spec.golden_scores[2] != spec.golden_scores[0]  # the same part, with a square pressed in


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"without": ("foreign", "own")}, "leaves no defect to learn from"),
        ({"textures": "no-such-folder"}, "is not a folder"),
    ],
)
def test_wrong_options_are_refused_before_any_network_is_made(fit_input, monkeypatch, changes, cause):
    monkeypatch.delattr(torch, "manual_seed")
    with pytest.raises(InputError, match=cause):
        fit_for(replace(fit_input, bad=(), options=replace(fit_input.options, **changes)))


def test_too_few_parts_to_keep_some_back_are_refused(fit_input):
    with pytest.raises(InputError, match="needs 5 good parts, and found 4"):
        fit_for(replace(fit_input, crops=fit_input.crops[:4]))
