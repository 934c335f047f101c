"""Which model is chosen, with real heads on made-up features whose labels lie a known distance apart."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from depthgate.calibration.methods.label import selection
from depthgate.calibration.methods.label.encoders import FAST_ENCODER, STRONG_ENCODER
from depthgate.calibration.methods.label.features import FeatureRows
from depthgate.calibration.options import Options
from depthgate.calibration.progress import silent
from depthgate.models.errors import InputError
from depthgate.models.methods.label.check import Settings
from depthgate.models.methods.label.features import GRAIN_BANDS
from depthgate.models.methods.label.text import Vocabulary

LABELS = ["AX-10400", "AX-10401", "AX-10402"]
VOCABULARY = Vocabulary(LABELS, np.zeros((3, 0)))
PARTS, WIDTH = 300, 8
OPTIONS = Options(method="label", epochs=8)
OVERLAPPING, APART = 2.2, 12.0  # how far each label's mean lies along an axis of its own, in standard deviations


def rows_at(distance):
    labels = np.repeat(np.arange(len(LABELS)), PARTS // len(LABELS))
    features = np.random.default_rng(0).normal(size=(PARTS, WIDTH + GRAIN_BANDS))
    features[np.arange(PARTS), labels] += distance
    features[:, WIDTH:] = 0
    sources = [SimpleNamespace(must_keep=True)] * PARTS
    no_copies = np.zeros(PARTS, bool)
    return FeatureRows(
        torch.tensor(features), [WIDTH, GRAIN_BANDS], labels, np.arange(PARTS), no_copies, sources, [], 0
    )


@pytest.fixture
def select(monkeypatch):
    """select(fast, strong, **options): the model and the notes. An encoder with a distance of None cannot be loaded."""

    def with_distances(fast, strong, **changes):
        distances = {FAST_ENCODER: fast, STRONG_ENCODER: strong}

        def extractor_for(encoder, *_):
            if distances[encoder] is None:
                raise InputError("it cannot be loaded")
            return SimpleNamespace(
                settings=Settings(LABELS, encoder, 64, True, False, 1, 1, VOCABULARY.vectors.shape[1])
            )

        def encode_labels(view, frames_by_label, extractor, *_):
            return rows_at(distances[extractor.settings.encoder])

        monkeypatch.setattr(selection, "extractor_for", extractor_for)
        monkeypatch.setattr(selection, "encode_labels", encode_labels)
        options = replace(OPTIONS, **changes)
        return selection.select_model(None, dict.fromkeys(LABELS), VOCABULARY, options, 0.01, silent)

    return with_distances


def test_labels_that_lie_apart_get_the_fast_encoder_and_the_branches_alone(select):
    model, notes = select(APART, None)
    assert (model.trainer.settings.encoder, model.unseen.discriminant_weight, notes) == (FAST_ENCODER, 0, [])
    assert model.unseen.mix_ups_stopped(0.01) == 1


@pytest.mark.parametrize("pinned", [{"encoder": FAST_ENCODER}, {"size": "tiny"}])
def test_overlapping_labels_get_the_discriminant_and_a_pinned_encoder_stays(select, pinned):
    model, notes = select(OVERLAPPING, APART, **pinned)
    assert (model.trainer.settings.encoder, notes) == (FAST_ENCODER, [])
    branches_alone = replace(model.unseen, discriminant_weight=0)
    assert model.unseen.mix_ups_stopped(0.01) > branches_alone.mix_ups_stopped(0.01) + 0.05


def test_the_discriminant_can_be_turned_off(select):
    model, _ = select(OVERLAPPING, None, without=("discriminant",))
    assert model.unseen.discriminant_weight == 0


@pytest.mark.parametrize(
    ("strong", "chosen", "note"),
    [
        (APART, STRONG_ENCODER, "so the slower"),
        (OVERLAPPING, FAST_ENCODER, "did little or no better"),
        (None, FAST_ENCODER, "may do better, but it cannot be loaded"),
    ],
)
def test_the_strong_encoder_is_used_only_where_it_stops_more_mix_ups(select, strong, chosen, note):
    model, [told] = select(OVERLAPPING, strong)
    assert model.trainer.settings.encoder == chosen
    assert note in told
