from dataclasses import replace

import numpy as np
import pytest
import timm
import torch

from depthgate.calibration.calibrate import Options, calibrate
from depthgate.calibration.gather import gather
from depthgate.calibration.methods.bank import fit as bank
from depthgate.calibration.methods.fit import FitInput
from depthgate.calibration.progress import silent
from depthgate.calibration.samples import Samples
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector
from depthgate.models.methods.bank.network import SUPPORT
from depthgate.models.methods.graphs import graph_of
from depthgate.models.methods.loading import open_check
from depthgate.models.runtimes import prime_cache
from depthgate.models.verdict import Verdict

CLASSIC = Options(method="bank", features="raw+hog+sift", resolution=84)


@pytest.fixture(scope="module")
def take(photo):
    return lambda kind, seed: photo(("housing", kind, seed % 5 * 9 - 18, seed % 3 * 9 - 9, 67 * seed), seed=seed)


@pytest.fixture(scope="module")
def good(take):
    return [take("good", seed) for seed in range(14)]


@pytest.fixture(scope="module")
def recipe(good, tmp_path_factory):
    """With the default features, and so the real WideResNet-50. Twelve parts aim at five times the asked rate."""
    made = calibrate(Samples(good[:12]), Options(method="bank", resolution=84, false_reject=0.002)).recipe
    made = made.write(tmp_path_factory.mktemp("bank") / "housing.recipe")
    prime_cache(made)
    return made


@pytest.fixture(scope="module")
def inspector(recipe):
    return Inspector.open(recipe.path, "cpu")


@pytest.fixture(scope="module")
def fit_input(recipe, good):
    return FitInput(recipe.view, [example.crop for example in gather(recipe.view, good, silent).examples], CLASSIC)


def thirds(fit_input):
    return [np.arange(start, len(fit_input.crops), 3) for start in range(3)]


def outputs_of(graph, check, crop):
    return tuple(array[0].numpy() for array in graph(*(torch.from_numpy(array)[None] for array in check.prepare(crop))))


def test_good_parts_pass_at_a_usual_score(inspector, good):
    assert inspector.recipe.checks[0].settings["features"] == ["inet", "fpfh"]
    findings = [finding for frame in good[12:] for finding in inspector.inspect(frame)]
    assert [finding.verdict for finding in findings] == [Verdict.PASS] * 2
    assert all(0.5 < finding.worst.score < 3 for finding in findings)


@pytest.mark.parametrize(("picture", "value", "seen_in"), [("colour", (255, 0, 255), "colour"), ("depth", 0, "shape")])
def test_a_mark_or_a_drop_out_is_rejected_where_it_is(inspector, good, picture, value, seen_in):
    [part] = inspector.detect(good[12]).parts
    x, y, pixels = round(part.x_px) + 20, round(part.y_px), getattr(good[12], picture).copy()
    pixels[y - 12 : y + 12, x - 12 : x + 12] = value
    [finding] = inspector.inspect(replace(good[12], **{picture: pixels}))
    assert finding.verdict == Verdict.REJECT
    assert np.hypot(finding.defects[0].x_px - x, finding.defects[0].y_px - y) < 12
    assert finding.defects[0].seen_in == seen_in


def test_the_search_and_the_weight_are_those_of_a_search_of_the_whole_bank(recipe):
    [spec] = recipe.checks
    graph = graph_of(spec)
    patches = graph.bank.standard(graph.extractor(*map(torch.tensor, spec.golden_inputs)))
    entries = graph.bank.entries.float()
    for of_part, distances, _, weight in zip(patches, *graph.bank(patches), strict=True):
        apart = torch.cdist(of_part, entries)
        assert torch.allclose(distances, apart.amin(1), atol=0.02)
        worst = apart[apart.amin(1).argmax()]
        support = (entries - entries[worst.argmin()]).norm(dim=1).argsort()[:SUPPORT]
        assert weight.item() == pytest.approx(1 - float(worst.min().exp() / worst[support].exp().sum()), abs=1e-3)


def test_a_bank_without_an_encoder_is_served(good):
    made = calibrate(Samples(good[:12]), replace(CLASSIC, false_reject=0.002)).recipe
    prime_cache(made)
    [finding] = Inspector(made, "cpu").inspect(good[0])
    assert finding.verdict is Verdict.PASS


def test_a_nan_gives_no_score(recipe, fit_input):
    [spec], shape = recipe.checks, fit_input.crops[0].shape.copy()
    shape[tuple(side // 2 for side in shape.shape[:2])][1] = np.nan
    check = open_check(spec)
    assert np.isnan(check.finish(outputs_of(graph_of(spec), check, replace(fit_input.crops[0], shape=shape))).score)


def test_the_graph_converts_to_tensorrt_and_holds_in_half_precision(recipe, dry_run):
    dry_run(recipe.checks[0])


def test_a_fold_is_scored_by_a_bank_of_the_other_parts_alone(fit_input):
    fit, folds = bank.fit_for(fit_input), thirds(fit_input)
    unseen = fit.unseen_scores(folds)
    fitted = fit.final(np.sort(np.concatenate(folds[1:])))
    scores = [fitted.check.finish(outputs_of(fitted.graph, fitted.check, fit_input.crops[at])).score for at in folds[0]]
    assert unseen[folds[0]] == pytest.approx(scores, rel=0.02)


def test_with_more_patches_than_the_pool_holds_an_odd_part_still_stands_out(fit_input, monkeypatch):
    monkeypatch.setattr(bank, "POOL_PATCHES", 300)
    shape = fit_input.crops[4].shape.copy()
    shape[24:36, 36:48] = 0, 1
    crops = [*fit_input.crops[:4], replace(fit_input.crops[4], shape=shape), *fit_input.crops[5:]]
    fit = bank.fit_for(replace(fit_input, crops=crops))
    assert fit._pool.shape[:2].numel() <= 300 < len(crops) * fit.check.settings.patches
    *_, second, highest = np.sort(scores := fit.unseen_scores(thirds(fit_input)))
    assert scores[4] == highest > 2 * second


def test_copies_of_one_frame_give_finite_scores(fit_input):
    same = replace(fit_input, crops=fit_input.crops[:1] * 3)
    assert np.isfinite(bank.fit_for(same).unseen_scores(thirds(same))).all()


def test_weights_that_cannot_be_had_are_named(fit_input, monkeypatch):
    def offline(*_, **__):
        raise OSError("no route\nand more")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(InputError, match=r"inet-depth needs timm/wide_resnet50_2.*: no route$"):
        bank.fit_for(replace(fit_input, options=replace(CLASSIC, features="inet-depth")))
