import pytest
import torch

from depthgate.calibration.methods.stead.training import loss_of, triplet_loss


def test_the_loss_is_cross_entropy_and_a_hundredth_of_the_triplet_loss():
    embeddings = torch.tensor([[0.0, 0], [3, 4], [0, 30], [0, 500]])
    triplet = 5 + (70 + 100 - (9 + 26**2) ** 0.5) / 2
    log_odds = torch.tensor([-1.0, 2, 0.5, -3])
    entropy = torch.nn.functional.binary_cross_entropy_with_logits(log_odds, torch.tensor([0.0, 0, 1, 1])).item()
    assert triplet_loss(*embeddings.chunk(2)).item() == pytest.approx(triplet)
    assert loss_of(log_odds, embeddings, triplet=True).item() == pytest.approx(entropy + 0.01 * triplet)
    assert loss_of(log_odds, embeddings, triplet=False).item() == pytest.approx(entropy)
