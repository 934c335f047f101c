import pytest
import timm
import torch

from depthgate.models.methods.graphs import graph_of
from depthgate.models.methods.layers.encoder import MEAN, PRETRAINED, STD, WIDTH, Encoder
from depthgate.models.methods.loading import open_check
from depthgate.models.methods.pictures import BLOCKS
from depthgate.models.recipe import Recipe


@pytest.mark.parametrize("blocks", BLOCKS.values())
@torch.no_grad()
def test_each_size_gives_the_tokens_of_timms_own_model(blocks):
    pictures = torch.rand(1, 56, 84, 3, generator=torch.Generator().manual_seed(0))
    ours = Encoder(blocks, 24).eval()
    ours.load_pretrained(torch.ones(4, 6, dtype=torch.bool))
    theirs = timm.create_model(PRETRAINED, pretrained=True, dynamic_img_size=True).eval()
    scaled = ((pictures - torch.tensor(MEAN)) / torch.tensor(STD)).permute(0, 3, 1, 2)
    [tokens] = theirs.forward_intermediates(scaled, [blocks - 1], output_fmt="NLC", intermediates_only=True)
    assert torch.allclose(ours(pictures), torch.nn.functional.layer_norm(tokens, (WIDTH,)), atol=2e-3)


def test_half_precision_keeps_the_golden_scores(cookie_recipe):
    spec = Recipe.read(cookie_recipe).checks[0]
    inputs = [torch.tensor(array, dtype=None if array.dtype == "uint8" else torch.half) for array in spec.golden_inputs]
    outputs = graph_of(spec).half()(*inputs)
    scores = [open_check(spec).finish(own).score for own in zip(*(one.float().numpy() for one in outputs), strict=True)]
    assert scores == pytest.approx(spec.golden_scores, abs=0.03 * spec.threshold, rel=0.03)
