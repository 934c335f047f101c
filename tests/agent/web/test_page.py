"""In Chromium, over a line that the test feeds."""

from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from depthgate.agent.inspection.alarms import Alarm
from depthgate.agent.inspection.events import ProcessEvent
from depthgate.agent.record import audit
from depthgate.agent.record.process import ProcessRecord
from depthgate.agent.web import archive
from depthgate.models.verdict import CheckScore, Finding, Reason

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
    page.goto(site.bare(camera={"source": "realsense"}).serve().url)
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


def test_a_line_that_stands_still_or_gets_no_triggers_shows_no_pass(site, page):
    site.bare(trigger={"mode": "plc"}, mqtt={}).serve()
    site.state.handshake.open_ticket(None, Finding(Reason.OK))
    page.goto(site.url)
    lamp = page.locator("#lamp")
    expect(lamp).to_have_class("pass")
    site.state.alarms.set("broker", "127.0.0.1:1883: [Errno 111] Connection refused")
    expect(lamp).to_contain_text("No triggersThe broker link is down")
    expect(page.locator("#alarms")).to_contain_text("1883: Connection refused")
    site.state.alarms.clear("broker")
    page.route("**/api/live", lambda route: route.fulfill(json=route.fetch().json() | {"idle_s": 900}))
    expect(lamp.locator("b")).to_have_text("No part for 15 min")
    expect(lamp).to_have_class("waiting")
    expect(page.locator("#state")).to_have_text("Waiting")
    page.unroute_all(behavior="ignoreErrors")


def test_a_reject_keeps_its_place_in_the_strip(site, page):
    page.goto(site.bare().serve().url)
    for number in range(8):
        site.part(2.0, f"p{number}")
    tiles = page.locator("#rejects button")
    expect(tiles).to_have_count(8)
    before = tiles.all_inner_texts()
    site.part(2.0, "p8")
    expect(tiles).to_have_text([name.replace("p0", "p8") for name in before])


def test_messages_for_a_terminal_lose_their_paths_and_flags(site, page):
    page.goto(site.bare().serve().url)
    for given, shown in {
        "/var/lib/line 1/rgb/0007.png: no part is in view": "0007.png: no part is in view",
        "it lets through 1 known bad part; --allow-escapes activates it anyway": "It lets through 1 known bad part",
        "there are 2; run `depthgate capture`": "There are 2",
        "Cut off. Widen --roi, or pass --scene surface": "Cut off. Widen the region, or choose the scene “surface”",
        "Take out those that are bad, or vouch for them with --keep": "Take out those that are bad",
        "3 mm/s is over 1/2 of it": "3 mm/s is over 1/2 of it",
    }.items():
        assert page.evaluate("text => import('./static/shared/plain.js').then(m => m.plain(text))", given) == shown


def test_a_wall_panel_is_back_after_a_restart_and_after_a_person_has_used_it(site, page, log_in, tap):
    site.bare(web={"names": ["line1.test"]}).serve().add_user("wall", "viewer")
    site.add_user()
    page.goto(f"http://line1.test:{site.port}/")
    tap("Log in", "#locked")
    log_in(name="wall")
    expect(page.locator("#lamp")).to_be_visible()
    page.evaluate("() => { import('./static/shared/login.js').then(m => m.change('label', {label: 'x'})) }")
    expect(page.locator("#login-title")).to_have_text("Log in as an engineer")
    log_in()
    expect(page.locator("#account")).to_have_text("Log out ana")
    site.server.close()
    expect(page.locator("#offline")).to_be_visible()
    site.serve()
    expect(page.locator("#account")).to_have_text("Log out wall")
    expect(page.locator("#lamp")).to_be_visible()


def test_a_change_shows_on_every_panel_outlasts_the_network_and_can_be_cancelled(site, page, log_in, tap):
    site.bare().serve().add_user()
    page.goto(site.url)
    request = site.requests.submit("revise", "bob (web)", {})
    request.job.news = {"progress": {"stage": "Training", "done": 1, "total": 4}}
    bar = page.locator("#change")
    expect(bar).to_contain_text("bob (web) is changing the recipe. Training: 25%")
    page.context.set_offline(True)
    expect(page.locator("#offline")).to_be_visible()
    site.requests.fail(request, "the fit failed")
    page.context.set_offline(False)
    expect(bar).to_contain_text("Nothing was changed. The fit failed.")
    site.requests.submit("teach", "bob (web)", {})
    tap("Cancel the change")
    tap("Cancel the change", "#confirm")
    log_in()
    expect(bar).to_contain_text("It was cancelled by ana (web)")
    assert (site.requests.pending, audit.entries(site.config.state_dir)[-1]["action"]) == (None, "teach cancelled")


def test_a_label_is_chosen_from_the_known_ones_and_its_threshold_has_a_true_preview(
    site, page, log_in, tap, monkeypatch
):
    view = SimpleNamespace(size=(80, 60), region=(0, 0, 80, 60))
    known = archive.RecipeMetadata(site.folder, view, (2.0,), True, ("M6", "M8"), False, b"", {})
    monkeypatch.setattr(archive.Archive, "metadata", lambda self, sha: known)
    site.bare(label="M6").serve().add_user()
    for reason, score in (Reason.OK, 1.0), (Reason.WRONG_LABEL, 6.0), (Reason.UNKNOWN_LABEL, 101.0):
        site.state.handshake.open_ticket(None, Finding(reason, checks=(CheckScore("label", score, 2.0),)))
    site.until(lambda: page.request.get(f"{site.url}api/parts/3").ok)
    status = page.request.get(f"{site.url}api/status").json()
    status["status"]["recipe_sha"] = "00"  # as if it had loaded
    page.route("**/api/status", lambda route: route.fulfill(json=status))
    page.goto(f"{site.url}#setup")
    expect(page.locator("#label option")).to_have_text(["None: triggers bring it", "M6", "M8"])
    page.get_by_label("Threshold", exact=True).fill("7")
    expect(page.locator("#what-if")).to_contain_text("1 fewer than now.Parts under a wrong label may then pass")
    page.locator("#label").select_option("")
    tap("Set label")
    log_in()
    expect(page.locator("#notice")).to_have_text("The batch has no label now.")
    page.reload()
    expect(page.locator("#audit")).to_contain_text("Label cleared: it was M6")
