"""A real DINOv2 and a seeded Point-MAE, on a small grid with few centres."""

import hashlib
import math
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from torch import nn

from depthgate.agent.simulator import write_set
from depthgate.calibration.calibrate import Options, calibrate
from depthgate.calibration.datasets import read_cases, read_samples
from depthgate.calibration.methods.cfm import fit as cfm
from depthgate.calibration.methods.cfm import weights as cfm_weights
from depthgate.calibration.methods.fit import FitInput
from depthgate.calibration.studies.run import study
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector
from depthgate.models.methods.cfm.point_mae import PointEncoder
from depthgate.models.methods.graphs import graph_of
from depthgate.models.methods.loading import open_check
from depthgate.models.runtimes import open_engine, prime_cache
from depthgate.models.scenes.surface import Surface
from depthgate.models.verdict import Reason

ENCODER = "vit_small_patch14_dinov2.lvd142m"


def named(**modules):
    return nn.ModuleDict(modules)


def convolutions(given, hidden, made):
    return nn.Sequential(nn.Conv1d(given, hidden, 1), nn.BatchNorm1d(hidden), nn.ReLU(), nn.Conv1d(hidden, made, 1))


def block():
    attn = named(qkv=nn.Linear(384, 1152, bias=False), proj=nn.Linear(384, 384))
    mlp = named(fc1=nn.Linear(384, 1536), fc2=nn.Linear(1536, 384))
    return named(norm1=nn.LayerNorm(384), attn=attn, norm2=nn.LayerNorm(384), mlp=mlp)


@torch.no_grad()
def as_published(model, groups, centres):
    """The normed tokens after each block, with nothing folded."""
    points = model.encoder.first_conv(groups.mT)
    tokens = model.encoder.second_conv(torch.cat([points.amax(2, True).expand_as(points), points], 1)).amax(2)
    after = []
    for layer in model.blocks.blocks:
        tokens = tokens + model.pos_embed(centres)
        query, key, value = layer.attn.qkv(layer.norm1(tokens)).reshape(-1, 3, 6, 64).permute(1, 2, 0, 3)
        tokens = tokens + layer.attn.proj(((query @ key.mT / 8).softmax(2) @ value).transpose(0, 1).flatten(1))
        tokens = tokens + layer.mlp.fc2(nn.functional.gelu(layer.mlp.fc1(layer.norm2(tokens))))
        after.append(model.norm(tokens))
    return after


@pytest.fixture(scope="module")
def point_mae():
    torch.manual_seed(0)
    model = named(
        encoder=named(first_conv=convolutions(3, 128, 256), second_conv=convolutions(512, 512, 384)),
        pos_embed=nn.Sequential(nn.Linear(3, 128), nn.GELU(), nn.Linear(128, 384)),
        blocks=named(blocks=nn.ModuleList(block() for _ in range(12))),
        norm=nn.LayerNorm(384),
    )
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1:
            tensor += torch.randn_like(tensor) / 10
        elif name == "encoder.first_conv.0.weight":
            tensor *= 300  # so that millimetres matter
    return model.eval()


@pytest.fixture(scope="module")
def saved(point_mae):
    tensors = {f"module.MAE_encoder.{name}": tensor for name, tensor in point_mae.state_dict().items()}
    return tensors | {"module.MAE_decoder.norm.weight": torch.ones(384), "module.mask_token": torch.zeros(1, 1, 384)}


@pytest.fixture(scope="module")
def options(saved, tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "pretrain.pth"
    torch.save({"base_model": saved, "epoch": 300}, path)
    return Options(method="cfm", size="tiny", encoder=f"timm/{ENCODER}", weights=str(path), epochs=8)


@pytest.fixture(scope="module", autouse=True)
def _small_and_offline():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"SIDE_PX": 56, "CENTRES": 64, "NEIGHBOURS": 16}.items():
            patch.setattr(cfm, name, value)
        patch.setattr(cfm_weights, "RELEASE", "file:///no/release/pretrain.pth")
        yield


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """Mouldings, which are not square, with clouds as in MVTec 3D-AD."""
    folder = tmp_path_factory.mktemp("housing")
    write_set("housing", folder, train=6, validation=0, good=1, defects=1, xyz=True)
    return folder


