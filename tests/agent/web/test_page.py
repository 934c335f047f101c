"""In Chromium, over a line that the test feeds."""

from contextlib import closing

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from depthgate.agent.inspection.alarms import Alarm
from depthgate.agent.inspection.events import ProcessEvent
from depthgate.agent.record import audit, marks
from depthgate.agent.record.process import ProcessRecord
from depthgate.models.verdict import Reason

MARKUP = "<img src=x onerror=alert(1)>&amp;"


def test_the_lamp_has_a_word_and_a_sign_for_each_verdict(site, page):
    page.goto(site.bare().serve().url)
    lamp = page.locator("#lamp")
    expect(lamp).to_contain_text("Waiting for a part")
    for score, reason, word, cause in (
        (0.5, None, "pass", "Good part"),
        (0.4, Reason.DEPTH_MISSING, "fault", "Depth is missing"),
        (1.75, None, "reject", "Defect found"),
    ):
        site.part(score, reason=reason)
        expect(lamp).to_contain_text(word + cause)
        expect(lamp.locator("use")).to_have_attribute("href", f"#sign-{word}")
    expect(page.locator("#score-words")).to_have_text("1.75 / threshold 1.00")
    expect(page.locator("#last-pictures polygon")).to_be_visible()
    expect(page.locator("#figures")).to_contain_text("33.3%1 reject · 1 fault")
    expect(page.locator("#rejects button")).to_have_count(1)
    page.get_by_label("Map").uncheck()
    expect(page.locator("#last-pictures .map")).to_be_hidden()
    for width, height in (1024, 600), (1920, 1080):
        page.set_viewport_size({"width": width, "height": height})
        assert page.locator("html").evaluate("html => [html.scrollWidth, html.scrollHeight]") == [width, height]


def test_an_alarm_is_in_plain_words_and_takes_the_last_pass_off_the_lamp(site, page):
    page.goto(site.bare().serve().url)
    site.part(0.5)
    expect(page.locator("#lamp b")).to_have_text("pass")
    site.state.alarms.set(Alarm.CAMERA, MARKUP)
    expect(page.locator("#alarms")).to_have_text(f"The camera gives no pictures. Check its cable. {MARKUP}")
    expect(page.locator("#lamp b")).to_have_text("Fault")
    site.state.alarms.set("new_protocol", "refused")
    expect(page.locator("#alarms")).to_contain_text("The new_protocol link is down. Refused")


def test_a_station_that_hangs_or_is_gone_is_not_shown_as_running(site, page):
    page.goto(site.bare().serve().url)
    site.part(0.5)
    picture, curtain = page.locator("#last-pictures img").first, page.get_by_text("The station is not answering")
    expect(picture).to_be_visible()
    with site.state.handshake._changed:  # requests are accepted, and never answered
        expect(curtain).to_be_visible()
        expect(picture).to_be_hidden()
    expect(picture).to_be_visible()
    site.server.close()
    expect(curtain).to_be_visible()
    expect(page.locator("#lamp")).to_be_hidden()


