import pytest
import torch

from depthgate.calibration.methods.label.loss import quintuple_loss, triplets

LABELS = torch.tensor([0, 0, 1, 1])


def test_a_triplet_pulls_its_positive_to_one_and_pushes_its_negative_only_down_to_the_margin():
    same = torch.tensor([[1.0, 0]])
    assert triplets(torch.tensor([[0.9, 0.7]]), same) == pytest.approx(0.1 + 0.3)
    assert triplets(torch.tensor([[0.9, 0.2]]), same) == pytest.approx(0.1)


def test_nothing_is_lost_when_parts_lie_on_their_labels_and_labels_are_orthogonal():
    assert quintuple_loss(torch.eye(2)[LABELS], torch.eye(2), LABELS) == 0
    assert quintuple_loss(torch.eye(2)[1 - LABELS], torch.eye(2), LABELS, within=0) == pytest.approx(2 * (1 + 0.6))


def test_only_the_terms_within_a_modality_see_parts_of_one_label_drift_apart():
    texts = torch.eye(3)[:2]
    together = torch.tensor([[0.8, 0, 0.6], [0.8, 0, 0.6], [0, 1, 0], [0, 1, 0]])
    apart = together * torch.tensor([[1, 1, -1], [1, 1, 1], [1, 1, 1], [1, 1, 1]])
    assert quintuple_loss(apart, texts, LABELS, within=0) == quintuple_loss(together, texts, LABELS, within=0)
    assert quintuple_loss(apart, texts, LABELS) > quintuple_loss(together, texts, LABELS)