@pytest.fixture(scope="module")
def calibration(tree, options):
    return calibrate(read_samples(tree), options)


@pytest.fixture(scope="module")
def recipe(calibration, tmp_path_factory):
    recipe = calibration.recipe.write(tmp_path_factory.mktemp("recipe") / "cfm.recipe")
    prime_cache(recipe)
    return recipe


@pytest.fixture(scope="module")
def read(recipe):
    check, engine = open_check(recipe.checks[0]), open_engine(recipe, 0)
    return lambda crop: check.finish(
        tuple(array[0] for array in engine.run(tuple(array[None] for array in check.prepare(crop))))
    )


def with_depth(crop, where, height=None, missing=0):
    shape = crop.shape.copy()
    shape[where] = (0 if height is None else height), missing
    return replace(crop, shape=shape)


def test_the_point_encoder_is_the_published_one_at_every_size(point_mae, options):
    encoder, groups, centres = PointEncoder(12), torch.randn(40, 9, 3) / 500, torch.randn(40, 3) / 30
    encoder.load_published(cfm_weights.read_point_mae(Path(options.weights)))
    ours, after = encoder(groups[None], centres[None], (1, 4, 8, 12)), as_published(point_mae, groups, centres)
    for blocks, joined in {1: [1], 4: [2, 3, 4], 8: [2, 5, 8], 12: [4, 8, 12]}.items():
        torch.testing.assert_close(ours[blocks][0], torch.cat([after[at - 1] for at in joined], 1), atol=1e-4, rtol=0)