def test_history_filters_and_shows_a_part_id_as_text(site, page):
    site.bare().serve()
    for n in range(60):
        site.part(0.5 if n % 20 else 2.0, f"lot-{n}")
    site.part(2.0, MARKUP)
    site.until(lambda: page.request.get(f"{site.url}api/parts/61").ok)
    page.goto(site.url)
    expect(page.locator("#last-name")).to_contain_text(MARKUP)
    page.get_by_role("link", name="History").click()
    rows = page.locator("#rows tr")
    expect(rows).to_have_count(50)
    page.get_by_role("button", name="Show older parts").click()
    expect(rows).to_have_count(61)
    expect(page.locator("#trend circle")).to_have_count(61)
    expect(page.locator("#gathering circle")).to_have_count(4)
    for name, option, matches in ("verdict", "Reject", 4), ("reason", "Too dark", 0):
        page.locator(f"[name={name}]").select_option(label=option)
        expect(rows).to_have_count(matches)
        page.locator(f"[name={name}]").select_option(label="All")
        expect(rows).to_have_count(50)
    page.locator("[name=period]").select_option("between")
    page.locator("[name=until]").fill("2020-01-01T00:00")
    expect(page.get_by_text("No part matches")).to_be_visible()
    page.locator("[name=period]").select_option(label="Last hour")
    page.locator("[name=recipe]").select_option("cookie")
    page.get_by_label("Part id").fill(MARKUP)
    page.get_by_role("button", name="Search").click()
    expect(rows).to_have_count(1)
    rows.click()
    expect(page.locator("#part-name")).to_have_text(f"Part {MARKUP}")
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_marking_a_part_asks_for_a_login_and_is_audited(site, page, log_in):
    site.bare().serve().part(2.0)
    site.until(lambda: page.request.get(f"{site.url}api/parts/1").ok)
    page.goto(f"{site.url}#history")
    page.locator("#rows tr").click()
    page.get_by_role("button", name="Really good").click()
    expect(page.get_by_text("depthgate password --config")).to_be_visible()
    site.add_user()
    log_in("not the password")
    expect(page.locator("#login-error")).to_have_text("Wrong name or password.")
    log_in()
    expect(page.get_by_role("button", name="Really good")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("button", name="Really bad").click()
    expect(page.locator("#rows")).to_contain_text("Really bad")
    changes = [(entry["who"], entry["before"], entry["after"]) for entry in audit.entries(site.config.state_dir)]
    assert changes == [("ana (web)", "reject", "good"), ("ana (web)", "good", "bad")]


def test_under_a_listed_name_viewing_needs_a_login_and_another_name_is_refused(site, page, log_in):
    site.bare(web={"names": ["line1.test"]}).serve().add_user()
    assert page.goto(f"http://other.test:{site.port}/").status == 421
    page.goto(f"http://line1.test:{site.port}/")
    page.locator("#locked").get_by_role("button").click()
    log_in()
    expect(page.locator("#lamp")).to_be_visible()
    page.get_by_role("button", name="Log out ana").click()
    expect(page.get_by_text("Log in to see this station")).to_be_visible()
    expect(page.locator("#lamp")).to_be_hidden()


def test_a_page_on_another_port_cannot_use_the_browsers_login(site, page, log_in):
    page.goto(site.bare().serve().url)
    site.add_user()
    page.get_by_role("banner").get_by_role("button", name="Log in").click()
    log_in()
    expect(page.get_by_role("button", name="Log out ana")).to_be_visible()
    page.goto(site.neighbour(f'<form method="post" action="{site.url}api/rollback"><button>Send</button></form>'))
    page.get_by_role("button").click()
    expect(page.get_by_text("Requests from another site are refused")).to_be_visible()
    assert site.requests.pending is None


def test_a_box_on_a_part_that_passed_becomes_its_mask_in_the_frame(site, page, log_in):
    site.bare().serve().part(0.5)
    site.add_user()
    site.until(lambda: page.request.get(f"{site.url}api/parts/1").json().get("picture"))
    page.goto(f"{site.url}#history")
    page.locator("#rows tr").click()
    page.get_by_role("button", name="Box the defect").click()
    layer = page.locator("#boxing .boxes")
    expect(layer).to_be_visible()
    box = layer.bounding_box()
    for (x, y), press in ((0.1, 0.5), page.mouse.down), ((0.3, 0.9), page.mouse.up):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=2)
        press()
    page.get_by_role("button", name="Mark really bad").click()
    log_in()
    expect(page.locator("#rows")).to_contain_text("Really bad")
    [case] = marks.marked_bad(site.config.state_dir, "cookie")
    # The map has cells of 2 pixels, and is turned a quarter about its corner at (61, 9).
    assert cv2.boundingRect(case.mask.astype("u1")) == pytest.approx((25, 13, 16, 8), abs=1)


def test_without_a_box_a_bad_parts_mask_is_the_outline_that_the_station_found(site):
    site.bare()
    for score in (2.0, 0.5):
        site.part(score)
    client = site.client()
    site.until(lambda: client.get("/api/parts/2", base_url=site.url).json.get("picture"))
    assert [marks.mark(site.config.state_dir, result_id, "bad", "ana") for result_id in (1, 2)] == [True, True]
    [case] = marks.marked_bad(site.config.state_dir, "cookie")  # nothing shows where the second one's defect is
    assert cv2.boundingRect(case.mask.astype("u1")) == pytest.approx((49, 17, 4, 4), abs=1)


def test_a_process_alarm_is_in_plain_words_and_its_clip_plays(site, page):
    site.bare().serve().state.alarms.set(Alarm.PROCESS, "it scores 3.1")
    times = "2026-03-01T08:15:00.250+00:00", "2026-03-01T08:15:07.250+00:00"
    event = ProcessEvent("20260301T081500.250Z", "line1", *times, "7", 3.1, 2.0, "cookie", "00", True)
    jpegs = [cv2.imencode(".jpg", np.full((48, 64, 3), grey, "u1"))[1].tobytes() for grey in (40, 200)]
    with closing(ProcessRecord(site.config.state_dir, site.config.record, pytest.fail)) as record:
        record.keep(event, jpegs, 7.5)
    page.goto(f"{site.url}#history")
    expect(page.locator("#alarms")).to_contain_text("Look for a jam")
    page.get_by_role("button", name="Line events (1)").click()
    expect(page.locator("#events aside")).to_contain_text("7 s · score 3.10, threshold 2.00")
    for picture in page.request.get(f"{site.url}api/process/{event.id}/clip").json()["pictures"]:
        page.wait_for_selector(f'#events img[src="{picture}"]')
    assert page.request.get(f"{site.url}api/process/..%2Fresults/clip").status == 404
