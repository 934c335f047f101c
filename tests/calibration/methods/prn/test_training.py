from copy import deepcopy

import pytest
import torch

from depthgate.calibration.methods.prn.training import EPOCH_STEPS, Checkpoint, loss_of, train
from depthgate.calibration.progress import silent
from depthgate.models.methods.prn.check import Settings
from depthgate.models.methods.prn.features import channels
from depthgate.models.methods.prn.network import Segmenter, SegmenterInput

SETTINGS = Settings(1, (28, 28), True, False, 1, 1, 4, prototypes=0, memory=0, fusion=False, attention=False)


def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path):
    def sample():
        maps = [torch.randn(1, width, *SETTINGS.grid(scale)) for scale, width in enumerate(channels(SETTINGS))]
        return SegmenterInput(maps, [], []), torch.rand(1, 1, 16, 16).round()

    def interrupt(stage, done, total):
        if done == EPOCH_STEPS + 3:
            raise KeyboardInterrupt

    pool, checkpoint, start = [sample() for _ in range(5)], Checkpoint(tmp_path / "a.training"), Segmenter(SETTINGS)
    whole, resumed = deepcopy(start), deepcopy(start)
    checkpoint.path.write_bytes(b"cut short")
    with pytest.raises(KeyboardInterrupt):
        train(start, pool, 2, 2, checkpoint, interrupt)
    assert train(resumed, pool, 2, 2, checkpoint, silent) == 1
    assert train(whole, pool, 2, 2, Checkpoint(None), silent) == 0
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_the_loss_is_smooth_l1_and_five_times_focal():
    chance, masks = torch.tensor([0.2, 0.7]), torch.tensor([1.0, 0.0])
    right = torch.tensor([0.2, 0.3])
    expected = ((1 - right) ** 2 / 2 - 5 * 0.5 * (1 - right) ** 4 * right.log()).mean()
    torch.testing.assert_close(loss_of(chance.logit(), masks), expected)
