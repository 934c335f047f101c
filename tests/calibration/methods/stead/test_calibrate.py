"""A watch from clips to a station, on a miniature line whose anomaly is a part that runs backwards."""

import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from depthgate.agent.cameras.playback import Playback
from depthgate.agent.config import StationFile
from depthgate.agent.inspection.offline.bench_watch import bench_watch
from depthgate.agent.record.process import clip_jpegs, process_events
from depthgate.agent.station.station import Station
from depthgate.calibration.datasets.video import write_video
from depthgate.calibration.methods.stead.calibrate import calibrate_watch
from depthgate.calibration.methods.stead.clips import Clip
from depthgate.calibration.methods.stead.evaluate import evaluate_watch
from depthgate.calibration.options import Options
from depthgate.calibration.report import write_calibration_report
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector
from depthgate.models.methods.graphs import graph_of
from depthgate.models.methods.stead import x3d
from depthgate.models.methods.stead.check import Settings
from depthgate.models.methods.stead.stream import StreamScorer
from depthgate.models.runtimes import prime_cache

FPS, FRAMES, BACKWARDS = 15, 100, range(40, 60)
OPTIONS = Options(method="stead", resolution=64, epochs=4)


def line(seed, anomalous):
    rng = np.random.default_rng(seed)
    belt = cv2.GaussianBlur(rng.integers(256, size=(48, 400, 3), dtype=np.uint8), (0, 0), 1.5)
    for x in np.cumsum([-1 if anomalous and number in BACKWARDS else 1 for number in range(FRAMES)]):
        yield np.roll(belt, x, 1)[:, :64]


def opened(calibration, path):
    prime_cache(recipe := calibration.recipe.write(path))
    return Inspector(recipe, "cpu")


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """One anomalous clip of train/ is marked only as a whole."""
    root = tmp_path_factory.mktemp("clips")
    for seed, name in enumerate(["train/a", "train/b", "train/whole", "train/quiet", "test/c", "test/calm"]):
        write_video(root / f"{name}.avi", line(seed, seed not in (3, 5)), FPS)
    (root / "anomalies.csv").write_text("a,40,59\nb,40,59\nwhole\nc,40,59\n")
    return root


@pytest.fixture(scope="module")
def calibration(clips):
    return calibrate_watch(clips, OPTIONS)


@pytest.fixture(scope="module")
def inspector(calibration, tmp_path_factory):
    return opened(calibration, tmp_path_factory.mktemp("watch") / "line.recipe")


def test_an_unseen_event_is_flagged_and_normal_running_is_not(inspector, clips):
    figures = evaluate_watch(inspector, clips)
    assert figures.frame_auroc > 0.9
    assert (figures.events, figures.events_flagged_in_2_s, figures.false_alarms, figures.clip_auroc) == (1, 1, 0, 1)
    assert figures.to_dict()["frames"] == 2 * FRAMES


def test_a_lone_event_that_every_head_learned_from_is_not_reported_as_unseen(calibration, tmp_path):
    for name in ("normal", "anomalous"):
        write_video(tmp_path / "train" / name / "a.avi", list(line(0, name == "anomalous"))[40:43], FPS)
    lone = calibrate_watch(tmp_path, replace(OPTIONS, epochs=1, encoder="timm/resnet18.a1_in1k"))
    assert "had not seen them" in " ".join(calibration.summary)
    assert "had not seen them" not in " ".join(lone.summary)
    assert "the threshold is a guess" in " ".join(lone.summary)


def test_a_station_loses_no_frame_of_a_file_and_keeps_the_event(inspector, clips, tmp_path):
    keys = {"station": "line1", "recipe": inspector.recipe.path, "state_dir": tmp_path, "mqtt": None}
    keys |= {"camera": {"source": clips}, "trigger": {"mode": "free"}, "web": {"port": 0}, "record": {"min_free_mb": 0}}
    station = Station(StationFile.model_validate(keys), inspector, Playback(Clip(clips / "test/c.avi").frames()))
    station.run()
    (event,) = process_events(tmp_path)
    assert int(event.frame) == BACKWARDS[0] + round(evaluate_watch(inspector, clips).median_delay_s * FPS)
    assert event.peak_score > event.threshold
    assert event.ended_at
    assert len(clip_jpegs(event, 5)) == 5
    assert station.state.events.drops()["watch"] == 0


