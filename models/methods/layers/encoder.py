"""DINOv2 ViT-S/14, cut after a few blocks, over only the tokens that show the part."""

import timm
import torch
from timm.layers import LayerNorm, resample_abs_pos_embed  # type: ignore[attr-defined]
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from ..pictures import TOKEN

PRETRAINED = "vit_small_patch14_dinov2.lvd142m"
WIDTH, HEADS = 384, 6
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalised(states: Tensor) -> Tensor:
    """A block's output without the class token, layer-normalised."""
    return nn.functional.layer_norm(states[:, 1:], (WIDTH,))


class Encoder(nn.Module):
    picked: Tensor
    places: Tensor
    summary: Tensor

    def __init__(self, blocks: int, tokens: int) -> None:
        super().__init__()
        self.embed = nn.Linear(TOKEN * TOKEN * 3, WIDTH)
        self.blocks = nn.Sequential(*(Block(WIDTH, HEADS, qkv_bias=True, norm_layer=LayerNorm) for _ in range(blocks)))
        self.register_buffer("picked", torch.zeros(tokens, dtype=torch.long))
        self.register_buffer("places", torch.zeros(tokens, WIDTH))
        self.register_buffer("summary", torch.zeros(1, 1, WIDTH))  # the class token

    def forward(self, pictures: Tensor) -> Tensor:
        """(N, H, W, 3) from 0 to 1 -> (N, T, WIDTH), each token layer-normalised."""
        return normalised(self.blocks(self.embedded(pictures)))

    def embedded(self, pictures: Tensor) -> Tensor:
        """(N, H, W, 3) -> (N, 1 + T, WIDTH), which the blocks take: the class token, and then those on the part."""
        count, height, width, _ = pictures.shape
        squares = pictures.reshape(count, height // TOKEN, TOKEN, width // TOKEN, TOKEN * 3).transpose(2, 3)
        tokens = self.embed(squares.reshape(count, -1, TOKEN * TOKEN * 3).index_select(1, self.picked)) + self.places
        return torch.cat([self.summary.expand(count, 1, WIDTH), tokens], 1)

    @torch.no_grad()
    def load_pretrained(self, chosen: Tensor) -> None:
        """`chosen` (rows, columns) marks the tokens. Input scaling and layer scale are folded into the weights."""
        source = timm.create_model(PRETRAINED, pretrained=True).state_dict()
        picked = chosen.flatten().nonzero()[:, 0]
        places = resample_abs_pos_embed(source["pos_embed"], list(chosen.shape))[0]
        kernel = source["patch_embed.proj.weight"].permute(0, 2, 3, 1) / torch.tensor(STD)
        weights = {
            "embed.weight": kernel.flatten(1),
            "embed.bias": source["patch_embed.proj.bias"] - (kernel * torch.tensor(MEAN)).sum((1, 2, 3)),
            "picked": picked,
            "places": places[1:][picked],
            "summary": source["cls_token"] + places[0],
        }
        weights |= {key: source[key] for key in self.state_dict() if key.startswith("blocks.")}
        for index in range(len(self.blocks)):
            for layer, scale in (("attn.proj", "ls1"), ("mlp.fc2", "ls2")):
                gamma = source[f"blocks.{index}.{scale}.gamma"]
                weights[f"blocks.{index}.{layer}.weight"] *= gamma[:, None]
                weights[f"blocks.{index}.{layer}.bias"] *= gamma
        self.load_state_dict(weights)
