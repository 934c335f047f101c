"""Training the two branches with the bidirectional quintuple loss."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from depthgate.models.methods.label.check import MARGIN
from depthgate.models.methods.label.network import Branches

from ..training import pace, seeded

BATCH = 128
LEARNING_RATE, MOMENTUM, WEIGHT_DECAY = 0.2, 0.9, 5e-4
WITHIN_WEIGHT = 0.2  # the weight of the terms within a modality, against 1 for those across
MAX_BLEND = 0.4  # the most by which a part is moved towards another, so that only the middle ground stays doubtful
JITTER = 1.2  # added to the whitened features, whose spread within a label is 1


def triplets(cosines: Tensor, same: Tensor) -> Tensor:
    """Rows are anchors. Their positives are pulled to 1, and their negatives pushed under the margin.

    Each anchor counts the mean over its positives, and the mean over the negatives that are still too near.
    """
    pull = ((1 - cosines) * same).sum(1) / same.sum(1).clamp(min=1)
    over = (cosines - MARGIN).relu() * (1 - same)
    push = over.sum(1) / (over > 0).sum(1).clamp(min=1)
    return (pull + push).mean()


def quintuple_loss(parts: Tensor, texts: Tensor, labels: Tensor, within: float = WITHIN_WEIGHT) -> Tensor:
    """From unit vectors: `parts` (N, D) with their `labels` (N,), and `texts` (labels, D).

    An anchor has a positive and a negative in each modality, and both parts and labels are anchors.
    """
    same = one_hot(labels, len(texts)).float()
    across = parts @ texts.T
    loss = triplets(across, same) + triplets(across.T, same.T)
    if not within:
        return loss
    among_parts = triplets(parts @ parts.T, same @ same.T)
    among_texts = triplets(texts @ texts.T, torch.eye(len(texts)))
    return loss + within * (among_parts + among_texts)


def train_branches(
    branches: Branches, whitened: Tensor, labels: Tensor, texts: Tensor, steps: int, within: float
) -> None:
    """Every label is drawn as often as any other, however few parts it has."""
    optimiser = torch.optim.SGD(branches.parameters(), LEARNING_RATE, MOMENTUM, weight_decay=WEIGHT_DECAY)
    generator = seeded()
    chances = 1 / labels.bincount()[labels]
    batches = torch.multinomial(chances, steps * BATCH, replacement=True, generator=generator).reshape(steps, BATCH)
    for step, picks in enumerate(batches):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * pace(step, steps)
        optimiser.zero_grad()
        blended = whitened[picks].lerp(whitened[picks.roll(1)], MAX_BLEND * torch.rand(BATCH, 1, generator=generator))
        jittered = blended + JITTER * torch.randn(BATCH, whitened.shape[1], generator=generator)
        loss = quintuple_loss(branches.of_parts(jittered), branches.of_labels(texts), labels[picks], within)
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
