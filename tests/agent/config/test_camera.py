from pathlib import Path

import pytest
from pydantic import ValidationError

from depthgate.agent.config.camera import CameraSettings
from depthgate.models.errors import causes


@pytest.mark.parametrize(
    ("source", "read_as", "live"),
    [
        ("realsense", "realsense", True),
        ("simulated", "simulated", False),
        ("belt.db3", Path("/line/belt.db3"), False),
        ("./realsense", Path("/line/realsense"), False),
    ],
)
def test_a_source_is_a_name_or_a_path_beside_the_file(source, read_as, live):
    settings = CameraSettings.model_validate({"source": source}, context={"folder": Path("/line")})
    assert (settings.source, settings.live) == (read_as, live)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"source": 0}, "source: must be realsense"),
        ({"serial": 0o123}, "serial: put it in quotes"),
        ({"width": 640}, "both width and height"),
        ({"fps": 29.97}, "whole number"),
        ({"fps": 0}, "fps: "),
        ({"simulated": {"familly": "cookie"}}, "simulated.familly: unknown key"),
    ],
)
def test_a_bad_setting_is_named(keys, cause):
    with pytest.raises(ValidationError) as refusal:
        CameraSettings.model_validate({"source": "realsense"} | keys)
    assert cause in causes(refusal.value)


def source_of(typed, folder):
    return CameraSettings.model_validate({"source": typed}, context={"folder": folder}).source


@pytest.mark.parametrize("typed", ["realsense", "RealSense", "SIMULATED"])
def test_a_source_is_named_in_any_case(typed, tmp_path):
    assert source_of(typed, tmp_path) == typed.lower()


def test_a_folder_of_such_a_name_is_still_a_folder(tmp_path):
    (tmp_path / "RealSense").mkdir()
    assert source_of("RealSense", tmp_path) == tmp_path / "RealSense"
    assert source_of("./realsense", tmp_path) == tmp_path / "realsense"
