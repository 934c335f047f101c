import base64
import math
from dataclasses import replace
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest

from depthgate.calibration.datasets import Case, read_cases, read_frames
from depthgate.calibration.evaluate import evaluate
from depthgate.calibration.gather import LeftOut
from depthgate.calibration.report import write_calibration_report, write_evaluation_report
from depthgate.calibration.report.charts import histogram
from depthgate.calibration.report.scene import crop_corners
from depthgate.models.inspector import Inspector

MARKUP = '"><script src=x>{{ 7 * 7 }}'


class Page(HTMLParser):
    """Refuses a page that runs a script, or shows a picture that is not inside it."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.append(attributes.get("alt", tag))
        assert tag != "script"
        if uri := attributes.get("src") or attributes.get("href"):
            picture = base64.b64decode(uri.removeprefix("data:image/jpeg;base64,"), validate=True)
            assert cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR).size

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def inspector(cookie_recipe):
    return Inspector.open(cookie_recipe)


def test_the_evaluation_page_pictures_the_worst_frames_and_names_stay_text(inspector, cookie_set, tmp_path):
    bad = read_cases(cookie_set / "test/hole")[0]
    cases = [Case(read_frames(cookie_set / folder)[0]) for folder in ("test/good", "empty")]
    cases.append(Case(replace(bad.frame, name="caf\udce9"), MARKUP, bad.mask))
    write_evaluation_report({MARKUP: evaluate(inspector, cases)}, tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert [page.tags.count(tag) for tag in ("colour", "height", "map", "polyline")] == [3, 3, 2, 3]
    assert all(words in page.text for words in (f"{MARKUP} / caf", "false reject", "part_missing", "fault or limit"))


def test_good_parts_alone_make_a_page_without_curves(inspector, cookie_set, tmp_path):
    write_evaluation_report({"good": evaluate(inspector, read_cases(cookie_set / "train/good")[:1])}, tmp_path / "p")
    assert [Page(tmp_path / "p").tags.count(tag) for tag in ("map", "polyline")] == [1, 0]


def test_the_calibration_page_shows_the_set_up_and_what_was_left_out(cookie_calibration, tmp_path):
    left_out = LeftOut(MARKUP, "it scores 9", cookie_calibration.crops[0]), LeftOut("dark.png", "too dark")
    write_calibration_report(replace(cookie_calibration, left_out=left_out), tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert [page.tags.count(tag) for tag in ("image", "polygon", "colour")] == [3, 3, 7]
    assert all(words in page.text for words in (*cookie_calibration.summary, MARKUP, "dark.png"))


def test_the_drawn_crop_goes_around_the_part(cookie_calibration):
    view, frame = cookie_calibration.recipe.view, cookie_calibration.frame
    (corners,), (part,) = crop_corners(view, frame), view.detect(frame).parts
    assert all(cv2.pointPolygonTest(np.float32(corners), point, False) > 0 for point in part.hull.tolist())
    assert cv2.contourArea(np.float32(corners)) < 3 * part.area_px


def test_a_histogram_counts_every_frame_on_its_own_side_of_the_threshold():
    chart = histogram([0, 0.5, 0.999], [1.001, 3, 3, 1e9, math.inf])
    good, bad = chart.sides
    assert [sum(bar.count for bar in side) for side in chart.sides] == [3, 5]
    assert good[-1].left + good[-1].width == pytest.approx(chart.threshold) == bad[0].left
    assert bad[-1].left < chart.unscored < bad[-1].left + bad[-1].width <= 1
