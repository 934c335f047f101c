import numpy as np
import torch

from depthgate.models.methods.label.check import Settings
from depthgate.models.methods.label.features import GRAIN_BANDS
from depthgate.models.methods.label.network import Discriminant, Head
from depthgate.models.methods.label.text import Vocabulary

LABELS = ("AX-10400", "AX-10401", "AX-10402")
VOCABULARY = Vocabulary(LABELS, np.zeros((3, 0)))
AXES = 6
SETTINGS = Settings(
    *(LABELS, "resnet18", 64, True, False, 1, 1),
    text_width=VOCABULARY.vectors.shape[1],
    width=AXES + GRAIN_BANDS,
    axes=AXES,
    prototypes=4,
    discriminant_weight=0.1,
)


def test_the_surprise_is_that_of_unit_gaussians_about_the_centres_whatever_the_grain():
    torch.manual_seed(0)
    discriminant, whitened = Discriminant(SETTINGS), torch.randn(5, AXES + GRAIN_BANDS)
    discriminant.centres.normal_()
    densities = torch.distributions.Normal(discriminant.centres, 1).log_prob(whitened[:, None, :AXES]).sum(-1)
    torch.testing.assert_close(discriminant(whitened), -densities.log_softmax(-1))


def test_the_surprise_stays_finite_in_half_precision_far_from_every_centre():
    discriminant = Discriminant(SETTINGS)
    discriminant.centres[1] = 500
    assert discriminant.half()(torch.full((1, AXES + GRAIN_BANDS), 500).half()).isfinite().all()


@torch.no_grad()
def test_a_parts_similarity_to_its_label_is_the_cosine_less_that_labels_weighted_surprise():
    torch.manual_seed(0)
    head, features = Head(SETTINGS), torch.randn(3, SETTINGS.width)
    for buffer in (head.neighbours.axes, head.neighbours.whiten, head.discriminant.centres):
        buffer.normal_()
    head.known.copy_(torch.from_numpy(VOCABULARY.vectors))
    _, cosines, surprises, _ = head.compare(features)
    similarity, by_label, _, _ = head(head.known, features)
    assert surprises.diag().max() > 1
    torch.testing.assert_close(by_label, cosines - 0.1 * surprises)
    torch.testing.assert_close(similarity[:, 0], by_label.diag())
