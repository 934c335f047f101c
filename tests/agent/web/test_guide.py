"""In Chromium: from a station without a recipe to one that serves."""

from functools import partial

import pytest
from child_jobs import make_recipe_like
from playwright.sync_api import expect

from depthgate.agent.record import audit
from depthgate.agent.web.setup import guide


def test_a_bare_station_is_led_to_a_recipe_that_serves(site, page, log_in, tap, cookie_set, cookie_recipe, monkeypatch):
    monkeypatch.setattr(guide, "make_recipe", partial(make_recipe_like, cookie_recipe))
    camera = {"source": str(cookie_set / "test" / "good")}
    site.triggered(None, camera).add_user()
    page.goto(site.url)
    expect(page.locator("#guide .coverage")).to_contain_text("Depth on")
    page.get_by_label("The product's name").fill("Oat cookie")
    page.get_by_label("Good parts").fill("5")
    tap("Next")
    log_in()
    tap("The belt is empty")
    title, tiles = page.locator("#step-title"), page.locator("#guide-tiles .tile")
    expect(title).to_have_text("5 good parts")
    page.reload()
    expect(tiles.locator("img")).to_have_count(5)
    tiles.nth(1).tap()
    tap("Learn")
    expect(title).to_have_text("What was found")
    told = page.request.get(f"{site.url}api/guide").json()["guide"]
    assert (told["learned_from"], told["changes"]["scene"]) == (["0001", "0003", "0004", "0005"], "belt")
    expect(page.locator("#guide-review")).to_contain_text("The smallest that is caught")
    expect(page.locator("#guide-review img")).to_have_count(3)
    assert "--" not in page.locator("#guide-review").inner_text()

    tap("Try it on parts")
    expect(page.locator("#step-lines")).to_contain_text("8 passed, 0 rejected")
    assert (site.state.current, sum(site.state.status().counts.values())) == ("fault", 0)
    tap("Go live")
    tap("Go live", "#confirm")
    expect(page.locator("#lamp")).to_contain_text("Waiting for a part")
    expect(page.locator("#change")).to_contain_text("Oat cookie is now in use")
    assert [(entry["who"], entry["action"]) for entry in audit.entries(site.config.state_dir)] == [
        ("ana (web)", "activate")
    ]

    page.get_by_role("link", name="Set-up").tap()
    tap("New product")
    page.get_by_label("The product's name").fill("Oat cookie")
    tap("Next")
    expect(page.locator("#notice")).to_contain_text("There is a product named Oat cookie already")


@pytest.mark.parametrize(
    ("asked", "refusal"),
    [
        ({"product": "../x"}, "product: String should match"),
        ({"product": " .x"}, "give the product a name"),
        ({"product": "x", "size": "huge"}, "size"),
        ({"product": "x", "parts": 301}, "parts: Input should be less"),
        ({"product": "x", "scene": "fixture"}, "has no parts to follow"),
        ({"job": "teach"}, "no recipe to revise"),
    ],
)
def test_a_set_up_that_cannot_work_is_refused_before_any_part_is_sent(site, asked, refusal):
    client = site.bare(trigger={"mode": "free"}).client()
    answer = client.post("/api/guide/begin", json={"job": "fresh"} | asked, auth=site.add_user())
    assert refusal in answer.json["error"]
    assert client.get("/api/guide").json["guide"] is None


def test_there_is_one_set_up_at_a_time_and_its_steps_come_in_order(site):
    client, login = site.bare().client(), site.add_user()

    def step(name, **body):
        return client.post(f"/api/guide/{name}", json=body, auth=login).json

    assert step("begin", job="fresh", product="wafer")["guide"]["step"] == "empty"
    assert "ana (web) is setting up wafer" in step("begin", job="fresh", product="other")["error"]
    assert {step(name)["error"] for name in ("finish", "fit", "try", "apply")} == {
        "the set-up is no longer at that step"
    }
    assert step("cancel") == {"guide": None}


def test_a_part_that_is_left_out_takes_the_frames_that_show_it_too():
    parts = [{"name": name, "neighbours": count} for name, count in zip("abcdef", (1, 2, 0, 0, 1, 1), strict=True)]
    assert guide._frames_showing(parts, ["d"]) == {"b", "d", "e"}
