"""A recipe's one size and one depth of values, from calibration to the station's kept frames."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from depthgate.agent.cli.main import app
from depthgate.agent.config import read_station_file
from depthgate.agent.station.station import Station
from depthgate.calibration.calibrate import calibrate
from depthgate.calibration.datasets import Case, read_frames, write_frame
from depthgate.calibration.evaluate import evaluate
from depthgate.calibration.options import Options
from depthgate.calibration.revision.renew import options_of, renew_view
from depthgate.calibration.revision.same_weights import reseated
from depthgate.calibration.samples import Samples
from depthgate.calibration.view import view_for
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.verdict import Reason

from station_rig import short_training


@pytest.fixture(scope="module")
def inspector(cookie_recipe):
    return Inspector.open(cookie_recipe)


@pytest.fixture(scope="module")
def clean(cookie_set):
    """Five good parts, and a stained one."""
    return [*read_frames(cookie_set / "train/good")[:5], replace(read_frames(cookie_set / "test/stain")[0], name="s")]


def deep(frame, bits=12):
    return replace(frame, colour=frame.colour // 16, deep_colour=frame.colour.astype(np.uint16) << (bits - 8))


def with_view(inspector, **changes):
    return reseated(inspector, replace(inspector.recipe, view=replace(inspector.recipe.view, **changes)))


def scores(inspector, frames):
    return [finding.worst and finding.worst.score for frame in frames for finding in inspector.inspect(frame)]


@pytest.mark.parametrize(("bits", "likely", "learned"), [(10, None, 10), (12, 16, 12), (16, 12, 16), (10, 12, 12)])
def test_the_bits_are_learned_from_the_values_unless_a_likely_number_fits(clean, bits, likely, learned):
    view = view_for([deep(frame, bits) for frame in clean[:3]], (), Options(colour_bits=likely))
    assert view.colour_bits == learned


def test_the_recipes_bits_hold_for_a_dark_frame_and_a_hot_pixel(inspector, clean):
    twelve = with_view(inspector, colour_bits=12)
    assert scores(twelve, map(deep, clean[4:])) == scores(inspector, clean[4:])
    hot, dark = deep(clean[0]), deep(clean[0], bits=10)
    hot.deep_colour[0, 0] = 65535
    assert scores(twelve, [hot]) == pytest.approx(scores(inspector, clean[:1]))
    assert twelve.inspect(dark)[0].reason in (Reason.TOO_DARK, Reason.LENS_COVERED)
    assert "made for 12 bits" in twelve.inspect(deep(clean[0], bits=14))[0].detail


def test_a_recipe_of_8_bit_pictures_takes_the_bits_of_the_whole_folder(inspector, clean, tmp_path):
    for frame in (deep(clean[0]), deep(clean[1], bits=10)):
        write_frame(tmp_path, frame)
    assert scores(inspector, read_frames(tmp_path)) == [*scores(inspector, clean[:1]), None]


def test_the_bits_hold_through_a_station_its_kept_frames_and_a_new_view(inspector, clean, tmp_path):
    twelve = with_view(inspector, colour_bits=12)
    for frame in clean[3:]:
        write_frame(tmp_path / "frames", deep(frame))
    keys = {"station": "s", "recipe": str(inspector.recipe.path), "camera": {"source": "frames"}, "mqtt": None}
    keys |= {"trigger": {"mode": "every", "deadline_ms": 60_000}, "web": {"port": 0}}
    (tmp_path / "s.yaml").write_text(json.dumps(keys | {"record": {"min_free_mb": 0, "pass_every": 1}}))
    Station(read_station_file(tmp_path / "s.yaml"), twelve).run()
    files = sorted(tmp_path.glob("state/record/frames/**/rgb/*.png"), key=lambda file: file.name)
    kept = [read_frames(file)[0] for file in files]
    assert np.array_equal([frame.colour for frame in kept], [frame.colour for frame in clean[3:]])

    assert options_of(twelve.recipe).colour_bits == 12
    for good in (clean[:3], [deep(frame) for frame in clean[:3]]):
        view = renew_view(twelve.recipe, Samples(good)).view
        assert (view.colour_bits, view.health.brightness) == (
            12,
            pytest.approx(inspector.recipe.view.health.brightness, 0.1),
        )


def cut(frame, columns, rows):
    """Its colour alone, without so many of its last columns and rows."""
    return Frame(frame.colour[: 480 - rows, : 640 - columns].copy(), name=frame.name, origin=frame.origin)


@pytest.fixture(scope="module")
def uneven(clean):
    cuts = [(6, 4), (0, 9), (11, 0), (6, 4), (3, 7)]
    with short_training():
        frames = [cut(frame, *pixels) for frame, pixels in zip(clean, cuts, strict=False)]
        return calibrate(Samples(frames), Options(size="tiny", scene="belt")).recipe


def test_pictures_that_differ_by_a_few_pixels_make_one_recipe_and_get_the_same_scores(uneven, clean, tmp_path):
    assert uneven.view.size == (634, 476)
    for pixels in [(6, 4), (0, 0), (14, 9)]:
        write_frame(tmp_path / "frames", replace(cut(clean[5], *pixels), name=f"{pixels[0]}"))
    recipe = uneven.write(tmp_path / "uneven.recipe")
    command = ["inspect", recipe.path, tmp_path / "frames", "--json", "--maps", tmp_path / "maps", "--runtime", "cpu32"]
    results = [json.loads(line) for line in CliRunner().invoke(app, [*map(str, command)]).stdout.splitlines()]
    assert [result["score"] for result in results] == [pytest.approx(results[1]["score"], rel=0.02)] * 3
    assert np.load(tmp_path / "maps/14.npy").shape == (471, 626)

    mask = np.zeros((480, 640), bool)
    mask[-2:, -2:] = True
    inspector = Inspector(recipe, "cpu32")
    [example] = evaluate(inspector, [Case(cut(clean[5], 0, 0), "stain", mask)]).worst_bad
    assert (example.case.mask.shape, example.case.mask[-1, -1]) == ((476, 634), True)
    with pytest.raises(InputError, match=r"580x480, but .* 634x476"):
        evaluate(inspector, [Case(cut(clean[5], 60, 0))])


def test_a_larger_difference_is_refused_with_both_sizes(clean):
    frames = [cut(clean[0], 60, 0), cut(clean[1], 0, 0), cut(clean[2], 0, 0)]
    with pytest.raises(InputError, match=rf"{clean[0].origin}: is 580x480, but the other frames are 640x480"):
        view_for(frames, (), Options())
