from pathlib import Path

import pytest
from pydantic import ValidationError

from depthgate.agent.config import read_station_file
from depthgate.agent.config.camera import CameraSettings
from depthgate.models.errors import InputError, causes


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
        ({"source": -1}, "source: must be realsense"),
        ({"source": 0, "serial": "1"}, "serial is for a RealSense"),
        ({"source": 0, "gamma": 200}, "gamma is for a RealSense"),
        ({"source": "rtsp://127.0.0.1/1", "preset": "default"}, "preset is for a RealSense"),
        ({"source": "rtsp://127.0.0.1/1", "gain": 4}, "gain cannot be set over a stream"),
        ({"latency_ms": 100}, "latency_ms is for a video device or a stream"),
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


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        (0, "/dev/video0"),
        ("2", "/dev/video2"),
        ("/dev/video0", "/dev/video0"),
        ("/dev/v4l/by-id/usb-cam-video-index0", "/dev/v4l/by-id/usb-cam-video-index0"),
        ("RTSP://admin:Ses@me@127.0.0.1:554/stream1", "rtsp://127.0.0.1:554"),
        ("rtsp://127.0.0.1/user=admin_password=Sesame_channel=1", "rtsp://127.0.0.1"),
        ("http://[::1]:81/video.cgi?user=admin&pwd=Sesame", "http://[::1]:81"),
    ],
)
def test_a_device_or_a_stream_is_live_and_shows_no_password(typed, shown):
    settings = CameraSettings(source=typed, fps=12.5)
    assert (settings.kind, settings.live, str(settings.source)) == ("opencv", True, shown)
    assert "Ses" not in f"{settings!r} {settings}"


def test_a_folder_that_is_called_0_is_still_a_folder(tmp_path):
    (tmp_path / "0").mkdir()
    assert source_of("0", tmp_path) == tmp_path / "0"


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://admin:Ses/ame@127.0.0.1/1",
        "rtsp://admin:12#Sesame@127.0.0.1/1",
        "'rtsp://admin:[Sesame@127.0.0.1/1'",
        "rtsp://admin:Ses,Sesame@127.0.0.1/1",
        "rtsp:/admin:Sesame@127.0.0.1/1",
        "rstp://admin:Sesame@127.0.0.1/1",
        "admin:Sesame@127.0.0.1/1",
        "'127.0.0.1/video?pwd=Sesame'",
    ],
)
def test_a_mistyped_address_is_refused_without_its_password(tmp_path, source):
    (tmp_path / "s.yaml").write_text(f"station: s\nrecipe: r\ntrigger: {{mode: every}}\ncamera: {{source: {source}}}\n")
    with pytest.raises(InputError, match=r"camera\.source: the address must be") as refusal:
        read_station_file(tmp_path / "s.yaml")
    assert "Ses" not in str(refusal.value).replace(str(tmp_path), "")