@torch.no_grad()
def test_the_graph_gives_the_errors_of_mapping_every_pixel_the_long_way(calibration):
    spec, crop = calibration.recipe.checks[0], calibration.crops[0]
    check, graph = open_check(spec), graph_of(spec)
    cloud, inputs = check.cloud(crop), cfm.batch_of(*check.prepare(crop))
    vit = timm.create_model(ENCODER, pretrained=True, img_size=check.settings.size[::-1])
    vit.blocks = vit.blocks[:1]
    mean, spread = (torch.tensor(vit.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    grid = vit.forward_features((inputs[0] / 255 - mean) / spread)[:, 1:].mT.unflatten(2, check.settings.grid)
    rows, columns = torch.tensor(cloud.pixels).long().T
    colour = nn.functional.interpolate(grid, scale_factor=14, mode="bilinear")[0, :, rows, columns].T
    centres, weights = map(torch.tensor, cloud.blend(cloud.pixels))
    shape = (graph.extractor.shape(*inputs[1:3], [1])[1][0, centres.long()] * weights[..., None]).sum(1)
    errors, unit = graph(*inputs)[0][0, :, : len(rows)], nn.functional.normalize
    pairs = (colour, graph.head.to_colour.layers(shape)), (shape, graph.head.to_shape.layers(colour))
    for ours, (seen, predicted) in zip(errors, pairs, strict=True):
        torch.testing.assert_close(ours, (unit(seen) - unit(predicted)).norm(dim=1), atol=1e-3, rtol=0)


def test_a_good_part_passes_and_the_mappings_have_learned(recipe, tree):
    [good] = [case for case in read_cases(tree) if case.kind == "good"]
    [finding] = Inspector(recipe).inspect(good.frame)
    assert finding.reason is Reason.OK
    assert 0.5 < finding.checks[0].score < 2
    assert recipe.checks[0].settings["scales"]["colour"] < 1  # unrelated features are 1.41 apart


def test_a_drop_out_is_scored_where_it_is(recipe, calibration, read):
    crop = calibration.crops[0]
    row, column = crop.shape.shape[0] // 2, crop.shape.shape[1] // 3
    reading = read(with_depth(crop, np.s_[row - 25 : row + 25, column - 25 : column + 25], missing=1))
    assert reading.score > recipe.checks[0].threshold
    assert math.dist(np.multiply(np.unravel_index(reading.map.argmax(), reading.map.shape), 2), (row, column)) < 10


def test_a_large_hole_stands_far_above_the_small_drop_outs_of_good_parts(calibration):
    check = replace(open_check(calibration.recipe.checks[0]), outline=np.ones((80, 80), bool))
    check = replace(check, covered=np.ones((80, 80), np.float32))

    def lost(radius):
        pixels = np.argwhere(np.hypot(*np.mgrid[-40:40, -40:40]) > radius)
        places = np.column_stack([pixels, np.ones(len(pixels))])
        return check.term_maps((np.zeros((2, len(pixels)), np.float32), places))["lost"].max()

    assert lost(20) > 3 * lost(8)


@pytest.mark.parametrize("rows_left", [0, 35])
@pytest.mark.parametrize(("height", "missing"), [(9, 1), (0, 0), (np.nan, 0)])
def test_a_part_with_too_few_points_scores_far_over_any_threshold(calibration, read, rows_left, height, missing):
    reading = read(with_depth(calibration.crops[0], np.s_[rows_left:], height, missing))
    assert np.isfinite(reading.map).all()
    assert reading.score > 1000


def test_more_points_than_there_is_room_for_are_all_accounted_for(calibration):
    check = open_check(calibration.recipe.checks[0])
    cloud = check.cloud(with_depth(calibration.crops[0], np.s_[:], height=9))
    places = check.mapped(cloud)[0]
    assert len(places) < len(cloud.pixels) == pytest.approx(places[:, 2].sum())
    assert places[:, 0].max() == cloud.pixels[:, 0].max()


def test_it_keeps_its_scores_in_half_precision_and_converts_whole(recipe, dry_run):
    dry_run(recipe.checks[0])


def test_parts_that_go_through_together_score_as_they_do_alone(recipe):
    graph, inputs = graph_of(recipe.checks[0]), [torch.tensor(array[:2]) for array in recipe.checks[0].golden_inputs]
    torch.testing.assert_close(graph(*inputs)[0][1], graph(*(array[1:] for array in inputs))[0][0], atol=1e-4, rtol=0)


def test_low_parts_and_surfaces_keep_their_points(calibration, options):
    view, crops = calibration.recipe.view, calibration.crops
    low = replace(view, cutter=replace(view.cutter, top_mm=view.cutter.top_mm / 5))
    flat = replace(view, scene=Surface(((0, 0, 64, 64),)))
    usual = open_check(calibration.recipe.checks[0]).points(crops[0])[1]
    for scaled_view, factor in ((low, 0.2), (flat, 0)):
        squashed = [replace(crop, shape=crop.shape * np.float32([factor, 1])) for crop in crops]
        check = cfm.check_for(FitInput(scaled_view, squashed, options), 1)
        assert check.points(squashed[0])[1][usual].mean() > 0.99


def test_good_parts_without_points_are_refused(calibration, options):
    crops = [with_depth(crop, np.s_[:], missing=1) for crop in calibration.crops]
    with pytest.raises(InputError, match="needs 16 points of depth on a part, and 6 of the good ones have fewer"):
        cfm.fit_for(FitInput(calibration.recipe.view, crops, options))


def test_a_surface_with_a_tile_that_never_has_depth_is_refused(calibration, options):
    view, crop = replace(calibration.recipe.view, scene=Surface(((0, 0, 64, 64),) * 12)), calibration.crops[0]
    crops = [with_depth(crop, np.s_[:], missing=1), *[crop] * 11] * 5
    with pytest.raises(InputError, match="on every tile of a frame, and 5 of the good ones have fewer"):
        cfm.check_for(FitInput(view, crops, options), 1)


@pytest.mark.parametrize(("lacks", "change"), [("colour", {"uses_colour": False}), ("depth", {"plane": None})])
def test_it_says_that_it_needs_both_modalities(calibration, options, lacks, change):
    with pytest.raises(InputError, match=f"needs both colour and depth, and these frames have no {lacks}"):
        cfm.fit_for(FitInput(replace(calibration.recipe.view, **change), calibration.crops, options))


@pytest.mark.parametrize(
    "encoder", ["resnet18", "vit_nothing", "vit_small_patch14_dinov2.nothing", "hf-hub:a/b", "facebook/dino-vitb8"]
)
def test_an_encoder_that_is_no_vit_of_timm_is_refused(encoder):
    with pytest.raises(InputError, match=f"--encoder {encoder}: "):
        cfm_weights.patch_of(encoder, 1)


@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        ("blocks.blocks.11.mlp.fc2.bias", None, "is missing"),
        ("blocks.blocks.0.attn.qkv.bias", torch.zeros(1152), "is no part of Point-MAE's encoder"),
        ("norm.weight", torch.ones(256), r"has the shape \(256,\), not \(384,\)"),
        ("pos_embed.0.bias", torch.full([128], torch.nan), "is not finite"),
    ],
)
def test_weights_load_strictly(saved, tmp_path, name, tensor, cause):
    hollow = {key: torch.ones(()).expand(real.shape) for key, real in saved.items()} | {
        f"module.MAE_encoder.{name}": tensor
    }
    torch.save({"base_model": {key: kept for key, kept in hollow.items() if kept is not None}}, tmp_path / "wrong.pth")
    with pytest.raises(InputError, match=f"wrong.pth: MAE_encoder.{name} {cause}"):
        cfm_weights.read_point_mae(tmp_path / "wrong.pth")


