import pytest

from depthgate.agent.config.camera import CameraSettings


def source_of(typed, folder):
    return CameraSettings.model_validate({"source": typed}, context={"folder": folder}).source


@pytest.mark.parametrize("typed", ["realsense", "RealSense", "SIMULATED"])
def test_a_source_is_named_in_any_case(typed, tmp_path):
    assert source_of(typed, tmp_path) == typed.lower()


def test_a_folder_of_such_a_name_is_still_a_folder(tmp_path):
    (tmp_path / "RealSense").mkdir()
    assert source_of("RealSense", tmp_path) == tmp_path / "RealSense"
    assert source_of("./realsense", tmp_path) == tmp_path / "realsense"