def test_dropped_frames_cost_one_score_and_raise_nothing(inspector):
    spec, pictures = inspector.recipe.watches[0], list(line(9, False))
    scorer = StreamScorer(Settings.of(spec.settings), inspector.watch_engines[0])
    numbers = [*range(0, 20, 2), *range(26, 40, 2), *range(80, 100, 2)]
    scores = {number: scorer.score(pictures[number], number / FPS) for number in numbers}
    assert [number for number, score in scores.items() if score is None] == [0, 26, 80]
    assert max(score or 0 for score in scores.values()) < spec.threshold


def test_evaluating_loads_no_torch(inspector, clips):
    script = f"""
import sys, pathlib
from depthgate.calibration.methods.stead.evaluate import evaluate_watch
from depthgate.models.inspector import Inspector
evaluate_watch(Inspector.open({str(inspector.recipe.path)!r}, "cpu"), pathlib.Path({str(clips)!r}))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_page_and_the_bench_show_the_watch(calibration, inspector, clips, tmp_path):
    write_calibration_report(calibration, tmp_path / "page.html")
    assert "What the watch sees" in (tmp_path / "page.html").read_text()
    timing = bench_watch(inspector, clips / "test/c.avi", 60)  # more than one pass holds
    assert (timing.frames, list(timing.stages)) == (60, ["prepare", "graph", "finish"])


def test_the_graph_suits_tensorrt(inspector, dry_run):
    dry_run(inspector.recipe.watches[0])


def test_the_published_layout_of_x3d_features_is_learned_and_ranked_by_video(tmp_path):
    rng = np.random.default_rng(0)
    for split, normal in (("train", "Training_Normal_Videos_Anomaly"), ("test", "Testing_Normal_Videos_Anomaly")):
        names = [f"X3D_Videos/{kind}/{split}{index}_x264.npy" for kind in ("Arson", normal) for index in range(9)]
        (tmp_path / f"ucf_x3d_{split}.txt").write_text("\n".join(names) + "\n")
        for name in names:
            features = rng.random((192, 4, 2, 2), np.float32)
            features[:60, rng.integers(4), 1, rng.integers(2)] += 2 * ("Arson" in name)
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(tmp_path / name, features)
    made = calibrate_watch(tmp_path, Options(method="stead", features="files", epochs=4, without=("triplet",)))
    inspector = opened(made, tmp_path / "ucf.recipe")
    assert evaluate_watch(inspector, tmp_path).clip_auroc > 0.9
    np.save(tmp_path / names[0], features[:96])
    with pytest.raises(InputError, match=r"has the shape \(96, 4, 2, 2\), and the watch takes \(192, 4, 2, 2\)"):
        evaluate_watch(inspector, tmp_path)


def test_x3d_scores_a_stream_as_it_scored_its_training_clips(clips, tmp_path, monkeypatch):
    monkeypatch.setattr(x3d, "STAGES", ((24, 1), (48, 1), (96, 1), (192, 2)))  # a shallow one, for time
    torch.save({"model_state": x3d.X3D().state_dict()}, tmp_path / "X3D_L.pyth")
    shutil.copytree(clips / "train", tmp_path / "train", ignore=lambda *_: ["b.avi", "whole.avi"])
    (tmp_path / "anomalies.csv").write_text("a,0,99")
    options = replace(OPTIONS, features="x3d", weights=str(tmp_path / "X3D_L.pyth"), epochs=1, window=32)
    inspector = opened(calibrate_watch(tmp_path, options), tmp_path / "x3d.recipe")
    spec, pictures = inspector.recipe.watches[0], [cv2.resize(picture, (64, 64)) for picture in line(7, True)][:36:2]
    scorer = StreamScorer(Settings.of(spec.settings), inspector.watch_engines[0])
    scores = [scorer.score(picture, 2 * step / FPS) for step, picture in enumerate(pictures)]
    assert [step for step, score in enumerate(scores) if score] == [1, 9, 17]
    log_odds = graph_of(spec)(torch.tensor(np.array(pictures[2:]))[None].float())[0].item()
    assert scores[-1] == pytest.approx(1 + np.logaddexp(0, log_odds), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"features": "files", "resolution": None}, "has no train/ with .npy files"),
        ({"roi": (0, 0, 65, 48)}, "inside the 64x48 frame"),
        ({"encoder": "resnet19"}, "not the name of a timm model"),
    ],
)
def test_wrong_options_are_named(clips, options, complaint):
    with pytest.raises(InputError, match=complaint):
        calibrate_watch(clips, replace(OPTIONS, **options))
