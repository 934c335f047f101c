import numpy as np
import pytest

from depthgate.calibration.datasets.video import Video, write_video
from depthgate.models.errors import InputError

RED = np.full((32, 48, 3), (200, 0, 0), np.uint8)


def test_a_video_gives_rgb_at_its_own_rate_and_a_broken_one_is_named(tmp_path, capfd):
    video = Video(tmp_path / "Zwei ü.AVI")
    write_video(video.path, [RED] * 10, 12.5)
    assert video.fps() == 12.5
    assert [np.abs(frame.colour - RED.astype(int)).max() < 8 for frame in video] == [True] * 10
    whole = video.path.read_bytes()
    for content, complaint in ((whole[: whole.rindex(b"\xff\xd8") - 500], "cut short"), (b"text", "not a video")):
        video.path.write_bytes(content)
        with pytest.raises(InputError, match=complaint):
            list(video)
    assert capfd.readouterr().err == ""
