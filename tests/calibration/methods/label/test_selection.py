"""Which model is chosen, with real heads on made-up features whose labels lie a known distance apart."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from depthgate.calibration.methods.label import selection
from depthgate.calibration.methods.label.encoders import FAST_ENCODER, STRONG_ENCODER, STRONGEST_ENCODER
from depthgate.calibration.methods.label.features import FeatureRows
from depthgate.calibration.methods.label.unseen import UnseenScores
from depthgate.calibration.options import Options
from depthgate.calibration.progress import silent
from depthgate.models.errors import InputError
from depthgate.models.methods.label.check import MARGIN, Settings
from depthgate.models.methods.label.features import GRAIN_BANDS
from depthgate.models.methods.label.text import Vocabulary

LABELS = ["AX-10400", "AX-10401", "AX-10402"]
VOCABULARY = Vocabulary(LABELS, np.zeros((3, 0)))
PARTS, WIDTH = 240, 8
OPTIONS = Options(method="label", epochs=4)
# How far each label's mean lies along an axis of its own, in standard deviations.
BARELY_APART, OVERLAPPING, APART = 0.5, 2.2, 12.0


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
    """select(fast, strong, strongest, **options): the model and the notes. A distance of None cannot be loaded."""

    def with_distances(fast, strong, strongest=None, **changes):
        distances = {FAST_ENCODER: fast, STRONG_ENCODER: strong, STRONGEST_ENCODER: strongest}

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
def test_a_named_encoder_and_the_tiny_size_try_no_other(select, pinned):
    model, notes = select(OVERLAPPING, APART, **pinned)
    assert (model.trainer.settings.encoder, notes) == (FAST_ENCODER, [])


def test_the_discriminant_is_taken_where_good_parts_reach_the_margin_and_it_ranks_past_it():
    rng, labels = np.random.default_rng(0), np.arange(500) % 5
    logits = 3 * (rng.normal(size=(500, 5)) + 3 * np.eye(5)[labels])
    surprises = -torch.tensor(logits).log_softmax(1).numpy()
    cosines = np.maximum(np.exp(-surprises), rng.uniform(0.2, MARGIN, logits.shape))
    unseen = UnseenScores(np.arange(500), labels, np.arange(500), cosines, surprises, np.zeros_like(cosines))
    chosen = selection.with_discriminant_if_better(unseen, 0.01)
    assert chosen.mix_ups_stopped(0.01) > 0.85 > 0.6 > unseen.mix_ups_stopped(0.01)
    clear = replace(unseen, cosines=np.eye(5)[labels])
    assert selection.with_discriminant_if_better(clear, 0.01).discriminant_weight == 0


@pytest.mark.parametrize(("without", "weight"), [((), 0.1), (("discriminant",), 0)])
def test_the_discriminant_can_be_turned_off(select, monkeypatch, without, weight):
    monkeypatch.setattr(selection, "MIN_DISCRIMINANT_GAIN", -1)
    model, _ = select(APART, None, without=without)
    assert model.unseen.discriminant_weight == weight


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


def test_the_strongest_encoder_is_used_where_the_strong_one_gains_and_still_falls_short(select):
    model, [told] = select(BARELY_APART, OVERLAPPING, APART)
    assert model.trainer.settings.encoder == STRONGEST_ENCODER
    assert told.startswith(f"{STRONG_ENCODER} stopped")


def test_the_strong_encoder_stays_if_the_strongest_cannot_be_loaded(select):
    model, [used, not_loaded] = select(BARELY_APART, OVERLAPPING, None)
    assert model.trainer.settings.encoder == STRONG_ENCODER
    assert f"the slower {STRONG_ENCODER} is used" in used
    assert "it cannot be loaded" in not_loaded
