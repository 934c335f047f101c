"""CFM's two pretrained encoders: finding their weights, and checking them."""

import hashlib
import warnings
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import timm
import torch
from timm.layers import PatchEmbed  # type: ignore[attr-defined]
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor

from depthgate.models.errors import InputError, first_line
from depthgate.models.methods.cfm.check import Settings
from depthgate.models.methods.cfm.network import Extractor
from depthgate.models.methods.cfm.point_mae import published_shapes
from depthgate.models.recipe import CheckSpec, write_whole

DINO = "vit_base_patch8_224.dino"
RELEASE = "https://github.com/Pang-Yatian/Point-MAE/releases/download/main/pretrain.pth"
RELEASE_SHA256 = "27ded932bb0a2625d5a8eb006df199b2578598c774aee6d86b985300b6a5fd20"
TIMEOUT_S = 15  # for each read; a plant's firewall drops packets without a word
MIN_PATCH_PX = 6  # smaller ones give over 2,048 tokens, which half precision cannot count


def pretrained(settings: Settings, weights: str | None, earlier: CheckSpec | None = None) -> Extractor:
    """Both encoders, frozen. Point-MAE comes from `weights`, its release, or the check that this one replaces."""
    reused = _point_mae_of(earlier, weights, settings.blocks) if earlier else {}
    published = {} if reused else read_point_mae(Path(weights) if weights else download_point_mae())
    try:
        extractor = Extractor(settings, pretrained=True)
    except (OSError, RuntimeError) as error:
        needs = f"cfm needs timm/{settings.encoder} from huggingface.co once, or another --encoder"
        raise InputError(f"{needs}: {first_line(error)}") from None
    if reused:
        extractor.shape.load_state_dict(reused)
    else:
        extractor.shape.load_published(published)
    return extractor.eval().requires_grad_(False)


def _point_mae_of(earlier: CheckSpec, weights: str | None, blocks: int) -> dict[str, Tensor]:
    """The earlier check's point encoder, if it came from the same file and has as many blocks. Otherwise empty."""
    if earlier.options["weights"] != weights or earlier.settings["blocks"] != blocks:
        return {}
    prefix = "extractor.shape."
    names = [name for name in earlier.weights if name.startswith(prefix)]
    return {name.removeprefix(prefix): torch.tensor(earlier.weights[name]) for name in names}


def patch_of(encoder: str, blocks: int) -> int:
    """The side of a timm ViT's patches. Nothing is downloaded."""
    is_repository_or_folder = any(character in encoder for character in ":/\\")
    try:
        with torch.device("meta"):
            vit = None if is_repository_or_folder else timm.create_model(encoder, pretrained=False)
    except RuntimeError as error:
        raise InputError(f"--encoder {encoder}: timm does not know it: {first_line(error)}") from None
    if not (isinstance(vit, VisionTransformer) and isinstance(vit.patch_embed, PatchEmbed)):
        raise InputError(f"--encoder {encoder}: cfm needs the name of a plain ViT in timm, such as {DINO}")
    if len(vit.blocks) < blocks or vit.patch_embed.patch_size[0] < MIN_PATCH_PX:
        raise InputError(f"--encoder {encoder}: this size needs {blocks} blocks, and patches of {MIN_PATCH_PX} or more")
    return int(vit.patch_embed.patch_size[0])


def download_point_mae() -> Path:
    """The file of the release, downloaded once, beside torch's own checkpoints."""
    path = Path(torch.hub.get_dir(), "checkpoints", "point-mae-pretrain.pth")
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == RELEASE_SHA256:
        return path
    advice = f"cfm needs Point-MAE's weights: download {RELEASE} and give it with --weights"
    try:
        with urlopen(RELEASE, timeout=TIMEOUT_S) as answer:
            content = answer.read()
    except (OSError, HTTPException) as error:
        raise InputError(f"{advice} (it cannot be fetched from here: {first_line(error)})") from None
    if hashlib.sha256(content).hexdigest() != RELEASE_SHA256:
        raise InputError(f"{advice} (what was fetched from here has the wrong checksum)")
    write_whole(path, content)
    return path


def read_point_mae(path: Path) -> dict[str, Tensor]:
    """The encoder's tensors: all of them, no others, and each of its published shape."""
    advice = f"--weights takes Point-MAE's pretrain.pth, from {RELEASE}"
    if not path.is_file():
        raise InputError(f"{path}: no such file; {advice}")
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            saved = torch.load(file, "cpu", weights_only=True)["base_model"]
            named = {name.removeprefix("module."): tensor for name, tensor in saved.items()}
        except Exception:  # what torch raises depends on how the file is wrong
            raise InputError(
                f"{path}: is cut short, or no checkpoint of plain tensors under base_model; {advice}"
            ) from None
    found = {
        name.removeprefix("MAE_encoder."): tensor
        for name, tensor in named.items()
        if name.startswith("MAE_encoder.") and not name.endswith("num_batches_tracked")
    }
    shapes = published_shapes()
    for name in shapes | found:
        if flaw := _flaw(found.get(name), shapes.get(name)):
            raise InputError(f"{path}: MAE_encoder.{name} {flaw}; {advice}")
    return found


def _flaw(tensor: object, shape: tuple[int, ...] | None) -> str | None:
    if shape is None:
        return "is no part of Point-MAE's encoder"
    if not isinstance(tensor, Tensor):
        return "is missing"
    if tensor.shape != shape:
        return f"has the shape {tuple(tensor.shape)}, not {shape}"
    return None if tensor.isfinite().all() else "is not finite"