def test_a_file_that_is_absent_or_no_plain_checkpoint_is_refused(tmp_path):
    (tmp_path / "page.pth").write_text("<html>Sign in</html>")
    torch.save({"base_model": nn.Linear(1, 1)}, tmp_path / "pickled.pth")
    for name in ("absent.pth", "page.pth", "pickled.pth"):
        with pytest.raises(InputError, match=f"{name}: .*--weights takes Point-MAE's pretrain.pth"):
            cfm_weights.read_point_mae(tmp_path / name)


def test_without_weights_it_refuses_and_says_how_to_get_them(calibration, options, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    with pytest.raises(InputError, match=r"^cfm needs Point-MAE's weights: download .*pretrain.pth .*--weights[^\n]*$"):
        cfm.fit_for(FitInput(calibration.recipe.view, calibration.crops, replace(options, weights=None)))


def test_the_release_is_kept_only_with_the_right_checksum(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(cfm_weights, "RELEASE", f"http://127.0.0.1:{server.server_port}/pretrain.pth")
        monkeypatch.setattr(cfm_weights, "RELEASE_SHA256", hashlib.sha256(b"right").hexdigest())
        (tmp_path / "pretrain.pth").write_bytes(b"wrong")
        with pytest.raises(InputError, match="wrong checksum"):
            cfm_weights.download_point_mae()
        assert not (tmp_path / "home").exists()
        (tmp_path / "pretrain.pth").write_bytes(b"right")
        cfm_weights.download_point_mae().write_bytes(b"damaged since")
        assert cfm_weights.download_point_mae().read_bytes() == b"right"
        server.shutdown()
    assert cfm_weights.download_point_mae().read_bytes() == b"right"


def test_its_study_measures_each_fit_and_draws_the_features(tree, options, tmp_path):
    cases = [case for case in read_cases(tree) if case.kind in ("good", "stain")]
    found = study(read_samples(tree), cases, replace(options, epochs=3), ["mapping", "shots"], tmp_path)["studies"]
    assert list(found["shots"]) == ["5: product", "all: product"]
    assert found["shots"]["all: product"] == found["mapping"]["crossmodal: product"]
    assert len({row["pixel_auroc"] for table in found.values() for row in table.values()}) == 7
    assert sorted(path.name for path in tmp_path.iterdir()) == ["good.png", "stain.png"]


def test_a_refit_takes_point_mae_from_the_recipe_where_its_file_is_absent(recipe):
    spec = replace(recipe.checks[0], options=recipe.checks[0].options | {"weights": "/absent/pretrain.pth"})
    again = cfm_weights.pretrained(open_check(spec).settings, spec.options["weights"], spec).shape.state_dict()
    assert all(np.array_equal(weight, spec.weights[f"extractor.shape.{name}"]) for name, weight in again.items())
