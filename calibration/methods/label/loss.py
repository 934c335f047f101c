"""Training the two branches with the bidirectional quintuple loss."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from depthgate.models.methods.label.check import MARGIN
from depthgate.models.methods.label.network import Branches

from ..training import pace, seeded

BATCH = 128
RATE, MOMENTUM, DECAY = 0.2, 0.9, 5e-4
WITHIN = 0.2  # the weight of the terms within a modality, against 1 for those across
BLEND = 0.4  # the most by which a part is moved towards another, so that only the middle ground stays doubtful
JITTER = 1.2  # added to the parts' places, whose spread within a label is 1


def triplets(cosines: Tensor, same: Tensor) -> Tensor:
    """Rows are anchors. Their positives are pulled to 1, and their negatives pushed under the margin.

    Each anchor counts the mean over its positives, and the mean over the negatives that are still too near.
    """
    pull = ((1 - cosines) * same).sum(1) / same.sum(1).clamp(min=1)
    over = (cosines - MARGIN).relu() * (1 - same)
    return (pull + over.sum(1) / (over > 0).sum(1).clamp(min=1)).mean()


def quintuple_loss(parts: Tensor, texts: Tensor, labels: Tensor, within: float = WITHIN) -> Tensor:
    """From unit vectors: `parts` (N, D) with their `labels` (N,), and `texts` (labels, D).

    An anchor has a positive and a negative in each modality, and both parts and labels are anchors.
    """
    same, across = one_hot(labels, len(texts)).float(), parts @ texts.T
    loss = triplets(across, same) + triplets(across.T, same.T)
    if not within:
        return loss
    return loss + within * (triplets(parts @ parts.T, same @ same.T) + triplets(texts @ texts.T, torch.eye(len(texts))))


def train(branches: Branches, places: Tensor, labels: Tensor, texts: Tensor, steps: int, within: float) -> None:
    """Every label is drawn as often as any other, however few parts it has."""
    optimiser = torch.optim.SGD(branches.parameters(), RATE, MOMENTUM, weight_decay=DECAY)
    chances, generator = 1 / labels.bincount()[labels], seeded()
    batches = torch.multinomial(chances, steps * BATCH, replacement=True, generator=generator).reshape(steps, BATCH)
    for step, picks in enumerate(batches):
        optimiser.param_groups[0]["lr"] = RATE * pace(step, steps)
        optimiser.zero_grad()
        blended = places[picks].lerp(places[picks.roll(1)], BLEND * torch.rand(BATCH, 1, generator=generator))
        jittered = blended + JITTER * torch.randn(BATCH, places.shape[1], generator=generator)
        loss = quintuple_loss(branches.of_parts(jittered), branches.of_labels(texts), labels[picks], within)
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
