"""Clips and anomalies.csv."""

import numpy as np
import pytest

from depthgate.calibration.datasets import write_frame
from depthgate.calibration.datasets.video import write_video
from depthgate.calibration.methods.stead.clips import clips_found, read_clips
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

RED = np.full((32, 48, 3), (200, 0, 0), np.uint8)


@pytest.fixture
def root(tmp_path):
    for name in ("train/01.avi", "train/Zwei ü.AVI", "test/03.avi"):
        write_video(tmp_path / name, [RED] * 10, 12.5)
    (tmp_path / "train" / "._01.avi").write_bytes(b"litter")
    return tmp_path


def marks(root, table=None):
    if table is not None:
        (root / "anomalies.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
    return {clip.path.stem: "".join(map(str, clip.marks(10))) for clip in read_clips(root, "train")[0]}


@pytest.mark.parametrize(
    "table",
    [
        "clip,first_frame,last_frame\n01.avi,2,4\nZwei ü.AVI,9,9999\n03.avi,0,1",
        '\ufeff Clip , First frame , Last frame \r\n\r\n "01.AVI", 2 , 4 \r\ntrain\\zwei ü,9.0,9\r\n,,\r\n',
        "sep=;\r\nlast_frame;note;clip;first_frame\r\n4;a, b;01;2\r\n9;;Zwei ü.avi;9\r\n".encode("cp1252"),
        "01.avi,2,4\nZwei\u00a0u\u0308.avi,9,9",
        "01.avi\t2\t4\rZwei ü.avi\t9\t9\r".encode("utf-16"),
        ";01;2.00E+00;\uff14\n;zwei ü;9;1 200",
        "Line 3, week 7\n\nclip;first_frame;last_frame\n01;2;4\nzwei ü;9;9\nTotal:;1.100;1.300",
        "clip,first_frame,last_frame\n01,2,4\nzwei ü,9,9\n,11,13",
    ],
)
def test_the_table_reads_alike_however_it_was_saved(root, table):
    assert marks(root, table) == {"01": "0011100000", "Zwei ü": "0000000001"}


@pytest.mark.parametrize(
    "table", ["clip,first_frame,last_frame\n01.avi,,", "01.avi", "clip,label\n01,1\nzwei ü,normal"]
)
def test_a_clip_may_be_marked_as_a_whole(root, table):
    assert marks(root, table) == {"01": "1" * 10, "Zwei ü": "0" * 10}


def test_folders_may_do_the_marking_and_hold_frames(tmp_path):
    write_video(tmp_path / "train/Abnormal/jam.avi", [RED] * 10, 30)
    write_frame(tmp_path / "train/normal/monday", Frame(RED, name="0"))
    assert marks(tmp_path) == {"jam": "1" * 10, "monday": "0" * 10}


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        (None, "needs anomalies.csv"),
        ("O1.avi,2,4", "line 1: there is no clip o1.avi"),
        ("clip,from,to\n01.avi,2,4", "the columns must be"),
        ("\n01.avi,4,2", "line 2: first_frame is after"),
        ("01.avi,-1,2", "whole numbers from 0"),
        ("01.avi;1.000;2.000", "no thousands separator"),
        ("01.avi,1,2,6,8", "more numbers than columns"),
        ("01.avi,2,", "whole numbers from 0"),
        ("01.avi,10,12", "has only 10 frames"),
    ],
)
def test_a_table_that_would_mark_wrongly_is_refused(root, table, complaint):
    with pytest.raises(InputError, match=complaint):
        marks(root, table)


def test_a_clip_that_is_called_total_is_still_a_clip(root):
    write_video(root / "train/total.avi", [RED] * 10, 30)
    assert marks(root, "Total,0,1")["total"] == "1100000000"


@pytest.mark.parametrize(("name", "limit"), [("anomalies.csv", "10 MB"), ("train/normal/a.npy", "500 MB")])
def test_a_huge_file_is_refused_by_its_size(root, name, limit):
    (root / "train/normal").mkdir()
    np.save(root / "train/normal/a.npy", np.zeros(1))
    with (root / name).open("wb") as file:
        file.truncate(6_000_000_000)
    with pytest.raises(InputError, match=f"{name}: is larger than .* {limit}"):
        read_clips(root, "train", of_features=True)[0][0].features()


def test_what_was_found_is_said(root):
    (root / "train/04.h264").touch()
    (root / "anomalies.csv").write_text("01,2,4")
    assert clips_found(root, "train") == [
        f"Found 2 clips for train in {root}, with colour and no depth, at 48x32.",
        "Normal: 1. With an anomaly: 1. Told by anomalies.csv.",
        "Not read (not a clip): train/04.h264.",
    ]


def test_a_name_in_both_splits_needs_its_folder(root):
    write_video(root / "test/01.avi", [RED], 30)
    with pytest.raises(InputError, match=r"could be test/01\.avi or train/01\.avi"):
        marks(root, "01.avi,2,4")
    assert marks(root, "test/01.avi,0,0")["01"] == "0" * 10


def test_a_clip_has_its_videos_rate_and_a_folder_the_one_that_is_given(root):
    write_frame(root / "train/monday", Frame(RED, name="0"))
    (root / "anomalies.csv").touch()
    assert [clip.fps(30) for clip in read_clips(root, "train")[0]] == [12.5, 12.5, 30]


def test_only_a_folder_of_that_very_name_makes_a_clip_normal(tmp_path):
    for name in ("normal/a", "not_good/b", "jam/normal_speed"):
        write_video(tmp_path / f"train/{name}.avi", [RED] * 10, 30)
    assert marks(tmp_path) == {"a": "0" * 10, "b": "1" * 10, "normal_speed": "1" * 10}
