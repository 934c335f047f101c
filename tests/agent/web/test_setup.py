"""In Chromium, over a whole station with a real recipe."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from depthgate.agent.cameras import frames_of
from depthgate.agent.record import audit
from depthgate.agent.web import camera
from depthgate.models.recipe import Recipe
from depthgate.models.taught import Taught

from station_rig import Feed


def confirm(page, action):
    page.locator("#confirm").get_by_role("button", name=action).click()


@pytest.fixture
def station(site, cookie_recipe, cookie_set):
    """It has judged eight good parts, and then a bad one, which stays in view. Its recipe has no frames to fit to."""
    cookie_recipe = replace(Recipe.read(cookie_recipe), taught=Taught()).write(site.folder / "cookie.recipe").path
    good = list(frames_of(cookie_set / "test" / "good"))
    bad = next(iter(frames_of(cookie_set / "test" / "hole")))
    shutil.copy(cookie_recipe, site.folder / "biscuit.recipe")
    feed = Feed(paced=False).put(*good, bad)
    site.whole(cookie_recipe, feed, changeover={"recipes": {2: "biscuit.recipe"}}).add_user()
    site.until(lambda: sum(site.state.status().counts.values()) == 9, 120)
    return site


def test_a_reject_is_shown_live_and_beside_a_good_part(station, page):
    page.goto(station.url)
    expect(page.locator("#lamp b")).to_have_text("reject")
    expect(page.locator("#last-pictures figcaption")).to_have_text(["Colour", "Height"])
    expect(page.locator("#last-pictures polygon").first).to_be_visible()
    page.locator("#rejects button").first.click()
    captions = [f"{what}: {kind}" for what in ("Seen", "A good part", "Map") for kind in ("colour", "height")]
    expect(page.locator("#part figcaption")).to_have_text(captions)
    assert len({image.get_attribute("src") for image in page.locator("#part img").all()}) == 5
    expect(page.locator("#part .key").first).to_contain_text(re.compile(r"-1\.\d1\d\.\d mm"))


def test_a_threshold_is_tried_applied_and_rolled_back_and_the_product_switched(station, page, log_in):
    first, in_use = station.state.recipe.sha, Recipe.read(station.config.recipe).checks[0].threshold
    station.until(lambda: page.request.get(f"{station.url}api/parts/9").json().get("picture"))
    page.goto(f"{station.url}#history")
    page.locator("#rows tr").first.click()
    page.get_by_role("button", name="Really bad").click()
    log_in()
    expect(page.locator("#rows")).to_contain_text("Really bad")
    page.get_by_role("button", name="Close").click()
    page.get_by_role("link", name="Set-up").click()
    expect(page.locator("#threshold-now")).to_have_text(f"in use: {in_use:.2f}")
    page.get_by_label("Threshold slider").press("Home")
    page.get_by_label("Threshold slider").press("ArrowRight")
    expect(page.locator("#what-if")).to_contain_text("It would reject 9 of the last 9 parts")
    page.get_by_label("Threshold", exact=True).fill("5000")
    expect(page.locator("#what-if")).to_contain_text(re.compile("reject 0 of.*pass 1 part marked really bad"))
    page.get_by_role("button", name="Apply threshold").click()
    confirm(page, "Apply")
    expect(page.locator("#change")).to_contain_text("It lets through 1 known bad part")
    expect(page.locator("#untried")).to_contain_text("Refused or never used (1)")
    assert station.state.recipe.sha == first
    page.get_by_role("button", name="Use it anyway").click()
    confirm(page, "Use it anyway")
    expect(page.locator("#threshold-now")).to_have_text("in use: 5000")
    rows = [
        r"cookie: the threshold set from .* to 5e.03.* by ana.*In use",
        "cookie: as first taught.*Served last",
        "biscuit",
    ]
    expect(page.locator("#recipes li")).to_have_text(list(map(re.compile, rows)))
    stale = page.request.post(f"{station.url}api/rollback", data={"of": first}).json()["change"]
    assert "has changed meanwhile" in station.requests.get(stale["id"]).outcome.result(60).error
    page.get_by_role("button", name="Roll back").click()
    expect(page.locator("#confirm")).to_contain_text(re.compile(f"at threshold {in_use:.2f}.*the change by ana"))
    confirm(page, "Roll back")
    expect(page.locator("#threshold-now")).to_have_text(f"in use: {in_use:.2f}")
    page.locator("#recipes li", has_text="biscuit").get_by_role("button", name="Switch").click()
    confirm(page, "Switch")
    expect(page.locator("#recipe")).to_have_text("Recipe biscuit")
    expect(page.locator("#audit li").first).to_contain_text(re.compile("Activate: cookie .* biscuit .*ana"))
    actions = [entry["action"] for entry in audit.entries(station.config.state_dir) if entry["who"] == "ana (web)"]
    assert actions == ["mark", "revise refused", "activate", "rollback refused", "rollback", "activate"]


def test_the_region_and_ignored_areas_are_drawn_by_finger(station, page, log_in, tap, drag, monkeypatch):
    monkeypatch.setattr(camera, "STALE_S", 3600)
    page.goto(f"{station.url}#setup")
    expect(page.locator("#stage .coverage")).to_contain_text(re.compile(r"on (99|100)\.\d% of the region · 2\d\d mm"))
    page.set_viewport_size({"width": 600, "height": 800})
    assert page.locator("#stage img").bounding_box()["width"] > 400
    page.set_viewport_size({"width": 1024, "height": 600})
    x, y, width, height = Recipe.read(station.config.recipe).view.region
    tap("Region")
    drag("#stage .boxes", ((x + 3) / 640, (y + 3) / 480), (0.1, 0.45))
    tap("Apply")
    confirm(page, "Apply")
    log_in()
    expect(page.locator("#change")).to_contain_text("That region cuts off 8 of 8 good parts")
    drag("#stage .boxes", (0.1, 0.45), (0.1, 0.1))
    tap("Apply")
    confirm(page, "Apply")
    expect(page.locator("#change")).to_contain_text("is now in use")
    region = page.request.get(f"{station.url}api/setup").json()["region"]
    assert region == pytest.approx([64, 48, x + width - 64, y + height - 48], abs=2)
    expect(page.locator("#stage rect")).to_have_attribute("x", str(region[0]))  # a new recipe ends any drawing

    tap("Areas to ignore")
    expect(page.locator("#area-part")).to_have_text("Part #9")  # the reject
    expect(page.locator("#round-part")).to_be_visible()
    drag("#area-boxes", (0.1, 0.1), (0.2, 0.2))
    drag("#area-boxes", (0.5, 0.5), (0.7, 0.7))
    drag("#area-boxes", (0.6, 0.6), (0.65, 0.55))
    page.locator("#area-boxes .remove").first.tap()
    tap("Apply", "#areas")
    confirm(page, "Apply")
    expect(page.locator("#change")).to_contain_text("needs frames of 20 good parts, and there are 0")
    asked = station.requests.get(3).arguments
    assert np.allclose(asked["areas"], [(0.55, 0.45, 0.2, 0.2)], atol=0.01)
    assert asked["all_round"]
    tap("Areas to ignore")
    expect(page.locator("#area-boxes rect")).to_have_count(1)
